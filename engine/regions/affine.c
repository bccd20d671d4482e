// Finding the affine reads in a primitive's loop nest. A read's coordinates give the map, and its
// guard, which must be a conjunction of bounds on single axes, gives the domain.
#include "regions/affine.h"

#include "language/nest.h"

// The definition of Concat takes time in the square of this.
enum { MAX_OPERANDS = 256 };

static bool affine_add(Affine a, Affine b, int sign, Affine *sum) {
    *sum =
        (Affine){a.scale ? a.axis : b.axis, a.scale + sign * b.scale, a.offset + sign * b.offset};
    return !a.scale || !b.scale || a.axis == b.axis;
}

static bool affine_of(const NestStep *steps, int number, Affine *affine) {
    const NestStep *step = &steps[number];
    Affine a, b;
    if (step->kind == NEST_NUMBER || step->kind == NEST_COORDINATE) {
        *affine = step->kind == NEST_NUMBER ? (Affine){.offset = step->number.value}
                                            : (Affine){number - NEST_RESULT - 1, .scale = 1};
        return true;
    }
    if ((step->kind != NEST_ADD && step->kind != NEST_SUBTRACT && step->kind != NEST_MULTIPLY) ||
        !affine_of(steps, step->args[0], &a) || !affine_of(steps, step->args[1], &b))
        return false;
    if (step->kind != NEST_MULTIPLY)
        return affine_add(a, b, step->kind == NEST_ADD ? 1 : -1, affine);
    *affine = (Affine){a.scale ? a.axis : b.axis, a.scale * b.offset + b.scale * a.offset,
                       a.offset * b.offset};
    return !a.scale || !b.scale;
}

// Keeps the indices at which `excess` is at least 0.
static bool keep_nonnegative(Affine excess, Stripe *domain) {
    if (excess.scale != 1 && excess.scale != -1)
        return false;
    Stripe *range = &domain[excess.axis];
    __int128 first = range->start, end = first + range->count;
    if (excess.scale == 1 && -excess.offset > first)
        first = -excess.offset;
    if (excess.scale == -1 && excess.offset + 1 < end)
        end = excess.offset + 1;
    *range = first < end ? (Stripe){(int64_t)first, (int64_t)(end - first), 1} : (Stripe){0, 0, 1};
    return true;
}

// Keeps the indices at which a step has this truth. False if they may not be a box.
static bool narrow(const NestStep *steps, int number, bool truth, Stripe *domain) {
    const NestStep *step = &steps[number];
    Affine a, b, excess;
    if (number == NEST_ALWAYS)
        return truth;
    if (step->kind == NEST_NOT)
        return narrow(steps, step->args[0], !truth, domain);
    if (step->kind == NEST_AND)
        return truth && narrow(steps, step->args[0], true, domain) &&
               narrow(steps, step->args[1], true, domain);
    if (step->kind != NEST_LESS || !affine_of(steps, step->args[0], &a) ||
        !affine_of(steps, step->args[1], &b))
        return false;
    a.offset += truth;
    return affine_add(truth ? b : a, truth ? a : b, -1, &excess) &&
           keep_nonnegative(excess, domain);
}

static bool find_read(Arena *arena, const NestStep *steps, const NestStep *step, AffineRead *read) {
    int rank = steps[NEST_RESULT].loop.rank;
    if (read->domain)
        return false;
    *read =
        (AffineRead){NEW_ARRAY(arena, Stripe, rank + 1), NEW_ARRAY(arena, Affine, step->arg_count)};
    for (int axis = 0; axis < rank; axis++)
        read->domain[axis] = (Stripe){0, steps[NEST_RESULT + 1 + axis].number.value, 1};
    bool followed[MAX_RANK] = {false};
    for (int k = 0; k < step->arg_count; k++) {
        Affine *coordinate = &read->coordinates[k];
        if (!affine_of(steps, step->args[k], coordinate) ||
            (coordinate->scale && followed[coordinate->axis]))
            return false;
        followed[coordinate->axis] |= coordinate->scale != 0;
    }
    return narrow(steps, step->guard, true, read->domain);
}

const AffineRead *affine_reads(Builder *builder, Arena *arena, const Node *node) {
    int count = node->operand_count;
    if (count > MAX_OPERANDS || !op_definition(builder->ops, node->op))
        return NULL;
    // Stand-ins tell apart the operands that are one tensor.
    Value **operands = NEW_ARRAY(builder->arena, Value *, count);
    for (int i = 0; i < count; i++)
        operands[i] = build_placeholder(builder, node->inputs[i]->type);
    Nest nest;
    if (nest_of_primitive(builder, node_over(builder->arena, node, operands), &nest) != STATUS_OK)
        return NULL;
    AffineRead *reads = NEW_ARRAY(arena, AffineRead, count);
    int found = 0;
    for (const NestStep *step = nest.steps.items; step < nest.steps.items + nest.steps.count;
         step++)
        for (int i = 0; step->kind == NEST_READ && i < count; i++) {
            if (step->tensor == operands[i] && !find_read(arena, nest.steps.items, step, &reads[i]))
                return NULL;
            found += step->tensor == operands[i];
        }
    return found == count ? reads : NULL;
}
