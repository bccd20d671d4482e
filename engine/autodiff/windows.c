// The derivatives of the convolutions and pools.
//
// In the terms of ops/windows/window.h, a Conv maps an image to positions, and a ConvTranspose maps
// positions to an image. Each is therefore the other's gradient for the data. The gradient for the
// weights is a convolution too, in which the batch and the channels change places, and so do the
// strides and the dilations. A pool's gradient sends the gradient at each position back to the
// cells of its window.
#include "autodiff/formulas.h"
#include "base/checked.h"
#include "ops/windows/window.h"

// `t` cut down to the spatial sizes of `like`.
static Value *cropped(Builder *builder, Value *t, Type like) {
    for (int axis = 2; axis < like.rank && t; axis++)
        if (!dim_same(t->type.dims[axis], like.dims[axis]))
            t = build_slice(builder, t, axis, dim_of(0), like.dims[axis]);
    return t;
}

static Value *build_conv(Builder *builder, Value *x, Value *w, Attr strides, Attr dilations,
                         Attr pads, int64_t group) {
    Attr params[] = {[WINDOW_STRIDES] = strides,
                     [WINDOW_DILATIONS] = dilations,
                     [WINDOW_PADS] = pads,
                     [CONV_GROUP] = attr_int(group)};
    return build_op(builder, OP_CONV, 2, (Value *[]){x, w}, COUNT_OF(params), params);
}

// Carries values at the positions back, through the weights, to an image of type `image`.
static Value *to_image(Builder *builder, const Attr *window, int64_t group, Value *positions,
                       Value *w, Type image) {
    if (!positions)
        return NULL;
    int count = image.rank - 2;
    int64_t pads[2 * MAX_RANK] = {0}, extras[MAX_RANK];
    for (int i = 0; i < count; i++) {
        int64_t stride = window[WINDOW_STRIDES].ints[i];
        pads[i] = window[WINDOW_PADS].ints[i];
        Dim steps = size_product(builder, 2, (Dim[]){positions->type.dims[i + 2], dim_of(stride)});
        Dim covered = size_sum(builder, steps, dim_of(window_reach(window, i) - stride - pads[i]));
        Dim surplus = size_difference(builder, covered, image.dims[i + 2]);
        // Less than a stride of the image is ever left uncovered.
        extras[i] = !dim_known(surplus) ? stride - 1 : surplus.value < 0 ? -surplus.value : 0;
        pads[i + count] = dim_known(surplus) && surplus.value > 0 ? surplus.value : 0;
    }
    Attr params[] = {[WINDOW_STRIDES] = window[WINDOW_STRIDES],
                     [WINDOW_DILATIONS] = window[WINDOW_DILATIONS],
                     [WINDOW_PADS] = attr_ints(builder->arena, 2 * count, pads),
                     [CONV_GROUP] = attr_int(group),
                     [CONV_OUTPUT_PADDING] = attr_ints(builder->arena, count, extras)};
    return cropped(builder,
                   build_op(builder, OP_CONV_TRANSPOSE, 2, (Value *[]){positions, w},
                            COUNT_OF(params), params),
                   image);
}

static Value *first_axes_swapped(Builder *builder, Value *t) {
    int64_t perm[MAX_RANK];
    for (int axis = 0; axis < MAX_RANK; axis++)
        perm[axis] = axis < 2 ? 1 - axis : axis;
    return build_transpose(builder, t, perm);
}

// [batch, group * channels, ...] as [channels, group * batch, ...].
static Value *batch_as_channels(Builder *builder, Value *image, int64_t group, Dim channels) {
    if (group == 1)
        return first_axes_swapped(builder, image);
    Type type = image->type;
    Dim split[] = {type.dims[0], dim_of(group), channels,
                   size_product(builder, type.rank - 2, type.dims + 2)};
    Value *t = build_reshape(builder, image, COUNT_OF(split), split);
    Dim *dims = COPY_ARRAY(builder->arena, Dim, type.dims, type.rank);
    dims[0] = channels;
    dims[1] = size_product(builder, 2, split);
    return build_reshape(builder, build_transpose(builder, t, (int64_t[]){2, 1, 0, 3}), type.rank,
                         dims);
}

