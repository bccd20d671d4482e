// Conversion between element types, as Cast does it.
#pragma once

#include "ops/elementwise/loops.h"
#include "ops/kernel.h"

// How many elements a kernel converts at a time, on its stack.
enum { CAST_CHUNK = 256 };

// A number in the widest type of its kind: see dtype_widest.
typedef union WideChunk {
    double floats[CAST_CHUNK];
    int64_t ints[CAST_CHUNK];
    uint64_t naturals[CAST_CHUNK];
} WideChunk;

// float64, uint64 or int64, whichever holds every value of the type.
static inline DType dtype_widest(DType dtype) {
    if (dtype_is_float(dtype))
        return DTYPE_FLOAT64;
    return dtype == DTYPE_UINT64 ? DTYPE_UINT64 : DTYPE_INT64;
}

static inline const void *element_at(const void *data, DType dtype, int64_t index) {
    return (const char *)data + index * dtype_size(dtype);
}

static inline void *element_slot(void *data, DType dtype, int64_t index) {
    return (char *)data + index * dtype_size(dtype);
}

// Rounds once. Out of range, a float saturates an integer, with NaN as 0, and an integer wraps.
// `in` advances by `step` elements, which is 0 or 1.
void cast_elements(int64_t count, DType to, void *out, DType from, const void *in, int step);
ElementwiseLoop *cast_loop(DType from, DType to, bool saturate);

// Room for a kernel's intermediate results, in the builder's arena and not initialised.
Status kernel_scratch(Kernel *kernel, DType dtype, int64_t rows, int64_t columns, void **data);
// An operand's data in another type; no copy is made if it has that type.
Status kernel_operand_as(Kernel *kernel, int index, DType dtype, const void **data);
