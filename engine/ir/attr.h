// The value of one parameter of a node, whether the file stores it as an attribute or an input.
#pragma once

#include "ir/tensor.h"

typedef struct Value Value;

typedef enum AttrKind {
    ATTR_NONE, // Absent, with no default.
    ATTR_INT,
    ATTR_FLOAT,
    ATTR_STRING,
    ATTR_DTYPE,
    ATTR_INTS,
    ATTR_FLOATS,
    ATTR_TENSOR,
    ATTR_INPUT, // Computed when the model runs.
} AttrKind;

typedef struct Attr {
    AttrKind kind;
    int count; // Of a list.
    union {
        int64_t integer;
        double real;
        const char *string;
        DType dtype;
        const int64_t *ints;
        const double *floats;
        const Tensor *tensor;
        Value *input;
    };
} Attr;

// These work in static tables too. As expressions, write (Attr)INT_ATTR(1), or use attr_int.
#define INT_ATTR(value)                                                                            \
    { .kind = ATTR_INT, .integer = (value) }
#define FLOAT_ATTR(value)                                                                          \
    { .kind = ATTR_FLOAT, .real = (value) }
#define STRING_ATTR(value)                                                                         \
    { .kind = ATTR_STRING, .string = (value) }

static inline Attr attr_int(int64_t value) {
    return (Attr)INT_ATTR(value);
}

static inline Attr attr_float(double value) {
    return (Attr)FLOAT_ATTR(value);
}

static inline Attr attr_string(const char *value) {
    return (Attr)STRING_ATTR(value);
}

static inline Attr attr_dtype(DType dtype) {
    return (Attr){.kind = ATTR_DTYPE, .dtype = dtype};
}

static inline Attr attr_input(Value *input) {
    return (Attr){.kind = ATTR_INPUT, .input = input};
}

// Copies the list.
Attr attr_ints(Arena *arena, int count, const int64_t *values);
// A deep copy, but for an input, and for a tensor that came from a file.
Attr attr_copy(Arena *arena, Attr attr);
// Floats are compared by their bits, and inputs by identity.
bool attr_equal(Attr a, Attr b);
uint64_t attr_hash(uint64_t hash, Attr attr);
// As a rule would spell it; an input is shown as "?".
void text_add_attr(Text *text, Attr attr);
