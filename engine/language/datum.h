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
    DATUM_STEP,   // An integer or a truth that depends on an index: see nest.h.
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
        int step;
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

// As in Python, a truth value is also 0 or 1.
static inline bool datum_is_number(Datum datum) {
    return datum.kind == DATUM_BOOL || datum.kind == DATUM_INT || datum.kind == DATUM_FLOAT;
}

static inline bool datum_is_symbolic(Datum datum) {
    return datum.kind == DATUM_INT && !dim_known(datum.integer);
}

// Of a truth value or an integer.
static inline Dim datum_as_dim(Datum datum) {
    return datum.kind == DATUM_BOOL ? dim_of(datum.boolean) : datum.integer;
}

// Of a number that is not symbolic. A long double holds every int64 and every double.
static inline long double datum_as_real(Datum datum) {
    return datum.kind == DATUM_FLOAT ? (long double)datum.real
                                     : (long double)datum_as_dim(datum).value;
}

Datum datum_of_dims(Arena *arena, int count, const Dim *dims);
Datum datum_of_values(Arena *arena, int count, Value *const *values);
// DATUM_UNBOUND for ATTR_NONE; a tensor for ATTR_INPUT and ATTR_TENSOR.
Datum datum_of_attr(Builder *builder, Attr attr);
// The reverse, for what is known; ATTR_NONE if the datum is nothing that a parameter could be.
Attr datum_to_attr(Arena *arena, const ParamSpec *spec, Datum datum);
// The language's ==.
Truth datum_equal(Datum a, Datum b);
// "a list", "an integer" and so on, for messages.
const char *datum_kind_name(Datum datum);
// As a rule would spell it. A tensor is shown by its type, and its contents if it is constant.
void text_add_datum(Text *text, Datum datum);
