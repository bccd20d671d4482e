// Spreading a model over several chips. A node's chip is its hint __ipu_number, and a subgraph runs
// where its owner does.
#pragma once

#include "ops/build.h"

// Gives each node a chip. A model's own hints are followed, and one without any is cut evenly. This
// comes before the rules and the gradients, which keep to it.
Status placement_choose(Model *model, int chips, Error *error);
// Places the nodes that have been made since, and puts an IpuCopy between each tensor and its
// readers on another chip.
Status placement_insert_copies(Model *model, int chips, Error *error);
