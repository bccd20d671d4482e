// Ball arithmetic for the elementwise primitives. A ball is a midpoint and a radius within which
// the true real number lies. A radius grows by each step's actual rounding error where that can be
// computed, so exact arithmetic stays exact and ties can be decided.
#include "search/shadow/internal.h"

#include <float.h>
#include <math.h>

#include "ops/elementwise/loops.h"

// What the C library's functions may be off by, relative to their result.
#define LIBRARY_ERROR 0x1p-50
// Covers the rounding of a radius itself.
#define RADIUS_GROWTH (1 + 0x1p-48)

static const Ball unsure = {0, 0, UNCERTAINTY_VALUE}, undefined = {0, 0, UNCERTAINTY_UNDEFINED};

int significant_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return value == 0 ? 0
                      : DBL_MANT_DIG - __builtin_ctzll(bits | UINT64_C(1) << (DBL_MANT_DIG - 1));
}

static Ball exactly(double value) {
    return isnan(value) ? undefined : (Ball){value, 0, UNCERTAINTY_NONE};
}

// For finite operands, a result that is not finite has overflowed float64.
static Ball around(double mid, double radius) {
    return isfinite(mid) && isfinite(radius) ? (Ball){mid, radius * RADIUS_GROWTH, UNCERTAINTY_NONE}
                                             : unsure;
}

static double low(Ball ball) {
    return ball.radius > 0 ? nextafter(ball.mid - ball.radius, -INFINITY) : ball.mid;
}

static double high(Ball ball) {
    return ball.radius > 0 ? nextafter(ball.mid + ball.radius, INFINITY) : ball.mid;
}

static bool is_zero(Ball ball) {
    return ball.mid == 0 && ball.radius == 0;
}

static bool may_be_zero(Ball ball) {
    return fabs(ball.mid) <= ball.radius;
}

// The evaluator's own result in float64.
static double compute(const Node *node, double a, double b) {
    static const DType dtypes[] = {DTYPE_FLOAT64, DTYPE_FLOAT64};
    double result;
    elementwise_loop(node->op, node->params, dtypes)(1, &result, (const void *[]){&a, &b},
                                                     (const int[]){1, 1});
    return result;
}

static Ball add(Ball a, Ball b) {
    double sum = a.mid + b.mid, part = sum - a.mid;
    if (isinf(a.mid) || isinf(b.mid))
        return exactly(sum);
    return around(sum, a.radius + b.radius + fabs((a.mid - (sum - part)) + (b.mid - part)));
}

static double underflow(double result) {
    return fabs(result) < 0x1p-900 ? DBL_MIN : 0;
}

static Ball multiply(Ball a, Ball b) {
    double product = a.mid * b.mid;
    if (isinf(a.mid) || isinf(b.mid))
        return (may_be_zero(a) && !is_zero(a)) || (may_be_zero(b) && !is_zero(b))
                   ? unsure
                   : exactly(product);
    if (is_zero(a) || is_zero(b))
        return exactly(0);
    double spread = fabs(a.mid) * b.radius + fabs(b.mid) * a.radius + a.radius * b.radius;
    return around(product, spread + fabs(fma(a.mid, b.mid, -product)) + underflow(product));
}

static Ball divide(Ball a, Ball b) {
    if (may_be_zero(b))
        return is_zero(b) ? undefined : unsure;
    double quotient = a.mid / b.mid;
    if (isinf(a.mid) || isinf(b.mid) || is_zero(a))
        return exactly(quotient);
    double spread = (a.radius + fabs(quotient) * b.radius) / (fabs(b.mid) - b.radius);
    return around(quotient, spread + fabs(fma(quotient, b.mid, -a.mid) / b.mid) +
                                underflow(quotient) + underflow(a.mid));
}

// For a function that is monotonic in each operand throughout the balls.
static Ball by_corners(const Node *node, Ball a, Ball b) {
    double mid = compute(node, a.mid, b.mid), spread = 0;
    for (int corner = 0; corner < 4 && (a.radius > 0 || b.radius > 0); corner++) {
        if (corner >= 2 && b.radius == 0)
            break;
        double value = compute(node, corner % 2 ? high(a) : low(a), corner / 2 ? high(b) : low(b));
        if (!isfinite(value))
            return unsure;
        spread = fmax(spread, fabs(value - mid));
    }
    return around(mid, spread + (fabs(mid) + spread) * LIBRARY_ERROR + DBL_MIN);
}

static Ball power(const Node *node, Ball base, Ball exponent) {
    enum { MAX_FACTORS = 8 };
    bool whole = exponent.radius == 0 && exponent.mid == floor(exponent.mid);
    if (isinf(base.mid) || isinf(exponent.mid))
        return unsure;
    if (whole && fabs(exponent.mid) <= MAX_FACTORS) {
        Ball product = exactly(1);
        for (int i = 0; i < (int)fabs(exponent.mid) && product.uncertainty == UNCERTAINTY_NONE; i++)
            product = multiply(product, base);
        return exponent.mid < 0 && product.uncertainty == UNCERTAINTY_NONE
                   ? divide(exactly(1), product)
                   : product;
    }
    if (is_zero(base))
        return may_be_zero(exponent) ? unsure : exponent.mid > 0 ? exactly(0) : undefined;
    if (may_be_zero(base))
        return unsure;
    if (base.mid < 0 && !whole)
        return floor(high(exponent)) >= low(exponent) ? unsure : undefined;
    return base.mid == 1 && base.radius == 0 ? base : by_corners(node, base, exponent);
}

