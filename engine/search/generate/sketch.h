// A sketch: the plain description of an instance, from which its model can be built any number of
// times, with other contents if need be.
#pragma once

#include "prove/instance.h"
#include "search/generate/plan.h"

// A leaf, or an output of a site.
typedef struct Ref {
    int leaf; // -1 for a site.
    int site; // -1 for a leaf; both are -1 for nothing.
    int output;
} Ref;

typedef struct SketchLeaf {
    const char *name;
    const Pattern *pattern;
    double written;
    const Tensor *data;
    bool constant, fixed;
    bool read;          // The rule reads its elements as numbers.
    int64_t index_size; // If above 0, its elements are positions on an axis of about this size.
} SketchLeaf;

typedef struct SketchSite {
    const Pattern *pattern;
    const Ref *operands;
    int operand_count;
    int output_count;  // As in a Call.
    Attr *params;      // All known.
    const Ref *inputs; // For each parameter, the tensor that gives it, if any.
    uint64_t sampled;
} SketchSite;

typedef struct SketchVariable {
    int slot;
    const Ref *refs;
    int count;
    bool list;
} SketchVariable;

// Which sizes of the inputs the model leaves to be known when it runs.
typedef enum SymbolicSizes {
    SYMBOLIC_NONE,
    SYMBOLIC_BY_SIZE,
    SYMBOLIC_FIRST_AXIS,
    SYMBOLIC_COUNT
} SymbolicSizes;

typedef struct Sketch {
    const Plan *plan;
    SketchLeaf *leaves;
    int leaf_count;
    SketchSite *sites;
    int site_count;
    const SketchVariable *variables; // Those that hold tensors.
    int variable_count;
    const Ref *outputs; // The pattern's, then values that only get another reader.
    int out_count, output_count;
    int root; // A site.
    SymbolicSizes symbolic;
    int64_t elements;      // In all its tensors.
    bool hides_read_roots; // A result of the pattern's that the pattern also reads is no output.
    bool keeps_twins;      // Otherwise a node that repeats another is that other, as after merging.
} Sketch;

// A deep copy.
Sketch *sketch_copy(Arena *arena, const Sketch *sketch);
// Also sets the other parameters that have the same variable.
void sketch_set_param(Sketch *sketch, int site, int param, Attr value);

// Builds the model, with all else in `arena`. NULL if the graph is not valid.
Instance *instance_new(Arena *arena, const OpTable *ops, const Sketch *sketch);
void instance_free(Instance *instance);
// Makes the graph's outputs these, and after them the values that only get another reader.
bool instance_set_outputs(Instance *instance, ValueList outs);
// The data of the leaves that are inputs, in the graph's order.
const Tensor **instance_inputs(Arena *arena, const Instance *instance);
