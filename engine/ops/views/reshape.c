// Reshape, and the ops that are a Reshape to a shape that they work out: Squeeze, Unsqueeze and
// Flatten.
#include <inttypes.h>

#include "ops/families.h"
#include "ops/normalize.h"
#include "ops/sizes/extent.h"
#include "ops/views/move.h"

typedef struct ReshapeTarget {
    Type x;
    int rank;
    const Dim *entries; // As written, with their 0 and -1.
    int wildcard;       // Where the -1 is, or -1.
    bool allowzero;
} ReshapeTarget;

static Status refuse(Builder *builder, const ReshapeTarget *target, const char *reason) {
    return fail(builder->error, STATUS_INVALID, "cannot reshape %s to %s: %s",
                type_string(builder->arena, target->x),
                dims_string(builder, target->rank, target->entries), reason);
}

// The faults that show in the entries alone. They come first, as they explain any wrong count.
static Status check_entries(Builder *builder, ReshapeTarget *target) {
    bool has_zero = false;
    for (int i = 0; i < target->rank; i++)
        if (dim_known(target->entries[i]) && target->entries[i].value < -1)
            return refuse(builder, target, "an entry is below -1");
    for (int i = 0; i < target->rank; i++) {
        if (!dim_is(target->entries[i], -1))
            continue;
        if (target->wildcard >= 0)
            return refuse(builder, target, "more than one entry is -1");
        target->wildcard = i;
    }
    for (int i = 0; i < target->rank; i++) {
        if (!dim_is(target->entries[i], 0))
            continue;
        has_zero = true;
        if (!target->allowzero && target->x.rank != RANK_UNKNOWN && i >= target->x.rank)
            return refuse(builder, target, "a 0 copies a dimension that the input does not have");
    }
    if (target->allowzero && has_zero && target->wildcard >= 0)
        return refuse(builder, target, "with allowzero, a shape cannot hold both 0 and -1");
    return STATUS_OK;
}

// Whether `b` is 0 whenever `a` is.
static bool zero_implies(Builder *builder, Dim a, Dim b) {
    Dim quotient;
    return dim_same(a, b) || dim_is_never_zero(a) ||
           (!dim_known(a) && dim_divide_exactly(builder->dims, b, a, &quotient));
}

// A symbolic entry that turns out to be 0 copies a dimension. That makes no difference if the
// dimension is then 0 too, or if the op then fails.
static bool zero_is_harmless(Builder *builder, const ReshapeTarget *target, int position) {
    Type x = target->x;
    Dim entry = target->entries[position], count;
    if (target->allowzero || dim_is_never_zero(entry))
        return true;
    if (x.rank == RANK_UNKNOWN)
        return false;
    if (position >= x.rank || zero_implies(builder, entry, x.dims[position]))
        return true;
    bool empties_input =
        dim_product(builder->dims, x.rank, x.dims, &count) && zero_implies(builder, entry, count);
    for (int i = 0; i < x.rank; i++)
        empties_input |= zero_implies(builder, entry, x.dims[i]);
    if (target->wildcard >= 0 || !empties_input)
        return false;
    // The input is then empty, so some entry is a 0 that copies a 0.
    for (int i = 0; i < target->rank && i < x.rank; i++)
        if (i != position && !zero_implies(builder, target->entries[i], x.dims[position]) &&
            !zero_implies(builder, x.dims[i], x.dims[position]))
            return false;
    return true;
}

static Dim resolve_entry(Builder *builder, const ReshapeTarget *target, int position) {
    Dim entry = target->entries[position];
    bool copies = dim_is(entry, 0) && !target->allowzero;
    if (!copies && (dim_known(entry) || zero_is_harmless(builder, target, position)))
        return entry;
    if (target->x.rank == RANK_UNKNOWN)
        return dim_fresh(builder->dims);
    Dim copied = target->x.dims[position];
    return copies ? copied : dim_function(builder->dims, "nonzero_or", entry, copied);
}

