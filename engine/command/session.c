// The start and end of a session, and its use of the terminal.
#include "command/session.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"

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

static bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return string_equal(a, b) || (stat(a, &first) == 0 && stat(b, &second) == 0 &&
                                  first.st_dev == second.st_dev && first.st_ino == second.st_ino);
}

static Exit protect_database(Session *session, const char *written) {
    if (!written || !session->database || !is_same_file(written, session->database))
        return EXIT_OK;
    report_error(&session->diagnostics, written, "this is the database, and is not overwritten");
    return EXIT_BAD_INPUT;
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
    };
    session->diagnostics.log = &session->log;
    if (!options_parse(arena, count - 1, words + 1, &session->options, &session->diagnostics))
        return EXIT_BAD_INPUT;
    session->database = database_path(&session->options);
    PROCEED(protect_database(session, session->options.output));
    return protect_database(session, session->options.report);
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
    session_end_progress(session);
    fwrite(text_string(text), 1, text->length, stream);
    fflush(stream);
    session->reported |= stream == stdout;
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
