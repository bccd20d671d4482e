// Arithmetic on terms. Each simplification here holds for every value of its sort: for floats, bit
// for bit. Integers are kept as sums in one canonical form; algebra.c does as much for reals.
#include <math.h>

#include "base/checked.h"
#include "prove/terms/term.h"

static const Term *plain(Terms *terms, int kind, int64_t extra, int count,
                         const Term *const *args) {
    Sort sort = kind == OP_IS_NAN ? SORT_BOOL : args[0]->sort;
    return term_intern(terms, kind, sort, 0, extra, count, args);
}

static const Term *commuted(Terms *terms, int kind, const Term *a, const Term *b) {
    bool swap = term_is_constant(a) != term_is_constant(b) ? term_is_constant(b) : a->id > b->id;
    return plain(terms, kind, 0, 2, (const Term *[]){swap ? b : a, swap ? a : b});
}

// ---- Integers: multiples of distinct terms in order of id, and then a constant

enum { MAX_SUMMANDS = 32 };

typedef struct Linear {
    const Term *atoms[MAX_SUMMANDS];
    int64_t factors[MAX_SUMMANDS];
    int count;
    int64_t offset;
} Linear;

// False if the sum cannot hold it.
static bool linear_add(Linear *sum, const Term *term, int64_t factor) {
    if (term_is_constant(term))
        return checked_mul(term->value, factor, &factor) &&
               checked_add(sum->offset, factor, &sum->offset);
    if (term->kind == OP_MUL && term_is_constant(term->args[0]))
        return checked_mul(term->args[0]->value, factor, &factor) &&
               linear_add(sum, term->args[1], factor);
    if (term->kind == OP_ADD) {
        for (int i = 0; i < term->count; i++)
            if (!linear_add(sum, term->args[i], factor))
                return false;
        return true;
    }
    int at = 0;
    while (at < sum->count && sum->atoms[at]->id < term->id)
        at++;
    if (at < sum->count && sum->atoms[at] == term)
        return checked_add(sum->factors[at], factor, &sum->factors[at]);
    if (sum->count == MAX_SUMMANDS)
        return false;
    for (int i = sum->count++; i > at; i--) {
        sum->atoms[i] = sum->atoms[i - 1];
        sum->factors[i] = sum->factors[i - 1];
    }
    sum->atoms[at] = term;
    sum->factors[at] = factor;
    return true;
}

static const Term *linear_term(Terms *terms, const Linear *sum) {
    const Term *args[MAX_SUMMANDS + 1];
    int count = 0;
    for (int i = 0; i < sum->count; i++)
        if (sum->factors[i] == 1)
            args[count++] = sum->atoms[i];
        else if (sum->factors[i] != 0)
            args[count++] =
                commuted(terms, OP_MUL, term_integer(terms, sum->factors[i]), sum->atoms[i]);
    if (sum->offset != 0 || count == 0)
        args[count++] = term_integer(terms, sum->offset);
    return count == 1 ? args[0] : plain(terms, OP_ADD, 0, count, args);
}

static const Term *integer_floor_divide(Terms *terms, const Term *const *args) {
    const Term *a = args[0], *b = args[1];
    if (term_is_whole(b, 1))
        return a;
    if (term_is_whole(b, -1))
        return term_unary(terms, OP_NEG, a);
    if (!term_is_constant(a) || !term_is_constant(b) || b->value == 0)
        return plain(terms, TERM_FLOOR_DIVIDE, 0, 2, args);
    int64_t rest = a->value % b->value;
    return term_integer(terms, a->value / b->value - (rest != 0 && (rest < 0) != (b->value < 0)));
}

static const Term *integer_op(Terms *terms, int kind, int count, const Term *const *args) {
    const Term *a = args[0], *b = args[count - 1];
    Linear sum;
    sum.count = 0;
    sum.offset = 0;
    bool fits = true;
    switch (kind) {
    case OP_ADD:
    case OP_SUB:
    case OP_NEG:
        for (int i = 0; i < count; i++)
            fits = fits && linear_add(&sum, args[i], kind != OP_ADD && i == count - 1 ? -1 : 1);
        return fits ? linear_term(terms, &sum) : plain(terms, kind, 0, count, args);
    case OP_MUL:
        if (term_is_constant(a) || term_is_constant(b))
            if (term_is_constant(a) ? linear_add(&sum, b, a->value) : linear_add(&sum, a, b->value))
                return linear_term(terms, &sum);
        return commuted(terms, OP_MUL, a, b);
    case OP_ABS:
        return integer_op(terms, OP_MAX, 2, (const Term *[]){a, term_unary(terms, OP_NEG, a)});
    case OP_MAX:
        return term_where(terms, term_less(terms, a, b), b, a);
    case OP_MIN:
        return term_where(terms, term_less(terms, a, b), a, b);
    default:
        return integer_floor_divide(terms, args);
    }
}

