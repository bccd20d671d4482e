// The protections. A verdict says that a rule is right in the arithmetic that it claims. These
// refuse the firings and folds that would still spoil a model in real floats, in its runtime, or
// for the next tool. They live in the driver, so that every rule has them without a guard of its
// own.
#pragma once

#include "matching/matcher.h"
#include "passes/runtime.h"

typedef enum Protection {
    PROTECT_SHAPES = 1 << 0,       // Declared shapes are only hints.
    PROTECT_OPEN_RESULTS = 1 << 1, // A node on whose result runtimes may disagree is left alone.
    PROTECT_CONSTANTS = 1 << 2,    // A new constant loses no number.
    PROTECT_STEPS = 1 << 3,        // Rounding does not change before a discontinuity.
    PROTECT_KERNELS = 1 << 4,      // A new node has a good kernel in the runtime.
    PROTECT_QUANTIZERS = 1 << 5,   // Each reader keeps its own quantise and dequantise pair.
    PROTECT_HINTS = 1 << 6,        // Nodes stay where and as their hints ask.
    PROTECT_ALL = (1 << 7) - 1,
} Protection;

// Applies a set of protections to one model, for as long as the model is being rewritten.
typedef struct Protector Protector;

// Applies all but the `unprotected`. Without a runtime, kernels do not matter.
Protector *protector_new(Arena *arena, Model *model, unsigned unprotected, RuntimeSpec *runtime);

// Each of these leaves the reason for a refusal in the builder's error.
// `replacement` is as match_prepare leaves it.
bool protector_allows_firing(Protector *protector, Builder *builder, const Match *match,
                             ValueList replacement);

// What a match does not show by itself. The first two concern a match on a draft.
typedef struct Circumstances {
    bool flows_into_step;
    bool lacks_constants; // Some are known only by their types, and are not judged.
    bool expands;         // The replacement is the op's definition, which says how the op rounds.
} Circumstances;

// The name of the protection that refuses the firing, or NULL.
const char *protector_objector(Protector *protector, Builder *builder, const Match *match,
                               ValueList replacement, Circumstances circumstances);
bool protector_flows_into_step(Protector *protector, Builder *builder, const Value *value);

// `results` are those of the node, all of whose inputs are constants.
bool protector_allows_fold(Protector *protector, Builder *builder, const Node *node,
                           const Tensor *const *results);
// For a built-in simplification that gives these drafts the place of a node: the veto of --runtime.
bool protector_allows_drafts(Protector *protector, Builder *builder, Node *node, ValueList drafts);
// For merging the node with an equal one, or replacing an If by its branch.
bool protector_allows_removal(Protector *protector, Builder *builder, const Node *node);

// The driver reports each change of the graph.
void protector_node_added(Protector *protector, Builder *builder, const Node *node);
void protector_value_replaced(Protector *protector, Builder *builder, const Value *old,
                              const Value *replacement);