// Replaces by 1 each symbolic size that both lists hold, which need not be a single term.
static void cancel_common(int a_count, Dim *a, int b_count, Dim *b) {
    for (int i = 0; i < a_count; i++)
        for (int j = 0; j < b_count && !dim_known(a[i]); j++)
            if (dim_same(a[i], b[j]))
                a[i] = b[j] = dim_of(1);
}

static Status solve_wildcard(Builder *builder, const ReshapeTarget *target, Dim *dims) {
    Dim above[MAX_RANK], below[MAX_RANK], count, rest;
    for (int i = 0; i < target->x.rank; i++)
        above[i] = target->x.dims[i];
    for (int i = 0; i < target->rank; i++)
        below[i] = i == target->wildcard ? dim_of(1) : dims[i];
    cancel_common(target->x.rank, above, target->rank, below);
    TRY(extent_product(builder, target->x.rank, above, &count));
    if (extent_product(builder, target->rank, below, &rest) != STATUS_OK)
        return refuse(builder, target, "the number of elements overflows 64 bits");
    if (dim_is(rest, 0))
        return refuse(builder, target, "-1 could be any size, as another dimension is 0");
    if (dim_divide_exactly(builder->dims, count, rest, &dims[target->wildcard]))
        return STATUS_OK;
    if (dim_known(count) && dim_known(rest))
        return refuse(builder, target,
                      arena_format(builder->arena,
                                   "-1 would be %" PRId64 " / %" PRId64 ", not a whole number",
                                   count.value, rest.value));
    dims[target->wildcard] = dim_function(builder->dims, "quotient", count, rest);
    return STATUS_OK;
}

static Status check_count(Builder *builder, const ReshapeTarget *target, const Dim *dims) {
    Dim before, after;
    TRY(extent_product(builder, target->x.rank, target->x.dims, &before));
    if (extent_product(builder, target->rank, dims, &after) != STATUS_OK)
        return refuse(builder, target, "the number of elements overflows 64 bits");
    if (dim_equal(before, after) != TRUTH_NO)
        return STATUS_OK;
    Text reason = {.arena = builder->arena};
    text_add(&reason, "the number of elements would change from ");
    text_add_dim(&reason, before);
    text_add(&reason, " to ");
    text_add_dim(&reason, after);
    return refuse(builder, target, text_string(&reason));
}

static Status resolve_target(Builder *builder, ReshapeTarget *target, Dim *dims) {
    TRY(check_entries(builder, target));
    bool may_be_wildcard = false;
    for (int i = 0; i < target->rank; i++) {
        Dim entry = target->entries[i];
        bool is_ambiguous = !dim_known(entry) && !extent_never_negative(entry);
        // Beside a real -1, an entry that is negative would be an error.
        is_ambiguous &= target->wildcard < 0;
        may_be_wildcard |= is_ambiguous;
        dims[i] = is_ambiguous ? dim_fresh(builder->dims) : resolve_entry(builder, target, i);
    }
    if (target->x.rank != RANK_UNKNOWN && !may_be_wildcard)
        return target->wildcard >= 0 ? solve_wildcard(builder, target, dims)
                                     : check_count(builder, target, dims);
    if (target->wildcard >= 0)
        dims[target->wildcard] = dim_fresh(builder->dims);
    return STATUS_OK;
}

static Status infer_reshaped(Builder *builder, Node *node, int rank, const Dim *dims) {
    TRY(infer_shape(builder, node->outputs[0], rank, dims));
    keep_elements(builder, node);
    return STATUS_OK;
}

static Status infer_reshape(Builder *builder, Node *node) {
    Attr shape = node->params[RESHAPE_SHAPE];
    ReshapeTarget target = {.x = node->inputs[0]->type,
                            .wildcard = -1,
                            .allowzero = node->params[RESHAPE_ALLOWZERO].integer != 0};
    node->outputs[0]->type = type_unranked(target.x.dtype);
    target.rank = param_dims(builder, shape, &target.entries);
    if (target.rank < 0)
        return infer_rank(builder, node->outputs[0], param_length(shape));
    TRY(check_rank_limit(builder, target.rank));
    Dim dims[MAX_RANK] = {0};
    TRY(resolve_target(builder, &target, dims));
    return infer_reshaped(builder, node, target.rank, dims);
}

