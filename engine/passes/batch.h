// Running a batch as slices in turn. The rules in rules/shard/ do the work between these two steps.
#pragma once

#include "ir/graph.h"

// Cuts each input that has the batch as its first axis into slices, and joins them with the
// library's Joined op. The batch is the first axis of the first input that has one and is
// none of `weights`.
Status batch_cut_inputs(Model *model, int slices, ValueVec weights, Error *error);
// Orders the nodes so that each slice is finished before the next is begun.
Status batch_order_slices(Graph *graph, Error *error);
