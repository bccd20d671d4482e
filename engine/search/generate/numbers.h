// The numbers that rules go wrong on, and tensors filled with them.
#pragma once

#include "base/random.h"
#include "ir/tensor.h"

typedef VEC(double) NumberVec;

typedef enum Distribution {
    DATA_COUNTING, // 1, 2, 3...: shows where each element went.
    DATA_SMALL,    // Integers from -3 to 3: ties, zeros and exact arithmetic.
    DATA_ORDINARY, // Every bit of the significand in use.
    DATA_POSITIVE,
    DATA_FRACTION,  // Between -1 and 1.
    DATA_BINARY,    // 0 and 1.
    DATA_REPEATING, // Ordinary, but the same all along one axis, or in both halves of it.
    DATA_BANDED,    // One number on or below a diagonal and another elsewhere, as in a causal mask.
    DATA_SPLAT,     // One notable number throughout.
    DATA_NOTABLE,   // Limits, zeros, rounding boundaries, the rule's literals, their neighbours.
    DATA_PALETTE,   // A few notable numbers that all tensors share, and their neighbours.
    DATA_SCALED,    // Ordinary, but all tiny or all large.
    DATA_CANCELLING, // Large terms that cancel, among small ones: shows the order of a sum.
    DATA_THRESHOLDS, // A little to either side of the rule's literals.
    DATA_BITS,       // Any value of the type.
    DATA_SATURATED,  // Integers at or just below their type's limit: shows a sum that outgrows it.
    DATA_KINKS,      // Halves, and the rule's and the graph's own numbers.
    // What models hold.
    DATA_TYPICAL, // From 1/4 to 4, of either sign.
    DATA_TYPICAL_POSITIVE,
    DATA_LEVEL, // At or just below the source's scale.
    DATA_COUNT
} Distribution;

enum { PALETTE_SIZE = 3 };

typedef struct NumberSource {
    Random random;
    const NumberVec *literals; // The rule's.
    bool finite;               // Whether to leave out NaN, and infinities that are not literals.
    bool masks;                // Whether a mask may hold -inf even so.
    double palette[PALETTE_SIZE];
    double scale;
} NumberSource;

// Draws the palette and the scale, with `dtype` in mind.
NumberSource numbers_new(uint64_t seed, const NumberVec *literals, bool finite, DType dtype);
void numbers_fill(NumberSource *source, Distribution distribution, Tensor *tensor);
// In the search's units.
int64_t numbers_work(const Tensor *tensor);
// A size and a sign for DATA_LEVEL, up to that of a byte.
double numbers_level(NumberSource *source);
// Makes up to 32 elements as large as logits and activations get, which is 300.
void numbers_enlarge(NumberSource *source, Tensor *tensor);
// Sets one element, some, or all of them.
void numbers_scatter(NumberSource *source, double value, Tensor *tensor);
// Changes one element, or swaps two: a near miss for a clause that looks at only some.
void numbers_disturb(NumberSource *source, Tensor *tensor);
// With positions on an axis of `size`, counted from either end.
void numbers_fill_indices(NumberSource *source, int64_t size, Tensor *tensor);
