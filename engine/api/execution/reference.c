// While some output's coverage is not full, the trial's inputs are drawn again from other ranges,
// and a draw that improves it becomes a further trial.
#include "api/execution/reference.h"

#include <math.h>

#include "api/execution/coverage.h"
#include "api/execution/tolerance.h"
#include "onnx/import/function.h"

Status evaluate_on_feeds(Arena *arena, Model *model, const FeedVec *feeds,
                         const EvalOptions *options, const Tensor ***outputs, Error *error) {
    FeedVec renamed = {COPY_ARRAY(arena, Feed, feeds->items, feeds->count), feeds->count,
                       feeds->count};
    const Tensor **inputs;
    TRY(feeds_bind(arena, &renamed, model->graph, &inputs, error));
    *outputs = NEW_ARRAY(arena, const Tensor *, model->graph->results->input_count);
    Builder builder = builder_for(model, arena, error);
    return eval_graph(&builder, model->graph, inputs, *outputs, options);
}

// ---- Coverage

// Runs the trial, and raises each output's entry in `coverage` to what it reaches there. `rose`
// says whether any did rise.
static Status run_trial(Arena *arena, Model *model, Trial *trial, LoopBudget *budget,
                        int64_t *elements_left, double *coverage, bool *rose, Error *error) {
    EvalObserver observer = coverage_observer(arena, model);
    observer.elements_left = elements_left;
    TRY(evaluate_on_feeds(arena, model, &trial->feeds,
                          &(EvalOptions){.budget = budget, .observer = &observer}, &trial->outputs,
                          error));
    const Node *results = model->graph->results;
    *rose = false;
    for (int i = 0; i < results->input_count; i++) {
        const Tensor *output = trial->outputs[i];
        if (!output->sequence && output->count && !output->data)
            return fail(error, STATUS_UNSUPPORTED, "the type of output '%s' cannot be compared",
                        model->graph->ports[i].name);
        double share = coverage_of(&observer, results->inputs[i], output);
        *rose |= share > coverage[i];
        coverage[i] = fmax(coverage[i], share);
    }
    return STATUS_OK;
}

static bool is_below(double coverage, double bound) {
    return coverage != NO_ELEMENTS && coverage < bound;
}

static int count_below(const double *coverage, int count, double bound) {
    int below = 0;
    for (int i = 0; i < count; i++)
        below += is_below(coverage[i], bound);
    return below;
}

static bool gives_a_number(const Reference *reference) {
    for (int i = 0; i < reference->trials.count; i++)
        for (int k = 0; k < reference->model->graph->results->input_count; k++)
            if (tensor_has_number(reference->trials.items[i].outputs[k]))
                return true;
    return false;
}

RewriteStatus reference_check_coverage(Task *task, const char *path, const Reference *reference) {
    const Graph *graph = reference->model->graph;
    // Masks and constants pass only beside some number.
    double least = gives_a_number(reference) ? LEAST_COVERAGE : INFINITY;
    int count = count_below(reference->coverage, graph->results->input_count, least);
    if (!count)
        return REWRITE_OK;
    int first = 0;
    while (!is_below(reference->coverage[first], least))
        first++;
    const char *inputs = task->options.inputs;
    Error error;
    fail(&error, STATUS_UNDECIDED, "output '%s'%s %s not compared: %s mostly NaN or infinite on %s",
         graph->ports[first].name,
         count > 1 ? arena_format(task->arena, " and %d more", count - 1) : "",
         count > 1 ? "were" : "was",
         count > 1 ? "they are, or come from what is," : "it is, or comes from what is,",
         task->options.tensors ? "the inputs that were given"
         : inputs              ? arena_format(task->arena, "the inputs in %s", inputs)
                  : "all the random inputs that were tried; give --inputs on which the model gives "
                    "numbers");
    return task_fail(task, REWRITE_CANNOT_RUN, path, &error);
}

// ---- Trials

static bool needs_other_inputs(const double *coverage, int count) {
    bool all_empty = count_below(coverage, count, INFINITY) == 0;
    return all_empty || count_below(coverage, count, FULL_COVERAGE);
}

static void add_redrawn_trials(Task *task, Reference *reference, FeedVec first, int64_t elements,
                               double *coverage) {
    // Values can decide sizes, as a speed does that of speech. A far larger run is given up.
    enum { GROWTH = 2, FREE_ELEMENTS = 1 << 22 };
    Arena *arena = task->arena;
    const Graph *graph = reference->model->graph;
    int count = graph->results->input_count;
    for (int i = 0; i < FEED_REDRAWS && needs_other_inputs(coverage, count); i++) {
        ArenaMark mark = arena_mark(arena);
        LoopBudget budget = {.limit = task->options.loop_limit};
        int64_t left = FREE_ELEMENTS + GROWTH * elements;
        Trial trial = {0};
        Error error;
        bool rose;
        if (feeds_redraw(arena, graph, first, i, &trial.feeds, &error) == STATUS_OK &&
            run_trial(arena, reference->model, &trial, &budget, &left, coverage, &rose, &error) ==
                STATUS_OK &&
            rose)
            PUSH(arena, reference->trials, trial);
        else
            arena_rewind(arena, mark);
        if (loop_budget_is_spent(&budget))
            return;
    }
}

