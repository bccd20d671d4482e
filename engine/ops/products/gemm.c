// A register-blocked matrix product with a fixed order of summation.
//
// The k terms of a result are taken DEPTH at a time. Each such block is summed from zero, in order,
// and its sum is then added to the result. Products are rounded before they are added. So a result
// depends on its row of a and its column of b alone, and not on m, n or the processor. A BLAS
// promises none of that, and constant folding must give the same bytes everywhere.
//
// The speed comes from working on many results at once: ROWS rows by two vectors of columns stay in
// registers for a whole block. The columns of b that they read are first copied to a dense panel,
// which fits the first-level cache. Vector lanes never meet, so their number changes no result.
#include "ops/products/gemm.h"

#include <math.h>
#include <string.h>

#include "base/checked.h"

enum { DEPTH = 256, ROWS = 4 };

DType product_dtype(DType dtype) {
    return dtype == DTYPE_FLOAT16 || dtype == DTYPE_BFLOAT16 ? DTYPE_FLOAT32 : dtype;
}

// Adds to c the block of terms from `first` on, for the columns from `column` on that two vectors
// hold.
typedef void PanelProduct(const Product *p, int64_t first, int64_t column);

// Which of two NaNs an instruction passes on depends on its operands' order, which is the
// compiler's choice, so every NaN result becomes `nan`.
// NOLINTBEGIN(bugprone-macro-parentheses,misc-redundant-expression): T is a type; x != x finds NaN.
#define DEFINE_PANEL_PRODUCT(name, T, nan, BYTES, attributes)                                      \
    attributes __attribute__((always_inline)) static inline void name##_rows(                      \
        const Product *p, const T *a, const T *b, int64_t b_step, T *restrict c, int rows,         \
        int64_t depth, int64_t width) {                                                            \
        typedef T Vector __attribute__((vector_size(BYTES), aligned(sizeof(T)), may_alias));       \
        int64_t down = p->a_transposed ? 1 : p->a_stride;                                          \
        int64_t across = p->a_transposed ? p->a_stride : 1;                                        \
        Vector left[ROWS] = {0}, right[ROWS] = {0};                                                \
        for (int64_t i = 0; i < depth; i++, a += across, b += b_step) {                            \
            _Pragma("GCC unroll 4") for (int row = 0; row < rows; row++) {                         \
                left[row] += a[row * down] * ((const Vector *)b)[0];                               \
                right[row] += a[row * down] * ((const Vector *)b)[1];                              \
            }                                                                                      \
        }                                                                                          \
        _Pragma("GCC unroll 4") for (int row = 0; row < rows; row++, c += p->n) {                  \
            T sums[2 * (BYTES / sizeof(T))];                                                       \
            ((Vector *)sums)[0] = left[row];                                                       \
            ((Vector *)sums)[1] = right[row];                                                      \
            for (int64_t i = 0; i < width; i++) {                                                  \
                T sum = c[i] + sums[i];                                                            \
                c[i] = sum != sum ? nan : sum;                                                     \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
    attributes static void name(const Product *p, int64_t first, int64_t column) {                 \
        enum { WIDTH = 2 * (BYTES / sizeof(T)) };                                                  \
        int64_t depth = min_i64(DEPTH, p->k - first), width = min_i64(WIDTH, p->n - column);       \
        const T *b = (const T *)p->b + first * p->n + column;                                      \
        int64_t b_step = p->n;                                                                     \
        _Alignas(BYTES) T panel[DEPTH][WIDTH];                                                     \
        if (width < WIDTH || p->m > ROWS) {                                                        \
            for (int64_t i = 0; i < depth; i++, b += b_step) {                                     \
                if (width == WIDTH)                                                                \
                    memcpy(panel[i], b, sizeof panel[i]);                                          \
                else                                                                               \
                    memcpy(memset(panel[i], 0, sizeof panel[i]), b, (size_t)width * sizeof(T));    \
            }                                                                                      \
            b = (const T *)panel;                                                                  \
            b_step = WIDTH;                                                                        \
        }                                                                                          \
        for (int64_t row = 0; row < p->m; row += p->m - row >= ROWS ? ROWS : 1) {                  \
            const T *a = (const T *)p->a + (p->a_transposed ? first * p->a_stride + row            \
                                                            : row * p->a_stride + first);          \
            T *c = (T *)p->c + row * p->n + column;                                                \
            if (p->m - row >= ROWS)                                                                \
                name##_rows(p, a, b, b_step, c, ROWS, depth, width);                               \
            else                                                                                   \
                name##_rows(p, a, b, b_step, c, 1, depth, width);                                  \
        }                                                                                          \
    }
DEFINE_PANEL_PRODUCT(words_16, uint32_t, 0, 16, )
DEFINE_PANEL_PRODUCT(long_words_16, uint64_t, 0, 16, )
DEFINE_PANEL_PRODUCT(floats_16, float, NAN, 16, )
DEFINE_PANEL_PRODUCT(doubles_16, double, NAN, 16, )
#ifdef __x86_64__
DEFINE_PANEL_PRODUCT(words_32, uint32_t, 0, 32, __attribute__((target("avx2"))))
DEFINE_PANEL_PRODUCT(words_64, uint32_t, 0, 64, __attribute__((target("avx512f"))))
DEFINE_PANEL_PRODUCT(floats_32, float, NAN, 32, __attribute__((target("avx"))))
DEFINE_PANEL_PRODUCT(doubles_32, double, NAN, 32, __attribute__((target("avx"))))
DEFINE_PANEL_PRODUCT(floats_64, float, NAN, 64, __attribute__((target("avx512f"))))
DEFINE_PANEL_PRODUCT(doubles_64, double, NAN, 64, __attribute__((target("avx512f"))))
#endif
// NOLINTEND(bugprone-macro-parentheses,misc-redundant-expression)

typedef struct PanelKernel {
    PanelProduct *run;
    int bytes; // Of one row of its panel.
} PanelKernel;

// The widest that the processor has, unless a narrower one covers what is left of a row.
static PanelKernel panel_kernel(DType dtype, __attribute__((unused)) int64_t row_bytes) {
    bool is_long = dtype_size(dtype) == sizeof(uint64_t);
#ifdef __x86_64__
    // The products of quantised models.
    bool is_word = !dtype_is_float(dtype) && !is_long;
    if (is_word && row_bytes > 64 && __builtin_cpu_supports("avx512f"))
        return (PanelKernel){words_64, 128};
    if (is_word && row_bytes > 32 && __builtin_cpu_supports("avx2"))
        return (PanelKernel){words_32, 64};
#endif
    if (!dtype_is_float(dtype))
        return (PanelKernel){is_long ? long_words_16 : words_16, 32};
#ifdef __x86_64__
    if (row_bytes > 64 && __builtin_cpu_supports("avx512f"))
        return (PanelKernel){is_long ? doubles_64 : floats_64, 128};
    if (row_bytes > 32 && __builtin_cpu_supports("avx"))
        return (PanelKernel){is_long ? doubles_32 : floats_32, 64};
#endif
    return (PanelKernel){is_long ? doubles_16 : floats_16, 32};
}

void multiply(DType dtype, Product product) {
    if (product.m == 0 || product.n == 0)
        return;
    int size = dtype_size(dtype);
    if (!product.accumulate)
        memset(product.c, 0, (size_t)(product.m * product.n * size));
    for (int64_t first = 0; first < product.k; first += DEPTH) {
        for (int64_t column = 0; column < product.n;) {
            PanelKernel kernel = panel_kernel(dtype, (product.n - column) * size);
            kernel.run(&product, first, column);
            column += kernel.bytes / size;
        }
    }
}
