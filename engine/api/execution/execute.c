#include "api/execution/execute.h"

#include <stdlib.h>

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
    options.available_memory = run->task->options.available_memory;
    options.chips = run->task->options.chips;
    Status status =
        run_graph(&builder, graph, inputs, &options, execution->outputs, &execution->report);
    if (execution->report.needs_inputs) {
        run->feeds = (FeedVec){0};
        TRY(feeds_draw(run->task->arena, graph, NULL, 0, &run->feeds, error));
        return execute(run, arena, execution, estimate, step, error);
    }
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

static RuleVec without_rule(Arena *arena, RuleVec rules, const Rule *rule) {
    RuleVec rest = {0};
    for (int i = 0; i < rules.count; i++)
        if (rules.items[i] != rule)
            PUSH(arena, rest, rules.items[i]);
    return rest;
}

// Returns whether the model could be lowered without the rule.
static bool measure_gain(ModelRun *run, const Rule *rule, RuleGain *gain) {
    Arena arena = {0};
    Execution trial = {.pipeline = pipeline_repeat(&run->main.pipeline, &arena)};
    Selection *selection = &trial.pipeline.selection;
    selection->simplifying = without_rule(&arena, selection->simplifying, rule);
    selection->lowering = without_rule(&arena, selection->lowering, rule);
    selection->inplace = without_rule(&arena, selection->inplace, rule);
    selection->skipped |= selection_skip(gain->name);
    Error ignored;
    bool lowered = pipeline_load(&trial.pipeline, run->loading, &trial.model) == REWRITE_OK &&
                   pipeline_rewrite(&trial.pipeline, trial.model) == REWRITE_OK &&
                   execute(run, &arena, &trial, true, 0, &ignored) == STATUS_OK;
    gain->cycles = trial.report.cycles - run->main.report.cycles;
    gain->peak_tile_bytes = trial.report.peak_tile_bytes - run->main.report.peak_tile_bytes;
    onnx_close(trial.model);
    arena_free(&arena);
    return lowered;
}

static int by_firings(const void *left, const void *right) {
    const Tally *a = left, *b = right;
    return a->count != b->count ? (a->count < b->count ? 1 : -1) : strcmp(a->name, b->name);
}

// Each trial compiles the model again, so a large one gets trials only for its busiest rules.
RuleGainVec run_measure_gains(ModelRun *run) {
    enum { MAX_COMPILED_STEPS = 100000 };
    Arena *arena = run->task->arena;
    int count = run->main.pipeline.journal.tallies.count;
    Tally *tallies = COPY_ARRAY(arena, Tally, run->main.pipeline.journal.tallies.items, count);
    if (count > 0)
        qsort(tallies, (size_t)count, sizeof(Tally), by_firings);
    RuleGainVec gains = {0};
    int64_t steps = 0;
    for (int i = 0; i < count; i++) {
        const Rule *rule = tallies[i].rule;
        RuleGain gain = {.name = tallies[i].name, .firings = tallies[i].count};
        if (rule ? rule->mandatory : !selection_skip(gain.name))
            gain.unmeasured = "always runs";
        else if ((steps += run->main.report.steps) > MAX_COMPILED_STEPS)
            gain.unmeasured = "not measured";
        else if (!measure_gain(run, rule, &gain))
            gain.unmeasured = "needed to run";
        PUSH(arena, gains, gain);
    }
    return gains;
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
