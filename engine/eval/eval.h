// The reference evaluator: what every op computes.
#pragma once

#include "ops/kernel.h"

// Evaluates one node, a draft or not, given a tensor for each of its inputs. Results live in the
// builder's arena, and may share data with the inputs.
Status eval_node(Builder *builder, const Node *node, const Tensor *const *inputs,
                 const Tensor **outputs);

typedef struct EvalObserver {
    // Called for each value of the main graph. The tensor may be gone after the call.
    void (*computed)(void *context, const Value *value, const Tensor *tensor);
    void *context;
    int64_t *elements_left; // If not NULL, the run fails once its nodes have made more than this.
} EvalObserver;

// All zeros is the default.
typedef struct EvalOptions {
    int step;           // From 0. Random ops draw other numbers in each step.
    LoopBudget *budget; // NULL for a new one with the default limit.
    const EvalObserver *observer;
    DTypeSet wide; // What the model computes in these float types is computed in float64.
    const bool *stays_narrow; // By value id, the results that `wide` leaves out. May be NULL.
} EvalOptions;

// Runs a sorted graph, given a tensor for each of its inputs (NULL takes the input's default). A
// failure names the node and its op. `options` may be NULL.
Status eval_graph(Builder *builder, const Graph *graph, const Tensor *const *inputs,
                  const Tensor **outputs, const EvalOptions *options);
