// What a runtime can run, as its `accept` items say.
#pragma once

#include "language/interpret.h"
#include "language/library.h"

// A rewrite without --runtime protects the kernels of this one.
#define DEFAULT_RUNTIME "onnxruntime"

typedef struct RuntimeSpec {
    const char *name;
    bool is_target; // --runtime has named it, so a result may hold only what it accepts.
    RuleVec items;
    Table by_op, by_name; // The cases that have been looked up.
} RuntimeSpec;

// NULL if the library has no item of that name.
RuntimeSpec *runtime_new(Arena *arena, const Library *library, const char *name, bool is_target);
NameList runtime_names(Arena *arena, const Library *library);
// Lets a model be written with each op of another domain that a target's items name.
void runtime_allow_ops(RuntimeSpec *runtime, Model *model);

// Whether any item names the op, so that the runtime may accept some of its nodes.
bool runtime_has_op(RuntimeSpec *runtime, const Op *op);
// Whether the runtime accepts what a file of the model would hold for a node or a draft. The nodes
// of its subgraphs are not asked about. If not, the builder's error says why.
bool runtime_accepts(RuntimeSpec *runtime, Builder *builder, const Model *model, const Node *node);

// ---- The same in detail, for a node that is taken to be written as it is

// From the worst.
typedef enum Fit {
    FIT_UNNAMED,   // No item names the op.
    FIT_REFUSED,   // A pattern or a `where` fails.
    FIT_UNDECIDED, // A `where` depends on what is not known before the model runs.
    FIT_LIMITED,   // Only `when` clauses do not hold.
    FIT_FULL,
} Fit;

// The part of an item that does not hold.
typedef struct Objection {
    const Rule *item;
    Span span;
    bool is_undecided;
    const char *reason; // NULL for a clause that is false.
} Objection;

// That of the item which comes closest.
typedef struct Judgement {
    Fit fit;
    VEC(Objection) objections;
} Judgement;

// Asks the items whose patterns have the node's op.
Judgement runtime_judge(RuntimeSpec *runtime, Builder *builder, Setting setting, const Node *node);
// Where those cannot tell, this asks the items that name the op as files do.
Judgement runtime_judge_fully(RuntimeSpec *runtime, Builder *builder, const Model *model, int opset,
                              const Node *node);
// The newest opset up to this one in which the runtime takes the standard domain as a whole, or
// this one if there is none.
int runtime_nearest_opset(RuntimeSpec *runtime, Builder *builder, int opset);
// "`dtype(x) == float32` is false (npu.rules:3)"
const char *objection_text(Arena *arena, Objection objection);
// "Add of float32[2], float32[]"
const char *node_use_text(Arena *arena, const Node *node);
