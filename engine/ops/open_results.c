// Each op with open results has a row in the table at the end. A result may be open for two
// reasons.
//
// The parameters may make it so. build_node then marks the node NODE_LEFT_ALONE, keeps its
// parameters as they were written, and forgets the sizes in doubt. Or the operands' contents may,
// and then the evaluation fails, so that nothing is folded. Either way a defined op is open if a
// node of its expansion is. tests/compare/folding.py holds the table against onnxruntime.
#include "ops/open_results.h"

#include <math.h>

#include "base/checked.h"
#include "ops/declared.h"
#include "ops/kernel.h"
#include "ops/sizes/extent.h"

typedef struct Evaluation {
    Builder *builder;
    const Node *node;
    const Tensor *const *inputs;
    const Tensor *result; // The first.
} Evaluation;

// What many ops are open for.
typedef enum Trouble {
    NAN_OPERAND = 1 << 0, // The op compares, and ONNX does not say where NaN comes in the order.
    NOT_FINITE = 1 << 1,  // In an operand or the result. Equivalent formulas differ there.
    EMPTY_OPERAND = 1 << 2,
    INTEGERS = 1 << 3,       // The op is one on real numbers, and no rounding is specified.
    LARGE_INTEGERS = 1 << 4, // Runtimes compute in floats, or saturate.
} Trouble;

struct OpenCases {
    const char *op;
    unsigned troubles;
    bool (*by_contents)(const Evaluation *evaluation);
    AxisSet (*by_params)(Builder *builder, const Node *node);
};

#define ALL_AXES (~(AxisSet)0)
#define LARGEST_EXACT_INTEGER 0x1p53 // In a double.

// ---- Open by the parameters

// onnxruntime reads an end of INT32_MAX or INT64_MAX as the far end in either direction. By the
// specification, a backward slice to there is empty.
static AxisSet slices_back_to_max(Builder *builder, const Node *node) {
    const Dim *ends, *steps;
    int count = param_dims(builder, node->params[SLICE_ENDS], &ends);
    if (param_dims(builder, node->params[SLICE_STEPS], &steps) != count)
        return 0;
    for (int i = 0; i < count; i++)
        if (!extent_never_negative(steps[i]) &&
            (dim_is(ends[i], INT32_MAX) || dim_is(ends[i], INT64_MAX)))
            return ALL_AXES;
    return 0;
}

// A window's lists have not been checked yet, so an entry is kept from overflowing a product.
static int64_t window_entry(const Node *node, const char *name, int index, int64_t otherwise) {
    Attr list = node->params[op_param_index(node->op, name)];
    return list.kind == ATTR_INTS && index < list.count
               ? min_i64(max_i64(list.ints[index], 0), INT32_MAX)
               : otherwise;
}

// For SAME, onnxruntime leaves the dilation out of a pool's pads, and lets them be negative. It
// also accepts a window that is a little larger than the image.
static AxisSet pools_oddly(__attribute__((unused)) Builder *builder, const Node *node) {
    const AxisSet spatial = ALL_AXES << 2;
    Attr mode = node->params[op_param_index(node->op, "auto_pad")];
    bool same = mode.kind == ATTR_STRING && string_starts_with(mode.string, "SAME");
    int count = node->params[op_param_index(node->op, "kernel_shape")].count;
    Type x = node->inputs[0]->type;
    for (int i = 0; i < count; i++) {
        int64_t taps = window_entry(node, "kernel_shape", i, 1);
        int64_t stride = window_entry(node, "strides", i, 1);
        int64_t reach = (taps - 1) * window_entry(node, "dilations", i, 1) + 1;
        if (same && (reach > taps || stride > taps + 1))
            return spatial;
        if (same || x.rank != count + 2 || !dim_known(x.dims[i + 2]))
            continue;
        int64_t pads = window_entry(node, "pads", i, 0) + window_entry(node, "pads", i + count, 0);
        int64_t needed = reach - pads, size = x.dims[i + 2].value;
        if (size < needed && size > needed - 2 * stride)
            return spatial;
    }
    return 0;
}

