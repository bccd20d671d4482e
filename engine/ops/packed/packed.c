// The forms of Cast, CastLike, QuantizeLinear and DequantizeLinear that take the types of
// ir/packed.h, and BitCast. No verdict covers those types, so rules cannot name these ops. Only
// PackedCast converts elements. The quantisers expand to it and to arithmetic in float32.
#include "ir/packed.h"

#include <math.h>

#include "ops/compose.h"
#include "ops/families.h"
#include "ops/kernel.h"

// A type is a plain integer here, since a PARAM_DTYPE is one of DTYPES_ALL.
enum { SATURATE, ROUND_MODE, TO };
enum { AXIS, BLOCK_SIZE, OUTPUT_DTYPE, PRECISION, QUANTIZE_SATURATE };
enum { DATA, SCALE, ZERO_POINT };

static const char *const ROUND_MODES[] = {
    [POWER_UP] = "up", [POWER_DOWN] = "down", [POWER_NEAREST] = "nearest", NULL};

static DType dtype_of_param(Attr param) {
    return param.integer > 0 && param.integer <= INT16_MAX ? (DType)param.integer : DTYPE_UNKNOWN;
}

static Status infer_as(Builder *builder, Node *node, DType to) {
    if (node->output_count != 1)
        return fail(builder->error, STATUS_INVALID, "it has one output");
    if (dtype_bits(to) == 0)
        return fail(builder->error, STATUS_UNSUPPORTED, "type %d only passes through", (int)to);
    node->outputs[0]->type = node->inputs[DATA]->type;
    node->outputs[0]->type.dtype = to;
    return STATUS_OK;
}

// ---- Casts

static Status start_result(Kernel *kernel, Tensor **result) {
    const Tensor *x = kernel->operands[DATA];
    TRY(kernel_result(kernel, 0, result));
    if (x->count > 0 && !x->data)
        return fail(kernel->builder->error, STATUS_UNSUPPORTED,
                    "its operand's elements are not packed as its type requires");
    if (x->count > 0)
        memset((*result)->data, 0, tensor_bytes(*result));
    return STATUS_OK;
}

static Status infer_bit_cast(Builder *builder, Node *node) {
    DType from = node->inputs[DATA]->type.dtype, to = dtype_of_param(node->params[0]);
    TRY(infer_as(builder, node, to));
    if (from != DTYPE_UNKNOWN && dtype_bits(from) != dtype_bits(to))
        return fail(builder->error, STATUS_INVALID, "%s and %s differ in width", dtype_name(from),
                    dtype_name(to));
    return STATUS_OK;
}

static Status eval_bit_cast(Kernel *kernel) {
    Tensor *result;
    TRY(start_result(kernel, &result));
    if (result->count > 0)
        memcpy(result->data, kernel->operands[DATA]->data, tensor_bytes(result));
    for (int64_t i = 0; result->dtype == DTYPE_BOOL && i < result->count; i++)
        if (((const uint8_t *)result->data)[i] > 1)
            return fail(kernel->builder->error, STATUS_INVALID, "a bool must be 0 or 1");
    return STATUS_OK;
}

static Status infer_cast(Builder *builder, Node *node) {
    return infer_as(builder, node, dtype_of_param(node->params[TO]));
}

// From opset 24 on, an infinity saturates in the FNUZ types too. Cast makes it NaN, as before.
static uint8_t encode_fnuz(DType to, double value, bool saturate) {
    if (saturate && isinf(value))
        value = copysign(dtype_largest(to), value);
    return (uint8_t)narrow_float_encode(to, value, saturate);
}

static bool is_integer(DType dtype) {
    return packed_type(dtype) ? packed_is_integer(packed_type(dtype))
                              : dtype_in(dtype, DTYPES_INTEGER);
}

static int64_t least_integer(DType dtype) {
    const PackedType *packed = packed_type(dtype);
    return !packed                         ? dtype_min(dtype)
           : packed->kind == PACKED_SIGNED ? -(1 << (packed->bits - 1))
                                           : 0;
}

// ONNX leaves a float that is out of range open. Its own evaluator gives 0.
static unsigned integer_code(const Tensor *x, int64_t index, DType to, bool wraps) {
    int64_t value = tensor_int(x, index), least = least_integer(to);
    return wraps || (value >= least && value < least + (1 << dtype_bits(to))) ? (unsigned)value : 0;
}

