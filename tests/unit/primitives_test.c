// Every primitive against its definition in rules/primitives/: its inference, its kernel, its
// derivative and its lowering, over the shapes and parameters that the checker's search draws. The
// test lists only the primitives that have no definition, so a new one is covered without a change.
#include "tests/support/unit.h"

#include <math.h>

#include "autodiff/differentiate.h"
#include "backend/run.h"
#include "base/random.h"
#include "eval/eval.h"
#include "ir/order.h"
#include "language/nest.h"
#include "search/subject.h"
#include "tests/support/compile.h"

enum { SAMPLES = 250, MAX_ELEMENTS = 200, MAX_INPUTS = 64 };

// No index says which element these read, or what they compute from it.
static bool needs_definition(const Op *op) {
    static const char *const undefined[] = {"Identity",
                                            "Detach",
                                            "Reshape",
                                            "ScatterElements",
                                            "ScatterND",
                                            "ArgMax",
                                            "ArgMin",
                                            "TopK",
                                            "Shape",
                                            "Range",
                                            "NonZero",
                                            "RandomUniform",
                                            "RandomNormal",
                                            "If",
                                            "Loop",
                                            "Scan",
                                            "SequenceEmpty",
                                            "SequenceConstruct",
                                            "SequenceAt",
                                            "SequenceInsert",
                                            "SequenceErase",
                                            "SequenceLength",
                                            "SplitToSequence",
                                            "ConcatFromSequence",
                                            "Unique",
                                            "NonMaxSuppression",
                                            "Det"};
    for (int i = 0; i < COUNT_OF(undefined); i++)
        if (string_equal(op->name, undefined[i]))
            return false;
    return !(op->flags & OP_ELEMENTWISE);
}

TEST(every_primitive_has_a_definition_a_kernel_and_a_lowering) {
    Arena arena = {0};
    const OpTable *ops = library_shipped(&arena)->ops;
    for (int code = 0; code < OP_CODE_COUNT; code++) {
        const Op *op = op_of(ops, (OpCode)code);
        if (!op)
            fail_msg("the code after that of %s has no row", op_of(ops, code - 1)->name);
        if (op->expand || (op->flags & OP_HIDDEN))
            continue;
        if (!op->eval || !op->infer)
            fail_msg("%s has no kernel", op->name);
        if (needs_definition(op) != (op_definition(ops, op) != NULL))
            fail_msg("%s has %s definition in rules/primitives/", op->name,
                     needs_definition(op) ? "no" : "an unexpected");
        if (!run_has_lowering(op))
            fail_msg("%s has no lowering", op->name);
    }
    arena_free(&arena);
}

typedef struct Trial {
    Builder *builder;
    const Node *node; // Over constants.
    Random random;
    int evaluated, differentiated, lowered;
} Trial;

static const char *describe(const Trial *trial) {
    const Node *node = trial->node;
    Text text = {.arena = trial->builder->arena};
    text_format(&text, "%s(", node->op->name);
    for (int i = 0; i < node->operand_count; i++)
        text_format(&text, "%s%s", i ? ", " : "", type_string(text.arena, node->inputs[i]->type));
    for (int i = 0; i < node->op->param_count; i++) {
        text_format(&text, ", %s=", node->op->params[i].name);
        text_add_attr(&text, node->params[i]);
    }
    text_add(&text, ")");
    return text_string(&text);
}

static void must(const Trial *trial, Status status, const char *part) {
    if (status != STATUS_OK)
        fail_msg("the %s of %s fails: %s", part, describe(trial), trial->builder->error->message);
}

// Of a draft that depends only on constants.
static const Tensor *computed(const Trial *trial, Value *value, const char *part) {
    Arena *arena = trial->builder->arena;
    NodeVec drafts = {0};
    Table known = {.arena = arena};
    draft_collect_nodes((ValueList){&value, 1}, arena, &drafts);
    for (int n = 0; n < drafts.count; n++) {
        const Node *draft = drafts.items[n];
        const Tensor **inputs = NEW_ARRAY(arena, const Tensor *, draft->input_count), *outputs[2];
        for (int i = 0; i < draft->input_count; i++)
            inputs[i] = draft->inputs[i]->constant ? draft->inputs[i]->constant
                                                   : pointer_get(&known, draft->inputs[i]);
        must(trial, eval_node(trial->builder, draft, inputs, outputs), part);
        for (int i = 0; i < draft->output_count; i++)
            *pointer_slot(&known, draft->outputs[i]) = (void *)outputs[i];
    }
    return value->constant ? value->constant : pointer_get(&known, value);
}

