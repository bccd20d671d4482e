// RandomUniform and RandomNormal, and Dropout, which expands to the first while training.
#include "ops/views/shared.h"

#include "base/random.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/kernel.h"
#include "ops/sizes/extent.h"

static Status infer_random(Builder *builder, Node *node) {
    DType dtype = node->params[RANDOM_DTYPE].dtype;
    if (!dtype_in(dtype, DTYPES_FLOAT))
        return fail(builder->error, STATUS_INVALID, "dtype cannot be %s", dtype_name(dtype));
    const Dim *dims;
    int rank = param_dims(builder, node->params[RANDOM_SHAPE], &dims);
    TRY(check_sizes(builder, rank, dims));
    node->outputs[0]->type = type_unranked(dtype);
    return infer_shape(builder, node->outputs[0], rank, dims);
}

void random_fill(const Node *node, uint64_t draw, int64_t position, Tensor *result) {
    const Attr *params = node->params;
    double first = params[RANDOM_LOW_OR_MEAN].real, second = params[RANDOM_HIGH_OR_SCALE].real;
    Random random = {attr_hash(draw, params[RANDOM_SEED])};
    random_skip(&random, (uint64_t)position * (node->op->id == OP_RANDOM_NORMAL ? 2 : 1));
    for (int64_t i = 0; i < result->count; i++) {
        if (node->op->id == OP_RANDOM_NORMAL) {
            tensor_set_float(result, i, first + second * random_normal(&random));
            continue;
        }
        tensor_set_float(result, i, first + (second - first) * random_uniform(&random));
        if (tensor_float(result, i) == second) // Rounding must not reach the open end.
            tensor_set_float(result, i, first);
    }
}

static Status eval_random(Kernel *kernel) {
    Tensor *result;
    TRY(kernel_result(kernel, 0, &result));
    random_fill(kernel->node, stream_next_seed(&kernel->runtime->stream), 0, result);
    return STATUS_OK;
}

static Status infer_dropout(Builder *builder, Node *node) {
    Attr ratio = node->params[DROPOUT_RATIO], training = node->params[DROPOUT_TRAINING_MODE];
    if (node->output_count > 2)
        return fail(builder->error, STATUS_INVALID, "it has at most 2 outputs");
    if (training.kind == ATTR_INT && training.integer && ratio.kind == ATTR_FLOAT &&
        !(ratio.real >= 0 && ratio.real < 1))
        return fail(builder->error, STATUS_INVALID, "ratio must be at least 0 and below 1");
    for (int i = 0; i < node->output_count; i++)
        node->outputs[i]->type = node->inputs[0]->type;
    if (node->output_count == 2)
        node->outputs[1]->type.dtype = DTYPE_BOOL;
    return STATUS_OK;
}

static Value *build_kept(Builder *builder, const Node *node, double ratio) {
    Type x = node->inputs[0]->type;
    if (ratio == 0)
        return build_expand(builder, build_number(builder, DTYPE_BOOL, 1), x.rank, x.dims);
    Attr params[] = {[RANDOM_SHAPE] = build_dims_attr(builder, x.rank, x.dims),
                     [RANDOM_SEED] = node->params[DROPOUT_SEED]};
    Value *draw = build_op(builder, OP_RANDOM_UNIFORM, 0, NULL, COUNT_OF(params), params);
    return build_binary(builder, OP_GREATER_OR_EQUAL, draw,
                        build_number(builder, DTYPE_FLOAT32, ratio));
}

static Status expand_dropout(Builder *builder, const Node *node, ValueList *results) {
    Attr given = node->params[DROPOUT_RATIO], training = node->params[DROPOUT_TRAINING_MODE];
    Value *x = node->inputs[0];
    if (x->type.rank == RANK_UNKNOWN || training.kind == ATTR_INPUT ||
        (training.integer && given.kind == ATTR_INPUT))
        return fail(builder->error, STATUS_UNDECIDED, "the rank, ratio or mode is not known yet");
    double ratio = training.integer ? given.real : 0;
    Value *kept = build_kept(builder, node, ratio), *y = x, *wide = build_widened(builder, x);
    if (ratio != 0 && wide) {
        Value *share = build_number(builder, wide->type.dtype, 1 - ratio);
        Value *scaled = build_binary(builder, OP_DIV, wide, share);
        y = build_where(builder, kept, build_narrowed(builder, scaled, x->type.dtype),
                        build_number(builder, x->type.dtype, 0));
    }
    if (!y || !kept)
        return builder->status;
    *results = (ValueList){COPY_ARRAY(builder->arena, Value *, ((Value *[]){y, kept}), 2), 2};
    return STATUS_OK;
}

#define RANDOM_PARAMS(first, second)                                                               \
    PARAMS({"shape", PARAM_INTS, ROLE_SHAPE, .required = true},                                    \
           {"dtype", PARAM_DTYPE, .fallback = {.kind = ATTR_DTYPE, .dtype = DTYPE_FLOAT32}},       \
           {"seed", PARAM_FLOAT, .role = ROLE_ANY},                                                \
           {first, PARAM_FLOAT, .fallback = FLOAT_ATTR(0)},                                        \
           {second, PARAM_FLOAT, .fallback = FLOAT_ATTR(1)})

static const Op random_ops[] = {
    {.id = OP_RANDOM_UNIFORM,
     .name = "RandomUniform",
     .since = 1,
     .flags = OP_RANDOM,
     RANDOM_PARAMS("low", "high"),
     .infer = infer_random,
     .eval = eval_random},
    {.id = OP_RANDOM_NORMAL,
     .name = "RandomNormal",
     .since = 1,
     .flags = OP_RANDOM,
     RANDOM_PARAMS("mean", "scale"),
     .infer = infer_random,
     .eval = eval_random},
    {.id = OP_DROPOUT,
     .name = "Dropout",
     .since = 1,
     .flags = OP_RANDOM,
     OPERANDS({.name = "data", .dtypes = DTYPES_FLOAT}),
     PARAMS({"ratio", PARAM_FLOAT, ROLE_ANY, FLOAT_ATTR(0.5), .is_input = true},
            {"training_mode", PARAM_INT, ROLE_FLAG, INT_ATTR(0), .is_input = true},
            {"seed", PARAM_INT, .role = ROLE_ANY}),
     .infer = infer_dropout,
     .expand = expand_dropout},
};

const OpFamily random_family = {random_ops, COUNT_OF(random_ops)};
