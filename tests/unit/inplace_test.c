// Seeded random graphs of views, writes and shared readers give the same bits on the simulator with
// variants as without, in any legal order; and do not once any one safety check is left out.
#include "tests/support/unit.h"

#include <stdlib.h>

#include "backend/run.h"
#include "language/library.h"
#include "passes/inplace.h"
#include "tests/support/model_text.h"
#include "tests/support/random_view.h"

enum { GRAPHS = 3000, NODES = 12, OUTPUTS = 3, MAX_ELEMENTS = 400 };

typedef struct Suite {
    Arena arena;
    Library *library;
} Suite;

static Tensor *some_tensor(Arena *arena, Random *random) {
    Tensor *tensor;
    Error error;
    assert_ok(tensor_new(arena, DTYPE_FLOAT32, 2, (int64_t[]){6, 6}, &tensor, &error), &error);
    for (int64_t i = 0; i < tensor->count; i++)
        tensor_set_float(tensor, i, random_normal(random));
    return tensor;
}

static Value *some_node(Builder *builder, Random *random, ValueVec pool) {
    static const OpCode unary[] = {OP_NEG, OP_SIN, OP_TANH, OP_COS},
                        binary[] = {OP_ADD, OP_SUB, OP_MUL};
    Value *x =
        pool.items[pool.count - 1 - random_below(random, random_below(random, 2) ? 2 : pool.count)];
    Value *other = pool.items[random_below(random, pool.count)];
    int choice = random_below(random, 10);
    if (choice < 3)
        return build_unary(builder, unary[random_below(random, COUNT_OF(unary))], x);
    if (choice < 6)
        return build_binary(builder, binary[random_below(random, COUNT_OF(binary))], x, other);
    return random_view(builder, random, x, other);
}

static Model *random_model(Suite *suite, int seed) {
    Model *model = model_new(suite->library->ops, 18);
    Arena *arena = &model->arena;
    Error error;
    Builder builder = builder_for(model, arena, &error);
    Random random = {(uint64_t)seed};
    ValueVec pool = {0};
    PUSH(arena, pool, graph_add_constant(model->graph, "k", some_tensor(arena, &random)));
    for (int i = 0; i < 2; i++)
        PUSH(arena, pool, graph_add_input(model->graph, i ? "x" : "w", pool.items[0]->type));
    pool.items[1]->initial = some_tensor(arena, &random);
    while (pool.count < 3 + NODES) {
        Value *value = some_node(&builder, &random, pool);
        if (!value || value->type.rank > 4 || type_static_count(value->type) > MAX_ELEMENTS ||
            type_static_count(value->type) == 0)
            continue;
        graph_adopt(model->graph, arena, (ValueList){&value, 1}, NULL, NULL);
        PUSH(arena, pool, value);
    }
    Value *outputs[OUTPUTS];
    Port ports[OUTPUTS];
    for (int i = 0; i < OUTPUTS; i++) {
        outputs[i] = pool.items[pool.count - 1 - random_below(&random, 1 + i * NODES / OUTPUTS)];
        ports[i] = (Port){.name = arena_format(arena, "y%d", i), .declared = outputs[i]->type};
    }
    graph_set_outputs(model->graph, OUTPUTS, outputs, ports);
    return model;
}

static Status simulate(Model *model, Arena *arena, const Tensor **outputs, Error *error) {
    Builder builder = builder_for(model, arena, error);
    const Tensor *inputs[] = {NULL, some_tensor(arena, &(Random){1})};
    RunReport report;
    return run_graph(&builder, model->graph, inputs, &(RunOptions){.target = target_named("gc200")},
                     outputs, &report);
}

// The library's variants, each with a random priority.
static const Matcher *shuffled_variants(Suite *suite, int seed) {
    Random random = {(uint64_t)seed};
    RuleVec rules = {0};
    for (int i = 0; i < suite->library->rules.count; i++) {
        if (suite->library->rules.items[i]->kind != RULE_INPLACE)
            continue;
        Rule *rule = COPY_ARRAY(&suite->arena, Rule, suite->library->rules.items[i], 1);
        rule->priority = seed % 2 ? 1 + random_below(&random, 3) : rule->priority;
        PUSH(&suite->arena, rules, rule);
    }
    return matcher_new(&suite->arena, rules.items, rules.count);
}

// Returns whether the variants change nothing, and adds their number to `variants`.
static bool variants_are_safe(Suite *suite, int seed, unsigned overlooked, int64_t *variants) {
    Arena *arena = &suite->arena;
    ArenaMark mark = arena_mark(arena);
    Error error;
    Model *model = random_model(suite, seed);
    const Tensor *wanted[OUTPUTS], *got[OUTPUTS];
    assert_ok(simulate(model, arena, wanted, &error), &error);
    Journal journal = {.arena = arena};
    InplaceOptions options = {.matcher = shuffled_variants(suite, seed),
                              .overlooked = overlooked,
                              .shuffle = seed % 3 ? (uint64_t)seed : 0};
    inplace_model(model, &options, &journal);
    *variants += journal.steps;
    bool same = simulate(model, arena, got, &error) == STATUS_OK;
    for (int i = 0; same && i < OUTPUTS; i++)
        same = tensor_identical(wanted[i], got[i]);
    if (!same && !overlooked)
        fprintf(stderr, "seed %d: %s\n%s\n", seed, error.message, model_to_text(arena, model));
    model_free(model);
    arena_rewind(arena, mark);
    return same;
}

static void random_graphs_give_the_same_bits(void **state) {
    const char *more = getenv("GRAPHS");
    int graphs = more ? (int)strtol(more, NULL, 10) : GRAPHS;
    int64_t variants = 0;
    for (int seed = 0; seed < graphs; seed++)
        require(variants_are_safe(*state, seed, 0, &variants));
    require(variants > (int64_t)graphs * NODES / 2);
}

static void each_check_is_needed(void **state) {
    const Hazard hazards[] = {HAZARD_READ_ONLY, HAZARD_OUTPUT, HAZARD_REPEATS,
                              HAZARD_OPERAND,   HAZARD_CYCLE,  HAZARD_ORDER};
    for (int i = 0; i < COUNT_OF(hazards); i++) {
        int64_t variants = 0;
        int seed = 0;
        while (seed < GRAPHS && variants_are_safe(*state, seed, 1U << hazards[i], &variants))
            seed++;
        if (seed == GRAPHS)
            fail_msg("no graph needs the check for hazard %d", hazards[i]);
    }
}

static int start(void **state) {
    Suite *suite = *state = calloc(1, sizeof *suite);
    suite->library = library_shipped(&suite->arena);
    return 0;
}

static int finish(void **state) {
    arena_free(&((Suite *)*state)->arena);
    free(*state);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_graphs_give_the_same_bits),
                                       cmocka_unit_test(each_check_is_needed)};
    return cmocka_run_group_tests(tests, start, finish);
}
