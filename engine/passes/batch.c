#include "passes/batch.h"

#include "ir/order.h"
#include "ops/build.h"

static bool is_batched(const Value *input, const Table *weights) {
    return !input->initial && input->type.rank > 0 && !pointer_set_has(weights, input);
}

static Status cut_input(Builder *builder, Value *input, Attr sizes) {
    Node *split, *joined;
    const Op *op = op_of(builder->ops, OP_SPLIT);
    Attr params[] = {[SPLIT_SPLIT] = sizes, [SPLIT_AXIS] = attr_int(0), [SPLIT_NUM_OUTPUTS] = {0}};
    TRY(build_node(builder,
                   (Call){.op = op, .operands = &input, .operand_count = 1, .params = params},
                   &split));
    op = op_named(builder->ops, "Joined");
    TRY(build_node(
        builder, (Call){.op = op, .operands = split->outputs, .operand_count = split->output_count},
        &joined));
    split->name = arena_format(&input->graph->model->arena, "%s/slices", input->name);
    Value *whole = joined->outputs[0];
    NodeVec added = {0};
    graph_adopt(input->graph, builder->arena, (ValueList){&whole, 1}, input->graph->first, &added);
    value_replace(input, whole);
    node_set_input(added.items[0], 0, input);
    input->flags |= VALUE_SLICED;
    return STATUS_OK;
}

static Status cut_inputs(Builder *builder, const Graph *graph, int slices, ValueVec trained) {
    Table weights = {.arena = builder->arena};
    for (int i = 0; i < trained.count; i++)
        pointer_set_add(&weights, trained.items[i]);
    const Value *first = NULL;
    for (int i = graph->inputs.count - 1; i >= 0; i--)
        first = is_batched(graph->inputs.items[i], &weights) ? graph->inputs.items[i] : first;
    if (!first)
        return fail(builder->error, STATUS_INVALID, "no input has an axis to be the batch");
    Dim batch = first->type.dims[0];
    if (!dim_known(batch) || batch.value < slices)
        return fail(builder->error, STATUS_INVALID,
                    "input '%s' is %s, which cannot be cut into %d slices%s", first->name,
                    type_string(builder->arena, first->type), slices,
                    dim_known(batch) ? "" : "; fix its sizes with --shape");
    int64_t *sizes = NEW_ARRAY(builder->arena, int64_t, slices);
    for (int i = 0; i < slices; i++)
        sizes[i] = batch.value / slices + (i < batch.value % slices);
    for (int i = 0; i < graph->inputs.count; i++) {
        Value *input = graph->inputs.items[i];
        if (is_batched(input, &weights) && input->uses && dim_same(input->type.dims[0], batch) &&
            dtype_in(input->type.dtype, DTYPES_ALL))
            TRY(cut_input(builder, input, attr_ints(builder->arena, slices, sizes)));
    }
    return STATUS_OK;
}

Status batch_cut_inputs(Model *model, int slices, ValueVec weights, Error *error) {
    enum { MAX_SLICES = 4096 };
    if (slices > MAX_SLICES)
        return fail(error, STATUS_UNSUPPORTED, "a batch can be cut into at most %d slices",
                    MAX_SLICES);
    Arena scratch = {0};
    Builder builder = builder_for(model, &scratch, error);
    Status status = cut_inputs(&builder, model->graph, slices, weights);
    arena_free(&scratch);
    return status;
}

// Sorting pulls in what a node needs depth first, operand by operand. So with the last nodes first,
// each operand of a joining Concat is computed whole before the next.
Status batch_order_slices(Graph *graph, Error *error) {
    for (int i = graph->results->input_count - 1; i >= 0; i--)
        if (graph->results->inputs[i]->producer)
            node_move(graph->results->inputs[i]->producer, graph, graph->first);
    return graph_sort(graph, error);
}
