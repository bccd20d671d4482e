// The parts of a report that say what a rewrite did.
#pragma once

#include "passes/journal.h"

typedef struct OpCount {
    const char *op;
    int before, after;
} OpCount;

// How many nodes there are of each op. Start one as (Census){.by_op.arena = arena}.
typedef struct Census {
    VEC(OpCount *) ops;
    Table by_op;
    int before, after;
} Census;

// Counts the nodes as a file would hold them, Constant aside.
void census_take(Census *census, const Model *model, bool after);
// A table of the ops before and after, most frequent first.
void census_add_text(Text *text, Census *census, bool colour);
// {"Add": {"before": 2, "after": 1}}
void census_add_json(Text *text, Census *census);

// A table of what fired, most frequent first.
void summary_add_fired_text(Text *text, const Journal *journal, bool colour);
// {"RULE": count}
void summary_add_fired_json(Text *text, const Journal *journal);
// A run's id, or null for 0.
void summary_add_run_json(Text *text, int64_t run);
// "12.3 kB"
const char *summary_size(Arena *arena, int64_t bytes);
