// The weights of a model whose user has named none.
#pragma once

#include "ops/build.h"

// The float initializers that are parameters, in the file's order. The others become constants
// again.
ValueVec trainable_weights(Builder *builder, Model *model);
