// Making views, and inverting those that permute.
#include "backend/machine/view.h"

#include <assert.h>
#include <stdlib.h>

#include "base/checked.h"

// A VIEW_STRIDED that is being worked on.
typedef struct StridedLayout {
    int rank;
    int64_t dims[MAX_VIEW_RANK], strides[MAX_VIEW_RANK];
    int64_t offset;
} StridedLayout;

static View *new_layer(Arena *arena, ViewKind kind, View *source, int64_t count) {
    View *view = NEW(arena, View);
    *view = (View){.kind = kind,
                   .dtype = source->dtype,
                   .count = count,
                   .depth = source->depth + 1,
                   .source = source};
    return view;
}

View *view_empty(Arena *arena, DType dtype) {
    View *view = NEW(arena, View);
    view->dtype = dtype;
    return view;
}

View *view_of_variable(Arena *arena, Variable *variable) {
    View *view = NEW(arena, View);
    *view = (View){.kind = VIEW_VARIABLE,
                   .dtype = variable->dtype,
                   .count = variable->mapping->covered,
                   .variable = variable};
    return view;
}

// ---- Strided boxes

// Axes of 1 are left out, so no count that fits 64 bits can overflow the rank.
static void box_add_axis(StridedLayout *box, int64_t dim, int64_t stride) {
    if (dim == 1)
        return;
    if (box->rank > 0 && box->strides[box->rank - 1] == dim * stride) {
        box->dims[box->rank - 1] *= dim;
        box->strides[box->rank - 1] = stride;
        return;
    }
    box->dims[box->rank] = dim;
    box->strides[box->rank++] = stride;
}

static void place_values(int rank, const int64_t *dims, int64_t *places) {
    for (int axis = rank - 1; axis >= 0; axis--)
        places[axis] = axis == rank - 1 ? 1 : places[axis + 1] * dims[axis + 1];
}

// Restates a box over `inner` as one over its source. That can be done if each axis of the box, cut
// where those of `inner` end, moves along one of them and never carries into the next.
static bool box_compose(const StridedLayout *outer, const View *inner, StridedLayout *composed) {
    int64_t places[MAX_VIEW_RANK], lowest[MAX_VIEW_RANK], highest[MAX_VIEW_RANK];
    place_values(inner->rank, inner->dims, places);
    composed->rank = 0;
    composed->offset = inner->offset;
    for (int axis = 0; axis < inner->rank; axis++) {
        lowest[axis] = highest[axis] = outer->offset / places[axis] % inner->dims[axis];
        composed->offset += lowest[axis] * inner->strides[axis];
    }
    for (int i = 0; i < outer->rank; i++) {
        int64_t dim = outer->dims[i], stride = outer->strides[i], length = llabs(stride);
        if (stride == 0)
            box_add_axis(composed, dim, 0);
        for (int axis = 0; axis < inner->rank && stride != 0 && dim > 1; axis++) {
            int64_t place = places[axis];
            if (length * (dim - 1) < place)
                continue;
            int64_t rest = length < place ? place / length : 1;
            if (length * rest % place != 0 || rest * length < place || dim % rest != 0)
                return false;
            int64_t step = stride * rest / place, reach = step * (dim / rest - 1);
            *(reach < 0 ? &lowest[axis] : &highest[axis]) += reach;
            if (lowest[axis] < 0 || highest[axis] >= inner->dims[axis])
                return false;
            box_add_axis(composed, dim / rest, step * inner->strides[axis]);
            dim = rest;
        }
    }
    return true;
}

// The axes, from the longest stride to the shortest.
static void axes_by_stride(const View *view, int *order) {
    for (int axis = 0; axis < view->rank; axis++) {
        int at = axis;
        for (; at > 0 && llabs(view->strides[order[at - 1]]) < llabs(view->strides[axis]); at--)
            order[at] = order[at - 1];
        order[at] = axis;
    }
}

static bool strides_permute(const View *view) {
    int order[MAX_VIEW_RANK];
    axes_by_stride(view, order);
    int64_t place = 1;
    for (int i = view->rank - 1; i >= 0; i--) {
        if (llabs(view->strides[order[i]]) != place)
            return false;
        place *= view->dims[order[i]];
    }
    return place == view->source->count;
}

View *view_strided(Arena *arena, View *source, int rank, const int64_t *dims,
                   const int64_t *strides, int64_t offset) {
    for (int axis = 0; axis < rank; axis++)
        if (dims[axis] == 0)
            return view_empty(arena, source->dtype);
    StridedLayout box, composed;
    box.rank = 0;
    box.offset = offset;
    int64_t count = 1;
    for (int axis = 0; axis < rank; axis++) {
        box_add_axis(&box, dims[axis], strides[axis]);
        count *= dims[axis];
    }
    source = view_resolve(source);
    if (count == source->count && (box.rank == 0 || (box.rank == 1 && box.strides[0] == 1)))
        return source;
    if (source->kind == VIEW_STRIDED && box_compose(&box, source, &composed))
        return view_strided(arena, source->source, composed.rank, composed.dims, composed.strides,
                            composed.offset);
    View *view = new_layer(arena, VIEW_STRIDED, source, count);
    view->rank = box.rank;
    view->dims = COPY_ARRAY(arena, int64_t, box.dims, box.rank);
    view->strides = COPY_ARRAY(arena, int64_t, box.strides, box.rank);
    view->offset = offset;
    view->permutes = strides_permute(view);
    return view;
}

View *view_columns(Arena *arena, View *source, int64_t rows, int64_t first, int64_t count) {
    source = view_resolve(source);
    if (source->kind == VIEW_JOINED &&
        source->columns[source->piece_count] == source->count / rows) {
        int piece = view_find_piece(source, first);
        if (count > 0 && first + count <= source->columns[piece + 1])
            return view_columns(arena, source->pieces[piece], rows, first - source->columns[piece],
                                count);
    }
    return view_strided(arena, source, 2, (int64_t[]){rows, count},
                        (int64_t[]){source->count / rows, 1}, first);
}

