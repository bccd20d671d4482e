// Advice on the rules that have been checked: a repair for one that is refuted, and the clauses
// that a proved one does not need. Nothing here can change a verdict, and all that it advises has
// been through the checker.
#pragma once

#include "checker/check.h"

typedef struct Advisor {
    const Library *library;
    const Source *sources; // The files that were compiled into it.
    int source_count;
    int effort;
    Verdict required;
} Advisor;

// Sets the result's `repair`, if one is found. `refuted` holds the counterexample.
void advise_repair(const Advisor *advisor, Arena *arena, const Subject *refuted,
                   CheckResult *result);
// Sets the result's `unneeded`.
void advise_on_clauses(const Advisor *advisor, Arena *arena, CheckResult *result);

// ---- Within the folder

// Checks one rule on this thread. `review` may be NULL.
Verdict advisor_check(const Advisor *advisor, const Rule *rule, CheckReview *review, void *context);
