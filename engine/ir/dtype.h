// Element types. The numbers are ONNX's, and a number not listed here is a type that passes
// through.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum DType {
    DTYPE_UNKNOWN = 0,
    DTYPE_FLOAT32 = 1,
    DTYPE_UINT8 = 2,
    DTYPE_INT8 = 3,
    DTYPE_UINT16 = 4,
    DTYPE_INT16 = 5,
    DTYPE_INT32 = 6,
    DTYPE_INT64 = 7,
    DTYPE_BOOL = 9,
    DTYPE_FLOAT16 = 10,
    DTYPE_FLOAT64 = 11,
    DTYPE_UINT32 = 12,
    DTYPE_UINT64 = 13,
    DTYPE_BFLOAT16 = 16,
    DTYPE_FLOAT8_143 = 18,
    DTYPE_FLOAT8_152 = 20,
} DType;

enum { DTYPE_LIMIT = 21 };

typedef uint32_t DTypeSet;
#define DTYPES(name) (1U << DTYPE_##name)
enum {
    DTYPES_FLOAT = DTYPES(FLOAT16) | DTYPES(BFLOAT16) | DTYPES(FLOAT32) | DTYPES(FLOAT64),
    DTYPES_FLOAT8 = DTYPES(FLOAT8_143) | DTYPES(FLOAT8_152),
    DTYPES_SIGNED = DTYPES(INT8) | DTYPES(INT16) | DTYPES(INT32) | DTYPES(INT64),
    DTYPES_UNSIGNED = DTYPES(UINT8) | DTYPES(UINT16) | DTYPES(UINT32) | DTYPES(UINT64),
    DTYPES_INTEGER = DTYPES_SIGNED | DTYPES_UNSIGNED,
    DTYPES_INDEX = DTYPES(INT32) | DTYPES(INT64),
    DTYPES_NUMBER = DTYPES_FLOAT | DTYPES_INTEGER,
    DTYPES_ALL = DTYPES_NUMBER | DTYPES_FLOAT8 | DTYPES(BOOL),
};

static inline bool dtype_in(DType dtype, DTypeSet set) {
    return (unsigned)dtype < DTYPE_LIMIT && (set >> dtype & 1U);
}

// Including the two float8 types.
static inline bool dtype_is_float(DType dtype) {
    return dtype_in(dtype, DTYPES_FLOAT | DTYPES_FLOAT8);
}

// Bytes per element; 0 for a type outside DTYPES_ALL.
int dtype_size(DType dtype);
// Bits per element, also of a packed type (see packed.h); 0 for a type that only passes through.
int dtype_bits(DType dtype);
// As rules spell it, or as ONNX's text spells a packed type; "unknown" for any other.
const char *dtype_name(DType dtype);
DType dtype_named(const char *name);
// The range of an integer type or bool.
int64_t dtype_min(DType dtype);
uint64_t dtype_max(DType dtype);
// The largest finite number of a float type.
double dtype_largest(DType dtype);

// The bits of a float type narrower than float32, to and from a number. Encoding rounds once, to
// nearest even. Overflow gives infinity; in float8 it gives NaN, or the largest value if
// `saturate`.
double narrow_float_decode(DType dtype, uint16_t bits);
uint16_t narrow_float_encode(DType dtype, double value, bool saturate);
// The value of a float type that is nearest to `value`.
double dtype_round(DType dtype, double value);
