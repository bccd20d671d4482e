// Real terms as polynomials over atoms. An atom is a variable, a function of normalised arguments,
// or a sum that something is divided by. The laws that are built in are those of a field, and:
//   exp(a + b) = exp(a) exp(b)    log(a b) = log |a| + log |b|    exp(log a) = a = log(exp a)
//   sqrt(a)^2 = a    |a|^2 = a^2    sin^2 + cos^2 = 1    floor(a + n) = floor(a) + n
// and the symmetries of odd and even functions.
#include "prove/solve/algebra.h"

#include <stdlib.h>

#include "base/checked.h"

enum { MAX_SPLIT_POWER = 8, MAX_TRIAL_DIVISOR = 1000 };

Algebra algebra_new(Terms *terms) {
    Arena *arena = &terms->arena;
    return (Algebra){{.terms = terms, .arena = arena, .monomials = {.arena = arena}},
                     {.arena = arena}};
}

static Poly poly_of(Algebra *algebra, const Term *term);

static Poly remember(Algebra *algebra, const Term *term, Poly poly) {
    if (!algebra->ring.overflowed)
        term_map_put(&algebra->known, term, 0, COPY_ARRAY(algebra->ring.arena, Poly, &poly, 1));
    return poly;
}

static const Term *spell(Algebra *algebra, Poly poly) {
    const Term *term = poly_term(&algebra->ring, poly);
    remember(algebra, term, poly);
    return term;
}

// For a function of normalised arguments, which its constructor may have simplified away.
static Poly call_poly(Algebra *algebra, const Term *call, int kind) {
    if (call->kind != kind)
        return poly_of(algebra, call);
    return remember(algebra, call, poly_atom(&algebra->ring, call, 1));
}

static Poly function_of(Algebra *algebra, int kind, Poly argument) {
    const Term *spelt = spell(algebra, argument);
    if (kind == OP_ABS && (spelt->traits & IS_NONNEGATIVE))
        return argument;
    return call_poly(algebra, term_unary(algebra->ring.terms, kind, spelt), kind);
}

// A sum is an atom only in a denominator.
static Poly factor_poly(Algebra *algebra, const Term *atom, int power) {
    if (atom->kind == OP_ADD && power > 0)
        return poly_power(&algebra->ring, poly_of(algebra, atom), power);
    return poly_atom(&algebra->ring, atom, power);
}

static Poly inverse(Algebra *algebra, Poly a) {
    Ring *ring = &algebra->ring;
    if (a.count == 0) {
        const Term *undefined =
            term_binary(ring->terms, OP_DIV, term_whole(ring->terms, SORT_REAL, 1),
                        term_whole(ring->terms, SORT_REAL, 0));
        return poly_atom(ring, undefined, 1);
    }
    Summand common;
    Poly rest = poly_factor(ring, a, &common);
    Poly result = poly_constant(ring, fraction_inverse(common.coefficient));
    for (int i = 0; i < common.monomial->count; i++) {
        Factor factor = common.monomial->factors[i];
        Poly part = factor_poly(algebra, factor.atom, -factor.power);
        // The roots of numbers are kept out of denominators.
        if (factor.atom->kind == OP_SQRT && term_is_constant(factor.atom->args[0]) &&
            factor.power == 1)
            part = poly_scale(ring, poly_atom(ring, factor.atom, 1),
                              (Fraction){factor.atom->args[0]->extra, factor.atom->args[0]->value});
        result = poly_multiply(ring, result, part);
    }
    if (rest.count > 1)
        result = poly_multiply(ring, result, poly_atom(ring, spell(algebra, rest), -1));
    return result;
}

static Poly any_power(Algebra *algebra, Poly a, int exponent) {
    return poly_power(&algebra->ring, exponent < 0 ? inverse(algebra, a) : a, abs(exponent));
}

