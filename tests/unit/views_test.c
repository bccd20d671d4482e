// The ops that move, select and make elements. Each case is a graph that computes `y`.
#include "tests/support/unit.h"

#include <stdlib.h>

#include "eval/eval.h"
#include "language/library.h"
#include "onnx/onnx.h"
#include "ops/views/strided.h"

typedef struct Case {
    // With no inputs, the graph is run and `expected` is y's value. Otherwise it is y's type. One
    // that starts with "!" is a part of the error instead.
    const char *inputs, *constants, *body, *expected;
} Case;

static Model *load(Arena *arena, const Library *library, const Case *test, const char **errors) {
    Source source = {.path = "case.onnxtxt"};
    source.text = arena_format(arena,
                               "<ir_version: 10, opset_import: [\"\" : 21, \"ai.graphcore\" : 1]> "
                               "g (%s) => (y) %s%s%s {%s}",
                               test->inputs, *test->constants ? "<" : "", test->constants,
                               *test->constants ? ">" : "", test->body);
    source.length = strlen(source.text);
    char *log;
    size_t length;
    Diagnostics diagnostics = {.stream = open_memstream(&log, &length)};
    Model *model = onnx_load_text(&source, library->ops, NULL, &diagnostics);
    fclose(diagnostics.stream);
    *errors = arena_format(arena, "!%s", log);
    free(log);
    return model;
}

static const char *outcome(Arena *arena, const Library *library, const Case *test) {
    const char *result;
    Model *model = load(arena, library, test, &result);
    if (!model)
        return result;
    Error error;
    Builder builder = builder_for(model, arena, &error);
    Text text = {.arena = arena};
    const Tensor *y;
    if (*test->inputs)
        text_add_type(&text, model->graph->results->inputs[0]->type);
    else if (eval_graph(&builder, model->graph, NULL, &y, NULL) == STATUS_OK)
        text_add_tensor(&text, y, 100);
    else
        text_format(&text, "!%s", error.message);
    onnx_close(model);
    return text_string(&text);
}

static void check_cases(const Case *cases, int count) {
    Arena arena = {0};
    const Library *library = library_shipped(&arena);
    int failures = 0;
    for (const Case *test = cases; test < cases + count; test++) {
        const char *got = outcome(&arena, library, test);
        if (*test->expected == '!' ? *got == '!' && strstr(got, test->expected + 1)
                                   : string_equal(got, test->expected))
            continue;
        print_error("(%s) <%s> %s\n    gives %s\n    not   %s\n", test->inputs, test->constants,
                    test->body, got, test->expected);
        failures++;
    }
    arena_free(&arena);
    assert_int_equal(failures, 0);
}

#define CASES(name, ...)                                                                           \
    TEST(name) {                                                                                   \
        static const Case cases[] = {__VA_ARGS__};                                                 \
        check_cases(cases, COUNT_OF(cases));                                                       \
    }

#define RESHAPE "y = Reshape(x, s)"
#define SIX "int32[2,3] x = {1, 2, 3, 4, 5, 6}"
#define DIMS "shape = Shape(x) b = Shape<end = 1>(x) n = Shape<start = 1, end = 2>(x) "

// clang-format off
CASES(reshapes,
    {"float[2,4,3] x", "int64[2] s = {4, 6}", RESHAPE, "float32[4,6]"},
    {"float[2,4,3] x", "int64[2] s = {-1, 6}", RESHAPE, "float32[4,6]"},
    {"float[2,4,3] x", "int64[2] s = {6, 0}", RESHAPE, "float32[6,4]"},
    {"float[2,4,3] x", "int64[2] s = {-1, 0}", RESHAPE, "float32[6,4]"},
    {"float[2,4,3] x", "uint32[2] s = {4, 6}", RESHAPE, "float32[4,6]"},
    {"float[1,1] x", "int64[0] s = {}", RESHAPE, "float32[]"},
    {"float[0,3] x", "int64[2] s = {3, 0}", "y = Reshape<allowzero = 1>(x, s)", "float32[3,0]"},
    {"float[2,65536,65536] x", "int64[3] s = {-1, 65536, 65536}", RESHAPE, "float32[2,65536,65536]"},
    {"float[3,1431655766] x", "int64[3] s = {-1, 3, 1431655766}", RESHAPE, "float32[1,3,1431655766]"},
    {"", SIX ", int64[2] s = {3, -1}", RESHAPE, "int32[3,2] {1, 2, 3, 4, 5, 6}"},
    {"float[2,4,3] x", "", "y = ai.graphcore.Reshape<shape = [4, 6]>(x)", "float32[4,6]"},
    {"float[2,4,3] x", "", "y = ai.graphcore.Reshape<shape = [-1, 6]>(x)", "float32[4,6]"},
    {"float[2,4,3] x", "", "y = ai.graphcore.Reshape<shape = [-1, 0]>(x)", "float32[6,4]"})

