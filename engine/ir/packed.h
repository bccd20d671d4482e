// The element types that only hold quantised data: integers of 2 and 4 bits, and the floats of 4
// and 8 bits other than the two FNUZ ones. Elements lie in memory as in a file, the first in the
// lowest bits. They are outside DTYPES_ALL, so no rule sees them and only ops/packed/ computes with
// them.
#pragma once

#include "ir/dtype.h"

typedef enum PackedKind { PACKED_UNSIGNED, PACKED_SIGNED, PACKED_FLOAT, PACKED_POWER } PackedKind;

typedef struct PackedType {
    const char *name;
    int since; // The first opset that has it.
    int bits;
    PackedKind kind;
    int mantissa_bits, bias;
    unsigned largest, infinity, nan; // Codes without the sign; 0 if the type lacks one.
} PackedType;

typedef enum PowerRounding { POWER_UP, POWER_DOWN, POWER_NEAREST } PowerRounding;

// NULL for any other type.
const PackedType *packed_type(DType dtype);

static inline bool packed_is_integer(const PackedType *type) {
    return type->kind == PACKED_UNSIGNED || type->kind == PACKED_SIGNED;
}

double packed_read(const PackedType *type, const void *data, int64_t index);
// Keeps the low bits of the code. The element must be 0 beforehand.
void packed_write(const PackedType *type, void *data, int64_t index, unsigned code);
// The code of a number in a type that is no integer, as Cast gives it.
unsigned packed_encode(const PackedType *type, double value, bool saturate, PowerRounding rounding);
