// Refuting a formula about indices by lemmas on demand.
//
// At first the solver knows only linear arithmetic: every call and every "for all" is an unknown.
// Each time it finds a solution, the solution is read as a model (model.c), and lemmas are added
// that the model breaks or says nothing about. This ends when there is no solution, which is the
// proof, or when no lemma is left to add. Every lemma is true whatever the unknowns are, so the
// order in which they are tried can only decide whether a proof is found.
//
// A proof for any rank asks some hundreds of these questions, and most of them are small. Z3 takes
// milliseconds to start on each, which is why they have a solver of their own. The tests have Z3
// confirm its answers.
#include <limits.h>

#include "base/checked.h"
#include "prove/indices/internal.h"
#include "prove/terms/axes.h"

enum { TAG_LEMMA = -2, AGREEMENT_WORK = 40000 };

enum { NONE = -1 };

// When a round has found no lemma that is sure to matter, it takes these steps until one gives
// some. Each number is the last generation of terms that the step looks at, so the steps work
// outwards from the goal.
static const struct Step {
    int instances, functions, products, positions[POSITION_STAGES];
} STEPS[] = {
    {1, 0, 0, {NONE, NONE, NONE, NONE}}, {2, 0, 0, {NONE, 1, NONE, NONE}},
    {2, 1, 1, {NONE, 1, NONE, 0}},       {2, 1, 1, {NONE, 1, 0, 0}},
    {3, 1, 2, {NONE, 1, 1, 1}},          {3, 2, 2, {NONE, 2, 2, 1}},
    {5, 3, 6, {NONE, 3, 2, 3}},
};

static const struct {
    int max_generation, steps;
} EFFORTS[] = {
    [EFFORT_LEAST] = {3, 2}, [EFFORT_LOW] = {2, 2}, [EFFORT_FULL] = {5, COUNT_OF(STEPS)}};

bool is_first_time(Refutation *r, const Term *term, int tag) {
    if (term_map_get(&r->stated, term, tag))
        return false;
    term_map_put(&r->stated, term, tag, term);
    return true;
}

bool state_lemma(Refutation *r, const Term *fact, int generation) {
    if (fact == r->terms->yes || !is_first_time(r, fact, TAG_LEMMA))
        return false;
    PUSH(r->arena, r->lemmas, (Lemma){fact, NULL, generation});
    return true;
}

bool state_if_needed(Refutation *r, const Term *fact, int generation) {
    Wide holds;
    return !(model_value(r, fact, &holds) && holds) && state_lemma(r, fact, generation);
}

static void assert_lemmas(Refutation *r) {
    sat_restart(&r->sat);
    for (; r->asserted < r->lemmas.count; r->asserted++) {
        Lemma lemma = r->lemmas.items[r->asserted];
        r->generation = lemma.generation;
        Literal clause[] = {encode_truth(r, lemma.fact),
                            lemma.all ? lemma.all->code ^ 1 : LITERAL_FALSE};
        sat_clause(&r->sat, 2, clause);
        if (lemma.all)
            PUSH(r->arena, lemma.all->instances, lemma.fact);
        else
            PUSH(r->arena, r->roots, lemma.fact);
    }
}

// ---- Equal arguments give equal results

// A lemma about two functions makes the solver look for a place where they differ, and most do. So
// until the last step, a separate question first finds out whether the assumption makes them agree.
bool may_agree(Refutation *r, const Term *f, const Term *g) {
    Terms *terms = r->terms;
    const Term *agree = axes_agree(terms, f, g);
    if (agree == terms->yes || r->step == COUNT_OF(STEPS) - 1)
        return true;
    if (r->effort == EFFORT_LEAST || model_breaks(r, agree))
        return false;
    const Term *known = term_map_get(&terms->agreements, r->assumed, agree->id);
    if (!known) {
        int64_t limit = min_i64(terms->work + AGREEMENT_WORK, r->limit);
        known = term_bool(terms, indices_refute(terms, r->assumed, term_not(terms, agree),
                                                EFFORT_LEAST, limit, NULL));
        if (terms->work <= r->limit)
            term_map_put(&terms->agreements, r->assumed, agree->id, known);
    }
    return known == terms->yes;
}

