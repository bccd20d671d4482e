// Warnings about rules as a set.
#pragma once

#include "language/library.h"

// Warns of unused variables in `rules`, and of each of them that undoes, or is shadowed by, another
// rule of the library. Warnings change no verdict.
void check_rule_set(const Library *library, const Rule *const *rules, int count,
                    Diagnostics *diagnostics);
