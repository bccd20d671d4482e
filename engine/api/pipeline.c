// The order of the passes. To add one, write a Stage and put it in STAGES.
#include "api/pipeline.h"

#include <inttypes.h>

#include "api/opset_choice.h"
#include "api/rules/assembly.h"
#include "api/rules/database.h"
#include "api/rules/gate.h"
#include "onnx/proto/schema.h"
#include "passes/autodiff.h"
#include "passes/batch.h"
#include "passes/fixed_point.h"
#include "passes/inplace.h"
#include "passes/placement.h"
#include "passes/training/order.h"
#include "passes/training/recompute.h"
#include "passes/training/slices.h"
#include "passes/training/updates.h"

// Options that are valid, and yet will not do what they seem to ask for.
static void warn_of_idle_options(Task *task, const Assembly *assembly) {
    const Options *options = &task->options;
    if (options->rule_paths.count && !assembly->compiled.count)
        report_warning(&task->diagnostics, options->rule_paths.items[0], "it holds no rule or op");
    const Words *lists[] = {&options->only, &options->enable};
    for (int list = 0; list < COUNT_OF(lists); list++) {
        for (int i = 0; i < lists[list]->count; i++) {
            const Rule *rule = library_find(task->library, lists[list]->items[i]);
            if (rule && rule->kind == RULE_INPLACE && options->mode == MODE_REWRITE &&
                !options->inplace)
                report_warning(&task->diagnostics, PROGRAM_NAME,
                               "'%s' is an inplace variant, which takes --inplace or --run",
                               rule->name);
        }
    }
}

static RewriteStatus find_runtime(Task *task, RuntimeSpec **runtime) {
    const char *name = task->options.runtime;
    *runtime = runtime_new(task->arena, task->library, name ? name : DEFAULT_RUNTIME, name != NULL);
    if (*runtime)
        return REWRITE_OK;
    NameList known = runtime_names(task->arena, task->library);
    Text list = {.arena = task->arena};
    for (int i = 0; i < known.count; i++)
        text_format(&list, "%s%s", i ? ", " : "", known.items[i]);
    report_error(&task->diagnostics, PROGRAM_NAME,
                 "--runtime: no 'accept' item is named '%s'; the runtimes are %s, and --rules FILE "
                 "adds yours",
                 name, text_string(&list));
    return REWRITE_BAD_USAGE;
}

static RewriteStatus find_optimizer(Task *task, Optimizer *optimizer) {
    const Options *options = &task->options;
    const char *call = options->optimizer
                           ? options->optimizer
                           : arena_format(task->arena, "SGD(rate=%.9g)", options->learning_rate);
    Error error;
    if (!options_update_weights(options) ||
        optimizer_parse(task->arena, task->library->ops, call, !options->optimizer, optimizer,
                        &error) == STATUS_OK)
        return REWRITE_OK;
    fail_within(&error, STATUS_INVALID, options->optimizer ? "--optimizer" : "--sgd");
    return task_fail(task, REWRITE_BAD_USAGE, PROGRAM_NAME, &error);
}

RewriteStatus pipeline_start(Task *task, RewriteSource source, Pipeline *pipeline) {
    const Options *options = &task->options;
    PROCEED(database_open(task, DATABASE_OPTIONAL));
    Assembly assembly;
    PROCEED(assembly_load(task, &assembly));
    RuntimeSpec *runtime;
    PROCEED(find_runtime(task, &runtime));
    RuleVec candidates = selection_candidates(task->arena, task->library);
    PROCEED(selection_check_names(task, &candidates));
    PROCEED(selection_check_mandatory(task, &candidates));
    warn_of_idle_options(task, &assembly);
    selection_warn_of_exact(task, &candidates);
    *pipeline = (Pipeline){
        .task = task,
        .source = source,
        .runtime = runtime,
        .selection = selection_make(task->arena, options, &candidates),
        .for_file = options->mode != MODE_RUN,
        .journal = {.arena = task->arena, .detailed = task->database && !task->store_failed},
    };
    pipeline->journal.trace = options->trace ? task->observer.trace : NULL;
    pipeline->journal.context = task->observer.context;
    return find_optimizer(task, &pipeline->optimizer);
}