// The positions slide over the image as a window, with strides and dilations exchanged, and the
// batch is summed as channels are.
static Value *to_weights(const Partial *p, Value *image, Value *positions) {
    Builder *builder = p->builder;
    const Attr *params = p->node->params;
    int64_t group = params[CONV_GROUP].integer;
    Value *sums = build_conv(builder, batch_as_channels(builder, image, group, p->x->type.dims[1]),
                             first_axes_swapped(builder, positions), params[WINDOW_DILATIONS],
                             params[WINDOW_STRIDES], params[WINDOW_PADS], group);
    return first_axes_swapped(builder, cropped(builder, sums, p->x->type));
}

static Value *of_convolution(const Partial *p) {
    Builder *builder = p->builder;
    const Attr *params = p->node->params;
    Value *x = p->node->inputs[0], *w = p->node->inputs[1];
    bool transposed = p->node->op->id == OP_CONV_TRANSPOSE;
    int64_t group = params[CONV_GROUP].integer;
    if (p->input == 2) {
        int64_t axes[MAX_RANK];
        for (int i = 0; i < x->type.rank - 1; i++)
            axes[i] = i + (i > 0);
        return build_reduce(builder, OP_REDUCE_SUM, p->g, x->type.rank - 1, axes, false);
    }
    if (type_static_count(x->type) == 0 || type_static_count(w->type) == 0)
        return NULL;
    if (p->input == 1)
        return transposed ? to_weights(p, p->g, x) : to_weights(p, x, p->g);
    if (!transposed)
        return to_image(builder, params, group, p->g, w, x->type);
    return cropped(builder,
                   build_conv(builder, p->g, w, params[WINDOW_STRIDES], params[WINDOW_DILATIONS],
                              params[WINDOW_PADS], group),
                   x->type);
}

// ---- Pools

// Windows that are far enough apart along some axis share no cell. So the positions are dealt out
// to layers, within each of which no two gradients meet, and the layers are added.
static Value *scattered_in_layers(const Partial *p, Value *indices) {
    Builder *builder = p->builder;
    const Attr *params = p->node->params;
    Type x = p->x->type, y = p->y->type;
    Dim cells = size_product(builder, x.rank, x.dims), layers = dim_of(1);
    for (int axis = 2; axis < x.rank; axis++) {
        int64_t period =
            ceil_div(window_reach(params, axis - 2), params[WINDOW_STRIDES].ints[axis - 2]);
        Dim along[MAX_RANK], step = size_product(builder, 2, (Dim[]){layers, cells});
        for (int i = 0; i < y.rank - axis; i++)
            along[i] = i == 0 ? y.dims[axis] : dim_of(1);
        Value *layer = build_binary(builder, OP_MOD, build_counting(builder, y.dims[axis]),
                                    build_number(builder, DTYPE_INT64, (double)period));
        Value *offsets = build_binary(builder, OP_MUL, layer, build_sizes(builder, 0, 1, &step));
        indices = build_binary(builder, OP_ADD, indices,
                               build_reshape(builder, offsets, y.rank - axis, along));
        layers = size_product(builder, 2, (Dim[]){layers, dim_of(period)});
    }
    Type stack = {x.dtype, 2, (Dim[]){layers, cells}, NULL};
    Value *sum =
        build_reduce(builder, OP_REDUCE_SUM, build_scattered(p, stack, indices, p->g, true), 1,
                     (int64_t[]){0}, false);
    return build_reshape(builder, sum, x.rank, x.dims);
}

