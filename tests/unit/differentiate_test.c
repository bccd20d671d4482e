// The differentiator against central differences in float64, and at corners.
#include <math.h>

#include "base/random.h"
#include "eval/eval.h"
#include "tests/support/formula.h"
#include "tests/support/unit.h"

// Functions of x, a float64[2,4,5] in (0.1, 0.9). Weights are cut from x too, so that every operand
// has a gradient.
#define PART(shape)                                                                                \
    "Reshape(Slice(Reshape(x, shape=[-1]), starts=[1], ends=[1 + product(" shape                   \
    ")]), shape=" shape ")"
#define IMAGE "Reshape(x, shape=[1, 2, 4, -1])"
// clang-format off
static const char *const FUNCTIONS[] = {
    "-Abs(x - 0.5) + Sqrt(x) * Exp(x) / Log(x) + Floor(x * 3) + Sign(x) + Ceil(x) * Round(x)",
    "Expm1(x) * Log1p(x) + Sin(x) * Cos(x) + Tan(x) + Erf(x) + Sigmoid(x) + Tanh(x)",
    "Asin(x) * Acos(x) + Atan(x) + Sinh(x) * Cosh(x) + Asinh(x) + Acosh(x + 1) + Atanh(x)",
    "Pow(x, " PART("[4, 1]") ") + Pow(x, tensor(3, int32)) + Atan2(x, " PART("[2, 1, 1]") ")",
    "Mod(x * 7, " PART("[1]") " + 1, fmod=1) - " PART("[]"),
    "Max(x, x, 0.5) + Min(x, 1 - " PART("[4, 1]") ") + Where(Less(x, 0.5), x * x, " PART("[1]") ")",
    "Clip(x, " PART("[]") " * 0.3, 1 - " PART("[]") " * 0.3)",
    "Transpose(Reverse(x, dimensions=[0, 2]), perm=[1, 2, 0])",
    "Slice(x, starts=[-1, 1], ends=[-9, 9], axes=[2, 1], steps=[-3, 2])",
    "Slice(x, starts=[9, 0], ends=[0, 1], axes=[0, 2], steps=[-1, 7])",
    "Slice(x, starts=ArgMax(Reshape(Floor(x), shape=[-1])) + 1, ends=[3], axes=[1])",
    "Expand(" PART("[4, 1]") ", shape=[2, 1, 3])",
    "Pad(x, [0, 1, -2, 1, -1, 2], " PART("[]") ")",
    "Pad(x, pads=[0, 2, 1, 0, 0, 3], mode=\"reflect\") + Pad(x, pads=[0, 2, 1, 0, 0, 3], mode=\"edge\")",
    "Concat(x, x * x, Split(x, split=[1, 3], axis=1)[1], Tile(x, repeats=[1, 2, 1]), axis=1)",
    "Gather(x, of([0, -1, 0, 2], int32, [2, 2]), axis=1)",
    "Gather(x, tensor(1, int64))",
    "GatherElements(x, of([1, 1, -1, 0], int64, [1, 2, 2]), axis=2)",
    "GatherND(x, of([1, 2, 1, 2], int64, [2, 2])) + GatherND(x, of([3, 0], int64, [2, 1]), batch_dims=1)",
    "ScatterElements(x, of([3, 0], int64, [1, 1, 2]), " PART("[1, 1, 2]") ", axis=1)",
    "ScatterND(x, of([1, 2, 1, 2], int64, [2, 2]), " PART("[2, 5]") ", reduction=\"add\")",
    "ReduceSum(x, axes=[2], keepdims=0) * ReduceProd(x, axes=[2], keepdims=0)",
    "ReduceMax(x, axes=[0, 2]) + ReduceMin(Expand(x, shape=[2, 1, 1, 1]))",
    "TopK(x, k=2, axis=1)[0]",
    "CumSum(x, axis=1) + CumSum(x, axis=2, exclusive=1, reverse=1)",
    "MatMul(x, " PART("[5, 3]") ") + MatMul(" PART("[3, 1, 4, 2]") ", " PART("[2, 2, 3]") ")",
    "MatMul(x, " PART("[5]") ") + MatMul(" PART("[3]") ", " PART("[2, 3, 4]") ") + MatMul(" PART("[2]") ", " PART("[2]") ")",
    "Conv(x, " PART("[6, 2, 2]") ", " PART("[6]") ", group=2, strides=[2], pads=[1, 3], dilations=[3])",
    "Conv(" IMAGE ", " PART("[3, 2, 2, 3]") ", strides=[3, 1], pads=[0, 1, 0, 0])",
    "ConvTranspose(x, " PART("[4, 3, 2]") ", " PART("[6]") ", group=2, strides=[2], pads=[1, 2], dilations=[3], output_padding=[2])",
    "MaxPool(" IMAGE ", kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0], ceil_mode=1, storage_order=1)",
    "AveragePool(" IMAGE ", kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0], ceil_mode=1, count_include_pad=1)",
    "AveragePool(x, kernel_shape=[2], strides=[3], pads=[1, 0], dilations=[2])",
    "Softmax(x, axis=1) * LogSoftmax(x) + ReduceLogSumExp(x, axes=[1]) + ReduceL2(x, axes=[0])",
    "Softplus(x - 0.5) + Gelu(x) + Mish(x) + Selu(x - 0.5) + HardSwish(x) + Softsign(x - 0.5)",
    "GroupNormalization(x, " PART("[4]") ", " PART("[4]") ", num_groups=2, stash_type=11) + LRN(x, size=3, alpha=0.5)",
    "BatchNormalization(x, *[" PART("[4]") "] * 4) + BatchNormalization(x, *[" PART("[4]") "] * 4, training_mode=1)",
    "Attention(x, x * x, x, q_num_heads=1, kv_num_heads=1, is_causal=1)",
};

