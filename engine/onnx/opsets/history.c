#include "onnx/opsets/history.h"

#include <limits.h>
#include <stdlib.h>

#include "base/text.h"

// clang-format off
enum {
    F8 = DTYPES_FLOAT8, F16 = DTYPES(FLOAT16), BF16 = DTYPES(BFLOAT16), F32 = DTYPES(FLOAT32),
    F64 = DTYPES(FLOAT64), IEEE = F16 | F32 | F64, BOOL = DTYPES(BOOL),
    I8 = DTYPES(INT8), I16 = DTYPES(INT16), I32 = DTYPES(INT32), I64 = DTYPES(INT64),
    U8 = DTYPES(UINT8), U16 = DTYPES(UINT16), U32 = DTYPES(UINT32), U64 = DTYPES(UINT64),
    NARROW = I8 | I16 | U8 | U16, WIDE = I32 | I64 | U32 | U64, SIGNED = DTYPES_SIGNED,
    INTS = NARROW | WIDE, ANY = IEEE | INTS | BOOL,
};

#define TYPES(opset, dtypes) {CHANGE_TYPES, (opset), (dtypes), NULL}
#define RESULTS(opset, dtypes) {CHANGE_RESULTS, (opset), (dtypes), NULL}
#define GAINS(opset, param) {CHANGE_GAINS, (opset), 0, (param)}
#define MOVES(opset, param) {CHANGE_MOVES, (opset), 0, (param)}
#define BREAKS(opset) {CHANGE_BREAKS, (opset), 0, NULL}
#define KNOWN_FROM(opset) {CHANGE_KNOWN_FROM, (opset), 0, NULL}

