// Pad. Negative pads crop first, so the modes that repeat elements repeat only those that are left.
#include <inttypes.h>

#include "base/checked.h"
#include "ops/families.h"
#include "ops/sizes/extent.h"
#include "ops/views/move.h"
#include "ops/views/strided.h"

typedef enum PadMode { MODE_CONSTANT, MODE_REFLECT, MODE_EDGE, MODE_WRAP } PadMode;
static const char *const mode_names[] = {"constant", "reflect", "edge", "wrap", NULL};

static PadMode pad_mode(const Node *node) {
    int mode = MODE_WRAP;
    while (mode > MODE_CONSTANT && !string_equal(node->params[PAD_MODE].string, mode_names[mode]))
        mode--;
    return (PadMode)mode;
}

// Fills in two amounts for every axis: all those before, then all those after. STATUS_UNDECIDED
// if the axes are not known.
static Status spread_pads(Builder *builder, const Attr *params, int rank, Dim *spread) {
    Attr axes = params[PAD_AXES];
    bool listed = axes.kind != ATTR_NONE;
    if (listed)
        TRY(param_known_axes(builder, &axes, rank));
    int count = listed ? axes.count : rank;
    int64_t length = param_length(params[PAD_PADS]);
    if (length >= 0 && length != 2 * (int64_t)count)
        return fail(builder->error, STATUS_INVALID,
                    "pads has %" PRId64 " entries, but %d axes need %d", length, count, 2 * count);
    const Dim *pads;
    if (param_dims(builder, params[PAD_PADS], &pads) < 0)
        return STATUS_UNDECIDED;
    for (int i = 0; i < 2 * rank; i++)
        spread[i] = dim_of(0);
    for (int i = 0; i < count; i++) {
        int64_t axis = listed ? axes.ints[i] : i;
        spread[axis] = pads[i];
        spread[rank + axis] = pads[count + i];
    }
    return STATUS_OK;
}

static Status normalize_pad(Builder *builder, Node *node) {
    Attr *params = node->params;
    int rank = node->inputs[0]->type.rank;
    if (params[PAD_AXES].kind != ATTR_INTS)
        return STATUS_OK;
    if (rank == RANK_UNKNOWN)
        return STATUS_UNDECIDED;
    if (params[PAD_PADS].kind == ATTR_INPUT)
        return param_known_axes(builder, &params[PAD_AXES], rank);
    Dim pads[2 * MAX_RANK] = {0};
    TRY(spread_pads(builder, params, rank, pads));
    params[PAD_PADS] = build_dims_attr(builder, 2 * rank, pads);
    params[PAD_AXES] = (Attr){0};
    return STATUS_OK;
}

// How many of an axis's elements the negative pads leave.
static int64_t kept_length(int64_t size, int64_t before, int64_t after) {
    return max_i64(max_i64(size + min_i64(before, 0), 0) + min_i64(after, 0), 0);
}

static Status padded_size(Builder *builder, const Node *node, int axis, Dim before, Dim after,
                          Dim *padded) {
    Dim size = node->inputs[0]->type.dims[axis];
    TRY(extent_add(builder, size, before, padded));
    TRY(extent_add(builder, *padded, after, padded));
    if (dim_less(*padded, dim_of(0)) == TRUTH_YES)
        return fail(builder->error, STATUS_INVALID, "the pads remove more than all of axis %d",
                    axis);
    if (pad_mode(node) != MODE_CONSTANT && dim_known(size) && dim_known(before) &&
        dim_known(after) && padded->value > 0 &&
        kept_length(size.value, before.value, after.value) == 0)
        return fail(builder->error, STATUS_INVALID,
                    "mode \"%s\" has no element of axis %d to repeat",
                    node->params[PAD_MODE].string, axis);
    return STATUS_OK;
}

static Status infer_pad(Builder *builder, Node *node) {
    Type x = node->inputs[0]->type;
    node->outputs[0]->type = type_unranked(x.dtype);
    if (x.rank == RANK_UNKNOWN)
        return STATUS_OK;
    Dim pads[2 * MAX_RANK] = {0}, dims[MAX_RANK];
    Status status = spread_pads(builder, node->params, x.rank, pads);
    for (int axis = 0; axis < x.rank && status == STATUS_OK; axis++)
        status = padded_size(builder, node, axis, pads[axis], pads[x.rank + axis], &dims[axis]);
    if (status == STATUS_UNDECIDED)
        return infer_rank(builder, node->outputs[0], x.rank);
    TRY(status);
    return infer_shape(builder, node->outputs[0], x.rank, dims);
}

