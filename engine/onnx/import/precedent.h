// Models repeat their layers. A node that is spelt like an earlier one, over operands of the same
// types, is not read and inferred again: it shares that node's parameters and result type.
#pragma once

#include "onnx/opsets/node_proto.h"

// Offers a node that has just been read, and whose inference added nothing to
// Builder.content_reads. Those that later nodes cannot safely follow are ignored.
void precedent_add(Table *precedents, const Reading *reading, const Node *node,
                   const NodeOrigin *origin);
// Appends the node that `reading` is about, and fills in its origin, if it has a precedent.
// Otherwise returns NULL.
Node *precedent_follow(const Table *precedents, const Reading *reading, Graph *graph,
                       NodeOrigin *origin);
