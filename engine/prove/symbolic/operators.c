// The language's operators on symbolic values. They mirror language/run/operators.c.
#include "prove/symbolic/path.h"
#include <math.h>

#include "prove/terms/axes.h"

static bool is_float(Sym number) {
    return number.term->sort != SORT_BOOL && number.term->sort != SORT_INTEGER;
}

static Status require_no_overflow(Path *path, const Term *a, const Term *b, const Term *result) {
    Terms *terms = path->terms;
    if (term_is_constant(a) && term_is_constant(b))
        return term_is_constant(result) ? STATUS_OK : STATUS_INVALID;
    if (!path->proving || path->in_primitive || result == a || result == b ||
        !term_is_wide(terms, result))
        return STATUS_OK;
    return path_require(path,
                        term_and(terms, term_at_most(terms, term_integer(terms, INT64_MIN), result),
                                 term_at_most(terms, result, term_integer(terms, INT64_MAX))));
}

static Status integer_arithmetic(Path *path, ExprKind kind, const Term *a, const Term *b,
                                 const Term **result) {
    Terms *terms = path->terms;
    if (kind != EXPR_FLOOR_DIVIDE && kind != EXPR_MODULO) {
        *result = term_binary(terms,
                              kind == EXPR_ADD        ? OP_ADD
                              : kind == EXPR_SUBTRACT ? OP_SUB
                                                      : OP_MUL,
                              a, b);
        return require_no_overflow(path, a, b, *result);
    }
    TRY(path_require(path, term_cast(terms, b, SORT_BOOL, false)));
    *result = term_binary(terms, TERM_FLOOR_DIVIDE, a, b);
    if (kind == EXPR_FLOOR_DIVIDE)
        return require_no_overflow(path, a, b, *result);
    *result = term_subtract(terms, a, term_multiply(terms, *result, b));
    return STATUS_OK;
}

static Status float_arithmetic(Path *path, ExprKind kind, const Term *a, const Term *b,
                               const Term **result) {
    Terms *terms = path->terms;
    if (kind == EXPR_FLOOR_DIVIDE || kind == EXPR_MODULO)
        return path_unsupported(path, "// or % of floats");
    if ((a->traits | b->traits) & HAS_INFINITY)
        return path_unsupported(path, "arithmetic on an infinity");
    if (kind == EXPR_DIVIDE)
        TRY(path_require(path, term_cast(terms, b, SORT_BOOL, false)));
    *result = term_binary(terms,
                          kind == EXPR_ADD        ? OP_ADD
                          : kind == EXPR_SUBTRACT ? OP_SUB
                          : kind == EXPR_MULTIPLY ? OP_MUL
                                                  : OP_DIV,
                          a, b);
    return STATUS_OK;
}

// Both as floats if either is one, or if `floats`; otherwise both as integers.
static Status as_like_numbers(Path *path, Sym a, Sym b, bool floats, const Term **x,
                              const Term **y) {
    *x = *y = path->terms->no;
    if (a.kind != SYM_NUMBER || b.kind != SYM_NUMBER)
        return path_unsupported(path, "an operator on values of these kinds");
    floats |= is_float(a) || is_float(b);
    TRY((floats ? sym_as_float : sym_as_integer)(path, a, x));
    return (floats ? sym_as_float : sym_as_integer)(path, b, y);
}

Status sym_arithmetic(Path *path, ExprKind kind, Sym a, Sym b, Sym *result) {
    bool has_list = sym_is_list(a) || sym_is_list(b);
    const Term *x, *y;
    if (a.kind == SYM_RUNS || b.kind == SYM_RUNS)
        return kind == EXPR_ADD ? list_join(path, a, b, result)
                                : path_unsupported(path, "an operator on a list of any length");
    if (has_list && kind == EXPR_ADD)
        return list_join(path, a, b, result);
    if (has_list && kind == EXPR_MULTIPLY) {
        TRY(sym_as_integer(path, sym_is_list(a) ? b : a, &x));
        return list_repeat(path, sym_is_list(a) ? a : b, x, result);
    }
    if ((a.kind == SYM_TENSOR || b.kind == SYM_TENSOR) && kind <= EXPR_DIVIDE) {
        OpCode code = kind == EXPR_ADD        ? OP_ADD
                      : kind == EXPR_SUBTRACT ? OP_SUB
                      : kind == EXPR_MULTIPLY ? OP_MUL
                                              : OP_DIV;
        return sym_apply_operator(path, code, sym_list(2, (Sym[]){a, b}), result);
    }
    TRY(as_like_numbers(path, a, b, kind == EXPR_DIVIDE, &x, &y));
    *result = sym_number(x);
    return (x->sort == SORT_INTEGER ? integer_arithmetic : float_arithmetic)(path, kind, x, y,
                                                                             &result->term);
}

