// Only outputs decide whether models differ: a rewrite may give an inner tensor's name to another.
//
// A deep model magnifies its rounding errors, so that any regrouping moves its outputs by more than
// the tolerance. A looser tolerance would hide faults of that size. Instead both models are run
// again in float64, where a fault remains and rounding does not. The difference is put down to
// rounding only if they agree there, to the same tolerance, and rounding moves both a little, and
// about as far. A model that moves far may have taken another branch, which says nothing of the one
// in which they differed. So that few do, what both compute to the bit is not widened.
#include "api/execution/comparison.h"

#include <math.h>

#include "api/execution/common_values.h"
#include "api/execution/tolerance.h"
#include "passes/autodiff.h"

// The second run, for the outputs that have this tolerance.
typedef struct Widening {
    double tolerance;
    DTypeSet dtypes;
    double most_rounding; // The most that rounding may explain, in the units of a tolerance.
    bool may_gain;        // Whether the second model may round far less than the first.
} Widening;

// No model can rely on float16's rounding, since runtimes may keep float32 between its nodes.
static const Widening WIDENINGS[] = {
    {FLOAT32_TOLERANCE, DTYPES(FLOAT32), 1e-2, false},
    {FLOAT16_TOLERANCE, DTYPES(FLOAT32) | DTYPES(FLOAT16), 5e-2, true},
};
// How many times as far rounding may move one model as the other.
static const double MOST_IMBALANCE = 8;

// ---- Outputs

// For each output of `a`, the place in `b` of the one of its name; or its own place, if any name is
// not in `b`.
static int *pair_outputs(Arena *arena, const Graph *a, const Graph *b) {
    Table ports = {.arena = arena};
    for (int i = 0; i < b->results->input_count; i++)
        *map_slot(&ports, b->ports[i].name) = &b->ports[i];
    int count = a->results->input_count, *places = NEW_ARRAY(arena, int, count);
    bool by_name = true;
    for (int i = 0; i < count; i++)
        by_name &= map_get(&ports, a->ports[i].name) != NULL;
    for (int i = 0; i < count; i++)
        places[i] = by_name ? (int)((Port *)map_get(&ports, a->ports[i].name) - b->ports) : i;
    return places;
}

static void note_output(Task *task, Comparison *comparison, const char *name, const char *how) {
    if (how)
        PUSH(task->arena, comparison->outputs,
             (Difference){arena_string(task->arena, name, strlen(name)), how});
}

static double tolerance_of(const Task *task, const Reference *reference, const Value *value) {
    return task->options.tolerance < 0 ? reference->tolerances[value->id] : task->options.tolerance;
}

typedef struct WideRun {
    const Widening *widening; // That of the last attempt.
    bool succeeded;
    const Tensor **outputs[2];
} WideRun;

// Both models on one trial's inputs.
typedef struct Runs {
    Task *task;
    Arena *scratch;
    const Reference *reference;
    const Trial *trial;
    Model *model;
    const Tensor **outputs; // Of that model.
    // In float64, once they have been needed. The first keeps the bits that both models share.
    WideRun wide, all_wide;
} Runs;

static const Widening *widening_for(double tolerance) {
    for (int i = 0; i < COUNT_OF(WIDENINGS); i++)
        if (WIDENINGS[i].tolerance == tolerance)
            return &WIDENINGS[i];
    return NULL;
}

static bool run_wide(const Runs *runs, const Widening *widening, WideRun *run) {
    if (run->widening == widening)
        return run->succeeded;
    run->widening = widening;
    Model *models[2] = {runs->reference->model, runs->model};
    const FeedVec *feeds = &runs->trial->feeds;
    const bool *common[2] = {0};
    Error error;
    Status status = run == &runs->all_wide
                        ? STATUS_OK
                        : common_values_find(runs->scratch, models, feeds, common, &error);
    for (int i = 0; i < COUNT_OF(models) && status == STATUS_OK; i++) {
        EvalOptions options = {.budget = &(LoopBudget){.limit = runs->task->options.loop_limit},
                               .wide = widening->dtypes,
                               .stays_narrow = common[i]};
        status =
            evaluate_on_feeds(runs->scratch, models[i], feeds, &options, &run->outputs[i], &error);
    }
    run->succeeded = status == STATUS_OK;
    return run->succeeded;
}

static bool is_far_worse(Deviation a, Deviation b) {
    return a.largest > MOST_IMBALANCE * b.largest || a.typical > MOST_IMBALANCE * b.typical;
}

