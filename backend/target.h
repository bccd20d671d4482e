// The chips that can be simulated.
#pragma once

#include "ir/dtype.h"

enum { MAX_CHIPS = 64, MAX_TILES = 1472, WORKERS = 6, VECTOR_BYTES = 8 };

typedef struct Target {
    const char *name;
    int tiles; // At most MAX_TILES.
    int64_t tile_bytes;
    double gigahertz;
    int exchange_bytes; // That a tile can send, or receive, in a cycle.
    int sync_cycles;    // To bring all tiles to the start of an exchange.
    int matrix_units;   // Outputs of the matrix unit at once; float16 into float32 always has 8.
    DTypeSet dtypes;
} Target;

// NULL if there is none of that name.
const Target *target_named(const char *name);
// For listing them all: NULL past the last.
const Target *target_at(int index);
