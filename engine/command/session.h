// What every mode shares: the task that the command line describes, and the terminal.
#pragma once

#include "api/operations/apply.h"

typedef enum Exit {
    EXIT_OK,
    EXIT_FINDING, // A failing rule, models that differ, rules that loop, a program that is too big.
    EXIT_BAD_INPUT // Or bad usage.
} Exit;

typedef struct Session {
    Task task;
    DiagnosticLog log;         // For a JSON report of a failure.
    UnacceptedVec unaccepted;  // For that too.
    const ModelProof *proof;   // For that too, if a rewrite was not proved.
    bool reported;             // Whether anything has gone to standard output.
    bool colour, error_colour; // On standard output, and on standard error.
    bool stdout_taken;         // A file is written there, so reports go to standard error.
    double progress_due;       // When to draw the next progress line.
    bool progress_shown;
} Session;

// Parses the command line, which starts with the program's name.
RewriteStatus session_start(Session *session, Arena *arena, int count, char *const *words);
// Takes the mode's status, and returns the program's.
Exit session_finish(Session *session, RewriteStatus status);
// Finishes a session that was stopped, and whose memory has been freed.
void session_report_no_memory(void *context);

static inline Text session_text(const Session *session) {
    return (Text){.arena = session->task.arena};
}

static inline RewriteSource session_operand(const Session *session, int index) {
    return rewrite_file(session->task.options.operands.items[index]);
}

// Spells out any control characters, so that no name can command the terminal.
void session_print(Session *session, FILE *stream, const Text *text);
// On standard output, and byte for byte unless that is a terminal.
void session_print_model(Session *session, const Text *text);
