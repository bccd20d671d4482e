// Writes a model's graphs, and what surrounds them.
#include "onnx/export/export.h"

#include "ir/order.h"
#include "onnx/opsets/history.h"
#include "onnx/proto/tensor_proto.h"

// ---- Constants

// Large tensors are told apart by their address, so that weights are not read.
enum { MAX_COMPARED_BYTES = 1 << 16 };

static bool is_compared(const Tensor *tensor) {
    return tensor->data && tensor_bytes(tensor) <= MAX_COMPARED_BYTES;
}

static bool holds_tensor(const void *item, const void *key) {
    const Tensor *held = ((const SharedConstant *)item)->tensor, *tensor = key;
    return held == tensor || (is_compared(tensor) && tensor_identical(held, tensor));
}

const char *export_shared(Exporter *exporter, const Tensor *tensor, bool is_lasting,
                          const char *stem) {
    uint64_t hash = hash_mix(tensor->dtype, (uint64_t)tensor->rank);
    hash = is_compared(tensor) ? hash_bytes(hash, tensor->data, tensor_bytes(tensor))
                               : hash_mix(hash, (uint64_t)(uintptr_t)tensor);
    SharedConstant *shared = table_find(&exporter->shared_by_content, hash, holds_tensor, tensor);
    if (!shared) {
        Attr lasting = {.kind = ATTR_TENSOR, .tensor = tensor};
        shared = NEW(exporter->arena, SharedConstant);
        shared->tensor = is_lasting ? tensor : attr_copy(exporter->arena, lasting).tensor;
        shared->name = naming_fresh(&exporter->naming, stem);
        table_add(&exporter->shared_by_content, hash, shared);
        PUSH(exporter->arena, exporter->shared, shared);
    }
    return shared->name;
}

static bool stays_a_node(const Exporter *exporter, const Value *value) {
    return exporter->verbatim && value->constant && value->origin && value->origin->node.data;
}

const char *export_read(Exporter *exporter, const Value *value) {
    if (value->constant && !naming_is_local(value) && !stays_a_node(exporter, value))
        return export_shared(exporter, value->constant, true,
                             value->name && *value->name ? value->name : "constant");
    exporter->needed[value->id] = true;
    return naming_value(&exporter->naming, value);
}

// Runtimes have had trouble with a subgraph whose output is an initializer.
static bool is_constant_node(const Exporter *exporter, const Value *value) {
    if (stays_a_node(exporter, value))
        return true;
    return value->graph->parent && value->constant && naming_is_local(value) &&
           history_dtype_opset(history_of("Constant"), CHANGE_RESULTS, value->type.dtype) <=
               exporter->model->opset &&
           value_is_graph_output(value);
}

static bool is_initializer(const Exporter *exporter, const Value *value) {
    bool kept = exporter->verbatim && value->origin;
    kept |= value->flags & VALUE_WEIGHT || (value->origin && value->origin->pinned);
    return (exporter->needed[value->id] || kept) && naming_is_local(value) &&
           !is_constant_node(exporter, value);
}

static Status write_initializers(Exporter *exporter, const Graph *graph) {
    for (int i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        if (input->initial)
            TRY(export_initializer(exporter, graph, input->initial,
                                   naming_value(&exporter->naming, input)));
    }
    for (int i = 0; i < graph->constants.count; i++) {
        const Value *value = graph->constants.items[i];
        if (is_initializer(exporter, value))
            TRY(export_initializer(exporter, graph,
                                   value->constant ? value->constant : value->initial,
                                   naming_value(&exporter->naming, value)));
    }
    for (int i = 0; !graph->parent && i < exporter->shared.count; i++)
        TRY(export_initializer(exporter, graph, exporter->shared.items[i]->tensor,
                               exporter->shared.items[i]->name));
    return STATUS_OK;
}

// ---- Declarations

static Bytes info_of(const ValueOrigin *origin) {
    return origin ? origin->info : (Bytes){0};
}

// As the file had it, if it did. The type is written if it did not, or if `corrects`.
static void write_info(Writer *writer, uint32_t number, const char *name, Bytes info, Type type,
                       bool corrects) {
    Nested nested = wire_begin(writer, number);
    wire_put_string(writer, INFO_NAME, name);
    corrects &= dtype_in(type.dtype, DTYPES_ALL);
    if (!info.data || corrects)
        info_write_type(writer, type);
    FOR_FIELDS (field, info)
        if (field.number != INFO_NAME && !(corrects && field.number == INFO_TYPE))
            wire_put_raw(writer, field.whole);
    wire_end(writer, nested);
}

