#include "onnx/opsets/stand_in.h"

#include "ir/order.h"
#include "onnx/opsets/aliases.h"
#include "onnx/opsets/spelling.h"
#include "ops/compose.h"
#include "ops/sizes/materialize.h"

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

// [-1, 1, 1, ...], as long as `sizes`, which is `rank` if that is known.
static Attr column_shape(Builder *builder, int rank, Value *sizes) {
    int64_t column[MAX_RANK];
    for (int axis = 0; axis < MAX_RANK; axis++)
        column[axis] = axis == 0 ? -1 : 1;
    if (rank != RANK_UNKNOWN)
        return attr_ints(builder->arena, rank, column);
    Value *longest = build_constant(builder, tensor_of_ints(builder->arena, MAX_RANK, column));
    Attr bounds[] = {[SLICE_STARTS] = attr_ints(builder->arena, 1, &(int64_t){0}),
                     [SLICE_ENDS] = attr_input(build_unary(builder, OP_SHAPE, sizes))};
    return attr_input(build_op(builder, OP_SLICE, 1, &longest, COUNT_OF(bounds), bounds));
}

// Without allowzero a 0 copies the operand's size, so the operand is first given a 0 wherever the
// target has one. If it is not empty, that changes nothing.
static Value *reshape_by_copied_zeros(Builder *builder, const Node *node) {
    Attr target = node->params[RESHAPE_SHAPE];
    int rank = node->outputs[0]->type.rank;
    if (!node->params[RESHAPE_ALLOWZERO].integer)
        return NULL;
    Value *sizes = target.kind == ATTR_INPUT
                       ? target.input
                       : build_constant(builder, tensor_of_ints(builder->arena, rank, target.ints));
    Value *nonzero = build_cast(builder, build_cast(builder, sizes, DTYPE_BOOL), DTYPE_INT64);
    Value *t = build_op(builder, OP_RESHAPE, 1, node->inputs, 1,
                        (Attr[]){column_shape(builder, rank, sizes)});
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

static Value *shape_by_slice(Builder *builder, const Node *node) {
    Attr start = node->params[op_param_index(node->op, "start")];
    Attr end = node->params[op_param_index(node->op, "end")];
    if (start.integer == 0 && end.kind == ATTR_NONE)
        return NULL;
    return build_slice(builder, build_unary(builder, OP_SHAPE, node->inputs[0]), 0,
                       dim_of(start.integer),
                       dim_of(end.kind == ATTR_INT ? end.integer : INT64_MAX));
}

// For opset 24, where an infinity would saturate.
static Value *cast_infinities_to_nan(Builder *builder, const Node *node) {
    DType to = node->params[CAST_TO].dtype;
    if (!dtype_in(to, DTYPES_FLOAT8) || !node->params[CAST_SATURATE].integer)
        return NULL;
    Value *x = node->inputs[0];
    x = x->type.dtype == DTYPE_FLOAT64 ? x : build_cast(builder, x, DTYPE_FLOAT32);
    x = build_binary(builder, OP_ADD, x, build_binary(builder, OP_SUB, x, x));
    return build_op(builder, OP_PACKED_CAST, 1, &x, 3, (Attr[]){{0}, {0}, attr_int(to)});
}

// The old Softmax and its like, by today's op on a matrix. That needs no rank.
static Value *on_flattened(Builder *builder, const Node *node, const Op *op) {
    Value *x = node->inputs[0];
    Value *matrix = build_op(builder, OP_FLATTEN, 1, &x, 1, node->params);
    Node *rows;
    if (!matrix || build_node(builder, (Call){op, &matrix, .operand_count = 1}, &rows) != STATUS_OK)
        return NULL;
    if (type_static_count(x->type) > 0)
        return build_op(builder, OP_RESHAPE, 1, rows->outputs, 1,
                        (Attr[]){build_dims_attr(builder, x->type.rank, x->type.dims)});
    return build_op(builder, OP_RESHAPE, 1, rows->outputs, 2,
                    (Attr[]){attr_input(build_unary(builder, OP_SHAPE, x)), attr_int(1)});
}

static Value *primitive_stand_in(Builder *builder, const Node *node) {
    switch (node->op->id) {
    case OP_DETACH:
        return node->inputs[0];
    case OP_REVERSE:
        return reverse_by_slice(builder, node);
    case OP_RESHAPE:
        return reshape_by_copied_zeros(builder, node);
    case OP_SHAPE:
        return shape_by_slice(builder, node);
    case OP_CAST:
        return cast_infinities_to_nan(builder, node);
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
    const Alias *alias = alias_of_op(node->op);
    bool is_flat = alias && string_starts_with(alias->op, "Flat");
    if (node->op->expand && !is_flat)
        return expand_node(builder, node, results);
    Value *value = is_flat ? on_flattened(builder, node, op_named(builder->ops, alias->name))
                           : primitive_stand_in(builder, node);
    return value ? build_single_result(builder, value, results) : STATUS_UNSUPPORTED;
}

static Status add_spelled(Builder *builder, const Spelling *spelling, NodeVec *nodes) {
    const Node *node = spelling->node;
    if (!string_equal(spelling->op_name, node->op->name)) {
        Value *x = node->inputs[0];
        Value *renamed = string_equal(spelling->op_name, "Cast")
                             ? build_op(builder, OP_CAST, 1, &x, 1,
                                        (Attr[]){attr_dtype(node->outputs[0]->type.dtype)})
                             : build_unary(builder, OP_IDENTITY, x);
        node = renamed ? renamed->producer : node;
    }
    PUSH(builder->arena, *nodes, (Node *)node);
    return STATUS_OK;
}

// This follows write_node in export/node.c.
static Status add_written(Builder *builder, const Model *model, const Node *node, int depth,
                          NodeVec *nodes) {
    Error refusal;
    Spelling spelling = spelling_for(builder->arena, model, node, &refusal);
    Status spelled = spell_node(&spelling);
    ValueList inputs = {node->inputs, node->input_count}, results;
    builder->status = STATUS_OK;
    if ((spelled == STATUS_OK && spelling_allows_domain(model, node->op)) ||
        depth == MAX_EXPANSION_DEPTH || stand_in(builder, node, &results) != STATUS_OK)
        return spelled == STATUS_OK ? add_spelled(builder, &spelling, nodes)
                                    : fail(builder->error, spelled, "%s", refusal.message);
    results.count = node->output_count;
    TRY(sizes_materialize(builder, NULL, inputs, results));
    NodeVec drafts = {0};
    draft_collect_between(inputs, results, builder->arena, &drafts);
    for (int i = 0; i < drafts.count; i++)
        TRY(add_written(builder, model, drafts.items[i], depth + 1, nodes));
    return STATUS_OK;
}

Status nodes_as_written(Builder *builder, const Model *model, const Node *node, NodeVec *nodes) {
    if (!spelling_is_kept(node))
        return add_written(builder, model, node, 0, nodes);
    PUSH(builder->arena, *nodes, (Node *)node);
    return STATUS_OK;
}
