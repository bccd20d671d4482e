// Slice, and Split, which is a Slice for each output.
#include <inttypes.h>

#include "base/checked.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/normalize.h"
#include "ops/sizes/extent.h"
#include "ops/views/move.h"
#include "ops/views/shared.h"
#include "ops/views/strided.h"

// The parameters, with an entry for each of the operand's axes.
typedef struct SliceBounds {
    bool sliced[MAX_RANK];
    bool known; // Otherwise only `sliced` is filled.
    Dim starts[MAX_RANK], ends[MAX_RANK];
    int64_t steps[MAX_RANK];
} SliceBounds;

// The length that all the lists must have; -1 if it is not known.
static Status common_length(Builder *builder, const Attr *params, int64_t *length) {
    *length = -1;
    for (int i = SLICE_STARTS; i <= SLICE_STEPS; i++) {
        int64_t own = param_length(params[i]);
        if (own >= 0 && *length >= 0 && own != *length)
            return fail(builder->error, STATUS_INVALID,
                        "starts, ends, axes and steps differ in length");
        *length = max_i64(*length, own);
    }
    return STATUS_OK;
}

static Status normalize_slice(Builder *builder, Node *node) {
    Attr *params = node->params;
    int rank = node->inputs[0]->type.rank;
    int64_t length, axes[MAX_RANK], steps[MAX_RANK];
    TRY(common_length(builder, params, &length));
    if (rank == RANK_UNKNOWN || length < 0)
        return STATUS_UNDECIDED;
    if (length > rank)
        return fail(builder->error, STATUS_INVALID,
                    "cannot slice %" PRId64 " axes of a tensor of rank %d", length, rank);
    for (int i = 0; i < length; i++) {
        axes[i] = i;
        steps[i] = 1;
    }
    if (params[SLICE_STEPS].kind == ATTR_NONE)
        params[SLICE_STEPS] = attr_ints(builder->arena, (int)length, steps);
    if (params[SLICE_AXES].kind == ATTR_NONE)
        params[SLICE_AXES] = attr_ints(builder->arena, (int)length, axes);
    if (params[SLICE_AXES].kind == ATTR_INPUT)
        return STATUS_OK;
    return normalize_axes(builder, &params[SLICE_AXES], rank);
}

// STATUS_UNDECIDED if not even the axes are known.
static Status read_bounds(Builder *builder, const Attr *params, int rank, SliceBounds *bounds) {
    Attr axes = params[SLICE_AXES], steps = params[SLICE_STEPS];
    const Dim *starts, *ends;
    TRY(param_known_axes(builder, &axes, rank));
    bool known = param_dims(builder, params[SLICE_STARTS], &starts) == axes.count &&
                 param_dims(builder, params[SLICE_ENDS], &ends) == axes.count &&
                 param_known_ints(builder, &steps);
    *bounds = (SliceBounds){.known = known};
    for (int i = 0; i < axes.count; i++) {
        int64_t axis = axes.ints[i];
        bounds->sliced[axis] = true;
        if (!known)
            continue;
        if (steps.ints[i] == 0)
            return fail(builder->error, STATUS_INVALID, "a step is 0");
        bounds->starts[axis] = starts[i];
        bounds->ends[axis] = ends[i];
        bounds->steps[axis] = max_i64(steps.ints[i], -INT64_MAX); // So that it can be negated.
    }
    return STATUS_OK;
}

static int64_t clamp_position(int64_t position, int64_t size, int64_t low, int64_t high) {
    return min_i64(max_i64(position < 0 ? position + size : position, low), high);
}

int64_t slice_first_position(int64_t size, int64_t start, int64_t step) {
    return clamp_position(start, size, 0, step > 0 ? size : size - 1);
}

static int64_t static_length(int64_t size, int64_t start, int64_t end, int64_t step) {
    int64_t first = slice_first_position(size, start, step);
    if (step > 0)
        return max_i64(0, ceil_div(clamp_position(end, size, 0, size) - first, step));
    return max_i64(0, ceil_div(first - clamp_position(end, size, -1, size - 1), -step));
}

