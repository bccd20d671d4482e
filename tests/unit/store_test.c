// The store's migrations and transactions. Its views are tested through the command.
#include "tests/support/unit.h"

#include <stdlib.h>
#include <unistd.h>

#include "store/schema.h"
#include "store/sql.h"

typedef struct Fixture {
    Arena arena;
    char path[32];
    Store *store;
    Error error;
} Fixture;

static void record_run(Fixture *fixture) {
    int64_t id;
    RunRecord run = {.model = "m.onnx", .status = "ok", .journal = &(Journal){0}};
    assert_ok(store_record_run(fixture->store, &run, &id, &fixture->error), &fixture->error);
}

static int set_up(void **state) {
    Fixture *fixture = *state = calloc(1, sizeof(Fixture));
    require(fixture);
    snprintf(fixture->path, sizeof fixture->path, "/tmp/store-XXXXXX");
    close(mkstemp(fixture->path));
    assert_ok(store_open(&fixture->arena, fixture->path, (StoreOptions){.create = true},
                         &fixture->store, &fixture->error),
              &fixture->error);
    record_run(fixture);
    return 0;
}

static int tear_down(void **state) {
    Fixture *fixture = *state;
    store_close(fixture->store);
    unlink(fixture->path);
    arena_free(&fixture->arena);
    free(fixture);
    return 0;
}

static int64_t query(Fixture *fixture, const char *text) {
    sql_begin(fixture->store, SQL_READ);
    int64_t value = sql_query_int(fixture->store, text);
    assert_ok(sql_end(fixture->store, &fixture->error), &fixture->error);
    return value;
}

// Today's schema, and two more migrations.
static Schema later_schema(Arena *arena, const char *last) {
    Schema now = schema_current();
    int count = now.format - OLDEST_FORMAT + 1;
    const char **migrations = NEW_ARRAY(arena, const char *, count + 2);
    memcpy(migrations, now.migrations, (size_t)count * sizeof *migrations);
    migrations[count] = "alter table stored_run add column later int default 20";
    migrations[count + 1] = last;
    return (Schema){migrations, now.format + 2, now.views};
}

TEST(migrations_run_once_each_and_keep_the_history) {
    Fixture *fixture = *state;
    Schema later = later_schema(&fixture->arena, "update stored_run set later = later + 1");
    assert_ok(schema_upgrade(fixture->store, later, &fixture->error), &fixture->error);
    assert_ok(schema_upgrade(fixture->store, later, &fixture->error), &fixture->error);
    assert_int_equal(query(fixture, "select later from stored_run"), 21);
    assert_int_equal(query(fixture, "select count(*) from runs where model = 'm.onnx'"), 1);
    assert_int_equal(query(fixture, "pragma user_version"), later.format);
    assert_int_equal(schema_upgrade(fixture->store, schema_current(), &fixture->error),
                     STATUS_UNSUPPORTED);
}

TEST(a_failed_migration_is_undone_whole) {
    Fixture *fixture = *state;
    Schema later = later_schema(&fixture->arena, "update nowhere set x = 1");
    assert_int_equal(schema_upgrade(fixture->store, later, &fixture->error), STATUS_INVALID);
    assert_int_equal(query(fixture, "pragma user_version"), schema_current().format);
    record_run(fixture); // It would not fit a table with one more column.
}

TEST(a_file_with_an_open_reader_is_migrated_in_memory) {
    Fixture *fixture = *state;
    sqlite3 *reader;
    require(sqlite3_open(fixture->path, &reader) == SQLITE_OK);
    require(sqlite3_exec(reader, "begin; select * from runs", NULL, NULL, NULL) == SQLITE_OK);
    Schema later = later_schema(&fixture->arena, "update stored_run set later = later + 1");
    assert_ok(schema_upgrade(fixture->store, later, &fixture->error), &fixture->error);
    assert_int_equal(query(fixture, "select later from stored_run"), 21);
    assert_false(store_is_writable(fixture->store));
    assert_int_equal(sqlite3_exec(reader, "commit; select later from stored_run", NULL, NULL, NULL),
                     SQLITE_ERROR);
    sqlite3_close(reader);
}

TEST(every_earlier_format_reaches_the_current_one) {
    Fixture *fixture = *state;
    Schema now = schema_current();
    for (int format = OLDEST_FORMAT; format <= now.format; format++) {
        require(truncate(fixture->path, 0) == 0);
        assert_ok(
            schema_upgrade(fixture->store, (Schema){now.migrations, format, ""}, &fixture->error),
            &fixture->error);
        assert_ok(schema_upgrade(fixture->store, now, &fixture->error), &fixture->error);
        record_run(fixture);
        assert_int_equal(query(fixture, "select count(*) from stored_run"), 1);
    }
}

TEST(an_edit_of_stale_items_is_refused) {
    Fixture *fixture = *state;
    StoredItemVec stale = {&(StoredItem){.name = "gone", .hash = "0"}, 1, 1};
    assert_int_equal(store_replace_items(fixture->store, &stale, NULL, 0, &fixture->error),
                     STATUS_UNDECIDED);
}

#define WITH_STORE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_STORE(migrations_run_once_each_and_keep_the_history),
        WITH_STORE(a_failed_migration_is_undone_whole),
        WITH_STORE(a_file_with_an_open_reader_is_migrated_in_memory),
        WITH_STORE(every_earlier_format_reaches_the_current_one),
        WITH_STORE(an_edit_of_stale_items_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
