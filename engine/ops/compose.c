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

Value *build_concat(Builder *builder, int count, Value *const *parts, int64_t axis) {
    if (count == 1)
        return parts[0];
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
