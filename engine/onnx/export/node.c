// A node that no rule has touched is written as the file had it. Any other is spelt in the model's
// opset, or, if that has no such node, written as its expansion.
#include "ir/hints.h"
#include "ir/order.h"
#include "onnx/export/export.h"
#include "onnx/opsets/node_proto.h"
#include "onnx/opsets/spelling.h"
#include "onnx/opsets/stand_in.h"
#include "ops/sizes/materialize.h"

// The drafts of an expansion belong to the exporter, so they can hold their own names.
static const char *input_name(Exporter *exporter, const Value *value) {
    if (!value_is_draft(value))
        return export_read(exporter, value);
    return value->name ? value->name : export_shared(exporter, value->constant, false, "constant");
}

static const char *output_name(Exporter *exporter, const Value *value) {
    if (value_is_draft(value))
        return value->name;
    bool left_out = value->origin && value->origin->left_out && value->use_count == 0;
    return left_out ? "" : naming_value(&exporter->naming, value);
}

// A rule that wants the new cache from an Attention builds the scores too, which runtimes would
// then copy out. The cache must be named if there is a past.
static int written_output_count(const Node *node) {
    enum { PAST_KEYS = 4 };
    int count = node->output_count, least = node->operand_count > PAST_KEYS ? 3 : 1;
    if ((node->flags & NODE_REWRITTEN) && !node->op->domain &&
        string_equal(node->op->name, "Attention"))
        while (count > least && !node->outputs[count - 1]->uses)
            count--;
    return count == 2 && node->output_count > 2 ? 3 : count;
}

static void write_outputs(Exporter *exporter, const Node *node) {
    for (int i = 0, count = written_output_count(node); i < count; i++)
        wire_put_string(&exporter->writer, NODE_OUTPUT, output_name(exporter, node->outputs[i]));
    if (node->graph && node->name && *node->name)
        wire_put_string(&exporter->writer, NODE_NAME,
                        exporter->verbatim ? node->name : naming_node(&exporter->naming, node));
}

static const char *as_parameter(Exporter *exporter, const char *name) {
    *map_slot(&exporter->parameters, name) = exporter;
    return name;
}

// The name of a constant that became a parameter, if the node can still see it.
static const char *absorbed_name(Exporter *exporter, const Node *node, const Value *constant) {
    if (constant->constant && graph_encloses(constant->graph, node->graph) &&
        exporter->naming.values[constant->id])
        return export_read(exporter, constant);
    return export_shared(exporter, constant->constant ? constant->constant : constant->initial,
                         true, constant->name ? constant->name : "constant");
}

// ---- As the file had it

static void copy_inputs(Exporter *exporter, const Node *node) {
    const FileInput *inputs = node->origin->inputs;
    int count = inputs ? 0 : node->input_count;
    if (inputs)
        FOR_REPEATED (input, node->origin->proto, NODE_INPUT)
            count++;
    for (int i = 0; i < count; i++) {
        FileInput input = inputs ? inputs[i] : (FileInput){.index = i};
        const char *name = "";
        if (input.constant)
            name = as_parameter(exporter, absorbed_name(exporter, node, input.constant));
        else if (input.index >= 0 && node->inputs[input.index])
            name = export_read(exporter, node->inputs[input.index]);
        wire_put_string(&exporter->writer, NODE_INPUT, name);
    }
}

static Status copy_attribute(Exporter *exporter, const Node *node, const Field *attribute,
                             int *next_subgraph) {
    Bytes proto = attribute->bytes;
    if (!wire_has(proto, ATTRIBUTE_GRAPH) && !wire_has(proto, ATTRIBUTE_GRAPHS))
        return export_copy(exporter, MESSAGE_NODE, attribute);
    if (node->op->id == OP_IF)
        *next_subgraph = bytes_are(wire_bytes(proto, ATTRIBUTE_NAME), "else_branch");
    Nested nested = wire_begin(&exporter->writer, NODE_ATTRIBUTE);
    FOR_FIELDS (field, proto) {
        if (field.number == ATTRIBUTE_GRAPH || field.number == ATTRIBUTE_GRAPHS)
            TRY(export_graph(exporter, field.number, node->subgraphs[(*next_subgraph)++]));
        else
            TRY(export_copy(exporter, MESSAGE_ATTRIBUTE, &field));
    }
    wire_end(&exporter->writer, nested);
    return STATUS_OK;
}

