// The elementwise primitives: their types, and how their loops are run over broadcast operands.
#include "base/checked.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/walk.h"
#include "ops/families.h"
#include "ops/normalize.h"
#include "ops/sizes/elements.h"
#include "ops/sizes/extent.h"

// ---- Inference

static Status infer_as(Builder *builder, Node *node, DType dtype) {
    Type type = node->inputs[0]->type;
    for (int i = 1; i < node->operand_count; i++)
        TRY(broadcast_types(builder, type, node->inputs[i]->type, &type));
    type.dtype = dtype;
    node->outputs[0]->type = type;
    infer_elementwise_elements(builder, node);
    return STATUS_OK;
}

static Status infer_same(Builder *builder, Node *node) {
    return infer_as(builder, node, first_known_dtype(node->operand_count, node->inputs));
}

static Status infer_bool(Builder *builder, Node *node) {
    return infer_as(builder, node, DTYPE_BOOL);
}

static Status infer_where(Builder *builder, Node *node) {
    return infer_as(builder, node, first_known_dtype(2, node->inputs + 1));
}

static Status infer_pow(Builder *builder, Node *node) {
    return infer_as(builder, node, node->inputs[0]->type.dtype);
}

static Status infer_mod(Builder *builder, Node *node) {
    if (dtype_is_float(first_known_dtype(node->operand_count, node->inputs)) &&
        !node->params[MOD_FMOD].integer)
        return fail(builder->error, STATUS_INVALID, "fmod must be 1 for floats");
    return infer_same(builder, node);
}

static Status infer_bit_shift(Builder *builder, Node *node) {
    const char *direction = node->params[BIT_SHIFT_DIRECTION].string;
    if (!string_equal(direction, "LEFT") && !string_equal(direction, "RIGHT"))
        return fail(builder->error, STATUS_INVALID,
                    "direction is \"%s\", but must be LEFT or RIGHT", direction);
    return infer_same(builder, node);
}

static Status infer_cast(Builder *builder, Node *node) {
    DType to = node->params[CAST_TO].dtype;
    if (!dtype_in(to, DTYPES_ALL))
        return fail(builder->error, STATUS_UNSUPPORTED, "it casts to element type %d", (int)to);
    return infer_as(builder, node, to);
}

static Status infer_change_precision(Builder *builder, Node *node) {
    DType to = node->params[CAST_TO].dtype;
    if (!dtype_in(to, DTYPES_FLOAT))
        return fail(builder->error, STATUS_INVALID, "to is %s, but must be a float type",
                    dtype_name(to));
    return infer_as(builder, node, to);
}

// ---- Evaluation

// Operands that are misaligned, as weights in a file are, go through the stack a piece at a time.
static void run_staged(ElementwiseLoop *loop, const Walk *walk, char *out, int64_t out_size,
                       int count, const void *const *rows, const int64_t *sizes) {
    enum { PIECE = 512 };
    uint64_t staged[MAX_WALKED][PIECE];
    const void *pieces[MAX_WALKED] = {staged[0], staged[1], staged[2]};
    for (int64_t done = 0; done < walk->length; done += PIECE) {
        int64_t length = min_i64(PIECE, walk->length - done);
        for (int i = 0; i < count; i++)
            memcpy(staged[i], (const char *)rows[i] + done * walk->steps[i] * sizes[i],
                   (size_t)((walk->steps[i] ? length : 1) * sizes[i]));
        loop(length, out + done * out_size, pieces, walk->steps);
    }
}

static void run_loop(ElementwiseLoop *loop, Tensor *result, int count,
                     const Tensor *const *operands) {
    int64_t sizes[MAX_WALKED] = {0}, result_size = dtype_size(result->dtype);
    bool aligned = true;
    for (int i = 0; i < count; i++) {
        sizes[i] = dtype_size(operands[i]->dtype);
        aligned &= !((uintptr_t)operands[i]->data & (uintptr_t)(sizes[i] - 1));
    }
    Walk walk;
    walk_start(&walk, result, count, operands);
    do {
        const void *rows[MAX_WALKED];
        for (int i = 0; i < count; i++)
            rows[i] = (const char *)operands[i]->data + walk.offsets[i] * sizes[i];
        char *out = (char *)result->data + walk.position * result_size;
        if (aligned)
            loop(walk.length, out, rows, walk.steps);
        else
            run_staged(loop, &walk, out, result_size, count, rows, sizes);
    } while (walk_next(&walk));
}

