// Matrix products, by plain loops or by OpenBLAS.
//
// How OpenBLAS rounds depends on how many threads share a product, so it gets one. A large product
// is cut in two here instead, in a way that depends on its sizes alone.
#include "ops/products/gemm.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>

// Below this much work, loading the library takes longer than the loops do.
#define MIN_BLAS_WORK 4e6
// Below this much, starting a thread takes longer than it saves.
#define MIN_SHARED_WORK 1.6e7
// The library gains nothing on a product with fewer rows, such as that of a depthwise convolution.
enum { MIN_BLAS_ROWS = 2 };
enum { CBLAS_ROW_MAJOR = 101, CBLAS_PLAIN = 111, CBLAS_TRANSPOSED = 112 };

typedef void Function(void);

static Function *find_function(void *library, const char *name) {
    void *symbol = library ? dlsym(library, name) : NULL;
    Function *function;
    memcpy(&function, &symbol, sizeof function);
    return function;
}

// The library is never closed, so every call but the first only finds it.
static Function *find_blas(const char *name) {
    void *library = dlopen("libopenblas.so.0", RTLD_LAZY | RTLD_LOCAL);
    Function *set_threads = find_function(library, "openblas_set_num_threads");
    if (!set_threads)
        return NULL;
    ((void (*)(int))set_threads)(1);
    return find_function(library, name);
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

// Some of the rows, or some of the columns, of a product.
typedef struct Share {
    Multiplier multiplier;
    Product product;
    int64_t row, rows, column, columns;
} Share;

#define CALL_BLAS(T, share, p)                                                                     \
    ((void (*)(int, int, int, int, int, int, T, const T *, int, const T *, int, T, T *, int))(     \
        (share)->multiplier.blas))(                                                                \
        CBLAS_ROW_MAJOR, (p).a_transposed ? CBLAS_TRANSPOSED : CBLAS_PLAIN, CBLAS_PLAIN,           \
        (int)(share)->rows, (int)(share)->columns, (int)(p).k, 1,                                  \
        (const T *)(p).a + (share)->row * ((p).a_transposed ? 1 : (p).a_stride),                   \
        (int)(p).a_stride, (const T *)(p).b + (share)->column, (int)(p).n, (p).accumulate,         \
        (T *)(p).c + (share)->row * (p).n + (share)->column, (int)(p).n)

static void *multiply_share(void *argument) {
    const Share *share = argument;
    if (share->multiplier.dtype == DTYPE_FLOAT32)
        CALL_BLAS(float, share, share->product);
    else
        CALL_BLAS(double, share, share->product);
    return NULL;
}

static void multiply_by_blas(Multiplier multiplier, Product p) {
    Share first = {multiplier, p, .rows = p.m, .columns = p.n}, second = first;
    if ((double)p.m * (double)p.n * (double)p.k < MIN_SHARED_WORK) {
        multiply_share(&first);
        return;
    }
    if (p.m >= p.n) {
        second.row = first.rows = p.m / 2;
        second.rows -= first.rows;
    } else {
        second.column = first.columns = p.n / 2;
        second.columns -= first.columns;
    }
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, multiply_share, &second) == 0;
    multiply_share(&first);
    if (started)
        pthread_join(thread, NULL);
    else
        multiply_share(&second);
}

static bool suits_blas(Product p) {
    return p.m >= MIN_BLAS_ROWS && p.k > 0 && p.m <= INT_MAX && p.n <= INT_MAX && p.k <= INT_MAX &&
           p.a_stride <= INT_MAX;
}

void multiply(Multiplier multiplier, Product product) {
    if (product.m == 0 || product.n == 0)
        return;
    int size = dtype_size(multiplier.dtype);
    if (multiplier.blas && suits_blas(product)) {
        multiply_by_blas(multiplier, product);
        return;
    }
    if (!product.accumulate)
        memset(product.c, 0, (size_t)(product.m * product.n * size));
    if (dtype_is_float(multiplier.dtype))
        (size == sizeof(float) ? multiply_floats : multiply_doubles)(product);
    else
        (size == sizeof(uint32_t) ? multiply_words : multiply_long_words)(product);
}