// Sorted by name. Opset 1 stands for the op's first version that is still in opset 7 or came later.
// tests/compare/opset_history.py holds the types and parameters against ONNX's own schemas.
static const History histories[] = {
    {"Abs", {TYPES(1, IEEE | INTS), TYPES(13, BF16)}},
    {"Acos", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"Acosh", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"Add", {TYPES(1, IEEE | WIDE), TYPES(13, BF16), TYPES(14, NARROW)}},
    {"AffineGrid", {TYPES(1, IEEE | BF16)}},
    {"And", {TYPES(1, BOOL)}},
    {"ArgMax", {TYPES(1, IEEE | INTS), GAINS(12, "select_last_index"), TYPES(13, BF16)}},
    {"ArgMin", {TYPES(1, IEEE | INTS), GAINS(12, "select_last_index"), TYPES(13, BF16)}},
    {"Asin", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"Asinh", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"Atan", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"Atanh", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"Attention", {TYPES(1, IEEE | BF16), BREAKS(24), GAINS(25, "left_window_size"),
        GAINS(25, "right_window_size")}},
    {"AveragePool", {TYPES(1, IEEE), GAINS(10, "ceil_mode"), GAINS(19, "dilations"),
        TYPES(22, BF16)}},
    {"BatchNormalization", {TYPES(1, IEEE), TYPES(14, BF16), GAINS(14, "training_mode"),
        KNOWN_FROM(7), BREAKS(9), BREAKS(14)}},
    {"Bernoulli", {TYPES(1, IEEE), RESULTS(1, ANY | BF16), TYPES(22, BF16)}},
    {"BitShift", {TYPES(1, U8 | U16 | U32 | U64), TYPES(28, SIGNED)}},
    {"BitwiseAnd", {TYPES(1, INTS)}},
    {"BitwiseNot", {TYPES(1, INTS)}},
    {"BitwiseOr", {TYPES(1, INTS)}},
    {"BitwiseXor", {TYPES(1, INTS)}},
    {"BlackmanWindow", {TYPES(1, I32 | I64)}},
    {"Cast", {TYPES(1, ANY), RESULTS(1, ANY), TYPES(13, BF16), RESULTS(13, BF16), TYPES(19, F8),
        RESULTS(19, F8), GAINS(19, "saturate"), KNOWN_FROM(6), GAINS(24, "round_mode")}},
    {"CastLike", {TYPES(1, ANY | BF16), RESULTS(1, ANY | BF16), TYPES(19, F8), RESULTS(19, F8),
        GAINS(19, "saturate"), GAINS(24, "round_mode")}},
    {"CausalConvWithState", {TYPES(1, F16 | F32 | BF16), GAINS(29, "dilation")}},
    {"Ceil", {TYPES(1, IEEE), TYPES(13, BF16)}},
    {"Celu", {TYPES(1, F32), TYPES(28, F16 | BF16 | F64)}},
    {"CenterCropPad", {TYPES(1, ANY | BF16)}},
    {"Clip", {TYPES(1, IEEE), MOVES(11, "max"), MOVES(11, "min"), TYPES(12, INTS),
        TYPES(13, BF16)}},
    {"Col2Im", {TYPES(1, ANY | BF16)}},
    {"Compress", {TYPES(1, ANY), TYPES(28, BF16)}},
    {"Concat", {TYPES(1, ANY), TYPES(13, BF16), KNOWN_FROM(4)}},
    {"Constant", {RESULTS(1, IEEE), RESULTS(9, INTS | BOOL), RESULTS(13, BF16), RESULTS(19, F8)}},
    {"ConstantOfShape", {RESULTS(1, ANY), RESULTS(20, BF16 | F8)}},
    {"Conv", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"ConvInteger", {TYPES(1, I8 | U8)}},
    {"ConvTranspose", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"Cos", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"Cosh", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"CumProd", {TYPES(1, WIDE | IEEE | BF16)}},
    {"CumSum", {TYPES(1, WIDE | F32 | F64), TYPES(14, F16 | BF16)}},
    {"DFT", {TYPES(1, IEEE | BF16), MOVES(20, "axis")}},
    {"DeformConv", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"DepthToSpace", {TYPES(1, ANY), GAINS(11, "mode"), TYPES(13, BF16)}},
    {"DequantizeLinear", {TYPES(1, I8 | I32 | U8), RESULTS(1, F32), GAINS(13, "axis"),
        TYPES(19, F8), RESULTS(19, F16 | BF16), TYPES(21, I16 | U16), GAINS(21, "block_size"),
        GAINS(23, "output_dtype")}},
    {"Det", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"Div", {TYPES(1, IEEE | WIDE), TYPES(13, BF16), TYPES(14, NARROW)}},
    {"Dropout", {TYPES(1, IEEE), GAINS(12, "seed"), MOVES(12, "ratio"), TYPES(13, BF16),
        TYPES(22, F8), KNOWN_FROM(7), BREAKS(10), GAINS(12, "training_mode")}},
    {"DynamicQuantizeLinear", {TYPES(1, F32)}},
    {"Einsum", {TYPES(1, IEEE | INTS), TYPES(28, BF16)}},
    {"Elu", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"Equal", {TYPES(1, I32 | I64 | BOOL), TYPES(11, IEEE | NARROW | U32 | U64), TYPES(13, BF16)}},
    {"Erf", {TYPES(1, IEEE), TYPES(13, BF16), BREAKS(13)}},
    {"Exp", {TYPES(1, IEEE), TYPES(13, BF16)}},
    {"Expand", {TYPES(1, ANY), TYPES(13, BF16)}},
    {"EyeLike", {TYPES(1, ANY), RESULTS(1, ANY), TYPES(22, BF16), RESULTS(22, BF16)}},
    {"Flatten", {TYPES(1, IEEE), TYPES(9, INTS | BOOL), TYPES(13, BF16), TYPES(21, F8)}},
    {"Floor", {TYPES(1, IEEE), TYPES(13, BF16)}},
    {"GRU", {TYPES(1, IEEE), GAINS(14, "layout"), TYPES(22, BF16), KNOWN_FROM(7)}},
    {"Gather", {TYPES(1, ANY), TYPES(13, BF16)}},
    {"GatherElements", {TYPES(1, ANY), TYPES(13, BF16)}},
    {"GatherND", {TYPES(1, ANY), GAINS(12, "batch_dims"), TYPES(13, BF16)}},
    {"Gelu", {TYPES(1, IEEE | BF16)}},
    {"Gemm", {TYPES(1, IEEE), TYPES(9, WIDE), TYPES(13, BF16)}},
    {"GlobalAveragePool", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"GlobalLpPool", {TYPES(1, IEEE), TYPES(22, BF16), KNOWN_FROM(2)}},
    {"GlobalMaxPool", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"Greater", {TYPES(1, IEEE), TYPES(9, INTS), TYPES(13, BF16)}},
    {"GreaterOrEqual", {TYPES(1, IEEE | INTS), TYPES(16, BF16)}},
    {"GridSample", {TYPES(1, ANY), TYPES(22, BF16), BREAKS(20)}},
    {"GroupNormalization", {TYPES(1, IEEE | BF16), GAINS(21, "stash_type"), BREAKS(21)}},
    {"HammingWindow", {TYPES(1, I32 | I64), BREAKS(29), GAINS(29, "alpha"), GAINS(29, "beta")}},
    {"HannWindow", {TYPES(1, I32 | I64)}},
    {"HardSigmoid", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"HardSwish", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"Hardmax", {TYPES(1, IEEE), TYPES(13, BF16), BREAKS(13)}},
    {"Identity", {TYPES(1, ANY), TYPES(13, BF16), TYPES(19, F8)}},
    {"InstanceNormalization", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"IsInf", {TYPES(1, F32 | F64), TYPES(20, F16 | BF16 | F8)}},
    {"IsNaN", {TYPES(1, IEEE), TYPES(13, BF16), TYPES(20, F8)}},
    {"LRN", {TYPES(1, IEEE), TYPES(13, BF16)}},
    {"LSTM", {TYPES(1, IEEE), GAINS(14, "layout"), TYPES(22, BF16), KNOWN_FROM(7)}},
    {"LayerNormalization", {TYPES(1, IEEE | BF16)}},
    {"LeakyRelu", {TYPES(1, IEEE), TYPES(16, BF16)}},
    {"Less", {TYPES(1, IEEE), TYPES(9, INTS), TYPES(13, BF16)}},
    {"LessOrEqual", {TYPES(1, IEEE | INTS), TYPES(16, BF16)}},
    {"LinearAttention", {TYPES(1, F16 | F32 | BF16), GAINS(29, "v_num_heads")}},
    {"Log", {TYPES(1, IEEE), TYPES(13, BF16)}},
    {"LogSoftmax", {TYPES(1, IEEE), TYPES(13, BF16), BREAKS(13)}},
    {"LpNormalization", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"LpPool", {TYPES(1, IEEE), GAINS(18, "ceil_mode"), GAINS(18, "dilations"), TYPES(22, BF16),
        KNOWN_FROM(2)}},
    {"MatMul", {TYPES(1, IEEE), TYPES(9, WIDE), TYPES(13, BF16)}},
    {"MatMulInteger", {TYPES(1, I8 | U8)}},
    {"Max", {TYPES(1, IEEE), TYPES(12, INTS), TYPES(13, BF16)}},
    {"MaxPool", {TYPES(1, IEEE), GAINS(8, "storage_order"), GAINS(10, "ceil_mode"),
        GAINS(10, "dilations"), TYPES(12, I8 | U8), TYPES(22, BF16)}},
    {"MaxRoiPool", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"MaxUnpool", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"Mean", {TYPES(1, IEEE), TYPES(13, BF16)}},
    {"MeanVarianceNormalization", {TYPES(1, IEEE), TYPES(13, BF16), GAINS(29, "epsilon"),
        BREAKS(9)}},
    {"MelWeightMatrix", {TYPES(1, I32 | I64)}},
    {"Min", {TYPES(1, IEEE), TYPES(12, INTS), TYPES(13, BF16)}},
    {"Mish", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"Mod", {TYPES(1, IEEE | INTS), TYPES(13, BF16)}},
    {"Mul", {TYPES(1, IEEE | WIDE), TYPES(13, BF16), TYPES(14, NARROW)}},
    {"Multinomial", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"Neg", {TYPES(1, IEEE | SIGNED), TYPES(13, BF16)}},
    {"NegativeLogLikelihoodLoss", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"NonMaxSuppression", {TYPES(1, F32)}},
    {"NonZero", {TYPES(1, ANY), TYPES(13, BF16)}},
    {"Not", {TYPES(1, BOOL)}},
    {"OneHot", {TYPES(1, IEEE | INTS), RESULTS(1, ANY), RESULTS(28, BF16)}},
    {"Or", {TYPES(1, BOOL)}},
    {"PRelu", {TYPES(1, IEEE), TYPES(9, WIDE), TYPES(16, BF16), KNOWN_FROM(7)}},
    {"Pad", {TYPES(1, IEEE), TYPES(11, INTS), MOVES(11, "pads"), MOVES(11, "constant_value"),
        TYPES(13, BF16 | BOOL), TYPES(21, F8), KNOWN_FROM(2), GAINS(18, "axes")}},
    {"Pow", {TYPES(1, IEEE), TYPES(12, I32 | I64), TYPES(13, BF16)}},
    {"QLinearConv", {TYPES(1, I8 | U8)}},
    {"QLinearMatMul", {TYPES(1, I8 | U8), TYPES(21, F8)}},
    {"QuantizeLinear", {TYPES(1, F32 | I32), RESULTS(1, I8 | U8), GAINS(13, "axis"),
        TYPES(19, F16 | BF16), RESULTS(19, F8), GAINS(19, "saturate"), RESULTS(21, I16 | U16),
        GAINS(21, "block_size"), GAINS(21, "output_dtype"), GAINS(23, "precision")}},
    {"RMSNormalization", {TYPES(1, IEEE | BF16)}},
    {"RNN", {TYPES(1, IEEE), GAINS(14, "layout"), TYPES(22, BF16), KNOWN_FROM(7)}},
    {"RandomNormal", {RESULTS(1, IEEE), RESULTS(22, BF16)}},
    {"RandomNormalLike", {TYPES(1, ANY), RESULTS(1, IEEE), TYPES(22, BF16), RESULTS(22, BF16)}},
    {"RandomUniform", {RESULTS(1, IEEE), RESULTS(22, BF16)}},
    {"RandomUniformLike", {TYPES(1, ANY), RESULTS(1, IEEE), TYPES(22, BF16), RESULTS(22, BF16)}},
    {"Range", {TYPES(1, F32 | F64 | I16 | I32 | I64), TYPES(27, F16 | BF16), GAINS(27, "stash_type")}},
    {"Reciprocal", {TYPES(1, IEEE), TYPES(13, BF16)}},
    {"ReduceL1", {TYPES(1, IEEE | WIDE), TYPES(13, BF16), GAINS(18, "noop_with_empty_axes"),
        MOVES(18, "axes")}},
    {"ReduceL2", {TYPES(1, IEEE | WIDE), TYPES(13, BF16), GAINS(18, "noop_with_empty_axes"),
        MOVES(18, "axes")}},
    {"ReduceLogSum", {TYPES(1, IEEE | WIDE), TYPES(13, BF16), GAINS(18, "noop_with_empty_axes"),
        MOVES(18, "axes")}},
    {"ReduceLogSumExp", {TYPES(1, IEEE | WIDE), TYPES(13, BF16), GAINS(18, "noop_with_empty_axes"),
        MOVES(18, "axes")}},
    {"ReduceMax", {TYPES(1, IEEE | WIDE), TYPES(12, I8 | U8), TYPES(13, BF16),
        GAINS(18, "noop_with_empty_axes"), MOVES(18, "axes"), TYPES(20, BOOL)}},
    {"ReduceMean", {TYPES(1, IEEE | WIDE), TYPES(13, BF16), GAINS(18, "noop_with_empty_axes"),
        MOVES(18, "axes")}},
    {"ReduceMin", {TYPES(1, IEEE | WIDE), TYPES(12, I8 | U8), TYPES(13, BF16),
        GAINS(18, "noop_with_empty_axes"), MOVES(18, "axes"), TYPES(20, BOOL)}},
    {"ReduceProd", {TYPES(1, IEEE | WIDE), TYPES(13, BF16), GAINS(18, "noop_with_empty_axes"),
        MOVES(18, "axes")}},
    {"ReduceSum", {TYPES(1, IEEE | WIDE), TYPES(13, BF16), GAINS(13, "noop_with_empty_axes"),
        MOVES(13, "axes")}},
    {"ReduceSumSquare", {TYPES(1, IEEE | WIDE), TYPES(13, BF16), GAINS(18, "noop_with_empty_axes"),
        MOVES(18, "axes")}},
    {"Relu", {TYPES(1, IEEE), TYPES(13, BF16), TYPES(14, SIGNED)}},
    {"Reshape", {TYPES(1, ANY), TYPES(13, BF16), GAINS(14, "allowzero"), TYPES(19, F8),
        MOVES(5, "shape")}},
    {"Resize", {TYPES(1, ANY), GAINS(11, "cubic_coeff_a"), GAINS(11, "exclude_outside"),
        GAINS(11, "extrapolation_value"), TYPES(13, BF16), GAINS(18, "antialias"),
        GAINS(18, "axes"), GAINS(18, "keep_aspect_ratio_policy"), KNOWN_FROM(7), MOVES(9, "scales"),
        BREAKS(11), GAINS(11, "roi"), GAINS(11, "sizes")}},
    {"ReverseSequence", {TYPES(1, ANY), TYPES(28, BF16)}},
    {"RoiAlign", {TYPES(1, IEEE), GAINS(16, "coordinate_transformation_mode"), TYPES(22, BF16),
        BREAKS(16)}},
    {"RotaryEmbedding", {TYPES(1, F16 | F32 | BF16)}},
    {"Round", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"STFT", {TYPES(1, IEEE | BF16)}},
    {"Scan", {KNOWN_FROM(9)}},
    {"Scatter", {BREAKS(11)}},
    {"ScatterElements", {TYPES(1, ANY), TYPES(13, BF16), GAINS(16, "reduction")}},
    {"ScatterND", {TYPES(1, ANY), TYPES(13, BF16), GAINS(16, "reduction")}},
    {"Selu", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"Shape", {TYPES(1, ANY), TYPES(13, BF16), GAINS(15, "end"), GAINS(15, "start"),
        TYPES(19, F8)}},
    {"Shrink", {TYPES(1, IEEE | INTS)}},
    {"Sigmoid", {TYPES(1, IEEE), TYPES(13, BF16)}},
    {"Sign", {TYPES(1, IEEE | INTS), TYPES(13, BF16)}},
    {"Sin", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"Sinh", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"Size", {TYPES(1, ANY), TYPES(13, BF16), TYPES(19, F8)}},
    {"Slice", {TYPES(1, ANY), MOVES(10, "axes"), MOVES(10, "ends"), MOVES(10, "starts"),
        TYPES(13, BF16), GAINS(10, "steps")}},
    {"Softmax", {TYPES(1, IEEE), TYPES(13, BF16), BREAKS(13)}},
    {"SoftmaxCrossEntropyLoss", {TYPES(1, IEEE), TYPES(13, BF16)}},
    {"Softplus", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"Softsign", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"SpaceToDepth", {TYPES(1, ANY), TYPES(13, BF16), GAINS(28, "mode")}},
    {"Split", {TYPES(1, ANY), TYPES(13, BF16), MOVES(13, "split"), GAINS(18, "num_outputs"),
        KNOWN_FROM(2), BREAKS(18)}},
    {"SplitToSequence", {TYPES(1, ANY), TYPES(24, BF16)}},
    {"Sqrt", {TYPES(1, IEEE), TYPES(13, BF16)}},
    {"Squeeze", {TYPES(1, ANY), TYPES(13, BF16), MOVES(13, "axes"), TYPES(21, F8)}},
    {"Sub", {TYPES(1, IEEE | WIDE), TYPES(13, BF16), TYPES(14, NARROW)}},
    {"Sum", {TYPES(1, IEEE), TYPES(13, BF16)}},
    {"SwiGLU", {TYPES(1, IEEE | BF16)}},
    {"Swish", {TYPES(1, IEEE | BF16)}},
    {"Tan", {TYPES(1, IEEE), TYPES(22, BF16)}},
    {"Tanh", {TYPES(1, IEEE), TYPES(13, BF16)}},
    {"TensorScatter", {TYPES(1, ANY | BF16 | F8)}},
    {"ThresholdedRelu", {TYPES(1, IEEE), TYPES(22, BF16), BREAKS(10)}},
    {"Tile", {TYPES(1, ANY), TYPES(13, BF16), KNOWN_FROM(6)}},
    {"TopK", {TYPES(1, IEEE), MOVES(10, "k"), TYPES(11, INTS), GAINS(11, "largest"),
        GAINS(11, "sorted"), TYPES(24, BF16)}},
    {"Transpose", {TYPES(1, ANY), TYPES(13, BF16), TYPES(21, F8)}},
    {"Trilu", {TYPES(1, ANY | BF16)}},
    {"Unique", {TYPES(1, ANY), TYPES(28, BF16)}},
    {"Unsqueeze", {TYPES(1, ANY), TYPES(13, BF16), MOVES(13, "axes"), TYPES(21, F8)}},
    {"Upsample", {BREAKS(7), BREAKS(9), BREAKS(10)}},
    {"Where", {TYPES(1, ANY), TYPES(16, BF16)}},
    {"Xor", {TYPES(1, BOOL)}},
};
// clang-format on

