// Convolutions and pools. The windows are a view of the padded operand, so a convolution is a
// product of the weights with that view, and a pool is a reduction of it.
#include "backend/lower/lowering.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "base/checked.h"
#include "ops/windows/window.h"

// The spatial axes follow the batch and the channels.
enum { SPATIAL = 2 };

typedef struct Geometry {
    int rank; // Spatial axes.
    int64_t kernel[MAX_RANK], dilations[MAX_RANK];
    int64_t strides[MAX_RANK], before[MAX_RANK], results[MAX_RANK];
} Geometry;

static Geometry window_of(const Node *node) {
    const Attr *params = node->params;
    Geometry window = {.rank = params[WINDOW_KERNEL_SHAPE].count};
    for (int i = 0; i < window.rank; i++) {
        window.kernel[i] = params[WINDOW_KERNEL_SHAPE].ints[i];
        window.dilations[i] = params[WINDOW_DILATIONS].ints[i];
        window.strides[i] = params[WINDOW_STRIDES].ints[i];
        window.before[i] = params[WINDOW_PADS].ints[i];
        window.results[i] = node->outputs[0]->type.dims[SPATIAL + i].value;
    }
    return window;
}

static int64_t window_span(const Geometry *window, int axis) {
    return (window->kernel[axis] - 1) * window->dilations[axis] + 1;
}

static Status check_size(Lowering *lowering, double elements) {
    if (elements > (double)MAX_LOWERED_ELEMENTS)
        return fail(lowering->error, STATUS_UNSUPPORTED, "its windows are too large to lay out");
    return STATUS_OK;
}

// [batch, channels, taps, positions]
static Status view_windows(Lowering *lowering, Array x, const Geometry *window, View *fill,
                           Array *windows) {
    for (int i = 0; i < window->rank; i++) {
        int64_t size = x.dims[SPATIAL + i];
        int64_t reach = (window->results[i] - 1) * window->strides[i] + window_span(window, i);
        int64_t after = max_i64(0, reach - window->before[i] - size);
        TRY(check_size(lowering, (double)x.view->count / (double)size * (double)reach));
        x = array_padded(lowering->arena, x, SPATIAL + i, window->before[i], after, fill);
    }
    int64_t dims[MAX_VIEW_RANK] = {x.dims[0] * x.dims[1]};
    int64_t strides[MAX_VIEW_RANK] = {dims_product(x.dims, SPATIAL, x.rank)};
    for (int i = 0; i < window->rank; i++) {
        int64_t stride = dims_product(x.dims, SPATIAL + i + 1, x.rank);
        dims[1 + i] = window->kernel[i];
        strides[1 + i] = window->kernel[i] > 1 ? stride * window->dilations[i] : 0;
        dims[1 + window->rank + i] = window->results[i];
        strides[1 + window->rank + i] = window->results[i] > 1 ? stride * window->strides[i] : 0;
    }
    int64_t shape[] = {x.dims[0], x.dims[1], dims_product(window->kernel, 0, window->rank),
                       dims_product(window->results, 0, window->rank)};
    TRY(check_size(lowering, (double)dims[0] * (double)shape[2] * (double)shape[3]));
    View *view = view_strided(lowering->arena, x.view, 1 + 2 * window->rank, dims, strides, 0);
    *windows = array_of(lowering->arena, view, COUNT_OF(shape), shape);
    return STATUS_OK;
}

// ---- Convolutions

typedef struct Convolution {
    Array x;
    View *weights; // [filters, channels of a group, taps]
    int64_t groups, filters;
    Geometry window;
    DType result;
} Convolution;

// Gives [batch, filters, positions].
static Status convolve(Lowering *lowering, const Convolution *conv, View **sums) {
    Arena *arena = lowering->arena;
    Array windows;
    View *zero = view_of_number(lowering, conv->x.view->dtype, 0);
    TRY(view_windows(lowering, conv->x, &conv->window, zero, &windows));
    int64_t dims[] = {conv->filters, windows.dims[0], windows.dims[3]};
    TRY(check_size(lowering, (double)dims[0] * (double)dims[1] * (double)dims[2]));
    Matmul product = {conv->groups, conv->filters / conv->groups,
                      conv->weights->count / conv->filters, dims[1] * dims[2],
                      .result = conv->result};
    View *columns = array_axis_moved(arena, windows, 0, 2).view;
    Array by_filter = {NULL, 3, dims};
    TRY(lower_product(lowering, conv->weights, columns, product, &by_filter.view));
    *sums = array_axis_moved(arena, by_filter, 1, 0).view;
    return STATUS_OK;
}

