// Deciding formulas about ranks, sizes and indices. They have integers, unknown functions and "for
// all", but no elements.
#pragma once

#include "prove/terms/term.h"

typedef enum IndexEffort {
    EFFORT_LEAST, // For the solver's own questions.
    EFFORT_LOW,   // For a question whose answer only serves to simplify.
    EFFORT_FULL,
} IndexEffort;

// True only if the formulas cannot both hold. It gives up once the terms' work passes the limit.
// Unless `ground` is NULL, it gets the formula that was refuted. That has all the lemmas which were
// used, so it is false even if its binders and functions are taken for unknowns.
bool indices_refute(Terms *terms, const Term *assumed, const Term *negated_goal, IndexEffort effort,
                    int64_t limit, const Term **ground);
