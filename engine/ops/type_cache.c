// Only for inferences that read no operand's contents: see Builder.content_reads.
#include "ops/type_cache.h"

struct TypeCache {
    Arena *arena;
    Table nodes;
};

typedef struct Inference {
    Node node;
    void *known;
} Inference;

TypeCache *type_cache_new(Arena *arena) {
    TypeCache *cache = NEW(arena, TypeCache);
    *cache = (TypeCache){arena, {.arena = arena}};
    return cache;
}

static uint64_t hash_node(const Node *node) {
    uint64_t hash = hash_mix(0, (uint64_t)node->op->id);
    for (int i = 0; i < node->input_count; i++) {
        Type type = node->inputs[i]->type;
        hash = hash_mix(hash, type.dtype);
        for (int axis = 0; axis < type.rank; axis++)
            hash = dim_hash(hash, type.dims[axis]);
    }
    for (int i = 0; i < node->op->param_count; i++)
        hash = attr_hash(hash, node->params[i]);
    return hash;
}

static bool same_kind(const void *item, const void *key) {
    const Node *a = &((const Inference *)item)->node, *b = key;
    // Outputs that a node leaves out are not inferred.
    if (a->op != b->op || a->input_count != b->input_count || a->output_count != b->output_count)
        return false;
    for (int i = 0; i < a->input_count; i++)
        if (!type_same(a->inputs[i]->type, b->inputs[i]->type))
            return false;
    for (int i = 0; i < a->op->param_count; i++)
        if (!attr_equal(a->params[i], b->params[i]))
            return false;
    return true;
}

const ValueList *type_cache_find(const TypeCache *cache, const Node *node) {
    const Inference *kind = table_find(&cache->nodes, hash_node(node), same_kind, node);
    return kind ? kind->known : NULL;
}

static Value **copy_types(Arena *arena, int count, Value *const *values) {
    Value **copies = NEW_ARRAY(arena, Value *, count);
    for (int i = 0; i < count; i++) {
        copies[i] = NEW(arena, Value);
        copies[i]->type = type_copy(arena, values[i]->type);
    }
    return copies;
}

void **type_cache_slot(TypeCache *cache, const Node *node) {
    Arena *arena = cache->arena;
    uint64_t hash = hash_node(node);
    Inference *kind = table_find(&cache->nodes, hash, same_kind, node);
    if (kind)
        return &kind->known;
    kind = NEW(arena, Inference);
    kind->node = (Node){.op = node->op,
                        .inputs = copy_types(arena, node->input_count, node->inputs),
                        .input_count = node->input_count,
                        .params = NEW_ARRAY(arena, Attr, node->op->param_count),
                        .output_count = node->output_count};
    for (int i = 0; i < node->op->param_count; i++)
        kind->node.params[i] = attr_copy(arena, node->params[i]);
    table_add(&cache->nodes, hash, kind);
    return &kind->known;
}

void type_cache_add(TypeCache *cache, const Node *node, ValueList results) {
    ValueList copy = {copy_types(cache->arena, results.count, results.items), results.count};
    *type_cache_slot(cache, node) = COPY_ARRAY(cache->arena, ValueList, &copy, 1);
}
