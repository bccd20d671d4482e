// ONNX allows many nodes that onnxruntime cannot run. Its CPU provider has kernels for only some of
// an op's types, and some kernels have limits that the op has not: they refuse an empty tensor,
// say, or compute in too narrow a type. A firing is refused if it makes such a node, unless the
// model is no worse off: a matched node has the same flaw, or cannot be loaded at all.
//
// tests/compare/kernels.py holds both tables against onnxruntime 1.32.
#include "passes/protect/kernels.h"

#include "ir/order.h"
#include "onnx/onnx.h"
#include "ops/opcode.h"

// ---- Types

// Where in a node a type is read: the first operand, the second, or the first result.
typedef enum Place { FIRST, SECOND, RESULT, PLACE_COUNT } Place;

typedef struct TypeRow {
    Place place;
    int since; // The first opset for which it holds.
    DTypeSet dtypes;
    const char *ops;
} TypeRow;

// clang-format off
enum {
    F8 = DTYPES_FLOAT8, BF16 = DTYPES(BFLOAT16), F32 = DTYPES(FLOAT32), F64 = DTYPES(FLOAT64),
    I8 = DTYPES(INT8), I16 = DTYPES(INT16), I32 = DTYPES(INT32), I64 = DTYPES(INT64),
    U8 = DTYPES(UINT8), U16 = DTYPES(UINT16), U32 = DTYPES(UINT32), U64 = DTYPES(UINT64),
    F16 = DTYPES(FLOAT16), BOOL = DTYPES(BOOL),
    // onnxruntime runs a float16 node as a float32 one between Casts.
    SINGLE = F16 | F32, IEEE = SINGLE | F64,
    BYTES = I8 | U8, LONGS = I32 | I64, WIDE = LONGS | U32 | U64, INTS = BYTES | I16 | U16 | WIDE,
    ALL = IEEE | BF16 | F8 | INTS | BOOL, NONE = 0,
};

