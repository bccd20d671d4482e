// Compiles each expression as the body of an op of its own.
#include "tests/support/formula.h"

#include "eval/eval.h"
#include "tests/support/unit.h"

static const char HELPERS[] =
    "def of(items, type, sizes) { => Reshape(tensor(items, type), shape=sizes, allowzero=1) }\n"
    "def f32(items, sizes) { => of(items, float32, sizes) }\n"
    "def f64(items, sizes) { => of(items, float64, sizes) }\n"
    "def counting(sizes) { => f32(range(1, product(sizes) + 1), sizes) }\n";

int formulas_setup(void **state) {
    Arena arena = {0};
    Formulas *formulas = NEW(&arena, Formulas);
    formulas->arena = arena;
    formulas->library = library_shipped(&formulas->arena);
    formulas->dims = dim_table(&formulas->arena);
    formulas->builder = (Builder){.arena = &formulas->arena,
                                  .ops = formulas->library->ops,
                                  .dims = &formulas->dims,
                                  .error = &formulas->error};
    *state = formulas;
    return 0;
}

int formulas_teardown(void **state) {
    Arena arena = ((Formulas *)*state)->arena;
    arena_free(&arena);
    return 0;
}

const Op *formula_compile(Formulas *formulas, const char *operands, const char *expression) {
    Arena *arena = &formulas->arena;
    const char *name = arena_format(arena, "Case%d", formulas->compiled++);
    const char *text =
        arena_format(arena, "%sop %s(%s) {\n=> %s\n}\n", HELPERS, name, operands, expression);
    Source *source = NEW(arena, Source);
    *source = (Source){"case.rules", text, strlen(text)};
    require(library_compile(formulas->library, source, 1, &(Diagnostics){.stream = stderr}, NULL));
    return op_named(formulas->library->ops, name);
}

Status formula_build(Formulas *formulas, const char *expression, Type x, Node **node) {
    Value *operand = build_placeholder(&formulas->builder, x);
    Call call = {formula_compile(formulas, "x", expression), &operand, .operand_count = 1};
    return build_node(&formulas->builder, call, node);
}

static void add_rounded(Text *text, const Tensor *tensor) {
    text_add(text, dtype_name(tensor->dtype));
    text_add_shape(text, tensor->rank, tensor->dims);
    text_add(text, " {");
    for (int64_t i = 0; i < tensor->count; i++) {
        double value = tensor_float(tensor, i);
        text_add(text, i ? ", " : "");
        text_format(text, value != value ? "nan" : "%.5g", value + 0.0);
    }
    text_add(text, "}");
}

static const char *outcome_of(Formulas *formulas, const char *expression, bool rounded) {
    enum { MAX_RESULTS = 8, MAX_SHOWN = 100 };
    const Tensor *x = tensor_scalar_float(&formulas->arena, DTYPE_FLOAT32, 0),
                 *results[MAX_RESULTS];
    Node *node;
    if (formula_build(formulas, expression, type_of_tensor(&formulas->arena, x), &node) !=
            STATUS_OK ||
        eval_node(&formulas->builder, node, &x, results) != STATUS_OK)
        return arena_format(&formulas->arena, "!%s", formulas->error.message);
    Text text = {.arena = &formulas->arena};
    text_add(&text, rounded ? "~" : "");
    for (int i = 0; i < node->output_count; i++) {
        text_add(&text, i ? "; " : "");
        if (rounded)
            add_rounded(&text, results[i]);
        else
            text_add_tensor(&text, results[i], MAX_SHOWN);
        if (!type_same(node->outputs[i]->type, type_of_tensor(&formulas->arena, results[i])))
            text_add(&text, " but of another inferred type");
    }
    return text_string(&text);
}

void formulas_check(Formulas *formulas, const FormulaCase *cases, int count) {
    int failures = 0;
    for (int i = 0; i < count; i++) {
        const char *expected = cases[i].expected;
        const char *outcome = outcome_of(formulas, cases[i].expression, expected[0] == '~');
        if (expected[0] == '!' ? outcome[0] == '!' && strstr(outcome, expected + 1)
                               : string_equal(outcome, expected))
            continue;
        print_error("%s\n    gives    %s\n    expected %s\n", cases[i].expression, outcome,
                    expected);
        failures++;
    }
    assert_int_equal(failures, 0);
}
