// Opening, reading and writing the database on behalf of a task.
#include "api/rules/database.h"

#include "api/rules/assembly.h"
#include "base/clock.h"
#include "checker/identity.h"

static void give_up(Task *task, const Error *error, const char *consequence) {
    report_warning(&task->diagnostics, task->database, "%s; %s", error->message, consequence);
    task_finish(task);
    task->store_failed = true;
}

static Status open_store(Task *task, bool create, Error *error) {
    StoreOptions options = {.create = create, .timeout = task->options.lock_timeout};
    TRY(store_open(task->arena, task->database, options, &task->store, error));
    task->store_created |= task->store && store_was_created(task->store);
    return STATUS_OK;
}

// After an upgrade of the program. Where another process gets in first, it has done the same.
static Status follow_shipped_ops(Task *task, Error *error) {
    Assembly assembly;
    assembly_build(task, library_shipped(task->arena), &(Words){0}, &(SourceVec){0},
                   &(Diagnostics){0}, &assembly);
    if (!assembly.outdated)
        return STATUS_OK;
    Status status = store_replace_items(task->store, &task->stored, assembly.items.items,
                                        assembly.items.count, error);
    if (status != STATUS_OK && status != STATUS_UNDECIDED)
        return status;
    return store_read_items(task->store, &task->stored, error);
}

static Status refresh(Task *task, Error *error) {
    if (!store_is_writable(task->store) || task->options.mode == MODE_CHECK)
        return STATUS_OK;
    bool changed;
    TRY(store_refresh(task->store, &task->shipped, task->checker, &changed, error));
    return changed && task->stored.count ? follow_shipped_ops(task, error) : STATUS_OK;
}

static Status open_and_read(Task *task, DatabaseUse use, Error *error) {
    task_finish(task);
    task->stored = (StoredItemVec){0};
    TRY(open_store(task, use == DATABASE_CREATED, error));
    if (!task->store && use == DATABASE_EDITED)
        return fail(error, STATUS_INVALID, "there is no such database");
    if (!task->store)
        return STATUS_OK;
    TRY(store_read_items(task->store, &task->stored, error));
    Status status = refresh(task, error);
    if (status == STATUS_OK || use >= DATABASE_NEEDED)
        return status;
    give_up(task, error, "nothing is recorded");
    return STATUS_OK;
}

// In a mode that makes no database, a --db that names none is a slip.
static void warn_if_absent(Task *task) {
    Mode mode = task->options.mode;
    bool reads = mode == MODE_LIST || mode == MODE_EXPLAIN || mode == MODE_BISECT;
    if (reads && task->options.database && !task->store && !task->store_failed)
        report_warning(&task->diagnostics, task->database,
                       "there is no such database, so it adds no rule");
}

RewriteStatus database_open(Task *task, DatabaseUse use) {
    task->library = library_shipped(task->arena);
    const RuleVec *shipped = &task->library->rules;
    const RuleVec *accepts = &task->library->accepts;
    int count = shipped->count + accepts->count;
    task->shipped = (RuleVec){NEW_ARRAY(task->arena, const Rule *, count), count, count};
    for (int i = 0; i < count; i++)
        task->shipped.items[i] =
            i < shipped->count ? shipped->items[i] : accepts->items[i - shipped->count];
    if (!task->database)
        return REWRITE_OK;
    task->checker = checker_build_identity(task->arena, shipped);
    Error error;
    if (open_and_read(task, use, &error) == STATUS_OK) {
        warn_if_absent(task);
        return REWRITE_OK;
    }
    if (use >= DATABASE_NEEDED)
        return task_fail(task, REWRITE_BAD_DATABASE, task->database, &error);
    if (use == DATABASE_OPTIONAL) {
        report_error(&task->diagnostics, task->database,
                     "%s, so its rules cannot be read; --no-db goes without them", error.message);
        return REWRITE_BAD_DATABASE;
    }
    give_up(task, &error, "its ops are not used, and nothing is recorded");
    return REWRITE_OK;
}

// Makes the file if there is none yet. Returns whether there is a store to write to.
static bool ensure_store(Task *task) {
    if (task->store || !task->database || task->store_failed)
        return task->store;
    Error error;
    if (open_store(task, true, &error) != STATUS_OK || refresh(task, &error) != STATUS_OK)
        give_up(task, &error, "nothing is recorded");
    return task->store;
}

StoredVerdict *database_read_verdicts(Task *task, const RuleVec *rules) {
    StoredVerdict *verdicts = NEW_ARRAY(task->arena, StoredVerdict, rules->count);
    for (int i = 0; i < rules->count; i++)
        verdicts[i].rule = rules->items[i];
    Error error;
    const char *checker;
    if (task->store && rules->count &&
        checker_identity(task->arena, task->checker, &checker, &error) == STATUS_OK &&
        store_read_verdicts(task->store, checker, verdicts, rules->count, &error) != STATUS_OK)
        give_up(task, &error, "its verdicts are not used, and nothing is recorded");
    return verdicts;
}

void database_record_verdicts(Task *task, const CheckReport *report, bool create) {
    if (create)
        ensure_store(task);
    if (!task->store || !store_is_writable(task->store) || !report->count)
        return;
    StoredVerdict *verdicts = NEW_ARRAY(task->arena, StoredVerdict, report->count);
    for (int i = 0; i < report->count; i++) {
        const CheckResult *result = &report->results[i];
        verdicts[i] = (StoredVerdict){result->rule, verdict_name(result->verdict), result->detail,
                                      result->seconds};
    }
    Error error;
    const char *checker;
    if (checker_identity(task->arena, task->checker, &checker, &error) != STATUS_OK ||
        store_record_verdicts(task->store, checker, verdicts, report->count, &error) != STATUS_OK)
        give_up(task, &error, "nothing is recorded");
}

int64_t database_record_run(Task *task, RunRecord run) {
    run.started_at = task->started_at;
    run.seconds = clock_seconds() - task->started_clock;
    run.command = task->command;
    int64_t id = 0;
    Error error;
    if (ensure_store(task) && store_record_run(task->store, &run, &id, &error) != STATUS_OK)
        give_up(task, &error, "the run is not recorded");
    return id;
}

void database_withdraw_run(Task *task, int64_t id) {
    Error error;
    if (id && store_withdraw_run(task->store, id, &error) != STATUS_OK)
        give_up(task, &error, "the run stays in the history, though it wrote nothing");
}

Words database_supplied(const Task *task, const RuleVec *selected) {
    Table supplied = {.arena = task->arena};
    for (int i = 0; i < task->supplied.count; i++)
        pointer_set_add(&supplied, task->supplied.items[i]);
    Words names = {0};
    for (int i = 0; i < selected->count; i++)
        if (pointer_set_has(&supplied, selected->items[i]))
            PUSH(task->arena, names, selected->items[i]->name);
    return names;
}
