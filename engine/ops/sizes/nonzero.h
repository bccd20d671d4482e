// The sizes for which a model cannot run if they are 0.
#pragma once

#include "ops/build.h"

// A Reshape fails if it has to work out a -1 beside a size of 0, so most transformers refuse an
// empty batch. This finds such named sizes in the main graph's live nodes, and rules out 0 for them
// in the builder's table, which need not be the model's. Returns whether that told it anything new.
bool sizes_rule_out_zeros(Builder *builder, const Model *model);