static void fill_constant(Tensor *result, Attr value) {
    if (value.kind == ATTR_FLOAT)
        tensor_set_float(result, 0, value.real);
    else
        tensor_set_int(result, 0, value.kind == ATTR_INT ? value.integer : 0);
    RawArray all = array_of_tensor(result);
    strided_gather(all.size, 1, (int64_t[]){result->count - 1}, all.data + all.size, all.data,
                   (int64_t[]){0});
}

// Where the element at `position`, which lies outside [0, length), comes from.
static int64_t repeated_position(PadMode mode, int64_t position, int64_t length) {
    if (mode == MODE_EDGE || length == 1)
        return position < 0 ? 0 : length - 1;
    int64_t period = mode == MODE_WRAP ? length : 2 * (length - 1);
    int64_t phase = position - floor_div(position, period) * period;
    return phase < length ? phase : period - phase;
}

// Grows the filled box, which starts at `corner`, to the result's size, one axis after another.
static void fill_borders(PadMode mode, RawArray result, const int64_t *pads, int64_t *box,
                         char *corner) {
    int64_t strides[MAX_RANK];
    strided_dense(result.rank, result.dims, strides);
    for (int axis = result.rank - 1; axis >= 0; axis--) {
        int64_t length = box[axis], before = max_i64(pads[axis], 0);
        int64_t stride = strides[axis] * (int64_t)result.size;
        box[axis] = 1;
        for (int64_t at = -before; at < result.dims[axis] - before; at++)
            if (at < 0 || at >= length)
                strided_copy(result.size, result.rank, box, corner + at * stride, strides,
                             corner + repeated_position(mode, at, length) * stride, strides);
        box[axis] = result.dims[axis];
        corner -= before * stride;
    }
}

static Status eval_pad(Kernel *kernel) {
    Tensor *tensor;
    TRY(kernel_result(kernel, 0, &tensor));
    if (tensor->count == 0)
        return STATUS_OK;
    PadMode mode = pad_mode(kernel->node);
    if (mode == MODE_CONSTANT)
        fill_constant(tensor, kernel->node->params[PAD_CONSTANT_VALUE]);
    RawArray x = array_of_tensor(kernel->operands[0]), result = array_of_tensor(tensor);
    const int64_t *pads = kernel->node->params[PAD_PADS].ints;
    int64_t box[MAX_RANK], from_strides[MAX_RANK], to_strides[MAX_RANK];
    for (int axis = 0; axis < x.rank; axis++) {
        box[axis] = kept_length(x.dims[axis], pads[axis], pads[x.rank + axis]);
        if (box[axis] == 0)
            return STATUS_OK;
    }
    strided_dense(x.rank, x.dims, from_strides);
    strided_dense(x.rank, result.dims, to_strides);
    char *from = x.data, *to = result.data;
    for (int axis = 0; axis < x.rank; axis++) {
        from -= min_i64(pads[axis], 0) * from_strides[axis] * (int64_t)x.size;
        to += max_i64(pads[axis], 0) * to_strides[axis] * (int64_t)x.size;
    }
    strided_copy(x.size, x.rank, box, to, to_strides, from, from_strides);
    if (mode != MODE_CONSTANT)
        fill_borders(mode, result, pads, box, to);
    return STATUS_OK;
}

static const Op pad_ops[] = {
    {.id = OP_PAD,
     .name = "Pad",
     .since = 2,
     .flags = OP_VIEW,
     OPERANDS({.name = "data", .dtypes = DTYPES_ALL}),
     PARAMS({"pads", PARAM_INTS, ROLE_PADS, .required = true, .is_input = true},
            {"constant_value", PARAM_ELEMENT, ROLE_ANY, INT_ATTR(0), .is_input = true},
            {"axes", PARAM_INTS, ROLE_AXES, .is_input = true},
            {"mode", PARAM_STRING, ROLE_CHOICE, STRING_ATTR("constant"), .choices = mode_names}),
     .normalize = normalize_pad,
     .infer = infer_pad,
     .eval = eval_pad},
};

const OpFamily pad_family = {pad_ops, COUNT_OF(pad_ops)};