static Poly product(Algebra *algebra, Poly a, Poly b) {
    Ring *ring = &algebra->ring;
    Poly result = poly_multiply(ring, a, b);
    for (int i = 0; i < result.count && !ring->overflowed; i++)
        for (int j = 0; j < result.items[i].monomial->count; j++) {
            Factor factor = result.items[i].monomial->factors[j];
            if (factor.atom->kind == OP_SQRT && term_is_constant(factor.atom->args[0]) &&
                factor.power > 1) {
                result = poly_eliminate(ring, result, factor.atom, 2,
                                        poly_of(algebra, factor.atom->args[0]));
                i = -1;
                break;
            }
        }
    return result;
}

static Poly exp_of(Algebra *algebra, Poly a) {
    Ring *ring = &algebra->ring;
    Poly result = poly_constant(ring, fraction_of(1));
    for (const Summand *item = a.items; item < a.items + a.count; item++) {
        Fraction share = item->coefficient;
        const Monomial *monomial = item->monomial;
        int power = share.top < 0 ? -1 : 1;
        if (llabs(share.top) <= MAX_SPLIT_POWER)
            power = (int)share.top;
        share.top /= power;
        bool undoes_log = share.top == 1 && share.bottom == 1 && monomial->count == 1 &&
                          monomial->factors[0].atom->kind == OP_LOG &&
                          monomial->factors[0].power == 1;
        Poly base = undoes_log ? poly_of(algebra, monomial->factors[0].atom->args[0])
                               : function_of(algebra, OP_EXP, poly_summand(ring, share, monomial));
        result = product(algebra, result, any_power(algebra, base, power));
    }
    return result;
}

static Poly magnitude(Algebra *algebra, const Term *atom) {
    return function_of(algebra, OP_ABS, factor_poly(algebra, atom, 1));
}

static Poly abs_of(Algebra *algebra, Poly a) {
    if (a.count == 0)
        return a;
    Summand common;
    Poly rest = poly_factor(&algebra->ring, a, &common);
    Poly result = poly_scale(&algebra->ring, function_of(algebra, OP_ABS, rest),
                             (Fraction){llabs(common.coefficient.top), common.coefficient.bottom});
    for (int i = 0; i < common.monomial->count; i++) {
        Factor factor = common.monomial->factors[i];
        result = product(algebra, result,
                         any_power(algebra, magnitude(algebra, factor.atom), factor.power));
    }
    return result;
}

static Poly log_of(Algebra *algebra, Poly a) {
    Ring *ring = &algebra->ring;
    if (a.count == 0)
        return function_of(algebra, OP_LOG, a);
    Summand common;
    Poly rest = poly_factor(ring, a, &common);
    Poly result = function_of(algebra, OP_LOG, function_of(algebra, OP_ABS, rest));
    int64_t parts[] = {llabs(common.coefficient.top), common.coefficient.bottom};
    for (int i = 0; i < 2; i++)
        result = poly_add(ring, result,
                          function_of(algebra, OP_LOG, poly_constant(ring, fraction_of(parts[i]))),
                          fraction_of(i ? -1 : 1));
    for (int i = 0; i < common.monomial->count; i++) {
        Factor factor = common.monomial->factors[i];
        Poly log = factor.atom->kind == OP_EXP
                       ? poly_of(algebra, factor.atom->args[0])
                       : function_of(algebra, OP_LOG, magnitude(algebra, factor.atom));
        result = poly_add(ring, result, log, fraction_of(factor.power));
    }
    return result;
}

// As a product of the roots of primes, as far as they are small.
static Poly root_of_whole(Algebra *algebra, int64_t whole) {
    Ring *ring = &algebra->ring;
    Poly result = poly_constant(ring, fraction_of(1));
    for (int64_t divisor = 2; whole > 1;) {
        if (divisor > MAX_TRIAL_DIVISOR)
            divisor = whole;
        if (whole % divisor != 0) {
            divisor++;
            continue;
        }
        result = product(algebra, result,
                         function_of(algebra, OP_SQRT, poly_constant(ring, fraction_of(divisor))));
        whole /= divisor;
    }
    return result;
}

