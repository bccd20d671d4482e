// Lemmas about the symbols of terms/axes.h: the number of elements of an extent, the row-major
// position of an index, and the coordinates of a position. An axis is *long* if its size is not 1.
//
//   stage 0   ranges
//   stage 1   empty extents, and positions that are equal or that undo coordinates
//   stage 2   extents with at most one long axis, and extents that differ only in unit axes
//   stage 3   taking off the last axis, which turns a position of a known rank into arithmetic
#include "prove/indices/internal.h"
#include "prove/terms/axes.h"
#include "prove/terms/element.h"

enum { TAG_STAGE = -10 };

static const Term *is_unit(Terms *terms, const Term *extent) {
    return term_same_as(terms, axes_each(terms, extent), 1);
}

static const Term *where_long(Terms *terms, const Term *extent, const Term *fact) {
    return axes_for_both(terms, extent, extent, term_or(terms, is_unit(terms, extent), fact));
}

static const Term *is_within(Terms *terms, const Term *extent, const Term *index) {
    return where_long(terms, extent,
                      term_within(terms, axes_each(terms, index), axes_each(terms, extent)));
}

// Unlike the constructors of axes.h, this does not simplify.
static const Term *position_term(Terms *terms, const Term *extent, const Term *index) {
    return term_apply(terms, SYMBOL_POSITION, 0, SORT_INTEGER, 2, (const Term *[]){extent, index});
}

// The coordinate that counts, which is 0 along a unit axis.
static const Term *own_coordinate(Terms *terms, const Term *position, const Term *axis) {
    return term_where(terms, term_same_as(terms, term_at(terms, position->args[0], axis), 1),
                      term_integer(terms, 0), term_at(terms, position->args[1], axis));
}

static const Term *is_valid(Terms *terms, const Term *coordinate) {
    return term_and(
        terms, term_within(terms, coordinate->args[1], axes_product(terms, coordinate->args[0])),
        term_at_most(terms, term_integer(terms, 0), coordinate->args[2]));
}

static const Term *range_fact(Terms *terms, const Term *call) {
    if (call->value == SYMBOL_PRODUCT)
        return term_at_most(terms, term_integer(terms, 0), call);
    if (call->value == SYMBOL_POSITION)
        return terms->yes;
    return term_implies(terms, is_valid(terms, call),
                        term_within(terms, call, term_at(terms, call->args[0], call->args[2])));
}

static const Term *all_positive(Terms *terms, const Term *extent) {
    return axes_for_all(terms, term_less(terms, term_integer(terms, 0), axes_each(terms, extent)));
}

// The converse of basic_fact for a product. It needs witnesses, so it is stated later.
static const Term *converse_fact(Terms *terms, const Term *product) {
    const Term *extent = product->args[0];
    return term_and(terms,
                    term_implies(terms, all_positive(terms, extent),
                                 term_less(terms, term_integer(terms, 0), product)),
                    term_implies(terms, axes_for_all(terms, is_unit(terms, extent)),
                                 term_same_as(terms, product, 1)));
}

static const Term *basic_fact(Terms *terms, const Term *call) {
    const Term *extent = call->args[0], *zero = term_integer(terms, 0);
    if (call->value == SYMBOL_PRODUCT)
        return term_and(
            terms, term_implies(terms, term_less(terms, zero, call), all_positive(terms, extent)),
            term_implies(terms, term_same_as(terms, call, 1),
                         axes_for_all(terms, is_unit(terms, extent))));
    if (call->value == SYMBOL_POSITION)
        return term_implies(terms, is_within(terms, extent, call->args[1]),
                            term_within(terms, call, axes_product(terms, extent)));
    const Term *at = call->args[1], *index = axes_index_at(terms, extent, at);
    const Term *again = axes_known_rank(extent) < 0 ? position_term(terms, extent, index)
                                                    : axes_horner(terms, extent, index);
    return term_implies(terms, term_within(terms, at, axes_product(terms, extent)),
                        term_same(terms, again, at));
}

// OPAQUE_LONG_AXIS is a long axis if there is any.
static const Term *single_axis_fact(Terms *terms, const Term *call) {
    const Term *extent = call->args[0], *zero = term_integer(terms, 0);
    const Term *axis = term_apply(terms, SYMBOL_OPAQUE, OPAQUE_LONG_AXIS, SORT_INTEGER, 1, &extent);
    const Term *size = term_at(terms, extent, axis);
    const Term *is_alone = where_long(terms, extent, term_same(terms, axes_axis(terms), axis));
    const Term *fact = call->value == SYMBOL_PRODUCT ? term_same(terms, call, size)
                       : call->value == SYMBOL_POSITION
                           ? term_same(terms, call, own_coordinate(terms, call, axis))
                           : term_implies(terms,
                                          term_and(terms, is_valid(terms, call),
                                                   term_same(terms, call->args[2], axis)),
                                          term_same(terms, call, call->args[1]));
    const Term *facts[] = {term_at_most(terms, zero, axis),
                           term_implies(terms, term_same_as(terms, size, 1), is_alone),
                           term_implies(terms, is_alone, fact)};
    return term_all_of(terms, COUNT_OF(facts), facts);
}

