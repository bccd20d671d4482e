// The program: reads the command line and hands over to a mode.
#include <signal.h>

#include "base/guard.h"
#include "base/json.h"
#include "command/arguments.h"
#include "command/heap.h"
#include "command/modes/modes.h"

static RewriteStatus show_help(Session *session) {
    Text text = session_text(session);
    arguments_add_help(&text);
    session_print(session, stdout, &text);
    return REWRITE_OK;
}

static RewriteStatus show_version(Session *session) {
    Text text = session_text(session);
    if (session->task.options.format == FORMAT_JSON) {
        Json *json = json_report(&text);
        json_string(json, "version", rewrite_version());
        json_end_report(json);
    } else {
        text_format(&text, PROGRAM_NAME " %s\n", rewrite_version());
    }
    session_print(session, stdout, &text);
    return REWRITE_OK;
}

static RewriteStatus (*const MODES[MODE_COUNT])(Session *session) = {
    [MODE_REWRITE] = mode_rewrite, [MODE_RUN] = mode_run,         [MODE_CHECK] = mode_check,
    [MODE_COMPILE] = mode_compile, [MODE_DIFF] = mode_diff,       [MODE_EXPLAIN] = mode_explain,
    [MODE_BISECT] = mode_bisect,   [MODE_LIST] = mode_list,       [MODE_FORGET] = mode_forget,
    [MODE_PRUNE] = mode_prune,     [MODE_FORMAT] = mode_format,   [MODE_SERVE] = mode_serve,
    [MODE_HELP] = show_help,       [MODE_VERSION] = show_version,
};

typedef struct Invocation {
    int count;
    char **words;
    Session session;
    Exit exit;
} Invocation;

static void run_program(void *context) {
    Invocation *program = context;
    Arena arena = {0};
    Session *session = &program->session;
    RewriteStatus status = session_start(session, &arena, program->count, program->words);
    if (status == REWRITE_OK)
        status = MODES[session->task.options.mode](session);
    program->exit = session_finish(session, status);
    arena_free(&arena);
}

int main(int argc, char **argv) {
    // A limit on file size is then a write error like a full disk, which cleans up after itself.
    signal(SIGXFSZ, SIG_IGN);
    heap_prepare();
    Invocation program = {argc, argv, .exit = EXIT_BAD_INPUT};
    Guard guard;
    guard_init(&guard, false);
    guard.large_block = heap_note_large_block;
    if (guard_run(&guard, run_program, &program) != STOP_NONE) {
        guard_free(&guard);
        if (guard_run(&guard, session_report_no_memory, &program.session) != STOP_NONE)
            fputs(PROGRAM_NAME ": error: out of memory\n", stderr);
    }
    return (int)program.exit;
}
