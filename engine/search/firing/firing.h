// Checking a rule where it is about to fire in a model, at that place's own types, sizes,
// parameters and constants. No search can try all that models hold, but this tries the one case
// that matters.
#pragma once

#include "matching/matcher.h"

typedef enum FiringVerdict { FIRING_PASSES, FIRING_FAILS, FIRING_UNCHECKED } FiringVerdict;

typedef struct FiringResult {
    FiringVerdict verdict;
    const char *detail;      // One line: what is wrong, or why it could not be checked.
    const char *explanation; // Indented lines that show the counterexample.
} FiringResult;

// Remembers the firings that it has seen, in one model. It and its results live in the arena.
typedef struct FiringChecker FiringChecker;

FiringChecker *firing_checker_new(Arena *arena);
// `replacement` is as match_prepare leaves it. If the rule is `proved`, only what a proof does not
// cover is checked.
FiringResult firing_check(FiringChecker *checker, const Builder *builder, const Match *match,
                          ValueList replacement, bool proved);
