// A task's use of its database. Rules that cannot be read are an error. A failure to record is
// one warning, after which the task goes on without the database.
#pragma once

#include "api/task.h"

typedef enum DatabaseUse {
    DATABASE_INCIDENTAL, // Its rules are not applied, so even a failure to read is a warning.
    DATABASE_OPTIONAL,   // If there is a file, it must be readable. Recording a run makes one.
    DATABASE_NEEDED,     // If there is a file, it must be usable.
    DATABASE_EDITED,     // There must be a usable file.
    DATABASE_CREATED,    // The same, but a missing one is made.
} DatabaseUse;

// Starts the task's library with the shipped rules, and reads the user's stored items without
// loading them. Brings the shipped rows up to date, except under --check. A further call starts
// afresh.
RewriteStatus database_open(Task *task, DatabaseUse use);

// The stored verdicts on some rules, in their order. Without Z3 there are none.
StoredVerdict *database_read_verdicts(Task *task, const RuleVec *rules);
// Keeps verdicts if there is a file that can be written, or if `create` can make one.
void database_record_verdicts(Task *task, const CheckReport *report, bool create);
// Takes the times and the command from the task. Returns the run's id, or 0 if it has none.
int64_t database_record_run(Task *task, RunRecord run);
// The id may be 0.
void database_withdraw_run(Task *task, int64_t id);

// The names of those selected rules that came from the database.
Words database_supplied(const Task *task, const RuleVec *selected);
