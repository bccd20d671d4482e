// The private tables and the public views. To change either, append a migration: one that has been
// released is never edited, and tests/cli/databases/ keeps a file of each format.
#include "store/schema.h"

#include <sys/stat.h>

#include "store/sql.h"

enum { APPLICATION_ID = 0x52575254 }; // "RWRT"

static const char *const MIGRATIONS[] = {
    "create table stored_setting (name text primary key, value) without rowid;"

    // Every version of every item. The user's current ones have a `position`, their loading order.
    // `nearby` is the path from the database's folder, for a file that lies below it.
    "create table stored_rule (id integer primary key, name text not null, hash text not null,"
    " kind text not null, origin text not null, current int not null, position int, path text,"
    " file text, line int, doc text, source text, arithmetic text, mandatory int, enabled int,"
    " priority int, tags text, code blob, nearby text,"
    " unique (name, hash, kind, origin));"
    "create index stored_rule_order on stored_rule (position) where position is not null;"

    "create table stored_check (id integer primary key, rule text not null, hash text not null,"
    " checker text not null, verdict text not null, detail text, seconds real, checked_at text);"
    "create index stored_check_rule on stored_check (rule, hash);"

    "create table stored_run (id integer primary key, started_at text, model text, command text,"
    " nodes_before int, nodes_after int, seconds real, status text);"

    "create table stored_tally (run int, tally int, rule text, hash text, count int,"
    " primary key (run, tally)) without rowid;"

    // `nodes` is a JSON object from each node's name to its op, after + if the node was made and
    // - if it was matched. A row for each of them would cost several times as much to record.
    "create table stored_firing (run int, step int, tally int, op text, node text, nodes text,"
    " primary key (run, step)) without rowid;",

    // Format 3.
    "alter table stored_run add column proof text;"
    "alter table stored_run add column proof_detail text;"
    "alter table stored_run add column cycles int;"
    "alter table stored_run add column peak_tile_bytes int;",
};

#define VIEW(name, query) "drop view if exists " name "; create view " name " as " query ";"

// clang-format off
static const char VIEWS[] =
    VIEW("rules",
         "select name, kind, origin, file, line, doc, source, hash, arithmetic, mandatory, enabled,"
         " priority, tags,"
         " (select verdict from checks where rule = r.name and hash = r.hash and checker ="
         "  (select value from stored_setting where name = 'checker')"
         "  order by " VERDICT_ORDER ") as verdict"
         " from stored_rule r where current and kind != 'accept' and (origin = 'user' or not exists"
         "  (select 1 from stored_rule where name = r.name and current and origin = 'user'"
         "   and kind != 'accept' and (kind = 'op') = (r.kind = 'op')))")
    VIEW("accepts",
         "select name as runtime, tags as ops, origin, file, line, doc, source, hash"
         " from stored_rule where current and kind = 'accept'")
    VIEW("versions",
         "select name, kind, origin, file, line, doc, source, hash, current from stored_rule")
    VIEW("checks",
         "select rule, hash, verdict, detail, seconds, checked_at, checker, id from stored_check")
    VIEW("runs",
         "select id, started_at, model, command, nodes_before, nodes_after, seconds, status,"
         " proof, proof_detail, cycles, peak_tile_bytes from stored_run")
    VIEW("tallies", "select run, rule, hash, count from stored_tally")
    VIEW("fired",
         "select rule, count from stored_tally where run = (select max(id) from stored_run)"
         " order by count desc, rule")
    VIEW("firings",
         "select run, step, rule, hash, op, node from stored_firing"
         " join stored_tally using (run, tally)")
    VIEW("lineage",
         "select run, step, key as node, substr(value, 2) as op,"
         " iif(value like '+%', 'made', 'matched') as role from stored_firing, json_each(nodes)");
// clang-format on

Schema schema_current(void) {
    return (Schema){MIGRATIONS, OLDEST_FORMAT - 1 + COUNT_OF(MIGRATIONS), VIEWS};
}

// SQLite notices a missing page, but reads the missing end of the last one as zeros.
static void check_length(Store *store) {
    int64_t page_size = sql_query_int(store, "pragma page_size");
    struct stat facts;
    if (page_size && stat(sqlite3_db_filename(store->db, "main"), &facts) == 0 &&
        facts.st_size % page_size != 0)
        sql_refuse(store, STATUS_INVALID, "the database is corrupt (its last page is cut short)");
}

static int64_t read_format(Store *store, Schema schema) {
    int64_t owner = sql_query_int(store, "pragma application_id");
    int64_t format = sql_query_int(store, "pragma user_version");
    bool ours = owner == APPLICATION_ID && format > 0;
    if (!ours && (owner || format || sql_query_int(store, "select count(*) from sqlite_master")))
        sql_refuse(store, STATUS_INVALID, "the file is a database of some other program");
    if (format > schema.format)
        sql_refuse(store, STATUS_UNSUPPORTED,
                   arena_format(store->arena,
                                "the database is from a newer version of rewrite (its format is "
                                "%lld, and this version knows up to %d)",
                                (long long)format, schema.format));
    if (ours && format < OLDEST_FORMAT)
        sql_refuse(store, STATUS_UNSUPPORTED,
                   "the database has format 1, which no release of rewrite reads; move it away, "
                   "and --compile your rules again");
    check_length(store);
    return store->status == STATUS_OK ? format : schema.format;
}

static Status migrate(Store *store, Schema schema, Error *error) {
    sql_begin(store, SQL_WRITE);
    int64_t format = read_format(store, schema); // Another process may have been quicker.
    if (format < schema.format) {
        store->created = format == 0;
        for (int64_t next = format ? format + 1 : OLDEST_FORMAT; next <= schema.format; next++)
            sql_script(store, schema.migrations[next - OLDEST_FORMAT]);
        sql_script(store, schema.views);
        sql_script(store, arena_format(store->arena,
                                       "pragma application_id = %d; pragma user_version = %d",
                                       APPLICATION_ID, schema.format));
    }
    return sql_end(store, error);
}

// On success the store reads the copy from then on, and records nothing.
static bool migrate_in_memory(Store *store, Schema schema) {
    Store copy = *store;
    copy.writable = true;
    copy.db = NULL;
    sql_hold(&copy);
    sqlite3_backup *backup = sqlite3_open(":memory:", &copy.db) == SQLITE_OK
                                 ? sqlite3_backup_init(copy.db, "main", store->db, "main")
                                 : NULL;
    bool copied = backup && sqlite3_backup_step(backup, -1) == SQLITE_DONE;
    sqlite3_backup_finish(backup);
    Error error;
    bool migrated = copied && migrate(&copy, schema, &error) == STATUS_OK;
    if (migrated) {
        sqlite3 *file = store->db;
        store->db = copy.db;
        store->writable = false;
        copy.db = file;
    }
    store_close(&copy);
    return migrated;
}

Status schema_upgrade(Store *store, Schema schema, Error *error) {
    sql_begin(store, SQL_READ);
    int64_t format = read_format(store, schema);
    TRY(sql_end(store, error));
    Status status = format == schema.format ? STATUS_OK : migrate(store, schema, error);
    // A file that is read-only, that has an open reader or whose disk is full still gives its
    // rules.
    return status != STATUS_OK && format > 0 && migrate_in_memory(store, schema) ? STATUS_OK
                                                                                 : status;
}
