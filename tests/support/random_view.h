// Seeded random view ops over tensors with known sizes.
#pragma once

#include "base/random.h"
#include "ops/build.h"

// A view of x, or of x and `other`, which it may concatenate. A Pad's border is -1. NULL if the
// draw makes no valid node.
Value *random_view(Builder *builder, Random *random, Value *x, Value *other);
