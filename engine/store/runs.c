// The history: recording a run with its firings, and pruning old runs.
#include "base/json.h"
#include "store/rules.h"
#include "store/sql.h"

// Starting a statement costs as much as inserting a row, so firings go in by the batch.
enum { BATCH_ROWS = 32, FIRING_COLUMNS = 6 };

static void write_tallies(Store *store, int64_t run, const Journal *journal) {
    sqlite3_stmt *insert = sql_prepare(store, "insert into stored_tally values (?, ?, ?, ?, ?)");
    for (int i = 0; i < journal->tallies.count; i++) {
        const Tally *tally = &journal->tallies.items[i];
        SQL_RUN(store, insert, sql_int(run), sql_int(i), sql_text(tally->name),
                sql_text(tally->rule ? tally->rule->hash : NULL), sql_int(tally->count));
        if (tally->rule && !tally->rule->shipped)
            store_keep_version(store, tally->rule);
    }
}

// The `nodes` column, which schema.c describes.
static SqlValue encode_nodes(Arena *arena, const Participant *participants, int count) {
    Text text = {.arena = arena};
    Json *json = json_new(&text);
    json_object(json, NULL);
    for (int i = 0; i < count; i++) {
        Text op = {.arena = arena};
        text_add(&op, participants[i].made ? "+" : "-");
        text_add(&op, participants[i].op);
        json_bytes(json, participants[i].node, op.data, op.length);
    }
    json_end_object(json);
    return sql_text(text_string(&text));
}

static void encode_firing(Arena *arena, int64_t run, const Journal *journal, int index,
                          SqlValue *row) {
    const Firing *firing = &journal->firings.items[index];
    int count = firing->participant_count;
    const Participant *first =
        count ? &journal->participants.items[firing->first_participant] : NULL;
    row[0] = sql_int(run);
    row[1] = sql_int(index + 1);
    row[2] = sql_int(firing->tally);
    row[3] = sql_text(first ? first->op : NULL);
    row[4] = sql_text(first ? first->node : NULL);
    row[5] = encode_nodes(arena, first, count);
}

// Writes as many whole batches as there are from firing `next` on, and returns where it stopped.
static int write_batches(Store *store, int64_t run, const Journal *journal, int next, int rows) {
    if (journal->firings.count - next < rows)
        return next;
    Arena scratch = {0};
    Text text = {.arena = &scratch};
    // "or fail" spares SQLite a statement journal; a failure undoes the whole transaction anyway.
    text_add(&text, "insert or fail into stored_firing values (?, ?, ?, ?, ?, ?)");
    for (int i = 1; i < rows; i++)
        text_add(&text, ", (?, ?, ?, ?, ?, ?)");
    sqlite3_stmt *insert = sql_prepare(store, text_string(&text));
    ArenaMark mark = arena_mark(&scratch);
    for (; journal->firings.count - next >= rows; next += rows) {
        SqlValue values[BATCH_ROWS * FIRING_COLUMNS];
        for (int i = 0; i < rows; i++)
            encode_firing(&scratch, run, journal, next + i, &values[(size_t)i * FIRING_COLUMNS]);
        sql_step(store, sql_bind(store, insert, values, rows * FIRING_COLUMNS));
        arena_rewind(&scratch, mark);
    }
    arena_free(&scratch);
    return next;
}

Status store_record_run(Store *store, const RunRecord *run, int64_t *id, Error *error) {
    sql_begin(store, SQL_WRITE);
    sqlite3_stmt *insert = sql_prepare(
        store, "insert into stored_run values (1 + coalesce((select max(id) from stored_run),"
               " (select value from stored_setting where name = 'last run'), 0),"
               " strftime('%Y-%m-%d %H:%M:%f', ?, 'unixepoch'), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
    SqlValue none = sql_text(NULL);
    SQL_RUN(store, insert, sql_real(run->started_at), sql_text(run->model), sql_text(run->command),
            sql_int(run->nodes_before), sql_int(run->nodes_after), sql_real(run->seconds),
            sql_text(run->status), sql_text(run->proof), sql_text(run->proof_detail),
            run->simulated ? sql_int(run->cycles) : none,
            run->simulated ? sql_int(run->peak_tile_bytes) : none);
    int64_t recorded = sqlite3_last_insert_rowid(store->db);
    write_tallies(store, recorded, run->journal);
    int rest = write_batches(store, recorded, run->journal, 0, BATCH_ROWS);
    write_batches(store, recorded, run->journal, rest, 1);
    TRY(sql_end(store, error));
    *id = recorded;
    return STATUS_OK;
}

Status store_withdraw_run(Store *store, int64_t id, Error *error) {
    static const char *const deletions[] = {"delete from stored_firing where run = ?",
                                            "delete from stored_tally where run = ?",
                                            "delete from stored_run where id = ?"};
    sql_begin(store, SQL_WRITE);
    for (int i = 0; i < COUNT_OF(deletions); i++)
        SQL_RUN(store, sql_prepare(store, deletions[i]), sql_int(id));
    return sql_end(store, error);
}

Status store_prune(Store *store, int64_t keep, int64_t *dropped, Error *error) {
    sql_begin(store, SQL_WRITE);
    // So that no later run takes the id of one that is dropped.
    sql_script(store, "replace into stored_setting"
                      " select 'last run', id from stored_run order by id desc limit 1");
    SQL_RUN(store,
            sql_prepare(store, "delete from stored_run where id not in"
                               " (select id from stored_run order by id desc limit ?)"),
            sql_int(keep));
    *dropped = sqlite3_changes(store->db);
    sql_script(store,
               "delete from stored_firing where run not in (select id from stored_run);"
               "delete from stored_tally where run not in (select id from stored_run);"
               "delete from stored_rule where not current and (name, hash) not in"
               " (select rule, hash from stored_tally where hash is not null);"
               "delete from stored_check where (rule, hash) not in"
               " (select name, hash from stored_rule) or id not in"
               " (select max(id) from stored_check group by rule, hash, verdict = 'refuted')");
    TRY(sql_end(store, error));
    sql_lock(store, "vacuum"); // It cannot be within a transaction.
    if (store->status != STATUS_OK)
        return fail(error, store->status, "the runs were dropped, but the file was not shrunk: %s",
                    store->failure.message);
    return STATUS_OK;
}