// An op that is not listed runs on all that ONNX allows. A later row overrides an earlier one.
static const TypeRow type_rows[] = {
    {FIRST, 1, SINGLE,
     "Acos Acosh Asin Asinh Atan Atanh Attention AveragePool Celu Clip Col2Im Conv ConvTranspose "
     "Cosh Det Elu Erf Gelu GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample HardSigmoid "
     "HardSwish Hardmax InstanceNormalization LRN LeakyRelu LpPool Max MaxPool MaxRoiPool "
     "MaxUnpool Mean Min Mish Multinomial PRelu QuantizeLinear RNN RotaryEmbedding Selu Sinh "
     "Softplus Softsign Tan ThresholdedRelu"},
    {FIRST, 1, IEEE,
     "AffineGrid BatchNormalization Ceil Cos DFT DeformConv DepthToSpace Dropout Exp Floor GRU "
     "Gemm GroupNormalization LSTM Log LogSoftmax LpNormalization NegativeLogLikelihoodLoss "
     "RMSNormalization RandomNormalLike RandomUniformLike Reciprocal Relu Round STFT Sigmoid Sin "
     "Softmax SoftmaxCrossEntropyLoss Sqrt Sum Tanh"},
    {FIRST, 1, IEEE | LONGS,
     "CumSum Einsum Pow ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceProd "
     "ReduceSum ReduceSumSquare"},
    {FIRST, 1, IEEE | INTS | BOOL,
     "Abs Add Div Equal Expand Greater GreaterOrEqual Less LessOrEqual Mod Mul Neg Size Sub Tile"},
    {FIRST, 1, ALL & ~F8, "Flatten Reshape Shape Squeeze Unsqueeze"},
    {FIRST, 1, IEEE | WIDE, "MatMul"},
    {FIRST, 1, IEEE | BYTES, "SpaceToDepth"},
    {FIRST, 1, IEEE | BYTES | LONGS | BOOL, "ArgMax ArgMin ReduceMax ReduceMin"},
    {FIRST, 1, IEEE | BYTES | WIDE | BOOL, "CenterCropPad Pad"},
    {FIRST, 1, IEEE | BYTES | I16 | LONGS, "TopK"},
    {FIRST, 1, IEEE | LONGS | BOOL, "SplitToSequence Trilu"},
    {FIRST, 1, IEEE | LONGS | U64, "EyeLike"},
    {FIRST, 1, IEEE | I8 | I64, "Unique"},
    {FIRST, 1, IEEE | F8, "IsNaN"},
    {FIRST, 1, SINGLE | U8 | LONGS | BOOL, "NonZero"},
    {FIRST, 1, SINGLE | BYTES | I32, "Resize"},
    {FIRST, 1, F32, "MeanVarianceNormalization"},
    {FIRST, 1, I64, "OneHot"},
    {FIRST, 1, U8, "QLinearConv QLinearMatMul"},
    {FIRST, 8, IEEE | BYTES, "MaxPool"},
    {FIRST, 8, IEEE | BYTES | WIDE, "Max Min"},
    {FIRST, 11, IEEE | BYTES, "DepthToSpace"},
    {FIRST, 12, IEEE | BYTES | WIDE, "Clip"},
    {FIRST, 14, IEEE | I8 | I32, "Relu"},
    {FIRST, 20, IEEE, "GridSample"},
    {FIRST, 20, ALL, "IsNaN"},
    {FIRST, 21, ALL, "Reshape Shape"},
    {FIRST, 21, IEEE | BF16 | BYTES | WIDE | BOOL, "Pad"},
    {FIRST, 22, NONE,
     "Bernoulli GlobalLpPool MaxRoiPool Multinomial RandomNormalLike RandomUniformLike RoiAlign"},
    {FIRST, 24, IEEE, "Swish"},
    {FIRST, 24, ALL & ~F8, "TensorScatter"},
    {FIRST, 26, IEEE | WIDE, "CumProd"},
    {FIRST, 28, ALL, "DepthToSpace SpaceToDepth"},
    {FIRST, 28, IEEE | BF16 | LONGS, "Einsum"},
    {FIRST, 28, IEEE | BF16 | I8 | I64, "Unique"},
    {FIRST, 28, NONE, "DequantizeLinear QuantizeLinear SwiGLU Swish"},
    {SECOND, 1, SINGLE, "DequantizeLinear QLinearMatMul QuantizeLinear"},
    {SECOND, 1, IEEE | LONGS, "Pow"},
    {SECOND, 1, I64, "CenterCropPad OneHot"},
    {RESULT, 1, IEEE | BYTES | LONGS | U32, "Where"},
    {RESULT, 1, F32 | F64, "RandomNormal RandomNormalLike RandomUniform RandomUniformLike"},
    {RESULT, 1, F32 | F64 | INTS, "BlackmanWindow HammingWindow HannWindow MelWeightMatrix"},
    {RESULT, 1, F32 | F64 | LONGS | U64, "EyeLike"},
    {RESULT, 1, F32 | I64, "OneHot"},
    {RESULT, 1, U8, "QLinearConv QLinearMatMul"},
    {RESULT, 22, NONE, "RandomNormal RandomUniform"},
};

// These may load with other types too, but that cannot be relied on. Most are functions, whose
// bodies onnxruntime runs in some opsets, and at times with constants rounded to float32.
static const char erratic_ops[] =
    "Attention BlackmanWindow Celu CenterCropPad Clip Elu Gelu HammingWindow HannWindow "
    "HardSigmoid HardSwish LeakyRelu MeanVarianceNormalization Mish OneHot PRelu QLinearConv "
    "QLinearMatMul ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare Relu Selu "
    "Softplus Softsign ThresholdedRelu";
// clang-format on

// ---- Limits. Each function says whether a node may overstep one: a size such as `batch` may be 0.

static Attr param(const Node *node, const char *name) {
    int index = op_param_index(node->op, name);
    return index < 0 ? (Attr){0} : node->params[index];
}

static bool may_be_empty_from(const Value *value, int64_t first_axis) {
    Type type = value->type;
    for (int64_t axis = first_axis; axis < type.rank; axis++)
        if (dim_less(dim_of(0), type.dims[axis]) != TRUTH_YES)
            return true;
    return type.rank == RANK_UNKNOWN;
}

