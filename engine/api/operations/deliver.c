// Recording takes several syncs of its own. To do it once the file is in place would add those to
// every run, and to keep its transaction open until then would lock others out of their rules. So
// the run is recorded at once, and taken back if writing fails.
#include "api/operations/deliver.h"

#include "api/rules/database.h"
#include "base/helper.h"

static void record(void *applied) {
    apply_record(applied);
}

// The task, with its arena, is the recorder's until it has finished.
static Status save_beside(Helper *recorder, Applied *applied, const char *path,
                          const Interrupts *interrupts, SavedModel *saved, Error *error) {
    Status status = onnx_save(applied->model, path, &applied->saving, saved, error);
    if (status == STATUS_OK) // There is nothing to take back, and the database may be locked.
        interrupts->allow();
    helper_finish(recorder);
    if (status != STATUS_OK) {
        database_withdraw_run(applied->pipeline.task, applied->run);
        interrupts->allow();
    }
    return status;
}

static Status save_and_record(Applied *applied, const char *path, SavedModel *saved, Error *error) {
    const Task *task = applied->pipeline.task;
    const Interrupts *interrupts = task->files->interrupts;
    // A failed run must not make a database, and Ctrl-C must not wait for the reader of a pipe.
    if (task->store && interrupts && !file_is_stream(path)) {
        Helper recorder;
        const Store *store = task->store;
        interrupts->defer();
        if (helper_start(&recorder, record, applied)) {
            Status status = save_beside(&recorder, applied, path, interrupts, saved, error);
            if (!task->store) // The recorder has closed it, but this thread's guard held it.
                guard_drop(store);
            return status;
        }
        interrupts->allow();
    }
    TRY(onnx_save(applied->model, path, &applied->saving, saved, error));
    apply_record(applied);
    return STATUS_OK;
}

static void warn_of_ending(Task *task, const char *output) {
    const char *ending = strrchr(output, '.');
    if (ending && !strchr(ending, '/') && strcasecmp(ending, ".onnx") != 0 &&
        strcasecmp(ending, ".onnxtxt") != 0 && strcasecmp(ending, ".dot") != 0)
        report_warning(&task->diagnostics, output,
                       "this is written as binary ONNX; text takes .onnxtxt, and Graphviz .dot");
}

RewriteStatus deliver_model(Applied *applied, const char *path, SavedModel *saved) {
    Task *task = applied->pipeline.task;
    warn_of_ending(task, path);
    Arena arena = {0};
    SavedModel made = {.arena = &arena};
    Error error;
    Status status = save_and_record(applied, path, &made, &error);
    saved->bytes = made.bytes;
    saved->data_path = made.data_path ? arena_format(saved->arena, "%s", made.data_path) : NULL;
    arena_free(&arena);
    return status == STATUS_OK ? REWRITE_OK
                               : task_fail(task, REWRITE_CANNOT_WRITE, PROGRAM_NAME, &error);
}

void deliver_add_json(Json *json, const SavedModel *saved) {
    json_int(json, "bytes_after", saved->bytes);
    json_string(json, "data_file", saved->data_path);
}
