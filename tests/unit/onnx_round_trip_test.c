// Seeded properties of the file layer: what is written reads back the same, in every form.
#include <unistd.h>

#include "base/random.h"
#include "ir/order.h"
#include "language/library.h"
#include "onnx/proto/schema.h"
#include "tests/support/model_text.h"
#include "tests/support/unit.h"

#define PICK(random, array) ((array)[random_below((random), COUNT_OF(array))])

// ---- Random models, as text

typedef struct Maker {
    Random random;
    Text text;
    VEC(const char *) visible; // All are float[2,3].
    int serial;
} Maker;

static const char *new_name(Maker *maker) {
    static const char *const stems[] = {"t", "/a/b:", "größe ", "\\\"", "float", "inf_", ""};
    return arena_format(maker->text.arena, "\"%s%d_\"", PICK(&maker->random, stems),
                        maker->serial++);
}

static const char *any_visible(Maker *maker) {
    return maker->visible.items[random_below(&maker->random, maker->visible.count)];
}

static void add_body(Maker *maker, int depth, const char *output);

static void add_node(Maker *maker, int depth, const char *output) {
    static const char *const ops[] = {"Add", "Max", "vendor.F <i = -1, f = [-0.0, 1e-45]>",
                                      "vendor.G <s = \"\\\\\", e: ints = [], t = seq(bool[])>"};
    Text *text = &maker->text;
    text_format(text, "[%s] %s = ", random_below(&maker->random, 2) ? new_name(maker) : "", output);
    int kind = random_below(&maker->random, depth < 3 ? 5 : 4);
    if (kind == 4) {
        text_add(text, "If (c) <");
        for (int i = 0; i < 2; i++) {
            const char *result = new_name(maker);
            text_format(text, "%s = b () => (float[2,3] %s)", i ? ", then_branch" : "else_branch",
                        result);
            add_body(maker, depth + 1, result);
        }
        text_add(text, ">\n");
    } else if (kind == 3) {
        text_format(text, "Constant <value = float[2,3] {%.9g, %.9g, inf, -inf, nan, -0.0}> ()\n",
                    random_normal(&maker->random), 1e30 * random_normal(&maker->random));
    } else if (kind == 2) {
        text_format(text, "Clip (%s, \"\", high)\n", any_visible(maker));
    } else {
        text_format(text, "%s", PICK(&maker->random, ops));
        text_format(text, " (%s, ", any_visible(maker));
        text_format(text, "%s)\n", any_visible(maker));
    }
}

static void add_body(Maker *maker, int depth, const char *output) {
    int outer = maker->visible.count;
    text_add(&maker->text, "{\n");
    for (int left = random_below(&maker->random, 5); left > 0; left--) {
        const char *name = new_name(maker);
        add_node(maker, depth, name);
        PUSH(maker->text.arena, maker->visible, name);
    }
    add_node(maker, depth, output);
    text_add(&maker->text, "}");
    maker->visible.count = outer;
}

static const char *random_model(Arena *arena, uint64_t seed) {
    Maker maker = {.random = {seed}, .text.arena = arena};
    text_format(&maker.text,
                "<ir_version: 8, opset_import: [\"\" : %d, \"vendor\" : 1]> "
                "g (float[2,3] x, bool c, map(int64, float) m) => (float[2,3] y) "
                "<float high = {6}, uint64[1] unused = {18446744073709551615}, "
                "string[2] words = {\"a\", \"\"}>",
                11 + random_below(&maker.random, 13));
    PUSH(arena, maker.visible, "x");
    add_body(&maker, 0, "y");
    return text_string(&maker.text);
}

// ---- Models

static Bytes encoded(Arena *arena, const Model *model, bool verbatim) {
    Text bytes = {.arena = arena};
    Error error;
    assert_ok(onnx_encode(model, &(SaveOptions){.verbatim = verbatim}, &bytes, &error), &error);
    return (Bytes){(const uint8_t *)bytes.data, bytes.length};
}

static Model *decoded(const OpTable *ops, Bytes bytes) {
    Model *model = onnx_load_bytes("test.onnx", bytes.data, bytes.length, ops, NULL,
                                   &(Diagnostics){.stream = stderr});
    require(model);
    return model;
}

