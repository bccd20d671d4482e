// The arithmetic of polynomials: see polynomial.h.
#include "prove/solve/polynomial.h"

#include <stdlib.h>

#include "base/checked.h"

enum { MAX_SUMMANDS = 1 << 14, MAX_FACTORS = 48, MAX_POWER = 64 };

static Fraction reduced(Ring *ring, __int128 top, __int128 bottom) {
    if (bottom == 1 && top <= INT64_MAX && top >= -INT64_MAX)
        return fraction_of((int64_t)top);
    const Term *fraction = term_fraction(ring->terms, top, bottom);
    ring->overflowed |= !fraction;
    return fraction ? (Fraction){fraction->value, fraction->extra} : fraction_of(1);
}

Fraction fraction_inverse(Fraction a) {
    return a.top < 0 ? (Fraction){-a.bottom, -a.top} : (Fraction){a.bottom, a.top};
}

Fraction fraction_multiply(Ring *ring, Fraction a, Fraction b) {
    return reduced(ring, (__int128)a.top * b.top, (__int128)a.bottom * b.bottom);
}

static Fraction fraction_add(Ring *ring, Fraction a, Fraction b) {
    return reduced(ring, (__int128)a.top * b.bottom + (__int128)b.top * a.bottom,
                   (__int128)a.bottom * b.bottom);
}

typedef struct Factors {
    int count;
    Factor items[MAX_FACTORS];
} Factors;

static bool has_factors(const void *item, const void *key) {
    const Monomial *monomial = item;
    const Factors *factors = key;
    if (monomial->count != factors->count)
        return false;
    for (int i = 0; i < factors->count; i++)
        if (monomial->factors[i].atom != factors->items[i].atom ||
            monomial->factors[i].power != factors->items[i].power)
            return false;
    return true;
}

static void add_factor(Ring *ring, Factors *factors, const Term *atom, int power) {
    if (factors->count == MAX_FACTORS || abs(power) > MAX_POWER)
        ring->overflowed = true;
    else if (power != 0)
        factors->items[factors->count++] = (Factor){atom, power};
}

static const Monomial *intern(Ring *ring, const Factors *factors) {
    uint64_t hash = 1;
    for (int i = 0; i < factors->count; i++)
        hash = hash_mix(hash, (uint64_t)factors->items[i].atom->id << 8 ^
                                  (uint8_t)factors->items[i].power);
    ring->terms->work++;
    Monomial *monomial = table_find(&ring->monomials, hash, has_factors, factors);
    if (monomial)
        return monomial;
    monomial =
        arena_alloc(ring->arena, 1, sizeof(Monomial) + (size_t)factors->count * sizeof(Factor));
    monomial->id = ring->monomial_count++;
    monomial->count = factors->count;
    for (int i = 0; i < factors->count; i++)
        monomial->factors[i] = factors->items[i];
    table_add(&ring->monomials, hash, monomial);
    return monomial;
}

typedef enum Merge { MERGE_PRODUCT, MERGE_QUOTIENT, MERGE_COMMON } Merge;

static const Monomial *merge(Ring *ring, const Monomial *a, const Monomial *b, Merge how) {
    Factors merged;
    merged.count = 0;
    for (int i = 0, j = 0; i < a->count || j < b->count;) {
        int order = i == a->count   ? 1
                    : j == b->count ? -1
                                    : a->factors[i].atom->id - b->factors[j].atom->id;
        const Term *atom = order <= 0 ? a->factors[i].atom : b->factors[j].atom;
        int p = order <= 0 ? a->factors[i++].power : 0, q = order >= 0 ? b->factors[j++].power : 0;
        add_factor(ring, &merged, atom,
                   how == MERGE_PRODUCT    ? p + q
                   : how == MERGE_QUOTIENT ? p - q
                                           : (int)min_i64(p, q));
    }
    return intern(ring, &merged);
}

static int monomial_power(const Monomial *monomial, const Term *atom) {
    for (int i = 0; i < monomial->count; i++)
        if (monomial->factors[i].atom == atom)
            return monomial->factors[i].power;
    return 0;
}

Poly poly_summand(Ring *ring, Fraction coefficient, const Monomial *monomial) {
    Summand summand = {coefficient, monomial};
    return (Poly){coefficient.top != 0, COPY_ARRAY(ring->arena, Summand, &summand, 1)};
}

static const Monomial *single_factor(Ring *ring, const Term *atom, int power) {
    Factors factors;
    factors.count = 0;
    add_factor(ring, &factors, atom, power);
    return intern(ring, &factors);
}

Poly poly_constant(Ring *ring, Fraction value) {
    return poly_summand(ring, value, single_factor(ring, NULL, 0));
}

Poly poly_atom(Ring *ring, const Term *atom, int power) {
    return poly_summand(ring, fraction_of(1), single_factor(ring, atom, power));
}

static int compare_summands(const void *a, const void *b) {
    return ((const Summand *)a)->monomial->id - ((const Summand *)b)->monomial->id;
}

