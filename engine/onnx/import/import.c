// Reads a model's versions, and the inputs, initializers and outputs of its graphs.
#include "onnx/import/import.h"

#include "base/checked.h"
#include "onnx/proto/tensor_proto.h"

static Status blame(Importer *importer, Status status, const char *what, Bytes name,
                    Bytes message) {
    return fail_within(importer->error, import_blame(importer, status, message), "%s '%.*s'", what,
                       SHOWN(name));
}

Status import_bind(Importer *importer, NameScope *scope, Bytes name, NameEntry **binding) {
    *binding = name.length > 0 && !bytes_hold_nul(name) ? scope_bind(scope, name) : NULL;
    if (*binding)
        return STATUS_OK;
    if (name.length == 0 || bytes_hold_nul(name))
        fail(importer->error, STATUS_INVALID, "a name is empty or holds a NUL");
    else
        fail(importer->error, STATUS_INVALID, "'%.*s' is defined twice", SHOWN(name));
    return STATUS_INVALID;
}

// ---- Declared types

// In the body of a loop a name may stand for another size each time round.
static Dim subgraph_dim(void *context, __attribute__((unused)) Bytes name) {
    return dim_fresh(&((Importer *)context)->model->dims);
}

Status import_declared_type(Importer *importer, bool in_subgraph, Bytes info, Type *type) {
    return info_read_type(&importer->model->arena, info, in_subgraph ? subgraph_dim : interface_dim,
                          importer, type, importer->error);
}

// What inference found, with the dtype from the declaration if it found none.
static Type completed_type(Importer *importer, const NameScope *scope, Type inferred, Bytes info) {
    Type declared = info_read_unranked(info);
    if (importer->options.trust_declared_shapes)
        import_declared_type(importer, scope->graph->parent, info, &declared);
    if (inferred.sequence || (inferred.rank != RANK_UNKNOWN && declared.sequence))
        return inferred;
    Type type = inferred.rank == RANK_UNKNOWN ? declared : inferred;
    type.dtype = inferred.dtype == DTYPE_UNKNOWN ? declared.dtype : inferred.dtype;
    return type;
}

static ValueOrigin *origin_of(Importer *importer, Bytes info) {
    ValueOrigin *origin = NEW(&importer->model->arena, ValueOrigin);
    origin->info = info;
    return origin;
}

void import_declaration(Importer *importer, const NameScope *scope, Value *value, Bytes info) {
    value->origin = origin_of(importer, info);
    if (value->type.dtype == DTYPE_UNKNOWN || value->type.rank == RANK_UNKNOWN)
        value->type = completed_type(importer, scope, value->type, info);
}

static bool has_fixed_sizes(const Importer *importer, const NameScope *scope) {
    return importer->options.shape_count > 0 && !scope->graph->parent;
}

// ---- Inputs and initializers

// Before IR version 4 every initializer had to be listed as an input, and none was meant as one.
static bool inputs_may_be_constants(const Importer *importer, const NameScope *scope) {
    int64_t version = wire_int(importer->model->origin->proto, MODEL_IR_VERSION);
    return !scope->graph->parent && version > 0 && version < 4;
}

static Status bind_inputs(Importer *importer, NameScope *scope, Bytes graph) {
    FOR_REPEATED (input, graph, GRAPH_INPUT) {
        NameEntry *binding = NULL;
        Bytes name = wire_bytes(input.bytes, INFO_NAME);
        if (import_bind(importer, scope, name, &binding) != STATUS_OK)
            return blame(importer, STATUS_INVALID, "input", name, input.bytes);
        binding->info = input.bytes;
    }
    return STATUS_OK;
}

static Status read_sparse(Importer *importer, Bytes proto, const Tensor **tensor) {
    Model *model = importer->model;
    const Tensor *values = NULL;
    TRY(tensor_proto_read(&model->arena, wire_bytes(proto, SPARSE_VALUES), &model->origin->data,
                          &values, importer->error));
    Tensor *sparse = NEW(&model->arena, Tensor);
    TensorOrigin *origin = NEW(&model->arena, TensorOrigin);
    *origin = (TensorOrigin){sparse, proto, .sparse = true};
    *sparse = (Tensor){.dtype = DTYPE_NOT_A_TENSOR, .count = 1, .origin = origin};
    *tensor = sparse;
    return STATUS_OK;
}

static Status blame_initializer(Importer *importer, Status status, Bytes graph, Bytes name,
                                Bytes proto) {
    FOR_REPEATED (node, graph, GRAPH_NODE)
        FOR_REPEATED (input, node.bytes, NODE_INPUT)
            if (bytes_equal(input.bytes, name))
                return fail_within(importer->error, import_blame(importer, status, proto),
                                   "initializer '%.*s' of %s", SHOWN(name),
                                   node_proto_label(importer->arena, node.bytes));
    return blame(importer, status, "initializer", name, proto);
}

