#include "api/operations/diff.h"

#include "api/pipeline.h"
#include "api/rules/assembly.h"
#include "api/rules/database.h"

// The first model's outputs go to the folder, and the second's to `second` within it.
static Status write_outputs(Task *task, const Reference *reference, int trial_index, Model *second,
                            Error *error) {
    Arena *arena = task->arena;
    const Trial *trial = &reference->trials.items[trial_index];
    const char *folder = task->options.outputs;
    const char *inner = arena_format(arena, "%s/second", folder);
    const Tensor **outputs;
    EvalOptions options = {.budget = &(LoopBudget){.limit = task->options.loop_limit}};
    TRY(evaluate_on_feeds(arena, second, &trial->feeds, &options, &outputs, error));
    // Emptied first, so that a failure never leaves an earlier run's half beside ours.
    TRY(feeds_write_outputs(task->files, inner, second->graph, NULL, error));
    TRY(feeds_write_outputs(task->files, folder, reference->model->graph, trial->outputs, error));
    return feeds_write_outputs(task->files, inner, second->graph, outputs, error);
}

static RewriteStatus compare(Task *task, const RewriteSource sources[2], Model *const models[2],
                             Diff *diff) {
    Reference reference;
    PROCEED(reference_make(task, sources[0].name, models[0], models[1], &reference));
    diff->trials = reference.trials.count;
    Comparison *comparison = &diff->comparison;
    Error error;
    if (comparison_run(task, &reference, models[1], comparison, &error) != STATUS_OK) {
        fail_within(&error, STATUS_INVALID, "on the inputs of %s", sources[0].name);
        return task_fail(task, REWRITE_CANNOT_RUN, sources[1].name, &error);
    }
    if (comparison->outputs.count)
        comparison_locate(task, &reference, models[1], comparison);
    else
        PROCEED(reference_check_coverage(task, sources[0].name, &reference));
    if (task->options.outputs &&
        write_outputs(task, &reference, comparison->trial, models[1], &error) != STATUS_OK)
        return task_fail(task, REWRITE_CANNOT_WRITE, PROGRAM_NAME, &error);
    return comparison->outputs.count ? REWRITE_DIFFERS : REWRITE_OK;
}

static RewriteStatus prove(Task *task, const RewriteSource sources[2], Model *const models[2],
                           Diff *diff) {
    RewriteStatus status = proof_make(task, sources[0].name, models, &diff->proof);
    diff->trials = diff->proof.counterexample.trials;
    if (status == REWRITE_DIFFERS)
        diff->comparison = diff->proof.counterexample.comparison;
    return status;
}

RewriteStatus diff_models(Task *task, const RewriteSource sources[2], Diff *diff) {
    *diff = (Diff){0};
    bool proves = task->options.prove;
    PROCEED(database_open(task, DATABASE_INCIDENTAL));
    Assembly assembly; // For the user's ops.
    PROCEED(assembly_load(task, &assembly));
    Model *models[2]; // Both are read, so that both have their errors shown.
    for (int i = 0; i < COUNT_OF(models); i++)
        pipeline_read(task, sources[i],
                      proves ? proof_load_options(task) : pipeline_load_options(task, true),
                      &models[i]);
    RewriteStatus status = models[0] && models[1]
                               ? (proves ? prove : compare)(task, sources, models, diff)
                               : REWRITE_BAD_MODEL;
    onnx_close(models[0]);
    onnx_close(models[1]);
    return status;
}

void diff_add_json(Text *text, const Diff *diff) {
    Json *json = json_report(text);
    const ModelProof *proof = &diff->proof;
    if (proof->verdict && !proof->equivalence.proved && !proof->counterexample.found)
        json_null(json, "same");
    else
        json_bool(json, "same", !diff->comparison.outputs.count && !proof->counterexample.found);
    json_int(json, "trials", diff->trials);
    json_bool(json, "widened", diff->comparison.widened);
    comparison_add_json(json, &diff->comparison);
    if (proof->verdict)
        proof_add_json(json, proof);
    json_end_report(json);
}
