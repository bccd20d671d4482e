// The whole library on seeded random graphs, static and dynamic: each rule is checked alone, and
// this checks them together with the driver.
#include "tests/support/unit.h"

#include <stdlib.h>

#include "base/random.h"
#include "eval/eval.h"
#include "ir/order.h"
#include "language/library.h"
#include "passes/fixed_point.h"
#include "tests/support/model_text.h"
#include "tests/support/random_view.h"

enum { GRAPHS = 5000, NODES = 14, INPUTS = 2 };

typedef struct Maker {
    Builder builder;
    Random random;
    ValueVec values;
} Maker;

static int below(Maker *maker, int limit) {
    return random_below(&maker->random, limit);
}

// Mostly a recent one, so that chains form.
static Value *some_value(Maker *maker) {
    int count = maker->values.count;
    return maker->values.items[below(maker, 3) ? count - 1 : below(maker, count)];
}

static Value *some_constant(Maker *maker, int rank, const int64_t *dims) {
    static const double numbers[] = {0, 1, -1, 0.5, 2, 3};
    Tensor *tensor;
    assert_ok(
        tensor_new(maker->builder.arena, DTYPE_FLOAT32, rank, dims, &tensor, maker->builder.error),
        maker->builder.error);
    for (int64_t i = 0; i < tensor->count; i++)
        tensor_set_float(tensor, i, numbers[below(maker, COUNT_OF(numbers))]);
    return build_constant(&maker->builder, tensor);
}

static Attr some_ints(Maker *maker, int count, int low, int high) {
    return random_ints(&maker->builder, &maker->random, count, low, high);
}

// To those of random_view it adds reshapes that keep sizes symbolic, and a Pad with zeros.
static Value *some_view(Maker *maker, Value *x) {
    Builder *builder = &maker->builder;
    int rank = x->type.rank;
    switch (below(maker, 12)) {
    case 0:
        return build_op(builder, OP_RESHAPE, 1, &x, 1,
                        (Attr[]){some_ints(maker, 1 + below(maker, 3), -1, 3)});
    case 1:
        return build_op(
            builder, OP_RESHAPE, 1, &x, 2,
            (Attr[]){attr_input(build_unary(builder, OP_SHAPE, some_value(maker))), attr_int(1)});
    case 2:
        return build_op(builder, OP_FLATTEN, 1, &x, 1,
                        (Attr[]){attr_int(below(maker, rank + 2) - 1)});
    case 3:
        return build_op(builder, OP_PAD, 1, &x, 1,
                        (Attr[]){some_ints(maker, 2 * rank, 0, below(maker, 2))});
    default:
        return random_view(builder, &maker->random, x, some_value(maker));
    }
}

// NULL if the draw makes no valid node.
static Value *some_node(Maker *maker) {
    static const OpCode unary[] = {OP_NEG, OP_ABS, OP_TANH, OP_IDENTITY},
                        binary[] = {OP_ADD, OP_SUB, OP_MUL, OP_MAX, OP_MIN};
    Builder *builder = &maker->builder;
    Value *x = some_value(maker);
    Dim last = x->type.rank > 0 ? x->type.dims[x->type.rank - 1] : dim_of(1);
    int64_t dims[] = {dim_known(last) ? last.value : 1, 1 + below(maker, 3)};
    switch (below(maker, 10)) {
    case 0:
        return build_unary(builder, unary[below(maker, COUNT_OF(unary))], x);
    case 1:
        return build_binary(builder, binary[below(maker, COUNT_OF(binary))], x, some_value(maker));
    case 2:
    case 3:
        return build_binary(builder, binary[below(maker, COUNT_OF(binary))], x,
                            some_constant(maker, below(maker, 2), dims));
    case 4:
        return build_binary(builder, OP_MATMUL, x, some_constant(maker, 2, dims));
    case 5:
        return build_op(builder, OP_REDUCE_SUM, 1, &x, 2,
                        (Attr[]){some_ints(maker, 1, -1, 2), attr_int(below(maker, 2))});
    default:
        return some_view(maker, x);
    }
}

