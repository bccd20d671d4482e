// A specimen: a copy of both sides of a match in a user's model, made of drafts whose sizes are all
// numbers, so that it can be evaluated without touching the model.
#pragma once

#include "search/trial/trial.h"

// The numbers that symbolic sizes get, in the order in which they are met.
typedef struct Sizing {
    int64_t usual, growth; // The nth gets usual + n * growth,
    int long_place;        // but for this one,
    int64_t long_size;     // if this is above 0.
} Sizing;

typedef struct Specimen {
    Match match;
    ValueList replacement;
    VEC(SketchLeaf) leaves;
    ValueVec values;    // For each leaf.
    int symbolic_sizes; // How many were given a number.
    const char
        *fault; // Not NULL if the pattern is valid at these sizes and the replacement is not.
} Specimen;

// Everything is in the builder's arena. Fails, with the reason in the builder's error, if the match
// is not valid at these sizes, or too little is known of it, or an input has over `most_elements`.
Status specimen_make(Builder *builder, const Plan *plan, const Match *match, ValueList replacement,
                     Sizing sizing, int64_t most_elements, Specimen *specimen);
// Covers all that decides what the two sides compute. Of large weights that the rule does not read,
// that is taken to be only their magnitude.
uint64_t specimen_hash(Arena *arena, const Plan *plan, const Match *match, ValueList replacement);
