// Opening, reading and writing the database on behalf of a mode.
#include "command/rules/database.h"

#include <stdlib.h>

#include "base/clock.h"
#include "checker/identity.h"
#include "command/rules/assembly.h"

enum { DEFAULT_TIMEOUT_SECONDS = 10, LONGEST_TIMEOUT_SECONDS = 86400, MOST_NAMES_SHOWN = 20 };

static double lock_timeout(void) {
    const char *stated = getenv("REWRITE_DB_TIMEOUT");
    if (!stated || !*stated)
        return DEFAULT_TIMEOUT_SECONDS;
    char *end;
    double seconds = strtod(stated, &end);
    bool valid = !*end && seconds >= 0 && seconds <= LONGEST_TIMEOUT_SECONDS;
    return valid ? seconds : DEFAULT_TIMEOUT_SECONDS;
}

static void give_up(Session *session, const Error *error, const char *consequence) {
    report_warning(&session->diagnostics, session->database, "%s; %s", error->message, consequence);
    store_close(session->store);
    session->store = NULL;
    session->store_failed = true;
}

static Status open_store(Session *session, bool create, Error *error) {
    StoreOptions options = {.create = create, .timeout = lock_timeout()};
    TRY(store_open(session->arena, session->database, options, &session->store, error));
    session->store_created |= session->store && store_was_created(session->store);
    return STATUS_OK;
}

// After an upgrade of the program. Where another process gets in first, it has done the same.
static Status follow_shipped_ops(Session *session, Error *error) {
    Assembly assembly;
    assembly_build(session, library_shipped(session->arena), &(Words){0}, &(Words){0},
                   &(Diagnostics){0}, &assembly);
    if (!assembly.outdated)
        return STATUS_OK;
    Status status = store_replace_items(session->store, &session->stored, assembly.items.items,
                                        assembly.items.count, error);
    if (status != STATUS_OK && status != STATUS_UNDECIDED)
        return status;
    return store_read_items(session->store, &session->stored, error);
}

static Status refresh(Session *session, Error *error) {
    if (!store_is_writable(session->store) || session->options.mode == MODE_CHECK)
        return STATUS_OK;
    bool changed;
    TRY(store_refresh(session->store, &session->shipped, session->checker, &changed, error));
    return changed && session->stored.count ? follow_shipped_ops(session, error) : STATUS_OK;
}

static Status open_and_read(Session *session, DatabaseUse use, Error *error) {
    store_close(session->store);
    session->stored = (StoredItemVec){0};
    TRY(open_store(session, use == DATABASE_CREATED, error));
    if (!session->store && use == DATABASE_EDITED)
        return fail(error, STATUS_INVALID, "there is no such database");
    if (!session->store)
        return STATUS_OK;
    TRY(store_read_items(session->store, &session->stored, error));
    Status status = refresh(session, error);
    if (status == STATUS_OK || use >= DATABASE_NEEDED)
        return status;
    give_up(session, error, "nothing is recorded");
    return STATUS_OK;
}

// In a mode that makes no database, a --db that names none is a slip.
static void warn_if_absent(Session *session) {
    Mode mode = session->options.mode;
    bool reads = mode == MODE_LIST || mode == MODE_EXPLAIN || mode == MODE_BISECT;
    if (reads && session->options.database && !session->store && !session->store_failed)
        report_warning(&session->diagnostics, session->database,
                       "there is no such database, so it adds no rule");
}

Exit database_open(Session *session, DatabaseUse use) {
    session->library = library_shipped(session->arena);
    const RuleVec *shipped = &session->library->rules;
    session->shipped =
        (RuleVec){COPY_ARRAY(session->arena, const Rule *, shipped->items, shipped->count),
                  shipped->count, shipped->count};
    if (!session->database)
        return EXIT_OK;
    session->checker = checker_build_identity(session->arena, shipped);
    Error error;
    if (open_and_read(session, use, &error) == STATUS_OK) {
        warn_if_absent(session);
        return EXIT_OK;
    }
    if (use >= DATABASE_NEEDED)
        return session_refuse(session, session->database, &error);
    if (use == DATABASE_OPTIONAL) {
        report_error(&session->diagnostics, session->database,
                     "%s, so its rules cannot be read; --no-db goes without them", error.message);
        return EXIT_BAD_INPUT;
    }
    give_up(session, &error, "its ops are not used, and nothing is recorded");
    return EXIT_OK;
}

