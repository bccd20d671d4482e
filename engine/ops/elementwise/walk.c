// An odometer over merged axes.
#include "ops/elementwise/walk.h"

#include <assert.h>

void walk_start(Walk *walk, const Tensor *whole, int count, const Tensor *const *parts) {
    assert(count <= MAX_WALKED);
    int64_t passed[MAX_WALKED] = {1, 1, 1};
    int rank = 0;
    for (int back = 1; back <= whole->rank; back++) {
        int64_t size = whole->dims[whole->rank - back];
        if (size == 1)
            continue;
        bool merges = rank > 0;
        for (int i = 0; i < count; i++) {
            bool moves = back <= parts[i]->rank && parts[i]->dims[parts[i]->rank - back] != 1;
            walk->strides[rank][i] = moves ? passed[i] : 0;
            passed[i] *= moves ? size : 1;
            merges = merges && moves == (walk->strides[rank - 1][i] != 0);
        }
        if (merges) {
            walk->sizes[rank - 1] *= size;
        } else {
            walk->index[rank] = 0;
            walk->sizes[rank++] = size;
        }
    }
    walk->count = count;
    walk->rank = rank;
    walk->length = rank > 0 ? walk->sizes[0] : 1;
    walk->position = 0;
    for (int i = 0; i < count; i++) {
        walk->steps[i] = rank == 0 || walk->strides[0][i] != 0;
        walk->offsets[i] = 0;
    }
}

bool walk_next(Walk *walk) {
    walk->position += walk->length;
    for (int axis = 1; axis < walk->rank; axis++) {
        bool wraps = ++walk->index[axis] == walk->sizes[axis];
        for (int i = 0; i < walk->count; i++)
            walk->offsets[i] += walk->strides[axis][i] * (wraps ? 1 - walk->sizes[axis] : 1);
        if (!wraps)
            return true;
        walk->index[axis] = 0;
    }
    return false;
}
