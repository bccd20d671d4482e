// Shorthands, in the manner of ops/build.h, for the views that expansions are made of.
#pragma once

#include "ops/build.h"

// Positions [start, end) of one axis.
Value *build_slice(Builder *builder, Value *x, int64_t axis, Dim start, Dim end);
Value *build_gather(Builder *builder, Value *x, Value *indices, int64_t axis);
// Joins along one of the parts' axes, or along a new one. It may overwrite `parts`.
Value *build_stack(Builder *builder, int count, Value **parts, int64_t axis, bool new_axis);
// A narrow float as float32, and anything else as it is.
Value *build_widened(Builder *builder, Value *x);
// What was computed from widened operands, rounded to their type.
Value *build_narrowed(Builder *builder, Value *x, DType to);
