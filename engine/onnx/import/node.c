// One node of a file becomes a constant, a node that is understood, or one that passes through.
#include "onnx/import/import.h"
#include "onnx/import/node_cache.h"
#include "onnx/opsets/aliases.h"
#include "onnx/opsets/spelling.h"
#include "onnx/proto/tensor_proto.h"

// ---- Constant

static Status tensor_of_attr(Importer *importer, Attr value, const Tensor **tensor) {
    Arena *arena = &importer->model->arena;
    Tensor *floats = NULL;
    switch (value.kind) {
    case ATTR_INT:
        *tensor = tensor_scalar_int(arena, DTYPE_INT64, value.integer);
        return STATUS_OK;
    case ATTR_FLOAT:
        *tensor = tensor_scalar_float(arena, DTYPE_FLOAT32, value.real);
        return STATUS_OK;
    case ATTR_INTS:
        *tensor = tensor_of_ints(arena, value.count, value.ints);
        return STATUS_OK;
    case ATTR_FLOATS:
        TRY(tensor_new(arena, DTYPE_FLOAT32, 1, &(int64_t){value.count}, &floats, importer->error));
        for (int i = 0; i < value.count; i++)
            tensor_set_float(floats, i, value.floats[i]);
        *tensor = floats;
        return STATUS_OK;
    default:
        return STATUS_OK;
    }
}

// Leaves `tensor` NULL for any other node, and for a Constant that is sparse or a string.
static Status constant_tensor(Importer *importer, const NodeProto *proto, const Tensor **tensor) {
    static const char *const names[HOLDS_LIMIT] = {
        [HOLDS_TENSOR] = "value",      [HOLDS_INT] = "value_int",       [HOLDS_INTS] = "value_ints",
        [HOLDS_FLOAT] = "value_float", [HOLDS_FLOATS] = "value_floats",
    };
    if (!bytes_are(proto->op_type, "Constant") || !domain_is_standard(proto->domain) ||
        proto->outputs.count != 1 || proto->inputs.count != 0 || proto->graphs.count != 0)
        return STATUS_OK;
    const Attribute *value = NULL;
    for (int i = 0; i < proto->attributes.count; i++) {
        const Attribute *attribute = &proto->attributes.items[i];
        if (attribute_is_hint(attribute->name))
            continue;
        if (value || !names[attribute->holds] ||
            !bytes_are(attribute->name, names[attribute->holds]))
            return STATUS_OK;
        value = attribute;
    }
    if (!value)
        return fail(importer->error, STATUS_INVALID, "it has no value");
    if (value->holds != HOLDS_TENSOR)
        return tensor_of_attr(importer, attribute_value(importer->builder.arena, value), tensor);
    Model *model = importer->model;
    return tensor_proto_read(&model->arena, wire_bytes(value->proto, ATTRIBUTE_TENSOR),
                             &model->origin->data, tensor, importer->error);
}

static void add_constant(Importer *importer, const NameScope *scope, const NodeProto *proto,
                         const Tensor *tensor, NameEntry *output) {
    Arena *arena = &importer->model->arena;
    ValueOrigin *origin = NEW(arena, ValueOrigin);
    bool may_stay_a_node = scope->opset <= importer->model->opset;
    *origin =
        (ValueOrigin){.info = output->info, .node = may_stay_a_node ? proto->proto : (Bytes){0}};
    output->value = graph_add_constant(
        scope->graph, import_name(importer, scope, proto->outputs.items[0]), tensor);
    output->value->origin = origin;
}

// ---- Nodes that are understood

// The branches of an If are then and else, in whichever order the file has them.
static Graph **ordered_subgraphs(const Reading *reading, Graph **subgraphs) {
    const NodeProto *proto = reading->proto;
    const Attribute *then = node_proto_attribute(proto, "then_branch");
    if (reading->op->id != OP_IF || proto->graphs.count != 2 || !then ||
        wire_bytes(then->proto, ATTRIBUTE_GRAPH).data == proto->graphs.items[0].data)
        return subgraphs;
    Graph *swapped[] = {subgraphs[1], subgraphs[0]};
    return COPY_ARRAY(reading->builder->arena, Graph *, swapped, 2);
}

