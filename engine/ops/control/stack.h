// Cutting and joining whole tensors, for the kernels of loops and sequences. Results live in the
// builder's arena.
#pragma once

#include "ops/build.h"

// Positions [start, start + length) of an axis. Unless `keep_axis`, a length of 1 loses the axis.
Status stack_take(Builder *builder, const Tensor *x, int axis, int64_t start, int64_t length,
                  bool keep_axis, const Tensor **part);
// Joins one or more tensors along an axis, which may be negative: one of theirs, or a new one.
Status stack_join(Builder *builder, int count, const Tensor *const *parts, int64_t axis,
                  bool new_axis, const Tensor **joined);