// onnxruntime lets a convolution's SAME pads be negative too, and crops the image by them.
static AxisSet strides_past_window(__attribute__((unused)) Builder *builder, const Node *node) {
    Attr mode = node->params[op_param_index(node->op, "auto_pad")];
    if (mode.kind != ATTR_STRING || !string_starts_with(mode.string, "SAME"))
        return 0;
    Type w = node->inputs[node->op->window ? node->op->window->weights : 1]->type;
    for (int i = 0; i < node->params[op_param_index(node->op, "strides")].count; i++) {
        int64_t taps = i + 2 < w.rank && dim_known(w.dims[i + 2])
                           ? w.dims[i + 2].value
                           : window_entry(node, "kernel_shape", i, 1);
        if (window_entry(node, "strides", i, 1) - 1 > taps)
            return ALL_AXES << 2;
    }
    return 0;
}

// onnxruntime skips an empty operand whatever its other sizes are, so they say nothing of the rest.
static AxisSet joins_loose_empty(__attribute__((unused)) Builder *builder, const Node *node) {
    AxisSet fixed_by_empty = 0, free_in_others = 0;
    for (int i = 0; i < node->operand_count; i++) {
        Type x = node->inputs[i]->type;
        int64_t joined = node->params[CONCAT_AXIS].integer;
        bool is_empty = type_static_count(x) == 0;
        for (int axis = 0; axis < x.rank; axis++) {
            AxisSet bit = axis == joined || axis - x.rank == joined ? 0 : (AxisSet)1 << axis;
            fixed_by_empty |= is_empty ? bit : 0;
            free_in_others |= dim_known(x.dims[axis]) ? 0 : bit;
        }
    }
    return fixed_by_empty & free_in_others;
}

// With one number for `split`, onnxruntime obeys keepdims=0, which the specification ignores.
static AxisSet may_drop_split_axis(__attribute__((unused)) Builder *builder, const Node *node) {
    bool drops = node->operand_count > 1 && node->inputs[1]->type.rank != 1 &&
                 !node->params[SEQUENCE_KEEPDIMS].integer;
    return drops ? ALL_AXES : 0;
}

// The number of steps depends on the precision in which it is worked out.
static AxisSet range_ends_at_a_step(Builder *builder, const Node *node) {
    double numbers[3];
    for (int i = 0; i < COUNT_OF(numbers); i++) {
        const Tensor *number;
        if (node->inputs[i]->type.dtype != DTYPE_FLOAT32 || !value_is_constant(node->inputs[i]) ||
            eval_constant(builder, node->inputs[i], &number) != STATUS_OK || number->count != 1)
            return 0;
        numbers[i] = tensor_float(number, 0);
    }
    double span = numbers[1] - numbers[0], delta = numbers[2], count = ceil(span / delta);
    bool differs = count != ceil((float)span / delta) || count != ceilf((float)span / (float)delta);
    return isfinite(count) && differs ? ALL_AXES : 0;
}

// onnxruntime takes a scalar for a vector.
static AxisSet may_be_scalar(__attribute__((unused)) Builder *builder, const Node *node) {
    return node->inputs[0]->type.rank == 0 ? ALL_AXES : 0;
}

// onnxruntime accepts an empty axis if the result is empty as well.
static AxisSet has_two_empty_axes(__attribute__((unused)) Builder *builder, const Node *node) {
    Type x = node->inputs[0]->type;
    int empty = 0;
    for (int axis = 0; axis < x.rank; axis++)
        empty += dim_is(x.dims[axis], 0);
    return empty > 1 ? ALL_AXES : 0;
}

// ---- Open by the contents

