// rewrite MODEL -o OUT: writes the rewritten model, and reports what was done.
#include "command/modes/modes.h"

#include <inttypes.h>

#include "api/operations/deliver.h"
#include "command/tables.h"

typedef struct RewriteJob {
    Session *session;
    Applied applied;
    SavedModel saved;
    Text graph; // Without -o.
} RewriteJob;

static RewriteStatus write_and_record(RewriteJob *job) {
    Task *task = &job->session->task;
    Applied *applied = &job->applied;
    const char *output = task->options.output;
    if (output)
        return deliver_model(applied, output, &job->saved);
    Error error;
    if (onnx_print(applied->model, &applied->saving, &job->graph, &error) != STATUS_OK)
        return task_fail(task, REWRITE_CANNOT_WRITE, applied->pipeline.source.name, &error);
    apply_record(applied);
    return REWRITE_OK;
}

static void report_json(RewriteJob *job) {
    Text text = session_text(job->session);
    Json *json = json_report(&text);
    apply_add_json(json, &job->applied);
    if (job->session->task.options.output)
        deliver_add_json(json, &job->saved);
    else
        json_bytes(json, "graph", text_string(&job->graph), job->graph.length);
    json_end_report(json);
    session_print(job->session, stdout, &text);
}

// Without -o, standard output holds the graph and nothing else.
static void report_text(RewriteJob *job) {
    Session *session = job->session;
    const Task *task = &session->task;
    const Applied *applied = &job->applied;
    const char *output = task->options.output;
    bool colour = output ? session->colour : session->error_colour;
    Text text = session_text(session);
    if (output) {
        text_add_census(&text, &applied->census, colour);
        text_add(&text, "\n");
    } else {
        session_print_model(session, &job->graph);
    }
    text_add_fired(&text, &applied->pipeline.journal, colour);
    text_add(&text, "\n");
    text_add_database(&text, task, &applied->pipeline.selection.all);
    text_format(&text, "%d -> %d nodes", applied->census.before, applied->census.after);
    if (!task->options.opset && applied->model->opset != onnx_file_opset(applied->model))
        text_format(&text, ", opset %d -> %d", onnx_file_opset(applied->model),
                    applied->model->opset);
    if (output)
        text_format(&text, ", %s -> %s, written to %s",
                    size_string(text.arena, applied->bytes_before),
                    size_string(text.arena, job->saved.bytes), output);
    if (job->saved.data_path)
        text_format(&text, " and %s", job->saved.data_path);
    if (task->options.verify)
        text_format(&text, "; the outputs agree with the original's%s",
                    applied->widened ? " " WIDENED_TEXT : "");
    if (applied->run)
        text_format(&text, "; run %" PRId64 " in %s", applied->run, task->database);
    text_add(&text, "\n");
    if (applied->proof.verdict) {
        text_format(&text, "proved: the result and the original are equal %s,\n",
                    proof_arithmetic(&applied->proof));
        proof_add_text(&text, &applied->proof);
    }
    session_print(session, output ? stdout : stderr, &text);
}

RewriteStatus mode_rewrite(Session *session) {
    Task *task = &session->task;
    RewriteJob job = {session, .saved.arena = task->arena, .graph = session_text(session)};
    RewriteStatus status = apply_rules(task, session_operand(session, 0), &job.applied);
    if (status == REWRITE_OK)
        status = write_and_record(&job);
    if (status == REWRITE_OK)
        (task->options.format == FORMAT_JSON ? report_json : report_text)(&job);
    if (status_is_finding(status) && job.applied.proof.verdict)
        session->proof = COPY_ARRAY(task->arena, ModelProof, &job.applied.proof, 1);
    session->unaccepted = job.applied.pipeline.unaccepted;
    onnx_close(job.applied.model);
    return status;
}