static const Term *peeled_fact(Terms *terms, const Term *call) {
    const Term *extent = call->args[0], *zero = term_integer(terms, 0);
    const Term *rest =
        axes_function(terms, term_at(terms, extent, term_offset(terms, axes_axis(terms), 1)));
    const Term *size = term_at(terms, extent, zero);
    if (call->value == SYMBOL_PRODUCT)
        return term_same(terms, call, term_multiply(terms, size, axes_product(terms, rest)));
    const Term *index = term_at(terms, call->args[1], term_offset(terms, axes_axis(terms), 1));
    const Term *row = term_is_whole(rest->args[0], 1)
                          ? zero
                          : position_term(terms, rest, axes_function(terms, index));
    return term_same(
        terms, call,
        term_add(terms, term_multiply(terms, size, row), own_coordinate(terms, call, zero)));
}

// In equal extents, equal indices have equal positions, and only they do.
static void add_pair_lemma(Refutation *r, const TermEntry *first, const TermEntry *second) {
    Terms *terms = r->terms;
    const Term *a = first->term, *b = second->term;
    bool is_inverse = term_applies(a->args[1]->args[0], SYMBOL_COORDINATE) ||
                      term_applies(b->args[1]->args[0], SYMBOL_COORDINATE);
    bool are_equal = model_equates(r, a, b);
    if ((are_equal && !is_inverse) || !may_agree(r, a->args[0], b->args[0]))
        return;
    const Term *alike = axes_agree(terms, a->args[0], b->args[0]);
    const Term *agree = axes_same_index(terms, a->args[0], a->args[1], b->args[1]);
    int generation =
        first->generation < second->generation ? first->generation : second->generation;
    if (!are_equal) {
        state_lemma(r, term_implies(terms, term_and(terms, alike, agree), term_same(terms, a, b)),
                    generation);
    } else {
        const Term *premises[] = {alike, term_same(terms, a, b),
                                  is_within(terms, a->args[0], a->args[1]),
                                  is_within(terms, b->args[0], b->args[1])};
        state_lemma(r, term_implies(terms, term_all_of(terms, COUNT_OF(premises), premises), agree),
                    generation);
    }
}

// OPAQUE_SQUEEZES(wide, narrow, places, sources) relates two extents: see axes_squeezes.
static const Term *squeezed_fact(Terms *terms, const Term *relation, const Term *position) {
    int side = relation->args[1] == position->args[0];
    if (relation->args[side] != position->args[0])
        return terms->yes;
    const Term *index =
        term_at(terms, position->args[1], axes_each(terms, relation->args[2 + side]));
    const Term *other = position_term(terms, relation->args[!side], axes_function(terms, index));
    return term_implies(terms, relation, term_same(terms, position, other));
}

static void add_squeeze_lemmas(Refutation *r, const TermEntry *position) {
    for (const Function *f = r->functions.items; f < r->functions.items + r->functions.count; f++)
        for (int i = 0; term_applies(f->model, SYMBOL_OPAQUE) &&
                        f->model->extra == OPAQUE_SQUEEZES && i < f->calls.count;
             i++)
            if (position->generation == 0)
                state_lemma(r, squeezed_fact(r->terms, f->calls.items[i]->term, position->term),
                            position->generation + 1);
}

static const Term *fact_of_stage(Terms *terms, const Term *call, int stage) {
    if (stage < 2)
        return stage == 0 ? range_fact(terms, call) : basic_fact(terms, call);
    if (axes_known_rank(call->args[0]) < 0)
        return stage == 2 ? single_axis_fact(terms, call) : peeled_fact(terms, call);
    if (stage == 2 || call->value != SYMBOL_POSITION)
        return terms->yes;
    return term_same(terms, call, axes_horner(terms, call->args[0], call->args[1]));
}

// The later stages would swamp a question that does not need them.
static bool is_worth_stage(const Refutation *r, const Term *call, int stage) {
    if (call->value == SYMBOL_COORDINATE)
        return stage != 3 &&
               (stage != 1 || r->has_positions || axes_known_rank(call->args[0]) >= 0);
    return stage < 3 || r->has_positions || (r->has_products && call->value == SYMBOL_PRODUCT);
}

void add_position_lemmas(Refutation *r, int stage, int max_generation) {
    for (const Function *f = r->functions.items; f < r->functions.items + r->functions.count; f++) {
        bool is_position = term_applies(f->model, SYMBOL_POSITION);
        if (!is_position && !term_applies(f->model, SYMBOL_PRODUCT) &&
            !term_applies(f->model, SYMBOL_COORDINATE))
            continue;
        for (int i = 0; i < f->calls.count; i++) {
            const TermEntry *call = f->calls.items[i];
            if (call->generation > max_generation || !is_worth_stage(r, call->term, stage))
                continue;
            if (is_first_time(r, call->term, TAG_STAGE - stage))
                state_lemma(r, fact_of_stage(r->terms, call->term, stage),
                            call->generation + (stage > 2));
            if (call->term->value == SYMBOL_PRODUCT && stage == (call->generation == 0 ? 1 : 2))
                state_lemma(r, converse_fact(r->terms, call->term), call->generation);
            if (stage == 1 && is_position && r->has_positions && r->effort == EFFORT_FULL)
                add_squeeze_lemmas(r, call);
        }
    }
}

void add_position_pairs(Refutation *r, int max_generation) {
    for (const Function *f = r->functions.items; f < r->functions.items + r->functions.count; f++)
        for (int i = 0; term_applies(f->model, SYMBOL_POSITION) && i < f->calls.count; i++)
            for (int j = 0; j < i; j++)
                if (f->calls.items[i]->generation <= max_generation ||
                    f->calls.items[j]->generation <= max_generation)
                    add_pair_lemma(r, f->calls.items[i], f->calls.items[j]);
}
