// Comparing sums of products of constants, at every index. This is the one place where two numbers
// that differ can count as equal.
//
// First, whatever both sides have is cancelled, so that it cannot hide a difference in the rest.
// Each side is then computed in float64. They may differ by the first-order bound on the rounding
// error of computing them in the model's type: half a unit in the last place of each addend, for
// each operation that it goes through. The first side's addends cap that, so the second cannot earn
// more by adding large numbers that cancel. There is no such allowance
//
// - if both sides take equally many operations, as two plain weights do, for then nothing was
// folded;
// - or if it would swallow a whole addend that is a single number, as an epsilon is.
#include <float.h>
#include <math.h>

#include "base/guard.h"
#include "equivalence/core/scalar.h"

#define FREE_PRODUCTS 0x1p20
#define PRODUCTS_FOR_WEIGHT 16
#define MAX_COMPOSED_PRODUCTS 0x1p26 // In all those that compose weights.
// However long a fold is, its relative error may be no more than this, or than a few roundings.
#define MAX_RELATIVE_ERROR 0x1p-16
enum { FEW_ROUNDINGS = 8 };

// ---- Cancelling

static bool number_of(KnownFactor factor, double *number) {
    return factor.table &&
           scalar_is_number(&(Scalar){SCALAR_READ, .tensor = factor.table, .at = factor.at},
                            number);
}

static bool same_factor(Inquiry *inquiry, KnownFactor a, KnownFactor b) {
    double x, y;
    if (a.inverse != b.inverse)
        return false;
    if (number_of(a, &x) && number_of(b, &y))
        return x == y;
    return a.table == b.table && index_same(inquiry->digits, inquiry->arena, a.at, b.at);
}

static void remove_factor(KnownFactorVec *factors, int at) {
    factors->items[at] = factors->items[--factors->count];
}

// Whether a condition depends on no variable that the tables do not. It then costs nothing to keep,
// and it may be all that keeps them from being read where they do not count.
static bool guards_tables(Inquiry *inquiry, KnownFactor condition, KnownFactorVec factors) {
    Odometer odometer = {.digits = inquiry->digits, .arena = inquiry->arena};
    for (int i = 0; i < factors.count; i++)
        if (factors.items[i].table)
            address_of(&odometer, factors.items[i].at);
    int count = odometer.counters.count;
    return address_of(&odometer, condition.at) && odometer.counters.count == count;
}

// Takes out of two products the factors that both have: first the tables, and then the conditions.
static void cancel_factors(Inquiry *inquiry, Coefficient *a, Coefficient *b) {
    for (int tables = 1; tables >= 0; tables--)
        for (int i = a->factors.count - 1; i >= 0; i--) {
            KnownFactor factor = a->factors.items[i];
            if (tables ? !factor.table : factor.table || guards_tables(inquiry, factor, a->factors))
                continue;
            for (int j = 0; j < b->factors.count; j++)
                if (same_factor(inquiry, factor, b->factors.items[j])) {
                    remove_factor(&a->factors, i);
                    remove_factor(&b->factors, j);
                    break;
                }
        }
}

static bool same_product(Inquiry *inquiry, Coefficient a, Coefficient b) {
    if (a.negative != b.negative || a.summed.count || b.summed.count ||
        a.factors.count != b.factors.count)
        return false;
    a.factors.items = COPY_ARRAY(inquiry->arena, KnownFactor, a.factors.items, a.factors.count);
    b.factors.items = COPY_ARRAY(inquiry->arena, KnownFactor, b.factors.items, b.factors.count);
    cancel_factors(inquiry, &a, &b);
    return a.factors.count == 0;
}

// Takes out of a sum the addends that are each other's negatives.
static void cancel_opposites(Inquiry *inquiry, CoefficientVec *sum) {
    for (int i = sum->count - 1; i > 0; i--) {
        Coefficient opposite = sum->items[i];
        opposite.negative = !opposite.negative;
        for (int j = 0; j < i && inquiry_spend(inquiry, 1); j++)
            if (same_product(inquiry, opposite, sum->items[j])) {
                sum->items[i] = sum->items[--sum->count];
                sum->items[j] = sum->items[--sum->count];
                i = i < sum->count ? i : sum->count;
                break;
            }
    }
}

static void cancel(Inquiry *inquiry, CoefficientVec *a, CoefficientVec *b) {
    cancel_opposites(inquiry, a);
    cancel_opposites(inquiry, b);
    for (int i = a->count - 1; i >= 0; i--)
        for (int j = 0; j < b->count && inquiry_spend(inquiry, 1); j++)
            if (same_product(inquiry, a->items[i], b->items[j])) {
                a->items[i] = a->items[--a->count];
                b->items[j] = b->items[--b->count];
                break;
            }
    if (a->count == 1 && b->count == 1 && !a->items[0].summed.count && !b->items[0].summed.count)
        cancel_factors(inquiry, &a->items[0], &b->items[0]);
}

