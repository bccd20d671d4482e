// Rules in the plain form that the checker reads. What holds of that form holds of the rule.
#pragma once

#include "language/rule.h"

typedef struct PlainRule {
    // It has no `when`, no hint, no PATTERN_EACH and no op without a definition. NULL if there is
    // no such form.
    const Rule *rule;
    const char *obstacle; // Why there is none.
    int longest_run;      // It covers only runs of up to so many operands. 0 if it has none.
} PlainRule;

PlainRule rule_made_plain(Arena *arena, const Rule *rule);
// Whether the pattern is plain already, whatever the clauses are.
bool case_has_plain_pattern(const RuleCase *rule_case);

// For a case that replaces the first output of a node by that of a call: the rule that replaces
// the first `count` of them in the same way. NULL if the case is of another form.
const Rule *rule_for_outputs(Arena *arena, const Rule *rule, const RuleCase *rule_case, int count);
