// Every kind of write to the database, with a failure or a power cut at each call that changes the
// disk. Afterwards the file must be sound, and hold what it did before the write or after it.
//
// The faults come from a layer between SQLite and the system. It also keeps each file as it was
// when it was last synced, which is all that a power cut is sure to leave.
#include "tests/support/unit.h"

#include <sqlite3.h>
#include <stdlib.h>
#include <unistd.h>

#include "store/store.h"
#include "tests/support/compile.h"

enum { DATABASE, JOURNAL, FILE_COUNT, LARGEST_FILE = 1 << 20, SECTOR = 512 };

typedef struct Image {
    char *bytes;
    size_t length; // A missing file is as good as an empty one.
} Image;

static struct {
    Arena arena;
    char folder[32];
    sqlite3_vfs *system, layer;
    const sqlite3_io_methods *system_methods[FILE_COUNT];
    sqlite3_io_methods methods[FILE_COUNT];
    bool watching;
    int calls, first_fault, last_fault;
    Image synced[FILE_COUNT];
    const char *before, *after; // If set, a power cut is tried at each call.
    const Rule *rule;
} disk;

static const char *path_of(const char *name, int file) {
    return arena_format(&disk.arena, "%s/%s%s", disk.folder, name, file ? "-journal" : "");
}

static Image read_image(const char *path) {
    static char buffer[LARGEST_FILE];
    FILE *stream = fopen(path, "rb");
    size_t length = stream ? fread(buffer, 1, sizeof buffer, stream) : 0;
    if (stream)
        fclose(stream);
    require(length < sizeof buffer);
    return (Image){COPY_ARRAY(&disk.arena, char, buffer, length), length};
}

static void write_image(const char *path, Image image) {
    unlink(path);
    if (!image.length)
        return;
    FILE *stream = fopen(path, "wb");
    require(stream && fwrite(image.bytes, image.length, 1, stream) == 1 && fclose(stream) == 0);
}

static int add_row(void *text, int count, char **values, char **names) {
    (void)names;
    for (int i = 0; i < count; i++)
        text_format(text, "%s|", values[i] ? values[i] : "");
    return 0;
}

// What SQLite itself finds in a file, once it has rolled back what is unfinished.
static const char *contents_of(const char *name) {
    bool was_watching = disk.watching;
    disk.watching = false;
    Text text = {.arena = &disk.arena};
    sqlite3 *db;
    require(sqlite3_open(path_of(name, DATABASE), &db) == SQLITE_OK);
    if (sqlite3_exec(db,
                     "pragma integrity_check; pragma user_version;"
                     "select name, origin, current, hex(code) from stored_rule order by 1, 2;"
                     "select id, model from runs; select * from firings; select * from tallies;"
                     "select rule, verdict from checks",
                     add_row, &text, NULL) != SQLITE_OK)
        text_add(&text, sqlite3_errmsg(db));
    sqlite3_close(db);
    disk.watching = was_watching;
    return text_string(&text);
}

// Every other page has reached the disk, but for its first sector.
static Image tear(Image old, Image new) {
    enum { PAGE = 4096 };
    Image torn = {COPY_ARRAY(&disk.arena, char, new.bytes, new.length), new.length};
    for (size_t i = 0; i < torn.length; i++)
        if (i / PAGE % 2 || i % PAGE < SECTOR)
            torn.bytes[i] = (char)(i < old.length ? old.bytes[i] : 0);
    return torn;
}

static void cut_the_power(void) {
    ArenaMark mark = arena_mark(&disk.arena);
    Image fates[FILE_COUNT][3];
    for (int file = 0; file < FILE_COUNT; file++) {
        fates[file][0] = disk.synced[file];
        fates[file][1] = read_image(path_of("rules.db", file));
        fates[file][2] = tear(fates[file][0], fates[file][1]);
    }
    for (int fate = 0; fate < 9; fate++) {
        write_image(path_of("cut.db", DATABASE), fates[DATABASE][fate / 3]);
        write_image(path_of("cut.db", JOURNAL), fates[JOURNAL][fate % 3]);
        const char *found = contents_of("cut.db");
        if (!string_equal(found, disk.before) && !string_equal(found, disk.after))
            fail_msg("a power cut at call %d (fate %d) leaves %s", disk.calls, fate, found);
    }
    arena_rewind(&disk.arena, mark);
}