// ---- Squeeze, Unsqueeze, Flatten

// No axes means every axis of size 1.
static Status settle_squeezed_axes(Builder *builder, Type x, Attr *axes) {
    if (x.rank == RANK_UNKNOWN)
        return STATUS_UNDECIDED;
    if (axes->kind != ATTR_NONE && param_length(*axes) != 0)
        return param_known_axes(builder, axes, x.rank);
    int64_t ones[MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < x.rank; axis++) {
        Truth is_one = dim_equal(x.dims[axis], dim_of(1));
        if (is_one == TRUTH_MAYBE)
            return STATUS_UNDECIDED;
        if (is_one == TRUTH_YES)
            ones[count++] = axis;
    }
    *axes = attr_ints(builder->arena, count, ones);
    return STATUS_OK;
}

static Status normalize_squeeze(Builder *builder, Node *node) {
    if (node->params[SQUEEZE_AXES].kind == ATTR_INPUT)
        return STATUS_OK;
    return settle_squeezed_axes(builder, node->inputs[0]->type, &node->params[SQUEEZE_AXES]);
}

static Status infer_squeeze(Builder *builder, Node *node) {
    Type x = node->inputs[0]->type;
    Attr axes = node->params[SQUEEZE_AXES];
    node->outputs[0]->type = type_unranked(x.dtype);
    Status status = settle_squeezed_axes(builder, x, &axes);
    if (status == STATUS_UNDECIDED && x.rank != RANK_UNKNOWN && param_length(axes) > 0)
        return infer_rank(builder, node->outputs[0], x.rank - param_length(axes));
    TRY(status);
    Dim dims[MAX_RANK];
    int rank = 0;
    AxisSet dropped = axis_set(axes.count, axes.ints);
    for (int axis = 0; axis < x.rank; axis++) {
        if (!axis_in(axis, dropped))
            dims[rank++] = x.dims[axis];
        else if (dim_equal(x.dims[axis], dim_of(1)) == TRUTH_NO)
            return fail(builder->error, STATUS_INVALID,
                        "cannot squeeze axis %d of %s, whose size is not 1", axis,
                        type_string(builder->arena, x));
    }
    return infer_reshaped(builder, node, rank, dims);
}

static Status normalize_unsqueeze(Builder *builder, Node *node) {
    Attr *axes = &node->params[SQUEEZE_AXES];
    int rank = node->inputs[0]->type.rank;
    if (axes->kind == ATTR_INPUT)
        return STATUS_OK;
    if (rank == RANK_UNKNOWN)
        return STATUS_UNDECIDED;
    TRY(check_rank_limit(builder, (int64_t)rank + axes->count));
    return normalize_axes(builder, axes, rank + axes->count);
}

static Status infer_unsqueeze(Builder *builder, Node *node) {
    Type x = node->inputs[0]->type;
    Attr axes = node->params[SQUEEZE_AXES];
    node->outputs[0]->type = type_unranked(x.dtype);
    int64_t added = param_length(axes);
    if (x.rank == RANK_UNKNOWN || added < 0)
        return STATUS_OK;
    TRY(check_rank_limit(builder, added));
    int rank = x.rank + (int)added;
    TRY(check_rank_limit(builder, rank));
    Status status = param_known_axes(builder, &axes, rank);
    if (status == STATUS_UNDECIDED)
        return infer_rank(builder, node->outputs[0], rank);
    TRY(status);
    Dim dims[MAX_RANK];
    AxisSet inserted = axis_set(axes.count, axes.ints);
    for (int axis = 0, next = 0; axis < rank; axis++)
        dims[axis] = axis_in(axis, inserted) ? dim_of(1) : x.dims[next++];
    return infer_reshaped(builder, node, rank, dims);
}

