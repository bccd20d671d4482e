// Tensors of any rank and any sizes: a rank, an extent, and the element at an index that may be any
// (see terms/axes.h). The views and the reductions are read from their definitions. The reshapes
// and MatMul are written out here, and the tests hold them to the evaluator.
#pragma once

#include "prove/symbolic/path.h"
#include "prove/terms/axes.h"

extern const Domain any_rank_domain;

// ---- tensors.c

// With x's dtype.
SymTensor *any_rank_like(Path *path, const SymTensor *x, const Term *rank, const Term *extent,
                         Element element);
// The element at another index, whose coordinate at axes_axis is given.
Element any_rank_element_at(Path *path, const SymTensor *x, const Term *coordinate);

// Checks an axis, and counts it from the first.
Status any_rank_axis(Path *path, Sym *axis, const Term *rank);
// The same for a list of distinct axes, which gets its `position` and `bound`.
Status any_rank_axes(Path *path, Sym *axes, const Term *rank, Series *series);
// The same, with all the axes for an absent or empty list, unless `empty_means_none`.
Status any_rank_reduced_axes(Path *path, Sym *axes, const Term *rank, bool empty_means_none,
                             Series *series);
// Whether axes_axis, which counts from the last, is among them.
const Term *any_rank_is_listed(Path *path, const Series *axes);

// An op in C that is not elementwise.
Status any_rank_op(Path *path, Application *application, SymTensor **result);

// ---- reshapes.c

// The same elements in the same order. The numbers of elements must be known to be equal.
SymTensor *any_rank_reshaped(Path *path, const SymTensor *x, const Term *rank, const Term *extent);
Status any_rank_squeezed(Path *path, const SymTensor *x, const Series *axes, SymTensor **result);
// Reshape, Squeeze, Unsqueeze or Flatten.
Status any_rank_reshape(Path *path, Application *application, SymTensor **result);

// ---- definitions.c

// A primitive by its definition, given parameters that have been normalised.
Status any_rank_defined(Path *path, OpCode code, TensorList operands, const Sym *given,
                        SymTensor **result);
// The `by_elements` hook.
Status any_rank_elements(Path *path, const Expr *expr, SymTensor **result);

// ---- views.c

// ConstantOfShape.
Status any_rank_filled(Path *path, const Sym *params, SymTensor **result);
// Transpose, Reverse, Expand, Slice, Pad or Concat.
Status any_rank_view(Path *path, Application *application, SymTensor **result);

// ---- totals.c

// The indices that a total runs over.
typedef struct Block {
    const Term *extent;
    const Term *at; // A variable: the row-major position of one of them.
    // For axes_axis: the coordinate of that index, or SYMBOL_INDEX's where the block's size is 1.
    const Term *coordinate;
} Block;

Block any_rank_block(Path *path, const Term *extent);
// `item` is the one at the block's position.
Element any_rank_total(Path *path, OpCode code, Block block, Element item);
Status any_rank_reduce(Path *path, Application *application, SymTensor **result);
Status any_rank_matmul(Path *path, const SymTensor *a, const SymTensor *b, SymTensor **result);

// ---- gradient.c

// Does any_rank_op, and remembers it if a gradient may have to go through it.
Status any_rank_apply(Path *path, Application *application);
Status any_rank_gradient(Path *path, SymTensor *y, SymTensor *x, SymTensor *g, SymTensor **result);

// ---- cases.c

// Proves the claim for every graph that matches; otherwise gives the reason why it cannot.
bool any_rank_prove(Path base, const char **obstacle);
