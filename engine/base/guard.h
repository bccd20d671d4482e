// Stopping work in the middle, because memory has run out or the caller has cancelled it.
//
// Allocation never fails in the engine, so most functions have no path for failure. Instead, work
// runs under a Guard, which knows every block of memory and every other resource that the work
// holds. Stopping releases the resources and jumps straight back to guard_run. The work's data may
// then be half changed, so all that is left to do with it is guard_free.
//
// Each thread has at most one current guard, which the functions that take none use. Without one,
// nothing is recorded, and running out of memory aborts.
#pragma once

#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

typedef enum Stop { STOP_NONE, STOP_NO_MEMORY, STOP_CANCELLED } Stop;

typedef struct Link {
    struct Link *older, *newer;
} Link;

typedef void GuardAction(void *object);

// Start one with guard_init, and do not move it.
typedef struct Guard {
    const atomic_bool *cancelled;                   // May be NULL.
    void (*large_block)(char *memory, size_t size); // Told of each block of a megabyte or more.
    bool refused_memory;                            // Whether guard_allocate has returned NULL.

    Link blocks;
    struct Hold *holds;
    Stop stop;
    jmp_buf exit;
    struct Guard *outer;
    locale_t outer_locale;
    fenv_t outer_arithmetic;
    pthread_mutex_t lock; // Guards the next two.
    GuardAction *interrupt;
    void *interrupted;
} Guard;

// The two settings are those of the current guard if `inherits` is set, and else NULL.
void guard_init(Guard *guard, bool inherits);
// Calls `work` in the C locale and with default rounding, whatever this thread's are.
Stop guard_run(Guard *guard, GuardAction *work, void *object);
// Releases all that the guard's work has left.
void guard_free(Guard *guard);
// Makes the memory of a guard that has finished on another thread the current one's.
void guard_adopt(Guard *finished);
// Calls code that is not the engine's, with the settings that the thread had before guard_run.
void guard_call_out(GuardAction *callback, void *object);

_Noreturn void guard_stop(Stop stop);
bool guard_is_cancelled(void);
// Stops if the work has been cancelled. Every loop that may take long calls this, or allocates.
void guard_poll(void);

// Like malloc. It returns NULL only for 64 MiB or more, a size that a file or a rule has chosen.
void *guard_allocate(size_t size);
void guard_release(void *memory);
// Page faults cost more than filling the pages does, so every block asks for the largest.
enum { HUGE_PAGE_BYTES = 2 << 20 };
void ask_for_huge_pages(char *memory, size_t size);

// Until guard_drop, stopping calls `release` on the object, which must not move. Call this at once
// after taking the resource. `release` may call guard_drop, and must not allocate.
void guard_hold(GuardAction *release, void *object);
void guard_drop(const void *object);
void guard_hold_descriptor(int *descriptor);
void guard_lock(pthread_mutex_t *lock);
void guard_unlock(pthread_mutex_t *lock);

// Says how another thread can end a long call that cannot poll. Pass NULL once it has returned.
void guard_allow_interrupt(GuardAction *interrupt, void *object);
void guard_interrupt(Guard *guard);
