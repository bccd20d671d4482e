// Any two models agree where both give NaN, and nearly any where both overflow, so such elements
// show nothing. An output's coverage in a trial is the share of its elements that are numbers.
// While some output's is poor, the trial's inputs are drawn again from other ranges, and a draw
// that improves it becomes a further trial. An output that never reaches one half has not been
// compared.
#include "api/execution/reference.h"

#include <math.h>

#define GOOD_COVERAGE 0.75
#define LEAST_COVERAGE 0.5
#define NO_ELEMENTS (-1.0) // The coverage of an empty tensor, which is neither good nor poor.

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

typedef struct FiniteCounts {
    int64_t all, numbers, masked;
} FiniteCounts;

static void count_numbers(const Tensor *tensor, FiniteCounts *census) {
    if (tensor->sequence) {
        for (int64_t i = 0; i < tensor->count; i++)
            count_numbers(tensor->sequence[i], census);
        return;
    }
    census->all += tensor->count;
    census->numbers += tensor->count;
    for (int64_t i = 0; dtype_is_float(tensor->dtype) && i < tensor->count; i++) {
        double element = tensor_float(tensor, i);
        census->numbers -= !isfinite(element);
        census->masked += element == -INFINITY;
    }
}

// Among numbers, -inf is how scores are masked, and a model may well mask most of them. So there it
// counts for half, which is enough to pass.
static double coverage_of(const Tensor *tensor) {
    FiniteCounts census = {0};
    count_numbers(tensor, &census);
    if (!census.numbers)
        return census.all ? 0 : NO_ELEMENTS;
    return ((double)census.numbers + (double)census.masked / 2) / (double)census.all;
}

static bool is_below(double coverage, double bound) {
    return coverage != NO_ELEMENTS && coverage < bound;
}

// Returns whether any coverage that was poor has risen.
static bool raise_coverage(double *coverage, const Tensor *const *outputs, int count) {
    bool rose = false;
    for (int i = 0; i < count; i++) {
        double share = is_below(coverage[i], GOOD_COVERAGE) ? coverage_of(outputs[i]) : NO_ELEMENTS;
        rose |= share > coverage[i];
        coverage[i] = fmax(coverage[i], share);
    }
    return rose;
}

static int count_below(const double *coverage, int count, double bound) {
    int below = 0;
    for (int i = 0; i < count; i++)
        below += is_below(coverage[i], bound);
    return below;
}

RewriteStatus reference_check_coverage(Task *task, const char *path, const Reference *reference) {
    const Graph *graph = reference->model->graph;
    int count = count_below(reference->coverage, graph->results->input_count, LEAST_COVERAGE);
    if (!count)
        return REWRITE_OK;
    int first = 0;
    while (!is_below(reference->coverage[first], LEAST_COVERAGE))
        first++;
    const char *inputs = task->options.inputs;
    Error error;
    fail(&error, STATUS_UNDECIDED, "output '%s'%s %s not compared: %s NaN or infinite on %s",
         graph->ports[first].name,
         count > 1 ? arena_format(task->arena, " and %d more", count - 1) : "",
         count > 1 ? "were" : "was", count > 1 ? "they are mostly" : "it is mostly",
         task->options.tensor_count ? "the inputs that were given"
         : inputs                   ? arena_format(task->arena, "the inputs in %s", inputs)
                  : "all the random inputs that were tried; give --inputs on which the model gives "
                    "numbers");
    return task_fail(task, REWRITE_CANNOT_RUN, path, &error);
}

// ---- Trials

static void add_redrawn_trials(Task *task, Reference *reference, FeedVec first, double *coverage) {
    Arena *arena = task->arena;
    const Graph *graph = reference->model->graph;
    int count = graph->results->input_count;
    for (int i = 0; i < FEED_REDRAWS && count_below(coverage, count, GOOD_COVERAGE); i++) {
        ArenaMark mark = arena_mark(arena);
        LoopBudget budget = {.limit = task->options.loop_limit};
        Trial trial = {0};
        Error error;
        if (feeds_redraw(arena, graph, first, i, &trial.feeds, &error) == STATUS_OK &&
            evaluate_on_feeds(arena, reference->model, &trial.feeds,
                              &(EvalOptions){.budget = &budget}, &trial.outputs,
                              &error) == STATUS_OK &&
            raise_coverage(coverage, trial.outputs, count))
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
    if (options_give_inputs(&task->options))
        TRY(feeds_read(task, model->graph, &trial.feeds, error));
    else
        TRY(feeds_draw(arena, model->graph, other ? other->graph : NULL, number, &trial.feeds,
                       error));
    const Tensor **inputs;
    TRY(feeds_bind(arena, &trial.feeds, model->graph, &inputs, error));
    TRY(evaluate_on_feeds(arena, model, &trial.feeds, &(EvalOptions){.budget = budget},
                          &trial.outputs, error));
    PUSH(arena, reference->trials, trial);

    int count = model->graph->results->input_count;
    double *coverage = NEW_ARRAY(arena, double, count);
    for (int i = 0; i < count; i++)
        coverage[i] = coverage_of(trial.outputs[i]);
    if (!options_give_inputs(&task->options) && trial.feeds.count)
        add_redrawn_trials(task, reference, trial.feeds, coverage);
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

RewriteStatus reference_make(Task *task, const char *path, Model *model, const Model *other,
                             Reference *reference) {
    *reference = (Reference){.model = model};
    int trials =
        options_give_inputs(&task->options) || !trials_differ(model->graph) ? 1 : FEED_TRIALS;
    Error error;
    Status status = STATUS_OK;
    bool endless = false; // Leaving such a trial out would leave the loop's body uncompared.
    for (int i = 0; i < trials && !endless; i++) {
        task_progress(task, "evaluating %s", path);
        LoopBudget budget = {.limit = task->options.loop_limit};
        status = add_trials(task, reference, other, i, &budget, &error);
        endless = status != STATUS_OK && loop_budget_is_spent(&budget);
    }
    if (reference->trials.count && !endless)
        return REWRITE_OK;
    if ((status == STATUS_INVALID || endless) && !options_give_inputs(&task->options))
        fail_within(&error, status, "on random inputs (--inputs or --shape may help)");
    return task_fail(task, REWRITE_CANNOT_RUN, path, &error);
}
