// Common subexpression elimination, by value numbering.
//
// A visited node is hashed by its op, its parameters and the identities of its inputs. If the table
// has an equal node, that one takes over the readers. The readers are then visited again, so equal
// subgraphs collapse from their inputs upwards. Constants are merged in the same way, by their
// contents. So are integer tensors whose elements are the same symbolic sizes, however they were
// computed.
#include "onnx/proto/origin.h"
#include "onnx/proto/tensor_proto.h"
#include "passes/driver.h"
#include "passes/protect/hints.h"

// ---- Constants

// Beyond HASHED_WHOLE bytes only the two ends are hashed, so that weights are not read; two
// constants beyond COMPARED_AT_MOST are never compared.
enum { HASHED_WHOLE = 4096, SAMPLE = 256, COMPARED_AT_MOST = 64 << 20 };

static uint64_t hash_contents(const Tensor *tensor) {
    size_t bytes = tensor_bytes(tensor);
    uint64_t hash = hash_bytes(tensor->dtype, tensor->dims, (size_t)tensor->rank * sizeof(int64_t));
    if (bytes <= HASHED_WHOLE)
        return hash_bytes(hash, tensor->data, bytes);
    return hash_bytes(hash_bytes(hash, tensor->data, SAMPLE),
                      (const char *)tensor->data + bytes - SAMPLE, SAMPLE);
}

bool merge_is_identical(const Model *model, const Tensor *a, const Tensor *b) {
    if (tensor_bytes(a) <= HASHED_WHOLE || !a->data || !b->data)
        return tensor_identical(a, b);
    return a->dtype == b->dtype && tensor_same_shape(a, b) &&
           pages_equal(model_pages(model), tensor_data(a), tensor_data(b));
}

static bool can_stand_for_constant(const void *item, const void *key) {
    const Value *first = item, *second = key;
    return first == second ||
           (graph_encloses(first->graph, second->graph) &&
            merge_is_identical(first->graph->model, first->constant, second->constant));
}

Value *merge_constant(Driver *driver, Value *constant) {
    const Tensor *tensor = constant->constant;
    if (!tensor || !tensor->data || tensor_bytes(tensor) > COMPARED_AT_MOST ||
        driver->options->skipped & SKIP_MERGING)
        return constant;
    uint64_t hash = hash_contents(tensor);
    Value *first = table_find(&driver->constants, hash, can_stand_for_constant, constant);
    if (!first) {
        pages_note_glance(model_pages(driver->model), tensor_data(tensor));
        table_add(&driver->constants, hash, constant);
        return constant;
    }
    driver_replace(driver, constant, first);
    return first;
}

// ---- Nodes

static bool is_symmetric(const Node *node) {
    return (node->op->flags & OP_COMMUTATIVE) && node->input_count == 2;
}

static uint64_t hash_node(const Node *node) {
    uint64_t hash = hash_mix(0, (uint64_t)node->op->id);
    if (is_symmetric(node))
        hash = hash_mix(hash, hash_mix(1, (uint64_t)node->inputs[0]->id) +
                                  hash_mix(1, (uint64_t)node->inputs[1]->id));
    for (int i = 0; i < node->input_count && !is_symmetric(node); i++)
        hash = hash_mix(hash, (uint64_t)node->inputs[i]->id);
    for (int i = 0; i < node->op->param_count; i++)
        hash = attr_hash(hash, node->params[i]);
    return hash;
}

static bool is_same_node(const void *item, const void *key) {
    const Node *first = item, *second = key;
    if (first->op != second->op || first->graph != second->graph ||
        first->input_count != second->input_count || first->output_count != second->output_count ||
        (first->flags & NODE_REMOVED))
        return false;
    bool swapped = is_symmetric(first) && first->inputs[0] != second->inputs[0];
    for (int i = 0; i < first->input_count; i++)
        if (first->inputs[i] != second->inputs[swapped ? 1 - i : i])
            return false;
    for (int i = 0; i < first->op->param_count; i++)
        if (!attr_equal(first->params[i], second->params[i]))
            return false;
    return true;
}

static bool can_stand_for_node(const void *item, const void *key) {
    return is_same_node(item, key) && hints_allow_merging(item, key);
}