const Term *term_split_offset(Terms *terms, const Term *a, int64_t *offset) {
    *offset = 0;
    if (term_is_constant(a)) {
        *offset = a->value;
        return term_integer(terms, 0);
    }
    if (a->kind != OP_ADD || !term_is_constant(a->args[a->count - 1]))
        return a;
    *offset = a->args[a->count - 1]->value;
    return a->count == 2 ? a->args[0] : plain(terms, OP_ADD, 0, a->count - 1, a->args);
}

// ---- Maxima and minima, whose order and repeats do not matter, since -0 counts as below 0

static const Term *better_number(Terms *terms, int kind, const Term *a, const Term *b) {
    if (sort_is_float(a->sort))
        return term_fold(terms, kind, a->sort, 0, 2, (const Term *[]){a, b});
    return (term_less(terms, a, b) == terms->yes) == (kind == OP_MAX) ? b : a;
}

static const Term *extremum(Terms *terms, int kind, int count, const Term *const *args) {
    ArenaMark mark = arena_mark(&terms->scratch);
    TermVec all = {0};
    const Term *best = NULL; // Of the numbers among them.
    for (int i = 0; i < count; i++) {
        bool nested = args[i]->kind == kind;
        for (int j = 0; j < (nested ? args[i]->count : 1); j++) {
            const Term *item = nested ? args[i]->args[j] : args[i];
            if (item->kind != TERM_CONSTANT && item->kind != TERM_NUMERAL)
                PUSH(&terms->scratch, all, item);
            else
                best = best ? better_number(terms, kind, best, item) : item;
        }
    }
    double reach = best ? term_double(best) * (kind == OP_MAX ? 1 : -1) : 0;
    if (best && reach == INFINITY && best->sort == SORT_REAL)
        all.count = 0;
    if (best && (reach != -INFINITY || all.count == 0))
        PUSH(&terms->scratch, all, best);
    terms_sort(all.items, all.count);
    int kept = 0;
    for (int i = 0; i < all.count; i++)
        if (kept == 0 || all.items[kept - 1] != all.items[i])
            all.items[kept++] = all.items[i];
    const Term *result = kept > 1 ? plain(terms, kind, 0, kept, all.items)
                         : kept   ? all.items[0]
                                  : best;
    arena_rewind(&terms->scratch, mark);
    return result;
}

// ---- Reals

static const Term *fold_fractions(Terms *terms, int kind, const Term *a, const Term *b) {
    __int128 p = a->value, q = a->extra, r = b->value, s = b->extra;
    switch (kind) {
    case OP_ADD:
        return term_fraction(terms, p * s + r * q, q * s);
    case OP_MUL:
        return term_fraction(terms, p * r, q * s);
    case OP_DIV:
        return term_fraction(terms, p * s, q * r);
    case OP_ABS:
        return term_fraction(terms, p < 0 ? -p : p, q);
    case OP_FLOOR:
        return term_whole(terms, SORT_REAL, floor_div(a->value, a->extra));
    case OP_SQRT: {
        __int128 top = (__int128)sqrtl(fabsl((long double)a->value)),
                 bottom = (__int128)sqrtl((long double)a->extra);
        return top * top == p && bottom * bottom == q ? term_fraction(terms, top, bottom) : NULL;
    }
    case OP_EXP:
    case OP_COS:
        return p == 0 ? term_whole(terms, SORT_REAL, 1) : NULL;
    case OP_LOG:
        return p == q ? term_whole(terms, SORT_REAL, 0) : NULL;
    case OP_SIN:
    case OP_ERF:
    case OP_ASIN:
    case OP_ATAN:
        return p == 0 ? a : NULL;
    default:
        return NULL;
    }
}

static const Term *real_negate(Terms *terms, const Term *a) {
    if (a->kind == TERM_NUMERAL)
        return term_number(terms, SORT_REAL, -term_double(a), false);
    if (a->kind == OP_MUL && term_is_whole(a->args[0], -1))
        return a->args[1];
    return term_multiply(terms, term_whole(terms, SORT_REAL, -1), a);
}

enum { MAX_POWER = 8 }; // Of those that are written out as products.

static const Term *whole_power(Terms *terms, const Term *a, int64_t exponent) {
    if (exponent <= 0)
        return exponent == 0 ? term_whole(terms, a->sort, 1)
                             : term_binary(terms, OP_DIV, whole_power(terms, a, 0),
                                           whole_power(terms, a, -exponent));
    if (exponent % 2 == 1)
        return term_multiply(terms, a, whole_power(terms, a, exponent - 1));
    const Term *half = whole_power(terms, a, exponent / 2);
    return term_multiply(terms, half, half);
}

