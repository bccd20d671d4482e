// Pow, whose operands may have different types.
#pragma once

#include "ops/elementwise/loops.h"

// NULL for types that Pow does not take.
ElementwiseLoop *power_loop(DType base, DType exponent);
