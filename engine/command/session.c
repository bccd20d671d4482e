// The start and end of a session, and its use of the terminal.
#include "command/session.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json.h"
#include "command/arguments.h"
#include "command/signals.h"

static const double FIRST_PROGRESS_SECONDS = 0.5, NEXT_PROGRESS_SECONDS = 0.1;
static const char ERASE_LINE[] = "\r\033[K";

// NULL for a variable that is empty, too.
static const char *environment(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool is_terminal(int descriptor) {
    const char *kind = environment("TERM");
    return isatty(descriptor) && !(kind && string_equal(kind, "dumb"));
}

// In a form that a shell would read back.
static const char *quote_command(Arena *arena, int count, char *const *words) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+,-./:=@_";
    Text text = {.arena = arena};
    text_add(&text, PROGRAM_NAME);
    for (int i = 0; i < count; i++) {
        if (*words[i] && !words[i][strspn(words[i], plain)]) {
            text_format(&text, " %s", words[i]);
            continue;
        }
        text_add(&text, " '");
        for (const char *next = words[i]; *next; next++)
            text_format(&text, *next == '\'' ? "'\\%c'" : "%c", *next);
        text_add(&text, "'");
    }
    return text_string(&text);
}

static void read_lock_timeout(Options *options) {
    enum { LONGEST_SECONDS = 86400 };
    const char *stated = environment("REWRITE_DB_TIMEOUT");
    char *end;
    double seconds = stated ? strtod(stated, &end) : 0;
    if (stated && !*end && seconds >= 0 && seconds <= LONGEST_SECONDS)
        options->lock_timeout = seconds;
}

// ---- What the task tells

static void end_progress(Session *session) {
    if (session->progress_shown)
        fputs(ERASE_LINE, stderr);
    session->progress_shown = false;
}

// One line, redrawn now and then once the work has taken a while.
static void show_progress(void *context, const char *line) {
    Session *session = context;
    double now = clock_seconds();
    if (now < session->progress_due)
        return;
    fprintf(stderr, "%s%s", ERASE_LINE, line);
    session->progress_due = now + NEXT_PROGRESS_SECONDS;
    session->progress_shown = true;
}

static void show_message(void *context, const Diagnostic *message) {
    Session *session = context;
    end_progress(session);
    Arena arena = {0};
    Text text = {.arena = &arena};
    text_add_diagnostic(&text, message, session->error_colour);
    fputs(text_string(&text), stderr);
    arena_free(&arena);
}

static void show_failing_rule(void *context, const CheckResult *result) {
    Session *session = context;
    Text text = session_text(session);
    check_add_result(&text, result, session->task.options.required, session->error_colour);
    session_print(session, stderr, &text);
}

// Standard output may be taken by a file, by the graph or by JSON.
static void show_line(void *context, const char *line) {
    Session *session = context;
    const Options *options = &session->task.options;
    bool taken = session->stdout_taken || options->format != FORMAT_TEXT ||
                 (options->mode == MODE_REWRITE && !options->output);
    end_progress(session);
    fprintf(taken ? stderr : stdout, "%s\n", line);
}

static void show_step(void *session, const char *line) {
    show_line(session, line);
    fflush(stdout);
}

// ---- Starting and finishing

static bool is_standard_output(const char *path) {
    struct stat file, out;
    return path_descriptor(path) == STDOUT_FILENO ||
           (stat(path, &file) == 0 && fstat(STDOUT_FILENO, &out) == 0 && !S_ISCHR(file.st_mode) &&
            file.st_dev == out.st_dev && file.st_ino == out.st_ino);
}

static void add_failure_json(Text *text, const DiagnosticLog *log, Exit status,
                             const Session *findings) {
    Json *json = json_report(text);
    json_int(json, "status", status);
    json_array(json, "errors");
    for (int i = 0; i < log->messages.count; i++) {
        const Diagnostic *message = &log->messages.items[i];
        if (!message->is_error)
            continue;
        json_row(json);
        json_string(json, "place", message->place);
        if (message->line) {
            json_int(json, "line", message->line);
            json_int(json, "column", message->column);
        }
        json_string(json, "message", message->text);
        json_end_object(json);
    }
    json_end_array(json);
    if (findings && findings->proof)
        proof_add_json(json, findings->proof);
    if (findings && findings->unaccepted.count)
        apply_add_unaccepted_json(json, &findings->unaccepted);
    json_end_report(json);
}

// A signal handler cannot format them, so they are made beforehand.
static LastWords truncation_words(Session *session) {
    const Options *options = &session->task.options;
    Diagnostic cause = {
        .is_error = true,
        .place = options->operands.count == 1 ? options->operands.items[0] : PROGRAM_NAME,
        .text = "the model or its external data was cut short while it was being read"};
    Text message = session_text(session), report = session_text(session);
    text_add_diagnostic(&message, &cause, session->error_colour);
    if (options->format == FORMAT_JSON)
        add_failure_json(session->stdout_taken ? &message : &report,
                         &(DiagnosticLog){.messages = {&cause, 1, 1}}, EXIT_BAD_INPUT, NULL);
    return (LastWords){text_string(&message), text_string(&report)};
}

