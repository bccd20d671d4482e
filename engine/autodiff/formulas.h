// The derivatives of the primitives. Like the functions of ops/build.h, all of these pass a NULL
// on, and leave a failure in the builder.
#pragma once

#include "ops/compose.h"

// What the inputs of one variadic node share, so that the work stays linear in their number.
typedef struct SharedWork {
    int passed; // Of a Concat: the inputs that `offset` covers.
    Dim offset;
    Value *share; // Of Max or Min: what each tied operand gets.
} SharedWork;

// One input of a primitive whose tensors are all ranked, and whose result is not empty.
typedef struct Partial {
    Builder *builder;
    const Node *node;
    int input;
    Value *x, *y;       // That input, and the first output.
    Value *g;           // The gradient for y.
    bool gated;         // See Adjoint.
    bool wide_scatters; // See Backward, for this and the next.
    bool plain_scatters;
    SharedWork *shared; // Starts zeroed. Inputs come in order.
} Partial;

// Gives the gradient for x, of x's type; NULL without a failure stands for zeros.
typedef Value *DerivativeFormula(const Partial *partial);
// NULL if the primitive has none.
DerivativeFormula *derivative_formula(const Op *op);
// Whether the op's slope may be infinite or NaN.
bool derivative_needs_gate(const Node *node);
// Whether the gradients for its inputs are gated.
bool derivative_is_gated(const Node *node, bool arrives_gated);

// The families, for derivative_formula.
Value *derivative_of_elementwise(const Partial *partial);
Value *derivative_of_view(const Partial *partial);
Value *derivative_of_indexing(const Partial *partial);
Value *derivative_along_axes(const Partial *partial);
Value *derivative_of_matmul(const Partial *partial);
Value *derivative_of_window(const Partial *partial);

// Fails, saying that the op has no gradient `when`.
Value *derivative_missing(const Partial *partial, const char *when);
// `t`, with 0 wherever `g` is 0.
Value *build_gated(Builder *builder, Value *g, Value *t);
Value *build_filled(Builder *builder, Type type, double value);
// `t` summed over the axes along which a tensor of type `to` was broadcast.
Value *build_unbroadcast(Builder *builder, Value *t, Type to);
// The int64 numbers from 0 up to `count`.
Value *build_counting(Builder *builder, Dim count);
Value *build_flattened(Builder *builder, Value *x);
// Zeros of type `type`, with each element of `g` put at the row-major position that `positions`
// has in its place. Unless `distinct`, those that meet are added.
Value *build_scattered(const Partial *p, Type type, Value *positions, Value *g, bool distinct);
// Zeros of this type, to which a scatter of either kind adds the updates.
Value *build_scatter_add(const Partial *p, OpCode code, Type type, Value *indices, Value *updates,
                         Attr axis);
// Arithmetic on sizes that records an overflow as the builder's failure.
Dim size_sum(Builder *builder, Dim a, Dim b);
Dim size_difference(Builder *builder, Dim a, Dim b);
Dim size_product(Builder *builder, int count, const Dim *sizes);