// ---- Transposed convolutions
//
// Along an axis, position p and tap t add to cell `p * stride + t * dilation`. Taps that are a
// period apart reach cells with the same remainder by the stride, which are called a phase. Each
// phase is a plain convolution with only those taps, reversed, so no product is spent on the gaps
// between positions. The phases that have equally many taps are filters of one convolution.

typedef struct Phase {
    int64_t remainder;
    View *cells; // [outer, rows, inner], where a row is a stride of cells.
} Phase;

// The axis that is being taken apart.
typedef struct PhasedAxis {
    int axis;
    int64_t period;       // In taps.
    int64_t outer, inner; // Elements of the result on either side of the axis.
    int64_t first_row, rows;
    View *zero;
    VEC(Phase) phases;
} PhasedAxis;

static Status convolve_transposed(Lowering *lowering, const Convolution *conv, int axis,
                                  View **sums);

// Adds the phases that start at `count` taps from `first` on, and have `taps` taps each.
static Status add_phases(Lowering *lowering, const Convolution *conv, PhasedAxis *along,
                         int64_t first, int64_t count, int64_t taps) {
    Arena *arena = lowering->arena;
    const Geometry *window = &conv->window;
    int axis = along->axis;
    int64_t stride = window->strides[axis], dilation = window->dilations[axis];
    int64_t spacing = dilation / (stride / along->period), pad = window->before[axis];
    int64_t begin = max_i64(0, ceil_div(pad - (first + count - 1) * dilation, stride));
    int64_t end =
        min_i64(conv->x.dims[SPATIAL + axis] + (taps - 1) * spacing,
                floor_div(pad + window->results[axis] - 1 - first * dilation, stride) + 1);
    if (count == 0 || begin >= end)
        return STATUS_OK;
    Convolution part = *conv;
    int64_t later = dims_product(window->kernel, axis + 1, window->rank);
    int64_t line = window->kernel[axis] * later, filter = conv->weights->count / conv->filters;
    part.weights = view_strided(
        arena, conv->weights, 5, (int64_t[]){conv->filters, count, filter / line, taps, later},
        (int64_t[]){filter, later, line, taps > 1 ? -along->period * later : 0, 1},
        (first + (taps - 1) * along->period) * later);
    part.filters *= count;
    part.window.kernel[axis] = taps;
    part.window.dilations[axis] = spacing;
    part.window.strides[axis] = 1;
    part.window.before[axis] = (taps - 1) * spacing - begin;
    part.window.results[axis] = end - begin;
    View *sums;
    TRY(convolve_transposed(lowering, &part, axis + 1, &sums));
    int64_t planes = conv->x.dims[0] * conv->filters, plane = sums->count / planes / count;
    for (int64_t i = 0; i < count; i++) {
        Array cells = {view_columns(arena, sums, planes, i * plane, plane), 3,
                       (int64_t[]){along->outer, end - begin, along->inner}};
        int64_t shift = (first + i) * dilation, before = begin + shift / stride - along->first_row;
        cells = array_padded(arena, cells, 1, before, along->rows - before - (end - begin),
                             along->zero);
        PUSH(arena, along->phases, (Phase){shift % stride, cells.view});
    }
    return STATUS_OK;
}

static int by_remainder(const void *left, const void *right) {
    const Phase *a = left, *b = right;
    return (a->remainder > b->remainder) - (a->remainder < b->remainder);
}

