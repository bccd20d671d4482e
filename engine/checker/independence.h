// Sparing the check of a rule the cases that follow from its others.
#pragma once

#include "language/rule.h"

// Whether an exact rule holds for every dtype, rank, size and value.
typedef bool LemmaProver(void *context, const Rule *lemma);

// The plain rule without those cases. What holds of it holds of the whole rule.
const Rule *rule_without_implied_cases(Arena *arena, const Rule *rule, LemmaProver *prove,
                                       void *context);
