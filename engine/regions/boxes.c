// Regions as sets. Two boxes overlap if their stripes do on every axis. A stripe is an arithmetic
// progression, so two stripes intersect in another stripe, whose step is the least common multiple
// of theirs.
#include "base/checked.h"
#include "regions/region.h"

Region region_whole(Arena *arena, int rank, const int64_t *dims) {
    Stripe box[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        box[axis] = (Stripe){0, dims[axis], 1};
    Region region = {.rank = rank};
    region_add(arena, &region, box);
    return region;
}

bool region_add(Arena *arena, Region *region, const Stripe *box) {
    for (int axis = 0; axis < region->rank; axis++)
        if (box[axis].count <= 0)
            return true;
    if (region->boxes.count == MAX_REGION_BOXES)
        return false;
    Stripe *copy = COPY_ARRAY(arena, Stripe, box, region->rank);
    for (int axis = 0; axis < region->rank; axis++)
        copy[axis].step = copy[axis].count == 1 ? 1 : copy[axis].step;
    PUSH(arena, region->boxes, copy);
    return true;
}

int64_t region_volume(Region region) {
    int64_t total = 0;
    for (int b = 0; b < region.boxes.count; b++) {
        int64_t volume = 1;
        for (int axis = 0; axis < region.rank; axis++)
            volume *= region.boxes.items[b][axis].count;
        total += volume;
    }
    return total;
}

static bool boxes_overlap(int rank, Box a, Box b) {
    for (int axis = 0; axis < rank; axis++)
        if (stripe_within(a[axis], b[axis]).count == 0)
            return false;
    return true;
}

bool regions_overlap(Region a, Region b) {
    for (int i = 0; i < a.boxes.count; i++)
        for (int j = 0; j < b.boxes.count; j++)
            if (boxes_overlap(a.rank, a.boxes.items[i], b.boxes.items[j]))
                return true;
    return false;
}

bool region_repeats(Region region) {
    for (int i = 0; i < region.boxes.count; i++)
        for (int j = 0; j < i; j++)
            if (boxes_overlap(region.rank, region.boxes.items[i], region.boxes.items[j]))
                return true;
    return false;
}

Stripe stripe_within(Stripe part, Stripe frame) {
    Stripe none = {0, 0, 1};
    if (part.count <= 0 || frame.count <= 0)
        return none;
    int64_t part_last = part.start + (part.count - 1) * part.step;
    int64_t first = max_i64(ceil_div(part.start - frame.start, frame.step), 0);
    int64_t last = min_i64(floor_div(part_last - frame.start, frame.step), frame.count - 1);
    // The frame's positions meet the part's once in each period, or never.
    int64_t period = part.step / greatest_common_divisor(part.step, frame.step);
    for (int64_t i = first; i <= last && i - first < period; i++)
        if ((frame.start + i * frame.step - part.start) % part.step == 0)
            return (Stripe){i, (last - i) / period + 1, period};
    return none;
}
