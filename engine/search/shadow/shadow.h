// The shadow evaluator: computes what the evaluator does, and also how far each element can be
// trusted. It runs the evaluator's own kernels on the expansion of every op.
#pragma once

#include "ops/build.h"

typedef enum ShadowMode {
    SHADOW_EXACT, // Bit for bit, marking the results that ONNX leaves open.
    SHADOW_REAL,  // Each float is a float64 with a radius within which the real number lies.
    SHADOW_MARKS, // Bit for bit, marking each element that reads a marked one other than by Reduce.
} ShadowMode;

// Of one element. A result has the largest uncertainty of the elements that it reads.
typedef enum Uncertainty {
    UNCERTAINTY_NONE,
    UNCERTAINTY_SIGN,      // A zero whose sign is left open.
    UNCERTAINTY_VALUE,     // May be defined, but nothing is known of it.
    UNCERTAINTY_UNDEFINED, // Certainly undefined, or left open. In SHADOW_MARKS, marked.
} Uncertainty;

// A bit for each leaf of a match. Leaves beyond the 63rd share their bits with earlier ones.
typedef uint64_t LeafSet;

static inline LeafSet leaf_set_of(int leaf) {
    return (LeafSet)1 << leaf % 63;
}

typedef struct Shadow {
    const Tensor *value;
    const double *radius;       // NULL if all are 0.
    const uint8_t *uncertainty; // NULL if there is none.
    LeafSet sources;            // The leaves that it is computed from.
    LeafSet held;               // Those whose elements it holds, unchanged but for their signs.
    LeafSet origins;            // The sources, also through a Cast that narrows.
} Shadow;

// For SHADOW_REAL, the numbers that are exactly what they seem. Any other number that a rule makes
// an operand or a parameter of has been rounded, and stands for one nearby.
typedef struct KnownNumbers {
    const double *given; // What the rule reads from the graph's constants and parameters.
    int given_count;
    const double *literals;
    int literal_count;
    bool coarse;              // The others may have been through a tensor, and rounded to its type.
    bool computes_attributes; // As in a Plan.
    double doubt;             // What the rule's own arithmetic may have lost of any number.
} KnownNumbers;

// A step of the pattern that rounds to a type narrower than the pattern's widest.
typedef struct NarrowStep {
    DType dtype;
    LeafSet sources;
} NarrowStep;

// What the two sides do with the leaves: see usage.c.
typedef struct Usage {
    DTypeSet working; // The float types that it computes in, which the tracer's owner sets.
    VEC(NarrowStep) roundings;
    LeafSet read;
    LeafSet weighed; // Read other than as a term, a logit or a choice, and so no masks.
    LeafSet tested_for_nan, tested_for_infinity;
    bool has_narrower_step; // In the replacement, whether or not it has rounded anything yet.
} Usage;

typedef struct Tracer {
    Builder *builder; // Everything stays in its arena.
    ShadowMode mode;
    // A gradient op is invalid where its function is. In SHADOW_REAL, gradients are held against
    // difference quotients, and are UNCERTAINTY_VALUE where the two-sided derivative is not seen to
    // exist.
    bool careful;
    int64_t focus;    // The element to look at, in a gradient that is too large to look at whole.
    bool off_domain;  // Set when the function of a gradient is undefined, or about to overflow.
    bool at_kink;     // Set when a gradient has been given the range between two slopes.
    bool corrected;   // Set when such a quotient has overruled the differentiator.
    bool tied;        // Set when an op may have been at a kink.
    int draws;        // Random nodes that have been evaluated since the last reset.
    bool independent; // Each of them gets numbers of its own. Otherwise all get the same.
    // Since the last reset, a TopK has been free to choose its order; and whether one that is has
    // undefined results. Otherwise it sorts them.
    bool unsorted, needs_order;
    KnownNumbers known;
    Usage usage;
    bool replacing;  // The pattern's side has been evaluated, and the replacement's comes now.
    bool narrowed;   // Set when a step of that has been rounded for being narrower.
    bool overflowed; // Set, if `watches_range`, when a step makes an infinity of finite numbers.
    bool watches_range;
    int64_t largest_result; // In elements.
    double most_steps;      // Of one primitive: see primitive_steps.
    bool mark_sources;      // SHADOW_MARKS: constants and shapes are marked too.
    int64_t work;
    Table shadows, expansions;
    int nesting;  // Of the nodes that are being evaluated.
    int depth;    // Of expansions.
    double slack; // The relative error of the parameters of the op being expanded.
} Tracer;

Tracer tracer_new(Builder *builder, ShadowMode mode);
// Forgets every value, but keeps the expansions.
void tracer_reset(Tracer *tracer);
void tracer_bind(Tracer *tracer, const Value *value, Shadow shadow);
// What a tensor stands for in the tracer's mode.
Shadow shadow_of_tensor(Tracer *tracer, const Tensor *tensor);
// The same for a tensor whose every element stands for `number`.
Shadow shadow_of_number(Tracer *tracer, const Tensor *tensor, double number);
// STATUS_INVALID if a node rejects what it is given. STATUS_UNDECIDED or STATUS_UNSUPPORTED if the
// tracer cannot tell.
Status shadow_evaluate(Tracer *tracer, const Value *value, Shadow *shadow);

int significant_bits(double value);
double unit_roundoff(DType dtype);
bool has_infinity(const Tensor *tensor);

static inline Uncertainty shadow_uncertainty(Shadow shadow, int64_t index) {
    return shadow.uncertainty ? (Uncertainty)shadow.uncertainty[index] : UNCERTAINTY_NONE;
}

static inline double shadow_radius(Shadow shadow, int64_t index) {
    return shadow.radius ? shadow.radius[index] : 0;
}
