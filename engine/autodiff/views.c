// The derivatives of the ops that move elements: each gradient goes back to where its element
// came from.
#include "autodiff/formulas.h"
#include "base/checked.h"
#include "ops/views/shared.h"

// The same op over other operands.
static Value *build_alike(const Partial *p, OpCode code, int count, Value *const *operands) {
    return build_op(p->builder, code, count, operands, p->node->op->param_count, p->node->params);
}

// This serves any op that only picks elements of x: it is run on their positions.
static Value *by_positions(const Partial *p, bool distinct) {
    Builder *builder = p->builder;
    Type x = p->x->type;
    Value *range = build_counting(builder, size_product(builder, x.rank, x.dims));
    Value *operands[] = {build_reshape(builder, range, x.rank, x.dims),
                         p->node->inputs[p->node->operand_count - 1]};
    Attr *params = COPY_ARRAY(builder->arena, Attr, p->node->params, p->node->op->param_count);
    if (p->node->op->id == OP_PAD)
        params[PAD_CONSTANT_VALUE] = (Attr){0};
    Value *positions = build_op(builder, p->node->op->id, p->node->operand_count, operands,
                                p->node->op->param_count, params);
    return build_scattered(p, x, positions, p->g, distinct);
}

// ---- Views

static Value *build_flip(Builder *builder, Value *t, int count, const int64_t *axes) {
    int64_t backwards[MAX_RANK] = {0}, ends[MAX_RANK] = {0};
    for (int i = 0; i < count; i++) {
        backwards[i] = -1;
        ends[i] = INT64_MIN;
    }
    Attr steps = attr_ints(builder->arena, count, backwards);
    Attr params[] = {steps, attr_ints(builder->arena, count, ends),
                     attr_ints(builder->arena, count, axes), steps};
    return count ? build_op(builder, OP_SLICE, 1, &t, COUNT_OF(params), params) : t;
}

static Value *pad_axis(Builder *builder, Value *t, int64_t axis, int64_t before, int64_t after) {
    if (!t || (before == 0 && after == 0))
        return t;
    int64_t pads[2 * MAX_RANK] = {0};
    pads[axis] = before;
    pads[axis + t->type.rank] = after;
    return build_op(builder, OP_PAD, 1, &t, 1,
                    (Attr[]){attr_ints(builder->arena, 2 * t->type.rank, pads)});
}

// `t` with step - 1 zeros after each element along an axis.
static Value *spread_axis(Builder *builder, Value *t, int64_t axis, int64_t step) {
    if (!t || step == 1)
        return t;
    Type type = t->type;
    Dim split[] = {size_product(builder, (int)axis + 1, type.dims), dim_of(1),
                   size_product(builder, type.rank - (int)axis - 1, type.dims + axis + 1)};
    Dim *dims = COPY_ARRAY(builder->arena, Dim, type.dims, type.rank);
    dims[axis] = size_product(builder, 2, (Dim[]){dims[axis], dim_of(step)});
    Value *columns = build_reshape(builder, t, COUNT_OF(split), split);
    return build_reshape(builder, pad_axis(builder, columns, 1, 0, step - 1), type.rank, dims);
}

static Value *of_slice(const Partial *p) {
    const Attr *params = p->node->params;
    Attr axes = params[SLICE_AXES];
    bool known = p->node->input_count == 1;
    for (int i = 0; known && i < axes.count; i++)
        known = dim_known(p->x->type.dims[axes.ints[i]]);
    if (!known)
        return by_positions(p, true);
    Value *t = p->g;
    for (int i = 0; i < axes.count; i++) {
        int64_t axis = axes.ints[i], size = p->x->type.dims[axis].value;
        int64_t count = p->y->type.dims[axis].value, start = params[SLICE_STARTS].ints[i];
        int64_t step = count > 1 ? params[SLICE_STEPS].ints[i] : 1;
        int64_t first = slice_first_position(size, start, params[SLICE_STEPS].ints[i]);
        if (step < 0) {
            t = build_flip(p->builder, t, 1, &axis);
            first += (count - 1) * step;
            step = -step;
        }
        t = spread_axis(p->builder, t, axis, step);
        t = pad_axis(p->builder, t, axis, first, size - first - count * step);
    }
    return t;
}

