// Giving equal parts of a goal one spelling, so that algebra can see that they are equal.
#pragma once

#include "prove/solve/decide.h"

// A question whose answer is no costs most, so each of these asks more that may be.
typedef enum Reach {
    REACH_SHALLOW, // Totals are left as they are.
    REACH_DEEP,
    REACH_SETTLED, // It also asks whether a total has one item or none.
} Reach;

// Start one as (Canonicalizer){decider, reach}, and free its arena afterwards. All the terms
// that go through one canonicalizer share their spellings.
typedef struct Canonicalizer {
    Decider *decider;
    Reach reach;
    bool settles_conditions;
    const Term *outer_assumed; // And the depth, when it was first used.
    int outer_depth;
    Arena arena;
    TermMap done;
    VEC(struct Representative) spellings;
    bool is_reordering; // Within a sum of sums that has been turned inside out.
    int cuts;           // How many sums have been cut in two.
} Canonicalizer;

// A term that is equal to the given one wherever the assumption holds and its steps are defined.
const Term *canonical(Canonicalizer *c, const Term *assumed, const Term *term);

// A condition on indices that a part of the term depends on, outside its totals; or NULL.
const Term *index_condition(Terms *terms, const Term *term);

// ---- Between canonical.c and totals.c

// A part that has been met, and what it is spelt as.
typedef struct Representative {
    const Term *part, *spelt;
    const Term *assumed; // Where the two are known to be equal.
    int depth;           // Of the innermost total whose position it depends on.
} Representative;

void canonical_remember(Canonicalizer *c, const Term *assumed, const Term *part, const Term *spelt);
// A spelling that was derived in one branch of a choice need not hold in another.
bool canonical_may_reuse(const Canonicalizer *c, const Term *assumed, Representative earlier);
bool canonical_same_count(const Canonicalizer *c, const Term *assumed, const Term *a,
                          const Term *b);
// Of a SYMBOL_REDUCE.
const Term *canonical_total(Canonicalizer *c, const Term *assumed, const Term *whole);
