// Other ways to compute a node that an opset cannot hold.
#pragma once

#include "ops/build.h"

// Drafts over the node's inputs that compute its outputs: its expansion, or for a primitive, older
// ops that do the same. Fails if there are none.
Status stand_in(Builder *builder, const Node *node, ValueList *results);
// Replaces each OP_SIZES among those drafts by arithmetic on the shapes of the node's inputs.
Status stand_in_for_sizes(Builder *builder, const Node *node, ValueList *results);