static Value *of_pad(const Partial *p) {
    Builder *builder = p->builder;
    Attr *params = COPY_ARRAY(builder->arena, Attr, p->node->params, p->node->op->param_count);
    if (!string_equal(params[PAD_MODE].string, "constant"))
        return p->input == 0 ? by_positions(p, false) : NULL;
    Value *t = p->g;
    Attr pads = params[PAD_PADS];
    params[PAD_CONSTANT_VALUE] = attr_int(p->input != 0);
    if (p->input != 0) {
        t = build_filled(builder, p->node->inputs[0]->type, 0);
    } else if (pads.kind == ATTR_INPUT) {
        params[PAD_PADS] = attr_input(build_unary(builder, OP_NEG, pads.input));
    } else {
        int64_t *negated = NEW_ARRAY(builder->arena, int64_t, pads.count);
        for (int i = 0; i < pads.count; i++)
            negated[i] = -max_i64(pads.ints[i], -INT64_MAX);
        params[PAD_PADS].ints = negated;
    }
    t = build_op(builder, OP_PAD, 1, &t, p->node->op->param_count, params);
    if (p->input == 0)
        return build_reshape(builder, t, p->x->type.rank, p->x->type.dims);
    // The constant's gradient is the sum over the border, which t marks.
    Value *border = build_flattened(builder, build_binary(builder, OP_MUL, t, p->g));
    Value *sum = build_reduce(builder, OP_REDUCE_SUM, border, 1, (int64_t[]){0}, false);
    return build_reshape(builder, sum, p->x->type.rank, p->x->type.dims);
}

static Value *of_concat(const Partial *p) {
    int64_t axis = p->node->params[CONCAT_AXIS].integer;
    SharedWork *work = p->shared;
    for (; work->passed < p->input; work->passed++)
        work->offset =
            size_sum(p->builder, work->offset, p->node->inputs[work->passed]->type.dims[axis]);
    Dim start = work->offset;
    Dim end = size_sum(p->builder, start, p->x->type.dims[axis]);
    return build_reshape(p->builder, build_slice(p->builder, p->g, axis, start, end),
                         p->x->type.rank, p->x->type.dims);
}

