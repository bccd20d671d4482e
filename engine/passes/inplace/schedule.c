// Two orders are tried: the ordering's own, which is close to the file's, and one that runs a node
// as soon as it can if that frees at least as much as it takes. The lower peak of live bytes wins.
#include "passes/inplace/schedule.h"

#include "base/checked.h"
#include "base/random.h"
#include "ir/order.h"
#include "passes/inplace/alias.h"

typedef struct LiveBytes {
    int *
        holders; // By value id: the readers yet to run, and the live values that share its storage.
    int64_t live, peak;
    ValueVec released;
} LiveBytes;

typedef struct Ready {
    int64_t rank; // The lowest goes first.
    int step;
} Ready;

typedef struct NodeScheduler {
    const Ordering *ordering;
    Arena *arena;
    LiveBytes memory;
    int *waits_for; // By step.
    VEC(Ready) heap;
    bool eager;
    Random *random;
} NodeScheduler;

static bool shares_storage(const Node *node, int input) {
    return variant_overwrites(node->variant, input) || is_viewed(node, input);
}

static int64_t own_bytes(const Value *value) {
    enum { MAX_ELEMENTS = INT32_MAX }; // So that sums cannot overflow.
    if (value->constant || value->initial || (value->producer && value->producer->variant))
        return 0;
    return min_i64(max_i64(type_static_count(value->type), 1), MAX_ELEMENTS) *
           dtype_size(value->type.dtype);
}

static void release(NodeScheduler *scheduler, Value *first) {
    LiveBytes *memory = &scheduler->memory;
    PUSH(scheduler->arena, memory->released, first);
    while (memory->released.count) {
        const Value *value = memory->released.items[--memory->released.count];
        if (--memory->holders[value->id] > 0)
            continue;
        memory->live -= own_bytes(value);
        for (int i = 0; value->producer && i < value->producer->operand_count; i++)
            if (shares_storage(value->producer, i))
                PUSH(scheduler->arena, memory->released, value->producer->inputs[i]);
    }
}

static void account(NodeScheduler *scheduler, const Node *node) {
    LiveBytes *memory = &scheduler->memory;
    for (int o = 0; o < node->output_count; o++) {
        memory->holders[node->outputs[o]->id] = node->outputs[o]->use_count + 1;
        memory->live += own_bytes(node->outputs[o]);
        for (int i = 0; i < node->operand_count; i++)
            if (shares_storage(node, i))
                memory->holders[node->inputs[i]->id]++;
    }
    memory->peak = max_i64(memory->peak, memory->live);
    ValueList read = node_dependencies(node, scheduler->arena);
    for (int i = 0; i < read.count; i++)
        if (read.items[i] && (read.items[i]->producer || (read.items[i]->flags & VALUE_INPUT)))
            release(scheduler, read.items[i]);
    for (int o = 0; o < node->output_count; o++)
        release(scheduler, node->outputs[o]);
}

static bool frees_what_it_takes(const NodeScheduler *scheduler, const Node *node) {
    int64_t growth = 0;
    for (int o = 0; o < node->output_count; o++)
        growth += own_bytes(node->outputs[o]);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && scheduler->memory.holders[node->inputs[i]->id] == 1 &&
            !shares_storage(node, i))
            growth -= own_bytes(node->inputs[i]);
    return growth <= 0;
}

static void push(NodeScheduler *scheduler, int step) {
    const OrderedNode *facts = &scheduler->ordering->steps.items[step];
    Ready ready = {facts->position, step};
    if (scheduler->random)
        ready.rank = (int64_t)(random_bits(scheduler->random) >> 1);
    else if (scheduler->eager && frees_what_it_takes(scheduler, facts->node))
        ready.rank -= scheduler->ordering->steps.count;
    PUSH(scheduler->arena, scheduler->heap, ready);
    Ready *heap = scheduler->heap.items;
    int at = scheduler->heap.count - 1;
    for (; at > 0 && heap[(at - 1) / 2].rank > ready.rank; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = ready;
}

static int pop(NodeScheduler *scheduler) {
    Ready *heap = scheduler->heap.items, last = heap[--scheduler->heap.count];
    int step = heap[0].step, count = scheduler->heap.count, at = 0;
    for (int child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && heap[child + 1].rank < heap[child].rank;
        if (heap[child].rank >= last.rank)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return step;
}

// Fills `order` with the steps, and returns the peak.
static int64_t schedule(NodeScheduler scheduler, const Graph *graph, int *order) {
    const Ordering *ordering = scheduler.ordering;
    LiveBytes *memory = &scheduler.memory;
    memory->holders = NEW_ARRAY(scheduler.arena, int, graph->model->value_limit);
    for (int i = 0; i < graph->inputs.count; i++) {
        memory->holders[graph->inputs.items[i]->id] = graph->inputs.items[i]->use_count;
        memory->live += own_bytes(graph->inputs.items[i]);
    }
    scheduler.waits_for = NEW_ARRAY(scheduler.arena, int, ordering->steps.count);
    for (int e = 0; e < ordering->edges.count; e++)
        scheduler.waits_for[ordering->edges.items[e].after]++;
    for (int step = 0; step < ordering->steps.count; step++)
        if (scheduler.waits_for[step] == 0)
            push(&scheduler, step);
    while (scheduler.heap.count) {
        const OrderedNode *step = &ordering->steps.items[ *order++ = pop(&scheduler)];
        account(&scheduler, step->node);
        for (int e = step->first_out; e >= 0; e = ordering->edges.items[e].next_out)
            if (--scheduler.waits_for[ordering->edges.items[e].after] == 0)
                push(&scheduler, ordering->edges.items[e].after);
    }
    return memory->peak;
}

void schedule_apply(Graph *graph, const Ordering *ordering, Arena *arena, uint64_t seed) {
    int count = ordering->steps.count;
    int *plain = NEW_ARRAY(arena, int, count), *eager = NEW_ARRAY(arena, int, count);
    NodeScheduler scheduler = {
        .ordering = ordering, .arena = arena, .random = seed ? &(Random){seed} : NULL};
    int64_t plain_peak = schedule(scheduler, graph, plain);
    scheduler.eager = true;
    const int *order = schedule(scheduler, graph, eager) < plain_peak ? eager : plain;
    for (int i = 0; i < count; i++)
        node_move(ordering->steps.items[order[i]].node, graph, NULL);
}
