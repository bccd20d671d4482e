// The functions of rewrite.h that make, read and save a RewriteResult.
#include <stdlib.h>

#include "api/handle.h"
#include "api/operations/apply.h"
#include "api/operations/check.h"
#include "api/operations/deliver.h"
#include "api/operations/diff.h"
#include "api/operations/explain.h"
#include "api/operations/run.h"
#include "api/rules/edit.h"
#include "onnx/proto/wire.h"

typedef struct Operation {
    const char *name; // It is the run's command in the history.
    Mode mode;
    int source_count;
    RewriteStatus (*perform)(RewriteResult *result);
    RewriteStatus finding; // The one that leaves a result.
} Operation;

struct RewriteResult {
    Rewrite *rw;
    Guard guard;
    Arena arena;
    const Operation *operation;
    RewriteSource sources[2];
    Task task;
    Applied applied; // Its model is NULL if there is none to save.
    ModelRun run;    // What it has trained becomes that model when it is first saved.
    SavedModel saved;

    Text json;
    VEC(RewriteVerdict) verdicts;
    VEC(RewriteFired) fired;
    VEC(RewriteTensor) outputs;
};

// ---- Operations

static RewriteStatus check(RewriteResult *result) {
    Task *task = &result->task;
    CheckReport report;
    RewriteStatus status = check_task(task, &report);
    if (status != REWRITE_OK && status != REWRITE_RULE_FAILS)
        return status;
    Arena *arena = task->arena;
    for (int i = 0; i < report.count; i++) {
        const CheckResult *checked = &report.results[i];
        const Rule *rule = checked->rule;
        bool passes = check_passes(checked, task->options.required);
        PUSH(arena, result->verdicts,
             (RewriteVerdict){rule->name,
                              {string_printable(arena, rule->file), rule->line, rule->column},
                              verdict_name(checked->verdict),
                              passes,
                              string_printable(arena, checked->detail),
                              string_printable(arena, checked->explanation),
                              checked->repair.text});
        if (!passes)
            task->observer.rule_fails(task->observer.context, checked);
    }
    check_add_json(&result->json, &report, task->options.required);
    return status;
}

static void list_fired(RewriteResult *result, const Journal *journal) {
    const Tally *tallies = summary_tallies(&result->arena, journal);
    for (int i = 0; i < journal->tallies.count; i++)
        PUSH(&result->arena, result->fired, (RewriteFired){tallies[i].name, tallies[i].count});
}

static RewriteStatus apply(RewriteResult *result) {
    RewriteStatus status = apply_rules(&result->task, result->sources[0], &result->applied);
    if (status == REWRITE_UNACCEPTED) {
        Json *json = json_report(&result->json);
        apply_add_unaccepted_json(json, &result->applied.pipeline.unaccepted);
        json_end_report(json);
        onnx_close(result->applied.model);
        result->applied.model = NULL;
    }
    PROCEED(status);
    const char *output = result->task.options.output;
    result->saved.arena = &result->arena;
    if (output)
        PROCEED(deliver_model(&result->applied, output, &result->saved));
    else
        apply_record(&result->applied);
    list_fired(result, &result->applied.pipeline.journal);
    Json *json = json_report(&result->json);
    apply_add_json(json, &result->applied);
    if (output)
        deliver_add_json(json, &result->saved);
    json_end_report(json);
    return REWRITE_OK;
}

static RewriteStatus compare(RewriteResult *result) {
    Diff diff;
    RewriteStatus status = diff_models(&result->task, result->sources, &diff);
    const char *first = result->sources[0].name, *second = result->sources[1].name;
    const char *message =
        status == REWRITE_UNPROVED
            ? arena_format(&result->arena, "it is not proved equal to %s", first)
            : arena_format(&result->arena, "its outputs differ from those of %s", first);
    if (status_is_finding(status) && diff.proof.verdict)
        proof_report(&result->task, &diff.proof, second, message);
    else if (status_is_finding(status))
        comparison_report(&result->task, &diff.comparison, second, message);
    if (status == REWRITE_OK || status_is_finding(status))
        diff_add_json(&result->json, &diff);
    return status;
}

static RewriteTensor describe_output(Arena *arena, const char *name, const Tensor *tensor) {
    if (tensor->sequence || !dtype_bits(tensor->dtype))
        return (RewriteTensor){name, tensor->dtype, .rank = -1};
    tensor = tensor_aligned(arena, tensor);
    if (!tensor)
        arena_exhausted();
    return (RewriteTensor){name,         tensor->dtype, tensor->rank,
                           tensor->dims, tensor->data,  tensor_bytes(tensor)};
}

