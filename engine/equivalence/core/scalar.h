// One element of a joint value, at an index that may be any, as a formula over the elements of
// earlier values; and the ways to show that two such formulas are equal.
#pragma once

#include "equivalence/core/core.h"

typedef enum ScalarKind {
    SCALAR_READ,   // An element of `tensor`. That of a constant is found by its row-major position.
    SCALAR_SIZE,   // The integer `at`.
    SCALAR_OP,     // The elementwise op `code`, or a step of a MatMul or a convolution.
    SCALAR_TOTAL,  // What the op `code` makes of its argument for all values of the variable `at`.
    SCALAR_CHOICE, // The first argument where the index `at` is not negative, and else the second.
} ScalarKind;

// What a step of a MatMul or a convolution is, and what a total is. They may not round as the
// elementwise ops do, so bit for bit they equal only the same step of the same op.
enum { STEP_PRODUCT = 1, STEP_BIAS };
enum { TOTAL_WHOLE, TOTAL_PARTIAL };

typedef struct Scalar {
    ScalarKind kind;
    DType dtype;
    OpCode code;
    int64_t extra; // The op's parameter, or one of the above.
    int count;
    const struct Scalar *args[3];
    const JointValue *tensor;
    const Dim *index; // For each axis of a tensor that is not constant.
    Dim at;
    bool atomic; // Algebra does not look into it.
} Scalar;

// One comparison of two values. All that it makes is in the joint graph's scratch arena.
typedef struct Inquiry {
    Joint *joint;
    Digits *digits;
    Arena *arena;
    const Tactic *tactic;
    int which; // The value that is being unfolded.
    int depth;
    int64_t steps_left;
    int64_t rounded; // As in Premises.
    double largest_error;
} Inquiry;

// Takes from the budget, and returns false once that is spent.
static inline bool inquiry_spend(Inquiry *inquiry, int64_t steps) {
    inquiry->steps_left -= steps;
    return inquiry->steps_left >= 0;
}

// ---- scalar.c

// It is right wherever the index lies within the value. It means nothing if the budget is spent.
const Scalar *scalar_of(Inquiry *inquiry, JointValue *value, const Dim *index);
const Scalar *scalar_number(Inquiry *inquiry, DType dtype, double number);
const Scalar *scalar_op(Inquiry *inquiry, OpCode code, DType dtype, const Scalar *a,
                        const Scalar *b);
// Whether it is one element of a constant, whatever the index.
bool scalar_is_number(const Scalar *scalar, double *number);
bool scalar_mentions(Inquiry *inquiry, const Scalar *scalar, Dim variable);

// Each of the following returns true only if `a` equals `b` with its variables renamed by `map`.

// ---- compare.c

bool scalars_equal(Inquiry *inquiry, const Scalar *a, const Scalar *b, const VariableMap *map);
// The same, without asking the prover about these two themselves.
bool scalars_alike(Inquiry *inquiry, const Scalar *a, const Scalar *b, const VariableMap *map);

// ---- algebra.c

bool algebra_applies(const Scalar *scalar);
bool equal_by_algebra(Inquiry *inquiry, const Scalar *a, const Scalar *b, const VariableMap *map);

// ---- by_prover.c

bool equal_by_prover(Inquiry *inquiry, const Scalar *a, const Scalar *b, const VariableMap *map);

// ---- coefficients.c

// An element of a constant or its reciprocal. Without a table, it is 1 where the index is not
// negative, and else 0.
typedef struct KnownFactor {
    const JointValue *table;
    Dim at;
    bool inverse;
} KnownFactor;

typedef VEC(KnownFactor) KnownFactorVec;
typedef VEC(Dim) VariableVec;

// The product of the factors, summed over some variables.
typedef struct Coefficient {
    bool negative;
    KnownFactorVec factors;
    VariableVec summed;
} Coefficient;

typedef VEC(Coefficient) CoefficientVec;

// Whether two sums are equal at every index, but for rounding in `dtype` where one has been folded.
bool coefficients_equal(Inquiry *inquiry, CoefficientVec a, CoefficientVec b, DType dtype);
// Whether two reads of constants give the same bits at every index.
bool constants_identical(Inquiry *inquiry, KnownFactor a, KnownFactor b);