CASES(each_wrong_reshape_has_its_own_error,
    {"float[2,4,3] x", "int64[2] s = {-2, 6}", RESHAPE, "!an entry is below -1"},
    {"float[2,4,3] x", "int64[3] s = {-1, -1, 0}", RESHAPE, "!more than one entry is -1"},
    {"float[2,4,3] x", "int64[3] s = {-1, -1, 5}", RESHAPE, "!more than one entry is -1"},
    {"float[2,4,3] x", "int64[2] s = {-1, 5}", RESHAPE, "!24 / 5, not a whole number"},
    {"float[2,4,3] x", "int64[2] s = {5, 5}", RESHAPE, "!would change from 24 to 25"},
    {"float[0,3] x", "int64[2] s = {0, -1}", RESHAPE, "!-1 could be any size"},
    {"float[6] x", "int64[2] s = {6, 0}", RESHAPE, "!a dimension that the input does not have"},
    {"float[0,3] x", "int64[2] s = {0, -1}", "y = Reshape<allowzero = 1>(x, s)", "!both 0 and -1"},
    {"float[0] x", "int64[2] s = {4294967296, 4294967296}", RESHAPE, "!overflows 64 bits"})

CASES(squeezes_and_flattens,
    {"float[2,1,3,4,1] x", "", "y = Squeeze(x)", "float32[2,3,4]"},
    {"float[2,1,3,4,1] x", "int64[0] a = {}", "y = Squeeze(x, a)", "float32[2,3,4]"},
    {"float[2,1,3,4,1] x", "int64[1] a = {1}", "y = Squeeze(x, a)", "float32[2,3,4,1]"},
    {"float[2,1,3,1,4,1] x", "int64[2] a = {5, 1}", "y = Squeeze(x, a)", "float32[2,3,1,4]"},
    {"float[2,3] x", "int64[1] a = {1}", "y = Squeeze(x, a)", "!whose size is not 1"},
    {"float[1,1] x", "int64[1] a = {2}", "y = Squeeze(x, a)", "![-2, 1]"},
    {"float[N,1] x", "", "y = Squeeze(x)", "float32[...]"},
    {"float[2,3,4] x", "int64[1] a = {1}", "y = Unsqueeze(x, a)", "float32[2,1,3,4]"},
    {"float[2,3] x", "int64[1] a = {5}", "y = Unsqueeze(x, a)", "![-3, 2]"},
    {"", "float[0,3] x = {}, int64[1] a = {0}", "y = Unsqueeze(x, a)", "float32[1,0,3] {}"},
    {"", "float[3,0,2] x = {}", "y = Flatten<axis = 2>(x)", "float32[0,2] {}"},
    {"float[2,1,3,4,1] x", "", "y = Flatten<axis = 0>(x)", "float32[1,24]"},
    {"float[2,1,3,4,5] x", "", "y = Flatten<axis = -2>(x)", "float32[6,20]"},
    {"float[2,3] x", "", "y = Flatten<axis = 3>(x)", "![-2, 2]"})

CASES(reverses,
    {"", "int32[2,1,3] x = {1, 2, 3, 4, 5, 6}", "y = ai.graphcore.Reverse<dimensions = [2, 1]>(x)", "int32[2,1,3] {3, 2, 1, 6, 5, 4}"},
    {"", SIX, "y = ai.graphcore.Reverse(x)", "int32[2,3] {1, 2, 3, 4, 5, 6}"},
    {"float[4,1,3] x", "", "y = ai.graphcore.Reverse<dimensions = [2, -2]>(x)", "!-2 is negative"},
    {"float[4,1,3] x", "", "y = ai.graphcore.Reverse<dimensions = [1, 1]>(x)", "!1 is repeated"},
    {"float[4,1,3] x", "", "y = ai.graphcore.Reverse<dimensions = [3]>(x)", "!3 is beyond the rank"})

