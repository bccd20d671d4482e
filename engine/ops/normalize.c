#include "ops/normalize.h"

#include <inttypes.h>

#include "base/checked.h"

// ---- Axes

AxisSet axis_set(int count, const int64_t *axes) {
    AxisSet set = 0;
    for (int i = 0; i < count; i++)
        set |= (AxisSet)1 << axes[i];
    return set;
}

static Status unknown_rank(Builder *builder) {
    return fail(builder->error, STATUS_UNDECIDED, "the operand's rank is not known");
}

static Status check_axis(Builder *builder, int64_t axis, int rank) {
    if (axis >= -rank && axis < rank)
        return STATUS_OK;
    if (rank == 0)
        return fail(builder->error, STATUS_INVALID,
                    "axis %" PRId64 " is out of range: a tensor of rank 0 has no axes", axis);
    return fail(builder->error, STATUS_INVALID,
                "axis %" PRId64 " is out of the range [%d, %d] for rank %d", axis, -rank, rank - 1,
                rank);
}

Status normalize_axis(Builder *builder, Attr *axis, int rank) {
    if (axis->kind != ATTR_INT)
        return STATUS_OK;
    if (rank == RANK_UNKNOWN)
        return unknown_rank(builder);
    TRY(check_axis(builder, axis->integer, rank));
    if (axis->integer < 0)
        axis->integer += rank;
    return STATUS_OK;
}

Status normalize_axes(Builder *builder, Attr *axes, int rank) {
    if (axes->kind != ATTR_INTS || axes->count == 0)
        return STATUS_OK;
    if (rank == RANK_UNKNOWN)
        return unknown_rank(builder);
    if (rank > MAX_RANK)
        return fail(builder->error, STATUS_UNSUPPORTED, "rank %d is above the limit of %d", rank,
                    MAX_RANK);
    int64_t normal[MAX_RANK];
    AxisSet seen = 0;
    bool changed = false;
    for (int i = 0; i < axes->count; i++) {
        int64_t axis = axes->ints[i];
        TRY(check_axis(builder, axis, rank));
        changed |= axis < 0;
        axis += axis < 0 ? rank : 0;
        if (axis_in(axis, seen))
            return fail(builder->error, STATUS_INVALID, "axis %" PRId64 " is repeated", axis);
        seen |= (AxisSet)1 << axis;
        normal[i] = axis;
    }
    if (changed)
        *axes = attr_ints(builder->arena, axes->count, normal);
    return STATUS_OK;
}

static bool is_absent_list(Attr list) {
    return list.kind == ATTR_NONE || (list.kind == ATTR_INTS && list.count == 0);
}

Status normalize_reduced_axes(Builder *builder, Attr *axes, int rank, bool empty_means_none) {
    if (!is_absent_list(*axes))
        return normalize_axes(builder, axes, rank);
    if (!empty_means_none && rank == RANK_UNKNOWN)
        return unknown_rank(builder);
    int count = empty_means_none ? 0 : rank;
    int64_t *all = NEW_ARRAY(builder->arena, int64_t, count);
    for (int i = 0; i < count; i++)
        all[i] = i;
    *axes = (Attr){.kind = ATTR_INTS, .count = count, .ints = all};
    return STATUS_OK;
}

// ---- Broadcasting

Status broadcast_types(Builder *builder, Type a, Type b, Type *result) {
    if (a.rank == RANK_UNKNOWN || b.rank == RANK_UNKNOWN) {
        *result = type_unranked(a.dtype);
        return STATUS_OK;
    }
    Type longer = a.rank >= b.rank ? a : b, shorter = a.rank >= b.rank ? b : a;
    int lead = longer.rank - shorter.rank;
    Dim *changed = NULL; // Most results have the shape of an operand, and share it.
    for (int axis = lead; axis < longer.rank; axis++) {
        Dim size = longer.dims[axis], other = shorter.dims[axis - lead];
        if (dim_same(size, other) || dim_is(other, 1))
            continue;
        if (!changed)
            changed = COPY_ARRAY(builder->arena, Dim, longer.dims, longer.rank);
        if (!dim_broadcast(builder->dims, size, other, &changed[axis]))
            return fail(builder->error, STATUS_INVALID, "the shapes of %s and %s do not broadcast",
                        type_string(builder->arena, a), type_string(builder->arena, b));
    }
    *result =
        (Type){.dtype = a.dtype, .rank = longer.rank, .dims = changed ? changed : longer.dims};
    return STATUS_OK;
}

// ---- Windows

// Keeps every product of two window parameters, and their sums, far from overflow.
enum { MAX_WINDOW_PARAM = 1 << 30 };

