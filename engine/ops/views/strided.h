// Copying between strided layouts: the inner loop of every op that only moves elements.
#pragma once

#include <stddef.h>
#include <stdint.h>

// The strides of a row-major array, in elements.
void strided_dense(int rank, const int64_t *dims, int64_t *strides);
// Copies a box of `dims` elements of `size` bytes. Strides count elements, and those of `from` may
// be 0 or negative. The two sides must not overlap.
void strided_copy(size_t size, int rank, const int64_t *dims, void *to, const int64_t *to_strides,
                  const void *from, const int64_t *from_strides);
// The same, into a row-major array.
void strided_gather(size_t size, int rank, const int64_t *dims, void *to, const void *from,
                    const int64_t *from_strides);

// Steps a row-major position, and an offset with it. After the last position both are as at first.
static inline void strided_advance(int rank, const int64_t *dims, const int64_t *strides,
                                   int64_t *position, int64_t *offset) {
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (++position[axis] < dims[axis]) {
            *offset += strides[axis];
            return;
        }
        *offset -= strides[axis] * (dims[axis] - 1);
        position[axis] = 0;
    }
}
