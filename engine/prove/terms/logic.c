// Truths and comparisons. Every connective is spelt with OP_AND and OP_NOT, and only floats, which
// are not totally ordered, keep OP_EQUAL and OP_LESS_OR_EQUAL.
#include <math.h>

#include "prove/terms/term.h"

const Term *term_bool(const Terms *terms, bool value) {
    return value ? terms->yes : terms->no;
}

const Term *term_not(Terms *terms, const Term *a) {
    if (term_is_constant(a))
        return term_bool(terms, !a->value);
    return a->kind == OP_NOT ? a->args[0] : term_intern(terms, OP_NOT, SORT_BOOL, 0, 0, 1, &a);
}

void term_conjuncts(const Term *condition, Arena *arena, TermVec *conjuncts) {
    if (condition->kind == OP_AND)
        for (int i = 0; i < condition->count; i++)
            PUSH(arena, *conjuncts, condition->args[i]);
    else if (!term_is_constant(condition) || !condition->value)
        PUSH(arena, *conjuncts, condition);
}

static bool sorted_holds(const Term *const *items, int count, const Term *wanted) {
    int low = 0, high = count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (items[middle]->id < wanted->id)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && items[low] == wanted;
}

static const Term *conjoin(Terms *terms, TermVec all) {
    terms_sort(all.items, all.count);
    int count = 0;
    for (int i = 0; i < all.count; i++) {
        const Term *item = all.items[i];
        if (item == terms->no ||
            (item->kind == OP_NOT && sorted_holds(all.items, count, item->args[0])))
            return terms->no;
        if (count == 0 || all.items[count - 1] != item)
            all.items[count++] = item;
    }
    terms->work += count / 4;
    if (count <= 1)
        return count ? all.items[0] : terms->yes;
    return term_intern(terms, OP_AND, SORT_BOOL, 0, 0, count, all.items);
}

const Term *term_all_of(Terms *terms, int count, const Term *const *items) {
    ArenaMark mark = arena_mark(&terms->scratch);
    TermVec all = {0};
    for (int i = 0; i < count; i++)
        term_conjuncts(items[i], &terms->scratch, &all);
    const Term *result = conjoin(terms, all);
    arena_rewind(&terms->scratch, mark);
    return result;
}

const Term *term_and(Terms *terms, const Term *a, const Term *b) {
    if (a == terms->yes || a == b || b == terms->no)
        return b;
    if (b == terms->yes || a == terms->no)
        return a;
    return term_all_of(terms, 2, (const Term *[]){a, b});
}

const Term *term_or(Terms *terms, const Term *a, const Term *b) {
    return term_not(terms, term_and(terms, term_not(terms, a), term_not(terms, b)));
}

const Term *term_implies(Terms *terms, const Term *a, const Term *b) {
    if (b == terms->yes || a == b)
        return terms->yes;
    return term_not(terms, term_and(terms, a, term_not(terms, b)));
}

const Term *term_where(Terms *terms, const Term *condition, const Term *a, const Term *b) {
    if (term_is_constant(condition))
        return condition->value ? a : b;
    if (condition->kind == OP_NOT)
        return term_where(terms, condition->args[0], b, a);
    if (a->kind == OP_WHERE && a->args[0] == condition)
        a = a->args[1];
    if (b->kind == OP_WHERE && b->args[0] == condition)
        b = b->args[2];
    if (a == b)
        return a;
    if (a->sort == SORT_BOOL)
        return term_and(terms, term_implies(terms, condition, a), term_or(terms, condition, b));
    // A choice between widened values is made before they are widened.
    const Term *x = a, *y = b;
    term_narrow_pair(terms, &x, &y);
    if (x != a && x->sort != SORT_INTEGER)
        return term_cast(terms, term_where(terms, condition, x, y), a->sort, false);
    return term_intern(terms, OP_WHERE, a->sort, 0, 0, 3, (const Term *[]){condition, a, b});
}

