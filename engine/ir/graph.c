#include "ir/graph.h"

#include <assert.h>

#include "ir/hints.h"
#include <stdlib.h>

#include "base/guard.h"
#include "ir/order.h"

const Op results_op = {
    .id = 1, .name = "<results>", .flags = OP_PLACEHOLDER | OP_INTERNAL | OP_HIDDEN};

Model *model_new(const OpTable *ops, int opset) {
    Model *model = memset(guard_allocate(sizeof *model), 0, sizeof *model);
    model->dims = dim_table(&model->arena);
    model->ops = ops;
    model->opset = opset;
    model->graph = graph_new(model, NULL);
    return model;
}

void model_free(Model *model) {
    if (!model)
        return;
    arena_free(&model->arena);
    arena_free(&model->node_arena);
    arena_free(&model->value_arena);
    guard_release(model);
}

static Node *node_new(Graph *graph, const Op *op) {
    Node *node = NEW(&graph->model->node_arena, Node);
    node->id = graph->model->node_limit++;
    node->op = op;
    node->graph = graph;
    return node;
}

static Value *value_new(Graph *graph, const char *name, Type type) {
    Value *value = NEW(&graph->model->value_arena, Value);
    value->id = graph->model->value_limit++;
    value->name = name;
    value->type = type;
    value->graph = graph;
    return value;
}

Graph *graph_new(Model *model, Graph *parent) {
    Graph *graph = NEW(&model->arena, Graph);
    graph->model = model;
    graph->parent = parent;
    model->nests |= model->graph != NULL;
    graph->results = node_new(graph, &results_op);
    return graph;
}

Value *graph_add_input(Graph *graph, const char *name, Type type) {
    Value *value = value_new(graph, name, type);
    value->flags = VALUE_INPUT;
    value->output_index = graph->inputs.count;
    PUSH(&graph->model->arena, graph->inputs, value);
    return value;
}

Value *graph_add_constant(Graph *graph, const char *name, const Tensor *tensor) {
    Value *value = value_new(graph, name, type_of_tensor(&graph->model->arena, tensor));
    value->constant = tensor;
    PUSH(&graph->model->arena, graph->constants, value);
    return value;
}

static void link_use(Node *node, int index) {
    Value *value = node->inputs[index];
    if (!value)
        return;
    assert(!value_is_draft(value));
    Use *use = &node->uses[index];
    *use = (Use){.node = node, .next = value->uses};
    if (use->next)
        use->next->previous = use;
    value->uses = use;
    value->use_count++;
}

static void unlink_use(Node *node, int index) {
    Value *value = node->inputs[index];
    if (!value)
        return;
    Use *use = &node->uses[index];
    if (use->next)
        use->next->previous = use->previous;
    *(use->previous ? &use->previous->next : &value->uses) = use->next;
    value->use_count--;
}

static void set_inputs(Node *node, int count, Value *const *inputs) {
    Arena *arena = &node->graph->model->arena;
    for (int i = 0; i < node->input_count; i++)
        unlink_use(node, i);
    node->inputs = arena_take(arena, (size_t)count, sizeof(Value *));
    node->uses = arena_take(arena, (size_t)count, sizeof(Use));
    node->input_count = count;
    for (int i = 0; i < count; i++) {
        node->inputs[i] = inputs[i];
        node->uses[i] = (Use){0};
        link_use(node, i);
    }
}

void graph_set_outputs(Graph *graph, int count, Value *const *values, const Port *ports) {
    set_inputs(graph->results, count, values);
    graph->results->operand_count = count;
    graph->ports = COPY_ARRAY(&graph->model->arena, Port, ports, count);
}

static void link_node(Node *node, Graph *graph, Node *before) {
    assert(!before || before->graph == graph);
    node->graph = graph;
    node->next = before == graph->results ? NULL : before;
    node->previous = node->next ? node->next->previous : graph->last;
    *(node->previous ? &node->previous->next : &graph->first) = node;
    *(node->next ? &node->next->previous : &graph->last) = node;
    for (int i = 0; i < node->output_count; i++)
        node->outputs[i]->graph = graph;
    for (int i = 0; i < node->subgraph_count; i++) {
        node->subgraphs[i]->owner = node;
        node->subgraphs[i]->parent = graph;
    }
}

// The node keeps its own links, so that a walk can go on from it.
static void unlink_node(const Node *node) {
    *(node->previous ? &node->previous->next : &node->graph->first) = node->next;
    *(node->next ? &node->next->previous : &node->graph->last) = node->previous;
}

