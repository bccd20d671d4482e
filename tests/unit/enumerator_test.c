// The prover's enumerator: it lists each instance within its bounds once, and leaves out none.
#include "tests/support/unit.h"

#include "prove/enumerate/enumerate.h"
#include "search/subject.h"
#include "tests/support/compile.h"

enum { PLENTY_OF_STEPS = 60000 };

static Bounds small_bounds(int max_rank) {
    return (Bounds){.max_rank = max_rank,
                    .min_size = 1,
                    .max_size = 2,
                    .max_length = 2,
                    .max_variations = UNLIMITED_VARIATIONS};
}

static bool count_instance(void *context, const SizedInstance *instance) {
    *(int64_t *)context += !instance->is_probe;
    return true;
}

static Enumeration enumerate_rule(Arena *arena, Library *library, const char *body, Bounds bounds) {
    const Rule *rule = compile_item(library, arena_format(arena, "rule r { %s }", body));
    const Schedule *schedule = schedule_new(arena, rule->cases);
    int64_t visited = 0;
    Enumeration done = enumerate_instances(schedule, library->ops, bounds, PLENTY_OF_STEPS,
                                           count_instance, &visited);
    assert_int_equal(visited, done.instances);
    if (done.coverage == COVERAGE_COMPLETE)
        assert_int_equal(
            enumerate_instances(schedule, library->ops, bounds, done.steps / 8, NULL, NULL)
                .coverage,
            COVERAGE_TOO_LARGE);
    return done;
}

static void assert_count(Arena *arena, Library *library, const char *body, Bounds bounds,
                         int count) {
    Enumeration done = enumerate_rule(arena, library, body, bounds);
    if (done.coverage != COVERAGE_COMPLETE || done.instances != count)
        fail_msg("%s: coverage %d, %d instances", body, done.coverage, (int)done.instances);
}

// With sizes 1 and 2, there are 3 shapes to rank 1 and 7 to rank 2.
TEST(the_counts_are_those_that_the_bounds_imply) {
    static const struct {
        const char *body;
        int max_rank, count;
    } cases[] = {
        {"Neg(x) => x", 2, 7},
        {"Not(x) => x", 1, 3},
        {"x + y => x", 1, 9},
        {"x + y where shape(out) == shape(x) => x", 1, 6},
        {"Transpose(x, perm=p) => x", 3, 1 + 2 + 4 * 2 + 8 * 6},
        {"ReduceSum(x, axes=a) where len(a) == 1 => x", 2, 2 + 4 * 2},
        {"MatMul(a, b) => a", 2, 2 * 3 * 3},
        {"Concat(*xs, axis=k) => xs[0]", 1, 2 + 4},
        {"Split(x, split=s) => [x]", 1, (1 + 2) + (1 + 3)},
        {"Reshape(x, **_) => x", 2, 2 * (3 * 3 + 3 * 3 + 4)},
        {"Pad(x, pads=p) where rank(x) == 1 and min(p) >= 0 => x", 1, 2 * 3 * 3},
        {"Slice(x, starts=s, ends=[9]) => x", 1, 7 + 9},
        // What an equation dictates is taken, also beyond the bounds.
        {"Neg(x) where shape(x) == [5, 6, 7] => x", 1, 1},
        {"Neg(x) where rank(x) == 2 and shape(x)[-1] == 64 => x", 1, 2},
        {"x + y where shape(x) == shape(y) => x", 2, 7},
        {"x + y where all(rank(t) == 3 for t in [x, y]) and numel(y) == 1 => x", 1, 8},
        {"ReduceSumGrad(g, x, axes=[0]) => x", 2, 6},
        // No clause may leave out what other values, readers or sharing would let through.
        {"LeakyRelu(x, alpha=a) where a > 100 => x", 1, 3},
        {"x * c where const(c) and rank(c) == 0 and values(c)[0] == 7.5 => x", 1, 3},
        {"x * 2 as y where not const(x) and uses(y) == 3 => x", 0, 1},
        {"x + y where x == y => x", 1, 9},
        {"x + y where all(t in [x] for t in [y]) => x", 1, 9},
        {"Neg(x) where rank(x) == 0 or shape(x) == [2] => x", 1, 2},
        // Nor may one hide the graphs on which an earlier `let` fails.
        {"Neg(x) let n = shape(x)[0] where rank(x) == 1 => x", 1, 3},
        {"x + y let n = shape(y)[0] where rank(x) == 1 => x", 1, 3 + 2 * 2},
        {"x + y let n = values(y)[0] where rank(x) == 1 => x", 1, 9},
    };
    Arena arena = {0};
    Library *library = library_shipped(&arena);
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_count(&arena, library, cases[i].body, small_bounds(cases[i].max_rank),
                     cases[i].count);
    arena_free(&arena);
}