// Runs the op over its first `count` operands, and then over the result and each further one.
static Status eval_first(Kernel *kernel, int count) {
    const Node *node = kernel->node;
    DType dtypes[MAX_WALKED] = {0};
    for (int i = 0; i < count; i++)
        dtypes[i] = kernel->operands[i]->dtype;
    ElementwiseLoop *loop = elementwise_loop(node->op, node->params, dtypes);
    if (!loop)
        return fail(kernel->builder->error, STATUS_UNSUPPORTED, "it cannot be computed in %s",
                    dtype_name(dtypes[0]));
    Tensor *result;
    TRY(kernel_result(kernel, 0, &result));
    if (result->count == 0)
        return STATUS_OK;
    run_loop(loop, result, count, kernel->operands);
    for (int i = count; i < node->operand_count; i++)
        run_loop(loop, result, 2, (const Tensor *[]){result, kernel->operands[i]});
    return STATUS_OK;
}

static Status eval_elementwise(Kernel *kernel) {
    return eval_first(kernel, kernel->node->operand_count);
}

static Status eval_variadic(Kernel *kernel) {
    if (kernel->node->operand_count > 1)
        return eval_first(kernel, 2);
    kernel->results[0] = kernel->operands[0];
    return STATUS_OK;
}

// ---- The ops

#define ELEMENTWISE(code, spelling, first_opset, more_flags, inference)                            \
    .id = (code), .name = (spelling), .since = (first_opset),                                      \
    .flags = OP_ELEMENTWISE | OP_ANY_ALIGNMENT | (more_flags), .infer = (inference),               \
    .eval = eval_elementwise
#define UNARY(code, spelling, first_opset, types)                                                  \
    ELEMENTWISE(code, spelling, first_opset, 0, infer_same), OPERANDS({"x", .dtypes = (types)})
#define PAIR(types) OPERANDS({"a", (types), .tie = 1}, {"b", (types), .tie = 1})
#define BINARY(code, spelling, first_opset, more_flags, types)                                     \
    ELEMENTWISE(code, spelling, first_opset, more_flags, infer_same), PAIR(types)
#define COMPARISON(code, spelling, first_opset, more_flags, types)                                 \
    ELEMENTWISE(code, spelling, first_opset, OP_COMPARES | (more_flags), infer_bool), PAIR(types)
#define VARIADIC(code, spelling)                                                                   \
    .id = (code), .name = (spelling), .since = 1, .flags = OP_ELEMENTWISE | OP_COMMUTATIVE,        \
    .infer = infer_same, .eval = eval_variadic,                                                    \
    OPERANDS({"xs", DTYPES_NUMBER, .tie = 1, .arity = ARITY_ONE_OR_MORE})
#define GRAPHCORE .domain = "ai.graphcore"

static const char *const DIRECTIONS[] = {"LEFT", "RIGHT", NULL};

