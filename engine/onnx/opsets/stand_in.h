// Other ways to compute a node that an opset cannot hold.
#pragma once

#include "ops/build.h"

// Drafts over the node's inputs that compute its outputs: its expansion, or for a primitive, older
// ops that do the same. Fails if there are none.
Status stand_in(Builder *builder, const Node *node, ValueList *results);
