// The ops that are written in C, and the positions of their parameters.
#pragma once

typedef enum OpCode {
    // Not ops of the language.
    OP_OPAQUE,  // A node that is not understood: it passes through as the file had it.
    OP_RESULTS, // Reads a graph's outputs.
    OP_SIZES,   // Only a draft: an int64 tensor whose `elements` are symbolic. See build_sizes.

    // Elementwise primitives.
    OP_NEG,
    OP_ABS,
    OP_SIGN,
    OP_FLOOR,
    OP_CEIL,
    OP_ROUND,
    OP_SQRT,
    OP_EXP,
    OP_LOG,
    OP_EXPM1,
    OP_LOG1P,
    OP_SIN,
    OP_COS,
    OP_TAN,
    OP_ASIN,
    OP_ACOS,
    OP_ATAN,
    OP_SINH,
    OP_COSH,
    OP_TANH,
    OP_ASINH,
    OP_ACOSH,
    OP_ATANH,
    OP_ERF,
    OP_SIGMOID,
    OP_IS_NAN,
    OP_NOT,
    OP_BITWISE_NOT,
    OP_ADD,
    OP_SUB,
    OP_MUL,
    OP_DIV,
    OP_POW,
    OP_MOD,
    OP_ATAN2,
    OP_MAX, // Variadic, as is OP_MIN.
    OP_MIN,
    OP_AND,
    OP_OR,
    OP_XOR,
    OP_BITWISE_AND,
    OP_BITWISE_OR,
    OP_BITWISE_XOR,
    OP_BIT_SHIFT,
    OP_EQUAL,
    OP_LESS,
    OP_LESS_OR_EQUAL,
    OP_GREATER,
    OP_GREATER_OR_EQUAL,
    OP_WHERE,
    OP_CAST,
    // A cast between float types that is the identity in real arithmetic. Definitions use it to
    // compute narrow floats in float32.
    OP_CHANGE_PRECISION,

    // View primitives.
    OP_IDENTITY,
    OP_DETACH, // An identity that stops gradients.
    OP_RESHAPE,
    OP_TRANSPOSE,
    OP_SLICE,
    OP_REVERSE,
    OP_EXPAND,
    OP_PAD,
    OP_CONCAT,

    // Indexing primitives.
    OP_GATHER,
    OP_GATHER_ELEMENTS,
    OP_GATHER_ND,
    OP_SCATTER_ELEMENTS,
    OP_SCATTER_ND,

    // Primitives along axes.
    OP_REDUCE_SUM,
    OP_REDUCE_PROD,
    OP_REDUCE_MAX,
    OP_REDUCE_MIN,
    OP_ARG_MAX,
    OP_ARG_MIN,
    OP_TOP_K,
    OP_CUM_SUM,
    OP_CUM_PROD,

    // Products and windows.
    OP_MATMUL,
    OP_CONV,
    OP_CONV_TRANSPOSE,
    OP_MAX_POOL,
    OP_AVERAGE_POOL,

    // Primitives that make tensors.
    OP_SHAPE,
    OP_RANGE,
    OP_NON_ZERO,
    OP_RANDOM_UNIFORM,
    OP_RANDOM_NORMAL,

    // Control flow and sequences.
    OP_IF,
    OP_LOOP,
    OP_SCAN,
    OP_SEQUENCE_EMPTY,
    OP_SEQUENCE_CONSTRUCT,
    OP_SEQUENCE_AT,
    OP_SEQUENCE_INSERT,
    OP_SEQUENCE_ERASE,
    OP_SEQUENCE_LENGTH,
    OP_SPLIT_TO_SEQUENCE,
    OP_CONCAT_FROM_SEQUENCE,

    // Derived ops, whose inference or expansion the language cannot say.
    OP_SQUEEZE,
    OP_UNSQUEEZE,
    OP_FLATTEN,
    OP_SPLIT,
    OP_TILE,
    OP_SIZE,
    OP_CONSTANT_OF_SHAPE,
    OP_CLIP,
    OP_DROPOUT,
    OP_RESIZE,
    OP_EINSUM,
    OP_RNN,
    OP_GRU,
    OP_LSTM,
    OP_REQUANTIZING_LSTM,
    OP_LINEAR_RECURRENCE,

    // Algorithms that only the evaluator knows.
    OP_UNIQUE,
    OP_NON_MAX_SUPPRESSION,
    OP_DET,

    // Conversions of the packed types, which rules cannot name.
    OP_BIT_CAST,
    OP_PACKED_CAST,
    OP_PACKED_CAST_LIKE,
    OP_PACKED_QUANTIZE,
    OP_PACKED_DEQUANTIZE,

    OP_CODE_COUNT // Defined ops have ids from here on.
} OpCode;

