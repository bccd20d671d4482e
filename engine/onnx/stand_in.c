#include "onnx/stand_in.h"

#include "ir/order.h"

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

// ---- Sizes

static Value *number(Builder *builder, int64_t value) {
    return build_constant(builder, tensor_of_ints(builder->arena, 1, &value));
}

// Of shape [1]; NULL if no input has that size.
static Value *size_of_input(Builder *builder, const Node *node, Dim dim) {
    for (int i = 0; i < node->input_count; i++)
        for (int axis = 0; axis < node->inputs[i]->type.rank; axis++)
            if (dim_same(node->inputs[i]->type.dims[axis], dim))
                return build_binary(builder, OP_GATHER,
                                    build_unary(builder, OP_SHAPE, node->inputs[i]),
                                    number(builder, axis));
    return NULL;
}

static Value *compute_size(Builder *builder, const Node *node, Dim dim) {
    Value *sum = dim_known(dim) ? number(builder, dim.value) : size_of_input(builder, node, dim);
    if (sum)
        return sum;
    sum = number(builder, dim.value);
    for (int i = 0; i < dim_term_count(dim); i++) {
        DimTerm term = dim_term(dim, i);
        Value *product = number(builder, term.coefficient);
        for (int k = 0; k < term.atom_count; k++)
            product =
                build_binary(builder, OP_MUL, product, size_of_input(builder, node, term.atoms[k]));
        sum = build_binary(builder, OP_ADD, sum, product);
    }
    return sum;
}

static Status replace_sizes(Builder *builder, const Node *node, Value **place) {
    const Value *sizes = *place;
    if (!value_is_draft(sizes) || !sizes->producer || sizes->producer->op->id != OP_SIZES)
        return STATUS_OK;
    int count = (int)type_static_count(sizes->type);
    Value **parts = NEW_ARRAY(builder->arena, Value *, count);
    for (int i = 0; i < count; i++)
        parts[i] = compute_size(builder, node, sizes->elements[i]);
    *place = build_op(builder, OP_CONCAT, count, parts, 1, &(Attr)INT_ATTR(0));
    if (sizes->type.rank == 0)
        *place = build_reshape(builder, *place, 0, NULL);
    if (!*place)
        return fail(builder->error, STATUS_UNSUPPORTED,
                    "its expansion needs a size that is not known: fix the model's with --shape");
    return STATUS_OK;
}

Status stand_in_for_sizes(Builder *builder, const Node *node, ValueList *results) {
    NodeVec drafts = {0};
    draft_collect_nodes(*results, builder->arena, &drafts);
    for (int i = 0; i < drafts.count; i++) {
        Node *draft = drafts.items[i];
        for (int k = 0; k < draft->input_count; k++)
            TRY(replace_sizes(builder, node, &draft->inputs[k]));
        for (int k = 0, next = draft->operand_count; k < draft->op->param_count; k++)
            if (draft->params[k].kind == ATTR_INPUT)
                draft->params[k].input = draft->inputs[next++];
    }
    for (int i = 0; i < results->count; i++)
        TRY(replace_sizes(builder, node, &results->items[i]));
    return STATUS_OK;
}
