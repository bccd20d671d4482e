#include "ir/dtype.h"

#include <float.h>
#include <math.h>

#include "base/text.h"
#include "ir/packed.h"

static const struct {
    const char *name;
    int size;
    int mantissa_bits, bias; // Of a narrow float.
} dtypes[DTYPE_LIMIT] = {
    [DTYPE_BOOL] = {"bool", 1, 0, 0},
    [DTYPE_INT8] = {"int8", 1, 0, 0},
    [DTYPE_INT16] = {"int16", 2, 0, 0},
    [DTYPE_INT32] = {"int32", 4, 0, 0},
    [DTYPE_INT64] = {"int64", 8, 0, 0},
    [DTYPE_UINT8] = {"uint8", 1, 0, 0},
    [DTYPE_UINT16] = {"uint16", 2, 0, 0},
    [DTYPE_UINT32] = {"uint32", 4, 0, 0},
    [DTYPE_UINT64] = {"uint64", 8, 0, 0},
    [DTYPE_FLOAT16] = {"float16", 2, 10, 15},
    [DTYPE_BFLOAT16] = {"bfloat16", 2, 7, 127},
    [DTYPE_FLOAT32] = {"float32", 4, 0, 0},
    [DTYPE_FLOAT64] = {"float64", 8, 0, 0},
    [DTYPE_FLOAT8_143] = {"float8_143", 1, 3, 8},
    [DTYPE_FLOAT8_152] = {"float8_152", 1, 2, 16},
};

// The float8 types have no infinity, and their only NaN stands where -0 would.
enum { FLOAT8_NAN = 0x80, FLOAT8_LARGEST = 0x7F };

int dtype_size(DType dtype) {
    return dtype_in(dtype, DTYPES_ALL) ? dtypes[dtype].size : 0;
}

int dtype_bits(DType dtype) {
    return packed_type(dtype) ? packed_type(dtype)->bits : 8 * dtype_size(dtype);
}

const char *dtype_name(DType dtype) {
    if (packed_type(dtype))
        return packed_type(dtype)->name;
    return dtype_in(dtype, DTYPES_ALL) ? dtypes[dtype].name : "unknown";
}

DType dtype_named(const char *name) {
    for (int dtype = 0; dtype < DTYPE_LIMIT; dtype++)
        if (dtypes[dtype].name && string_equal(dtypes[dtype].name, name))
            return (DType)dtype;
    return DTYPE_UNKNOWN;
}

int64_t dtype_min(DType dtype) {
    return dtype_in(dtype, DTYPES_SIGNED) ? -(int64_t)dtype_max(dtype) - 1 : 0;
}

uint64_t dtype_max(DType dtype) {
    if (!dtype_in(dtype, DTYPES_INTEGER))
        return 1;
    return UINT64_MAX >> (64 - 8 * dtypes[dtype].size + dtype_in(dtype, DTYPES_SIGNED));
}

static double power_of_two(int exponent) {
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

static unsigned sign_bit(DType dtype) {
    return dtypes[dtype].size == 1 ? 0x80 : 0x8000;
}

static unsigned infinity_bits(DType dtype) {
    return sign_bit(dtype) - (1U << dtypes[dtype].mantissa_bits);
}

double narrow_float_decode(DType dtype, uint16_t bits) {
    int width = dtypes[dtype].mantissa_bits;
    unsigned magnitude = bits & (sign_bit(dtype) - 1);
    int exponent = (int)(magnitude >> width);
    unsigned mantissa = magnitude & ((1U << width) - 1);
    double value =
        exponent ? (mantissa + (1U << width)) * power_of_two(exponent - dtypes[dtype].bias - width)
                 : mantissa * power_of_two(1 - dtypes[dtype].bias - width);
    if (dtype_in(dtype, DTYPES_FLOAT8)) {
        if (bits == FLOAT8_NAN)
            return NAN;
    } else if (magnitude >= infinity_bits(dtype)) {
        value = mantissa ? NAN : INFINITY;
    }
    return bits & sign_bit(dtype) ? -value : value;
}

double dtype_largest(DType dtype) {
    if (dtype == DTYPE_FLOAT32 || dtype == DTYPE_FLOAT64)
        return dtype == DTYPE_FLOAT32 ? FLT_MAX : DBL_MAX;
    unsigned bits = dtype_in(dtype, DTYPES_FLOAT8) ? FLOAT8_LARGEST : infinity_bits(dtype) - 1;
    return narrow_float_decode(dtype, (uint16_t)bits);
}

// The code of a finite magnitude, as if the exponent had no upper limit.
static uint64_t round_magnitude(DType dtype, double magnitude) {
    int width = dtypes[dtype].mantissa_bits, lowest = 1 - dtypes[dtype].bias;
    uint64_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    int exponent = (int)(bits >> 52) - 1023;
    if (exponent < lowest)
        exponent = lowest;
    // Adding 2^52 rounds to an integer, ties to even. A carry runs on into the exponent.
    double units = (magnitude * power_of_two(width - exponent) + 0x1p52) - 0x1p52;
    return ((uint64_t)(exponent - lowest) << width) + (uint64_t)units;
}

uint16_t narrow_float_encode(DType dtype, double value, bool saturate) {
    unsigned sign = signbit(value) ? sign_bit(dtype) : 0;
    uint64_t code = isfinite(value) ? round_magnitude(dtype, fabs(value)) : UINT64_MAX;
    if (dtype_in(dtype, DTYPES_FLOAT8)) {
        if (!isfinite(value) || (code > FLOAT8_LARGEST && !saturate))
            return FLOAT8_NAN;
        return code == 0 ? 0 : (uint16_t)(sign | (code > FLOAT8_LARGEST ? FLOAT8_LARGEST : code));
    }
    if (isnan(value))
        return (uint16_t)(infinity_bits(dtype) | 1U << (dtypes[dtype].mantissa_bits - 1));
    return (uint16_t)(sign | (code < infinity_bits(dtype) ? code : infinity_bits(dtype)));
}

double dtype_round(DType dtype, double value) {
    if (dtype == DTYPE_FLOAT32)
        return (float)value;
    if (dtype == DTYPE_FLOAT64 || !dtype_is_float(dtype))
        return value;
    return narrow_float_decode(dtype, narrow_float_encode(dtype, value, false));
}
