#include "api/task.h"

#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>

#include "base/clock.h"

static void note_database(Task *task) {
    static const char *const companions[] = {"", "-journal", "-wal", "-shm"};
    char resolved[PATH_MAX];
    run_files_add(task->files, task->database, INPUT_DATABASE);
    const char *path = realpath(task->database, resolved) ? resolved : task->database;
    for (int i = 0; i < COUNT_OF(companions); i++)
        run_files_add(task->files, arena_format(task->arena, "%s%s", path, companions[i]),
                      INPUT_DATABASE);
}

void task_start(Task *task, Arena *arena, const Options *options, Observer observer,
                const char *database) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *task = (Task){
        .arena = arena,
        .options = *options,
        .observer = observer,
        .diagnostics = {.listener = observer.message, .context = observer.context},
        .files = COPY_ARRAY(arena, RunFiles, &(RunFiles){.arena = arena}, 1),
        .started_at = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec,
        .started_clock = clock_seconds(),
    };
    task->options.check.files = task->files;
    if (!options->no_database)
        task->database = options->database ? options->database : database;
    if (task->database)
        note_database(task);
}

void task_finish(Task *task) {
    store_close(task->store);
    task->store = NULL;
}

RewriteStatus task_fail(Task *task, RewriteStatus kind, const char *place, const Error *error) {
    report_error(&task->diagnostics, place, "%s", error->message);
    return kind;
}

void task_progress(Task *task, const char *format, ...) {
    if (!task->observer.progress)
        return;
    char line[80];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    Arena scratch = {0}; // The checker's threads call this too.
    task->observer.progress(task->observer.context, string_printable(&scratch, line));
    arena_free(&scratch);
}
