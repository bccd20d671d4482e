// Asking Z3 whether a formula can be true.
//
// Whatever Z3 is not told the meaning of, binders included, it takes for an unknown. So "cannot be
// true" is always right, while a model may be spurious and is only ever a hint for a replay.
#pragma once

#include "prove/solve/z3_api.h"
#include "prove/terms/term.h"

// Start one as (Solver){.terms = terms}.
typedef struct Solver {
    Terms *terms;
    Z3Api z3;
    Z3_context context; // Made for the first query.
    // Why Z3 could not be loaded or ran out of memory; else NULL. Unlike giving up, that depends on
    // the machine, so no verdict may rest on it.
    const char *failure;
    int64_t work;  // Its share of the terms' work.
    int64_t spent; // Z3's own count of its work.
} Solver;

// What one of Z3's units of work is in those of the terms.
enum { Z3_UNIT = 7 };

typedef struct Query {
    const Term *formula;
    bool opaque_arithmetic; // Sums, products, quotients and roots of floats are unknown functions.
    int64_t limit;          // Of Z3's work.
    // If it can be true, a constant for each of these variables, or NULL where there is none.
    int wanted_count;
    const Term *const *wanted;
    const Term **values;
} Query;

// TRUTH_MAYBE if Z3 gave up or has failed. Its work is added to that of the terms.
Truth solver_satisfiable(Solver *solver, const Query *query);
void solver_close(Solver *solver);

// ---- encode.c

typedef struct Encoder {
    const Z3Api *z3;
    Z3_context context;
    Terms *terms;
    bool opaque_arithmetic;
    TermMap encoded;
    // What it has met.
    bool has_function, has_nonlinear, has_float, has_word, has_integer, has_real;
} Encoder;

// NULL if Z3 refused a part.
Z3_ast encode_term(Encoder *encoder, const Term *term);

// ---- axioms.c

// What is known of the functions in a formula that Z3 takes for unknowns.
const Term *axioms_for(Terms *terms, const Term *formula);