// The default of an input waits in `defaults`, by the input's name, until the input is made.
static Status add_initializer(Importer *importer, NameScope *scope, Bytes name,
                              const Tensor *tensor, bool inputs_are_constants, Table *defaults) {
    const char *string = bytes_string(&importer->model->arena, name);
    NameEntry *binding = scope_find(scope, name);
    bool is_input =
        binding && binding->scope == scope && !binding->value && !map_get(defaults, string);
    if (is_input && !inputs_are_constants) {
        *map_slot(defaults, string) = (void *)tensor;
        return STATUS_OK;
    }
    if (!is_input)
        TRY(import_bind(importer, scope, name, &binding));
    binding->value = graph_add_constant(scope->graph, string, tensor);
    binding->value->origin = origin_of(importer, binding->info);
    return STATUS_OK;
}

static Status read_initializers(Importer *importer, NameScope *scope, Bytes graph,
                                Table *defaults) {
    Model *model = importer->model;
    bool inputs_are_constants = inputs_may_be_constants(importer, scope);
    const Bytes *apart = importer->options.apart;
    int given = scope->graph->parent ? 0 : importer->options.apart_count, used = 0;
    FOR_FIELDS (field, scope->graph->origin->proto) {
        bool sparse = field.number == GRAPH_SPARSE_INITIALIZER;
        if (field.number != GRAPH_INITIALIZER && !sparse)
            continue;
        Bytes name =
            wire_bytes(sparse ? wire_bytes(field.bytes, SPARSE_VALUES) : field.bytes, TENSOR_NAME);
        Bytes raw = !sparse && used < given ? apart[used++] : (Bytes){0};
        const Tensor *tensor = NULL;
        Status status =
            sparse ? read_sparse(importer, field.bytes, &tensor)
                   : tensor_proto_read_apart(&model->arena, field.bytes, raw, &model->origin->data,
                                             &tensor, importer->error);
        if (status == STATUS_OK)
            status = add_initializer(importer, scope, name, tensor, inputs_are_constants, defaults);
        if (status != STATUS_OK)
            return blame_initializer(importer, status, graph, name, field.bytes);
    }
    return used == given ? STATUS_OK
                         : fail(importer->error, STATUS_INVALID,
                                "%d weights were given for %d initializers", given, used);
}

static Status add_input(Importer *importer, NameScope *scope, NameEntry *binding, Type passed,
                        const Table *defaults) {
    Arena *arena = &importer->model->arena;
    Bytes name = wire_bytes(binding->info, INFO_NAME);
    Type type;
    if (scope->graph->parent)
        type = completed_type(importer, scope, passed, binding->info);
    else
        TRY(interface_input_type(importer, binding->info, &type));
    if (has_fixed_sizes(importer, scope))
        binding->info = info_with_sizes(arena, binding->info, type);
    Value *value = graph_add_input(scope->graph, bytes_string(arena, name), type);
    value->origin = origin_of(importer, binding->info);
    value->initial = map_get(defaults, value->name);
    binding->value = value;
    return STATUS_OK;
}

// ---- Initializers that more than nodes refer to

static void pin(Importer *importer, Value *value) {
    ValueOrigin *origin = origin_of(importer, value->origin ? value->origin->info : (Bytes){0});
    origin->pinned = true;
    value->origin = origin;
}

static Value *constant_named(const NameScope *scope, Bytes name) {
    const NameEntry *binding = scope_find(scope, name);
    return binding && binding->value && binding->value->constant ? binding->value : NULL;
}

static void pin_annotated(Importer *importer, const NameScope *scope, Bytes graph) {
    FOR_REPEATED (annotation, graph, GRAPH_ANNOTATION) {
        FOR_REPEATED (entry, annotation.bytes, ANNOTATION_PARAMETER) {
            Value *value = constant_named(scope, wire_bytes(entry.bytes, ENTRY_VALUE));
            if (value)
                pin(importer, value);
        }
    }
}

// Training graphs may read any initializer, and overwrite those that they are bound to.
static void pin_trained(Importer *importer, const NameScope *scope) {
    FOR_REPEATED (training, importer->model->origin->proto, MODEL_TRAINING) {
        for (int i = 0; i < scope->graph->constants.count; i++)
            if (!scope->graph->constants.items[i]->origin->pinned)
                pin(importer, scope->graph->constants.items[i]);
        FOR_FIELDS (field, training.bytes) {
            Value *value = field.number > TRAINING_ALGORITHM
                               ? constant_named(scope, wire_bytes(field.bytes, ENTRY_KEY))
                               : NULL;
            if (!value)
                continue;
            value->flags |= VALUE_WEIGHT;
            value->initial = value->constant;
            value->constant = NULL;
        }
    }
}

