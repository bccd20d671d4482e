// The short forms of ops/build.h, for writing formulas in C.
#include "ops/build.h"

Value *build_constant(Builder *builder, const Tensor *tensor) {
    if (!tensor)
        return NULL;
    Value *value = build_placeholder(builder, type_of_tensor(builder->arena, tensor));
    value->constant = tensor;
    return value;
}

Value *build_number(Builder *builder, DType dtype, double value) {
    if (!dtype_in(dtype, DTYPES_ALL))
        return build_failure(builder,
                             fail(builder->error, STATUS_UNDECIDED, "a dtype is not known"));
    Value *number = build_constant(builder, tensor_scalar_float(builder->arena, dtype, value));
    if (dtype_is_float(dtype))
        number->written = COPY_ARRAY(builder->arena, double, &value, 1);
    return number;
}

Value *build_failure(Builder *builder, Status status) {
    if (builder->status == STATUS_OK)
        builder->status = status;
    return NULL;
}

Value *build_sizes(Builder *builder, int rank, int count, const Dim *elements) {
    Type list = {.rank = count, .dims = elements};
    int64_t *numbers = NEW_ARRAY(builder->arena, int64_t, count);
    if (type_static_shape(list, numbers))
        return build_constant(builder,
                              rank ? tensor_of_ints(builder->arena, count, numbers)
                                   : tensor_scalar_int(builder->arena, DTYPE_INT64, numbers[0]));
    if (count > MAX_TRACKED_ELEMENTS)
        return build_failure(builder, fail(builder->error, STATUS_UNDECIDED,
                                           "a list of %d symbolic sizes is too long", count));
    Value *value = build_op(builder, OP_SIZES, 0, NULL, 0, NULL);
    value->type = type_of_shape(builder->arena, DTYPE_INT64, rank, &(int64_t){count});
    value->elements = COPY_ARRAY(builder->arena, Dim, elements, count);
    return value;
}

Attr build_dims_attr(Builder *builder, int count, const Dim *dims) {
    int64_t *numbers = arena_take(builder->arena, (size_t)count, sizeof(int64_t));
    if (type_static_shape((Type){.rank = count, .dims = dims}, numbers))
        return (Attr){.kind = ATTR_INTS, .count = count, .ints = numbers};
    Value *sizes = build_sizes(builder, 1, count, dims);
    if (!sizes) // Too long to follow, so it is some list that is not known.
        return attr_input(build_placeholder(builder, type_unranked(DTYPE_INT64)));
    return attr_input(sizes);
}

Value *build_op(Builder *builder, OpCode code, int operand_count, Value *const *operands,
                int param_count, const Attr *params) {
    for (int i = 0; i < operand_count; i++)
        if (!operands[i])
            return NULL;
    const Op *op = op_of(builder->ops, code);
    Attr *all = NEW_ARRAY(builder->arena, Attr, op->param_count);
    for (int i = 0; i < param_count; i++) {
        if (params[i].kind == ATTR_INPUT && !params[i].input)
            return NULL;
        all[i] = params[i];
    }
    Node *node;
    Status status = build_node(
        builder,
        (Call){.op = op, .operands = operands, .operand_count = operand_count, .params = all},
        &node);
    if (status != STATUS_OK)
        return build_failure(builder, fail_within(builder->error, status, "%s", op->name));
    return node->outputs[0];
}

Value *build_unary(Builder *builder, OpCode code, Value *x) {
    return build_op(builder, code, 1, &x, 0, NULL);
}

Value *build_binary(Builder *builder, OpCode code, Value *a, Value *b) {
    return build_op(builder, code, 2, (Value *[]){a, b}, 0, NULL);
}

Value *build_where(Builder *builder, Value *condition, Value *a, Value *b) {
    return build_op(builder, OP_WHERE, 3, (Value *[]){condition, a, b}, 0, NULL);
}

Value *build_cast(Builder *builder, Value *x, DType to) {
    if (!x || x->type.dtype == to)
        return x;
    return build_op(builder, OP_CAST, 1, &x, 1, (Attr[]){attr_dtype(to)});
}

static bool has_shape(const Value *x, int rank, const Dim *dims) {
    return type_same(x->type, (Type){.dtype = x->type.dtype, .rank = rank, .dims = dims});
}

Value *build_reshape(Builder *builder, Value *x, int rank, const Dim *dims) {
    if (!x || has_shape(x, rank, dims))
        return x;
    bool may_be_empty = false;
    for (int i = 0; i < rank; i++)
        may_be_empty |= !dim_known(dims[i]) || dims[i].value == 0;
    Attr params[] = {build_dims_attr(builder, rank, dims), attr_int(may_be_empty)};
    return build_op(builder, OP_RESHAPE, 1, &x, COUNT_OF(params), params);
}

Value *build_expand(Builder *builder, Value *x, int rank, const Dim *dims) {
    if (!x || has_shape(x, rank, dims))
        return x;
    return build_op(builder, OP_EXPAND, 1, &x, 1, (Attr[]){build_dims_attr(builder, rank, dims)});
}

Value *build_transpose(Builder *builder, Value *x, const int64_t *perm) {
    if (!x)
        return NULL;
    if (x->type.rank == RANK_UNKNOWN)
        return build_failure(builder,
                             fail(builder->error, STATUS_UNDECIDED, "a rank is not known"));
    return build_op(builder, OP_TRANSPOSE, 1, &x, 1,
                    (Attr[]){attr_ints(builder->arena, x->type.rank, perm)});
}

Value *build_reduce(Builder *builder, OpCode code, Value *x, int axis_count, const int64_t *axes,
                    bool keepdims) {
    if (axis_count == 0)
        return x;
    Attr params[] = {attr_ints(builder->arena, axis_count, axes), attr_int(keepdims)};
    return build_op(builder, code, 1, &x, COUNT_OF(params), params);
}

Status build_single_result(Builder *builder, Value *value, ValueList *results) {
    if (!value)
        return builder->status == STATUS_OK ? STATUS_INVALID : builder->status;
    *results = (ValueList){COPY_ARRAY(builder->arena, Value *, &value, 1), 1};
    return STATUS_OK;
}
