#include "api/operations/run.h"

#include "api/execution/remedy.h"
#include "api/rules/gate.h"
#include "api/summary.h"

static const char DEFAULT_TARGET[] = "gc200";

static Status write_files(ModelRun *run, Error *error) {
    const Task *task = run->task;
    const Options *options = &task->options;
    // An earlier run's outputs must not pass for those of one that has none.
    if (options->outputs && (run_has_outputs(run) || folder_exists(options->outputs)))
        TRY(feeds_write_outputs(task->files, options->outputs, run->main.model->graph,
                                run_has_outputs(run) ? run->main.outputs : NULL, error));
    if (!options->report)
        return STATUS_OK;
    Text page = {.arena = task->arena};
    text_add_run_page(&page, run->source.name, &run->main.report,
                      run_estimate_baseline(run) ? &run->baseline.report : NULL,
                      run_measure_gains(run));
    return file_write(task->files, options->report, page.data, page.length, error);
}

// What would keep the trained model from being saved is found before the training.
static RewriteStatus prepare_saving(ModelRun *run) {
    Task *task = run->task;
    const char *path = task->options.output;
    Output output;
    Error error;
    if (!file_is_stream(path)) {
        if (output_open(task->arena, task->files, path, INPUT_MODEL, &output, &error) != STATUS_OK)
            return task_fail(task, REWRITE_CANNOT_WRITE, PROGRAM_NAME, &error);
        output_close(&output);
    }
    return run_load_given(run);
}

RewriteStatus run_make_trained(ModelRun *run, SaveOptions *saving) {
    PROCEED(run_load_given(run));
    *saving = (SaveOptions){.verbatim = true, .files = run->task->files};
    Error error;
    return run_take_weights(run, &error) == STATUS_OK
               ? REWRITE_OK
               : task_fail(run->task, REWRITE_CANNOT_RUN, run->source.name, &error);
}

static RewriteStatus save_trained(ModelRun *run) {
    Task *task = run->task;
    SaveOptions saving;
    PROCEED(run_make_trained(run, &saving));
    run->saved.arena = task->arena;
    Error error;
    return onnx_save(run->given, task->options.output, &saving, &run->saved, &error) == STATUS_OK
               ? REWRITE_OK
               : task_fail(task, REWRITE_CANNOT_WRITE, PROGRAM_NAME, &error);
}

static void record(ModelRun *run, const char *outcome, bool simulated) {
    run->id = pipeline_record(&run->main.pipeline,
                              (RunRecord){.status = outcome,
                                          .nodes_before = run->nodes_before,
                                          .nodes_after = run->nodes_after,
                                          .simulated = simulated,
                                          .cycles = run->main.report.cycles,
                                          .peak_tile_bytes = run->main.report.peak_tile_bytes});
}

RewriteStatus run_model(Task *task, RewriteSource source, ModelRun *run) {
    const char *target = task->options.target ? task->options.target : DEFAULT_TARGET;
    *run = (ModelRun){task, source, .target = target_named(target)};
    Execution *main = &run->main;
    PROCEED(pipeline_start(task, source, &main->pipeline));
    if (!run->target) // The evaluator shares no storage.
        main->pipeline.selection.inplace.count = 0;
    PROCEED(run_load_with_inputs(run));
    run->nodes_before = onnx_count_nodes(main->model);
    PROCEED(gate_admit(task, &main->pipeline.selection.all));
    PROCEED(pipeline_differentiate(&main->pipeline, main->model));
    RewriteStatus status = pipeline_rewrite(&main->pipeline, main->model);
    run->nodes_after = onnx_count_nodes(main->model);
    if (status == REWRITE_LOOPS)
        record(run, "loops", false);
    PROCEED(status);

    Error error;
    if (steps_find_carries(task->arena, &task->options, main->model->graph, &run->carries,
                           &error) != STATUS_OK)
        return task_fail(task, REWRITE_CANNOT_RUN, source.name, &error);
    if (task->options.output)
        PROCEED(prepare_saving(run));
    if (run_execute_steps(run, &error) != STATUS_OK)
        return task_fail(task, REWRITE_CANNOT_RUN, source.name, &error);
    if (task->options.output && run_has_outputs(run))
        PROCEED(save_trained(run));
    if (write_files(run, &error) != STATUS_OK)
        return task_fail(task, REWRITE_CANNOT_WRITE, PROGRAM_NAME, &error);
    bool fits = !run->target || main->report.fits;
    if (!fits)
        run_find_remedy(run);
    record(run, fits ? "ok" : "overflows", run->target != NULL);
    return fits ? REWRITE_OK : REWRITE_OVERFLOWS;
}

void run_close(ModelRun *run) {
    onnx_close(run->main.model);
    onnx_close(run->baseline.model);
    onnx_close(run->given);
    arena_free(&run->step);
    arena_free(&run->carried);
}

void run_report_overflow(const ModelRun *run) {
    Task *task = run->task;
    Text text = {.arena = task->arena};
    text_add_run_overflow(&text, &run->main.report);
    text_add(&text, run->advice ? run->advice : "");
    report_error(&task->diagnostics, run->source.name, "%.*s", (int)text.length - 1, text.data);
    if (!run_has_outputs(run) && !task->options.estimate)
        report_warning(&task->diagnostics, run->source.name,
                       "it is too large for this computer as well, so there are no outputs");
}

static void add_costs_json(Json *json, const RunReport *report) {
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
        {"peak_chip", report->peak_chip},
        {"pipeline_cycles", report->pipeline_cycles},
        {"pipeline_tile_bytes", report->pipeline_tile_bytes},
        {"total_bytes", report->total_bytes},
        {"copies", report->copies},
        {"rearrangements", report->rearrangements},
        {"steps", report->steps},
    };
    for (int i = 0; i < COUNT_OF(costs); i++) {
        if (report->target)
            json_int(json, costs[i].name, costs[i].value);
        else
            json_null(json, costs[i].name);
    }
    json_bool(json, "fits", !report->target || report->fits);
    json_array(json, "chips");
    for (int i = 0; i < report->chip_count; i++) {
        json_object(json, NULL);
        json_int(json, "cycles", report->chips[i].cycles);
        json_int(json, "peak_tile_bytes", report->chips[i].peak_tile_bytes);
        json_int(json, "pipeline_tile_bytes", report->chips[i].pipeline_tile_bytes);
        json_int(json, "total_bytes", report->chips[i].total_bytes);
        json_end_object(json);
    }
    json_end_array(json);
}

void run_add_json(Text *text, const ModelRun *run) {
    Json *json = json_report(text);
    json_string(json, "target", run_target_name(run));
    add_costs_json(json, &run->main.report);
    if (run->remedy)
        json_string(json, "remedy", run->remedy);
    summary_add_json(json, &run->main.pipeline, run->id, run->nodes_before, run->nodes_after);
    if (run->saved.arena)
        json_string(json, "data_file", run->saved.data_path);
    if (run->task->options.dump) {
        Text program = {.arena = text->arena};
        text_add_run_program(&program, &run->main.report);
        json_string(json, "program", text_string(&program));
    }
    json_end_report(json);
}
