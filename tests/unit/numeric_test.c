// The numeric primitives and the core definitions, at the corners that ONNX's own tests leave out.
#include "tests/support/formula.h"
#include "tests/support/unit.h"

#include "ops/kernel.h"

#define CASES(name, ...)                                                                           \
    TEST(name) {                                                                                   \
        static const FormulaCase cases[] = {__VA_ARGS__};                                          \
        formulas_check(*state, cases, COUNT_OF(cases));                                            \
    }

// clang-format off
CASES(integers_wrap_and_never_trap,
    {"tensor([127, -128], int8) + 1", "int8[2] {-128, -127}"},
    {"tensor([65535], uint16) * 65535", "uint16[1] {1}"},
    {"tensor([-2147483648, -7, 7], int32) / tensor([-1, 2, 0], int32)", "int32[3] {-2147483648, -3, 0}"},
    {"Abs(-tensor([-128], int8))", "int8[1] {-128}"},
    {"Mod(tensor([-7, 7, 7], int64), tensor([3, -3, 0], int64))", "int64[3] {2, -2, 0}"},
    {"Mod(tensor([-7, -9223372036854775807 - 1], int64), tensor([3, -1], int64), fmod=1)", "int64[2] {-1, 0}"},
    {"Mod(tensor(1, float32), 2)", "!fmod must be 1"},
    {"BitShift(tensor(129, uint8), tensor([1, 8, 200], uint8), direction=\"LEFT\")", "uint8[3] {2, 0, 0}"},
    {"Pow(tensor([3, -1, 2], int64), tensor([39, -3, -1], int8))", "int64[3] {4052555153018976267, -1, 0}"},
    {"Pow(tensor(-1, float32), tensor(9007199254740993, int64))", "float32[] {-1}"},
    {"ReduceSum(tensor([2147483647, 1], int32))", "int32[1] {-2147483648}"},
    {"MatMul(tensor([65536, 1], int32), tensor([65536, -3], int32))", "int32[] {-3}"},
    {"ReduceMean(tensor([-3, -4], int32))", "int32[1] {-3}"})

CASES(nan_passes_and_zeros_keep_their_sign,
    {"Max(f32([nan, 1, 0, -0.0], [4]), f32([1, nan, -0.0, 0], [4]))", "float32[4] {nan, nan, 0, 0}"},
    {"Min(f32([nan, 1, 0, -0.0], [4]), f32([1, nan, -0.0, 0], [4]))", "float32[4] {nan, nan, -0, -0}"},
    {"Relu(tensor([nan, -1], float16))", "float16[2] {nan, 0}"},
    {"Clip(f32([nan, -inf, inf], [3]), max=2)", "float32[3] {nan, -3.4028235e+38, 2}"},
    {"Clip(f32([-inf, inf], [2]), min=-inf)", "float32[2] {-inf, 3.4028235e+38}"},
    {"Gemm(f32([2], [1, 1]), f32([3], [1, 1]), f32([nan], [1]), beta=0)", "float32[1,1] {6}"},
    {"Clip(tensor([-128, 127], int8), min=0)", "int8[2] {0, 127}"},
    {"Clip(f32([0, 5], [2]), min=3, max=1)", "float32[2] {1, 1}"},
    {"ReduceMax(f32([1, nan, 3], [3]))", "float32[1] {nan}"},
    {"MaxPool(f32([nan, 1, 2], [1, 1, 3]), kernel_shape=[2])", "float32[1,1,2] {nan, 2}"},
    {"[ReduceSum(f32([-0.0], [1])), CumSum(f32([-0.0], [1]), axis=0)]", "float32[1] {-0}; float32[1] {-0}"},
    {"Sign(f32([nan, -2, 0], [3]))", "float32[3] {nan, -1, 0}"},
    {"Round(f32([0.5, 1.5, -0.5], [3]))", "float32[3] {0, 2, -0}"})

