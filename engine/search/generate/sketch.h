// A sketch: the plain description of an instance, from which its model can be built any number of
// times, with other contents if need be.
#pragma once

#include "matching/matcher.h"
#include "search/generate/plan.h"

// A leaf, or an output of a site.
typedef struct Ref {
    int leaf; // -1 for a site.
    int site; // -1 for a leaf; both are -1 for nothing.
    int output;
} Ref;

// A tensor that the pattern leaves open: a variable, an item of a run, a literal, or a parameter
// input.
typedef struct SketchLeaf {
    const char *name;       // As the rule spells it: "x", "xs[1]".
    const Pattern *pattern; // For a PATTERN_LITERAL, `written` is the number as written.
    double written;
    const Tensor *data; // Also for an input. One that is too large to hold has no elements.
    bool constant;
    bool fixed;         // The contents are part of the graph's structure, and not only a sample.
    bool read;          // The rule reads its elements as numbers.
    int64_t index_size; // If above 0, its elements are positions on an axis of about this size.
} SketchLeaf;

// A leaf of a user's model may have no pattern.
static inline bool leaf_is_literal(const SketchLeaf *leaf) {
    return leaf->pattern && leaf->pattern->kind == PATTERN_LITERAL;
}

// A call of the pattern.
typedef struct SketchSite {
    const Pattern *pattern;
    const Ref *operands;
    int operand_count;
    int output_count;  // As in a Call.
    Attr *params;      // None is a tensor.
    const Ref *inputs; // For each parameter, the tensor that gives it, if any.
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
    SYMBOLIC_IMAGE, // Those of the first leaf, from its third on.
    SYMBOLIC_COUNT
} SymbolicSizes;

// What a graph is drawn for. All zeros is for any small graph, with hostile numbers.
typedef struct Aim {
    bool ordinary;   // It holds only such numbers as models do.
    bool image;      // Its first tensor is as large as an image.
    bool real_sizes; // It has sizes such as the plan's `real_sizes`.
} Aim;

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
    Aim aim;
    bool hollow;           // Some leaf has no elements, so only types can be judged.
    int64_t elements;      // In all its tensors.
    bool hides_read_roots; // A result of the pattern's that the pattern also reads is no output.
    bool shares;           // One tensor stands for two variables.
    bool keeps_twins;      // Otherwise a node that repeats another is that other, as after merging.
} Sketch;

typedef struct Leaf {
    const char *name;
    const Pattern *pattern;
    double written;
    const Tensor *data;
    Value *value; // An input or a constant of the model.
} Leaf;

// A model that has the form of a rule's pattern.
typedef struct Instance {
    const Rule *rule;
    const RuleCase *rule_case;
    Model *model;     // Its graph's first outputs are the pattern's.
    Builder *builder; // For drafts over the model. Its arena is released with the instance.
    Leaf *leaves;     // As in the sketch.
    int leaf_count;
    Node **nodes; // For each site. Calls that are alike may have the same one.
    int site_count;
    Node *root;           // Where to run the matcher.
    const Sketch *sketch; // What it was built from.
} Instance;

// The name of the `index`th leaf. `item` is its place in a run, or -1.
const char *leaf_name(Arena *arena, const RuleCase *rule_case, const Pattern *pattern, int index,
                      int item);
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
