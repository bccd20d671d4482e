// The key is a node's op type, the bytes of its attributes and the types of its inputs. It also has
// the contents of the small constants that inference may read, such as a shape.
#include "onnx/import/node_cache.h"

// A model that repeats nothing should not pay for a table that misses the cache.
enum { MAX_CACHED = 4096, MAX_INPUTS = 8 };

typedef struct CachedNode {
    const Node *node;
    const NodeOrigin *origin;
    int opset;
    Bytes op_type, domain;
    int attribute_count, input_count;
    const Attribute *attributes;
    Value *const *inputs; // As in the file: the node's operands, then constant parameters.
} CachedNode;

static bool is_plain(const Reading *reading) {
    const NodeProto *proto = reading->proto;
    if (proto->outputs.count != 1 || proto->inputs.count > MAX_INPUTS || proto->graphs.count > 0 ||
        proto->overload.length > 0)
        return false;
    for (int i = 0; i < proto->inputs.count; i++)
        if (!reading->inputs[i] || reading->inputs[i]->elements)
            return false;
    return true;
}

// The integers that inference may read, as shapes or as indices to check.
static bool holds_integers(const Value *value) {
    return value->constant && !dtype_is_float(value->type.dtype);
}

static uint64_t hash_reading(const Reading *reading) {
    const NodeProto *proto = reading->proto;
    uint64_t hash = hash_bytes(0, proto->op_type.data, proto->op_type.length);
    for (int i = 0; i < proto->attributes.count; i++)
        hash = hash_bytes(hash, proto->attributes.items[i].proto.data,
                          proto->attributes.items[i].proto.length);
    for (int i = 0; i < proto->inputs.count; i++) {
        const Value *input = reading->inputs[i];
        for (int axis = 0; axis < input->type.rank; axis++)
            hash = dim_hash(hash, input->type.dims[axis]);
        const Tensor *tensor = input->constant;
        if (holds_integers(input) && tensor->data && tensor->count <= MAX_TRACKED_ELEMENTS)
            hash = hash_bytes(hash, tensor->data, tensor_bytes(tensor));
    }
    return hash;
}

static bool can_stand_for(const CachedNode *cached, int position, const Value *input) {
    const Value *earlier = cached->inputs[position];
    const Op *op = cached->node->op;
    if (earlier == input)
        return true;
    if (!earlier->constant != !input->constant || !type_same(earlier->type, input->type))
        return false;
    if (!input->constant)
        return true;
    bool is_read = position >= cached->node->operand_count || holds_integers(input) ||
                   (value_may_describe_shape(input) && !(op->infer && op->flags & OP_ELEMENTWISE));
    return !is_read || (input->constant->count <= MAX_TRACKED_ELEMENTS &&
                        tensor_identical(earlier->constant, input->constant));
}

static bool is_cached_form_of(const void *item, const void *key) {
    const CachedNode *cached = item;
    const Reading *reading = key;
    const NodeProto *proto = reading->proto;
    if (cached->opset != reading->opset || cached->input_count != proto->inputs.count ||
        cached->attribute_count != proto->attributes.count ||
        !bytes_equal(cached->op_type, proto->op_type) ||
        !bytes_equal(cached->domain, proto->domain))
        return false;
    for (int i = 0; i < proto->attributes.count; i++)
        if (!bytes_equal(cached->attributes[i].proto, proto->attributes.items[i].proto))
            return false;
    for (int i = 0; i < proto->inputs.count; i++)
        if (!can_stand_for(cached, i, reading->inputs[i]))
            return false;
    return true;
}

static bool matches_any(const void *item, const void *key) {
    (void)item;
    (void)key;
    return true;
}

void node_cache_add(Table *node_cache, const Reading *reading, const Node *node,
                    const NodeOrigin *origin) {
    const NodeProto *proto = reading->proto;
    if (node_cache->count == MAX_CACHED || !is_plain(reading) || origin->node != node ||
        node->input_count != node->operand_count || node->operand_count > proto->inputs.count ||
        !results_can_be_shared(node, (ValueList){node->outputs, node->output_count}))
        return;
    for (int i = 0; i < proto->inputs.count; i++)
        if (i < node->operand_count ? node->inputs[i] != reading->inputs[i]
                                    : !reading->inputs[i]->constant)
            return;
    // Nodes that differ only in what is not hashed would make searches long.
    uint64_t hash = hash_reading(reading);
    if (table_find(node_cache, hash, matches_any, NULL))
        return;
    Arena *arena = node_cache->arena;
    CachedNode cached = {
        .node = node,
        .origin = origin,
        .opset = reading->opset,
        .op_type = proto->op_type,
        .domain = proto->domain,
        .attribute_count = proto->attributes.count,
        .input_count = proto->inputs.count,
        .attributes =
            COPY_ARRAY(arena, Attribute, proto->attributes.items, proto->attributes.count),
        .inputs = COPY_ARRAY(arena, Value *, reading->inputs, proto->inputs.count)};
    table_add(node_cache, hash, COPY_ARRAY(arena, CachedNode, &cached, 1));
}

// Each node writes its parameters back as the constants that it read them from.
static const FileInput *file_inputs(const CachedNode *cached, const Reading *reading) {
    const FileInput *earlier = cached->origin->inputs;
    FileInput *own = NULL;
    for (int i = cached->node->operand_count; i < cached->input_count; i++) {
        if (earlier[i].constant == reading->inputs[i])
            continue;
        if (!own)
            own = COPY_ARRAY(&reading->model->arena, FileInput, earlier, cached->input_count);
        own[i].constant = reading->inputs[i];
    }
    return own ? own : earlier;
}

Node *node_cache_instantiate(const Table *node_cache, const Reading *reading, Graph *graph,
                             NodeOrigin *origin) {
    const CachedNode *cached = is_plain(reading) ? table_find(node_cache, hash_reading(reading),
                                                              is_cached_form_of, reading)
                                                 : NULL;
    if (!cached || cached->node->flags & NODE_REMOVED)
        return NULL;
    Node *node = graph_repeat(graph, cached->node, reading->inputs);
    origin->node = node;
    origin->fingerprint = cached->origin->fingerprint;
    origin->inputs = file_inputs(cached, reading);
    return node;
}
