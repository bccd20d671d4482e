// The gradient ops: `op` items whose result is grad(F(...), x, g), found by F.
#pragma once

#include "ops/build.h"

typedef struct GradientOps GradientOps;

// Of all the ops in the builder's table. It lives in the builder's arena, and keeps the builder.
GradientOps *gradient_ops_new(Builder *builder);
// A Backward's `shortcut`, with a GradientOps as its context: a node of the first gradient op that
// means exactly this gradient, the library's before others; NULL if there is none.
Value *gradient_ops_emit(void *gradient_ops, const Node *node, int operand, Value *g);
