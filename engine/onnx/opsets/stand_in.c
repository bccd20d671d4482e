#include "onnx/opsets/stand_in.h"

static Value *reverse_by_slice(Builder *builder, const Node *node) {
    Attr axes = node->params[REVERSE_DIMENSIONS];
    if (axes.kind != ATTR_INTS || axes.count > MAX_RANK)
        return NULL;
    int64_t backwards[MAX_RANK], ends[MAX_RANK];
    for (int i = 0; i < axes.count; i++) {
        backwards[i] = -1;
        ends[i] = INT64_MIN;
    }
    Attr steps = attr_ints(builder->arena, axes.count, backwards);
    Attr params[] = {steps, attr_ints(builder->arena, axes.count, ends), axes, steps};
    return build_op(builder, OP_SLICE, 1, node->inputs, COUNT_OF(params), params);
}

// "Not greater" alone would be true of a NaN.
static Value *or_equal(Builder *builder, const Node *node, OpCode strict) {
    Value *a = node->inputs[0], *b = node->inputs[1];
    Value *opposite = build_binary(builder, strict, b, a);
    if (dtype_is_float(a->type.dtype))
        opposite = build_binary(builder, OP_OR, opposite,
                                build_binary(builder, OP_OR, build_unary(builder, OP_IS_NAN, a),
                                             build_unary(builder, OP_IS_NAN, b)));
    return build_unary(builder, OP_NOT, opposite);
}

// Without allowzero a 0 copies the operand's size, so the operand is first given a 0 wherever the
// target has one. If it is not empty, that changes nothing.
static Value *reshape_by_copied_zeros(Builder *builder, const Node *node) {
    Attr target = node->params[RESHAPE_SHAPE];
    int rank = node->outputs[0]->type.rank;
    if (!node->params[RESHAPE_ALLOWZERO].integer || rank < 1)
        return NULL;
    int64_t column[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        column[axis] = axis == 0 ? -1 : 1;
    Value *sizes = target.kind == ATTR_INPUT
                       ? target.input
                       : build_constant(builder, tensor_of_ints(builder->arena, rank, target.ints));
    Value *nonzero = build_cast(builder, build_cast(builder, sizes, DTYPE_BOOL), DTYPE_INT64);
    Value *t = build_op(builder, OP_RESHAPE, 1, node->inputs, 1,
                        (Attr[]){attr_ints(builder->arena, rank, column)});
    t = build_op(builder, OP_EXPAND, 1, &t, 1, (Attr[]){attr_input(nonzero)});
    return build_op(builder, OP_RESHAPE, 1, &t, 1, &target);
}

// tanh(x / 2) * (exp(x) + 1), in which nothing cancels.
static Value *expm1_by_tanh(Builder *builder, Value *x) {
    Value *half = build_binary(builder, OP_MUL, x, build_number(builder, x->type.dtype, 0.5));
    return build_binary(builder, OP_MUL, build_unary(builder, OP_TANH, half),
                        build_binary(builder, OP_ADD, build_unary(builder, OP_EXP, x),
                                     build_number(builder, x->type.dtype, 1)));
}

// Near 0 it is 2 * atanh(x / (x + 2)), in which x is not rounded away.
static Value *log1p_by_atanh(Builder *builder, Value *x) {
    Value *one = build_number(builder, x->type.dtype, 1);
    Value *two = build_number(builder, x->type.dtype, 2);
    Value *ratio = build_binary(builder, OP_DIV, x, build_binary(builder, OP_ADD, x, two));
    Value *is_small = build_binary(builder, OP_LESS, build_unary(builder, OP_ABS, x),
                                   build_number(builder, x->type.dtype, 0.5));
    return build_where(builder, is_small,
                       build_binary(builder, OP_MUL, build_unary(builder, OP_ATANH, ratio), two),
                       build_unary(builder, OP_LOG, build_binary(builder, OP_ADD, x, one)));
}

static Value *primitive_stand_in(Builder *builder, const Node *node) {
    switch (node->op->id) {
    case OP_DETACH:
        return node->inputs[0];
    case OP_REVERSE:
        return reverse_by_slice(builder, node);
    case OP_RESHAPE:
        return reshape_by_copied_zeros(builder, node);
    case OP_EXPM1:
        return expm1_by_tanh(builder, node->inputs[0]);
    case OP_LOG1P:
        return log1p_by_atanh(builder, node->inputs[0]);
    case OP_LESS_OR_EQUAL:
        return or_equal(builder, node, OP_LESS);
    case OP_GREATER_OR_EQUAL:
        return or_equal(builder, node, OP_GREATER);
    default:
        return NULL;
    }
}

Status stand_in(Builder *builder, const Node *node, ValueList *results) {
    if (node->op->expand)
        return expand_node(builder, node, results);
    Value *value = primitive_stand_in(builder, node);
    return value ? build_single_result(builder, value, results) : STATUS_UNSUPPORTED;
}