static const FormulaCase CORNERS[] = {
    {"grad(Pow(x, 0), x, x + 1)", "float32[] {0}"},
    {"grad(Pow(x, 1), x, x + 1)", "float32[] {1}"},
    {"grad(Softplus(x), x, x + 1)", "float32[] {0.5}"},
    {"grad(Elu(x), x, x + 1)", "float32[] {1}"},
    {"grad(Max(x, x), x, x + 1)", "float32[] {1}"},
    {"grad(Relu(x) - Relu(-x), x, x + 1)", "float32[] {1}"},
    {"grad(ReduceProd(x + f32([0, 2, 3], [3]), keepdims=0), x, x + 1)", "float32[] {6}"},
    {"grad(ReduceProd(x + f32([0, 0, 3], [3]), keepdims=0), x, x + 1)", "float32[] {0}"},
    {"grad(Where(Less(x, 1), x * 3, x * Log(x)), x, x + 1)", "float32[] {3}"},
    {"grad(Where(Less(x, 1), x, ReduceSum(Sqrt(x - counting([2])), keepdims=0)), x, x + 1)", "float32[] {1}"},
    {"grad(Elu(x + 100), x, x + 1)", "float32[] {1}"},
    {"grad(Detach(x) + Cast(Less(x, 1), to=float32), x, x + 1)", "float32[] {0}"},
    {"grad(ScatterND(counting([1]), of([0], int64, [1]), x, reduction=\"mul\"), x, counting([1]))", "!has no gradient"},
};
// clang-format on

static const int64_t SHAPE[] = {2, 4, 5};

static Tensor *random_tensor(Formulas *formulas, Random *random, int rank, const int64_t *dims) {
    Tensor *tensor;
    assert_ok(tensor_new(&formulas->arena, DTYPE_FLOAT64, rank, dims, &tensor, &formulas->error),
              &formulas->error);
    for (int64_t i = 0; i < tensor->count; i++)
        tensor_set_float(tensor, i, 0.1 + 0.8 * random_uniform(random));
    return tensor;
}

static const Tensor *run(Formulas *formulas, const Op *op, int count,
                         const Tensor *const *operands) {
    Value *values[2];
    for (int i = 0; i < count; i++)
        values[i] = build_constant(&formulas->builder, operands[i]);
    Node *node;
    const Tensor *result;
    Call call = {op, values, .operand_count = count};
    if (build_node(&formulas->builder, call, &node) != STATUS_OK ||
        eval_node(&formulas->builder, node, operands, &result) != STATUS_OK)
        fail_msg("%s: %s", op->definition->source, formulas->error.message);
    return result;
}

static double weighted_sum(Formulas *formulas, const Op *op, const Tensor *x, const Tensor *g) {
    const Tensor *y = run(formulas, op, 1, &x);
    double sum = 0;
    for (int64_t i = 0; i < y->count; i++)
        sum += tensor_float(y, i) * tensor_float(g, i);
    return sum;
}

static void check_function(Formulas *formulas, const char *function, Random *random) {
    const double step = 1e-6, tolerance = 1e-6;
    const Op *forward = formula_compile(formulas, "x", function);
    const Op *backward = formula_compile(
        formulas, "g, x", arena_format(&formulas->arena, "grad(%s, x, g)", function));
    Tensor *x = random_tensor(formulas, random, COUNT_OF(SHAPE), SHAPE);
    const Tensor *y = run(formulas, forward, 1, (const Tensor *[]){x});
    const Tensor *g = random_tensor(formulas, random, y->rank, y->dims);
    const Tensor *gradient = run(formulas, backward, 2, (const Tensor *[]){g, x});
    require(tensor_same_shape(gradient, x));
    for (int64_t i = 0; i < x->count; i++) {
        double *element = (double *)x->data + i, kept = *element;
        *element = kept + step;
        double above = weighted_sum(formulas, forward, x, g);
        *element = kept - step;
        double slope = (above - weighted_sum(formulas, forward, x, g)) / (2 * step);
        *element = kept;
        if (!(fabs(slope - tensor_float(gradient, i)) <= tolerance * (1 + fabs(slope))))
            fail_msg("%s: element %d has the gradient %g, but differences give %g", function,
                     (int)i, tensor_float(gradient, i), slope);
    }
}

TEST(gradients_agree_with_central_differences) {
    Random random = {1};
    for (int i = 0; i < COUNT_OF(FUNCTIONS); i++)
        check_function(*state, FUNCTIONS[i], &random);
}

TEST(gradients_are_right_at_corners) {
    formulas_check(*state, CORNERS, COUNT_OF(CORNERS));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_agree_with_central_differences),
        cmocka_unit_test(gradients_are_right_at_corners),
    };
    return cmocka_run_group_tests(tests, formulas_setup, formulas_teardown);
}
