#include "base/guard.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

// If a smaller block cannot be had, the machine is at fault and not the input. Going on without it
// would make a fold or a verdict depend on the machine.
enum { REFUSABLE_BLOCK = 64 << 20 };
enum { LARGE_BLOCK = 1 << 20 };

typedef struct Hold {
    struct Hold *older;
    GuardAction *release;
    void *object;
} Hold;

// An arena is too small and too common a thing to carry a pointer to its guard.
static _Thread_local Guard *current;

void guard_init(Guard *guard, bool inherits) {
    *guard = (Guard){.blocks = {&guard->blocks, &guard->blocks}, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (inherits && current) {
        guard->cancelled = current->cancelled;
        guard->large_block = current->large_block;
    }
}

// ---- Running and stopping

static void enter(Guard *guard) {
    guard->outer = current;
    current = guard;
    guard->outer_locale = uselocale(newlocale(LC_ALL_MASK, "C", NULL));
    fegetenv(&guard->outer_arithmetic);
    fesetenv(FE_DFL_ENV);
}

static void leave(const Guard *guard) {
    fesetenv(&guard->outer_arithmetic);
    freelocale(uselocale(guard->outer_locale));
    current = guard->outer;
}

Stop guard_run(Guard *guard, GuardAction *work, void *object) {
    guard->stop = STOP_NONE;
    enter(guard);
    if (!setjmp(guard->exit))
        work(object);
    leave(guard);
    return guard->stop;
}

void guard_call_out(GuardAction *callback, void *object) {
    Guard *guard = current;
    leave(guard);
    callback(object);
    enter(guard);
}

static void release_holds(Guard *guard) {
    while (guard->holds) {
        Hold hold = *guard->holds;
        free(guard->holds);
        guard->holds = hold.older;
        hold.release(hold.object);
    }
}

// Resources are released before the jump, since some are described on the stack.
void guard_stop(Stop stop) {
    if (!current)
        abort();
    release_holds(current);
    current->stop = stop;
    longjmp(current->exit, 1);
}

bool guard_is_cancelled(void) {
    return current && current->cancelled && *current->cancelled;
}

void guard_poll(void) {
    if (guard_is_cancelled())
        guard_stop(STOP_CANCELLED);
}

// ---- Memory

static void link_block(Link *block) {
    *block = current ? (Link){current->blocks.older, &current->blocks} : (Link){block, block};
    block->older->newer = block->newer->older = block;
}

static Link *unlink_block(Link *block) {
    block->older->newer = block->newer;
    block->newer->older = block->older;
    return block;
}

void ask_for_huge_pages(char *memory, size_t size) {
    size_t before = -(uintptr_t)memory % HUGE_PAGE_BYTES;
    if (size >= before + HUGE_PAGE_BYTES)
        madvise(memory + before, (size - before) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES,
                MADV_HUGEPAGE);
}

void *guard_allocate(size_t size) {
    guard_poll();
    Link *block = size < SIZE_MAX / 2 ? malloc(sizeof(Link) + size) : NULL;
    if (!block) {
        if (size < REFUSABLE_BLOCK)
            guard_stop(STOP_NO_MEMORY);
        if (current)
            current->refused_memory = true;
        return NULL;
    }
    link_block(block);
    ask_for_huge_pages((char *)(block + 1), size);
    if (size >= LARGE_BLOCK && current && current->large_block)
        current->large_block((char *)(block + 1), size);
    return block + 1;
}

void guard_release(void *memory) {
    if (memory)
        free(unlink_block((Link *)memory - 1));
}

void guard_adopt(Guard *finished) {
    while (finished->blocks.older != &finished->blocks)
        link_block(unlink_block(finished->blocks.older));
}

void guard_free(Guard *guard) {
    release_holds(guard);
    for (Link *block = guard->blocks.older, *older; block != &guard->blocks; block = older) {
        older = block->older;
        free(block);
    }
    guard->blocks = (Link){&guard->blocks, &guard->blocks};
}

// ---- Other resources

void guard_hold(GuardAction *release, void *object) {
    if (!current)
        return;
    Hold *hold = malloc(sizeof *hold);
    if (!hold) {
        release(object);
        guard_stop(STOP_NO_MEMORY);
    }
    *hold = (Hold){current->holds, release, object};
    current->holds = hold;
}

void guard_drop(const void *object) {
    for (Hold **place = current ? &current->holds : NULL; place && *place;
         place = &(*place)->older) {
        Hold *hold = *place;
        if (hold->object == object) {
            *place = hold->older;
            free(hold);
            return;
        }
    }
}

static void close_descriptor(void *descriptor) {
    close(*(int *)descriptor);
}

void guard_hold_descriptor(int *descriptor) {
    guard_hold(close_descriptor, descriptor);
}

static void unlock(void *lock) {
    pthread_mutex_unlock(lock);
}

void guard_lock(pthread_mutex_t *lock) {
    pthread_mutex_lock(lock);
    guard_hold(unlock, lock);
}

void guard_unlock(pthread_mutex_t *lock) {
    guard_drop(lock);
    unlock(lock);
}

void guard_allow_interrupt(GuardAction *interrupt, void *object) {
    if (!current)
        return;
    pthread_mutex_lock(&current->lock);
    current->interrupt = interrupt;
    current->interrupted = object;
    pthread_mutex_unlock(&current->lock);
}

void guard_interrupt(Guard *guard) {
    pthread_mutex_lock(&guard->lock);
    if (guard->interrupt)
        guard->interrupt(guard->interrupted);
    pthread_mutex_unlock(&guard->lock);
}
