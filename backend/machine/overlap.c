// Whether views share elements. One view is walked, and a bit is set for each element that it
// touches. Meeting a bit that is already set, in that walk or in a walk of the other view, shows an
// overlap. The answer is exact, and takes time linear in the number of elements.
#include "backend/machine/view.h"

// The elements that have been seen in one part of a variable.
typedef struct Seen {
    const Variable *variable;
    int part;
    uint8_t *bits;
} Seen;

typedef struct Footprint {
    Table parts;
    bool marking, met;
} Footprint;

static bool holds_run(const void *item, const void *key) {
    const Seen *seen = item;
    const Run *run = key;
    return seen->variable == run->variable && seen->part == run->part;
}

static void step_on(void *context, const Run *run) {
    Footprint *footprint = context;
    uint64_t hash = hash_mix(hash_mix(0, (uint64_t)run->variable->id), (uint64_t)run->part);
    Seen *seen = table_find(&footprint->parts, hash, holds_run, run);
    if (!seen && !footprint->marking)
        return;
    if (!seen) {
        Arena *arena = footprint->parts.arena;
        int64_t count = run->variable->mapping->parts[run->part].count;
        seen = NEW(arena, Seen);
        *seen = (Seen){run->variable, run->part, NEW_ARRAY(arena, uint8_t, count / 8 + 1)};
        table_add(&footprint->parts, hash, seen);
    }
    for (int64_t i = 0, at = run->offset; i < run->count; i++, at += run->stride) {
        footprint->met |= seen->bits[at / 8] >> at % 8 & 1;
        seen->bits[at / 8] |= (uint8_t)(footprint->marking << at % 8);
    }
}

// Whether `marked` meets itself or, if there is one, `probe`.
static bool meets(Arena *scratch, const View *marked, const View *probe) {
    ArenaMark mark = arena_mark(scratch);
    Footprint footprint = {.parts = {.arena = scratch}, .marking = true};
    view_walk(marked, 0, marked->count, step_on, &footprint);
    if (probe) {
        footprint.marking = footprint.met = false;
        view_walk(probe, 0, probe->count, step_on, &footprint);
    }
    arena_rewind(scratch, mark);
    return footprint.met;
}

bool view_has_repeats(Arena *scratch, const View *view) {
    return meets(scratch, view, NULL);
}

bool views_overlap(Arena *scratch, const View *a, const View *b) {
    return meets(scratch, a, b);
}

typedef struct RunComparison {
    const View *other;
    int64_t position;
    Run expected; // What is left of the run of the first view.
    bool differs;
} RunComparison;

static void compare_with_expected(void *context, const Run *run) {
    RunComparison *comparison = context;
    Run *expected = &comparison->expected;
    comparison->differs |= run->variable != expected->variable || run->part != expected->part ||
                           run->offset != expected->offset ||
                           (run->count > 1 && run->stride != expected->stride);
    expected->offset += run->count * expected->stride;
}

static void compare_with_other(void *context, const Run *run) {
    RunComparison *comparison = context;
    comparison->expected = *run;
    if (!comparison->differs)
        view_walk(comparison->other, comparison->position, run->count, compare_with_expected,
                  comparison);
    comparison->position += run->count;
}

bool views_coincide(const View *a, const View *b) {
    RunComparison comparison = {.other = b, .differs = a->count != b->count};
    if (a != b && !comparison.differs)
        view_walk(a, 0, a->count, compare_with_other, &comparison);
    return !comparison.differs;
}