static Status build_reading(Reading *reading, Graph **subgraphs, Node **draft) {
    TRY(node_proto_read(reading));
    Call call = {.op = reading->op,
                 .operands = reading->operands.items,
                 .operand_count = reading->operands.count,
                 .params = reading->params,
                 .output_count = reading->output_count,
                 .subgraphs = ordered_subgraphs(reading, subgraphs),
                 .subgraph_count = reading->proto->graphs.count};
    reading->builder->status = STATUS_OK;
    Status status = build_node(reading->builder, call, draft);
    if (status == STATUS_OK)
        return status;
    // The definitions of onnxruntime's ops cover less than its kernels take.
    const char *domain = reading->op->domain;
    bool is_partial =
        domain && reading->op->flags & OP_SHIPPED && string_equal(domain, RUNTIME_DOMAIN);
    return status == STATUS_INVALID && reading->opset >= OLDEST_OPSET && !is_partial
               ? status
               : STATUS_UNSUPPORTED;
}

static Status build_draft(Reading *reading, Graph **subgraphs, Node **draft) {
    Reading fallback = *reading;
    Status status = build_reading(reading, subgraphs, draft);
    if (status == STATUS_OK || !reading->op || !domain_is_standard(reading->proto->domain) ||
        !alias_named(reading->op->name, reading->opset, true))
        return status;
    Error *error = reading->builder->error, first = *error;
    fallback.falls_back = true;
    Status second = build_reading(&fallback, subgraphs, draft);
    if (second == STATUS_OK)
        *reading = fallback;
    if (second == STATUS_OK || (second != STATUS_INVALID && status == STATUS_INVALID))
        return second;
    *error = first;
    return status;
}

// Where the value of a parameter is among the node's inputs.
static int param_input_index(const Node *node, int param) {
    int index = node->operand_count;
    for (int i = 0; i < param; i++)
        index += node->params[i].kind == ATTR_INPUT;
    return index;
}

// Records what it takes to write the node as the file had it, if that can be done.
static void remember_spelling(const Reading *reading, const Node *node, NodeOrigin *origin) {
    int count = reading->proto->inputs.count;
    FileInput *inputs = NEW_ARRAY(reading->builder->arena, FileInput, count);
    bool plain = count == node->input_count;
    for (int i = 0; i < count; i++) {
        int place = reading->places[i];
        if (!reading->inputs[i])
            inputs[i].index = -1;
        else if (place >= 0)
            inputs[i].index = place;
        else if (node->params[~place].kind == ATTR_INPUT)
            inputs[i].index = param_input_index(node, ~place);
        else if (reading->inputs[i]->constant)
            inputs[i] = (FileInput){-1, reading->inputs[i]};
        else
            return;
        plain &= inputs[i].index == i;
    }
    origin->inputs = plain ? NULL : COPY_ARRAY(&reading->model->arena, FileInput, inputs, count);
    if (!reading->is_variant && reading->opset == reading->model->opset)
        origin->node = node;
    origin->fingerprint = node_fingerprint(node);
}

static Node *add_understood(const Reading *reading, Graph *graph, Node *draft, NodeOrigin *origin) {
    for (int i = 0; i < draft->operand_count; i++) {
        const Value *filler = draft->inputs[i];
        if (value_is_draft(filler))
            draft->inputs[i] = graph_add_constant(
                graph, NULL, tensor_copy(&reading->model->arena, filler->constant));
    }
    Node *node = graph_insert(graph, draft, NULL);
    remember_spelling(reading, node, origin);
    const Alias *alias = node->op->domain ? alias_of_op(node->op) : NULL;
    bool is_standard =
        domain_is_standard(reading->proto->domain) && !(alias && alias->kind == ALIAS_UNOFFICIAL);
    if (node->op->domain && !reading->is_variant && !is_standard)
        spelling_allow_op(reading->model, node->op);
    return node;
}

