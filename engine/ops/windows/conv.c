// Conv and ConvTranspose, as matrix products over the image's columns: a row for each channel and
// tap, holding the cell under that tap at each position.
#include <inttypes.h>

#include "base/checked.h"
#include "ops/elementwise/cast.h"
#include "ops/families.h"
#include "ops/normalize.h"
#include "ops/products/gemm.h"
#include "ops/windows/window.h"

// The columns are made a few channels at a time, so that they stay in the cache.
enum { COLUMN_ELEMENTS = 1 << 19 };

// ---- Normalisation

static Status normalize_conv(Builder *builder, Node *node) {
    return normalize_window(builder, node->params, node->inputs[0]->type, &node->inputs[1]->type,
                            false);
}

static Status check_output_padding(Builder *builder, Attr *params, int count) {
    Attr *extra = &params[CONV_OUTPUT_PADDING];
    if (extra->kind == ATTR_NONE || extra->count == 0)
        *extra = attr_ints(builder->arena, count, (int64_t[MAX_RANK]){0});
    if (extra->count != count)
        return fail(builder->error, STATUS_INVALID, "output_padding has %d entries, but needs %d",
                    extra->count, count);
    for (int i = 0; i < count; i++) {
        int64_t limit = max_i64(params[WINDOW_STRIDES].ints[i], params[WINDOW_DILATIONS].ints[i]);
        if (extra->ints[i] < 0 || extra->ints[i] >= limit)
            return fail(builder->error, STATUS_INVALID,
                        "output_padding has the entry %" PRId64
                        ", which is out of the range [0, %" PRId64 "]",
                        extra->ints[i], limit - 1);
    }
    return STATUS_OK;
}

static Status check_output_shape(Builder *builder, Attr *shape, int count) {
    if (shape->kind == ATTR_NONE || shape->count == 0) {
        *shape = (Attr){0};
        return STATUS_OK;
    }
    if (shape->count == count + 2) // Some exporters put the batch and the channels first.
        *shape = attr_ints(builder->arena, count, shape->ints + 2);
    int64_t cells;
    if (shape->count != count || !shape_count(count, shape->ints, &cells))
        return fail(builder->error, STATUS_INVALID, "output_shape must be %d sizes", count);
    return STATUS_OK;
}

// A spatial size of the result, before the pads are taken off.
static bool unpadded_size(Builder *builder, const Attr *params, Type x, int axis, Dim *size) {
    int64_t stride = params[WINDOW_STRIDES].ints[axis];
    int64_t rest = window_reach(params, axis) + params[CONV_OUTPUT_PADDING].ints[axis] - stride;
    return dim_mul(builder->dims, x.dims[axis + 2], dim_of(stride), size) &&
           dim_add(builder->dims, *size, dim_of(rest), size);
}

// Turns SAME_UPPER, SAME_LOWER and output_shape into pads and output_padding, if it can.
static Status settle_transposed_pads(Builder *builder, Attr *params, Type x, bool upper) {
    int count = x.rank - 2;
    Attr shape = params[CONV_OUTPUT_SHAPE];
    int64_t pads[2 * MAX_RANK], extras[MAX_RANK];
    for (int i = 0; i < count; i++) {
        extras[i] = params[CONV_OUTPUT_PADDING].ints[i];
        int64_t total = window_reach(params, i) + extras[i] - params[WINDOW_STRIDES].ints[i];
        if (shape.kind != ATTR_NONE) {
            Dim size;
            if (!unpadded_size(builder, params, x, i, &size) || !dim_known(size) ||
                !checked_sub(size.value, shape.ints[i], &total) || total < INT32_MIN)
                return STATUS_OK;
            extras[i] += max_i64(-total, 0);
        }
        total = max_i64(total, 0);
        pads[i] = upper ? total / 2 : total - total / 2;
        pads[i + count] = total - pads[i];
    }
    params[WINDOW_AUTO_PAD] = attr_string("NOTSET");
    params[WINDOW_PADS] = attr_ints(builder->arena, 2 * count, pads);
    params[CONV_OUTPUT_PADDING] = attr_ints(builder->arena, count, extras);
    params[CONV_OUTPUT_SHAPE] = (Attr){0};
    if (check_output_padding(builder, params, count) != STATUS_OK)
        return fail(builder->error, STATUS_UNSUPPORTED,
                    "output_shape is a whole stride larger than the convolution's result");
    return STATUS_OK;
}