static RewriteStatus prepare_files(Session *session) {
    Task *task = &session->task;
    const Options *options = &task->options;
    const char *written[] = {options->output, options->report};
    for (int i = 0; i < COUNT_OF(written); i++)
        session->stdout_taken |= written[i] && is_standard_output(written[i]);
    task->files->interrupts = signals_handle(truncation_words(session));
    if (session->stdout_taken)
        session->colour = session->error_colour;
    Error error; // Writing would refuse the database too, but only after all the work.
    for (int i = 0; i < COUNT_OF(written); i++)
        if (written[i] && run_files_check_output(task->files, written[i], 0, &error) != STATUS_OK)
            return task_fail(task, REWRITE_CANNOT_WRITE, PROGRAM_NAME, &error);
    return REWRITE_OK;
}

RewriteStatus session_start(Session *session, Arena *arena, int count, char *const *words) {
    bool colour = !environment("NO_COLOR"), watched = is_terminal(STDERR_FILENO);
    *session = (Session){.colour = colour && is_terminal(STDOUT_FILENO),
                         .error_colour = colour && watched,
                         .progress_due = clock_seconds() + FIRST_PROGRESS_SECONDS};
    Options options;
    Error error;
    Status status = arguments_parse(arena, count - 1, words + 1, &options, &error);
    read_lock_timeout(&options);
    Observer observer = {session,   show_message, show_failing_rule, watched ? show_progress : NULL,
                         show_line, show_step};
    const char *database = environment("REWRITE_DB");
    Task *task = &session->task;
    task_start(task, arena, &options, observer, database ? database : "rules.db");
    task->command = quote_command(arena, count - 1, words + 1);
    task->diagnostics.log = &session->log;
    return status == STATUS_OK ? prepare_files(session)
                               : task_fail(task, REWRITE_BAD_USAGE, PROGRAM_NAME, &error);
}

Exit session_finish(Session *session, RewriteStatus status) {
    Task *task = &session->task;
    Exit exit = status == REWRITE_OK        ? EXIT_OK
                : status_is_finding(status) ? EXIT_FINDING
                                            : EXIT_BAD_INPUT;
    end_progress(session);
    if (task->options.format != FORMAT_TEXT && !session->reported) {
        Text text =
            session_text(session); // It stands in for the report of a mode that stopped short.
        if (task->options.format == FORMAT_JSON)
            add_failure_json(&text, &session->log, exit, session);
        else
            check_add_junit_errors(&text, &session->log);
        session_print(session, stdout, &text);
    }
    task->diagnostics.log = NULL;
    arena_free(&session->log.arena);
    task_finish(task);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return exit;
    report_error(&task->diagnostics, PROGRAM_NAME, "cannot write to standard output: %s",
                 strerror(errno));
    return EXIT_BAD_INPUT;
}

void session_report_no_memory(void *context) {
    Session *session = context;
    Arena arena = {0};
    session->log = (DiagnosticLog){0};
    session->task =
        (Task){.arena = &arena,
               .options.format = session->task.options.format,
               .diagnostics = {.listener = show_message, .context = session, .log = &session->log}};
    report_error(&session->task.diagnostics, PROGRAM_NAME, "out of memory");
    session_finish(session, REWRITE_NO_MEMORY);
    arena_free(&arena);
}

// ---- Printing

void session_print(Session *session, FILE *stream, const Text *text) {
    static const char *const codes[STYLE_COUNT] = {
        [STYLE_PLAIN] = "\033[0m",  [STYLE_BOLD] = "\033[1m",    [STYLE_FAINT] = "\033[2m",
        [STYLE_RED] = "\033[1;31m", [STYLE_YELLOW] = "\033[33m", [STYLE_GREEN] = "\033[32m",
    };
    end_progress(session);
    session->reported |= stream == stdout;
    stream = session->stdout_taken ? stderr : stream;
    Arena arena = {0};
    Text shown = {.arena = &arena};
    for (const char *next = text_string(text), *end = next + text->length; next < end; next += 2) {
        text_add_printable(&shown, next, strlen(next));
        next += strlen(next);
        if (end - next < 2)
            break;
        text_add(&shown, codes[(unsigned char)next[1] % STYLE_COUNT]);
    }
    fputs(text_string(&shown), stream);
    fflush(stream);
    arena_free(&arena);
}

void session_print_model(Session *session, const Text *text) {
    end_progress(session);
    Text shown = session_text(session);
    if (isatty(STDOUT_FILENO)) {
        text_add_printable(&shown, text_string(text), text->length);
        text = &shown;
    }
    fwrite(text_string(text), 1, text->length, stdout);
    fflush(stdout);
}
