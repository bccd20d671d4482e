// What the text reports and the page both say.
#pragma once

#include "backend/machine/profile.h"
#include "backend/run.h"

// The cycles of one node, or of all the nodes of one op.
typedef struct Expense {
    const Node *node; // The first, if there are several.
    int nodes;
    Cycles cycles;
    double busy; // The cycles of all its vertices together.
} Expense;

typedef VEC(Expense) ExpenseVec;

// Each is sorted with the costliest first.
ExpenseVec expenses_by_node(Arena *arena, const Profile *profile);
ExpenseVec expenses_by_op(Arena *arena, const Profile *profile);

typedef struct Occupant {
    const Variable *variable;
    int64_t bytes;
} Occupant;

typedef VEC(Occupant) OccupantVec;

// What is on the fullest tile when it is fullest, the largest first.
OccupantVec peak_occupants(Arena *arena, const Profile *profile);

// "1,234,567"
const char *describe_count(Arena *arena, int64_t count);
// "Softmax 'name'"
const char *describe_node(Arena *arena, const Node *node);
// "a run every 1,000 cycles, or 1,330,000 a second, with 512 bytes on the fullest tile"
const char *describe_throughput(Arena *arena, const RunReport *report);
// "7", or "7 of chip 2" if there are several.
const char *describe_peak_tile(Arena *arena, const RunReport *report);
// "float16[8,64], float16[64,16] -> float16[8,16]"
const char *describe_shapes(Arena *arena, const Node *node);
// "step 12 (multiply, for MatMul 'name')"; also for -1 and the number of steps.
const char *describe_step(Arena *arena, const Profile *profile, int step);
// Where a variable comes from.
const char *describe_origin(Arena *arena, const Variable *variable);
