// Allocating addresses for variables, and host memory for the tiles.
//
// Constants go at the bottom. The other variables are allocated by walking through the steps with a
// sorted list of free holes. A variable takes the first hole that fits at the step where it becomes
// live, and gives it back after its last use. All the tiles' memories then come from one mapping,
// whose pages the host provides only when they are touched.
#include "backend/machine/memory.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/checked.h"
#include "base/guard.h"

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

// Constants go at the bottom, each as low as its own tiles allow. Returns where they end.
static int64_t address_constants(const Program *program, int64_t *addresses) {
    int64_t used[MAX_TILES] = {0}, end = 0;
    for (int i = 0; i < program->variables.count; i++) {
        const Variable *variable = program->variables.items[i];
        if (variable->kind != VARIABLE_CONSTANT)
            continue;
        int64_t *tiles = &used[variable->mapping->first_tile];
        for (int part = 0; part < variable->mapping->count; part++)
            addresses[i] = max_i64(addresses[i], tiles[part]);
        for (int part = 0; part < variable->mapping->count; part++)
            tiles[part] = addresses[i] + widest_bytes(variable);
        end = max_i64(end, tiles[0]);
    }
    return end;
}

// Returns the most bytes that are live at once.
static int64_t assign_addresses(const Program *program, const Liveness *liveness,
                                const bool *unused, Arena *arena, int64_t *addresses) {
    Holes holes = {0};
    PUSH(arena, holes, (Hole){address_constants(program, addresses), INT64_MAX});
    int64_t live = 0, peak = 0;
    for (int step = -1; step < program->steps.count; step++) {
        VariableVec born = liveness->births[step], dead = liveness->deaths[step];
        for (int i = 0; i < born.count; i++) {
            if (unused[born.items[i]->id])
                continue;
            live += variable_bytes(born.items[i], born.items[i]->mapping->covered);
            if (born.items[i]->kind != VARIABLE_CONSTANT)
                addresses[born.items[i]->id] = allocate(&holes, widest_bytes(born.items[i]));
        }
        peak = max_i64(peak, live);
        for (int i = 0; i < dead.count; i++) {
            if (unused[dead.items[i]->id])
                continue;
            live -= variable_bytes(dead.items[i], dead.items[i]->mapping->covered);
            int64_t address = addresses[dead.items[i]->id];
            release(arena, &holes, (Hole){address, address + widest_bytes(dead.items[i])});
        }
    }
    return peak;
}

bool memory_host_holds(int64_t bytes) {
    return bytes / sysconf(_SC_PAGESIZE) <= sysconf(_SC_PHYS_PAGES) / 2;
}

static void release_memory(void *memory) {
    memory_close(memory);
}

Status memory_open(Memory *memory, const Program *program, const Liveness *liveness,
                   const bool *unused, Arena *arena, Error *error) {
    memory->addresses = NEW_ARRAY(arena, int64_t, program->variables.count);
    int64_t live = assign_addresses(program, liveness, unused, arena, memory->addresses);
    int64_t sizes[MAX_TILES] = {0}, total = CACHE_LINE;
    for (int i = 0; i < program->variables.count; i++) {
        const Variable *variable = program->variables.items[i];
        int64_t end = memory->addresses[i] + widest_bytes(variable);
        int64_t *size = &sizes[variable->mapping->first_tile];
        for (int part = 0; part < variable->mapping->count && !unused[i]; part++)
            size[part] = max_i64(size[part], end);
    }
    // An odd number of lines keeps one address of all the tiles from falling in one cache set.
    for (int tile = 0; tile < MAX_TILES; tile++) {
        sizes[tile] = sizes[tile] ? (ceil_div(sizes[tile], CACHE_LINE) | 1) * CACHE_LINE : 0;
        total += sizes[tile];
    }
    memory->host_bytes = (size_t)total;
    memory->host = !memory_host_holds(live)
                       ? MAP_FAILED
                       : mmap(NULL, memory->host_bytes, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory->host == MAP_FAILED)
        return fail(error, STATUS_UNSUPPORTED,
                    "this computer cannot hold the %" PRId64 " bytes that the tiles need", live);
    guard_hold(release_memory, memory);
    // Huge pages are much faster, but would fill in the gaps of memories that are mostly empty.
    if (total > HUGE_PAGE && total / 8 < live)
        madvise(memory->host, memory->host_bytes, MADV_HUGEPAGE);
    char *next = memory->host;
    for (int tile = 0; tile < MAX_TILES; tile++) {
        memory->tiles[tile] = next;
        next += sizes[tile];
    }
    return STATUS_OK;
}

void memory_close(Memory *memory) {
    guard_drop(memory);
    munmap(memory->host, memory->host_bytes);
}