static Status normalize_conv_transpose(Builder *builder, Node *node) {
    Attr *params = node->params;
    Type x = node->inputs[0]->type;
    TRY(normalize_window(builder, params, x, &node->inputs[1]->type, true));
    TRY(check_output_padding(builder, params, x.rank - 2));
    TRY(check_output_shape(builder, &params[CONV_OUTPUT_SHAPE], x.rank - 2));
    bool settled =
        params[WINDOW_PADS].kind != ATTR_NONE && params[CONV_OUTPUT_SHAPE].kind == ATTR_NONE;
    if (settled || params[WINDOW_KERNEL_SHAPE].kind == ATTR_NONE)
        return STATUS_OK;
    return settle_transposed_pads(builder, params, x,
                                  string_equal(params[WINDOW_AUTO_PAD].string, "SAME_UPPER"));
}

// ---- Inference

// Checks the channels of the operands, and gives those of the result.
static Status infer_channels(Builder *builder, const Node *node, Dim *channels) {
    Type x = node->inputs[0]->type, w = node->inputs[1]->type;
    int64_t group = node->params[CONV_GROUP].integer;
    if (group < 1)
        return fail(builder->error, STATUS_INVALID, "group is %" PRId64 ", but must be positive",
                    group);
    if (w.rank == RANK_UNKNOWN) {
        *channels = dim_fresh(builder->dims);
        return STATUS_OK;
    }
    bool transposed = node->op->id == OP_CONV_TRANSPOSE;
    Dim grouped;
    if (!dim_mul(builder->dims, w.dims[1], dim_of(group), &grouped) ||
        (dim_known(w.dims[0]) && w.dims[0].value % group != 0) ||
        dim_equal(x.dims[1], transposed ? w.dims[0] : grouped) == TRUTH_NO)
        return fail(builder->error, STATUS_INVALID,
                    "the weights, %s, do not suit the channels of %s with group=%" PRId64,
                    type_string(builder->arena, w), type_string(builder->arena, x), group);
    *channels = transposed ? grouped : w.dims[0];
    Type bias = node->operand_count > 2 ? node->inputs[2]->type : type_unranked(x.dtype);
    if (bias.rank != RANK_UNKNOWN &&
        (bias.rank != 1 || dim_equal(bias.dims[0], *channels) == TRUTH_NO))
        return fail(builder->error, STATUS_INVALID,
                    "the bias is %s, but needs one element for each channel of the result",
                    type_string(builder->arena, bias));
    return STATUS_OK;
}

static Status transposed_sizes(Builder *builder, const Attr *params, Type x, Dim *dims) {
    int count = x.rank - 2;
    for (int i = 0; i < count; i++) {
        Dim *size = &dims[i + 2];
        if (params[CONV_OUTPUT_SHAPE].kind != ATTR_NONE) {
            *size = dim_of(params[CONV_OUTPUT_SHAPE].ints[i]);
            continue;
        }
        if (params[WINDOW_KERNEL_SHAPE].kind == ATTR_NONE) {
            *size = dim_fresh(builder->dims);
            continue;
        }
        const int64_t *pads = params[WINDOW_PADS].ints;
        if (dim_is(x.dims[i + 2], 0) || !unpadded_size(builder, params, x, i, size) ||
            !dim_sub(builder->dims, *size, dim_of(pads[i] + pads[i + count]), size) ||
            (dim_known(*size) && size->value < 0))
            return fail(builder->error, STATUS_INVALID, "axis %d of %s gives no valid size", i + 2,
                        type_string(builder->arena, x));
    }
    return STATUS_OK;
}

static Status infer_conv(Builder *builder, Node *node) {
    Type x = node->inputs[0]->type;
    DType dtype = x.dtype != DTYPE_UNKNOWN ? x.dtype : node->inputs[1]->type.dtype;
    node->outputs[0]->type = type_unranked(dtype);
    if (x.rank == RANK_UNKNOWN)
        return STATUS_OK;
    Dim dims[MAX_RANK] = {x.dims[0]};
    TRY(infer_channels(builder, node, &dims[1]));
    TRY(node->op->id == OP_CONV ? window_positions(builder, node->params, x, false, dims)
                                : transposed_sizes(builder, node->params, x, dims));
    node->outputs[0]->type = type_new(builder->arena, dtype, x.rank, dims);
    return STATUS_OK;
}

// ---- Evaluation

typedef struct Convolution {
    DType dtype; // That it is computed in.
    Window window;
    int64_t inputs, outputs; // The channels of one group.
    int64_t batch;           // The channels whose columns are made at once.
    void *columns;           // NULL where the image is its own columns.
} Convolution;