Pipeline pipeline_repeat(const Pipeline *pipeline, Arena *journal_arena) {
    Pipeline repeat = *pipeline;
    repeat.quiet = true;
    repeat.journal = (Journal){.arena = journal_arena};
    return repeat;
}

LoadOptions pipeline_load_options(const Task *task, bool executed) {
    const Options *options = &task->options;
    unsigned unprotected = selection_unprotected(options);
    return (LoadOptions){.trust_declared_shapes = unprotected & PROTECT_SHAPES,
                         .settle_open_results =
                             options->mode == MODE_RUN || (unprotected & PROTECT_OPEN_RESULTS),
                         .shapes = options->shapes.items,
                         .shape_count = options->shapes.count,
                         .outputs = options->kept.items,
                         .output_count = options->kept.count,
                         .opset = options->opset,
                         .prefer_inlining = selection_inlines(options),
                         .files = task->files,
                         .inline_functions = executed || options->loss,
                         .weights = options->weights.items,
                         .weight_count = options->weights.count,
                         .all_weights = options->loss && options->weights.count == 0};
}

static LoadOptions with_source(Task *task, LoadOptions options, RewriteSource source) {
    options.bytes = source.bytes;
    options.length = source.length;
    options.folder = source.folder;
    BytesVec apart = {0};
    for (size_t i = 0; i < source.weight_count; i++)
        PUSH(task->arena, apart, (Bytes){source.weights[i].data, source.weights[i].length});
    options.apart = apart.items;
    options.apart_count = apart.count;
    return options;
}

RewriteStatus pipeline_read(Task *task, RewriteSource source, LoadOptions options, Model **model) {
    options = with_source(task, options, source);
    *model = onnx_load(source.name, task->library->ops, &options, &task->diagnostics);
    return *model ? REWRITE_OK : REWRITE_BAD_MODEL;
}

static DriverResult run_stages(Pipeline *pipeline, Model *model, Error *error);

// Rewrites a copy of the model in silence, to see whether the runtime accepts all of the result.
static bool suffices(const Pipeline *pipeline, LoadOptions options, int opset) {
    Arena arena = {0};
    Pipeline trial = pipeline_repeat(pipeline, &arena);
    trial.stop_after = 0;
    options.opset = opset;
    Model *model =
        onnx_load(pipeline->source.name, pipeline->task->library->ops, &options, &(Diagnostics){0});
    bool is_whole =
        model && run_stages(&trial, model, &(Error){0}) == DRIVER_DONE && !trial.unaccepted.count;
    onnx_close(model);
    arena_free(&arena);
    return is_whole;
}

// The model moves to a later opset if it can be lowered there, and not in its own.
static void raise_for_lowering(const Pipeline *pipeline, LoadOptions options, Model **model) {
    RuntimeSpec *runtime = pipeline->runtime;
    const OpTable *ops = (*model)->ops;
    options.opset = opset_next_to_try(runtime, ops, (*model)->opset);
    if (!options.opset || !opset_count_unaccepted(runtime, *model) ||
        suffices(pipeline, options, (*model)->opset))
        return;
    while (options.opset && !suffices(pipeline, options, options.opset))
        options.opset = opset_next_to_try(runtime, ops, options.opset);
    Model *moved =
        options.opset ? onnx_load(pipeline->source.name, ops, &options, &(Diagnostics){0}) : NULL;
    if (moved) {
        onnx_close(*model);
        *model = moved;
    }
}

RewriteStatus pipeline_read_for_runtime(Pipeline *pipeline, LoadOptions options, Model **model) {
    PROCEED(pipeline_read(pipeline->task, pipeline->source, options, model));
    if (!pipeline->runtime->is_target || options.opset)
        return REWRITE_OK;
    options = with_source(pipeline->task, options, pipeline->source);
    // The choice sees only the forward graph, and a backward one may need the opset that it has.
    if (!pipeline->task->options.loss)
        opset_choose(pipeline->runtime, pipeline->source.name, options, model);
    raise_for_lowering(pipeline, options, model);
    return REWRITE_OK;
}

static Status slice_forward(void *context, Model *model, ValueVec weights, Error *error);

