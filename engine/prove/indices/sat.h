// Clauses over truths, some of which say that an integer is at most a number.
#pragma once

#include "ir/dim.h"
#include "prove/indices/simplex.h"

// Twice a variable, plus one if it is negated.
typedef int Literal;
enum { LITERAL_TRUE, LITERAL_FALSE };

typedef struct Sat {
    Arena *arena;
    int64_t *work;
    Simplex simplex;
    VEC(struct SatVariable) variables;
    VEC(IntVec) comparisons; // For each integer, the variables that compare it.
    IntVec clauses;          // Each is its length and then its literals.
    IntVec trail;            // The true literals, in order.
    VEC(struct SatLevel) levels;
    IntVec learnt;
    int propagated, bounded; // How much of the trail the clauses and the simplex have seen.
    int first, last, next;   // Of the queue of decisions. All after `next` are assigned.
    int low_rank, high_rank;
    int branches;
    bool is_contradictory;
} Sat;

void sat_init(Sat *sat, Arena *arena, int64_t *work);
// These three need a solver with no decisions: a new one, or one after sat_restart.
// A gate is a truth that clauses will determine from others.
Literal sat_truth(Sat *sat, bool is_gate);
Literal sat_at_most(Sat *sat, int integer, Wide limit);
void sat_clause(Sat *sat, int count, const Literal *literals);
// TRUTH_MAYBE if the work passes the limit first.
Truth sat_solve(Sat *sat, int64_t limit);
// In the solution that has been found.
bool sat_holds(const Sat *sat, Literal literal);
void sat_restart(Sat *sat);
