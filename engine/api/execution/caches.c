// A decoder's cache holds keys and values that the decoder itself has made. Random numbers in their
// place are so unlike those that it magnifies its rounding errors ten times as much or more. So the
// model is first run on other tokens with an empty past, and what it gives becomes the cache.
#include "api/execution/reference.h"

#include <math.h>

// The place of the output that is an input's next value, as "present.0.key" is that of
// "past_key_values.0.key"; or -1.
static int next_value_of(Arena *arena, const Table *ports, const Graph *graph, const char *name) {
    static const char *const PREFIXES[] = {"past_key_values", "past"};
    for (int i = 0; i < COUNT_OF(PREFIXES); i++) {
        const Port *port =
            string_starts_with(name, PREFIXES[i])
                ? map_get(ports, arena_format(arena, "present%s", name + strlen(PREFIXES[i])))
                : NULL;
        if (port)
            return (int)(port - graph->ports);
    }
    return -1;
}

// Overwrites the cache with the leading part of `made`, if that is large enough.
static void fill_cache(Tensor *cache, const Tensor *made) {
    bool fits = !made->sequence && made->dtype == cache->dtype && made->rank == cache->rank &&
                dtype_is_float(cache->dtype);
    for (int axis = 0; fits && axis < cache->rank; axis++)
        fits = made->dims[axis] >= cache->dims[axis];
    for (int64_t i = 0; fits && i < cache->count; i++) {
        int64_t at = 0, stride = 1, rest = i;
        for (int axis = cache->rank - 1; axis >= 0; axis--) {
            at += rest % cache->dims[axis] * stride;
            rest /= cache->dims[axis];
            stride *= made->dims[axis];
        }
        if (isfinite(tensor_float(made, at)))
            tensor_set_float(cache, i, tensor_float(made, at));
    }
}

void feeds_fill_caches(const Task *task, Model *model, const Graph *other, int trial,
                       FeedVec feeds) {
    Arena arena = {0};
    const Graph *graph = model->graph;
    Table ports = {.arena = &arena};
    for (int i = 0; i < graph->results->input_count; i++)
        *map_slot(&ports, graph->ports[i].name) = &graph->ports[i];
    const Tensor **made = NULL;
    // The first trial keeps its random cache, so that numbers of every kind are tried.
    for (int i = 0; trial != 0 && i < feeds.count; i++) {
        int output = next_value_of(&arena, &ports, graph, feeds.items[i].name);
        if (output < 0)
            continue;
        FeedVec prompt = {0};
        Error error;
        EvalOptions options = {.budget = &(LoopBudget){.limit = task->options.loop_limit}};
        if (!made &&
            (feeds_draw_prompt(&arena, graph, other, trial, &prompt, &error) != STATUS_OK ||
             evaluate_on_feeds(&arena, model, &prompt, &options, &made, &error) != STATUS_OK))
            break;
        fill_cache((Tensor *)feeds.items[i].tensor, made[output]);
    }
    arena_free(&arena);
}
