// What rounding has done to the numbers of one tensor that was computed from constants.
#pragma once

#include "ops/build.h"

// Each of these returns NULL, or a phrase such as "a number becomes 0 in float16".
// A finite, nonzero number that became infinite, 0 or subnormal. `inputs` are those of the node.
const char *lost_to_range(Builder *builder, const Node *node, const Tensor *const *inputs,
                          int output, const Tensor *result);
// The same for one number that is stored in a float type.
const char *number_lost_to_range(Arena *arena, DType dtype, double number);
// A term of an Add or a Sub that the other term absorbs, or a large one that it cancels. With
// `by_chance`, a term that is no smaller than one among so many may be by accident is let pass.
const char *lost_in_sum(Builder *builder, const Tensor *const *terms, bool subtracted,
                        const Tensor *sum, bool by_chance);
// A term that is too small to bear an error.
const char *term_lost_to_error(DType dtype, double term, double error);

bool has_only_finite(const Tensor *tensor);
bool has_only_normal(const Tensor *tensor);
double largest_magnitude(const Tensor *tensor);
// The largest term whose own rounding error is negligible beside data of about 1.
double largest_harmless_term(DType dtype);