// NaN if any element is.
static double largest_magnitude(const Tensor *tensor) {
    double largest = 0;
    for (int64_t i = 0; i < tensor->count && !isnan(largest); i++) {
        double magnitude = fabs(tensor_float(tensor, i));
        largest = magnitude <= largest ? largest : magnitude;
    }
    return largest;
}

// A gradient that is 0 by symmetry, as that of a bias before a Softmax is, holds nothing but
// rounding errors. Those vanish in float64, where a fault of even a small share of them would not.
static bool is_cancelled_gradient(Runs *runs, const Widening *widening, int first, int second) {
    const Tensor *a = runs->trial->outputs[first], *b = runs->outputs[second];
    const char *name = runs->reference->model->graph->ports[first].name;
    if (strncmp(name, GRADIENT_PREFIX, strlen(GRADIENT_PREFIX)) != 0 ||
        isinf(tensor_deviation(a, b).largest))
        return false;
    double noise = largest_magnitude(a);
    WideRun *run = &runs->all_wide;
    return isfinite(noise) && largest_magnitude(b) <= MOST_IMBALANCE * noise &&
           run_wide(runs, widening, run) &&
           largest_magnitude(run->outputs[0][first]) + largest_magnitude(run->outputs[1][second]) <=
               FLOAT32_TOLERANCE * noise;
}

// How the first model's output at `first` differs from the second's at `second`; NULL if it does
// not.
static const char *output_differs(Runs *runs, int first, int second, Comparison *comparison) {
    Arena *arena = runs->task->arena;
    const Reference *reference = runs->reference;
    const Tensor *a = runs->trial->outputs[first], *b = runs->outputs[second];
    double tolerance =
        tolerance_of(runs->task, reference, reference->model->graph->results->inputs[first]);
    const char *how = tensors_differ(arena, a, b, tolerance);
    const Widening *widening = widening_for(tolerance);
    if (!how || !widening || reference->strict || runs->task->options.tolerance >= 0)
        return how;
    if (is_cancelled_gradient(runs, widening, first, second)) {
        comparison->widened = true;
        return NULL;
    }
    if (tensor_deviation(a, b).largest > widening->most_rounding ||
        !run_wide(runs, widening, &runs->wide))
        return how;
    const Tensor *wide_a = runs->wide.outputs[0][first], *wide_b = runs->wide.outputs[1][second];
    Deviation of_a = tensor_deviation(wide_a, a), of_b = tensor_deviation(wide_b, b);
    if (tensor_deviation(wide_a, wide_b).largest > tolerance) {
        comparison->differs_wide = widening->dtypes;
        return arena_format(arena, "%s; they also differ in float64", how);
    }
    if (fmax(of_a.largest, of_b.largest) > widening->most_rounding || is_far_worse(of_b, of_a) ||
        (!widening->may_gain && is_far_worse(of_a, of_b)))
        return arena_format(arena,
                            "%s; they agree in float64, from which rounding moves the first by "
                            "up to %.2g of its size, and the second by %.2g",
                            how, of_a.largest, of_b.largest);
    comparison->widened = true;
    return NULL;
}

static void compare_outputs(Runs *runs, Comparison *comparison) {
    Task *task = runs->task;
    const Graph *a = runs->reference->model->graph, *b = runs->model->graph;
    int a_count = a->results->input_count, b_count = b->results->input_count;
    const int *places = pair_outputs(task->arena, a, b);
    bool *paired = NEW_ARRAY(task->arena, bool, a_count + b_count);
    for (int i = 0; i < a_count; i++) {
        paired[places[i]] = true;
        note_output(task, comparison, a->ports[i].name,
                    places[i] >= b_count ? "only the first model has it"
                                         : output_differs(runs, i, places[i], comparison));
    }
    for (int i = 0; i < b_count && b_count > a_count; i++)
        if (!paired[i])
            note_output(task, comparison, b->ports[i].name, "only the second model has it");
}

Status comparison_run(Task *task, const Reference *reference, Model *model, Comparison *comparison,
                      Error *error) {
    *comparison = (Comparison){0};
    Status status = STATUS_OK;
    for (int i = 0; i < reference->trials.count && status == STATUS_OK; i++) {
        const Trial *trial = &reference->trials.items[i];
        Arena scratch = {0};
        Runs runs = {task, &scratch, reference, trial, .model = model};
        LoopBudget budget = {.limit = task->options.loop_limit};
        status = evaluate_on_feeds(&scratch, model, &trial->feeds,
                                   &(EvalOptions){.budget = &budget}, &runs.outputs, error);
        comparison->endless = status != STATUS_OK && loop_budget_is_spent(&budget);
        if (status == STATUS_OK)
            compare_outputs(&runs, comparison);
        arena_free(&scratch);
        if (comparison->outputs.count) {
            comparison->trial = i;
            break;
        }
    }
    return status;
}