static const Term *relation(Terms *terms, int kind, const Term *a, const Term *b) {
    bool swap = (kind == TERM_SAME || kind == OP_EQUAL) && a->id > b->id;
    return term_intern(terms, kind, SORT_BOOL, 0, 0, 2,
                       (const Term *[]){swap ? b : a, swap ? a : b});
}

static bool is_number(const Term *term) {
    return term->kind == TERM_CONSTANT || term->kind == TERM_NUMERAL;
}

// The order of two numbers, as -1, 0 or 1, or 2 if one is NaN.
static int compare_numbers(const Term *a, const Term *b) {
    if (sort_is_float(a->sort) || a->kind == TERM_NUMERAL || b->kind == TERM_NUMERAL) {
        double x = term_double(a), y = term_double(b);
        return x < y ? -1 : x > y ? 1 : x == y ? 0 : 2;
    }
    __int128 x = a->value, y = b->value;
    if (a->sort == SORT_REAL) {
        x *= b->extra;
        y *= a->extra;
    } else if (a->sort == DTYPE_UINT64) {
        x = (uint64_t)a->value;
        y = (uint64_t)b->value;
    }
    return (x > y) - (x < y);
}

static bool is_choice_of_numbers(const Term *term) {
    return term->kind == OP_WHERE && is_number(term->args[1]) && is_number(term->args[2]);
}

static const Term *compare(Terms *terms, int kind, const Term *a, const Term *b);

// A double that was an integer is finite.
static bool was_whole(const Term *term) {
    return term->kind == OP_CAST && term->sort == DTYPE_FLOAT64 &&
           !sort_is_float(term->args[0]->sort);
}

static bool is_infinite(const Term *term) {
    return term_is_constant(term) && isinf(term_double(term));
}

static bool leads_with_minus(const Term *sum) {
    const Term *first = sum->kind == OP_ADD ? sum->args[0] : sum;
    return first->kind == OP_MUL && term_is_constant(first->args[0]) && first->args[0]->value < 0;
}

// An integer that is a word's value is compared as that word.
static const Term *compare_with_limit(Terms *terms, int kind, const Term *a, int64_t limit) {
    if (a->kind != OP_CAST || !sort_is_word(a->args[0]->sort))
        return relation(terms, kind, a, term_integer(terms, limit));
    DType dtype = (DType)a->args[0]->sort;
    if (limit < dtype_min(dtype))
        return terms->no;
    if (limit > 0 && (uint64_t)limit > dtype_max(dtype))
        return term_bool(terms, kind == OP_LESS);
    return relation(terms, kind, a->args[0], term_whole(terms, dtype, limit));
}

// As "a sum with a positive first term" against a constant, so that each fact has one spelling.
static const Term *compare_integers(Terms *terms, int kind, const Term *a, const Term *b) {
    int64_t left, right;
    const Term *rest_a = term_split_offset(terms, a, &left);
    const Term *rest_b = term_split_offset(terms, b, &right);
    const Term *rest = term_subtract(terms, rest_a, rest_b);
    __int128 limit = (__int128)right - left;
    if (term_is_constant(rest))
        return term_bool(terms, kind == OP_LESS ? rest->value < limit : rest->value == limit);
    bool flip = leads_with_minus(rest);
    if (flip) {
        rest = term_unary(terms, OP_NEG, rest);
        limit = -limit + (kind == OP_LESS);
    }
    if (limit != (int64_t)limit)
        return relation(terms, kind, a, b);
    const Term *result = compare_with_limit(terms, kind, rest, (int64_t)limit);
    return flip && kind == OP_LESS ? term_not(terms, result) : result;
}

