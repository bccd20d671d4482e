// What every operation works with: the options, the rule library, the database, and whoever is
// told how it goes. The command has one Task, and the library one for each result.
#pragma once

#include "api/options.h"
#include "store/store.h"

// Hands any status but REWRITE_OK on to the caller. Its cause has been reported by then.
#define PROCEED(call)                                                                              \
    do {                                                                                           \
        RewriteStatus proceeded = (call);                                                          \
        if (proceeded != REWRITE_OK)                                                               \
            return proceeded;                                                                      \
    } while (0)

// Each line is printable, and has no line feed at its end.
typedef struct Observer {
    void *context;
    void (*message)(void *context, const Diagnostic *message);
    void (*rule_fails)(void *context, const CheckResult *result); // At the gate.
    void (*progress)(void *context, const char *line);            // May be NULL.
    void (*trace)(void *context, const char *line);
    void (*step)(void *context, const char *line);
} Observer;

typedef VEC(Source) SourceList;

typedef struct Task {
    Arena *arena;
    Options options;
    Observer observer;
    Diagnostics diagnostics;
    RunFiles *files;
    const char *command; // These three are for the history of runs.
    double started_at, started_clock;

    Library *library;
    SourceList sources; // Of the files that have been compiled into it.
    RuleVec shipped;    // Also those whose place a user's rule has taken.

    const char *database; // NULL without one.
    Store *store;         // NULL if there is no file yet, or if it has failed.
    bool store_failed, store_created;
    const char *checker; // This build's identity, to which a stored verdict adds Z3's.
    StoredItemVec stored;
    RuleVec supplied; // The stored items that are in the library.

    struct Watch
        *watch; // Over the user's rules that the gate has admitted; NULL if there are none.
} Task;

// `database` is used if the options name none, and may be NULL.
void task_start(Task *task, Arena *arena, const Options *options, Observer observer,
                const char *database);
// Closes the database.
void task_finish(Task *task);

// Reports the error, and returns `kind`.
RewriteStatus task_fail(Task *task, RewriteStatus kind, const char *place, const Error *error);
void task_progress(Task *task, const char *format, ...) __attribute__((format(printf, 2, 3)));

static inline bool status_is_finding(RewriteStatus status) {
    return status != REWRITE_OK && status < REWRITE_BAD_USAGE;
}