// The outputs may lie in the model, which stays open until the guard is freed.
static RewriteStatus run(RewriteResult *result) {
    ModelRun *run = &result->run;
    RewriteStatus status = run_model(&result->task, result->sources[0], run);
    if (status == REWRITE_OVERFLOWS)
        run_report_overflow(run);
    else
        PROCEED(status);
    result->saved = run->saved;
    list_fired(result, &run->main.pipeline.journal);
    const Graph *graph = run->main.model->graph;
    for (int i = 0; i < graph->results->input_count && run_has_outputs(run); i++)
        PUSH(&result->arena, result->outputs,
             describe_output(&result->arena, graph->ports[i].name, run->main.outputs[i]));
    // A file may have changed by the time that the result is saved.
    if (run->carries.count && run_has_outputs(run))
        PROCEED(run_load_given(run));
    run_add_json(&result->json, run);
    return status;
}

// The first source is only the rule's name.
static RewriteStatus explain(RewriteResult *result) {
    Explanation explanation;
    RewriteStatus status =
        explain_rule(&result->task, result->sources[0].name, result->sources[1], &explanation);
    if (explanation.model)
        explain_add_json(&result->json, &explanation);
    onnx_close(explanation.model);
    return status;
}

static RewriteStatus store_rules(RewriteResult *result) {
    return edit_compile(&result->task, &(Assembly){0});
}

static Status check_options(const Options *options, Error *error) {
    static const char *const works[MODE_COUNT] = {
        [MODE_CHECK] = "a check",          [MODE_REWRITE] = "a plain rewrite",
        [MODE_DIFF] = "a comparison",      [MODE_RUN] = "a run",
        [MODE_EXPLAIN] = "an explanation", [MODE_COMPILE] = "storing rules"};
    if (options->strict) {
        const OptionSpec *misplaced = options_find_misplaced(options);
        if (misplaced)
            return fail(error, STATUS_INVALID, "%s has no effect on %s",
                        misplaced->alias ? misplaced->alias : misplaced->name,
                        works[options->mode]);
        TRY(options_check_idle(options, error));
    }
    return options_check(options, error);
}

static RewriteStatus run_task(void *context) {
    RewriteResult *result = context;
    Task *task = &result->task;
    task_start(task, &result->arena, &result->rw->options, handle_observer(result->rw), NULL);
    task->options.mode = result->operation->mode;
    task->command = result->operation->name;
    for (int i = 0; i < result->operation->source_count; i++)
        result->sources[i].name = arena_format(task->arena, "%s", result->sources[i].name);
    Error error;
    RewriteStatus status = check_options(&task->options, &error) == STATUS_OK
                               ? result->operation->perform(result)
                               : task_fail(task, REWRITE_BAD_USAGE, PROGRAM_NAME, &error);
    task_finish(task);
    return status;
}

static RewriteStatus operate(Rewrite *rw, const Operation *operation, const RewriteSource *sources,
                             RewriteResult **made) {
    *made = NULL;
    for (int i = 0; i < operation->source_count; i++)
        if (!sources[i].name || !*sources[i].name)
            return handle_refuse(rw, REWRITE_BAD_USAGE, "a path or a name is missing");
    RewriteResult *result = malloc(sizeof *result);
    if (!result)
        return handle_refuse(rw, REWRITE_NO_MEMORY, "out of memory");
    *result = (RewriteResult){rw, .operation = operation, .json.arena = &result->arena};
    rw->users++;
    for (int i = 0; i < operation->source_count; i++)
        result->sources[i] = sources[i];
    guard_init(&result->guard, false);
    result->guard.cancelled = &rw->cancelled;
    RewriteStatus status = handle_call(rw, &result->guard, run_task, result);
    bool found = status == operation->finding || status == REWRITE_UNPROVED;
    if (status == REWRITE_OK || (found && result->json.length))
        *made = result;
    else
        rewrite_free_result(result);
    return status;
}

RewriteStatus rewrite_check(Rewrite *rw, RewriteResult **result) {
    static const Operation operation = {__func__, MODE_CHECK, 0, check, REWRITE_RULE_FAILS};
    return operate(rw, &operation, NULL, result);
}

RewriteStatus rewrite_apply(Rewrite *rw, RewriteSource model, RewriteResult **result) {
    static const Operation operation = {__func__, MODE_REWRITE, 1, apply, REWRITE_UNACCEPTED};
    return operate(rw, &operation, &model, result);
}

RewriteStatus rewrite_compare(Rewrite *rw, RewriteSource a, RewriteSource b,
                              RewriteResult **result) {
    static const Operation operation = {__func__, MODE_DIFF, 2, compare, REWRITE_DIFFERS};
    return operate(rw, &operation, (RewriteSource[]){a, b}, result);
}

RewriteStatus rewrite_run(Rewrite *rw, RewriteSource model, RewriteResult **result) {
    static const Operation operation = {__func__, MODE_RUN, 1, run, REWRITE_OVERFLOWS};
    return operate(rw, &operation, &model, result);
}

RewriteStatus rewrite_explain(Rewrite *rw, const char *rule, RewriteSource model,
                              RewriteResult **result) {
    static const Operation operation = {__func__, MODE_EXPLAIN, 2, explain, REWRITE_LOOPS};
    return operate(rw, &operation, (RewriteSource[]){{.name = rule}, model}, result);
}

