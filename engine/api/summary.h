// The parts of a report that say what a rewrite did.
#pragma once

#include "api/pipeline.h"
#include "base/json.h"

typedef struct OpCount {
    const char *op;
    int before, after;
} OpCount;

// How many nodes there are of each op. Start one as (Census){.by_op.arena = arena}.
typedef struct Census {
    VEC(OpCount *) ops; // The most frequent first.
    Table by_op;
    int before, after;
} Census;

// Counts the nodes as a file would hold them, Constant aside.
void census_take(Census *census, const Model *model, bool after);

// A copy of the journal's tallies, the most frequent first.
const Tally *summary_tallies(Arena *arena, const Journal *journal);
// The members "run", "database", "nodes_before", "nodes_after" and "fired".
void summary_add_json(Json *json, const Pipeline *pipeline, int64_t run, int nodes_before,
                      int nodes_after);
