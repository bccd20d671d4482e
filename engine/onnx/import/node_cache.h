// A cache that speeds up loading, since models repeat their layers. If a node has the same op and
// attributes as an earlier one, and operands of the same types, it is not read and inferred again.
// It shares the earlier node's parameters and result type.
#pragma once

#include "onnx/opsets/node_proto.h"

// Offers a node that has just been read, and whose inference added nothing to
// Builder.content_reads. A node that cannot safely be reused is ignored.
void node_cache_add(Table *node_cache, const Reading *reading, const Node *node,
                    const NodeOrigin *origin);
// Appends the node that `reading` is about, and fills in its origin, if the cache has
// one like it. Otherwise returns NULL.
Node *node_cache_instantiate(const Table *node_cache, const Reading *reading, Graph *graph,
                             NodeOrigin *origin);
