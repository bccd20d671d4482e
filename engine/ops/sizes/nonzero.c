#include "ops/sizes/nonzero.h"

static bool learn_from(Builder *builder, const Node *reshape) {
    Type out = reshape->outputs[0]->type;
    const Dim *entries;
    int count = param_dims(builder, reshape->params[RESHAPE_SHAPE], &entries), wildcard = 0;
    while (wildcard < count && !dim_is(entries[wildcard], -1))
        wildcard++;
    bool learnt = false;
    for (int axis = 0; wildcard < count && axis < out.rank; axis++) {
        const char *name = axis == wildcard ? NULL : dim_name(out.dims[axis]);
        if (name && !dim_is_never_zero(dim_named(builder->dims, name))) {
            dim_rule_out_zero(builder->dims, name);
            learnt = true;
        }
    }
    return learnt;
}

bool sizes_rule_out_zeros(Builder *builder, const Model *model) {
    bool *is_live = NEW_ARRAY(builder->arena, bool, model->node_limit), learnt = false;
    VEC(const Node *) pending = {0};
    PUSH(builder->arena, pending, model->graph->results);
    while (pending.count) {
        const Node *node = pending.items[--pending.count];
        if (node->op->id == OP_RESHAPE)
            learnt |= learn_from(builder, node);
        for (int i = 0; i < node->input_count; i++) {
            const Node *producer = node->inputs[i] ? node->inputs[i]->producer : NULL;
            if (producer && !is_live[producer->id]) {
                is_live[producer->id] = true;
                PUSH(builder->arena, pending, producer);
            }
        }
    }
    return learnt;
}