RewriteStatus rewrite_store_rules(Rewrite *rw) {
    static const Operation operation = {__func__, MODE_COMPILE, 0, store_rules, REWRITE_OK};
    if (!rw->options.database || rw->options.no_database)
        return handle_refuse(rw, REWRITE_BAD_USAGE, "rules can be stored only if \"db\" is set");
    RewriteResult *result;
    RewriteStatus status = operate(rw, &operation, NULL, &result);
    rewrite_free_result(result);
    return status;
}

// ---- Reading

void rewrite_free_result(RewriteResult *result) {
    if (!result)
        return;
    guard_free(&result->guard);
    rewrite_free(result->rw);
    free(result);
}

const char *rewrite_json(const RewriteResult *result) {
    return result->json.data;
}

#define ITEM(vec, index) ((index) < (size_t)(vec).count ? &(vec).items[index] : NULL)

const RewriteVerdict *rewrite_verdict(const RewriteResult *result, size_t index) {
    return ITEM(result->verdicts, index);
}

const RewriteFired *rewrite_fired(const RewriteResult *result, size_t index) {
    return ITEM(result->fired, index);
}

const RewriteTensor *rewrite_output(const RewriteResult *result, size_t index) {
    return ITEM(result->outputs, index);
}

// ---- Saving

typedef struct Saving {
    RewriteResult *result;
    const char *path; // NULL for memory.
    RewriteFormat format;
    Text bytes;
    RewriteSource *apart; // If set, it is filled in, and `bytes` is not.
} Saving;

static Status encode_apart(RewriteResult *result, RewriteSource *model, Error *error) {
    LoadOptions made;
    TRY(onnx_encode_apart(result->applied.model, &result->applied.saving, &result->arena, &made,
                          error));
    RewriteBytes *weights = NEW_ARRAY(&result->arena, RewriteBytes, made.apart_count);
    for (int i = 0; i < made.apart_count; i++)
        weights[i] = (RewriteBytes){made.apart[i].data, made.apart[i].length};
    *model = (RewriteSource){result->sources[0].name, made.bytes, made.length, .weights = weights,
                             .weight_count = (size_t)made.apart_count};
    return STATUS_OK;
}

static Status write_model(Saving *saving, Error *error) {
    RewriteResult *result = saving->result;
    const Model *model = result->applied.model;
    SaveOptions options = result->applied.saving;
    if (saving->path) {
        result->saved = (SavedModel){.arena = &result->arena};
        return onnx_save(model, saving->path, &options, &result->saved, error);
    }
    if (saving->apart)
        return encode_apart(result, saving->apart, error);
    if (saving->format == REWRITE_TEXT)
        return onnx_print(model, &options, &saving->bytes, error);
    options.whole = saving->format == REWRITE_WHOLE;
    TRY(onnx_encode(model, &options, &saving->bytes, error));
    return options.whole || saving->bytes.length <= INT32_MAX
               ? STATUS_OK
               : fail(error, STATUS_UNSUPPORTED, "the model is over 2 GB, so it needs a file");
}

static RewriteStatus save_model(void *context) {
    Saving *saving = context;
    RewriteResult *result = saving->result;
    if (!result->applied.model) {
        PROCEED(run_make_trained(&result->run, &result->applied.saving));
        result->applied.model = result->run.given;
    }
    Error error;
    return write_model(saving, &error) == STATUS_OK
               ? REWRITE_OK
               : task_fail(&saving->result->task, REWRITE_CANNOT_WRITE, PROGRAM_NAME, &error);
}

static RewriteStatus save(Saving *saving) {
    RewriteResult *result = saving->result;
    if (!result->applied.model && !result->run.given)
        return handle_refuse(result->rw, REWRITE_BAD_USAGE, "this result has no model to save");
    RewriteStatus status = handle_call(result->rw, &result->guard, save_model, saving);
    if (result->guard.stop) // That has closed its files.
        result->applied.model = result->run.given = NULL;
    return status;
}

RewriteStatus rewrite_save(RewriteResult *result, const char *path) {
    if (!path || !*path)
        return handle_refuse(result->rw, REWRITE_BAD_USAGE, "saving needs a path");
    return save(&(Saving){result, .path = path});
}

const char *rewrite_data_file(const RewriteResult *result) {
    return result->saved.data_path;
}

RewriteStatus rewrite_save_memory(RewriteResult *result, RewriteFormat format, const void **bytes,
                                  size_t *length) {
    Saving saving = {result, .format = format, .bytes.arena = &result->arena};
    RewriteStatus status = save(&saving);
    *bytes = status == REWRITE_OK ? saving.bytes.data : NULL;
    *length = status == REWRITE_OK ? saving.bytes.length : 0;
    return status;
}

RewriteStatus rewrite_save_apart(RewriteResult *result, RewriteSource *model) {
    *model = (RewriteSource){0};
    return save(&(Saving){result, .apart = model});
}