static Status eval_cast(Kernel *kernel) {
    const Tensor *x = kernel->operands[DATA];
    const Attr *params = kernel->node->params;
    Tensor *y;
    TRY(start_result(kernel, &y));
    const PackedType *packed = packed_type(y->dtype);
    bool saturate = params[SATURATE].integer, wraps = is_integer(x->dtype) && is_integer(y->dtype);
    PowerRounding rounding = POWER_UP;
    while (rounding < POWER_NEAREST &&
           !string_equal(ROUND_MODES[rounding], params[ROUND_MODE].string))
        rounding++;
    for (int64_t i = 0; i < x->count; i++) {
        if (packed && packed_is_integer(packed))
            packed_write(packed, y->data, i, integer_code(x, i, y->dtype, wraps));
        else if (packed)
            packed_write(packed, y->data, i,
                         packed_encode(packed, tensor_float(x, i), saturate, rounding));
        else if (dtype_in(y->dtype, DTYPES_FLOAT8))
            ((uint8_t *)y->data)[i] = encode_fnuz(y->dtype, tensor_float(x, i), saturate);
        else if (wraps)
            tensor_set_int(y, i, tensor_int(x, i));
        else
            tensor_set_float(y, i, tensor_float(x, i));
    }
    return STATUS_OK;
}

static Value *build_packed_cast(Builder *builder, Value *x, DType to, Attr saturate, Attr mode) {
    return build_op(builder, OP_PACKED_CAST, 1, &x, 3, (Attr[]){saturate, mode, attr_int(to)});
}

static Status infer_cast_like(Builder *builder, Node *node) {
    return infer_as(builder, node, node->inputs[1]->type.dtype);
}

static Status expand_cast_like(Builder *builder, const Node *node, ValueList *results) {
    Value *y = build_packed_cast(builder, node->inputs[DATA], node->inputs[1]->type.dtype,
                                 node->params[SATURATE], node->params[ROUND_MODE]);
    return build_single_result(builder, y, results);
}

// ---- Quantisers

static Value *converted(Builder *builder, Value *x, DType to) {
    return x && packed_type(x->type.dtype) ? build_packed_cast(builder, x, to, (Attr){0}, (Attr){0})
                                           : build_cast(builder, x, to);
}

// The scale or the zero point in x's type, shaped to broadcast against x.
static Value *spread(Builder *builder, const Node *node, int operand, Value *x) {
    Value *t = x ? converted(builder, node->inputs[operand], x->type.dtype) : NULL;
    if (!t)
        return NULL;
    Call call = {.op = op_named(builder->ops, "SpreadOverElements"),
                 .operands = (Value *[]){t, x},
                 .operand_count = 2,
                 .params = node->params};
    Node *spreading;
    Status status = build_node(builder, call, &spreading);
    return status == STATUS_OK ? spreading->outputs[0] : build_failure(builder, status);
}

// The ops of the library cover all else that is valid.
static Status infer_with_packed_type(Builder *builder, Node *node, DType to) {
    bool has_one = packed_type(to);
    for (int i = 0; i < node->operand_count; i++)
        has_one |= packed_type(node->inputs[i]->type.dtype) != NULL;
    return has_one ? infer_as(builder, node, to)
                   : fail(builder->error, STATUS_UNSUPPORTED, "it has no packed type");
}

static DType quantized_dtype(const Node *node) {
    DType stated = dtype_of_param(node->params[OUTPUT_DTYPE]);
    if (node->operand_count > ZERO_POINT)
        return node->inputs[ZERO_POINT]->type.dtype;
    return stated ? stated : DTYPE_UINT8;
}

static Status infer_quantize(Builder *builder, Node *node) {
    return infer_with_packed_type(builder, node, quantized_dtype(node));
}

static Value *held_within(Builder *builder, Value *x, DType to) {
    double count = ldexp(1, dtype_bits(to)), least = (double)least_integer(to);
    return build_op(builder, OP_CLIP, 1, &x, 2,
                    (Attr[]){attr_float(least), attr_float(least + count - 1)});
}

