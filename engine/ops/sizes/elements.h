// Following the contents of small integer and bool tensors through elementwise ops, so that
// arithmetic on a Shape is known in terms of sizes.
#pragma once

#include "ops/build.h"

// Sets the `elements` of a typed elementwise node's result, if every one of them is known.
void infer_elementwise_elements(Builder *builder, Node *node);
// floor(a / b), for an `a` that is not negative and b > 0.
Dim dim_floor_divide(DimTable *table, Dim a, int64_t b);
