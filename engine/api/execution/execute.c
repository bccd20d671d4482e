#include "api/execution/execute.h"

#include <stdlib.h>

#include "eval/eval.h"

static Status execute(ModelRun *run, Arena *arena, Execution *execution, FeedVec feeds,
                      bool estimate, int step, Error *error) {
    const Graph *graph = execution->model->graph;
    const Tensor **inputs;
    Builder builder = builder_for(execution->model, arena, error);
    TRY(steps_widen_feeds(&builder, graph, &feeds));
    TRY(feeds_bind(arena, &feeds, graph, &inputs, error));
    execution->outputs = NEW_ARRAY(arena, const Tensor *, graph->results->input_count);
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
    options.thrifty = run->task->options.recompute || run->task->options.batch_slices > 1;
    options.chips = run->task->options.chips;
    Status status =
        run_graph(&builder, graph, inputs, &options, execution->outputs, &execution->report);
    if (execution->report.needs_inputs) {
        run->feeds = (FeedVec){0};
        TRY(feeds_draw(run->task->arena, graph, NULL, 0, &run->feeds, error));
        return execute(run, arena, execution, run->feeds, estimate, step, error);
    }
    const Node *culprit = status == STATUS_OK ? NULL : execution->report.culprit;
    const char *original = culprit ? onnx_replaced_label(arena, culprit) : NULL;
    return original ? fail_within(error, status, "%s, once rewritten", original) : status;
}

static Status attempt_step(ModelRun *run, int step, Error *error) {
    arena_free(&run->step);
    FeedVec feeds = run->feeds;
    if (step > 1 && run->sets.count > 1)
        TRY(data_set_read(&run->step, &run->sets.items[(step - 1) % run->sets.count], &feeds,
                          error));
    if (step > 1)
        feeds = steps_without_carried(&run->step, run->carries, feeds);
    return execute(run, &run->step, &run->main, feeds, run->task->options.estimate, step - 1,
                   error);
}

static void show_step(ModelRun *run, const char *line) {
    const Observer *observer = &run->task->observer;
    if (run->task->options.steps)
        observer->step(observer->context, string_printable(&run->step, line));
}

// One whose gradients overflow has changed nothing but the loss scale, and is repeated.
static Status execute_step(ModelRun *run, int step, Error *error) {
    Execution *main = &run->main;
    TRY(attempt_step(run, step, error));
    while (run_has_outputs(run) && steps_overflowed(main->model->graph, main->outputs)) {
        double scale = 0;
        if (steps_lower_scale(run->task->arena, run->carries, main->outputs, &scale, error) !=
            STATUS_OK)
            return fail_within(error, STATUS_INVALID, "step %d", step);
        show_step(run, arena_format(&run->step,
                                    "repeating step %d, which overflows at a loss scale of %g",
                                    step, scale));
        TRY(attempt_step(run, step, error));
    }
    if (!run_has_outputs(run))
        return step == 1 ? STATUS_OK
                         : fail(error, STATUS_UNSUPPORTED, "step %d is too large for this computer",
                                step);
    Text line = {.arena = &run->step};
    text_add_step(&line, main->model->graph, run->carries, step, main->outputs);
    show_step(run, line.data);
    return STATUS_OK;
}

// Only the last step, and what was carried to it, stays in memory.
Status run_execute_steps(ModelRun *run, Error *error) {
    TRY(execute_step(run, 1, error));
    for (int done = 1; done < run->task->options.steps && run_has_outputs(run); done++) {
        Arena previous = run->carried; // The outputs may share its data.
        run->carried = (Arena){0};
        Status status = steps_carry(&run->carried, run->carries, run->main.outputs, error);
        arena_free(&previous);
        TRY(status);
        TRY(execute_step(run, done + 1, error));
    }
    return STATUS_OK;
}

static RuleVec without_rule(Arena *arena, RuleVec rules, const Rule *rule) {
    RuleVec rest = {0};
    for (int i = 0; i < rules.count; i++)
        if (rules.items[i] != rule)
            PUSH(arena, rest, rules.items[i]);
    return rest;
}

bool run_estimate_again(ModelRun *run, Selection selection, RunReport *report) {
    Arena arena = {0};
    Execution trial = {.pipeline = pipeline_repeat(&run->main.pipeline, &arena)};
    trial.pipeline.selection = selection;
    Error ignored;
    bool lowered = pipeline_load(&trial.pipeline, run->loading, &trial.model) == REWRITE_OK &&
                   pipeline_rewrite(&trial.pipeline, trial.model) == REWRITE_OK &&
                   execute(run, &arena, &trial, run->feeds, true, 0, &ignored) == STATUS_OK;
    *report = trial.report;
    report->profile = NULL;
    report->chips = NULL;
    onnx_close(trial.model);
    arena_free(&arena);
    return lowered;
}

// Returns whether the model could be lowered without the rule.
static bool measure_gain(ModelRun *run, const Rule *rule, RuleGain *gain) {
    Arena *arena = run->task->arena;
    Selection selection = run->main.pipeline.selection;
    selection.simplifying = without_rule(arena, selection.simplifying, rule);
    selection.lowering = without_rule(arena, selection.lowering, rule);
    selection.inplace = without_rule(arena, selection.inplace, rule);
    selection.skipped |= selection_skip(gain->name);
    RunReport report;
    bool lowered = run_estimate_again(run, selection, &report);
    gain->cycles = report.cycles - run->main.report.cycles;
    gain->peak_tile_bytes = report.peak_tile_bytes - run->main.report.peak_tile_bytes;
    return lowered;
}

static int by_firings(const void *left, const void *right) {
    const Tally *a = left, *b = right;
    return a->count != b->count ? (a->count < b->count ? 1 : -1) : strcmp(a->name, b->name);
}

// Each trial compiles the model again, so a large one gets trials only for its busiest rules.
RuleGainVec run_measure_gains(ModelRun *run) {
    Arena *arena = run->task->arena;
    int count = run->main.pipeline.journal.tallies.count;
    Tally *tallies = COPY_ARRAY(arena, Tally, run->main.pipeline.journal.tallies.items, count);
    if (count > 0)
        qsort(tallies, (size_t)count, sizeof(Tally), by_firings);
    RuleGainVec gains = {0};
    double work = 0;
    for (int i = 0; i < count; i++) {
        const Rule *rule = tallies[i].rule;
        RuleGain gain = {.name = tallies[i].name, .firings = tallies[i].count};
        if (rule ? rule->mandatory : !selection_skip(gain.name))
            gain.unmeasured = "always runs";
        else if ((work += estimate_work(&run->main.report, 1)) > MAX_ESTIMATE_WORK)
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
    if (execute(run, task->arena, baseline, run->feeds, true, 0, &error) == STATUS_OK)
        return true;
    report_warning(&task->diagnostics, run->source.name, "the report has no baseline: %s",
                   error.message);
    return false;
}
