// The database's format, and the path to it from every earlier one.
#pragma once

#include "store/store.h"

// Of the verdicts on one rule, the one that holds comes first. A counterexample that a long search
// found is not undone by a shorter search that misses it.
#define VERDICT_ORDER "verdict = 'refuted' desc, id desc"

// The first migration takes an empty file, which has format 0, to this one.
enum { OLDEST_FORMAT = 2 };

// SQLite keeps a file's format as `user_version`. Each further migration raises it by one.
typedef struct Schema {
    const char *const *migrations;
    int format;
    const char *views; // Replaces every view. Runs after the last migration.
} Schema;

Schema schema_current(void);
// Runs the migrations that the file lacks, all or none. Refuses a file that is too new, too old,
// cut short or another program's.
Status schema_upgrade(Store *store, Schema schema, Error *error);
