// When --diff, --verify and --bisect take two tensors for the same.
#include "tests/support/unit.h"

#include <math.h>

#include "api/execution/tolerance.h"

enum { LENGTH = 4 };

static Tensor *tensor_of(Arena *arena, DType dtype, const double *values) {
    Tensor *tensor;
    Error error;
    assert_ok(tensor_new(arena, dtype, 1, &(int64_t){LENGTH}, &tensor, &error), &error);
    for (int i = 0; i < LENGTH; i++)
        tensor_set_float(tensor, i, values[i]);
    return tensor;
}

TEST(elements) {
    static const struct {
        DType dtype;
        double a[LENGTH], b[LENGTH];
        const char *how; // NULL if they agree.
    } cases[] = {
        {DTYPE_FLOAT32, {NAN, INFINITY, 0, 1}, {-NAN, INFINITY, -0.0, 1.00001}, NULL},
        {DTYPE_FLOAT32, {1, 2, 3, 1e-8}, {1, 2, 3, -1e-7}, NULL},
        {DTYPE_FLOAT32,
         {1, 2, 3, 4},
         {1, 2.01, 3, 4},
         "1 of 4 elements differ, by up to 0.01; at [1]"},
        {DTYPE_FLOAT32, {1, 2, 3, 4}, {1, 2, NAN, 4}, "at [2]"},
        {DTYPE_FLOAT32, {1, 2, 3, INFINITY}, {1, 2, 3, 3e38}, "at [3]"},
        {DTYPE_FLOAT32, {-3e38, -3e38, 1, 1}, {-3e38, -3e38, 1, 2}, "1 against 2"},
        {DTYPE_FLOAT32, {1e-20, 1e-20, 0, 0}, {2e-20, 1e-20, 0, 0}, "at [0]"},
        {DTYPE_FLOAT32, {0, 0, 0, 0}, {0, 0, 0, 1e-9}, "at [3]"},
        {DTYPE_FLOAT16, {1, 2, 3, 4}, {1, 2.01, 3, 4}, NULL},
        {DTYPE_FLOAT64, {1, 2, 3, 4}, {1, 2, 3, 4.000001}, "at [3]"},
        {DTYPE_FLOAT64, {5e-324, 1.7e308, 0, 0}, {5e-324, -1.7e308, 0, 0}, "at [1]"},
        {DTYPE_INT64, {1e15, 0, 0, 0}, {1e15 + 1, 0, 0, 0}, "at [0]"},
    };
    Arena arena = {0};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *how = tensors_differ(&arena, tensor_of(&arena, cases[i].dtype, cases[i].a),
                                         tensor_of(&arena, cases[i].dtype, cases[i].b), -1);
        if (!how != !cases[i].how)
            fail_msg("case %d: %s", i, how ? how : "they agree");
        if (how)
            assert_contains(how, cases[i].how);
    }
    arena_free(&arena);
}

TEST(types) {
    Arena arena = {0};
    const Tensor *row = tensor_of(&arena, DTYPE_INT32, (double[LENGTH]){0});
    assert_string_equal(tensors_differ(&arena, row, tensor_scalar_int(&arena, DTYPE_INT32, 0), -1),
                        "int32[4] against int32[]");
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(elements), cmocka_unit_test(types)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
