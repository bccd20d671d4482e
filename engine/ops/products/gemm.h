// The matrix product under MatMul and the convolutions. Its results are the same, bit for bit, on
// every processor.
#pragma once

#include "ir/dtype.h"

// What the matrices hold for tensors of `dtype`: float32 for the narrow floats.
DType product_dtype(DType dtype);

// c[m,n] = a[m,k] b[k,n], in row-major order. The rows of b and c are dense.
typedef struct Product {
    int64_t m, n, k;
    const void *a, *b;
    void *c;
    int64_t a_stride;  // Between the rows of a as it is stored.
    bool a_transposed; // Whether a is stored as [k,m].
    bool accumulate;   // Adds to c.
} Product;

// `dtype` is a result of product_dtype.
void multiply(DType dtype, Product product);