TEST(models_survive_both_forms) {
    Arena arena = {0};
    const OpTable *ops = library_shipped(&arena)->ops;
    for (uint64_t seed = 0; seed < 300; seed++) {
        SaveOptions options = {.verbatim = seed % 2};
        Model *first = model_from_text(ops, random_model(&arena, seed), NULL);
        Bytes bytes = encoded(&arena, first, options.verbatim);
        Model *second = decoded(ops, bytes);
        require(bytes_equal(encoded(&arena, second, options.verbatim), bytes));
        Error error;
        Text text = {.arena = &arena};
        assert_ok(onnx_print(second, &options, &text, &error), &error);
        Model *third = model_from_text(ops, text_string(&text), NULL);
        require(bytes_equal(encoded(&arena, third, options.verbatim), bytes));
        assert_int_equal(graph_count_nodes(third->graph), graph_count_nodes(first->graph));
        assert_ok(model_verify(third, &error), &error);
        onnx_close(first);
        onnx_close(second);
        onnx_close(third);
    }
    arena_free(&arena);
}

// Copies a message with a field from the future added to it, and to every message within it.
static void add_novelties(Writer *writer, Bytes bytes, Message message, int *count) {
    FOR_FIELDS (field, bytes) {
        Message child = schema_child(message, field.number);
        if (child == MESSAGE_NONE) {
            wire_put_raw(writer, field.whole);
            continue;
        }
        Nested nested = wire_begin(writer, field.number);
        add_novelties(writer, field.bytes, child, count);
        wire_end(writer, nested);
    }
    wire_put_string(writer, 1000, arena_format(writer->buffer.arena, "<novel %d>", (*count)++));
}

TEST(unknown_fields_survive_in_every_message) {
    Arena arena = {0};
    const OpTable *ops = library_shipped(&arena)->ops;
    for (uint64_t seed = 0; seed < 30; seed++) {
        Model *model = model_from_text(ops, random_model(&arena, seed), NULL);
        Writer writer = {.buffer.arena = &arena};
        int count = 0;
        add_novelties(&writer, encoded(&arena, model, true), MESSAGE_MODEL, &count);
        onnx_close(model);
        model = decoded(ops, wire_flatten(&writer));
        Bytes written = encoded(&arena, model, true);
        for (int i = 0; i < count; i++) {
            Bytes mark = bytes_of(arena_format(&arena, "<novel %d>", i));
            require(memmem(written.data, written.length, mark.data, mark.length));
        }
        onnx_close(model);
    }
    arena_free(&arena);
}

TEST(damaged_files_are_refused_or_sound) {
    Arena arena = {0};
    const OpTable *ops = library_shipped(&arena)->ops;
    Random random = {1};
    for (uint64_t seed = 0; seed < 20; seed++) {
        Model *model = model_from_text(ops, random_model(&arena, seed), NULL);
        Bytes whole = encoded(&arena, model, true), graph = wire_bytes(whole, MODEL_GRAPH);
        onnx_close(model);
        for (int trial = 0; trial < 200; trial++) {
            Diagnostics quiet = {0};
            size_t cut =
                (size_t)random_below(&random, (int)(graph.data + graph.length - whole.data));
            require(!onnx_load_bytes("cut.onnx", whole.data, cut, ops, NULL, &quiet));
            assert_int_equal(quiet.errors, 1);
            uint8_t *flipped = COPY_ARRAY(&arena, uint8_t, whole.data, whole.length);
            flipped[cut] ^= 1U << random_below(&random, 8);
            model = onnx_load_bytes("flipped.onnx", flipped, whole.length, ops, NULL, &quiet);
            assert_int_equal(quiet.errors, model ? 1 : 2);
            Error error;
            if (model)
                assert_ok(model_verify(model, &error), &error);
            onnx_close(model);
        }
    }
    arena_free(&arena);
}

// ---- Tensors

static Tensor *random_tensor(Arena *arena, Random *random, DType dtype) {
    int64_t dims[3];
    int rank = random_below(random, 4);
    for (int i = 0; i < rank; i++)
        dims[i] = random_below(random, 13);
    Tensor *tensor = NULL;
    Error error;
    assert_ok(tensor_new(arena, dtype, rank, dims, &tensor, &error), &error);
    for (size_t i = 0; i < tensor_bytes(tensor); i++)
        ((uint8_t *)tensor->data)[i] = (uint8_t)random_below(random, dtype == DTYPE_BOOL ? 2 : 256);
    return tensor;
}

