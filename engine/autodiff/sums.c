// The derivatives of the reductions, TopK, CumSum and MatMul.
#include "autodiff/formulas.h"

// A tensor of the result's shape, with the reduced axes kept so that it broadcasts against x.
static Value *with_kept_axes(const Partial *p, Value *t) {
    Attr axes = p->node->params[REDUCE_AXES];
    Dim *dims = COPY_ARRAY(p->builder->arena, Dim, p->x->type.dims, p->x->type.rank);
    for (int i = 0; i < axes.count; i++)
        dims[axes.ints[i]] = dim_of(1);
    return build_reshape(p->builder, t, p->x->type.rank, dims);
}

static Value *reduced_alike(const Partial *p, OpCode code, Value *t) {
    Attr axes = p->node->params[REDUCE_AXES];
    return build_reduce(p->builder, code, t, axes.count, axes.ints, true);
}

// The product of the others. Dividing by x would fail at a zero, so zeros are counted instead.
static Value *of_product(const Partial *p, Value *g, Value *zero, Value *one) {
    Builder *builder = p->builder;
    Value *is_zero = build_binary(builder, OP_EQUAL, p->x, zero);
    Value *own_zeros = build_where(builder, is_zero, one, zero);
    Value *nonzero = build_where(builder, is_zero, one, p->x);
    Value *others =
        build_binary(builder, OP_DIV, reduced_alike(p, OP_REDUCE_PROD, nonzero), nonzero);
    Value *no_other_zero =
        build_binary(builder, OP_EQUAL, reduced_alike(p, OP_REDUCE_SUM, own_zeros), own_zeros);
    Value *gradient =
        build_where(builder, no_other_zero, build_binary(builder, OP_MUL, g, others), zero);
    return p->gated ? build_gated(builder, g, gradient) : gradient;
}

static Value *of_reduction(const Partial *p) {
    Builder *builder = p->builder;
    if (p->node->params[REDUCE_AXES].kind != ATTR_INTS)
        return derivative_missing(p, "over axes that are known only when the model runs");
    Value *g = with_kept_axes(p, p->g);
    if (p->node->op->id == OP_REDUCE_SUM)
        return build_expand(builder, g, p->x->type.rank, p->x->type.dims);
    Value *zero = build_number(builder, p->x->type.dtype, 0);
    Value *one = build_number(builder, p->x->type.dtype, 1);
    if (p->node->op->id == OP_REDUCE_PROD)
        return of_product(p, g, zero, one);
    Value *chosen = build_binary(builder, OP_EQUAL, p->x, with_kept_axes(p, p->y));
    Value *ties = reduced_alike(p, OP_REDUCE_SUM, build_where(builder, chosen, one, zero));
    return build_where(builder, chosen, build_binary(builder, OP_DIV, g, ties), zero);
}

Value *derivative_along_axes(const Partial *p) {
    const Node *node = p->node;
    const Attr *params = node->params;
    if (node->op->id == OP_TOP_K)
        return build_op(
            p->builder, OP_SCATTER_ELEMENTS, 3,
            (Value *[]){build_filled(p->builder, p->x->type, 0), node->outputs[1], p->g}, 2,
            (Attr[]){attr_string("none"), params[TOP_K_AXIS]});
    if (node->op->id == OP_CUM_SUM)
        return build_op(p->builder, OP_CUM_SUM, 1, &p->g, 3,
                        (Attr[]){params[CUM_SUM_AXIS], params[CUM_SUM_EXCLUSIVE],
                                 attr_int(!params[CUM_SUM_REVERSE].integer)});
    return of_reduction(p);
}

// ---- MatMul

// `t` with an axis of size 1 that has `later` axes after it.
static Value *with_unit_axis(Builder *builder, Value *t, int later) {
    if (!t)
        return NULL;
    Dim dims[MAX_RANK + 1];
    for (int axis = 0, from = 0; axis <= t->type.rank; axis++)
        dims[axis] = axis == t->type.rank - later ? dim_of(1) : t->type.dims[from++];
    return build_reshape(builder, t, t->type.rank + 1, dims);
}

static Value *matrix_transposed(Builder *builder, Value *t) {
    if (!t)
        return NULL;
    int64_t perm[MAX_RANK];
    int rank = t->type.rank;
    for (int axis = 0; axis < rank; axis++)
        perm[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    return build_transpose(builder, t, perm);
}

// All the matrices, one above the other.
static Value *stacked(Builder *builder, Value *t) {
    int last = t->type.rank - 1;
    return build_reshape(builder, t, 2,
                         (Dim[]){size_product(builder, last, t->type.dims), t->type.dims[last]});
}

Value *derivative_of_matmul(const Partial *p) {
    Builder *builder = p->builder;
    Value *a = p->node->inputs[0], *b = p->node->inputs[1], *g = p->g;
    if (b->type.rank == 1) {
        b = with_unit_axis(builder, b, 0);
        g = with_unit_axis(builder, g, 0);
    }
    if (a->type.rank == 1) {
        a = with_unit_axis(builder, a, 1);
        g = with_unit_axis(builder, g, 1);
    }
    if (!a || !b || !g)
        return NULL;
    // One product over the whole batch needs no sum after it.
    if (p->input == 1 && b->type.rank == 2) {
        a = stacked(builder, a);
        g = stacked(builder, g);
    }
    Value *product = p->input == 0
                         ? build_binary(builder, OP_MATMUL, g, matrix_transposed(builder, b))
                         : build_binary(builder, OP_MATMUL, matrix_transposed(builder, a), g);
    product = build_unbroadcast(builder, product, p->input == 0 ? a->type : b->type);
    return build_reshape(builder, product, p->x->type.rank, p->x->type.dims);
}