// ---- Computing

typedef struct ReadyFactor {
    const Tensor *table;
    const Address *at;
    bool inverse;
} ReadyFactor;

typedef struct ReadyProduct {
    double number; // Its sign, times the factors that are single numbers.
    VEC(ReadyFactor) factors;
    CounterVec summed;
    double roundings; // That its value goes through.
} ReadyProduct;

typedef struct ReadySum {
    VEC(ReadyProduct) products;
    double operations, reads, weights;
    int factors;
} ReadySum;

// Half the distance between the numbers of a type just above 1.
static double unit_roundoff(DType dtype) {
    return dtype == DTYPE_FLOAT64   ? 0x1p-53
           : dtype == DTYPE_FLOAT32 ? 0x1p-24
           : dtype == DTYPE_FLOAT16 ? 0x1p-11
                                    : 0x1p-8;
}

static double least_normal(DType dtype) {
    return dtype == DTYPE_FLOAT64 ? DBL_MIN : dtype == DTYPE_FLOAT16 ? 0x1p-14 : FLT_MIN;
}

// NaN if the result underflows, since later factors could make the lost digits count.
static double scaled(double value, double factor, bool inverse) {
    double result = inverse ? value / factor : value * factor;
    bool is_exact =
        value == 0 || factor == 0 || fabs(factor) == 1 || (fabs(value) == 1 && !inverse);
    return fabs(result) < DBL_MIN && !is_exact ? NAN : result;
}

// The counters of its own variables move from the odometer to the product.
static bool prepare_product(Odometer *odometer, const Coefficient *coefficient,
                            ReadyProduct *product) {
    *product = (ReadyProduct){.number = coefficient->negative ? -1 : 1};
    int rounding_factors = 0;
    for (int i = 0; i < coefficient->factors.count; i++) {
        KnownFactor factor = coefficient->factors.items[i];
        double number = 0;
        if (number_of(factor, &number)) {
            product->number = scaled(product->number, number, factor.inverse);
        } else {
            const Address *at = address_of(odometer, factor.at);
            if (!at)
                return false;
            PUSH(odometer->arena, product->factors,
                 (ReadyFactor){factor.table ? factor.table->value.constant : NULL, at,
                               factor.inverse});
        }
        int exponent;
        bool exact = !factor.table || fabs(frexp(number, &exponent)) == 0.5; // A power of two.
        rounding_factors += !exact;
        product->roundings +=
            (factor.table ? factor.table->roundings : 0) + (factor.inverse && !exact);
    }
    product->roundings += rounding_factors > 1 ? rounding_factors - 1 : 0;
    for (int i = 0; i < coefficient->summed.count; i++) {
        address_of(odometer, coefficient->summed.items[i]);
        CounterVec *free = &odometer->counters;
        for (int k = 0; k < free->count; k++)
            if (dim_same(free->items[k]->digit->self, coefficient->summed.items[i])) {
                PUSH(odometer->arena, product->summed, free->items[k]);
                free->items[k] = free->items[--free->count];
            }
    }
    return product->summed.count == coefficient->summed.count;
}

static bool prepare(Odometer *odometer, CoefficientVec coefficients, ReadySum *sum) {
    *sum = (ReadySum){0};
    double addends = 0;
    for (int i = 0; i < coefficients.count; i++) {
        ReadyProduct product;
        if (!prepare_product(odometer, &coefficients.items[i], &product))
            return false;
        double span = counters_span(product.summed);
        addends += span;
        sum->factors += coefficients.items[i].factors.count;
        sum->operations += span * product.roundings;
        sum->reads += span * (product.factors.count + 1);
        for (int k = 0; k < product.factors.count; k++)
            sum->weights +=
                product.factors.items[k].table ? (double)product.factors.items[k].table->count : 0;
        PUSH(odometer->arena, sum->products, product);
    }
    sum->operations += fmax(addends - 1, 0);
    // A long sum is taken to be computed with some care. That only makes the comparison stricter.
    for (int i = 0; i < sum->products.count; i++)
        sum->products.items[i].roundings += fmin(addends - 1, 2 * log2(addends));
    return true;
}

// Outside a table, where no value counts, it is 0.
static double product_value(const ReadyProduct *product) {
    double value = product->number;
    for (int i = 0; i < product->factors.count; i++) {
        const ReadyFactor *factor = &product->factors.items[i];
        int64_t at = address_value(factor->at);
        if (at < 0 || (factor->table && at >= factor->table->count))
            return 0;
        double entry = factor->table ? tensor_float(factor->table, at) : 1;
        value = scaled(value, entry, factor->inverse);
    }
    return value;
}

