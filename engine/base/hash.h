// Hashing, and a hash table in an arena. The table cannot be walked, so no output depends on it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

// Databases hold hashes and checksums that these three gave, so their results must not change.
static inline uint64_t hash_mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
    return hash ^ (hash >> 29);
}

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t length);
uint64_t hash_string(const char *string);

typedef struct TableSlot {
    uint64_t hash;
    void *item;
} TableSlot;

// A set of items that hold their own keys. Start one as (Table){.arena = arena}.
typedef struct Table {
    Arena *arena;
    TableSlot *slots;
    size_t count, capacity;
} Table;

typedef bool TableMatch(const void *item, const void *key);

// Makes room for `count` items at once.
void table_reserve(Table *table, size_t count);

// Inline, so that `matches` is too.
static inline void *table_find(const Table *table, uint64_t hash, TableMatch *matches,
                               const void *key) {
    if (table->count == 0)
        return NULL;
    size_t mask = table->capacity - 1;
    for (size_t index = hash & mask; table->slots[index].item; index = (index + 1) & mask)
        if (table->slots[index].hash == hash && matches(table->slots[index].item, key))
            return table->slots[index].item;
    return NULL;
}

// Starts fetching the memory that a search will need. A large table misses the cache every time.
static inline void table_prefetch(const Table *table, uint64_t hash) {
    if (table->capacity > 0)
        __builtin_prefetch(&table->slots[hash & (table->capacity - 1)]);
}

void table_add(Table *table, uint64_t hash, void *item);
// Does nothing if the item is not there under that hash.
void table_remove(Table *table, uint64_t hash, const void *item);

// A Table used as a map from strings, which it does not copy, to pointers.
void *map_get(const Table *map, const char *key);
// Where the key's value is kept; a new key starts with NULL. The place never moves.
void **map_slot(Table *map, const char *key);

// The same, from pointers to pointers.
void *pointer_get(const Table *map, const void *key);
void **pointer_slot(Table *map, const void *key);
// A Table used as a set of pointers. Returns whether the pointer is new.
bool pointer_set_add(Table *set, const void *pointer);
bool pointer_set_has(const Table *set, const void *pointer);
