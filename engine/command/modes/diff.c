// rewrite --diff A B: runs two models on the same inputs and reports where they differ.
#include "command/modes/modes.h"

#include "api/operations/diff.h"

// With the pieces after it, the verdict `unknown` begins a rule file.
static void add_verdict(Text *text, const ModelProof *proof, const char *a, const char *b) {
    if (proof->equivalence.proved)
        text_format(text, "proved: %s and %s are equal %s,\n", a, b, proof_arithmetic(proof));
    else if (proof->counterexample.found)
        text_format(text, "refuted: %s and %s differ\n", a, b);
    else
        text_format(text, "# unknown: %s and %s may or may not be equal.\n", a, b);
}

RewriteStatus mode_diff(Session *session) {
    const Options *options = &session->task.options;
    RewriteSource models[] = {session_operand(session, 0), session_operand(session, 1)};
    Diff diff;
    RewriteStatus status = diff_models(&session->task, models, &diff);
    if (status != REWRITE_OK && !status_is_finding(status))
        return status;

    Text text = session_text(session);
    const char *a = models[0].name, *b = models[1].name;
    const char *how = diff.comparison.widened ? ", " WIDENED_TEXT : "";
    if (options->format == FORMAT_JSON) {
        diff_add_json(&text, &diff);
    } else if (options->prove) {
        add_verdict(&text, &diff.proof, a, b);
        proof_add_text(&text, &diff.proof);
    } else if (status == REWRITE_DIFFERS) {
        text_format(&text, "%s and %s differ:\n", a, b);
        comparison_add_text(&text, &diff.comparison);
    } else if (options->inputs) {
        text_format(&text, "%s and %s agree on the inputs in %s%s.\n", a, b, options->inputs, how);
    } else {
        text_format(&text, "%s and %s agree on %d set%s of random inputs%s.\n", a, b, diff.trials,
                    diff.trials == 1 ? "" : "s", how);
    }
    session_print(session, stdout, &text);
    return status;
}
