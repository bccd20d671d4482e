// Finds the ops that are undefined for some numbers, such as Sqrt, and may be given one.
#pragma once

#include "ops/build.h"

static inline bool may_be_float(const Value *value) {
    return value && (value->type.dtype == DTYPE_UNKNOWN || dtype_is_float(value->type.dtype));
}

// Whether the node is such an op, and nothing in the graph keeps its operand inside the domain.
bool may_leave_domain(Builder *builder, const Node *node);