// ---- The layer

static bool call_fails(void) {
    if (!disk.watching)
        return false;
    disk.calls++;
    if (disk.after)
        cut_the_power();
    return disk.calls >= disk.first_fault && disk.calls <= disk.last_fault;
}

static int kind_of(const sqlite3_file *file) {
    return file->pMethods == &disk.methods[JOURNAL] ? JOURNAL : DATABASE;
}

static int layer_write(sqlite3_file *file, const void *bytes, int count, sqlite3_int64 offset) {
    return call_fails() ? SQLITE_FULL
                        : disk.system_methods[kind_of(file)]->xWrite(file, bytes, count, offset);
}

static int layer_truncate(sqlite3_file *file, sqlite3_int64 size) {
    return call_fails() ? SQLITE_IOERR_TRUNCATE
                        : disk.system_methods[kind_of(file)]->xTruncate(file, size);
}

static int layer_sync(sqlite3_file *file, int flags) {
    (void)flags;
    if (call_fails())
        return SQLITE_IOERR_FSYNC;
    if (disk.watching)
        disk.synced[kind_of(file)] = read_image(path_of("rules.db", kind_of(file)));
    return SQLITE_OK;
}

static int layer_delete(sqlite3_vfs *vfs, const char *path, int syncs_folder) {
    (void)vfs;
    if (call_fails())
        return SQLITE_IOERR_DELETE;
    if (disk.watching && syncs_folder)
        disk.synced[JOURNAL] = (Image){0};
    return disk.system->xDelete(disk.system, path, 0);
}

static int layer_open(sqlite3_vfs *vfs, const char *path, sqlite3_file *file, int flags, int *got) {
    (void)vfs;
    int code = disk.system->xOpen(disk.system, path, file, flags, got);
    if (code != SQLITE_OK || !(flags & (SQLITE_OPEN_MAIN_DB | SQLITE_OPEN_MAIN_JOURNAL)))
        return code;
    int kind = flags & SQLITE_OPEN_MAIN_DB ? DATABASE : JOURNAL;
    disk.system_methods[kind] = file->pMethods;
    disk.methods[kind] = *file->pMethods;
    disk.methods[kind].xWrite = layer_write;
    disk.methods[kind].xTruncate = layer_truncate;
    disk.methods[kind].xSync = layer_sync;
    file->pMethods = &disk.methods[kind];
    return code;
}

// ---- The writes

typedef Status Write(Store *store, Error *error);

static Status create(Store *store, Error *error) {
    (void)store, (void)error; // Opening has done it.
    return STATUS_OK;
}

static Status compile(Store *store, Error *error) {
    ItemUpdate update = {disk.rule, {.path = "/t.rules"}};
    return store_replace_items(store, &(StoredItemVec){0}, &update, 1, error);
}

static Status refresh(Store *store, Error *error) {
    Rule shipped = *disk.rule;
    shipped.shipped = true;
    return store_refresh(store, &(RuleVec){&(const Rule *){&shipped}, 1, 1}, "checker",
                         &(bool){false}, error);
}

static Status record_verdict(Store *store, Error *error) {
    return store_record_verdicts(store, "checker", &(StoredVerdict){disk.rule, "proved", "", 1}, 1,
                                 error);
}

static Status record_run(Store *store, Error *error) {
    Journal journal = {.arena = &disk.arena, .detailed = true};
    for (int i = 0; i < 200; i++) {
        journal_fire(&journal, disk.rule->name, disk.rule);
        journal_note(&journal, "a_node_with_a_long_name", "Neg", false);
    }
    RunRecord run = {.model = "m.onnx", .status = "ok", .journal = &journal};
    return store_record_run(store, &run, &(int64_t){0}, error);
}

static Status prune(Store *store, Error *error) {
    return store_prune(store, 0, &(int64_t){0}, error);
}

