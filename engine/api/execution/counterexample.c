// Standard normal inputs do not show a dropped epsilon, or a factor of nearly 1 before a Floor. So
// after those, with several sets of symbolic sizes, come zeros, whole numbers, and tiny and large
// ones. On such inputs rounding alone may move a result far. A difference counts there only if the
// first model gives no more NaN or infinities than on plain inputs, and agrees with itself when its
// inputs move by a rounding error, and when it is run in float64.
#include "api/execution/counterexample.h"

#include <math.h>

#include "api/execution/tolerance.h"
#include "base/random.h"

enum { MAX_SIZE_TRIALS = 64, ENOUGH_SIZE_TRIALS = 18 };
#define MAX_COMPUTED_ELEMENTS 1e8 // By the first model in one search, which runs it at least once.

// Floats are normal numbers times `scale`, rounded if they are `whole`.
static const struct {
    double scale;
    bool whole, positive, integers;
} EDGES[] = {
    {.scale = 0},
    {.scale = 2, .whole = true},
    {.scale = 2, .whole = true, .positive = true},
    {.scale = 2, .whole = true, .integers = true},
    {.scale = 1, .positive = true},
    {.scale = 1e-3},
    {.scale = 1e-6, .positive = true},
    {.scale = 1e-12},
    {.scale = 8, .whole = true},
    {.scale = 30},
    {.scale = 1e4, .whole = true},
};

typedef struct Hunt {
    Task *task;
    Model *const *models;
    ModelCounterexample *result;
    double computed;
    bool hopeless; // A model cannot be run on any inputs.
} Hunt;

static void count_elements(void *context, const Value *value, const Tensor *tensor) {
    if (value->producer)
        *(double *)context += (double)tensor->count;
}

static bool goes_on(const Hunt *hunt) {
    return !hunt->result->found && !hunt->hopeless && hunt->computed < MAX_COMPUTED_ELEMENTS;
}

static FeedVec copy_feeds(Arena *arena, FeedVec feeds) {
    FeedVec copy = {0};
    for (int i = 0; i < feeds.count; i++) {
        const Tensor *tensor = tensor_copy(arena, feeds.items[i].tensor);
        if (!tensor)
            arena_exhausted();
        PUSH(arena, copy, (Feed){feeds.items[i].name, tensor});
    }
    return copy;
}

static FeedVec edge_feeds(Arena *arena, FeedVec drawn, int edge) {
    FeedVec feeds = copy_feeds(arena, drawn);
    Random random = {(uint64_t)edge};
    for (int i = 0; i < feeds.count; i++) {
        Tensor *tensor = (Tensor *)feeds.items[i].tensor;
        bool changes = dtype_is_float(tensor->dtype) ||
                       (EDGES[edge].integers && dtype_in(tensor->dtype, DTYPES_SIGNED));
        for (int64_t k = 0; changes && k < tensor->count; k++) {
            double number = random_normal(&random) * EDGES[edge].scale;
            number = EDGES[edge].positive ? fabs(number) : number;
            tensor_set_float(tensor, k, (EDGES[edge].whole ? round(number) : number) + 0.0);
        }
    }
    return feeds;
}

static Status run_first(Hunt *hunt, Trial *trial, Error *error) {
    Task *task = hunt->task;
    task_progress(task, "looking for inputs on which the models differ");
    LoopBudget budget = {.limit = task->options.loop_limit};
    EvalOptions options = {
        .budget = &budget,
        .observer = &(EvalObserver){.computed = count_elements, .context = &hunt->computed}};
    Status status = evaluate_on_feeds(task->arena, hunt->models[0], &trial->feeds, &options,
                                      &trial->outputs, error);
    hunt->hopeless |= status == STATUS_UNSUPPORTED || loop_budget_is_spent(&budget);
    return status;
}

static int64_t count_not_finite(const Reference *reference) {
    int64_t count = 0;
    for (int i = 0; i < reference->model->graph->results->input_count; i++) {
        const Tensor *tensor = reference->trials.items[0].outputs[i];
        for (int64_t k = 0; tensor->data && k < tensor->count; k++)
            count += !isfinite(tensor_float(tensor, k));
    }
    return count;
}

static bool withstands(Hunt *hunt, const Reference *reference, double direction) {
    Trial nudged = reference->trials.items[0];
    nudged.feeds = copy_feeds(hunt->task->arena, nudged.feeds);
    for (int i = 0; i < nudged.feeds.count; i++) {
        Tensor *tensor = (Tensor *)nudged.feeds.items[i].tensor;
        double step = tensor->dtype == DTYPE_FLOAT64   ? 0x1p-52
                      : tensor->dtype == DTYPE_FLOAT32 ? 0x1p-23
                      : tensor->dtype == DTYPE_FLOAT16 ? 0x1p-10
                                                       : 0x1p-7;
        for (int64_t k = 0; dtype_in(tensor->dtype, DTYPES_FLOAT) && k < tensor->count; k++)
            tensor_set_float(
                tensor, k, tensor_float(tensor, k) * (1 + direction * step * (double)(1 + k % 2)));
    }
    Reference moved = {
        .model = reference->model, .tolerances = reference->tolerances, .strict = true};
    PUSH(hunt->task->arena, moved.trials, nudged);
    Comparison comparison;
    Error error;
    return comparison_run(hunt->task, &moved, hunt->models[0], &comparison, &error) == STATUS_OK &&
           comparison.outputs.count == 0;
}

