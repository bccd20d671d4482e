// rewrite --run MODEL: rewrites and executes the model, and reports its outputs and its costs.
#include "command/modes/modes.h"

#include "api/operations/run.h"
#include "command/tables.h"

static void add_text(Text *text, const ModelRun *run, bool colour) {
    enum { SHOWN_ELEMENTS = 6 };
    const Execution *main = &run->main;
    const Graph *graph = main->model->graph;
    if (run->task->options.dump) {
        text_add_run_program(text, &main->report);
        text_add(text, "\n");
    }
    text_add_fired(text, &main->pipeline.journal, colour);
    text_add(text, "\n");
    text_add_database(text, run->task, &main->pipeline.selection.all);
    for (int i = 0; i < graph->results->input_count && run_has_outputs(run); i++) {
        text_format(text, "%s = ", graph->ports[i].name);
        text_add_tensor(text, main->outputs[i], SHOWN_ELEMENTS);
        text_add(text, "\n");
    }
    if (run->target) {
        text_add(text, run_has_outputs(run) ? "\n" : "");
        text_add_run_summary(text, &main->report);
    }
    if (run->saved.arena)
        text_format(text, "the trained model is written to %s%s%s\n", run->task->options.output,
                    run->saved.data_path ? " and " : "",
                    run->saved.data_path ? run->saved.data_path : "");
}

RewriteStatus mode_run(Session *session) {
    ModelRun run;
    RewriteStatus status = run_model(&session->task, session_operand(session, 0), &run);
    if (status == REWRITE_OK || status == REWRITE_OVERFLOWS) {
        Text text = session_text(session);
        if (session->task.options.format == FORMAT_JSON)
            run_add_json(&text, &run);
        else
            add_text(&text, &run, session->colour);
        session_print(session, stdout, &text);
    }
    if (status == REWRITE_OVERFLOWS)
        run_report_overflow(&run);
    run_close(&run);
    return status;
}