static bool has_empty_operand(const Node *node) {
    for (int i = 0; i < node->operand_count && i < 3; i++) // Attention's past may be empty.
        if (may_be_empty_from(node->inputs[i], 0))
            return true;
    return false;
}

static bool has_empty_sample(const Node *node) {
    return may_be_empty_from(node->inputs[0], 1);
}

static bool has_empty_result(const Node *node) {
    return may_be_empty_from(node->outputs[0], 2);
}

static bool has_empty_row(const Node *node) {
    int64_t axis = param(node, "axis").integer, rank = node->inputs[0]->type.rank;
    return rank == RANK_UNKNOWN || may_be_empty_from(node->inputs[0], axis + (axis < 0 ? rank : 0));
}

static bool has_large_window(const Node *node) {
    return node->params[WINDOW_KERNEL_SHAPE].count > 3;
}

static bool pads_whole_window(const Node *node) {
    Attr pads = node->params[WINDOW_PADS], window = node->params[WINDOW_KERNEL_SHAPE];
    for (int i = 0; pads.kind == ATTR_INTS && i < pads.count && window.count > 0; i++)
        if (pads.ints[i] >= window.ints[i % window.count])
            return true;
    return false;
}

static bool pads_scalar(const Node *node) {
    return node->inputs[0]->type.rank <= 0;
}

static bool pads_beyond_contents(const Node *node) {
    const char *mode = node->params[PAD_MODE].string;
    Attr pads = node->params[PAD_PADS];
    Type type = node->inputs[0]->type;
    if (!string_equal(mode, "reflect"))
        return string_equal(mode, "wrap") && has_empty_operand(node);
    if (pads.kind != ATTR_INTS || pads.count != 2 * type.rank)
        return true;
    for (int i = 0; i < pads.count; i++)
        if (pads.ints[i] > 0 &&
            dim_less(dim_of(pads.ints[i]), type.dims[i % type.rank]) != TRUTH_YES)
            return true;
    return false;
}

static bool broadcasts_mask(const Node *node) {
    if (node->operand_count < 4)
        return false;
    Type q = node->inputs[0]->type, k = node->inputs[1]->type, mask = node->inputs[3]->type;
    if (q.rank < 2 || k.rank < 2 || mask.rank < 2)
        return true;
    bool has_past = node->operand_count > 4;
    return dim_equal(mask.dims[mask.rank - 2], q.dims[q.rank - 2]) != TRUTH_YES ||
           (!has_past && dim_equal(mask.dims[mask.rank - 1], k.dims[k.rank - 2]) != TRUTH_YES);
}

// Separate float16 nodes hand each other float32 values.
static bool has_float16_scores(const Node *node) {
    DType dtype = node->inputs[0]->type.dtype;
    return dtype == DTYPE_FLOAT16 || dtype == DTYPE_UNKNOWN;
}

static bool scales_float16_scores(const Node *node) {
    return has_float16_scores(node) && param(node, "scale").real != 1;
}

static bool mixes_floats(const Node *node) {
    for (int i = 1; i < node->operand_count; i++) {
        DType dtype = node->inputs[i]->type.dtype;
        if (dtype_is_float(dtype) && dtype != node->inputs[0]->type.dtype)
            return true;
    }
    return false;
}

static bool reduces_integers(const Node *node) {
    return !dtype_is_float(node->inputs[0]->type.dtype);
}

typedef struct Limit {
    const char *ops;
    bool (*is_overstepped)(const Node *node);
    const char *complaint;
} Limit;

