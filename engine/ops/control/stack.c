// Cutting and joining whole tensors.
#include "ops/control/stack.h"

#include "ops/compose.h"
#include "ops/kernel.h"
#include "ops/views/strided.h"

Status stack_take(Builder *builder, const Tensor *x, int axis, int64_t start, int64_t length,
                  bool keep_axis, const Tensor **part) {
    int64_t box[MAX_RANK], dims[MAX_RANK], strides[MAX_RANK];
    int rank = 0;
    for (int i = 0; i < x->rank; i++) {
        box[i] = i == axis ? length : x->dims[i];
        if (i != axis || keep_axis)
            dims[rank++] = box[i];
    }
    Tensor *result;
    TRY(tensor_new(builder->arena, x->dtype, rank, dims, &result, builder->error));
    *part = result;
    if (result->count == 0)
        return STATUS_OK;
    strided_dense(x->rank, x->dims, strides);
    int size = dtype_size(x->dtype);
    strided_gather((size_t)size, x->rank, box, result->data,
                   (const char *)x->data + start * strides[axis] * size, strides);
    return STATUS_OK;
}

Status stack_join(Builder *builder, int count, const Tensor *const *parts, int64_t axis,
                  bool new_axis, const Tensor **joined) {
    Value **values = NEW_ARRAY(builder->arena, Value *, count);
    for (int i = 0; i < count; i++)
        values[i] = build_constant(builder, parts[i]);
    Value *value = build_stack(builder, count, values, axis, new_axis);
    return value ? eval_constant(builder, value, joined) : builder->status;
}
