// The larger and the smaller of two floats, as Max, Min and the reductions take them: NaN passes
// through, and -0 is below 0, so that the order of the operands never matters.
#pragma once

#define FLOAT_MAX(a, b) ((a) > (b) ? (a) : (b) > (a) || ((a) == (b) && (a) != 0) ? (b) : (a) + (b))
#define FLOAT_MIN(a, b) (-FLOAT_MAX(-(a), -(b)))
