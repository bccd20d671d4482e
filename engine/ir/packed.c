#include "ir/packed.h"

#include <math.h>

#include "base/text.h"

// By ONNX's numbers.
static const PackedType TYPES[] = {
    [17] = {"float8e4m3fn", 19, 8, PACKED_FLOAT, 3, 7, .largest = 0x7E, .nan = 0x7F},
    [19] = {"float8e5m2", 19, 8, PACKED_FLOAT, 2, 15, .largest = 0x7B, .infinity = 0x7C,
            .nan = 0x7E},
    [21] = {"uint4", 21, 4, .kind = PACKED_UNSIGNED},
    [22] = {"int4", 21, 4, .kind = PACKED_SIGNED},
    [23] = {"float4e2m1", 23, 4, PACKED_FLOAT, 1, 1, .largest = 0x7},
    [24] = {"float8e8m0", 24, 8, PACKED_POWER, 0, 127, .largest = 0xFE, .nan = 0xFF},
    [25] = {"uint2", 25, 2, .kind = PACKED_UNSIGNED},
    [26] = {"int2", 25, 2, .kind = PACKED_SIGNED},
};

const PackedType *packed_type(DType dtype) {
    return (unsigned)dtype < COUNT_OF(TYPES) && TYPES[dtype].name ? &TYPES[dtype] : NULL;
}

static unsigned sign_bit(const PackedType *type) {
    return 1U << (type->bits - 1);
}

static double decode_magnitude(const PackedType *type, unsigned code) {
    if (code > type->largest)
        return code == type->infinity ? INFINITY : NAN;
    int width = type->mantissa_bits, exponent = (int)(code >> width);
    unsigned mantissa = (code & ((1U << width) - 1)) | (exponent ? 1U << width : 0);
    return ldexp(mantissa, (exponent ? exponent : 1) - type->bias - width);
}

double packed_read(const PackedType *type, const void *data, int64_t index) {
    int64_t bit = index * type->bits;
    unsigned code = (((const uint8_t *)data)[bit / 8] >> bit % 8) & ((1U << type->bits) - 1);
    unsigned sign = code & sign_bit(type);
    switch (type->kind) {
    case PACKED_UNSIGNED:
        return code;
    case PACKED_SIGNED:
        return (int)code - 2 * (int)sign;
    case PACKED_POWER:
        return code == type->nan ? NAN : ldexp(1, (int)code - type->bias);
    default:
        return copysign(decode_magnitude(type, code - sign), sign ? -1 : 1);
    }
}

void packed_write(const PackedType *type, void *data, int64_t index, unsigned code) {
    int64_t bit = index * type->bits;
    ((uint8_t *)data)[bit / 8] |= (uint8_t)((code & ((1U << type->bits) - 1)) << bit % 8);
}

// The code of a finite magnitude, as if the exponent had no upper limit.
static int round_magnitude(const PackedType *type, double magnitude) {
    int lowest = 1 - type->bias, width = type->mantissa_bits;
    int exponent = magnitude < ldexp(1, lowest) ? lowest : ilogb(magnitude);
    return ((exponent - lowest) << width) + (int)nearbyint(ldexp(magnitude, width - exponent));
}

static unsigned encode_power(const PackedType *type, double magnitude, bool saturate,
                             PowerRounding rounding) {
    if (isnan(magnitude))
        return type->nan;
    if (magnitude < ldexp(1, -type->bias))
        return saturate ? 0 : type->nan;
    if (magnitude > ldexp(1, type->bias))
        return saturate ? type->largest : type->nan;
    int exponent = ilogb(magnitude);
    double fraction = ldexp(magnitude, -exponent);
    exponent += rounding == POWER_UP ? fraction > 1 : rounding == POWER_NEAREST && fraction >= 1.5;
    return (unsigned)(exponent + type->bias);
}

unsigned packed_encode(const PackedType *type, double value, bool saturate,
                       PowerRounding rounding) {
    if (type->kind == PACKED_POWER)
        return encode_power(type, fabs(value), saturate, rounding);
    unsigned sign = signbit(value) ? sign_bit(type) : 0;
    if (isnan(value))
        return type->nan ? sign | type->nan : sign_bit(type);
    unsigned code = isinf(value) ? UINT32_MAX : (unsigned)round_magnitude(type, fabs(value));
    if (code <= type->largest)
        return sign | code;
    return sign | (saturate || !type->nan ? type->largest
                   : type->infinity       ? type->infinity
                                          : type->nan);
}
