// Opening the file, transactions, and SQLite's failures in plain words.
//
// The file uses SQLite's rollback journal, with every commit synced, which a power cut cannot
// corrupt. A write-ahead log would let a run be recorded beside an open reader, but such a database
// cannot be read in a read-only folder, and a copy of the one file may lack the latest commits.
#include "store/sql.h"

#include <errno.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/guard.h"
#include "store/schema.h"

enum { SMALLEST_DATABASE = 512, LONGEST_PAUSE_MILLISECONDS = 64 };

static const char NOT_A_DATABASE[] = "the file is not a database";
static const char READ_ONLY[] = "the database is read-only";

void sql_refuse(Store *store, Status status, const char *reason) {
    if (store->status == STATUS_OK)
        store->status = fail(&store->failure, status, "%s", reason);
}

static const char *describe_failure(Store *store, int code) {
    const char *message = sqlite3_errmsg(store->db);
    int cause = sqlite3_system_errno(store->db);
    switch (code & 0xFF) {
    case SQLITE_BUSY:
    case SQLITE_LOCKED:
        return arena_format(store->arena, "the database is locked by another process (waited %g s)",
                            store->timeout);
    case SQLITE_READONLY:
        return sqlite3_extended_errcode(store->db) == SQLITE_READONLY_ROLLBACK
                   ? "the database is read-only, and an interrupted write has yet to be undone"
                   : READ_ONLY;
    case SQLITE_NOTADB:
        return NOT_A_DATABASE;
    case SQLITE_CORRUPT:
    case SQLITE_CONSTRAINT:
    case SQLITE_ERROR: // Our statements are sound, so a table or a column is missing.
        return arena_format(store->arena, "the database is corrupt (%s)", message);
    case SQLITE_CANTOPEN:
        return arena_format(store->arena, "cannot open the database: %s",
                            cause ? strerror(cause) : message);
    default:
        return cause ? arena_format(store->arena, "%s (%s)", message, strerror(cause)) : message;
    }
}

static void check_memory(int code) {
    if (code == SQLITE_NOMEM)
        guard_stop(STOP_NO_MEMORY);
}

static void note_result(Store *store, int code) {
    check_memory(code);
    guard_poll();
    store->writable &= (code & 0xFF) != SQLITE_READONLY; // As it is in a read-only folder.
    if (code != SQLITE_OK && code != SQLITE_ROW && code != SQLITE_DONE)
        sql_refuse(store, STATUS_INVALID, describe_failure(store, code));
}

void sql_script(Store *store, const char *script) {
    if (store->status == STATUS_OK)
        note_result(store, sqlite3_exec(store->db, script, NULL, NULL, NULL));
}

// As SQLite's own timeout, but for cancelling. Stopping from here would skip SQLite's frames.
static int wait_for_lock(void *context, int attempts) {
    Store *store = context;
    if (attempts == 0)
        store->deadline = clock_seconds() + store->timeout;
    return clock_seconds() < store->deadline && !guard_is_cancelled() &&
           sqlite3_sleep(attempts < LONGEST_PAUSE_MILLISECONDS ? attempts + 1
                                                               : LONGEST_PAUSE_MILLISECONDS);
}

// SQLite's own wait holds a PENDING lock, which turns new readers away until the old ones have
// left. One open `sqlite3 | less` would then keep every run from its rules. A failed try holds no
// lock.
void sql_lock(Store *store, const char *statement) {
    if (!store->writable)
        sql_refuse(store, STATUS_INVALID, READ_ONLY);
    sql_script(store, "pragma synchronous = extra");
    if (store->status != STATUS_OK)
        return;
    sqlite3_busy_timeout(store->db, 0);
    int code, attempts = 0;
    while ((code = sqlite3_exec(store->db, statement, NULL, NULL, NULL)) == SQLITE_BUSY &&
           wait_for_lock(store, attempts++))
        continue;
    note_result(store, code);
    sqlite3_busy_handler(store->db, wait_for_lock, store);
}

void sql_begin(Store *store, SqlAccess access) {
    store->status = STATUS_OK;
    if (access == SQL_READ)
        sql_script(store, "begin");
    else
        sql_lock(store, "begin exclusive");
}

static void finalize_statements(Store *store) {
    for (sqlite3_stmt *statement; store->db && (statement = sqlite3_next_stmt(store->db, NULL));)
        sqlite3_finalize(statement);
}

Status sql_end(Store *store, Error *error) {
    finalize_statements(store);
    sql_script(store, "commit");
    if (store->status == STATUS_OK)
        return STATUS_OK;
    if (!sqlite3_get_autocommit(store->db))
        sqlite3_exec(store->db, "rollback", NULL, NULL, NULL);
    *error = store->failure;
    return store->status;
}

sqlite3_stmt *sql_prepare(Store *store, const char *statement) {
    sqlite3_stmt *prepared = NULL;
    if (store->status == STATUS_OK)
        note_result(store, sqlite3_prepare_v2(store->db, statement, -1, &prepared, NULL));
    return prepared;
}

