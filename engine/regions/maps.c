// Regions through the view ops. An op that is no primitive is mapped through its expansion.
#include "base/checked.h"
#include "ops/views/shared.h"
#include "regions/reshape.h"

// One operand of a primitive, and the direction of the map.
typedef struct Link {
    const Node *node;
    bool forward;
    int rank, result_rank; // Of the operand, and of the node's result.
    int64_t dims[MAX_RANK], result_dims[MAX_RANK];
    int64_t offset; // Of a Concat's operand.
} Link;

static Stripe mirrored(Stripe stripe, int64_t size) {
    stripe.start = size - 1 - (stripe.start + (stripe.count - 1) * stripe.step);
    return stripe;
}

static Stripe shifted_within(Stripe stripe, int64_t shift, int64_t size) {
    stripe.start += shift;
    return stripe_within(stripe, (Stripe){0, size, 1});
}

static Stripe slice_stripe(const Link *link, int axis, int64_t start, int64_t step, Stripe stripe) {
    int64_t size = link->dims[axis], count = link->result_dims[axis];
    bool backwards = step < 0;
    start = slice_first_position(size, start, step);
    step = count <= 1 ? 1 : backwards ? -step : step;
    Stripe taken = {backwards ? start - (count - 1) * step : start, count, step}; // Ascending.
    if (link->forward) {
        stripe = stripe_within(stripe, taken);
        return backwards ? mirrored(stripe, count) : stripe;
    }
    stripe = backwards ? mirrored(stripe, count) : stripe;
    return (Stripe){taken.start + stripe.start * step, stripe.count, stripe.step * step};
}

static void expand_box(const Link *link, Box box, Stripe *mapped) {
    int added = link->result_rank - link->rank;
    for (int axis = 0; axis < link->result_rank; axis++) {
        bool repeated = axis < added || link->dims[axis - added] != link->result_dims[axis];
        if (link->forward)
            mapped[axis] = repeated ? (Stripe){0, link->result_dims[axis], 1} : box[axis - added];
        else if (axis >= added)
            mapped[axis - added] = repeated ? (Stripe){0, 1, 1} : box[axis];
    }
}

// For the ops that take a box to one box.
static bool map_box(const Link *link, Box box, Stripe *mapped) {
    const Attr *params = link->node->params;
    const int64_t *sizes = link->forward ? link->result_dims : link->dims;
    int sign = link->forward ? 1 : -1;
    memcpy(mapped, box, (size_t)(link->forward ? link->rank : link->result_rank) * sizeof *box);
    switch (link->node->op->id) {
    case OP_IDENTITY:
    case OP_DETACH:
        return true;
    case OP_TRANSPOSE:
        for (int axis = 0; axis < link->rank; axis++) {
            int64_t source = params[TRANSPOSE_PERM].ints[axis];
            mapped[link->forward ? axis : source] = box[link->forward ? source : axis];
        }
        return true;
    case OP_REVERSE:
        for (int i = 0; i < params[REVERSE_DIMENSIONS].count; i++) {
            int64_t axis = params[REVERSE_DIMENSIONS].ints[i];
            mapped[axis] = mirrored(box[axis], sizes[axis]);
        }
        return true;
    case OP_SLICE:
        for (int i = 0; i < params[SLICE_AXES].count; i++) {
            int axis = (int)params[SLICE_AXES].ints[i];
            mapped[axis] = slice_stripe(link, axis, params[SLICE_STARTS].ints[i],
                                        params[SLICE_STEPS].ints[i], box[axis]);
        }
        return true;
    case OP_EXPAND:
        expand_box(link, box, mapped);
        return true;
    case OP_PAD:
        for (int axis = 0; axis < link->rank; axis++) {
            // A longer shift leaves nothing either, and could overflow.
            int64_t before = min_i64(max_i64(params[PAD_PADS].ints[axis], -link->dims[axis]),
                                     link->result_dims[axis]);
            mapped[axis] = shifted_within(box[axis], sign * before, sizes[axis]);
        }
        return string_equal(params[PAD_MODE].string, "constant");
    case OP_CONCAT: {
        int64_t axis = params[CONCAT_AXIS].integer;
        mapped[axis] = shifted_within(box[axis], sign * link->offset, sizes[axis]);
        return true;
    }
    default:
        return false;
    }
}