static Value *untransposed(Builder *builder, Value *t, int rank, const int64_t *perm) {
    int64_t inverse[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        inverse[perm[axis]] = axis;
    return build_transpose(builder, t, inverse);
}

Value *derivative_of_view(const Partial *p) {
    const Attr *params = p->node->params;
    switch (p->node->op->id) {
    case OP_RESHAPE:
        return build_reshape(p->builder, p->g, p->x->type.rank, p->x->type.dims);
    case OP_TRANSPOSE:
        return untransposed(p->builder, p->g, p->x->type.rank, params[TRANSPOSE_PERM].ints);
    case OP_SLICE:
        return of_slice(p);
    case OP_REVERSE:
        return build_flip(p->builder, p->g, params[REVERSE_DIMENSIONS].count,
                          params[REVERSE_DIMENSIONS].ints);
    case OP_EXPAND:
        return build_unbroadcast(p->builder, p->g, p->x->type);
    case OP_PAD:
        return of_pad(p);
    case OP_CONCAT:
        return of_concat(p);
    case OP_IDENTITY:
    case OP_DETACH:
        return p->g;
    default:
        return derivative_missing(p, "");
    }
}

// ---- Indexing

// The same as adding rows into a table of rank 3, by a matrix with a 1 for each of `indices`.
static Value *sum_by_product(Builder *builder, Type table, Value *indices, Value *rows) {
    if (!indices || !rows)
        return NULL;
    Value *size = build_sizes(builder, 0, 1, table.dims);
    Value *wanted = build_binary(builder, OP_MOD, build_flattened(builder, indices), size);
    Value *places = build_reshape(builder, build_counting(builder, table.dims[0]), 2,
                                  (Dim[]){table.dims[0], dim_of(1)});
    Value *picks =
        build_cast(builder, build_binary(builder, OP_EQUAL, places, wanted), table.dtype);
    Dim flat[] = {rows->type.dims[0], size_product(builder, 2, table.dims + 1)};
    Value *sums = build_binary(builder, OP_MATMUL, picks, build_reshape(builder, rows, 2, flat));
    return build_reshape(builder, sums, table.rank, table.dims);
}

// x is seen as [before, size, after] and g as [before, count, after], with the middle axis first.
// The place along an axis of this size that a single constant index picks, or -1.
static int64_t picked_place(const Value *indices, Dim size) {
    if (!indices->constant || indices->constant->count != 1 || !dim_known(size))
        return -1;
    int64_t index = tensor_int(indices->constant, 0);
    return index < -size.value || index >= size.value ? -1 : index < 0 ? index + size.value : index;
}

static Value *of_gather(const Partial *p) {
    Builder *builder = p->builder;
    Type x = p->x->type;
    int axis = (int)p->node->params[GATHER_AXIS].integer;
    int64_t place = picked_place(p->node->inputs[1], x.dims[axis]);
    if (place >= 0) { // It is a slice, and the padded gradients of slices join without a sum.
        Dim *dims = COPY_ARRAY(builder->arena, Dim, x.dims, x.rank);
        dims[axis] = dim_of(1);
        return pad_axis(builder, build_reshape(builder, p->g, x.rank, dims), axis, place,
                        x.dims[axis].value - place - 1);
    }
    Value *indices = build_cast(builder, p->node->inputs[1], DTYPE_INT64);
    Dim count = size_product(builder, p->node->inputs[1]->type.rank, p->node->inputs[1]->type.dims);
    indices = build_reshape(builder, indices, 2, (Dim[]){count, dim_of(1)});
    Dim before = size_product(builder, axis, x.dims);
    Dim after = size_product(builder, x.rank - axis - 1, x.dims + axis + 1);
    const int64_t swap[] = {1, 0, 2};
    bool in_front = dim_is(before, 1);
    Value *rows = build_reshape(
        builder, p->g, 3, in_front ? (Dim[]){count, before, after} : (Dim[]){before, count, after});
    Type table = {x.dtype, 3, (Dim[]){x.dims[axis], before, after}, NULL};
    rows = in_front ? rows : build_transpose(builder, rows, swap);
    Value *sums = p->plain_scatters
                      ? sum_by_product(builder, table, indices, rows)
                      : build_scatter_add(p, OP_SCATTER_ND, table, indices, rows, (Attr){0});
    return build_reshape(builder, in_front ? sums : build_transpose(builder, sums, swap), x.rank,
                         x.dims);
}

static Value *of_scatter(const Partial *p) {
    const Node *node = p->node;
    const char *reduction = node->params[SCATTER_REDUCTION].string;
    bool adds = string_equal(reduction, "add");
    if (!adds && !string_equal(reduction, "none"))
        return derivative_missing(p, "with this reduction");
    Value *operands[] = {p->g, node->inputs[1], NULL};
    if (p->input == 2 && node->op->id == OP_SCATTER_ND)
        return build_op(p->builder, OP_GATHER_ND, 2, operands, 0, NULL);
    if (p->input == 2)
        return build_op(p->builder, OP_GATHER_ELEMENTS, 2, operands, 1,
                        &node->params[SCATTER_AXIS]);
    if (adds)
        return p->g;
    operands[2] = build_filled(p->builder, node->inputs[2]->type, 0);
    return build_alike(p, node->op->id, COUNT_OF(operands), operands);
}

Value *derivative_of_indexing(const Partial *p) {
    const Node *node = p->node;
    switch (node->op->id) {
    case OP_GATHER:
        return of_gather(p);
    case OP_GATHER_ELEMENTS:
        if (dim_is(p->y->type.dims[node->params[GATHER_AXIS].integer], 1)) // Then none meet.
            return build_op(
                p->builder, OP_SCATTER_ELEMENTS, 3,
                (Value *[]){build_filled(p->builder, p->x->type, 0), node->inputs[1], p->g}, 2,
                (Attr[]){attr_string("none"), node->params[GATHER_AXIS]});
        return build_scatter_add(p, OP_SCATTER_ELEMENTS, p->x->type, node->inputs[1], p->g,
                                 node->params[GATHER_AXIS]);
    case OP_GATHER_ND:
        if (node->params[GATHER_ND_BATCH_DIMS].integer != 0)
            return by_positions(p, false);
        return build_scatter_add(p, OP_SCATTER_ND, p->x->type, node->inputs[1], p->g, (Attr){0});
    case OP_SCATTER_ELEMENTS:
    case OP_SCATTER_ND:
        return of_scatter(p);
    default:
        return derivative_missing(p, "");
    }
}