// In this order, each on the file that the one before it has left.
static Write *const WRITES[] = {create, compile, refresh, record_verdict, record_run, prune};

static Status attempt(Write *write, Image start, int first_fault, int last_fault) {
    disk.synced[DATABASE] = start;
    disk.synced[JOURNAL] = (Image){0};
    for (int file = 0; file < FILE_COUNT; file++)
        write_image(path_of("rules.db", file), disk.synced[file]);
    disk.calls = 0;
    disk.first_fault = first_fault;
    disk.last_fault = last_fault;
    disk.watching = true;
    Store *store;
    Error error = {""};
    Status status = store_open(&disk.arena, path_of("rules.db", DATABASE),
                               (StoreOptions){.create = true}, &store, &error);
    status = status == STATUS_OK ? write(store, &error) : status;
    store_close(store);
    disk.watching = false;
    require(status == STATUS_OK || *error.message);
    return status;
}

static void for_each_write(void (*spoil)(Write *, Image, const char *before, const char *after)) {
    disk.watching = false;
    disk.after = NULL;
    for (int file = 0; file < FILE_COUNT; file++)
        unlink(path_of("rules.db", file));
    for (int i = 0; i < COUNT_OF(WRITES); i++) {
        const char *before = contents_of("rules.db");
        Image start = read_image(path_of("rules.db", DATABASE));
        require(attempt(WRITES[i], start, 0, 0) == STATUS_OK && disk.calls > 0);
        const char *after = contents_of("rules.db");
        require(string_starts_with(after, "ok|") && !string_equal(before, after));
        Image end = read_image(path_of("rules.db", DATABASE));
        spoil(WRITES[i], start, before, after);
        write_image(path_of("rules.db", DATABASE), end);
    }
}

static void fail_each_call(Write *write, Image start, const char *before, const char *after) {
    for (int call = 1, calls = disk.calls; call <= calls; call++) {
        for (int lasts = 0; lasts < 2; lasts++) {
            ArenaMark mark = arena_mark(&disk.arena);
            Status status = attempt(write, start, call, lasts ? INT32_MAX : call);
            const char *found = contents_of("rules.db");
            // Pruning reports a failure to shrink the file, after it has dropped the runs.
            bool undone = status != STATUS_OK && string_equal(found, before);
            bool done = (status == STATUS_OK || write == prune) && string_equal(found, after);
            if (!undone && !done)
                fail_msg("a failure of call %d gives status %d and %s", call, status, found);
            arena_rewind(&disk.arena, mark);
        }
    }
}

static void cut_at_each_call(Write *write, Image start, const char *before, const char *after) {
    disk.before = before;
    disk.after = after;
    require(attempt(write, start, 0, 0) == STATUS_OK);
    disk.before = after; // Once a write has returned, it is there to stay.
    cut_the_power();
    disk.after = NULL;
}

TEST(a_failed_call_is_reported_and_undone) {
    for_each_write(fail_each_call);
}

TEST(a_power_cut_leaves_the_old_or_the_new) {
    for_each_write(cut_at_each_call);
}

static int set_up(__attribute__((unused)) void **state) {
    snprintf(disk.folder, sizeof disk.folder, "/tmp/faults-XXXXXX");
    require(mkdtemp(disk.folder));
    disk.rule = compile_item(library_new(&disk.arena), "rule r { Neg(Neg(x)) => x }");
    disk.system = sqlite3_vfs_find(NULL);
    disk.layer = *disk.system;
    disk.layer.zName = "faults";
    disk.layer.xOpen = layer_open;
    disk.layer.xDelete = layer_delete;
    return sqlite3_vfs_register(&disk.layer, true);
}

static int tear_down(__attribute__((unused)) void **state) {
    for (int file = 0; file < FILE_COUNT; file++) {
        unlink(path_of("rules.db", file));
        unlink(path_of("cut.db", file));
    }
    arena_free(&disk.arena);
    return rmdir(disk.folder);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_call_is_reported_and_undone),
        cmocka_unit_test(a_power_cut_leaves_the_old_or_the_new),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
