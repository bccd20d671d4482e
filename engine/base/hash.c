// Open addressing with linear probing. The table is at most half full.
#include "base/hash.h"

#include "base/text.h"

static uint64_t big_endian_32(const unsigned char *bytes) {
    return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

// Up to seven bytes as a big-endian number. Reads that overlap spare a loop, whose end is hard to
// predict.
static uint64_t short_number(const unsigned char *bytes, size_t length) {
    if (length >= 4)
        return big_endian_32(bytes) << 8 * (length - 4) | big_endian_32(bytes + length - 4);
    if (length == 0)
        return 0;
    return (uint64_t)bytes[0] << 8 * (length - 1) |
           (uint64_t)bytes[length / 2] << 8 * ((length - 1) / 2) | bytes[length - 1];
}

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t length) {
    const unsigned char *next = bytes;
    hash = hash_mix(hash, length);
    for (; length >= 8; next += 8, length -= 8) {
        uint64_t word;
        memcpy(&word, next, 8);
        hash = hash_mix(hash, word);
    }
    return hash_mix(hash_mix(hash, short_number(next, length)), 0);
}

uint64_t hash_string(const char *string) {
    return hash_bytes(0, string, strlen(string));
}

static void place(Table *table, TableSlot slot) {
    size_t mask = table->capacity - 1, index = slot.hash & mask;
    while (table->slots[index].item)
        index = (index + 1) & mask;
    table->slots[index] = slot;
}

void table_reserve(Table *table, size_t count) {
    if (2 * count <= table->capacity)
        return;
    Table old = *table;
    table->capacity = 16;
    while (table->capacity < 2 * count)
        table->capacity *= 2;
    table->slots = NEW_ARRAY(table->arena, TableSlot, table->capacity);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].item)
            place(table, old.slots[i]);
}

void table_add(Table *table, uint64_t hash, void *item) {
    if (2 * ++table->count > table->capacity)
        table_reserve(table, table->count);
    place(table, (TableSlot){hash, item});
}

void table_remove(Table *table, uint64_t hash, const void *item) {
    if (table->count == 0)
        return;
    TableSlot *slots = table->slots;
    size_t mask = table->capacity - 1, hole = hash & mask;
    for (; slots[hole].item != item; hole = (hole + 1) & mask)
        if (!slots[hole].item)
            return;
    // Later slots of the run move back, unless that would put them before their home.
    for (size_t next = (hole + 1) & mask; slots[next].item; next = (next + 1) & mask) {
        if (((next - slots[next].hash) & mask) >= ((next - hole) & mask)) {
            slots[hole] = slots[next];
            hole = next;
        }
    }
    slots[hole].item = NULL;
    table->count--;
}

typedef struct MapEntry {
    const void *key;
    void *value;
} MapEntry;

static bool entry_has_string(const void *entry, const void *key) {
    return string_equal(((const MapEntry *)entry)->key, key);
}

static bool entry_has_pointer(const void *entry, const void *key) {
    return ((const MapEntry *)entry)->key == key;
}

static bool is_pointer(const void *item, const void *key) {
    return item == key;
}

static uint64_t hash_pointer(const void *pointer) {
    return hash_mix(0, (uintptr_t)pointer);
}

static void **entry_slot(Table *map, uint64_t hash, TableMatch *matches, const void *key) {
    MapEntry *entry = table_find(map, hash, matches, key);
    if (!entry) {
        entry = NEW(map->arena, MapEntry);
        entry->key = key;
        table_add(map, hash, entry);
    }
    return &entry->value;
}

void *map_get(const Table *map, const char *key) {
    const MapEntry *entry = table_find(map, hash_string(key), entry_has_string, key);
    return entry ? entry->value : NULL;
}

void **map_slot(Table *map, const char *key) {
    return entry_slot(map, hash_string(key), entry_has_string, key);
}

void *pointer_get(const Table *map, const void *key) {
    const MapEntry *entry = table_find(map, hash_pointer(key), entry_has_pointer, key);
    return entry ? entry->value : NULL;
}

void **pointer_slot(Table *map, const void *key) {
    return entry_slot(map, hash_pointer(key), entry_has_pointer, key);
}

bool pointer_set_has(const Table *set, const void *pointer) {
    return table_find(set, hash_pointer(pointer), is_pointer, pointer) != NULL;
}

bool pointer_set_add(Table *set, const void *pointer) {
    if (pointer_set_has(set, pointer))
        return false;
    table_add(set, hash_pointer(pointer), (void *)pointer);
    return true;
}