// Whether some element is NaN, or lies outside the bounds.
static bool strays(const Tensor *tensor, double least, double most) {
    for (int64_t i = 0; i < tensor->count; i++) {
        double element = tensor_float(tensor, i);
        if (!(element >= least && element <= most))
            return true;
    }
    return false;
}

static bool is_integral(const Tensor *tensor) {
    return dtype_in(tensor->dtype, DTYPES_INTEGER);
}

// Up to this, an integer is the same whether it is computed in its own type or in a double.
static double largest_safe(DType dtype) {
    return fmin((double)dtype_max(dtype), LARGEST_EXACT_INTEGER - 1);
}

static bool casts_out_of_range(const Evaluation *evaluation) {
    const Tensor *x = evaluation->inputs[0];
    DType to = evaluation->result->dtype;
    if (!dtype_is_float(x->dtype))
        return false;
    if (dtype_in(to, DTYPES_FLOAT8)) // Opsets differ on whether an infinity saturates.
        return strays(x, -dtype_largest(x->dtype), dtype_largest(x->dtype));
    double least = (double)dtype_min(to), beyond = (double)dtype_max(to) + 1;
    return is_integral(evaluation->result) &&
           strays(x, fmin(least, nextafter(least - 1, 0)), nextafter(beyond, 0));
}

static bool holds_integer(const Tensor *tensor, int64_t wanted) {
    for (int64_t i = 0; i < tensor->count; i++)
        if (tensor_int(tensor, i) == wanted)
            return true;
    return false;
}

static bool quotient_overflows(const Evaluation *evaluation) {
    const Tensor *a = evaluation->inputs[0], *b = evaluation->inputs[1];
    return is_integral(a) &&
           (holds_integer(b, 0) || (dtype_in(a->dtype, DTYPES_SIGNED) && holds_integer(b, -1) &&
                                    holds_integer(a, dtype_min(a->dtype))));
}

static bool remainder_is_open(const Evaluation *evaluation) {
    const double most = LARGEST_EXACT_INTEGER - 1; // With `fmod`, onnxruntime computes in doubles.
    const Tensor *a = evaluation->inputs[0], *b = evaluation->inputs[1];
    return quotient_overflows(evaluation) ||
           (evaluation->node->params[MOD_FMOD].integer && is_integral(a) &&
            (strays(a, -most, most) || strays(b, -most, most)));
}

static bool shifts_everything_out(const Evaluation *evaluation) {
    const Tensor *amounts = evaluation->inputs[1];
    return strays(amounts, 0, 8 * dtype_size(amounts->dtype) - 1);
}

static double largest_magnitude(const Tensor *tensor) {
    double largest = 0;
    for (int64_t i = 0; i < tensor->count; i++)
        largest = fmax(largest, fabs(tensor_float(tensor, i)));
    return largest;
}

// Runtimes compute powers in doubles.
static bool power_is_inexact(const Evaluation *evaluation) {
    const Tensor *base = evaluation->inputs[0], *exponent = evaluation->inputs[1];
    if (!is_integral(base))
        return is_integral(exponent) && largest_magnitude(exponent) > 0x1p24;
    for (int64_t i = 0; i < exponent->count; i++)
        if (fmod(tensor_float(exponent, i), 1) != 0)
            return true;
    return strays(exponent, 0, INT32_MAX) ||
           pow(largest_magnitude(base), largest_magnitude(exponent)) > largest_safe(base->dtype);
}

static bool total_may_overflow(const Evaluation *evaluation) {
    const Tensor *x = evaluation->inputs[0];
    bool multiplies = evaluation->node->op->id == OP_REDUCE_PROD;
    double bound = multiplies;
    for (int64_t i = 0; is_integral(x) && i < x->count; i++) {
        double magnitude = fabs(tensor_float(x, i));
        bound = multiplies ? bound * fmax(magnitude, 1) : bound + magnitude;
    }
    return bound > largest_safe(x->dtype);
}

static bool order_is_free(const Evaluation *evaluation) {
    return !evaluation->node->params[TOP_K_SORTED].integer;
}

