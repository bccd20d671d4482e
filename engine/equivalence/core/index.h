// Positions on an axis, as formulas.
//
// An index is a Dim in which some atoms are digits: variables that run over an axis, and quotients,
// remainders and look-ups of other indices. It is linear in its digits, and its coefficients are
// sizes. So indices of the same form are the same Dim.
#pragma once

#include "equivalence/core/joint.h"

typedef enum DigitKind { DIGIT_VARIABLE, DIGIT_QUOTIENT, DIGIT_REMAINDER, DIGIT_LOOKUP } DigitKind;

typedef struct Digit {
    DigitKind kind;
    Dim self;
    Dim extent;              // It is at least 0, and less than this.
    Dim of, by;              // What is divided, and by what. A look-up has a position and a size.
    const JointValue *table; // Of a look-up.
} Digit;

typedef struct Digits {
    DimTable *dims;
    Table known;
    int variables; // Those that are in use.
    bool failed;   // A polynomial has grown too long, so the indices since mean nothing.
} Digits;

// Which variable stands for which. The first entry for a variable counts.
typedef struct VariableMap {
    Dim from, to;
    const struct VariableMap *next;
} VariableMap;

// A new variable; or 0, if the extent is 1.
Dim index_variable(Digits *digits, Dim extent);
// The digit that an index is exactly; else NULL.
const Digit *index_digit(const Digits *digits, Dim index);
// a + b * factor
Dim index_add(Digits *digits, Dim a, Dim b, Dim factor);
// These two are right wherever the index is not negative and the size is positive.
Dim index_quotient(Digits *digits, Dim index, Dim size);
Dim index_remainder(Digits *digits, Dim index, Dim size);
// The row-major position of an element.
Dim index_flatten(Digits *digits, int rank, const Dim *dims, const Dim *index);
// The position on an axis of `size` that one element of a tensor of indices names.
Dim index_lookup(Digits *digits, const JointValue *table, Dim position, Dim size);
// Whether it is at least 0 for every value of its digits, or for none.
Truth index_not_negative(Digits *digits, Dim index);
Dim index_rename(Digits *digits, Dim index, const VariableMap *map);
bool index_mentions(Digits *digits, Dim index, Dim variable);
// Whether the variable chooses among indices that are not known before the model runs.
bool index_looks_up_by(Digits *digits, Dim index, Dim variable);

// For each axis of a Slice's operand, where it starts and how it steps. False if that is not known.
bool index_slice_bounds(Builder *builder, const Node *slice, Dim *firsts, int64_t *steps);

// ---- Trying every value

typedef struct Counter {
    const Digit *digit;
    int64_t value;
} Counter;

typedef VEC(Counter *) CounterVec;
typedef struct Address Address;

// The variables that some indices depend on. A look-up in a tensor that is not constant is one too.
typedef struct Odometer {
    Digits *digits;
    Arena *arena;
    CounterVec counters;
} Odometer;

// An index that can be computed from the counters; NULL if it depends on a symbolic size.
const Address *address_of(Odometer *odometer, Dim index);
int64_t address_value(const Address *address);
// How many settings the counters have, as a float, which cannot overflow.
double counters_span(CounterVec counters);
// Steps to the next setting. After the last, it returns false and leaves them all at 0.
bool counters_advance(CounterVec counters);
// Whether two indices are equal for every value of their digits.
bool index_same(Digits *digits, Arena *scratch, Dim a, Dim b);
