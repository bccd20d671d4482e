// Mapping a region between a view's operand and its result.
//
// In a view primitive, each coordinate of the operand is an affine function of at most one
// coordinate of the result. affine.c finds these functions in the primitive's definition. An affine
// function takes a stripe to a stripe, so a box is mapped one axis at a time. Reshape has no such
// definition, and is handled by reshape.c. Any other op is expanded, and the region is mapped
// through each primitive of the expansion.
#include "regions/affine.h"
#include "regions/reshape.h"

static Stripe mirrored(Stripe stripe, int64_t size) {
    stripe.start = size - 1 - (stripe.start + (stripe.count - 1) * stripe.step);
    return stripe;
}

// The coordinates at which a stripe of the result's indices reads, in ascending order.
static Stripe image_of(Affine coordinate, Stripe indices) {
    __int128 scale = coordinate.scale;
    int64_t lowest = indices.start + (scale < 0 ? (indices.count - 1) * indices.step : 0);
    int64_t start = (int64_t)(scale * lowest + coordinate.offset);
    if (scale == 0 || indices.count == 1)
        return (Stripe){start, 1, 1};
    return (Stripe){start, indices.count, (int64_t)(scale < 0 ? -scale : scale) * indices.step};
}

// `rank` and `result_rank` are the operand's and the result's. False if the image is empty.
static bool map_box(AffineRead read, int rank, int result_rank, bool forward, Box box,
                    Stripe *mapped) {
    Stripe indices[MAX_RANK] = {{0, 1, 1}};
    for (int axis = 0; axis < result_rank; axis++) {
        indices[axis] = read.domain[axis];
        if (!forward) {
            indices[axis] = stripe_within(box[axis], read.domain[axis]);
            indices[axis].start += read.domain[axis].start;
        }
        if (indices[axis].count == 0)
            return false;
    }
    for (int k = 0; k < rank; k++) {
        Affine coordinate = read.coordinates[k];
        Stripe *along = &indices[coordinate.axis];
        mapped[k] = image_of(coordinate, *along);
        if (!forward)
            continue;
        Stripe held = stripe_within(box[k], mapped[k]);
        if (held.count == 0)
            return false;
        held = coordinate.scale < 0 ? mirrored(held, along->count) : held;
        if (coordinate.scale)
            *along = (Stripe){along->start + held.start, held.count, held.step};
    }
    if (forward)
        memcpy(mapped, indices, (size_t)result_rank * sizeof *indices);
    return true;
}

static const AffineRead *reads_of(RegionMapper *mapper, const Node *node) {
    if (!node->graph)
        return affine_reads(mapper->builder, mapper->builder->arena, node);
    void **known = pointer_slot(&mapper->reads, node);
    if (!*known)
        *known = (void *)affine_reads(mapper->builder, mapper->reads.arena, node);
    return *known;
}

static bool add_all(Arena *arena, Region region, Region *result) {
    for (int b = 0; b < region.boxes.count; b++)
        if (!region_add(arena, result, region.boxes.items[b]))
            return false;
    return true;
}

// Adds the image of `region` to `result`.
static bool map_primitive(RegionMapper *mapper, const Node *node, int operand, bool forward,
                          Region region, Region *result) {
    Arena *arena = mapper->builder->arena;
    Type from = node->inputs[operand]->type, to = node->outputs[0]->type;
    int64_t dims[MAX_RANK], result_dims[MAX_RANK];
    if (region.boxes.count == 0)
        return true;
    if (!(node->op->flags & OP_VIEW) || node->input_count != node->operand_count ||
        !type_static_shape(from, dims) || !type_static_shape(to, result_dims))
        return false;
    if (type_static_count(from) == 0 || type_static_count(to) == 0)
        return true;
    if (node->op->id == OP_IDENTITY || node->op->id == OP_DETACH)
        return add_all(arena, region, result);
    const AffineRead *reads = reads_of(mapper, node);
    for (int b = 0; b < region.boxes.count; b++) {
        Box box = region.boxes.items[b];
        Stripe mapped[MAX_RANK];
        bool added =
            node->op->id == OP_RESHAPE
                ? reshape_box(arena, box, region.rank, forward ? dims : result_dims,
                              forward ? result_dims : dims, result)
                : reads && (!map_box(reads[operand], from.rank, to.rank, forward, box, mapped) ||
                            region_add(arena, result, mapped));
        if (!added)
            return false;
    }
    return true;
}

// A walk over the drafts of an expansion, from a result back to one operand.
typedef struct ExpansionWalk {
    RegionMapper *mapper;
    const Node *node;
    const Value *operand;
    bool forward;
    int steps_left; // A definition may reach a draft along many paths.
} ExpansionWalk;

enum { MAX_STEPS = 1024 };

static bool is_outside(const ExpansionWalk *walk, const Value *value) {
    for (int i = 0; i < walk->node->input_count; i++)
        if (walk->node->inputs[i] == value)
            return true;
    return !value->producer || !value_is_draft(value);
}

// Maps `region` from the operand to `value`, or the other way, and adds its image to `result`.
static bool walk_drafts(ExpansionWalk *walk, const Value *value, Region region, Region *result) {
    if (is_outside(walk, value))
        return value != walk->operand || add_all(walk->mapper->builder->arena, region, result);
    const Node *draft = value->producer;
    for (int i = 0; i < draft->operand_count; i++) {
        const Value *input = draft->inputs[i];
        Region between = {.rank = input->type.rank};
        if (--walk->steps_left < 0)
            return false;
        bool mapped = walk->forward
                          ? walk_drafts(walk, input, region, &between) &&
                                map_primitive(walk->mapper, draft, i, true, between, result)
                          : map_primitive(walk->mapper, draft, i, false, region, &between) &&
                                walk_drafts(walk, input, between, result);
        if (!mapped)
            return false;
    }
    return true;
}

static bool map(RegionMapper *mapper, const Node *node, int operand, int output, bool forward,
                Region region, Region *result) {
    *result =
        (Region){.rank = (forward ? node->outputs[output] : node->inputs[operand])->type.rank};
    if (!node->op->expand)
        return map_primitive(mapper, node, operand, forward, region, result);
    ValueList expansion;
    ExpansionWalk walk = {mapper, node, node->inputs[operand], forward, MAX_STEPS};
    return expand_fully(mapper->builder, node, &expansion) == STATUS_OK &&
           walk_drafts(&walk, expansion.items[output], region, result);
}

bool region_forward(RegionMapper *mapper, const Node *node, int operand, int output, Region region,
                    Region *result) {
    return map(mapper, node, operand, output, true, region, result);
}

bool region_backward(RegionMapper *mapper, const Node *node, int operand, int output, Region region,
                     Region *result) {
    return map(mapper, node, operand, output, false, region, result);
}
