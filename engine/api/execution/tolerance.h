// Whether two tensors are the same but for rounding.
#pragma once

#include "ir/graph.h"

// NULL if they agree, and else how they differ, for people. Integers must be equal, as must
// infinities, and NaN equals NaN. Floats a and b agree if |a - b| <= tolerance * (|a| + s), where s
// is the magnitude of a's smaller elements. A negative tolerance asks for the dtype's own.
const char *tensors_differ(Arena *arena, const Tensor *a, const Tensor *b, double tolerance);
// By value id, the tolerance of the coarsest float type in which the value or a float that it comes
// from is computed. It is negative for a value that nothing has rounded.
const double *tolerances_by_value(Arena *arena, const Model *model);

#define FLOAT32_TOLERANCE 1e-4
#define FLOAT16_TOLERANCE 1e-2

// The tolerance that two elements need in order to agree: its largest value, and its root mean
// square.
typedef struct Deviation {
    double largest, typical;
} Deviation;

// Infinite unless both are float tensors of one type and shape, with the same NaNs and infinities.
Deviation tensor_deviation(const Tensor *a, const Tensor *b);
