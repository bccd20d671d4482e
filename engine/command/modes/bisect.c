// rewrite --bisect MODEL: finds the first firing after which the model's outputs change.
#include "command/modes/modes.h"

#include <inttypes.h>

#include "api/operations/bisect.h"

typedef struct Culprit {
    const Tally *tally;
    Participant at;
} Culprit;

static Culprit find_culprit(const Bisection *bisection) {
    const Journal *journal = &bisection->pipeline.journal;
    const Firing *firing = &journal->firings.items[bisection->bad - 1];
    return (Culprit){&journal->tallies.items[firing->tally],
                     firing->participant_count
                         ? journal->participants.items[firing->first_participant]
                         : (Participant){"", "", false}};
}

static void add_json(Text *text, const Bisection *bisection) {
    Json *json = json_report(text);
    json_bool(json, "same", !bisection->bad);
    json_int(json, "firings", bisection->pipeline.journal.steps);
    json_bool(json, "widened", bisection->widened);
    if (bisection->bad) {
        Culprit culprit = find_culprit(bisection);
        json_int(json, "step", bisection->bad);
        json_string(json, "rule", culprit.tally->name);
        json_string(json, "node", culprit.at.node);
        json_string(json, "op", culprit.at.op);
        if (bisection->failure)
            json_string(json, "failure", bisection->failure);
        comparison_add_json(json, &bisection->comparison);
    }
    json_end_report(json);
}

static void add_text(Text *text, const Bisection *bisection) {
    int64_t steps = bisection->pipeline.journal.steps;
    if (!bisection->bad) {
        if (steps)
            text_format(text, "The outputs are the same after all %" PRId64 " firings%s.\n", steps,
                        bisection->widened ? ", " WIDENED_TEXT : "");
        else
            text_add(text, "No rule fires, so the outputs are the same.\n");
        return;
    }
    Culprit culprit = find_culprit(bisection);
    text_format(text, "The outputs change at firing %" PRId64 " of %" PRId64 ": %s", bisection->bad,
                steps, culprit.tally->name);
    if (culprit.tally->rule)
        text_format(text, " (%s:%d)", culprit.tally->rule->file, culprit.tally->rule->line);
    text_format(text, " at node '%s' (%s)\n", culprit.at.node, culprit.at.op);
    if (bisection->failure)
        text_format(text, "  the model can no longer be run: %s\n", bisection->failure);
    comparison_add_text(text, &bisection->comparison);
}

RewriteStatus mode_bisect(Session *session) {
    Bisection bisection;
    RewriteStatus status = bisect_model(&session->task, session_operand(session, 0), &bisection);
    if (status == REWRITE_OK || status == REWRITE_DIFFERS) {
        Text text = session_text(session);
        (session->task.options.format == FORMAT_JSON ? add_json : add_text)(&text, &bisection);
        session_print(session, stdout, &text);
    }
    onnx_close(bisection.original);
    onnx_close(bisection.rewritten);
    return status;
}
