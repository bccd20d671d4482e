// rewrite --diff A B: runs two models on the same inputs and reports where they differ.
#include "command/modes/modes.h"

#include "command/execution/comparison.h"
#include "command/pipeline.h"
#include "command/rules/assembly.h"
#include "command/rules/database.h"

// The first model's outputs go to the folder, and the second's to `second` within it.
static Status write_outputs(Session *session, const Reference *reference, int trial_index,
                            Model *second, Error *error) {
    Arena *arena = session->arena;
    const Trial *trial = &reference->trials.items[trial_index];
    const char *folder = session->options.outputs;
    TRY(feeds_write_outputs(session->files, folder, reference->model->graph, trial->outputs,
                            error));
    const Tensor **outputs;
    EvalOptions options = {.budget = &(LoopBudget){.limit = session->options.loop_limit}};
    TRY(evaluate_on_feeds(arena, second, &trial->feeds, &options, &outputs, error));
    return feeds_write_outputs(session->files, arena_format(arena, "%s/second", folder),
                               second->graph, outputs, error);
}

static void report(Session *session, const Reference *reference, const Comparison *comparison) {
    Text text = session_text(session);
    const char *const *paths = session->options.operands.items;
    bool differ = comparison->outputs.count;
    if (session->options.format == FORMAT_JSON) {
        text_format(&text, "{\"same\": %s, \"trials\": %d, ", differ ? "false" : "true",
                    reference->trials.count);
        comparison_add_json(&text, comparison);
        text_add(&text, "}\n");
    } else if (differ) {
        text_format(&text, "%s and %s differ:\n", paths[0], paths[1]);
        comparison_add_text(&text, comparison);
    } else if (session->options.inputs) {
        text_format(&text, "%s and %s agree on the inputs in %s.\n", paths[0], paths[1],
                    session->options.inputs);
    } else {
        text_format(&text, "%s and %s agree on %d set%s of random inputs.\n", paths[0], paths[1],
                    reference->trials.count, reference->trials.count == 1 ? "" : "s");
    }
    session_print(session, stdout, &text);
}

static Exit compare(Session *session, Model *first, Model *second) {
    const Options *options = &session->options;
    Reference reference;
    PROCEED(reference_make(session, options->operands.items[0], first, second, &reference));
    Comparison comparison;
    Error error;
    if (comparison_run(session, &reference, second, &comparison, &error) != STATUS_OK) {
        fail_within(&error, STATUS_INVALID, "on the inputs of %s", options->operands.items[0]);
        return session_refuse(session, options->operands.items[1], &error);
    }
    if (comparison.outputs.count)
        comparison_locate(session, &reference, second, &comparison);
    else
        PROCEED(reference_check_coverage(session, options->operands.items[0], &reference));
    if (options->outputs &&
        write_outputs(session, &reference, comparison.trial, second, &error) != STATUS_OK)
        return session_refuse(session, PROGRAM_NAME, &error);
    report(session, &reference, &comparison);
    return comparison.outputs.count ? EXIT_FINDING : EXIT_OK;
}

Exit mode_diff(Session *session) {
    PROCEED(database_open(session, DATABASE_INCIDENTAL));
    Assembly assembly; // For the user's ops.
    PROCEED(assembly_load(session, &session->options.rule_paths, &assembly));
    LoadOptions loading = pipeline_load_options(session, true);
    Model *models[2];
    for (int i = 0; i < COUNT_OF(models);
         i++) // Both are read, so that both have their errors shown.
        pipeline_read(session, session->options.operands.items[i], loading, &models[i]);
    Exit status = models[0] && models[1] ? compare(session, models[0], models[1]) : EXIT_BAD_INPUT;
    onnx_close(models[0]);
    onnx_close(models[1]);
    return status;
}
