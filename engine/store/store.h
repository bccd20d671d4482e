// The database: compiled rules, verdicts and the history of runs, in one SQLite file.
//
// Each function here is one transaction, which happens whole or not at all. A file that is not a
// sound database of ours, in a format that we know, is never written to.
#pragma once

#include "language/library.h"
#include "passes/journal.h"

typedef struct Store Store;

typedef struct StoreOptions {
    bool create;    // Without it, a missing file is no failure and gives a NULL store.
    double timeout; // Seconds to wait for another process's lock.
} StoreOptions;

// Brings an older format up to date; if the file cannot be written, only in memory.
Status store_open(Arena *arena, const char *path, StoreOptions options, Store **store,
                  Error *error);
// Takes NULL too.
void store_close(Store *store);
bool store_is_writable(const Store *store);
// Whether store_open found no database, and made this one.
bool store_was_created(const Store *store);

// ---- Rules

// Makes the `shipped` rows those of `shipped`, and shows beside them the verdicts of the latest
// checker whose name starts with `checker`. Reads one row, and writes none, if that is so already;
// `changed` says that it was not.
Status store_refresh(Store *store, const RuleVec *shipped, const char *checker, bool *changed,
                     Error *error);

// One of the user's items.
typedef struct StoredItem {
    const char *name, *hash;
    bool is_op, is_accept;
    const char *path; // The absolute path of the file that it was compiled from.
    const void *code; // For library_load, which validates it.
    size_t length;
} StoredItem;

typedef VEC(StoredItem) StoredItemVec;

// The user's current items, each after the ops that it names. All of them, or none.
Status store_read_items(Store *store, StoredItemVec *items, Error *error);

// The user's next items: each is either newly compiled, with its `rule`, or one that was read.
typedef struct ItemUpdate {
    const Rule *rule;
    StoredItem item; // With a `rule`, only the path is read.
} ItemUpdate;

// Makes these the user's current items; the others become old versions. STATUS_UNDECIDED, with
// nothing changed, if the current ones are no longer `before`, because of another process.
Status store_replace_items(Store *store, const StoredItemVec *before, const ItemUpdate *after,
                           int count, Error *error);

// ---- Verdicts

typedef struct StoredVerdict {
    const Rule *rule;
    const char *verdict; // NULL if there is none.
    const char *detail;
    double seconds;
} StoredVerdict;

// Fills in, for each `rule`, the latest verdict that `checker` gave on its hash, or its latest
// refutation if it gave any.
Status store_read_verdicts(Store *store, const char *checker, StoredVerdict *verdicts, int count,
                           Error *error);
Status store_record_verdicts(Store *store, const char *checker, const StoredVerdict *verdicts,
                             int count, Error *error);

// ---- Runs

typedef struct RunRecord {
    double started_at; // Seconds since 1970.
    const char *model, *command, *status;
    int nodes_before, nodes_after;
    double seconds;
    const Journal *journal;
    const char *proof, *proof_detail; // NULL without --prove.
    bool simulated;                   // Otherwise the next two mean nothing.
    int64_t cycles, peak_tile_bytes;
} RunRecord;

// Also keeps the text of each rule that fired and is not in the database.
Status store_record_run(Store *store, const RunRecord *run, int64_t *id, Error *error);
// Takes back a run whose id nobody has been told.
Status store_withdraw_run(Store *store, int64_t id, Error *error);
// Drops all but the latest `keep` runs, with the old versions and verdicts that nothing then needs,
// and shrinks the file.
Status store_prune(Store *store, int64_t keep, int64_t *dropped, Error *error);
