// The inplace pass: gives nodes of the main graph the variants that no reader can tell from the
// copying form, and puts the nodes in an order that makes that so.
#pragma once

#include "matching/matcher.h"
#include "passes/journal.h"

// Why a variant is refused.
typedef enum Hazard {
    HAZARD_NONE,
    HAZARD_READ_ONLY, // The write would reach a constant or a weight.
    HAZARD_OUTPUT,    // It would change an output of the graph.
    HAZARD_REPEATS,   // Its target holds an element twice, or a Pad's border.
    HAZARD_OPERAND,   // Another operand of the same node overlaps its target.
    HAZARD_CYCLE,     // A reader of the old contents needs the new ones.
    HAZARD_ORDER,     // No refusal, but the ordering of readers before the writer.
    HAZARD_LIMIT,     // The analysis would take too long, or a size is not known.
    HAZARD_DISABLED,  // The priority is 0 or less.
    HAZARD_TAKEN,     // The node has another variant.
} Hazard;

typedef struct InplaceOptions {
    const Matcher *matcher; // Of `inplace` items.
    int64_t stop_after;     // As in DriverOptions.
    // Told of each variant that matches and is refused; may be NULL.
    void (*refused)(void *context, const Rule *rule, const Node *node, const char *reason);
    void *context;
    // For tests: a bit for each Hazard to overlook, and a seed for any legal order (0: the best).
    unsigned overlooked;
    uint64_t shuffle;
} InplaceOptions;

// The graph must be sorted. Afterwards only the order of its list is safe. Returns NULL, or a
// user's item whose clauses have used up their budget.
const Rule *inplace_model(Model *model, const InplaceOptions *options, Journal *journal);