static const Term *real_power(Terms *terms, const Term *a, const Term *b) {
    if (!term_is_constant(b) || b->extra > 2 || b->value > MAX_POWER || b->value < -MAX_POWER)
        return plain(terms, OP_POW, 0, 2, (const Term *[]){a, b});
    return whole_power(terms, b->extra == 2 ? term_unary(terms, OP_SQRT, a) : a, b->value);
}

static const Term *real_op(Terms *terms, int kind, int count, const Term *const *args) {
    const Term *a = args[0], *b = args[count - 1];
    if (kind == OP_MAX || kind == OP_MIN)
        return extremum(terms, kind, count, args);
    const Term *folded =
        term_is_constant(a) && term_is_constant(b) ? fold_fractions(terms, kind, a, b) : NULL;
    if (folded)
        return folded;
    switch (kind) {
    case OP_NEG:
        return real_negate(terms, a);
    case OP_SUB:
        return term_add(terms, a, real_negate(terms, b));
    case OP_ADD:
        return term_is_whole(a, 0) ? b : term_is_whole(b, 0) ? a : commuted(terms, kind, a, b);
    case OP_MUL:
        if (term_is_whole(a, 0) || term_is_whole(b, 1))
            return a;
        return term_is_whole(b, 0) || term_is_whole(a, 1) ? b : commuted(terms, kind, a, b);
    case OP_DIV:
        return term_is_whole(b, 1) ? a : plain(terms, kind, 0, 2, args);
    case OP_POW:
        return real_power(terms, a, b);
    case OP_ABS:
        return a->traits & IS_NONNEGATIVE ? a : plain(terms, kind, 0, 1, args);
    default:
        return plain(terms, kind, 0, count, args);
    }
}

// ---- Floats and words

static bool is_minus_zero(const Term *term) {
    return term_is_constant(term) && term_double(term) == 0 && signbit(term_double(term));
}

static bool is_negative_constant(const Term *term) {
    return term_is_constant(term) && signbit(term_double(term));
}

// Signs move out of products and quotients.
static const Term *float_product(Terms *terms, int kind, const Term *a, const Term *b) {
    if (a->kind == OP_NEG || is_negative_constant(a))
        return term_unary(terms, OP_NEG, term_binary(terms, kind, term_unary(terms, OP_NEG, a), b));
    if (b->kind == OP_NEG || is_negative_constant(b))
        return term_unary(terms, OP_NEG, term_binary(terms, kind, a, term_unary(terms, OP_NEG, b)));
    if (term_is_whole(b, 1))
        return a;
    if (kind == OP_MUL && a == b && a->kind == OP_ABS)
        return commuted(terms, kind, a->args[0], a->args[0]);
    if (kind == OP_MUL && (term_is_whole(a, 2) || term_is_whole(b, 2)))
        return term_is_whole(a, 2) ? term_add(terms, b, b) : term_add(terms, a, a);
    if (kind == OP_MUL)
        return term_is_whole(a, 1) ? b : commuted(terms, kind, a, b);
    // Dividing by a power of two is multiplying by its reciprocal, if the type holds that.
    int exponent;
    if (term_is_constant(b) && frexp(term_double(b), &exponent) == 0.5) {
        const Term *reciprocal = term_number(terms, b->sort, 1 / term_double(b), false);
        if (term_double(reciprocal) * term_double(b) == 1)
            return term_multiply(terms, a, reciprocal);
    }
    return plain(terms, kind, 0, 2, (const Term *[]){a, b});
}

static const Term *float_op(Terms *terms, int kind, int64_t extra, int count,
                            const Term *const *args) {
    const Term *a = args[0], *b = args[count - 1];
    switch (kind) {
    case OP_NEG:
        return a->kind == OP_NEG ? a->args[0] : plain(terms, kind, 0, 1, args);
    case OP_ABS:
    case OP_IS_NAN:
        if (a->kind == OP_NEG || a->kind == OP_ABS)
            return term_unary(terms, kind, a->args[0]);
        if (kind == OP_ABS && a->kind == OP_MUL && a->args[0] == a->args[1])
            return a;
        break;
    case OP_FLOOR:
    case OP_CEIL:
    case OP_ROUND:
        if (a->kind == OP_FLOOR || a->kind == OP_CEIL || a->kind == OP_ROUND)
            return a;
        break;
    case OP_SUB:
        return term_add(terms, a, term_unary(terms, OP_NEG, b));
    case OP_ADD:
        return is_minus_zero(a) ? b : is_minus_zero(b) ? a : commuted(terms, kind, a, b);
    case OP_MUL:
    case OP_DIV:
        return float_product(terms, kind, a, b);
    case OP_MAX:
    case OP_MIN:
        return extremum(terms, kind, count, args);
    case OP_POW:
        if (term_is_whole(b, 0) || term_is_whole(b, 1))
            return term_is_whole(b, 1) ? a : term_whole(terms, a->sort, 1);
        if (term_is_whole(b, 2))
            return term_multiply(terms, a, a);
        break;
    default:
        break;
    }
    return plain(terms, kind, extra, count, args);
}

