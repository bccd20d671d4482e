// The part of two models in which they round alike.
#pragma once

#include "api/execution/reference.h"

// Runs both models, which must have come to an end on these feeds before. `common` gets, for each
// and by value id, whether a value is a float tensor that the other model computes too, to the bit,
// or is needed for one.
Status common_values_find(Arena *arena, Model *const models[2], const FeedVec *feeds,
                          const bool *common[2], Error *error);
