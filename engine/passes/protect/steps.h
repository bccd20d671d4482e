// Keeps rounding as it is on every value that flows into a step: an op such as Floor, which turns
// the smallest difference into a large one.
#pragma once

#include "matching/matcher.h"

// For each value of a model, a step that it flows into.
typedef struct StepMap StepMap;

StepMap *step_map_new(Arena *arena, Builder *builder, const Model *model);
void step_map_add_node(StepMap *map, Builder *builder, const Node *node);
void step_map_replace(StepMap *map, Builder *builder, const Value *old, const Value *replacement);
// NULL if the value flows into none.
const Node *step_after(const StepMap *map, const Value *value);
// Goes backwards through drafts, and adds to `sensitive` all that flows into a member of it, or
// into a step among the drafts.
void steps_spread_through_drafts(Builder *builder, NodeVec drafts, Table *sensitive);

// For a rule that may change rounding. A refusal names the step in the builder's error.
bool steps_allow_firing(const StepMap *map, Builder *builder, const Match *match,
                        ValueList replacement);
// For any other change to how the node's results are rounded.
bool steps_allow_change(const StepMap *map, Builder *builder, const Node *node);
// False if IEEE 754 fixes every bit of the node's results.
bool rounding_depends_on_runtime(Builder *builder, const Node *node);
