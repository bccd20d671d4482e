// The meanings of the elementwise primitives. Over the reals most functions are put in terms of a
// few: exp, log, sqrt, pow, sin, cos, asin, atan, erf, floor and round.
#include "prove/terms/element.h"

#include <assert.h>
#include <math.h>

const Term *real_pi(Terms *terms) {
    return term_apply(terms, SYMBOL_PI, 0, SORT_REAL, 0, NULL);
}

const Term *real_is_whole(Terms *terms, const Term *a) {
    return term_same(terms, term_unary(terms, OP_FLOOR, a), a);
}

Element element_number(Arithmetic arithmetic, DType dtype, double value, bool single) {
    Terms *terms = arithmetic.terms;
    Sort sort = element_sort(arithmetic, dtype);
    if (sort == SORT_REAL && isnan(value))
        return (Element){term_whole(terms, sort, 0), terms->no};
    return element_of(arithmetic, term_number(terms, sort, value, single));
}

Element element_whole(Arithmetic arithmetic, DType dtype, int64_t value) {
    return element_of(arithmetic,
                      term_whole(arithmetic.terms, element_sort(arithmetic, dtype), value));
}

static const Term *nonzero(Terms *terms, const Term *a) {
    assert(a);
    const Term *zero = term_whole(terms, a->sort, 0);
    if (a->sort == SORT_REAL && a->kind == OP_SQRT)
        return term_less(terms, zero, a->args[0]);
    if (a->sort == SORT_REAL && a->kind == OP_MUL)
        return term_and(terms, nonzero(terms, a->args[0]), nonzero(terms, a->args[1]));
    return term_not(terms, term_equal(terms, a, zero));
}

static const Term *sign_of(Terms *terms, const Term *a) {
    const Term *zero = term_whole(terms, a->sort, 0);
    const Term *neither = sort_is_float(a->sort) ? term_unary(terms, OP_ABS, a) : zero;
    return term_where(
        terms, term_less(terms, zero, a), term_whole(terms, a->sort, 1),
        term_where(terms, term_less(terms, a, zero), term_whole(terms, a->sort, -1), neither));
}

// ---- Reals

static const Term *plus(Terms *terms, const Term *a, int64_t b) {
    return term_add(terms, a, term_whole(terms, SORT_REAL, b));
}

static const Term *half_of(Terms *terms, const Term *a) {
    return term_multiply(terms, term_fraction(terms, 1, 2), a);
}

static const Term *negated(Terms *terms, const Term *a) {
    return term_unary(terms, OP_NEG, a);
}

static const Term *ceiling(Terms *terms, const Term *a) {
    return negated(terms, term_unary(terms, OP_FLOOR, negated(terms, a)));
}

static const Term *exponential_function(Terms *terms, OpCode code, const Term *x) {
    const Term *up = term_unary(terms, OP_EXP, x), *one = term_whole(terms, SORT_REAL, 1);
    const Term *down = term_unary(terms, OP_EXP, negated(terms, x));
    switch (code) {
    case OP_EXPM1:
        return plus(terms, up, -1);
    case OP_SINH:
        return half_of(terms, term_subtract(terms, up, down));
    case OP_COSH:
        return half_of(terms, term_add(terms, up, down));
    case OP_TANH:
        return term_binary(terms, OP_DIV, term_subtract(terms, up, down),
                           term_add(terms, up, down));
    default:
        return term_binary(terms, OP_DIV, one, plus(terms, down, 1));
    }
}

static Element logarithmic_function(Terms *terms, OpCode code, const Term *x) {
    const Term *zero = term_whole(terms, SORT_REAL, 0), *one = term_whole(terms, SORT_REAL, 1);
    if (code == OP_ATANH) {
        Element up = logarithmic_function(terms, OP_LOG1P, x);
        Element down = logarithmic_function(terms, OP_LOG1P, negated(terms, x));
        return (Element){half_of(terms, term_subtract(terms, up.value, down.value)),
                         term_and(terms, up.defined, down.defined)};
    }
    if (code == OP_ASINH || code == OP_ACOSH) {
        const Term *square = plus(terms, term_multiply(terms, x, x), code == OP_ASINH ? 1 : -1);
        return (Element){
            term_unary(terms, OP_LOG, term_add(terms, x, term_unary(terms, OP_SQRT, square))),
            code == OP_ASINH ? terms->yes : term_at_most(terms, one, x)};
    }
    x = code == OP_LOG1P ? plus(terms, x, 1) : x;
    return (Element){term_unary(terms, OP_LOG, x), term_less(terms, zero, x)};
}

