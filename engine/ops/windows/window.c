// Where a window's taps fall.
#include "ops/windows/window.h"

#include "base/checked.h"
#include "ops/elementwise/cast.h"
#include "ops/sizes/elements.h"

const char *const window_auto_pads[] = {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", NULL};

// Along an axis there are floor((size + slack) / stride) + 1 positions.
static int64_t window_slack(const Attr *params, int axis, bool ceil_mode) {
    Attr pads = params[WINDOW_PADS];
    if (pads.kind == ATTR_NONE)
        return -1; // SAME_UPPER or SAME_LOWER.
    int64_t before = pads.ints[axis], after = pads.ints[axis + pads.count / 2];
    int64_t slack = before + after - window_reach(params, axis);
    if (!ceil_mode)
        return slack;
    // Rounding up adds no position that would start after the image.
    return min_i64(slack + params[WINDOW_STRIDES].ints[axis] - 1, before - 1);
}

Status window_positions(Builder *builder, const Attr *params, Type x, bool ceil_mode, Dim *dims) {
    for (int axis = 0; axis < x.rank - 2; axis++) {
        if (params[WINDOW_KERNEL_SHAPE].kind == ATTR_NONE) {
            dims[axis + 2] = dim_fresh(builder->dims);
            continue;
        }
        int64_t stride = params[WINDOW_STRIDES].ints[axis];
        Dim span;
        if (!dim_add(builder->dims, x.dims[axis + 2],
                     dim_of(window_slack(params, axis, ceil_mode) + stride), &span))
            return fail(builder->error, STATUS_INVALID, "a padded size overflows");
        if (dim_known(span) && span.value < stride)
            return fail(builder->error, STATUS_INVALID,
                        "the window is larger than axis %d of %s with its pads", axis + 2,
                        type_string(builder->arena, x));
        dims[axis + 2] = dim_floor_divide(builder->dims, span, stride);
    }
    return STATUS_OK;
}

int64_t window_counted_taps(const Attr *params, int axis, int64_t size, int64_t position) {
    Attr pads = params[WINDOW_PADS];
    bool with_pads = params[AVERAGE_POOL_COUNT_INCLUDE_PAD].integer;
    int64_t dilation = params[WINDOW_DILATIONS].ints[axis];
    int64_t origin = position * params[WINDOW_STRIDES].ints[axis] - pads.ints[axis];
    int64_t limit = size + (with_pads ? pads.ints[axis + pads.count / 2] : 0);
    int64_t first = with_pads ? 0 : max_i64(ceil_div(-origin, dilation), 0);
    int64_t end =
        min_i64(ceil_div(limit - origin, dilation), params[WINDOW_KERNEL_SHAPE].ints[axis]);
    return max_i64(end - first, 0);
}

// The cell, along one axis, of a tap at position 0.
static int64_t tap_origin(const Attr *params, int axis, int64_t tap) {
    return tap * params[WINDOW_DILATIONS].ints[axis] - params[WINDOW_PADS].ints[axis];
}

// The segment of one tap in one row of positions. Its count is not positive if there is none.
static Segment find_segment(const Attr *params, const Tensor *image, const Tensor *positions,
                            int64_t tap, int64_t row) {
    const int64_t *kernel = params[WINDOW_KERNEL_SHAPE].ints;
    const int64_t *strides = params[WINDOW_STRIDES].ints;
    const int64_t *sizes = image->dims + 2, *stops = positions->dims + 2;
    int last = image->rank - 3;
    int64_t origin = tap_origin(params, last, tap % kernel[last]);
    int64_t first = max_i64(ceil_div(-origin, strides[last]), 0);
    int64_t end = min_i64(ceil_div(sizes[last] - origin, strides[last]), stops[last]);
    Segment segment = {tap, row * stops[last] + first, origin + first * strides[last], end - first};
    int64_t cells = sizes[last];
    tap /= kernel[last];
    for (int axis = last - 1; axis >= 0; axis--) {
        int64_t cell =
            tap_origin(params, axis, tap % kernel[axis]) + row % stops[axis] * strides[axis];
        if (cell < 0 || cell >= sizes[axis])
            return (Segment){0};
        segment.cell += cell * cells;
        cells *= sizes[axis];
        tap /= kernel[axis];
        row /= stops[axis];
    }
    return segment;
}

Status window_new(Kernel *kernel, const Tensor *image, const Tensor *positions, Window *window) {
    const Attr *params = kernel->node->params;
    int rank = image->rank - 2;
    *window = (Window){.step = params[WINDOW_STRIDES].ints[rank - 1]};
    int64_t row_bytes;
    if (!shape_count(rank, params[WINDOW_KERNEL_SHAPE].ints, &window->taps) ||
        !shape_count(rank, image->dims + 2, &window->cells) ||
        !shape_count(rank, positions->dims + 2, &window->positions) ||
        !checked_mul(window->taps, sizeof(Segment), &row_bytes))
        return fail(kernel->builder->error, STATUS_UNSUPPORTED, "the window is too large");
    int64_t rows = window->positions / positions->dims[rank + 1];
    void *room;
    TRY(kernel_scratch(kernel, DTYPE_UINT8, rows, row_bytes, &room));
    Segment *segments = room;
    for (int64_t tap = 0; tap < window->taps; tap++) {
        for (int64_t row = 0; row < rows; row++) {
            Segment segment = find_segment(params, image, positions, tap, row);
            if (segment.count > 0)
                segments[window->segment_count++] = segment;
        }
    }
    window->segments = segments;
    return STATUS_OK;
}
