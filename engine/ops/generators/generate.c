// The ops that make tensors from sizes and positions: Shape, Size, Range, NonZero and
// ConstantOfShape.
#include <math.h>

#include "base/checked.h"
#include "ops/families.h"
#include "ops/sizes/extent.h"
#include "ops/views/move.h"
#include "ops/views/strided.h"

// ---- Shape and Size

// An `end` that reaches the last axis becomes absent, as older opsets need it.
static Status normalize_shape(Builder *builder, Node *node) {
    (void)builder;
    int rank = node->inputs[0]->type.rank;
    Attr *start = &node->params[SHAPE_START], *end = &node->params[SHAPE_END];
    if (rank == RANK_UNKNOWN)
        return start->integer == 0 && end->kind == ATTR_NONE ? STATUS_OK : STATUS_UNDECIDED;
    for (Attr *bound = start; bound <= end; bound++)
        if (bound->kind == ATTR_INT)
            bound->integer = bound->integer < 0 ? max_i64(bound->integer + rank, 0)
                                                : min_i64(bound->integer, rank);
    if (end->kind == ATTR_INT && end->integer == rank)
        *end = (Attr){0};
    return STATUS_OK;
}

static Status infer_shape_op(Builder *builder, Node *node) {
    Type x = node->inputs[0]->type;
    Value *out = node->outputs[0];
    out->type = type_unranked(DTYPE_INT64);
    if (x.rank == RANK_UNKNOWN)
        return infer_rank(builder, out, 1);
    int64_t start = node->params[SHAPE_START].integer;
    int64_t end =
        node->params[SHAPE_END].kind == ATTR_INT ? node->params[SHAPE_END].integer : x.rank;
    Dim length = dim_of(max_i64(end - start, 0));
    Dim *elements = NEW_ARRAY(builder->arena, Dim, length.value);
    for (int64_t i = 0; i < length.value; i++)
        elements[i] = x.dims[start + i];
    out->elements = elements;
    return infer_shape(builder, out, 1, &length);
}

static Status eval_shape(Kernel *kernel) {
    Tensor *result;
    TRY(kernel_result(kernel, 0, &result));
    int64_t start = kernel->node->params[SHAPE_START].integer;
    for (int64_t i = 0; i < result->count; i++)
        tensor_set_int(result, i, kernel->operands[0]->dims[start + i]);
    return STATUS_OK;
}

static Status infer_size(Builder *builder, Node *node) {
    Type x = node->inputs[0]->type;
    node->outputs[0]->type = (Type){.dtype = DTYPE_INT64, .rank = 0};
    if (x.rank == RANK_UNKNOWN)
        return STATUS_OK;
    Dim *count = NEW(builder->arena, Dim);
    TRY(extent_product(builder, x.rank, x.dims, count));
    node->outputs[0]->elements = count;
    return STATUS_OK;
}

static Status expand_size(Builder *builder, const Node *node, ValueList *results) {
    int64_t count = type_static_count(node->inputs[0]->type);
    if (count >= 0)
        return build_single_result(builder, build_sizes(builder, 0, 1, (Dim[]){dim_of(count)}),
                                   results);
    Value *shape = build_unary(builder, OP_SHAPE, node->inputs[0]);
    return build_single_result(
        builder, build_reduce(builder, OP_REDUCE_PROD, shape, 1, (int64_t[]){0}, false), results);
}

// ---- Range

enum { RANGE_START, RANGE_LIMIT, RANGE_DELTA };

static Status bad_range(Builder *builder) {
    return fail(builder->error, STATUS_INVALID,
                "delta is 0, or the range has no end that 64 bits can count");
}

static Status float_range_length(Builder *builder, Value *const *operands, Dim *length) {
    double numbers[3];
    for (int i = 0; i < 3; i++) {
        const Tensor *number;
        if (!value_is_constant(operands[i]))
            return STATUS_UNDECIDED;
        TRY(eval_constant(builder, operands[i], &number));
        numbers[i] = tensor_float(number, 0);
    }
    double span = dtype_round(operands[0]->type.dtype, numbers[RANGE_LIMIT] - numbers[RANGE_START]);
    double count = ceil(span / numbers[RANGE_DELTA]);
    if (numbers[RANGE_DELTA] == 0 || !(count < 0x1p63))
        return bad_range(builder);
    *length = dim_of(count > 0 ? (int64_t)count : 0);
    return STATUS_OK;
}

