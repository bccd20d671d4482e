// The functions of rewrite.h that concern a Rewrite: its options, its errors and its listener.
#include "api/handle.h"

#include <stdlib.h>

const char *rewrite_version(void) {
    return REWRITE_VERSION;
}

Rewrite *rewrite_new(void) {
    Rewrite *rw = malloc(sizeof *rw);
    if (!rw)
        return NULL;
    *rw = (Rewrite){.users = 1, .options = options_default()};
    guard_init(&rw->guard, false);
    return rw;
}

void rewrite_free(Rewrite *rw) {
    if (!rw || --rw->users > 0)
        return;
    guard_free(&rw->guard);
    free(rw->error_strings);
    free(rw);
}

void rewrite_cancel(Rewrite *rw) {
    rw->cancelled = true;
}

RewriteSource rewrite_file(const char *path) {
    return (RewriteSource){.name = path};
}

RewriteSource rewrite_memory(const char *name, const void *bytes, size_t length) {
    return (RewriteSource){name, bytes ? bytes : "", .length = bytes ? length : 0};
}

// ---- Calls and their errors

const RewriteError *rewrite_error(const Rewrite *rw) {
    return rw->error.kind == REWRITE_OK ? NULL : &rw->error;
}

static void clear_error(Rewrite *rw) {
    free(rw->error_strings);
    rw->error_strings = NULL;
    rw->error = (RewriteError){.message = "", .detail = ""};
}

RewriteStatus handle_refuse(Rewrite *rw, RewriteStatus kind, const char *message) {
    clear_error(rw);
    rw->error.kind = kind;
    rw->error.message = message;
    if (rw->listener)
        rw->listener(rw->context, &(RewriteMessage){REWRITE_ERROR, .text = message, .detail = ""});
    return kind;
}

// The error outlives the memory of its call.
static void keep_error(Rewrite *rw, const RewriteMessage *message) {
    const char *file = message->place.file ? message->place.file : "";
    char *strings = malloc(strlen(file) + strlen(message->text) + strlen(message->detail) + 3);
    if (!strings)
        guard_stop(STOP_NO_MEMORY);
    char *text = stpcpy(strings, file) + 1, *detail = stpcpy(text, message->text) + 1;
    stpcpy(detail, message->detail);
    rw->error_strings = strings;
    rw->error = (RewriteError){.place = message->place, text, detail};
    rw->error.place.file = message->place.file ? strings : NULL;
}

typedef struct Calling {
    Entry *call;
    void *context;
    RewriteStatus status;
} Calling;

static void make_call(void *context) {
    Calling *calling = context;
    guard_poll();
    calling->status = calling->call(calling->context);
}

RewriteStatus handle_call(Rewrite *rw, Guard *guard, Entry *call, void *context) {
    clear_error(rw);
    Calling calling = {call, context, REWRITE_OK};
    guard->refused_memory = false;
    Stop stop = guard_run(guard, make_call, &calling);
    if (stop == STOP_NO_MEMORY)
        return handle_refuse(rw, REWRITE_NO_MEMORY, "out of memory");
    if (stop == STOP_CANCELLED) {
        rw->cancelled = false;
        return handle_refuse(rw, REWRITE_CANCELLED, "the call was cancelled");
    }
    // The engine reports a large block that it cannot have in its own words, with the place.
    bool failed = calling.status != REWRITE_OK && !status_is_finding(calling.status);
    return rw->error.kind = failed && guard->refused_memory ? REWRITE_NO_MEMORY : calling.status;
}

// ---- Messages

void rewrite_listen(Rewrite *rw, RewriteListener *listener, void *context) {
    rw->listener = listener;
    rw->context = context;
}

typedef struct Delivery {
    Rewrite *rw;
    RewriteMessage message;
} Delivery;

static void call_listener(void *context) {
    Delivery *delivery = context;
    delivery->rw->listener(delivery->rw->context, &delivery->message);
}

static void deliver(Rewrite *rw, RewriteMessage message) {
    if (message.level == REWRITE_ERROR && !rw->error_strings)
        keep_error(rw, &message);
    if (rw->listener)
        guard_call_out(call_listener, &(Delivery){rw, message});
}

