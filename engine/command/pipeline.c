// The order of the passes. To add one, write a Stage and put it in STAGES.
#include "command/pipeline.h"

#include <inttypes.h>

#include "command/rules/assembly.h"
#include "command/rules/database.h"
#include "passes/autodiff.h"
#include "passes/batch.h"
#include "passes/inplace.h"
#include "passes/rewrite.h"

// Options that are valid, and yet will not do what they seem to ask for.
static void warn_of_idle_options(Session *session, const Assembly *assembly) {
    const Options *options = &session->options;
    if (options->rule_paths.count && !assembly->compiled.count)
        report_warning(&session->diagnostics, options->rule_paths.items[0],
                       "it holds no rule or op");
    const Words *lists[] = {&options->only, &options->enable};
    for (int list = 0; list < COUNT_OF(lists); list++) {
        for (int i = 0; i < lists[list]->count; i++) {
            const Rule *rule = library_find(session->library, lists[list]->items[i]);
            if (rule && rule->kind == RULE_INPLACE && options->mode == MODE_REWRITE &&
                !options->inplace)
                report_warning(&session->diagnostics, PROGRAM_NAME,
                               "'%s' is an inplace variant, which takes --inplace or --run",
                               rule->name);
        }
    }
}

Exit pipeline_start(Session *session, Pipeline *pipeline) {
    const Options *options = &session->options;
    PROCEED(database_open(session, DATABASE_OPTIONAL));
    Assembly assembly;
    PROCEED(assembly_load(session, &options->rule_paths, &assembly));
    RuleVec candidates = selection_candidates(session->arena, session->library);
    PROCEED(selection_check_names(session, &candidates));
    PROCEED(selection_check_mandatory(session, &candidates));
    warn_of_idle_options(session, &assembly);
    selection_warn_of_exact(session, &candidates);
    *pipeline = (Pipeline){
        .session = session,
        .selection = selection_make(session->arena, options, &candidates),
        .for_file = options->mode != MODE_RUN,
        .journal = {.arena = session->arena,
                    .detailed = session->database && !session->store_failed},
    };
    // Standard output may be taken by the graph or by JSON.
    bool taken = session->stdout_taken || options->format != FORMAT_TEXT ||
                 (pipeline->for_file && !options->output);
    if (options->trace)
        pipeline->trace = taken ? stderr : stdout;
    return EXIT_OK;
}

Pipeline pipeline_repeat(const Pipeline *pipeline, Arena *journal_arena) {
    Pipeline repeat = *pipeline;
    repeat.trace = NULL;
    repeat.quiet = true;
    repeat.journal = (Journal){.arena = journal_arena};
    return repeat;
}

LoadOptions pipeline_load_options(const Session *session, bool executed) {
    const Options *options = &session->options;
    unsigned unprotected = selection_unprotected(options);
    return (LoadOptions){.trust_declared_shapes = unprotected & PROTECT_SHAPES,
                         .settle_open_results =
                             options->mode == MODE_RUN || (unprotected & PROTECT_OPEN_RESULTS),
                         .shapes = options->shapes.items,
                         .shape_count = options->shapes.count,
                         .opset = options->opset,
                         .files = session->files,
                         .inline_functions = executed || options->loss,
                         .weights = options->weights.items,
                         .weight_count = options->weights.count,
                         .all_weights = options->loss && options->weights.count == 0};
}

Exit pipeline_read(Session *session, const char *path, LoadOptions options, Model **model) {
    *model = onnx_load(path, session->library->ops, &options, &session->diagnostics);
    return *model ? EXIT_OK : EXIT_BAD_INPUT;
}

Exit pipeline_differentiate(Pipeline *pipeline, const char *path, Model *model) {
    const Options *options = &pipeline->session->options;
    Training training = {.loss = options->loss,
                         .weights = options->weights.items,
                         .weight_count = options->weights.count,
                         .learning_rate = options->learning_rate,
                         .rules = pipeline->selection.simplifying,
                         .for_file = pipeline->for_file,
                         .journal = &pipeline->journal,
                         .trace = pipeline->trace};
    Error error;
    if (training.loss && autodiff_model(model, &training, &error) != STATUS_OK)
        return session_refuse(pipeline->session, path, &error);
    return EXIT_OK;
}

Exit pipeline_load(Pipeline *pipeline, const char *path, LoadOptions options, Model **model) {
    PROCEED(pipeline_read(pipeline->session, path, options, model));
    return pipeline_differentiate(pipeline, path, *model);
}

