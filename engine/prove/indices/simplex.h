// Bounds on variables that are tied by linear equations.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

typedef __int128 Wide;
typedef VEC(int) IntVec;

// With these limits, no sum of a row overflows a Wide.
#define MAX_COEFFICIENT (INT64_C(1) << 30)
#define MAX_BOUND ((Wide)1 << 72)

typedef struct Multiple {
    int variable;
    int64_t coefficient;
} Multiple;

// Start one as (Simplex){.arena = arena, .work = counter}.
typedef struct Simplex {
    Arena *arena;
    int64_t *work;
    VEC(struct SimplexColumn) variables;
    VEC(struct SimplexRow) rows;
    VEC(struct SimplexChange) changes; // Of the bounds, in order.
    IntVec suspects;                   // Basic variables that may be out of their bounds.
    VEC(Multiple) merged;
    IntVec conflict; // The reasons of some bounds that contradict each other.
    bool is_spoilt;  // By an overflow, for one. Then no later answer means anything.
} Simplex;

int simplex_variable(Simplex *simplex);
// A variable that always equals this sum.
int simplex_sum(Simplex *simplex, int count, const Multiple *sum);
// These two return false, and set `conflict`, if no fractions satisfy the bounds.
bool simplex_bound(Simplex *simplex, int variable, bool is_upper, Wide limit, int reason);
bool simplex_check(Simplex *simplex);
// Takes back bounds until `changes` has this many.
void simplex_undo(Simplex *simplex, int count);
// Rounded up.
Wide simplex_value(const Simplex *simplex, int index);
// A whole sum of variables whose value is not whole, to branch on; or -1 if there is none.
int simplex_fractional(Simplex *simplex);

Wide wide_floor_divide(Wide a, Wide b);