// ---- Outputs that are declared wrongly

// An output's declaration is part of the model's interface, and stays even if it is wrong. ONNX's
// checker accepts that only while its own inference cannot tell, which is behind a subgraph or a
// computed shape. So every such node that the output depends on has to stay too.
static void keep_wrong_shapes_hidden(Arena *arena, const Graph *graph) {
    Table seen = {.arena = arena};
    ValueVec pending = {0};
    for (int i = 0; i < graph->results->input_count; i++)
        if (graph->ports[i].origin->wrong)
            PUSH(arena, pending, graph->results->inputs[i]);
    while (pending.count > 0) {
        const Value *value = pending.items[--pending.count];
        Node *node = value ? value->producer : NULL;
        if (!node || !pointer_set_add(&seen, node))
            continue;
        for (int i = 0; i < node->input_count; i++) {
            Value *input = node->inputs[i];
            PUSH(arena, pending, input);
            if (i < node->operand_count && node->op->id != OP_RANGE)
                continue;
            node->flags |= NODE_LEFT_ALONE;
            if (input->producer)
                input->producer->flags |= NODE_LEFT_ALONE;
        }
        for (int i = 0; i < node->subgraph_count; i++) {
            const Node *results = node->subgraphs[i]->results;
            node->flags |= NODE_LEFT_ALONE;
            for (int k = 0; k < results->input_count; k++)
                PUSH(arena, pending, results->inputs[k]);
        }
    }
}

// ---- Graphs

static Status read_port(Importer *importer, const NameScope *scope, Bytes info, Value **value,
                        Port *port) {
    Arena *arena = &importer->model->arena;
    Bytes name = wire_bytes(info, INFO_NAME);
    const NameEntry *binding = scope_find(scope, name);
    if (!binding || !binding->value)
        return fail(importer->error, STATUS_INVALID, "nothing defines it");
    *value = binding->value;
    if (!scope->graph->parent && !info_agrees(info, (*value)->type))
        PUSH(importer->arena, importer->stale_outputs, info);
    if (has_fixed_sizes(importer, scope))
        info = info_with_sizes(arena, info, (*value)->type);
    ValueOrigin *origin = origin_of(importer, info);
    *port = (Port){.name = bytes_string(arena, name), .origin = origin};
    TRY(import_declared_type(importer, scope->graph->parent, info, &port->declared));
    // Fixing sizes changes the interface anyway, so then the writer corrects the declaration.
    origin->wrong =
        !has_fixed_sizes(importer, scope) && type_shapes_conflict(port->declared, (*value)->type);
    return STATUS_OK;
}

static void remove_unused_nodes(const Graph *graph) {
    for (Node *node = graph->last, *previous; node; node = previous) {
        previous = node->previous;
        if (!node_is_used(node))
            node_remove(node);
    }
}

static Status read_outputs(Importer *importer, const NameScope *scope, Bytes graph) {
    ValueVec values = {0};
    VEC(Port) ports = {0};
    BytesVec infos = {0};
    TRY(interface_outputs(importer, scope, graph, &infos));
    for (int i = 0; i < infos.count; i++) {
        Bytes info = infos.items[i];
        Value *value = NULL;
        Port port = {0};
        Status status = read_port(importer, scope, info, &value, &port);
        if (status != STATUS_OK)
            return blame(importer, status, "output", wire_bytes(info, INFO_NAME), info);
        PUSH(importer->arena, values, value);
        PUSH(importer->arena, ports, port);
    }
    graph_set_outputs(scope->graph, values.count, values.items, ports.items);
    if (!scope->graph->parent && importer->options.output_count > 0)
        remove_unused_nodes(scope->graph);
    return STATUS_OK;
}

static Status read_graph(Importer *importer, NameScope *scope, Bytes proto, int passed_count,
                         const Type *passed) {
    Arena *arena = &importer->model->arena;
    GraphOrigin *origin = NEW(arena, GraphOrigin);
    origin->proto = wire_from(proto, GRAPH_NAME);
    Bytes ports = wire_from(origin->proto, GRAPH_INPUT);
    scope->graph->origin = origin;
    scope->graph->name = bytes_string(arena, wire_bytes(origin->proto, GRAPH_NAME));

    Table defaults = {.arena = importer->arena};
    TRY(bind_inputs(importer, scope, ports));
    int input_count = scope->bindings.count;
    TRY(read_initializers(importer, scope, proto, &defaults));
    for (int i = 0; i < input_count; i++) {
        NameEntry *binding = scope->bindings.items[i];
        Type type = i < passed_count ? passed[i] : type_unranked(DTYPE_UNKNOWN);
        Status status =
            binding->value ? STATUS_OK : add_input(importer, scope, binding, type, &defaults);
        if (status != STATUS_OK)
            return blame(importer, status, "input", wire_bytes(binding->info, INFO_NAME),
                         binding->info);
    }
    pin_annotated(importer, scope, ports);
    if (!scope->graph->parent) {
        pin_trained(importer, scope);
        import_mark_weights(importer, scope, proto);
    }
    TRY(import_nodes(importer, scope, proto));
    return read_outputs(importer, scope, ports);
}

