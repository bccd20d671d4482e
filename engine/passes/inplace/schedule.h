// Choosing among the orders that the constraints allow.
#pragma once

#include "passes/inplace/ordering.h"

// Relinks the graph's nodes. With a seed other than 0, in a random legal order.
void schedule_apply(Graph *graph, const Ordering *ordering, Arena *arena, uint64_t seed);