enum { MOD_FMOD };
enum { BIT_SHIFT_DIRECTION };
enum { CAST_TO, CAST_SATURATE }; // ChangePrecision has the first.
enum { RESHAPE_SHAPE, RESHAPE_ALLOWZERO };
enum { TRANSPOSE_PERM };
enum { SLICE_STARTS, SLICE_ENDS, SLICE_AXES, SLICE_STEPS };
enum { REVERSE_DIMENSIONS };
enum { EXPAND_SHAPE };
// Known `axes` are spread into `pads`, which then covers every axis, and become ATTR_NONE.
enum { PAD_PADS, PAD_CONSTANT_VALUE, PAD_AXES, PAD_MODE };
enum { CONCAT_AXIS };
enum { GATHER_AXIS }; // GatherElements too.
enum { GATHER_ND_BATCH_DIMS };
enum { SCATTER_REDUCTION, SCATTER_AXIS }; // ScatterND has the first.
enum { REDUCE_AXES, REDUCE_KEEPDIMS, REDUCE_NOOP_WITH_EMPTY_AXES };
enum { ARG_AXIS, ARG_KEEPDIMS, ARG_SELECT_LAST_INDEX };
enum { TOP_K_K, TOP_K_AXIS, TOP_K_LARGEST, TOP_K_SORTED };
enum { CUM_SUM_AXIS, CUM_SUM_EXCLUSIVE, CUM_SUM_REVERSE };
// Convolutions and pools start with these. Once `pads` is known, `auto_pad` is "NOTSET".
enum {
    WINDOW_AUTO_PAD,
    WINDOW_KERNEL_SHAPE,
    WINDOW_STRIDES,
    WINDOW_DILATIONS,
    WINDOW_PADS,
    WINDOW_PARAMS
};
enum { CONV_GROUP = WINDOW_PARAMS, CONV_OUTPUT_PADDING, CONV_OUTPUT_SHAPE }; // Conv has the first.
enum { POOL_CEIL_MODE = WINDOW_PARAMS, MAX_POOL_STORAGE_ORDER };
enum { AVERAGE_POOL_COUNT_INCLUDE_PAD = POOL_CEIL_MODE + 1 };
enum { SHAPE_START, SHAPE_END };
enum { SQUEEZE_AXES }; // Unsqueeze too.
enum { FLATTEN_AXIS };
// Once `split` is known, `num_outputs` is ATTR_NONE.
enum { SPLIT_SPLIT, SPLIT_AXIS, SPLIT_NUM_OUTPUTS };
enum { TILE_REPEATS };
enum { CONSTANT_OF_SHAPE_SHAPE, CONSTANT_OF_SHAPE_VALUE };
enum { CLIP_MIN, CLIP_MAX };
enum { RANDOM_SHAPE, RANDOM_DTYPE, RANDOM_SEED, RANDOM_LOW_OR_MEAN, RANDOM_HIGH_OR_SCALE };
enum { DROPOUT_RATIO, DROPOUT_TRAINING_MODE, DROPOUT_SEED };
enum { EINSUM_EQUATION };
enum {
    RESIZE_ROI,
    RESIZE_SCALES,
    RESIZE_SIZES,
    RESIZE_ANTIALIAS,
    RESIZE_AXES,
    RESIZE_COORDINATE_MODE,
    RESIZE_CUBIC_COEFF_A,
    RESIZE_EXCLUDE_OUTSIDE,
    RESIZE_EXTRAPOLATION,
    RESIZE_KEEP_ASPECT_RATIO_POLICY,
    RESIZE_MODE,
    RESIZE_NEAREST_MODE
};
enum {
    SCAN_INPUT_COUNT,
    SCAN_INPUT_AXES,
    SCAN_INPUT_DIRECTIONS,
    SCAN_OUTPUT_AXES,
    SCAN_OUTPUT_DIRECTIONS
};
// Of SplitToSequence and ConcatFromSequence.
enum { SEQUENCE_AXIS, SEQUENCE_KEEPDIMS, SEQUENCE_NEW_AXIS = SEQUENCE_KEEPDIMS };
// Not parameters, but the operands of RNN, GRU and LSTM.
enum {
    RECURRENT_INPUT,
    RECURRENT_WEIGHTS,
    RECURRENT_RECURRENCE,
    RECURRENT_BIASES,
    RECURRENT_LENGTHS,
    RECURRENT_INITIAL_H,
    RECURRENT_INITIAL_C,
    RECURRENT_PEEPHOLES
};
