// The values of the joint graph that no node computes. Each is kept once.
#include "equivalence/core/core.h"

enum { SAMPLED_BYTES = 1024 };

typedef struct JointLeaf {
    Value key; // Its type, and its constant or its elements.
    Bytes description;
    JointValue *value;
} JointLeaf;

JointValue *joint_new_value(Joint *joint, Type type) {
    JointValue *value = NEW(&joint->arena, JointValue);
    value->value = (Value){.id = joint->value_count++, .type = type};
    value->age = value->value.id;
    for (int axis = 0; axis < type.rank && joint->side == SIDE_FIRST; axis++)
        if (!dim_known(type.dims[axis]))
            pointer_set_add(&joint->first_sizes, type.dims[axis].symbolic);
    return value;
}

void joint_unite(JointValue *a, JointValue *b) {
    a = joint_value(&a->value);
    b = joint_value(&b->value);
    if (a == b || !scopes_nest(a->scope, b->scope))
        return;
    if (a->scope == b->scope ? a->age < b->age : scope_encloses(a->scope, b->scope))
        b->equal = a;
    else
        a->equal = b;
}

// Weights are large, and two that differ almost always do so in these places.
static uint64_t hash_sample(uint64_t hash, const void *data, size_t length) {
    if (length <= 3 * (size_t)SAMPLED_BYTES)
        return hash_bytes(hash, data, length);
    for (size_t part = 0; part < 3; part++)
        hash = hash_bytes(hash, (const char *)data + (length - SAMPLED_BYTES) / 2 * part,
                          SAMPLED_BYTES);
    return hash;
}

static bool same_leaf(const void *item, const void *key) {
    const JointLeaf *a = item, *b = key;
    if (a->key.constant || b->key.constant)
        return a->key.constant && b->key.constant &&
               tensor_identical(a->key.constant, b->key.constant);
    if (a->key.elements || b->key.elements)
        return value_same_elements(&a->key, &b->key);
    return type_same(a->key.type, b->key.type) && bytes_equal(a->description, b->description);
}

static JointValue *leaf_of(Joint *joint, uint64_t hash, JointLeaf key) {
    hash = hash_mix(hash, key.key.type.dtype);
    for (int axis = 0; axis < key.key.type.rank; axis++)
        hash = dim_hash(hash, key.key.type.dims[axis]);
    JointLeaf *leaf = table_find(&joint->leaves, hash, same_leaf, &key);
    if (!leaf) {
        leaf = COPY_ARRAY(&joint->arena, JointLeaf, &key, 1);
        leaf->value = joint_new_value(joint, key.key.type);
        leaf->value->value.constant = key.key.constant;
        leaf->value->value.elements = key.key.elements;
        table_add(&joint->leaves, hash, leaf);
    }
    return joint_value(&leaf->value->value);
}

JointValue *joint_constant(Joint *joint, const Tensor *tensor) {
    Value key = {.type = type_of_tensor(&joint->arena, tensor), .constant = tensor};
    uint64_t hash = tensor->data ? hash_sample(0, tensor->data, tensor_bytes(tensor)) : 0;
    return leaf_of(joint, hash, (JointLeaf){.key = key});
}

// Equal bits may have different exact values, as 16 and (1e8 + 12) - 1e8 do in float32. A value
// keeps the first way to compute it, and notes the models that have another.
JointValue *joint_model_constant(Joint *joint, const Tensor *tensor, JointNode *node,
                                 int roundings) {
    int known = joint->value_count;
    JointValue *constant = joint_constant(joint, tensor);
    if (constant->value.id >= known) {
        constant->node = node;
        constant->roundings = roundings;
    } else if (constant->node && joint->side == SIDE_FIRST && roundings < constant->roundings) {
        constant->roundings = roundings;
    }
    if (!node || constant->node != node)
        constant->stated |= joint->side;
    return constant;
}

JointValue *joint_sizes(Joint *joint, Type type, const Dim *elements) {
    int64_t count = type_static_count(type), dims[MAX_RANK];
    uint64_t hash = 0;
    bool known = true;
    for (int64_t i = 0; i < count; i++) {
        hash = dim_hash(hash, elements[i]);
        known &= dim_known(elements[i]);
    }
    Tensor *tensor;
    if (!known || !type_static_shape(type, dims) ||
        tensor_new(&joint->arena, type.dtype, type.rank, dims, &tensor, &joint->error) != STATUS_OK)
        return leaf_of(joint, hash, (JointLeaf){.key = {.type = type, .elements = elements}});
    for (int64_t i = 0; i < count; i++)
        tensor_set_int(tensor, i, elements[i].value);
    return joint_constant(joint, tensor);
}

JointValue *joint_unknown(Joint *joint, Type type, Bytes description) {
    return leaf_of(joint, hash_sample(0, description.data, description.length),
                   (JointLeaf){.key.type = type, .description = description});
}
