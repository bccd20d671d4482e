// What a program costs: the cycles of each step, and the memory of each tile.
#pragma once

#include "backend/machine/program.h"

typedef struct Cycles {
    int64_t compute, exchange, sync;
} Cycles;

static inline int64_t cycles_total(Cycles cycles) {
    return cycles.compute + cycles.exchange + cycles.sync;
}

static inline void cycles_add(Cycles *sum, Cycles cycles, int64_t times) {
    sum->compute += cycles.compute * times;
    sum->exchange += cycles.exchange * times;
    sum->sync += cycles.sync * times;
}

typedef struct StepCost {
    Cycles cycles;           // Of one execution. Each phase lasts as long as its slowest tile.
    int64_t exchanged_bytes; // As received.
    int64_t busy;            // The cycles of all its vertices together.
    bool rearranges;
} StepCost;

typedef struct Profile {
    const Program *program;
    Liveness liveness;
    // By step.
    const StepCost *costs;
    const int64_t *executions;
    const int64_t *live_bytes, *peak_tile_live_bytes; // These two also have -1 and the step count.
    // By tile, where those of chip c are numbered from c * MAX_TILES.
    const int64_t *tile_peak_bytes, *tile_constant_bytes;
    int peak_tile, peak_step;
} Profile;

// The cost of each step of a program that is valid.
const StepCost *program_costs(const Program *program);
// Fills in the figures for memory, given `program` and `liveness`.
void profile_measure_memory(Profile *profile);
// By tile, its peak and what it keeps for the other runs of a pipeline that starts one every
// `period` cycles. Needs all of the profile.
const int64_t *profile_pipeline_bytes(const Profile *profile, int64_t period);
// What a variable takes on one tile.
int64_t variable_bytes_on_tile(const Variable *variable, int tile);