CASES(reduces_squares,
    {"float[5,3,7] x", "int64[1] a = {1}", "y = ReduceSumSquare<keepdims = 0>(x, a)", "float32[5,7]"},
    {"float[5,3,7] x", "int64[2] a = {0, 2}", "y = ReduceSumSquare(x, a)", "float32[1,3,1]"},
    {"float[5,3,7] x", "", "y = ReduceSumSquare<keepdims = 0>(x)", "float32[]"},
    {"", SIX, "y = ReduceSumSquare<noop_with_empty_axes = 1>(x)", "int32[2,3] {1, 4, 9, 16, 25, 36}"},
    {"float[1] x", "int64[1] a = {-2}", "y = ReduceSumSquare(x, a)", "![-1, 0]"},
    {"float[1] x", "int64[1] a = {1}", "y = ReduceSumSquare(x, a)", "![-1, 0]"})

CASES(slices_and_pads_at_their_limits,
    {"", SIX ", int64[1] s = {-1}, int64[1] e = {-9223372036854775808}", "y = Slice(x, s, e, s, e)", "int32[2,1] {3, 6}"},
    {"", SIX ", int64[1] s = {1}, int64[1] e = {9223372036854775807}", "y = Slice(x, s, e, s, e)", "int32[2,1] {2, 5}"},
    {"", SIX ", int64[1] s = {0}", "y = Slice(x, s, s, s, s)", "!a step is 0"},
    {"", SIX ", int64[4] p = {0, -4, 0, 3}, int32 c = {9}", "y = Pad(x, p, c)", "int32[2,2] {9, 9, 9, 9}"},
    {"", SIX ", int64[4] p = {-1, -1, 0, 3}", "y = Pad<mode = \"wrap\">(x, p)", "int32[1,5] {5, 6, 5, 6, 5}"},
    {"", SIX ", int64[4] p = {0, 5, -1, 0}", "y = Pad<mode = \"reflect\">(x, p)", "int32[1,8] {2, 1, 2, 3, 2, 1, 2, 3}"},
    {"", SIX ", int64[4] p = {-2, 0, 1, 0}", "y = Pad<mode = \"edge\">(x, p)", "!no element of axis 0"},
    {"", SIX ", int64[4] p = {-2, 0, -1, 0}", "y = Pad(x, p)", "!more than all of axis 0"},
    {"", SIX ", int64[4] p = {9223372036854775807, 0, 1, 0}", "y = Pad(x, p)", "!overflows"},
    {"", SIX ", int64[2] s = {1, 1}", "y, z = Split<axis = 1>(x, s)", "!does not add up"},
    {"", SIX, "z, y = Split<axis = 1, num_outputs = 2>(x)", "int32[2,1] {3, 6}"})

#define FAR_OUTSIDE "float[1,1,2,2] x = {1, 2, 3, 4}, float[1,1,2,2] grid = {-1e30, -1e30, 1e9, 1e9}"

CASES(samples_far_outside_an_image,
    {"", FAR_OUTSIDE, "y = GridSample(x, grid)", "float32[1,1,1,2] {0, 0}"},
    {"", FAR_OUTSIDE, "y = GridSample<padding_mode = \"border\">(x, grid)", "float32[1,1,1,2] {1, 4}"})

CASES(a_sequence_of_no_steps_ends_in_zeros,
    {"", "float[1,2,1] x = {0, 0}, float[1,1,1] w = {100}, float[1,2] b = {0, 0}, int32[2] n = {1, 0}, float[1,2,1] h = {5, 5}",
     "all, y = RNN(x, w, w, b, n, h)", "float32[1,2,1] {1, 0}"})

