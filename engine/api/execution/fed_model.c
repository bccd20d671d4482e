// Loading a model for the inputs that it is to be run on.
#include "api/execution/execute.h"

// Feeds fail for a type that only passes through, and then the node that cannot run says more.
static void blame_node(const Graph *graph, Error *error) {
    const Value *input = NULL;
    for (int i = 0; i < graph->inputs.count && !input; i++)
        if (dtype_bits(graph->inputs.items[i]->type.dtype) == 0)
            input = graph->inputs.items[i];
    if (!input)
        return;
    const Node *node = graph->first;
    while (node && !node->opaque)
        node = node->next;
    if (!node && input->uses && !node_is_results(input->uses->node))
        node = input->uses->node;
    if (node)
        fail(error, STATUS_UNSUPPORTED,
             "node '%s' (%s) cannot run, and the type of input '%s' only passes through",
             node_label(node), node_op_name(node), input->name);
}

static Status gather_feeds(ModelRun *run, Error *error) {
    Arena *arena = run->task->arena;
    const Graph *graph = run->main.model->graph;
    const Options *options = &run->task->options;
    TRY(options_give_inputs(options)       ? feeds_read(run->task, graph, &run->feeds, error)
        : options->estimate && run->target ? feeds_outline(arena, graph, &run->feeds, error)
                                           : feeds_draw(arena, graph, NULL, 0, &run->feeds, error));
    if (run->feeds.count == 0 && options->inputs && !options->tensors)
        TRY(data_sets_find(run->task, graph, &run->sets, error));
    if (run->sets.count)
        TRY(data_set_read(arena, run->sets.items, &run->feeds, error));
    const Tensor **inputs;
    TRY(feeds_bind(arena, &run->feeds, graph, &inputs, error));
    for (int i = 0; i < run->feeds.count; i++) // The names must outlive this model.
        run->feeds.items[i].name = arena_format(arena, "%s", run->feeds.items[i].name);
    return STATUS_OK;
}

// Adds the shapes of the feeds that say more than their inputs' types; false if there are none.
static bool add_fed_shapes(ModelRun *run) {
    Task *task = run->task;
    const Graph *graph = run->main.model->graph;
    Table open = {.arena = task->arena};
    for (int i = 0; i < graph->inputs.count; i++)
        if (!type_static_shape(graph->inputs.items[i]->type, NULL))
            *map_slot(&open, graph->inputs.items[i]->name) = graph->inputs.items[i];
    InputShapeVec shapes = {0};
    for (int i = 0; i < run->loading.shape_count; i++)
        PUSH(task->arena, shapes, run->loading.shapes[i]);
    for (int i = 0; i < run->feeds.count; i++) {
        const Feed *feed = &run->feeds.items[i];
        const Value *input = map_get(&open, feed->name);
        if (!input || feed->tensor->sequence)
            continue;
        PUSH(task->arena, shapes,
             (InputShape){feed->name, feed->tensor->rank,
                          data_sets_common_sizes(task->arena, run->sets, feed), NULL});
        if (!options_give_inputs(&task->options))
            report_warning(&task->diagnostics, run->source.name,
                           "input '%s' is %s and is run as %s; --shape or --inputs sets its sizes",
                           feed->name, type_string(task->arena, input->type),
                           type_string(task->arena, type_of_tensor(task->arena, feed->tensor)));
    }
    bool added = shapes.count > run->loading.shape_count;
    run->loading.shapes = shapes.items;
    run->loading.shape_count = shapes.count;
    return added;
}

// Only the model says which tensor is which input's, so one with open sizes is loaded twice.
RewriteStatus run_load_with_inputs(ModelRun *run) {
    Execution *main = &run->main;
    run->loading = pipeline_load_options(run->task, true);
    PROCEED(pipeline_read(run->task, run->source, run->loading, &main->model));
    Error error;
    if (gather_feeds(run, &error) != STATUS_OK) {
        blame_node(main->model->graph, &error);
        return task_fail(run->task, REWRITE_CANNOT_RUN, run->source.name, &error);
    }
    if (!add_fed_shapes(run))
        return REWRITE_OK;
    onnx_close(main->model);
    return pipeline_read(run->task, run->source, run->loading, &main->model);
}