// A clear winner is passed on as it is, and no other result is the same ball as an operand.
static Ball extreme(const Node *node, Ball a, Ball b) {
    if (low(a) > high(b) || low(b) > high(a))
        return (a.mid > b.mid) == (node->op->id == OP_MAX) ? a : b;
    return (Ball){compute(node, a.mid, b.mid), fmax(a.radius, b.radius) * RADIUS_GROWTH,
                  UNCERTAINTY_NONE};
}

// It is monotonic as long as the quotient passes no integer.
static Ball remainder_of(const Node *node, Ball a, Ball b) {
    if (a.radius == 0 && b.radius == 0)
        return exactly(compute(node, a.mid, b.mid));
    Ball quotient = divide(a, b);
    if (quotient.uncertainty == UNCERTAINTY_UNDEFINED)
        return undefined;
    bool smooth = quotient.uncertainty == UNCERTAINTY_NONE && floor(high(quotient)) < low(quotient);
    return smooth ? by_corners(node, a, b) : unsure;
}

static Ball compare(OpCode code, Ball a, Ball b) {
    bool less = high(a) < low(b), greater = high(b) < low(a);
    if (!less && !greater && (a.radius > 0 || b.radius > 0))
        return unsure;
    switch (code) {
    case OP_EQUAL:
        return exactly(!less && !greater);
    case OP_LESS:
        return exactly(less);
    case OP_LESS_OR_EQUAL:
        return exactly(!greater);
    case OP_GREATER:
        return exactly(greater);
    default:
        return exactly(!less);
    }
}

// Where each function is defined; the others are everywhere.
static Ball check_domain(OpCode code, Ball a) {
    double lowest = code == OP_SQRT || code == OP_LOG ? 0 : code == OP_ACOSH ? 1 : -1;
    bool above = code == OP_ASIN || code == OP_ACOS || code == OP_ATANH;
    bool open = code == OP_LOG || code == OP_LOG1P || code == OP_ATANH;
    if (!above && !open && code != OP_SQRT && code != OP_ACOSH)
        return a;
    double highest = above ? 1 : INFINITY;
    if (open ? high(a) <= lowest || (above && low(a) >= highest)
             : high(a) < lowest || low(a) > highest)
        return undefined;
    bool inside = open ? low(a) > lowest && (!above || high(a) < highest)
                       : low(a) >= lowest && high(a) <= highest;
    return inside ? a : unsure;
}

static Ball function(const Node *node, Ball a) {
    OpCode code = (OpCode)node->op->id;
    a = check_domain(code, a);
    if (a.uncertainty != UNCERTAINTY_NONE)
        return a;
    double value = compute(node, a.mid, 0);
    if (isinf(a.mid))
        return isfinite(value) && value != floor(value) ? around(value, fabs(value) * LIBRARY_ERROR)
                                                        : exactly(value);
    bool large_literal = (a.mid == 0 && significant_bits(value) <= 1) || (a.mid == 1 && value == 0);
    bool whole_root = code == OP_SQRT && fma(value, value, -a.mid) == 0 && underflow(a.mid) == 0;
    if (a.radius == 0 && (large_literal || whole_root))
        return exactly(value);
    if (code == OP_SIN || code == OP_COS)
        return around(value, a.radius + fabs(value) * LIBRARY_ERROR + DBL_MIN);
    if (code == OP_TAN && (a.radius > 0.5 || compute(node, low(a), 0) > compute(node, high(a), 0)))
        return unsure;
    return by_corners(node, a, exactly(0));
}

static Ball stepped(const Node *node, Ball a) {
    double value = compute(node, low(a), 0);
    return value == compute(node, high(a), 0) ? exactly(value) : unsure;
}

Ball ball_apply(const Node *node, Ball a, Ball b) {
    OpCode code = (OpCode)node->op->id;
    if (a.uncertainty != UNCERTAINTY_NONE || b.uncertainty != UNCERTAINTY_NONE)
        return a.uncertainty == UNCERTAINTY_UNDEFINED || b.uncertainty == UNCERTAINTY_UNDEFINED
                   ? undefined
                   : unsure;
    // Real numbers have one zero.
    a.mid += 0.0;
    b.mid += 0.0;
    switch (code) {
    case OP_NEG:
    case OP_ABS:
        return (Ball){compute(node, a.mid, 0), a.radius, UNCERTAINTY_NONE};
    case OP_SIGN:
    case OP_FLOOR:
    case OP_CEIL:
    case OP_ROUND:
        return stepped(node, a);
    case OP_IS_NAN:
        return exactly(0);
    case OP_ADD:
        return add(a, b);
    case OP_SUB:
        return add(a, (Ball){-b.mid, b.radius, UNCERTAINTY_NONE});
    case OP_MUL:
        return multiply(a, b);
    case OP_DIV:
        return divide(a, b);
    case OP_POW:
        return power(node, a, b);
    case OP_MOD:
        return remainder_of(node, a, b);
    case OP_ATAN2:
        return may_be_zero(a) && may_be_zero(b) ? unsure : by_corners(node, a, b);
    case OP_MAX:
    case OP_MIN:
        return extreme(node, a, b);
    case OP_SQRT:
    case OP_EXP:
    case OP_LOG:
    case OP_EXPM1:
    case OP_LOG1P:
    case OP_SIN:
    case OP_COS:
    case OP_TAN:
    case OP_ASIN:
    case OP_ACOS:
    case OP_ATAN:
    case OP_SINH:
    case OP_COSH:
    case OP_TANH:
    case OP_ASINH:
    case OP_ACOSH:
    case OP_ATANH:
    case OP_ERF:
    case OP_SIGMOID:
        return function(node, a);
    default: // Nothing says how far another op moves with its operands.
        return node->op->flags & OP_COMPARES ? compare(code, a, b) : unsure;
    }
}