typedef struct Estimate {
    double value, magnitude;
    double error; // In units of one rounding.
} Estimate;

static Estimate sum_value(const ReadySum *sum) {
    Estimate estimate = {0};
    for (int i = 0; i < sum->products.count; i++) {
        const ReadyProduct *product = &sum->products.items[i];
        do {
            double value = product_value(product);
            estimate.value += value;
            estimate.magnitude += fabs(value);
            estimate.error += fabs(value) * product->roundings;
        } while (counters_advance(product->summed));
    }
    return estimate;
}

// The least of the addends that are single numbers other than 0.
static double least_number(const ReadySum *sum) {
    double least = INFINITY;
    for (int i = 0; i < sum->products.count; i++) {
        const ReadyProduct *product = &sum->products.items[i];
        if (product->factors.count == 0 && product->number != 0)
            least = fmin(least, fabs(product->number));
    }
    return least;
}

// A fold reads each weight a few times. Far more work than that is an outer product of weights.
static bool affords(Inquiry *inquiry, double products, double weights) {
    double *composed = &inquiry->joint->composed;
    if (!inquiry->tactic->composes)
        return products <= FREE_PRODUCTS + PRODUCTS_FOR_WEIGHT * weights;
    bool fits = *composed + products <= MAX_COMPOSED_PRODUCTS;
    *composed += fits ? products : 0;
    return fits;
}

bool coefficients_equal(Inquiry *inquiry, CoefficientVec a, CoefficientVec b, DType dtype) {
    cancel(inquiry, &a, &b);
    Odometer odometer = {.digits = inquiry->digits, .arena = inquiry->arena};
    ReadySum left, right;
    if (!prepare(&odometer, a, &left) || !prepare(&odometer, b, &right) ||
        !affords(inquiry, counters_span(odometer.counters) * (left.reads + right.reads),
                 left.weights + right.weights))
        return false;
    // Where nothing was folded, only our own float64 arithmetic may differ.
    double unit = unit_roundoff(left.operations == right.operations ? DTYPE_FLOAT64 : dtype);
    double most = fmax(MAX_RELATIVE_ERROR, FEW_ROUNDINGS * unit);
    // A folded weight may be too small to keep all its digits, even if it was only halved. One that
    // the other side lacks altogether was dropped.
    bool folded = a.count > 0 && b.count > 0 &&
                  (left.operations != right.operations || left.factors != right.factors);
    double tiny = odometer.counters.count && folded ? least_normal(dtype) : 0;
    double least = fmin(least_number(&left), least_number(&right)), finest = INFINITY, worst = 0;
    int64_t rounded = 0, tried = 0;
    do {
        Estimate x = sum_value(&left), y = sum_value(&right);
        double magnitude = fmax(x.magnitude, y.magnitude), difference = fabs(x.value - y.value);
        double allowance = fmin(unit * (x.error + y.error), most * x.magnitude);
        // Among subnormal numbers, the last rounding is by half of their fixed unit instead.
        allowance =
            fmax(allowance, fmax(allowance - unit * magnitude, 0) + unit_roundoff(dtype) * tiny);
        if (!isfinite(magnitude) || !(difference <= allowance))
            return false;
        finest = fmin(finest, allowance);
        if (difference > 0) {
            rounded++;
            worst = fmax(worst, difference / fmax(magnitude, tiny));
        }
        if (++tried % (1 << 16) == 0)
            guard_poll();
    } while (counters_advance(odometer.counters));
    if (least <= finest)
        return false;
    inquiry->rounded += rounded;
    inquiry->largest_error = fmax(inquiry->largest_error, worst);
    return true;
}

bool constants_identical(Inquiry *inquiry, KnownFactor a, KnownFactor b) {
    if (a.table == b.table && index_same(inquiry->digits, inquiry->arena, a.at, b.at))
        return true;
    const Tensor *x = a.table->value.constant, *y = b.table->value.constant;
    Odometer odometer = {.digits = inquiry->digits, .arena = inquiry->arena};
    const Address *here = address_of(&odometer, a.at), *there = address_of(&odometer, b.at);
    if (!here || !there || x->dtype != y->dtype ||
        counters_span(odometer.counters) >
            FREE_PRODUCTS + PRODUCTS_FOR_WEIGHT * (double)(x->count + y->count))
        return false;
    size_t size = (size_t)dtype_size(x->dtype);
    do {
        int64_t i = address_value(here), j = address_value(there);
        // A read outside a constant does not count, but the other must not count either.
        bool inside = i >= 0 && i < x->count;
        if (inside != (j >= 0 && j < y->count) ||
            (inside && memcmp((const char *)x->data + (size_t)i * size,
                              (const char *)y->data + (size_t)j * size, size) != 0))
            return false;
    } while (counters_advance(odometer.counters));
    return true;
}