View *view_repeated(Arena *arena, View *element, int64_t count) {
    return view_strided(arena, element, 1, &count, (int64_t[]){0}, 0);
}

// ---- Blocks

static View *block_layer(Arena *arena, ViewKind kind, View *source, int given_rank,
                         const int64_t *given_dims, const int64_t *given_block) {
    assert(given_rank <= GRID_AXES);
    int64_t dims[GRID_AXES], block[GRID_AXES];
    int rank = 0;
    for (int axis = 0; axis < given_rank; axis++) {
        if (rank > 0 && given_block[axis] >= given_dims[axis]) {
            dims[rank - 1] *= given_dims[axis];
            block[rank - 1] *= given_dims[axis];
        } else if (given_dims[axis] > 1) {
            dims[rank] = given_dims[axis];
            block[rank++] = min_i64(given_block[axis], given_dims[axis]);
        }
    }
    bool reorders = false;
    for (int axis = 0; axis < rank - 1; axis++)
        reorders |= block[axis] > 1;
    source = view_resolve(source);
    if (!reorders)
        return source;
    size_t bytes = (size_t)rank * sizeof(int64_t);
    if (source->kind == (kind == VIEW_BLOCKED ? VIEW_UNBLOCKED : VIEW_BLOCKED) &&
        source->rank == rank && memcmp(source->dims, dims, bytes) == 0 &&
        memcmp(source->block, block, bytes) == 0)
        return view_resolve(source->source);
    View *view = new_layer(arena, kind, source, source->count);
    view->permutes = true;
    view->rank = rank;
    view->dims = COPY_ARRAY(arena, int64_t, dims, rank);
    view->block = COPY_ARRAY(arena, int64_t, block, rank);
    return view;
}

View *view_blocked(Arena *arena, View *source, int rank, const int64_t *dims,
                   const int64_t *block) {
    return block_layer(arena, VIEW_BLOCKED, source, rank, dims, block);
}

View *view_unblocked(Arena *arena, View *source, int rank, const int64_t *dims,
                     const int64_t *block) {
    return block_layer(arena, VIEW_UNBLOCKED, source, rank, dims, block);
}

// ---- Joins

View *view_joined(Arena *arena, int64_t rows, int count, View *const *pieces) {
    View *view = view_empty(arena, pieces[0]->dtype);
    view->pieces = NEW_ARRAY(arena, View *, count);
    int64_t *columns = NEW_ARRAY(arena, int64_t, count + 1);
    view->columns = columns;
    for (int i = 0; i < count; i++) {
        if (pieces[i]->count == 0)
            continue;
        view->kind = VIEW_JOINED;
        view->count += pieces[i]->count;
        view->depth = (int)max_i64(view->depth, pieces[i]->depth + 1);
        view->pieces[view->piece_count++] = pieces[i];
        columns[view->piece_count] = view->count / rows;
    }
    return view->piece_count == 1 ? view->pieces[0] : view;
}

// ---- Permutations

View *view_base(View *view) {
    for (view = view_resolve(view); view->permutes;)
        view = view_resolve(view->source);
    return view;
}

Variable *view_whole_variable(View *view) {
    return view_base(view)->variable;
}

static View *undo_strides(Arena *arena, const View *layer, View *other) {
    int order[MAX_VIEW_RANK];
    int64_t places[MAX_VIEW_RANK], dims[MAX_VIEW_RANK], strides[MAX_VIEW_RANK], offset = 0;
    axes_by_stride(layer, order);
    place_values(layer->rank, layer->dims, places);
    for (int i = 0; i < layer->rank; i++) {
        int axis = order[i];
        bool reversed = layer->strides[axis] < 0;
        dims[i] = layer->dims[axis];
        strides[i] = reversed ? -places[axis] : places[axis];
        offset += reversed ? (dims[i] - 1) * places[axis] : 0;
    }
    return view_strided(arena, other, layer->rank, dims, strides, offset);
}

View *view_arranged(Arena *arena, View *view, View *other) {
    for (view = view_resolve(view); view->permutes; view = view_resolve(view->source)) {
        if (view == view_resolve(other))
            return view_base(view);
        if (view->kind == VIEW_STRIDED)
            other = undo_strides(arena, view, other);
        else
            other = block_layer(arena, view->kind == VIEW_BLOCKED ? VIEW_UNBLOCKED : VIEW_BLOCKED,
                                other, view->rank, view->dims, view->block);
    }
    return view_resolve(other);
}

View *view_rebased(Arena *arena, View *view, View *base) {
    view = view_resolve(view);
    if (!view->permutes)
        return base;
    View *source = view_rebased(arena, view->source, base);
    if (view->kind == VIEW_STRIDED)
        return view_strided(arena, source, view->rank, view->dims, view->strides, view->offset);
    return block_layer(arena, view->kind, source, view->rank, view->dims, view->block);
}

// ---- Leaves

static void collect_leaves(Arena *arena, View *view, const void *visit, ViewVec *leaves) {
    for (; view && view->visited != visit; view = view->source) {
        view->visited = visit;
        if (view->kind == VIEW_VARIABLE || view->kind == VIEW_UNPLACED)
            PUSH(arena, *leaves, view);
        for (int i = 0; i < view->piece_count; i++)
            collect_leaves(arena, view->pieces[i], visit, leaves);
    }
}

void view_leaves(Arena *arena, View *view, ViewVec *leaves) {
    // A new allocation is a mark that no view has yet.
    collect_leaves(arena, view, NEW(arena, char), leaves);
}