// Whether a subgraph's declaration of an input or an output is to be replaced.
static bool is_stale(const Graph *graph, Bytes info, Type type) {
    return graph->owner && !(graph->owner->flags & NODE_LEFT_ALONE) && !info_agrees(info, type);
}

static bool corrects_output(const Graph *graph, int index) {
    const Port *port = &graph->ports[index];
    Type type = graph->results->inputs[index]->type;
    bool conflicts = type_shapes_conflict(port->declared, type);
    if (!graph->owner)
        return conflicts && port->origin && !port->origin->wrong;
    // After no trip, onnxruntime takes the shape of a Loop's stack from the declaration.
    bool is_stacked = graph->owner->op->id == OP_LOOP && index >= graph->owner->operand_count - 1;
    return is_stale(graph, info_of(port->origin), type) && (conflicts || !is_stacked);
}

static Bytes current_info(const Value *value) {
    Bytes info = info_of(value->origin);
    return info.data && info_agrees(info, value->type) ? info : (Bytes){0};
}

static int64_t ir_version(const Model *model) {
    int least = history_ir_version(model->opset);
    return model->origin ? model->origin->ir_version : least > 4 ? least : 4;
}

static void write_inputs(Exporter *exporter, const Graph *graph) {
    Writer *writer = &exporter->writer;
    for (int i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        Bytes info = info_of(input->origin);
        write_info(writer, GRAPH_INPUT, naming_value(&exporter->naming, input), info, input->type,
                   is_stale(graph, info, input->type));
    }
    if (graph->parent || ir_version(exporter->model) >= 4)
        return;
    for (int i = 0; i < graph->constants.count; i++) {
        const Value *value = graph->constants.items[i];
        if (is_initializer(exporter, value))
            write_info(writer, GRAPH_INPUT, naming_value(&exporter->naming, value),
                       value->origin && !value->origin->node.data ? current_info(value)
                                                                  : (Bytes){0},
                       value->type, false);
    }
    for (int i = 0; i < exporter->shared.count; i++)
        write_info(writer, GRAPH_INPUT, exporter->shared.items[i]->name, (Bytes){0},
                   type_of_tensor(exporter->arena, exporter->shared.items[i]->tensor), false);
}

static void write_outputs(Exporter *exporter, const Graph *graph, const PortName *names) {
    for (int i = 0; i < graph->results->input_count; i++) {
        const Port *port = &graph->ports[i];
        bool declared =
            port->declared.dtype != DTYPE_UNKNOWN && port->declared.rank != RANK_UNKNOWN;
        bool corrects = corrects_output(graph, i);
        write_info(&exporter->writer, GRAPH_OUTPUT, names[i].name, info_of(port->origin),
                   declared && !corrects ? port->declared : graph->results->inputs[i]->type,
                   corrects);
    }
}

static void write_value_info(Exporter *exporter, const Value *value) {
    Bytes info = current_info(value);
    if (info.data && !value_is_graph_output(value))
        write_info(&exporter->writer, GRAPH_VALUE_INFO, naming_value(&exporter->naming, value),
                   info, value->type, false);
}

static void write_value_infos(Exporter *exporter, const Graph *graph) {
    for (const Node *node = graph->first; node; node = node->next)
        for (int i = 0; i < node->output_count; i++)
            write_value_info(exporter, node->outputs[i]);
    for (int i = 0; i < graph->constants.count; i++) {
        const Value *value = graph->constants.items[i];
        if (is_constant_node(exporter, value) ||
            (is_initializer(exporter, value) && ir_version(exporter->model) >= 4))
            write_value_info(exporter, value);
    }
}

// ---- Graphs

static Status write_nodes(Exporter *exporter, const Graph *graph, const PortName *ports) {
    for (int i = 0; i < graph->constants.count; i++)
        if (is_constant_node(exporter, graph->constants.items[i]))
            TRY(export_constant_node(exporter, graph->constants.items[i]));
    for (const Node *node = graph->first; node; node = node->next)
        TRY(export_node(exporter, node));
    for (int i = 0; i < graph->results->input_count; i++) {
        const char *name = export_read(exporter, graph->results->inputs[i]);
        if (ports[i].needs_copy)
            export_identity(exporter, name, ports[i].name);
    }
    return STATUS_OK;
}

static bool is_rewritten_field(uint32_t number) {
    return number == GRAPH_NODE || number == GRAPH_NAME || number == GRAPH_INITIALIZER ||
           number == GRAPH_SPARSE_INITIALIZER || number == GRAPH_INPUT || number == GRAPH_OUTPUT ||
           number == GRAPH_VALUE_INFO;
}