// ---- Inner tensors

typedef struct Expected {
    const Tensor *tensor;
    double tolerance;
} Expected;

typedef struct Locator {
    Task *task;
    const Reference *reference;
    Table tensors; // What is Expected, by name.
    Comparison *comparison;
} Locator;

static void remember(void *context, const Value *value, const Tensor *tensor) {
    Locator *locator = context;
    Arena *arena = locator->tensors.arena;
    Expected expected = {value->name ? tensor_copy(arena, tensor) : NULL,
                         tolerance_of(locator->task, locator->reference, value)};
    if (expected.tensor)
        *map_slot(&locator->tensors, value->name) = COPY_ARRAY(arena, Expected, &expected, 1);
}

static void hold_against(void *context, const Value *value, const Tensor *tensor) {
    Locator *locator = context;
    Arena *arena = locator->task->arena;
    Comparison *comparison = locator->comparison;
    const Expected *wanted = value->name ? map_get(&locator->tensors, value->name) : NULL;
    if (!wanted || comparison->first.tensor)
        return;
    const char *how = tensors_differ(arena, wanted->tensor, tensor, wanted->tolerance);
    if (!how)
        return;
    comparison->first = (Difference){arena_format(arena, "%s", value->name), how};
    if (value->producer) {
        comparison->node = arena_format(arena, "%s", node_label(value->producer));
        comparison->op = arena_format(arena, "%s", node_op_name(value->producer));
    }
}

void comparison_locate(Task *task, const Reference *reference, Model *model,
                       Comparison *comparison) {
    Arena scratch = {0}, copies = {0};
    Locator locator = {task, reference, {.arena = &copies}, comparison};
    const FeedVec *feeds = &reference->trials.items[comparison->trial].feeds;
    const Tensor **outputs;
    Error error;
    // Both have run on these inputs before; if memory runs out now, the outputs have to do.
    EvalObserver observer = {.computed = remember, .context = &locator};
    EvalOptions options = {.budget = &(LoopBudget){.limit = INFINITY},
                           .observer = &observer,
                           .wide = comparison->differs_wide};
    const bool *common[2] = {0};
    if (options.wide)
        common_values_find(&scratch, (Model *[]){reference->model, model}, feeds, common, &error);
    options.stays_narrow = common[0];
    if (evaluate_on_feeds(&scratch, reference->model, feeds, &options, &outputs, &error) ==
        STATUS_OK) {
        observer.computed = hold_against;
        options.stays_narrow = common[1];
        evaluate_on_feeds(&scratch, model, feeds, &options, &outputs, &error);
    }
    if (!comparison->first.tensor)
        comparison->first = comparison->outputs.items[0];
    arena_free(&scratch);
    arena_free(&copies);
}

// ---- Reports

void comparison_add_text(Text *text, const Comparison *comparison) {
    if (comparison->first.tensor) {
        text_format(text, "  first tensor that differs: '%s'", comparison->first.tensor);
        if (comparison->node)
            text_format(text, ", from node '%s' (%s)", comparison->node, comparison->op);
        text_format(text, "\n    %s\n", comparison->first.how);
    }
    for (int i = 0; i < comparison->outputs.count; i++)
        text_format(text, "  output '%s': %s\n", comparison->outputs.items[i].tensor,
                    comparison->outputs.items[i].how);
}

static void add_difference_json(Json *json, const char *key, Difference difference) {
    json_object(json, key);
    json_string(json, "tensor", difference.tensor);
    json_string(json, "detail", difference.how);
    json_end_object(json);
}

void comparison_add_json(Json *json, const Comparison *comparison) {
    json_array(json, "outputs");
    for (int i = 0; i < comparison->outputs.count; i++)
        add_difference_json(json, NULL, comparison->outputs.items[i]);
    json_end_array(json);
    if (comparison->first.tensor)
        add_difference_json(json, "first", comparison->first);
    else
        json_null(json, "first");
}

RewriteStatus comparison_report(Task *task, const Comparison *comparison, const char *place,
                                const char *message) {
    Text detail = {.arena = task->arena};
    comparison_add_text(&detail, comparison);
    report_message(&task->diagnostics,
                   (Diagnostic){.is_error = true, place, message, .detail = text_string(&detail)});
    return REWRITE_DIFFERS;
}
