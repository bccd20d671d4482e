// Random graphs: their gradients, after autodiff and the whole library, against central differences
// in float64.
#include <math.h>

#include "base/random.h"
#include "eval/eval.h"
#include "passes/autodiff.h"
#include "passes/fixed_point.h"
#include "tests/support/formula.h"
#include "tests/support/model_text.h"
#include "tests/support/unit.h"

enum { GRAPHS = 500, STEPS = 5, BATCH = 2, INPUTS = 5 };

// Each step makes @, a double[n,4,4], from two such tensors, $ and &, and from the other inputs. It
// may name its own tensors @1, @2 and so on. All are smooth but for kinks that are not hit.
static const char *const STEP_TEXTS[] = {
    "@ = Add($, &)",
    "@ = Sub(row, $)",
    "@ = Mul($, column)",
    "@ = Mul($, $)",
    "@1 = Cosh(&) @ = Div($, @1)",
    "@1 = Sigmoid(row) @2 = Tanh($) @ = Pow(@1, @2)",
    "@1 = Softsign($) @2 = Exp(@1) @3 = Sqrt(@2) @4 = Log(@3) @ = Neg(@4)",
    "@1 = Sin($) @2 = Cos(&) @3 = Abs(@2) @ = Mean(@1, @3, row)",
    "@1 = Softplus($) @2 = Add(@1, one) @ = Reciprocal(@2)",
    "@1 = Relu($) @2 = LeakyRelu<alpha = 0.25>(&) @ = Sum(@1, @2, column)",
    "@1 = Elu($) @2 = Erf(&) @ = Max(@1, @2)",
    "@ = Clip($, minus_one, one)",
    "@1 = Greater($, tenth) @2 = Log($) @3 = Mul(@2, &) @ = Where(@1, @3, row)",
    "@ = Softmax<axis = 1>($)",
    "@ = LogSoftmax($)",
    "@ = MatMul($, &)",
    "@ = MatMul($, matrix)",
    "@1 = MatMul(row, $) @2 = Reshape(@1, as_column) @ = Add(&, @2)",
    "@ = Transpose<perm = [0, 2, 1]>($)",
    "@1 = Flatten($) @2 = Tanh(@1) @ = Reshape(@2, as_whole)",
    "@1 = ReduceMean<axes = [1]>($) @ = Sub(&, @1)",
    "@1 = ReduceSumSquare<axes = [0, 1], keepdims = 0>($) @2 = Atan(@1) @ = Mul(&, @2)",
    "@1 = ReduceMax<axes = [2]>($) @2 = ReduceL1<axes = [1]>(column) @ = Sum(&, @1, @2)",
    "@1, @2 = Split<axis = 2>($) @3 = Sin(@1) @ = Concat<axis = 2>(@2, @3)",
    "@ = Slice($, last, before_first, last, last)",
    "@1 = Slice($, last, before_first, first, last) @ = Mul(@1, &)",
    "@1 = Concat<axis = 0>($, &) @2 = ReduceMean<axes = [0]>(@1) @ = Add($, @2)",
    "@ = Gather<axis = 1>($, picks)",
    "@ = Conv<pads = [1, 1]>($, filters, row)",
    ("@1 = Conv<strides = [2], pads = [1, 1]>($, filters) "
     "@ = ConvTranspose<strides = [2], pads = [1, 0]>(@1, filters)"),
    "@ = MaxPool<kernel_shape = [3], pads = [1, 1]>($)",
    "@ = AveragePool<kernel_shape = [2], pads = [0, 1]>($)",
    "@ = InstanceNormalization<epsilon = 0.5>($, row, row)",
};

static const char *const INPUT_NAMES[INPUTS] = {"t0", "row", "column", "matrix", "filters"};

static void add_step(Text *text, const char *step, int index, Random *random) {
    int first = index - 1, second = random_below(random, index);
    for (const char *c = step; *c; c++) {
        if (*c == '@')
            text_format(text, c[1] >= '1' && c[1] <= '9' ? "t%d_" : "t%d", index);
        else if (*c == '$' || *c == '&')
            text_format(text, "t%d", *c == '$' ? first : second);
        else
            text_add_bytes(text, c, 1);
    }
    text_add(text, "\n");
}

static const char *random_model(Arena *arena, Random *random) {
    const char *batch = random_below(random, 2) ? "n" : "2";
    Text text = {.arena = arena};
    text_format(&text,
                "<ir_version: 8, opset_import: [\"\" : %d]>\n"
                "g (double[%s,4,4] t0, double[4] row, double[4,1] column, double[4,4] matrix,\n"
                "   double[4,4,3] filters) => (double[%s,4,4] loss)\n"
                "<double one = {1}, double minus_one = {-1}, double tenth = {0.1},\n"
                " int64[3] as_column = {0, 4, 1}, int64[3] as_whole = {-1, 4, 4},\n"
                " int64[1] first = {0}, int64[1] last = {-1}, int64[1] before_first = {-99},\n"
                " int64[4] picks = {3, 0, -1, 2}> {\n",
                random_below(random, 2) ? 13 : 17, batch, batch);
    for (int i = 1; i <= STEPS; i++)
        add_step(&text, STEP_TEXTS[random_below(random, COUNT_OF(STEP_TEXTS))], i, random);
    text_format(&text, "wave = Sin(t0) loss = Mul(t%d, wave) }", STEPS);
    return text_string(&text);
}

