// Shorthands for building views.
#include "ops/compose.h"

Value *build_slice(Builder *builder, Value *x, int64_t axis, Dim start, Dim end) {
    Attr params[] = {[SLICE_STARTS] = build_dims_attr(builder, 1, &start),
                     [SLICE_ENDS] = build_dims_attr(builder, 1, &end),
                     [SLICE_AXES] = attr_ints(builder->arena, 1, &axis)};
    return build_op(builder, OP_SLICE, 1, &x, COUNT_OF(params), params);
}

Value *build_gather(Builder *builder, Value *x, Value *indices, int64_t axis) {
    return build_op(builder, OP_GATHER, 2, (Value *[]){x, indices}, 1, (Attr[]){attr_int(axis)});
}

Value *build_stack(Builder *builder, int count, Value **parts, int64_t axis, bool new_axis) {
    Attr axes = attr_ints(builder->arena, 1, &axis);
    for (int i = 0; new_axis && i < count; i++)
        parts[i] = build_op(builder, OP_UNSQUEEZE, 1, &parts[i], 1, &axes);
    return build_op(builder, OP_CONCAT, count, parts, 1, (Attr[]){attr_int(axis)});
}

Value *build_narrowed(Builder *builder, Value *x, DType to) {
    if (!x || x->type.dtype == to)
        return x;
    return build_op(builder, OP_CHANGE_PRECISION, 1, &x, 1, (Attr[]){attr_dtype(to)});
}

Value *build_widened(Builder *builder, Value *x) {
    if (!x || !dtype_in(x->type.dtype, DTYPES(FLOAT16) | DTYPES(BFLOAT16)))
        return x;
    return build_narrowed(builder, x, DTYPE_FLOAT32);
}
