// Running a model again and again, with outputs of one step as inputs or weights of the next.
#pragma once

#include "api/execution/feeds.h"

// One output's way back.
typedef struct Carry {
    int output;
    Value *target; // An input or a weight.
} Carry;

typedef VEC(Carry) CarryVec;

// The inputs and the weights, by name.
Table steps_targets(Arena *arena, const Graph *graph);
// Those of the optimiser, and those that --carry names.
Status steps_find_carries(Arena *arena, const Options *options, const Graph *graph,
                          CarryVec *carries, Error *error);
// Copies the outputs to be their targets' defaults, so the arena must outlive the next step.
Status steps_carry(Arena *arena, CarryVec carries, const Tensor *const *outputs, Error *error);
// Leaves out the feeds of the targets, once something has been carried to them.
FeedVec steps_without_carried(Arena *arena, CarryVec carries, FeedVec feeds);
// Converts each feed that is for a weight with a float32 master.
Status steps_widen_feeds(Builder *builder, const Graph *graph, FeedVec *feeds);
// A line for one step, with each output that is a single number and is not carried.
void text_add_step(Text *text, const Graph *graph, CarryVec carries, int step,
                   const Tensor *const *outputs);

// Whether the step left the weights alone, as its gradients overflowed at the loss scale.
bool steps_overflowed(const Graph *graph, const Tensor *const *outputs);
// After such a step, carries only the lower loss scale, and fails if there is none. `scale` gets
// the old one.
Status steps_lower_scale(Arena *arena, CarryVec carries, const Tensor *const *outputs,
                         double *scale, Error *error);