static const Op OPS[] = {
    {UNARY(OP_NEG, "Neg", 1, DTYPES_FLOAT | DTYPES_SIGNED)},
    {UNARY(OP_ABS, "Abs", 1, DTYPES_NUMBER)},
    {UNARY(OP_SIGN, "Sign", 9, DTYPES_NUMBER)},
    {UNARY(OP_FLOOR, "Floor", 1, DTYPES_FLOAT)},
    {UNARY(OP_CEIL, "Ceil", 1, DTYPES_FLOAT)},
    {UNARY(OP_ROUND, "Round", 11, DTYPES_FLOAT)},
    {UNARY(OP_SQRT, "Sqrt", 1, DTYPES_FLOAT)},
    {UNARY(OP_EXP, "Exp", 1, DTYPES_FLOAT)},
    {UNARY(OP_LOG, "Log", 1, DTYPES_FLOAT)},
    {UNARY(OP_EXPM1, "Expm1", 0, DTYPES_FLOAT), GRAPHCORE},
    {UNARY(OP_LOG1P, "Log1p", 0, DTYPES_FLOAT), GRAPHCORE},
    {UNARY(OP_SIN, "Sin", 7, DTYPES_FLOAT)},
    {UNARY(OP_COS, "Cos", 7, DTYPES_FLOAT)},
    {UNARY(OP_TAN, "Tan", 7, DTYPES_FLOAT)},
    {UNARY(OP_ASIN, "Asin", 7, DTYPES_FLOAT)},
    {UNARY(OP_ACOS, "Acos", 7, DTYPES_FLOAT)},
    {UNARY(OP_ATAN, "Atan", 7, DTYPES_FLOAT)},
    {UNARY(OP_SINH, "Sinh", 9, DTYPES_FLOAT)},
    {UNARY(OP_COSH, "Cosh", 9, DTYPES_FLOAT)},
    {UNARY(OP_TANH, "Tanh", 1, DTYPES_FLOAT)},
    {UNARY(OP_ASINH, "Asinh", 9, DTYPES_FLOAT)},
    {UNARY(OP_ACOSH, "Acosh", 9, DTYPES_FLOAT)},
    {UNARY(OP_ATANH, "Atanh", 9, DTYPES_FLOAT)},
    {UNARY(OP_ERF, "Erf", 9, DTYPES_FLOAT)},
    {UNARY(OP_SIGMOID, "Sigmoid", 1, DTYPES_FLOAT)},
    {ELEMENTWISE(OP_IS_NAN, "IsNaN", 9, 0, infer_bool),
     OPERANDS({"x", .dtypes = DTYPES_FLOAT | DTYPES_FLOAT8})},
    {UNARY(OP_NOT, "Not", 1, DTYPES(BOOL))},
    {UNARY(OP_BITWISE_NOT, "BitwiseNot", 18, DTYPES_INTEGER)},
    {BINARY(OP_ADD, "Add", 1, OP_COMMUTATIVE, DTYPES_NUMBER)},
    {BINARY(OP_SUB, "Sub", 1, 0, DTYPES_NUMBER)},
    {BINARY(OP_MUL, "Mul", 1, OP_COMMUTATIVE, DTYPES_NUMBER)},
    {BINARY(OP_DIV, "Div", 1, 0, DTYPES_NUMBER)},
    {ELEMENTWISE(OP_POW, "Pow", 1, 0, infer_pow),
     OPERANDS({"x", .dtypes = DTYPES_FLOAT | DTYPES_INDEX}, {"y", .dtypes = DTYPES_NUMBER})},
    {ELEMENTWISE(OP_MOD, "Mod", 10, 0, infer_mod), PAIR(DTYPES_NUMBER),
     PARAMS(FLAG_PARAM("fmod", 0))},
    {BINARY(OP_ATAN2, "Atan2", 0, 0, DTYPES_FLOAT), GRAPHCORE},
    {VARIADIC(OP_MAX, "Max")},
    {VARIADIC(OP_MIN, "Min")},
    {BINARY(OP_AND, "And", 1, OP_COMMUTATIVE, DTYPES(BOOL))},
    {BINARY(OP_OR, "Or", 1, OP_COMMUTATIVE, DTYPES(BOOL))},
    {BINARY(OP_XOR, "Xor", 1, OP_COMMUTATIVE, DTYPES(BOOL))},
    {BINARY(OP_BITWISE_AND, "BitwiseAnd", 18, OP_COMMUTATIVE, DTYPES_INTEGER)},
    {BINARY(OP_BITWISE_OR, "BitwiseOr", 18, OP_COMMUTATIVE, DTYPES_INTEGER)},
    {BINARY(OP_BITWISE_XOR, "BitwiseXor", 18, OP_COMMUTATIVE, DTYPES_INTEGER)},
    {ELEMENTWISE(OP_BIT_SHIFT, "BitShift", 11, 0, infer_bit_shift), PAIR(DTYPES_UNSIGNED),
     PARAMS({"direction", PARAM_STRING, ROLE_CHOICE, .required = true, .choices = DIRECTIONS})},
    {COMPARISON(OP_EQUAL, "Equal", 1, OP_COMMUTATIVE, DTYPES_NUMBER | DTYPES(BOOL))},
    {COMPARISON(OP_LESS, "Less", 1, 0, DTYPES_NUMBER)},
    {COMPARISON(OP_LESS_OR_EQUAL, "LessOrEqual", 12, 0, DTYPES_NUMBER)},
    {COMPARISON(OP_GREATER, "Greater", 1, 0, DTYPES_NUMBER)},
    {COMPARISON(OP_GREATER_OR_EQUAL, "GreaterOrEqual", 12, 0, DTYPES_NUMBER)},
    {ELEMENTWISE(OP_WHERE, "Where", 9, 0, infer_where),
     OPERANDS({"condition", .dtypes = DTYPES(BOOL)}, {"a", DTYPES_NUMBER | DTYPES(BOOL), .tie = 1},
              {"b", DTYPES_NUMBER | DTYPES(BOOL), .tie = 1})},
    {ELEMENTWISE(OP_CAST, "Cast", 1, 0, infer_cast), OPERANDS({"x", .dtypes = DTYPES_ALL}),
     PARAMS({"to", PARAM_DTYPE, .required = true}, FLAG_PARAM("saturate", 1))},
    {ELEMENTWISE(OP_CHANGE_PRECISION, "ChangePrecision", 0, OP_INTERNAL, infer_change_precision),
     OPERANDS({"x", .dtypes = DTYPES_FLOAT}), PARAMS({"to", PARAM_DTYPE, .required = true})},
};

const OpFamily elementwise_family = {OPS, COUNT_OF(OPS)};
