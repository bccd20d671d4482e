// rewrite --diff A B: runs two models on the same inputs and reports where they differ.
#include "command/modes/modes.h"

#include "api/operations/diff.h"

RewriteStatus mode_diff(Session *session) {
    const Options *options = &session->task.options;
    RewriteSource models[] = {session_operand(session, 0), session_operand(session, 1)};
    Diff diff;
    RewriteStatus status = diff_models(&session->task, models, &diff);
    if (status != REWRITE_OK && status != REWRITE_DIFFERS)
        return status;

    Text text = session_text(session);
    const char *a = models[0].name, *b = models[1].name;
    if (options->format == FORMAT_JSON) {
        diff_add_json(&text, &diff);
    } else if (status == REWRITE_DIFFERS) {
        text_format(&text, "%s and %s differ:\n", a, b);
        comparison_add_text(&text, &diff.comparison);
    } else if (options->inputs) {
        text_format(&text, "%s and %s agree on the inputs in %s.\n", a, b, options->inputs);
    } else {
        text_format(&text, "%s and %s agree on %d set%s of random inputs.\n", a, b, diff.trials,
                    diff.trials == 1 ? "" : "s");
    }
    session_print(session, stdout, &text);
    return status;
}
