// Walking over a dense tensor row by row, along with smaller ones that broadcast to it.
#pragma once

#include "ir/tensor.h"

enum { MAX_WALKED = 3 };

// Axes that every tensor passes in the same way are merged, so rows are as long as they can be.
typedef struct Walk {
    int64_t length;              // Of a row.
    int steps[MAX_WALKED];       // Within a row: 1, or 0 for a tensor that is broadcast along it.
    int64_t position;            // Of the row in the whole tensor.
    int64_t offsets[MAX_WALKED]; // Of the row in the others.
    int count, rank;
    int64_t sizes[MAX_RANK + 1], index[MAX_RANK + 1]; // Innermost first.
    int64_t strides[MAX_RANK + 1][MAX_WALKED];
} Walk;

// Starts at the first row. `whole` must not be empty. Only the tensors' shapes are read.
void walk_start(Walk *walk, const Tensor *whole, int count, const Tensor *const *parts);
// False after the last row.
bool walk_next(Walk *walk);
