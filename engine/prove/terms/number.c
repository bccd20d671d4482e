// Constants of every sort. A real is a fraction in lowest terms wherever one fits.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "prove/terms/term.h"

static const Term *constant(Terms *terms, Sort sort, int64_t value, int64_t extra) {
    return term_intern(terms, TERM_CONSTANT, sort, value, extra, 0, NULL);
}

static int64_t bits_of(double value) {
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

const Term *term_integer(Terms *terms, int64_t value) {
    return constant(terms, SORT_INTEGER, value, 0);
}

const Term *term_whole(Terms *terms, Sort sort, int64_t value) {
    if (sort == SORT_BOOL)
        return term_bool(terms, value != 0);
    if (sort == SORT_INTEGER || sort == SORT_REAL)
        return constant(terms, sort, value, sort == SORT_REAL);
    int64_t storage = 0;
    Tensor cell = {.dtype = (DType)sort, .count = 1, .data = &storage};
    tensor_set_int(&cell, 0, value);
    if (sort_is_float(sort))
        return term_number(terms, sort, tensor_float(&cell, 0), false);
    return constant(terms, sort, tensor_int(&cell, 0), 0);
}

const Term *term_fraction(Terms *terms, __int128 numerator, __int128 denominator) {
    __int128 a = numerator < 0 ? -numerator : numerator;
    __int128 b = denominator < 0 ? -denominator : denominator;
    if (b == 0)
        return NULL;
    while (b != 0) {
        __int128 rest = a % b;
        a = b;
        b = rest;
    }
    if (denominator < 0)
        a = -a;
    numerator /= a;
    denominator /= a;
    if (numerator > INT64_MAX || numerator < -INT64_MAX || denominator > INT64_MAX)
        return NULL;
    return constant(terms, SORT_REAL, (int64_t)numerator, (int64_t)denominator);
}

// The shortest decimal that reads back as the value, if that is a small fraction.
static const Term *decimal_fraction(Terms *terms, double value, bool single) {
    char digits[40];
    int precision = float_digits(value, single, 1) - 1;
    snprintf(digits, sizeof digits, "%.*e", precision, fabs(value));
    __int128 numerator = 0, denominator = 1;
    const char *at = digits;
    for (; *at != 'e'; at++)
        if (*at != '.')
            numerator = numerator * 10 + (*at - '0');
    long exponent = strtol(at + 1, NULL, 10) - precision;
    if (labs(exponent) > 19)
        return NULL;
    for (long i = 0; i < labs(exponent); i++)
        *(exponent > 0 ? &numerator : &denominator) *= 10;
    return term_fraction(terms, value < 0 ? -numerator : numerator, denominator);
}

const Term *term_number(Terms *terms, Sort sort, double value, bool single) {
    if (sort != SORT_REAL) {
        value = dtype_round((DType)sort, value);
        return constant(terms, sort, bits_of(isnan(value) ? NAN : value), 0);
    }
    const Term *fraction = NULL;
    if (fabs(value) < 0x1p52 && value * 1024 == floor(value * 1024))
        fraction = term_fraction(terms, (int64_t)(value * 1024), 1024);
    else if (isfinite(value))
        fraction = decimal_fraction(terms, value, single);
    return fraction ? fraction : term_intern(terms, TERM_NUMERAL, sort, bits_of(value), 0, 0, NULL);
}

double term_double(const Term *term) {
    if (term->kind == TERM_NUMERAL || sort_is_float(term->sort)) {
        double value;
        memcpy(&value, &term->value, sizeof value);
        return value;
    }
    if (term->sort == SORT_REAL)
        return (double)((long double)term->value / (long double)term->extra);
    return term->sort == DTYPE_UINT64 ? (double)(uint64_t)term->value : (double)term->value;
}

bool term_is_whole(const Term *term, int64_t value) {
    if (!term_is_constant(term))
        return false;
    if (sort_is_float(term->sort))
        return term->value == bits_of((double)value);
    return term->value == value && (term->sort != SORT_REAL || term->extra == 1) &&
           (term->sort != DTYPE_UINT64 || value >= 0);
}

int term_infinity(const Term *term) {
    if (term->kind != TERM_NUMERAL || !isinf(term_double(term)))
        return 0;
    return term_double(term) > 0 ? 1 : -1;
}
