// What a defined op's definition suggests about its operands and parameters. The checker takes
// these as hints for what to try first, and no proof depends on them.
#pragma once

#include "language/rule.h"

// A parameter's description. One of a defined op gets the role that it has where it is passed on.
ParamSpec signature_param(Arena *arena, const Op *op, int param);
// The dtypes that an operand is likely to need: a defined op's is checked where it is passed on.
DTypeSet signature_dtypes(Arena *arena, const Op *op, int operand);
// The primitive, if any, that decides how an op's operands must fit together.
const Op *signature_core_op(const Op *op);
// The operand of a call that is the `g` of a gradient op, and so follows from the rest; or -1.
int signature_gradient_operand(const Pattern *pattern);
