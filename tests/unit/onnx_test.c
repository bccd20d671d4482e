// Loading and writing models: what is refused, what passes through, and how nodes are spelt.
#include "ir/order.h"
#include "language/library.h"
#include "tests/support/model_text.h"
#include "tests/support/unit.h"

#include "ir/hints.h"
#define OPSET(n) "<ir_version: 8, opset_import: [\"\" : " #n ", \"vendor\" : 1]> "
#define VECTORS "g (float[2] x) => (float[2] y) "
#define CUBE "g (float[2,3,4] x) => (float[] y) "

typedef struct Fixture {
    Arena arena;
    const OpTable *ops;
} Fixture;

#define ARENA (&((Fixture *)*state)->arena)
#define OPS (((Fixture *)*state)->ops)

static const char *printed(void **state, const char *text, const LoadOptions *options) {
    Model *model = model_from_text(OPS, text, options);
    const char *result = model_to_text(ARENA, model);
    onnx_close(model);
    onnx_close(model_from_text(OPS, result, NULL));
    return result;
}

TEST(bad_models_are_refused_with_the_cause) {
    static const char *const cases[][2] = {
        {VECTORS "{ y = Add (x, t)\n t = Neg (y) }", ":2:6: error: 2 nodes form a cycle: node 't'"},
        {VECTORS "{ y = Neg (y) }", "node 'y' (Neg) reads its own output"},
        {VECTORS "{ y = Neg (z) }", "node 'y' (Neg): nothing defines its input 'z'"},
        {VECTORS "{ y = Neg (x) y = Abs (x) }", "(Abs): 'y' is defined twice"},
        {VECTORS "{ t = Neg (x) }", "output 'y': nothing defines it"},
        {VECTORS "<float[3] w = {1, 2, 3}> { [sum] y = Add (x, w) }", "node 'sum' (Add): "},
        {VECTORS "<float[2] w = {1}> { y = Add (x, w) }",
         "initializer 'w' of node 'y' (Add): it has 1 elements, but its shape needs 2"},
        {VECTORS "<float[4294967296,4294967296] w = {}> { y = Neg (x) }", "its size overflows"},
        {VECTORS "<float[-1] w = {}> { y = Neg (x) }", "negative size"},
        {"g (float[4294967296,4294967296] x) => (float[] x) {}", "input 'x': its size overflows"},
        {"g (float[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1] x) => () {}",
         "rank is above the limit of 32"},
        {VECTORS "{ y = Flatten <axis = \"1\"> (x) }", "attribute 'axis': it cannot be of type"},
        {VECTORS "{ y = Constant () }", "it has no value"},
        {OPSET(9) VECTORS "{ y = Clip (x, x) }", "too many inputs for opset 9"},
        {"<ir_version: 8> " VECTORS "{ y = Neg (x) }", "opset_import does not give a version"},
        {"g (bool c) => (bool y) { y = If (c) <then_branch = t () => (bool c) {}> }",
         "one then_branch and one else_branch"},
        {"g (bool c) => (bool y) { y = If (c) <then_branch = t () => (bool a) { a = Not (y) }, "
         "else_branch = e () => (bool b) { b = Not (c) }> }",
         "reads its own output"},
        // Syntax.
        {VECTORS "{\n y = Neg (x }", ":2:13: error: expected ',' or ')', not '}'"},
        {VECTORS "{ y = Neg (x)", "the text ends too soon"},
        {"g (float32[2] x) => () {}", "'float32' is not a type"},
        {"<ir_verson: 8> g () => () {}", "did you mean 'ir_version'"},
        {"<ir_version: \"8\"> g () => () {}", "ir_version takes one integer"},
        {"<doc_string: 8> g () => () {}", "doc_string takes one \"string\""},
        {"<doc_string: \"8> g () => () {}", "this string has no end"},
        {"g () => () <int8 k = {128}> {}", "out of range for int8"},
        {"g () => () <float k = {1e39}> {}", "out of range for float"},
        {"g () => () <float16 k = {1.5}> {}", "written as its bits"},
        {"g () => () <float[N] k = {1}> {}", "must be numbers"},
        {VECTORS "{ y = Transpose <perm = []> (x) }", "an empty list needs a type"},
        {VECTORS "{ y = Pad <mode = \xE2\x80\x9C"
                 "edge\xE2\x80\x9D> (x) }",
         "curly"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *report = model_text_error(ARENA, OPS, cases[i][0], NULL);
        assert_contains(report, cases[i][1]);
    }
}

TEST(what_is_not_understood_passes_through) {
    static const char *const cases[][2] = {
        {OPSET(18) VECTORS,
         "y = vendor.Relu <f = 0.5, s = [\"a\"], t = int8[1] {-3}> (x, \"\", x)"},
        {OPSET(18) VECTORS, "y = Relu <novel = 1> (x)"},
        {OPSET(18) VECTORS, "y = Gelu (x)"},
        {OPSET(18) VECTORS, "y = ReduceMax <keepdims = 2> (x)"},
        {OPSET(18) "g (float[2,2] x) => (float[2,2] y) ", "y = Gemm <transA = -1> (x, x)"},
        {OPSET(18) VECTORS, "y, \"\" = vendor.F:second (x)"},
        {OPSET(99) VECTORS, "y = Relu (x)"},
        {OPSET(6) VECTORS, "y = Dropout (x)"},
        {OPSET(9) "g (float[2] x) => (float[2] y, float[2] m) ", "y, m = Dropout (x)"},
        {OPSET(18) "g (float[2] x) => (string[2] y) ", "y = Cast <to = 8> (x)"},
        {OPSET(21) "g (int4[2] x) => (int4[2] y) ", "y = Transpose (x)"},
        {OPSET(23) "g (float8e5m2 x) => (float8e4m3fnuz y) ", "y = Cast <to = 18> (x)"},
        {OPSET(18) VECTORS, "y = com.microsoft.FastGelu (x, x, x)"},
        {OPSET(18) "g (float[1,1,1] x) => (float[] y) ",
         "y = RNN <activations = [\"Relu\"]> (x, x, x)"},
        {OPSET(18) "g (optional(seq(float)) x) => (optional(seq(float)) y) ", "y = Identity (x)"},
        {OPSET(18) "g () => (string y) ", "y = Constant <value_string = \"a \\\"b\\\"\"> ()"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Model *model =
            model_from_text(OPS, arena_format(ARENA, "%s{ %s }", cases[i][0], cases[i][1]), NULL);
        require(model->graph->first->opaque);
        const char *text = model_to_text(ARENA, model);
        assert_contains(text, cases[i][1]);
        onnx_close(model);
    }
}

TEST(old_spellings_are_read_and_written) {
    // A model, the op that it means, its spelling afresh in its own opset, and that in opset 23.
    static const char *const cases[][4] = {
        {OPSET(9) CUBE "{ y = Slice <starts = [1], ends = [3], axes = [-1]> (x) }", "Slice",
         "Slice <starts = [1], ends = [3], axes = [2]> (x)", "Slice (x, starts, ends, axes)"},
        {OPSET(9) CUBE "{ y = Clip <min = 0.5> (x) }", "Clip", "Clip <min = 0.5> (x)",
         "Clip (x, min)"},
        {OPSET(9) CUBE "{ y = Pad <pads = [0,0,1,0,0,1], value = 2.0> (x) }", "Pad",
         "value = 2.0> (x)", "Pad (x, pads, constant_value)"},
        {OPSET(9) CUBE "{ y, i = TopK <k = 2> (x) }", "TopK", "<k = 2", "int64[1] k = {2}"},
        {OPSET(9) CUBE "{ y, unread = Dropout <ratio = 0.25> (x) }", "Dropout",
         "Dropout <ratio = 0.25> (x)", "Dropout (x, ratio)"},
        {OPSET(11) CUBE "{ y = Softmax <axis = 2> (x) }", "Softmax", "Softmax <axis = 2> (x)",
         "y = Softmax"},
        {OPSET(11) CUBE "{ y = Softmax (x) }", "FlatSoftmax", "y = Softmax (x)", "= Flatten (x)"},
        {OPSET(11) CUBE "{ y, z = Split (x) }", "Split", "Split <split = [1, 1]> (x)",
         "Split (x, split)"},
        {OPSET(11) "g (float[N] x) => (float[] y) { y, z = Split (x) }", "Split", "Split (x)",
         "Split <num_outputs = 2> (x)"},
        {OPSET(11) "g (float[N,M,2] x) => (float[] y) { y = Hardmax (x) }", "FlatHardmax",
         "Hardmax (x)", "= Shape (x)"},
        {OPSET(17) CUBE "{ y = ReduceMean <axes = [1]> (x) }", "ReduceMean",
         "ReduceMean <axes = [1]> (x)", "ReduceMean (x, axes)"},
        {OPSET(7) CUBE "{ y = Upsample <scales = [1.0, 1.0, 2.0]> (x) }", "Resize",
         "Upsample <scales = [1.0, 1.0, 2.0]> (x)",
         "\"asymmetric\", nearest_mode = \"floor\"> (x, \"\", scales)"},
        {OPSET(11) CUBE "<float[0] no = {}, int64[3] s = {2,3,8}> { y = Resize (x, no, no, s) }",
         "Resize", "Resize (x, no, no, s)", "Resize (x, \"\", \"\", s)"},
        {OPSET(9) "g (float[3] x, int64[3] i) => (float[] y) { y = Scatter (x, i, x) }",
         "ScatterElements", "y = Scatter (x, i, x)", "y = ScatterElements (x, i, x)"},
        {OPSET(18) "g (float[1,4,3] x, float[2] s) => (float[] y) "
                   "{ y = GroupNormalization <num_groups = 2> (x, s, s) }",
         "PerGroupNormalization", "(x, s, s)", "{0, 0, 1, 1}"},
        {OPSET(13) "g (float[9] x, int32[1] s) => (float[] y) <int32[1] e = {5}> "
                   "{ y = Slice (x, s, e) }",
         "Slice", "Slice (x, s, e", "int32[1] e = {5}"},
        {OPSET(10) "g (uint8[1,1,3] x, uint8[1,1,N] w) => (int32[] y) { y = ConvInteger (x, w) }",
         "ConvInteger", "ConvInteger (x, w)", "ConvInteger (x, w)"},
        {OPSET(13) VECTORS "{ y = Relu <__ipu_number = 3> (x) }", "Relu", "<__ipu_number = 3>",
         "<__ipu_number = 3>"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Model *model = model_from_text(OPS, cases[i][0], NULL);
        assert_string_equal(model->graph->first->op->name, cases[i][1]);
        model->graph->first->flags |= NODE_REWRITTEN;
        const char *own = model_to_text(ARENA, model);
        assert_contains(own, cases[i][2]);
        onnx_close(model);
        const char *raised = printed(state, cases[i][0], &(LoadOptions){.opset = 23});
        assert_contains(raised, "ir_version: 11, opset_import: [\"\" : 23");
        assert_contains(raised, cases[i][3]);
    }
}

TEST(an_opset_says_what_it_lacks) {
    static const struct {
        const char *model;
        int last_without;
        const char *lack;
    } cases[] = {
        {"g (int8[2] x) => (int8[2] y) { y = Add (x, x) }", 13, "Add on int8 needs opset 14"},
        {"g (float[2] x) => (float[2] y) { y = Mish (x) }", 17, "Mish needs opset 18"},
        {"g (float x) => (bfloat16 y) { y = Cast <to = 16> (x) }", 12, "Cast to bfloat16"},
        {CUBE "{ y = Softmax <axis = 1> (x) }", 12, "an axis other than the last"},
        {CUBE "{ y = Shape <start = 1> (x) }", 14, "with this start needs opset 15"},
        {"g (float[2,2] x) => (float[] y) { y = Gemm (x, x) }", 10, "without a bias"},
        {"g (float[2] x, float m) => (float[] y) { y = Clip (x, m) }", 10, "a computed min"},
        {"g (double x) => (double y) <double m = {0.1}> { y = Clip (x, m) }", 10, "a float64 min"},
        {"g (float[0] x) => (float[] y) <int64[2] s = {2, 0}> { y = Reshape <allowzero = 1> (x, s) "
         "}",
         13, "allowzero"},
        {"g (float[2] x, int64[2] i) => (float[] y) "
         "{ y = ScatterElements <reduction = \"max\"> (x, i, x) }",
         17, "with \"max\" needs opset 18"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Model *model = model_from_text(OPS, cases[i].model, NULL);
        Error error;
        model->opset = cases[i].last_without + 1;
        require(onnx_can_express(&model->arena, model, model->graph->first, &error));
        model->opset--;
        require(!onnx_can_express(&model->arena, model, model->graph->first, &error));
        assert_contains(error.message, cases[i].lack);
        onnx_close(model);
    }
}

TEST(raising_refuses_what_it_cannot_respell) {
    static const char *const cases[][2] = {
        {OPSET(11) "g (string[1] x) => (string y) { y = Squeeze <axes = [0]> (x) }",
         "the op changed in opset 13"},
        {OPSET(11) VECTORS "{ y = vendor.F (x) } <domain: \"vendor\", opset_import: [\"\" : 11]> "
                           "F (a) => (b) { b = Softmax (a) }",
         "function 'F': node 'b' (Softmax)"},
        {OPSET(13) VECTORS "{ y = Shape <end = \"last\"> (x) }", "it would be invalid in opset 18"},
        {OPSET(13) VECTORS "{ y = Mish (x, x) }", "it would be invalid in opset 18"},
        {OPSET(21) VECTORS "{ y = Neg <novel = 1> (x) }", "cannot be lowered"},
        {OPSET(9) VECTORS "{ y = GivenTensorFill (x) }", "the op changed in opset 10"},
    };
    LoadOptions options = {.opset = 18};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *report = model_text_error(ARENA, OPS, cases[i][0], &options);
        assert_contains(report, cases[i][1]);
    }
    const char *text = printed(state,
                               OPSET(11) VECTORS "{ y = vendor.F (x) } <domain: \"vendor\", "
                                                 "opset_import: [\"\" : 11]> F (a) => (b) "
                                                 "{ b = Neg (a) }",
                               &options);
    assert_contains(text, "<opset_import: [\"\" : 18], domain: \"vendor\">");
}

TEST(functions_are_inlined_for_running) {
    LoadOptions options = {.inline_functions = true};
    const char *text =
        printed(state,
                OPSET(18) VECTORS "{ b = vendor.F <k = 0.5> (x) y = vendor.F (b) } "
                                  "<domain: \"vendor\", opset_import: [\"\" : 18]> "
                                  "F <k: float = 2.0> (a, low) => (b) "
                                  "{ x = Clip (a, low) b = Elu <alpha: float = @k> (x) }",
                &options);
    assert_contains(text, "\"F_1/x\" = Clip (x, \"\")\n  b = Elu <alpha = 0.5> (\"F_1/x\")");
    assert_contains(text, "y = Elu <alpha = 2.0> (\"F_2/x\")");
    text =
        printed(state,
                "<ir_version: 8, opset_import: [\"vendor\" : 1]> " VECTORS "{ y = vendor.F (x) } "
                "<domain: \"vendor\", opset_import: [\"\" : 23, \"other\" : 1]> "
                "F (a) => (b) { t = other.G (a) b = Neg (t) }",
                &options);
    assert_contains(text, "[\"vendor\" : 1, \"other\" : 1, \"\" : 23]");
    text = model_text_error(ARENA, OPS,
                            OPSET(18) VECTORS "{ y = vendor.F (x) } <domain: \"vendor\"> "
                                              "F (a) => (b) { b = vendor.F (a) }",
                            &options);
    assert_contains(text, "a function calls itself");
}

TEST(shapes_are_fixed_on_request) {
    const char *model = "g (float[N,?] x, float[N] u) => (float[N,M] y) { y = Neg (x) }";
    InputShape shape = {"x", 2, (int64_t[]){5, 7}, NULL};
    LoadOptions options = {.shapes = &shape, .shape_count = 1};
    const char *text = printed(state, model, &options);
    assert_contains(text, "(float[5,7] x, float[5] u) => (float[5,7] y)");
    text = model_text_error(ARENA, OPS, "g (float[N,N] x) => () {}", &options);
    assert_contains(text, "input 'x': it is float32[N,N], which cannot be float32[5,7]");
    shape.name = "z";
    text = model_text_error(ARENA, OPS, model, &options);
    assert_contains(text, "no input or dimension 'z'");
}

TEST(declarations_give_only_a_dtype_that_inference_does_not_know) {
    Model *model = model_from_text(OPS,
                                   OPSET(18) "g (float[N,\"?\",\"?\",-1] x) => (float[] y) "
                                             "<float[1,2,3,4] stale, int8[N,3] told> "
                                             "{ stale = Neg (x) told = vendor.F (x) y = Abs (x) }",
                                   NULL);
    const Dim *dims = model->graph->first->outputs[0]->type.dims;
    assert_string_equal(dim_name(dims[0]), "N");
    require(!dim_same(dims[1], dims[2]) && !dim_known(dims[3]));
    assert_string_equal(type_string(ARENA, model->graph->first->next->outputs[0]->type),
                        "int8[...]");
    const char *text = model_to_text(ARENA, model);
    assert_contains(text, "(float[N,\"?\",\"?\",-1] x) => (float[] y)\n<\n  int8[N,3] told\n>");
    onnx_close(model);
}

TEST(initializers_that_are_inputs_are_constants_only_in_old_files) {
    for (int version = 3; version <= 4; version++) {
        Model *model = model_from_text(
            OPS,
            arena_format(ARENA,
                         "<ir_version: %d, opset_import: [\"\" : 8]> g (float x, float w = {2}) "
                         "=> (float y) { k = Constant <value = float {3}> () y = Sum (x, w, k) }",
                         version),
            NULL);
        const Value *weight = model->graph->first->inputs[1];
        require(version == 3 ? weight->constant && !weight->initial
                             : weight->initial && !weight->constant);
        const char *text = model_to_text(ARENA, model);
        assert_contains(text, version == 3 ? "(float x, float w, float k)" : "(float x, float w)");
        onnx_close(model);
    }
}

TEST(outputs_keep_their_names_whatever_replaces_them) {
    Model *model = model_from_text(OPS,
                                   "g (float x) => (float a, float b, float c, float x, float c) "
                                   "{ t = Neg (x) a = Abs (t) b = Abs (t) c = Abs (x) }",
                                   NULL);
    Node *neg = model->graph->first;
    while (neg->next) {
        value_replace(neg->next->outputs[0], neg->next->inputs[0]);
        node_remove(neg->next);
    }
    const char *text = model_to_text(ARENA, model);
    assert_contains(text, "{\n  a = Neg (x)\n  b = Identity (a)\n  c = Identity (x)\n}");
    assert_contains(text, "(float a, float b, float c, float x, float c)");
    assert_int_equal(onnx_count_nodes(model), 3);
    onnx_close(model);
}

TEST(a_node_that_leaves_its_branch_gets_a_name_of_its_own) {
    Model *model = model_from_text(
        OPS,
        "g (float x, bool c) => (float y) { y = If (c) <"
        "else_branch = e () => (float b) { t = Abs (x) t_1 = Sin (t) b = Cos (t_1) },"
        "then_branch = t () => (float a) { t = Neg (x) a = Exp (t) }> }",
        NULL);
    Node *branch = model->graph->first;
    assert_string_equal(branch->subgraphs[0]->name, "t");
    node_move(branch->subgraphs[0]->first, model->graph, branch);
    const char *text = model_to_text(ARENA, model);
    assert_contains(text, "t = Neg (x)");
    assert_contains(text, "t_2 = Abs (x)\n      t_1 = Sin (t_2)");
    onnx_close(model);
}

TEST(nodes_are_sorted_by_their_captures_too) {
    const char *text = printed(state,
                               "g (float x, bool c) => (float y) { y = If (c) <"
                               "then_branch = t () => (float a) { a = Exp (late) },"
                               "else_branch = e () => (float y) { y = MatMul (x, x) }>"
                               "late = Neg (x) }",
                               NULL);
    assert_contains(text, "{\n  late = Neg (x)\n  y = If");
    assert_contains(text, "y_1 = MatMul (x, x)"); // Invalid, but perhaps never run.
}

TEST(variants_are_written_in_their_domain_and_load_as_their_op) {
    Model *model = model_from_text(
        OPS, OPSET(13) CUBE "<int64[1] s = {-1}> { y = Reshape <__names = [\"a\", \"b\"]> (x, s) }",
        NULL);
    assert_string_equal(hints_get(model->graph->first->hints, "__names").string, "a,b");
    model->graph->first->variant = &(Variant){.name = "ViewOfIt"};
    const char *text = model_to_text(ARENA, model);
    onnx_close(model);
    assert_contains(text, "\"ai.graphcore\" : 1");
    assert_contains(text, "y = ai.graphcore.ViewOfIt");
    text = printed(state, text, NULL);
    assert_contains(text, "y = Reshape <__names = [\"a\", \"b\"]> (x, s)");
}

static const char *nested_ifs(Arena *arena, int depth) {
    Text text = {.arena = arena};
    text_add(&text, "g (bool c) => (bool y0) {");
    for (int i = 0; i < depth; i++)
        text_format(&text,
                    "[n] y%d = If (c) <else_branch = e () => (bool z) { z = Not (c) }, "
                    "then_branch: graph = t () => (bool y%d) {",
                    i, i + 1);
    text_format(&text, "y%d = Not (c)", depth);
    for (int i = 0; i < depth; i++)
        text_add(&text, "}>");
    text_add(&text, "}");
    return text_string(&text);
}

TEST(nesting_has_a_limit) {
    const char *text = printed(state, nested_ifs(ARENA, 128), NULL);
    assert_contains(text, "y128 = Not (c)");
    for (int depth = 129; depth < 5000; depth *= 3) {
        text = model_text_error(ARENA, OPS, nested_ifs(ARENA, depth), NULL);
        assert_contains(text, "the limit is 128 levels");
    }
}

int main(void) {
    Fixture fixture = {0};
    fixture.ops = library_shipped(&fixture.arena)->ops;
#define CASE(name) cmocka_unit_test_prestate(name, &fixture)
    const struct CMUnitTest tests[] = {
        CASE(bad_models_are_refused_with_the_cause),
        CASE(what_is_not_understood_passes_through),
        CASE(old_spellings_are_read_and_written),
        CASE(an_opset_says_what_it_lacks),
        CASE(raising_refuses_what_it_cannot_respell),
        CASE(functions_are_inlined_for_running),
        CASE(shapes_are_fixed_on_request),
        CASE(declarations_give_only_a_dtype_that_inference_does_not_know),
        CASE(initializers_that_are_inputs_are_constants_only_in_old_files),
        CASE(outputs_keep_their_names_whatever_replaces_them),
        CASE(a_node_that_leaves_its_branch_gets_a_name_of_its_own),
        CASE(nodes_are_sorted_by_their_captures_too),
        CASE(variants_are_written_in_their_domain_and_load_as_their_op),
        CASE(nesting_has_a_limit),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&fixture.arena);
    return failures;
}