#define FOR_CHANGES(change, history)                                                               \
    for (const Change *change = (history)->changes;                                                \
         change < (history)->changes + MAX_CHANGES && change->kind != CHANGE_NONE; change++)

// The first eight letters as a number that sorts as the name does.
static uint64_t leading_letters(const char *padded) {
    uint64_t letters;
    memcpy(&letters, padded, sizeof letters);
    return __builtin_bswap64(letters);
}

// Every new node comes here, so the search compares numbers and has no branch to mispredict.
const History *history_of(const char *op) {
    static const History unchanged = {.op = ""};
    uint64_t wanted = 0;
    for (int i = 0; i < 8 && op[i]; i++)
        wanted |= (uint64_t)(unsigned char)op[i] << (56 - 8 * i);
    const History *found = histories, *end = histories + COUNT_OF(histories);
    for (int count = COUNT_OF(histories); count > 1; count -= count / 2)
        found += leading_letters(found[count / 2 - 1].op) < wanted ? count / 2 : 0;
    for (; found < end && leading_letters(found->op) == wanted; found++)
        if (string_equal(found->op, op))
            return found;
    return &unchanged;
}

int history_opset(const History *history, ChangeKind kind, const char *param) {
    FOR_CHANGES (change, history)
        if (change->kind == kind && (!param || string_equal(change->param, param)))
            return change->opset;
    return 0;
}

