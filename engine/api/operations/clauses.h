// Why a clause is false, and the values that show it. A model's weights are never among them.
#pragma once

#include "matching/matcher.h"

typedef VEC(const char *) ValueLines; // "x = 'c' float32[2]"

typedef struct ClauseCause {
    const char *text; // The part that is to blame, unless that is the whole clause; may be NULL.
    ValueLines values;
} ClauseCause;

// The miss must be that of a clause. The strings are in `arena`.
ClauseCause clause_cause(Arena *arena, const Builder *builder, const Miss *miss);
void value_lines_add(Arena *arena, ValueLines *lines, const char *name, Datum datum);
