// Rewriting is deterministic, so the model after any firing can be had by starting again and
// stopping there. Nothing is written, so rules are applied whether or not they pass the check.
#include "api/operations/bisect.h"

#include <inttypes.h>

// Two wrong firings can cancel, and halving would then miss the first. So up to this many firings
// of the user's rules, the likeliest culprits, are tried in order beforehand.
enum { MAX_SUSPECTS = 8 };

// Moves `good` or `bad` to the step that the model is at.
static RewriteStatus judge(Bisection *bisection, Model *model, int64_t step) {
    Comparison comparison;
    Error error;
    Status status =
        comparison_run(bisection->task, &bisection->reference, model, &comparison, &error);
    if (status == STATUS_UNSUPPORTED && !comparison.endless)
        return task_fail(bisection->task, REWRITE_CANNOT_RUN, bisection->pipeline.source.name,
                         &error);
    if (status == STATUS_OK && !comparison.outputs.count) {
        bisection->good = step;
        bisection->widened = comparison.widened;
        return REWRITE_OK;
    }
    bisection->bad = step;
    bisection->comparison = comparison;
    bisection->failure =
        status == STATUS_OK ? NULL : arena_format(bisection->task->arena, "%s", error.message);
    return REWRITE_OK;
}

static RewriteStatus load_and_rewrite(Pipeline *pipeline, Model **model) {
    PROCEED(pipeline_load(pipeline, pipeline_load_options(pipeline->task, true), model));
    return pipeline_rewrite(pipeline, *model);
}

static RewriteStatus try_step(Bisection *bisection, int64_t step) {
    if (step <= bisection->good || step >= bisection->bad)
        return REWRITE_OK;
    task_progress(bisection->task, "bisecting: between firings %" PRId64 " and %" PRId64,
                  bisection->good, bisection->bad);
    Arena scratch = {0};
    Pipeline partial = pipeline_repeat(&bisection->pipeline, &scratch);
    partial.stop_after = step;
    Model *model;
    RewriteStatus status = load_and_rewrite(&partial, &model);
    if (status == REWRITE_OK)
        status = judge(bisection, model, step);
    onnx_close(model);
    arena_free(&scratch);
    return status;
}

static RewriteStatus narrow(Bisection *bisection) {
    const Journal *journal = &bisection->pipeline.journal;
    for (int i = 0, tried = 0; i < bisection->bad && tried < MAX_SUSPECTS; i++) {
        const Rule *rule = journal->tallies.items[journal->firings.items[i].tally].rule;
        if (rule && !rule->shipped) {
            PROCEED(try_step(bisection, i + 1));
            tried++;
        }
    }
    PROCEED(try_step(bisection, bisection->bad - 1));
    while (bisection->bad - bisection->good > 1)
        PROCEED(try_step(bisection, bisection->good + (bisection->bad - bisection->good) / 2));
    return REWRITE_OK;
}

RewriteStatus bisect_model(Task *task, RewriteSource source, Bisection *bisection) {
    *bisection = (Bisection){.task = task};
    Pipeline *pipeline = &bisection->pipeline;
    PROCEED(pipeline_start(task, source, pipeline));
    pipeline->journal.detailed = true;
    PROCEED(pipeline_load_original(pipeline, &bisection->original));
    PROCEED(reference_make(task, source.name, bisection->original, NULL, &bisection->reference));
    PROCEED(load_and_rewrite(pipeline, &bisection->rewritten));
    PROCEED(judge(bisection, bisection->rewritten, pipeline->journal.steps));
    PROCEED(narrow(bisection));
    return bisection->bad ? REWRITE_DIFFERS
                          : reference_check_coverage(task, source.name, &bisection->reference);
}
