// Giving variables addresses, first fit, and tiles their memory.
#include "backend/machine/memory.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/checked.h"

enum { HUGE_PAGE = 2 << 20 };

typedef struct Hole {
    int64_t begin, end;
} Hole;

// In order of address. The last hole has no end.
typedef VEC(Hole) Holes;

static int64_t widest_bytes(const Variable *variable) {
    return variable_bytes(variable, variable->mapping->widest);
}

static void remove_hole(Holes *holes, int index) {
    holes->count--;
    memmove(&holes->items[index], &holes->items[index + 1],
            (size_t)(holes->count - index) * sizeof(Hole));
}

static int64_t allocate(Holes *holes, int64_t bytes) {
    int index = 0;
    while (holes->items[index].end - holes->items[index].begin < bytes)
        index++;
    Hole *hole = &holes->items[index];
    int64_t address = hole->begin;
    hole->begin += bytes;
    if (hole->begin == hole->end)
        remove_hole(holes, index);
    return address;
}

static void release(Arena *arena, Holes *holes, Hole freed) {
    int index = holes->count;
    PUSH(arena, *holes, freed);
    for (; index > 0 && holes->items[index - 1].begin > freed.begin; index--)
        holes->items[index] = holes->items[index - 1];
    holes->items[index] = freed;
    for (int i = index; i >= 0 && i >= index - 1; i--) {
        if (holes->items[i].end == holes->items[i + 1].begin) {
            holes->items[i].end = holes->items[i + 1].end;
            remove_hole(holes, i + 1);
        }
    }
}

static int64_t *assign_addresses(const Program *program, const Liveness *liveness, Arena *arena) {
    int64_t *addresses = NEW_ARRAY(arena, int64_t, program->variables.count);
    Holes holes = {0};
    PUSH(arena, holes, (Hole){0, INT64_MAX});
    for (int step = -1; step <= program->steps.count; step++) {
        VariableVec born = liveness->births[step], dead = liveness->deaths[step];
        for (int i = 0; i < born.count; i++)
            addresses[born.items[i]->id] = allocate(&holes, widest_bytes(born.items[i]));
        for (int i = 0; i < dead.count && step < program->steps.count; i++) {
            int64_t address = addresses[dead.items[i]->id];
            release(arena, &holes, (Hole){address, address + widest_bytes(dead.items[i])});
        }
    }
    return addresses;
}

Status memory_open(Memory *memory, const Program *program, const Liveness *liveness, Arena *arena,
                   Error *error) {
    memory->addresses = assign_addresses(program, liveness, arena);
    int64_t sizes[MAX_TILES] = {0}, total = CACHE_LINE;
    for (int i = 0; i < program->variables.count; i++) {
        const Variable *variable = program->variables.items[i];
        int64_t end = memory->addresses[i] + widest_bytes(variable);
        int64_t *size = &sizes[variable->mapping->first_tile];
        for (int part = 0; part < variable->mapping->count; part++)
            size[part] = max_i64(size[part], end);
    }
    // An odd number of lines keeps one address of all the tiles from falling in one cache set.
    for (int tile = 0; tile < MAX_TILES; tile++) {
        sizes[tile] = sizes[tile] ? (ceil_div(sizes[tile], CACHE_LINE) | 1) * CACHE_LINE : 0;
        total += sizes[tile];
    }
    memory->host_bytes = (size_t)total;
    memory->host = total / sysconf(_SC_PAGESIZE) > sysconf(_SC_PHYS_PAGES)
                       ? MAP_FAILED
                       : mmap(NULL, memory->host_bytes, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory->host == MAP_FAILED)
        return fail(error, STATUS_UNSUPPORTED,
                    "this computer cannot hold the %" PRId64
                    " bytes that the tiles need; an estimate does without them",
                    total);
    if (total > HUGE_PAGE)
        madvise(memory->host, memory->host_bytes, MADV_HUGEPAGE);
    char *next = memory->host;
    for (int tile = 0; tile < MAX_TILES; tile++) {
        memory->tiles[tile] = next;
        next += sizes[tile];
    }
    return STATUS_OK;
}

void memory_close(Memory *memory) {
    munmap(memory->host, memory->host_bytes);
}