// Arguments that are functions are equal if they agree everywhere. The model cannot show that, so
// such a lemma is stated only if `of_functions`.
static void add_congruence(Refutation *r, const TermEntry *a, const TermEntry *b,
                           bool of_functions) {
    Terms *terms = r->terms;
    const Term *const *first = a->term->args, *const *second = b->term->args;
    for (int i = 0; i < a->term->count; i++)
        if (first[i]->sort != second[i]->sort ||
            (first[i]->kind == TERM_FUNCTION) != (second[i]->kind == TERM_FUNCTION) ||
            !((of_functions && first[i]->kind == TERM_FUNCTION) ||
              model_equates(r, first[i], second[i])))
            return;
    for (int i = 0; i < a->term->count; i++)
        if (first[i]->kind == TERM_FUNCTION && !may_agree(r, first[i], second[i]))
            return;
    const Term *premise = terms->yes;
    for (int i = 0; i < a->term->count; i++)
        premise = term_and(terms, premise,
                           first[i]->kind == TERM_FUNCTION ? axes_agree(terms, first[i], second[i])
                                                           : term_same(terms, first[i], second[i]));
    state_lemma(r, term_implies(terms, premise, term_same(terms, a->term, b->term)),
                a->generation < b->generation ? a->generation : b->generation);
}

// Functions are compared only for a call of at most this generation.
static void add_congruences(Refutation *r, int max_generation) {
    for (const Function *f = r->functions.items; f < r->functions.items + r->functions.count; f++)
        for (int i = 1; i < f->calls.count; i++) {
            const TermEntry *a = f->calls.items[i];
            int before = r->lemmas.count;
            r->terms->work += i / 4;
            for (int j = 0; j < i && r->lemmas.count == before; j++) {
                const TermEntry *b = f->calls.items[j];
                // positions.c has a stronger lemma for two positions.
                bool of_functions =
                    (a->generation <= max_generation || b->generation <= max_generation) &&
                    !term_applies(a->term, SYMBOL_POSITION);
                if (!model_equates(r, a->term, b->term))
                    add_congruence(r, a, b, of_functions);
            }
        }
}

// ---- The rounds

static bool has_new_lemmas(const Refutation *r) {
    return r->lemmas.count > r->asserted;
}

static void add_all_instances(Refutation *r, int max_undetermined) {
    for (int i = 0; i < r->universals.count; i++)
        add_instances(r, r->universals.items[i], EFFORTS[r->effort].max_generation,
                      max_undetermined);
}

// Cheap and likely lemmas come first. False if there is none left.
static bool refine(Refutation *r) {
    model_read(r);
    r->step = NONE;
    add_congruences(r, NONE);
    add_position_lemmas(r, 0, INT_MAX);
    add_plain_product_lemmas(r);
    add_all_instances(r, 0);
    for (int i = 0; i < r->existentials.count && (r->round == 1 || !has_new_lemmas(r)); i++)
        add_witness(r, r->existentials.items[i]);
    for (int i = 0; !has_new_lemmas(r) && i < EFFORTS[r->effort].steps; i++) {
        r->step = i;
        add_congruences(r, STEPS[i].functions);
        add_product_lemmas(r, STEPS[i].products);
        add_position_pairs(r, STEPS[i].functions);
        for (int stage = 1; stage < POSITION_STAGES; stage++)
            add_position_lemmas(r, stage, STEPS[i].positions[stage]);
        add_all_instances(r, STEPS[i].instances);
    }
    return has_new_lemmas(r);
}

static const Term *all_asserted(Refutation *r) {
    const Term **facts = NEW_ARRAY(r->arena, const Term *, r->asserted);
    for (int i = 0; i < r->asserted; i++) {
        Lemma lemma = r->lemmas.items[i];
        facts[i] = lemma.all ? term_implies(r->terms, lemma.all->term, lemma.fact) : lemma.fact;
    }
    return term_all_of(r->terms, r->asserted, facts);
}

bool indices_refute(Terms *terms, const Term *assumed, const Term *negated_goal, IndexEffort effort,
                    int64_t limit, const Term **ground) {
    Arena *arena = &terms->scratch;
    ArenaMark mark = arena_mark(arena);
    Refutation r = {terms,
                    arena,
                    effort,
                    assumed,
                    limit,
                    .entries = {.arena = arena},
                    .stated = {.arena = arena}};
    sat_init(&r.sat, arena, &terms->work);
    r.has_products = negated_goal->traits & HAS_PRODUCT;
    r.has_positions = negated_goal->traits & HAS_POSITION;
    state_lemma(&r, negated_goal, 0);
    state_lemma(&r, assumed, 1);
    Truth truth;
    do {
        assert_lemmas(&r);
        truth = sat_solve(&r.sat, limit);
    } while (truth == TRUTH_YES && refine(&r));
    if (ground && truth == TRUTH_NO)
        *ground = all_asserted(&r);
    arena_rewind(arena, mark);
    return truth == TRUTH_NO;
}
