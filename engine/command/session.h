// What every mode shares: the options, the terminal, the rule library and the database.
#pragma once

#include "command/options.h"
#include "store/store.h"

typedef enum Exit {
    EXIT_OK,
    EXIT_FINDING, // A failing rule, models that differ, rules that loop, a program that is too big.
    EXIT_BAD_INPUT // Or bad usage.
} Exit;

// Hands any exit status but EXIT_OK on to the caller. Its cause has been reported by then.
#define PROCEED(call)                                                                              \
    do {                                                                                           \
        Exit proceeded = (call);                                                                   \
        if (proceeded != EXIT_OK)                                                                  \
            return proceeded;                                                                      \
    } while (0)

typedef struct Session {
    Arena *arena;
    Options options;
    Diagnostics diagnostics;
    DiagnosticLog log; // For a JSON report of a failure.
    bool reported;     // Whether anything has gone to standard output.
    bool colour;       // On standard output.
    const char *command;
    double started_at, started_clock;
    double progress_due; // When to draw the next progress line; infinite off a terminal.
    bool progress_shown;

    RunFiles *files;
    bool stdout_taken; // A file is written there, so reports go to standard error.

    Library *library;
    RuleVec shipped; // Also those whose place a user's rule has taken.

    const char *database; // NULL under --no-db.
    Store *store;         // NULL if there is no file yet, or if it has failed.
    bool store_failed, store_created;
    const char *checker; // This build's identity, to which a stored verdict adds Z3's.
    StoredItemVec stored;
    RuleVec supplied; // The stored items that are in the library.
} Session;

// Parses the command line, which starts with the program's name.
Exit session_start(Session *session, Arena *arena, int count, char *const *words);
// Takes the mode's exit status, and returns the program's.
Exit session_finish(Session *session, Exit status);

// "PLACE: error: ...", for bad input.
Exit session_refuse(Session *session, const char *place, const Error *error);
static inline Text session_text(const Session *session) {
    return (Text){.arena = session->arena};
}

// Spells out any control characters, so that no name can command the terminal.
void session_print(Session *session, FILE *stream, const Text *text);
// On standard output, and byte for byte unless that is a terminal.
void session_print_model(Session *session, const Text *text);
// One line on a terminal's standard error, redrawn now and then once the work has taken a while.
void session_progress(Session *session, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void session_end_progress(Session *session);
