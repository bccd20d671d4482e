// Finds the values whose zeros can reach a divisor with their signs.
#pragma once

#include "ir/graph.h"

// All zeros but for the two arenas is an empty map.
typedef struct DivisorMap {
    Arena *arena;
    VEC(const Node *) divisions; // By value id; NULL where the value reaches none.
    VEC(const Value *) pending;
    Table visited; // The nodes whose inputs are marked.
} DivisorMap;

void divisor_map_add_node(DivisorMap *map, const Node *node);
void divisor_map_replace(DivisorMap *map, const Value *old, const Value *replacement);
// The division whose result could change sign if this node were simplified, or NULL.
const Node *divisor_map_depends_on(const DivisorMap *map, const Node *node);