static const Limit limits[] = {
    {"Attention GroupNormalization", has_empty_operand, "refuses an empty tensor"},
    {"AveragePool GlobalAveragePool GlobalLpPool GlobalMaxPool MaxPool", has_empty_sample,
     "refuses an empty axis other than the batch"},
    {"Conv ConvTranspose", has_empty_result, "refuses to make an empty spatial axis"},
    {"LayerNormalization RMSNormalization", has_empty_row, "refuses an empty normalised axis"},
    {"AveragePool MaxPool", has_large_window, "takes at most three spatial axes"},
    {"AveragePool MaxPool", pads_whole_window, "needs pads that are smaller than the window"},
    {"Pad", pads_scalar, "refuses a scalar"},
    {"Pad", pads_beyond_contents, "reflects at most once, and does not wrap an empty tensor"},
    {"Attention", broadcasts_mask, "does not broadcast a mask over queries or keys"},
    {"Attention", has_float16_scores, "holds float16 scores, which can overflow"},
    {"Attention", scales_float16_scores, "scales float16 scores after they have overflowed"},
    {"Attention BatchNormalization GridSample RMSNormalization", mixes_floats,
     "needs operands of one float type"},
    {"ReduceL1 ReduceL2 ReduceMean ReduceProd ReduceSum ReduceSumSquare", reduces_integers,
     "computes integers in float64, and saturates"},
};

// ---- Judging a firing

// What the tables say of one op.
typedef struct Support {
    DTypeSet dtypes[PLACE_COUNT];
    bool is_erratic;
    // The user has raised the opset to get the op, and so accepts what it does with empty tensors
    // and with NaN.
    bool is_asked_for;
    VEC(const Limit *) limits;
} Support;

struct KernelMap {
    int opset, file_opset;
    Table supports; // By op.
};

KernelMap *kernel_map_new(Arena *arena, const Model *model) {
    KernelMap *map = NEW(arena, KernelMap);
    *map = (KernelMap){model->opset, onnx_file_opset(model), {.arena = arena}};
    return map;
}

// Nothing is known of the ops of other domains, whatever they are called.
static bool is_listed(const Op *op, const char *names) {
    size_t length = strlen(op->name);
    for (const char *at = names; !op->domain && (at = strstr(at, op->name)); at += length)
        if ((at == names || at[-1] == ' ') && (at[length] == ' ' || at[length] == '\0'))
            return true;
    return false;
}

static const Support *support_of(KernelMap *map, const Op *op) {
    void **slot = pointer_slot(&map->supports, op);
    if (*slot)
        return *slot;
    Support *support = *slot = NEW(map->supports.arena, Support);
    *support = (Support){.dtypes = {ALL, ALL, ALL}, .is_erratic = is_listed(op, erratic_ops)};
    for (const TypeRow *row = type_rows; row < type_rows + COUNT_OF(type_rows); row++)
        if (row->since <= map->opset && is_listed(op, row->ops))
            support->dtypes[row->place] = row->dtypes;
    support->is_asked_for = op->since > map->file_opset;
    for (int i = 0; i < COUNT_OF(limits); i++)
        if (is_listed(op, limits[i].ops) &&
            !(support->is_asked_for && limits[i].is_overstepped == has_empty_operand))
            PUSH(map->supports.arena, support->limits, &limits[i]);
    return support;
}

// An input that the node holds as a constant parameter is written as int64.
static DType dtype_at(const Node *node, Place place) {
    if (place == RESULT)
        return node->outputs[0]->type.dtype;
    return (int)place < node->input_count ? node->inputs[place]->type.dtype : DTYPE_INT64;
}

static bool lacks_kernel(KernelMap *map, const Node *node) {
    const Support *support = support_of(map, node->op);
    for (Place place = 0; place < PLACE_COUNT && !support->is_erratic; place++)
        if (support->dtypes[place] != ALL &&
            dtype_in(dtype_at(node, place), ALL & ~support->dtypes[place]))
            return true;
    return false;
}

static bool cannot_load(KernelMap *map, const Node *node) {
    if (node->op->flags & OP_INTERNAL)
        return true;
    return node->op->domain ? string_equal(node->op->domain, "ai.graphcore")
                            : lacks_kernel(map, node);
}

