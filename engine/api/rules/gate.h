// Checking rules on a task's behalf, and the gate that keeps unchecked ones from a model.
#pragma once

#include "api/task.h"
#include "matching/matcher.h"

// Checks rules afresh, with progress, and appends their results to the report.
RewriteStatus gate_check(Task *task, const Library *library, const SourceList *sources,
                         const RuleVec *rules, CheckReport *report);
// Unless --unchecked: checks each of the user's rules that has no stored verdict which passes, and
// reports those that fail.
RewriteStatus gate_admit(Task *task, const RuleVec *rules);
// Checks such a rule again where it is about to fire, and reports it if it fails.
bool gate_approves(Task *task, const Builder *builder, const Match *match, ValueList replacement);
