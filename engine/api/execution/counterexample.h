// Looking for inputs on which two models differ, beyond the few that a comparison draws.
#pragma once

#include "api/execution/comparison.h"

typedef struct ModelCounterexample {
    bool found;
    // If one was found, its only trial. Otherwise, if it has a trial, inputs on which both models
    // run.
    Reference reference;
    Comparison comparison;
    const char *failure; // Why the second model does not run on them; NULL if it does.
    int trials;          // On which both were run.
} ModelCounterexample;

// On plain inputs of several sizes. It fails only if the options give inputs that cannot be read.
RewriteStatus counterexample_search(Task *task, const char *path, Model *const models[2],
                                    ModelCounterexample *result);
// After that has found nothing, on inputs of the same shapes with extreme values.
void counterexample_search_extremes(Task *task, Model *const models[2],
                                    ModelCounterexample *result);
