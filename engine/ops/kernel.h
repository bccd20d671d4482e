// What a primitive's kernel is given, and how one is called. Kernels know nothing of graphs: what
// they need from the evaluator, in engine/eval, reaches them as a Runtime.
#pragma once

#include "ops/build.h"
#include "ops/work.h"

// The most bytes that one evaluated tensor may take.
#define MAX_EVALUATED_BYTES (INT64_C(1) << 33)

typedef struct Runtime Runtime;
struct Runtime {
    // Room for a large result, or NULL if there is none. Without it, results go to the arena.
    void *(*allocate)(Runtime *runtime, size_t bytes);
    // Runs a subgraph of the kernel's node. Its outputs live in the builder's arena.
    Status (*run_subgraph)(Kernel *kernel, const Graph *graph, const Tensor *const *inputs,
                           const Tensor **outputs);
    LoopBudget *budget;
    uint64_t stream; // Seeds the next random draw.
};

// The node has been rebuilt over the actual tensors, so its parameters are all known and its types
// are all static.
struct Kernel {
    Builder *builder;
    const Node *node;
    const Tensor *const *operands; // Aligned.
    const Tensor **results;        // For `eval` to set, one for each output.
    Runtime *runtime;              // NULL only for a foldable node.
};

// Allocates a result, uninitialised, with the inferred type.
Status kernel_result(Kernel *kernel, int index, Tensor **result);
Status no_memory_for_tensor(Builder *builder);

// A node's random seeds come from a stream of its own, so they differ from node to node and from
// draw to draw, and runs repeat. `outer` is the number of the step in the main graph, and in a
// subgraph a seed that its owner draws for each run of it.
uint64_t stream_of_node(const Node *node, uint64_t outer);
uint64_t stream_next_seed(uint64_t *stream);

// Fails, with the reason, if the node has neither a kernel nor an expansion.
Status node_check_runs(Builder *builder, const Node *node);
// Runs a primitive, given a tensor for each of its inputs. Results may share data with those.
Status kernel_call(Builder *builder, Runtime *runtime, const Node *node,
                   const Tensor *const *inputs, const Tensor **results);
// One step of the expansion of any other node, with exactly one result for each of its outputs. It
// is built over `constants`, which this sets to one new draft for each input.
Status expand_over_tensors(Builder *builder, const Node *node, const Tensor *const *inputs,
                           Value **constants, ValueList *results);

// The contents of a constant or of a VALUE_FOLDABLE draft, which remembers them.
Status eval_constant(Builder *builder, Value *value, const Tensor **tensor);
