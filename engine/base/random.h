// Seeded random numbers that are the same on every machine. Start with (Random){seed}.
#pragma once

#include <math.h>
#include <stdint.h>

typedef struct Random {
    uint64_t state;
} Random;

// SplitMix64.
static inline uint64_t random_bits(Random *random) {
    uint64_t bits = random->state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31);
}

// As `count` calls of random_bits would. A uniform number takes one, and a normal one two.
static inline void random_skip(Random *random, uint64_t count) {
    random->state += count * 0x9E3779B97F4A7C15U;
}

// In [0, limit), for limit > 0.
static inline int random_below(Random *random, int limit) {
    return (int)(random_bits(random) % (uint64_t)limit);
}

// In [0, 1).
static inline double random_uniform(Random *random) {
    return (double)(random_bits(random) >> 11) * 0x1p-53;
}

static inline double random_normal(Random *random) {
    double radius = sqrt(-2 * log(1 - random_uniform(random)));
    return radius * cos(2 * M_PI * random_uniform(random));
}