TEST(numbers_keep_their_bits_in_text) {
    Arena arena = {0};
    const OpTable *ops = op_table_new(&arena);
    Random random = {3};
    for (int trial = 0; trial < 30 * DTYPE_LIMIT; trial++) {
        DType dtype = trial % 2 ? DTYPE_FLOAT32 : (DType)(trial / 2 % DTYPE_LIMIT);
        if (dtype_size(dtype) == 0)
            continue;
        Tensor *tensor = random_tensor(&arena, &random, dtype);
        for (int64_t i = 0; i < tensor->count; i++)
            if (isnan(tensor_float(tensor, i)) || (dtype == DTYPE_FLOAT32 && i % 2))
                tensor_set_float(tensor, i, ldexp(random_normal(&random), (int)(i % 32) - 16));
        Model *model = model_new(ops, DEFAULT_OPSET);
        Value *constant = graph_add_constant(model->graph, NULL, tensor);
        graph_set_outputs(model->graph, 1, &constant, &(Port){.name = "y"});
        Model *again = model_from_text(ops, model_to_text(&arena, model), NULL);
        require(tensor_identical(again->graph->results->inputs[0]->constant, tensor));
        onnx_close(again);
        onnx_close(model);
    }
    arena_free(&arena);
}

static const char *scratch_path(Arena *arena, const char *ending) {
    return arena_format(arena, "%s/rewrite-tensor-%d%s", P_tmpdir, getpid(), ending);
}

static const Tensor *through_file(Arena *arena, const Tensor *tensor, const char *ending) {
    const char *path = scratch_path(arena, ending), *name = NULL;
    const Tensor *read = NULL;
    Error error;
    RunFiles files = {.transient = true};
    OutputSet set;
    assert_ok(output_set_start(&files, P_tmpdir, "", &set, &error), &error);
    Status status = tensor_file_write(&set, path_name(path), tensor, "x", &error);
    assert_ok(output_set_finish(&set, status, &error), &error);
    assert_ok(tensor_file_read(arena, path, &read, &name, &error), &error);
    unlink(path);
    assert_string_equal(name, string_equal(ending, ".pb") ? "x" : "");
    return read;
}

TEST(tensors_survive_their_files) {
    Arena arena = {0};
    Random random = {2};
    for (int trial = 0; trial < 8 * DTYPE_LIMIT; trial++) {
        DType dtype = (DType)(trial % DTYPE_LIMIT);
        if (dtype_size(dtype) == 0)
            continue;
        const Tensor *items[] = {random_tensor(&arena, &random, dtype),
                                 random_tensor(&arena, &random, dtype)};
        require(tensor_identical(through_file(&arena, items[0], ".pb"), items[0]));
        if (!dtype_in(dtype, DTYPES_FLOAT8 | DTYPES(BFLOAT16)))
            require(tensor_identical(through_file(&arena, items[0], ".npy"), items[0]));
        const Tensor *sequence =
            through_file(&arena, &(Tensor){.dtype = dtype, .count = 2, .sequence = items}, ".pb");
        require(sequence->sequence && sequence->count == 2);
        require(tensor_identical(sequence->sequence[1], items[1]));
    }
    arena_free(&arena);
}

TEST(arrays_are_read_in_any_order_of_axes_and_bytes) {
    static const char file[] = "\x93NUMPY\1\0\x39\0"
                               "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3)}\n"
                               "\0\1\0\4\0\2\0\5\0\3\0\6";
    Arena arena = {0};
    const char *path = scratch_path(&arena, ".npy");
    const Tensor *tensor = NULL;
    Error error;
    assert_ok(file_write(NULL, path, file, sizeof file - 1, &error), &error);
    assert_ok(tensor_file_read(&arena, path, &tensor, NULL, &error), &error);
    for (int i = 0; i < 6; i++)
        assert_int_equal(tensor_int(tensor, i), i + 1);
    assert_ok(file_write(NULL, path, file, sizeof file - 2, &error), &error);
    require(tensor_file_read(&arena, path, &tensor, NULL, &error) == STATUS_INVALID);
    assert_contains(error.message, "11 bytes of data, but its shape needs 12");
    unlink(path);
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(models_survive_both_forms),
        cmocka_unit_test(unknown_fields_survive_in_every_message),
        cmocka_unit_test(damaged_files_are_refused_or_sound),
        cmocka_unit_test(numbers_keep_their_bits_in_text),
        cmocka_unit_test(tensors_survive_their_files),
        cmocka_unit_test(arrays_are_read_in_any_order_of_axes_and_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
