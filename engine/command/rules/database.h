// A session's use of its database. Unless the database is what the mode is about, a failure is one
// warning, after which the session goes on without it.
#pragma once

#include "command/session.h"

typedef enum DatabaseUse {
    DATABASE_OPTIONAL, // A missing file is made when there is a run to record.
    DATABASE_NEEDED,   // If there is a file, it must be usable.
    DATABASE_EDITED,   // There must be a usable file.
    DATABASE_CREATED,  // The same, but a missing one is made.
} DatabaseUse;

// Starts the session's library with the shipped rules, and reads the user's stored items without
// loading them. Brings the shipped rows up to date, except under --check. A further call starts
// afresh.
Exit database_open(Session *session, DatabaseUse use);

// The stored verdicts on some rules, in their order.
StoredVerdict *database_read_verdicts(Session *session, const RuleVec *rules);
// Keeps verdicts if there is a file that can be written, or if `create` can make one.
void database_record_verdicts(Session *session, const CheckReport *report, bool create);
// Takes the times and the command from the session. Returns the run's id, or 0 if it has none.
int64_t database_record_run(Session *session, RunRecord run);
