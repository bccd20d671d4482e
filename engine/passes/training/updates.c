#include "passes/training/updates.h"

static Status add_updates(Builder *builder, Model *model, ValueVec weights, double rate) {
    Graph *graph = model->graph;
    int count = graph->results->input_count;
    Value **outputs = NEW_ARRAY(builder->arena, Value *, count + weights.count);
    Port *ports = NEW_ARRAY(builder->arena, Port, count + weights.count);
    for (int i = 0; i < count; i++) {
        outputs[i] = graph->results->inputs[i];
        ports[i] = graph->ports[i];
    }
    for (int i = 0; i < weights.count; i++) {
        Value *weight = weights.items[i], *gradient = outputs[count - weights.count + i];
        builder->hints = gradient->producer ? gradient->producer->hints : NULL;
        Value *step = build_binary(builder, OP_MUL, gradient,
                                   build_number(builder, weight->type.dtype, rate));
        outputs[count + i] = build_binary(builder, OP_SUB, weight, step);
        ports[count + i] =
            (Port){.name = arena_format(&model->arena, UPDATED_PREFIX "%s", weight->name),
                   .declared = weight->type};
    }
    TRY(builder->status);
    graph_adopt(graph, builder->arena, (ValueList){outputs + count, weights.count}, NULL, NULL);
    graph_set_outputs(graph, count + weights.count, outputs, ports);
    return STATUS_OK;
}

Status updates_add(Model *model, ValueVec weights, double rate, Error *error) {
    Arena arena = {0};
    Builder builder = builder_for(model, &arena, error);
    Status status = add_updates(&builder, model, weights, rate);
    arena_free(&arena);
    return status;
}
