// Gives the prover's terms their values, for given values of their variables.
#pragma once

#include "prove/terms/term.h"

enum { WORLD_AXES = 12 }; // More than any tensor has axes, or any list items.

typedef struct World {
    Terms *terms;
    const Term *(*variable)(struct World *world, const Term *variable);
    const void *context;
    const int64_t *index; // What SYMBOL_INDEX stands for, from the last axis.
} World;

const Term *world_value(World *world, const Term *term);
// Of a function, or the body of a "for all".
int64_t world_integer_at(World *world, const Term *function, int64_t argument);