static void tell_message(void *rw, const Diagnostic *message) {
    Arena arena = {0};
    Text detail = {.arena = &arena};
    text_add_diagnostic_detail(&detail, message, false);
    bool has_file = message->line || !string_equal(message->place, PROGRAM_NAME);
    RewritePlace place = {has_file ? string_printable(&arena, message->place) : NULL, message->line,
                          message->column};
    deliver(rw, (RewriteMessage){message->is_error ? REWRITE_ERROR : REWRITE_WARNING, place,
                                 string_printable(&arena, message->text), text_string(&detail)});
    arena_free(&arena);
}

static void tell_failing_rule(void *rw, const CheckResult *result) {
    const Rule *rule = result->rule;
    Arena arena = {0};
    const char *text = arena_format(&arena, "rule %s is %s%s: %s", rule->name,
                                    result->verdict <= VERDICT_TESTED ? "only " : "",
                                    verdict_name(result->verdict), result->detail);
    if (result->failed_tests && result->verdict <= VERDICT_TESTED)
        text =
            arena_format(&arena, "rule %s fails %d of its tests", rule->name, result->failed_tests);
    Text detail = {.arena = &arena};
    check_add_explanation(&detail, result);
    text_add(&detail, result->failed_tests ? result->test_failures : "");
    tell_message(rw, &(Diagnostic){true, rule->file, text, rule->line, rule->column,
                                   .detail = text_string(&detail)});
    arena_free(&arena);
}

static void tell_progress(void *rw, const char *line) {
    deliver(rw, (RewriteMessage){REWRITE_PROGRESS, .text = line, .detail = ""});
}

static void tell_trace(void *rw, const char *line) {
    deliver(rw, (RewriteMessage){REWRITE_TRACE, .text = line, .detail = ""});
}

Observer handle_observer(Rewrite *rw) {
    return (Observer){rw,         tell_message, tell_failing_rule, tell_progress,
                      tell_trace, tell_progress};
}

// ---- Options

typedef struct Setting {
    Rewrite *rw;
    const char *name, *value;
    RewriteSource rules;
} Setting;

static RewriteStatus set_option(void *context) {
    const Setting *setting = context;
    Rewrite *rw = setting->rw;
    const char *name = arena_format(&rw->arena, "--%s", setting->name);
    const char *value = setting->value ? arena_format(&rw->arena, "%s", setting->value) : NULL;
    const OptionSpec *spec = option_named(name);
    Options options = rw->options;
    Error error;
    if (!spec) {
        option_refuse_unknown((Suggestion){.word = name}, &error);
    } else if (spec->field == offsetof(Options, format)) {
        fail(&error, STATUS_INVALID, "%s is only for the command; here the report is JSON", name);
    } else if (option_set(&rw->arena, &options, spec, value, &error) == STATUS_OK) {
        rw->options = options;
        return REWRITE_OK;
    }
    tell_message(rw, &(Diagnostic){.is_error = true, PROGRAM_NAME, error.message});
    return REWRITE_BAD_USAGE;
}

RewriteStatus rewrite_set(Rewrite *rw, const char *name, const char *value) {
    if (!name)
        return handle_refuse(rw, REWRITE_BAD_USAGE, "an option needs a name");
    return handle_call(rw, &rw->guard, set_option, &(Setting){rw, name, .value = value});
}

void rewrite_be_strict(Rewrite *rw) {
    rw->options.strict = true;
}

static RewriteStatus add_text(void *context) {
    const Setting *setting = context;
    Rewrite *rw = setting->rw;
    RewriteSource copy = setting->rules;
    copy.name = arena_format(&rw->arena, "%s", copy.name);
    copy.bytes = arena_string(&rw->arena, copy.bytes, copy.length);
    PUSH(&rw->arena, rw->options.rule_texts, copy);
    return REWRITE_OK;
}

RewriteStatus rewrite_add_rules(Rewrite *rw, RewriteSource rules) {
    if (!rules.name || !*rules.name)
        return handle_refuse(rw, REWRITE_BAD_USAGE, "rules need a path or a name");
    return rules.bytes ? handle_call(rw, &rw->guard, add_text, &(Setting){rw, .rules = rules})
                       : rewrite_set(rw, "rules", rules.name);
}

void rewrite_set_inputs(Rewrite *rw, const RewriteTensor *inputs, size_t count) {
    rw->options.tensors = inputs;
    rw->options.tensor_count = inputs ? count : 0;
}