// Of equal cells, the first gets the gradient.
static Value *of_max_pool(const Partial *p) {
    Builder *builder = p->builder;
    Call call = node_call(p->node);
    Attr *params = COPY_ARRAY(builder->arena, Attr, call.params, call.op->param_count);
    params[MAX_POOL_STORAGE_ORDER] = attr_int(0);
    call.params = params;
    call.output_count = 2;
    Node *indexed;
    Status status = build_node(builder, call, &indexed);
    if (status != STATUS_OK)
        return build_failure(builder, status);
    bool distinct = true;
    for (int i = 0; i < p->x->type.rank - 2; i++)
        distinct &= window_reach(params, i) <= params[WINDOW_STRIDES].ints[i];
    if (!distinct && p->plain_scatters)
        return scattered_in_layers(p, indexed->outputs[1]);
    return build_scattered(p, p->x->type, indexed->outputs[1], p->g, distinct);
}

// The type of one channel of one sample, for `planes` samples.
static Type planes_of(Builder *builder, Type type, Dim planes) {
    Dim *dims = COPY_ARRAY(builder->arena, Dim, type.dims, type.rank);
    dims[0] = planes;
    dims[1] = dim_of(1);
    type.dims = dims;
    return type;
}

// What each window's sum is divided by: the same sum over ones, in the cells that count.
static Value *count_cells(const Partial *p, Value *taps) {
    Builder *builder = p->builder;
    const Attr *params = p->node->params;
    int count = p->x->type.rank - 2;
    bool with_pads = params[AVERAGE_POOL_COUNT_INCLUDE_PAD].integer;
    Dim dims[MAX_RANK] = {dim_of(1), dim_of(1)};
    int64_t pads[2 * MAX_RANK];
    for (int i = 0; i < count; i++) {
        int64_t before = params[WINDOW_PADS].ints[i], after = params[WINDOW_PADS].ints[i + count];
        dims[i + 2] =
            size_sum(builder, p->x->type.dims[i + 2], dim_of(with_pads ? before + after : 0));
        pads[i] = with_pads ? 0 : before;
        pads[i + count] = (with_pads ? 0 : after) + params[WINDOW_STRIDES].ints[i] - 1;
    }
    Value *ones = build_filled(builder, (Type){p->x->type.dtype, count + 2, dims, NULL}, 1);
    return cropped(builder,
                   build_conv(builder, ones, taps, params[WINDOW_STRIDES], params[WINDOW_DILATIONS],
                              attr_ints(builder->arena, 2 * count, pads), 1),
                   p->y->type);
}

static Value *of_average_pool(const Partial *p) {
    Builder *builder = p->builder;
    const Attr *params = p->node->params;
    Type x = p->x->type;
    Dim kernel[MAX_RANK] = {dim_of(1), dim_of(1)};
    for (int axis = 2; axis < x.rank; axis++)
        kernel[axis] = dim_of(params[WINDOW_KERNEL_SHAPE].ints[axis - 2]);
    Value *taps = build_filled(builder, (Type){x.dtype, x.rank, kernel, NULL}, 1);
    Dim planes = size_product(builder, 2, x.dims);
    Value *shares = build_binary(builder, OP_DIV, p->g, count_cells(p, taps));
    shares = build_reshape(builder, shares, x.rank, planes_of(builder, p->y->type, planes).dims);
    return build_reshape(builder,
                         to_image(builder, params, 1, shares, taps, planes_of(builder, x, planes)),
                         x.rank, x.dims);
}

Value *derivative_of_window(const Partial *p) {
    const Attr *params = p->node->params;
    int code = p->node->op->id;
    if (params[WINDOW_PADS].kind != ATTR_INTS || params[WINDOW_KERNEL_SHAPE].kind != ATTR_INTS ||
        (code == OP_CONV_TRANSPOSE && params[CONV_OUTPUT_SHAPE].kind != ATTR_NONE))
        return derivative_missing(p, "while its pads depend on sizes that are not fixed");
    if (code == OP_MAX_POOL)
        return of_max_pool(p);
    return code == OP_AVERAGE_POOL ? of_average_pool(p) : of_convolution(p);
}
