// Integer arithmetic that reports overflow, for every size that comes from a model or a rule.
#pragma once

#include <stdbool.h>
#include <stdint.h>

static inline bool checked_add(int64_t a, int64_t b, int64_t *sum) {
    return !__builtin_add_overflow(a, b, sum);
}

static inline bool checked_sub(int64_t a, int64_t b, int64_t *difference) {
    return !__builtin_sub_overflow(a, b, difference);
}

static inline bool checked_mul(int64_t a, int64_t b, int64_t *product) {
    return !__builtin_mul_overflow(a, b, product);
}

static inline int64_t min_i64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t max_i64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

// Not negative. It is 0 only if both are.
static inline int64_t greatest_common_divisor(int64_t a, int64_t b) {
    return b == 0 ? (a < 0 ? -a : a) : greatest_common_divisor(b, a % b);
}

// For b > 0.
static inline int64_t floor_div(int64_t a, int64_t b) {
    return a / b - (a % b < 0);
}

// For b > 0.
static inline int64_t ceil_div(int64_t a, int64_t b) {
    return a / b + (a % b > 0);
}
