// An op that only moves elements is written once, over arrays of anything. The same code then moves
// a tensor's elements when the op runs, and a value's symbolic `elements` when it is inferred.
#pragma once

#include "ops/kernel.h"

typedef struct RawArray {
    int rank;
    const int64_t *dims;
    size_t size; // Of one element.
    char *data;
} RawArray;

// Fills a result that is not empty. STATUS_UNDECIDED if a parameter is not known.
typedef Status Mover(Builder *builder, const Node *node, const RawArray *operands, RawArray result);

static inline RawArray array_of_tensor(const Tensor *tensor) {
    return (RawArray){tensor->rank, tensor->dims, (size_t)dtype_size(tensor->dtype), tensor->data};
}

// The product of the dimensions [first, end) of an array that is not empty.
static inline int64_t array_span(RawArray array, int first, int end) {
    int64_t count = 1;
    for (int axis = first; axis < end; axis++)
        count *= array.dims[axis];
    return count;
}

// The `eval` of a mover.
Status move_tensors(Kernel *kernel, Mover *mover);
// For `infer`, once the result has its type: sets its `elements` if the operands' are known.
Status move_elements(Builder *builder, Node *node, Mover *mover);
// The contents of a small integer value, as an array of Dim. False if they are not known.
bool move_source(Builder *builder, const Value *value, RawArray *array);
// An array of Dim with a value's shape. False if its elements are not of the kind that is followed.
bool move_target(Builder *builder, const Value *value, RawArray *array);

// The same two, for an op that keeps its operand's elements in their order. They copy no data.
Status keep_tensor(Kernel *kernel);
void keep_elements(Builder *builder, Node *node);
