// Integers that may depend on sizes known only at run time, such as `batch * 4`.
//
// A symbolic Dim is a polynomial over atoms. An atom stands for an integer that is at least 0, and
// may well be 0. Polynomials are interned, so equal ones are one pointer.
#pragma once

#include "base/hash.h"
#include "base/text.h"

typedef struct Polynomial Polynomial;

typedef struct Dim {
    int64_t value;              // The constant term.
    const Polynomial *symbolic; // The other terms; NULL for a plain number.
} Dim;

typedef struct DimTable {
    Arena *arena;
    Table atoms, interned;
    int atom_count;
} DimTable;

typedef enum Truth { TRUTH_NO, TRUTH_YES, TRUTH_MAYBE } Truth;

static inline Dim dim_of(int64_t value) {
    return (Dim){value, NULL};
}

static inline bool dim_known(Dim dim) {
    return dim.symbolic == NULL;
}

static inline bool dim_is(Dim dim, int64_t value) {
    return dim_known(dim) && dim.value == value;
}

// Equal whatever the atoms turn out to be.
static inline bool dim_same(Dim a, Dim b) {
    return a.value == b.value && a.symbolic == b.symbolic;
}

static inline uint64_t dim_hash(uint64_t hash, Dim dim) {
    return hash_mix(hash_mix(hash, (uint64_t)dim.value), (uintptr_t)dim.symbolic);
}

DimTable dim_table(Arena *arena);
Dim dim_named(DimTable *table, const char *name);
// A size about which nothing is known, equal only to itself.
Dim dim_fresh(DimTable *table);
// A size that a function, named by a string literal, gives for two integers: nothing is known of it
// but that equal arguments give the same Dim.
Dim dim_function(DimTable *table, const char *function, Dim a, Dim b);
// The name, if the Dim is exactly one named atom; else NULL.
const char *dim_name(Dim dim);
// Whether it involves a dim_fresh or a dim_function.
bool dim_is_vague(Dim dim);
// Records that the model fails wherever the named size is 0. Only dim_is_never_zero makes use of
// it.
void dim_rule_out_zero(DimTable *table, const char *name);
bool dim_is_never_zero(Dim dim);

// Each returns false if a coefficient overflows or the polynomial grows too long.
bool dim_add(DimTable *table, Dim a, Dim b, Dim *sum);
bool dim_sub(DimTable *table, Dim a, Dim b, Dim *difference);
bool dim_mul(DimTable *table, Dim a, Dim b, Dim *product);
bool dim_product(DimTable *table, int count, const Dim *dims, Dim *product);
// True if a = b * quotient for all values of the atoms. A symbolic b must be a single term.
bool dim_divide_exactly(DimTable *table, Dim a, Dim b, Dim *quotient);

Truth dim_equal(Dim a, Dim b);
Truth dim_less(Dim a, Dim b);
// NumPy's broadcast of two sizes; false if they cannot agree.
bool dim_broadcast(DimTable *table, Dim a, Dim b, Dim *result);

// A symbolic Dim is its `value` plus its terms, each a coefficient times a product of atoms.
enum { MAX_TERM_ATOMS = 6 };
typedef struct DimTerm {
    int64_t coefficient;
    int atom_count;
    Dim atoms[MAX_TERM_ATOMS];
} DimTerm;

int dim_term_count(Dim dim);
DimTerm dim_term(Dim dim, int index);

void text_add_dim(Text *text, Dim dim);
