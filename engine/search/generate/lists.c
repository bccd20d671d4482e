// Drawing axes and lists of integers, by their roles.
#include "search/generate/draw.h"

#include <stdlib.h>

#include "base/checked.h"

static void add(IntList *list, int64_t item) {
    if (list->count < MAX_DRAWN_LIST)
        list->items[list->count++] = item;
}

static void add_shape(IntList *list, const Shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++)
        add(list, shape->dims[axis]);
}

// Mostly `low`, and seldom far from it.
static int64_t draw_small(Generator *generator, int low) {
    static const int weights[] = {54, 30, 12, 4};
    int64_t near;
    if (draw_near_large_literal(generator, 15, &near))
        return near;
    if (generator->plan->sizes.count > 0 && chance(&generator->chooser, 3))
        return generator->plan->sizes
            .items[choose(&generator->chooser, generator->plan->sizes.count)];
    return low + choose_weighted(&generator->chooser, COUNT_OF(weights), weights);
}

int64_t draw_integer(Generator *generator) {
    Chooser *chooser = &generator->chooser;
    const NumberVec *literals = &generator->plan->literals;
    int64_t near;
    if (draw_near_large_literal(generator, 50, &near))
        return chance(chooser, 35) ? -near : near;
    if (literals->count > 0 && chance(chooser, 25)) {
        double literal = literals->items[choose(chooser, literals->count)];
        if (fabs(literal) < 0x1p62)
            return (int64_t)literal + choose_signed(chooser, 1);
    }
    return choose_signed(chooser, 3);
}

// An axis as it is, or counted from the end.
static int64_t spell_axis(Generator *generator, int64_t axis, int rank) {
    return chance(&generator->chooser, 20) ? axis - rank : axis;
}

int64_t draw_axis(Generator *generator, const ParamContext *context) {
    Chooser *chooser = &generator->chooser;
    int rank = context->x.rank;
    if (rank > 0 && chance(chooser, context->call->core_op ? 80 : 40))
        return spell_axis(generator, generator->preferences.axis % rank, rank);
    if (rank > 0 && chance(chooser, 25))
        return spell_axis(generator, rank - 1, rank);
    // Some ops also take the rank itself, or count in a result that has one more axis.
    int64_t axis = choose(chooser, rank + 1);
    return spell_axis(generator, axis, axis == rank ? 2 * rank + 1 : rank);
}

static int64_t take(IntList *list, int index) {
    int64_t item = list->items[index];
    memmove(&list->items[index], &list->items[index + 1],
            (size_t)(--list->count - index) * sizeof item);
    return item;
}

// `count` of the candidates, in any order.
static void draw_arrangement(Generator *generator, IntList candidates, int count, IntList *list) {
    for (int i = 0; i < count && candidates.count > 0; i++)
        add(list, take(&candidates, choose(&generator->chooser, candidates.count)));
}

static IntList all_axes(int rank) {
    IntList list = {0};
    for (int axis = 0; axis < rank; axis++)
        add(&list, axis);
    return list;
}

