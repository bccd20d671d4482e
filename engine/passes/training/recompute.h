// Computing activations again in the backward pass, so that they need not be kept.
#pragma once

#include "ir/graph.h"

// For a sorted training graph that no rule will change again. If any node's HINT_RECOMPUTE is not
// 0, those nodes are repeated. Otherwise the choice is made here. A node whose hint is 0 never is.
Status recompute_activations(Model *model, Error *error);
// Gives each reader of a narrowed weight a Cast of its own, so that only the master is kept.
void recompute_weight_casts(Model *model);
