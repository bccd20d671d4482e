// Walking a view: a strided run of positions goes down through the layers, and is cut wherever it
// would stop being one, until each piece lies on a single tile.
#include "backend/machine/view.h"

#include <assert.h>
#include <stdlib.h>

#include "base/checked.h"

typedef struct Walker {
    RunVisitor *visit;
    void *context;
} Walker;

static void walk(const Walker *walker, const View *view, int64_t start, int64_t step,
                 int64_t count);

// How many of `at`, `at + step`... lie in [0, size), up to `limit`. The first does.
static inline int64_t steps_within(int64_t at, int64_t step, int64_t size, int64_t limit) {
    if (step == 1)
        return min_i64(limit, size - at);
    if (step == 0)
        return limit;
    return min_i64(limit, step > 0 ? (size - 1 - at) / step + 1 : at / -step + 1);
}

// Row-major coordinates. Those of a negative number are all negative.
static inline void coordinates(int rank, const int64_t *dims, int64_t position, int64_t *result) {
    for (int axis = rank - 1; axis > 0; axis--) {
        assert(dims[axis] > 0);
        bool carries = llabs(position) >= dims[axis];
        result[axis] = carries ? position % dims[axis] : position;
        position = carries ? position / dims[axis] : 0;
    }
    result[0] = position;
}

static void walk_variable(const Walker *walker, const Variable *variable, int64_t start,
                          int64_t step, int64_t count) {
    while (count > 0) {
        Run run = {.variable = variable, .part = mapping_find(variable->mapping, start)};
        const Part *part = &variable->mapping->parts[run.part];
        run.offset = start - part->begin;
        run.count = steps_within(run.offset, step, part->count, count);
        run.stride = run.count > 1 || step == 0 || step == 1 ? step : -1;
        walker->visit(walker->context, &run);
        start += run.count * step;
        count -= run.count;
    }
}

static void walk_strided(const Walker *walker, const View *view, int64_t start, int64_t step,
                         int64_t count) {
    int64_t at[MAX_VIEW_RANK], move[MAX_VIEW_RANK], source_step = 0;
    coordinates(view->rank, view->dims, step, move);
    for (int axis = 0; axis < view->rank; axis++)
        source_step += move[axis] * view->strides[axis];
    while (count > 0) {
        int64_t source_start = view->offset, length = count;
        coordinates(view->rank, view->dims, start, at);
        for (int axis = 0; axis < view->rank; axis++) {
            source_start += at[axis] * view->strides[axis];
            length = steps_within(at[axis], move[axis], view->dims[axis], length);
        }
        walk(walker, view->source, source_start, source_step, length);
        start += length * step;
        count -= length;
    }
}

// Finds the block that has a position, and gives the position within it.
static int64_t find_block(const View *view, int64_t position, int64_t *corner, int64_t *size) {
    int64_t layer = view->count;
    for (int axis = 0; axis < view->rank; axis++) {
        layer /= view->dims[axis];
        corner[axis] = position / (layer * view->block[axis]) * view->block[axis];
        size[axis] = min_i64(view->block[axis], view->dims[axis] - corner[axis]);
        position -= corner[axis] * layer;
        layer *= size[axis];
    }
    return position;
}

// Block order is nearly always read straight through, so only that goes a row at a time.
static void walk_blocked(const Walker *walker, const View *view, int64_t start, int64_t step,
                         int64_t count) {
    assert(view->rank >= 1 && view->rank <= GRID_AXES);
    int last = view->rank - 1;
    while (count > 0) {
        int64_t corner[GRID_AXES] = {0}, size[GRID_AXES] = {1, 1, 1, 1}, at[GRID_AXES] = {0};
        int64_t inside = find_block(view, start, corner, size);
        coordinates(view->rank, size, inside, at);
        do {
            int64_t source_start = 0, length = steps_within(at[last], step, size[last], count);
            for (int axis = 0; axis <= last; axis++)
                source_start = source_start * view->dims[axis] + corner[axis] + at[axis];
            walk(walker, view->source, source_start, step, length);
            start += length * step;
            count -= length;
            at[last] = size[last];
            for (int axis = last; axis > 0 && at[axis] == size[axis]; axis--) {
                at[axis] = 0;
                at[axis - 1]++;
            }
        } while (step == 1 && count > 0 && at[0] < size[0]);
    }
}

static void walk_unblocked(const Walker *walker, const View *view, int64_t start, int64_t step,
                           int64_t count) {
    int64_t at[GRID_AXES], move[GRID_AXES];
    coordinates(view->rank, view->dims, step, move);
    while (count > 0) {
        int64_t block_start = 0, volume = 1, inside = 0, source_step = 0, length = count;
        coordinates(view->rank, view->dims, start, at);
        for (int axis = 0; axis < view->rank; axis++) {
            int64_t within = at[axis] % view->block[axis], corner = at[axis] - within;
            int64_t size = min_i64(view->block[axis], view->dims[axis] - corner);
            block_start = block_start * view->dims[axis] + volume * corner;
            volume *= size;
            inside = inside * size + within;
            source_step = source_step * size + move[axis];
            length = steps_within(within, move[axis], size, length);
        }
        walk(walker, view->source, block_start + inside, source_step, length);
        start += length * step;
        count -= length;
    }
}

static void walk_joined(const Walker *walker, const View *view, int64_t start, int64_t step,
                        int64_t count) {
    int64_t dims[2] = {0, view->columns[view->piece_count]}, at[2], move[2];
    coordinates(2, dims, step, move);
    while (count > 0) {
        coordinates(2, dims, start, at);
        int piece = view_find_piece(view, at[1]);
        int64_t width = view->columns[piece + 1] - view->columns[piece];
        int64_t column = at[1] - view->columns[piece];
        int64_t length = steps_within(column, move[1], width, count);
        walk(walker, view->pieces[piece], at[0] * width + column, move[0] * width + move[1],
             length);
        start += length * step;
        count -= length;
    }
}

static void walk(const Walker *walker, const View *view, int64_t start, int64_t step,
                 int64_t count) {
    if (count == 1)
        step = 1;
    switch (view->kind) {
    case VIEW_VARIABLE:
        walk_variable(walker, view->variable, start, step, count);
        break;
    case VIEW_PLACED:
        walk(walker, view->source, start, step, count);
        break;
    case VIEW_STRIDED:
        walk_strided(walker, view, start, step, count);
        break;
    case VIEW_BLOCKED:
        walk_blocked(walker, view, start, step, count);
        break;
    case VIEW_UNBLOCKED:
        walk_unblocked(walker, view, start, step, count);
        break;
    case VIEW_JOINED:
        walk_joined(walker, view, start, step, count);
        break;
    case VIEW_EMPTY:
    case VIEW_UNPLACED:
        assert(count == 0);
    }
}

void view_walk(const View *view, int64_t begin, int64_t count, RunVisitor *visit, void *context) {
    assert(begin >= 0 && begin + count <= view->count);
    walk(&(Walker){visit, context}, view, begin, 1, count);
}
