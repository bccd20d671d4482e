// The normal form of real terms, which settles most identities without a solver.
#pragma once

#include "prove/solve/polynomial.h"

typedef struct Algebra {
    Ring ring;
    TermMap known; // The polynomial of each term, and at tag 1 the normal form of each formula.
} Algebra;

// It keeps what it learns in the arena of the terms.
Algebra algebra_new(Terms *terms);
// A formula that agrees with the given one wherever every step of that is defined.
const Term *algebra_normalize(Algebra *algebra, const Term *formula);
// Whether two reals, or two words, are equal wherever every step of both is defined. False means
// only that algebra does not show it.
bool algebra_equal(Algebra *algebra, const Term *a, const Term *b);