CASES(indices_out_of_range_are_errors,
    {"", SIX ", int64[1] i = {2}", "y = Gather(x, i)", "!index 2 is out of range for axis 0"},
    {"", SIX ", int32[1] i = {-3}", "y = Gather(x, i)", "!index -3 is out of range"},
    {"", "float[2,0] x = {}, int64[1] i = {2}", "y = Gather(x, i)", "!index 2 is out of range"},
    {"", SIX ", int64[1,1] i = {3}", "y = GatherElements<axis = 1>(x, i)", "!index 3 is out of range for axis 1"},
    {"", SIX ", int64[3,1] i = {0, 0, 0}", "y = GatherElements<axis = 1>(x, i)", "!do not fit"},
    {"", SIX ", int64[1,2] i = {1, -9223372036854775808}", "y = GatherND(x, i)", "!out of range for axis 1"},
    {"", SIX ", int64[1,3] i = {0, 0, 0}", "y = GatherND(x, i)", "!do not fit"},
    {"", SIX ", int64[1,1] i = {2}, int32[1,1] u = {0}", "y = ScatterElements(x, i, u)", "!out of range"},
    {"", SIX ", int64[1,1] i = {2}, int32[1,3] u = {0, 0, 0}", "y = ScatterND(x, i, u)", "!out of range"},
    {"", SIX ", int64[1,1] i = {0}, int32[1,2] u = {0, 0}", "y = ScatterND(x, i, u)", "!the indices select [1,3]"},
    {"", SIX ", int64 i = {1}", "s = SequenceConstruct(x) y = SequenceAt(s, i)", "!position 1 is out of range"})

CASES(sizes_stay_symbolic,
    {"float[B,N,12] x", "int64[2] t = {-1, 4}", DIMS "s = Concat<axis = 0>(b, n, t) " RESHAPE, "float32[B,N,3,4]"},
    {"float[B,N,12] x", "int64[1] t = {12}", DIMS "m = Mul(b, n) s = Concat<axis = 0>(m, t) " RESHAPE, "float32[B*N,12]"},
    {"float[B,N,12] x", "int64[2] s = {-1, 6}", RESHAPE, "float32[2*B*N,6]"},
    {"float[B,N] x", "", DIMS "s = Concat<axis = 0>(n, b) " RESHAPE, "float32[N,B]"},
    {"float[B,N] x", "int64[2] i = {1, 0}", DIMS "s = Gather(shape, i) y = ConstantOfShape(s)", "float32[N,B]"},
    {"float[B,N] x", "", DIMS "p, q = Split<num_outputs = 2>(shape) y = ConstantOfShape(q)", "float32[N]"},
    {"float[B,N] x", "int64 zero = {0}, int64 one = {1}", "n = Size(x) y = Range(zero, n, one)", "int64[B*N]"},
    {"float[B,N] x", "int64[1] zero = {0}", DIMS "d = Concat<axis = 0>(x, x) y = Slice(d, zero, b)", "float32[B,N]"},
    {"float[B,N] x", "", "d = Concat<axis = 0>(x, x) z, y = Split<num_outputs = 2>(d)", "float32[B,N]"},
    {"float[B,N] x", "int64[2] r = {2, 1}", "y = Tile(x, r)", "float32[2*B,N]"},
    {"float[B,N] x", "int64[4] p = {0, 1, 0, 2}", "y = Pad(x, p)", "float32[B,N+3]"},
    {"float[B,N] x", "float[2] s = {1, 2}", "y = Resize(x, , s)", "float32[B,2*N]"},
    {"float[B,N,N] x", "", "y = Trilu(x)", "float32[B,N,N]"},
    {"float[B,8,H,W] x", "", "y = DepthToSpace<blocksize = 2>(x)", "float32[B,2,2*H,2*W]"},
    {"float[B,N] x", "float s = {1}", "q = QuantizeLinear(x, s) y = DequantizeLinear(q, s)", "float32[B,N]"},
    {"float[B,2] x", "float[2] s = {1, 2}", "y = QuantizeLinear(x, s)", "uint8[B,2]"},
    {"float[B,C] x, int64[B] t", "", "y = SoftmaxCrossEntropyLoss<reduction = \"none\">(x, t)", "float32[B]"},
    {"float[B,3,H,W] x, float[B,N,4,2] grid", "", "y = GridSample(x, grid)", "float32[B,3,N,4]"},
    {"float[T,B,3] x, float[1,8,3] w, float[1,8,2] r", "", "y = LSTM(x, w, r)", "float32[T,1,B,2]"},
    {"float[B,N] x, float[N,K] w", "", "y = Einsum<equation = \"ij,jk\">(x, w)", "float32[B,K]"},
    {"float[B,N] x", "float[1,8] table = {0, 0, 0, 0, 0, 0, 0, 0}, int64[1] zero = {0}, int64[1] one = {1}",
     DIMS "front = Slice(table, zero, n, one) y = Add(x, front)", "float32[B,N]"})