// A tolerance of 0 asks for the same bits.
static void compare(const Trial *trial, const char *part, const Tensor *got, const Tensor *wanted,
                    double tolerance) {
    require(got->dtype == wanted->dtype && tensor_same_shape(got, wanted));
    for (int64_t i = 0; i < wanted->count; i++) {
        double a = tensor_float(got, i), b = tensor_float(wanted, i);
        bool is_near =
            tolerance > 0 && dtype_is_float(got->dtype) && fabs(a - b) <= tolerance * (1 + fabs(b));
        if (!same_element(got, i, wanted, i) && !is_near)
            fail_msg("the %s of %s gives %g for element %d, and the definition gives %g", part,
                     describe(trial), a, (int)i, b);
    }
}

static const Tensor *data_of(const Instance *instance, const Value *leaf) {
    int i = 0;
    while (i < instance->leaf_count && instance->leaves[i].value != leaf)
        i++;
    require(i < instance->leaf_count);
    return instance->leaves[i].data;
}

// Builds the node over its leaves' data, and gives what its definition makes of that.
static Value *by_definition(Trial *trial, const Instance *instance) {
    const Node *root = instance->root;
    Value **inputs = NEW_ARRAY(trial->builder->arena, Value *, root->input_count);
    for (int i = 0; i < root->input_count; i++)
        inputs[i] = build_constant(trial->builder, data_of(instance, root->inputs[i]));
    Node *node;
    ValueList results;
    if (rebuild_node(trial->builder, root, inputs, &node) != STATUS_OK ||
        type_static_count(node->outputs[0]->type) > MAX_ELEMENTS)
        return NULL;
    trial->node = node;
    must(trial, expand_node(trial->builder, node, &results), "definition");
    if (!type_same(node->outputs[0]->type, results.items[0]->type))
        fail_msg("the inference of %s gives %s, and the definition gives %s", describe(trial),
                 type_string(trial->builder->arena, node->outputs[0]->type),
                 type_string(trial->builder->arena, results.items[0]->type));
    return results.items[0];
}

// Floats become distinct, so that no extreme is a tie, and near 1, so that no product overflows.
static void make_modest(Trial *trial, Tensor *data) {
    for (int64_t i = 0; i < data->count; i++) {
        int other = random_below(&trial->random, (int)i + 1);
        tensor_set_float(data, i, tensor_float(data, other));
        tensor_set_float(data, other, (i % 2 ? -1 : 1) * (0.75 + (double)i / 512));
    }
}

static void check_derivatives(Trial *trial, Value *defined, double tolerance) {
    Builder *builder = trial->builder;
    const Node *node = trial->node;
    Tensor *seed = tensor_copy(builder->arena, computed(trial, defined, "definition"));
    for (int64_t i = 0; i < seed->count; i++)
        if (!isfinite(tensor_float(seed, i))) // A window with no cells has no slope.
            return;
    make_modest(trial, seed);
    for (int i = 0; i < node->operand_count && dtype_is_float(node->inputs[i]->type.dtype); i++) {
        Value *x = node->inputs[i], *g = build_constant(builder, seed), *got, *wanted;
        must(trial, differentiate(builder, node->outputs[0], x, g, &got), "derivative");
        must(trial, differentiate(builder, defined, x, g, &wanted), "definition");
        compare(trial, "derivative", computed(trial, got, "derivative"),
                computed(trial, wanted, "definition"), tolerance);
        trial->differentiated++;
    }
}

static void check_lowering(Trial *trial, const Instance *instance, const Tensor *wanted,
                           double tolerance) {
    const Graph *graph = instance->model->graph;
    const Tensor *inputs[MAX_INPUTS], *outputs[MAX_INPUTS];
    for (int i = 0; i < graph->inputs.count; i++)
        inputs[i] = data_of(instance, graph->inputs.items[i]);
    RunOptions options = {.target = target_named("c600")};
    if (!dtype_in(wanted->dtype, options.target->dtypes))
        return;
    must(trial, run_graph(trial->builder, graph, inputs, &options, outputs, &(RunReport){0}),
         "lowering");
    compare(trial, "lowering", outputs[0], wanted, tolerance);
    trial->lowered++;
}