Status export_graph(Exporter *exporter, uint32_t number, const Graph *graph) {
    Writer *writer = &exporter->writer;
    const PortName *ports = naming_ports(&exporter->naming, graph);
    Nested nested = wire_begin(writer, number);
    TRY(write_nodes(exporter, graph, ports));
    wire_put_string(writer, GRAPH_NAME, graph->name && *graph->name ? graph->name : "graph");
    TRY(write_initializers(exporter, graph));
    write_inputs(exporter, graph);
    write_outputs(exporter, graph, ports);
    write_value_infos(exporter, graph);
    if (graph->origin)
        FOR_FIELDS (field, graph->origin->proto)
            if (!is_rewritten_field(field.number))
                wire_put_raw(writer, field.whole);
    wire_end(writer, nested);
    return STATUS_OK;
}

// ---- Models

void export_note_domain(Exporter *exporter, const char *domain) {
    for (int i = 0; i < exporter->domains.count; i++)
        if (string_equal(exporter->domains.items[i], domain))
            return;
    PUSH(exporter->arena, exporter->domains, domain);
}

static void write_import(Writer *writer, uint32_t number, Bytes domain, int64_t version) {
    Nested nested = wire_begin(writer, number);
    wire_put_bytes(writer, OPSET_DOMAIN, domain);
    wire_put_int(writer, OPSET_VERSION, version);
    wire_end(writer, nested);
}

static bool has_new_opset(const Model *model) {
    return model->origin && model->origin->opset != 0 && model->origin->opset != model->opset;
}

static void copy_import(Exporter *exporter, const Field *import) {
    Bytes domain = wire_bytes(import->bytes, OPSET_DOMAIN);
    if (has_new_opset(exporter->model) && domain_is_standard(domain))
        write_import(&exporter->writer, import->number, domain, exporter->model->opset);
    else
        wire_put_raw(&exporter->writer, import->whole);
}

static Status copy_function(Exporter *exporter, Bytes function) {
    Nested nested = wire_begin(&exporter->writer, MODEL_FUNCTION);
    FOR_FIELDS (field, function) {
        if (field.number == FUNCTION_OPSET)
            copy_import(exporter, &field);
        else
            TRY(export_copy(exporter, MESSAGE_FUNCTION, &field));
    }
    wire_end(&exporter->writer, nested);
    return STATUS_OK;
}

static void add_missing_imports(Exporter *exporter, Bytes proto) {
    for (int i = 0; i < exporter->domains.count; i++) {
        Bytes domain = bytes_of(exporter->domains.items[i]);
        bool imported = domain.length == 0 && (schema_standard_opset(proto, MODEL_OPSET) != 0 ||
                                               ir_version(exporter->model) < 3);
        FOR_REPEATED (import, proto, MODEL_OPSET)
            imported |= bytes_equal(wire_bytes(import.bytes, OPSET_DOMAIN), domain);
        if (imported)
            continue;
        int64_t version =
            domain.length == 0 ? exporter->model->opset : schema_domain_version(proto, domain);
        write_import(&exporter->writer, MODEL_OPSET, domain, version ? version : 1);
    }
}

static Status write_model(Exporter *exporter) {
    const Model *model = exporter->model;
    Bytes proto = model->origin ? model->origin->proto : (Bytes){0};
    wire_put_int(&exporter->writer, MODEL_IR_VERSION, ir_version(model));
    if (!model->origin) {
        wire_put_string(&exporter->writer, MODEL_PRODUCER_NAME, "rewrite");
        export_note_domain(exporter, "");
        TRY(export_graph(exporter, MODEL_GRAPH, model->graph));
    }
    FOR_FIELDS (field, proto) {
        if (field.number == MODEL_GRAPH)
            TRY(export_graph(exporter, MODEL_GRAPH, model->graph));
        else if (field.number == MODEL_OPSET)
            copy_import(exporter, &field);
        else if (field.number == MODEL_FUNCTION && !model->origin->drops_functions)
            TRY(copy_function(exporter, field.bytes));
        else if (field.number != MODEL_IR_VERSION && field.number != MODEL_FUNCTION)
            TRY(export_copy(exporter, MESSAGE_MODEL, &field));
    }
    add_missing_imports(exporter, proto);
    return STATUS_OK;
}

Status export_model(Exporter *exporter) {
    Arena *arena = exporter->arena;
    exporter->writer = (Writer){.buffer.arena = arena};
    exporter->shared_by_content = (Table){.arena = arena};
    exporter->parameters = (Table){.arena = arena};
    exporter->naming = naming_new(arena, exporter->model);
    exporter->needed = NEW_ARRAY(arena, bool, exporter->model->value_limit);
    Status status = write_model(exporter);
    arena_free(&exporter->scratch);
    return status;
}

int onnx_count_nodes(const Model *model) {
    return graph_count_nodes(model->graph) + naming_count_copies(model);
}