static Status add_trials(Task *task, Reference *reference, const Model *other, int number,
                         LoopBudget *budget, Error *error) {
    Arena *arena = task->arena;
    Model *model = reference->model;
    Trial trial = {0};
    const Graph *twin = other ? other->graph : NULL;
    if (options_give_inputs(&task->options)) {
        TRY(feeds_read(task, model->graph, &trial.feeds, error));
    } else {
        TRY(feeds_draw(arena, model->graph, twin, number, &trial.feeds, error));
        feeds_fill_caches(task, model, twin, number, trial.feeds);
    }
    const Tensor **inputs;
    TRY(feeds_bind(arena, &trial.feeds, model->graph, &inputs, error));
    int count = model->graph->results->input_count;
    double *coverage = NEW_ARRAY(arena, double, count);
    for (int i = 0; i < count; i++)
        coverage[i] = NO_ELEMENTS;
    bool rose;
    int64_t left = INT64_MAX;
    TRY(run_trial(arena, model, &trial, budget, &left, coverage, &rose, error));
    PUSH(arena, reference->trials, trial);
    if (!options_give_inputs(&task->options) && trial.feeds.count)
        add_redrawn_trials(task, reference, trial.feeds, INT64_MAX - left, coverage);
    for (int i = 0; i < count && reference->coverage; i++)
        coverage[i] = fmax(coverage[i], reference->coverage[i]);
    reference->coverage = coverage;
    return STATUS_OK;
}

// Without symbolic sizes or small inputs, such as flags, a further trial would be more of the same.
static bool trials_differ(const Graph *graph) {
    for (int i = 0; i < graph->inputs.count; i++) {
        Type type = graph->inputs.items[i]->type;
        if (!type_static_shape(type, NULL) || type_static_count(type) < MAX_TRACKED_ELEMENTS)
            return true;
    }
    return false;
}

// Sizes of 1 show little, so one of the other trials should run. Gives the last attempt's status.
static Status add_spare_trial(Task *task, Reference *reference, const Model *other, Error *error) {
    Status status = STATUS_INVALID;
    for (int i = 0; i < FEED_SPARE_TRIALS && status == STATUS_INVALID; i++) {
        ArenaMark mark = arena_mark(task->arena);
        LoopBudget budget = {.limit = task->options.loop_limit};
        status = add_trials(task, reference, other, -1 - i, &budget, error);
        if (status != STATUS_OK)
            arena_rewind(task->arena, mark);
        if (loop_budget_is_spent(&budget))
            break;
    }
    return status;
}

static bool has_open_sizes(const Graph *graph) {
    for (int i = 0; i < graph->inputs.count; i++)
        if (!type_static_shape(graph->inputs.items[i]->type, NULL))
            return true;
    return false;
}

static void warn_of_functions(Task *task, const char *path, const Model *model) {
    Error error;
    if (model && function_check_meanings(task->arena, model->origin, &error) != STATUS_OK)
        report_message(
            &task->diagnostics,
            (Diagnostic){.place = path,
                         .text = arena_format(task->arena,
                                              "%s; it is compared as ONNX defines it, and "
                                              "onnxruntime may compute something else",
                                              error.message)});
}

RewriteStatus reference_make(Task *task, const char *path, Model *model, const Model *other,
                             Reference *reference) {
    *reference = (Reference){.model = model, .tolerances = tolerances_by_value(task->arena, model)};
    warn_of_functions(task, path, model);
    warn_of_functions(task, PROGRAM_NAME, other);
    int trials =
        options_give_inputs(&task->options) || !trials_differ(model->graph) ? 1 : FEED_TRIALS;
    Error error;
    Status status = STATUS_OK;
    bool endless = false; // Leaving such a trial out would leave the loop's body uncompared.
    bool ran_beyond_ones = false;
    for (int i = 0; i < trials && !endless; i++) {
        task_progress(task, "evaluating %s", path);
        LoopBudget budget = {.limit = task->options.loop_limit};
        status = add_trials(task, reference, other, i, &budget, &error);
        endless = status != STATUS_OK && loop_budget_is_spent(&budget);
        ran_beyond_ones |= i > 0 && status == STATUS_OK;
    }
    if (trials > 1 && !ran_beyond_ones && !endless && has_open_sizes(model->graph)) {
        // Sizes that suit the model may get as far as a node that no sizes would help.
        Error beyond;
        if (add_spare_trial(task, reference, other, &beyond) == STATUS_UNSUPPORTED)
            status = STATUS_UNSUPPORTED, error = beyond;
    }
    if (reference->trials.count && !endless)
        return REWRITE_OK;
    if ((status == STATUS_INVALID || endless) && !options_give_inputs(&task->options))
        fail_within(&error, status, "on random inputs (--inputs or --shape may help)");
    return task_fail(task, REWRITE_CANNOT_RUN, path, &error);
}