TEST(variations_are_counted_as_the_report_says) {
    Arena arena = {0};
    Library *library = library_shipped(&arena);
    Bounds bounds = small_bounds(3);
    bounds.max_variations = 1;
    assert_count(&arena, library, "Neg(x) => x", bounds, 4 + (0 + 1 + 2 + 3));
    // For each rank of x: no variation, a size of x, a size of y, or one of three other ranks of y.
    assert_count(&arena, library, "x + y => x", bounds, 4 + 6 + 6 + 4 * 3);
    assert_true(enumerate_rule(&arena, library, "Neg(x) => x", bounds).limited_variations);
    bounds.max_variations = 3;
    assert_false(enumerate_rule(&arena, library, "Neg(x) => x", bounds).limited_variations);
    bounds = small_bounds(0);
    bounds.max_dtype_variations = 1;
    assert_count(&arena, library, "x + y where dtype(x) in [int8, int16, bool] => x", bounds, 2);
    int dtypes = __builtin_popcount(DTYPES_ALL);
    assert_count(&arena, library, "Cast(x, to=t) => x", bounds, 2 * dtypes - 1);
    bounds.max_dtype_variations = 2;
    assert_count(&arena, library, "Cast(x, to=t) => x", bounds, dtypes * dtypes);
    arena_free(&arena);
}

TEST(what_cannot_be_listed_is_reported) {
    static const char *const bodies[] = {"SequenceLength(s) => s", "Resize(x, **_) => x",
                                         "Transpose(NonZero(x), **_) => x"};
    Arena arena = {0};
    Library *library = library_shipped(&arena);
    for (int i = 0; i < COUNT_OF(bodies); i++)
        assert_int_equal(enumerate_rule(&arena, library, bodies[i], small_bounds(1)).coverage,
                         COVERAGE_PARTIAL);
    arena_free(&arena);
}

// ---- Against the search's generator, which shares no code with it

typedef struct Listed {
    Arena *arena;
    Bounds bounds;
    Table calls;
    DTypeSet dtypes;
    int compared;
} Listed;

static const char *describe_call(Arena *arena, const Node *node) {
    Text text = {.arena = arena};
    text_add(&text, node->op->name);
    for (int i = 0; i < node->operand_count; i++)
        text_format(&text, " %s", strchr(type_string(arena, node->inputs[i]->type), '['));
    for (int i = 0; i < node->op->param_count; i++) {
        ParamSpec spec = node->op->params[i];
        if (spec.kind != PARAM_INT && spec.kind != PARAM_INTS && !spec.choices)
            continue;
        text_format(&text, " %s=", spec.name);
        text_add_attr(&text, node->params[i]);
    }
    return text_string(&text);
}

static bool note_call(void *context, const SizedInstance *instance) {
    Listed *listed = context;
    const char *call = describe_call(listed->arena, instance->nodes[0].node);
    *map_slot(&listed->calls, call) = listed;
    return true;
}

static bool param_is_within(const Bounds *bounds, const ParamSpec *spec, Attr param) {
    int count = param.kind == ATTR_INT ? 1 : param.kind == ATTR_INTS ? param.count : 0;
    const int64_t *entries = param.kind == ATTR_INT ? &param.integer : param.ints;
    bool is_shape = spec->role == ROLE_SHAPE || spec->role == ROLE_RESHAPE;
    bool is_free_list = is_shape || spec->role == ROLE_NEW_AXES || spec->role == ROLE_ANY;
    for (int i = 0; i < count && !param_counts_axes(spec); i++)
        if (entries[i] > MAX_BOUNDED_INTEGER || entries[i] < -MAX_BOUNDED_INTEGER ||
            (spec->role == ROLE_SHAPE && entries[i] < bounds->min_size))
            return false;
    return !(is_free_list && count > bounds->max_rank) &&
           !(spec->role == ROLE_SPLIT && count > bounds->max_length);
}