// Points the ATTR_INPUT parameters at the inputs that follow the operands.
static void point_params_at_inputs(Node *node) {
    int next = node->operand_count;
    for (int i = 0; i < node->op->param_count; i++)
        if (node->params[i].kind == ATTR_INPUT)
            node->params[i].input = node->inputs[next++];
}

const Node *node_over(Arena *arena, const Node *node, Value *const *inputs) {
    Node *copy = COPY_ARRAY(arena, Node, node, 1);
    copy->inputs = (Value **)inputs;
    copy->params = COPY_ARRAY(arena, Attr, node->params, node->op->param_count);
    point_params_at_inputs(copy);
    return copy;
}

static void copy_params(Node *node, const Node *draft) {
    Arena *arena = &node->graph->model->arena;
    node->params = arena_take(arena, (size_t)node->op->param_count, sizeof(Attr));
    for (int i = 0; i < node->op->param_count; i++)
        node->params[i] = attr_copy(arena, draft->params[i]);
    point_params_at_inputs(node);
}

void value_take_type(Value *value, const Value *draft) {
    Arena *arena = &value->graph->model->arena;
    // Most results have the type of their first operand, and can share its dimensions.
    const Node *producer = value->producer;
    const Value *first = producer && producer->input_count ? producer->inputs[0] : NULL;
    bool shared = first && type_same(first->type, draft->type);
    value->type = shared ? first->type : type_copy(arena, draft->type);
    int64_t count = draft->elements ? type_static_count(draft->type) : -1;
    value->elements = count < 0 ? NULL : COPY_ARRAY(arena, Dim, draft->elements, count);
}

// A node like `pattern` over these inputs, with no parameters yet and outputs of no type.
static Node *insert_bare(Graph *graph, const Node *pattern, Value *const *inputs, Node *before) {
    Arena *arena = &graph->model->arena;
    Node *node = node_new(graph, pattern->op);
    node->flags = pattern->flags;
    node->operand_count = pattern->operand_count;
    set_inputs(node, pattern->input_count, inputs);
    node->subgraph_count = pattern->subgraph_count;
    node->subgraphs = COPY_ARRAY(arena, Graph *, pattern->subgraphs, pattern->subgraph_count);
    node->output_count = pattern->output_count;
    node->outputs = arena_take(arena, (size_t)pattern->output_count, sizeof(Value *));
    for (int i = 0; i < node->output_count; i++) {
        Value *output = node->outputs[i] = value_new(graph, NULL, type_unranked(DTYPE_UNKNOWN));
        output->producer = node;
        output->output_index = i;
    }
    link_node(node, graph, before);
    return node;
}

static Node *insert_reading(Graph *graph, const Node *draft, Value *const *inputs, Node *before) {
    Node *node = insert_bare(graph, draft, inputs, before);
    node->name = draft->name;
    node->variant = draft->variant;
    node->hints = hints_copy(&graph->model->arena, draft->hints);
    node->opaque = draft->opaque;
    node->origin = draft->origin;
    copy_params(node, draft);
    for (int i = 0; i < draft->output_count; i++) {
        node->outputs[i]->name = draft->outputs[i]->name;
        node->outputs[i]->origin = draft->outputs[i]->origin;
        value_take_type(node->outputs[i], draft->outputs[i]);
    }
    return node;
}

Node *graph_insert(Graph *graph, const Node *draft, Node *before) {
    return insert_reading(graph, draft, draft->inputs, before);
}

Node *graph_repeat(Graph *graph, const Node *node, Value *const *operands) {
    assert(node->input_count == node->operand_count && node->subgraph_count == 0);
    Node *repeat = insert_bare(graph, node, operands, NULL);
    repeat->params = node->params;
    for (int i = 0; i < node->output_count; i++)
        repeat->outputs[i]->type = node->outputs[i]->type;
    return repeat;
}

static Value *adopted(Graph *graph, Table *copies, Value *value) {
    if (!value || !value_is_draft(value))
        return value;
    void **copy = pointer_slot(copies, value);
    if (!*copy) {
        assert(value->constant);
        Model *model = graph->model;
        *copy = graph_add_constant(model->graph, value->name,
                                   tensor_keep(&model->arena, value->constant));
    }
    return *copy;
}

