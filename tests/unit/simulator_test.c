// Lowering, from models as text: what variants do, what is fused, layout unwinding, control flow,
// and the reports. Every run is held against the reference evaluator unless it says otherwise.
#include "tests/support/unit.h"

#include "backend/run.h"
#include "base/random.h"
#include "eval/eval.h"
#include "language/library.h"
#include "tests/support/model_text.h"

enum { MAX_PORTS = 8 };

typedef struct Case {
    const char *model;
    // The nodes, each named by a one-letter result, that are views and that overwrite operand 0.
    const char *views, *writes;
    const Target *target;
    uint64_t seed;
} Case;

typedef struct Outcome {
    Status status;
    Error error;
    RunReport report;
    const Tensor *outputs[MAX_PORTS];
    double deviation; // From the reference, as a share of its largest magnitude.
    const char *program;
} Outcome;

// What the tests share; it lives until they end.
typedef struct Bench {
    Arena arena;
    const OpTable *ops;
    VEC(Model *) models;
} Bench;

static int open_bench(void **state) {
    Bench *bench = *state = test_calloc(1, sizeof(Bench));
    Library *library = library_new(&bench->arena);
    bench->ops = library->ops;
    Diagnostics diagnostics = {.stream = stderr};
    return !library_compile_paths(library, (const char *[]){"rules"}, 1, &diagnostics, NULL);
}

static int close_bench(void **state) {
    Bench *bench = *state;
    for (int i = 0; i < bench->models.count; i++)
        onnx_close(bench->models.items[i]);
    arena_free(&bench->arena);
    test_free(bench);
    return 0;
}

static bool lists(const char *letters, const Node *node) {
    const char *name = node->outputs[0]->name;
    return letters && name && strlen(name) == 1 && strchr(letters, *name);
}

static void set_variants(Graph *graph, const Case *given) {
    static const Variant view = {"View", .operand = -1}, write = {"Write", .modifies = true};
    for (Node *node = graph->first; node; node = node->next) {
        node->variant = lists(given->views, node)    ? &view
                        : lists(given->writes, node) ? &write
                                                     : NULL;
        for (int i = 0; i < node->subgraph_count; i++)
            set_variants(node->subgraphs[i], given);
    }
}

// Floats in [-1, 1), and integers from 0 to 3; a bool is the seed's last bit.
static const Tensor *random_input(Arena *arena, Type type, Random *random, uint64_t seed) {
    int64_t dims[MAX_RANK];
    Tensor *tensor;
    Error error;
    require(type_static_shape(type, dims));
    assert_ok(tensor_new(arena, type.dtype, type.rank, dims, &tensor, &error), &error);
    for (int64_t i = 0; i < tensor->count; i++) {
        double number = random_uniform(random);
        tensor_set_float(tensor, i,
                         type.dtype == DTYPE_BOOL     ? (double)(seed % 2)
                         : dtype_is_float(type.dtype) ? 2 * number - 1
                                                      : 4 * number);
    }
    return tensor;
}

static double deviation(const Tensor *wanted, const Tensor *got) {
    require(wanted->dtype == got->dtype && tensor_same_shape(wanted, got));
    double largest = 1e-30, worst = 0;
    for (int64_t i = 0; i < wanted->count; i++) {
        require(!isnan(tensor_float(got, i)));
        largest = fmax(largest, fabs(tensor_float(wanted, i)));
        worst = fmax(worst, fabs(tensor_float(wanted, i) - tensor_float(got, i)));
    }
    return worst / largest;
}

