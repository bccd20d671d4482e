// Inferring a node's types again once its inputs say more. What was known before is never lost,
// since it may have come from a node that has been replaced.
#include "passes/driver.h"

static int precision(Dim dim) {
    return dim_known(dim) ? 2 : !dim_is_vague(dim);
}

// `fresh`, but where `known` is more precise.
static Type best_of(Arena *arena, Type fresh, Type known) {
    if (fresh.dtype == DTYPE_UNKNOWN)
        fresh.dtype = known.dtype;
    if (fresh.rank == RANK_UNKNOWN && !fresh.sequence) {
        known.dtype = fresh.dtype;
        return known;
    }
    for (int i = 0; i < fresh.rank && fresh.rank == known.rank; i++) {
        if (precision(known.dims[i]) > precision(fresh.dims[i])) {
            Dim *dims = COPY_ARRAY(arena, Dim, fresh.dims, fresh.rank);
            dims[i] = known.dims[i];
            fresh.dims = dims;
        }
    }
    return fresh;
}

void refine_with(Value *value, Type same) {
    value->type = best_of(&value->graph->model->arena, value->type, same);
}

static void take_output(Driver *driver, Value *output, Value *rebuilt) {
    rebuilt->type = best_of(&driver->scratch, rebuilt->type, output->type);
    if (rebuilt->elements ? value_same_elements(rebuilt, output)
                          : type_same(rebuilt->type, output->type))
        return;
    value_take_type(output, rebuilt);
    driver_enqueue_users(driver, output, 0, true);
}

static bool same_params(const Node *a, const Node *b) {
    for (int i = 0; i < a->op->param_count; i++)
        if (!attr_equal(a->params[i], b->params[i]))
            return false;
    return (a->flags & NODE_UNSETTLED) == (b->flags & NODE_UNSETTLED);
}

Status refine_types(Driver *driver, Node *node) {
    if (node->op->id == OP_OPAQUE)
        return STATUS_OK;
    Node *rebuilt;
    Status status = build_node(&driver->builder, node_call(node), &rebuilt);
    // A subgraph may never run, so what it holds need not be valid.
    if (status == STATUS_INVALID && !node->graph->parent)
        return fail_within(driver->builder.error, status, "node '%s' (%s)", node_label(node),
                           node->op->name);
    if (status != STATUS_OK)
        return STATUS_OK;
    node->flags |= rebuilt->flags & NODE_LEFT_ALONE;
    if (!same_params(node, rebuilt)) {
        ValueList before = {node->inputs, node->input_count};
        node_take_params(node, rebuilt);
        for (int i = node->operand_count; i < before.count; i++)
            driver_released(driver, before.items[i]);
        driver_note_change(driver, node, 0);
    }
    for (int i = 0; i < node->output_count; i++)
        take_output(driver, node->outputs[i], rebuilt->outputs[i]);
    return STATUS_OK;
}
