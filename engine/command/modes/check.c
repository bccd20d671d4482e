// rewrite --check [PATH...]: verifies the rules of files, or those of the database.
#include "command/modes/modes.h"

#include "api/operations/check.h"

RewriteStatus mode_check(Session *session) {
    Task *task = &session->task;
    Options *options = &task->options;
    for (int i = 0; i < options->rule_paths.count; i++)
        PUSH(task->arena, options->operands, options->rule_paths.items[i]);
    options->rule_paths = options->operands;
    CheckReport report;
    RewriteStatus status = check_task(task, &report);
    if (status != REWRITE_OK && !report.count)
        return status;

    Text text = session_text(session);
    if (options->format == FORMAT_TEXT)
        check_add_text(&text, &report, options->required, session->colour);
    else
        (options->format == FORMAT_JSON ? check_add_json : check_add_junit)(&text, &report,
                                                                            options->required);
    session_print(session, stdout, &text);
    return status;
}
