// The store's thin layer over SQLite. Values reach SQL only by being bound.
//
// Statements run between sql_begin and sql_end. After the first failure they do nothing, and
// sql_end rolls back and reports it, so the code between the two needs no error handling.
#pragma once

#include <sqlite3.h>

#include "store/store.h"

struct Store {
    Arena *arena;
    sqlite3 *db;
    const char *folder; // Absolute, and ends in a slash.
    bool writable, created;
    double timeout, deadline;
    Status status; // Of the transaction under way.
    Error failure;
};

typedef enum SqlAccess { SQL_READ, SQL_WRITE } SqlAccess;

typedef struct SqlValue {
    int type; // SQLITE_TEXT and so on.
    int64_t integer;
    double real;
    const void *bytes; // Not copied.
    size_t length;
} SqlValue;

static inline SqlValue sql_int(int64_t value) {
    return (SqlValue){.type = SQLITE_INTEGER, .integer = value};
}

static inline SqlValue sql_real(double value) {
    return (SqlValue){.type = SQLITE_FLOAT, .real = value};
}

static inline SqlValue sql_text(const char *text) {
    if (!text)
        return (SqlValue){.type = SQLITE_NULL};
    return (SqlValue){.type = SQLITE_TEXT, .bytes = text, .length = strlen(text)};
}

static inline SqlValue sql_blob(const void *bytes, size_t length) {
    return (SqlValue){.type = SQLITE_BLOB, .bytes = bytes, .length = length};
}

void sql_begin(Store *store, SqlAccess access);
Status sql_end(Store *store, Error *error);
// Fails the transaction for a reason of our own, unless it has failed already.
void sql_refuse(Store *store, Status status, const char *reason);

// Any number of statements that take no values.
void sql_script(Store *store, const char *script);
// A statement that takes the write lock, for which it waits without keeping readers out.
void sql_lock(Store *store, const char *statement);
// Lives until sql_end. NULL after a failure, which the functions below accept.
sqlite3_stmt *sql_prepare(Store *store, const char *statement);
// Rewinds the statement, binds its values and returns it.
sqlite3_stmt *sql_bind(Store *store, sqlite3_stmt *statement, const SqlValue *values, int count);
// Runs the statement up to its next row, and returns whether there is one.
bool sql_step(Store *store, sqlite3_stmt *statement);
// A copy of a text or a blob in the store's arena, followed by a NUL. NULL gives "".
const char *sql_column_text(Store *store, sqlite3_stmt *statement, int column);
// The first column of a query's first row, or 0.
int64_t sql_query_int(Store *store, const char *query);

#define SQL_BIND(store, statement, ...)                                                            \
    sql_bind((store), (statement), (const SqlValue[]){__VA_ARGS__},                                \
             COUNT_OF(((const SqlValue[]){__VA_ARGS__})))
// Binds and takes the first step.
#define SQL_RUN(store, statement, ...)                                                             \
    sql_step((store), SQL_BIND((store), (statement), __VA_ARGS__))
// Until store_close, stopping the work closes the store, which must not move.
void sql_hold(Store *store);
