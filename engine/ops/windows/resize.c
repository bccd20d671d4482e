// Resize. It is separable: along each axis, an output position is a weighted sum of a few input
// positions, its taps. So it expands to a Gather, a Mul and a ReduceSum for each axis that changes.
// Coordinates are float32, as in onnxruntime, which decides ties between nearest neighbours.
#include <assert.h>
#include <math.h>

#include "base/checked.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/normalize.h"
#include "ops/sizes/extent.h"

// One axis.
typedef struct Scaling {
    bool resized;
    Dim size;     // Of the result.
    float scale;  // 0 if it is not known.
    float length; // The size before it was rounded down.
    float roi_start, roi_end;
} Scaling;

static bool param_is(const Node *node, int index, const char *choice) {
    return string_equal(node->params[index].string, choice);
}

// Older opsets spell an absent list as an empty one.
static bool is_given(Attr list) {
    return list.kind != ATTR_NONE && param_length(list) != 0;
}

static Status normalize_resize(Builder *builder, Node *node) {
    if (node->params[RESIZE_AXES].kind == ATTR_NONE)
        return STATUS_OK;
    return normalize_axes(builder, &node->params[RESIZE_AXES], node->inputs[0]->type.rank);
}

static Status scale_by(Builder *builder, Dim size, double factor, Scaling *scaling) {
    if (!(factor > 0) || isinf(factor))
        return fail(builder->error, STATUS_INVALID, "a scale must be positive and finite");
    scaling->scale = (float)factor;
    if (factor == floor(factor) && factor < 0x1p31)
        TRY(extent_product(builder, 2, (Dim[]){size, dim_of((int64_t)factor)}, &scaling->size));
    else if (!dim_known(size))
        scaling->size =
            dim_function(builder->dims, "scaled", size, dim_of((int64_t)hash_bytes(0, &factor, 8)));
    else if ((float)size.value * scaling->scale < 0x1p62F)
        scaling->size = dim_of((int64_t)((float)size.value * scaling->scale));
    else
        return fail(builder->error, STATUS_INVALID, "a size overflows 64 bits");
    scaling->length = (float)size.value * scaling->scale;
    return STATUS_OK;
}

// Gives all the resized axes the least or the greatest of their scales.
static Status keep_aspect_ratio(Builder *builder, const Node *node, Scaling *axes) {
    Type x = node->inputs[0]->type;
    bool least = param_is(node, RESIZE_KEEP_ASPECT_RATIO_POLICY, "not_larger");
    float scale = least ? INFINITY : 0;
    for (int axis = 0; axis < x.rank; axis++) {
        if (!axes[axis].resized)
            continue;
        if (axes[axis].scale == 0)
            return STATUS_UNDECIDED;
        scale = least ? fminf(scale, axes[axis].scale) : fmaxf(scale, axes[axis].scale);
    }
    for (int axis = 0; axis < x.rank; axis++) {
        if (!axes[axis].resized)
            continue;
        TRY(scale_by(builder, x.dims[axis], scale, &axes[axis]));
        axes[axis].size = dim_of((int64_t)roundf(axes[axis].length));
    }
    return STATUS_OK;
}

static Status resize_to(Builder *builder, Dim from, Dim to, Scaling *scaling) {
    TRY(check_sizes(builder, 1, &to));
    if (dim_is(from, 0) && dim_known(to) && to.value > 0)
        return fail(builder->error, STATUS_INVALID, "an empty axis cannot grow");
    scaling->size = to;
    scaling->length = (float)to.value;
    scaling->scale = 0;
    if (dim_known(from) && dim_known(to) && from.value > 0)
        scaling->scale = (float)to.value / (float)from.value;
    return STATUS_OK;
}

