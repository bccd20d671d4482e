// The state of one pass of legalisation, as its parts share it.
#pragma once

#include "passes/driver.h"
#include "passes/legalize.h"

// A cost counts nodes, and then firings. So each step of a plan makes the rest cheaper.
#define NODE_COST (INT64_C(1) << 16)
#define UNSOLVED (INT64_C(1) << 60)

typedef struct Kind Kind;
typedef VEC(Kind *) KindVec;

// The ways that a search follows. It tries the last resorts and the refused ones only if it must.
typedef enum Scope { SCOPE_LIKELY, SCOPE_ALL, SCOPE_COUNT } Scope;

// One step that replaces a node.
typedef struct Way {
    const Rule *rule;    // NULL for the op's definition.
    int ordinal;         // Among the node's offers.
    const char *refusal; // Why it may not be taken, or NULL.
    bool is_whole;       // It has a replacement, and so `needs` says all that it needs.
    bool is_last_resort;
    bool folds_all; // Its nodes on constants are folded even if that makes the model larger.
    int64_t cost;   // Without that of its needs.
    KindVec needs;  // One for each new node that is not folded.
} Way;

// All the nodes that have one op, with the same parameters, over operands that look alike.
struct Kind {
    Node *node;            // Stands for them. It is a draft over placeholders, but for a root.
    const bool *is_read;   // For each output.
    bool flows_into_step;  // See protect/steps.h.
    const char *rejection; // Why the runtime does not accept it, or NULL.
    int64_t cost;          // Of the cheapest way to accepted nodes that is known.
    VEC(Way) ways;

    bool explored;
    int levels_solved; // For how many levels of search it has had a solution.
    int last_walk;
    int64_t refusals; // See reasons.c.
    bool is_dead[SCOPE_COUNT];
    // Of the latest search from a node of this kind.
    bool was_root, root_was_solved, was_cut_short;
};

typedef struct Legalizer {
    Driver driver;
    Legalization *task;
    Table kinds; // They live in the arena of the driver.
    Arena roots; // Holds the latest root of a search.
    Table notes; // Why a node was not folded or unrolled.
    int walks;
    int64_t unroll_budget; // Nodes that unrolling may still make.
    int64_t fuel;          // Firings left for the model's node that is being lowered.
    bool vetoed;
} Legalizer;

// ---- offers.c

// A replacement for a node, which lives until the visitor returns.
typedef struct Offer {
    int ordinal;
    const Rule *rule; // NULL for the op's definition.
    const Match *match;
    ValueList replacement; // Empty if there is none; then there is a refusal.
    const char *refusal;
    bool is_loop_nest; // It is the definition of a primitive by its elements.
} Offer;

// True ends the visit. Only then may it have changed the model.
typedef bool OfferVisitor(Legalizer *legalizer, const Offer *offer, void *context);
void offers_visit(Legalizer *legalizer, const Kind *kind, OfferVisitor *visitor, void *context);
// Whether the node, a draft or not, is accepted as one node. If not, the builder's error says why.
bool is_accepted(Legalizer *legalizer, const Node *node);
// By how many bytes folding the node would make the model larger; 0 if that is no concern.
int64_t fold_growth(const Node *node);
// Whether inference has found all the elements of its result.
bool has_known_result(const Node *node);

// ---- search.c

// The ways of a node of the model, with their costs. It lives in `roots`.
Kind *search_from(Legalizer *legalizer, Node *node);
int64_t way_cost(const Way *way);
// Whether it is within the scope, and needs no kind that is dead there.
bool way_is_open(const Way *way, Scope scope);
// The kinds that may still matter to the root's cost, nearest first.
KindVec search_reach(Legalizer *legalizer, Kind *root, Scope scope);

// ---- reasons.c

// Why a root without a solution has none.
const char *reason_for(Legalizer *legalizer, Kind *root);

// ---- unroll.c

// Replaces a Loop or a Scan by copies of its body, which it appends to `added`. If that fails, the
// graph is as it was.
Status unroll(Legalizer *legalizer, Node *node, NodeVec *added);
