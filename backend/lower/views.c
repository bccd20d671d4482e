// The view ops. Here they all give views; graph.c copies those that no variant allows to alias.
#include "backend/lower/lowering.h"

#include "ops/views/shared.h"

// A piece of an input or a weight can be laid out for its own consumer.
static Array slice_axis(Lowering *lowering, Array x, int axis, int64_t start, int64_t step,
                        int64_t count) {
    if (step != 1)
        return array_sliced(lowering->arena, x, axis, start, step, count);
    int64_t inner = dims_product(x.dims, axis + 1, x.rank);
    View *view = place_columns(lowering, x.view, dims_product(x.dims, 0, axis), start * inner,
                               count * inner);
    return array_resized(lowering->arena, view, x, axis, count);
}

static Array slice(Lowering *lowering, Array x, const Attr *params, const int64_t *dims) {
    for (int i = 0; i < params[SLICE_AXES].count; i++) {
        int axis = (int)params[SLICE_AXES].ints[i];
        int64_t step = params[SLICE_STEPS].ints[i];
        int64_t start = slice_first_position(x.dims[axis], params[SLICE_STARTS].ints[i], step);
        x = slice_axis(lowering, x, axis, start, step, dims[axis]);
    }
    return x;
}

// `count` elements, from `first` on, of a pattern that repeats along the axis for ever.
static Array periodic(Arena *arena, Array pattern, int axis, int64_t first, int64_t count) {
    int64_t period = pattern.dims[axis], phase = first - floor_div(first, period) * period;
    int64_t repeats = ceil_div(phase + count, period);
    int64_t outer = dims_product(pattern.dims, 0, axis), inner = pattern.view->count / outer;
    Array tiled = array_broadcast(arena, (Array){pattern.view, 3, (int64_t[]){outer, 1, inner}}, 3,
                                  (int64_t[]){outer, repeats, inner});
    tiled = array_resized(arena, tiled.view, pattern, axis, repeats * period);
    return array_sliced(arena, tiled, axis, phase, 1, count);
}

static Array pad_by_repeating(Arena *arena, Array x, int axis, int64_t before, int64_t after,
                              const char *mode) {
    int64_t size = x.dims[axis] + min_i64(before, 0) + min_i64(after, 0);
    x = array_sliced(arena, x, axis, max_i64(0, -before), 1, size);
    Array leading = x, trailing = x;
    if (string_equal(mode, "edge")) {
        leading = array_sliced(arena, x, axis, 0, 1, 1);
        trailing = array_sliced(arena, x, axis, size - 1, 1, 1);
    } else if (string_equal(mode, "reflect") && size > 2) {
        Array there_and_back[] = {x, array_sliced(arena, x, axis, size - 2, -1, size - 2)};
        leading = trailing = array_joined(arena, 2, there_and_back, axis);
    }
    Array pieces[] = {periodic(arena, leading, axis, -max_i64(0, before), max_i64(0, before)), x,
                      periodic(arena, trailing, axis, size, max_i64(0, after))};
    return array_joined(arena, COUNT_OF(pieces), pieces, axis);
}

static Array pad(Lowering *lowering, Array x, const Attr *params) {
    Arena *arena = lowering->arena;
    Attr value = params[PAD_CONSTANT_VALUE];
    const Tensor *element = value.kind == ATTR_FLOAT
                                ? tensor_scalar_float(arena, x.view->dtype, value.real)
                                : tensor_scalar_int(arena, x.view->dtype, value.integer);
    View *fill = view_from_host(lowering, element, VARIABLE_CONSTANT, "border");
    const int64_t *pads = params[PAD_PADS].ints;
    const char *mode = params[PAD_MODE].string;
    // The axes that shrink go first, so that nothing on the way is larger than both ends.
    for (int grows = 0; grows < 2; grows++) {
        for (int axis = 0; axis < x.rank; axis++) {
            int64_t before = pads[axis], after = pads[x.rank + axis];
            if ((before + after > 0) != grows)
                continue;
            x = string_equal(mode, "constant")
                    ? array_padded(arena, x, axis, before, after, fill)
                    : pad_by_repeating(arena, x, axis, before, after, mode);
        }
    }
    return x;
}

static Array concat(Lowering *lowering, const NodeCall *op) {
    Array *pieces = NEW_ARRAY(lowering->arena, Array, op->node->operand_count);
    for (int i = 0; i < op->node->operand_count; i++)
        pieces[i] = binding_array(lowering, op->inputs[i]);
    return array_joined(lowering->arena, op->node->operand_count, pieces,
                        (int)op->node->params[CONCAT_AXIS].integer);
}

// For the ops whose result has only elements of their one operand.
static Array rearrange(Lowering *lowering, const Node *node, Array x) {
    int64_t dims[MAX_RANK];
    type_static_shape(node->outputs[0]->type, dims);
    if (node->op->id == OP_TRANSPOSE)
        return array_transposed(lowering->arena, x, node->params[TRANSPOSE_PERM].ints);
    if (node->op->id == OP_SLICE)
        return slice(lowering, x, node->params, dims);
    if (node->op->id == OP_EXPAND)
        return array_broadcast(lowering->arena, x, node->outputs[0]->type.rank, dims);
    Attr axes = node->params[REVERSE_DIMENSIONS];
    for (int i = 0; i < axes.count; i++)
        x = array_reversed(lowering->arena, x, (int)axes.ints[i]);
    return x;
}

Status lower_view(Lowering *lowering, const NodeCall *op) {
    const Node *node = op->node;
    Binding *input = op->inputs[0];
    MapExpr *result;
    if (node->op->id == OP_CONCAT) {
        result = expr_of(lowering, concat(lowering, op).view);
    } else if (node->op->id == OP_PAD) {
        result =
            expr_of(lowering, pad(lowering, binding_array(lowering, input), node->params).view);
    } else {
        // A widening stays on top, where a product or a sum can absorb it.
        MapExpr *source = expr_unwidened(input->elements);
        Array x = {expr_view(lowering, source), input->rank, input->dims};
        result = expr_of(lowering, rearrange(lowering, node, x).view);
        result->scalar = source->scalar;
        result = expr_rounded(lowering, result, input->dtype);
    }
    bind_output(lowering, op, 0, result);
    return STATUS_OK;
}