static const Term *compare_reals(Terms *terms, int kind, const Term *a, const Term *b) {
    if (term_infinity(a) && !(b->traits & HAS_INFINITY))
        return term_bool(terms, kind == OP_LESS && term_infinity(a) < 0);
    if (term_infinity(b) && !(a->traits & HAS_INFINITY))
        return term_bool(terms, kind == OP_LESS && term_infinity(b) > 0);
    if (term_is_whole(a, 0) && (b->traits & IS_POSITIVE))
        return term_bool(terms, kind == OP_LESS);
    if (term_is_whole(b, 0) && (a->traits & (kind == OP_LESS ? IS_NONNEGATIVE : IS_POSITIVE)))
        return terms->no;
    return relation(terms, kind, a, b);
}

static const Term *compare(Terms *terms, int kind, const Term *a, const Term *b) {
    if (a == b && (kind == TERM_SAME || kind == OP_LESS))
        return term_bool(terms, kind == TERM_SAME);
    if (a == b)
        return term_not(terms, term_unary(terms, OP_IS_NAN, a));
    if (is_number(a) && is_number(b)) {
        int order = compare_numbers(a, b);
        return term_bool(terms, (order == -1 && (kind == OP_LESS || kind == OP_LESS_OR_EQUAL)) ||
                                    (order == 0 && (kind == OP_EQUAL || kind == OP_LESS_OR_EQUAL)));
    }
    if (is_choice_of_numbers(a) && is_number(b))
        return term_where(terms, a->args[0], compare(terms, kind, a->args[1], b),
                          compare(terms, kind, a->args[2], b));
    if (is_number(a) && is_choice_of_numbers(b))
        return term_where(terms, b->args[0], compare(terms, kind, a, b->args[1]),
                          compare(terms, kind, a, b->args[2]));
    if (was_whole(a) && is_infinite(b))
        return compare(terms, kind, term_whole(terms, a->sort, 0), b);
    if (is_infinite(a) && was_whole(b))
        return compare(terms, kind, a, term_whole(terms, a->sort, 0));
    if (a->sort == SORT_INTEGER)
        return compare_integers(terms, kind, a, b);
    return a->sort == SORT_REAL ? compare_reals(terms, kind, a, b) : relation(terms, kind, a, b);
}

const Term *term_same(Terms *terms, const Term *a, const Term *b) {
    if (a->sort != SORT_BOOL)
        return compare(terms, TERM_SAME, a, b);
    if (term_is_constant(a))
        return a->value ? b : term_not(terms, b);
    if (term_is_constant(b))
        return term_same(terms, b, a);
    if (a->kind == OP_NOT || b->kind == OP_NOT)
        return term_not(terms, a->kind == OP_NOT ? term_same(terms, a->args[0], b)
                                                 : term_same(terms, a, b->args[0]));
    return a == b ? terms->yes : relation(terms, TERM_SAME, a, b);
}

const Term *term_same_as(Terms *terms, const Term *a, int64_t whole) {
    return term_same(terms, a, term_whole(terms, a->sort, whole));
}

static const Term *order(Terms *terms, int kind, const Term *a, const Term *b) {
    term_narrow_pair(terms, &a, &b);
    if (sort_is_float(a->sort))
        return compare(terms, kind, a, b);
    if (kind == OP_EQUAL)
        return term_same(terms, a, b);
    if (kind == OP_LESS_OR_EQUAL)
        return term_not(terms, order(terms, OP_LESS, b, a));
    return a->sort == SORT_BOOL ? term_and(terms, term_not(terms, a), b)
                                : compare(terms, OP_LESS, a, b);
}

const Term *term_equal(Terms *terms, const Term *a, const Term *b) {
    return order(terms, OP_EQUAL, a, b);
}

const Term *term_less(Terms *terms, const Term *a, const Term *b) {
    return order(terms, OP_LESS, a, b);
}

const Term *term_at_most(Terms *terms, const Term *a, const Term *b) {
    return order(terms, OP_LESS_OR_EQUAL, a, b);
}

const Term *term_within(Terms *terms, const Term *index, const Term *limit) {
    return term_and(terms, term_at_most(terms, term_integer(terms, 0), index),
                    term_less(terms, index, limit));
}
