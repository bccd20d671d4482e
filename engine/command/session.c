// The start and end of a session, and its use of the terminal.
#include "command/session.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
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

static const char *database_path(const Options *options) {
    if (options->no_database)
        return NULL;
    const char *path = options->database ? options->database : environment("REWRITE_DB");
    return path ? path : "rules.db";
}

static void note_database(Session *session) {
    static const char *const companions[] = {"", "-journal", "-wal", "-shm"};
    char resolved[PATH_MAX];
    run_files_add(session->files, session->database, INPUT_DATABASE);
    const char *path = realpath(session->database, resolved) ? resolved : session->database;
    for (int i = 0; i < COUNT_OF(companions); i++)
        run_files_add(session->files, arena_format(session->arena, "%s%s", path, companions[i]),
                      INPUT_DATABASE);
}

static bool is_standard_output(const char *path) {
    struct stat file, out;
    return path_descriptor(path) == STDOUT_FILENO ||
           (stat(path, &file) == 0 && fstat(STDOUT_FILENO, &out) == 0 && !S_ISCHR(file.st_mode) &&
            file.st_dev == out.st_dev && file.st_ino == out.st_ino);
}

static Exit prepare_files(Session *session) {
    const Options *options = &session->options;
    Arena *arena = session->arena;
    const char *message = arena_format(
        arena, "%s: error: the model or its external data was cut short while it was being read\n",
        options->operands.count == 1 ? options->operands.items[0] : PROGRAM_NAME);
    session->files->interrupts = signals_handle(string_printable(arena, message));
    session->options.check.files = session->files;
    if (session->database)
        note_database(session);
    const char *written = options->output ? options->output : options->report;
    if (!written)
        return EXIT_OK;
    session->stdout_taken = is_standard_output(written);
    if (session->stdout_taken)
        session->colour = session->diagnostics.colour;
    Error error; // Writing would refuse the database too, but only after all the work.
    return run_files_check_output(session->files, written, 0, &error) == STATUS_OK
               ? EXIT_OK
               : session_refuse(session, PROGRAM_NAME, &error);
}

Exit session_start(Session *session, Arena *arena, int count, char *const *words) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    bool colour = !environment("NO_COLOR"), watched = is_terminal(STDERR_FILENO);
    double clock = clock_seconds();
    *session = (Session){
        .arena = arena,
        .diagnostics = {.stream = stderr, .colour = colour && watched},
        .colour = colour && is_terminal(STDOUT_FILENO),
        .command = quote_command(arena, count - 1, words + 1),
        .started_at = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec,
        .started_clock = clock,
        .progress_due = watched ? clock + FIRST_PROGRESS_SECONDS : INFINITY,
        .files = COPY_ARRAY(arena, RunFiles, &(RunFiles){.arena = arena}, 1),
    };
    session->diagnostics.log = &session->log;
    if (!options_parse(arena, count - 1, words + 1, &session->options, &session->diagnostics))
        return EXIT_BAD_INPUT;
    session->database = database_path(&session->options);
    return prepare_files(session);
}

// Stands in for the report of a mode that did not get as far.
static void report_failure_json(Session *session, Exit status) {
    Text text = session_text(session);
    text_format(&text, "{\"status\": %d, \"errors\": [", (int)status);
    for (int i = 0, shown = 0; i < session->log.messages.count; i++) {
        const Diagnostic *message = &session->log.messages.items[i];
        if (!message->is_error)
            continue;
        text_add(&text, shown++ ? ",\n  {\"place\": " : "\n  {\"place\": ");
        text_add_json(&text, message->place);
        if (message->line)
            text_format(&text, ", \"line\": %d, \"column\": %d", message->line, message->column);
        text_add(&text, ", \"message\": ");
        text_add_json(&text, message->text);
        text_add(&text, "}");
    }
    text_add(&text, "\n]}\n");
    session_print(session, stdout, &text);
}

Exit session_finish(Session *session, Exit status) {
    session_end_progress(session);
    if (session->options.format == FORMAT_JSON && !session->reported)
        report_failure_json(session, status);
    if (session->options.format == FORMAT_JUNIT && !session->reported) {
        Text text = session_text(session);
        check_add_junit_errors(&text, &session->log);
        session_print(session, stdout, &text);
    }
    session->diagnostics.log = NULL;
    arena_free(&session->log.arena);
    store_close(session->store);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    report_error(&session->diagnostics, PROGRAM_NAME, "cannot write to standard output: %s",
                 strerror(errno));
    return EXIT_BAD_INPUT;
}

Exit session_refuse(Session *session, const char *place, const Error *error) {
    session_end_progress(session);
    report_error(&session->diagnostics, place, "%s", error->message);
    return EXIT_BAD_INPUT;
}

void session_print(Session *session, FILE *stream, const Text *text) {
    static const char *const codes[STYLE_COUNT] = {
        [STYLE_PLAIN] = "\033[0m",  [STYLE_BOLD] = "\033[1m",    [STYLE_FAINT] = "\033[2m",
        [STYLE_RED] = "\033[1;31m", [STYLE_YELLOW] = "\033[33m", [STYLE_GREEN] = "\033[32m",
    };
    session_end_progress(session);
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
    session_end_progress(session);
    Text shown = session_text(session);
    if (isatty(STDOUT_FILENO)) {
        text_add_printable(&shown, text_string(text), text->length);
        text = &shown;
    }
    fwrite(text_string(text), 1, text->length, stdout);
    fflush(stdout);
}

void session_progress(Session *session, const char *format, ...) {
    double now = clock_seconds();
    if (now < session->progress_due)
        return;
    char line[80];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s%s", ERASE_LINE, line);
    session->progress_due = now + NEXT_PROGRESS_SECONDS;
    session->progress_shown = true;
}

void session_end_progress(Session *session) {
    if (session->progress_shown)
        fputs(ERASE_LINE, stderr);
    session->progress_shown = false;
}