int history_dtype_opset(const History *history, ChangeKind kind, DType dtype) {
    int opset = 0;
    FOR_CHANGES (change, history) {
        if (change->kind != kind)
            continue;
        if (dtype_in(dtype, change->dtypes))
            return change->opset;
        opset = INT_MAX;
    }
    return opset;
}

bool history_covers(const History *history, int opset) {
    FOR_CHANGES (change, history)
        if (change->kind == CHANGE_KNOWN_FROM && opset < change->opset)
            return false;
    return opset <= LAST_SURVEYED_OPSET;
}

int history_break(const History *history, int from, int to) {
    FOR_CHANGES (change, history)
        if (from < change->opset && change->opset <= to &&
            (change->kind == CHANGE_MOVES || change->kind == CHANGE_BREAKS ||
             change->kind == CHANGE_KNOWN_FROM))
            return change->opset;
    return 0;
}

bool history_retires(const char *op, int from, int to) {
    static const char *const EXPERIMENTAL[] = {
        "ATen",    "Affine",      "ConstantFill",       "Crop",  "DynamicSlice", "GivenTensorFill",
        "GRUUnit", "ImageScaler", "ParametricSoftplus", "Scale", "ScaledTanh"};
    for (int i = 0; i < COUNT_OF(EXPERIMENTAL) && from < RETIRING_OPSET && to >= RETIRING_OPSET;
         i++)
        if (string_equal(op, EXPERIMENTAL[i]))
            return true;
    return false;
}

int history_ir_version(int opset) {
    static const int first_opsets[] = {9,  10, 11, 12, 15, 19,
                                       21, 23, 24, 25, 28}; // Of IR 4 and up.
    int version = 3;
    for (int i = 0; i < COUNT_OF(first_opsets) && opset >= first_opsets[i]; i++)
        version++;
    return version;
}
