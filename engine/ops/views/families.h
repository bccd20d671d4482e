// The ops that move, select and make elements without computing on them, for ops/table.c.
#pragma once

#include "ops/table.h"

extern const OpFamily reshape_family, layout_family, slice_family, pad_family, indexing_family,
    generate_family, random_family, resize_family, einsum_family, sequence_family, control_family,
    recurrent_family, algorithm_family;