// Each of these would be wrong for a size of 0 or 1.
CASES(ambiguous_sizes_are_not_claimed,
    {"float[B,N,4] x", "int64[1] t = {4}", DIMS "f = Flatten<axis = 2>(x) s = Concat<axis = 0>(b, n, t) y = Reshape(f, s)", "float32[B,?,4]"},
    {"", "float[0,4] x = {}, int64[3] s = {0, 0, 4}", RESHAPE, "float32[0,4,4] {}"}, // The one above, for B = N = 0.
    {"float[2,N,4] x", "int64[1] t = {4}", DIMS "f = Flatten<axis = 2>(x) s = Concat<axis = 0>(b, n, t) y = Reshape(f, s)", "float32[2,N,4]"},
    {"float[B,N] x", "int64[1] t = {-1}", DIMS "m = Mul(b, n) s = Concat<axis = 0>(m, t) " RESHAPE, "float32[?,?]"},
    {"float[N] x", "int64[1] s = {1}, int64[1] e = {9223372036854775807}", "y = Slice(x, s, e)", "float32[?]"},
    {"float[N] x", "int64[1] s = {0}, int64[1] e = {1}", "y = Slice(x, s, e)", "float32[?]"},
    {"float[B,N] x, float[0] none", "int64[1] last = {-1}", DIMS "y = Slice(none, last, n)", "float32[0]"},
    {"float[N] x, int64[1] s", "", "y = Expand(x, s)", "float32[?]"})

#define DOUBLING "<body = b (int64 i, bool go, float[1] v) => (bool again, w) {again = Identity(go) w = Concat<axis = 0>(v, v)}>"
#define COUNTING "<body = b (int64 i, bool go) => (bool again, int64 seen) {again = Identity(go) seen = Identity(i)}>"

CASES(control_flow,
    {"float[1] x, int64 n", "", "y = Loop(n, , x) " DOUBLING, "float32[?]"},
    {"", "float[1] x = {7}, int64 n = {2}", "y = Loop(n, , x) " DOUBLING, "float32[4] {7, 7, 7, 7}"},
    {"", "float[1] x = {7}, int64 n = {0}", "y = Loop(n, , x) " DOUBLING, "float32[1] {7}"},
    {"float[N] x", "bool go_on = {1}", "n = Size(x) y = Loop(n, go_on) " COUNTING, "int64[N]"},
    {"bool c", "int64 n = {3}", "y = Loop(n, c) " COUNTING, "int64[?]"},
    {"", "int64 n = {3}, bool c = {1}", "y = Loop(n, c) " COUNTING, "int64[3] {0, 1, 2}"},
    {"", "int64 n = {3}, bool c = {0}", "y = Loop(n, c) " COUNTING, "int64[0] {}"},
    {"bool c, float[2,3] p, float[2,4] q", "",
     "y = If(c) <then_branch = t () => (u) {u = Neg(p)}, else_branch = e () => (v) {v = Neg(q)}>", "float32[2,?]"},
    {"", SIX ", int32[2] zero = {0, 0}",
     "total, y = Scan<num_scan_inputs = 1, scan_input_axes = [-1], scan_input_directions = [1], scan_output_axes = [1],"
     "body = b (int32[2] s, int32[2] v) => (t, u) {t = Add(s, v) u = Identity(t)}>(zero, x)", "int32[2,3] {3, 5, 6, 6, 11, 15}"})

