// Replacing derived and defined ops by what they mean.
#include "ops/build.h"

#include "ir/order.h"

enum { MAX_EXPANSION_DEPTH = 64 };

Status expand_node(Builder *builder, const Node *node, ValueList *results) {
    if (!node->op->expand && !op_definition(builder->ops, node->op))
        return fail(builder->error, STATUS_UNSUPPORTED, "%s has no definition", node->op->name);
    if (builder->depth == MAX_EXPANSION_DEPTH)
        return fail(builder->error, STATUS_UNSUPPORTED, "definitions nest more than %d deep",
                    MAX_EXPANSION_DEPTH);
    Status outer = builder->status;
    builder->status = STATUS_OK;
    builder->depth++;
    Status status = (node->op->expand ? node->op->expand
                                      : builder->ops->expand_primitive)(builder, node, results);
    builder->depth--;
    builder->status = outer;
    // A node may leave out optional outputs.
    if (status == STATUS_OK && node->output_count && results->count > node->output_count)
        results->count = node->output_count;
    return status;
}

static Value *translated(const Table *translations, Value *value) {
    Value *translation = pointer_get(translations, value);
    return translation ? translation : value;
}

Status transform_drafts(Builder *builder, ValueList inputs, ValueList *values,
                        DraftTransform *transform, void *context) {
    Arena *arena = builder->arena;
    NodeVec drafts = {0};
    draft_collect_between(inputs, *values, arena, &drafts);
    Table translations = {.arena = arena};
    for (int n = 0; n < drafts.count; n++) {
        Node *draft = drafts.items[n], *rebuilt = draft;
        Value **sources = NEW_ARRAY(arena, Value *, draft->input_count);
        bool changed = false;
        for (int i = 0; i < draft->input_count; i++) {
            sources[i] = translated(&translations, draft->inputs[i]);
            changed |= sources[i] != draft->inputs[i];
        }
        if (changed)
            TRY(rebuild_node(builder, draft, sources, &rebuilt));
        ValueList outputs = {rebuilt->outputs, rebuilt->output_count};
        const Hints *hints = builder->hints; // What takes a draft's place has its hints.
        builder->hints = rebuilt->hints;
        Status status = transform(builder, rebuilt, context, &outputs);
        builder->hints = hints;
        TRY(status);
        for (int i = 0; i < outputs.count; i++)
            if (outputs.items[i] != draft->outputs[i])
                *pointer_slot(&translations, draft->outputs[i]) = outputs.items[i];
    }
    values->items = COPY_ARRAY(arena, Value *, values->items, values->count);
    for (int i = 0; i < values->count; i++)
        values->items[i] = translated(&translations, values->items[i]);
    return STATUS_OK;
}

static Status expand_draft(Builder *builder, const Node *node, void *context, ValueList *results) {
    (void)context;
    return node->op->expand ? expand_fully(builder, node, results) : STATUS_OK;
}

Status expand_fully(Builder *builder, const Node *node, ValueList *results) {
    if (!node->op->expand) {
        results->items = COPY_ARRAY(builder->arena, Value *, node->outputs, node->output_count);
        results->count = node->output_count;
        return STATUS_OK;
    }
    TRY(expand_node(builder, node, results));
    return transform_drafts(builder, (ValueList){node->inputs, node->input_count}, results,
                            expand_draft, NULL);
}
