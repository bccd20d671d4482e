#include "command/heap.h"

#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/guard.h"

enum { MAPPED_AHEAD = 4 * HUGE_PAGE_BYTES };

#if defined(__GLIBC__) && defined(MADV_POPULATE_WRITE) && !defined(__SANITIZE_ADDRESS__)

void heap_prepare(void) {
    enum { USUAL_MMAP_MAX = 65536 };
    struct rlimit space; // If it is limited, the model's files need their share.
    bool is_unlimited = getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur == RLIM_INFINITY;
    size_t reserved = is_unlimited ? 1 << 30 : 256 << 20;
    mallopt(M_TRIM_THRESHOLD, (int)(reserved + reserved / 2));
    mallopt(M_MMAP_MAX, 0);
    char *heap = malloc(reserved);
    if (heap)
        ask_for_huge_pages(heap, reserved);
    free(heap);
    mallopt(M_MMAP_MAX, USUAL_MMAP_MAX);
}

// It changes no byte, so the pages may be in use, and nobody need wait for it.
static void *map_pages(void *start) {
    for (char *page = start; page < (char *)start + MAPPED_AHEAD; page += HUGE_PAGE_BYTES)
        madvise(page, HUGE_PAGE_BYTES, MADV_POPULATE_WRITE);
    return NULL;
}

// Within the reserved space, the next blocks will come from just after this one.
static void map_ahead(char *end) {
    pthread_t thread;
    if ((uintptr_t)end + HUGE_PAGE_BYTES + MAPPED_AHEAD <= (uintptr_t)sbrk(0) &&
        pthread_create(&thread, NULL, map_pages, end + -(uintptr_t)end % HUGE_PAGE_BYTES) == 0)
        pthread_detach(thread);
}

#else

void heap_prepare(void) {
}

static void map_ahead(const char *end) {
    (void)end;
}

#endif

void heap_note_large_block(char *memory, size_t size) {
    map_ahead(memory + size);
}