// Adds the image of `region` to `result`.
static bool map_primitive(Arena *arena, const Node *node, int operand, bool forward, Region region,
                          Region *result) {
    Type from = node->inputs[operand]->type, to = node->outputs[0]->type;
    Link link = {.node = node, .forward = forward, .rank = from.rank, .result_rank = to.rank};
    if (region.boxes.count == 0)
        return true;
    if (!(node->op->flags & OP_VIEW) || node->input_count != node->operand_count ||
        !type_static_shape(from, link.dims) || !type_static_shape(to, link.result_dims))
        return false;
    for (int i = 0; i < operand && node->op->id == OP_CONCAT; i++)
        link.offset += node->inputs[i]->type.dims[node->params[CONCAT_AXIS].integer].value;
    for (int b = 0; b < region.boxes.count; b++) {
        Box box = region.boxes.items[b];
        Stripe mapped[MAX_RANK];
        bool added =
            node->op->id == OP_RESHAPE
                ? reshape_box(arena, box, region.rank, forward ? link.dims : link.result_dims,
                              forward ? link.result_dims : link.dims, result)
                : map_box(&link, box, mapped) && region_add(arena, result, mapped);
        if (!added)
            return false;
    }
    return true;
}

// A walk over the drafts of an expansion, from a result back to one operand.
typedef struct Walk {
    Arena *arena;
    const Node *node;
    const Value *operand;
    bool forward;
    int steps_left; // A definition may reach a draft along many paths.
} Walk;

enum { MOST_STEPS = 1024 };

static bool is_outside(const Walk *walk, const Value *value) {
    for (int i = 0; i < walk->node->input_count; i++)
        if (walk->node->inputs[i] == value)
            return true;
    return !value->producer || !value_is_draft(value);
}

static bool add_all(Arena *arena, Region region, Region *result) {
    for (int b = 0; b < region.boxes.count; b++)
        if (!region_add(arena, result, region.boxes.items[b]))
            return false;
    return true;
}

// Maps `region` from the operand to `value`, or the other way, and adds its image to `result`.
static bool walk_drafts(Walk *walk, const Value *value, Region region, Region *result) {
    if (is_outside(walk, value))
        return value != walk->operand || add_all(walk->arena, region, result);
    const Node *draft = value->producer;
    for (int i = 0; i < draft->operand_count; i++) {
        const Value *input = draft->inputs[i];
        Region between = {.rank = input->type.rank};
        if (--walk->steps_left < 0)
            return false;
        bool mapped = walk->forward
                          ? walk_drafts(walk, input, region, &between) &&
                                map_primitive(walk->arena, draft, i, true, between, result)
                          : map_primitive(walk->arena, draft, i, false, region, &between) &&
                                walk_drafts(walk, input, between, result);
        if (!mapped)
            return false;
    }
    return true;
}

static bool map(Builder *builder, const Node *node, int operand, int output, bool forward,
                Region region, Region *result) {
    *result =
        (Region){.rank = (forward ? node->outputs[output] : node->inputs[operand])->type.rank};
    if (!node->op->expand)
        return map_primitive(builder->arena, node, operand, forward, region, result);
    ValueList expansion;
    Walk walk = {builder->arena, node, node->inputs[operand], forward, MOST_STEPS};
    return expand_fully(builder, node, &expansion) == STATUS_OK &&
           walk_drafts(&walk, expansion.items[output], region, result);
}

bool region_forward(Builder *builder, const Node *node, int operand, int output, Region region,
                    Region *result) {
    return map(builder, node, operand, output, true, region, result);
}

bool region_backward(Builder *builder, const Node *node, int operand, int output, Region region,
                     Region *result) {
    return map(builder, node, operand, output, false, region, result);
}
