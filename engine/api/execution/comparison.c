// Only outputs decide whether models differ: a rewrite may give an inner tensor's name to another.
#include "api/execution/comparison.h"

#include <math.h>

#include "api/execution/tolerance.h"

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

static void compare_outputs(Task *task, const Reference *reference, const Tensor *const *wanted,
                            const Graph *b, const Tensor *const *got, Comparison *comparison) {
    const Graph *a = reference->model->graph;
    int a_count = a->results->input_count, b_count = b->results->input_count;
    const int *places = pair_outputs(task->arena, a, b);
    bool *paired = NEW_ARRAY(task->arena, bool, a_count + b_count);
    for (int i = 0; i < a_count; i++) {
        paired[places[i]] = true;
        note_output(task, comparison, a->ports[i].name,
                    places[i] >= b_count
                        ? "only the first model has it"
                        : tensors_differ(task->arena, wanted[i], got[places[i]],
                                         tolerance_of(task, reference, a->results->inputs[i])));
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
        const Tensor **outputs;
        LoopBudget budget = {.limit = task->options.loop_limit};
        status = evaluate_on_feeds(&scratch, model, &trial->feeds,
                                   &(EvalOptions){.budget = &budget}, &outputs, error);
        comparison->endless = status != STATUS_OK && loop_budget_is_spent(&budget);
        if (status == STATUS_OK)
            compare_outputs(task, reference, trial->outputs, model->graph, outputs, comparison);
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
    EvalOptions options = {.budget = &(LoopBudget){.limit = INFINITY}, .observer = &observer};
    if (evaluate_on_feeds(&scratch, reference->model, feeds, &options, &outputs, &error) ==
        STATUS_OK) {
        observer.computed = hold_against;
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