static int bind_value(sqlite3_stmt *statement, int place, const SqlValue *value) {
    switch (value->type) {
    case SQLITE_INTEGER:
        return sqlite3_bind_int64(statement, place, value->integer);
    case SQLITE_FLOAT:
        return sqlite3_bind_double(statement, place, value->real);
    case SQLITE_TEXT:
        return sqlite3_bind_text64(statement, place, value->bytes, value->length, SQLITE_STATIC,
                                   SQLITE_UTF8);
    case SQLITE_BLOB:
        return sqlite3_bind_blob64(statement, place, value->bytes, value->length, SQLITE_STATIC);
    default:
        return sqlite3_bind_null(statement, place);
    }
}

sqlite3_stmt *sql_bind(Store *store, sqlite3_stmt *statement, const SqlValue *values, int count) {
    sqlite3_reset(statement);
    for (int i = 0; i < count && store->status == STATUS_OK; i++)
        note_result(store, bind_value(statement, i + 1, &values[i]));
    return statement;
}

bool sql_step(Store *store, sqlite3_stmt *statement) {
    if (store->status != STATUS_OK)
        return false;
    int code = sqlite3_step(statement);
    note_result(store, code);
    return code == SQLITE_ROW;
}

const char *sql_column_text(Store *store, sqlite3_stmt *statement, int column) {
    const void *bytes = sqlite3_column_blob(statement, column);
    if (bytes)
        return arena_string(store->arena, bytes, (size_t)sqlite3_column_bytes(statement, column));
    check_memory(sqlite3_errcode(store->db)); // That gives NULL too.
    return "";
}

int64_t sql_query_int(Store *store, const char *query) {
    sqlite3_stmt *statement = sql_prepare(store, query);
    int64_t value = sql_step(store, statement) ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_finalize(statement);
    return value;
}

static Status connect_to(Store *store, const char *path, bool create, Error *error) {
    // Without the "./", SQLite would give ":memory:" and "file:..." meanings of its own.
    const char *name = path[0] == '/' ? path : arena_format(store->arena, "./%s", path);
    int flags = store->writable ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY;
    flags |= SQLITE_OPEN_NOMUTEX | (create ? SQLITE_OPEN_CREATE : 0);
    int code = sqlite3_open_v2(name, &store->db, flags, NULL);
    check_memory(code);
    // SQLite goes on to try reading a file that it could not make, and reports that failure.
    if (code == SQLITE_CANTOPEN && create &&
        access(dirname(arena_format(store->arena, "%s", name)), W_OK) != 0)
        return fail(error, STATUS_INVALID, "cannot make the database: %s", strerror(errno));
    if (code != SQLITE_OK)
        return fail(error, STATUS_INVALID, "%s", describe_failure(store, code));
    store->writable = !sqlite3_db_readonly(store->db, "main");
    sqlite3_busy_handler(store->db, wait_for_lock, store);
    sqlite3_db_config(store->db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    const char *absolute = sqlite3_db_filename(store->db, "main");
    store->folder =
        arena_string(store->arena, absolute, (size_t)(strrchr(absolute, '/') + 1 - absolute));
    return schema_upgrade(store, schema_current(), error);
}

static void release(void *store) {
    store_close(store);
}

void sql_hold(Store *store) {
    guard_hold(release, store);
}

Status store_open(Arena *arena, const char *path, StoreOptions options, Store **store,
                  Error *error) {
    *store = NULL;
    struct stat facts;
    bool exists = stat(path, &facts) == 0;
    if (!exists && errno != ENOENT)
        return fail(error, STATUS_INVALID, "cannot open the database: %s", strerror(errno));
    if (!exists && lstat(path, &facts) == 0 && S_ISLNK(facts.st_mode))
        return fail(error, STATUS_INVALID, "the database is a link to a file that does not exist");
    if (exists &&
        (!S_ISREG(facts.st_mode) || (facts.st_size > 0 && facts.st_size < SMALLEST_DATABASE)))
        return fail(error, STATUS_INVALID, NOT_A_DATABASE);
    // An empty file is what another process has only just created.
    if ((!exists || facts.st_size == 0) && !options.create)
        return STATUS_OK;

    Store *opened = NEW(arena, Store);
    opened->arena = arena;
    opened->timeout = options.timeout;
    // The mode is honoured even for root.
    opened->writable = !exists || (facts.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH));
    sql_hold(opened);
    Status status = connect_to(opened, path, !exists, error);
    if (status == STATUS_OK)
        *store = opened;
    else
        store_close(opened);
    return status;
}

void store_close(Store *store) {
    if (!store)
        return;
    guard_drop(store);
    finalize_statements(store);
    sqlite3_close(store->db); // This undoes a transaction that was stopped.
    store->db = NULL;
}

bool store_is_writable(const Store *store) {
    return store->writable;
}

bool store_was_created(const Store *store) {
    return store->created;
}