static Outcome attempt(Bench *bench, Case given) {
    Outcome outcome = {0};
    Model *model = model_from_text(bench->ops, given.model, NULL);
    PUSH(&bench->arena, bench->models, model);
    Graph *graph = model->graph;
    set_variants(graph, &given);
    Builder builder = builder_for(model, &bench->arena, &outcome.error);
    const Tensor *inputs[MAX_PORTS], *wanted[MAX_PORTS];
    Random random = {given.seed};
    for (int i = 0; i < graph->inputs.count; i++)
        inputs[i] = random_input(&bench->arena, graph->inputs.items[i]->type, &random, given.seed);
    RunOptions options = {.target = given.target ? given.target : target_named("gc200")};
    outcome.status = run_graph(&builder, graph, inputs, &options, outcome.outputs, &outcome.report);
    if (outcome.status != STATUS_OK)
        return outcome;
    assert_ok(eval_graph(&builder, graph, inputs, wanted, NULL), &outcome.error);
    for (int i = 0; i < graph->results->input_count; i++)
        outcome.deviation = fmax(outcome.deviation, deviation(wanted[i], outcome.outputs[i]));
    RunReport estimate;
    options.estimate = true;
    assert_ok(run_graph(&builder, graph, inputs, &options, NULL, &estimate), &outcome.error);
    Text executed = {.arena = &bench->arena}, estimated = {.arena = &bench->arena};
    text_add_run_program(&executed, &outcome.report);
    text_add_run_summary(&executed, &outcome.report);
    text_add_run_program(&estimated, &estimate);
    text_add_run_summary(&estimated, &estimate);
    outcome.program = text_string(&executed);
    assert_string_equal(text_string(&estimated), outcome.program);
    return outcome;
}

static Outcome run(Bench *bench, Case given) {
    Outcome outcome = attempt(bench, given);
    if (outcome.status != STATUS_OK)
        fail_msg("%s\n%s", given.model, outcome.error.message);
    if (outcome.deviation > (outcome.outputs[0]->dtype == DTYPE_FLOAT16 ? 1e-3 : 1e-5))
        fail_msg("%s\nis off by %g", given.model, outcome.deviation);
    return outcome;
}

