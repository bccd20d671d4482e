// The names that a model's values, outputs and nodes have in a file.
//
// A value keeps its name unless a value in the same or an enclosing graph has it too, and an output
// takes its port's. A name that is made up is used nowhere else in the model.
#pragma once

#include "ir/graph.h"

typedef struct Naming {
    Arena *arena;
    Table taken, taken_by_nodes, ports;
    const char **values; // By id; NULL until a name has to be made up.
} Naming;

typedef struct PortName {
    const char *name;
    bool needs_copy; // The value has another name, so an Identity must make this one.
} PortName;

Naming naming_new(Arena *arena, const Model *model);
const char *naming_value(Naming *naming, const Value *value);
const char *naming_fresh(Naming *naming, const char *stem);
// One for each output of the graph.
const PortName *naming_ports(Naming *naming, const Graph *graph);
// To be called once for each node that has a name. Runtimes refuse two alike in one graph.
const char *naming_node(Naming *naming, const Node *node);
// Whether the node is an Identity that only gives an output its name, where its operand cannot take
// that name. The writer would put such a node back.
bool naming_needs_node(const Node *node);
// How many outputs, of subgraphs too, need an Identity.
int naming_count_copies(const Model *model);
// Whether a constant is written in its own graph. Before IR version 4 a subgraph can have none.
bool naming_is_local(const Value *constant);