static Status integer_range_length(Builder *builder, Value *const *operands, Dim *numbers,
                                   Dim *length) {
    for (int i = 0; i < 3; i++) {
        Dim elements[MAX_TRACKED_ELEMENTS];
        const Tensor *number;
        if (value_is_constant(operands[i]))
            TRY(eval_constant(builder, operands[i], &number));
        if (value_elements(operands[i], elements) != 1)
            return STATUS_UNDECIDED;
        numbers[i] = elements[0];
    }
    Dim start = numbers[RANGE_START], limit = numbers[RANGE_LIMIT], span;
    if (!dim_known(numbers[RANGE_DELTA])) {
        *length = extent_function(builder, "range", 3, numbers);
        return STATUS_OK;
    }
    int64_t delta = numbers[RANGE_DELTA].value;
    if (delta == 0 || delta == INT64_MIN)
        return bad_range(builder);
    TRY(extent_sub(builder, delta > 0 ? limit : start, delta > 0 ? start : limit, &span));
    *length =
        extent_ceil_div(builder, extent_positive_part(builder, span), delta > 0 ? delta : -delta);
    return STATUS_OK;
}

static void range_elements(Builder *builder, Value *out, const Dim *numbers) {
    RawArray array;
    if (!move_target(builder, out, &array))
        return;
    Dim *elements = (Dim *)array.data;
    for (int64_t i = 0; i < array.dims[0]; i++) {
        elements[i] = numbers[RANGE_START];
        if (i > 0 && !dim_add(builder->dims, elements[i - 1], numbers[RANGE_DELTA], &elements[i]))
            return;
    }
    out->elements = elements;
}

static Status infer_range(Builder *builder, Node *node) {
    Value *out = node->outputs[0];
    out->type = type_unranked(first_known_dtype(3, node->inputs));
    for (int i = 0; i < 3; i++) {
        Type type = node->inputs[i]->type;
        if (type.rank > 1 || (type.rank == 1 && dim_equal(type.dims[0], dim_of(1)) == TRUTH_NO))
            return fail(builder->error, STATUS_INVALID, "%s must be a scalar, not %s",
                        node->op->operands[i].name, type_string(builder->arena, type));
    }
    builder->content_reads++;
    Dim numbers[3] = {0}, length;
    Status status = dtype_is_float(out->type.dtype)
                        ? float_range_length(builder, node->inputs, &length)
                        : integer_range_length(builder, node->inputs, numbers, &length);
    if (status == STATUS_UNDECIDED)
        return infer_rank(builder, out, 1);
    TRY(status);
    TRY(infer_shape(builder, out, 1, &length));
    range_elements(builder, out, numbers);
    return STATUS_OK;
}

static Status eval_range(Kernel *kernel) {
    Tensor *result;
    TRY(kernel_result(kernel, 0, &result));
    const Tensor *start = kernel->operands[RANGE_START], *delta = kernel->operands[RANGE_DELTA];
    for (int64_t i = 0; i < result->count; i++) {
        if (dtype_is_float(result->dtype))
            tensor_set_float(result, i,
                             tensor_float(start, 0) + (double)i * tensor_float(delta, 0));
        else
            tensor_set_int(result, i, tensor_int(start, 0) + i * tensor_int(delta, 0));
    }
    return STATUS_OK;
}

// ---- NonZero

static int64_t count_nonzero(const Tensor *x) {
    int64_t count = 0;
    for (int64_t i = 0; i < x->count; i++)
        count += tensor_float(x, i) != 0;
    return count;
}

static Status infer_non_zero(Builder *builder, Node *node) {
    const Value *x = node->inputs[0];
    builder->content_reads += x->constant != NULL;
    Dim dims[] = {x->type.rank == RANK_UNKNOWN ? dim_fresh(builder->dims) : dim_of(x->type.rank),
                  x->constant ? dim_of(count_nonzero(x->constant)) : dim_fresh(builder->dims)};
    node->outputs[0]->type = type_new(builder->arena, DTYPE_INT64, 2, dims);
    return STATUS_OK;
}

static Status eval_non_zero(Kernel *kernel) {
    Tensor *result;
    TRY(kernel_result(kernel, 0, &result));
    const Tensor *x = kernel->operands[0];
    int64_t position[MAX_RANK] = {0}, strides[MAX_RANK], offset = 0, found = 0;
    strided_dense(x->rank, x->dims, strides);
    for (int64_t i = 0; i < x->count; i++) {
        if (tensor_float(x, i) != 0) {
            for (int axis = 0; axis < x->rank; axis++)
                tensor_set_int(result, axis * result->dims[1] + found, position[axis]);
            found++;
        }
        strided_advance(x->rank, x->dims, strides, position, &offset);
    }
    return STATUS_OK;
}

