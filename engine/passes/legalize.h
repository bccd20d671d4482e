// Legalisation: rewriting the nodes that a runtime does not accept until it accepts them.
#pragma once

#include "passes/fixed_point.h"

// A node that is left.
typedef struct Unaccepted {
    const char *node, *op, *reason;
} Unaccepted;

typedef VEC(Unaccepted) UnacceptedVec;

typedef struct Legalization {
    RuntimeSpec *runtime;
    // The rules of the matcher that may not fire. They serve only to say what would have helped.
    const Table *withheld;
    bool is_last; // The model will not be simplified again.
    // Set if it was the last, or if there was nothing to change. Only then is `left` filled.
    bool finished;
    Arena *arena; // For `left`.
    UnacceptedVec left;
} Legalization;

// One pass over the model. Any rule of the options' matcher may serve, and fires only where it is
// needed. Leaves the model sorted.
DriverResult legalize_model(Model *model, const DriverOptions *options, Legalization *legalization,
                            Journal *journal, Error *error);