static const Term *power_defined(Terms *terms, const Term *x, const Term *y) {
    const Term *zero = term_whole(terms, SORT_REAL, 0);
    const Term *whole = real_is_whole(terms, y), *falling = term_less(terms, y, zero);
    return term_where(
        terms, whole, term_implies(terms, falling, nonzero(terms, x)),
        term_where(terms, falling, term_less(terms, zero, x), term_at_most(terms, zero, x)));
}

static Element real_function(Terms *terms, OpCode code, const Term *a, const Term *b) {
    const Term *yes = terms->yes, *zero = term_whole(terms, SORT_REAL, 0);
    switch (code) {
    case OP_CEIL:
        return (Element){ceiling(terms, a), yes};
    case OP_SQRT:
        return (Element){term_unary(terms, code, a), term_at_most(terms, zero, a)};
    case OP_EXPM1:
    case OP_SINH:
    case OP_COSH:
    case OP_TANH:
    case OP_SIGMOID:
        return (Element){exponential_function(terms, code, a), yes};
    case OP_LOG:
    case OP_LOG1P:
    case OP_ASINH:
    case OP_ACOSH:
    case OP_ATANH:
        return logarithmic_function(terms, code, a);
    case OP_TAN:
        return real_function(terms, OP_DIV, term_unary(terms, OP_SIN, a),
                             term_unary(terms, OP_COS, a));
    case OP_ASIN:
    case OP_ACOS: {
        const Term *angle = term_unary(terms, OP_ASIN, a);
        return (Element){
            code == OP_ASIN ? angle : term_subtract(terms, half_of(terms, real_pi(terms)), angle),
            term_at_most(terms, term_multiply(terms, a, a), term_whole(terms, SORT_REAL, 1))};
    }
    case OP_DIV:
        return (Element){term_binary(terms, code, a, b), nonzero(terms, b)};
    case OP_POW:
        return (Element){term_binary(terms, code, a, b), power_defined(terms, a, b)};
    case OP_MOD: {
        const Term *ratio = term_binary(terms, OP_DIV, a, b);
        const Term *times = term_where(terms, term_less(terms, ratio, zero), ceiling(terms, ratio),
                                       term_unary(terms, OP_FLOOR, ratio));
        return (Element){term_subtract(terms, a, term_multiply(terms, times, b)),
                         nonzero(terms, b)};
    }
    case OP_NEG:
    case OP_ABS:
    case OP_FLOOR:
    case OP_ROUND:
    case OP_EXP:
    case OP_SIN:
    case OP_COS:
    case OP_ATAN:
    case OP_ERF:
    case OP_IS_NAN:
        return (Element){term_unary(terms, code, a), yes};
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_ATAN2:
    case OP_EQUAL:
    case OP_LESS:
    case OP_LESS_OR_EQUAL:
    case OP_GREATER:
    case OP_GREATER_OR_EQUAL:
        return (Element){term_binary(terms, code, a, b), yes};
    default: // Nothing says where another op is defined.
        return (Element){0};
    }
}

// Where a real that is a choice among values is none of the infinities.
static const Term *is_finite(Terms *terms, const Term *a) {
    if (!(a->traits & HAS_INFINITY))
        return terms->yes;
    if (a->kind == OP_WHERE)
        return term_where(terms, a->args[0], is_finite(terms, a->args[1]),
                          is_finite(terms, a->args[2]));
    const Term *finite = term_bool(terms, a->count > 0 && a->kind != TERM_APPLY);
    for (int i = 0; i < a->count && finite != terms->no; i++)
        if (a->args[i]->sort == SORT_REAL)
            finite = term_and(terms, finite, is_finite(terms, a->args[i]));
    return finite;
}

// Masks add -inf and take its exponential. Of any other arithmetic on an infinity, all that is
// known is that the same op on the same operands does the same.
static Element beyond_reals(Terms *terms, OpCode code, const Term *a, const Term *b) {
    if (b && code == OP_SUB)
        return beyond_reals(terms, OP_ADD, a, negated(terms, b));
    if (code == OP_EXP && term_infinity(a) < 0)
        return (Element){term_whole(terms, SORT_REAL, 0), terms->yes};
    if (b && code == OP_ADD && (term_infinity(a) || term_infinity(b)) &&
        !(a->traits & b->traits & HAS_INFINITY))
        return (Element){term_infinity(a) ? a : b, terms->yes};
    Element result = real_function(terms, code, a, b);
    if (!result.value)
        return result;
    const Term *finite = term_and(terms, is_finite(terms, a), is_finite(terms, b ? b : a));
    const Term *args[] = {term_integer(terms, code), a, b ? b : a};
    if (b && (code == OP_ADD || code == OP_MUL))
        terms_sort(args + 1, 2);
    const Term *unknown = term_apply(terms, SYMBOL_OPAQUE, OPAQUE_BEYOND_REALS, SORT_BOOL, 3, args);
    return (Element){result.value, term_where(terms, finite, result.defined, unknown)};
}

