#include "tests/support/random_view.h"

Attr random_ints(Builder *builder, Random *random, int count, int low, int high) {
    int64_t values[2 * MAX_RANK];
    for (int i = 0; i < count; i++)
        values[i] = low + random_below(random, high - low + 1);
    return attr_ints(builder->arena, count, values);
}

static Value *some_reshape(Builder *builder, Random *random, Value *x) {
    Dim dims[4];
    int rank = 1 + random_below(random, COUNT_OF(dims));
    if (!type_static_shape(x->type, NULL))
        return NULL;
    int64_t left = type_static_count(x->type);
    for (int axis = 0; axis + 1 < rank; axis++) {
        int64_t size = 1 + random_below(random, 6);
        dims[axis] = dim_of(left % size == 0 ? size : 1);
        left /= dims[axis].value;
    }
    dims[rank - 1] = dim_of(left);
    return build_op(builder, OP_RESHAPE, 1, &x, 2,
                    (Attr[]){build_dims_attr(builder, rank, dims), attr_int(1)});
}

static Value *some_transpose(Builder *builder, Random *random, Value *x) {
    int64_t perm[MAX_RANK] = {0};
    for (int i = 0; i < x->type.rank; i++) {
        int j = random_below(random, i + 1);
        perm[i] = perm[j];
        perm[j] = i;
    }
    return build_transpose(builder, x, perm);
}

Value *random_view(Builder *builder, Random *random, Value *x, Value *other) {
    int rank = x->type.rank;
    Attr axis = random_ints(builder, random, 1, 0, rank ? rank - 1 : 0),
         along = attr_int(axis.ints[0]);
    switch (random_below(random, 12)) {
    case 0:
    case 1:
        return some_reshape(builder, random, x);
    case 2:
        return some_transpose(builder, random, x);
    case 3:
        return build_op(builder, OP_REVERSE, 1, &x, 1, &axis);
    case 4:
    case 5: {
        Attr starts = random_ints(builder, random, 1, -3, 3),
             steps = random_ints(builder, random, 1, -2, 3);
        Attr ends = steps.ints[0] < 0 ? random_ints(builder, random, 1, -30, 0)
                                      : random_ints(builder, random, 1, -2, 30);
        return build_op(builder, OP_SLICE, 1, &x, 4, (Attr[]){starts, ends, axis, steps});
    }
    case 6:
        return build_op(
            builder, OP_EXPAND, 1, &x, 1,
            (Attr[]){random_ints(builder, random, rank + random_below(random, 2), 1, 2)});
    case 7:
        return build_op(
            builder, OP_PAD, 1, &x, 2,
            (Attr[]){random_ints(builder, random, 2 * rank, -random_below(random, 2), 1),
                     attr_int(-1)});
    case 8:
        return build_op(builder, OP_CONCAT, 2, (Value *[]){x, other}, 1, &along);
    case 9: {
        Value *part = build_op(builder, OP_SPLIT, 1, &x, 3, (Attr[]){{0}, along, attr_int(2)});
        return part ? part->producer->outputs[random_below(random, 2)] : NULL;
    }
    case 10:
        return build_op(builder, random_below(random, 2) ? OP_UNSQUEEZE : OP_SQUEEZE, 1, &x, 1,
                        &axis);
    default:
        return build_unary(builder, OP_IDENTITY, x);
    }
}
