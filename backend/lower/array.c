// Shaped views. Every function takes empty arrays too.
#include "backend/lower/array.h"

#include "base/checked.h"

int64_t dims_product(const int64_t *dims, int from, int to) {
    // Unsigned, because the other dimensions of an empty tensor may be anything.
    uint64_t product = 1;
    for (int axis = from; axis < to; axis++)
        product *= (uint64_t)dims[axis];
    return (int64_t)product;
}

static void row_major_strides(Array x, int64_t *strides) {
    for (int axis = 0; axis < x.rank; axis++)
        strides[axis] = x.view->count ? dims_product(x.dims, axis + 1, x.rank) : 0;
}

Array array_of(Arena *arena, View *view, int rank, const int64_t *dims) {
    return (Array){view, rank, COPY_ARRAY(arena, int64_t, dims, rank)};
}

Array array_resized(Arena *arena, View *view, Array like, int axis, int64_t size) {
    int64_t *dims = COPY_ARRAY(arena, int64_t, like.dims, like.rank);
    dims[axis] = size;
    return (Array){view, like.rank, dims};
}

Array array_transposed(Arena *arena, Array x, const int64_t *permutation) {
    int64_t old[MAX_VIEW_RANK], dims[MAX_VIEW_RANK] = {0}, strides[MAX_VIEW_RANK] = {0};
    row_major_strides(x, old);
    for (int axis = 0; axis < x.rank; axis++) {
        dims[axis] = x.dims[permutation[axis]];
        strides[axis] = old[permutation[axis]];
    }
    return array_of(arena, view_strided(arena, x.view, x.rank, dims, strides, 0), x.rank, dims);
}

Array array_axis_moved(Arena *arena, Array x, int from, int to) {
    int64_t permutation[MAX_VIEW_RANK] = {0};
    for (int axis = 0, other = 0; axis < x.rank; axis++) {
        other += axis != to && other == from;
        permutation[axis] = axis == to ? from : other++;
    }
    return array_transposed(arena, x, permutation);
}

Array array_sliced(Arena *arena, Array x, int axis, int64_t start, int64_t step, int64_t count) {
    if (x.view->count == 0 || count == 0)
        return array_resized(arena, view_empty(arena, x.view->dtype), x, axis, count);
    int64_t outer = dims_product(x.dims, 0, axis), inner = dims_product(x.dims, axis + 1, x.rank);
    View *view =
        step == 1 || count == 1
            ? view_columns(arena, x.view, outer, start * inner, count * inner)
            : view_strided(arena, x.view, 3, (int64_t[]){outer, count, inner},
                           (int64_t[]){x.dims[axis] * inner, step * inner, 1}, start * inner);
    return array_resized(arena, view, x, axis, count);
}

Array array_reversed(Arena *arena, Array x, int axis) {
    return array_sliced(arena, x, axis, x.dims[axis] - 1, -1, x.dims[axis]);
}

Array array_broadcast(Arena *arena, Array x, int rank, const int64_t *dims) {
    int64_t strides[MAX_VIEW_RANK] = {0}, *own = &strides[rank - x.rank];
    row_major_strides(x, own);
    for (int axis = 0; axis < x.rank; axis++)
        own[axis] = x.dims[axis] == 1 ? 0 : own[axis];
    return array_of(arena, view_strided(arena, x.view, rank, dims, strides, 0), rank, dims);
}

Array array_joined(Arena *arena, int count, const Array *pieces, int axis) {
    View **views = NEW_ARRAY(arena, View *, count);
    int64_t size = 0;
    for (int i = 0; i < count; i++) {
        views[i] = pieces[i].view;
        size += pieces[i].dims[axis];
    }
    View *view = view_joined(arena, dims_product(pieces[0].dims, 0, axis), count, views);
    return array_resized(arena, view, pieces[0], axis, size);
}

static Array border(Arena *arena, Array x, int axis, int64_t size, View *fill) {
    Array result = array_resized(arena, NULL, x, axis, size);
    result.view = view_repeated(arena, fill, dims_product(result.dims, 0, x.rank));
    return result;
}

Array array_padded(Arena *arena, Array x, int axis, int64_t before, int64_t after, View *fill) {
    int64_t kept = max_i64(x.dims[axis] + min_i64(before, 0), 0) + min_i64(after, 0);
    if (kept <= 0)
        return border(arena, x, axis, x.dims[axis] + before + after, fill);
    Array pieces[] = {border(arena, x, axis, max_i64(0, before), fill),
                      array_sliced(arena, x, axis, -min_i64(before, 0), 1, kept),
                      border(arena, x, axis, max_i64(0, after), fill)};
    return array_joined(arena, COUNT_OF(pieces), pieces, axis);
}
