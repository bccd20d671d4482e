// The numbers that RandomUniform and RandomNormal draw.
#pragma once

#include "ir/graph.h"

// Fills `result` with the node's numbers for one seed, from a position on.
void random_fill(const Node *node, uint64_t draw, int64_t position, Tensor *result);
