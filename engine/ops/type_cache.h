// Remembers the output types of defined ops, so that each kind of node is expanded once.
#pragma once

#include "ops/build.h"

typedef struct TypeCache TypeCache;

// A node of the same op, parameters and input types; NULL if there is none. Only the `type` of its
// outputs may be read.
const Node *type_cache_find(const TypeCache *cache, const Node *node);
void type_cache_add(TypeCache *cache, const Node *node, ValueList results);
