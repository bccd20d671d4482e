// The parts of these ops' meaning that the differentiator and the simulator need too, so that each
// is written once.
#pragma once

#include "ops/elementwise/loops.h"
#include "ops/table.h"

// Where a Slice begins on an axis of `size`.
int64_t slice_first_position(int64_t size, int64_t start, int64_t step);

// The loop that combines an update with what it falls on; NULL if a scatter overwrites.
ElementwiseLoop *scatter_reduction_loop(const OpTable *ops, const Node *node, DType dtype);

// An entry of one of Scan's lists, all of which default to zeros. A Loop has no such lists.
int64_t scan_entry(const Node *node, int param, int index);
// A Loop's trip number or condition, of the rank that the body's input has.
const Tensor *loop_body_scalar(Arena *arena, const Value *input, DType dtype, int64_t value);

enum { MAX_SEQUENCE_PARTS = 1 << 24 }; // That SplitToSequence makes.

// Checks the position of a SequenceAt, SequenceInsert or SequenceErase among `count` items, and
// makes it non-negative.
Status sequence_check_position(const Node *node, int64_t count, int64_t *position, Error *error);

// Fills `result` with a random op's numbers for one seed, from a position on.
void random_fill(const Node *node, uint64_t draw, int64_t position, Tensor *result);