// With zeros for the remainders that no tap reaches.
static View *interleave(Arena *arena, PhasedAxis *along, int64_t stride) {
    int count = along->phases.count;
    if (count > 0)
        qsort(along->phases.items, (size_t)count, sizeof(Phase), by_remainder);
    ViewVec pieces = {0};
    int64_t rows = along->outer * along->rows, filled = 0;
    for (int i = 0; i <= count; i++) {
        int64_t next = i < count ? along->phases.items[i].remainder : stride;
        PUSH(arena, pieces,
             view_repeated(arena, along->zero, rows * (next - filled) * along->inner));
        if (i < count)
            PUSH(arena, pieces, along->phases.items[i].cells);
        filled = next + 1;
    }
    return view_joined(arena, rows, pieces.count, pieces.items);
}

// The axes before `axis` are already those of a plain convolution.
static Status convolve_transposed(Lowering *lowering, const Convolution *conv, int axis,
                                  View **sums) {
    const Geometry *window = &conv->window;
    if (axis == window->rank)
        return convolve(lowering, conv, sums);
    // One position has no stride to speak of, and a whole span makes a phase of each tap.
    int64_t span = window->kernel[axis] * window->dilations[axis];
    if (conv->x.dims[SPATIAL + axis] == 1 && window->strides[axis] != span) {
        Convolution spaced = *conv;
        spaced.window.strides[axis] = span;
        return convolve_transposed(lowering, &spaced, axis, sums);
    }
    int64_t stride = window->strides[axis], pad = window->before[axis];
    assert(stride > 0);
    PhasedAxis along = {
        .axis = axis,
        .period = stride / greatest_common_divisor(stride, window->dilations[axis]),
        .outer = conv->x.dims[0] * conv->filters * dims_product(window->results, 0, axis),
        .inner = dims_product(window->results, axis + 1, window->rank),
        .first_row = floor_div(pad, stride),
        .rows = ceil_div(pad + window->results[axis], stride) - floor_div(pad, stride),
        .zero = view_of_number(lowering, conv->result, 0)};
    TRY(check_size(lowering, (double)along.outer * (double)along.rows * (double)stride *
                                 (double)along.inner));
    int64_t taps = window->kernel[axis] / along.period, more = window->kernel[axis] % along.period;
    TRY(add_phases(lowering, conv, &along, 0, more, taps + 1));
    if (taps > 0)
        TRY(add_phases(lowering, conv, &along, more, along.period - more, taps));
    *sums = view_columns(lowering->arena, interleave(lowering->arena, &along, stride), along.outer,
                         (pad - along.first_row * stride) * along.inner,
                         window->results[axis] * along.inner);
    return STATUS_OK;
}

// Then its windows are nearly all padding, and it is cheaper as the transposed convolution that it
// also is.
static bool slides_over_one_cell(const Convolution *conv) {
    bool slides = false;
    for (int i = 0; i < conv->window.rank; i++) {
        if (conv->window.strides[i] != 1)
            return false;
        slides |= conv->x.dims[SPATIAL + i] == 1 && conv->window.results[i] > 1;
    }
    return slides;
}

