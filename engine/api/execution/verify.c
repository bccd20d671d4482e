// The rewritten model is saved to a temporary folder and read back, so that what is compared is
// what will be written.
#include "api/execution/verify.h"

#include <errno.h>
#include <ftw.h>
#include <stdlib.h>

#include "api/execution/comparison.h"
#include "base/guard.h"
#include "onnx/proto/external.h"

static RewriteStatus compare(Task *task, const char *path, Model *original, Model *result,
                             bool *widened) {
    Reference reference;
    PROCEED(reference_make(task, path, original, NULL, &reference));
    Comparison comparison;
    Error error;
    Status status = comparison_run(task, &reference, result, &comparison, &error);
    if (status != STATUS_OK) {
        fail_within(&error, status, "--verify cannot run the rewritten model");
        return task_fail(task, status == STATUS_INVALID ? REWRITE_DIFFERS : REWRITE_CANNOT_RUN,
                         path, &error);
    }
    *widened = comparison.widened;
    if (!comparison.outputs.count)
        return reference_check_coverage(task, path, &reference);
    comparison_locate(task, &reference, result, &comparison);
    return comparison_report(
        task, &comparison, path,
        "the rewritten model differs from the original, so it was not written; "
        "--bisect finds the firing");
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void *path) {
    guard_drop(path);
    nftw(path, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
}

// The model keeps its files mapped, so they can go at once.
static RewriteStatus save_and_reload(Task *task, const Model *model, const SaveOptions *saving,
                                     Model **reloaded) {
    char *folder = arena_format(task->arena, "%s/rewrite-XXXXXX", path_of_temporary_folder());
    Error error;
    if (!mkdtemp(folder)) {
        fail(&error, STATUS_INVALID, "%s cannot make a temporary folder: %s",
             task->options.verify ? "--verify" : "--prove", strerror(errno));
        return task_fail(task, REWRITE_CANNOT_WRITE, folder, &error);
    }
    guard_hold(remove_folder, folder);
    const char *output = task->options.prove ? task->options.output : NULL;
    const char *path =
        arena_format(task->arena, "%s/rewritten.%s", folder,
                     output && path_has_ending(output, ".onnxtxt") ? "onnxtxt" : "onnx");
    SaveOptions transient = *saving;
    transient.files = &(RunFiles){.interrupts = task->files->interrupts, .transient = true};
    if (onnx_save(model, path, &transient, NULL, &error) == STATUS_OK)
        *reloaded = onnx_load(path, task->library->ops, &(LoadOptions){.inline_functions = true},
                              &task->diagnostics);
    else
        task_fail(task, REWRITE_CANNOT_WRITE, path, &error);
    remove_folder(folder);
    return *reloaded ? REWRITE_OK : REWRITE_CANNOT_WRITE;
}

static RewriteStatus read_back(Task *task, const Model *model, const SaveOptions *saving,
                               Model **reloaded) {
    const Interrupts *interrupts = task->files->interrupts;
    if (interrupts)
        interrupts->defer();
    RewriteStatus status = save_and_reload(task, model, saving, reloaded);
    if (interrupts)
        interrupts->allow();
    return status;
}

RewriteStatus verify_rewritten(Pipeline *pipeline, const Model *rewritten,
                               const SaveOptions *saving, bool *widened) {
    Task *task = pipeline->task;
    Model *original = NULL, *result = NULL;
    RewriteStatus status = pipeline_load_original(pipeline, &original);
    if (status == REWRITE_OK)
        status = read_back(task, rewritten, saving, &result);
    if (status == REWRITE_OK)
        status = compare(task, pipeline->source.name, original, result, widened);
    onnx_close(result);
    onnx_close(original);
    return status;
}

RewriteStatus prove_rewritten(Pipeline *pipeline, const Model *rewritten, const SaveOptions *saving,
                              ModelProof *proof) {
    Task *task = pipeline->task;
    Model *models[2] = {0};
    RewriteStatus status =
        pipeline_read(task, pipeline->source, proof_load_options(task), &models[0]);
    if (status == REWRITE_OK)
        status = read_back(task, rewritten, saving, &models[1]);
    if (status == REWRITE_OK)
        status = proof_make(task, pipeline->source.name, models, proof);
    onnx_close(models[1]);
    onnx_close(models[0]);
    return status;
}
