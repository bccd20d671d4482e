// Tensors are told by a hash of their bytes, since a rewrite keeps neither all names nor all
// shapes. A chance match leaves more rounding in a wide evaluation, which then excuses less. The
// means of two tensors that differ in a few last bits often match, so nothing counts behind a
// tensor whose namesake differs.
#include "api/execution/common_values.h"

#include <math.h>

typedef struct Digests {
    uint64_t *by_value;     // 0 for a value that is no computed float tensor.
    bool *parted;           // By value id: its namesake differs, or that of one of its sources.
    Table by_name, counted; // Their items point into `by_value`.
} Digests;

static bool is_same_digest(const void *item, const void *key) {
    return *(const uint64_t *)item == *(const uint64_t *)key;
}

static bool has_digest(const Digests *digests, uint64_t digest) {
    return table_find(&digests->counted, digest, is_same_digest, &digest) != NULL;
}

static void add_digest(void *context, const Value *value, const Tensor *tensor) {
    Digests *digests = context;
    if (tensor->sequence || !tensor->count || !dtype_in(tensor->dtype, DTYPES_FLOAT))
        return;
    uint64_t *digest = &digests->by_value[value->id];
    *digest = hash_bytes(tensor->dtype, tensor->data, tensor_bytes(tensor));
    if (value->name)
        *map_slot(&digests->by_name, value->name) = digest;
}

// Those whose elements it reads.
static int count_sources(const Node *node) {
    return node->op->flags & OP_READS_SHAPE ? 0 : node->input_count;
}

static void count_digests(const Model *model, Digests *own, const Digests *other) {
    for (const Node *node = model->graph->first; node; node = node->next) {
        bool has_parted = false;
        for (int i = 0; i < count_sources(node); i++)
            has_parted |= node->inputs[i]->producer && own->parted[node->inputs[i]->id];
        for (int i = 0; i < node->output_count; i++) {
            const Value *value = node->outputs[i];
            uint64_t *digest = &own->by_value[value->id];
            const uint64_t *namesake = value->name ? map_get(&other->by_name, value->name) : NULL;
            own->parted[value->id] = has_parted || (namesake && *namesake != *digest);
            if (!own->parted[value->id] && *digest && !has_digest(own, *digest))
                table_add(&own->counted, *digest, digest);
        }
    }
}

static const bool *mark_common(Arena *arena, const Model *model, const Digests *own,
                               const Digests *other) {
    bool *common = NEW_ARRAY(arena, bool, model->value_limit);
    for (const Node *node = model->graph->last; node; node = node->previous) {
        bool is_common = false;
        for (int i = 0; i < node->output_count; i++) {
            int id = node->outputs[i]->id;
            common[id] |= !own->parted[id] && has_digest(other, own->by_value[id]);
            is_common |= common[id];
        }
        for (int i = 0; i < count_sources(node) && is_common; i++)
            if (node->inputs[i]->producer)
                common[node->inputs[i]->id] = true;
    }
    return common;
}

Status common_values_find(Arena *arena, Model *const models[2], const FeedVec *feeds,
                          const bool *common[2], Error *error) {
    Digests digests[2];
    for (int i = 0; i < COUNT_OF(digests); i++) {
        digests[i] = (Digests){NEW_ARRAY(arena, uint64_t, models[i]->value_limit),
                               NEW_ARRAY(arena, bool, models[i]->value_limit),
                               .by_name.arena = arena, .counted.arena = arena};
        EvalOptions options = {.budget = &(LoopBudget){.limit = INFINITY},
                               .observer = &(EvalObserver){add_digest, .context = &digests[i]}};
        const Tensor **outputs;
        TRY(evaluate_on_feeds(arena, models[i], feeds, &options, &outputs, error));
    }
    for (int i = 0; i < COUNT_OF(digests); i++)
        count_digests(models[i], &digests[i], &digests[1 - i]);
    for (int i = 0; i < COUNT_OF(digests); i++)
        common[i] = mark_common(arena, models[i], &digests[i], &digests[1 - i]);
    return STATUS_OK;
}
