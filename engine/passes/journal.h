// The record of what a run changed, from which its report and its rows in the database are made.
#pragma once

#include "ir/graph.h"
#include "language/rule.h"

// The simplifications that are built in are recorded under these names.
#define CONSTANT_FOLDING "constant_folding"
#define COMMON_SUBEXPRESSION "common_subexpression"
#define DEAD_CODE "dead_code"
#define SHAPE_PROPAGATION "shape_propagation"
// So are the steps of legalisation that are no rules.
#define OP_EXPANSION "op_expansion"
#define LOOP_UNROLLING "loop_unrolling"

// A name and a count for each thing that fired.
typedef struct Tally {
    const char *name;
    const Rule *rule; // NULL for what is built in.
    int64_t count;
} Tally;

// The strings belong to the model.
typedef struct Participant {
    const char *node, *op;
    bool made; // Otherwise it was matched.
} Participant;

// A firing's step is its index plus one. Its first participant is the node at which it fired.
typedef struct Firing {
    int tally;
    int first_participant, participant_count;
} Firing;

// Start one as (Journal){.arena = arena, .detailed = ...}.
typedef struct Journal {
    Arena *arena;
    bool detailed; // Without it, only `tallies` and `steps` are kept.
    // If set, this gets each firing as before and after, a line at a time.
    void (*trace)(void *context, const char *line);
    void *context;
    int64_t steps;
    VEC(Tally) tallies; // In order of first firing.
    VEC(Firing) firings;
    VEC(Participant) participants;
    Table tally_by_name, tally_by_address; // The second spares reading a name again.
} Journal;

// Starts a firing of a rule, or of what is built in if `rule` is NULL.
void journal_fire(Journal *journal, const char *name, const Rule *rule);
// Does nothing if there is no trace. Control characters are spelt out.
void journal_trace(const Journal *journal, Arena *scratch, const char *prefix, const char *line);
// Adds a participant to the latest firing.
void journal_note(Journal *journal, const char *node, const char *op, bool made);
void journal_note_node(Journal *journal, const Node *node, bool made);