// STATUS_UNDECIDED leaves right only the entries that are not `resized`.
static Status plan_axes(Builder *builder, const Node *node, Scaling *axes) {
    Type x = node->inputs[0]->type;
    Attr listed = node->params[RESIZE_AXES], roi = node->params[RESIZE_ROI];
    Attr scales = node->params[RESIZE_SCALES], sizes = node->params[RESIZE_SIZES];
    int count = is_given(listed) ? listed.count : x.rank;
    AxisSet resized = is_given(listed) ? axis_set(count, listed.ints) : ~(AxisSet)0;
    for (int axis = 0; axis < x.rank; axis++)
        axes[axis] = (Scaling){axis_in(axis, resized), x.dims[axis], 1, 0, 0, 1};
    if ((is_given(scales) && param_length(scales) < 0) ||
        (is_given(sizes) && param_length(sizes) < 0))
        return STATUS_UNDECIDED;
    if (is_given(scales) == is_given(sizes) ||
        param_length(is_given(scales) ? scales : sizes) != count)
        return fail(builder->error, STATUS_INVALID,
                    "either scales or sizes must be given, with %d entries", count);
    const Dim *wanted = NULL;
    if (is_given(scales) ? scales.kind == ATTR_INPUT : param_dims(builder, sizes, &wanted) < 0)
        return STATUS_UNDECIDED;
    for (int i = 0; i < count; i++) {
        int64_t axis = is_given(listed) ? listed.ints[i] : i;
        TRY(wanted ? resize_to(builder, x.dims[axis], wanted[i], &axes[axis])
                   : scale_by(builder, x.dims[axis], scales.floats[i], &axes[axis]));
        if (roi.kind == ATTR_FLOATS && roi.count == 2 * count) {
            axes[axis].roi_start = (float)roi.floats[i];
            axes[axis].roi_end = (float)roi.floats[count + i];
        }
    }
    if (param_is(node, RESIZE_COORDINATE_MODE, "tf_crop_and_resize") && roi.kind != ATTR_INPUT &&
        param_length(roi) != 2 * (int64_t)count)
        return fail(builder->error, STATUS_INVALID, "roi must have %d entries", 2 * count);
    if (wanted && !param_is(node, RESIZE_KEEP_ASPECT_RATIO_POLICY, "stretch"))
        return keep_aspect_ratio(builder, node, axes);
    return STATUS_OK;
}

static Status infer_resize(Builder *builder, Node *node) {
    Type x = node->inputs[0]->type;
    node->outputs[0]->type = type_unranked(x.dtype);
    if (x.rank == RANK_UNKNOWN)
        return STATUS_OK;
    Scaling axes[MAX_RANK];
    Status status = plan_axes(builder, node, axes);
    if (status != STATUS_OK && status != STATUS_UNDECIDED)
        return status;
    Dim dims[MAX_RANK];
    for (int axis = 0; axis < x.rank; axis++)
        dims[axis] =
            status == STATUS_OK || !axes[axis].resized ? axes[axis].size : dim_fresh(builder->dims);
    return infer_shape(builder, node->outputs[0], x.rank, dims);
}

// ---- Taps

// Where an output position lies in the input, whose size is `size`.
static float source_coordinate(const Node *node, const Scaling *axis, float size, float at) {
    const char *mode = node->params[RESIZE_COORDINATE_MODE].string;
    float centred = (at + 0.5F) / axis->scale - 0.5F, whole = (float)axis->size.value;
    if (string_equal(mode, "asymmetric"))
        return at / axis->scale;
    if (string_equal(mode, "tf_half_pixel_for_nn"))
        return (at + 0.5F) / axis->scale;
    if (string_equal(mode, "align_corners"))
        return whole > 1 ? at * (size - 1) / (whole - 1) : 0;
    if (string_equal(mode, "pytorch_half_pixel"))
        return whole > 1 ? centred : 0;
    if (string_equal(mode, "half_pixel_symmetric"))
        return (float)(size / 2 * (1 - whole / axis->length) + (at + 0.5) / axis->scale - 0.5);
    if (string_equal(mode, "tf_crop_and_resize"))
        return whole > 1 ? axis->roi_start * (size - 1) +
                               at * (axis->roi_end - axis->roi_start) * (size - 1) / (whole - 1)
                         : (axis->roi_start + axis->roi_end) * (size - 1) / 2;
    return centred;
}

static float nearest_position(const Node *node, float coordinate) {
    if (param_is(node, RESIZE_NEAREST_MODE, "floor"))
        return floorf(coordinate);
    if (param_is(node, RESIZE_NEAREST_MODE, "ceil"))
        return ceilf(coordinate);
    // A scale such as 2.4 is not exact, so a tie may be missed by a little.
    if (fabsf(coordinate - floorf(coordinate) - 0.5F) <= 1e-6F)
        return param_is(node, RESIZE_NEAREST_MODE, "round_prefer_floor") ? floorf(coordinate)
                                                                         : ceilf(coordinate);
    return roundf(coordinate);
}