// ---- ConstantOfShape

static Status normalize_constant_of_shape(Builder *builder, Node *node) {
    Attr *value = &node->params[CONSTANT_OF_SHAPE_VALUE];
    if (value->kind == ATTR_NONE) {
        Tensor *zero;
        TRY(tensor_new(builder->arena, DTYPE_FLOAT32, 1, (int64_t[]){1}, &zero, builder->error));
        tensor_set_float(zero, 0, 0);
        *value = (Attr){.kind = ATTR_TENSOR, .tensor = zero};
    }
    if (!dtype_in(value->tensor->dtype, DTYPES_ALL))
        return fail(builder->error, STATUS_UNSUPPORTED,
                    "value has a type that only passes through");
    if (value->tensor->count != 1)
        return fail(builder->error, STATUS_INVALID, "value must hold one element");
    return STATUS_OK;
}

static Status infer_constant_of_shape(Builder *builder, Node *node) {
    const Tensor *value = node->params[CONSTANT_OF_SHAPE_VALUE].tensor;
    Attr shape = node->params[CONSTANT_OF_SHAPE_SHAPE];
    Value *out = node->outputs[0];
    out->type = type_unranked(value->dtype);
    const Dim *dims;
    int rank = param_dims(builder, shape, &dims);
    if (rank < 0)
        return infer_rank(builder, out, param_length(shape));
    TRY(check_sizes(builder, rank, dims));
    TRY(infer_shape(builder, out, rank, dims));
    RawArray array;
    if (!move_target(builder, out, &array))
        return STATUS_OK;
    Dim element = dim_of(tensor_int(value, 0));
    strided_gather(sizeof(Dim), rank, array.dims, array.data, &element, (int64_t[MAX_RANK]){0});
    out->elements = (const Dim *)array.data;
    return STATUS_OK;
}

static Status expand_constant_of_shape(Builder *builder, const Node *node, ValueList *results) {
    const Tensor *value = node->params[CONSTANT_OF_SHAPE_VALUE].tensor;
    Tensor *scalar = tensor_scalar_int(builder->arena, value->dtype, 0);
    memcpy(scalar->data, value->data, tensor_bytes(scalar));
    Value *operand = build_constant(builder, scalar);
    Value *filled =
        build_op(builder, OP_EXPAND, 1, &operand, 1, &node->params[CONSTANT_OF_SHAPE_SHAPE]);
    return build_single_result(builder, filled, results);
}

#define RANGE_OPERAND(text)                                                                        \
    {                                                                                              \
        .name = (text),                                                                            \
        .dtypes = DTYPES(INT16) | DTYPES_INDEX | DTYPES(FLOAT32) | DTYPES(FLOAT64), .tie = 1       \
    }

static const Op generate_ops[] = {
    {.id = OP_SHAPE,
     .name = "Shape",
     .since = 1,
     .flags = OP_READS_SHAPE,
     OPERANDS({.name = "data", .dtypes = DTYPES_ALL}),
     PARAMS({"start", PARAM_INT, ROLE_AXIS, .fallback = INT_ATTR(0)},
            {"end", PARAM_INT, .role = ROLE_AXIS}),
     .normalize = normalize_shape,
     .infer = infer_shape_op,
     .eval = eval_shape},
    {.id = OP_SIZE,
     .name = "Size",
     .since = 1,
     .flags = OP_READS_SHAPE,
     OPERANDS({.name = "data", .dtypes = DTYPES_ALL}),
     .infer = infer_size,
     .expand = expand_size},
    {.id = OP_RANGE,
     .name = "Range",
     .since = 11,
     OPERANDS(RANGE_OPERAND("start"), RANGE_OPERAND("limit"), RANGE_OPERAND("delta")),
     .infer = infer_range,
     .eval = eval_range},
    {.id = OP_NON_ZERO,
     .name = "NonZero",
     .since = 9,
     OPERANDS({.name = "X", .dtypes = DTYPES_NUMBER | DTYPES(BOOL)}),
     .infer = infer_non_zero,
     .eval = eval_non_zero},
    {.id = OP_CONSTANT_OF_SHAPE,
     .name = "ConstantOfShape",
     .since = 9,
     PARAMS({"shape", PARAM_INTS, ROLE_SHAPE, .required = true, .is_input = true},
            {"value", PARAM_TENSOR, .role = ROLE_ANY}),
     .normalize = normalize_constant_of_shape,
     .infer = infer_constant_of_shape,
     .expand = expand_constant_of_shape},
};

const OpFamily generate_family = {generate_ops, COUNT_OF(generate_ops)};
