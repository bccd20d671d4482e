// rewrite --bisect MODEL: finds the first firing after which the model's outputs change.
//
// Rewriting is deterministic, so the model after any firing can be had by starting again and
// stopping there. Nothing is written, so rules are applied whether or not they pass the check.
#include "command/modes/modes.h"

#include <inttypes.h>

#include "command/execution/comparison.h"
#include "command/pipeline.h"

// Two wrong firings can cancel, and halving would then miss the first. So up to this many firings
// of the user's rules, the likeliest culprits, are tried in order beforehand.
enum { MAX_SUSPECTS = 8 };

typedef struct Bisection {
    Session *session;
    Pipeline pipeline; // Its journal is that of the whole run.
    const char *path;
    Reference reference;
    int64_t good, bad;     // The outputs are right after the one step, and wrong after the other.
    Comparison comparison; // After `bad`.
    const char *failure;   // Why the model cannot be run after `bad`, if it cannot.
} Bisection;

// Moves `good` or `bad` to the step that the model is at.
static Exit judge(Bisection *bisection, Model *model, int64_t step) {
    Comparison comparison;
    Error error;
    Status status =
        comparison_run(bisection->session, &bisection->reference, model, &comparison, &error);
    if (status == STATUS_UNSUPPORTED && !comparison.endless)
        return session_refuse(bisection->session, bisection->path, &error);
    if (status == STATUS_OK && !comparison.outputs.count) {
        bisection->good = step;
        return EXIT_OK;
    }
    bisection->bad = step;
    bisection->comparison = comparison;
    bisection->failure =
        status == STATUS_OK ? NULL : arena_format(bisection->session->arena, "%s", error.message);
    return EXIT_OK;
}

static Exit load_and_rewrite(Pipeline *pipeline, const char *path, Model **model) {
    PROCEED(pipeline_load(pipeline, path, pipeline_load_options(pipeline->session, true), model));
    return pipeline_rewrite(pipeline, path, *model);
}

static Exit try_step(Bisection *bisection, int64_t step) {
    if (step <= bisection->good || step >= bisection->bad)
        return EXIT_OK;
    session_progress(bisection->session, "bisecting: between firings %" PRId64 " and %" PRId64,
                     bisection->good, bisection->bad);
    Arena scratch = {0};
    Pipeline partial = pipeline_repeat(&bisection->pipeline, &scratch);
    partial.stop_after = step;
    Model *model;
    Exit status = load_and_rewrite(&partial, bisection->path, &model);
    if (status == EXIT_OK)
        status = judge(bisection, model, step);
    onnx_close(model);
    arena_free(&scratch);
    return status;
}

static Exit narrow(Bisection *bisection) {
    const Journal *journal = &bisection->pipeline.journal;
    for (int i = 0, tried = 0; i < bisection->bad && tried < MAX_SUSPECTS; i++) {
        const Rule *rule = journal->tallies.items[journal->firings.items[i].tally].rule;
        if (rule && !rule->shipped) {
            PROCEED(try_step(bisection, i + 1));
            tried++;
        }
    }
    PROCEED(try_step(bisection, bisection->bad - 1));
    while (bisection->bad - bisection->good > 1)
        PROCEED(try_step(bisection, bisection->good + (bisection->bad - bisection->good) / 2));
    return EXIT_OK;
}

static void add_culprit(Text *text, const Bisection *bisection, bool json) {
    const Journal *journal = &bisection->pipeline.journal;
    const Firing *firing = &journal->firings.items[bisection->bad - 1];
    const Tally *tally = &journal->tallies.items[firing->tally];
    Participant at = firing->participant_count
                         ? journal->participants.items[firing->first_participant]
                         : (Participant){"", "", false};
    if (json) {
        text_format(text, "{\"same\": false, \"firings\": %" PRId64 ", \"step\": %" PRId64,
                    journal->steps, bisection->bad);
        const char *const strings[][2] = {{"rule", tally->name}, {"node", at.node}, {"op", at.op}};
        for (int i = 0; i < COUNT_OF(strings); i++) {
            text_format(text, ", \"%s\": ", strings[i][0]);
            text_add_json(text, strings[i][1]);
        }
        if (bisection->failure) {
            text_add(text, ", \"failure\": ");
            text_add_json(text, bisection->failure);
        }
        text_add(text, ", ");
        comparison_add_json(text, &bisection->comparison);
        text_add(text, "}\n");
        return;
    }
    text_format(text, "The outputs change at firing %" PRId64 " of %" PRId64 ": %s", bisection->bad,
                journal->steps, tally->name);
    if (tally->rule)
        text_format(text, " (%s:%d)", tally->rule->file, tally->rule->line);
    text_format(text, " at node '%s' (%s)\n", at.node, at.op);
    if (bisection->failure)
        text_format(text, "  the model can no longer be run: %s\n", bisection->failure);
    comparison_add_text(text, &bisection->comparison);
}

static Exit bisect(Bisection *bisection, Model **original, Model **rewritten) {
    Session *session = bisection->session;
    Pipeline *pipeline = &bisection->pipeline;
    pipeline->journal.detailed = true;
    PROCEED(pipeline_load_original(pipeline, bisection->path, original));
    PROCEED(reference_make(session, bisection->path, *original, NULL, &bisection->reference));
    PROCEED(load_and_rewrite(pipeline, bisection->path, rewritten));
    PROCEED(judge(bisection, *rewritten, pipeline->journal.steps));
    PROCEED(narrow(bisection));
    if (!bisection->bad)
        PROCEED(reference_check_coverage(session, bisection->path, &bisection->reference));

    Text text = session_text(session);
    bool json = session->options.format == FORMAT_JSON;
    if (bisection->bad)
        add_culprit(&text, bisection, json);
    else if (json)
        text_format(&text, "{\"same\": true, \"firings\": %" PRId64 "}\n", pipeline->journal.steps);
    else if (!pipeline->journal.steps)
        text_add(&text, "No rule fires, so the outputs are the same.\n");
    else
        text_format(&text, "The outputs are the same after all %" PRId64 " firings.\n",
                    pipeline->journal.steps);
    session_print(session, stdout, &text);
    return bisection->bad ? EXIT_FINDING : EXIT_OK;
}

Exit mode_bisect(Session *session) {
    Bisection bisection = {.session = session, .path = session->options.operands.items[0]};
    PROCEED(pipeline_start(session, &bisection.pipeline));
    Model *original = NULL, *rewritten = NULL;
    Exit status = bisect(&bisection, &original, &rewritten);
    onnx_close(original);
    onnx_close(rewritten);
    return status;
}