Status sym_negate(Path *path, Sym a, Sym *result) {
    if (a.kind == SYM_TENSOR)
        return sym_apply_operator(path, OP_NEG, sym_list(1, &a), result);
    if (a.kind != SYM_NUMBER || !is_float(a))
        return sym_arithmetic(path, EXPR_SUBTRACT, sym_integer(path, 0), a, result);
    *result = sym_number(term_unary(path->terms, OP_NEG, a.term));
    return STATUS_OK;
}

// The language compares an integer with a float exactly, which a double cannot always do.
static Status comparable(Path *path, Sym a, Sym b, const Term **x, const Term **y) {
    TRY(as_like_numbers(path, a, b, false, x, y));
    if ((*x)->sort != DTYPE_FLOAT64 || is_float(a) == is_float(b))
        return STATUS_OK;
    const Term *integer = is_float(a) ? b.term : a.term, *other = is_float(a) ? a.term : b.term;
    double size = fabs(term_double(other));
    bool is_exact = term_is_constant(other) && (size < 0x1p53 || isinf(size));
    if (is_exact || !term_is_wide(path->terms, integer) ||
        (integer->kind == OP_CAST && sort_holds(DTYPE_FLOAT64, integer->args[0]->sort)))
        return STATUS_OK;
    return path_unsupported(path, "a large integer compared with a float");
}

static const Term *same_positions(Path *path, const Series *a, const Series *b) {
    Terms *terms = path->terms;
    const Term *is_item = series_contains(path, a, axes_axis(terms));
    const Term *same =
        term_same(terms, axes_each(terms, a->position), axes_each(terms, b->position));
    return axes_for_all(
        terms,
        term_and(terms, term_same(terms, is_item, series_contains(path, b, axes_axis(terms))),
                 term_implies(terms, is_item, same)));
}

static Status lists_equal(Path *path, Sym a, Sym b, const Term **truth) {
    Terms *terms = path->terms;
    *truth = term_same(terms, list_length(path, a), list_length(path, b));
    const Term *same;
    if (a.kind == SYM_SERIES && b.kind == SYM_SERIES) {
        if (a.series->extent && b.series->extent) {
            same = axes_agree(terms, a.series->extent, b.series->extent);
        } else {
            TRY(sym_compare(path, EXPR_EQUAL, sym_number(series_each(path, a.series)),
                            sym_number(series_each(path, b.series)), &same));
            same = series_all(path, a.series->length, same);
            // It follows, but only by a long way round.
            if (a.series->position && b.series->position && !path->proving)
                same = term_and(terms, same, same_positions(path, a.series, b.series));
        }
        *truth = term_and(terms, *truth, same);
        return STATUS_OK;
    }
    Sym plain = a.kind == SYM_LIST ? a : b, other = a.kind == SYM_LIST ? b : a;
    for (int i = 0; i < plain.count && *truth != terms->no; i++) {
        Sym item = other.kind == SYM_LIST
                       ? other.items[i]
                       : sym_number(term_at(terms, other.series->item, term_integer(terms, i)));
        TRY(sym_compare(path, EXPR_EQUAL, plain.items[i], item, &same));
        *truth = term_and(terms, *truth, same);
    }
    return STATUS_OK;
}

// Distinct tensors are equal if they are constants with the same bits.
static Status tensors_equal(Path *path, const SymTensor *a, const SymTensor *b,
                            const Term **truth) {
    Terms *terms = path->terms;
    *truth = term_bool(terms, a == b);
    // An instance may have one node for two calls that are alike, where a model has two.
    if (a == b && !a->name && !a->rank)
        *truth = path_variable(path, SORT_BOOL, false);
    if (a != b && (a->rank || a->sequence || b->sequence))
        return path_unsupported(path, "== of tensors");
    if (a == b || !type_same(a->type, b->type))
        return STATUS_OK;
    *truth = path_variable(path, SORT_BOOL, false);
    for (int i = 0; i < a->count; i++)
        *truth =
            term_and(terms, *truth, term_same(terms, a->elements[i].value, b->elements[i].value));
    return STATUS_OK;
}

