// Lowering: from a graph to a program for the tiles.
#pragma once

#include "backend/machine/program.h"
#include "backend/run.h"

typedef struct Lowered {
    Program *program;
    const Tensor **outputs; // One for each of the graph's.
    Tensor **received;      // What each of the program's output streams fills. None has data yet.
    int64_t copies;
    bool specialized, needs_inputs;
    const Node *culprit; // After a failure, the node that could not be lowered; may be NULL.
} Lowered;

Status lower_graph(Builder *builder, const Graph *graph, const Tensor *const *inputs,
                   const RunOptions *options, Lowered *lowered);