static Poly root_of(Algebra *algebra, Poly a) {
    if (a.count != 1 || a.items[0].coefficient.top < 0)
        return function_of(algebra, OP_SQRT, a);
    Ring *ring = &algebra->ring;
    Summand only = a.items[0];
    Poly result = product(algebra, root_of_whole(algebra, only.coefficient.top),
                          inverse(algebra, root_of_whole(algebra, only.coefficient.bottom)));
    for (int i = 0; i < only.monomial->count; i++) {
        Factor factor = only.monomial->factors[i];
        bool even = factor.power % 2 == 0;
        if (!even && !(factor.atom->traits & IS_NONNEGATIVE) && only.monomial->count > 1)
            return function_of(algebra, OP_SQRT, a);
        Poly base = even ? magnitude(algebra, factor.atom)
                         : function_of(algebra, OP_SQRT, factor_poly(algebra, factor.atom, 1));
        result = product(algebra, result, any_power(algebra, base, factor.power / (even ? 2 : 1)));
    }
    return ring->overflowed ? a : result;
}

static bool is_whole_summand(Summand summand) {
    for (int i = 0; i < summand.monomial->count; i++) {
        Factor factor = summand.monomial->factors[i];
        bool whole = factor.atom->kind == OP_FLOOR || factor.atom->kind == OP_ROUND ||
                     (factor.atom->kind == OP_CAST && factor.atom->args[0]->sort != SORT_REAL);
        if (!whole || factor.power < 0)
            return false;
    }
    return summand.coefficient.bottom == 1;
}

static Poly rounding_of(Algebra *algebra, int kind, Poly a) {
    Ring *ring = &algebra->ring;
    Poly whole = {0};
    for (int i = 0; i < a.count; i++)
        if (is_whole_summand(a.items[i]))
            whole = poly_add(ring, whole, (Poly){1, &a.items[i]}, fraction_of(1));
    if (whole.count == a.count)
        return a;
    if (kind == OP_ROUND) // Ties go to even, so it does not commute with adding 1.
        return function_of(algebra, kind, a);
    Poly rest = function_of(algebra, kind, poly_add(ring, a, whole, fraction_of(-1)));
    return poly_add(ring, whole, rest, fraction_of(1));
}

static Poly symmetric_of(Algebra *algebra, int kind, Poly a) {
    Fraction sign = fraction_of(a.count > 0 && a.items[0].coefficient.top < 0 ? -1 : 1);
    Poly result = function_of(algebra, kind, poly_scale(&algebra->ring, a, sign));
    return kind == OP_COS ? result : poly_scale(&algebra->ring, result, sign);
}

static const Term *normal_form(Algebra *algebra, const Term *term);

static const Term *with_normal_arguments(Algebra *algebra, const Term *term) {
    if (term->count == 0 || term->kind == TERM_APPLY || term->kind == TERM_ALL)
        return term;
    const Term **args = NEW_ARRAY(algebra->ring.arena, const Term *, term->count);
    for (int i = 0; i < term->count; i++)
        args[i] = normal_form(algebra, term->args[i]);
    return term_rebuild(algebra->ring.terms, term, args);
}

static Poly real_poly(Algebra *algebra, const Term *term) {
    switch (term->kind) {
    case OP_DIV:
        return product(algebra, poly_of(algebra, term->args[0]),
                       inverse(algebra, poly_of(algebra, term->args[1])));
    case OP_EXP:
        return exp_of(algebra, poly_of(algebra, term->args[0]));
    case OP_LOG:
        return log_of(algebra, poly_of(algebra, term->args[0]));
    case OP_ABS:
        return abs_of(algebra, poly_of(algebra, term->args[0]));
    case OP_SQRT:
        return root_of(algebra, poly_of(algebra, term->args[0]));
    case OP_FLOOR:
    case OP_ROUND:
        return rounding_of(algebra, term->kind, poly_of(algebra, term->args[0]));
    case OP_SIN:
    case OP_COS:
    case OP_ERF:
    case OP_ASIN:
    case OP_ATAN:
        return symmetric_of(algebra, term->kind, poly_of(algebra, term->args[0]));
    default:
        return call_poly(algebra, with_normal_arguments(algebra, term), term->kind);
    }
}