// ---- Nodes that pass through

// The importer's error holds the reason.
static Node *add_opaque(const Reading *reading, Graph *graph, Graph **subgraphs,
                        NodeOrigin *origin) {
    const NodeProto *proto = reading->proto;
    Arena *scratch = reading->builder->arena, *arena = &reading->model->arena;
    Node draft = {.id = -1,
                  .op = op_of(reading->model->ops, OP_OPAQUE),
                  .inputs = COPY_ARRAY(scratch, Value *, reading->inputs, proto->inputs.count),
                  .operand_count = proto->inputs.count,
                  .input_count = proto->inputs.count,
                  .outputs = NEW_ARRAY(scratch, Value *, proto->outputs.count),
                  .output_count = proto->outputs.count,
                  .subgraphs = subgraphs,
                  .subgraph_count = proto->graphs.count};
    for (int i = 0; i < draft.output_count; i++) {
        draft.outputs[i] = NEW(scratch, Value);
        *draft.outputs[i] = (Value){
            .id = -1, .type = type_unranked(DTYPE_UNKNOWN), .producer = &draft, .output_index = i};
    }
    Opaque *opaque = NEW(arena, Opaque);
    opaque->op =
        domain_is_standard(proto->domain)
            ? bytes_string(arena, proto->op_type)
            : arena_format(arena, "%.*s.%.*s", SHOWN(proto->domain), SHOWN(proto->op_type));
    opaque->reason = bytes_string(arena, bytes_of(reading->builder->error->message));
    Node *node = graph_insert(graph, &draft, NULL);
    origin->node = node;
    node->opaque = opaque;
    return node;
}

// The later opset may know an op or an attribute that the file's does not.
static Status check_in_later_opset(const Reading *reading, Graph **subgraphs, Error *refusal) {
    Builder builder = *reading->builder;
    builder.error = refusal;
    Reading later = {.builder = &builder,
                     .model = reading->model,
                     .proto = reading->proto,
                     .opset = reading->model->opset,
                     .inputs = reading->inputs,
                     .output_count = reading->proto->outputs.count};
    Node *draft;
    if (build_draft(&later, subgraphs, &draft) != STATUS_INVALID)
        return STATUS_OK;
    return fail_within(refusal, STATUS_UNSUPPORTED, "it would be invalid in opset %d", later.opset);
}

static Status check_passing_through(Importer *importer, const NameScope *scope,
                                    const Reading *reading, Graph **subgraphs) {
    // Without --opset, what is loaded in order to be run is never written in another opset.
    if (scope->opset == importer->model->opset ||
        (importer->options.inline_functions && !importer->options.opset))
        return STATUS_OK;
    Error refusal;
    if (import_check_moving(importer->builder.arena, reading->proto, scope->opset,
                            importer->model->opset, &refusal) == STATUS_OK &&
        (scope->graph->parent || check_in_later_opset(reading, subgraphs, &refusal) == STATUS_OK))
        return STATUS_OK;
    return fail_within(importer->error, STATUS_UNSUPPORTED, "%s, and the node only passes through",
                       refusal.message);
}

// ---- Any node

static void bind_outputs(Importer *importer, const NameScope *scope, const NodeProto *proto,
                         const Node *node, NameEntry *const *outputs) {
    static const ValueOrigin left_out = {.left_out = true};
    for (int i = 0; i < node->output_count; i++) {
        Value *value = node->outputs[i];
        if (!outputs[i]) {
            value->origin = &left_out;
            continue;
        }
        value->name = import_name(importer, scope, proto->outputs.items[i]);
        outputs[i]->value = value;
        if (outputs[i]->info.data)
            import_declaration(importer, scope, value, outputs[i]->info);
    }
}