// Cells outside the image are never written, so they stay 0 from one channel to the next.
#define DEFINE_GATHER(name, T)                                                                     \
    static void name(const Window *window, const T *restrict image, T *restrict columns) {         \
        for (int64_t s = 0; s < window->segment_count; s++) {                                      \
            Segment segment = window->segments[s];                                                 \
            T *out = columns + segment.tap * window->positions + segment.position;                 \
            if (window->step == 1)                                                                 \
                memcpy(out, image + segment.cell, (size_t)segment.count * sizeof(T));              \
            else                                                                                   \
                for (int64_t i = 0, step = window->step; i < segment.count; i++)                   \
                    out[i] = image[segment.cell + i * step];                                       \
        }                                                                                          \
    }
DEFINE_GATHER(gather_words, uint32_t)
DEFINE_GATHER(gather_long_words, uint64_t)

#define DEFINE_SCATTER(name, T)                                                                    \
    static void name(const Window *window, const T *restrict columns, T *restrict image) {         \
        for (int64_t s = 0; s < window->segment_count; s++) {                                      \
            Segment segment = window->segments[s];                                                 \
            const T *in = columns + segment.tap * window->positions + segment.position;            \
            for (int64_t i = 0, step = window->step; i < segment.count; i++)                       \
                image[segment.cell + i * step] += in[i];                                           \
        }                                                                                          \
    }
DEFINE_SCATTER(scatter_floats, float)
DEFINE_SCATTER(scatter_doubles, double)

static void gather_columns(const Convolution *conv, const void *x, int64_t channels) {
    DType dtype = conv->dtype;
    const Window *window = &conv->window;
    for (int64_t c = 0; c < channels; c++) {
        const void *image = element_at(x, dtype, c * window->cells);
        void *columns = element_slot(conv->columns, dtype, c * window->taps * window->positions);
        if (dtype == DTYPE_FLOAT64)
            gather_long_words(window, image, columns);
        else
            gather_words(window, image, columns);
    }
}

// One group of one image; `y` starts as zeros.
static void convolve(const Convolution *conv, const void *x, const void *w, void *y) {
    DType dtype = conv->dtype;
    const Window *window = &conv->window;
    for (int64_t done = 0; done < conv->inputs; done += conv->batch) {
        int64_t channels = min_i64(conv->batch, conv->inputs - done);
        const void *image = element_at(x, dtype, done * window->cells);
        if (conv->columns)
            gather_columns(conv, image, channels);
        multiply(dtype, (Product){.m = conv->outputs,
                                  .n = window->positions,
                                  .k = channels * window->taps,
                                  .a = element_at(w, dtype, done * window->taps),
                                  .a_stride = conv->inputs * window->taps,
                                  .b = conv->columns ? conv->columns : image,
                                  .c = y,
                                  .accumulate = true});
    }
}

// The same for a transposed convolution, whose result is the image.
static void convolve_transposed(const Convolution *conv, const void *x, const void *w, void *y) {
    DType dtype = conv->dtype;
    const Window *window = &conv->window;
    for (int64_t done = 0; done < conv->outputs; done += conv->batch) {
        int64_t channels = min_i64(conv->batch, conv->outputs - done);
        multiply(dtype, (Product){.m = channels * window->taps,
                                  .n = window->positions,
                                  .k = conv->inputs,
                                  .a = element_at(w, dtype, done * window->taps),
                                  .a_stride = conv->outputs * window->taps,
                                  .a_transposed = true,
                                  .b = x,
                                  .c = conv->columns});
        for (int64_t c = 0; c < channels; c++) {
            const void *columns =
                element_at(conv->columns, dtype, c * window->taps * window->positions);
            void *image = element_slot(y, dtype, (done + c) * window->cells);
            if (dtype == DTYPE_FLOAT64)
                scatter_doubles(window, columns, image);
            else
                scatter_floats(window, columns, image);
        }
    }
}

static bool is_pointwise(const Window *window, const Attr *params) {
    for (int i = 0; i < params[WINDOW_PADS].count; i++)
        if (params[WINDOW_PADS].ints[i] != 0)
            return false;
    return window->taps == 1 && window->positions == window->cells;
}