static bool check_instance(void *context, const Instance *instance) {
    Trial *trial = context;
    trial->builder = instance->builder;
    for (int i = 0; i < instance->leaf_count; i++)
        if (instance->leaves[i].data->count > MAX_ELEMENTS || instance->leaf_count > MAX_INPUTS)
            return true;
    // The search's own data has NaNs, infinities, both zeros, and now and then a bad index.
    Value *defined = by_definition(trial, instance);
    const Tensor *result;
    if (!defined || eval_constant(trial->builder, trial->node->outputs[0], &result) != STATUS_OK)
        return true;
    Nest nest;
    must(trial, nest_of_primitive(trial->builder, trial->node, &nest), "definition");
    if (!nest_computes_floats(&nest))
        compare(trial, "kernel", result, computed(trial, defined, "definition"), 0);
    trial->evaluated++;

    for (int i = 0; i < instance->root->operand_count; i++)
        if (dtype_is_float(instance->root->inputs[i]->type.dtype))
            make_modest(trial, (Tensor *)data_of(instance, instance->root->inputs[i]));
    defined = by_definition(trial, instance);
    require(defined);
    DType dtype = result->dtype;
    double tolerance = dtype == DTYPE_FLOAT64 ? 1e-12 : dtype == DTYPE_FLOAT32 ? 2e-5 : 0.1;
    const Tensor *wanted = computed(trial, defined, "definition");
    compare(trial, "kernel", computed(trial, trial->node->outputs[0], "kernel"), wanted, tolerance);
    if (dtype == DTYPE_FLOAT32 || dtype == DTYPE_FLOAT64)
        check_derivatives(trial, defined, tolerance);
    check_lowering(trial, instance, wanted, tolerance);
    return true;
}

TEST(every_primitive_agrees_with_its_definition) {
    Arena arena = {0};
    Library *library = library_shipped(&arena);
    for (int code = 0; code < OP_CODE_COUNT; code++) {
        const Rule *definition = library->ops->primitive_definitions[code];
        if (!definition)
            continue;
        const Rule *rule = compile_item(
            library, arena_format(&arena, "rule r { %s(*_, **_) => out }", definition->name));
        Subject *subject = subject_new(library->ops, rule, 0);
        Trial trial = {.random = {1}};
        instances_sample(subject, SAMPLES, check_instance, &trial);
        subject_free(subject);
        if (trial.evaluated < SAMPLES / 3 || trial.differentiated < SAMPLES / 10 ||
            trial.lowered < SAMPLES / 10)
            fail_msg("%s was evaluated %d times, differentiated %d times and lowered %d times",
                     definition->name, trial.evaluated, trial.differentiated, trial.lowered);
    }
    arena_free(&arena);
}

TEST(a_primitive_without_a_formula_is_differentiated_through_its_definition) {
    Arena arena = {0};
    Error error;
    DimTable dims = dim_table(&arena);
    const OpTable *ops = library_shipped(&arena)->ops;
    Builder builder = {.arena = &arena, .ops = ops, .dims = &dims, .error = &error};
    Value *x = build_cast(&builder,
                          build_constant(&builder, tensor_of_ints(&arena, 3, (int64_t[]){1, 2, 4})),
                          DTYPE_FLOAT32);
    Value *y = build_op(&builder, OP_CUM_PROD, 1, &x, 1, (Attr[]){attr_int(0)}), *gradient;
    assert_ok(differentiate(&builder, y, x, x, &gradient), &error);
    const Tensor *got =
        computed(&(Trial){.builder = &builder, .node = y->producer}, gradient, "derivative");
    assert_memory_equal(got->data, ((float[]){37, 18, 8}), 3 * sizeof(float));
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_primitive_has_a_definition_a_kernel_and_a_lowering),
        cmocka_unit_test(every_primitive_agrees_with_its_definition),
        cmocka_unit_test(a_primitive_without_a_formula_is_differentiated_through_its_definition),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