static Status read_afresh(Importer *importer, const NameScope *scope, Reading *reading,
                          Graph **subgraphs, NodeOrigin *origin, Node **node) {
    Node *draft = NULL;
    int content_reads = importer->builder.content_reads;
    bool is_call = function_find(importer, reading->proto).data;
    Status status = is_call ? fail(importer->error, STATUS_UNSUPPORTED, CALLS_FUNCTION)
                            : build_draft(reading, subgraphs, &draft);
    if (status == STATUS_OK && draft) {
        *node = add_understood(reading, scope->graph, draft, origin);
        if (importer->builder.content_reads == content_reads)
            node_cache_add(&importer->node_cache, reading, *node, origin);
        return STATUS_OK;
    }
    // A branch that is never taken may well be invalid for the shapes at hand.
    if (status == STATUS_INVALID && !scope->graph->parent)
        return status;
    TRY(check_passing_through(importer, scope, reading, subgraphs));
    *node = add_opaque(reading, scope->graph, subgraphs, origin);
    if (!is_call)
        import_foreign_shapes(&importer->builder, reading->proto, *node);
    return STATUS_OK;
}

static Status add_node(Importer *importer, const NameScope *scope, const NodeProto *proto,
                       Value *const *inputs, NameEntry *const *outputs, Graph **subgraphs) {
    Model *model = importer->model;
    Reading reading = {.builder = &importer->builder,
                       .model = model,
                       .proto = proto,
                       .opset = scope->opset,
                       .inputs = inputs,
                       .output_count = proto->outputs.count,
                       .second_output_read =
                           proto->outputs.count > 1 && outputs[1] && outputs[1]->read};
    NodeOrigin *origin = NEW(&model->arena, NodeOrigin);
    origin->proto = proto->proto;
    Node *node = node_cache_instantiate(&importer->node_cache, &reading, scope->graph, origin);
    if (!node)
        TRY(read_afresh(importer, scope, &reading, subgraphs, origin, &node));
    node->origin = origin;
    node->hints = node_proto_hints(&model->arena, proto);
    node->name = proto->name.length > 0 ? import_name(importer, scope, proto->name) : NULL;
    bind_outputs(importer, scope, proto, node, outputs);
    return STATUS_OK;
}

// Only the innermost node is named, or deep nesting would leave no room for the cause.
static Status blame_node(Importer *importer, Status status, const NodeProto *proto) {
    if (status == STATUS_OK || importer->culprit)
        return status;
    return fail_within(importer->error, import_blame(importer, status, proto->proto), "%s",
                       node_proto_label(importer->arena, proto->proto));
}

static Status import_any(Importer *importer, const NameScope *scope, const NodeProto *proto,
                         Value *const *inputs, NameEntry *const *outputs) {
    if (proto->op_type.length == 0)
        return fail(importer->error, STATUS_INVALID, "it has no op");
    if (scope->opset == 0 && domain_is_standard(proto->domain))
        return fail(importer->error, STATUS_INVALID,
                    "the model's opset_import does not give a version for the standard ops");
    const Tensor *tensor = NULL;
    TRY(constant_tensor(importer, proto, &tensor));
    if (tensor) {
        if (outputs[0])
            add_constant(importer, scope, proto, tensor, outputs[0]);
        return STATUS_OK;
    }
    CallSite site = {.function = function_find(importer, proto), .call = proto};
    if (site.function.data && function_is_inlined(importer, proto))
        return function_inline(importer, scope, &site, inputs, outputs);
    importer->keeps_calls |= site.function.data != NULL;
    Graph **subgraphs = NEW_ARRAY(importer->builder.arena, Graph *, proto->graphs.count);
    for (int i = 0; i < proto->graphs.count; i++)
        TRY(import_body(importer, scope, proto->graphs.items[i], proto, inputs, &subgraphs[i]));
    return add_node(importer, scope, proto, inputs, outputs, subgraphs);
}

Status import_node(Importer *importer, const NameScope *scope, const NodeProto *proto,
                   Value *const *inputs, NameEntry *const *outputs) {
    return blame_node(importer, import_any(importer, scope, proto, inputs, outputs), proto);
}