void merge_forget(Driver *driver, const Node *node) {
    NodeState *state = driver_state(driver, node);
    if (state->hashed)
        table_remove(&driver->expressions, state->hash, node);
    state->hashed = false;
}

// ---- Sizes

// Whether a value comes from the model's inputs in a few steps, none of them `avoided`. Such a
// value can stand for a size anywhere without closing a cycle or keeping a large tensor alive.
static bool is_shallow(const Value *value, const Node *avoided, int *steps) {
    const Node *producer = value->producer;
    if (!producer)
        return true;
    if (producer == avoided || producer->subgraph_count || producer->op->id == OP_OPAQUE ||
        (producer->flags & NODE_REMOVED))
        return false;
    for (int i = 0; i < producer->input_count; i++)
        if (--*steps < 0 || !is_shallow(producer->inputs[i], avoided, steps))
            return false;
    return true;
}

enum { SHALLOW_STEPS = 32 };

static bool can_stand_for_sizes(const void *item, const void *key) {
    const Value *first = item, *second = key;
    if (first == second)
        return true;
    int steps = SHALLOW_STEPS;
    return first->graph == second->graph && value_same_elements(first, second) &&
           is_shallow(first, second->producer, &steps);
}

static Value *earlier_sizes(Driver *driver, Value *value) {
    uint64_t hash = hash_mix(value->type.dtype, (uint64_t)value->type.rank);
    for (int64_t i = 0; i < type_static_count(value->type); i++)
        hash = dim_hash(hash, value->elements[i]);
    Value *first = table_find(&driver->sizes, hash, can_stand_for_sizes, value);
    int steps = SHALLOW_STEPS;
    if (!first && is_shallow(value, NULL, &steps))
        table_add(&driver->sizes, hash, value);
    return first == value ? NULL : first;
}

static bool give_way(Driver *driver, const char *reason, Node *node, Value *const *survivors) {
    driver_record(driver, reason, NULL);
    driver_record_node(driver, node, false);
    // The survivor now descends from both.
    journal_note_node(driver->journal, survivors[0]->producer, false);
    journal_note_node(driver->journal, survivors[0]->producer, true);
    if (survivors[0]->producer && !(node->flags & NODE_BACKWARD))
        survivors[0]->producer->flags &= ~(unsigned)NODE_BACKWARD;
    for (int i = 0; i < node->output_count; i++) {
        driver_record_value(driver, node->outputs[i], survivors[i]);
        driver_replace(driver, node->outputs[i], survivors[i]);
    }
    driver_remove(driver, node);
    return true;
}

bool merge_node(Driver *driver, Node *node) {
    if (node->op->id == OP_OPAQUE || (node->op->flags & OP_RANDOM) || node->subgraph_count ||
        !protector_allows_removal(driver->protector, &driver->builder, node))
        return false;
    merge_forget(driver, node);
    uint64_t hash = hash_node(node);
    // A search misses the cache, and is pointless for a node that alone reads an input.
    bool alone = node->input_count > 0 && node->inputs[0]->use_count == 1;
    bool hints_count = !(driver->options->unprotected & PROTECT_HINTS);
    const Node *first = alone ? NULL
                              : table_find(&driver->expressions, hash,
                                           hints_count ? can_stand_for_node : is_same_node, node);
    if (first)
        return give_way(driver, COMMON_SUBEXPRESSION, node, first->outputs);
    Value *sizes = node->output_count == 1 && node->outputs[0]->elements
                       ? earlier_sizes(driver, node->outputs[0])
                       : NULL;
    if (sizes && (!hints_count || !sizes->producer || hints_allow_merging(sizes->producer, node)))
        return give_way(driver, SHAPE_PROPAGATION, node, &sizes);
    table_prefetch(&driver->expressions, hash);
    driver_state(driver, node)->hash = hash;
    driver->unmerged = node;
    return false;
}

void merge_remember(Driver *driver) {
    Node *node = driver->unmerged;
    driver->unmerged = NULL;
    if (!node || (node->flags & NODE_REMOVED))
        return;
    NodeState *state = driver_state(driver, node);
    table_add(&driver->expressions, state->hash, node);
    state->hashed = true;
}
