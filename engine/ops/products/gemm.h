// The matrix product under MatMul and the convolutions.
#pragma once

#include "ir/dtype.h"

// Computes products of one type. A large job goes to OpenBLAS, which is loaded only then; without
// it, plain loops do.
typedef struct Multiplier {
    DType dtype;        // What the matrices hold: float32 for the narrow floats.
    void (*blas)(void); // cblas_sgemm or cblas_dgemm; NULL for plain loops.
} Multiplier;

// For tensors of `dtype`, and a job of about `work` multiplications in all.
Multiplier multiplier_for(DType dtype, double work);

// c[m,n] = a[m,k] b[k,n], in row-major order. The rows of b and c are dense.
typedef struct Product {
    int64_t m, n, k;
    const void *a, *b;
    void *c;
    int64_t a_stride;  // Between the rows of a as it is stored.
    bool a_transposed; // Whether a is stored as [k,m].
    bool accumulate;   // Adds to c.
} Product;

void multiply(Multiplier multiplier, Product product);