static Status copy_node(Exporter *exporter, const Node *node) {
    Nested nested = wire_begin(&exporter->writer, GRAPH_NODE);
    if (exporter->model->origin->inlines) { // A function has imports of its own.
        Bytes domain = wire_bytes(node->origin->proto, NODE_DOMAIN);
        export_note_domain(exporter,
                           domain_is_standard(domain) ? "" : bytes_string(exporter->arena, domain));
    }
    copy_inputs(exporter, node);
    write_outputs(exporter, node);
    int next_subgraph = 0;
    FOR_FIELDS (field, node->origin->proto) {
        if (field.number == NODE_ATTRIBUTE && node->subgraph_count > 0)
            TRY(copy_attribute(exporter, node, &field, &next_subgraph));
        else if (field.number > NODE_NAME)
            TRY(export_copy(exporter, MESSAGE_NODE, &field));
    }
    wire_end(&exporter->writer, nested);
    return STATUS_OK;
}

// ---- Spelt afresh

static Nested begin_attribute(Writer *writer, const char *name) {
    Nested nested = wire_begin(writer, NODE_ATTRIBUTE);
    wire_put_string(writer, ATTRIBUTE_NAME, name);
    return nested;
}

static void end_attribute(Writer *writer, Nested nested, Holds holds) {
    wire_put_int(writer, ATTRIBUTE_KIND, holds);
    wire_end(writer, nested);
}

static Status write_attribute(Exporter *exporter, const char *name, Attr value) {
    static const Holds holds[] = {
        [ATTR_INT] = HOLDS_INT,       [ATTR_FLOAT] = HOLDS_FLOAT,   [ATTR_STRING] = HOLDS_STRING,
        [ATTR_DTYPE] = HOLDS_INT,     [ATTR_INTS] = HOLDS_INTS,     [ATTR_FLOATS] = HOLDS_FLOATS,
        [ATTR_TENSOR] = HOLDS_TENSOR, [ATTR_INPUT] = HOLDS_NOTHING,
    };
    Writer *writer = &exporter->writer;
    Nested nested = begin_attribute(writer, name);
    if (value.kind == ATTR_INT || value.kind == ATTR_DTYPE)
        wire_put_int(writer, ATTRIBUTE_INT, value.kind == ATTR_INT ? value.integer : value.dtype);
    if (value.kind == ATTR_FLOAT)
        wire_put_number(writer, ATTRIBUTE_FLOAT, WIRE_FIXED32, wire_float_bits((float)value.real));
    if (value.kind == ATTR_STRING)
        wire_put_string(writer, ATTRIBUTE_STRING,
                        bytes_string(exporter->arena, bytes_of(value.string)));
    for (int i = 0; value.kind == ATTR_INTS && i < value.count; i++)
        wire_put_int(writer, ATTRIBUTE_INTS, value.ints[i]);
    for (int i = 0; value.kind == ATTR_FLOATS && i < value.count; i++)
        wire_put_number(writer, ATTRIBUTE_FLOATS, WIRE_FIXED32,
                        wire_float_bits((float)value.floats[i]));
    if (value.kind == ATTR_TENSOR)
        TRY(export_tensor(exporter, ATTRIBUTE_TENSOR, attr_copy(exporter->arena, value).tensor,
                          NULL));
    end_attribute(writer, nested, holds[value.kind]);
    return STATUS_OK;
}

static Status write_subgraphs(Exporter *exporter, const Node *node) {
    for (int i = 0; i < node->subgraph_count; i++) {
        const char *name = node->op->id != OP_IF ? "body" : i == 0 ? "then_branch" : "else_branch";
        Nested nested = begin_attribute(&exporter->writer, name);
        TRY(export_graph(exporter, ATTRIBUTE_GRAPH, node->subgraphs[i]));
        end_attribute(&exporter->writer, nested, HOLDS_GRAPH);
    }
    return STATUS_OK;
}

static Status write_hint(Exporter *exporter, Hint hint) {
    if (hint.value.kind != ATTR_STRING || !string_equal(hint.name, HINT_EXCLUDED))
        return write_attribute(exporter, hint.name, hint.value);
    Nested nested = begin_attribute(&exporter->writer, hint.name);
    for (const char *item = hint.value.string; *item;) {
        size_t length = strcspn(item, ",");
        wire_put_string(&exporter->writer, ATTRIBUTE_STRINGS,
                        arena_string(exporter->arena, item, length));
        item += length + (item[length] == ',');
    }
    end_attribute(&exporter->writer, nested, HOLDS_STRINGS);
    return STATUS_OK;
}

