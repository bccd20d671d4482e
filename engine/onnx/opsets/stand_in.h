// Other ways to compute a node that an opset cannot hold.
#pragma once

#include "ops/build.h"

// Drafts over the node's inputs that compute its outputs: its expansion, or for a primitive, older
// ops that do the same. Fails if there are none.
Status stand_in(Builder *builder, const Node *node, ValueList *results);

enum { MAX_EXPANSION_DEPTH = 64 };

// Appends what a file of the model would hold for a node or a draft: itself, or drafts. Fails if it
// cannot be written.
Status nodes_as_written(Builder *builder, const Model *model, const Node *node, NodeVec *nodes);