// Makes the file if there is none yet. Returns whether there is a store to write to.
static bool ensure_store(Session *session) {
    if (session->store || !session->database || session->store_failed)
        return session->store;
    Error error;
    if (open_store(session, true, &error) != STATUS_OK || refresh(session, &error) != STATUS_OK)
        give_up(session, &error, "nothing is recorded");
    return session->store;
}

StoredVerdict *database_read_verdicts(Session *session, const RuleVec *rules) {
    StoredVerdict *verdicts = NEW_ARRAY(session->arena, StoredVerdict, rules->count);
    for (int i = 0; i < rules->count; i++)
        verdicts[i].rule = rules->items[i];
    Error error;
    const char *checker;
    if (session->store && rules->count &&
        checker_identity(session->arena, session->checker, &checker, &error) == STATUS_OK &&
        store_read_verdicts(session->store, checker, verdicts, rules->count, &error) != STATUS_OK)
        give_up(session, &error, "its verdicts are not used, and nothing is recorded");
    return verdicts;
}

void database_record_verdicts(Session *session, const CheckReport *report, bool create) {
    if (create)
        ensure_store(session);
    if (!session->store || !store_is_writable(session->store) || !report->count)
        return;
    StoredVerdict *verdicts = NEW_ARRAY(session->arena, StoredVerdict, report->count);
    for (int i = 0; i < report->count; i++) {
        const CheckResult *result = &report->results[i];
        verdicts[i] = (StoredVerdict){result->rule, verdict_name(result->verdict), result->detail,
                                      result->seconds};
    }
    Error error;
    const char *checker;
    if (checker_identity(session->arena, session->checker, &checker, &error) != STATUS_OK ||
        store_record_verdicts(session->store, checker, verdicts, report->count, &error) !=
            STATUS_OK)
        give_up(session, &error, "nothing is recorded");
}

int64_t database_record_run(Session *session, RunRecord run) {
    run.started_at = session->started_at;
    run.seconds = clock_seconds() - session->started_clock;
    run.command = session->command;
    int64_t id = 0;
    Error error;
    if (ensure_store(session) && store_record_run(session->store, &run, &id, &error) != STATUS_OK)
        give_up(session, &error, "the run is not recorded");
    return id;
}

static Words supplied_names(const Session *session, const RuleVec *selected) {
    Table supplied = {.arena = session->arena};
    for (int i = 0; i < session->supplied.count; i++)
        pointer_set_add(&supplied, session->supplied.items[i]);
    Words names = {0};
    for (int i = 0; i < selected->count; i++)
        if (pointer_set_has(&supplied, selected->items[i]))
            PUSH(session->arena, names, selected->items[i]->name);
    return names;
}

void database_add_text(Text *text, const Session *session, const RuleVec *selected) {
    if (session->store_created)
        text_format(text, "Created %s, which holds no rules of yours yet.\n", session->database);
    Words names = supplied_names(session, selected);
    if (!names.count)
        return;
    text_format(text, "%s supplied %d rule%s of yours", session->database, names.count,
                names.count == 1 ? "" : "s");
    for (int i = 0; i < names.count && i < MOST_NAMES_SHOWN; i++)
        text_format(text, "%s%s", i ? ", " : ": ", names.items[i]);
    if (names.count > MOST_NAMES_SHOWN)
        text_format(text, " and %d more", names.count - MOST_NAMES_SHOWN);
    text_add(text, ".\n");
}

void database_add_json(Text *text, const Session *session, const RuleVec *selected) {
    if (!session->database) {
        text_add(text, "null");
        return;
    }
    text_add(text, "{\"path\": ");
    text_add_json(text, session->database);
    text_format(text, ", \"created\": %s, \"rules\": [", session->store_created ? "true" : "false");
    Words names = supplied_names(session, selected);
    for (int i = 0; i < names.count; i++) {
        text_add(text, i ? ", " : "");
        text_add_json(text, names.items[i]);
    }
    text_add(text, "]}");
}
