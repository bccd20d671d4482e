// What a rewrite did, for people.
#pragma once

#include "api/summary.h"

// A table of the ops before and after.
void text_add_census(Text *text, const Census *census, bool colour);
// A table of what fired.
void text_add_fired(Text *text, const Journal *journal, bool colour);
// For a run that had these rules: a line if it made the database, and one with the rules that the
// database supplied.
void text_add_database(Text *text, const Task *task, const RuleVec *selected);
// "12.3 kB"
const char *size_string(Arena *arena, int64_t bytes);
