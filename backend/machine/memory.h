// The tiles' memories. Each tile has its own, and a variable has the same address on all that hold
// a part of it. Variables that are never live together share addresses.
#pragma once

#include "backend/machine/program.h"

enum { CACHE_LINE = 64 }; // Of the host.

typedef struct Memory {
    char *tiles[MAX_TILES];
    int64_t *addresses; // By variable.
    void *host;         // Where the host keeps them all.
    size_t host_bytes;
} Memory;

// Whether this computer can spare so much.
bool memory_host_holds(int64_t bytes);

// A tile gets what the program needs of it, even if the chip has less. `unused` says, by variable,
// which temporaries no step that runs will touch; they get no room.
Status memory_open(Memory *memory, const Program *program, const Liveness *liveness,
                   const bool *unused, Arena *arena, Error *error);
void memory_close(Memory *memory);

// Where an element of one part of a variable is.
static inline char *memory_at(const Memory *memory, const Variable *variable, int part,
                              int64_t offset) {
    return memory->tiles[variable->mapping->first_tile + part] + memory->addresses[variable->id] +
           offset * variable->element_bytes;
}
