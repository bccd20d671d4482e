// Conversions between sorts. A cast that loses nothing is seen through.
#include <math.h>

#include "prove/terms/term.h"

// The bits of a magnitude that a sort holds exactly.
static int precision(Sort sort) {
    switch (sort) {
    case DTYPE_FLOAT8_152:
        return 3;
    case DTYPE_FLOAT8_143:
        return 4;
    case DTYPE_BFLOAT16:
        return 8;
    case DTYPE_FLOAT16:
        return 11;
    case DTYPE_FLOAT32:
        return 24;
    case DTYPE_FLOAT64:
        return 53;
    default:
        return 8 * dtype_size((DType)sort) - dtype_in((DType)sort, DTYPES_SIGNED);
    }
}

bool sort_holds(Sort wide, Sort narrow) {
    if (wide == narrow || narrow == SORT_BOOL)
        return true;
    if (wide == SORT_INTEGER || wide == SORT_REAL)
        return sort_is_word(narrow) || narrow == SORT_INTEGER;
    if (wide == SORT_BOOL || narrow == SORT_INTEGER || narrow == SORT_REAL)
        return false;
    if (sort_is_float(narrow))
        return sort_is_float(wide) && dtype_size((DType)wide) > dtype_size((DType)narrow);
    if (dtype_in((DType)wide, DTYPES_UNSIGNED) && dtype_in((DType)narrow, DTYPES_SIGNED))
        return false;
    return precision(wide) >= precision(narrow);
}

static const Term *cast_constant(Terms *terms, const Term *a, Sort to, bool saturate) {
    if (a->sort == SORT_REAL) {
        int64_t whole = a->value / a->extra;
        return sort_is_float(to) ? NULL : term_whole(terms, to, whole);
    }
    if (a->sort == SORT_INTEGER) {
        if (to == SORT_REAL || !sort_is_float(to))
            return term_whole(terms, to, a->value);
        a = term_whole(terms, DTYPE_INT64, a->value);
    }
    if (to != SORT_INTEGER && to != SORT_REAL)
        return term_fold(terms, OP_CAST, to, saturate, 1, &a);
    bool fits = sort_is_word(a->sort) && (a->sort != DTYPE_UINT64 || a->value >= 0);
    return fits ? term_whole(terms, to, a->value) : NULL;
}

// Wrapping commutes with sums, products and choices.
static const Term *wrap_arithmetic(Terms *terms, const Term *a, Sort to) {
    if (a->kind == OP_WHERE)
        return term_where(terms, a->args[0], term_cast(terms, a->args[1], to, false),
                          term_cast(terms, a->args[2], to, false));
    const Term *result = term_cast(terms, a->args[0], to, false);
    for (int i = 1; i < a->count; i++)
        result = term_binary(terms, a->kind, result, term_cast(terms, a->args[i], to, false));
    return result;
}

static bool is_skippable(const Term *inner, Sort to) {
    Sort from = inner->args[0]->sort, via = inner->sort;
    // A word that is out of range wraps, but a float that is out of range does not.
    if (sort_is_word(from) && (sort_is_float(via) || via == SORT_REAL) && sort_is_word(to))
        return sort_holds(via, from) && sort_holds(to, from);
    if (sort_is_word(from) && sort_is_word(via) && sort_is_word(to) &&
        dtype_size((DType)to) <= dtype_size((DType)via))
        return true;
    return inner->value == 0 && sort_holds(via, from);
}

const Term *term_cast(Terms *terms, const Term *a, Sort to, bool saturate) {
    saturate = saturate && dtype_in((DType)to, DTYPES_FLOAT8);
    if (a->sort == to)
        return a;
    if (a->sort == SORT_BOOL)
        return term_where(terms, a, term_whole(terms, to, 1), term_whole(terms, to, 0));
    if (to == SORT_BOOL)
        return term_not(terms, term_equal(terms, a, term_whole(terms, a->sort, 0)));
    const Term *folded = term_is_constant(a) ? cast_constant(terms, a, to, saturate) : NULL;
    if (folded)
        return folded;
    if (a->kind == OP_CAST && is_skippable(a, to))
        return term_cast(terms, a->args[0], to, saturate);
    if (a->kind == OP_WHERE && term_is_constant(a->args[1]) && term_is_constant(a->args[2]))
        return term_where(terms, a->args[0], term_cast(terms, a->args[1], to, saturate),
                          term_cast(terms, a->args[2], to, saturate));
    if (a->kind == OP_NEG && dtype_in((DType)a->sort, DTYPES_FLOAT) &&
        dtype_in((DType)to, DTYPES_FLOAT))
        return term_unary(terms, OP_NEG, term_cast(terms, a->args[0], to, false));
    if (a->sort == SORT_INTEGER && (sort_is_word(to) || to == SORT_REAL) &&
        (a->kind == OP_ADD || a->kind == OP_MUL || a->kind == OP_WHERE))
        return wrap_arithmetic(terms, a, to);
    return term_intern(terms, OP_CAST, to, 0, saturate, 1, &a);
}

const Term *term_round_to(Terms *terms, const Term *a, DType dtype, bool saturate) {
    saturate = saturate && dtype_in(dtype, DTYPES_FLOAT8);
    if (a->kind == OP_CAST && sort_holds(dtype, a->value ? (Sort)a->value : a->args[0]->sort))
        return a;
    if (term_is_constant(a) && fabs(term_double(a)) < 0x1p52 && 1024 % a->extra == 0 &&
        dtype_round(dtype, term_double(a)) == term_double(a))
        return a;
    if (a->kind == OP_WHERE)
        return term_where(terms, a->args[0], term_round_to(terms, a->args[1], dtype, saturate),
                          term_round_to(terms, a->args[2], dtype, saturate));
    return term_intern(terms, OP_CAST, SORT_REAL, dtype, saturate, 1, &a);
}

static const Term *before_widening(const Term *term) {
    bool widened = term->kind == OP_CAST && term->value == 0 &&
                   sort_holds(term->sort, term->args[0]->sort) &&
                   !dtype_in((DType)term->args[0]->sort, DTYPES_FLOAT8);
    return widened ? term->args[0] : NULL;
}

// The constant in a narrower sort, if that holds it.
static const Term *narrowed_constant(Terms *terms, const Term *constant, Sort sort) {
    if (!term_is_constant(constant))
        return NULL;
    const Term *narrow = term_cast(terms, constant, sort, false);
    return term_cast(terms, narrow, constant->sort, false) == constant ? narrow : NULL;
}

void term_narrow_pair(Terms *terms, const Term **a, const Term **b) {
    const Term *x = before_widening(*a), *y = before_widening(*b);
    if (x && !y)
        y = narrowed_constant(terms, *b, x->sort);
    else if (y && !x)
        x = narrowed_constant(terms, *a, y->sort);
    if (x && y && x->sort == y->sort) {
        *a = x;
        *b = y;
    }
}