Status lower_conv(Lowering *lowering, const NodeCall *op) {
    Arena *arena = lowering->arena;
    const Node *node = op->node;
    DType dtype = op->inputs[0]->dtype;
    bool biased = node->operand_count > 2;
    Convolution conv = {.x = binding_array(lowering, op->inputs[0]),
                        .groups = node->params[CONV_GROUP].integer,
                        .filters = node->outputs[0]->type.dims[1].value,
                        .window = window_of(node),
                        .result = biased && dtype == DTYPE_FLOAT16 ? DTYPE_FLOAT32 : dtype};
    Array weights = binding_array(lowering, op->inputs[1]);
    int64_t dims[] = {conv.x.dims[0], conv.filters,
                      dims_product(conv.window.results, 0, conv.window.rank)};
    View *sums;
    if (node->op->id == OP_CONV && slides_over_one_cell(&conv)) {
        Array lines = {weights.view, 2,
                       (int64_t[]){weights.dims[0] * weights.dims[1],
                                   dims_product(weights.dims, SPATIAL, weights.rank)}};
        conv.weights = array_reversed(arena, lines, 1).view;
        for (int i = 0; i < conv.window.rank; i++)
            conv.window.before[i] = window_span(&conv.window, i) - 1 - conv.window.before[i];
        TRY(convolve_transposed(lowering, &conv, 0, &sums));
    } else if (node->op->id == OP_CONV) {
        conv.weights = weights.view;
        TRY(convolve(lowering, &conv, &sums));
    } else {
        int64_t grouped[] = {conv.groups, weights.dims[0] / conv.groups, weights.dims[1],
                             dims_product(weights.dims, SPATIAL, weights.rank)};
        conv.weights = array_axis_moved(arena, (Array){weights.view, 4, grouped}, 2, 1).view;
        TRY(convolve_transposed(lowering, &conv, 0, &sums));
    }
    MapExpr *result = expr_of(lowering, sums);
    if (biased) {
        Array bias = {expr_view(lowering, op->inputs[2]->elements), 2,
                      (int64_t[]){conv.filters, 1}};
        MapExpr *spread = expr_of(lowering, array_broadcast(arena, bias, 3, dims).view);
        result =
            expr_binary(lowering, OP_ADD, result, expr_rounded(lowering, spread, result->dtype));
    }
    bind_output(lowering, op, 0, expr_rounded(lowering, result, dtype));
    return STATUS_OK;
}

// ---- Pools

// What each sum of a plane is divided by, repeated for every plane.
static Status average_divisors(Lowering *lowering, const Node *node, const Geometry *window,
                               Reduction sums, MapExpr **divisors) {
    Tensor *plane;
    TRY(tensor_new(lowering->arena, DTYPE_FLOAT32, 1, &sums.inner, &plane, lowering->error));
    float *counts = plane->data;
    bool uniform = true;
    for (int64_t i = 0; i < sums.inner; i++) {
        int64_t count = 1, rest = i;
        for (int axis = window->rank - 1; axis >= 0; axis--) {
            assert(window->results[axis] > 0);
            count *= window_counted_taps(node->params, axis,
                                         node->inputs[0]->type.dims[SPATIAL + axis].value,
                                         rest % window->results[axis]);
            rest /= window->results[axis];
        }
        counts[i] = (float)count;
        uniform &= counts[i] == counts[0];
    }
    if (uniform) {
        const Tensor *count = tensor_scalar_float(lowering->arena, DTYPE_FLOAT32, counts[0]);
        *divisors = expr_filled(lowering, count, sums.outer * sums.inner);
        return STATUS_OK;
    }
    Array row = {view_from_host(lowering, plane, VARIABLE_CONSTANT, "window sizes"), 1,
                 plane->dims};
    int64_t dims[] = {sums.outer, sums.inner};
    *divisors = expr_of(lowering, array_broadcast(lowering->arena, row, 2, dims).view);
    return STATUS_OK;
}

Status lower_pool(Lowering *lowering, const NodeCall *op) {
    if (op->node->output_count > 1)
        return lower_maxima(lowering, op);
    Array x = binding_array(lowering, op->inputs[0]), windows;
    DType dtype = x.view->dtype;
    Geometry window = window_of(op->node);
    bool averages = op->node->op->id == OP_AVERAGE_POOL;
    View *fill = view_of_number(lowering, dtype, averages ? 0 : -INFINITY);
    TRY(view_windows(lowering, x, &window, fill, &windows));
    Reduction reduction = {.combine = averages ? OP_ADD : OP_MAX,
                           .result = averages && dtype == DTYPE_FLOAT16 ? DTYPE_FLOAT32 : dtype,
                           .outer = windows.dims[0] * windows.dims[1],
                           .reduced = windows.dims[2],
                           .inner = windows.dims[3]};
    MapExpr *result = expr_of(lowering, lower_reduction(lowering, windows.view, reduction));
    if (averages) {
        MapExpr *divisors;
        TRY(average_divisors(lowering, op->node, &window, reduction, &divisors));
        divisors = expr_rounded(lowering, divisors, result->dtype);
        result = expr_rounded(lowering, expr_binary(lowering, OP_DIV, result, divisors), dtype);
    }
    bind_output(lowering, op, 0, result);
    return STATUS_OK;
}
