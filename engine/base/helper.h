// A second thread that does one piece of work while this one does another.
#pragma once

#include "base/guard.h"

typedef struct Helper {
    Guard guard;
    GuardAction *work;
    void *object;
    pthread_t thread;
} Helper;

// Returns false if there can be no thread. Otherwise helper_finish must follow, and until then the
// Helper must not move, and the two threads must not use one arena.
bool helper_start(Helper *helper, GuardAction *work, void *object);
// Waits for the work, and takes over its memory. If the work was stopped, so is this thread's.
void helper_finish(Helper *helper);
