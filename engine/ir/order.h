// Walks over graphs and drafts. None of them recurses along edges.
#pragma once

#include "ir/graph.h"

// Appends the values from outside the node that its subgraphs read, with repeats.
void node_captures(const Node *node, Arena *arena, ValueVec *captures);
// Its inputs, which may include NULL, and its captures.
ValueList node_dependencies(const Node *node, Arena *arena);
// Puts the graph and its subgraphs in an order that can run. An order that can is left as it is.
Status graph_sort(Graph *graph, Error *error);
// Counts the nodes of subgraphs too.
int graph_count_nodes(const Graph *graph);
// Appends every node, each before those of its subgraphs.
void graph_collect_nodes(const Graph *graph, Arena *arena, NodeVec *nodes);
// Appends, once each and in an order that can run, the draft nodes that `values` depend on.
void draft_collect_nodes(ValueList values, Arena *arena, NodeVec *nodes);
// The same, going no further back than `inputs`, which may be drafts themselves.
void draft_collect_between(ValueList inputs, ValueList values, Arena *arena, NodeVec *nodes);
// Checks the invariants of ir/graph.h. For tests.
Status model_verify(const Model *model, Error *error);
