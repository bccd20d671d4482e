// What is behind the handles of rewrite.h.
//
// A call runs under a guard (see base/guard.h): the Rewrite's own if it only changes options, and
// else that of a result. An operation builds all that it needs, the rule library included, under
// the guard of a new result. So one that is stopped has changed nothing else, and is simply freed.
#pragma once

#include "api/task.h"
#include "base/guard.h"

struct Rewrite {
    atomic_int users; // The caller, and each result.
    atomic_bool cancelled;
    Guard guard;
    Arena arena;
    Options options;
    RewriteListener *listener;
    void *context;
    RewriteError error;
    char *error_strings;
};

typedef RewriteStatus Entry(void *context);

// Runs one call of the interface, and leaves the handle's error to match the status.
RewriteStatus handle_call(Rewrite *rw, Guard *guard, Entry *call, void *context);
// Ends a call that cannot start. The message must be a constant.
RewriteStatus handle_refuse(Rewrite *rw, RewriteStatus kind, const char *message);
// Passes what a task tells on to the listener, and keeps the first error.
Observer handle_observer(Rewrite *rw);
