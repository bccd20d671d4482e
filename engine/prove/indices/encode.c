// Translating terms into clauses and linear equations. A call of a function, a product of unknowns
// and a "for all" each become a new unknown, which only lemmas tie to its meaning.
#include <stdlib.h>

#include "base/checked.h"
#include "prove/indices/internal.h"

TermEntry *entry_of(Refutation *r, const Term *term) {
    TermEntry *entry = (TermEntry *)term_map_get(&r->entries, term, 0);
    if (!entry) {
        entry = NEW(r->arena, TermEntry);
        entry->term = term;
        entry->code = -1;
        term_map_put(&r->entries, term, 0, entry);
    }
    return entry;
}

static bool is_small(const Term *term) {
    return term_is_constant(term) && term->value <= MAX_COEFFICIENT &&
           term->value >= -MAX_COEFFICIENT;
}

static bool is_multiple(const Term *term) {
    return term->kind == OP_MUL && is_small(term->args[0]) && term->args[0]->value != 0;
}

bool is_uninterpreted(const Term *term) {
    switch (term->kind) {
    case OP_ADD:
    case OP_SUB:
    case OP_NEG:
    case OP_WHERE:
    case OP_AND:
    case OP_NOT:
    case OP_LESS:
    case TERM_SAME:
    case TERM_CONSTANT:
    case TERM_ALL:
    case TERM_FUNCTION:
        return false;
    case TERM_FLOOR_DIVIDE:
        return !is_small(term->args[1]) || term->args[1]->value <= 0;
    default:
        return !is_multiple(term);
    }
}

static void require2(Refutation *r, Literal a, Literal b) {
    sat_clause(&r->sat, 2, (Literal[]){a, b});
}

static Literal conjunction(Refutation *r, int count, const Literal *items) {
    Literal all = sat_truth(&r->sat, true);
    Literal *clause = NEW_ARRAY(r->arena, Literal, count + 1);
    for (int i = 0; i < count; i++) {
        require2(r, all ^ 1, items[i]);
        clause[i] = items[i] ^ 1;
    }
    clause[count] = all;
    sat_clause(&r->sat, count + 1, clause);
    return all;
}

// ---- Integers

static int encode_integer(Refutation *r, const Term *term);

// a - b <= limit. A sum is first given a positive lead and no common factor, so that all its
// multiples share one variable, and the limit is rounded.
static Literal at_most(Refutation *r, const Term *a, const Term *b, Wide limit) {
    Terms *terms = r->terms;
    int64_t left, right, rest, divisor = 0;
    r->sat.simplex.is_spoilt |= a->sort != SORT_INTEGER;
    if (r->sat.simplex.is_spoilt)
        return LITERAL_TRUE;
    a = term_split_offset(terms, a, &left);
    b = term_split_offset(terms, b, &right);
    const Term *sum =
        term_split_offset(terms, term_is_whole(b, 0) ? a : term_subtract(terms, a, b), &rest);
    limit += (Wide)right - left - rest;
    if (term_is_constant(sum))
        return sum->value <= limit ? LITERAL_TRUE : LITERAL_FALSE;
    int count = sum->kind == OP_ADD ? sum->count : 1;
    const Term *const *items = sum->kind == OP_ADD ? sum->args : &sum;
    for (int i = 0; i < count; i++)
        divisor =
            greatest_common_divisor(is_multiple(items[i]) ? items[i]->args[0]->value : 1, divisor);
    int64_t sign = is_multiple(items[0]) && items[0]->args[0]->value < 0 ? -1 : 1;
    const Term *reduced = divisor == 1 && sign == 1 ? sum : term_integer(terms, 0);
    for (int i = 0; i < count && sign * divisor != 1; i++) {
        bool is_scaled = is_multiple(items[i]);
        int64_t factor = (is_scaled ? items[i]->args[0]->value : 1) / (sign * divisor);
        reduced = term_add(terms, reduced,
                           term_multiply(terms, term_integer(terms, factor),
                                         is_scaled ? items[i]->args[1] : items[i]));
    }
    limit = wide_floor_divide(limit, divisor);
    int variable = encode_integer(r, reduced);
    return sign > 0 ? sat_at_most(&r->sat, variable, limit)
                    : sat_at_most(&r->sat, variable, -limit - 1) ^ 1;
}

static void require_equal_if(Refutation *r, Literal condition, const Term *a, const Term *b) {
    require2(r, condition ^ 1, at_most(r, a, b, 0));
    require2(r, condition ^ 1, at_most(r, a, b, -1) ^ 1);
}