static Status plan_convolution(Kernel *kernel, const Tensor *y, Convolution *conv) {
    const Tensor *x = kernel->operands[0];
    const Attr *params = kernel->node->params;
    bool transposed = kernel->node->op->id == OP_CONV_TRANSPOSE;
    Window *window = &conv->window;
    TRY(window_new(kernel, transposed ? y : x, transposed ? x : y, window));
    conv->dtype = product_dtype(x->dtype);
    conv->inputs = x->dims[1] / params[CONV_GROUP].integer;
    conv->outputs = y->dims[1] / params[CONV_GROUP].integer;
    conv->batch = max_i64(transposed ? conv->outputs : conv->inputs, 1);
    conv->columns = NULL;
    if (!transposed && is_pointwise(window, params))
        return STATUS_OK;
    conv->batch = min_i64(conv->batch, COLUMN_ELEMENTS / window->taps / window->positions + 1);
    DType dtype = conv->dtype;
    int64_t rows = conv->batch * window->taps;
    TRY(kernel_scratch(kernel, dtype, rows, window->positions, &conv->columns));
    memset(conv->columns, 0, (size_t)(rows * window->positions * dtype_size(dtype)));
    return STATUS_OK;
}

static Status add_bias(Kernel *kernel, const Tensor *result, DType dtype, void *y) {
    const void *bias;
    TRY(kernel_operand_as(kernel, 2, dtype, &bias));
    ElementwiseLoop *add =
        elementwise_loop(op_of(kernel->builder->ops, OP_ADD), NULL, (DType[]){dtype, dtype});
    int64_t planes = result->dims[0] * result->dims[1], size = result->count / planes;
    for (int64_t plane = 0; plane < planes; plane++) {
        void *out = element_slot(y, dtype, plane * size);
        add(size, out, (const void *[]){out, element_at(bias, dtype, plane % result->dims[1])},
            (int[]){1, 0});
    }
    return STATUS_OK;
}

static Status eval_conv(Kernel *kernel) {
    Tensor *result;
    TRY(kernel_result(kernel, 0, &result));
    if (result->count == 0)
        return STATUS_OK;
    Convolution conv;
    TRY(plan_convolution(kernel, result, &conv));
    DType dtype = conv.dtype;
    const void *x, *w;
    void *y = result->data;
    TRY(kernel_operand_as(kernel, 0, dtype, &x));
    TRY(kernel_operand_as(kernel, 1, dtype, &w));
    if (dtype != result->dtype)
        TRY(kernel_scratch(kernel, dtype, 1, result->count, &y));
    memset(y, 0, (size_t)(result->count * dtype_size(dtype)));
    int64_t groups = kernel->node->params[CONV_GROUP].integer, parts = result->dims[0] * groups;
    for (int64_t part = 0; part < parts; part++)
        (kernel->node->op->id == OP_CONV ? convolve : convolve_transposed)(
            &conv, element_at(x, dtype, kernel->operands[0]->count / parts * part),
            element_at(w, dtype, kernel->operands[1]->count / groups * (part % groups)),
            element_slot(y, dtype, result->count / parts * part));
    if (kernel->node->operand_count > 2)
        TRY(add_bias(kernel, result, dtype, y));
    if (dtype != result->dtype)
        cast_elements(result->count, result->dtype, result->data, dtype, y, 1);
    return STATUS_OK;
}

// ---- The ops

#define CONV_OPERANDS(types)                                                                       \
    OPERANDS({"x", (types), .tie = 1, .inner_dtypes = DTYPES(INT32)}, {"w", (types), .tie = 1},    \
             {"bias", (types), .tie = 1, .arity = ARITY_OPTIONAL})
#define CONV_PARAM_SPECS                                                                           \
    WINDOW_PARAM_SPECS(false), {                                                                   \
        "group", PARAM_INT, ROLE_COUNT, .fallback = INT_ATTR(1)                                    \
    }

static const Op OPS[] = {
    {.id = OP_CONV,
     .name = "Conv",
     .since = 1,
     .flags = OP_CONTRACTS | OP_SLIDES,
     CONV_OPERANDS(DTYPES_FLOAT | DTYPES(INT32)), // ConvInteger is defined through int32.
     PARAMS(CONV_PARAM_SPECS),
     .normalize = normalize_conv,
     .infer = infer_conv,
     .eval = eval_conv},
    {.id = OP_CONV_TRANSPOSE,
     .name = "ConvTranspose",
     .since = 1,
     .flags = OP_CONTRACTS | OP_SLIDES,
     CONV_OPERANDS(DTYPES_FLOAT),
     PARAMS(CONV_PARAM_SPECS, {"output_padding", PARAM_INTS, .role = ROLE_WINDOW_EXTRA},
            {"output_shape", PARAM_INTS, .role = ROLE_WINDOW}),
     .normalize = normalize_conv_transpose,
     .infer = infer_conv,
     .eval = eval_conv},
};

const OpFamily conv_family = {OPS, COUNT_OF(OPS)};
