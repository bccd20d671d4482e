// Convolutions and pools. The windows are a view of the padded operand, so a convolution is a
// product of the weights with that view, and a pool is a reduction of it.
#include "backend/lower/lowering.h"

#include <assert.h>
#include <math.h>

#include "ops/windows/window.h"

// The spatial axes follow the batch and the channels.
enum { SPATIAL = 2 };

typedef struct Geometry {
    int rank; // Spatial axes.
    const int64_t *kernel, *dilations;
    int64_t strides[MAX_RANK], before[MAX_RANK], results[MAX_RANK];
} Geometry;

static Geometry window_of(const Node *node) {
    const Attr *params = node->params;
    Geometry window = {.rank = params[WINDOW_KERNEL_SHAPE].count,
                       .kernel = params[WINDOW_KERNEL_SHAPE].ints,
                       .dilations = params[WINDOW_DILATIONS].ints};
    for (int i = 0; i < window.rank; i++) {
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

// With `stride - 1` zeros after each element along an axis.
static Array spread_out(Arena *arena, Array x, int axis, int64_t stride, View *zero) {
    int64_t dims[] = {dims_product(x.dims, 0, axis + 1), 1, dims_product(x.dims, axis + 1, x.rank)};
    Array spread = array_padded(arena, (Array){x.view, 3, dims}, 1, 0, stride - 1, zero);
    return array_resized(arena, spread.view, x, axis, x.dims[axis] * stride);
}

// A transposed convolution is a plain one, of the operand spread out by the strides, with each
// kernel reversed and the two channel axes of each group swapped.
static Status undo_transposition(Lowering *lowering, Array *x, Array *weights, int64_t groups,
                                 Geometry *window, View *zero) {
    Arena *arena = lowering->arena;
    for (int i = 0; i < window->rank; i++) {
        TRY(check_size(lowering, (double)x->view->count * (double)window->strides[i]));
        *x = spread_out(arena, *x, SPATIAL + i, window->strides[i], zero);
        window->strides[i] = 1;
        window->before[i] = window_span(window, i) - 1 - window->before[i];
    }
    int64_t dims[] = {groups, weights->dims[0] / groups, weights->dims[1],
                      dims_product(weights->dims, SPATIAL, weights->rank)};
    Array reversed = array_reversed(arena, (Array){weights->view, 4, dims}, 3);
    *weights = array_axis_moved(arena, reversed, 2, 1);
    return STATUS_OK;
}

Status lower_conv(Lowering *lowering, const NodeCall *op) {
    Arena *arena = lowering->arena;
    const Node *node = op->node;
    Array x = binding_array(lowering, op->inputs[0]), windows;
    Array weights = binding_array(lowering, op->inputs[1]);
    DType dtype = x.view->dtype;
    View *zero = view_of_number(lowering, dtype, 0);
    Geometry window = window_of(node);
    int64_t groups = node->params[CONV_GROUP].integer;
    if (node->op->id == OP_CONV_TRANSPOSE)
        TRY(undo_transposition(lowering, &x, &weights, groups, &window, zero));
    TRY(view_windows(lowering, x, &window, zero, &windows));

    bool biased = node->operand_count > 2;
    int64_t dims[] = {node->outputs[0]->type.dims[1].value, x.dims[0], windows.dims[3]};
    Matmul product = {groups, dims[0] / groups, x.dims[1] / groups * windows.dims[2],
                      dims[1] * dims[2], biased && dtype == DTYPE_FLOAT16 ? DTYPE_FLOAT32 : dtype};
    View *columns = array_axis_moved(arena, windows, 0, 2).view;
    Array sums = {lower_product(lowering, weights.view, columns, product), 3, dims};
    sums = array_axis_moved(arena, sums, 1, 0);
    MapExpr *result = expr_of(lowering, sums.view);
    if (biased) {
        Array bias = {expr_view(lowering, op->inputs[2]->elements), 2, (int64_t[]){dims[0], 1}};
        MapExpr *spread = expr_of(lowering, array_broadcast(arena, bias, 3, sums.dims).view);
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
    if (op->node->output_count > 1)
        bind_output(lowering, op, 1, expr_of(lowering, lower_pool_indices(lowering, op)));
    return STATUS_OK;
}
