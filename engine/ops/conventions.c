#include "ops/conventions.h"

#include "ops/normalize.h"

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

// -1 if the node has no such operand.
static int operand_position(const Node *node, const char *name) {
    for (int i = 0; i < node->op->operand_count && i < node->operand_count; i++)
        if (string_equal(node->op->operands[i].name, name))
            return i;
    return -1;
}

static Status normalize_named_window(Builder *builder, Node *node, Type x) {
    Attr window[WINDOW_PARAMS];
    int positions[WINDOW_PARAMS];
    for (int i = 0; i < WINDOW_PARAMS; i++) {
        positions[i] = op_param_index(node->op, WINDOW_NAMES[i]);
        window[i] = node->params[positions[i]];
    }
    int w = operand_position(node, "w");
    TRY(normalize_window(builder, window, x, w >= 0 ? &node->inputs[w]->type : NULL, false));
    for (int i = 0; i < WINDOW_PARAMS; i++)
        if (window[i].kind != ATTR_NONE)
            node->params[positions[i]] = window[i];
    return STATUS_OK;
}

// An edited copy of a library op has primes after its name, and must behave as the original.
static bool is_copy_of(const Op *op, const char *name) {
    return string_starts_with(op->name, name) && strchr("'", op->name[strlen(name)]);
}

static Type reference_operand(const Node *node) {
    int x = operand_position(node, "x");
    return node->inputs[x >= 0 ? x : 0]->type;
}

int conventions_axis_rank(const Node *node) {
    int rank = reference_operand(node).rank;
    return rank + (rank != RANK_UNKNOWN && is_copy_of(node->op, "OneHot")); // That of its result.
}

static Status normalize_named_axis(Builder *builder, const Node *node, Attr *axis) {
    int rank = conventions_axis_rank(node);
    // Compress's default, which stands for no axis.
    if (axis->integer == INT64_MAX && is_copy_of(node->op, "Compress"))
        return STATUS_OK;
    // The ops that quantise ignore their axis when they have a single scale.
    bool may_be_unused =
        is_copy_of(node->op, "QuantizeLinear") || is_copy_of(node->op, "DequantizeLinear");
    if (may_be_unused && rank != RANK_UNKNOWN && (axis->integer < -rank || axis->integer >= rank))
        return STATUS_OK;
    return normalize_axis(builder, axis, rank);
}

static Status normalize_by_convention(Builder *builder, Node *node) {
    const Op *op = node->op;
    if (node->operand_count == 0)
        return STATUS_OK;
    Type x = reference_operand(node);
    for (int i = 0; i < op->param_count; i++) {
        Attr *param = &node->params[i];
        if (op->params[i].role == ROLE_AXIS) {
            TRY(normalize_named_axis(builder, node, param));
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
