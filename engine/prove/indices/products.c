// Lemmas about products and quotients of two unknown integers. The simplex takes each for an
// unknown, so a lemma relates it linearly to its factors or to another product.
#include "prove/indices/internal.h"

enum { TAG_DEFINED = -3, TAG_FACTOR = -4, MAX_SUMMANDS = 6 };

static const Term *above(Terms *terms, const Term *a, int64_t value) {
    return term_less(terms, term_integer(terms, value), a);
}

static const Term *below(Terms *terms, const Term *a, int64_t value) {
    return term_less(terms, a, term_integer(terms, value));
}

static void state_if(Refutation *r, const TermEntry *about, const Term *premise, const Term *fact) {
    state_if_needed(r, term_implies(r->terms, premise, fact), about->generation);
}

// The factors of a product that has no sum among them, in any order.
static void add_factors(Refutation *r, const Term *term, TermVec *factors) {
    if (term->kind != OP_MUL)
        PUSH(r->arena, *factors, term);
    for (int i = 0; term->kind == OP_MUL && i < 2; i++)
        add_factors(r, term->args[i], factors);
}

// As a sum of products of sorted factors, so that equal polynomials are equal terms.
static const Term *multiplied_out(Refutation *r, const Term *a, const Term *b) {
    Terms *terms = r->terms;
    TermVec factors = {0};
    add_factors(r, a, &factors);
    add_factors(r, b, &factors);
    terms_sort(factors.items, factors.count);
    const Term *number = term_integer(terms, 1), *rest = number, *sum = NULL;
    for (int i = 0; i < factors.count; i++) {
        const Term *factor = factors.items[i];
        if (!sum && factor->kind == OP_ADD && factor->count <= MAX_SUMMANDS)
            sum = factor;
        else if (term_is_constant(factor))
            number = term_multiply(terms, number, factor);
        else
            rest = term_multiply(terms, rest, factor);
    }
    const Term *total = sum ? term_integer(terms, 0) : rest;
    for (int i = 0; sum && i < sum->count; i++)
        total = term_add(terms, total, multiplied_out(r, rest, sum->args[i]));
    return term_multiply(terms, number, total);
}

static void product_lemmas(Refutation *r, const TermEntry *product) {
    Terms *terms = r->terms;
    const Term *y = product->term;
    if (is_first_time(r, y, TAG_DEFINED))
        state_lemma(r, term_same(terms, y, multiplied_out(r, y->args[0], y->args[1])),
                    product->generation + 1);
    for (int turn = 0; turn < 2; turn++) {
        const Term *a = y->args[turn], *b = y->args[!turn];
        Wide value = 0;
        model_value(r, a, &value);
        // A larger value is tried once, since the assumption may fix it.
        Wide rest = 0, whole = 0;
        model_value(r, b, &rest);
        model_value(r, y, &whole);
        bool is_modest = value > 2 && value <= MAX_COEFFICIENT && value * rest != whole;
        if ((value >= -1 && value <= 2) || (is_modest && is_first_time(r, y, TAG_FACTOR - turn)))
            state_if(
                r, product, term_same_as(terms, a, (int64_t)value),
                term_same(terms, y, term_multiply(terms, term_integer(terms, (int64_t)value), b)));
        // With the signs taken out, a product of factors above 0 is at least their sum less 1.
        Wide other = 0;
        model_value(r, b, &other);
        const Term *signs[] = {term_integer(terms, value < 0 ? -1 : 1),
                               term_integer(terms, other < 0 ? -1 : 1)};
        a = term_multiply(terms, signs[0], a);
        b = term_multiply(terms, signs[1], b);
        state_if(r, product, term_and(terms, above(terms, a, 0), above(terms, b, 0)),
                 term_at_most(terms, term_offset(terms, term_add(terms, a, b), -1),
                              term_multiply(terms, term_multiply(terms, signs[0], signs[1]), y)));
    }
}

