// Powers of floats are computed in float64 and rounded once. Those of integers wrap around.
#include "ops/elementwise/power.h"

#include <math.h>

#include "base/checked.h"
#include "ops/elementwise/cast.h"

// A negative exponent gives the reciprocal, truncated.
static uint64_t integer_power(int64_t base, uint64_t exponent, bool is_negative) {
    if (is_negative && base != 1 && base != -1)
        return 0;
    uint64_t result = 1, square = (uint64_t)base;
    for (; exponent; exponent >>= 1, square *= square)
        if (exponent & 1)
            result *= square;
    return result;
}

static double float_power(double base, double exponent) {
    return exponent == 2 ? base * base : pow(base, exponent);
}

// The exponent's parity decides the sign, and a double may have lost it.
static double float_integer_power(double base, double exponent, bool is_odd) {
    double magnitude = float_power(fabs(base), exponent);
    return is_odd ? copysign(magnitude, base) : magnitude;
}

// Raises `x` to `y`, which holds the widest form of `exponent`.
static void raise_chunk(int count, WideChunk *x, bool x_is_float, const WideChunk *y,
                        DType exponent) {
    bool is_signed = exponent != DTYPE_UINT64;
    if (dtype_is_float(exponent)) {
        for (int i = 0; i < count; i++)
            x->floats[i] = float_power(x->floats[i], y->floats[i]);
    } else if (x_is_float) {
        for (int i = 0; i < count; i++)
            x->floats[i] = float_integer_power(
                x->floats[i], is_signed ? (double)y->ints[i] : (double)y->naturals[i],
                y->naturals[i] & 1);
    } else {
        for (int i = 0; i < count; i++)
            x->naturals[i] = integer_power(x->ints[i], y->naturals[i], is_signed && y->ints[i] < 0);
    }
}

static void power(DType base, DType exponent, int64_t count, void *out, const void *const *operands,
                  const int *steps) {
    DType wide = dtype_is_float(base) || dtype_is_float(exponent) ? DTYPE_FLOAT64 : DTYPE_INT64;
    WideChunk x, y;
    for (int64_t done = 0; done < count; done += CAST_CHUNK) {
        int size = (int)min_i64(CAST_CHUNK, count - done);
        cast_elements(size, wide, &x, base, element_at(operands[0], base, done * steps[0]),
                      steps[0]);
        cast_elements(size, dtype_widest(exponent), &y, exponent,
                      element_at(operands[1], exponent, done * steps[1]), steps[1]);
        raise_chunk(size, &x, wide == DTYPE_FLOAT64, &y, exponent);
        cast_elements(size, base, element_slot(out, base, done), wide, &x, 1);
    }
}

#define EACH_BASE(X, exponent)                                                                     \
    X(INT32, exponent)                                                                             \
    X(INT64, exponent)                                                                             \
    X(FLOAT16, exponent) X(BFLOAT16, exponent) X(FLOAT32, exponent) X(FLOAT64, exponent)
#define EACH_POWER(X)                                                                              \
    EACH_BASE(X, INT8)                                                                             \
    EACH_BASE(X, INT16)                                                                            \
    EACH_BASE(X, INT32)                                                                            \
    EACH_BASE(X, INT64)                                                                            \
    EACH_BASE(X, UINT8)                                                                            \
    EACH_BASE(X, UINT16)                                                                           \
    EACH_BASE(X, UINT32)                                                                           \
    EACH_BASE(X, UINT64)                                                                           \
    EACH_BASE(X, FLOAT16) EACH_BASE(X, BFLOAT16) EACH_BASE(X, FLOAT32) EACH_BASE(X, FLOAT64)

#define DEFINE_POWER(base, exponent)                                                               \
    static void power_##base##_##exponent(int64_t count, void *out, const void *const *operands,   \
                                          const int *steps) {                                      \
        power(DTYPE_##base, DTYPE_##exponent, count, out, operands, steps);                        \
    }
EACH_POWER(DEFINE_POWER)

#define POWER_ENTRY(base, exponent) [DTYPE_##base][DTYPE_##exponent] = power_##base##_##exponent,
static ElementwiseLoop *const POWER_LOOPS[DTYPE_LIMIT][DTYPE_LIMIT] = {EACH_POWER(POWER_ENTRY)};

ElementwiseLoop *power_loop(DType base, DType exponent) {
    bool valid = dtype_in(base, DTYPES_ALL) && dtype_in(exponent, DTYPES_ALL);
    return valid ? POWER_LOOPS[base][exponent] : NULL;
}
