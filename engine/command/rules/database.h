// A session's use of its database. Rules that cannot be read are an error. A failure to record is
// one warning, after which the session goes on without the database.
#pragma once

#include "command/session.h"

typedef enum DatabaseUse {
    DATABASE_INCIDENTAL, // Its rules are not applied, so even a failure to read is a warning.
    DATABASE_OPTIONAL,   // If there is a file, it must be readable. Recording a run makes one.
    DATABASE_NEEDED,     // If there is a file, it must be usable.
    DATABASE_EDITED,     // There must be a usable file.
    DATABASE_CREATED,    // The same, but a missing one is made.
} DatabaseUse;

// Starts the session's library with the shipped rules, and reads the user's stored items without
// loading them. Brings the shipped rows up to date, except under --check. A further call starts
// afresh.
Exit database_open(Session *session, DatabaseUse use);

// The stored verdicts on some rules, in their order. Without Z3 there are none.
StoredVerdict *database_read_verdicts(Session *session, const RuleVec *rules);
// Keeps verdicts if there is a file that can be written, or if `create` can make one.
void database_record_verdicts(Session *session, const CheckReport *report, bool create);
// Takes the times and the command from the session. Returns the run's id, or 0 if it has none.
int64_t database_record_run(Session *session, RunRecord run);

// For the summary of a run that had these rules: a line if it made the database, and one with the
// rules that the database supplied.
void database_add_text(Text *text, const Session *session, const RuleVec *selected);
// {"path": "rules.db", "created": false, "rules": ["NAME"]}, or null under --no-db.
void database_add_json(Text *text, const Session *session, const RuleVec *selected);
