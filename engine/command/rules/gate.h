// Checking rules on a session's behalf, and the gate that keeps unchecked ones from a model.
#pragma once

#include "command/session.h"

// Checks rules afresh, with progress, and appends their results to the report.
Exit gate_check(Session *session, const Library *library, const RuleVec *rules,
                CheckReport *report);
// Unless --unchecked: checks each of the user's rules that has no stored verdict which passes, and
// reports those that fail.
Exit gate_admit(Session *session, const RuleVec *rules);
