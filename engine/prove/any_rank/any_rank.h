// Tensors of any rank and any sizes: a rank, an extent, and the element at an index that may be any
// (see terms/axes.h). The structural primitives are read from their definitions. The reshapes
// and MatMul are written out here, and the tests hold them to the evaluator.
#pragma once

#include "prove/symbolic/path.h"
#include "prove/terms/axes.h"

extern const Domain any_rank_domain;

// Up to this, a rank that is a number has its sizes written out.
enum { MAX_KNOWN_RANK = 8 };

// ---- tensors.c

// With x's dtype.
SymTensor *any_rank_like(Path *path, const SymTensor *x, const Term *rank, const Term *extent,
                         Element element);
// The element at another index, whose coordinate at axes_axis is given.
Element any_rank_element_at(Path *path, const SymTensor *x, const Term *coordinate);

// Of two ranks.
const Term *any_rank_greater(Path *path, const Term *a, const Term *b);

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
Status any_rank_tiled(Path *path, const SymTensor *x, Sym repeats, SymTensor **result);
// Transpose, Reverse, Expand, Slice, Pad or Concat.
Status any_rank_view(Path *path, Application *application, SymTensor **result);

// ---- joins.c

// Any operands that a Concat could join into this tensor.
SymRun any_rank_joined_run(Path *path, SymTensor *whole);
// Replaces each run among the operands of a Concat by the Concat of its items.
Status any_rank_join_runs(Path *path, TensorList *operands, const Term *axis);
Status any_rank_split(Path *path, Application *application);

// ---- gathers.c

// Whole numbers below this are exact in every float type that has arithmetic.
enum { MAX_SMALL_WHOLE = 128 };

// An element's value as a term without elements; NULL if it has none. A read has one if `is_index`,
// or if its tensor has been used as an index before.
const Term *any_rank_as_integer(Path *path, const Term *element, bool is_index);
// The `position` hook.
Status any_rank_position(Path *path, const SymTensor *position, const Term *count, const Term **at);
// Gather or GatherElements.
Status any_rank_gather(Path *path, Application *application, SymTensor **result);
Status any_rank_range(Path *path, TensorList operands, SymTensor **result);

// ---- windows.c

// Conv, ConvTranspose, MaxPool or AveragePool.
Status any_rank_window(Path *path, Application *application, SymTensor **result);

// ---- totals.c

// The indices that a total runs over.
typedef struct Block {
    const Term *extent, *count;
    const Term *at;     // A variable: the row-major position of one of them.
    const Term *inside; // For axes_axis: the coordinate of that index.
    // The same, but SYMBOL_INDEX's along the other axes. It is the plainest way to spell a read.
    const Term *coordinate;
    const Term *rank; // Of the tensors that may be read so. May be NULL.
} Block;

Block any_rank_block(Path *path, const Term *extent);
// `item` is the one at the block's position.
Element any_rank_total(Path *path, OpCode code, Block block, Element item);
Status any_rank_reduce(Path *path, Application *application, SymTensor **result);
Status any_rank_arg_extreme(Path *path, Application *application, SymTensor **result);
Status any_rank_matmul(Path *path, const SymTensor *a, const SymTensor *b, SymTensor **result);

// ---- gradient.c

// Does any_rank_op, and remembers it if a gradient may have to go through it.
Status any_rank_apply(Path *path, Application *application);
Status any_rank_gradient(Path *path, SymTensor *y, SymTensor *x, SymTensor *g, SymTensor **result);

// ---- guesses.c

// That a variable has the rank `number`, or that a call has the shape of the operand `number`.
// For a Reshape, the guess is only of the last size.
typedef struct Guess {
    const Pattern *pattern;
    bool is_of_shape;
    int64_t number;
    const Term *term; // On the current path: the rank, or whether the shapes are the same.
} Guess;

typedef struct Guesses {
    VEC(Guess) all;
    bool rank_fails, shape_fails; // The case that the current path takes.
} Guesses;

// At the start of a path.
void guesses_choose_case(Path *path);
// For a variable of the pattern: a number, or a new unknown.
const Term *guesses_rank_of(Path *path, const Pattern *variable);
// A call's result, with its operand's spelling of their shape if that is guessed.
SymTensor *guesses_shape_of(Path *path, const Pattern *call, TensorList operands,
                            SymTensor *result);
void guesses_after_pattern(Path *path);
// After a scouting path, keeps the guesses that its assumptions imply.
void guesses_keep_implied(const Path *path);

// ---- cases.c

// Proves the claim for every graph that matches; otherwise gives the reason why it cannot.
bool any_rank_prove(Path base, const char **obstacle);
