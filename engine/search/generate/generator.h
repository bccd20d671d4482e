// The generator: runs a plan to get graphs that match a rule. It knows the ops' signatures and no
// rule, and build_node judges what it draws.
#pragma once

#include "search/generate/chooser.h"
#include "search/generate/sketch.h"

typedef struct Generator Generator;

// The choices that make one graph: a tape for each step.
typedef struct Recipe {
    ChoiceTape *tapes;
    int count;
} Recipe;

// The condition or node at which the attempt that got furthest ended.
typedef struct Obstacle {
    int step;
    const Condition *condition; // NULL if the step itself failed.
    Error error;                // Why, then.
} Obstacle;

Generator *generator_new(Arena *arena, const OpTable *ops, const Plan *plan, uint64_t seed);
void generator_free(Generator *generator);

void generator_aim(Generator *generator, Aim aim);
// Starts from a recipe, or from nothing if it is NULL.
void generator_load(Generator *generator, const Recipe *recipe);
Recipe *generator_save(const Generator *generator, Arena *arena);
// Forgets some choices, or takes them from another recipe, which may be NULL.
void generator_mutate(Generator *generator, const Recipe *other);
// Changes one choice, and drops those after it on its tape if `cut`.
void generator_edit(Generator *generator, int step, int position, int value, bool cut);
// Runs the plan. Whenever a step or a condition fails, one of the steps to blame draws again, until
// all pass or `budget` more work has been done.
bool generator_solve(Generator *generator, int64_t budget);
// Runs the plan once, with the simplest choice wherever the recipe has none.
bool generator_replay(Generator *generator);
// Whether the last successful run tested all the clauses that it can, and did not stop at a `let`.
bool generator_enforced_all(const Generator *generator);
// The graph of the last successful run. It is valid until the next.
Sketch *generator_sketch(Generator *generator);

// About one for each step that has been run.
int64_t generator_work(const Generator *generator);
// Whether a clause or a definition has used up its budget. Every step fails from then on.
bool generator_is_over_budget(const Generator *generator);
const Obstacle *generator_obstacle(const Generator *generator);