CASES(casts_round_once,
    // Each lies just above a tie that rounding to a wider float first would land on.
    {"Cast(tensor(1.00048828125000022, float64), to=float16) - 1", "~float16[] {0.00097656}"},
    {"Cast(Cast(tensor(1152921573326323713, int64), to=float32), to=int64)", "int64[] {1152921642045800448}"},
    {"Cast(Cast(tensor(1157425104234217473, int64), to=bfloat16), to=int64)", "int64[] {1161928703861587968}"},
    {"Cast(f32([nan, 1e30, -1e30, -1.9], [4]), to=int8)", "int8[4] {0, 127, -128, -1}"},
    {"Cast(tensor([-1, 256], int32), to=uint8)", "uint8[2] {255, 0}"},
    {"Cast(Cast(tensor(-1, int8), to=uint64), to=float32)", "~float32[] {1.8447e+19}"},
    {"Cast(f32([nan, -0.0, 0.1], [3]), to=bool)", "~bool[3] {1, 0, 1}"},
    {"Cast(f32([250], [1]), to=float8_143)", "~float8_143[1] {240}"},
    {"IsNaN(Cast(f32([250], [1]), to=float8_143, saturate=0))", "~bool[1] {1}"},
    {"ReduceSum(tensor([2048, 1, 1], float16))", "~float16[1] {2050}"},
    {"MatMul(tensor([2048, 1, 1], float16), tensor([1, 1, 1], float16))", "~float16[] {2050}"})

CASES(shapes_broadcast_or_say_why_not,
    {"counting([2, 1, 2]) * counting([3, 1])", "float32[2,3,2] {1, 2, 2, 4, 3, 6, 3, 4, 6, 8, 9, 12}"},
    {"Max(counting([1]), counting([2, 1]), counting([3]))", "float32[2,3] {1, 2, 3, 2, 2, 3}"},
    {"Where(tensor([true, false], bool), counting([2, 1]), 0)", "float32[2,2] {1, 0, 2, 0}"},
    {"counting([0, 3]) + counting([3])", "float32[0,3] {}"},
    {"counting([2]) + counting([3])", "!float32[2] and float32[3] do not broadcast"},
    {"MatMul(counting([2, 1, 1, 2]), counting([3, 2, 1]))", "float32[2,3,1,1] {5, 11, 17, 11, 25, 39}"},
    {"MatMul(counting([2]), counting([2, 2, 2]))", "float32[2,2] {7, 10, 19, 22}"},
    {"MatMul(counting([2, 0]), counting([0, 1]))", "float32[2,1] {0, 0}"},
    // Large enough to be shared between threads, by rows and by columns. Each result is 410 * i * j.
    {"ReduceMax(Abs(MatMul(Expand(counting([201, 1]), shape=[1, 410]), Expand(counting([199]), shape=[410, 1])) - counting([201, 1]) * counting([199]) * 410))", "float32[1,1] {0}"},
    {"ReduceMax(Abs(MatMul(Expand(counting([199, 1]), shape=[1, 410]), Expand(counting([201]), shape=[410, 1])) - counting([199, 1]) * counting([201]) * 410))", "float32[1,1] {0}"},
    {"MatMul(counting([2, 3]), counting([2, 3]))", "!cannot be multiplied"},
    {"Attention(*[counting([1, 1, 1, 1])] * 3, counting([2, 1, 1]))", "!Attention"},
    {"Gemm(counting([1, 1]), counting([1, 1]), counting([2]))", "!stretches_to"})

CASES(reductions,
    {"ReduceSum(counting([2, 2, 2]), axes=[2, 0], keepdims=0)", "float32[2] {14, 22}"},
    {"[ReduceMax(counting([0])), ReduceProd(counting([0])), ReduceMin(of([], int8, [0]))]", "float32[1] {-inf}; float32[1] {1}; int8[1] {127}"},
    {"ReduceSumSquare(f32([-3, 2], [2]), noop_with_empty_axes=1)", "float32[2] {9, 4}"},
    {"ReduceSumSquare(counting([1]), axes=[-2])", "![-1, 0]"},
    {"ReduceSum(counting([1]), axes=[1])", "![-1, 0]"},
    {"ReduceSum(counting([1, 1]), axes=[0, -2])", "!axis 0 is repeated"},
    {"ReduceLogSumExp(f32([1000, 1000, -inf, -inf], [2, 2]), axes=[1], keepdims=0)", "~float32[2] {1000.7, -inf}"},
    {"ArgMax(f32([-inf, -inf], [2]), select_last_index=1)", "int64[1] {1}"},
    {"ArgMin(tensor([0, -1, -1], int8))", "int64[1] {1}"},
    {"ArgMax(counting([0]))", "!axis 0 is empty"},
    {"TopK(f32([1, 0, 3, 5, 3, 5], [3, 2]), k=2, axis=0)", "float32[2,2] {3, 5, 3, 5}; int64[2,2] {1, 1, 2, 2}"},
    {"TopK(counting([2]), k=3)", "!k is 3"},
    {"CumProd(counting([4]), axis=0, exclusive=1, reverse=1)", "float32[4] {24, 12, 4, 1}"},
    {"CumSum(counting([3]), axis=0, exclusive=1, reverse=1)", "float32[3] {5, 3, 0}"})

