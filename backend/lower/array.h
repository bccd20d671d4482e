// Views with a shape, and the operations on them that cost nothing.
#pragma once

#include "backend/machine/view.h"

typedef struct Array {
    View *view;
    int rank;
    const int64_t *dims;
} Array;

// The product of dims[from] to dims[to - 1].
int64_t dims_product(const int64_t *dims, int from, int to);

// Copies the dimensions.
Array array_of(Arena *arena, View *view, int rank, const int64_t *dims);
// The same shape but for one axis.
Array array_resized(Arena *arena, View *view, Array like, int axis, int64_t size);
Array array_transposed(Arena *arena, Array x, const int64_t *permutation);
// With one axis moved, and the others in their order.
Array array_axis_moved(Arena *arena, Array x, int from, int to);
Array array_sliced(Arena *arena, Array x, int axis, int64_t start, int64_t step, int64_t count);
Array array_reversed(Arena *arena, Array x, int axis);
Array array_broadcast(Arena *arena, Array x, int rank, const int64_t *dims);
Array array_joined(Arena *arena, int count, const Array *pieces, int axis);
// With a border of one element, repeated. A negative amount cuts.
Array array_padded(Arena *arena, Array x, int axis, int64_t before, int64_t after, View *fill);