RewriteStatus pipeline_differentiate(Pipeline *pipeline, Model *model) {
    const Options *options = &pipeline->task->options;
    Training training = {
        .loss = options->loss,
        .weights = options->weights.items,
        .weight_count = options->weights.count,
        .rules = pipeline->selection.simplifying,
        .for_file = pipeline->for_file,
        .journal = &pipeline->journal,
        .slice = options->batch_slices > 1 && !pipeline->whole_batch ? slice_forward : NULL,
        .context = pipeline};
    Error error;
    if (options->chips && placement_choose(model, options->chips, &error) != STATUS_OK)
        return task_fail(pipeline->task, REWRITE_BAD_MODEL, pipeline->source.name, &error);
    Updates updates = {pipeline->optimizer,
                       options->loss_scale,
                       .keeps_gradients = !options->optimizer,
                       .for_file = pipeline->for_file,
                       .diagnostics = pipeline->quiet ? NULL : &pipeline->task->diagnostics,
                       .place = pipeline->source.name};
    if (updates.optimizer.op)
        updates_prepare(model, &updates);
    training.loss_scale = updates.loss_scale;
    ValueVec weights = {0};
    if (training.loss && autodiff_model(model, &training, &weights, &error) != STATUS_OK)
        return task_fail(pipeline->task, REWRITE_BAD_MODEL, pipeline->source.name, &error);
    if (updates.optimizer.op && updates_add(model, &updates, weights, &error) != STATUS_OK)
        return task_fail(pipeline->task, REWRITE_BAD_MODEL, pipeline->source.name, &error);
    return REWRITE_OK;
}

RewriteStatus pipeline_load(Pipeline *pipeline, LoadOptions options, Model **model) {
    PROCEED(pipeline_read_for_runtime(pipeline, options, model));
    return pipeline_differentiate(pipeline, *model);
}

RewriteStatus pipeline_load_original(const Pipeline *pipeline, Model **model) {
    Pipeline repeat = pipeline_repeat(pipeline, pipeline->task->arena);
    repeat.whole_batch = true;
    PROCEED(
        pipeline_read(repeat.task, repeat.source, pipeline_load_options(repeat.task, true), model));
    return pipeline_differentiate(&repeat, *model);
}

// ---- Stages

typedef DriverResult Stage(Pipeline *pipeline, Model *model, Error *error);

static void show_progress(void *task, int64_t steps) {
    task_progress(task, "rewriting: %" PRId64 " firings", steps);
}

static bool passes_check(void *context, const Rule *rule) {
    Task *task = context;
    CheckOptions options = {.effort = task->options.check.effort, .terse = true};
    CheckReport report;
    Error error;
    return check_rules(task->arena, task->library, &rule, 1, &options, &report, &error) ==
               STATUS_OK &&
           check_count_failures(&report, task->options.required) == 0;
}

static bool approves(void *task, const Builder *builder, const Match *match,
                     ValueList replacement) {
    return gate_approves(task, builder, match, replacement);
}

static DriverOptions driver_options(const Pipeline *pipeline, Arena *arena, const RuleVec *rules) {
    Task *task = pipeline->task;
    return (DriverOptions){
        .matcher = matcher_new(arena, rules->items, rules->count),
        .simplify = pipeline->selection.built_in,
        .skipped = pipeline->selection.skipped,
        .unprotected = pipeline->selection.unprotected,
        .runtime = pipeline->runtime,
        .for_file = pipeline->for_file,
        .fold_freely = task->options.mode == MODE_RUN,
        .stop_after = pipeline->stop_after,
        .diagnostics = pipeline->quiet ? NULL : &task->diagnostics,
        .progress = show_progress,
        .passes = passes_check,
        .approves = task->watch && !pipeline->quiet ? approves : NULL,
        .context = task,
    };
}

static DriverResult reach_fixed_point(Pipeline *pipeline, Model *model, const RuleVec *rules,
                                      Error *error) {
    Arena arena = {0};
    DriverOptions options = driver_options(pipeline, &arena, rules);
    DriverResult result = driver_run(model, &options, &pipeline->journal, error);
    arena_free(&arena);
    return result;
}

