// Running a model again and again, with outputs of one step as inputs or weights of the next.
#pragma once

#include "api/execution/feeds.h"

// One output's way back.
typedef struct Carry {
    int output;
    Value *target; // An input or a weight.
} Carry;

typedef VEC(Carry) CarryVec;

// Those that --carry names, and for --sgd each weight's updated value.
Status steps_find_carries(Arena *arena, const Options *options, const Graph *graph,
                          CarryVec *carries, Error *error);
// Makes the outputs the next step's feeds and weights. They must outlive that step.
Status steps_carry(Arena *arena, CarryVec carries, const Tensor *const *outputs, FeedVec *feeds,
                   Error *error);
// A line for one step, with each output that is a single number and is not carried.
void text_add_step(Text *text, const Graph *graph, CarryVec carries, int step,
                   const Tensor *const *outputs);