static bool takes_infinities(const Terms *terms, OpCode code) {
    return code == OP_NEG || code == OP_ABS || code == OP_MAX || code == OP_MIN ||
           code == OP_IS_NAN || (op_of(terms->ops, code)->flags & OP_COMPARES);
}

// ---- Either arithmetic

// Where ONNX does not leave open the result of an op on an integer.
static const Term *word_result_is_fixed(Terms *terms, OpCode code, const Term *a, const Term *b) {
    if (code == OP_DIV || code == OP_MOD)
        return nonzero(terms, b);
    if (code == OP_BIT_SHIFT)
        return term_less(terms, b, term_whole(terms, b->sort, 8LL * dtype_size((DType)a->sort)));
    if (code != OP_POW)
        return terms->yes;
    const Term *rising = term_not(terms, term_less(terms, b, term_whole(terms, b->sort, 0)));
    if (sort_is_word(b->sort))
        return rising;
    return term_and(
        terms, rising,
        term_apply(terms, SYMBOL_OPAQUE, OPAQUE_POWER_FITS, SORT_BOOL, 2, (const Term *[]){a, b}));
}

static Element function_of(Terms *terms, OpCode code, int64_t extra, const Term *a, const Term *b) {
    assert(a);
    if (code == OP_SIGN)
        return (Element){sign_of(terms, a), terms->yes};
    if (b && b->sort == SORT_REAL && a->sort != SORT_REAL)
        return (Element){0};
    if (a->sort == SORT_REAL) {
        b = b ? term_cast(terms, b, SORT_REAL, false) : NULL;
        bool infinite = (a->traits | (b ? b->traits : 0)) & HAS_INFINITY;
        return (infinite && !takes_infinities(terms, code) ? beyond_reals
                                                           : real_function)(terms, code, a, b);
    }

    return (Element){term_op(terms, code, extra, b ? 2 : 1, (const Term *[]){a, b}),
                     b && sort_is_word(a->sort) ? word_result_is_fixed(terms, code, a, b)
                                                : terms->yes};
}

Element element_where(Arithmetic arithmetic, const Term *condition, Element a, Element b) {
    return (Element){term_where(arithmetic.terms, condition, a.value, b.value),
                     term_where(arithmetic.terms, condition, a.defined, b.defined)};
}

Element element_apply(Arithmetic arithmetic, OpCode code, int64_t extra, int count,
                      const Element *operands) {
    Terms *terms = arithmetic.terms;
    if (code == OP_MAX || code == OP_MIN) {
        Element best = operands[0];
        for (int i = 1; i < count; i++)
            best = (Element){term_binary(terms, code, best.value, operands[i].value),
                             term_and(terms, best.defined, operands[i].defined)};
        return best;
    }
    bool chooses = code == OP_WHERE;
    assert(!chooses || count == 3);
    Element result = chooses
                         ? element_where(arithmetic, operands[0].value, operands[1], operands[2])
                         : function_of(terms, code, extra, operands[0].value,
                                       count > 1 ? operands[1].value : NULL);
    for (int i = 0; result.value && i < (chooses ? 1 : count); i++)
        result.defined = term_and(terms, result.defined, operands[i].defined);
    return result;
}

Element element_binary(Arithmetic arithmetic, OpCode code, Element a, Element b) {
    return element_apply(arithmetic, code, 0, 2, (Element[]){a, b});
}

// Where truncating a float or a real gives a value of the type.
static const Term *truncates_into(Terms *terms, const Term *a, DType dtype) {
    Sort sort = a->sort == SORT_REAL ? SORT_REAL : DTYPE_FLOAT64;
    a = term_cast(terms, a, sort, false);
    const Term *least = term_number(terms, sort, (double)dtype_min(dtype) - 1, false);
    const Term *limit = term_number(terms, sort, (double)dtype_max(dtype) + 1, false);
    // One less than the least int64 rounds to it.
    return term_and(terms, (dtype == DTYPE_INT64 ? term_at_most : term_less)(terms, least, a),
                    term_less(terms, a, limit));
}

