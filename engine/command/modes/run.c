// rewrite --run MODEL: fixes the model's sizes to its inputs', rewrites it and executes it.
#include "command/modes/modes.h"

#include <inttypes.h>

#include "backend/run.h"
#include "command/execution/feeds.h"
#include "command/execution/steps.h"
#include "command/pipeline.h"
#include "command/reports/summary.h"
#include "command/rules/database.h"
#include "command/rules/gate.h"
#include "eval/eval.h"

static const char REFERENCE[] = "reference", DEFAULT_TARGET[] = "gc200";

// One model on its way to being executed.
typedef struct Execution {
    Pipeline pipeline;
    Model *model;
    const Tensor **outputs;
    RunReport report; // Only for a chip.
} Execution;

typedef struct Job {
    Session *session;
    const char *path;
    const Target *target; // NULL for the evaluator.
    FeedVec feeds;
    LoadOptions loading;
    Execution main, baseline;
    int nodes_before, nodes_after;
    int64_t run;
} Job;

// ---- Inputs

// Feeds fail for a type that only passes through, and then the node that cannot run says more.
static void blame_node(const Graph *graph, Error *error) {
    const Value *input = NULL;
    for (int i = 0; i < graph->inputs.count && !input; i++)
        if (!dtype_in(graph->inputs.items[i]->type.dtype, DTYPES_ALL))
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

static Status gather_feeds(Job *job, Error *error) {
    Arena *arena = job->session->arena;
    const Graph *graph = job->main.model->graph;
    const char *folder = job->session->options.inputs;
    TRY(folder ? feeds_read(arena, job->session->files, folder, graph, &job->feeds, error)
               : feeds_draw(arena, graph, NULL, 0, &job->feeds, error));
    const Tensor **inputs;
    TRY(feeds_bind(arena, &job->feeds, graph, &inputs, error));
    for (int i = 0; i < job->feeds.count; i++) // The names must outlive this model.
        job->feeds.items[i].name = arena_format(arena, "%s", job->feeds.items[i].name);
    return STATUS_OK;
}

// Adds the shapes of the feeds that say more than their inputs' types; false if there are none.
static bool add_fed_shapes(Job *job) {
    Session *session = job->session;
    const Graph *graph = job->main.model->graph;
    Table open = {.arena = session->arena};
    for (int i = 0; i < graph->inputs.count; i++)
        if (!type_static_shape(graph->inputs.items[i]->type, NULL))
            *map_slot(&open, graph->inputs.items[i]->name) = graph->inputs.items[i];
    InputShapeVec shapes = {0};
    for (int i = 0; i < job->loading.shape_count; i++)
        PUSH(session->arena, shapes, job->loading.shapes[i]);
    for (int i = 0; i < job->feeds.count; i++) {
        const Feed *feed = &job->feeds.items[i];
        const Value *input = map_get(&open, feed->name);
        if (!input || feed->tensor->sequence)
            continue;
        PUSH(session->arena, shapes,
             (InputShape){feed->name, feed->tensor->rank, feed->tensor->dims});
        if (!session->options.inputs)
            report_warning(
                &session->diagnostics, job->path,
                "input '%s' is %s and is run as %s; --shape or --inputs sets its sizes", feed->name,
                type_string(session->arena, input->type),
                type_string(session->arena, type_of_tensor(session->arena, feed->tensor)));
    }
    bool added = shapes.count > job->loading.shape_count;
    job->loading.shapes = shapes.items;
    job->loading.shape_count = shapes.count;
    return added;
}

// Only the model says which tensor is which input's, so one with open sizes is loaded twice.
static Exit load_with_inputs(Job *job) {
    Execution *main = &job->main;
    job->loading = pipeline_load_options(job->session, true);
    PROCEED(pipeline_read(job->session, job->path, job->loading, &main->model));
    Error error;
    if (gather_feeds(job, &error) != STATUS_OK) {
        blame_node(main->model->graph, &error);
        return session_refuse(job->session, job->path, &error);
    }
    if (!add_fed_shapes(job))
        return EXIT_OK;
    onnx_close(main->model);
    return pipeline_read(job->session, job->path, job->loading, &main->model);
}

// ---- Executing

static Status execute(Job *job, Arena *arena, Execution *execution, bool estimate, int step,
                      Error *error) {
    const Graph *graph = execution->model->graph;
    const Tensor **inputs;
    TRY(feeds_bind(arena, &job->feeds, graph, &inputs, error));
    execution->outputs = NEW_ARRAY(arena, const Tensor *, graph->results->input_count);
    Builder builder = builder_for(execution->model, arena, error);
    session_progress(job->session, "running on %s", job->target ? job->target->name : REFERENCE);
    LoopBudget budget = {.limit = job->session->options.loop_limit};
    if (!job->target)
        return eval_graph(&builder, graph, inputs, execution->outputs,
                          &(EvalOptions){.step = step, .budget = &budget});
    RunOptions options = {
        .target = job->target, .estimate = estimate, .step = step, .loop_limit = budget.limit};
    const char *partials = job->session->options.partials;
    options.half_partials = partials && string_equal(partials, "float16");
    Status status =
        run_graph(&builder, graph, inputs, &options, execution->outputs, &execution->report);
    const Node *culprit = status == STATUS_OK ? NULL : execution->report.culprit;
    const char *original = culprit ? onnx_replaced_label(arena, culprit) : NULL;
    return original ? fail_within(error, status, "%s, once rewritten", original) : status;
}

static bool has_outputs(const Job *job) {
    return !job->target || job->main.report.executed;
}

static Status execute_step(Job *job, Arena *arena, CarryVec carries, int step, Error *error) {
    Session *session = job->session;
    Execution *main = &job->main;
    TRY(execute(job, arena, main, session->options.estimate, step - 1, error));
    if (session->options.steps && has_outputs(job)) {
        Text line = {.arena = arena};
        text_add_step(&line, main->model->graph, carries, step, main->outputs);
        session_print(session, session->options.format == FORMAT_TEXT ? stdout : stderr, &line);
    }
    return STATUS_OK;
}

// Only the last step, and what was carried to it, stays in memory.
static Status execute_steps(Job *job, Error *error) {
    Session *session = job->session;
    int last = session->options.steps ? session->options.steps : 1;
    CarryVec carries = {0};
    Status status = steps_find_carries(session->arena, &session->options, job->main.model->graph,
                                       &carries, error);
    FeedVec first_feeds = job->feeds; // Carrying drops some, and the baseline needs them all.
    job->feeds.items = COPY_ARRAY(session->arena, Feed, first_feeds.items, first_feeds.count);
    Arena previous = {0};
    for (int step = 1; step < last && status == STATUS_OK; step++) {
        Arena scratch = {0}, carried = {0};
        status = execute_step(job, &scratch, carries, step, error);
        if (status == STATUS_OK && !has_outputs(job) && step == 1)
            last = 1; // There is nothing to carry, so the run below only makes the report.
        else if (status == STATUS_OK && !has_outputs(job))
            status =
                fail(error, STATUS_UNSUPPORTED, "step %d is too large for this computer", step);
        else if (status == STATUS_OK)
            status = steps_carry(step + 1 == last ? session->arena : &carried, carries,
                                 job->main.outputs, &job->feeds, error);
        arena_free(&scratch);
        arena_free(&previous);
        previous = carried;
    }
    arena_free(&previous);
    if (status == STATUS_OK)
        status = execute_step(job, session->arena, carries, last, error);
    job->feeds = first_feeds;
    return status;
}

// The same model with only the mandatory rules. Returns whether it could be lowered.
static bool estimate_baseline(Job *job) {
    Session *session = job->session;
    Execution *baseline = &job->baseline;
    baseline->pipeline = pipeline_repeat(&job->main.pipeline, session->arena);
    baseline->pipeline.selection =
        selection_make(session->arena, &(Options){.mode = MODE_RUN, .level = LEVEL_MINIMAL},
                       &job->main.pipeline.selection.all);
    if (pipeline_load(&baseline->pipeline, job->path, job->loading, &baseline->model) != EXIT_OK ||
        pipeline_rewrite(&baseline->pipeline, job->path, baseline->model) != EXIT_OK)
        return false;
    Error error;
    if (execute(job, session->arena, baseline, true, 0, &error) == STATUS_OK)
        return true;
    report_warning(&session->diagnostics, job->path, "the report has no baseline: %s",
                   error.message);
    return false;
}

static Exit write_files(Job *job) {
    Session *session = job->session;
    const Options *options = &session->options;
    Error error;
    if (options->outputs && has_outputs(job) &&
        feeds_write_outputs(session->files, options->outputs, job->main.model->graph,
                            job->main.outputs, &error) != STATUS_OK)
        return session_refuse(session, PROGRAM_NAME, &error);
    if (!options->report)
        return EXIT_OK;
    Text page = session_text(session);
    text_add_run_page(&page, job->path, &job->main.report,
                      estimate_baseline(job) ? &job->baseline.report : NULL);
    if (file_write(session->files, options->report, page.data, page.length, &error) != STATUS_OK)
        return session_refuse(session, PROGRAM_NAME, &error);
    return EXIT_OK;
}

// ---- Reports

static void add_costs_json(Text *text, const RunReport *report) {
    const struct {
        const char *name;
        int64_t value;
    } costs[] = {
        {"cycles", report->cycles},
        {"compute_cycles", report->compute_cycles},
        {"exchange_cycles", report->exchange_cycles},
        {"sync_cycles", report->sync_cycles},
        {"peak_tile_bytes", report->peak_tile_bytes},
        {"peak_tile", report->peak_tile},
        {"total_bytes", report->total_bytes},
        {"copies", report->copies},
        {"rearrangements", report->rearrangements},
        {"steps", report->steps},
    };
    for (int i = 0; i < COUNT_OF(costs); i++) {
        if (report->target)
            text_format(text, ", \"%s\": %" PRId64, costs[i].name, costs[i].value);
        else
            text_format(text, ", \"%s\": null", costs[i].name);
    }
    text_format(text, ", \"fits\": %s", !report->target || report->fits ? "true" : "false");
}

static void add_json(Text *text, const Job *job) {
    text_format(text, "{\"target\": \"%s\"", job->target ? job->target->name : REFERENCE);
    add_costs_json(text, &job->main.report);
    text_add(text, ", \"run\": ");
    summary_add_run_json(text, job->run);
    text_add(text, ", \"database\": ");
    database_add_json(text, job->session, &job->main.pipeline.selection.all);
    text_format(text, ", \"nodes_before\": %d, \"nodes_after\": %d, \"fired\": ", job->nodes_before,
                job->nodes_after);
    summary_add_fired_json(text, &job->main.pipeline.journal);
    if (job->session->options.dump) {
        Text program = {.arena = text->arena};
        text_add_run_program(&program, &job->main.report);
        text_add(text, ", \"program\": ");
        text_add_json(text, text_string(&program));
    }
    text_add(text, "}\n");
}

static void add_text(Text *text, const Job *job) {
    enum { SHOWN_ELEMENTS = 6 };
    const Session *session = job->session;
    const Graph *graph = job->main.model->graph;
    if (session->options.dump) {
        text_add_run_program(text, &job->main.report);
        text_add(text, "\n");
    }
    summary_add_fired_text(text, &job->main.pipeline.journal, session->colour);
    text_add(text, "\n");
    database_add_text(text, session, &job->main.pipeline.selection.all);
    for (int i = 0; i < graph->results->input_count && has_outputs(job); i++) {
        text_format(text, "%s = ", graph->ports[i].name);
        text_add_tensor(text, job->main.outputs[i], SHOWN_ELEMENTS);
        text_add(text, "\n");
    }
    if (job->target) {
        text_add(text, has_outputs(job) ? "\n" : "");
        text_add_run_summary(text, &job->main.report);
    }
}

static void report_overflow(Job *job) {
    Text text = session_text(job->session);
    text_add_run_overflow(&text, &job->main.report);
    report_error(&job->session->diagnostics, job->path, "%.*s", (int)text.length - 1, text.data);
    if (!has_outputs(job) && !job->session->options.estimate)
        report_warning(&job->session->diagnostics, job->path,
                       "it is too large for this computer as well, so there are no outputs");
}

// ---- The whole

static void record(Job *job, const char *outcome) {
    job->run =
        database_record_run(job->session, (RunRecord){.model = job->path,
                                                      .status = outcome,
                                                      .nodes_before = job->nodes_before,
                                                      .nodes_after = job->nodes_after,
                                                      .journal = &job->main.pipeline.journal});
}

static Exit run_and_report(Job *job) {
    Session *session = job->session;
    Execution *main = &job->main;
    PROCEED(load_with_inputs(job));
    job->nodes_before = onnx_count_nodes(main->model);
    PROCEED(pipeline_differentiate(&main->pipeline, job->path, main->model));
    PROCEED(gate_admit(session, &main->pipeline.selection.all));
    Exit status = pipeline_rewrite(&main->pipeline, job->path, main->model);
    job->nodes_after = onnx_count_nodes(main->model);
    if (status == EXIT_FINDING)
        record(job, "loops");
    PROCEED(status);

    Error error;
    if (execute_steps(job, &error) != STATUS_OK)
        return session_refuse(session, job->path, &error);
    PROCEED(write_files(job));
    bool fits = !job->target || main->report.fits;
    record(job, fits ? "ok" : "overflows");
    Text text = session_text(session);
    (session->options.format == FORMAT_JSON ? add_json : add_text)(&text, job);
    session_print(session, stdout, &text);
    if (!fits)
        report_overflow(job);
    return fits ? EXIT_OK : EXIT_FINDING;
}

Exit mode_run(Session *session) {
    const Options *options = &session->options;
    Job job = {.session = session,
               .path = options->operands.items[0],
               .target = target_named(options->target ? options->target : DEFAULT_TARGET)};
    if (!job.target && (options->estimate || options->report || options->dump)) {
        report_error(&session->diagnostics, PROGRAM_NAME, "%s needs a chip as --target",
                     options->estimate ? "--estimate"
                     : options->report ? "--report"
                                       : "--dump");
        return EXIT_BAD_INPUT;
    }
    PROCEED(pipeline_start(session, &job.main.pipeline));
    if (!job.target) // The evaluator shares no storage.
        job.main.pipeline.selection.inplace.count = 0;
    Exit status = run_and_report(&job);
    onnx_close(job.main.model);
    onnx_close(job.baseline.model);
    return status;
}
