// The inner loops of the elementwise primitives, shared by the evaluator and the simulator's tiles.
#pragma once

#include "ir/graph.h"

// Computes `count` results. Operand i advances by steps[i] elements, which is 0 or 1. `out` may be
// the same memory as an operand of the same element size.
typedef void ElementwiseLoop(int64_t count, void *out, const void *const *operands,
                             const int *steps);

// The loop for an OP_ELEMENTWISE primitive with these parameters and operand dtypes. For Max and
// Min it takes two operands.
ElementwiseLoop *elementwise_loop(const Op *op, const Attr *params, const DType *dtypes);
