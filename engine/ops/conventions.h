// What the names of a defined op's parameters mean: `axis` is an axis, `strides` belongs to a
// window.
#pragma once

#include "ops/build.h"

// Gives a defined op's parameters, `params`, the roles that their names suggest. A standard or
// shipped op also gets a `normalize` hook for them, so `since`, `flags` and `operands` must be set.
// Axes and windows are those of the operand called `x`, or else of the first.
void op_adopt_conventions(Op *op, ParamSpec *params);
// The rank from which that hook counts back a negative axis. The node must have an operand.
int conventions_axis_rank(const Node *node);