Status import_subgraph(Importer *importer, const NameScope *outer, Bytes proto, int count,
                       const Type *passed, Graph **graph) {
    if (outer->depth >= MAX_NESTING)
        return fail(importer->error, STATUS_UNSUPPORTED,
                    "graphs are nested too deeply: the limit is %d levels", MAX_NESTING);
    *graph = graph_new(importer->model, outer->graph);
    NameScope scope = {.names = outer->names,
                       .graph = *graph,
                       .site = outer->site,
                       .opset = outer->opset,
                       .depth = outer->depth + 1};
    TRY(read_graph(importer, &scope, proto, count, passed));
    scope_close(&scope);
    return STATUS_OK;
}

// ---- Models

static Status read_versions(Importer *importer) {
    Model *model = importer->model;
    ModelOrigin *origin = model->origin;
    int64_t version = wire_int(origin->proto, MODEL_IR_VERSION);
    int64_t opset = schema_standard_opset(origin->proto, MODEL_OPSET);
    if (opset < 0 || opset > INT32_MAX)
        return fail(importer->error, STATUS_INVALID, "%lld is not an opset", (long long)opset);
    // Before IR version 3 there were no opset imports.
    origin->opset = opset == 0 && version > 0 && version < 3 ? 1 : (int)opset;
    int64_t of_functions = opset ? 0 : schema_domain_version(origin->proto, (Bytes){0});
    model->opset = origin->opset > 0                               ? origin->opset
                   : of_functions > 0 && of_functions <= INT32_MAX ? (int)of_functions
                                                                   : DEFAULT_OPSET;
    int wanted = importer->options.opset;
    bool moves = wanted != 0 && wanted != origin->opset;
    if (moves && (wanted < OLDEST_OPSET || wanted > LAST_SURVEYED_OPSET))
        return fail(importer->error, STATUS_UNSUPPORTED,
                    "the opset can be changed to one from %d to %d, not to %d", OLDEST_OPSET,
                    LAST_SURVEYED_OPSET, wanted);
    if (moves && wire_has(origin->proto, MODEL_TRAINING))
        return fail(importer->error, STATUS_UNSUPPORTED,
                    "the opset of a model with training graphs cannot be changed");
    if (moves)
        model->opset = wanted;
    int least = history_ir_version(model->opset);
    origin->ir_version = version <= 0               ? (least > 4 ? least : 4)
                         : moves && version < least ? least
                                                    : version;
    return STATUS_OK;
}

static bool has_newer_type(ValueVec values) {
    for (int i = 0; i < values.count; i++)
        if (values.items[i]->type.dtype > DTYPE_BFLOAT16)
            return true;
    return false;
}

// A runtime that needs an older opset refuses a newer IR version too.
static void lower_ir_version(Importer *importer) {
    enum { WITH_INITIALIZERS_APART = 4 };
    Model *model = importer->model;
    ModelOrigin *origin = model->origin;
    if (model->opset < origin->opset && !importer->keeps_calls &&
        !has_newer_type(model->graph->inputs) && !has_newer_type(model->graph->constants))
        origin->ir_version = min_i64(
            origin->ir_version, max_i64(history_ir_version(model->opset), WITH_INITIALIZERS_APART));
}

Status import_model(Importer *importer) {
    Model *model = importer->model;
    Bytes graph = wire_bytes(model->origin->proto, MODEL_GRAPH);
    if (!graph.data)
        return fail(importer->error, STATUS_INVALID,
                    "the model has no graph: the file may be truncated");
    TRY(read_versions(importer));
    function_index(importer);
    TRY(interface_read_sizes(importer, graph));
    NameScope scope = {
        .names = &importer->names, .graph = model->graph, .opset = model->origin->opset};
    TRY(read_graph(importer, &scope, graph, 0, NULL));
    if (!importer->options.trust_declared_shapes)
        keep_wrong_shapes_hidden(importer->arena, model->graph);
    lower_ir_version(importer);
    return function_settle(importer);
}
