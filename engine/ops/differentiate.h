// The differentiator: what grad(y, x, g) means. It knows the primitives and no rule.
#pragma once

#include "ops/build.h"

// Builds the gradient for `x`, given the gradient `g` for `y`, through the drafts between them.
// It has x's type, and is zeros if y does not depend on x.
Status differentiate(Builder *builder, Value *y, Value *x, Value *g, Value **gradient);
