// Computing activations again in the backward pass, so that they need not be kept.
#pragma once

#include "ir/graph.h"

// For a sorted training graph that no rule will change again. If any node's HINT_RECOMPUTE is not
// 0, those nodes are repeated. Otherwise the choice is made here. A node whose hint is 0 never is.
Status recompute_activations(Model *model, Error *error);
// Gives each reader of a narrowed weight a Cast of its own, so that only the master is kept.
void recompute_weight_casts(Model *model);
// Leaves HINT_REPEATED only on the nodes that start a repetition, which is enough to keep a file's
// repeats apart from their originals. onnxruntime refuses a model in which an activation that it
// fuses with a Gemm has any hint.
void recompute_drop_needless_marks(Model *model);