// If no two updates go to one place, then counting them there gives nothing above 1.
static bool overwrites_twice(const Evaluation *evaluation) {
    const Node *node = evaluation->node;
    if (!string_equal(node->params[SCATTER_REDUCTION].string, "none"))
        return false;
    Builder *builder = evaluation->builder;
    Value *operands[3];
    for (int i = 0; i < COUNT_OF(operands); i++) {
        Type type = type_of_tensor(builder->arena, evaluation->inputs[i]);
        operands[i] = i == 1 ? build_constant(builder, evaluation->inputs[i])
                             : build_expand(builder, build_number(builder, DTYPE_FLOAT32, i > 0),
                                            type.rank, type.dims);
    }
    Attr *params = COPY_ARRAY(builder->arena, Attr, node->params, node->op->param_count);
    params[SCATTER_REDUCTION] = attr_string("add");
    Value *counted = build_op(builder, (OpCode)node->op->id, COUNT_OF(operands), operands,
                              node->op->param_count, params);
    const Tensor *counts;
    return !counted || eval_constant(builder, counted, &counts) != STATUS_OK ||
           strays(counts, 0, 1);
}

// onnxruntime copies the operand if the shape stays, whatever the scales.
static bool resamples_in_place(const Evaluation *evaluation) {
    return tensor_same_shape(evaluation->inputs[0], evaluation->result) &&
           !tensor_identical(evaluation->inputs[0], evaluation->result);
}

// onnxruntime standardises in float32, or in float64 for that type, whatever the node says.
static bool stashes_otherwise(const Evaluation *evaluation) {
    const Node *node = evaluation->node;
    DType used = evaluation->inputs[0]->dtype == DTYPE_FLOAT64 ? DTYPE_FLOAT64 : DTYPE_FLOAT32;
    return node->params[op_param_index(node->op, "stash_type")].integer != used;
}

// onnxruntime ignores the past keys and values unless the file names both outputs that extend them.
static bool has_past(const Evaluation *evaluation) {
    enum { PAST_KEY = 6 };
    const Node *node = evaluation->node;
    return node->operand_count + node->params[op_gaps_param(node->op)].count > PAST_KEY;
}

// ---- The table