// Writes the hints that the node has and its origin had not, and gives them.
static Status write_new_hints(Exporter *exporter, const Node *node, const Hints **written) {
    Arena *scratch = &exporter->scratch;
    NodeProto proto =
        node->origin ? node_proto_parse(scratch, node->origin->proto) : (NodeProto){0};
    const Hints *old = node_proto_hints(scratch, &proto);
    for (int i = 0; i < node->hints->count; i++) {
        Hint hint = node->hints->items[i];
        if (attr_equal(hint.value, hints_get(old, hint.name)))
            continue;
        TRY(write_hint(exporter,
                       (Hint){bytes_string(exporter->arena, bytes_of(hint.name)), hint.value}));
        *written = hints_with(scratch, *written, hint);
    }
    return STATUS_OK;
}

// Hints, the doc string and metadata go to whatever takes a node's place. Fields that are not
// understood stay only with the node that had them.
static Status inherit(Exporter *exporter, const Node *node) {
    const Hints *written = NULL;
    if (node->hints)
        TRY(write_new_hints(exporter, node, &written));
    if (!node->origin)
        return STATUS_OK;
    bool same_node = node->graph && !(node->flags & NODE_REWRITTEN);
    FOR_FIELDS (field, node->origin->proto) {
        bool keep = field.number == NODE_DOC || field.number == NODE_METADATA ||
                    (field.number > NODE_METADATA && same_node);
        if (field.number == NODE_ATTRIBUTE) {
            Bytes name = wire_bytes(field.bytes, ATTRIBUTE_NAME);
            keep = attribute_is_hint(name) && !bytes_are(name, VARIANT_HINT) &&
                   attribute_holds(field.bytes) != HOLDS_GRAPH &&
                   hints_get(written, bytes_string(&exporter->scratch, name)).kind == ATTR_NONE;
        }
        if (keep)
            TRY(export_copy(exporter, MESSAGE_NODE, &field));
    }
    return STATUS_OK;
}

static const char *parameter_name(Exporter *exporter, const Node *node, SpelledInput input) {
    const NodeOrigin *origin = node->origin;
    if (node->graph && origin && origin->inputs) {
        const FileInput *old = origin->inputs;
        FOR_REPEATED (field, origin->proto, NODE_INPUT) {
            const Value *constant = (old++)->constant;
            if (constant && constant->constant &&
                tensor_identical(constant->constant, input.tensor))
                return absorbed_name(exporter, node, constant);
        }
    }
    return export_shared(exporter, input.tensor, false, input.name);
}

static Status write_spelling(Exporter *exporter, const Spelling *spelling) {
    const Node *node = spelling->node;
    Writer *writer = &exporter->writer;
    Nested nested = wire_begin(writer, GRAPH_NODE);
    for (int i = 0; i < spelling->inputs.count; i++) {
        SpelledInput input = spelling->inputs.items[i];
        wire_put_string(writer, NODE_INPUT,
                        input.value ? input_name(exporter, input.value)
                        : input.tensor
                            ? as_parameter(exporter, parameter_name(exporter, node, input))
                            : "");
    }
    write_outputs(exporter, node);
    wire_put_string(writer, NODE_OP_TYPE, node->variant ? node->variant->name : spelling->op_type);
    for (int i = 0; i < spelling->attributes.count; i++)
        TRY(write_attribute(exporter, spelling->attributes.items[i].name,
                            spelling->attributes.items[i].value));
    TRY(write_subgraphs(exporter, node));
    if (node->variant)
        TRY(write_attribute(exporter, VARIANT_HINT, attr_string(spelling->op_name)));
    const char *domain = node->variant ? VARIANT_DOMAIN : spelling->domain;
    if (domain)
        wire_put_string(writer, NODE_DOMAIN, domain);
    export_note_domain(exporter, domain ? domain : "");
    TRY(inherit(exporter, node));
    wire_end(writer, nested);
    return STATUS_OK;
}

// ---- As its expansion

static Status write_node(Exporter *exporter, const Node *node, int depth);

// Gives the node's output names to the drafts that compute them. A result that cannot take its
// name, being an input or a repeat, is left for an Identity.
static void name_results(Exporter *exporter, const Node *node, ValueList results,
                         const NodeVec *drafts) {
    for (int i = 0; i < drafts->count; i++)
        for (int k = 0; k < drafts->items[i]->output_count; k++)
            drafts->items[i]->outputs[k]->name = NULL;
    for (int i = 0; i < node->output_count; i++) {
        Value *result = results.items[i];
        const char *name = output_name(exporter, node->outputs[i]);
        if (value_is_draft(result) && result->producer && !result->name && *name)
            result->name = name;
    }
    for (int i = 0; i < drafts->count; i++)
        for (int k = 0; k < drafts->items[i]->output_count; k++)
            if (!drafts->items[i]->outputs[k]->name)
                drafts->items[i]->outputs[k]->name =
                    naming_fresh(&exporter->naming, drafts->items[i]->op->name);
}

