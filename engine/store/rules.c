// The rows of rules and ops. A row stays when its item is edited or deleted: it only stops being
// current, so that past runs still show the text that fired.
#include "store/rules.h"

#include <inttypes.h>
#include <unistd.h>

#include "store/sql.h"

static const char *const KIND_NAMES[] = {[RULE_REWRITE] = "rule",
                                         [RULE_INPLACE] = "inplace",
                                         [RULE_OP] = "op",
                                         [RULE_ACCEPT] = "accept"};

static const char WRITE_RULE[] =
    "replace into stored_rule (name, hash, kind, origin, current, position, path, nearby, file,"
    " line, doc, source, arithmetic, mandatory, enabled, priority, tags, code)"
    " values (?, ?, ?, ?, ?, nullif(?, 0), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";

// Where an item stands. Only the user's current items have a position, from 1, and a path.
typedef struct ItemPlace {
    bool current;
    int position;
    const char *path;
} ItemPlace;

static void write_rule(Store *store, sqlite3_stmt *statement, const Rule *rule,
                       ItemPlace standing) {
    Text code = {.arena = store->arena}, tags = {.arena = store->arena};
    rule_encode(rule, &code);
    for (int i = 0; i < rule->tag_count; i++)
        text_format(&tags, "%s%s", i ? "," : "", rule->tags[i]);
    bool is_nearby = standing.path && string_starts_with(standing.path, store->folder);
    SQL_RUN(store, statement, sql_text(rule->name), sql_text(rule->hash),
            sql_text(KIND_NAMES[rule->kind]), sql_text(rule->shipped ? "shipped" : "user"),
            sql_int(standing.current), sql_int(standing.position), sql_text(standing.path),
            sql_text(is_nearby ? standing.path + strlen(store->folder) : NULL),
            sql_text(rule->file), sql_int(rule->line), sql_text(rule->doc), sql_text(rule->source),
            sql_text(rule->real ? "real" : "exact"), sql_int(rule->mandatory), sql_int(!rule->off),
            sql_int(rule->priority), sql_text(text_string(&tags)),
            sql_blob(code.data, code.length));
}

void store_keep_version(Store *store, const Rule *rule) {
    sqlite3_stmt *find =
        sql_prepare(store, "select 1 from stored_rule where name = ? and hash = ?");
    if (!SQL_RUN(store, find, sql_text(rule->name), sql_text(rule->hash)))
        write_rule(store, sql_prepare(store, WRITE_RULE), rule, (ItemPlace){0});
}

// ---- Shipped rules

static void write_setting(Store *store, const char *name, const char *value) {
    SQL_RUN(store, sql_prepare(store, "replace into stored_setting values (?, ?)"), sql_text(name),
            sql_text(value));
}

void store_set_checker(Store *store, const char *checker) {
    write_setting(store, "checker", checker);
}

// Changes with anything that the rows show.
static const char *library_stamp(Arena *arena, const RuleVec *shipped, const char *checker) {
    uint64_t stamp = hash_string(checker);
    for (int i = 0; i < shipped->count; i++) {
        const Rule *rule = shipped->items[i];
        const char *parts[] = {rule->hash, rule->file, rule->doc, rule->source};
        for (int k = 0; k < COUNT_OF(parts); k++)
            stamp = hash_mix(stamp, hash_string(parts[k]));
        stamp = hash_mix(stamp, (uint64_t)rule->line);
    }
    return arena_format(arena, "%016" PRIx64, stamp);
}

Status store_refresh(Store *store, const RuleVec *shipped, const char *checker, bool *changed,
                     Error *error) {
    const char *stamp = library_stamp(store->arena, shipped, checker);
    sql_begin(store, SQL_READ);
    sqlite3_stmt *find = sql_prepare(store, "select value from stored_setting where name = ?");
    bool seen = SQL_RUN(store, find, sql_text("library"));
    *changed = !seen || !string_equal(sql_column_text(store, find, 0), stamp);
    TRY(sql_end(store, error));
    if (!*changed)
        return STATUS_OK;

    sql_begin(store, SQL_WRITE);
    sql_script(store, "update stored_rule set current = 0 where origin = 'shipped' and current");
    sqlite3_stmt *statement = sql_prepare(store, WRITE_RULE);
    for (int i = 0; i < shipped->count; i++)
        write_rule(store, statement, shipped->items[i], (ItemPlace){.current = true});
    write_setting(store, "library", stamp);
    SQL_RUN(store,
            sql_prepare(store, "replace into stored_setting select 'checker', (select checker"
                               " from stored_check where instr(checker, ?) = 1 order by id desc)"),
            sql_text(checker));
    return sql_end(store, error);
}

// ---- The user's rules

// A project that is moved or cloned takes both its database and its rule files along. A database
// that is copied by itself leaves them where they were.
static const char *locate_source(Store *store, const char *path, const char *nearby) {
    const char *moved = arena_format(store->arena, "%s%s", store->folder, nearby);
    if (!*nearby || string_equal(moved, path))
        return path;
    return access(moved, F_OK) != 0 && access(path, F_OK) == 0 ? path : moved;
}

static void read_items(Store *store, StoredItemVec *items) {
    sqlite3_stmt *rows =
        sql_prepare(store, "select name, hash, kind = 'op', path, nearby, code,"
                           " kind = 'accept' from stored_rule where position is not null"
                           " order by position");
    while (sql_step(store, rows)) {
        StoredItem item = {.name = sql_column_text(store, rows, 0),
                           .hash = sql_column_text(store, rows, 1),
                           .is_op = sqlite3_column_int(rows, 2),
                           .is_accept = sqlite3_column_int(rows, 6),
                           .path = locate_source(store, sql_column_text(store, rows, 3),
                                                 sql_column_text(store, rows, 4))};
        item.code = sql_column_text(store, rows, 5);
        item.length = (size_t)sqlite3_column_bytes(rows, 5);
        PUSH(store->arena, *items, item);
    }
}

Status store_read_items(Store *store, StoredItemVec *items, Error *error) {
    sql_begin(store, SQL_READ);
    StoredItemVec read = {0};
    read_items(store, &read);
    TRY(sql_end(store, error));
    *items = read;
    return STATUS_OK;
}

static bool same_items(const StoredItemVec *a, const StoredItemVec *b) {
    if (a->count != b->count)
        return false;
    for (int i = 0; i < a->count; i++)
        if (!string_equal(a->items[i].name, b->items[i].name) ||
            !string_equal(a->items[i].hash, b->items[i].hash))
            return false;
    return true;
}

Status store_replace_items(Store *store, const StoredItemVec *before, const ItemUpdate *after,
                           int count, Error *error) {
    sql_begin(store, SQL_WRITE);
    StoredItemVec now = {0};
    read_items(store, &now);
    if (!same_items(before, &now))
        sql_refuse(store, STATUS_UNDECIDED, "another process changed the database's rules");
    sql_script(store, "update stored_rule set current = 0, position = null"
                      " where position is not null");
    sqlite3_stmt *write = sql_prepare(store, WRITE_RULE);
    sqlite3_stmt *restore = sql_prepare(
        store, "update stored_rule set current = 1, position = ?"
               " where name = ? and hash = ? and (kind = 'op') = ? and origin = 'user'");
    for (int i = 0; i < count; i++) {
        const StoredItem *item = &after[i].item;
        if (after[i].rule)
            write_rule(store, write, after[i].rule, (ItemPlace){true, i + 1, item->path});
        else
            SQL_RUN(store, restore, sql_int(i + 1), sql_text(item->name), sql_text(item->hash),
                    sql_int(item->is_op));
    }
    return sql_end(store, error);
}