// Sorts the summands and adds up like ones, in place.
static Poly gather(Ring *ring, Summand *items, int count) {
    if (count > 1)
        qsort(items, (size_t)count, sizeof(Summand), compare_summands);
    int kept = 0;
    for (int i = 0; i < count; i++) {
        if (kept > 0 && items[kept - 1].monomial == items[i].monomial)
            items[kept - 1].coefficient =
                fraction_add(ring, items[kept - 1].coefficient, items[i].coefficient);
        else
            items[kept++] = items[i];
        kept -= items[kept - 1].coefficient.top == 0;
    }
    ring->terms->work += count;
    return (Poly){kept, items};
}

static Summand *room_for(Ring *ring, int64_t count) {
    ring->overflowed |= count > MAX_SUMMANDS;
    return ring->overflowed ? NULL : NEW_ARRAY(ring->arena, Summand, count + 1);
}

Poly poly_add(Ring *ring, Poly a, Poly b, Fraction factor) {
    Summand *items = room_for(ring, a.count + b.count);
    if (!items)
        return a;
    for (int i = 0; i < a.count; i++)
        items[i] = a.items[i];
    for (int i = 0; i < b.count; i++)
        items[a.count + i] =
            (Summand){fraction_multiply(ring, b.items[i].coefficient, factor), b.items[i].monomial};
    return gather(ring, items, a.count + b.count);
}

Poly poly_scale(Ring *ring, Poly a, Fraction factor) {
    return poly_add(ring, (Poly){0}, a, factor);
}

Poly poly_multiply(Ring *ring, Poly a, Poly b) {
    Summand *items = room_for(ring, (int64_t)a.count * b.count);
    if (!items)
        return a;
    for (int i = 0; i < a.count; i++)
        for (int j = 0; j < b.count; j++)
            items[i * b.count + j] =
                (Summand){fraction_multiply(ring, a.items[i].coefficient, b.items[j].coefficient),
                          merge(ring, a.items[i].monomial, b.items[j].monomial, MERGE_PRODUCT)};
    return gather(ring, items, a.count * b.count);
}

Poly poly_power(Ring *ring, Poly a, int exponent) {
    Poly result = poly_constant(ring, fraction_of(1));
    for (int i = 0; i < exponent; i++)
        result = poly_multiply(ring, result, a);
    return result;
}

Poly poly_factor(Ring *ring, Poly a, Summand *common) {
    *common = a.items[0];
    for (int i = 1; i < a.count; i++)
        common->monomial = merge(ring, common->monomial, a.items[i].monomial, MERGE_COMMON);
    Summand *items = COPY_ARRAY(ring->arena, Summand, a.items, a.count);
    for (int i = 0; i < a.count; i++)
        items[i].monomial = merge(ring, items[i].monomial, common->monomial, MERGE_QUOTIENT);
    Poly rest = gather(ring, items, a.count);
    if (ring->overflowed)
        return poly_constant(ring, fraction_of(1));
    common->coefficient = rest.items[0].coefficient;
    return poly_scale(ring, rest, fraction_inverse(common->coefficient));
}

Poly poly_eliminate(Ring *ring, Poly a, const Term *atom, int period, Poly value) {
    int64_t lowest = 0, highest = 0;
    for (int i = 0; i < a.count; i++) {
        int64_t times = floor_div(monomial_power(a.items[i].monomial, atom), period);
        lowest = min_i64(lowest, times);
        highest = max_i64(highest, times);
    }
    Poly result = {0};
    for (int64_t times = highest; times >= lowest && !ring->overflowed; times--) {
        Summand *items = NEW_ARRAY(ring->arena, Summand, a.count);
        const Monomial *removed = single_factor(ring, atom, (int)times * period);
        int count = 0;
        for (const Summand *item = a.items; item < a.items + a.count; item++)
            if (floor_div(monomial_power(item->monomial, atom), period) == times)
                items[count++] = (Summand){item->coefficient,
                                           merge(ring, item->monomial, removed, MERGE_QUOTIENT)};
        result = poly_add(ring, poly_multiply(ring, result, value), gather(ring, items, count),
                          fraction_of(1));
    }
    return result;
}

static const Term *summand_term(Terms *terms, Summand summand) {
    const Term *one = term_whole(terms, SORT_REAL, 1), *sides[2] = {one, one};
    for (int i = 0; i < summand.monomial->count; i++) {
        Factor factor = summand.monomial->factors[i];
        const Term *power = abs(factor.power) % 2 ? factor.atom : one;
        for (int j = 1; j < abs(factor.power); j += 2)
            power = term_multiply(terms, power, term_multiply(terms, factor.atom, factor.atom));
        sides[factor.power < 0] = term_multiply(terms, sides[factor.power < 0], power);
    }
    return term_multiply(terms,
                         term_fraction(terms, summand.coefficient.top, summand.coefficient.bottom),
                         term_binary(terms, OP_DIV, sides[0], sides[1]));
}

const Term *poly_term(Ring *ring, Poly a) {
    if (a.count <= 1)
        return a.count ? summand_term(ring->terms, a.items[0])
                       : term_whole(ring->terms, SORT_REAL, 0);
    int half = a.count / 2; // Keeps the term shallow.
    const Term *first = poly_term(ring, (Poly){half, a.items});
    return term_add(ring->terms, first, poly_term(ring, (Poly){a.count - half, a.items + half}));
}
