// Region allocation: everything in an arena is released at once.
// A zeroed Arena is empty and ready for use.
#pragma once

#include <stddef.h>
#include <string.h>

typedef struct ArenaBlock ArenaBlock;

typedef struct Arena {
    ArenaBlock *blocks; // Newest first.
    ArenaBlock *large;  // Allocations with a block to themselves, newest first.
    ArenaBlock *spare;  // Kept by arena_rewind for the next allocations.
    char *next, *end;
    size_t bytes; // Of the blocks in use, for those who keep to a budget.
} Arena;

typedef struct ArenaMark {
    ArenaBlock *blocks, *large;
    char *next;
} ArenaMark;

enum { ARENA_ALIGNMENT = 16 };

// Memory that is not zeroed, or NULL if there is not that much.
void *arena_try(Arena *arena, size_t bytes);
_Noreturn void arena_exhausted(void);
// What arena_take does when the newest block is full.
void *arena_take_more(Arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));

// Memory for bookkeeping, aligned for any scalar and not zeroed. Never NULL: the work stops if the
// system has no memory left (see guard.h). Sizes that a file or a rule chooses go through
// arena_try.
static inline void *arena_take(Arena *arena, size_t count, size_t size) {
#if !defined(__SANITIZE_ADDRESS__) && !defined(__clang_analyzer__)
    size_t bytes;
    if (!__builtin_mul_overflow(count, size, &bytes) &&
        bytes < (size_t)(arena->end - arena->next)) {
        void *memory = arena->next;
        arena->next += (bytes + ARENA_ALIGNMENT - 1) & ~(size_t)(ARENA_ALIGNMENT - 1);
        return memory;
    }
#endif
    return arena_take_more(arena, count, size);
}

// The same, zeroed.
static inline void *arena_alloc(Arena *arena, size_t count, size_t size) {
    void *memory = arena_take(arena, count, size);
    return count ? memset(memory, 0, count * size) : memory;
}

static inline void *arena_copy(Arena *arena, const void *data, size_t count, size_t size) {
    void *copy = arena_take(arena, count, size);
    return count ? memcpy(copy, data, count * size) : copy;
}

char *arena_string(Arena *arena, const char *text, size_t length);
char *arena_format(Arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3)));

// What the arena has taken from the system for what it holds.
size_t arena_bytes(const Arena *arena);

static inline ArenaMark arena_mark(const Arena *arena) {
    return (ArenaMark){arena->blocks, arena->large, arena->next};
}

// What arena_rewind does when blocks have been added.
void arena_rewind_blocks(Arena *arena, ArenaMark mark);

// Releases whatever was allocated since the mark.
static inline void arena_rewind(Arena *arena, ArenaMark mark) {
#ifndef __SANITIZE_ADDRESS__
    if (arena->blocks == mark.blocks && arena->large == mark.large) {
        arena->next = mark.next;
        return;
    }
#endif
    arena_rewind_blocks(arena, mark);
}

void arena_free(Arena *arena);

#define NEW(arena, T) ((T *)arena_alloc((arena), 1, sizeof(T)))
#define NEW_ARRAY(arena, T, count) ((T *)arena_alloc((arena), (size_t)(count), sizeof(T)))
#define COPY_ARRAY(arena, T, data, count)                                                          \
    ((T *)arena_copy((arena), (data), (size_t)(count), sizeof(T)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

// A growing array in an arena; zeroed means empty. PUSH evaluates `vec` more than once.
#define VEC(T)                                                                                     \
    struct {                                                                                       \
        T *items;                                                                                  \
        int count, capacity;                                                                       \
    }
#define PUSH(arena, vec, ...)                                                                      \
    ((vec).count == (vec).capacity                                                                 \
         ? (void)((vec).items = arena_grow((arena), (vec).items, &(vec).capacity,                  \
                                           sizeof(__typeof__(*(vec).items))))                      \
         : (void)0,                                                                                \
     (vec).items[(vec).count] = (__VA_ARGS__), (void)(vec).count++)

// Makes room for `extra` more items at once.
#define RESERVE(arena, vec, extra)                                                                 \
    ((vec).items =                                                                                 \
         arena_reserve((arena), (vec).items, &(vec).capacity,                                      \
                       (size_t)(vec).count + (size_t)(extra), sizeof(__typeof__(*(vec).items))))

// The same items, in an array with room for at least `wanted`.
void *arena_reserve(Arena *arena, void *items, int *capacity, size_t wanted, size_t size);

// Most arrays never grow again, so the first time is kept short.
static inline void *arena_grow(Arena *arena, void *items, int *capacity, size_t size) {
    enum { FIRST_CAPACITY = 8 };
    if (*capacity)
        return arena_reserve(arena, items, capacity, 2 * (size_t)*capacity, size);
    items = arena_take(arena, FIRST_CAPACITY, size);
    *capacity = FIRST_CAPACITY;
    return items;
}