CASES(windows,
    {"Conv(counting([1, 2, 4]), counting([2, 1, 2]), counting([2]), group=2, dilations=[2], pads=[1, 0])", "float32[1,2,3] {5, 8, 11, 26, 45, 52}"},
    {"Conv(counting([1, 1, 4]), counting([1, 1, 3]), strides=[2], auto_pad=\"SAME_LOWER\")", "float32[1,1,2] {8, 20}"},
    {"Conv(counting([1, 1, 2]), counting([1, 1, 3]))", "!the window is larger than axis 2"},
    {"Conv(counting([1, 3, 2]), counting([1, 2, 1]))", "!do not suit the channels"},
    {"Conv(counting([1, 1, 2]), counting([1, 1, 1]), strides=[0])", "!strides has the entry 0"},
    {"ConvTranspose(counting([1, 1, 2]), counting([1, 1, 3]), strides=[2], pads=[1, 1], output_padding=[1])", "float32[1,1,4] {2, 5, 4, 6}"},
    {"ConvInteger(of([3, 4], uint8, [1, 1, 2]), of([2], int8, [1, 1, 1]), tensor(1, uint8), pads=[1, 0])", "int32[1,1,3] {0, 4, 6}"},
    {"AveragePool(counting([1, 1, 4]), kernel_shape=[3], strides=[2], pads=[1, 1], ceil_mode=1, count_include_pad=1)", "float32[1,1,3] {1, 3, 2}"},
    {"MaxPool(counting([1, 1, 2]), kernel_shape=[1], strides=[2], ceil_mode=1)", "float32[1,1,1] {1}"},
    {"LpPool(f32([3, 4, -2], [1, 1, 3]), kernel_shape=[2], strides=[2], ceil_mode=1)", "~float32[1,1,2] {5, 2}"},
    // Large enough for the columns to be made in several parts.
    {"ReduceMin(Conv(Expand(x + 1, shape=[1, 64, 66, 66]), Expand(x + 2, shape=[4, 64, 3, 3])))", "float32[1,1,1,1] {1152}"},
    {"ReduceMax(ConvTranspose(Expand(x + 1, shape=[1, 4, 64, 64]), Expand(x + 2, shape=[4, 64, 3, 3])))", "float32[1,1,1,1] {72}"})

CASES(definitions_are_careful,
    {"Softplus(f32([89, -89, 0], [3]))", "~float32[3] {89, 2.2274e-39, 0.69315}"},
    {"Sigmoid(f32([-100, 100], [2]))", "~float32[2] {3.7835e-44, 1}"},
    {"Elu(f32([-1e-10], [1]))", "~float32[1] {-1e-10}"},
    {"Softmax(tensor([60000, 60000], float16))", "~float16[2] {0.5, 0.5}"},
    {"LogSoftmax(f32([0, -200], [2]))", "~float32[2] {0, -200}"},
    {"Hardmax(f32([1, 3, 3], [3]))", "float32[3] {0, 1, 0}"},
    {"ReduceL2(tensor([300, 400], float16))", "~float16[1] {500}"},
    {"LayerNormalization(f32([10000, 10002], [2]), f32([1], [1]), epsilon=0)", "float32[2] {-1, 1}"},
    {"LpNormalization(f32([0, 0], [2]))", "float32[2] {0, 0}"},
    {"Softmax(tensor([1], int32))", "!dtype(x) in floats"})

