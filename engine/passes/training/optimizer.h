// An `op` item that updates a weight, with the attributes that it was given. Its operands are the
// weight, the gradient and the states, and its results are the new weight and the new states.
#pragma once

#include "ops/build.h"

typedef struct Optimizer {
    const Op *op;
    const Op *start; // Gives the weight and the first states; NULL if they are zeros.
    const Attr *params, *start_params;
} Optimizer;

// Reads a call such as "Adam(rate=0.01)". A user's op hides a shipped one, unless `shipped` is set.
Status optimizer_parse(Arena *arena, const OpTable *ops, const char *text, bool shipped,
                       Optimizer *optimizer, Error *error);
// Drafts of the states before the first step.
Status optimizer_first_states(Builder *builder, const Optimizer *optimizer, Value *weight,
                              ValueList *states);
const char *optimizer_state_name(Arena *arena, const Optimizer *optimizer, int state);
// Drafts of the new weight and the new states, which have the types of the old ones.
Status optimizer_apply(Builder *builder, const Optimizer *optimizer, ValueList operands,
                       Node **node);