static DriverResult simplify(Pipeline *pipeline, Model *model, Error *error) {
    const Selection *selection = &pipeline->selection;
    if (!selection->built_in && !selection->simplifying.count)
        return DRIVER_DONE;
    return reach_fixed_point(pipeline, model, &selection->simplifying, error);
}

static DriverResult lower(Pipeline *pipeline, Model *model, Error *error) {
    const RuleVec *rules = &pipeline->selection.lowering;
    return rules->count ? reach_fixed_point(pipeline, model, rules, error) : DRIVER_DONE;
}

// Simplifying what has been lowered may leave more to lower, such as a fold that is too large.
static DriverResult legalize(Pipeline *pipeline, Model *model, Error *error) {
    enum { MOST_PASSES = 3 };
    const Selection *selection = &pipeline->selection;
    if (!pipeline->runtime->is_target)
        return DRIVER_DONE;
    Arena arena = {0};
    Table withheld = {.arena = &arena};
    RuleVec rules = {0};
    const RuleVec *lists[] = {&selection->simplifying, &selection->legalizing,
                              &selection->withheld};
    for (int list = 0; list < COUNT_OF(lists); list++)
        for (int i = 0; i < lists[list]->count; i++)
            PUSH(&arena, rules, lists[list]->items[i]);
    for (int i = 0; i < selection->withheld.count; i++)
        pointer_set_add(&withheld, selection->withheld.items[i]);
    DriverOptions options = driver_options(pipeline, &arena, &rules);
    options.runtime = NULL; // It has no veto on the steps between.
    Legalization task = {pipeline->runtime, &withheld, .arena = pipeline->task->arena};
    DriverResult result = DRIVER_DONE;
    for (int pass = 1; result == DRIVER_DONE && !task.finished; pass++) {
        task.is_last = pass == MOST_PASSES;
        result = legalize_model(model, &options, &task, &pipeline->journal, error);
        if (result == DRIVER_DONE && !task.finished)
            result = simplify(pipeline, model, error);
    }
    pipeline->unaccepted = task.left;
    arena_free(&arena);
    return result;
}

static DriverResult cut_batch(Pipeline *pipeline, Model *model, ValueVec weights, Error *error) {
    const Options *options = &pipeline->task->options;
    const Selection *selection = &pipeline->selection;
    Status status = selection->mandatory.count
                        ? batch_cut_inputs(model, options->batch_slices, weights, error)
                        : fail(error, STATUS_INVALID, "its rules do not run at --level none");
    if (status == STATUS_OK && options->loss)
        status = slices_expose_ops(model, selection->mandatory, error);
    if (status != STATUS_OK) {
        fail_within(error, status, "--serialize-batch");
        return DRIVER_INVALID;
    }
    // No file can hold the marks that the rules push along, but none is left at the end.
    bool for_file = pipeline->for_file;
    pipeline->for_file = false;
    DriverResult result = reach_fixed_point(pipeline, model, &selection->mandatory, error);
    pipeline->for_file = for_file;
    return result;
}

// With --grad, the batch is cut before the backward pass is made.
static Status slice_forward(void *context, Model *model, ValueVec weights, Error *error) {
    Pipeline *pipeline = context;
    DriverResult result = cut_batch(pipeline, model, weights, error);
    if (result == DRIVER_VETOED)
        fail(error, STATUS_INVALID, "--serialize-batch: a rule fails where it would fire");
    if (result != DRIVER_DONE)
        return STATUS_INVALID;
    const Node *results = model->graph->results, *obstacle;
    TRY(slices_separate(model, weights, results->inputs[results->input_count - 1], &obstacle,
                        error));
    if (obstacle && !pipeline->quiet)
        report_warning(
            &pipeline->task->diagnostics, pipeline->source.name,
            "--serialize-batch saves no memory: node '%s' (%s) needs the whole batch, so "
            "the activations of all the slices are kept for the backward pass",
            node_label(obstacle), node_op_name(obstacle));
    return STATUS_OK;
}

static DriverResult serialize_batch(Pipeline *pipeline, Model *model, Error *error) {
    const Options *options = &pipeline->task->options;
    return options->batch_slices < 2 || options->loss
               ? DRIVER_DONE
               : cut_batch(pipeline, model, (ValueVec){0}, error);
}

