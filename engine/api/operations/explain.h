// Where a rule matches a model as it is, why it does not elsewhere, and how often it fires among
// the other rules.
#pragma once

#include "api/operations/findings.h"
#include "api/task.h"

// What took a node of a match before the rule could fire there.
typedef struct Rival {
    const char *rule, *node;
    const char *match; // Its root.
} Rival;

typedef struct Explanation {
    Arena *arena;
    const Rule *rule;
    Model *model; // If it is set, so are the findings, even after a failure. The caller closes it.
    Findings findings;
    Findings afterwards; // What is new in the rewritten model, and the matches that are left.
    VEC(Rival) rivals;
    bool differentiated; // Whether the model has a backward graph.
    bool selected;       // By the options as they are.
    int64_t firings;     // In a whole rewrite with the rule enabled; -1 if that fails.
} Explanation;

RewriteStatus explain_rule(Task *task, const char *name, RewriteSource source,
                           Explanation *explanation);
void explain_add_json(Text *text, const Explanation *explanation);
