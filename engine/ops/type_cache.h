// Remembers the output types of defined ops, so that each kind of node is expanded once.
#pragma once

#include "ops/build.h"

typedef struct TypeCache TypeCache;

// The results of a node of the same op, parameters and input types; NULL if there is none. Only
// their `type` may be read.
const ValueList *type_cache_find(const TypeCache *cache, const Node *node);
void type_cache_add(TypeCache *cache, const Node *node, ValueList results);
// For a cache that holds something other than types: the place for this kind of node, at first
// NULL.
void **type_cache_slot(TypeCache *cache, const Node *node);