static double filter_weight(const Node *node, double distance) {
    if (param_is(node, RESIZE_MODE, "linear"))
        return fmax(1 - distance, 0);
    double a = node->params[RESIZE_CUBIC_COEFF_A].real;
    if (distance <= 1)
        return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return distance < 2 ? ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a : 0;
}

// For each output position: its taps, their weights, and whether it lies within the input.
typedef struct Taps {
    int64_t count;
    double squeeze; // Antialiasing widens the filter by the inverse of this.
    Tensor *positions, *weights, *inside;
} Taps;

static void place_taps(const Node *node, int64_t size, int64_t at, float coordinate, Taps *taps) {
    bool nearest = param_is(node, RESIZE_MODE, "nearest");
    int64_t reach = taps->count / 2, row = at * taps->count;
    double first = nearest ? nearest_position(node, coordinate)
                           : floor((double)coordinate) - (double)(reach - 1);
    double *weights = (double *)taps->weights->data + row, total = 0;
    for (int64_t i = 0; i < taps->count; i++) {
        double position = first + (double)i, clamped = fmin(fmax(position, 0), (double)size - 1);
        bool excluded = position != clamped && node->params[RESIZE_EXCLUDE_OUTSIDE].integer;
        tensor_set_float(taps->positions, row + i, clamped);
        weights[i] =
            excluded ? 0 : filter_weight(node, fabs(position - coordinate) * taps->squeeze);
        total += weights[i];
    }
    for (int64_t i = 0; i < taps->count && total != 0; i++)
        weights[i] /= total;
    tensor_set_int(taps->inside, at, coordinate >= 0 && coordinate <= (float)(size - 1));
}

static Status make_taps(Builder *builder, const Node *node, const Scaling *axis, int64_t size,
                        Taps *taps) {
    enum { MAX_TAPS = 1 << 26 };
    bool nearest = param_is(node, RESIZE_MODE, "nearest");
    taps->squeeze = node->params[RESIZE_ANTIALIAS].integer ? fmin(axis->scale, 1) : 1;
    double radius = param_is(node, RESIZE_MODE, "linear") ? 1 : 2;
    double count = nearest ? 1 : 2 * ceil(radius / taps->squeeze);
    if (count * (double)axis->size.value > MAX_TAPS)
        return fail(builder->error, STATUS_UNSUPPORTED, "an axis needs more than %d taps",
                    MAX_TAPS);
    taps->count = (int64_t)count;
    int64_t dims[] = {axis->size.value, taps->count};
    TRY(tensor_new(builder->arena, DTYPE_INT64, nearest ? 1 : 2, dims, &taps->positions,
                   builder->error));
    TRY(tensor_new(builder->arena, DTYPE_FLOAT64, 2, dims, &taps->weights, builder->error));
    TRY(tensor_new(builder->arena, DTYPE_BOOL, 1, dims, &taps->inside, builder->error));
    for (int64_t at = 0; at < dims[0]; at++)
        place_taps(node, size, at, source_coordinate(node, axis, (float)size, (float)at), taps);
    return STATUS_OK;
}

// The tensor as a constant with `trailing` more axes of size 1.
static Value *leading_constant(Builder *builder, const Tensor *tensor, int trailing) {
    Dim dims[MAX_RANK + 2];
    for (int i = 0; i < tensor->rank + trailing; i++)
        dims[i] = dim_of(i < tensor->rank ? tensor->dims[i] : 1);
    return build_reshape(builder, build_constant(builder, tensor), tensor->rank + trailing, dims);
}

static Value *interpolate(Builder *builder, Value *x, int axis, const Taps *taps) {
    Value *gathered = build_gather(builder, x, build_constant(builder, taps->positions), axis);
    if (!gathered || taps->positions->rank == 1)
        return gathered;
    Value *weights = leading_constant(builder, taps->weights, x->type.rank - 1 - axis);
    Value *weighted =
        build_binary(builder, OP_MUL, gathered, build_cast(builder, weights, x->type.dtype));
    return build_reduce(builder, OP_REDUCE_SUM, weighted, 1, (int64_t[]){axis + 1}, false);
}

