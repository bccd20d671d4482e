// Seeded random view ops.
#pragma once

#include "base/random.h"
#include "ops/build.h"

// `count` integers from `low` to `high`.
Attr random_ints(Builder *builder, Random *random, int count, int low, int high);
// A view of x, or of x and `other`, which it may concatenate. A Pad's border is -1. NULL if the
// draw makes no valid node.
Value *random_view(Builder *builder, Random *random, Value *x, Value *other);