// A type outside the table will do if a matched node of the same op has it. An unknown one will do
// if a matched node has it whose op runs on no more types than the new one.
static bool has_kernel(KernelMap *map, const Match *match, const Node *node, Place place) {
    DTypeSet dtypes = support_of(map, node->op)->dtypes[place];
    if (dtypes == ALL)
        return true;
    DType dtype = dtype_at(node, place);
    bool is_unknown = !dtype_in(dtype, ALL);
    if (is_unknown ? (dtypes | F8) == ALL : dtype_in(dtype, dtypes))
        return true;
    for (int n = 0; n < match->node_count; n++) {
        const Node *old = match->nodes[n];
        if ((is_unknown || old->op == node->op) &&
            !(support_of(map, old->op)->dtypes[place] & ~dtypes) && dtype_at(old, place) == dtype)
            return true;
    }
    return false;
}

static bool was_overstepped(const Match *match, const Limit *limit) {
    for (int n = 0; n < match->node_count; n++)
        if (is_listed(match->nodes[n]->op, limit->ops) && limit->is_overstepped(match->nodes[n]))
            return true;
    return false;
}

static Status check_node(KernelMap *map, const Match *match, const Node *node, Error *error) {
    for (Place place = 0; place < PLACE_COUNT; place++)
        if (!has_kernel(map, match, node, place))
            return fail(error, STATUS_UNSUPPORTED,
                        "onnxruntime has no %s kernel for %s in opset %d",
                        dtype_name(dtype_at(node, place)), node->op->name, map->opset);
    const Support *support = support_of(map, node->op);
    for (int i = 0; i < support->limits.count; i++) {
        const Limit *limit = support->limits.items[i];
        if (limit->is_overstepped(node) && !was_overstepped(match, limit))
            return fail(error, STATUS_UNSUPPORTED, "onnxruntime's kernel for %s %s", node->op->name,
                        limit->complaint);
    }
    for (int n = 0; n < match->node_count && !support->is_asked_for; n++)
        if (match->nodes[n]->op->id == OP_IS_NAN && is_listed(node->op, "Attention"))
            return fail(error, STATUS_UNSUPPORTED,
                        "Attention passes on a score that is NaN, which the model guards against");
    return STATUS_OK;
}

bool kernels_allow_firing(KernelMap *map, Builder *builder, const Match *match,
                          ValueList replacement) {
    // Nodes on constants count too, since a fold may be refused.
    NodeVec drafts = {0};
    draft_collect_nodes(replacement, builder->arena, &drafts);
    bool is_flawed = false;
    for (int n = 0; n < drafts.count && !is_flawed; n++)
        is_flawed = check_node(map, match, drafts.items[n], builder->error) != STATUS_OK;
    for (int n = 0; n < match->node_count && is_flawed; n++)
        is_flawed = !cannot_load(map, match->nodes[n]);
    return !is_flawed;
}

// ---- Changing the opset

void kernels_warn_of_opset(const Model *model, const char *path, Diagnostics *diagnostics) {
    enum { NEWEST_RUNTIME_OPSET = 28 };
    int file_opset = onnx_file_opset(model);
    if (model->opset == file_opset)
        return;
    if (model->opset > NEWEST_RUNTIME_OPSET) {
        report_warning(diagnostics, path, "onnxruntime 1.32 loads no opset newer than %d",
                       NEWEST_RUNTIME_OPSET);
        return;
    }
    Arena arena = {0};
    KernelMap *now = kernel_map_new(&arena, model);
    KernelMap before = {file_opset, file_opset, {.arena = &arena}};
    Table warned = {.arena = &arena};
    NodeVec nodes = {0};
    graph_collect_nodes(model->graph, &arena, &nodes);
    for (int n = 0; n < nodes.count; n++) {
        const Node *node = nodes.items[n];
        Error expanded;
        if (!node->opaque && lacks_kernel(now, node) && !lacks_kernel(&before, node) &&
            onnx_can_express(&arena, model, node, &expanded) && pointer_set_add(&warned, node->op))
            report_warning(diagnostics, path,
                           "onnxruntime has a kernel for node '%s' (%s) in opset %d, but none in "
                           "opset %d",
                           node_label(node), node->op->name, file_opset, model->opset);
    }
    arena_free(&arena);
}
