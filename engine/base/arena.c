#include "base/arena.h"

#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/guard.h"

// Under AddressSanitizer, what an arena has not handed out is poisoned, and allocations are apart.
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { GAP = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
enum { GAP = 0 };
#endif

enum { FIRST_BLOCK = 8 << 10, LARGEST_BLOCK = 32 << 20, DOUBLED_BELOW = 2 << 20 };
// An allocation of this size gets a block to itself, unless the arena's blocks are much larger.
enum { LARGE = 256 << 10 };

struct ArenaBlock {
    ArenaBlock *older;
    size_t size; // With this header.
};

void arena_exhausted(void) {
    guard_stop(STOP_NO_MEMORY);
}

static ArenaBlock *block_new(size_t size) {
    ArenaBlock *block = guard_allocate(size);
    if (block)
        *block = (ArenaBlock){.size = size};
    return block;
}

// Blocks double at first. Large ones grow slowly, since their pages are mapped before they are
// used.
static size_t next_size(const Arena *arena) {
    size_t size = arena->blocks ? arena->blocks->size : FIRST_BLOCK / 2;
    size += size < DOUBLED_BELOW ? size : size / 8 / FIRST_BLOCK * FIRST_BLOCK;
    return size < LARGEST_BLOCK ? size : LARGEST_BLOCK;
}

static bool add_block(Arena *arena, size_t bytes) {
    size_t needed = bytes + sizeof(ArenaBlock);
    ArenaBlock *block = arena->spare;
    if (block && block->size >= needed) {
        arena->spare = block->older;
    } else {
        size_t size = next_size(arena);
        while (size < needed)
            size *= 2;
        block = block_new(size);
        if (!block)
            return false;
    }
    block->older = arena->blocks;
    arena->blocks = block;
    arena->bytes += block->size;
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
    arena->bytes += block->size;
    return block + 1;
}

void *arena_try(Arena *arena, size_t bytes) {
    if (bytes >= LARGE && (!arena->blocks || bytes > arena->blocks->size / 2))
        return allocate_large(arena, bytes);
    size_t padded = (bytes + GAP + ARENA_ALIGNMENT - 1) & ~(size_t)(ARENA_ALIGNMENT - 1);
    if ((!arena->next || padded > (size_t)(arena->end - arena->next)) && !add_block(arena, padded))
        return NULL;
    void *memory = arena->next;
    arena->next += padded;
    ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    return memory;
}

size_t arena_bytes(const Arena *arena) {
    size_t bytes = 0;
    for (const ArenaBlock *block = arena->blocks; block; block = block->older)
        bytes += block->size;
    for (const ArenaBlock *block = arena->large; block; block = block->older)
        bytes += block->size;
    return bytes;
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

void *arena_reserve(Arena *arena, void *items, int *capacity, size_t wanted, size_t size) {
    size_t old = (size_t)*capacity;
    if (wanted <= old)
        return items;
    if (wanted > INT_MAX)
        arena_exhausted();
    void *larger = arena_take(arena, wanted, size);
    *capacity = (int)wanted;
    return old ? memcpy(larger, items, old * size) : larger;
}

// Returns their size.
static size_t free_blocks(ArenaBlock **newest, const ArenaBlock *kept) {
    size_t bytes = 0;
    while (*newest != kept) {
        ArenaBlock *block = *newest;
        *newest = block->older;
        bytes += block->size;
        guard_release(block);
    }
    return bytes;
}

void arena_rewind_blocks(Arena *arena, ArenaMark mark) {
    arena->bytes -= free_blocks(&arena->large, mark.large);
    // An arena that was marked while empty keeps its first block, or each use would fetch it again.
    while (arena->blocks != mark.blocks && arena->blocks->older) {
        ArenaBlock *block = arena->blocks;
        arena->blocks = block->older;
        block->older = arena->spare;
        arena->spare = block;
        arena->bytes -= block->size;
        ASAN_POISON_MEMORY_REGION(block + 1, block->size - sizeof *block);
    }
    if (!arena->blocks)
        return;
    arena->next = mark.blocks ? mark.next : (char *)(arena->blocks + 1);
    arena->end = (char *)arena->blocks + arena->blocks->size;
    ASAN_POISON_MEMORY_REGION(arena->next, (size_t)(arena->end - arena->next));
}

void arena_free(Arena *arena) {
    free_blocks(&arena->large, NULL);
    free_blocks(&arena->blocks, NULL);
    free_blocks(&arena->spare, NULL);
    *arena = (Arena){0};
}
