// The state of one run to a fixed point, as its parts share it.
//
// Every change goes through driver_replace or driver_sweep, which queue the nodes whose matches it
// may have changed. So when the queue is empty, nothing can fire anywhere.
#pragma once

#include "passes/fixed_point.h"

typedef struct NodeState {
    uint64_t hash;    // Under which it is in `expressions`.
    const char *stem; // Of the names of the nodes that replace it; NULL for its own name.
    bool queued;
    bool hashed;
    bool waits;   // For a later phase.
    bool resumed; // It is queued only for that, so the rules of earlier phases have been tried.
    bool stale;   // An input says more than when its types were inferred.
    bool tried;   // Every rule that may fire has been tried at it once.
    // Since its last visit, it or a node below it has changed: the nearest is `depth` steps down.
    // Only patterns that cover that node can match where they did not before.
    bool changed;
    uint8_t depth;
} NodeState;

typedef struct Driver {
    Model *model;
    const DriverOptions *options;
    Journal *journal;
    Arena arena;   // Lasts for the run.
    Arena scratch; // Lasts for one visit.
    Builder builder;
    Protector *protector;
    VEC(NodeState) states; // By node id.
    NodeVec urgent;        // A stack of new nodes, which go first.
    NodeVec queue;
    int queue_head;
    NodeVec dying;

    Table expressions, constants, sizes; // For merging.
    Node *unmerged;                      // Awaits merge_remember.
    int64_t size_budget;                 // Bytes that constants may still grow by.
    int64_t work_budget;                 // Bytes that folds may still compute.
    int names_made;
} Driver;

static inline NodeState *driver_state(Driver *driver, const Node *node) {
    while (driver->states.count <= node->id)
        PUSH(&driver->arena, driver->states, (NodeState){0});
    return &driver->states.items[node->id];
}

// fixed_point.c
void driver_open(Driver *driver, Model *model, const DriverOptions *options, Journal *journal,
                 Error *error);
void driver_close(Driver *driver);
// Applies a prepared match as the firing that driver_record has just begun. Returns the new nodes.
NodeVec driver_fire(Driver *driver, const Match *match, ValueList replacement);
void driver_name_new_nodes(Driver *driver, const Node *root, NodeVec added);

// prepare.c
bool node_draws(const Node *node);
// As match_prepare, with a budget of nodes for the search for cycles, which it draws on.
Refusal prepare_within(Builder *builder, const Match *match, bool for_file, int64_t *search_budget,
                       ValueList *replacement);

// worklist.c
void driver_note_change(Driver *driver, const Node *node, int depth);
void driver_enqueue(Driver *driver, Node *node);
void driver_enqueue_new(Driver *driver, Node *node);
void driver_enqueue_users(Driver *driver, const Value *value, int depth, bool stale);
// NULL at the fixed point.
Node *driver_next(Driver *driver);
void driver_replace(Driver *driver, Value *old, Value *replacement);
// Removes a node that nothing uses, as part of the current firing.
void driver_remove(Driver *driver, Node *node);
// Notes that a value has lost a reader.
void driver_released(Driver *driver, Value *value);
// Removes what has become dead, as firings of its own.
void driver_sweep(Driver *driver);

// record.c: the journal and the trace together.
void driver_record(Driver *driver, const char *name, const Rule *rule);
void driver_record_node(Driver *driver, const Node *node, bool made);
void driver_record_value(Driver *driver, const Value *old, const Value *replacement);

// refine.c
// Infers the node's types again. Fails if that shows it to be invalid.
Status refine_types(Driver *driver, Node *node);
// Keeps in a node's result what a type that is known to be the same says better.
void refine_with(Value *value, Type same);

// fold.c and merge.c. Each returns whether it removed the node.
bool fold_shapes(Driver *driver, Node *node);
bool fold_constants(Driver *driver, Node *node);
bool merge_node(Driver *driver, Node *node);
// As fold_constants, for a node that cannot stay: it may be a dequantiser, and the file may grow.
bool fold_regardless(Driver *driver, Node *node);
// Sets the budgets.
void fold_start(Driver *driver);
// Returns the first constant with the same contents, which has taken over the uses.
Value *merge_constant(Driver *driver, Value *constant);
// As tensor_identical, but it leaves no weights in memory.
bool merge_is_identical(const Model *model, const Tensor *a, const Tensor *b);
// Offers the node that merge_node last left to later ones, unless a rule has removed it since.
void merge_remember(Driver *driver);
void merge_forget(Driver *driver, const Node *node);

// layout.c: moves Transposes through whole regions. The plan lists nodes, which must be moved in
// that order and before anything else changes.
NodeVec layout_plan(Driver *driver);
void layout_move(Driver *driver, Node *node, MatchVisitor visitor);

// tie.c: stores a matrix once that the model has both as a table and as the weights of a product.
void tie_weights(Driver *driver);
