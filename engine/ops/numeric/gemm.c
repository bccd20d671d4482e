// Matrix products, by plain loops or by OpenBLAS.
#include "ops/numeric/gemm.h"

#include <dlfcn.h>
#include <limits.h>
#include <string.h>

// Below this much work, loading the library takes longer than the loops do.
#define MIN_BLAS_WORK 4e6
// It gains nothing on a product with fewer rows, such as that of a depthwise convolution.
enum { MIN_BLAS_ROWS = 2 };
enum { CBLAS_ROW_MAJOR = 101, CBLAS_PLAIN = 111, CBLAS_TRANSPOSED = 112 };

// The library is never closed, so every call but the first only finds it.
static void (*find_blas(const char *name))(void) {
    void *library = dlopen("libopenblas.so.0", RTLD_LAZY | RTLD_LOCAL);
    void *symbol = library ? dlsym(library, name) : NULL;
    void (*function)(void);
    memcpy(&function, &symbol, sizeof function);
    return function;
}

Multiplier multiplier_for(DType dtype, double work) {
    Multiplier multiplier = {.dtype = dtype};
    if (dtype == DTYPE_FLOAT16 || dtype == DTYPE_BFLOAT16)
        multiplier.dtype = DTYPE_FLOAT32;
    if (dtype_is_float(dtype) && work >= MIN_BLAS_WORK)
        multiplier.blas = find_blas(dtype == DTYPE_FLOAT64 ? "cblas_dgemm" : "cblas_sgemm");
    return multiplier;
}

// Each result adds its terms in the order of k.
#define DEFINE_LOOPS(name, T)                                                                      \
    static void name(Product p) {                                                                  \
        for (int64_t row = 0; row < p.m; row++) {                                                  \
            T *restrict c = (T *)p.c + row * p.n;                                                  \
            for (int64_t i = 0; i < p.k; i++) {                                                    \
                int64_t at = p.a_transposed ? i * p.a_stride + row : row * p.a_stride + i;         \
                const T a = ((const T *)p.a)[at], *restrict b = (const T *)p.b + i * p.n;          \
                for (int64_t column = 0; column < p.n; column++)                                   \
                    c[column] += a * b[column];                                                    \
            }                                                                                      \
        }                                                                                          \
    }
DEFINE_LOOPS(multiply_floats, float)
DEFINE_LOOPS(multiply_doubles, double)
DEFINE_LOOPS(multiply_words, uint32_t)
DEFINE_LOOPS(multiply_long_words, uint64_t)

#define CALL_BLAS(function, T, p)                                                                  \
    ((void (*)(int, int, int, int, int, int, T, const T *, int, const T *, int, T, T *, int))(     \
        function))(CBLAS_ROW_MAJOR, (p).a_transposed ? CBLAS_TRANSPOSED : CBLAS_PLAIN,             \
                   CBLAS_PLAIN, (int)(p).m, (int)(p).n, (int)(p).k, 1, (p).a, (int)(p).a_stride,   \
                   (p).b, (int)(p).n, (p).accumulate, (p).c, (int)(p).n)

static bool suits_blas(Product p) {
    return p.m >= MIN_BLAS_ROWS && p.k > 0 && p.m <= INT_MAX && p.n <= INT_MAX && p.k <= INT_MAX &&
           p.a_stride <= INT_MAX;
}

void multiply(Multiplier multiplier, Product product) {
    if (product.m == 0 || product.n == 0)
        return;
    int size = dtype_size(multiplier.dtype);
    if (multiplier.blas && suits_blas(product)) {
        if (size == sizeof(float))
            CALL_BLAS(multiplier.blas, float, product);
        else
            CALL_BLAS(multiplier.blas, double, product);
        return;
    }
    if (!product.accumulate)
        memset(product.c, 0, (size_t)(product.m * product.n * size));
    if (dtype_is_float(multiplier.dtype))
        (size == sizeof(float) ? multiply_floats : multiply_doubles)(product);
    else
        (size == sizeof(uint32_t) ? multiply_words : multiply_long_words)(product);
}