// Gives an absent list `count` times its least value, and checks any other.
static Status settle_list(Builder *builder, Attr *list, const char *name, int count, int least) {
    if (is_absent_list(*list)) {
        int64_t *filled = NEW_ARRAY(builder->arena, int64_t, count);
        for (int i = 0; i < count; i++)
            filled[i] = least;
        *list = (Attr){.kind = ATTR_INTS, .count = count, .ints = filled};
    }
    if (list->count != count)
        return fail(builder->error, STATUS_INVALID, "%s has %d entries, but needs %d", name,
                    list->count, count);
    for (int i = 0; i < count; i++)
        if (list->ints[i] < least || list->ints[i] > MAX_WINDOW_PARAM)
            return fail(builder->error, STATUS_INVALID,
                        "%s has the entry %" PRId64 ", which is out of the range [%d, %d]", name,
                        list->ints[i], least, MAX_WINDOW_PARAM);
    return STATUS_OK;
}

static Status settle_kernel(Builder *builder, Attr *kernel, int count, const Type *weights) {
    if (!weights && is_absent_list(*kernel))
        return fail(builder->error, STATUS_INVALID, "kernel_shape is required");
    bool ranked = weights && weights->rank != RANK_UNKNOWN;
    if (is_absent_list(*kernel)) {
        int64_t sizes[MAX_RANK];
        *kernel = (Attr){0};
        for (int i = 0; i < count; i++) {
            if (!ranked || !dim_known(weights->dims[i + 2]))
                return STATUS_OK;
            sizes[i] = weights->dims[i + 2].value;
        }
        *kernel = attr_ints(builder->arena, count, sizes);
    }
    TRY(settle_list(builder, kernel, "kernel_shape", count, 1));
    for (int i = 0; ranked && i < count; i++)
        if (dim_equal(weights->dims[i + 2], dim_of(kernel->ints[i])) == TRUTH_NO)
            return fail(builder->error, STATUS_INVALID,
                        "kernel_shape does not agree with the weights, %s",
                        type_string(builder->arena, *weights));
    return STATUS_OK;
}

// The pads that make each result size ceil(size / stride). False if they are not known.
static bool same_pads(const Attr *window, Type x, bool upper, int64_t *pads) {
    int count = x.rank - 2;
    if (is_absent_list(window[WINDOW_KERNEL_SHAPE]))
        return false;
    for (int i = 0; i < count; i++) {
        int64_t stride = window[WINDOW_STRIDES].ints[i];
        Dim size = x.dims[i + 2];
        if (stride != 1 && !dim_known(size))
            return false;
        int64_t reach =
            (window[WINDOW_KERNEL_SHAPE].ints[i] - 1) * window[WINDOW_DILATIONS].ints[i] + 1;
        int64_t last = size.value % stride == 0 ? stride : size.value % stride;
        int64_t total = max_i64(reach - last, 0);
        pads[i] = upper ? total / 2 : total - total / 2;
        pads[i + count] = total - pads[i];
    }
    return true;
}

static Status settle_pads(Builder *builder, Attr *window, Type x, bool transposed) {
    Attr *mode = &window[WINDOW_AUTO_PAD], *pads = &window[WINDOW_PADS];
    const char *name = mode->kind == ATTR_STRING && *mode->string ? mode->string : "NOTSET";
    int count = 2 * (x.rank - 2);
    bool upper = string_equal(name, "SAME_UPPER");
    if (upper || string_equal(name, "SAME_LOWER")) {
        int64_t amounts[2 * MAX_RANK];
        if (transposed || !same_pads(window, x, upper, amounts)) {
            *pads = (Attr){0};
            return STATUS_OK;
        }
        *pads = attr_ints(builder->arena, count, amounts);
    } else if (string_equal(name, "VALID")) {
        *pads = (Attr){0};
    } else if (!string_equal(name, "NOTSET")) {
        return fail(builder->error, STATUS_INVALID,
                    "auto_pad is \"%s\", but must be NOTSET, SAME_UPPER, SAME_LOWER or VALID",
                    name);
    }
    *mode = attr_string("NOTSET");
    return settle_list(builder, pads, "pads", count, 0);
}

Status normalize_window(Builder *builder, Attr *window, Type x, const Type *weights,
                        bool transposed) {
    if (x.rank == RANK_UNKNOWN)
        return unknown_rank(builder);
    if (x.rank < 3)
        return fail(builder->error, STATUS_INVALID,
                    "the operand is %s, but needs a batch, a channel and a spatial axis",
                    type_string(builder->arena, x));
    if (weights && weights->rank != RANK_UNKNOWN && weights->rank != x.rank)
        return fail(builder->error, STATUS_INVALID, "the weights have rank %d, but need rank %d",
                    weights->rank, x.rank);
    int count = x.rank - 2;
    TRY(settle_kernel(builder, &window[WINDOW_KERNEL_SHAPE], count, weights));
    TRY(settle_list(builder, &window[WINDOW_STRIDES], "strides", count, 1));
    TRY(settle_list(builder, &window[WINDOW_DILATIONS], "dilations", count, 1));
    return settle_pads(builder, window, x, transposed);
}