CASES(sequences,
    {"", SIX, "s = SplitToSequence<axis = 1, keepdims = 0>(x) t = SequenceErase(s) y = ConcatFromSequence<axis = 0, new_axis = 1>(t)", "int32[2,2] {1, 4, 2, 5}"},
    {"", SIX ", int64 two = {2}, int64 last = {-1}", "s = SplitToSequence<axis = 1>(x, two) y = SequenceAt(s, last)", "int32[2,1] {3, 6}"},
    {"", SIX ", int32[1,3] z = {0, 0, 0}, int64 first = {0}",
     "e = SequenceEmpty<dtype = 6>() s = SequenceInsert(e, x) t = SequenceInsert(s, z, first) y = ConcatFromSequence<axis = 0>(t)", "int32[3,3] {0, 0, 0, 1, 2, 3, 4, 5, 6}"},
    {"", "int64 n = {5}, bool c = {1}", "e = SequenceEmpty<dtype = 7>() s = Loop(n, c, e) <body = b (int64 i, bool go, seq(int64) so_far) => (bool again, more)"
     "{again = Identity(go) more = SequenceInsert(so_far, i)}> y = ConcatFromSequence<axis = 0, new_axis = 1>(s)", "int64[5] {0, 1, 2, 3, 4}"},
    {"", SIX, "s = SequenceConstruct(x, x) y = SequenceLength(s)", "int64[] {2}"},
    {"float[B,2] x", "", "s = SequenceConstruct(x, x) y = ConcatFromSequence<axis = 0>(s)", "float32[2*B,2]"},
    {"", "", "s = SequenceEmpty() y = ConcatFromSequence<axis = 0>(s)", "!the sequence is empty"})

#define MEAN_NEAR "m = ReduceMean<keepdims = 0>(r) gap = Sub(m, mean) size = Abs(gap) y = Less(size, near)"

CASES(random_draws,
    {"", "", "a = RandomUniform<shape = [1]>() b = RandomUniform<shape = [1]>() y = Equal(a, b)", "bool[1] {false}"},
    {"", "float[1] x = {0}", "a = RandomNormalLike(x) b = RandomNormalLike(x) y = Equal(a, b)", "bool[1] {false}"},
    {"", "int64 n = {2}", "r = Loop(n, \"\") <body = b (int64 i, bool go) => (bool again, d) {again = Identity(go) d = RandomUniform<shape = [1]>()}>"
     "p, q = Split<num_outputs = 2>(r) y = Equal(p, q)", "bool[1,1] {false}"},
    {"", "float mean = {3}, float near = {0.05}", "r = RandomUniform<shape = [9999], low = 2.0, high = 4.0>() " MEAN_NEAR, "bool[] {true}"},
    {"", "float mean = {4}, float near = {0.3}", "d = RandomNormal<shape = [9999], scale = 2.0>() r = Mul(d, d) " MEAN_NEAR, "bool[] {true}"},
    {"", "float mean = {0.25}, float near = {0.02}, int64[1] s = {9999}", "p = Expand(mean, s) r = Bernoulli(p) " MEAN_NEAR, "bool[] {true}"},
    {"", "float mean = {0.75}, float near = {0.02}, float[1,2] x = {0, 1.0986}", "c = Multinomial<sample_size = 9999>(x) r = Cast<to = 1>(c) " MEAN_NEAR, "bool[] {true}"},
    {"", "float mean = {1}, float near = {0.1}, int64[1] s = {9999}, float p = {0.75}, bool on = {1}", "x = Expand(mean, s) r = Dropout(x, p, on) " MEAN_NEAR, "bool[] {true}"})

#define WINDOW "<axes = [1], sizes = [2]>"

