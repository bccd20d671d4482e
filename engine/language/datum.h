// The values that a rule's expressions compute.
#pragma once

#include "ir/graph.h"

typedef enum DatumKind {
    DATUM_UNBOUND,
    DATUM_BOOL,
    DATUM_INT, // May be symbolic.
    DATUM_FLOAT,
    DATUM_STRING,
    DATUM_DTYPE,
    DATUM_LIST,
    DATUM_TENSOR,
    DATUM_OP,
    DATUM_PARAMS, // What **attrs binds.
} DatumKind;

// Parameters by name, so that they can be passed on to another op.
typedef struct ParamSet {
    const Op *op;
    const Attr *params; // ATTR_NONE for those that the pattern named.
} ParamSet;

typedef struct Datum {
    DatumKind kind;
    int count; // Of a list.
    union {
        bool boolean;
        Dim integer;
        double real;
        const char *string;
        DType dtype;
        const struct Datum *items;
        Value *tensor;
        const Op *op;
        ParamSet params;
    };
} Datum;

static inline Datum datum_bool(bool value) {
    return (Datum){.kind = DATUM_BOOL, .boolean = value};
}

static inline Datum datum_dim(Dim value) {
    return (Datum){.kind = DATUM_INT, .integer = value};
}

static inline Datum datum_int(int64_t value) {
    return datum_dim(dim_of(value));
}

static inline Datum datum_float(double value) {
    return (Datum){.kind = DATUM_FLOAT, .real = value};
}

static inline Datum datum_tensor(Value *value) {
    return (Datum){.kind = DATUM_TENSOR, .tensor = value};
}

static inline Datum datum_list(int count, const Datum *items) {
    return (Datum){.kind = DATUM_LIST, .count = count, .items = items};
}

Datum datum_of_values(Arena *arena, int count, Value *const *values);
// DATUM_UNBOUND for ATTR_NONE; a tensor for ATTR_INPUT and ATTR_TENSOR.
Datum datum_of_attr(Builder *builder, Attr attr);
// The language's ==.
Truth datum_equal(DimTable *dims, Datum a, Datum b);
// "a list", "an integer" and so on, for messages.
const char *datum_kind_name(Datum datum);
// As a rule would spell it. A tensor is shown by its type, and its contents if it is constant.
void text_add_datum(Text *text, Datum datum);
