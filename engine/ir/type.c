#include "ir/type.h"

#include "base/checked.h"

Type type_new(Arena *arena, DType dtype, int rank, const Dim *dims) {
    if (rank == RANK_UNKNOWN)
        return type_unranked(dtype);
    return (Type){.dtype = dtype, .rank = rank, .dims = COPY_ARRAY(arena, Dim, dims, rank)};
}

Type type_of_shape(Arena *arena, DType dtype, int rank, const int64_t *dims) {
    Dim *copy = arena_take(arena, (size_t)rank, sizeof(Dim));
    for (int i = 0; i < rank; i++)
        copy[i] = dim_of(dims[i]);
    return (Type){.dtype = dtype, .rank = rank, .dims = copy};
}

static Type sequence_of(Arena *arena, DType dtype, int count, const Type *items) {
    Type type = type_unranked(dtype);
    type.sequence = COPY_ARRAY(arena, SequenceType, (&(SequenceType){count, items}), 1);
    return type;
}

Type type_of_tensor(Arena *arena, const Tensor *tensor) {
    if (!tensor->sequence)
        return type_of_shape(arena, tensor->dtype, tensor->rank, tensor->dims);
    Type *items = NEW_ARRAY(arena, Type, tensor->count);
    for (int64_t i = 0; i < tensor->count; i++)
        items[i] = type_of_tensor(arena, tensor->sequence[i]);
    return sequence_of(arena, tensor->dtype, (int)tensor->count, items);
}

Type type_copy(Arena *arena, Type type) {
    if (!type.sequence)
        return type_new(arena, type.dtype, type.rank, type.dims);
    int count = type.sequence->count;
    Type *items = count < 0 ? NULL : NEW_ARRAY(arena, Type, count);
    for (int i = 0; i < count; i++)
        items[i] = type_copy(arena, type.sequence->items[i]);
    return sequence_of(arena, type.dtype, count, items);
}

bool type_static_shape(Type type, int64_t *dims) {
    for (int i = 0; i < type.rank; i++) {
        if (!dim_known(type.dims[i]))
            return false;
        if (dims)
            dims[i] = type.dims[i].value;
    }
    return type.rank != RANK_UNKNOWN;
}

int64_t type_static_count(Type type) {
    int64_t count = 1;
    bool empty = false;
    for (int i = 0; i < type.rank; i++) { // As shape_count does.
        int64_t size = type.dims[i].value;
        if (!dim_known(type.dims[i]) || size < 0 || (size > 0 && !checked_mul(count, size, &count)))
            return -1;
        empty |= size == 0;
    }
    return type.rank == RANK_UNKNOWN || type.rank > MAX_RANK ? -1 : empty ? 0 : count;
}

bool type_same(Type a, Type b) {
    if (a.dtype != b.dtype || a.rank != b.rank || !a.sequence != !b.sequence)
        return false;
    for (int i = 0; i < a.rank && a.dims != b.dims; i++)
        if (!dim_same(a.dims[i], b.dims[i]))
            return false;
    if (!a.sequence)
        return true;
    if (a.sequence->count != b.sequence->count)
        return false;
    for (int i = 0; i < a.sequence->count; i++)
        if (!type_same(a.sequence->items[i], b.sequence->items[i]))
            return false;
    return true;
}

bool type_shapes_conflict(Type a, Type b) {
    if (a.rank != b.rank)
        return a.rank != RANK_UNKNOWN && b.rank != RANK_UNKNOWN;
    for (int i = 0; i < a.rank; i++)
        if (dim_known(a.dims[i]) && dim_known(b.dims[i]) && !dim_same(a.dims[i], b.dims[i]))
            return true;
    return false;
}

void text_add_type(Text *text, Type type) {
    if (type.sequence) {
        text_format(text, "sequence of %s", dtype_name(type.dtype));
        return;
    }
    text_format(text, "%s[%s", dtype_name(type.dtype), type.rank == RANK_UNKNOWN ? "..." : "");
    for (int i = 0; i < type.rank; i++) {
        text_add(text, i ? "," : "");
        text_add_dim(text, type.dims[i]);
    }
    text_add(text, "]");
}

const char *type_string(Arena *arena, Type type) {
    Text text = {.arena = arena};
    text_add_type(&text, type);
    return text_string(&text);
}
