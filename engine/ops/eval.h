// The reference evaluator: what every op computes.
#pragma once

#include "ops/build.h"

// The most bytes that one evaluated tensor may take.
#define MAX_EVALUATED_BYTES (INT64_C(1) << 33)

typedef struct Frame Frame; // The values of a graph that is running.

// What a primitive's `eval` is given. The node has been rebuilt over the actual tensors, so its
// parameters are all known and its types are all static.
struct Kernel {
    Builder *builder;
    const Node *node;
    const Tensor *const *operands; // Aligned.
    const Tensor **results;        // For `eval` to set, one for each output.
    Frame *frame;                  // For running subgraphs.
};

// Allocates a result, uninitialised, with the inferred type.
Status kernel_result(Kernel *kernel, int index, Tensor **result);
// A seed for random numbers. It differs from node to node and from call to call, and runs repeat.
uint64_t kernel_draw(Kernel *kernel);
// For drawing the same numbers elsewhere. A node's seeds come from a stream of its own. `outer` is
// 0 in the main graph, and in a subgraph a seed that its owner draws for each run of it.
uint64_t eval_stream_of(const Node *node, uint64_t outer);
uint64_t eval_next_draw(uint64_t *stream);
// Runs a subgraph of the kernel's node. Its outputs live in the builder's arena.
Status kernel_run_subgraph(Kernel *kernel, const Graph *graph, const Tensor *const *inputs,
                           const Tensor **outputs);

// Evaluates one node, a draft or not, given a tensor for each of its inputs. Results live in the
// builder's arena, and may share data with the inputs.
Status eval_node(Builder *builder, const Node *node, const Tensor *const *inputs,
                 const Tensor **outputs);
// The contents of a constant or of a VALUE_FOLDABLE draft, which remembers them.
Status eval_constant(Builder *builder, Value *value, const Tensor **tensor);

typedef struct EvalObserver {
    // Called for each value of the main graph. The tensor may be gone after the call.
    void (*computed)(void *context, const Value *value, const Tensor *tensor);
    void *context;
} EvalObserver;

// Runs a sorted graph, given a tensor for each of its inputs (NULL takes the input's default). A
// failure names the node and its op. `observer` may be NULL.
Status eval_graph(Builder *builder, const Graph *graph, const Tensor *const *inputs,
                  const Tensor **outputs, const EvalObserver *observer);
