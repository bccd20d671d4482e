// Concrete data: dense and row-major. A tensor is never changed once it has been shared.
#pragma once

#include "base/status.h"
#include "base/text.h"
#include "ir/dtype.h"

enum { MAX_RANK = 32 };

typedef struct Tensor Tensor;
typedef struct TensorOrigin TensorOrigin; // The file layer's record of where a tensor was stored.

struct Tensor {
    DType dtype;
    int rank;
    const int64_t *dims;
    int64_t count; // Elements; for a sequence, tensors.
    // Data in a mapped file is read-only and may be misaligned: see tensor_aligned. It is NULL for
    // a type that only passes through.
    void *data;
    const Tensor *const *sequence; // Not NULL for an ONNX sequence, which has no dims or data.
    const TensorOrigin *origin;
};

// False if a dimension is negative or the product overflows.
bool shape_count(int rank, const int64_t *dims, int64_t *count);
// The data is not initialised. Fails with STATUS_UNSUPPORTED if it cannot be allocated.
Status tensor_new(Arena *arena, DType dtype, int rank, const int64_t *dims, Tensor **tensor,
                  Error *error);
Tensor *tensor_scalar_float(Arena *arena, DType dtype, double value);
Tensor *tensor_scalar_int(Arena *arena, DType dtype, int64_t value);
// int64, of rank 1.
Tensor *tensor_of_ints(Arena *arena, int count, const int64_t *values);
// A deep copy. NULL if it cannot be allocated.
Tensor *tensor_copy(Arena *arena, const Tensor *tensor);
// A tensor that lives as long as the arena's model: the tensor itself if it came from the model's
// file, or else a copy. Like arena_alloc, it does not fail.
const Tensor *tensor_keep(Arena *arena, const Tensor *tensor);
// The tensor itself if its elements can be read through typed pointers, or else tensor_copy.
const Tensor *tensor_aligned(Arena *arena, const Tensor *tensor);

static inline size_t tensor_bytes(const Tensor *tensor) {
    return ((size_t)tensor->count * (size_t)dtype_bits(tensor->dtype) + 7) / 8;
}

// One element of any type, at any alignment. Storing rounds to a float type, wraps an integer, and
// truncates a float to an integer, saturating, with NaN as 0. A uint64 travels as its bits.
// A packed type can only be read.
double tensor_float(const Tensor *tensor, int64_t index);
int64_t tensor_int(const Tensor *tensor, int64_t index);
void tensor_set_float(Tensor *tensor, int64_t index, double value);
void tensor_set_int(Tensor *tensor, int64_t index, int64_t value);

// Whether all elements have the same bits.
bool tensor_is_uniform(const Tensor *tensor);
bool tensor_same_shape(const Tensor *a, const Tensor *b);
// The same dtype, shape and bits.
bool tensor_identical(const Tensor *a, const Tensor *b);

// "[2,3]"
void text_add_shape(Text *text, int rank, const int64_t *dims);
void text_add_element(Text *text, const Tensor *tensor, int64_t index);
// "float32[2] {1, 2}", with "..." after `limit` elements.
void text_add_tensor(Text *text, const Tensor *tensor, int64_t limit);
