// Which formula serves each primitive, and the pieces that the formulas share.
#include "autodiff/formulas.h"

DerivativeFormula *derivative_formula(const Op *op) {
    if (op->flags & OP_ELEMENTWISE)
        return derivative_of_elementwise;
    if (op->flags & OP_VIEW)
        return derivative_of_view;
    if (op->flags & (OP_GATHERS | OP_SCATTERS))
        return derivative_of_indexing;
    switch (op->id) {
    case OP_REDUCE_SUM:
    case OP_REDUCE_PROD:
    case OP_REDUCE_MAX:
    case OP_REDUCE_MIN:
    case OP_TOP_K:
    case OP_CUM_SUM:
        return derivative_along_axes;
    case OP_MATMUL:
        return derivative_of_matmul;
    case OP_CONV:
    case OP_CONV_TRANSPOSE:
    case OP_MAX_POOL:
    case OP_AVERAGE_POOL:
        return derivative_of_window;
    default:
        return NULL;
    }
}

bool derivative_needs_gate(const Node *node) {
    switch (node->op->id) {
    case OP_NEG: // The slopes of these are finite, whatever their operands.
    case OP_SIGN:
    case OP_FLOOR:
    case OP_CEIL:
    case OP_ROUND:
    case OP_ADD:
    case OP_SUB:
    case OP_MAX:
    case OP_MIN:
    case OP_WHERE:
    case OP_CAST:
    case OP_CHANGE_PRECISION:
        return false;
    default:
        return !node->op->infer || (node->op->flags & OP_ELEMENTWISE) ||
               node->op->combine == OP_MUL;
    }
}

bool derivative_is_gated(const Node *node, bool arrives_gated) {
    // A product mixes the elements that were dropped with the others.
    return node->op->id == OP_WHERE || (arrives_gated && !(node->op->flags & OP_CONTRACTS));
}

Value *derivative_missing(const Partial *partial, const char *when) {
    Builder *builder = partial->builder;
    return build_failure(builder, fail(builder->error, STATUS_UNSUPPORTED, "it has no gradient%s%s",
                                       *when ? " " : "", when));
}

Value *build_gated(Builder *builder, Value *g, Value *t) {
    if (!g || !t)
        return NULL;
    Value *dropped = build_binary(builder, OP_EQUAL, g, build_number(builder, g->type.dtype, 0));
    return build_where(builder, dropped, build_number(builder, t->type.dtype, 0), t);
}

Value *build_filled(Builder *builder, Type type, double value) {
    return build_expand(builder, build_number(builder, type.dtype, value), type.rank, type.dims);
}

// A symbolic size n that became m is either m or 1. So the axis is m - n + 1 copies of n.
Value *build_unbroadcast(Builder *builder, Value *t, Type to) {
    if (!t)
        return NULL;
    int lead = t->type.rank - to.rank, rank = 0, count = 0;
    int64_t axes[2 * MAX_RANK];
    Dim dims[2 * MAX_RANK];
    for (int axis = 0; axis < t->type.rank; axis++) {
        Dim size = t->type.dims[axis], own = axis < lead ? dim_of(1) : to.dims[axis - lead];
        if (!dim_same(own, size) && !dim_known(own)) {
            axes[count++] = rank;
            dims[rank++] = size_sum(builder, size_difference(builder, size, own), dim_of(1));
            size = own;
        } else if (dim_is(own, 1) && !dim_is(size, 1)) {
            axes[count++] = rank;
        }
        dims[rank++] = size;
    }
    Value *sum = build_reduce(builder, OP_REDUCE_SUM, build_reshape(builder, t, rank, dims), count,
                              axes, lead == 0);
    return build_reshape(builder, sum, to.rank, to.dims);
}

Value *build_counting(Builder *builder, Dim count) {
    Value *bounds[] = {build_number(builder, DTYPE_INT64, 0), build_sizes(builder, 0, 1, &count),
                       build_number(builder, DTYPE_INT64, 1)};
    return build_op(builder, OP_RANGE, COUNT_OF(bounds), bounds, 0, NULL);
}

Value *build_flattened(Builder *builder, Value *x) {
    if (!x || x->type.rank == 1)
        return x;
    return build_op(builder, OP_RESHAPE, 1, &x, 1,
                    (Attr[]){attr_ints(builder->arena, 1, (int64_t[]){-1})});
}

Value *build_scatter_add(const Partial *p, OpCode code, Type type, Value *indices, Value *updates,
                         Attr axis) {
    Builder *builder = p->builder;
    Type working = type;
    working.dtype = p->wide_scatters && type.dtype == DTYPE_FLOAT16 ? DTYPE_FLOAT32 : type.dtype;
    Value *operands[] = {build_filled(builder, working, 0), indices,
                         build_cast(builder, updates, working.dtype)};
    Value *sums = build_op(builder, code, COUNT_OF(operands), operands,
                           code == OP_SCATTER_ND ? 1 : 2, (Attr[]){attr_string("add"), axis});
    return build_cast(builder, sums, type.dtype);
}

Value *build_scattered(const Partial *p, Type type, Value *positions, Value *g, bool distinct) {
    Builder *builder = p->builder;
    Dim count = size_product(builder, type.rank, type.dims);
    Type row = {type.dtype, 1, &count, NULL};
    positions = build_flattened(builder, positions);
    g = build_flattened(builder, g);
    Value *flat = distinct
                      ? build_op(builder, OP_SCATTER_ELEMENTS, 3,
                                 (Value *[]){build_filled(builder, row, 0), positions, g}, 0, NULL)
                      : build_scatter_add(p, OP_SCATTER_ELEMENTS, row, positions, g, (Attr){0});
    return build_reshape(builder, flat, type.rank, type.dims);
}

static Dim checked_size(Builder *builder, bool fits, const Dim *size) {
    if (fits)
        return *size;
    build_failure(builder, fail(builder->error, STATUS_UNSUPPORTED, "a size overflows"));
    return dim_of(0);
}

Dim size_sum(Builder *builder, Dim a, Dim b) {
    return checked_size(builder, dim_add(builder->dims, a, b, &a), &a);
}

Dim size_difference(Builder *builder, Dim a, Dim b) {
    return checked_size(builder, dim_sub(builder->dims, a, b, &a), &a);
}

Dim size_product(Builder *builder, int count, const Dim *sizes) {
    Dim product;
    return checked_size(builder, dim_product(builder->dims, count, sizes, &product), &product);
}