void graph_adopt(Graph *graph, Arena *scratch, ValueList values, Node *before, NodeVec *added) {
    NodeVec drafts = {0};
    draft_collect_nodes(values, scratch, &drafts);
    Table copies = {.arena = scratch};
    for (int n = 0; n < drafts.count; n++) {
        const Node *draft = drafts.items[n];
        Value **inputs = arena_take(scratch, (size_t)draft->input_count, sizeof(Value *));
        for (int i = 0; i < draft->input_count; i++)
            inputs[i] = adopted(graph, &copies, draft->inputs[i]);
        Node *node = insert_reading(graph, draft, inputs, before);
        if (added)
            PUSH(scratch, *added, node);
        if (values.count == 1 && draft == values.items[0]->producer) { // Nothing else reads it.
            values.items[0] = node->outputs[values.items[0]->output_index];
            return;
        }
        for (int i = 0; i < node->output_count; i++)
            *pointer_slot(&copies, draft->outputs[i]) = node->outputs[i];
    }
    for (int i = 0; i < values.count; i++)
        values.items[i] = adopted(graph, &copies, values.items[i]);
}

void node_set_input(Node *node, int index, Value *value) {
    unlink_use(node, index);
    node->inputs[index] = value;
    link_use(node, index);
    if (index >= node->operand_count)
        point_params_at_inputs(node);
}

void node_take_params(Node *node, const Node *rebuilt) {
    node->flags = (node->flags & ~(unsigned)NODE_UNSETTLED) | (rebuilt->flags & NODE_UNSETTLED);
    if (rebuilt->input_count != node->input_count)
        set_inputs(node, rebuilt->input_count, rebuilt->inputs);
    copy_params(node, rebuilt);
}

void value_replace(Value *old, Value *replacement) {
    while (old != replacement && old->uses) {
        Node *user = old->uses->node;
        node_set_input(user, (int)(old->uses - user->uses), replacement);
    }
}

static void release(Node *node) {
    node->flags |= NODE_REMOVED;
    for (int i = 0; i < node->input_count; i++)
        unlink_use(node, i);
    for (int i = 0; i < node->subgraph_count; i++)
        graph_discard(node->subgraphs[i]);
}

void graph_discard(Graph *graph) {
    release(graph->results);
    for (Node *node = graph->first; node; node = node->next)
        release(node);
}

void node_remove(Node *node) {
    assert(!node_is_used(node) && !(node->flags & NODE_REMOVED));
    release(node);
    unlink_node(node);
}

void node_move(Node *node, Graph *graph, Node *before) {
    if (node == before)
        return;
    unlink_node(node);
    link_node(node, graph, before);
}

void graph_move_constants(Graph *from, Graph *to) {
    for (int i = 0; i < from->constants.count; i++) {
        from->constants.items[i]->graph = to;
        PUSH(&to->model->arena, to->constants, from->constants.items[i]);
    }
    from->constants.count = 0;
}

bool value_is_graph_output(const Value *value) {
    const Node *results = value->graph ? value->graph->results : NULL;
    if (results && results->input_count < value->use_count) { // Search the shorter list.
        for (int i = 0; i < results->input_count; i++)
            if (results->inputs[i] == value)
                return true;
        return false;
    }
    for (const Use *use = value->uses; use; use = use->next)
        if (use->node == results)
            return true;
    return false;
}

bool graph_encloses(const Graph *outer, const Graph *inner) {
    while (inner && inner != outer)
        inner = inner->parent;
    return inner != NULL;
}

const char *node_label(const Node *node) {
    if (node->name && node->name[0])
        return node->name;
    return node->output_count && node->outputs[0]->name ? node->outputs[0]->name : "";
}

int value_elements(const Value *value, Dim *elements) {
    const Tensor *tensor = value->constant;
    if (!tensor && !value->elements)
        return -1;
    int64_t count = type_static_count(value->type);
    if (count < 0 || count > MAX_TRACKED_ELEMENTS ||
        !dtype_in(value->type.dtype, DTYPES_INTEGER | DTYPES(BOOL)))
        return -1;
    for (int i = 0; i < count; i++) {
        elements[i] = tensor ? dim_of(tensor_int(tensor, i)) : value->elements[i];
        if (value->type.dtype == DTYPE_UINT64 && elements[i].value < 0)
            return -1;
    }
    return (int)count;
}

bool value_same_elements(const Value *a, const Value *b) {
    if (!a->elements || !b->elements || !type_same(a->type, b->type))
        return false;
    for (int64_t i = 0; i < type_static_count(a->type); i++)
        if (!dim_same(a->elements[i], b->elements[i]))
            return false;
    return true;
}
