// rewrite MODEL -o OUT: applies the rules, writes the model, records the run and reports it.
#include "command/modes/modes.h"

#include <inttypes.h>

#include "command/execution/verify.h"
#include "command/pipeline.h"
#include "command/reports/summary.h"
#include "command/rules/database.h"
#include "command/rules/gate.h"

typedef struct Job {
    Session *session;
    Pipeline pipeline;
    const char *path;
    Model *model;
    Census census;
    int64_t bytes_before;
    SavedModel saved;
    Text graph; // Without -o.
    int64_t run;
} Job;

static void warn_of_ending(Session *session, const char *output) {
    const char *ending = output ? strrchr(output, '.') : NULL;
    if (ending && !strchr(ending, '/') && strcasecmp(ending, ".onnx") != 0 &&
        strcasecmp(ending, ".onnxtxt") != 0 && strcasecmp(ending, ".dot") != 0)
        report_warning(&session->diagnostics, output,
                       "this is written as binary ONNX; text takes .onnxtxt, and Graphviz .dot");
}

static Exit write_model(Job *job) {
    Session *session = job->session;
    const char *output = session->options.output;
    SaveOptions saving = {.verbatim = !job->pipeline.selection.built_in, .files = session->files};
    if (session->options.verify)
        PROCEED(verify_rewritten(&job->pipeline, job->path, job->model, &saving));
    warn_of_ending(session, output);
    Error error;
    Status status = output ? onnx_save(job->model, output, &saving, &job->saved, &error)
                           : onnx_print(job->model, &saving, &job->graph, &error);
    return status == STATUS_OK ? EXIT_OK
                               : session_refuse(session, output ? PROGRAM_NAME : job->path, &error);
}

static void report_json(Job *job) {
    Text text = session_text(job->session);
    text_add(&text, "{\"run\": ");
    summary_add_run_json(&text, job->run);
    text_add(&text, ", \"database\": ");
    database_add_json(&text, job->session, &job->pipeline.selection.all);
    text_format(&text, ", \"nodes_before\": %d, \"nodes_after\": %d, \"bytes_before\": %" PRId64,
                job->census.before, job->census.after, job->bytes_before);
    if (job->session->options.output) {
        text_format(&text, ", \"bytes_after\": %" PRId64, job->saved.bytes);
        text_add(&text, ", \"data_file\": ");
        if (job->saved.data_path)
            text_add_json(&text, job->saved.data_path);
        else
            text_add(&text, "null");
    } else {
        text_add(&text, ", \"graph\": ");
        text_add_json_bytes(&text, text_string(&job->graph), job->graph.length);
    }
    text_add(&text, ", \"fired\": ");
    summary_add_fired_json(&text, &job->pipeline.journal);
    text_add(&text, ", \"ops\": ");
    census_add_json(&text, &job->census);
    text_add(&text, "}\n");
    session_print(job->session, stdout, &text);
}

// Without -o, standard output holds the graph and nothing else.
static void report_text(Job *job) {
    Session *session = job->session;
    const char *output = session->options.output;
    bool colour = output ? session->colour : session->diagnostics.colour;
    Text text = session_text(session);
    if (output) {
        census_add_text(&text, &job->census, colour);
        text_add(&text, "\n");
    } else {
        session_print_model(session, &job->graph);
    }
    summary_add_fired_text(&text, &job->pipeline.journal, colour);
    text_add(&text, "\n");
    database_add_text(&text, session, &job->pipeline.selection.all);
    text_format(&text, "%d -> %d nodes", job->census.before, job->census.after);
    if (output)
        text_format(&text, ", %s -> %s, written to %s", summary_size(text.arena, job->bytes_before),
                    summary_size(text.arena, job->saved.bytes), output);
    if (job->saved.data_path)
        text_format(&text, " and %s", job->saved.data_path);
    if (session->options.verify)
        text_add(&text, "; the outputs agree with the original's");
    if (job->run)
        text_format(&text, "; run %" PRId64 " in %s", job->run, session->database);
    text_add(&text, "\n");
    session_print(session, output ? stdout : stderr, &text);
}

static Exit rewrite_and_report(Job *job) {
    Session *session = job->session;
    PROCEED(pipeline_read(session, job->path, pipeline_load_options(session, false), &job->model));
    job->bytes_before = onnx_loaded_bytes(job->model);
    census_take(&job->census, job->model, false);
    PROCEED(pipeline_differentiate(&job->pipeline, job->path, job->model));
    PROCEED(gate_admit(session, &job->pipeline.selection.all));
    Exit status = pipeline_rewrite(&job->pipeline, job->path, job->model);
    const char *outcome = "loops";
    if (status == EXIT_OK) {
        status = write_model(job);
        outcome = status == EXIT_OK ? "ok" : "differs";
    }
    if (status == EXIT_BAD_INPUT)
        return status;

    census_take(&job->census, job->model, true);
    job->run = database_record_run(session, (RunRecord){.model = job->path,
                                                        .status = outcome,
                                                        .nodes_before = job->census.before,
                                                        .nodes_after = job->census.after,
                                                        .journal = &job->pipeline.journal});
    if (status == EXIT_OK)
        (session->options.format == FORMAT_JSON ? report_json : report_text)(job);
    return status;
}

Exit mode_rewrite(Session *session) {
    Job job = {.session = session,
               .path = session->options.operands.items[0],
               .census.by_op.arena = session->arena,
               .saved.arena = session->arena,
               .graph = session_text(session)};
    PROCEED(pipeline_start(session, &job.pipeline));
    Exit status = rewrite_and_report(&job);
    onnx_close(job.model);
    return status;
}
