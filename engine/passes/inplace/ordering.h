// An order of the main graph's nodes that stays valid as constraints are added.
#pragma once

#include "ir/graph.h"

// One node before another, by their indices.
typedef struct Edge {
    int before, after;
    int next_out, next_in; // Older edges of the same two nodes; -1 ends the lists.
} Edge;

typedef struct OrderedNode {
    Node *node;
    int position;
    int first_out, first_in;
    int mark;
} OrderedNode;

typedef struct Ordering {
    Arena *arena;
    VEC(OrderedNode) steps; // In the graph's first order.
    int *index_of;          // By node id.
    VEC(Edge) edges;        // The data's, then the constraints.
    int mark;
} Ordering;

typedef enum Ordered { ORDERED, ORDER_CYCLE, ORDER_TOO_FAR } Ordered;

Ordering ordering_new(Arena *arena, const Graph *graph);
// The index of the node of the main graph that is, or holds, this one.
int ordering_index(const Ordering *ordering, const Node *node);
// Makes one step come before another.
Ordered ordering_require(Ordering *ordering, Arena *scratch, int before, int after);
// Drops the edges beyond the first `count`.
void ordering_retract(Ordering *ordering, int count);
