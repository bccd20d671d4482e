// The order of a training graph's nodes, which decides how long its tensors live.
#pragma once

#include "ir/graph.h"

// Puts each slice's nodes together. A node of no slice runs when one needs it, or else at the end.
Status order_slices(Graph *graph, bool last_first, Error *error);
// Moves what follows from the gradients, such as the updates, to the earliest place at which its
// gradients are ready and the backward pass has finished with the weights that it reads.
Status order_updates(Graph *graph, Error *error);

// The value whose storage this one is a view of, or else itself.
const Value *value_under_views(const Value *value);
