// rewrite --lsp: connects the language server to standard input and output.
#include "command/modes/modes.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "api/rules/assembly.h"
#include "server/server.h"

// The end of the input ends the server, as the editor has gone.
static ServerState read_input(Server *server, ServerState state, Text *output) {
    char bytes[1 << 16];
    ssize_t length = read(STDIN_FILENO, bytes, sizeof bytes);
    if (length > 0)
        return server_receive(server, bytes, (size_t)length, output);
    if (length < 0 && (errno == EINTR || errno == EAGAIN))
        return state;
    return state == SERVER_SHUT_DOWN ? SERVER_ENDED : SERVER_ABANDONED;
}

static ServerState serve(Server *server, int wakeup) {
    ServerState state = SERVER_NEW;
    while (state < SERVER_ENDED && !ferror(stdout)) {
        struct pollfd waits[] = {{STDIN_FILENO, .events = POLLIN}, {wakeup, .events = POLLIN}};
        if (poll(waits, COUNT_OF(waits), -1) < 0 && errno != EINTR)
            return SERVER_ABANDONED;
        Arena arena = {0};
        Text output = {.arena = &arena};
        char byte;
        if (waits[1].revents && read(wakeup, &byte, 1) == 1)
            server_collect(server, &output);
        if (waits[0].revents)
            state = read_input(server, state, &output);
        fwrite(text_string(&output), 1, output.length, stdout);
        fflush(stdout);
        arena_free(&arena);
    }
    return state;
}

RewriteStatus mode_serve(Session *session) {
    Task *task = &session->task;
    PROCEED(assembly_find_files(task, &(SourceVec){0}, &(Words){0}));
    session->reported = true;
    int wakeup[2];
    if (pipe2(wakeup, O_CLOEXEC) != 0) {
        report_error(&task->diagnostics, PROGRAM_NAME, "cannot make a pipe: %s", strerror(errno));
        return REWRITE_CANNOT_CHECK;
    }
    Server *server =
        server_new(task->arena, &(ServerOptions){library_shipped, task->options.rule_paths,
                                                 .wakeup = wakeup[1]});
    ServerState state = serve(server, wakeup[0]);
    server_free(server);
    close(wakeup[0]);
    close(wakeup[1]);
    if (state == SERVER_LOST) {
        report_error(&task->diagnostics, PROGRAM_NAME,
                     "a message has no header with a Content-Length of at most 64 MiB");
        return REWRITE_BAD_USAGE;
    }
    // The protocol asks for the status 1 if there was no shutdown.
    return state == SERVER_ENDED ? REWRITE_OK : REWRITE_DIFFERS;
}