CASES(graphcore_functions,
    {"", SIX, "y = ai.graphcore.Slice<starts = [1], ends = [2]>(x)", "int32[1,3] {4, 5, 6}"},
    {"", SIX, "y = ai.graphcore.Subsample<strides = [1, 2]>(x)", "int32[2,2] {1, 3, 4, 6}"},
    {"", "float[2] x = {1, 2}", "s = ai.graphcore.Scale<scale = 3.0>(x) y = ai.graphcore.ScaledAdd<scale1 = 0.5>(s, x)", "float32[2] {3.5, 7}"},
    {"", SIX, "y = ai.graphcore.BinaryConstScalar<op = \"Sub\", value = 2.0, scalar_in_index = 0>(x)", "int32[2,3] {1, 0, -1, -2, -3, -4}"},
    {"", "float[4] x = {0.5, -2.5, 1.5, 1.25}", "y = ai.graphcore.Round(x)", "float32[4] {1, -3, 2, 1}"},
    {"", "float[3] a = {-7, 7, 6}, float[3] b = {3, -3, -3}", "y = ai.graphcore.Remainder(a, b)", "float32[3] {2, -2, 0}"},
    {"", "int32 a = {5}, int32 b = {3}", "y = ai.graphcore.BitwiseXnor(a, b)", "int32[] {-7}"},
    {"", "float[2] x = {-1, 3}", "y = ai.graphcore.L1<lambda = 0.5, reduction = \"Sum\">(x)", "float32[] {2}"},
    {"", "float[2,2] p = {-1, -2, -3, -4}, int32[2] label = {1, 9}", "y = ai.graphcore.Nll<ignoreIndex = 9, inputIsLogProbability = 1>(p, label)", "float32[] {2}"},
    {"", "float[1,2,2] x = {1, 3, 0, 8}, float[2] s = {1, 2}", "y, m, d = ai.graphcore.GroupNormalization<num_groups = 2, epsilon = 0.0>(x, s, s)", "float32[1,2,2] {0, 2, 0, 4}"},
    {"", "float[4] x = {3, 1, 4, 2}", "v, y = ai.graphcore.Sort<descending = 1>(x)", "int32[4] {2, 0, 3, 1}"},
    {"", "float[4] x = {3, 1, 4, 2}", "y, i = ai.graphcore.ReduceMedian(x)", "float32[1] {2}"},
    {"", SIX ", uint32[1] at = {1}", "y = ai.graphcore.DynamicSlice" WINDOW "(x, at)", "int32[2,2] {2, 3, 5, 6}"},
    {"", SIX ", uint32[1] at = {2}", "y = ai.graphcore.DynamicSlice" WINDOW "(x, at)", "!out of range"},
    {"", SIX ", uint32[1] at = {0}", "y = ai.graphcore.DynamicZero" WINDOW "(x, at)", "int32[2,3] {0, 0, 3, 0, 0, 6}"},
    {"", SIX ", uint32[1] at = {1}, int32[2,2] u = {1, 1, 2, 2}", "y = ai.graphcore.DynamicAdd" WINDOW "(x, at, u)", "int32[2,3] {1, 3, 4, 4, 7, 8}"})
// clang-format on

// Larger than a tile on two sides, and not a multiple of it.
TEST(strided_copies_transpose_in_tiles) {
    enum { ROWS = 70, MIDDLE = 3, COLUMNS = 45, COUNT = ROWS * MIDDLE * COLUMNS };
    int32_t from[COUNT], to[COUNT];
    for (int i = 0; i < COUNT; i++)
        from[i] = i;
    strided_gather(sizeof(int32_t), 3, (int64_t[]){COLUMNS, MIDDLE, ROWS}, to, from,
                   (int64_t[]){1, COLUMNS, (int64_t)MIDDLE * COLUMNS});
    for (int i = 0; i < COUNT; i++)
        assert_int_equal(to[i],
                         (i % ROWS * MIDDLE + i / ROWS % MIDDLE) * COLUMNS + i / ROWS / MIDDLE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reshapes),
        cmocka_unit_test(each_wrong_reshape_has_its_own_error),
        cmocka_unit_test(squeezes_and_flattens),
        cmocka_unit_test(reverses),
        cmocka_unit_test(reduces_squares),
        cmocka_unit_test(slices_and_pads_at_their_limits),
        cmocka_unit_test(samples_far_outside_an_image),
        cmocka_unit_test(a_sequence_of_no_steps_ends_in_zeros),
        cmocka_unit_test(indices_out_of_range_are_errors),
        cmocka_unit_test(sizes_stay_symbolic),
        cmocka_unit_test(ambiguous_sizes_are_not_claimed),
        cmocka_unit_test(control_flow),
        cmocka_unit_test(sequences),
        cmocka_unit_test(random_draws),
        cmocka_unit_test(graphcore_functions),
        cmocka_unit_test(strided_copies_transpose_in_tiles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