// Token ids cannot be nudged, but what is computed from them rounds all the same.
static bool is_accurate(Hunt *hunt, const Reference *reference) {
    Arena *arena = hunt->task->arena;
    const Trial *trial = &reference->trials.items[0];
    const Tensor **wide;
    Error error;
    EvalOptions options = {.budget = &(LoopBudget){.limit = hunt->task->options.loop_limit},
                           .wide = DTYPES(FLOAT32) | DTYPES(FLOAT16)};
    if (evaluate_on_feeds(arena, reference->model, &trial->feeds, &options, &wide, &error) !=
        STATUS_OK)
        return true;
    const Node *results = reference->model->graph->results;
    for (int i = 0; i < results->input_count; i++)
        if (tensors_differ(arena, wide[i], trial->outputs[i],
                           reference->tolerances[results->inputs[i]->id]))
            return false;
    return true;
}

// At a step, such as Floor's, a result stays only if the inputs move one way.
static bool is_stable(Hunt *hunt, const Reference *reference) {
    return count_not_finite(reference) <= count_not_finite(&hunt->result->reference) &&
           (withstands(hunt, reference, 1) || withstands(hunt, reference, -1)) &&
           is_accurate(hunt, reference);
}

// Returns whether the first model runs on the feeds. All since `mark` goes unless it is kept.
static bool try_feeds(Hunt *hunt, ArenaMark mark, FeedVec feeds, bool extreme) {
    Task *task = hunt->task;
    ModelCounterexample *result = hunt->result;
    Trial trial = {.feeds = feeds};
    Reference reference = {.model = hunt->models[0],
                           .tolerances = tolerances_by_value(task->arena, hunt->models[0])};
    Comparison comparison = {0};
    Error error;
    bool runs = run_first(hunt, &trial, &error) == STATUS_OK;
    PUSH(task->arena, reference.trials, trial);
    Status status = runs ? comparison_run(task, &reference, hunt->models[1], &comparison, &error)
                         : STATUS_UNDECIDED;
    bool fails = status == STATUS_INVALID && !comparison.endless;
    hunt->hopeless |= runs && status != STATUS_OK && !fails;
    result->trials += status == STATUS_OK || fails;
    result->found =
        fails || (comparison.outputs.count && (!extreme || is_stable(hunt, &reference)));
    if (!result->found && (status != STATUS_OK || result->reference.trials.count)) {
        arena_rewind(task->arena, mark);
        return runs;
    }
    for (int i = 0; i < feeds.count; i++) // They outlive the model.
        feeds.items[i].name = arena_format(task->arena, "%s", feeds.items[i].name);
    result->reference = reference;
    result->comparison = comparison;
    result->failure = fails ? arena_format(task->arena, "%s", error.message) : NULL;
    if (result->found && !fails)
        comparison_locate(task, &reference, hunt->models[1], &result->comparison);
    return runs;
}

static void try_sizes(Hunt *hunt) {
    Arena *arena = hunt->task->arena;
    const Graph *graph = hunt->models[0]->graph;
    bool symbolic = false;
    for (int i = 0; i < graph->inputs.count; i++)
        symbolic |= !type_static_shape(graph->inputs.items[i]->type, NULL);
    int runs = 0, limit = symbolic ? MAX_SIZE_TRIALS : FEED_TRIALS;
    for (int i = 0; i < limit && runs < ENOUGH_SIZE_TRIALS; i++) {
        // Trial 0 has sizes of 1, which tell the least, so it is not the first.
        int trial = i < 2 ? 1 - i : i;
        // Sizes of 1 and of 0 cost little, so they are tried even when the budget is spent.
        bool is_owed = symbolic && (trial == 0 || trial == FEED_TRIALS);
        if (is_owed ? hunt->result->found || hunt->hopeless : !goes_on(hunt))
            continue;
        ArenaMark mark = arena_mark(arena);
        FeedVec feeds = {0};
        Error error;
        hunt->hopeless = feeds_draw(arena, graph, NULL, trial, &feeds, &error) != STATUS_OK;
        if (!hunt->hopeless)
            feeds_fill_caches(hunt->task, hunt->models[0], NULL, trial, feeds);
        runs += !hunt->hopeless && try_feeds(hunt, mark, feeds, false);
    }
}

RewriteStatus counterexample_search(Task *task, const char *path, Model *const models[2],
                                    ModelCounterexample *result) {
    *result = (ModelCounterexample){0};
    Hunt hunt = {task, models, .result = result};
    if (options_give_inputs(&task->options)) {
        FeedVec feeds = {0};
        const Tensor **inputs;
        Error error;
        if (feeds_read(task, models[0]->graph, &feeds, &error) != STATUS_OK ||
            feeds_bind(task->arena, &feeds, models[0]->graph, &inputs, &error) != STATUS_OK)
            return task_fail(task, REWRITE_CANNOT_RUN, path, &error);
        try_feeds(&hunt, arena_mark(task->arena), feeds, false);
    }
    try_sizes(&hunt);
    return REWRITE_OK;
}

void counterexample_search_extremes(Task *task, Model *const models[2],
                                    ModelCounterexample *result) {
    Hunt hunt = {task, models, .result = result};
    for (int i = 0; i < COUNT_OF(EDGES) && result->reference.trials.count && goes_on(&hunt); i++) {
        ArenaMark mark = arena_mark(task->arena);
        try_feeds(&hunt, mark, edge_feeds(task->arena, result->reference.trials.items[0].feeds, i),
                  true);
    }
}