static Status normalize_flatten(Builder *builder, Node *node) {
    int64_t *axis = &node->params[FLATTEN_AXIS].integer;
    int rank = node->inputs[0]->type.rank;
    if (rank == RANK_UNKNOWN)
        return STATUS_UNDECIDED;
    if (*axis < -rank || *axis > rank)
        return fail(builder->error, STATUS_INVALID,
                    "axis %" PRId64 " is outside the range [%d, %d]", *axis, -rank, rank);
    *axis += *axis < 0 ? rank : 0;
    return STATUS_OK;
}

static Status infer_flatten(Builder *builder, Node *node) {
    Type x = node->inputs[0]->type;
    node->outputs[0]->type = type_unranked(x.dtype);
    if (x.rank == RANK_UNKNOWN)
        return infer_rank(builder, node->outputs[0], 2);
    int axis = (int)node->params[FLATTEN_AXIS].integer;
    Dim dims[2] = {dim_of(1), dim_of(1)};
    TRY(extent_product(builder, axis, x.dims, &dims[0]));
    if (axis < x.rank)
        TRY(extent_product(builder, x.rank - axis, x.dims + axis, &dims[1]));
    return infer_reshaped(builder, node, 2, dims);
}

// The shape is finished, so build_reshape does not read its zeros as copies.
static Status expand_to_reshape(Builder *builder, const Node *node, ValueList *results) {
    Type out = node->outputs[0]->type;
    Attr axes = node->params[0];
    if (node->inputs[0]->type.rank == RANK_UNKNOWN || out.rank == RANK_UNKNOWN ||
        (axes.kind == ATTR_INPUT && !param_known_ints(builder, &axes)))
        return fail(builder->error, STATUS_UNDECIDED, "the result's shape is not known yet");
    return build_single_result(builder, build_reshape(builder, node->inputs[0], out.rank, out.dims),
                               results);
}

static const Op reshape_ops[] = {
    {.id = OP_RESHAPE,
     .name = "Reshape",
     .since = 1,
     .flags = OP_VIEW | OP_ANY_ALIGNMENT,
     OPERANDS({.name = "data", .dtypes = DTYPES_ALL}),
     PARAMS({"shape", PARAM_INTS, ROLE_RESHAPE, .required = true, .is_input = true},
            {"allowzero", PARAM_INT, ROLE_FLAG, .fallback = INT_ATTR(0)}),
     .infer = infer_reshape,
     .eval = keep_tensor},
    {.id = OP_SQUEEZE,
     .name = "Squeeze",
     .since = 1,
     .flags = OP_VIEW,
     OPERANDS({.name = "data", .dtypes = DTYPES_ALL}),
     PARAMS({"axes", PARAM_INTS, ROLE_AXES, .is_input = true}),
     .normalize = normalize_squeeze,
     .infer = infer_squeeze,
     .expand = expand_to_reshape},
    {.id = OP_UNSQUEEZE,
     .name = "Unsqueeze",
     .since = 1,
     .flags = OP_VIEW,
     OPERANDS({.name = "data", .dtypes = DTYPES_ALL}),
     PARAMS({"axes", PARAM_INTS, ROLE_NEW_AXES, .required = true, .is_input = true}),
     .normalize = normalize_unsqueeze,
     .infer = infer_unsqueeze,
     .expand = expand_to_reshape},
    {.id = OP_FLATTEN,
     .name = "Flatten",
     .since = 1,
     .flags = OP_VIEW,
     OPERANDS({.name = "input", .dtypes = DTYPES_ALL}),
     PARAMS({"axis", PARAM_INT, ROLE_AXIS, .fallback = INT_ATTR(1)}),
     .normalize = normalize_flatten,
     .infer = infer_flatten,
     .expand = expand_to_reshape},
};

const OpFamily reshape_family = {reshape_ops, COUNT_OF(reshape_ops)};