static int compare_integers(const void *a, const void *b) {
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

static int draw_length(Generator *generator, const ParamContext *context, int most) {
    if (context->length >= 0)
        return context->length;
    if (most > 0 && chance(&generator->chooser, 40))
        return 1;
    return choose(&generator->chooser, most + 1);
}

static void draw_axes_among(Generator *generator, IntList candidates, int count, int rank,
                            IntList *list) {
    Chooser *chooser = &generator->chooser;
    if (count == 1 && candidates.count > 0 && chance(chooser, 35)) {
        add(list, candidates.items[generator->preferences.axis % candidates.count]);
    } else if (count <= candidates.count && chance(chooser, 30)) {
        for (int i = candidates.count - count; i < candidates.count; i++)
            add(list, candidates.items[i]);
    } else {
        draw_arrangement(generator, candidates, count, list);
        if (chance(chooser, 50))
            qsort(list->items, (size_t)list->count, sizeof(int64_t), compare_integers);
    }
    for (int i = 0; i < list->count; i++)
        list->items[i] = spell_axis(generator, list->items[i], rank);
}

static void draw_axes(Generator *generator, const ParamContext *context, IntList *list) {
    IntList candidates = {0};
    for (int axis = 0; axis < context->x.rank; axis++)
        if (context->call->pattern->op->id != OP_SQUEEZE || context->x.dims[axis] == 1)
            add(&candidates, axis);
    int count = draw_length(generator, context, candidates.count);
    draw_axes_among(generator, candidates, count, context->x.rank, list);
}

static void draw_new_axes(Generator *generator, const ParamContext *context, IntList *list) {
    int count = draw_length(generator, context, 3);
    int rank = context->x.rank + count;
    draw_axes_among(generator, all_axes(rank), count, rank, list);
}

static void draw_permutation(Generator *generator, int rank, IntList *list) {
    Chooser *chooser = &generator->chooser;
    if (rank < 2 || !chance(chooser, 40)) {
        draw_arrangement(generator, all_axes(rank), rank, list);
        return;
    }
    *list = all_axes(rank);
    bool last_two = chance(chooser, 45);
    int a = last_two ? rank - 1 : choose(chooser, rank),
        b = last_two ? rank - 2 : choose(chooser, rank);
    list->items[a] = b;
    list->items[b] = a;
}

// The axes that a list has an entry for. Without `axes`, a Slice's are the first few.
static IntList listed_axes(Generator *generator, const ParamContext *context) {
    Attr axes = drawn_param(generator, ROLE_AXES);
    IntList list = {0};
    if (axes.kind == ATTR_INTS) {
        for (int i = 0; i < axes.count; i++)
            add(&list, axes.ints[i] < 0 ? axes.ints[i] + context->x.rank : axes.ints[i]);
        return list;
    }
    if (context->spec->role == ROLE_PADS)
        return all_axes(context->x.rank);
    Attr other = drawn_param(generator, ROLE_BOUNDS);
    other = other.kind == ATTR_INTS ? other : drawn_param(generator, ROLE_STEPS);
    return all_axes(other.kind == ATTR_INTS ? other.count
                                            : draw_length(generator, context, context->x.rank));
}

static int64_t size_on(const Shape *shape, int64_t axis) {
    return axis >= 0 && axis < shape->rank ? shape->dims[axis] : 1;
}

static int64_t draw_bound(Generator *generator, int64_t size, bool at_the_back) {
    Chooser *chooser = &generator->chooser;
    const int64_t front[] = {0, 0, 0, -size, INT64_MIN, -size - 1};
    const int64_t back[] = {size, size, INT64_MAX, INT64_MAX, -1, size + 1};
    if (generator->preferences.large_literal > 0 && chance(chooser, 50))
        return draw_integer(generator);
    if (chance(chooser, 48))
        return (at_the_back != chance(chooser, 10) ? back
                                                   : front)[choose(chooser, COUNT_OF(front))];
    if (chance(chooser, 30))
        return choose_between(chooser, 0, size);
    if (chance(chooser, 25))
        return draw_integer(generator);
    return choose_signed(chooser, (int)size + 1);
}

static void draw_bounds(Generator *generator, const ParamContext *context, IntList *list) {
    IntList axes = listed_axes(generator, context);
    Attr steps = drawn_param(generator, ROLE_STEPS);
    bool is_end = drawn_param(generator, ROLE_BOUNDS).kind != ATTR_NONE;
    for (int i = 0; i < axes.count; i++) {
        bool backwards = steps.kind == ATTR_INTS && i < steps.count && steps.ints[i] < 0;
        add(list, draw_bound(generator, size_on(&context->x, axes.items[i]), is_end != backwards));
    }
}

static void draw_steps(Generator *generator, const ParamContext *context, IntList *list) {
    static const int64_t limits[] = {INT64_MAX, -INT64_MAX, INT64_MIN};
    IntList axes = listed_axes(generator, context);
    for (int i = 0; i < axes.count; i++) {
        if (chance(&generator->chooser, 3)) {
            add(list, limits[choose(&generator->chooser, COUNT_OF(limits))]);
            continue;
        }
        int64_t step = draw_small(generator, 1);
        bool backwards = choose_weighted(&generator->chooser, 2, (const int[]){7, 3});
        add(list, backwards ? -step : step);
    }
}

static void draw_pads(Generator *generator, const ParamContext *context, IntList *list) {
    Chooser *chooser = &generator->chooser;
    IntList axes = listed_axes(generator, context);
    bool spatial = generator->plan->windowed && chance(chooser, 85);
    bool growing = chance(chooser, 60), sparse = chance(chooser, 30);
    for (int i = 0; i < 2 * axes.count; i++) {
        if ((spatial && axes.items[i % axes.count] < 2) || (sparse && !chance(chooser, 25)))
            add(list, 0);
        else
            add(list, draw_small(generator, 0) * (!growing && chance(chooser, 40) ? -1 : 1));
    }
}

static void draw_split(Generator *generator, const ParamContext *context, IntList *list) {
    static const int weights[] = {14, 46, 24, 8, 5, 3};
    Chooser *chooser = &generator->chooser;
    Attr given = drawn_param(generator, ROLE_AXIS);
    int64_t axis = given.kind == ATTR_INT ? given.integer : 0;
    int64_t left = size_on(&context->x, axis < 0 ? axis + context->x.rank : axis);
    int parts =
        context->length >= 0 ? context->length : draw_literal_count(generator, 1, MAX_DRAWN_LIST);
    if (parts < 0)
        parts = 1 + choose_weighted(chooser, COUNT_OF(weights), weights);
    // Chunks of one size, and what is left over.
    if (context->length < 0 && left > 0 && chance(chooser, 20)) {
        for (int64_t chunk = choose_between(chooser, 1 + left / MAX_DRAWN_LIST, left); left > 0;
             left -= chunk)
            add(list, min_i64(chunk, left));
        return;
    }
    bool even = chance(chooser, 40);
    for (; parts > 1; parts--) {
        add(list, even ? left / parts : choose_between(chooser, 0, left));
        left -= list->items[list->count - 1];
    }
    if (parts == 1)
        add(list, left);
}

static void draw_target_shape(Generator *generator, const ParamContext *context, IntList *list) {
    Chooser *chooser = &generator->chooser;
    Shape shape;
    if (chance(chooser, 70)) {
        for (int extra = choose_weighted(chooser, 3, (const int[]){6, 3, 1}); extra > 0; extra--)
            add(list, draw_size(generator));
        int first =
            list->count == 0 && chance(chooser, 20) ? choose(chooser, context->x.rank + 1) : 0;
        for (int axis = first; axis < context->x.rank; axis++) {
            int64_t size = context->x.dims[axis];
            add(list, size == 1 ? draw_size(generator) : chance(chooser, 25) ? 1 : size);
        }
        return;
    }
    if (!chance(chooser, 40) || !draw_earlier_shape(generator, &shape))
        shape = draw_fresh_shape(generator);
    add_shape(list, &shape);
}

// Splits an axis, merges two, or adds or drops one of size 1, until the shape has the rank.
static Shape regrouped(Generator *generator, Shape shape, int rank) {
    Chooser *chooser = &generator->chooser;
    while (shape.rank != rank) {
        bool growing = shape.rank < rank;
        if (shape.rank == (growing ? 0 : 1)) {
            shape = (Shape){growing, {1}};
            continue;
        }
        int places = growing ? shape.rank : shape.rank - 1;
        int axis = chance(chooser, 40) ? places - 1 : choose(chooser, places);
        int64_t *at = &shape.dims[axis];
        Shape parts = growing ? draw_factors(generator, *at, 2) : (Shape){1, {at[0] * at[1]}};
        int replaced = growing ? 1 : 2;
        memmove(at + parts.rank, at + replaced,
                (size_t)(shape.rank - axis - replaced) * sizeof *at);
        memcpy(at, parts.dims, (size_t)parts.rank * sizeof *at);
        shape.rank += parts.rank - replaced;
    }
    return shape;
}

static Shape draw_reshaped(Generator *generator, const ParamContext *context) {
    static const int weights[] = {3, 17, 27, 24, 20, 7, 2};
    Chooser *chooser = &generator->chooser;
    int64_t elements = shape_elements(&context->x);
    Shape shape;
    if (chance(chooser, 30) && draw_earlier_shape(generator, &shape) &&
        shape_elements(&shape) == elements)
        return shape;
    int rank = (int)min_i64(context->length, MAX_DRAWN_RANK);
    if (rank < 0 && chance(chooser, 40))
        rank =
            (int)max_i64(min_i64(context->x.rank + choose_signed(chooser, 1), MAX_DRAWN_RANK), 0);
    if (rank < 0)
        rank = choose_weighted(chooser, COUNT_OF(weights), weights);
    if (chance(chooser, elements == 0 ? 30 : 60))
        return regrouped(generator, context->x, rank);
    return draw_factors(generator, elements, rank);
}

static void draw_reshape(Generator *generator, const ParamContext *context, IntList *list) {
    Chooser *chooser = &generator->chooser;
    Shape shape = draw_reshaped(generator, context);
    add_shape(list, &shape);
    if (!chance(chooser, 55))
        return;
    int inferred = choose(chooser, list->count + 1) - 1;
    for (int i = 0; i < list->count; i++) {
        if (i == inferred)
            list->items[i] = -1;
        else if (i < context->x.rank && context->x.dims[i] == list->items[i] && list->items[i] != 0)
            list->items[i] = choose(chooser, 2) ? 0 : list->items[i];
    }
}

static void draw_each(Generator *generator, int count, int low, int usual, IntList *list) {
    bool plain = chance(&generator->chooser, 20);
    for (int i = 0; i < count; i++)
        add(list, plain || (usual != low && chance(&generator->chooser, 60))
                      ? usual
                      : draw_small(generator, low));
}

static void draw_any_list(Generator *generator, const ParamContext *context, IntList *list) {
    Shape shape;
    if (chance(&generator->chooser, 25) && draw_earlier_shape(generator, &shape)) {
        add_shape(list, &shape);
        return;
    }
    int count = context->length < 0 && chance(&generator->chooser, 40)
                    ? context->x.rank
                    : draw_length(generator, context, 4);
    bool natural = chance(&generator->chooser, 60);
    for (int i = 0; i < count; i++)
        add(list, natural ? draw_size(generator) : draw_integer(generator));
}

void draw_list(Generator *generator, const ParamContext *context, IntList *list) {
    int rank = context->x.rank;
    list->count = 0;
    switch (context->spec->role) {
    case ROLE_AXES:
        draw_axes(generator, context, list);
        break;
    case ROLE_NEW_AXES:
        draw_new_axes(generator, context, list);
        break;
    case ROLE_PERMUTATION:
        draw_permutation(generator, rank, list);
        break;
    case ROLE_RESHAPE:
        draw_reshape(generator, context, list);
        break;
    case ROLE_SHAPE:
        draw_target_shape(generator, context, list);
        break;
    case ROLE_BOUNDS:
        draw_bounds(generator, context, list);
        break;
    case ROLE_STEPS:
        draw_steps(generator, context, list);
        break;
    case ROLE_PADS:
        draw_pads(generator, context, list);
        break;
    case ROLE_SPLIT:
        draw_split(generator, context, list);
        break;
    case ROLE_PER_AXIS:
        draw_each(generator, rank, 0, 1, list);
        break;
    case ROLE_WINDOW:
        draw_each(generator, rank - 2, 1, 1, list);
        break;
    case ROLE_WINDOW_EXTRA:
        draw_each(generator, rank - 2, 0, 0, list);
        break;
    case ROLE_WINDOW_PADS:
        draw_each(generator, 2 * (rank - 2), 0, 0, list);
        break;
    default:
        draw_any_list(generator, context, list);
    }
}