Exit pipeline_load_original(const Pipeline *pipeline, const char *path, Model **model) {
    Pipeline repeat = pipeline_repeat(pipeline, pipeline->session->arena);
    return pipeline_load(&repeat, path, pipeline_load_options(pipeline->session, true), model);
}

// ---- Stages

typedef RewriteResult Stage(Pipeline *pipeline, Model *model, Error *error);

static void show_progress(void *session, int64_t steps) {
    session_progress(session, "rewriting: %" PRId64 " firings", steps);
}

static RewriteResult reach_fixed_point(Pipeline *pipeline, Model *model, const RuleVec *rules,
                                       Error *error) {
    Session *session = pipeline->session;
    Arena arena = {0};
    RewriteOptions options = {
        .matcher = matcher_new(&arena, rules->items, rules->count),
        .simplify = pipeline->selection.built_in,
        .skipped = pipeline->selection.skipped,
        .unprotected = pipeline->selection.unprotected,
        .for_file = pipeline->for_file,
        .fold_freely = session->options.mode == MODE_RUN,
        .stop_after = pipeline->stop_after,
        .trace = pipeline->trace,
        .diagnostics = pipeline->quiet ? NULL : &session->diagnostics,
        .progress = show_progress,
        .context = session,
    };
    RewriteResult result = rewrite_model(model, &options, &pipeline->journal, error);
    arena_free(&arena);
    return result;
}

static RewriteResult simplify(Pipeline *pipeline, Model *model, Error *error) {
    const Selection *selection = &pipeline->selection;
    if (!selection->built_in && !selection->simplifying.count)
        return REWRITE_DONE;
    return reach_fixed_point(pipeline, model, &selection->simplifying, error);
}

static RewriteResult lower(Pipeline *pipeline, Model *model, Error *error) {
    const RuleVec *rules = &pipeline->selection.lowering;
    return rules->count ? reach_fixed_point(pipeline, model, rules, error) : REWRITE_DONE;
}

static RewriteResult serialize_batch(Pipeline *pipeline, Model *model, Error *error) {
    int slices = pipeline->session->options.batch_slices;
    const Selection *selection = &pipeline->selection;
    if (slices < 2)
        return REWRITE_DONE;
    Status status = selection->mandatory.count
                        ? batch_cut_inputs(model, slices, error)
                        : fail(error, STATUS_INVALID, "its rules do not run at --level none");
    if (status != STATUS_OK) {
        fail_within(error, status, "--serialize-batch");
        return REWRITE_INVALID;
    }
    // No file can hold the marks that the rules push along, but none is left at the end.
    bool for_file = pipeline->for_file;
    pipeline->for_file = false;
    RewriteResult result = reach_fixed_point(pipeline, model, &selection->mandatory, error);
    pipeline->for_file = for_file;
    return result;
}

static RewriteResult order_slices(Pipeline *pipeline, Model *model, Error *error) {
    bool sliced = pipeline->session->options.batch_slices > 1;
    return !sliced || batch_order_slices(model->graph, error) == STATUS_OK ? REWRITE_DONE
                                                                           : REWRITE_INVALID;
}

static RewriteResult choose_variants(Pipeline *pipeline, Model *model, Error *error) {
    const RuleVec *rules = &pipeline->selection.inplace;
    Arena arena = {0};
    InplaceOptions options = {.matcher = matcher_new(&arena, rules->items, rules->count),
                              .stop_after = pipeline->stop_after,
                              .trace = pipeline->trace,
                              .refused = pipeline->variant_refused,
                              .context = pipeline->context};
    const Rule *costly = rules->count ? inplace_model(model, &options, &pipeline->journal) : NULL;
    arena_free(&arena);
    if (!costly)
        return REWRITE_DONE;
    fail(error, STATUS_INVALID, "inplace variant %s (%s:%d): %s", costly->name, costly->file,
         costly->line, clause_limit_text(CLAUSE_LIMIT_BUDGET));
    return REWRITE_INVALID;
}

static Stage *const STAGES[] = {simplify, serialize_batch, lower, order_slices, choose_variants};

Exit pipeline_rewrite(Pipeline *pipeline, const char *path, Model *model) {
    RewriteResult result = REWRITE_DONE;
    Error error;
    for (int i = 0; i < COUNT_OF(STAGES) && result == REWRITE_DONE; i++)
        if (!pipeline->stop_after || pipeline->journal.steps < pipeline->stop_after)
            result = STAGES[i](pipeline, model, &error);
    session_end_progress(pipeline->session);
    if (result == REWRITE_DONE)
        return EXIT_OK;
    report_error(&pipeline->session->diagnostics, path, "%s", error.message);
    return result == REWRITE_LOOPS ? EXIT_FINDING : EXIT_BAD_INPUT;
}
