// Initializers that are to be trained. They are marked before the nodes are read, since a node
// takes a constant parameter in by value.
#include "onnx/import/import.h"

static void make_weight(Value *value) {
    if (!value || !value->constant || !dtype_in(value->type.dtype, DTYPES_FLOAT))
        return;
    value->flags |= VALUE_WEIGHT;
    value->initial = value->constant;
    value->constant = NULL;
}

static Value *value_named(const NameScope *scope, Bytes name) {
    const NameEntry *binding = scope_find(scope, name);
    return binding ? binding->value : NULL;
}

// Inputs such as Resize's scales decide shapes, and have no gradient.
static void collect_settings(const NameScope *scope, Bytes graph, Table *settings) {
    FOR_REPEATED (node, graph, GRAPH_NODE) {
        Bytes op = wire_bytes(node.bytes, NODE_OP_TYPE);
        bool is_range = bytes_are(op, "Range");
        if (!is_range && !bytes_are(op, "Resize") && !bytes_are(op, "Upsample") &&
            !bytes_are(op, "Dropout"))
            continue;
        int position = 0;
        FOR_REPEATED (input, node.bytes, NODE_INPUT) {
            const Value *value = value_named(scope, input.bytes);
            if ((position++ > 0 || is_range) && value)
                pointer_set_add(settings, value);
        }
    }
}

void import_mark_weights(Importer *importer, const NameScope *scope, Bytes graph) {
    const LoadOptions *options = &importer->options;
    for (int i = 0; i < options->weight_count; i++)
        make_weight(value_named(scope, bytes_of(options->weights[i])));
    if (!options->all_weights)
        return;
    Table settings = {.arena = importer->arena};
    collect_settings(scope, graph, &settings);
    for (int i = 0; i < scope->graph->constants.count; i++)
        if (!pointer_set_has(&settings, scope->graph->constants.items[i]))
            make_weight(scope->graph->constants.items[i]);
}

ValueVec onnx_weights(const Model *model, Arena *arena) {
    const Graph *graph = model->graph;
    Table by_name = {.arena = arena};
    for (int i = 0; i < graph->inputs.count + graph->constants.count; i++) {
        Value *value = i < graph->inputs.count ? graph->inputs.items[i]
                                               : graph->constants.items[i - graph->inputs.count];
        if (value->initial && dtype_in(value->type.dtype, DTYPES_FLOAT))
            *map_slot(&by_name, value->name) = value;
    }
    ValueVec weights = {0};
    FOR_REPEATED (initializer, graph->origin->proto, GRAPH_INITIALIZER) {
        Bytes name = wire_bytes(initializer.bytes, TENSOR_NAME);
        Value *weight = map_get(&by_name, bytes_string(arena, name));
        if (weight)
            PUSH(arena, weights, weight);
    }
    return weights;
}

bool onnx_is_initializer(const Value *value) {
    return value->initial || (value->constant && value->origin && !value->origin->node.data);
}

void onnx_replace_initializer(Model *model, Value *weight, const Tensor *contents) {
    const TensorOrigin *old = weight->initial ? weight->initial->origin : NULL;
    Tensor *tensor = COPY_ARRAY(&model->arena, Tensor, contents, 1);
    TensorOrigin origin = {tensor, old ? old->proto : (Bytes){0}, .replaced = true};
    tensor->origin = old ? COPY_ARRAY(&model->arena, TensorOrigin, &origin, 1) : NULL;
    weight->initial = tensor;
}

void onnx_allow_defaults(Model *model) {
    enum { FIRST_WITH_DEFAULTS = 4 };
    if (model->origin && model->origin->ir_version < FIRST_WITH_DEFAULTS)
        model->origin->ir_version = FIRST_WITH_DEFAULTS;
}