// A bound counted from the front, and not clamped. False if its sign is not known.
static bool from_front(Builder *builder, Dim bound, Dim size, Dim *position) {
    *position = bound;
    Truth negative = dim_less(bound, dim_of(0));
    return negative == TRUTH_NO ||
           (negative == TRUTH_YES && dim_add(builder->dims, bound, size, position));
}

// min(end, size) - max(start, 0) is the least of four differences, of which a bound's sign rules
// out some.
static bool forward_span(Builder *builder, Dim size, Dim start, Dim end, Dim *span) {
    Dim from, to, difference;
    if ((dim_known(start) && start.value <= -INT64_MAX) ||
        (dim_add(builder->dims, start, size, &from) && dim_is(from, 0)))
        start = dim_of(0);
    if (dim_is(end, INT64_MAX))
        end = size;
    if (!from_front(builder, start, size, &from) || !from_front(builder, end, size, &to))
        return false;
    Dim uppers[] = {to, size}, lowers[] = {from, dim_of(0)};
    int upper_count = extent_never_negative(end) ? 2 : 1;
    int lower_count = extent_never_negative(start) ? 1 : 2;
    *span = dim_of(INT64_MAX);
    for (int i = 0; i < upper_count; i++)
        for (int j = 0; j < lower_count; j++) {
            if (!dim_sub(builder->dims, uppers[i], lowers[j], &difference))
                return false;
            *span = extent_min(builder, *span, extent_positive_part(builder, difference));
        }
    return true;
}

static Dim slice_length(Builder *builder, Dim size, Dim start, Dim end, int64_t step) {
    Dim span;
    if (dim_known(size) && dim_known(start) && dim_known(end))
        return dim_of(static_length(size.value, start.value, end.value, step));
    if (step > 0 && forward_span(builder, size, start, end, &span))
        return extent_ceil_div(builder, span, step);
    if (step < 0 && (dim_is(start, -1) || dim_is(start, INT64_MAX)) && dim_is(end, INT64_MIN))
        return extent_ceil_div(builder, size, -step);
    return extent_function(builder, "slice", 4, (Dim[]){size, start, end, dim_of(step)});
}

static Status move_slice(Builder *builder, const Node *node, const RawArray *operands,
                         RawArray result) {
    RawArray x = operands[0];
    SliceBounds bounds;
    TRY(read_bounds(builder, node->params, x.rank, &bounds));
    int64_t strides[MAX_RANK], offset = 0;
    strided_dense(x.rank, x.dims, strides);
    for (int axis = 0; axis < x.rank; axis++) {
        if (!bounds.sliced[axis])
            continue;
        if (!bounds.known || !dim_known(bounds.starts[axis]))
            return STATUS_UNDECIDED;
        int64_t step = bounds.steps[axis];
        offset +=
            strides[axis] * slice_first_position(x.dims[axis], bounds.starts[axis].value, step);
        strides[axis] *= result.dims[axis] > 1 ? step : 0;
    }
    strided_gather(x.size, x.rank, result.dims, result.data, x.data + offset * (int64_t)x.size,
                   strides);
    return STATUS_OK;
}

static Status infer_slice(Builder *builder, Node *node) {
    Type x = node->inputs[0]->type;
    node->outputs[0]->type = type_unranked(x.dtype);
    if (x.rank == RANK_UNKNOWN)
        return STATUS_OK;
    SliceBounds bounds;
    Status status = read_bounds(builder, node->params, x.rank, &bounds);
    if (status == STATUS_UNDECIDED)
        return infer_rank(builder, node->outputs[0], x.rank);
    TRY(status);
    Dim dims[MAX_RANK];
    for (int axis = 0; axis < x.rank; axis++) {
        if (!bounds.sliced[axis])
            dims[axis] = x.dims[axis];
        else if (!bounds.known)
            dims[axis] = dim_fresh(builder->dims);
        else
            dims[axis] = slice_length(builder, x.dims[axis], bounds.starts[axis], bounds.ends[axis],
                                      bounds.steps[axis]);
    }
    TRY(infer_shape(builder, node->outputs[0], x.rank, dims));
    return move_elements(builder, node, move_slice);
}

static Status eval_slice(Kernel *kernel) {
    return move_tensors(kernel, move_slice);
}

