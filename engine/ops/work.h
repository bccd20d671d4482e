// Counting the work of running ops, which is what limits are stated in: unlike time, it is the same
// on every machine.
#pragma once

#include "ir/graph.h"

// Roughly the multiplications or elements that a primitive with static types works through.
double primitive_steps(const Node *node);

// Nothing can tell whether a loop will end, so the bodies of all the Loops and Scans of a run,
// nested or not, share one budget. Its unit is about a nanosecond: one element read or written, or
// 16 multiplications of a product. Work outside loops is bounded by the model's size, and is free.
#define DEFAULT_LOOP_LIMIT 4e9

enum {
    OP_WORK = 400,      // Of starting an op or a trip.
    KEPT_BYTE_WORK = 8, // Of a byte that outlives its trip, so that the budget bounds memory too.
};

typedef struct LoopBudget {
    double limit; // 0 for the default.
    double spent;
    int depth; // How many loops are running.
} LoopBudget;

static inline void loop_budget_spend(LoopBudget *budget, double work) {
    budget->spent += budget->depth ? work : 0;
}

// For a primitive that has been run on these tensors.
void loop_budget_spend_on(LoopBudget *budget, const Node *node, const Tensor *const *operands,
                          const Tensor *const *results);
bool loop_budget_is_spent(const LoopBudget *budget);
// Comes before each trip, so a loop that has ended is never refused.
Status loop_budget_check(const LoopBudget *budget, Error *error);
