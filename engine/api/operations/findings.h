// What the real matcher and driver make of one rule at every node of a model.
#pragma once

#include "api/operations/clauses.h"
#include "api/pipeline.h"

// Strings are copies, in the arena that was given.
typedef struct Finding {
    const char *node, *op;    // Where the pattern's root was tried.
    const char *stopped_node; // Where a miss stopped.
    const char *label;        // The case of a `for`; may be NULL.
    const char *reason;       // Why it missed, or why the driver refuses it; NULL if it fires.
    Span span;                // The part of the rule that a miss stopped at.
    const char *cause;        // Within that, if it is a clause; may be NULL.
    ValueLines values;        // The variables and terms that matter.
    NameList nodes;           // Those that a match covers.
    int progress;             // Of a miss.
} Finding;

typedef VEC(Finding) FindingVec;

typedef struct Findings {
    FindingVec matches; // The driver would apply these.
    FindingVec refused; // These match, but the driver would not apply them.
    FindingVec misses;  // The nearest first; one for each other node that has the root's op.
} Findings;

Findings findings_collect(Arena *arena, Model *model, const Rule *rule, const Pipeline *pipeline);
