// Axes, broadcasting, windows, and the conventions that defined ops follow.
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
        if (dim_equal(builder->dims, weights->dims[i + 2], dim_of(kernel->ints[i])) == TRUTH_NO)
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

// ---- The conventions of defined ops

static const char *const AUTO_PADS[] = {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", NULL};
// In the order of WINDOW_PARAMS.
static const char *const WINDOW_NAMES[] = {"auto_pad", "kernel_shape", "strides", "dilations",
                                           "pads"};

static const struct {
    const char *name;
    ParamKind kind;
    ParamRole role;
} CONVENTIONS[] = {
    {"axis", PARAM_INT, ROLE_AXIS},
    {"axes", PARAM_INTS, ROLE_AXES},
    {"dimensions", PARAM_INTS, ROLE_AXES},
    {"perm", PARAM_INTS, ROLE_PERMUTATION},
    {"keepdims", PARAM_INT, ROLE_FLAG},
    {"noop_with_empty_axes", PARAM_INT, ROLE_FLAG},
    {"allowzero", PARAM_INT, ROLE_FLAG},
    {"transA", PARAM_INT, ROLE_FLAG},
    {"transB", PARAM_INT, ROLE_FLAG},
    {"ceil_mode", PARAM_INT, ROLE_FLAG},
    {"count_include_pad", PARAM_INT, ROLE_FLAG},
    {"training_mode", PARAM_INT, ROLE_FLAG},
    {"exclusive", PARAM_INT, ROLE_FLAG},
    {"reverse", PARAM_INT, ROLE_FLAG},
    {"upper", PARAM_INT, ROLE_FLAG},
    {"fmod", PARAM_INT, ROLE_FLAG},
    {"detect_negative", PARAM_INT, ROLE_FLAG},
    {"detect_positive", PARAM_INT, ROLE_FLAG},
    {"interleaved", PARAM_INT, ROLE_FLAG},
    {"is_causal", PARAM_INT, ROLE_FLAG},
    {"group", PARAM_INT, ROLE_COUNT},
    {"num_groups", PARAM_INT, ROLE_COUNT},
    {"blocksize", PARAM_INT, ROLE_COUNT},
    {"size", PARAM_INT, ROLE_COUNT},
    {"shape", PARAM_INTS, ROLE_RESHAPE},
    {"starts", PARAM_INTS, ROLE_BOUNDS},
    {"ends", PARAM_INTS, ROLE_BOUNDS},
    {"steps", PARAM_INTS, ROLE_STEPS},
    {"split", PARAM_INTS, ROLE_SPLIT},
    {"repeats", PARAM_INTS, ROLE_PER_AXIS},
    {"pads", PARAM_INTS, ROLE_PADS},
    {"kernel_shape", PARAM_INTS, ROLE_WINDOW},
    {"strides", PARAM_INTS, ROLE_WINDOW},
    {"dilations", PARAM_INTS, ROLE_WINDOW},
    {"output_padding", PARAM_INTS, ROLE_WINDOW_EXTRA},
    {"auto_pad", PARAM_STRING, ROLE_CHOICE},
};

static bool has_window(const Op *op) {
    for (int i = 0; i < WINDOW_PARAMS; i++)
        if (op_param_index(op, WINDOW_NAMES[i]) < 0)
            return false;
    // A transposed convolution's automatic pads differ, and are left to its definition.
    return op_param_index(op, "output_padding") < 0;
}

static const Type *operand_named(const Node *node, const char *name) {
    for (int i = 0; i < node->op->operand_count && i < node->operand_count; i++)
        if (string_equal(node->op->operands[i].name, name))
            return &node->inputs[i]->type;
    return NULL;
}

static Status normalize_named_window(Builder *builder, Node *node, Type x) {
    Attr window[WINDOW_PARAMS];
    int positions[WINDOW_PARAMS];
    for (int i = 0; i < WINDOW_PARAMS; i++) {
        positions[i] = op_param_index(node->op, WINDOW_NAMES[i]);
        window[i] = node->params[positions[i]];
    }
    TRY(normalize_window(builder, window, x, operand_named(node, "w"), false));
    for (int i = 0; i < WINDOW_PARAMS; i++)
        if (window[i].kind != ATTR_NONE)
            node->params[positions[i]] = window[i];
    return STATUS_OK;
}

static Status normalize_named_axis(Builder *builder, const Node *node, Attr *axis, int rank) {
    // An edited copy of a library op has primes after its name, and must behave as the original.
    const char *name = arena_string(builder->arena, node->op->name, strcspn(node->op->name, "'"));
    // Compress's default, which stands for no axis.
    if (axis->integer == INT64_MAX && string_equal(name, "Compress"))
        return STATUS_OK;
    // OneHot's axis is one of its result.
    if (rank != RANK_UNKNOWN && string_equal(name, "OneHot"))
        rank++;
    // The ops that quantise ignore their axis when they have a single scale.
    bool may_be_unused = string_ends_with(name, "uantizeLinear");
    if (may_be_unused && rank != RANK_UNKNOWN && (axis->integer < -rank || axis->integer >= rank))
        return STATUS_OK;
    return normalize_axis(builder, axis, rank);
}

static Status normalize_by_convention(Builder *builder, Node *node) {
    const Op *op = node->op;
    if (node->operand_count == 0)
        return STATUS_OK;
    Type x = node->inputs[0]->type;
    const Type *named = operand_named(node, "x");
    if (named)
        x = *named;
    for (int i = 0; i < op->param_count; i++) {
        Attr *param = &node->params[i];
        if (op->params[i].role == ROLE_AXIS) {
            TRY(normalize_named_axis(builder, node, param, x.rank));
        } else if (op->params[i].role == ROLE_AXES) {
            int noop = op_param_index(op, "noop_with_empty_axes");
            bool empty_means_none = !string_equal(op->params[i].name, "axes") ||
                                    (noop >= 0 && node->params[noop].integer != 0);
            // A slice's absent axes are as many as its starts.
            if (op_param_index(op, "starts") >= 0)
                empty_means_none = true;
            TRY(normalize_reduced_axes(builder, param, x.rank, empty_means_none));
        }
    }
    return has_window(op) ? normalize_named_window(builder, node, x) : STATUS_OK;
}

static void adopt_role(const Op *op, ParamSpec *param) {
    for (int i = 0; i < COUNT_OF(CONVENTIONS); i++)
        if (param->kind == CONVENTIONS[i].kind && string_equal(param->name, CONVENTIONS[i].name))
            param->role = CONVENTIONS[i].role;
    if (param->role == ROLE_PADS && op_param_index(op, "strides") >= 0)
        param->role = ROLE_WINDOW_PADS;
    if (param->role == ROLE_CHOICE && !param->choices)
        param->choices = AUTO_PADS;
}

void op_adopt_conventions(Op *op, ParamSpec *params) {
    bool has_axes = false;
    for (int i = 0; i < op->param_count; i++) {
        if (params[i].role == ROLE_ANY)
            adopt_role(op, &params[i]);
        has_axes |= params[i].role == ROLE_AXIS || params[i].role == ROLE_AXES;
    }
    bool is_ours = op->since > 0 || (op->flags & OP_SHIPPED);
    if (is_ours && (has_axes || has_window(op)))
        op->normalize = normalize_by_convention;
}
