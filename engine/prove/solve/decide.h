// Deciding whether a goal follows from assumptions.
#pragma once

#include "prove/solve/algebra.h"
#include "prove/solve/solver.h"

typedef struct Decider {
    Terms *terms;
    Solver solver;
    Algebra algebra;
    TermMap answers; // By assumption, with the goal's id as the tag.
    int64_t limit;   // Once the terms' work passes this, nothing more is proved.
    int splits;      // How many conditions on indices the current case has been given.
    int depth;       // Of goals within binders.
    // For tests. Unless it is NULL, it gets each formula that indices_refute has found to be false.
    void (*audit)(struct Decider *decider, const Term *ground);
} Decider;

Decider decider_new(Terms *terms);
void decider_close(Decider *decider);

static inline bool decider_exhausted(const Decider *decider) {
    return decider->terms->work > decider->limit;
}

// True only if the goal holds wherever the assumption does. Reals may be taken to be defined
// wherever they are used, so that must be assumed or proved besides.
bool decide(Decider *decider, const Term *assumed, const Term *goal);
// The same for a goal about integers, with little effort.
bool decide_readily(Decider *decider, const Term *assumed, const Term *goal);

// And with full effort. Only what is assumed of integers is used.
bool decide_indices(Decider *decider, const Term *assumed, const Term *goal);

enum { MAX_DECISION_DEPTH = 6 };
// The variable for the position within the binder that is open at this depth, counting from 1.
const Term *decide_witness(const Decider *decider, int depth);
// Adds that the innermost witness is a position, and that what holds for all holds for it.
const Term *decide_at_witness(Decider *decider, const Term *assumed);

// Whether the assumption contradicts itself, as far as little effort shows.
bool decide_impossible(Decider *decider, const Term *assumed);

// ---- scalar.c

// The same, taking each TERM_APPLY and TERM_ALL for a variable.
bool decide_scalar(Decider *decider, const Term *assumed, const Term *goal);
// As much of that as needs no solver.
bool decide_plainly(Decider *decider, const Term *assumed, const Term *goal);
// One query of the solver: TRUTH_YES if the formula can be true.
Truth decide_satisfiable(Decider *decider, Query query);
// Remembers what `method` says, and asks it only once.
typedef bool DecisionMethod(Decider *decider, const Term *assumed, const Term *goal);
bool decide_once(Decider *decider, int method_number, DecisionMethod *method, const Term *assumed,
                 const Term *goal);