Element element_cast(Arithmetic arithmetic, Element a, DType held_in, DType to, bool saturate) {
    Terms *terms = arithmetic.terms;
    Sort from = a.value->sort;
    const Term *whole = a.value->kind == OP_CAST && a.value->value == 0 ? a.value->args[0] : NULL;
    if (whole && sort_is_word(to) && !sort_is_word(from) && sort_is_word(whole->sort) &&
        sort_holds(from, whole->sort)) {
        // A float that was a word is in range if narrowing and widening it gives it back.
        const Term *value = term_cast(terms, whole, to, false),
                   *zero = term_whole(terms, whole->sort, 0);
        const Term *fits =
            term_and(terms, term_same(terms, term_cast(terms, value, whole->sort, false), whole),
                     term_same(terms, term_less(terms, whole, zero),
                               term_less(terms, value, term_whole(terms, to, 0))));
        return (Element){value, term_and(terms, a.defined, fits)};
    }
    Element result = {term_cast(terms, a.value, element_sort(arithmetic, to), saturate), a.defined};
    if (result.value->sort == SORT_REAL && !sort_holds(to, held_in))
        result.value = term_round_to(terms, result.value, to, saturate);
    if (sort_is_word(to) && (from == SORT_REAL || sort_is_float(from)))
        result.defined = term_and(terms, a.defined, truncates_into(terms, a.value, to));
    return result;
}

Element element_of_kernel(Arithmetic arithmetic, OpCode code, OpCode step, int count,
                          const Element *operands) {
    enum { MAX_OPERANDS = 3 };
    Terms *terms = arithmetic.terms;
    const Term *args[1 + MAX_OPERANDS] = {term_integer(terms, code * OP_CODE_COUNT + step)};
    const Term *defined = terms->yes;
    if (count > MAX_OPERANDS)
        return (Element){0};
    for (int i = 0; i < count; i++) {
        args[1 + i] = operands[i].value;
        defined = term_and(terms, defined, operands[i].defined);
    }
    if (step == OP_MUL)
        terms_sort(args + 1, count);
    return (Element){
        term_apply(terms, SYMBOL_OPAQUE, OPAQUE_KERNEL_STEP, args[count]->sort, 1 + count, args),
        defined};
}

static Element empty_total(Arithmetic arithmetic, OpCode code, DType dtype) {
    if (code == OP_REDUCE_SUM || code == OP_REDUCE_PROD)
        return element_whole(arithmetic, dtype, code == OP_REDUCE_PROD);
    if (dtype_is_float(dtype))
        return element_number(arithmetic, dtype, code == OP_REDUCE_MAX ? -INFINITY : INFINITY,
                              false);
    return element_whole(arithmetic, dtype,
                         code == OP_REDUCE_MAX ? dtype_min(dtype) : (int64_t)dtype_max(dtype));
}

Element element_total(Arithmetic arithmetic, OpCode code, DType dtype, int count,
                      const Element *elements) {
    if (count == 0)
        return empty_total(arithmetic, code, dtype);
    Terms *terms = arithmetic.terms;
    OpCode combine = (OpCode)op_of(terms->ops, code)->combine;
    bool rounds =
        sort_is_float(elements[0].value->sort) && (combine == OP_ADD || combine == OP_MUL);
    Element total = elements[0];
    for (int i = 1; i < count; i++) {
        if (!rounds) {
            total = element_binary(arithmetic, combine, total, elements[i]);
            continue;
        }
        // A running total is wider than its type, so only the last step gives an element.
        const Term *args[] = {term_integer(terms, code), term_integer(terms, count - i),
                              total.value, elements[i].value};
        total = (Element){term_apply(terms, SYMBOL_OPAQUE, OPAQUE_TOTAL, (Sort)dtype, 4, args),
                          term_and(terms, total.defined, elements[i].defined)};
    }
    return total;
}

static const Term *other_tie(void *context, const Term *term, int depth) {
    (void)depth;
    Terms *terms = context;
    if ((term->kind != OP_MAX && term->kind != OP_MIN) || !sort_is_float(term->sort))
        return NULL;
    const Term *loser = term_number(terms, term->sort, term->kind == OP_MAX ? -0.0 : 0.0, false);
    const Term *best = NULL, *has_loser = terms->no;
    for (int i = 0; i < term->count; i++) {
        const Term *item = float_with_other_ties(terms, term->args[i]);
        best = best ? term_binary(terms, term->kind, best, item) : item;
        has_loser = term_or(terms, has_loser, term_same(terms, item, loser));
    }
    return term_where(terms, term_and(terms, has_loser, term_equal(terms, best, loser)), loser,
                      best);
}

const Term *float_with_other_ties(Terms *terms, const Term *value) {
    return term_rewrite(terms, value, other_tie, terms);
}