static Status equal(Path *path, Sym a, Sym b, const Term **truth) {
    Terms *terms = path->terms;
    *truth = terms->no;
    if (a.kind == SYM_RUNS || b.kind == SYM_RUNS)
        return path_unsupported(path, "== of lists of tensors of any length");
    if (sym_is_list(a) && sym_is_list(b))
        return lists_equal(path, a, b, truth);
    if (a.kind != b.kind || a.kind == SYM_NAN)
        return STATUS_OK;
    const Term *x, *y;
    switch (a.kind) {
    case SYM_NUMBER:
        TRY(comparable(path, a, b, &x, &y));
        *truth = term_equal(terms, x, y);
        return STATUS_OK;
    case SYM_STRING:
        *truth = a.string && b.string ? term_bool(terms, string_equal(a.string, b.string))
                                      : term_same(terms, a.term, b.term);
        return STATUS_OK;
    case SYM_TENSOR:
        return tensors_equal(path, a.tensor, b.tensor, truth);
    case SYM_PARAMS:
        return path_unsupported(path, "== of sets of parameters");
    default:
        *truth = term_bool(terms, a.kind == SYM_DTYPE ? a.dtype == b.dtype : a.op == b.op);
        return STATUS_OK;
    }
}

static Status contains(Path *path, Sym list, Sym item, const Term **truth) {
    const Term *one;
    *truth = path->terms->no;
    if (list.kind == SYM_SERIES) {
        if (list.series->item->sort != SORT_INTEGER) {
            TRY(equal(path, item, sym_number(series_each(path, list.series)), &one));
            *truth = term_not(path->terms,
                              series_all(path, list.series->length, term_not(path->terms, one)));
            return STATUS_OK;
        }
        TRY(sym_as_integer(path, item, &one));
        *truth = series_contains(path, list.series, one);
        return STATUS_OK;
    }
    if (list.kind != SYM_LIST)
        return path_unsupported(path, "`in` a value of this kind");
    for (int i = 0; i < list.count && *truth != path->terms->yes; i++) {
        TRY(equal(path, item, list.items[i], &one));
        *truth = term_or(path->terms, *truth, one);
    }
    return STATUS_OK;
}

// By the first items that differ, or else by the lengths.
static Status order_lists(Path *path, ExprKind kind, Sym a, Sym b, const Term **truth) {
    TRY(sym_compare(path, kind, sym_integer(path, a.count), sym_integer(path, b.count), truth));
    for (int i = (a.count < b.count ? a.count : b.count) - 1; i >= 0; i--) {
        const Term *same, *ordered;
        TRY(equal(path, a.items[i], b.items[i], &same));
        TRY(sym_compare(path, kind, a.items[i], b.items[i], &ordered));
        *truth = term_where(path->terms, same, *truth, ordered);
    }
    return STATUS_OK;
}

Status sym_compare(Path *path, ExprKind kind, Sym a, Sym b, const Term **truth) {
    Terms *terms = path->terms;
    if (kind == EXPR_EQUAL || kind == EXPR_IN)
        return kind == EXPR_IN ? contains(path, b, a, truth) : equal(path, a, b, truth);
    if (kind == EXPR_NOT_EQUAL || kind == EXPR_NOT_IN) {
        TRY(sym_compare(path, kind == EXPR_NOT_IN ? EXPR_IN : EXPR_EQUAL, a, b, truth));
        *truth = term_not(terms, *truth);
        return STATUS_OK;
    }
    if (a.kind == SYM_LIST && b.kind == SYM_LIST)
        return order_lists(path, kind, a, b, truth);
    const Term *x, *y;
    bool rising = kind == EXPR_LESS || kind == EXPR_LESS_EQUAL;
    *truth = terms->no;
    TRY(comparable(path, rising ? a : b, rising ? b : a, &x, &y));
    *truth = (kind == EXPR_LESS || kind == EXPR_GREATER ? term_less : term_at_most)(terms, x, y);
    return STATUS_OK;
}

Status sym_select(Path *path, const Term *condition, Sym a, Sym b, Sym *result) {
    if (!term_is_constant(condition) && a.kind == SYM_NUMBER && b.kind == SYM_NUMBER &&
        a.term->sort == b.term->sort) {
        *result = sym_number(term_where(path->terms, condition, a.term, b.term));
        return STATUS_OK;
    }
    if (!term_is_constant(condition) && path->own_index && a.kind == SYM_TENSOR &&
        b.kind == SYM_TENSOR) {
        *result = sym_tensor(tensor_duplicate(path, a.tensor));
        result->tensor->held_in = a.tensor->dtype;
        result->tensor->elements[0] =
            element_where(path->arithmetic, axes_reindex(path->terms, condition, path->own_index),
                          a.tensor->elements[0], b.tensor->elements[0]);
        return STATUS_OK;
    }
    bool holds;
    TRY(path_branch(path, condition, &holds));
    *result = holds ? a : b;
    return STATUS_OK;
}
