// Turning symbolic sizes in drafts into ops that compute them.
#pragma once

#include "ops/build.h"

// Replaces each of `values` by drafts with no OP_SIZES. A Reshape gets 0 and -1 where that is safe,
// and other sizes come from the Shape of the values `at_hand` or of the model's inputs, if there is
// a model. STATUS_UNDECIDED if none of those has a size that is needed.
Status sizes_materialize(Builder *builder, const Model *model, ValueList at_hand, ValueList values);

// A constant `shape` that, without allowzero, does what a Reshape's own does for all sizes.
bool sizes_fixed_target(Builder *builder, const Node *reshape, Attr *target);

// For a Shape, or a Gather from one, whose elements are followed: drafts that read the same sizes
// from the earliest ancestor that has them, so that equal readings merge. NULL if there is none.
Value *sizes_read_earlier(Builder *builder, const Node *node);
// Whether the node is a Reshape whose target sizes_materialize may write more plainly.
bool sizes_has_loose_target(const Node *node);
