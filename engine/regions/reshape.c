// Mapping a box through a Reshape.
//
// The two shapes are cut into groups of axes that have equally many elements. For example, [2, 3,
// 4] to [6, 2, 2] has the groups [2, 3] to [6] and [4] to [2, 2]. The groups map independently.
// Within a group, the box is cut into evenly spaced runs of row-major positions, and each run is
// cut into boxes over the new axes.
#include "regions/reshape.h"

#include "base/checked.h"

typedef struct AxisGroup {
    Arena *arena;
    const int64_t *to;
    Region pieces; // Over the group's new axes.
    Stripe piece[MAX_RANK];
} AxisGroup;

static int64_t span(const int64_t *dims, int first, int end) {
    int64_t count = 1;
    for (int axis = first; axis < end; axis++)
        count *= dims[axis];
    return count;
}

// Cuts a run of positions within the axes from `axis` on. Those before it are set in `piece`.
static bool cut_run(AxisGroup *group, int axis, Stripe run) {
    int rank = group->pieces.rank;
    if (axis >= rank - 1) {
        group->piece[axis] = run;
        return region_add(group->arena, &group->pieces, group->piece);
    }
    int64_t row_size = span(group->to, axis + 1, rank);
    if (run.step % row_size == 0) { // One position in each of evenly spaced rows.
        group->piece[axis] = (Stripe){run.start / row_size, run.count, run.step / row_size};
        return cut_run(group, axis + 1, (Stripe){run.start % row_size, 1, 1});
    }
    while (run.count > 0) {
        int64_t offset = run.start % row_size;
        int64_t in_row = min_i64(run.count, ceil_div(row_size - offset, run.step));
        bool rows_repeat = row_size % run.step == 0 && offset < run.step;
        int64_t rows = rows_repeat ? run.count / in_row : 1;
        group->piece[axis] = (Stripe){run.start / row_size, rows, 1};
        if (!cut_run(group, axis + 1, (Stripe){offset, in_row, run.step}))
            return false;
        run.count -= rows * in_row;
        run.start += run.count ? rows * in_row * run.step : 0;
    }
    return true;
}

// Cuts `run`, repeated along the first `rank` axes of the box.
static bool cut_box(AxisGroup *group, Box box, int rank, const int64_t *from, int64_t stride,
                    Stripe run) {
    if (rank == 0)
        return cut_run(group, 0, run);
    Stripe stripe = box[rank - 1];
    int64_t step = stripe.step * stride, outer = stride * from[rank - 1], run_span;
    run.start += stripe.start * stride;
    if (run.count == 1)
        return cut_box(group, box, rank - 1, from, outer,
                       (Stripe){run.start, stripe.count, stripe.count == 1 ? 1 : step});
    if (stripe.count == 1 || (checked_mul(run.count, run.step, &run_span) && run_span == step))
        return cut_box(group, box, rank - 1, from, outer,
                       (Stripe){run.start, run.count * stripe.count, run.step});
    for (int64_t i = 0; i < stripe.count; i++)
        if (!cut_box(group, box, rank - 1, from, outer,
                     (Stripe){run.start + i * step, run.count, run.step}))
            return false;
    return true;
}

// Joins each of `heads` with each of `tails`.
static bool join(Arena *arena, Region heads, Region tails, Region *joined) {
    Stripe box[MAX_RANK];
    for (int h = 0; h < heads.boxes.count; h++) {
        memcpy(box, heads.boxes.items[h], (size_t)heads.rank * sizeof *box);
        for (int t = 0; t < tails.boxes.count; t++) {
            memcpy(box + heads.rank, tails.boxes.items[t], (size_t)tails.rank * sizeof *box);
            if (!region_add(arena, joined, box))
                return false;
        }
    }
    return true;
}

bool reshape_box(Arena *arena, Box box, int from_rank, const int64_t *from, const int64_t *to,
                 Region *result) {
    Region done = region_whole(arena, 0, NULL);
    int i = 0;
    while (done.rank < result->rank) {
        int j = done.rank, i_end = i, j_end = j + 1;
        while (span(from, i, i_end) != span(to, j, j_end)) {
            if (span(from, i, i_end) < span(to, j, j_end) && i_end < from_rank)
                i_end++;
            else
                j_end++;
        }
        AxisGroup group = {.arena = arena, .to = to + j, .pieces.rank = j_end - j};
        Region longer = {.rank = j_end};
        if (!cut_box(&group, box + i, i_end - i, from + i, 1, (Stripe){0, 1, 1}) ||
            !join(arena, done, group.pieces, &longer))
            return false;
        done = longer;
        i = i_end;
    }
    return join(arena, done, region_whole(arena, 0, NULL), result);
}