static DriverResult take_slices_in_turn(Pipeline *pipeline, Model *model, Error *error) {
    const Options *options = &pipeline->task->options;
    if (options->batch_slices < 2)
        return DRIVER_DONE;
    Status status = options->loss ? order_slices(model->graph, false, error)
                                  : batch_order_slices(model->graph, error);
    return status == STATUS_OK ? DRIVER_DONE : DRIVER_INVALID;
}

// No rule runs after this, so none can merge a repeated node with its original.
static DriverResult order_training(Pipeline *pipeline, Model *model, Error *error) {
    const Options *options = &pipeline->task->options;
    if (options->recompute || (options->loss && options->batch_slices > 1))
        recompute_weight_casts(model);
    Status status = options->recompute ? recompute_activations(model, error) : STATUS_OK;
    if (status == STATUS_OK && options->loss)
        status = order_updates(model->graph, error);
    return status == STATUS_OK ? DRIVER_DONE : DRIVER_INVALID;
}

// The rules get a turn at the copies. Folding one of a weight would store the weight twice.
static DriverResult copy_between_chips(Pipeline *pipeline, Model *model, Error *error) {
    int chips = pipeline->task->options.chips;
    if (chips < 2)
        return DRIVER_DONE;
    if (placement_insert_copies(model, chips, error) != STATUS_OK)
        return DRIVER_INVALID;
    unsigned skipped = pipeline->selection.skipped;
    pipeline->selection.skipped |= SKIP_FOLDING | SKIP_SHAPES;
    DriverResult result = lower(pipeline, model, error);
    pipeline->selection.skipped = skipped;
    return result;
}

static DriverResult choose_variants(Pipeline *pipeline, Model *model, Error *error) {
    const RuleVec *rules = &pipeline->selection.inplace;
    Arena arena = {0};
    InplaceOptions options = {.matcher = matcher_new(&arena, rules->items, rules->count),
                              .stop_after = pipeline->stop_after,
                              .refused = pipeline->variant_refused,
                              .context = pipeline->context};
    const Rule *costly = rules->count ? inplace_model(model, &options, &pipeline->journal) : NULL;
    arena_free(&arena);
    if (!costly)
        return DRIVER_DONE;
    fail(error, STATUS_INVALID, "inplace variant %s (%s:%d): %s", costly->name, costly->file,
         costly->line, clause_limit_text(CLAUSE_LIMIT_BUDGET));
    return DRIVER_INVALID;
}

static DriverResult tidy_marks(Pipeline *pipeline, Model *model,
                               __attribute__((unused)) Error *error) {
    if (pipeline->for_file && pipeline->task->options.loss)
        recompute_drop_needless_marks(model);
    return DRIVER_DONE;
}

static Stage *const STAGES[] = {
    simplify, serialize_batch, lower,           take_slices_in_turn, copy_between_chips,
    legalize, order_training,  choose_variants, tidy_marks};

static DriverResult run_stages(Pipeline *pipeline, Model *model, Error *error) {
    runtime_allow_ops(pipeline->runtime, model);
    DriverResult result = DRIVER_DONE;
    for (int i = 0; i < COUNT_OF(STAGES) && result == DRIVER_DONE; i++)
        if (!pipeline->stop_after || pipeline->journal.steps < pipeline->stop_after)
            result = STAGES[i](pipeline, model, error);
    return result;
}

RewriteStatus pipeline_rewrite(Pipeline *pipeline, Model *model) {
    Error error;
    DriverResult result = run_stages(pipeline, model, &error);
    if (result == DRIVER_DONE)
        return REWRITE_OK;
    if (result == DRIVER_VETOED)
        return REWRITE_RULE_FAILS;
    return task_fail(pipeline->task, result == DRIVER_LOOPS ? REWRITE_LOOPS : REWRITE_BAD_MODEL,
                     pipeline->source.name, &error);
}

int64_t pipeline_record(Pipeline *pipeline, RunRecord run) {
    run.model = pipeline->source.name;
    run.journal = &pipeline->journal;
    return database_record_run(pipeline->task, run);
}
