// Runs a Mover on tensors or on symbolic elements.
#include "ops/views/move.h"

Status move_tensors(Kernel *kernel, Mover *mover) {
    Tensor *result;
    TRY(kernel_result(kernel, 0, &result));
    if (result->count == 0)
        return STATUS_OK;
    const Node *node = kernel->node;
    RawArray *operands = NEW_ARRAY(kernel->builder->arena, RawArray, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = array_of_tensor(kernel->operands[i]);
    return mover(kernel->builder, node, operands, array_of_tensor(result));
}

static bool is_followed(Type type) {
    if (!dtype_in(type.dtype, DTYPES_INTEGER | DTYPES(BOOL)))
        return false;
    int64_t count = type_static_count(type);
    return count >= 0 && count <= MAX_TRACKED_ELEMENTS;
}

bool move_target(Builder *builder, const Value *value, RawArray *array) {
    int64_t dims[MAX_RANK];
    if (!is_followed(value->type) || !type_static_shape(value->type, dims))
        return false;
    int rank = value->type.rank;
    Dim *elements = NEW_ARRAY(builder->arena, Dim, type_static_count(value->type));
    *array = (RawArray){rank, COPY_ARRAY(builder->arena, int64_t, dims, rank), sizeof(Dim),
                        (char *)elements};
    return true;
}

bool move_source(Builder *builder, const Value *value, RawArray *array) {
    Dim elements[MAX_TRACKED_ELEMENTS];
    int count = value_elements(value, elements);
    if (count < 0 && type_static_count(value->type) != 0)
        return false;
    if (!move_target(builder, value, array))
        return false;
    if (count > 0)
        memcpy(array->data, elements, (size_t)count * sizeof(Dim));
    return true;
}

Status move_elements(Builder *builder, Node *node, Mover *mover) {
    Value *out = node->outputs[0];
    if (!is_followed(out->type))
        return STATUS_OK;
    RawArray *operands = NEW_ARRAY(builder->arena, RawArray, node->operand_count), result;
    for (int i = 0; i < node->operand_count; i++)
        if (!move_source(builder, node->inputs[i], &operands[i]))
            return STATUS_OK;
    if (!move_target(builder, out, &result))
        return STATUS_OK;
    if (type_static_count(out->type) > 0)
        TRY(mover(builder, node, operands, result));
    out->elements = (const Dim *)result.data;
    return STATUS_OK;
}

Status keep_tensor(Kernel *kernel) {
    Arena *arena = kernel->builder->arena;
    const Tensor *x = kernel->operands[0];
    Type type = kernel->node->outputs[0]->type;
    int64_t *dims = NEW_ARRAY(arena, int64_t, type.rank);
    type_static_shape(type, dims);
    Tensor *result = NEW(arena, Tensor);
    *result = (Tensor){
        .dtype = x->dtype, .rank = type.rank, .dims = dims, .count = x->count, .data = x->data};
    kernel->results[0] = result;
    return STATUS_OK;
}

void keep_elements(Builder *builder, Node *node) {
    RawArray source;
    if (is_followed(node->outputs[0]->type) && move_source(builder, node->inputs[0], &source))
        node->outputs[0]->elements = (const Dim *)source.data;
}
