#include "api/execution/execute.h"

#include "api/execution/steps.h"
#include "eval/eval.h"

static Status execute(ModelRun *run, Arena *arena, Execution *execution, bool estimate, int step,
                      Error *error) {
    const Graph *graph = execution->model->graph;
    const Tensor **inputs;
    TRY(feeds_bind(arena, &run->feeds, graph, &inputs, error));
    execution->outputs = NEW_ARRAY(arena, const Tensor *, graph->results->input_count);
    Builder builder = builder_for(execution->model, arena, error);
    task_progress(run->task, "running on %s", run_target_name(run));
    LoopBudget budget = {.limit = run->task->options.loop_limit};
    if (!run->target)
        return eval_graph(&builder, graph, inputs, execution->outputs,
                          &(EvalOptions){.step = step, .budget = &budget});
    RunOptions options = {
        .target = run->target, .estimate = estimate, .step = step, .loop_limit = budget.limit};
    const char *partials = run->task->options.partials;
    options.half_partials = partials && string_equal(partials, "float16");
    Status status =
        run_graph(&builder, graph, inputs, &options, execution->outputs, &execution->report);
    const Node *culprit = status == STATUS_OK ? NULL : execution->report.culprit;
    const char *original = culprit ? onnx_replaced_label(arena, culprit) : NULL;
    return original ? fail_within(error, status, "%s, once rewritten", original) : status;
}

static Status execute_step(ModelRun *run, Arena *arena, CarryVec carries, int step, Error *error) {
    Task *task = run->task;
    Execution *main = &run->main;
    TRY(execute(run, arena, main, task->options.estimate, step - 1, error));
    if (task->options.steps && run_has_outputs(run)) {
        Text line = {.arena = arena};
        text_add_step(&line, main->model->graph, carries, step, main->outputs);
        task->observer.step(task->observer.context, string_printable(arena, line.data));
    }
    return STATUS_OK;
}

// Only the last step, and what was carried to it, stays in memory.
Status run_execute_steps(ModelRun *run, Error *error) {
    Task *task = run->task;
    int last = task->options.steps ? task->options.steps : 1;
    CarryVec carries = {0};
    Status status =
        steps_find_carries(task->arena, &task->options, run->main.model->graph, &carries, error);
    FeedVec first_feeds = run->feeds; // Carrying drops some, and the baseline needs them all.
    run->feeds.items = COPY_ARRAY(task->arena, Feed, first_feeds.items, first_feeds.count);
    Arena previous = {0};
    for (int step = 1; step < last && status == STATUS_OK; step++) {
        Arena scratch = {0}, carried = {0};
        status = execute_step(run, &scratch, carries, step, error);
        if (status == STATUS_OK && !run_has_outputs(run) && step == 1)
            last = 1; // There is nothing to carry, so the run below only makes the report.
        else if (status == STATUS_OK && !run_has_outputs(run))
            status =
                fail(error, STATUS_UNSUPPORTED, "step %d is too large for this computer", step);
        else if (status == STATUS_OK)
            status = steps_carry(step + 1 == last ? task->arena : &carried, carries,
                                 run->main.outputs, &run->feeds, error);
        arena_free(&scratch);
        arena_free(&previous);
        previous = carried;
    }
    arena_free(&previous);
    if (status == STATUS_OK)
        status = execute_step(run, task->arena, carries, last, error);
    run->feeds = first_feeds;
    return status;
}

bool run_estimate_baseline(ModelRun *run) {
    Task *task = run->task;
    Execution *baseline = &run->baseline;
    baseline->pipeline = pipeline_repeat(&run->main.pipeline, task->arena);
    baseline->pipeline.selection =
        selection_make(task->arena, &(Options){.mode = MODE_RUN, .level = LEVEL_MINIMAL},
                       &run->main.pipeline.selection.all);
    if (pipeline_load(&baseline->pipeline, run->loading, &baseline->model) != REWRITE_OK ||
        pipeline_rewrite(&baseline->pipeline, baseline->model) != REWRITE_OK)
        return false;
    Error error;
    if (execute(run, task->arena, baseline, true, 0, &error) == STATUS_OK)
        return true;
    report_warning(&task->diagnostics, run->source.name, "the report has no baseline: %s",
                   error.message);
    return false;
}
