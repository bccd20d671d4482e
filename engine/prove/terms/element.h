// What the primitives compute for one element, in exact or in real arithmetic.
#pragma once

#include "prove/terms/term.h"

typedef struct Element {
    const Term *value;
    // In real arithmetic, where every step to it is defined; in both, where ONNX does not leave it
    // open.
    const Term *defined;
} Element;

typedef struct Arithmetic {
    Terms *terms;
    bool real; // Floats are of SORT_REAL.
} Arithmetic;

// The numbers of the SYMBOL_OPAQUE functions.
enum {
    OPAQUE_SECOND_ORDER,
    OPAQUE_BEYOND_REALS, // Whether arithmetic on an infinity has a result.
    OPAQUE_TOTAL,        // A float sum or product of elements in a given order.
    OPAQUE_POWER_FITS,   // Whether an integer to the power of a float is in range.
    OPAQUE_QUOTIENT,     // What -1 stands for in a shape.
    OPAQUE_DIVIDES,
    OPAQUE_KEPT_COUNT, // Of the positions that pass a filter.
    OPAQUE_KEPT,
    OPAQUE_KEPT_BEFORE,
    OPAQUE_FIRST_POSITION, // Of a number in a list.
    OPAQUE_KERNEL_STEP,
    OPAQUE_LONG_AXIS, // Of an extent: one whose size is not 1, if there is any.
    OPAQUE_WRAPPED,   // An integer in a type that does not hold it.
    OPAQUE_AUTO_PAD,
    OPAQUE_PREFIX,   // The sum of the first items of a list.
    OPAQUE_OWNER,    // Which of the tensors that are joined has a position.
    OPAQUE_SQUEEZES, // See axes_squeezes.
};

static inline Sort element_sort(Arithmetic arithmetic, DType dtype) {
    return arithmetic.real && dtype_is_float(dtype) ? SORT_REAL : (Sort)dtype;
}

static inline Element element_of(Arithmetic arithmetic, const Term *value) {
    return (Element){value, arithmetic.terms->yes};
}

// In real arithmetic, NaN is an element that is not defined.
Element element_number(Arithmetic arithmetic, DType dtype, double value, bool single);
Element element_whole(Arithmetic arithmetic, DType dtype, int64_t value);

// An elementwise primitive other than a cast. `extra` is its parameter. The value is NULL if the
// op has no meaning here for these sorts.
Element element_apply(Arithmetic arithmetic, OpCode code, int64_t extra, int count,
                      const Element *operands);
Element element_binary(Arithmetic arithmetic, OpCode code, Element a, Element b);
Element element_where(Arithmetic arithmetic, const Term *condition, Element a, Element b);
// `held_in` is a type that is known to hold the operand's value.
Element element_cast(Arithmetic arithmetic, Element a, DType held_in, DType to, bool saturate);
// One step, the op `step`, within the kernel of the primitive `code`. In exact arithmetic the
// kernel may round as it likes, so this only ever equals that primitive's same step on the same
// operands.
Element element_of_kernel(Arithmetic arithmetic, OpCode code, OpCode step, int count,
                          const Element *operands);
// What the reduction `code` gives for these elements, in this order.
Element element_total(Arithmetic arithmetic, OpCode code, DType dtype, int count,
                      const Element *elements);

const Term *real_pi(Terms *terms);
const Term *real_is_whole(Terms *terms, const Term *a);
// A float with the other zero wherever a maximum or minimum within it chose between the two.
const Term *float_with_other_ties(Terms *terms, const Term *value);