static Poly compute_poly(Algebra *algebra, const Term *term) {
    Ring *ring = &algebra->ring;
    bool real = term->sort == SORT_REAL;
    if (term_is_constant(term) && term->value != INT64_MIN)
        return poly_constant(ring, (Fraction){term->value, real ? term->extra : 1});
    if (term->kind == OP_NEG)
        return poly_scale(ring, poly_of(algebra, term->args[0]), fraction_of(-1));
    if (term->kind != OP_ADD && term->kind != OP_SUB && term->kind != OP_MUL)
        return real ? real_poly(algebra, term) : poly_atom(ring, term, 1);
    Poly a = poly_of(algebra, term->args[0]), b = poly_of(algebra, term->args[1]);
    return term->kind == OP_MUL ? product(algebra, a, b)
                                : poly_add(ring, a, b, fraction_of(term->kind == OP_ADD ? 1 : -1));
}

static Poly poly_of(Algebra *algebra, const Term *term) {
    const Poly *known = term_map_get(&algebra->known, term, 0);
    if (known || algebra->ring.overflowed)
        return known ? *known : (Poly){0};
    return remember(algebra, term, compute_poly(algebra, term));
}

// Whether a power of the atom can be put in terms of older atoms.
static bool is_reducible(Factor factor) {
    int kind = factor.atom->kind;
    if (kind == OP_COS)
        return factor.power > 1;
    return kind == OP_ADD || ((kind == OP_SQRT || kind == OP_ABS) && factor.power != 1);
}

static const Term *newest_reducible(Poly a) {
    const Term *newest = NULL;
    for (int i = 0; i < a.count; i++)
        for (int j = 0; j < a.items[i].monomial->count; j++) {
            Factor factor = a.items[i].monomial->factors[j];
            if (is_reducible(factor) && (!newest || factor.atom->id > newest->id))
                newest = factor.atom;
        }
    return newest;
}

// How many times the argument of one exponential is that of another, if that is a few; else 0.
static int exponent_ratio(Algebra *algebra, const Term *coarse, const Term *fine) {
    Poly a = poly_of(algebra, coarse->args[0]), b = poly_of(algebra, fine->args[0]);
    if (coarse == fine || a.count != 1 || b.count != 1 ||
        a.items[0].monomial != b.items[0].monomial)
        return 0;
    Fraction ratio = fraction_multiply(&algebra->ring, a.items[0].coefficient,
                                       fraction_inverse(b.items[0].coefficient));
    return ratio.bottom == 1 && ratio.top > 1 && ratio.top <= MAX_SPLIT_POWER ? (int)ratio.top : 0;
}

// Writes exp(x) as exp(x / 2)^2 if both occur.
static Poly with_finest_exponentials(Algebra *algebra, Poly a) {
    Ring *ring = &algebra->ring;
    TermMap seen = {.arena = ring->arena};
    TermVec atoms = {0};
    for (int i = 0; i < a.count; i++)
        for (int j = 0; j < a.items[i].monomial->count; j++) {
            const Term *atom = a.items[i].monomial->factors[j].atom;
            // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): every factor has an atom.
            if (atom->kind == OP_EXP && !term_map_get(&seen, atom, 0)) {
                term_map_put(&seen, atom, 0, atom);
                PUSH(ring->arena, atoms, atom);
            }
        }
    for (int i = 0; i < atoms.count; i++)
        for (int j = 0; j < atoms.count; j++) {
            int ratio = exponent_ratio(algebra, atoms.items[i], atoms.items[j]);
            if (ratio > 0)
                a = poly_eliminate(ring, a, atoms.items[i], 1,
                                   poly_atom(ring, atoms.items[j], ratio));
        }
    return a;
}

