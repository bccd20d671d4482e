// The matrix product must give the bits of its stated order of summation, whatever its sizes and
// whichever vectors the processor has. The widths here reach the kernel for each size of vector.
#include <math.h>

#include "base/random.h"
#include "ir/tensor.h"
#include "ops/products/gemm.h"
#include "tests/support/unit.h"

enum { BLOCK = 256 };

static Tensor *random_matrix(Arena *arena, Random *random, DType dtype, int64_t count) {
    Tensor *matrix;
    Error error;
    assert_ok(tensor_new(arena, dtype, 1, &count, &matrix, &error), &error);
    for (int64_t i = 0; i < count; i++) {
        if (dtype_is_float(dtype))
            tensor_set_float(matrix, i, random_normal(random));
        else
            tensor_set_int(matrix, i, (int64_t)random_bits(random));
    }
    return matrix;
}

#define DEFINE_PLAIN_PRODUCT(T)                                                                    \
    static void plain_##T(Product p) {                                                             \
        for (int64_t at = 0; at < p.m * p.n; at++) {                                               \
            int64_t row = at / p.n, column = at % p.n;                                             \
            T total = p.accumulate ? ((T *)p.c)[at] : 0, block = 0;                                \
            for (int64_t i = 0; i < p.k; i++) {                                                    \
                int64_t in_a = p.a_transposed ? i * p.a_stride + row : row * p.a_stride + i;       \
                block += ((const T *)p.a)[in_a] * ((const T *)p.b)[i * p.n + column];              \
                if ((i + 1) % BLOCK == 0 || i + 1 == p.k) {                                        \
                    total += block;                                                                \
                    block = 0;                                                                     \
                }                                                                                  \
            }                                                                                      \
            ((T *)p.c)[at] = total;                                                                \
        }                                                                                          \
    }
DEFINE_PLAIN_PRODUCT(float)
DEFINE_PLAIN_PRODUCT(double)
DEFINE_PLAIN_PRODUCT(uint32_t)
DEFINE_PLAIN_PRODUCT(uint64_t)

static void check_products(DType dtype, void (*plain)(Product)) {
    static const int64_t DEPTHS[] = {0, 1, 9, BLOCK, BLOCK + 1, 2 * BLOCK + 40};
    Random random = {dtype};
    for (int trial = 0; trial < 280; trial++) {
        Arena arena = {0};
        Product p = {.m = 1 + random_below(&random, 11),
                     .n = 1 + trial % 70,
                     .k = DEPTHS[random_below(&random, COUNT_OF(DEPTHS))],
                     .a_transposed = random_below(&random, 2),
                     .accumulate = random_below(&random, 2)};
        p.a_stride = (p.a_transposed ? p.m : p.k) + random_below(&random, 3);
        p.a =
            random_matrix(&arena, &random, dtype, p.a_stride * (p.a_transposed ? p.k : p.m))->data;
        p.b = random_matrix(&arena, &random, dtype, p.k * p.n)->data;
        Tensor *got = random_matrix(&arena, &random, dtype, p.m * p.n);
        p.c = NEW_ARRAY(&arena, uint64_t, got->count);
        const void *wanted = memcpy(p.c, got->data, tensor_bytes(got));
        plain(p);
        p.c = got->data;
        multiply(dtype, p);
        assert_memory_equal(got->data, wanted, tensor_bytes(got));
        arena_free(&arena);
    }
}

TEST(every_size_sums_in_the_stated_order) {
    check_products(DTYPE_FLOAT32, plain_float);
    check_products(DTYPE_FLOAT64, plain_double);
    check_products(DTYPE_INT32, plain_uint32_t);
    check_products(DTYPE_INT64, plain_uint64_t);
}

TEST(every_nan_has_the_same_bits) {
    enum { WIDEST = 40 };
    float a[] = {-NAN, 1}, b[2 * WIDEST], c[WIDEST], wanted = NAN;
    for (int i = 0; i < COUNT_OF(b); i++)
        b[i] = i % 2 ? nanf("7") : INFINITY;
    for (int n = 1; n <= WIDEST; n++) {
        multiply(DTYPE_FLOAT32, (Product){.m = 1, .n = n, .k = 2, a, b, c, .a_stride = 2});
        for (int i = 0; i < n; i++)
            assert_memory_equal(&c[i], &wanted, sizeof wanted);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_size_sums_in_the_stated_order),
        cmocka_unit_test(every_nan_has_the_same_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
