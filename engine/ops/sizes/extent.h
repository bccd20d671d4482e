// What `infer` hooks share: arithmetic on sizes that may be symbolic, and setting a result's type.
// Where no polynomial gives a size, it becomes a dim_function, so inferring twice gives one answer.
#pragma once

#include "ops/build.h"

// Plain numbers that overflow are an error. A sum that no polynomial can hold is STATUS_UNDECIDED.
Status extent_add(Builder *builder, Dim a, Dim b, Dim *sum);
Status extent_sub(Builder *builder, Dim a, Dim b, Dim *difference);
Status extent_product(Builder *builder, int count, const Dim *dims, Dim *product);

// Whether it is at least 0 whatever the atoms are.
bool extent_never_negative(Dim dim);
// max(dim, 0).
Dim extent_positive_part(Builder *builder, Dim dim);
// These two take sizes that are not negative, and a divisor above 0.
Dim extent_min(Builder *builder, Dim a, Dim b);
Dim extent_ceil_div(Builder *builder, Dim dim, int64_t divisor);
// A size that depends on these integers in some way that `function`, a literal, names.
Dim extent_function(Builder *builder, const char *function, int count, const Dim *arguments);
// Of two sizes that a valid node makes equal, the more telling. False if they cannot be equal.
bool extent_unify(Dim a, Dim b, Dim *unified);

// Sets the shape of an output, and keeps its dtype. Checks the limit on rank.
Status infer_shape(Builder *builder, Value *output, int64_t rank, const Dim *dims);
// The same, where nothing but the rank is known. A negative rank is an unknown one.
Status infer_rank(Builder *builder, Value *output, int64_t rank);
Status check_rank_limit(Builder *builder, int64_t rank);
// Refuses a shape with an entry that is surely negative.
Status check_sizes(Builder *builder, int count, const Dim *dims);
// The dtype of the first of these values that has a known one.
DType first_known_dtype(int count, Value *const *values);

// An optional operand; NULL if it is left out. Before one that is given, an empty vector stands in.
Value *optional_operand(const Node *node, int position);

// The length of a list parameter, which may be known when its entries are not; else -1.
int64_t param_length(Attr param);
// Turns an input whose entries are all known into ATTR_INTS. False if it is not a known list.
bool param_known_ints(Builder *builder, Attr *param);
// The same for axes, which it also checks and makes non-negative: STATUS_UNDECIDED if not known.
Status param_known_axes(Builder *builder, Attr *param, int rank);
// "[batch,3]", for messages.
const char *dims_string(Builder *builder, int count, const Dim *dims);