// ---- Split

enum { MAX_SPLIT_OUTPUTS = 1 << 20 };

static int count_split_outputs(const Node *node) {
    if (node->output_count > 0)
        return node->output_count;
    Attr wanted = node->params[SPLIT_NUM_OUTPUTS];
    int64_t count =
        wanted.kind == ATTR_INT ? wanted.integer : param_length(node->params[SPLIT_SPLIT]);
    return count >= 1 && count <= MAX_SPLIT_OUTPUTS ? (int)count : 1; // `normalize` objects.
}

// Without `split`: equal parts, of which the last may be smaller if `num_outputs` is given.
static Status even_parts(Builder *builder, const Node *node, Dim size, Dim *parts) {
    int count = count_split_outputs(node), last = count - 1;
    Dim part = extent_ceil_div(builder, size, count), others, rest = part;
    if (dim_known(size) || node->params[SPLIT_NUM_OUTPUTS].kind == ATTR_INT) {
        TRY(extent_product(builder, 2, (Dim[]){part, dim_of(last)}, &others));
        TRY(extent_sub(builder, size, others, &rest));
    }
    bool uneven = node->params[SPLIT_NUM_OUTPUTS].kind != ATTR_INT && !dim_same(rest, part);
    if (uneven || (dim_known(rest) && rest.value < 0))
        return fail(builder->error, STATUS_INVALID,
                    "cannot split a size of %" PRId64 " into %d equal parts", size.value, count);
    for (int i = 0; i < last; i++)
        parts[i] = part;
    parts[last] = rest;
    return STATUS_OK;
}

static Status check_parts(Builder *builder, Dim size, int count, const Dim *parts) {
    Dim total = dim_of(0);
    TRY(check_sizes(builder, count, parts));
    for (int i = 0; i < count; i++)
        TRY(extent_add(builder, total, parts[i], &total));
    if (dim_equal(total, size) == TRUTH_NO)
        return fail(builder->error, STATUS_INVALID, "split %s does not add up to the axis, %s",
                    dims_string(builder, count, parts), dims_string(builder, 1, &size));
    return STATUS_OK;
}

// One size for each output of a node whose operand has a known rank, or STATUS_UNDECIDED.
static Status split_parts(Builder *builder, const Node *node, const Dim **parts) {
    int count = count_split_outputs(node);
    Dim size = node->inputs[0]->type.dims[node->params[SPLIT_AXIS].integer];
    if (node->params[SPLIT_SPLIT].kind == ATTR_NONE) {
        Dim *even = NEW_ARRAY(builder->arena, Dim, count);
        *parts = even;
        return even_parts(builder, node, size, even);
    }
    if (param_dims(builder, node->params[SPLIT_SPLIT], parts) != count)
        return fail(builder->error, STATUS_UNDECIDED, "the sizes of the parts are not known yet");
    return check_parts(builder, size, count, *parts);
}

static Status normalize_split(Builder *builder, Node *node) {
    Attr *params = node->params;
    Type x = node->inputs[0]->type;
    bool counted = params[SPLIT_NUM_OUTPUTS].kind == ATTR_INT;
    if (counted && params[SPLIT_SPLIT].kind != ATTR_NONE)
        return fail(builder->error, STATUS_INVALID, "split and num_outputs are both given");
    int count = count_split_outputs(node);
    int64_t asked = counted ? params[SPLIT_NUM_OUTPUTS].integer : param_length(params[SPLIT_SPLIT]);
    if ((counted || asked >= 0) && asked != count)
        return fail(builder->error, STATUS_INVALID,
                    "%s asks for %" PRId64 " outputs, but there are %d",
                    counted ? "num_outputs" : "split", asked, count);
    if (x.rank == RANK_UNKNOWN)
        return STATUS_UNDECIDED;
    TRY(normalize_axis(builder, &params[SPLIT_AXIS], x.rank));
    if (params[SPLIT_SPLIT].kind != ATTR_NONE || !dim_known(x.dims[params[SPLIT_AXIS].integer]))
        return STATUS_OK;
    const Dim *parts;
    TRY(split_parts(builder, node, &parts));
    params[SPLIT_SPLIT] = build_dims_attr(builder, count, parts);
    params[SPLIT_NUM_OUTPUTS] = (Attr){0};
    return STATUS_OK;
}

