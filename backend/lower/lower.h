// Lowering: from a graph to a program for the tiles.
#pragma once

#include "backend/machine/program.h"
#include "backend/run.h"

typedef struct Lowered {
    Program *program;
    // For each output of the graph, a tensor whose data the program's output streams fill.
    const Tensor **outputs;
    int64_t copies;
    bool specialized;
} Lowered;

Status lower_graph(Builder *builder, const Graph *graph, const Tensor *const *inputs,
                   const RunOptions *options, Lowered *lowered);
