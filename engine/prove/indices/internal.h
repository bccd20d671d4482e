// The state of one call of indices_refute.
#pragma once

#include "prove/indices/indices.h"
#include "prove/indices/sat.h"

// What the solver keeps for a term.
typedef struct TermEntry {
    Wide value; // In the model, if `is_known`, as of `stamp`.
    const Term *term;
    int code; // A truth's literal, or an integer's variable of the simplex. -1 if it has none.
    int generation; // How many lemmas lie between it and the goal.
    int round;      // The last in which the model depended on it.
    int stamp;
    bool is_encoded, is_known;
    TermVec instances;               // Of a TERM_ALL.
    const struct Triggers *triggers; // Of a TERM_ALL.
} TermEntry;

typedef VEC(TermEntry *) TermEntryVec;

// A function with the calls of it that the model depends on.
typedef struct Function {
    const Term *model;
    TermEntryVec calls;
} Function;

typedef struct Lemma {
    const Term *fact;
    TermEntry *all; // If it is not NULL, the fact is an instance of this.
    int generation;
} Lemma;

typedef struct Refutation {
    Terms *terms;
    Arena *arena;
    IndexEffort effort;
    const Term *assumed;
    int64_t limit;
    int step;                         // Of the current round: see refute.c.
    bool has_products, has_positions; // Whether the goal does.
    Sat sat;
    TermMap entries, stated;
    TermVec roots;     // All that is asserted, but for the instances.
    VEC(Lemma) lemmas; // In order. Those from `asserted` on are waiting for the next round.
    int asserted;
    int generation;   // Of the terms that are being encoded.
    int round, stamp; // `stamp` counts the rounds and the values tried for a bound variable.
    int round_stamp;
    Wide bound_value;
    VEC(Function) functions;
    TermEntryVec universals;   // The true TERM_ALLs that the model depends on.
    TermEntryVec existentials; // And the false ones.
} Refutation;

// ---- encode.c

TermEntry *entry_of(Refutation *r, const Term *term);
Literal encode_truth(Refutation *r, const Term *truth);
// Whether the encoding takes it for an unknown function of its arguments.
bool is_uninterpreted(const Term *term);

// ---- model.c

// Stands for the bound variable of a TERM_ALL whose body is being evaluated.
const Term *model_variable(Terms *terms);
// Finds the calls and the TERM_ALLs that the solution depends on.
void model_read(Refutation *r);
// False if the model does not determine it. A truth is 0 or 1.
bool model_value(Refutation *r, const Term *term, Wide *value);
bool model_equates(Refutation *r, const Term *a, const Term *b);
// NULL if the model depends on no call of the same function.
const Function *model_function(const Refutation *r, const Term *call);

// ---- refute.c

// Adds a fact that is true whatever the unknowns are. Returns false if it has been added before.
bool state_lemma(Refutation *r, const Term *fact, int generation);
// The same, unless the model is known to satisfy it.
bool state_if_needed(Refutation *r, const Term *fact, int generation);
// Whether a lemma that needs two functions to be the same is worth stating.
bool may_agree(Refutation *r, const Term *f, const Term *g);
// True the first time that it is asked of this term and tag.
bool is_first_time(Refutation *r, const Term *term, int tag);

// ---- instances.c

// Whether the model is known to make a truth false.
bool model_breaks(Refutation *r, const Term *truth);
// Unless the model has one already.
void add_witness(Refutation *r, TermEntry *all);
// Those that the model breaks; and up to a generation, those that it does not determine.
void add_instances(Refutation *r, TermEntry *all, int max_generation, int max_undetermined);

// ---- products.c

// Those that bring in no new product.
void add_plain_product_lemmas(Refutation *r);
void add_product_lemmas(Refutation *r, int max_generation);

// ---- positions.c

enum { POSITION_STAGES = 4 };
// The facts about the symbols of axes.h. Those of later stages are more expensive.
void add_position_lemmas(Refutation *r, int stage, int max_generation);
void add_position_pairs(Refutation *r, int max_generation);