static Model *random_model(const OpTable *ops, Arena *arena, int seed) {
    Model *model = model_new(ops, 18);
    Error error;
    Maker maker = {builder_for(model, arena, &error), {(uint64_t)seed}, {0}};
    Dim dims[] = {seed % 2 ? dim_named(&model->dims, "batch") : dim_of(2), dim_of(3), dim_of(2)};
    for (int i = 0; i < INPUTS; i++)
        PUSH(arena, maker.values,
             graph_add_input(model->graph, i ? "b" : "a",
                             type_new(&model->arena, DTYPE_FLOAT32, 3 - i, dims)));
    while (maker.values.count < INPUTS + NODES) {
        Value *value = some_node(&maker);
        if (!value || value->type.rank > 5 || value->type.rank == RANK_UNKNOWN)
            continue;
        graph_adopt(model->graph, arena, (ValueList){&value, 1}, NULL, NULL);
        PUSH(arena, maker.values, value);
    }
    Value *outputs[] = {maker.values.items[maker.values.count - 1],
                        maker.values.items[INPUTS + below(&maker, NODES)]};
    Port ports[] = {{.name = "y", .declared = outputs[0]->type},
                    {.name = "z", .declared = outputs[1]->type}};
    graph_set_outputs(model->graph, 2, outputs, ports);
    return model;
}

static Status run(Model *model, Arena *arena, int64_t batch, const Tensor **outputs, Error *error) {
    Builder builder = builder_for(model, arena, error);
    Random random = {7};
    const Tensor *inputs[INPUTS];
    for (int i = 0; i < INPUTS; i++) {
        Tensor *input;
        TRY(tensor_new(arena, DTYPE_FLOAT32, 3 - i, (int64_t[]){batch, 3, 2}, &input, error));
        for (int64_t e = 0; e < input->count; e++)
            tensor_set_float(input, e, random_normal(&random));
        inputs[i] = input;
    }
    return eval_graph(&builder, model->graph, inputs, outputs, NULL);
}

static bool gives(Model *model, Arena *arena, int64_t batch, const Tensor *const *wanted) {
    Error error;
    const Tensor *got[2];
    bool same = run(model, arena, batch, got, &error) == STATUS_OK;
    for (int i = 0; same && i < 2; i++) {
        same = tensor_same_shape(wanted[i], got[i]);
        for (int64_t e = 0; same && e < wanted[i]->count; e++)
            same = fabs(tensor_float(wanted[i], e) - tensor_float(got[i], e)) <=
                   1e-3 * (1 + fabs(tensor_float(wanted[i], e)));
    }
    return same;
}

static int64_t rewrite(Model *model, const Matcher *matcher, Arena *arena, int seed) {
    Error error;
    Diagnostics diagnostics = {.stream = stderr};
    Journal journal = {.arena = arena};
    DriverOptions options = {
        .matcher = matcher, .simplify = true, .for_file = true, .diagnostics = &diagnostics};
    if (driver_run(model, &options, &journal, &error) != DRIVER_DONE || diagnostics.warnings)
        fail_msg("seed %d: %s in\n%s", seed,
                 diagnostics.warnings ? "a rule was refused" : error.message,
                 model_to_text(arena, model));
    assert_ok(model_verify(model, &error), &error);
    return journal.steps;
}

// Returns the number of firings: none for a graph that is valid at no batch size.
static int64_t try_graph(const OpTable *ops, const Matcher *matcher, Arena *arena, int seed) {
    Model *original = random_model(ops, arena, seed), *model = random_model(ops, arena, seed);
    int64_t steps = -1;
    for (int batch = seed % 2 ? 0 : 2; batch <= (seed % 2 ? 3 : 2); batch++) {
        Error error;
        const Tensor *wanted[2];
        if (run(original, arena, batch, wanted, &error) != STATUS_OK)
            continue;
        if (steps < 0)
            steps = rewrite(model, matcher, arena, seed);
        if (!gives(model, arena, batch, wanted))
            fail_msg("seed %d, batch %d:\n%s\nbecame\n%s", seed, batch,
                     model_to_text(arena, original), model_to_text(arena, model));
    }
    if (steps >= 0 && rewrite(model, matcher, arena, seed) != 0)
        fail_msg("seed %d: a second run found more to do in\n%s", seed,
                 model_to_text(arena, original));
    model_free(original);
    model_free(model);
    return steps < 0 ? 0 : steps;
}

TEST(random_graphs_keep_their_results_and_reach_a_fixed_point) {
    Arena arena = {0};
    Library *library = library_shipped(&arena);
    RuleVec rules = {0};
    for (int i = 0; i < library->rules.count; i++)
        if (!library->rules.items[i]->off && !library->rules.items[i]->lower)
            PUSH(&arena, rules, library->rules.items[i]);
    const Matcher *matcher = matcher_new(&arena, rules.items, rules.count);
    const char *more = getenv("GRAPHS");
    int graphs = more ? (int)strtol(more, NULL, 10) : GRAPHS;
    int64_t firings = 0;
    for (int seed = 0; seed < graphs; seed++) {
        ArenaMark mark = arena_mark(&arena);
        firings += try_graph(library->ops, matcher, &arena, seed);
        arena_rewind(&arena, mark);
    }
    require(firings > 4 * (int64_t)graphs);
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_keep_their_results_and_reach_a_fixed_point)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