static Status expand_quantize(Builder *builder, const Node *node, ValueList *results) {
    DType to = quantized_dtype(node), working = dtype_of_param(node->params[PRECISION]);
    working = working ? working : node->inputs[SCALE]->type.dtype;
    Value *x = converted(builder, node->inputs[DATA],
                         dtype_in(working, DTYPES_FLOAT) ? working : DTYPE_FLOAT32);
    Value *y = build_cast(
        builder, build_binary(builder, OP_DIV, x, spread(builder, node, SCALE, x)), DTYPE_FLOAT32);
    if (is_integer(to))
        y = build_unary(builder, OP_ROUND, y);
    if (node->operand_count > ZERO_POINT)
        y = build_binary(builder, OP_ADD, y, spread(builder, node, ZERO_POINT, y));
    if (is_integer(to))
        y = held_within(builder, y, to);
    y = build_packed_cast(builder, y, to, node->params[QUANTIZE_SATURATE], (Attr){0});
    return build_single_result(builder, y, results);
}

static DType dequantized_dtype(const Node *node) {
    DType stated = dtype_of_param(node->params[OUTPUT_DTYPE]);
    return stated ? stated : node->inputs[SCALE]->type.dtype;
}

static Status infer_dequantize(Builder *builder, Node *node) {
    if (!dtype_in(dequantized_dtype(node), DTYPES_FLOAT))
        return fail(builder->error, STATUS_UNSUPPORTED, "its result's type is not known");
    return infer_with_packed_type(builder, node, dequantized_dtype(node));
}

static Status expand_dequantize(Builder *builder, const Node *node, ValueList *results) {
    Value *y = converted(builder, node->inputs[DATA], DTYPE_FLOAT32);
    if (node->operand_count > ZERO_POINT)
        y = build_binary(builder, OP_SUB, y, spread(builder, node, ZERO_POINT, y));
    y = build_binary(builder, OP_MUL, y, spread(builder, node, SCALE, y));
    return build_single_result(builder, build_narrowed(builder, y, dequantized_dtype(node)),
                               results);
}

// ---- The ops

#define ANY(text, kind)                                                                            \
    { .name = (text), .dtypes = DTYPES_ALL, .arity = (kind), .packed = true }
#define INTEGER(text, value)                                                                       \
    { text, PARAM_INT, .fallback = INT_ATTR(value) }
#define CAST_PARAMS                                                                                \
    FLAG_PARAM("saturate", 1), {                                                                   \
        "round_mode", PARAM_STRING, ROLE_CHOICE, STRING_ATTR("up"), .choices = ROUND_MODES         \
    }
#define LINEAR_OPERANDS                                                                            \
    OPERANDS(ANY("x", ARITY_ONE), ANY("scale", ARITY_ONE), ANY("zero_point", ARITY_OPTIONAL))
#define LINEAR_PARAMS INTEGER("axis", 1), INTEGER("block_size", 0), INTEGER("output_dtype", 0)

enum { FORM = OP_HIDDEN | OP_INTERNAL, EITHER_WAY = OP_QUANTIZES | OP_DEQUANTIZES };

static const Op OPS[] = {
    {.id = OP_BIT_CAST,
     .name = "BitCast",
     .since = 26,
     .flags = OP_HIDDEN | EITHER_WAY,
     OPERANDS(ANY("input", ARITY_ONE)),
     PARAMS({"to", PARAM_INT, .required = true}),
     .infer = infer_bit_cast,
     .eval = eval_bit_cast},
    {.id = OP_PACKED_CAST,
     .name = "PackedCast",
     .flags = FORM | EITHER_WAY,
     OPERANDS(ANY("input", ARITY_ONE)),
     PARAMS(CAST_PARAMS, {"to", PARAM_INT, .required = true}),
     .infer = infer_cast,
     .eval = eval_cast},
    {.id = OP_PACKED_CAST_LIKE,
     .name = "PackedCastLike",
     .flags = FORM | EITHER_WAY,
     OPERANDS(ANY("input", ARITY_ONE), ANY("like", ARITY_ONE)),
     PARAMS(CAST_PARAMS),
     .infer = infer_cast_like,
     .expand = expand_cast_like},
    {.id = OP_PACKED_QUANTIZE,
     .name = "PackedQuantizeLinear",
     .flags = FORM | EITHER_WAY,
     LINEAR_OPERANDS,
     PARAMS(LINEAR_PARAMS, INTEGER("precision", 0), FLAG_PARAM("saturate", 1)),
     .infer = infer_quantize,
     .expand = expand_quantize},
    {.id = OP_PACKED_DEQUANTIZE,
     .name = "PackedDequantizeLinear",
     .flags = FORM | OP_DEQUANTIZES,
     LINEAR_OPERANDS,
     PARAMS(LINEAR_PARAMS),
     .infer = infer_dequantize,
     .expand = expand_dequantize},
};

const OpFamily packed_family = {OPS, COUNT_OF(OPS)};
