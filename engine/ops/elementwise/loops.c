// The inner loops of the elementwise primitives: one line for each op, which the macros here turn
// into a loop for each of its types.
//
// Integer arithmetic is done in uint64, so that it wraps. Narrow floats run the float32 loop.
#include <tgmath.h>

#include "base/checked.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/extremes.h"
#include "ops/elementwise/loops.h"
#include "ops/elementwise/power.h"
#include "ops/opcode.h"

// ---- What the ops compute

static uint64_t signed_quotient(int64_t a, int64_t b) {
    return b == 0 ? 0 : b == -1 ? 0 - (uint64_t)a : (uint64_t)(a / b);
}

// With the sign of the dividend.
static int64_t signed_remainder(int64_t a, int64_t b) {
    return b == 0 || b == -1 ? 0 : a % b;
}

// With the sign of the divisor.
static int64_t signed_modulo(int64_t a, int64_t b) {
    int64_t rest = signed_remainder(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// The exponential never overflows here, so results near 0 keep their precision.
static double sigmoid(double x) {
    double small = exp(-fabs(x));
    return (x < 0 ? small : 1) / (1 + small);
}

// Rows of the table for the forms that a parameter selects.
enum { OP_FMOD = OP_CODE_COUNT, OP_SHIFT_RIGHT, LOOP_ROWS };

// X(op, shape of loop, types, expression), where the operands are a and b.
#define EACH_LOOP(X)                                                                               \
    X(NEG, UNARY, FLOATS, -a)                                                                      \
    X(NEG, UNARY, SIGNED, 0 - (uint64_t)a)                                                         \
    X(ABS, UNARY, FLOATS, fabs(a))                                                                 \
    X(ABS, UNARY, SIGNED, a < 0 ? 0 - (uint64_t)a : (uint64_t)a)                                   \
    X(ABS, UNARY, UNSIGNED, a)                                                                     \
    X(SIGN, UNARY, FLOATS, a > 0 ? 1 : a < 0 ? -1 : fabs(a))                                       \
    X(SIGN, UNARY, SIGNED, (a > 0) - (a < 0))                                                      \
    X(SIGN, UNARY, UNSIGNED, a > 0)                                                                \
    X(FLOOR, UNARY, FLOATS, floor(a))                                                              \
    X(CEIL, UNARY, FLOATS, ceil(a))                                                                \
    X(ROUND, UNARY, FLOATS, rint(a))                                                               \
    X(SQRT, UNARY, FLOATS, sqrt(a))                                                                \
    X(EXP, UNARY, FLOATS, exp(a))                                                                  \
    X(LOG, UNARY, FLOATS, log(a))                                                                  \
    X(EXPM1, UNARY, FLOATS, expm1(a))                                                              \
    X(LOG1P, UNARY, FLOATS, log1p(a))                                                              \
    X(SIN, UNARY, FLOATS, sin(a))                                                                  \
    X(COS, UNARY, FLOATS, cos(a))                                                                  \
    X(TAN, UNARY, FLOATS, tan(a))                                                                  \
    X(ASIN, UNARY, FLOATS, asin(a))                                                                \
    X(ACOS, UNARY, FLOATS, acos(a))                                                                \
    X(ATAN, UNARY, FLOATS, atan(a))                                                                \
    X(SINH, UNARY, FLOATS, sinh(a))                                                                \
    X(COSH, UNARY, FLOATS, cosh(a))                                                                \
    X(TANH, UNARY, FLOATS, tanh(a))                                                                \
    X(ASINH, UNARY, FLOATS, asinh(a))                                                              \
    X(ACOSH, UNARY, FLOATS, acosh(a))                                                              \
    X(ATANH, UNARY, FLOATS, atanh(a))                                                              \
    X(ERF, UNARY, FLOATS, erf(a))                                                                  \
    X(SIGMOID, UNARY, FLOATS, sigmoid(a))                                                          \
    X(IS_NAN, PREDICATE, FLOATS, isnan(a) != 0)                                                    \
    X(NOT, UNARY, TRUTHS, !a)                                                                      \
    X(BITWISE_NOT, UNARY, INTEGERS, ~(uint64_t)a)                                                  \
    X(ADD, BINARY, FLOATS, a + b)                                                                  \
    X(ADD, BINARY, INTEGERS, (uint64_t)a + (uint64_t)b)                                            \
    X(SUB, BINARY, FLOATS, a - b)                                                                  \
    X(SUB, BINARY, INTEGERS, (uint64_t)a - (uint64_t)b)                                            \
    X(MUL, BINARY, FLOATS, (a) * (b))                                                              \
    X(MUL, BINARY, INTEGERS, (uint64_t)(a) * (uint64_t)(b))                                        \
    X(DIV, BINARY, FLOATS, a / b)                                                                  \
    X(DIV, BINARY, SIGNED, signed_quotient(a, b))                                                  \
    X(DIV, BINARY, UNSIGNED, b ? a / b : 0)                                                        \
    X(MOD, BINARY, SIGNED, signed_modulo(a, b))                                                    \
    X(MOD, BINARY, UNSIGNED, b ? a % b : 0)                                                        \
    X(FMOD, BINARY, FLOATS, fmod(a, b))                                                            \
    X(FMOD, BINARY, SIGNED, signed_remainder(a, b))                                                \
    X(FMOD, BINARY, UNSIGNED, b ? a % b : 0)                                                       \
    X(ATAN2, BINARY, FLOATS, atan2(a, b))                                                          \
    X(MAX, BINARY, FLOATS, FLOAT_MAX(a, b))                                                        \
    X(MAX, BINARY, INTEGERS, a > b ? a : b)                                                        \
    X(MIN, BINARY, FLOATS, FLOAT_MIN(a, b))                                                        \
    X(MIN, BINARY, INTEGERS, a < b ? a : b)                                                        \
    X(AND, BINARY, TRUTHS, (a) && (b))                                                             \
    X(OR, BINARY, TRUTHS, a || b)                                                                  \
    X(XOR, BINARY, TRUTHS, !a != !b)                                                               \
    X(BITWISE_AND, BINARY, INTEGERS, (a) & (b))                                                    \
    X(BITWISE_OR, BINARY, INTEGERS, a | b)                                                         \
    X(BITWISE_XOR, BINARY, INTEGERS, a ^ b)                                                        \
    X(BIT_SHIFT, BINARY, UNSIGNED, b < 64 ? (uint64_t)a << b : 0)                                  \
    X(SHIFT_RIGHT, BINARY, UNSIGNED, b < 64 ? (uint64_t)a >> b : 0)                                \
    X(EQUAL, COMPARISON, TRUTHS, !a == !b)                                                         \
    X(EQUAL, COMPARISON, NUMBERS, a == b)                                                          \
    X(LESS, COMPARISON, NUMBERS, a < b)                                                            \
    X(LESS_OR_EQUAL, COMPARISON, NUMBERS, a <= b)                                                  \
    X(GREATER, COMPARISON, NUMBERS, a > b)                                                         \
    X(GREATER_OR_EQUAL, COMPARISON, NUMBERS, a >= b)

// ---- The types: X(how, dtype, C type, ...)

// Only float32 is worth the code of a loop for each way to step.
#define FLOATS(X, ...)                                                                             \
    X(VECTOR, FLOAT32, float, __VA_ARGS__)                                                         \
    X(PLAIN, FLOAT64, double, __VA_ARGS__)                                                         \
    X(WIDENED, FLOAT16, uint16_t, __VA_ARGS__) X(WIDENED, BFLOAT16, uint16_t, __VA_ARGS__)
#define SIGNED(X, ...)                                                                             \
    X(PLAIN, INT8, int8_t, __VA_ARGS__)                                                            \
    X(PLAIN, INT16, int16_t, __VA_ARGS__)                                                          \
    X(PLAIN, INT32, int32_t, __VA_ARGS__) X(PLAIN, INT64, int64_t, __VA_ARGS__)
#define UNSIGNED(X, ...)                                                                           \
    X(PLAIN, UINT8, uint8_t, __VA_ARGS__)                                                          \
    X(PLAIN, UINT16, uint16_t, __VA_ARGS__)                                                        \
    X(PLAIN, UINT32, uint32_t, __VA_ARGS__) X(PLAIN, UINT64, uint64_t, __VA_ARGS__)
#define TRUTHS(X, ...) X(PLAIN, BOOL, uint8_t, __VA_ARGS__)
#define INTEGERS(X, ...) SIGNED(X, __VA_ARGS__) UNSIGNED(X, __VA_ARGS__)
#define NUMBERS(X, ...) FLOATS(X, __VA_ARGS__) INTEGERS(X, __VA_ARGS__)

// ---- The loops

enum { UNARY_ARITY = 1, PREDICATE_ARITY = 1, BINARY_ARITY = 2, COMPARISON_ARITY = 2 };
#define UNARY_RESULT(T) T
#define BINARY_RESULT(T) T
#define PREDICATE_RESULT(T) uint8_t
#define COMPARISON_RESULT(T) uint8_t

static void run_widened(ElementwiseLoop *loop, DType dtype, int arity, bool gives_bool,
                        int64_t count, void *out, const void *const *operands, const int *steps) {
    float wide[3][CAST_CHUNK];
    const void *chunks[] = {wide[0], wide[1]};
    for (int64_t done = 0; done < count; done += CAST_CHUNK) {
        int64_t size = min_i64(CAST_CHUNK, count - done);
        for (int i = 0; i < arity; i++)
            cast_elements(steps[i] ? size : 1, DTYPE_FLOAT32, wide[i], dtype,
                          element_at(operands[i], dtype, done * steps[i]), 1);
        loop(size, gives_bool ? (void *)((uint8_t *)out + done) : wide[2], chunks, steps);
        if (!gives_bool)
            cast_elements(size, dtype, element_slot(out, dtype, done), DTYPE_FLOAT32, wide[2], 1);
    }
}

// A unary op sees its operand as both a and b.
#define SWEEP(T, shape, step_a, step_b, expression)                                                \
    {                                                                                              \
        const T *as = operands[0], *bs = operands[shape##_ARITY - 1];                              \
        int64_t a_step = (step_a), b_step = (step_b);                                              \
        for (int64_t i = 0; i < count; i++) {                                                      \
            __attribute__((unused)) T a = as[i * a_step], b = bs[i * b_step];                      \
            ((shape##_RESULT(T) *)out)[i] = (shape##_RESULT(T))(expression);                       \
        }                                                                                          \
    }
#define PLAIN_BODY(dtype, T, op, shape, expression)                                                \
    SWEEP(T, shape, steps[0], steps[shape##_ARITY - 1], expression)
#define VECTOR_BODY(dtype, T, op, shape, expression)                                               \
    if (steps[0] && steps[shape##_ARITY - 1])                                                      \
        SWEEP(T, shape, 1, 1, expression)                                                          \
    else if (shape##_ARITY == 2 && steps[0])                                                       \
        SWEEP(T, shape, 1, 0, expression)                                                          \
    else if (shape##_ARITY == 2 && steps[1])                                                       \
        SWEEP(T, shape, 0, 1, expression)                                                          \
    else                                                                                           \
        SWEEP(T, shape, 0, 0, expression)
#define WIDENED_BODY(dtype, T, op, shape, expression)                                              \
    run_widened(op##_FLOAT32, DTYPE_##dtype, shape##_ARITY, sizeof(shape##_RESULT(float)) == 1,    \
                count, out, operands, steps);

#define DEFINE_LOOP(how, dtype, T, op, shape, expression)                                          \
    static void op##_##dtype(int64_t count, void *out, const void *const *operands,                \
                             const int *steps) {                                                   \
        how##_BODY(dtype, T, op, shape, expression)                                                \
    }
#define DEFINE_LOOPS(op, shape, types, expression) types(DEFINE_LOOP, op, shape, expression)
// NOLINTBEGIN(bugprone-signed-char-misuse,bugprone-branch-clone): int8 is a number here, and the
// branches of a unary op's loop are alike.
EACH_LOOP(DEFINE_LOOPS)
// NOLINTEND(bugprone-signed-char-misuse,bugprone-branch-clone)

DEFINE_LOOP(WIDENED, FLOAT8_143, uint8_t, IS_NAN, PREDICATE, )
DEFINE_LOOP(WIDENED, FLOAT8_152, uint8_t, IS_NAN, PREDICATE, )

#define ENTRY(how, dtype, T, op) [OP_##op][DTYPE_##dtype] = op##_##dtype,
#define ENTRIES(op, shape, types, expression) types(ENTRY, op)
static ElementwiseLoop *const LOOPS[LOOP_ROWS][DTYPE_LIMIT] = {
    [OP_IS_NAN][DTYPE_FLOAT8_143] = IS_NAN_FLOAT8_143,
    [OP_IS_NAN][DTYPE_FLOAT8_152] = IS_NAN_FLOAT8_152,
    EACH_LOOP(ENTRIES)};

// Moves bits, whatever they stand for.
#define DEFINE_WHERE(T)                                                                            \
    static void where_##T(int64_t count, void *out, const void *const *operands,                   \
                          const int *steps) {                                                      \
        const uint8_t *conditions = operands[0];                                                   \
        const T *as = operands[1], *bs = operands[2];                                              \
        int64_t step = steps[0], a_step = steps[1], b_step = steps[2];                             \
        for (int64_t i = 0; i < count; i++) {                                                      \
            T mask = (T)(0 - (T)(conditions[i * step] != 0));                                      \
            ((T *)out)[i] = (T)((as[i * a_step] & mask) | (bs[i * b_step] & ~mask));               \
        }                                                                                          \
    }
DEFINE_WHERE(uint8_t)
DEFINE_WHERE(uint16_t)
DEFINE_WHERE(uint32_t)
DEFINE_WHERE(uint64_t)

static ElementwiseLoop *const WHERE_LOOPS[] = {
    [1] = where_uint8_t, [2] = where_uint16_t, [4] = where_uint32_t, [8] = where_uint64_t};

ElementwiseLoop *elementwise_loop(const Op *op, const Attr *params, const DType *dtypes) {
    int row = op->id;
    if (row == OP_WHERE)
        return WHERE_LOOPS[dtype_size(dtypes[1])];
    if (row == OP_POW)
        return power_loop(dtypes[0], dtypes[1]);
    if (row == OP_CAST || row == OP_CHANGE_PRECISION)
        return cast_loop(dtypes[0], params[CAST_TO].dtype,
                         row == OP_CAST && params[CAST_SATURATE].integer);
    if (!(op->flags & OP_ELEMENTWISE) || !dtype_in(dtypes[0], DTYPES_ALL))
        return NULL;
    if (row == OP_MOD && params[MOD_FMOD].integer)
        row = OP_FMOD;
    if (row == OP_BIT_SHIFT && string_equal(params[BIT_SHIFT_DIRECTION].string, "RIGHT"))
        row = OP_SHIFT_RIGHT;
    return LOOPS[row][dtypes[0]];
}
