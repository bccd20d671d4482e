// Tensors are told by a hash of their bytes, since a rewrite keeps neither all names nor all
// shapes. A chance match only leaves more rounding in a wide evaluation, which then excuses less.
#include "api/execution/common_values.h"

#include <math.h>

typedef struct Digests {
    uint64_t *by_value; // 0 for a value that is no computed float tensor.
    Table all;          // Its items point into that.
} Digests;

static bool is_same_digest(const void *item, const void *key) {
    return *(const uint64_t *)item == *(const uint64_t *)key;
}

static bool has_digest(const Digests *digests, uint64_t digest) {
    return table_find(&digests->all, digest, is_same_digest, &digest) != NULL;
}

static void add_digest(void *context, const Value *value, const Tensor *tensor) {
    Digests *digests = context;
    if (tensor->sequence || !tensor->count || !dtype_in(tensor->dtype, DTYPES_FLOAT))
        return;
    uint64_t *digest = &digests->by_value[value->id];
    *digest = hash_bytes(tensor->dtype, tensor->data, tensor_bytes(tensor));
    if (!has_digest(digests, *digest))
        table_add(&digests->all, *digest, digest);
}

static const bool *mark_common(Arena *arena, const Model *model, const Digests *own,
                               const Digests *other) {
    bool *common = NEW_ARRAY(arena, bool, model->value_limit);
    for (const Node *node = model->graph->last; node; node = node->previous) {
        bool is_common = false;
        for (int i = 0; i < node->output_count; i++) {
            int id = node->outputs[i]->id;
            common[id] |= own->by_value[id] && has_digest(other, own->by_value[id]);
            is_common |= common[id];
        }
        for (int i = 0; i < node->input_count && !(node->op->flags & OP_READS_SHAPE); i++)
            if (is_common && node->inputs[i]->producer)
                common[node->inputs[i]->id] = true;
    }
    return common;
}

Status common_values_find(Arena *arena, Model *const models[2], const FeedVec *feeds,
                          const bool *common[2], Error *error) {
    Digests digests[2];
    for (int i = 0; i < COUNT_OF(digests); i++) {
        digests[i] =
            (Digests){NEW_ARRAY(arena, uint64_t, models[i]->value_limit), {.arena = arena}};
        EvalOptions options = {.budget = &(LoopBudget){.limit = INFINITY},
                               .observer = &(EvalObserver){add_digest, .context = &digests[i]}};
        const Tensor **outputs;
        TRY(evaluate_on_feeds(arena, models[i], feeds, &options, &outputs, error));
    }
    for (int i = 0; i < COUNT_OF(digests); i++)
        common[i] = mark_common(arena, models[i], &digests[i], &digests[1 - i]);
    return STATUS_OK;
}
