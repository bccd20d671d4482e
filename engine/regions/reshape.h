// The map of a box through a Reshape.
#pragma once

#include "regions/region.h"

// Adds to `result` the boxes that hold a box's elements once `from` is reshaped to `to`.
bool reshape_box(Arena *arena, Box box, int from_rank, const int64_t *from, const int64_t *to,
                 Region *result);
