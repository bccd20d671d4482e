// The derivatives of the elementwise primitives.
#include <math.h>

#include "autodiff/formulas.h"

// These read `p`, the Partial. A NUMBER has the gradient's type.
#define NUMBER(value) build_number(p->builder, p->g->type.dtype, value)
#define UNARY(code, a) build_unary(p->builder, OP_##code, a)
#define BINARY(code, a, b) build_binary(p->builder, OP_##code, a, b)
#define WHERE(condition, a, b) build_where(p->builder, condition, a, b)

static Value *square(const Partial *p, Value *t) {
    return BINARY(MUL, t, t);
}

// 1 - t * t, without the cancellation near 1.
static Value *one_less_square(const Partial *p, Value *t) {
    return BINARY(MUL, BINARY(SUB, NUMBER(1), t), BINARY(ADD, NUMBER(1), t));
}

// The slope, for the ops where that is the natural form.
static Value *slope(const Partial *p) {
    Value *x = p->x, *y = p->y;
    switch (p->node->op->id) {
    case OP_ABS:
        return UNARY(SIGN, x);
    case OP_EXP:
        return y;
    case OP_EXPM1:
        return UNARY(EXP, x);
    case OP_SIN:
        return UNARY(COS, x);
    case OP_COS:
        return UNARY(NEG, UNARY(SIN, x));
    case OP_TAN:
        return BINARY(ADD, square(p, y), NUMBER(1));
    case OP_SINH:
        return UNARY(COSH, x);
    case OP_COSH:
        return UNARY(SINH, x);
    case OP_TANH:
        return one_less_square(p, y);
    case OP_ERF:
        return BINARY(MUL, UNARY(EXP, UNARY(NEG, square(p, x))), NUMBER(M_2_SQRTPI));
    case OP_SIGMOID:
        return BINARY(MUL, y, BINARY(SUB, NUMBER(1), y));
    case OP_MUL:
        return p->node->inputs[1 - p->input];
    default:
        return NULL;
    }
}

// The reciprocal of the slope, for the others.
static Value *inverse_slope(const Partial *p) {
    Value *x = p->x;
    switch (p->node->op->id) {
    case OP_SQRT:
        return BINARY(MUL, p->y, NUMBER(2));
    case OP_LOG:
        return x;
    case OP_LOG1P:
        return BINARY(ADD, x, NUMBER(1));
    case OP_ASIN:
        return UNARY(SQRT, one_less_square(p, x));
    case OP_ACOS:
        return UNARY(NEG, UNARY(SQRT, one_less_square(p, x)));
    case OP_ATAN:
        return BINARY(ADD, square(p, x), NUMBER(1));
    case OP_ASINH:
        return UNARY(SQRT, BINARY(ADD, square(p, x), NUMBER(1)));
    case OP_ACOSH:
        return UNARY(SQRT, UNARY(NEG, one_less_square(p, x)));
    case OP_ATANH:
        return one_less_square(p, x);
    default:
        return NULL;
    }
}

static Value *converted(Builder *builder, Value *t, DType to) {
    if (!t || t->type.dtype == to || !dtype_in(t->type.dtype, DTYPES_FLOAT))
        return build_cast(builder, t, to);
    return build_op(builder, OP_CHANGE_PRECISION, 1, &t, 1, (Attr[]){attr_dtype(to)});
}

// A power is constant in its base where the exponent is 0, and in a positive exponent where the
// base is 0. The formulas would give NaN there.
static Value *of_power(const Partial *p) {
    Value *base = p->node->inputs[0];
    Value *exponent = converted(p->builder, p->node->inputs[1], base->type.dtype);
    if (p->input == 0) {
        Value *lower = BINARY(POW, base, BINARY(SUB, exponent, NUMBER(1)));
        return WHERE(BINARY(EQUAL, exponent, NUMBER(0)), NUMBER(0),
                     BINARY(MUL, p->g, BINARY(MUL, exponent, lower)));
    }
    Value *is_flat =
        BINARY(AND, BINARY(EQUAL, base, NUMBER(0)), UNARY(NOT, BINARY(LESS, exponent, NUMBER(0))));
    return WHERE(is_flat, NUMBER(0), BINARY(MUL, p->g, BINARY(MUL, p->y, UNARY(LOG, base))));
}

static Value *of_extreme(const Partial *p) {
    const Node *node = p->node;
    Value *ties = NULL;
    for (int i = 0; i < node->operand_count && !p->shared->share; i++) {
        Value *tie = WHERE(BINARY(EQUAL, node->inputs[i], p->y), NUMBER(1), NUMBER(0));
        ties = i == 0 ? tie : BINARY(ADD, ties, tie);
    }
    if (ties)
        p->shared->share = BINARY(DIV, p->g, ties);
    return WHERE(BINARY(EQUAL, p->x, p->y), p->shared->share, NUMBER(0));
}

// At the result's shape.
static Value *broadcast_gradient(const Partial *p) {
    Value *g = p->g, *a = p->node->inputs[0], *b = p->node->inputs[p->node->operand_count - 1];
    bool first = p->input == 0;
    switch (p->node->op->id) {
    case OP_ADD:
    case OP_CHANGE_PRECISION:
        return g;
    case OP_CAST:
        return build_cast(p->builder, g, a->type.dtype);
    case OP_NEG:
        return UNARY(NEG, g);
    case OP_SUB:
        return first ? g : UNARY(NEG, g);
    case OP_DIV:
        return first ? BINARY(DIV, g, b) : UNARY(NEG, BINARY(MUL, g, BINARY(DIV, p->y, b)));
    case OP_MOD:
        return first ? g : BINARY(MUL, g, BINARY(DIV, BINARY(SUB, p->y, a), b));
    case OP_ATAN2:
        return BINARY(
            MUL, g,
            BINARY(DIV, first ? b : UNARY(NEG, a), BINARY(ADD, square(p, a), square(p, b))));
    case OP_POW:
        return of_power(p);
    case OP_MAX:
    case OP_MIN:
        return of_extreme(p);
    case OP_WHERE:
        return p->input == 1 ? WHERE(a, g, NUMBER(0)) : WHERE(a, NUMBER(0), g);
    case OP_SIGN:
    case OP_FLOOR:
    case OP_CEIL:
    case OP_ROUND:
        return NULL; // Zeros.
    default:
        break;
    }
    Value *factor = slope(p), *divisor = factor ? NULL : inverse_slope(p);
    if (!factor && !divisor && p->builder->status == STATUS_OK)
        return derivative_missing(p, "");
    return factor ? BINARY(MUL, g, factor) : BINARY(DIV, g, divisor);
}

Value *derivative_of_elementwise(const Partial *p) {
    if (!dtype_in(p->x->type.dtype, DTYPES_FLOAT) || !dtype_in(p->y->type.dtype, DTYPES_FLOAT))
        return derivative_missing(p, "in float8");
    Value *gradient = broadcast_gradient(p);
    if (p->gated && derivative_needs_gate(p->node))
        gradient = build_gated(p->builder, p->g, gradient);
    return converted(p->builder, build_unbroadcast(p->builder, gradient, p->x->type),
                     p->x->type.dtype);
}
