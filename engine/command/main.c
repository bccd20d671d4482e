// The program: reads the command line and hands over to a mode.
#include <signal.h>

#include "base/heap.h"
#include "command/modes/modes.h"

static Exit show_help(Session *session) {
    Text text = session_text(session);
    options_add_help(&text);
    session_print(session, stdout, &text);
    return EXIT_OK;
}

static Exit show_version(Session *session) {
    Text text = session_text(session);
    text_add(&text, session->options.format == FORMAT_JSON ? "{\"version\": \"" REWRITE_VERSION
                                                             "\"}\n"
                                                           : PROGRAM_NAME " " REWRITE_VERSION "\n");
    session_print(session, stdout, &text);
    return EXIT_OK;
}

static Exit (*const MODES[MODE_COUNT])(Session *session) = {
    [MODE_REWRITE] = mode_rewrite, [MODE_RUN] = mode_run,   [MODE_CHECK] = mode_check,
    [MODE_COMPILE] = mode_compile, [MODE_DIFF] = mode_diff, [MODE_EXPLAIN] = mode_explain,
    [MODE_BISECT] = mode_bisect,   [MODE_LIST] = mode_list, [MODE_FORGET] = mode_forget,
    [MODE_PRUNE] = mode_prune,     [MODE_HELP] = show_help, [MODE_VERSION] = show_version,
};

int main(int argc, char **argv) {
    // A limit on file size is then a write error like a full disk, which cleans up after itself.
    signal(SIGXFSZ, SIG_IGN);
    heap_prepare();
    Arena arena = {0};
    Session session;
    Exit status = session_start(&session, &arena, argc, argv);
    if (status == EXIT_OK)
        status = MODES[session.options.mode](&session);
    status = session_finish(&session, status);
    arena_free(&arena);
    return (int)status;
}