static Tensor *random_tensor(Arena *arena, Type type, Random *random) {
    int64_t dims[MAX_RANK];
    for (int axis = 0; axis < type.rank; axis++)
        dims[axis] = dim_known(type.dims[axis]) ? type.dims[axis].value : BATCH;
    Tensor *tensor;
    Error error;
    assert_ok(tensor_new(arena, DTYPE_FLOAT64, type.rank, dims, &tensor, &error), &error);
    for (int64_t i = 0; i < tensor->count; i++)
        tensor_set_float(tensor, i, 2 * random_uniform(random) - 1);
    return tensor;
}

static void run(Model *model, Arena *arena, Tensor *const *inputs, const Tensor **outputs) {
    Error error;
    Builder builder = builder_for(model, arena, &error);
    assert_ok(eval_graph(&builder, model->graph, (const Tensor *const *)inputs, outputs, NULL),
              &error);
}

// The loss, with one input moved along a line.
static double loss_at(Model *model, Arena *arena, Tensor *const *inputs, int moved,
                      const Tensor *line, double distance) {
    Tensor **point = COPY_ARRAY(arena, Tensor *, inputs, INPUTS);
    point[moved] = tensor_copy(arena, inputs[moved]);
    for (int64_t i = 0; i < line->count; i++)
        ((double *)point[moved]->data)[i] += distance * tensor_float(line, i);
    const Tensor *loss;
    run(model, arena, point, &loss);
    double sum = 0;
    for (int64_t i = 0; i < loss->count; i++)
        sum += tensor_float(loss, i);
    return sum;
}

static Model *training_model(const Library *library, const Matcher *matcher, const char *text,
                             Arena *arena) {
    Model *model = model_from_text(library->ops, text, NULL);
    Error error;
    Journal journal = {.arena = arena};
    Training training = {"loss", INPUT_NAMES, INPUTS, .for_file = true, .journal = &journal};
    DriverOptions options = {.matcher = matcher, .simplify = true, .for_file = true};
    if (autodiff_model(model, &training, NULL, &error) != STATUS_OK ||
        driver_run(model, &options, &journal, &error) != DRIVER_DONE)
        fail_msg("%s\n%s", text, error.message);
    // What is run is what a file would hold, which must be standard ONNX.
    const char *written = model_to_text(arena, model);
    onnx_close(model);
    if (strstr(written, "ai.graphcore"))
        fail_msg("%s\nis written with %.200s", text, strstr(strchr(written, '{'), "ai.graphcore"));
    return model_from_text(library->ops, written, NULL);
}

static void check_graph(const Library *library, const Matcher *matcher, Random *random) {
    const double step = 1e-6, tolerance = 1e-5;
    Arena arena = {0};
    const char *text = random_model(&arena, random);
    Model *forward = model_from_text(library->ops, text, NULL);
    Model *training = training_model(library, matcher, text, &arena);
    Tensor *inputs[INPUTS];
    for (int i = 0; i < INPUTS; i++)
        inputs[i] = random_tensor(&arena, forward->graph->inputs.items[i]->type, random);
    const Tensor *outputs[1 + INPUTS];
    run(training, &arena, inputs, outputs);
    for (int i = 0; i < INPUTS; i++) {
        const Tensor *line = random_tensor(&arena, forward->graph->inputs.items[i]->type, random);
        require(tensor_same_shape(outputs[1 + i], line));
        double predicted = 0;
        for (int64_t e = 0; e < line->count; e++)
            predicted += tensor_float(outputs[1 + i], e) * tensor_float(line, e);
        double measured = (loss_at(forward, &arena, inputs, i, line, step) -
                           loss_at(forward, &arena, inputs, i, line, -step)) /
                          (2 * step);
        if (!(fabs(predicted - measured) <= tolerance * (1 + fabs(measured))))
            fail_msg("%s\nThe slope for %s is %g, but differences give %g", text, INPUT_NAMES[i],
                     predicted, measured);
    }
    onnx_close(forward);
    onnx_close(training);
    arena_free(&arena);
}

TEST(gradients_of_random_graphs_agree_with_central_differences) {
    Formulas *formulas = *state;
    const Library *library = formulas->library;
    RuleVec rules = {0};
    for (int i = 0; i < library->rules.count; i++) {
        const Rule *rule = library->rules.items[i];
        if (rule->kind == RULE_REWRITE && !rule->off && !rule->lower)
            PUSH(&formulas->arena, rules, rule);
    }
    const Matcher *matcher = matcher_new(&formulas->arena, rules.items, rules.count);
    Random random = {1};
    for (int i = 0; i < GRAPHS; i++)
        check_graph(library, matcher, &random);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_of_random_graphs_agree_with_central_differences),
    };
    return cmocka_run_group_tests(tests, formulas_setup, formulas_teardown);
}
