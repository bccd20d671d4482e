// Ops that were stored in a database of format 2, when parameters had no declared types.
#pragma once

#include "ir/op.h"

// Declares the types that the names of a standard op's parameters implied. Its body relies on them.
void format2_declare_types(Arena *arena, Op *op, ParamSpec *params);
