// The evaluator's handling of memory and of inputs.
#include "eval/eval.h"
#include "language/library.h"
#include "tests/support/model_text.h"
#include "tests/support/unit.h"

enum { SIZE = 1024 };

static void note_place(void *places, __attribute__((unused)) const Value *value,
                       const Tensor *tensor) {
    pointer_set_add(places, tensor->data);
}

static Tensor *ones(Arena *arena, int64_t count) {
    Tensor *tensor;
    Error error;
    assert_ok(tensor_new(arena, DTYPE_FLOAT32, 1, &count, &tensor, &error), &error);
    for (int64_t i = 0; i < count; i++)
        tensor_set_float(tensor, i, 1);
    return tensor;
}

// Runs a graph of one input and one output, and counts the places where its values lay.
static Status run(Arena *arena, const char *text, const Tensor *input, double *last, size_t *places,
                  Error *error) {
    Model *model = model_from_text(library_shipped(arena)->ops, text, NULL);
    Builder builder = builder_for(model, arena, error);
    Table seen = {.arena = arena};
    const Tensor *output;
    Status status = eval_graph(
        &builder, model->graph, &input, &output,
        &(EvalOptions){.observer = &(EvalObserver){.computed = note_place, .context = &seen}});
    *last = status == STATUS_OK ? tensor_float(output, output->count - 1) : 0;
    *places = seen.count;
    onnx_close(model);
    return status;
}

TEST(a_chain_reuses_its_memory_but_not_what_a_view_still_reads) {
    enum { LINKS = 100 };
    Arena arena = {0};
    Text text = {.arena = &arena};
    text_add(&text,
             "g (float[1024] x) => (float[] y) { t0 = Add(x, x) view = Flatten<axis = 0>(t0)");
    for (int i = 0; i < LINKS; i++)
        text_format(&text, " t%d = Sum(t%d, x, x)", i + 1, i);
    text_format(&text, " y = Mul(t%d, view) }", LINKS);
    double last;
    size_t places;
    Error error;
    assert_ok(run(&arena, text_string(&text), ones(&arena, SIZE), &last, &places, &error), &error);
    require(last == 2 * (2 + 2 * LINKS));
    require(places <= 6);
    arena_free(&arena);
}

TEST(wrong_inputs_and_huge_results_are_refused) {
    Arena arena = {0};
    double last;
    size_t places;
    Error error;
    require(run(&arena, "g (float[3] x) => (float[] y) { y = Neg(x) }", ones(&arena, 2), &last,
                &places, &error) == STATUS_INVALID);
    assert_contains(error.message, "input 'x' is float32[2], but the model needs float32[3]");
    require(run(&arena, "g (float[n] x) => (float[] y) { c = Flatten(x) [outer] y = Mul(x, c) }",
                ones(&arena, 100000), &last, &places, &error) == STATUS_UNSUPPORTED);
    assert_contains(error.message, "node 'outer' (Mul)");
    assert_contains(error.message, "above the limit");
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_chain_reuses_its_memory_but_not_what_a_view_still_reads),
        cmocka_unit_test(wrong_inputs_and_huge_results_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
