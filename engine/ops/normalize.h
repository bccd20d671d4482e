// What the `normalize` and `infer` hooks of many ops share: axes, broadcasting and windows.
//
// The functions on parameters return STATUS_UNDECIDED for an unknown rank, leave an absent or
// ATTR_INPUT parameter alone, and never write through a list's pointer.
#pragma once

#include "ops/build.h"

// A set of axes, as a bit for each.
typedef uint64_t AxisSet;

static inline bool axis_in(int64_t axis, AxisSet set) {
    return set >> axis & 1U;
}

// Of normalised axes.
AxisSet axis_set(int count, const int64_t *axes);

// Checks that an ATTR_INT is in [-rank, rank - 1], and makes it non-negative.
Status normalize_axis(Builder *builder, Attr *axis, int rank);
// The same for each entry of an ATTR_INTS, which must be distinct. They keep their order.
Status normalize_axes(Builder *builder, Attr *axes, int rank);
// The same, with all the axes for an absent or empty list, or none if `empty_means_none`.
Status normalize_reduced_axes(Builder *builder, Attr *axes, int rank, bool empty_means_none);

// The broadcast of two shapes, with a's dtype. It is unranked if either is.
Status broadcast_types(Builder *builder, Type a, Type b, Type *result);

// Fills in and checks the WINDOW_PARAMS parameters at `window`, for an operand of type `x`.
// `weights` is NULL for a pool. `pads` stays ATTR_NONE, and `auto_pad` stays, where they depend on
// a size that is not known, as does `kernel_shape`. For a `transposed` convolution, SAME_UPPER and
// SAME_LOWER are left to the caller.
Status normalize_window(Builder *builder, Attr *window, Type x, const Type *weights,
                        bool transposed);