static int encode_sum(Refutation *r, const Term *term) {
    int count = term->kind == OP_MUL ? 1 : term->count;
    Multiple *sum = NEW_ARRAY(r->arena, Multiple, count);
    for (int i = 0; i < count; i++) {
        const Term *item = term->kind == OP_MUL ? term : term->args[i];
        bool is_taken = (term->kind == OP_SUB || term->kind == OP_NEG) && i == count - 1;
        sum[i].variable = encode_integer(r, is_multiple(item) ? item->args[1] : item);
        sum[i].coefficient = (is_multiple(item) ? item->args[0]->value : 1) * (is_taken ? -1 : 1);
    }
    return simplex_sum(&r->sat.simplex, count, sum);
}

static bool is_sum(const Term *term) {
    return term->kind == OP_ADD || term->kind == OP_SUB || term->kind == OP_NEG ||
           is_multiple(term);
}

// Gives a value to all that the model needs to evaluate the term.
static void encode_parts(Refutation *r, const Term *term) {
    TermEntry *entry = entry_of(r, term);
    if (entry->is_encoded || term->kind == TERM_FUNCTION || term_is_constant(term))
        return;
    if (term->sort == SORT_BOOL) {
        encode_truth(r, term);
    } else if (is_sum(term)) {
        entry->is_encoded = true;
        for (int i = 0; i < term->count; i++)
            encode_parts(r, term->args[i]);
    } else {
        encode_integer(r, term);
    }
}

static void encode_arguments(Refutation *r, TermEntry *entry) {
    entry->is_encoded = true;
    entry->generation = r->generation;
    r->terms->work += 2;
    for (int i = 0; i < entry->term->count && entry->term->kind != TERM_ALL; i++)
        encode_parts(r, entry->term->args[i]);
}

static int encode_integer(Refutation *r, const Term *term) {
    TermEntry *entry = entry_of(r, term);
    if (entry->code >= 0)
        return entry->code;
    r->sat.simplex.is_spoilt |= term->sort != SORT_INTEGER;
    encode_arguments(r, entry);
    entry->code = is_sum(term) ? encode_sum(r, term) : simplex_variable(&r->sat.simplex);
    if (term_is_constant(term)) {
        require2(r, LITERAL_FALSE, sat_at_most(&r->sat, entry->code, term->value));
        require2(r, LITERAL_FALSE, sat_at_most(&r->sat, entry->code, (Wide)term->value - 1) ^ 1);
    } else if (term->kind == OP_WHERE) {
        Literal condition = encode_truth(r, term->args[0]);
        require_equal_if(r, condition, term, term->args[1]);
        require_equal_if(r, condition ^ 1, term, term->args[2]);
    } else if (term->kind == TERM_FLOOR_DIVIDE && !is_uninterpreted(term)) {
        const Term *multiple = term_multiply(r->terms, term->args[1], term);
        require2(r, LITERAL_FALSE, at_most(r, multiple, term->args[0], 0));
        require2(r, LITERAL_FALSE, at_most(r, term->args[0], multiple, term->args[1]->value - 1));
    }
    return entry->code;
}

// ---- Truths

static Literal equivalence(Refutation *r, Literal a, Literal b) {
    Literal same = sat_truth(&r->sat, true);
    for (int i = 0; i < 4; i++)
        sat_clause(&r->sat, 3, (Literal[]){a ^ (i & 1), b ^ (i >> 1), same ^ (i & 1) ^ (i >> 1)});
    return same;
}

static Literal encode_new_truth(Refutation *r, const Term *truth) {
    const Term *const *args = truth->args;
    Literal *items = NEW_ARRAY(r->arena, Literal, truth->count + 2);
    switch (truth->kind) {
    case TERM_CONSTANT:
        return truth->value ? LITERAL_TRUE : LITERAL_FALSE;
    case OP_NOT:
        return encode_truth(r, args[0]) ^ 1;
    case OP_AND:
        for (int i = 0; i < truth->count; i++)
            items[i] = encode_truth(r, args[i]);
        return conjunction(r, truth->count, items);
    case OP_LESS:
        return at_most(r, args[0], args[1], -1);
    case TERM_SAME:
        if (args[0]->sort == SORT_BOOL)
            return equivalence(r, encode_truth(r, args[0]), encode_truth(r, args[1]));
        items[0] = at_most(r, args[0], args[1], 0);
        items[1] = at_most(r, args[0], args[1], -1) ^ 1;
        return conjunction(r, 2, items);
    default:
        return sat_truth(&r->sat, false);
    }
}

Literal encode_truth(Refutation *r, const Term *truth) {
    TermEntry *entry = entry_of(r, truth);
    if (entry->code < 0) {
        encode_arguments(r, entry);
        entry->code = encode_new_truth(r, truth);
    }
    return entry->code;
}