static const Term *word_op(Terms *terms, int kind, int64_t extra, int count,
                           const Term *const *args) {
    const Term *a = args[0], *b = args[count - 1];
    switch (kind) {
    case OP_MAX:
    case OP_MIN:
        return extremum(terms, kind, count, args);
    case OP_ADD:
        return term_is_whole(a, 0) ? b : term_is_whole(b, 0) ? a : commuted(terms, kind, a, b);
    case OP_MUL:
        return term_is_whole(a, 1) ? b : term_is_whole(b, 1) ? a : commuted(terms, kind, a, b);
    case OP_DIV:
        return term_is_whole(b, 1) ? a : plain(terms, kind, 0, 2, args);
    case OP_POW:
        if (sort_is_word(b->sort) && term_is_constant(b) && b->value >= 0 && b->value <= MAX_POWER)
            return whole_power(terms, a, b->value);
        return plain(terms, kind, 0, 2, args);
    default:
        return plain(terms, kind, extra, count, args);
    }
}

static const Term *machine_op(Terms *terms, int kind, int64_t extra, int count,
                              const Term *const *args) {
    Sort sort = args[0]->sort;
    if (sort == SORT_BOOL && (kind == OP_MAX || kind == OP_MIN))
        return (kind == OP_MAX ? term_or : term_and)(terms, args[0], args[count - 1]);
    if (count <= 2 && term_is_constant(args[0]) && term_is_constant(args[count - 1])) {
        const Term *folded =
            term_fold(terms, kind, kind == OP_IS_NAN ? SORT_BOOL : sort, extra, count, args);
        if (folded)
            return folded;
    }
    // A remainder is its own remainder.
    if (kind == OP_MOD && args[0]->kind == kind && args[0]->extra == extra &&
        args[0]->args[1] == args[1])
        return args[0];
    return (sort_is_float(sort) ? float_op : word_op)(terms, kind, extra, count, args);
}

const Term *term_op(Terms *terms, int kind, int64_t extra, int count, const Term *const *args) {
    switch (kind) {
    case OP_NOT:
        return term_not(terms, args[0]);
    case OP_AND:
        return term_all_of(terms, count, args);
    case OP_OR:
        return term_or(terms, args[0], args[1]);
    case OP_XOR:
        return term_not(terms, term_same(terms, args[0], args[1]));
    case OP_WHERE:
        return term_where(terms, args[0], args[1], args[2]);
    case TERM_SAME:
        return term_same(terms, args[0], args[1]);
    case OP_EQUAL:
        return term_equal(terms, args[0], args[1]);
    case OP_LESS:
    case OP_GREATER:
        return term_less(terms, args[kind != OP_LESS], args[kind == OP_LESS]);
    case OP_LESS_OR_EQUAL:
        return term_at_most(terms, args[0], args[1]);
    case OP_GREATER_OR_EQUAL:
        return term_at_most(terms, args[1], args[0]);
    case OP_IS_NAN:
        if (!sort_is_float(args[0]->sort))
            return terms->no;
        break;
    default:
        break;
    }
    if (args[0]->sort == SORT_INTEGER)
        return integer_op(terms, kind, count, args);
    if (args[0]->sort == SORT_REAL)
        return real_op(terms, kind, count, args);
    return machine_op(terms, kind, extra, count, args);
}

const Term *term_unary(Terms *terms, int kind, const Term *a) {
    return term_op(terms, kind, 0, 1, &a);
}

const Term *term_binary(Terms *terms, int kind, const Term *a, const Term *b) {
    return term_op(terms, kind, 0, 2, (const Term *[]){a, b});
}

const Term *term_add(Terms *terms, const Term *a, const Term *b) {
    return term_binary(terms, OP_ADD, a, b);
}

const Term *term_subtract(Terms *terms, const Term *a, const Term *b) {
    return term_binary(terms, OP_SUB, a, b);
}

const Term *term_multiply(Terms *terms, const Term *a, const Term *b) {
    return term_binary(terms, OP_MUL, a, b);
}

const Term *term_offset(Terms *terms, const Term *a, int64_t offset) {
    return term_add(terms, a, term_integer(terms, offset));
}