static const OpenCases OPEN_CASES[] = {
    {"ArgMax", .troubles = NAN_OPERAND, .by_params = has_two_empty_axes},
    {"ArgMin", .troubles = NAN_OPERAND, .by_params = has_two_empty_axes},
    {"Attention", .troubles = NOT_FINITE},
    {"AveragePool", .troubles = NOT_FINITE, .by_params = pools_oddly},
    {"BitShift", .by_contents = shifts_everything_out},
    {"Cast", .by_contents = casts_out_of_range},
    {"Concat", .by_params = joins_loose_empty},
    {"Conv", .by_params = strides_past_window},
    {"ConvInteger", .by_params = strides_past_window},
    {"Div", .by_contents = quotient_overflows},
    {"DynamicQuantizeLinear", .troubles = NOT_FINITE},
    {"Einsum", .troubles = LARGE_INTEGERS},
    {"FusedConv", .by_params = strides_past_window},
    {"GlobalMaxPool", .troubles = NOT_FINITE},
    {"GridSample", .troubles = NOT_FINITE},
    {"LRN", .troubles = NOT_FINITE},
    {"LayerNormalization", .by_contents = stashes_otherwise},
    {"LpPool", .troubles = NOT_FINITE, .by_params = pools_oddly},
    {"Max", .troubles = NAN_OPERAND},
    {"MaxPool", .troubles = NOT_FINITE, .by_params = pools_oddly},
    {"Min", .troubles = NAN_OPERAND},
    {"Mod", .by_contents = remainder_is_open},
    {"MultiHeadAttention", .by_contents = has_past},
    {"NonMaxSuppression", .troubles = NOT_FINITE},
    {"NonZero", .by_params = may_be_scalar},
    {"Pow", .by_contents = power_is_inexact},
    {"QLinearConv", .by_params = strides_past_window},
    {"RMSNormalization", .by_contents = stashes_otherwise},
    {"Range", .by_params = range_ends_at_a_step},
    {"ReduceL1", .troubles = LARGE_INTEGERS},
    {"ReduceL2", .troubles = INTEGERS},
    {"ReduceLogSum", .troubles = INTEGERS},
    {"ReduceLogSumExp", .troubles = INTEGERS | NOT_FINITE},
    {"ReduceMax", .troubles = NAN_OPERAND | EMPTY_OPERAND},
    {"ReduceMean", .troubles = EMPTY_OPERAND},
    {"ReduceMin", .troubles = NAN_OPERAND | EMPTY_OPERAND},
    {"ReduceProd", .by_contents = total_may_overflow},
    {"ReduceSum", .by_contents = total_may_overflow},
    {"ReduceSumSquare", .troubles = LARGE_INTEGERS},
    {"Resize", .troubles = NOT_FINITE, .by_contents = resamples_in_place},
    {"ScatterElements", .troubles = NAN_OPERAND, .by_contents = overwrites_twice},
    {"ScatterND", .troubles = NAN_OPERAND, .by_contents = overwrites_twice},
    {"Shrink", .troubles = INTEGERS},
    {"Sign", .troubles = NAN_OPERAND},
    {"Slice", .by_params = slices_back_to_max},
    {"SplitToSequence", .by_params = may_drop_split_axis},
    {"TopK", .troubles = NAN_OPERAND, .by_contents = order_is_free},
    {"Unique", .troubles = NAN_OPERAND},
};

const OpenCases *open_cases_of(const Op *op) {
    bool is_known = op->since || (op->flags & OP_SHIPPED);
    for (int i = 0; is_known && i < COUNT_OF(OPEN_CASES); i++)
        if (*op->name == *OPEN_CASES[i].op && string_equal(op->name, OPEN_CASES[i].op))
            return &OPEN_CASES[i];
    return NULL;
}

static const OpenCases *cases_to_avoid(const Builder *builder, const Node *node) {
    return builder->avoids_open_results ? builder->ops->open_cases.items[node->op->id] : NULL;
}

AxisSet open_axes(Builder *builder, const Node *node) {
    const OpenCases *cases = cases_to_avoid(builder, node);
    return cases && cases->by_params ? cases->by_params(builder, node) : 0;
}

static bool has_trouble(const Tensor *tensor, unsigned troubles) {
    if ((troubles & EMPTY_OPERAND) && tensor->count == 0)
        return true;
    if (is_integral(tensor))
        return (troubles & INTEGERS) ||
               ((troubles & LARGE_INTEGERS) && strays(tensor, INT16_MIN, INT16_MAX));
    if (!dtype_is_float(tensor->dtype) || !(troubles & (NAN_OPERAND | NOT_FINITE)))
        return false;
    double most = troubles & NOT_FINITE ? dtype_largest(tensor->dtype) : INFINITY;
    return strays(tensor, -most, most);
}

Status check_not_open(Builder *builder, const Node *node, const Tensor *const *inputs,
                      const Tensor *const *results) {
    const OpenCases *cases = cases_to_avoid(builder, node);
    bool open = builder->avoids_open_results && (node->flags & NODE_LEFT_ALONE);
    if (cases) {
        open |= has_trouble(results[0], cases->troubles & NOT_FINITE);
        for (int i = 0; i < node->operand_count; i++)
            open = open || has_trouble(inputs[i], cases->troubles);
        open = open || (cases->by_contents &&
                        cases->by_contents(&(Evaluation){builder, node, inputs, results[0]}));
    }
    return open ? fail(builder->error, STATUS_UNDECIDED, "runtimes may disagree about this %s",
                       node->op->name)
                : STATUS_OK;
}