static int occurrences(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

// ---- Variants

TEST(a_view_copies_unless_it_has_a_variant) {
    const char *model =
        "g (float[40,50] x) => (float[50,40] y) { t = Sin(x) v = Transpose(t) y = Cos(v) }";
    RunReport copying = run(*state, (Case){.model = model}).report;
    RunReport viewing = run(*state, (Case){model, .views = "v", .writes = "y"}).report;
    assert_int_equal(copying.copies, 1);
    assert_int_equal(viewing.copies, 0);
    require(viewing.cycles < copying.cycles);
}

TEST(a_wrong_inplace_decision_gives_wrong_numbers) {
    static const Case cases[] = {
        {"g (float[99] x) => (float[99] y) { t = Sin(x) w = Exp(t) y = Add(w, t) }", .writes = "w"},
        {"g (float[9,9] x) => (float[9,9] y) { t = Sin(x) v = Transpose(t) w = Softmax(v) y = "
         "Add(w, t) }",
         "v", "w", 0, 0},
        {"g (float[99] x) => (float[99] y) { t = Sin(x) v = Concat<axis=0>(t, x) w = Exp(v) y = "
         "Neg(t) }",
         "v", "w", 0, 0},
        {"g (float[98] x) => (float[98] y) { t = Sin(x) v, u = Split<num_outputs=2>(t) w = Exp(v) "
         "y = Neg(t) }",
         "v", "w", 0, 0},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Outcome wrong = attempt(*state, cases[i]);
        require(wrong.status == STATUS_OK && wrong.deviation > 0.1);
        // Without the write, or with a copy in place of the view, it is right.
        run(*state, (Case){cases[i].model, .views = cases[i].views});
        if (cases[i].views)
            run(*state, (Case){cases[i].model, .writes = cases[i].writes});
    }
}

TEST(disjoint_slices_are_written_apart) {
    run(*state,
        (Case){"g (float[200] x) => (float[100] y) { t = Sin(x) a, b = Split<num_outputs=2>(t) "
               "c = Add(a, b) d = Exp(b) y = Mul(c, d) }",
               .views = "a", .writes = "cdy"});
}

TEST(what_cannot_run_is_refused) {
    static const struct {
        Case given;
        const char *message;
    } cases[] = {
        {{"g (float[9] x) => (float[18] y) { t = Sin(x) v = Concat<axis=0>(t, t) y = Exp(v) }",
          .views = "v", .writes = "y"},
         "an element is written twice"},
        {{"g (float[2] x) => (float[2] y) <float[2] k = {1, 2}> { y = Add(k, x) }", .writes = "y"},
         "the constant 'k' is written"},
        {{"g (float[9,9] x) => (float[9,9] y) { t = Sin(x) v = Transpose(t) y = Add(t, v) }",
          .views = "v", .writes = "y"},
         "node 'y' (Add): it cannot run in place"},
        {{.model = "g (double[2] x) => (double[2] y) { y = Neg(x) }"},
         "node 'y' (Neg): gc200 has no float64"},
        {{.model = "g (double[2] x) => (double[2] y) { y = Softmax(x) }"}, "gc200 has no float64"},
        {{.model = "g (float[2] x) => (bfloat16[2] y) { y = Cast<to=16>(x) }"},
         "gc200 has no bfloat16"},
        {{.model = "g (float[2] x, int64[50] i) => (float[50] y) { y = Gather(x, i) }"},
         "is out of range for an axis of size 2"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Outcome outcome = attempt(*state, cases[i].given);
        assert_int_not_equal(outcome.status, STATUS_OK);
        assert_contains(outcome.error.message, cases[i].message);
    }
}

// ---- Kernels

TEST(definitions_are_fused) {
    static const struct {
        const char *model, *step;
        int compute_sets;
    } cases[] = {
        {"g (float[999] x) => (float[999] y) { y = HardSwish(x) }", "map ", 1},
        {"g (float[999,8] x) => (float[999,1] y) <int64[1] a = {1}> { y = ReduceSumSquare(x, a) }",
         "reduce SQUARE_ADD", 1},
        {"g (float16[999,8] x) => (float16[999,1] y) <int64[1] a = {1}> { y = ReduceSumSquare(x, "
         "a) }",
         "reduce SQUARE_ADD", 1},
        {"g (float[200000] x) => (float[1] y) { y = ReduceSumSquare(x) }", "reduce SQUARE_ADD", 3},
        {"g (float16[64,16] a, float16[64,16] b, float16[64] c) => (float16[64,64] y) { y = "
         "Gemm<transB=1>(a, b, c) }",
         "multiply", 3},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *program = run(*state, (Case){.model = cases[i].model}).program;
        if (occurrences(program, cases[i].step) != 1 ||
            occurrences(program, "  compute ") != cases[i].compute_sets)
            fail_msg("%s", program);
    }
}

TEST(float16_rounds_as_float16_but_adds_up_in_float32) {
    // In float16, 2048 + 1 is 2048.
    Outcome outcome =
        run(*state, (Case){.model = "g (float16[1] x) => (float16 s, float16 p, float16[1] a) "
                                    "<int64[1] n = {4096}, int64[1] k = {2048}> {"
                                    "one = Div(x, x) ones = Expand(one, n) s = "
                                    "ReduceSum<keepdims=0>(ones) p = MatMul(ones, ones) "
                                    "big = Cast<to=10>(k) b = Add(big, one) a = Add(b, one) }"});
    require(tensor_float(outcome.outputs[0], 0) == 4096 &&
            tensor_float(outcome.outputs[1], 0) == 4096);
    require(tensor_float(outcome.outputs[2], 0) == 2048);
}

TEST(int64_keeps_all_its_bits) {
    Outcome outcome = run(
        *state, (Case){.model = "g (int64[1] x) => (int64[1] y) <int64[1] k = {9007199254740993}> "
                                "{ a = Add(x, k) y = Sub(a, x) }"});
    assert_int_equal(tensor_int(outcome.outputs[0], 0), INT64_C(9007199254740993));
}

TEST(a_product_keeps_to_its_memory_budget) {
    Target small = *target_named("gc200");
    small.tiles = 16;
    const char *model =
        "g (float[128,128] a, float[128,128] b) => (float[128,128] y) { y = MatMul(a, b) }";
    Outcome roomy = run(*state, (Case){model, .target = &small});
    small.tile_bytes = 24000;
    Outcome tight = run(*state, (Case){model, .target = &small});
    require(roomy.report.peak_tile_bytes > small.tile_bytes && tight.report.fits);
    require(occurrences(tight.program, "multiply") > 1 &&
            tight.report.cycles > roomy.report.cycles);
}

TEST(small_weights_do_not_pile_up_on_one_tile) {
    Bench *bench = *state;
    Text model = {.arena = &bench->arena};
    text_add(&model, "g (float[4] v0) => (float[4] v500) {");
    for (int i = 0; i < 500; i++)
        text_format(&model,
                    " k%d = Constant<value_floats = [%d.0, 1.0, 2.0, 3.0]>() v%d = Add(v%d, k%d)",
                    i, i, i + 1, i, i);
    text_add(&model, "}");
    Target small = *target_named("gc200");
    small.tile_bytes = 2000;
    require(run(bench, (Case){text_string(&model), .target = &small}).report.fits);
}

TEST(a_broadcast_is_not_stored_whole) {
    Target small = *target_named("gc200");
    small.tiles = 4;
    small.tile_bytes = 48000;
    const char *model =
        "g (float[200,200] x, float[200] b) => (float[200,200] y) { y = Add(x, b) }";
    require(run(*state, (Case){model, .writes = "y", .target = &small}).report.fits);
}

// The attributes of a window over two axes, with pads of up to `most_pad`.
static const char *random_window(Arena *arena, Random *random, int most_pad, int *kernel) {
    int numbers[8];
    for (int i = 0; i < COUNT_OF(numbers); i++)
        numbers[i] =
            i < 4 ? 1 + (int)random_below(random, 4) : (int)random_below(random, most_pad + 1);
    kernel[0] = 1 + (int)random_below(random, 5);
    kernel[1] = 1 + (int)random_below(random, 5);
    return arena_format(
        arena, "kernel_shape=[%d,%d], strides=[%d,%d], dilations=[%d,%d], pads=[%d,%d,%d,%d]",
        kernel[0], kernel[1], numbers[0], numbers[1], numbers[2], numbers[3], numbers[4],
        numbers[5], numbers[6], numbers[7]);
}

TEST(a_transposed_convolution_is_exact_in_every_phase) {
    Bench *bench = *state;
    Random random = {0};
    for (int i = 0; i < 60; i++) {
        int kernel[2], narrow = i % 3 == 0;
        const char *window = random_window(&bench->arena, &random, narrow ? 0 : 2, kernel);
        run(bench, (Case){.model = arena_format(
                              &bench->arena,
                              "g (float[2,4,5,%d] x, float[4,3,%d,%d] w, float[6] b) => (float[] "
                              "y) { y = ConvTranspose<%s, group=2>(x, w, b) }",
                              narrow ? 1 : 6, kernel[0], kernel[1], window)});
    }
    run(bench, (Case){.model = "g (float[2,4,5,1] x, float[6,2,3,4] w) => (float[] y) { y = "
                               "Conv<pads=[1,7,0,5], dilations=[1,2], group=2>(x, w) }"});
    // A stride of 4 would waste 15 products in 16 on the zeros between the positions.
    const char *format = "g (float[1,32,16,16] x, float[32,32,4,4] w) => (float[] y) { y = "
                         "ConvTranspose<strides=[%d,%d]>(x, w) }";
    Target small = *target_named("gc200");
    small.tiles = 8;
    int64_t cycles[2];
    for (int i = 0, stride = 1; i < 2; i++, stride = 4)
        cycles[i] = run(bench, (Case){arena_format(&bench->arena, format, stride, stride),
                                      .target = &small})
                        .report.cycles;
    require(cycles[1] < 2 * cycles[0]);
}

TEST(the_maxima_of_a_pool_are_found_and_scattered_to_in_bands) {
    Bench *bench = *state;
    Random random = {0};
    int banded = 0;
    for (int i = 0; i < 40; i++) {
        int kernel[2];
        const char *model = arena_format(
            &bench->arena,
            "g (int64[2,3,19,17] n, float[1938] t) => (float[] y, int64[] i, float[] z) <int64[1] "
            "flat = {-1}> { x = Cast<to=1>(n) y, i = MaxPool<%s, ceil_mode=%d, "
            "storage_order=%d>(x) "
            "j = Reshape(i, flat) u = Reshape(y, flat) z = ScatterElements<reduction=\"add\">(t, "
            "j, u) }",
            random_window(&bench->arena, &random, 1, kernel), i % 2, i % 5 == 0);
        banded += occurrences(run(bench, (Case){.model = model}).program, "scatter to maxima");
    }
    require(banded >= 15 && banded < 40);
}

TEST(a_scatter_that_adds_shares_many_picks_among_copies_of_its_table) {
    const char *model =
        "g (float[4,6] t, int64[5000,1] i, float[5000,6] u) => (float[4,6] y) { y = "
        "ScatterND<reduction=\"add\">(t, i, u) }";
    Target small = *target_named("gc200");
    small.tiles = 64;
    assert_contains(run(*state, (Case){model, .target = &small}).program, "reduce ADD");
}

// The integers tie, so each round has to break ties as the op does.
TEST(a_selection_spreads_a_long_row_over_the_tiles) {
    static const char *const calls[] = {
        "y = ArgMax<axis=0>(x)", "y = ArgMin<axis=0, select_last_index=1>(x)",
        "v, y = TopK<axis=0>(x, k)", "y, i = TopK<axis=0, largest=0>(x, k)"};
    Bench *bench = *state;
    for (int i = 0; i < 2 * COUNT_OF(calls); i++) {
        const char *model =
            arena_format(&bench->arena,
                         "g (%s[9001,3] n) => (%s[] y) <int64[1] k = {9}> { x = Cast<to=1>(n) %s }",
                         i % 2 ? "int64" : "float", i / 2 == 3 ? "float" : "int64", calls[i / 2]);
        Outcome outcome = run(bench, (Case){.model = model});
        require(outcome.deviation == 0 && outcome.report.peak_tile_bytes < 9001);
    }
}

TEST(a_float16_recurrence_is_close_and_computes_each_state_once) {
    for (int gates = 3; gates <= 4; gates++) {
        const char *program =
            run(*state, (Case){.model = arena_format(
                                   &((Bench *)*state)->arena,
                                   "g (float16[4,2,8] x, float16[1,%d,8] w, float16[1,%d,8] r) => "
                                   "(float16[] y) { y = %s<hidden_size=8>(x, w, r) }",
                                   8 * gates, 8 * gates, gates == 3 ? "GRU" : "LSTM")})
                .program;
        assert_int_equal(occurrences(program, "Tanh"), gates == 3 ? 4 : 8);
    }
}

// ---- Layout unwinding

TEST(unwinding_removes_the_rearrangement) {
    static const char *const bodies[] = {
        "a = Reshape(w, shape) b = ai.graphcore.Reverse<dimensions=[0, 1]>(a)",
        "a = ai.graphcore.Reverse<dimensions=[0]>(w) b = Reshape(a, shape)",
        "a = Reshape(w, shape) b = Transpose(a)",
        ("a, c = Split<num_outputs=2>(w) d = Concat<axis=0>(c, a) e = Reshape(d, shape) b = "
         "Transpose(e)"),
    };
    Bench *bench = *state;
    const char *format =
        "g (float[96,96] x, float[9216] %s) => (float[96,96] y) <int64[2] shape = {96, 96}> "
        "{ %s %s y = MatMul(x, b) }";
    Outcome plain =
        run(bench, (Case){arena_format(&bench->arena, format, "w", "", "b = Reshape(w, shape)"),
                          .views = "b"});
    for (int i = 0; i < COUNT_OF(bodies); i++) {
        const char *model = arena_format(&bench->arena, format, "w", "", bodies[i]);
        Outcome unwound = run(bench, (Case){model, .views = "abde"});
        assert_int_equal(unwound.report.rearrangements, 0);
        assert_int_equal(unwound.report.cycles, plain.report.cycles);
        // Copies pass the layout on too.
        if (i < 3)
            assert_int_equal(run(bench, (Case){.model = model}).report.rearrangements, 0);
        // An op in the way has fixed the layout before the product is reached.
        model = arena_format(&bench->arena, format, "u", "w = Neg(u)", bodies[i]);
        assert_int_equal(run(bench, (Case){model, .views = "abde"}).report.rearrangements, 1);
    }
}

// ---- Control flow

#define BRANCHES(then, otherwise)                                                                  \
    "If<then_branch = t () => (float[] p) { " then                                                 \
    " }, else_branch = e () => (float[] q) { " otherwise " }>"

TEST(the_tiles_take_branches) {
    const char *model = "g (bool c, float[500] x) => (float[500] y) { t = Sin(x) r = " BRANCHES(
        "p = Erf(t)", "q = Identity(t)") "(c) w = Neg(r) y = Add(w, t) }";
    Outcome no = run(*state, (Case){model, "q", "w", .seed = 0}),
            yes = run(*state, (Case){model, "q", "w", .seed = 1});
    require(!no.report.specialized && !yes.report.specialized);
    require(yes.report.cycles > no.report.cycles &&
            yes.report.total_bytes == no.report.total_bytes);
    assert_contains(yes.program, "branch   if");
}

TEST(the_tiles_run_loops) {
    // It swaps its two values, reads an outer one on every trip, and ends when a sum says so.
    Outcome outcome =
        run(*state, (Case){"g (float[300] x, float[300] u) => (float[300] y, float[300] z, "
                           "float[300] s) <float limit = {3000}, bool go = {1}> {"
                           "s = Abs(x) y, z = Loop<body = b (int64 i, bool c, float[300] p, "
                           "float[300] q) => (bool d, float[300] q, float[300] n) {"
                           "f = Cast<to=1>(i) k = Mul(s, f) h = Exp(k) l = Log(h) n = Add(p, l) t "
                           "= ReduceSum<keepdims=0>(n) d = Less(t, limit) }>(\"\", go, s, u) }",
                           .writes = "n"});
    require(!outcome.report.specialized);
    assert_contains(outcome.program, "jump     repeat");
    assert_contains(outcome.program, "; ran 9 times");
}

TEST(shapes_that_depend_on_the_inputs_are_compiled_in) {
    static const char *const models[] = {
        "g (bool c, float[5] x) => (float[] y) { y = " BRANCHES("p = Concat<axis=0>(x, x)",
                                                                "q = Neg(x)") "(c) }",
        "g (int64[2] n, float[1] x) => (float[] y) { y = Expand(x, n) }",
        "g (int64[40] x) => (int64[] y) { a = Mul(x, x) y = NonZero(a) }",
        "g (int64 n, float[2] x) => (float[] y, float[] all) <bool go = {1}> { y, all = Loop<body "
        "= b (int64 i, bool c, float[2] p) "
        "=> (bool c, float[2] q, float[2] p) { q = Sin(p) }>(n, go, x) }",
        "g (int64 n, float[2] x) => (float[] y) <bool go = {1}> { y = Loop<body = b (int64 i, bool "
        "c, float[] p) "
        "=> (bool c, float[] q) { q = Concat<axis=0>(p, x) }>(n, go, x) }",
        ("g (int64 n, float[4,3] x) => (float[] y) { s = SplitToSequence(x) "
         "e = SequenceErase(s, n) y = ConcatFromSequence<axis=1>(e) }"),
    };
    for (int i = 0; i < COUNT_OF(models); i++)
        for (uint64_t seed = 0; seed < 6; seed++)
            require(run(*state, (Case){models[i], .seed = seed}).report.specialized);
}

TEST(scans_and_draws_match_the_reference) {
    static const char *const models[] = {
        "g (float[3] s, float[3,5] x) => (float[3] y, float[3,5] all) { y, all = "
        "Scan<num_scan_inputs = 1, scan_input_axes = [1], "
        "scan_input_directions = [1], scan_output_axes = [-1], body = b (float[3] p, float[3] e) "
        "=> (float[3] q, float[3] q) { q = Add(p, e) }>(s, x) }",
        "g (float[5000] x) => (float[5000] y, float[70,9] z) { y = RandomNormalLike(x) z = "
        "RandomUniform<shape = [70, 9]>() }",
        "g (float[90] x) => (float[90] y) <int64 n = {3}, bool go = {1}> { y = Loop<body = b "
        "(int64 i, bool c, float[90] p) "
        "=> (bool c, float[90] q) { r = RandomUniformLike(p) q = Add(p, r) }>(n, go, x) }",
    };
    for (int i = 0; i < COUNT_OF(models); i++)
        require(!run(*state, (Case){.model = models[i]}).report.specialized);
}

// ---- Reports

TEST(an_overflow_is_explained_and_still_runs) {
    Bench *bench = *state;
    Target tiny = *target_named("gc2");
    tiny.tiles = 4;
    tiny.tile_bytes = 5000;
    Outcome outcome =
        run(bench,
            (Case){"g (float[4000] x) => (float[4000] y) { a = Sin(x) b = Cos(a) y = Add(a, b) }",
                   .target = &tiny});
    require(!outcome.report.fits);
    assert_int_equal(outcome.report.peak_tile_bytes, 3 * 4000);
    assert_int_equal(outcome.report.total_bytes, 4 * 3 * 4000);
    Text text = {.arena = &bench->arena};
    text_add_run_overflow(&text, &outcome.report);
    assert_contains(text_string(&text), "tile 0 needs 12,000 bytes and has 5,000");
    assert_contains(text_string(&text), "step 2 (map Add, for Add 'y')");
    assert_contains(text_string(&text), "4,000 bytes of 'b', made by Cos 'b'");
    assert_int_equal(occurrences(text_string(&text), "bytes of"), 3);
}

TEST(the_page_escapes_names) {
    Bench *bench = *state;
    Outcome outcome =
        run(bench, (Case){.model = "g (float[9] \"<b>in\") => (float[9] \"<script>&\") { "
                                   "\"<script>&\" = Sin(\"<b>in\") }"});
    Text text = {.arena = &bench->arena};
    text_add_run_page(&text, "<b>title", &outcome.report, &outcome.report,
                      (RuleGainVec){&(RuleGain){.name = "<b>rule"}, 1, 1});
    const char *page = text_string(&text);
    assert_contains(page, "&lt;script&gt;&amp;");
    assert_contains(page, "&lt;b&gt;in");
    require(!strstr(page, "<script") && !strstr(page, "<b>") && !strstr(page, "http"));
    assert_int_equal(occurrences(page, "<svg"), 6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_view_copies_unless_it_has_a_variant),
        cmocka_unit_test(a_wrong_inplace_decision_gives_wrong_numbers),
        cmocka_unit_test(disjoint_slices_are_written_apart),
        cmocka_unit_test(what_cannot_run_is_refused),
        cmocka_unit_test(definitions_are_fused),
        cmocka_unit_test(float16_rounds_as_float16_but_adds_up_in_float32),
        cmocka_unit_test(int64_keeps_all_its_bits),
        cmocka_unit_test(a_product_keeps_to_its_memory_budget),
        cmocka_unit_test(small_weights_do_not_pile_up_on_one_tile),
        cmocka_unit_test(a_broadcast_is_not_stored_whole),
        cmocka_unit_test(a_transposed_convolution_is_exact_in_every_phase),
        cmocka_unit_test(the_maxima_of_a_pool_are_found_and_scattered_to_in_bands),
        cmocka_unit_test(a_scatter_that_adds_shares_many_picks_among_copies_of_its_table),
        cmocka_unit_test(a_selection_spreads_a_long_row_over_the_tiles),
        cmocka_unit_test(a_float16_recurrence_is_close_and_computes_each_state_once),
        cmocka_unit_test(unwinding_removes_the_rearrangement),
        cmocka_unit_test(the_tiles_take_branches),
        cmocka_unit_test(the_tiles_run_loops),
        cmocka_unit_test(shapes_that_depend_on_the_inputs_are_compiled_in),
        cmocka_unit_test(scans_and_draws_match_the_reference),
        cmocka_unit_test(an_overflow_is_explained_and_still_runs),
        cmocka_unit_test(the_page_escapes_names),
    };
    return cmocka_run_group_tests(tests, open_bench, close_bench);
}