static Status expand_resize(Builder *builder, const Node *node, ValueList *results) {
    Type x = node->inputs[0]->type;
    bool nearest = param_is(node, RESIZE_MODE, "nearest");
    bool crops = param_is(node, RESIZE_COORDINATE_MODE, "tf_crop_and_resize");
    if (!nearest && !dtype_is_float(x.dtype))
        return fail(builder->error, STATUS_UNSUPPORTED,
                    "ONNX does not say how interpolated integers are rounded");
    Scaling axes[MAX_RANK];
    if (x.rank == RANK_UNKNOWN || (crops && node->params[RESIZE_ROI].kind == ATTR_INPUT) ||
        plan_axes(builder, node, axes) != STATUS_OK)
        return fail(builder->error, STATUS_UNDECIDED, "the scales are not known yet");
    Value *y = nearest ? node->inputs[0] : build_widened(builder, node->inputs[0]), *inside = NULL;
    for (int axis = 0; axis < x.rank && y; axis++) {
        const Scaling *scaling = &axes[axis];
        bool cropped = crops && (scaling->roi_start != 0 || scaling->roi_end != 1);
        if (!cropped && dim_same(scaling->size, x.dims[axis]) && fmodf(scaling->scale, 1) == 0)
            continue;
        if (!dim_known(scaling->size) || !dim_known(x.dims[axis]))
            return fail(builder->error, STATUS_UNDECIDED, "a size is not known yet");
        if (scaling->size.value == 0) {
            y = build_slice(builder, y, axis, dim_of(0), dim_of(0));
            continue;
        }
        Taps taps = {0};
        TRY(make_taps(builder, node, scaling, x.dims[axis].value, &taps));
        assert(taps.positions && taps.weights && taps.inside);
        y = interpolate(builder, y, axis, &taps);
        if (cropped) {
            Value *along = leading_constant(builder, taps.inside, x.rank - 1 - axis);
            inside = inside ? build_binary(builder, OP_AND, inside, along) : along;
            if (!inside)
                return builder->status;
        }
    }
    y = build_narrowed(builder, y, x.dtype);
    if (inside)
        y = build_where(builder, inside, y,
                        build_number(builder, x.dtype, node->params[RESIZE_EXTRAPOLATION].real));
    return build_single_result(builder, y, results);
}

#define CHOICE(text, first, ...)                                                                   \
    {                                                                                              \
        text, PARAM_STRING, ROLE_CHOICE, STRING_ATTR(first), .choices = (const char *const[]) {    \
            first, __VA_ARGS__, NULL                                                               \
        }                                                                                          \
    }

static const Op resize_ops[] = {
    {.id = OP_RESIZE,
     .name = "Resize",
     .since = 10,
     OPERANDS({.name = "X", .dtypes = DTYPES_NUMBER | DTYPES(BOOL)}),
     PARAMS({"roi", PARAM_FLOATS, ROLE_ANY, .is_input = true},
            {"scales", PARAM_FLOATS, ROLE_PER_AXIS, .is_input = true},
            {"sizes", PARAM_INTS, ROLE_PER_AXIS, .is_input = true},
            {"antialias", PARAM_INT, ROLE_FLAG, .fallback = INT_ATTR(0)},
            {"axes", PARAM_INTS, .role = ROLE_AXES},
            CHOICE("coordinate_transformation_mode", "half_pixel", "half_pixel_symmetric",
                   "pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn",
                   "tf_crop_and_resize"),
            {"cubic_coeff_a", PARAM_FLOAT, ROLE_ANY, .fallback = FLOAT_ATTR(-0.75)},
            {"exclude_outside", PARAM_INT, ROLE_FLAG, .fallback = INT_ATTR(0)},
            {"extrapolation_value", PARAM_FLOAT, ROLE_ANY, .fallback = FLOAT_ATTR(0)},
            CHOICE("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller"),
            CHOICE("mode", "nearest", "linear", "cubic"),
            CHOICE("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")),
     .normalize = normalize_resize,
     .infer = infer_resize,
     .expand = expand_resize},
};

const OpFamily resize_family = {resize_ops, COUNT_OF(resize_ops)};
