// The families of ops in C, which ops/table.c joins, and what their tables share.
#pragma once

#include "ops/table.h"

extern const OpFamily elementwise_family, clip_family, reduce_family, along_axis_family,
    matmul_family, conv_family, pool_family, reshape_family, layout_family, slice_family,
    pad_family, indexing_family, generate_family, random_family, resize_family, einsum_family,
    sequence_family, control_family, recurrent_family, algorithm_family, linear_recurrence_family,
    packed_family;

// The types that ONNX allows in sums and products.
enum {
    DTYPES_SUMMABLE = DTYPES_FLOAT | DTYPES_INDEX | DTYPES(UINT32) | DTYPES(UINT64),
};

#define FLAG_PARAM(spelling, value)                                                                \
    { spelling, PARAM_INT, ROLE_FLAG, .fallback = INT_ATTR(value) }
#define AXIS_PARAM(value)                                                                          \
    { "axis", PARAM_INT, ROLE_AXIS, .fallback = INT_ATTR(value) }
