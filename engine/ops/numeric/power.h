// Pow, whose operands may have different types.
#pragma once

#include "ops/elementwise.h"

// NULL for types that Pow does not take.
ElementwiseLoop *power_loop(DType base, DType exponent);