// Two products that share a factor differ by at least that factor, unless they are equal.
static void pair_lemmas(Refutation *r, const TermEntry *first, const TermEntry *second) {
    Terms *terms = r->terms;
    for (int turn = 0; turn < 4; turn++) {
        const Term *const *x = first->term->args, *const *y = second->term->args;
        const Term *shared = x[turn & 1], *a = x[!(turn & 1)], *b = y[!(turn >> 1)];
        Wide factor = 0, left = 0, right = 0;
        if (!model_equates(r, shared, y[turn >> 1]) || !model_value(r, shared, &factor) ||
            !model_value(r, a, &left) || !model_value(r, b, &right))
            continue;
        Wide products[2] = {0, 0};
        model_value(r, first->term, &products[0]);
        model_value(r, second->term, &products[1]);
        int64_t order = (right > left) - (right < left), sign = factor < 0 ? -1 : 1;
        Wide excess = (products[1] - products[0] - order * factor) * (order ? order * sign : 1);
        bool is_next = right - left == order;
        if (is_next ? excess == 0 : excess >= 0)
            continue;
        const Term *step = term_subtract(terms, b, a),
                   *same = term_same(terms, shared, y[turn >> 1]);
        const Term *gap = term_subtract(terms, term_subtract(terms, second->term, first->term),
                                        term_multiply(terms, term_integer(terms, order), shared));
        if (is_next) {
            state_if(r, first, term_and(terms, same, term_same_as(terms, step, order)),
                     term_same_as(terms, gap, 0));
            continue;
        }
        const Term *premises[] = {
            same, above(terms, term_multiply(terms, term_integer(terms, order), step), 0),
            above(terms, term_multiply(terms, term_integer(terms, sign), shared), -1)};
        state_if(r, first, term_all_of(terms, COUNT_OF(premises), premises),
                 above(terms, term_multiply(terms, term_integer(terms, order * sign), gap), -1));
    }
}

// Products whose factors are equal, in any order, are equal.
static void factor_lemma(Refutation *r, const TermEntry *first, const TermEntry *second) {
    Terms *terms = r->terms;
    TermVec own = {0}, others = {0};
    if (model_equates(r, first->term, second->term))
        return;
    add_factors(r, first->term, &own);
    add_factors(r, second->term, &others);
    if (own.count != others.count || own.count < 3)
        return;
    const Term *premise = terms->yes;
    for (int exactly = 1; exactly >= 0; exactly--)
        for (int i = own.count - 1; i >= 0; i--)
            for (int j = 0; j < others.count; j++) {
                if (exactly ? own.items[i] != others.items[j]
                            : !model_equates(r, own.items[i], others.items[j]))
                    continue;
                premise = term_and(terms, premise, term_same(terms, own.items[i], others.items[j]));
                own.items[i] = own.items[--own.count];
                others.items[j] = others.items[--others.count];
                break;
            }
    if (own.count == 0)
        state_if(r, first, premise, term_same(terms, first->term, second->term));
}

// The remainder has the divisor's sign, and is smaller.
static void quotient_lemmas(Refutation *r, const TermEntry *quotient) {
    Terms *terms = r->terms;
    const Term *a = quotient->term->args[0], *b = quotient->term->args[1];
    if (!is_first_time(r, quotient->term, TAG_DEFINED))
        return;
    const Term *rest = term_subtract(terms, a, term_multiply(terms, b, quotient->term));
    const Term *negative = term_and(terms, term_less(terms, b, rest), below(terms, rest, 1));
    state_lemma(r,
                term_and(terms,
                         term_implies(terms, above(terms, b, 0), term_within(terms, rest, b)),
                         term_implies(terms, below(terms, b, 0), negative)),
                quotient->generation);
}

void add_plain_product_lemmas(Refutation *r) {
    Terms *terms = r->terms;
    for (const Function *f = r->functions.items; f < r->functions.items + r->functions.count; f++)
        for (int i = 0; f->model->kind == OP_MUL && i < f->calls.count; i++)
            for (int j = 0; j < f->calls.count && f->calls.items[i]->generation == 0; j++)
                factor_lemma(r, f->calls.items[i], f->calls.items[j]);
    for (const Function *f = r->functions.items; f < r->functions.items + r->functions.count; f++)
        for (int i = 0; f->model->kind == TERM_FLOOR_DIVIDE && i < f->calls.count; i++) {
            const Term *y = f->calls.items[i]->term;
            state_if(r, f->calls.items[i], term_within(terms, y->args[0], y->args[1]),
                     term_same_as(terms, y, 0));
            state_if(r, f->calls.items[i], term_same_as(terms, y->args[1], 1),
                     term_same(terms, y, y->args[0]));
        }
}

void add_product_lemmas(Refutation *r, int max_generation) {
    for (const Function *f = r->functions.items; f < r->functions.items + r->functions.count; f++)
        for (int i = 0; i < f->calls.count; i++) {
            if (f->calls.items[i]->generation > max_generation)
                continue;
            if (f->model->kind == TERM_FLOOR_DIVIDE)
                quotient_lemmas(r, f->calls.items[i]);
            if (f->model->kind != OP_MUL)
                continue;
            product_lemmas(r, f->calls.items[i]);
            for (int j = 0; j < f->calls.count; j++)
                if (j < i || f->calls.items[j]->generation > max_generation)
                    pair_lemmas(r, f->calls.items[i], f->calls.items[j]);
        }
}
