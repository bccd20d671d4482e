// Gradient accumulation: the forward graph is sliced before it is differentiated.
#pragma once

#include "ir/graph.h"
#include "language/rule.h"

// Before the rules that move Joined run: an op in the batch's path for which none of `rules` is
// written gives way to its definition.
Status slices_expose_ops(Model *model, RuleVec rules, Error *error);

// After they have run: gives each node its slice, and puts the last slice first, so that the
// backward pass meets the first slice first. `*obstacle` is NULL, or else a node that needs the
// whole batch and so keeps the slices from saving memory. No node has a slice in that case.
Status slices_separate(Model *model, ValueVec weights, const Value *loss, const Node **obstacle,
                       Error *error);
