#include "base/arena.h"

#include <limits.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// Under AddressSanitizer, what an arena has not handed out is poisoned, and allocations are apart.
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { GAP = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
enum { GAP = 0 };
#endif

enum { FIRST_BLOCK = 8 << 10, LARGEST_BLOCK = 32 << 20, LARGE = 256 << 10, HUGE_PAGE = 2 << 20 };

enum { FIRST_CAPACITY = 8 };

struct ArenaBlock {
    ArenaBlock *older;
    size_t size; // With this header.
};

void arena_exhausted(void) {
    fputs("rewrite: error: out of memory\n", stderr);
    abort();
}

// Faults on small pages would cost more than filling them.
static void ask_for_huge_pages(char *memory, size_t size) {
    size_t before = -(uintptr_t)memory % HUGE_PAGE;
    if (memory && size >= before + HUGE_PAGE)
        madvise(memory + before, (size - before) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

void arena_prepare_heap(void) {
#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__)
    enum { HEAP = 256 << 20, USUAL_MMAP_MAX = 65536 };
    mallopt(M_TRIM_THRESHOLD, 2 * HEAP);
    mallopt(M_MMAP_MAX, 0);
    char *heap = malloc(HEAP);
    ask_for_huge_pages(heap, HEAP);
    free(heap);
    mallopt(M_MMAP_MAX, USUAL_MMAP_MAX);
#endif
}

static ArenaBlock *block_new(size_t size) {
    ArenaBlock *block = malloc(size);
    ask_for_huge_pages((char *)block, size);
    if (block)
        *block = (ArenaBlock){.size = size};
    return block;
}

static bool add_block(Arena *arena, size_t bytes) {
    size_t needed = bytes + sizeof(ArenaBlock);
    ArenaBlock *block = arena->spare;
    if (block && block->size >= needed) {
        arena->spare = block->older;
    } else {
        size_t size = arena->blocks ? 2 * arena->blocks->size : FIRST_BLOCK;
        while (size < needed)
            size *= 2;
        block = block_new(size < LARGEST_BLOCK ? size : LARGEST_BLOCK);
        if (!block)
            return false;
    }
    block->older = arena->blocks;
    arena->blocks = block;
    arena->next = (char *)(block + 1);
    arena->end = (char *)block + block->size;
    ASAN_POISON_MEMORY_REGION(arena->next, (size_t)(arena->end - arena->next));
    return true;
}

static void *allocate_large(Arena *arena, size_t bytes) {
    ArenaBlock *block = bytes < SIZE_MAX / 2 ? block_new(bytes + sizeof(ArenaBlock)) : NULL;
    if (!block)
        return NULL;
    block->older = arena->large;
    arena->large = block;
    return block + 1;
}

void *arena_try(Arena *arena, size_t bytes) {
    if (bytes >= LARGE)
        return allocate_large(arena, bytes);
    size_t padded = (bytes + GAP + ARENA_ALIGNMENT - 1) & ~(size_t)(ARENA_ALIGNMENT - 1);
    if ((!arena->next || padded > (size_t)(arena->end - arena->next)) && !add_block(arena, padded))
        return NULL;
    void *memory = arena->next;
    arena->next += padded;
    ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    return memory;
}

void *arena_take_more(Arena *arena, size_t count, size_t size) {
    size_t bytes;
    void *memory = __builtin_mul_overflow(count, size, &bytes) ? NULL : arena_try(arena, bytes);
    if (!memory)
        arena_exhausted();
    return memory;
}

char *arena_string(Arena *arena, const char *text, size_t length) {
    char *copy = arena_take(arena, length + 1, 1);
    if (length)
        memcpy(copy, text, length);
    copy[length] = '\0';
    return copy;
}

char *arena_format(Arena *arena, const char *format, ...) {
    char small[256];
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(small, sizeof small, format, arguments);
    va_end(arguments);
    if (length < sizeof small)
        return arena_string(arena, small, length);
    char *text = arena_take(arena, length + 1, 1);
    va_start(arguments, format);
    vsnprintf(text, length + 1, format, arguments);
    va_end(arguments);
    return text;
}

__attribute__((noinline)) static void *grow_full(Arena *arena, const void *items, int *capacity,
                                                 size_t size) {
    int old = *capacity;
    if (old > INT_MAX / 2)
        arena_exhausted();
    *capacity = 2 * old;
    return memcpy(arena_take(arena, (size_t)*capacity, size), items, (size_t)old * size);
}

// Most arrays never grow again, so the first time is kept short.
void *arena_grow(Arena *arena, const void *items, int *capacity, size_t size) {
    if (*capacity)
        return grow_full(arena, items, capacity, size);
    *capacity = FIRST_CAPACITY;
    return arena_take(arena, FIRST_CAPACITY, size);
}

static void free_blocks(ArenaBlock **newest, const ArenaBlock *kept) {
    while (*newest != kept) {
        ArenaBlock *block = *newest;
        *newest = block->older;
        free(block);
    }
}

void arena_rewind(Arena *arena, ArenaMark mark) {
    free_blocks(&arena->large, mark.large);
    while (arena->blocks != mark.blocks) {
        ArenaBlock *block = arena->blocks;
        arena->blocks = block->older;
        block->older = arena->spare;
        arena->spare = block;
        ASAN_POISON_MEMORY_REGION(block + 1, block->size - sizeof *block);
    }
    arena->next = mark.next;
    arena->end = mark.end;
    if (mark.next)
        ASAN_POISON_MEMORY_REGION(mark.next, (size_t)(mark.end - mark.next));
}

void arena_free(Arena *arena) {
    free_blocks(&arena->large, NULL);
    free_blocks(&arena->blocks, NULL);
    free_blocks(&arena->spare, NULL);
    *arena = (Arena){0};
}
