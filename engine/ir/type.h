// What is known of a value before the model runs.
#pragma once

#include "ir/dim.h"
#include "ir/tensor.h"

enum { RANK_UNKNOWN = -1 };

typedef struct SequenceType SequenceType;

typedef struct Type {
    DType dtype; // May be DTYPE_UNKNOWN.
    int rank;    // May be RANK_UNKNOWN, as it is for anything but a tensor.
    const Dim *dims;
    const SequenceType *sequence; // Not NULL for an ONNX sequence of tensors of `dtype`.
} Type;

struct SequenceType {
    int count; // -1 if unknown.
    const Type *items;
};

static inline Type type_unranked(DType dtype) {
    return (Type){.dtype = dtype, .rank = RANK_UNKNOWN};
}

// These copy the dimensions.
Type type_new(Arena *arena, DType dtype, int rank, const Dim *dims);
Type type_of_shape(Arena *arena, DType dtype, int rank, const int64_t *dims);
Type type_of_tensor(Arena *arena, const Tensor *tensor);
Type type_copy(Arena *arena, Type type);

// Whether the rank and every dimension are numbers; if so, fills `dims` unless it is NULL.
bool type_static_shape(Type type, int64_t *dims);
// The number of elements, or -1 if it is not a known number.
int64_t type_static_count(Type type);
// Whether the two say exactly the same.
bool type_same(Type a, Type b);
// Whether they give different numbers for the rank or for a size.
bool type_shapes_conflict(Type a, Type b);

// "float32[batch,3]"
void text_add_type(Text *text, Type type);
const char *type_string(Arena *arena, Type type);
