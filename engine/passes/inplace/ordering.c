// Dynamic topological sorting, by Pearce and Kelly's algorithm.
//
// Each node has a position. A new constraint that agrees with the positions only adds an edge. If
// it requires A before B while B comes first, one search goes forwards from B and another backwards
// from A, both staying between the two positions. Reaching A from B means a cycle. Otherwise the
// nodes that were found are dealt their own positions again, with A and its ancestors first. No
// other node moves.
#include "passes/inplace/ordering.h"

#include <stdlib.h>

#include "ir/order.h"

// Moving more steps than this would make the pass quadratic, and keep many tensors alive.
enum { MAX_EDGES_SEARCHED = 1024 };

typedef VEC(OrderedNode *) StepVec;

static void add_edge(Ordering *ordering, int before, int after) {
    OrderedNode *from = &ordering->steps.items[before], *to = &ordering->steps.items[after];
    PUSH(ordering->arena, ordering->edges, (Edge){before, after, from->first_out, to->first_in});
    from->first_out = to->first_in = ordering->edges.count - 1;
}

Ordering ordering_new(Arena *arena, const Graph *graph) {
    Ordering ordering = {.arena = arena,
                         .index_of = NEW_ARRAY(arena, int, graph->model->node_limit)};
    for (Node *node = graph->first; node; node = node->next) {
        int index = ordering.index_of[node->id] = ordering.steps.count;
        PUSH(arena, ordering.steps,
             (OrderedNode){.node = node, .position = index, .first_out = -1, .first_in = -1});
        ValueList needs = node_dependencies(node, arena);
        for (int i = 0; i < needs.count; i++)
            if (needs.items[i] && needs.items[i]->producer)
                add_edge(&ordering, ordering.index_of[needs.items[i]->producer->id], index);
    }
    return ordering;
}

int ordering_index(const Ordering *ordering, const Node *node) {
    while (node->graph->owner)
        node = node->graph->owner;
    return ordering->index_of[node->id];
}

void ordering_retract(Ordering *ordering, int count) {
    while (ordering->edges.count > count) {
        const Edge *edge = &ordering->edges.items[--ordering->edges.count];
        ordering->steps.items[edge->before].first_out = edge->next_out;
        ordering->steps.items[edge->after].first_in = edge->next_in;
    }
}

// The steps that must follow `start`, or precede it, up to the position of `end`.
static Ordered reach(Ordering *ordering, Arena *scratch, OrderedNode *start, const OrderedNode *end,
                     StepVec *found) {
    bool forward = start->position < end->position;
    int searched = 0;
    start->mark = ++ordering->mark;
    PUSH(scratch, *found, start);
    for (int i = 0; i < found->count; i++) {
        for (int e = forward ? found->items[i]->first_out : found->items[i]->first_in; e >= 0;) {
            const Edge *edge = &ordering->edges.items[e];
            OrderedNode *step = &ordering->steps.items[forward ? edge->after : edge->before];
            e = forward ? edge->next_out : edge->next_in;
            if (step == end)
                return ORDER_CYCLE;
            if (++searched > MAX_EDGES_SEARCHED)
                return ORDER_TOO_FAR;
            if (step->mark != ordering->mark && (step->position < end->position) == forward) {
                step->mark = ordering->mark;
                PUSH(scratch, *found, step);
            }
        }
    }
    return ORDERED;
}

static int by_position(const void *a, const void *b) {
    return (*(OrderedNode *const *)a)->position - (*(OrderedNode *const *)b)->position;
}

// Deals the positions of both sets out again, with all of `earlier` first.
static void exchange(Arena *scratch, StepVec earlier, StepVec later) {
    qsort(earlier.items, (size_t)earlier.count, sizeof(OrderedNode *), by_position);
    qsort(later.items, (size_t)later.count, sizeof(OrderedNode *), by_position);
    int total = earlier.count + later.count, *positions = NEW_ARRAY(scratch, int, total);
    for (int e = 0, l = 0, i = 0; i < total; i++) {
        bool takes_earlier =
            l == later.count ||
            (e < earlier.count && earlier.items[e]->position < later.items[l]->position);
        positions[i] = (takes_earlier ? earlier.items[e++] : later.items[l++])->position;
    }
    for (int i = 0; i < total; i++)
        (i < earlier.count ? earlier.items[i] : later.items[i - earlier.count])->position =
            positions[i];
}

Ordered ordering_require(Ordering *ordering, Arena *scratch, int before, int after) {
    OrderedNode *first = &ordering->steps.items[before], *second = &ordering->steps.items[after];
    if (first->position > second->position) {
        StepVec later = {0}, earlier = {0};
        Ordered ordered = reach(ordering, scratch, second, first, &later);
        if (ordered == ORDERED)
            ordered = reach(ordering, scratch, first, second, &earlier);
        if (ordered != ORDERED)
            return ordered;
        exchange(scratch, earlier, later);
    }
    if (first->first_out < 0 || ordering->edges.items[first->first_out].after != after)
        add_edge(ordering, before, after);
    return ORDERED;
}