static void split_elements(Builder *builder, Node *node, int axis) {
    RawArray x, part;
    if (!move_source(builder, node->inputs[0], &x))
        return;
    int64_t strides[MAX_RANK], offset = 0;
    strided_dense(x.rank, x.dims, strides);
    for (int i = 0; i < node->output_count && type_static_count(node->inputs[0]->type) > 0; i++) {
        if (!move_target(builder, node->outputs[i], &part) ||
            offset + part.dims[axis] > x.dims[axis])
            return;
        strided_gather(x.size, x.rank, part.dims, part.data,
                       x.data + offset * strides[axis] * (int64_t)x.size, strides);
        node->outputs[i]->elements = (const Dim *)part.data;
        offset += part.dims[axis];
    }
}

static Status infer_split(Builder *builder, Node *node) {
    Type x = node->inputs[0]->type;
    for (int i = 0; i < node->output_count; i++)
        node->outputs[i]->type = type_unranked(x.dtype);
    if (x.rank == RANK_UNKNOWN)
        return STATUS_OK;
    const Dim *parts;
    Status status = split_parts(builder, node, &parts);
    if (status != STATUS_OK && status != STATUS_UNDECIDED)
        return status;
    int axis = (int)node->params[SPLIT_AXIS].integer;
    Dim dims[MAX_RANK];
    memcpy(dims, x.dims, (size_t)x.rank * sizeof(Dim));
    for (int i = 0; i < node->output_count; i++) {
        dims[axis] = status == STATUS_OK ? parts[i] : dim_fresh(builder->dims);
        TRY(infer_shape(builder, node->outputs[i], x.rank, dims));
    }
    split_elements(builder, node, axis);
    return STATUS_OK;
}

static Status expand_split(Builder *builder, const Node *node, ValueList *results) {
    if (node->inputs[0]->type.rank == RANK_UNKNOWN)
        return fail(builder->error, STATUS_UNDECIDED, "the operand's rank is not known yet");
    const Dim *parts;
    TRY(split_parts(builder, node, &parts));
    Value **slices = NEW_ARRAY(builder->arena, Value *, node->output_count);
    Dim start = dim_of(0), end;
    for (int i = 0; i < node->output_count; i++, start = end) {
        TRY(extent_add(builder, start, parts[i], &end));
        slices[i] =
            build_slice(builder, node->inputs[0], node->params[SPLIT_AXIS].integer, start, end);
        if (!slices[i])
            return builder->status;
    }
    *results = (ValueList){slices, node->output_count};
    return STATUS_OK;
}

static const Op slice_ops[] = {
    {.id = OP_SLICE,
     .name = "Slice",
     .since = 1,
     .flags = OP_VIEW | OP_ANY_ALIGNMENT,
     OPERANDS({.name = "data", .dtypes = DTYPES_ALL}),
     PARAMS({"starts", PARAM_INTS, ROLE_BOUNDS, .required = true, .is_input = true},
            {"ends", PARAM_INTS, ROLE_BOUNDS, .required = true, .is_input = true},
            {"axes", PARAM_INTS, ROLE_AXES, .is_input = true},
            {"steps", PARAM_INTS, ROLE_STEPS, .is_input = true}),
     .normalize = normalize_slice,
     .infer = infer_slice,
     .eval = eval_slice},
    {.id = OP_SPLIT,
     .name = "Split",
     .since = 1,
     .flags = OP_VIEW | OP_LIST_RESULT,
     OPERANDS({.name = "input", .dtypes = DTYPES_ALL}),
     PARAMS({"split", PARAM_INTS, ROLE_SPLIT, .is_input = true},
            {"axis", PARAM_INT, ROLE_AXIS, .fallback = INT_ATTR(0)},
            {"num_outputs", PARAM_INT, .role = ROLE_COUNT}),
     .count_outputs = count_split_outputs,
     .normalize = normalize_split,
     .infer = infer_split,
     .expand = expand_split},
};

const OpFamily slice_family = {slice_ops, COUNT_OF(slice_ops)};
