// Sums of fractions times products of terms, which may have negative powers.
//
// Monomials are interned, and a polynomial lists its own in the order in which they were first
// made, so equal polynomials are equal arrays.
#pragma once

#include "prove/terms/term.h"

typedef struct Fraction {
    int64_t top, bottom; // In lowest terms, with bottom > 0.
} Fraction;

typedef struct Factor {
    const Term *atom;
    int power; // Never 0.
} Factor;

typedef struct Monomial {
    int id, count;
    Factor factors[]; // By the atom's id.
} Monomial;

typedef struct Summand {
    Fraction coefficient; // Never 0.
    const Monomial *monomial;
} Summand;

typedef struct Poly {
    int count;
    const Summand *items;
} Poly;

typedef struct Ring {
    Terms *terms;
    Arena *arena;
    Table monomials;
    int monomial_count;
    // A coefficient overflowed or a polynomial grew too long, so the results since mean nothing.
    bool overflowed;
} Ring;

static inline Fraction fraction_of(int64_t whole) {
    return (Fraction){whole, 1};
}

Fraction fraction_inverse(Fraction a);
Fraction fraction_multiply(Ring *ring, Fraction a, Fraction b);

Poly poly_constant(Ring *ring, Fraction value);
Poly poly_atom(Ring *ring, const Term *atom, int power);
Poly poly_summand(Ring *ring, Fraction coefficient, const Monomial *monomial);
// a + factor * b
Poly poly_add(Ring *ring, Poly a, Poly b, Fraction factor);
Poly poly_multiply(Ring *ring, Poly a, Poly b);
Poly poly_scale(Ring *ring, Poly a, Fraction factor);
// For an exponent that is not negative.
Poly poly_power(Ring *ring, Poly a, int exponent);
// Splits a polynomial that is not 0 into a summand times the result, which has no common factor and
// begins with the coefficient 1.
Poly poly_factor(Ring *ring, Poly a, Summand *common);

// Replaces atom ^ period by `value`, after multiplying by the least power of that which leaves the
// atom no negative power.
Poly poly_eliminate(Ring *ring, Poly a, const Term *atom, int period, Poly value);
// As a real.
const Term *poly_term(Ring *ring, Poly a);
