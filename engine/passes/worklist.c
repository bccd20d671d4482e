// The driver's worklist, which makes rewriting incremental.
//
// Every node starts in a first-in, first-out queue. The nodes that a firing makes go on a stack
// that is served first. A change to a value queues its readers again, and records how far below
// them the change lies, since only a pattern that is taller than that can have gained a match. A
// value that loses a reader also queues its few remaining readers, whose rules may test `uses`.
//
// Dead code is found by counting uses. When a value loses its last reader, its producer is noted,
// and driver_sweep removes it unless another of its outputs is still read.
#include "passes/driver.h"

#include "ir/order.h"

// What a node and its names take in a file, roughly.
enum { NODE_BYTES = 48 };

void driver_note_change(Driver *driver, const Node *node, int depth) {
    NodeState *state = driver_state(driver, node);
    if (!state->changed || depth < state->depth)
        state->depth = (uint8_t)(depth < UINT8_MAX ? depth : UINT8_MAX);
    state->changed = true;
}

void driver_enqueue(Driver *driver, Node *node) {
    NodeState *state = driver_state(driver, node);
    if (!state->queued)
        PUSH(&driver->arena, driver->queue, node);
    state->queued = true;
    state->resumed = false;
}

void driver_enqueue_new(Driver *driver, Node *node) {
    NodeState *state = driver_state(driver, node);
    state->queued = true;
    PUSH(&driver->arena, driver->urgent, node);
}

void driver_enqueue_users(Driver *driver, const Value *value, int depth, bool stale) {
    for (const Use *use = value->uses; use; use = use->next) {
        // A subgraph's outputs decide the types of its owner's.
        Node *user = node_is_results(use->node) ? use->node->graph->owner : use->node;
        if (!user)
            continue;
        driver_note_change(driver, user, depth);
        driver_enqueue(driver, user);
        driver_state(driver, user)->stale |= stale;
    }
}

Node *driver_next(Driver *driver) {
    while (driver->urgent.count || driver->queue_head < driver->queue.count) {
        Node *node = driver->urgent.count ? driver->urgent.items[--driver->urgent.count]
                                          : driver->queue.items[driver->queue_head++];
        if (driver->queue_head == driver->queue.count)
            driver->queue_head = driver->queue.count = 0;
        driver_state(driver, node)->queued = false;
        if (!(node->flags & NODE_REMOVED))
            return node;
    }
    return NULL;
}

static int64_t constant_bytes(const Value *value) {
    return value->constant ? (int64_t)tensor_bytes(value->constant) : 0;
}

void driver_replace(Driver *driver, Value *old, Value *replacement) {
    if (old == replacement || !old->uses)
        return;
    bool says_more = (replacement->constant && !old->constant) || replacement->elements ||
                     !type_same(old->type, replacement->type);
    driver_enqueue_users(driver, old, 0, says_more);
    if (!replacement->uses)
        driver->size_budget -= constant_bytes(replacement);
    protector_value_replaced(driver->protector, &driver->builder, old, replacement);
    value_replace(old, replacement);
    driver->size_budget += constant_bytes(old);
}

void driver_released(Driver *driver, Value *value) {
    enum { FEW_USES = 3 }; // Rules that ask for `uses` look for small numbers.
    if (!value)
        return;
    if (value->use_count == 0 && value->producer)
        PUSH(&driver->arena, driver->dying, value->producer);
    else if (value->use_count == 0)
        driver->size_budget += constant_bytes(value);
    else if (value->use_count <= FEW_USES)
        driver_enqueue_users(driver, value, 0, false);
}

void driver_remove(Driver *driver, Node *node) {
    ValueList read = node_dependencies(node, &driver->scratch);
    merge_forget(driver, node);
    node_remove(node);
    driver->size_budget += NODE_BYTES;
    for (int i = 0; i < read.count; i++)
        if (i == 0 || read.items[i] != read.items[i - 1])
            driver_released(driver, read.items[i]);
}

void driver_sweep(Driver *driver) {
    while (driver->dying.count) {
        Node *node = driver->dying.items[--driver->dying.count];
        if (!driver->options->simplify || (node->flags & NODE_REMOVED) || node_is_used(node))
            continue;
        driver_record(driver, DEAD_CODE, NULL);
        driver_record_node(driver, node, false);
        driver_remove(driver, node);
    }
}