// Clearing a denominator keeps the zeros, because it is not zero where the term is defined.
static bool is_zero(Algebra *algebra, Poly a) {
    Ring *ring = &algebra->ring;
    for (const Term *atom = newest_reducible(a); atom && !ring->overflowed;
         atom = newest_reducible(a)) {
        Poly value = poly_of(algebra, atom->kind == OP_ADD ? atom : atom->args[0]);
        if (atom->kind == OP_ABS)
            value = poly_multiply(ring, value, value);
        if (atom->kind == OP_COS)
            value =
                poly_add(ring, poly_constant(ring, fraction_of(1)),
                         poly_power(ring, function_of(algebra, OP_SIN, value), 2), fraction_of(-1));
        a = poly_eliminate(ring, a, atom, atom->kind == OP_ADD ? 1 : 2, value);
    }
    return with_finest_exponentials(algebra, a).count == 0 && !ring->overflowed;
}

static Poly difference(Algebra *algebra, const Term *a, const Term *b) {
    Poly first = poly_of(algebra, a);
    return poly_add(&algebra->ring, first, poly_of(algebra, b), fraction_of(-1));
}

bool algebra_equal(Algebra *algebra, const Term *a, const Term *b) {
    algebra->ring.overflowed = false;
    Poly gap = difference(algebra, a, b);
    if (a->sort == SORT_REAL)
        return is_zero(algebra, gap);
    int unused_bits = 64 - 8 * dtype_size((DType)a->sort);
    for (int i = 0; i < gap.count; i++)
        if ((uint64_t)gap.items[i].coefficient.top << unused_bits != 0)
            return false;
    return !algebra->ring.overflowed;
}

// As a polynomial that begins with the coefficient 1, against 0.
static const Term *normal_comparison(Algebra *algebra, const Term *term) {
    Ring *ring = &algebra->ring;
    Terms *terms = ring->terms;
    Poly gap = difference(algebra, term->args[0], term->args[1]);
    bool overflowed = ring->overflowed;
    if (gap.count == 0 || is_zero(algebra, gap))
        return term_bool(terms, term->kind == TERM_SAME);
    ring->overflowed = overflowed;
    Fraction lead = gap.items[0].coefficient;
    const Term *scaled = spell(algebra, poly_scale(ring, gap, fraction_inverse(lead)));
    const Term *zero = term_whole(terms, SORT_REAL, 0);
    return lead.top > 0 ? term_binary(terms, term->kind, scaled, zero)
                        : term_binary(terms, term->kind, zero, scaled);
}

static const Term *normal_form(Algebra *algebra, const Term *term) {
    if (term->sort == SORT_REAL)
        return spell(algebra, poly_of(algebra, term));
    const Term *result = term_map_get(&algebra->known, term, 1);
    if (result || !(term->traits & HAS_ELEMENT) || algebra->ring.overflowed)
        return result ? result : term;
    bool compares_reals = (term->kind == TERM_SAME || term->kind == OP_LESS) &&
                          term->args[0]->sort == SORT_REAL && !(term->traits & HAS_INFINITY);
    result =
        compares_reals ? normal_comparison(algebra, term) : with_normal_arguments(algebra, term);
    if (!algebra->ring.overflowed)
        term_map_put(&algebra->known, term, 1, result);
    return result;
}

const Term *algebra_normalize(Algebra *algebra, const Term *formula) {
    algebra->ring.overflowed = false;
    const Term *result = normal_form(algebra, formula);
    return algebra->ring.overflowed ? formula : result;
}