// The node over placeholders for its inputs, so that its expansion reaches no draft that has been
// written already, and no sizes are taken from tensors other than its own.
static const Node *isolate(Exporter *exporter, Builder *builder, const Node *node) {
    Value **inputs = COPY_ARRAY(builder->arena, Value *, node->inputs, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node->inputs[i];
        if (!value_is_draft(input) || !input->producer)
            continue;
        inputs[i] = build_placeholder(builder, input->type);
        inputs[i]->name = input_name(exporter, input);
        inputs[i]->elements = input->elements;
    }
    return node_over(builder->arena, node, inputs);
}

static Status write_expansion(Exporter *exporter, const Node *node, ValueList results,
                              Builder *builder, int depth) {
    NodeVec drafts = {0};
    results.count = node->output_count;
    if (sizes_materialize(builder, NULL, (ValueList){node->inputs, node->input_count}, results) !=
        STATUS_OK)
        return fail(builder->error, STATUS_UNSUPPORTED,
                    "its expansion needs a size that is not known: fix the model's with --shape");
    draft_collect_nodes(results, builder->arena, &drafts);
    name_results(exporter, node, results, &drafts);
    for (int i = 0; i < drafts.count; i++) {
        drafts.items[i]->origin = node->origin;
        drafts.items[i]->hints = node->hints;
        TRY(write_node(exporter, drafts.items[i], depth + 1));
    }
    for (int i = 0; i < node->output_count; i++) {
        const char *name = output_name(exporter, node->outputs[i]);
        if (*name && input_name(exporter, results.items[i]) != name)
            export_identity(exporter, input_name(exporter, results.items[i]), name);
    }
    return STATUS_OK;
}

static Status write_node(Exporter *exporter, const Node *node, int depth) {
    Spelling spelling = spelling_for(&exporter->scratch, exporter->model, node, exporter->error);
    Status spelled = spell_node(&spelling);
    if (spelled == STATUS_OK &&
        (node->variant || spelling_allows_domain(exporter->model, node->op)))
        return write_spelling(exporter, &spelling);
    // Expanding adds only to the table of dimensions, which no reader of the model can tell.
    Error ignored;
    Builder builder = builder_for((Model *)exporter->model, &exporter->scratch, &ignored);
    const Node *isolated = isolate(exporter, &builder, node);
    ValueList results = {0};
    if (depth < MAX_EXPANSION_DEPTH && stand_in(&builder, isolated, &results) == STATUS_OK) {
        builder.error = exporter->error;
        return write_expansion(exporter, isolated, results, &builder, depth);
    }
    return spelled == STATUS_OK ? write_spelling(exporter, &spelling) : spelled;
}

Status export_node(Exporter *exporter, const Node *node) {
    if (spelling_is_kept(node))
        return copy_node(exporter, node);
    ArenaMark mark = arena_mark(&exporter->scratch);
    Status status = write_node(exporter, node, 0);
    arena_rewind(&exporter->scratch, mark);
    if (status == STATUS_OK || exporter->named_a_node)
        return status;
    exporter->named_a_node = true;
    return fail_within(exporter->error, status, "node '%s' (%s) cannot be written",
                       node_label(node), node->op->name);
}

// ---- Nodes that the IR does not have

void export_identity(Exporter *exporter, const char *input, const char *output) {
    Writer *writer = &exporter->writer;
    Nested nested = wire_begin(writer, GRAPH_NODE);
    wire_put_string(writer, NODE_INPUT, input);
    wire_put_string(writer, NODE_OUTPUT, output);
    wire_put_string(writer, NODE_OP_TYPE, "Identity");
    wire_end(writer, nested);
    export_note_domain(exporter, "");
}

Status export_constant_node(Exporter *exporter, const Value *value) {
    Writer *writer = &exporter->writer;
    Nested nested = wire_begin(writer, GRAPH_NODE);
    wire_put_string(writer, NODE_OUTPUT, naming_value(&exporter->naming, value));
    if (value->origin && value->origin->node.data) {
        FOR_FIELDS (field, value->origin->node)
            if (field.number != NODE_OUTPUT)
                TRY(export_copy(exporter, MESSAGE_NODE, &field));
    } else {
        wire_put_string(writer, NODE_OP_TYPE, "Constant");
        Nested attribute = begin_attribute(writer, "value");
        TRY(export_tensor(exporter, ATTRIBUTE_TENSOR, value->constant, NULL));
        end_attribute(writer, attribute, HOLDS_TENSOR);
    }
    wire_end(writer, nested);
    export_note_domain(exporter, "");
    return STATUS_OK;
}
