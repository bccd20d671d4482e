// A model as a Graphviz drawing. Constants are listed in the nodes that read them, subgraphs are
// boxes, and the nodes that this run made are coloured.
#include "onnx/onnx.h"
#include "onnx/text/print.h"

typedef struct Drawing {
    Text *text;
    Text label; // The one that is being put together.
    Text edges; // They come last, or Graphviz would put a captured value in its reader's box.
    int graph_count;
} Drawing;

// Takes the label, leaving it empty.
static void add_label(Text *text, Text *label) {
    text_add(text, "label=\"");
    // Graphviz reads both backslash escapes and HTML's entities in a label.
    static const char reserved[] = "\"\\\n&";
    static const char *const escapes[] = {"\\\"", "\\\\", "\\n", "&amp;"};
    for (const char *next = text_string(label); *next;) {
        const char *found = strchr(reserved, *next);
        if (found)
            text_add(text, escapes[found - reserved]);
        next = found ? next + 1 : text_add_character(text, next);
    }
    text_add(text, "\"");
    *label = (Text){.arena = label->arena};
}

static void draw_shape(Drawing *drawing, const char *id, const char *style) {
    text_format(drawing->text, "  %s [", id);
    add_label(drawing->text, &drawing->label);
    text_format(drawing->text, "%s];\n", style);
}

static bool is_drawn(const Value *value) {
    return value && (value->producer || value->flags & VALUE_INPUT);
}

static void draw_edge(Drawing *drawing, const Value *value, const char *target) {
    Text type = {.arena = drawing->label.arena};
    text_add_type(&type, value->type);
    text_format(&drawing->edges, "  %c%d -> %s [", value->producer ? 'n' : 'v',
                value->producer ? value->producer->id : value->id, target);
    add_label(&drawing->edges, &type);
    text_add(&drawing->edges, "];\n");
}

static void describe_constant(Text *label, const Value *value) {
    enum { MAX_SHOWN = 4 };
    const Tensor *tensor = value->constant;
    text_add(label, "\n");
    if (tensor && tensor->data && tensor->count <= MAX_SHOWN) {
        text_add_tensor(label, tensor, MAX_SHOWN);
    } else {
        text_add_type(label, value->type);
        text_format(label, " %s", value->name ? value->name : "");
    }
}

static void describe_node(Text *label, const Node *node) {
    text_add(label, node->variant ? node->variant->name : node_op_name(node));
    if (node->name)
        text_format(label, "\n%s", node->name);
    for (int i = 0; i < node->op->param_count; i++) {
        Attr param = node->params[i];
        if (param.kind == ATTR_NONE || param.kind == ATTR_INPUT ||
            attr_equal(param, node->op->params[i].fallback))
            continue;
        text_format(label, "\n%s=", node->op->params[i].name);
        text_add_attr(label, param);
    }
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !is_drawn(node->inputs[i]))
            describe_constant(label, node->inputs[i]);
}

// `owner` is the id of the node that the graph belongs to, or NULL.
static void draw_graph(Drawing *drawing, const Graph *graph, const char *owner);

static void draw_node(Drawing *drawing, const Node *node) {
    const char *id = arena_format(drawing->label.arena, "n%d", node->id);
    describe_node(&drawing->label, node);
    draw_shape(drawing, id, node->flags & NODE_REWRITTEN ? ", style=filled, fillcolor=gold" : "");
    for (int i = 0; i < node->input_count; i++)
        if (is_drawn(node->inputs[i]))
            draw_edge(drawing, node->inputs[i], id);
    for (int i = 0; i < node->subgraph_count; i++) {
        text_format(drawing->text, "  subgraph cluster_%d_%d {\n  ", node->id, i);
        text_add(&drawing->label, node->subgraphs[i]->name ? node->subgraphs[i]->name : "");
        add_label(drawing->text, &drawing->label);
        text_add(drawing->text, ";\n");
        draw_graph(drawing, node->subgraphs[i], id);
        text_add(drawing->text, "  }\n");
    }
}

static void draw_graph(Drawing *drawing, const Graph *graph, const char *owner) {
    Arena *arena = drawing->label.arena;
    int number = drawing->graph_count++;
    for (int i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        text_add(&drawing->label, input->name ? input->name : "");
        draw_shape(drawing, arena_format(arena, "v%d", input->id), ", shape=ellipse");
    }
    for (const Node *node = graph->first; node; node = node->next)
        draw_node(drawing, node);
    for (int i = 0; i < graph->results->input_count; i++) {
        const Value *value = graph->results->inputs[i];
        const char *id = arena_format(arena, "o%d_%d", number, i);
        text_add(&drawing->label, graph->ports[i].name ? graph->ports[i].name : "");
        if (is_drawn(value))
            draw_edge(drawing, value, id);
        else
            describe_constant(&drawing->label, value);
        draw_shape(drawing, id, ", shape=ellipse");
        if (owner)
            text_format(&drawing->edges, "  %s -> %s [style=dashed];\n", id, owner);
    }
}

void text_print_dot(const Model *model, Text *text) {
    Arena arena = {0};
    Drawing drawing = {.text = text, .label.arena = &arena, .edges.arena = &arena};
    text_add(text, "digraph model {\n"
                   "  node [shape=box, fontname=Helvetica, fontsize=11];\n"
                   "  edge [fontname=Helvetica, fontsize=9];\n");
    draw_graph(&drawing, model->graph, NULL);
    text_add(text, text_string(&drawing.edges));
    text_add(text, "}\n");
    arena_free(&arena);
}