// Each is built over a float32[n,4,m], and gives its type and then the sizes that it holds.
static const FormulaCase SYMBOLIC[] = {
    {"x + counting([4, 1])", "float32[n,4,m]"},
    {"MatMul(Transpose(x, perm=[0, 2, 1]), x)", "float32[n,m,m]"},
    {"ReduceMean(x, axes=[-1], keepdims=0)", "float32[n,4]"},
    {"Conv(x, counting([2, 4, 3]), auto_pad=\"SAME_UPPER\")", "float32[n,2,m]"},
    {"MaxPool(ConvTranspose(x, counting([4, 1, 2]), strides=[2]), kernel_shape=[2], strides=[2])", "float32[n,1,m]"},
    {"GroupNormalization(x, counting([4]), counting([4]), num_groups=2)", "float32[n,4,m]"},
    {"BatchNormalization(x, *[counting([4])] * 4, training_mode=1)", "float32[n,4,m]"},
    {"LRN(Softmax(x), size=3)", "float32[n,4,m]"},
    {"Attention(*[Transpose(x, perm=[0, 2, 1])] * 3, q_num_heads=2, kv_num_heads=2, is_causal=1)", "float32[n,m,4]"},
    {"(Shape(x) * 6 - Shape(x) * 2) / 4", "int64[3] n 4 m"},
    {"Where(Equal(Shape(x), -1), 1, Max(Shape(x), 0))", "int64[3] n 4 m"},
    {"Cast(Cast(Shape(x), to=int32), to=int64)", "int64[3] n 4 m"},
    {"Max(Shape(x), 1)", "int64[3]"},
    {"Cast(Shape(x), to=int8)", "int8[3]"},
    {"Shape(x) + 9223372036854775800", "int64[3]"},
    {"(Shape(x) - 5) / 2", "int64[3]"},
};
// clang-format on

TEST(symbolic_sizes_flow) {
    Formulas *formulas = *state;
    Dim dims[] = {dim_named(&formulas->dims, "n"), dim_of(4), dim_named(&formulas->dims, "m")};
    for (int i = 0; i < COUNT_OF(SYMBOLIC); i++) {
        Node *node;
        assert_ok(formula_build(formulas, SYMBOLIC[i].expression,
                                (Type){DTYPE_FLOAT32, COUNT_OF(dims), dims, NULL}, &node),
                  &formulas->error);
        Text text = {.arena = &formulas->arena};
        text_add_type(&text, node->outputs[0]->type);
        Dim elements[MAX_TRACKED_ELEMENTS];
        for (int e = 0, count = value_elements(node->outputs[0], elements); e < count; e++) {
            text_add(&text, " ");
            text_add_dim(&text, elements[e]);
        }
        assert_string_equal(text_string(&text), SYMBOLIC[i].expected);
    }
}

// As the weights of a file lie. The rows are longer than the pieces that a kernel stages.
TEST(misaligned_operands_give_the_same_bits) {
    enum { ROWS = 3, COLUMNS = 700 };
    static const OpCode codes[] = {OP_MUL, OP_LESS, OP_CONCAT, OP_TRANSPOSE};
    Arena arena = {0};
    Error error;
    DimTable dims = dim_table(&arena);
    Builder builder = {
        .arena = &arena, .ops = op_table_new(&arena), .dims = &dims, .error = &error};
    Value *operands[2][2];
    for (int i = 0; i < 2; i++) {
        Tensor *tensor;
        assert_ok(tensor_new(&arena, DTYPE_FLOAT32, 2, (int64_t[]){ROWS, i ? 1 : COLUMNS}, &tensor,
                             &error),
                  &error);
        for (int64_t e = 0; e < tensor->count; e++)
            tensor_set_float(tensor, e, (double)(i ? 900 * e + 2 : e));
        Tensor *moved = COPY_ARRAY(&arena, Tensor, tensor, 1);
        moved->data = memcpy(NEW_ARRAY(&arena, char, tensor_bytes(tensor) + 1) + 1, tensor->data,
                             tensor_bytes(tensor));
        operands[0][i] = build_constant(&builder, tensor);
        operands[1][i] = build_constant(&builder, moved);
    }
    for (int c = 0; c < COUNT_OF(codes); c++) {
        const Tensor *results[2];
        for (int i = 0; i < 2; i++) {
            Value *value = build_op(&builder, codes[c], codes[c] == OP_TRANSPOSE ? 1 : 2,
                                    operands[i], codes[c] == OP_CONCAT, (Attr[]){attr_int(1)});
            require(value);
            assert_ok(eval_constant(&builder, value, &results[i]), &error);
        }
        assert_true(tensor_identical(results[0], results[1]));
    }
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_wrap_and_never_trap),
        cmocka_unit_test(nan_passes_and_zeros_keep_their_sign),
        cmocka_unit_test(casts_round_once),
        cmocka_unit_test(shapes_broadcast_or_say_why_not),
        cmocka_unit_test(reductions),
        cmocka_unit_test(windows),
        cmocka_unit_test(definitions_are_careful),
        cmocka_unit_test(symbolic_sizes_flow),
        cmocka_unit_test(misaligned_operands_give_the_same_bits),
    };
    return cmocka_run_group_tests(tests, formulas_setup, formulas_teardown);
}