static bool look_up_call(void *context, const Instance *instance) {
    Listed *listed = context;
    const Bounds *bounds = &listed->bounds;
    const Node *node = instance->root;
    bool is_within = node->operand_count <= bounds->max_length + op_least_operands(node->op) - 1;
    for (int i = 0; i < node->operand_count; i++) {
        Type type = node->inputs[i]->type;
        is_within &=
            type.rank <= bounds->max_rank && (i > 0 || dtype_in(type.dtype, listed->dtypes));
        for (int axis = 0; axis < type.rank; axis++)
            is_within &= type.dims[axis].value >= bounds->min_size &&
                         type.dims[axis].value <= bounds->max_size;
    }
    for (int i = 0; i < node->op->param_count; i++)
        is_within &= param_is_within(bounds, &node->op->params[i], node->params[i]);
    const char *call = describe_call(listed->arena, node);
    if (is_within && !map_get(&listed->calls, call))
        fail_msg("%s is within the bounds, but was not listed", call);
    listed->compared += is_within;
    return true;
}

TEST(every_random_graph_within_the_bounds_is_listed) {
    enum { SAMPLES = 1500, MIN_COMPARED = 3 };
    static const struct {
        const char *pattern;
        int max_rank;
    } cases[] = {
        {"Where(_, _, _)", 2},
        {"Reshape(_, **a)", 2},
        {"Squeeze(_, **a)", 3},
        {"Unsqueeze(_, **a)", 2},
        {"Flatten(_, **a)", 2},
        {"Transpose(_, **a)", 3},
        {"Reverse(_, **a)", 2},
        {"Expand(_, **a)", 2},
        {"Tile(_, **a)", 2},
        {"Concat(*_, **a)", 2},
        {"Split(_, **a)[0]", 2},
        {"Slice(_, **a)", 1},
        {"Pad(_, **a)", 2},
        {"Shape(_, **a)", 2},
        {"Gather(_, _, **a)", 2},
        {"CumSum(_, **a)", 2},
        {"ReduceSum(_, **a)", 2},
        {"ArgMax(_, **a)", 2},
        {"TopK(_, **a)[0]", 2},
        {"Softmax(_, **a)", 2},
        {"Gemm(_, _, *_, **a)", 2},
        {"Conv(_, _, *_, **a)", 3},
        {"AveragePool(_, **a)", 3},
        {"LayerNormalization(_, _, **a)", 2},
        {"ReduceSumGrad(_, _, **a)", 2},
    };
    Arena arena = {0};
    Library *library = library_shipped(&arena);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const Rule *rule =
            compile_item(library, arena_format(&arena, "rule r { %s => out }", cases[i].pattern));
        Listed listed = {&arena, small_bounds(cases[i].max_rank), .calls = {.arena = &arena}};
        Enumeration done = enumerate_instances(schedule_new(&arena, rule->cases), library->ops,
                                               listed.bounds, INT64_MAX, note_call, &listed);
        assert_int_equal(done.coverage, COVERAGE_COMPLETE);
        listed.dtypes = done.dtypes;
        Subject *subject = subject_new(library->ops, rule, 0);
        instances_sample(subject, SAMPLES, look_up_call, &listed);
        subject_free(subject);
        if (listed.compared < MIN_COMPARED)
            fail_msg("%s: only %d graphs were within the bounds", cases[i].pattern,
                     listed.compared);
    }
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_counts_are_those_that_the_bounds_imply),
        cmocka_unit_test(variations_are_counted_as_the_report_says),
        cmocka_unit_test(what_cannot_be_listed_is_reported),
        cmocka_unit_test(every_random_graph_within_the_bounds_is_listed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
