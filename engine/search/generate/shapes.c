// Drawing shapes. Random shapes seldom fit together, so most are made from one that is already in
// the graph, by a strategy that is drawn first: the same shape, one that broadcasts with it, one
// that fits the op as a filter or as indices, and so on. A strategy may leave sizes open.
// Constraints from the clauses are applied next, and the sizes that are still open are drawn last.
#include "search/generate/draw.h"

#include "base/checked.h"

enum { UNDRAWN = -1, IMAGE_SIDE = 224 };

Shape shape_of_value(const Value *value) {
    Shape shape = {0};
    if (value->type.rank <= MAX_DRAWN_RANK && type_static_shape(value->type, shape.dims))
        shape.rank = value->type.rank;
    return shape;
}

int64_t shape_elements(const Shape *shape) {
    int64_t count;
    return shape_count(shape->rank, shape->dims, &count) ? count : INT64_MAX;
}

int64_t most_elements(const Generator *generator) {
    return generator->aim.real_sizes ? INT32_MAX
           : generator->aim.image    ? 4 * IMAGE_SIDE * IMAGE_SIDE
                                     : MAX_SEARCH_ELEMENTS;
}

bool shape_fits(const Generator *generator, const Shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] > min_i64(most_elements(generator), 2 * (int64_t)MAX_LONG_AXIS))
            return false;
    return shape_elements(shape) <= most_elements(generator);
}

static void append(Shape *shape, int64_t size) {
    if (shape->rank < MAX_DRAWN_RANK)
        shape->dims[shape->rank++] = size;
}

bool draw_near_large_literal(Generator *generator, int percent, int64_t *number) {
    int64_t large_literal = generator->preferences.large_literal;
    const int64_t offsets[] = {0, 1, 2, generator->aim.real_sizes ? 1 : -1, large_literal / 2};
    if (large_literal == 0 || !chance(&generator->chooser, percent))
        return false;
    *number = large_literal + offsets[choose(&generator->chooser, COUNT_OF(offsets))];
    return true;
}

int draw_literal_count(Generator *generator, int least, int most) {
    Chooser *chooser = &generator->chooser;
    const Plan *plan = generator->plan;
    if (plan->sizes.count == 0 || !chance(chooser, 15))
        return -1;
    // It takes two items beyond a literal for their order to matter.
    int64_t count = plan->sizes.items[choose(chooser, plan->sizes.count)];
    count += choose(chooser, 2);
    return count >= least && count <= most ? (int)count : -1;
}

int64_t draw_size(Generator *generator) {
    static const int64_t sizes[] = {1, 2, 3, 0, 4, 5, 6, 7, 8, 9, 12, 16, 17, 18, 24, 27, 32, 33};
    static const int weights[SIZE_STYLE_COUNT][COUNT_OF(sizes)] = {
        [SIZES_MIXED] = {26, 34, 26, 0, 9, 3, 2},
        [SIZES_EQUAL] = {10, 87, 3},
        [SIZES_NO_ONES] = {2, 42, 30, 0, 16, 3, 7},
        [SIZES_EMPTY] = {28, 28, 14, 27, 3},
        [SIZES_LARGE] = {18, 18, 8, 0, 12, 9, 9, 5, 8, 3, 3, 3, 1, 3, 1, 1, 1, 1},
    };
    Chooser *chooser = &generator->chooser;
    const Plan *plan = generator->plan;
    int64_t near;
    if (draw_near_large_literal(generator, 8, &near))
        return near;
    if (plan->sizes.count > 0 &&
        chance(chooser, generator->preferences.sizes == SIZES_LARGE ? 35 : 2))
        return plan->sizes.items[choose(chooser, plan->sizes.count)];
    return sizes[choose_weighted(chooser, COUNT_OF(sizes), weights[generator->preferences.sizes])];
}

static int draw_rank(Generator *generator) {
    static const int weights[] = {14, 24, 26, 18, 11, 5, 2};
    if (!chance(&generator->chooser, 30))
        return generator->preferences.rank;
    return choose_weighted(&generator->chooser, COUNT_OF(weights), weights);
}

static Shape undrawn_shape(int rank) {
    Shape shape = {0};
    for (int axis = 0; axis < rank; axis++)
        append(&shape, UNDRAWN);
    return shape;
}

// Draws the sizes that are still open, starting at the preferred axis and keeping the tensor small.
static void complete(Generator *generator, Shape *shape) {
    enum { COMFORTABLE = 100, LONG_AXIS = 16, ROOM_BESIDE = 4 };
    int64_t elements = 1, room = COMFORTABLE;
    if (generator->aim.image && generator->leaves.count == 0 && shape->rank >= 2) {
        for (int axis = 0; axis < shape->rank; axis++)
            if (shape->dims[axis] == UNDRAWN)
                shape->dims[axis] = axis >= shape->rank - 2 ? IMAGE_SIDE : 1;
    }
    for (int i = 0; i < shape->rank; i++) {
        int64_t *size = &shape->dims[(generator->preferences.axis + i) % shape->rank];
        if (*size == UNDRAWN) {
            if (i > 0 || !draw_near_large_literal(generator, 85, size))
                *size = draw_size(generator);
            if (elements > 1 && elements * *size > room)
                *size = elements * 2 > room ? 1 : 2;
        }
        // One long axis must not leave all the others at 1.
        if (*size > LONG_AXIS && *size <= MAX_SEARCH_ELEMENTS / ROOM_BESIDE)
            room = max_i64(room, *size * ROOM_BESIDE);
        else if (*size > LONG_AXIS && generator->aim.real_sizes)
            room = max_i64(room, 2 * min_i64(*size, MAX_SEARCH_ELEMENTS));
        elements = min_i64(elements * min_i64(max_i64(*size, 1), MAX_SEARCH_ELEMENTS),
                           2 * (int64_t)MAX_SEARCH_ELEMENTS);
    }
}

Shape draw_fresh_shape(Generator *generator) {
    Shape shape = undrawn_shape(draw_rank(generator));
    complete(generator, &shape);
    return shape;
}

// Zeros are common in it, whatever the preferences.
static Shape draw_empty_shape(Generator *generator, int rank) {
    Shape shape = {0};
    for (int axis = 0; axis < rank; axis++)
        append(&shape, chance(&generator->chooser, 30) ? 0 : draw_size(generator));
    if (rank > 0 && shape_elements(&shape) > 0)
        shape.dims[choose(&generator->chooser, rank)] = 0;
    return shape;
}

Shape draw_factors(Generator *generator, int64_t count, int rank) {
    if (count == 0)
        return draw_empty_shape(generator, rank);
    Shape shape = {0};
    for (int axis = 0; axis < rank - 1; axis++) {
        int64_t divisors[MAX_DRAWN_LIST] = {1};
        int found = 1;
        for (int64_t d = 2; d <= min_i64(count, MAX_SEARCH_ELEMENTS) && found < MAX_DRAWN_LIST; d++)
            if (count % d == 0)
                divisors[found++] = d;
        // Even odds would give the first axes most of the elements.
        bool small = found > 2 && chance(&generator->chooser, 60);
        int64_t size = divisors[small ? 1 + choose(&generator->chooser, 2)
                                      : choose(&generator->chooser, found)];
        append(&shape, size);
        count /= size;
    }
    if (rank > 0)
        append(&shape, count);
    return shape;
}

bool draw_earlier_shape(Generator *generator, Shape *shape) {
    int leaves = generator->leaves.count, count = leaves + generator->sites.count;
    if (count == 0)
        return false;
    int index = choose(&generator->chooser, count);
    const Node *node = index < leaves ? NULL : generator->sites.items[index - leaves].node;
    if (node && node->output_count == 0)
        return false;
    *shape = shape_of_value(node ? node->outputs[0] : generator->leaves.items[index].value);
    return true;
}

// ---- Shapes made from another

static Shape narrower(Generator *generator, const Shape *like) {
    Shape shape = {0};
    int dropped = chance(&generator->chooser, 60) ? choose(&generator->chooser, like->rank + 1) : 0;
    for (int axis = dropped; axis < like->rank; axis++)
        append(&shape, chance(&generator->chooser, 65) ? like->dims[axis] : 1);
    return shape;
}

static Shape wider(Generator *generator, const Shape *like) {
    Shape shape = undrawn_shape(choose_weighted(&generator->chooser, 3, (const int[]){5, 4, 1}));
    for (int axis = 0; axis < like->rank; axis++) {
        int64_t size = like->dims[axis];
        append(&shape, size == 1 ? UNDRAWN : chance(&generator->chooser, 75) ? size : 1);
    }
    return shape;
}

static Shape ones(int rank) {
    Shape shape = {0};
    for (int axis = 0; axis < rank; axis++)
        append(&shape, 1);
    return shape;
}

static Shape single_element(Generator *generator, const Shape *like) {
    return ones(chance(&generator->chooser, 45) ? choose(&generator->chooser, like->rank + 2) : 0);
}

// One value for each position on an axis: as a vector, or lined up for broadcasting. It may stretch
// an axis of size 1.
static Shape along_one_axis(Generator *generator, const Shape *like) {
    if (like->rank == 0)
        return ones(1);
    Chooser *chooser = &generator->chooser;
    bool channels = like->rank > 1 && chance(chooser, generator->plan->windowed ? 60 : 25);
    int axis = channels ? 1 : like->rank - 1 - choose(chooser, like->rank);
    int form = choose_weighted(chooser, 3, (const int[]){6, 2, 2});
    Shape shape = ones(form == 2 ? axis : 0);
    append(&shape, like->dims[axis] == 1 && chance(chooser, 35) ? UNDRAWN : like->dims[axis]);
    for (int i = axis + 1; form > 0 && i < like->rank; i++)
        append(&shape, 1);
    return shape;
}

static Shape varied(Generator *generator, const Shape *like) {
    Shape shape = *like;
    if (shape.rank > 0) {
        bool other = chance(&generator->chooser, 8);
        int axis = other ? choose(&generator->chooser, shape.rank) : generator->preferences.axis;
        shape.dims[axis % shape.rank] = UNDRAWN;
    }
    return shape;
}

Shape draw_variant(Generator *generator, const Shape *like) {
    if (chance(&generator->chooser, 20))
        return draw_fresh_shape(generator);
    Shape shape = varied(generator, like);
    complete(generator, &shape);
    return shape;
}

static Shape joined(const Shape *head, int head_count, const Shape *tail, int64_t tail_first) {
    Shape shape = *head;
    shape.rank = head_count;
    for (int64_t axis = max_i64(tail_first, 0); axis < tail->rank; axis++)
        append(&shape, tail->dims[axis]);
    return shape;
}

static Shape spliced(Generator *generator, const Shape *like) {
    Shape head = *like;
    draw_earlier_shape(generator, &head);
    int head_count =
        chance(&generator->chooser, 50) ? choose(&generator->chooser, head.rank + 1) : 0;
    return joined(&head, head_count, like, choose(&generator->chooser, like->rank + 1));
}

static Shape shuffled(Generator *generator, const Shape *like) {
    Shape shape = {0};
    int rank = chance(&generator->chooser, 30) ? draw_rank(generator) : like->rank;
    for (int axis = 0; axis < rank; axis++) {
        bool borrowed = like->rank > 0 && chance(&generator->chooser, 65);
        append(&shape, borrowed ? like->dims[choose(&generator->chooser, like->rank)] : UNDRAWN);
    }
    return shape;
}

// ---- Shapes that fit a primitive

static Shape matmul_partner(Generator *generator, const Shape *other, bool is_right) {
    Shape batch = *other;
    batch.rank = other->rank > 2 ? other->rank - 2 : 0;
    int inner_axis = other->rank - (is_right || other->rank == 1 ? 1 : 2);
    int64_t inner = other->rank == 0 ? 1 : other->dims[inner_axis];
    enum { MATRIX, VECTOR, SAME_BATCH, NARROWER_BATCH, WIDER_BATCH, FORMS };
    int form = choose_weighted(&generator->chooser, FORMS, (const int[]){35, 10, 35, 8, 12});
    Shape shape = form == SAME_BATCH       ? batch
                  : form == NARROWER_BATCH ? narrower(generator, &batch)
                  : form == WIDER_BATCH    ? wider(generator, &batch)
                                           : ones(0);
    if (!is_right && form != VECTOR)
        append(&shape, UNDRAWN);
    append(&shape, inner);
    if (is_right && form != VECTOR)
        append(&shape, UNDRAWN);
    return shape;
}

static Shape filters_for(Generator *generator, const Shape *x, bool transposed) {
    Chooser *chooser = &generator->chooser;
    int64_t channels = x->rank > 1 ? x->dims[1] : 1;
    int64_t groups = chance(chooser, 30) ? draw_factors(generator, channels, 2).dims[0] : 1;
    int64_t per_group = 1 + choose(chooser, 3);
    Shape shape = {0};
    append(&shape, transposed ? channels : groups * per_group);
    append(&shape, transposed ? per_group : channels / max_i64(groups, 1));
    for (int axis = 2; axis < x->rank; axis++)
        append(&shape, choose_between(chooser, 1, transposed ? 3 : min_i64(x->dims[axis] + 1, 3)));
    return shape;
}

static Shape indices_for(Generator *generator, const Shape *data, int core_op) {
    Chooser *chooser = &generator->chooser;
    if (core_op == OP_GATHER_ELEMENTS || core_op == OP_SCATTER_ELEMENTS)
        return varied(generator, data);
    Shape shape = undrawn_shape(choose_weighted(chooser, 3, (const int[]){3, 5, 2}));
    if (core_op == OP_GATHER)
        return shape;
    if (shape.rank > 0 && data->rank > 0 && chance(chooser, 40))
        shape.dims[0] = data->dims[0];
    append(&shape, choose_between(chooser, 1, data->rank));
    return shape;
}

// The operand after those that are there, of an RNN, a GRU or an LSTM.
static Shape recurrent_operand(Generator *generator, int core_op, ValueList siblings) {
    Chooser *chooser = &generator->chooser;
    Shape x = shape_of_value(siblings.items[RECURRENT_INPUT]);
    int64_t gates = core_op == OP_RNN ? 1 : core_op == OP_GRU ? 3 : 4;
    if (siblings.count == RECURRENT_WEIGHTS) {
        int64_t directions = 1 + chance(chooser, 25);
        return (Shape){3, {directions, gates * choose_between(chooser, 1, 2), x.dims[2]}};
    }
    Shape w = shape_of_value(siblings.items[RECURRENT_WEIGHTS]);
    int64_t hidden = w.dims[1] / gates;
    bool batch_first = chance(chooser, 30);
    switch (siblings.count) {
    case RECURRENT_RECURRENCE:
        return (Shape){3, {w.dims[0], w.dims[1], hidden}};
    case RECURRENT_BIASES:
        return (Shape){2, {w.dims[0], 2 * w.dims[1]}};
    case RECURRENT_LENGTHS:
        return (Shape){1, {x.dims[!batch_first]}};
    case RECURRENT_PEEPHOLES:
        return (Shape){2, {w.dims[0], 3 * hidden}};
    default:
        return batch_first ? (Shape){3, {x.dims[0], w.dims[0], hidden}}
                           : (Shape){3, {w.dims[0], x.dims[1], hidden}};
    }
}

static Shape convolution_operand(Generator *generator, int core_op, ValueList siblings) {
    int place = current_call(generator)->weights;
    Shape x = shape_of_value(siblings.items[0]);
    if (siblings.count == place)
        return filters_for(generator, &x, core_op == OP_CONV_TRANSPOSE);
    if (siblings.count < place)
        return ones(0);
    Shape w = shape_of_value(siblings.items[place]);
    if (core_op == OP_CONV || x.rank < 2 || w.rank < 2)
        return (Shape){1, {w.dims[0]}};
    int groups = 1 + choose_weighted(&generator->chooser, 3, (const int[]){6, 2, 1});
    return (Shape){1, {w.dims[1] * groups}};
}

static Shape fitted(Generator *generator, int core_op, ValueList siblings, int position) {
    Shape first = shape_of_value(siblings.items[0]);
    Shape last = shape_of_value(siblings.items[siblings.count - 1]);
    switch (core_op) {
    case OP_MATMUL:
        return matmul_partner(generator, &first, position > 0);
    case OP_CONV:
    case OP_CONV_TRANSPOSE:
        return convolution_operand(generator, core_op, siblings);
    case OP_RNN:
    case OP_GRU:
    case OP_LSTM:
    case OP_REQUANTIZING_LSTM:
        return recurrent_operand(generator, core_op, siblings);
    case OP_CONCAT:
        return varied(generator, &first);
    default:
        if (siblings.count == 1)
            return indices_for(generator, &first, core_op);
        if (core_op == OP_SCATTER_ND && last.rank > 0)
            return joined(&last, last.rank - 1, &first, last.dims[last.rank - 1]);
        return last;
    }
}

typedef enum Strategy {
    STRATEGY_SINGLE,
    STRATEGY_SAME,
    STRATEGY_FITTED,
    STRATEGY_FRESH,
    STRATEGY_NARROWER,
    STRATEGY_WIDER,
    STRATEGY_ALONG_AXIS,
    STRATEGY_VARIED,
    STRATEGY_SPLICED,
    STRATEGY_SHUFFLED,
    STRATEGY_COUNT
} Strategy;

static Strategy draw_strategy(Generator *generator, bool has_siblings) {
    static const int alone[STRATEGY_COUNT] = {2, 45, 0, 30, 4, 3, 2, 10, 1, 3};
    static const int elementwise[STRATEGY_COUNT] = {22, 22, 0, 3, 20, 17, 12, 0, 4, 0};
    static const int avoids_widening[STRATEGY_COUNT] = {35, 28, 0, 0, 17, 1, 13, 0, 6, 0};
    static const int literal[STRATEGY_COUNT] = {92, 4, 0, 0, 3, 1};
    static const int primitive[STRATEGY_COUNT] = {2, 2, 86, 4, 1, 0, 2, 1, 0, 2};
    static const int fitting[STRATEGY_COUNT] = {14, 16, 26, 4, 7, 2, 11, 7, 3, 10};
    static const int other[STRATEGY_COUNT] = {16, 28, 0, 6, 10, 4, 20, 4, 6, 6};
    const PlannedCall *call = current_call(generator);
    const int *weights = call->core_op == call->pattern->op ? primitive
                         : call->core_op                    ? fitting
                                                            : other;
    if (!has_siblings)
        weights = alone;
    else if (generator->preferences.avoids_widening &&
             current_step(generator)->pattern->kind == PATTERN_LITERAL)
        weights = call->core_op ? weights : literal;
    else if (call->pattern->op->flags & OP_ELEMENTWISE)
        weights = generator->preferences.avoids_widening ? avoids_widening : elementwise;
    return (Strategy)choose_weighted(&generator->chooser, STRATEGY_COUNT, weights);
}

// A shape, some of whose sizes may be UNDRAWN.
static Shape outline(Generator *generator, ValueList siblings, int position) {
    Shape like;
    if (generator->leaves.count + generator->sites.count == 0)
        return undrawn_shape(draw_rank(generator));
    Strategy strategy = draw_strategy(generator, siblings.count > 0);
    const Op *core_op = current_call(generator)->core_op;
    if (strategy == STRATEGY_FITTED && core_op && siblings.count > 0)
        return fitted(generator, core_op->id, siblings, position);
    if (siblings.count > 0 && !chance(&generator->chooser, 10))
        like = shape_of_value(siblings.items[choose(&generator->chooser, siblings.count)]);
    else if (!draw_earlier_shape(generator, &like))
        strategy = STRATEGY_FRESH;
    switch (strategy) {
    case STRATEGY_SINGLE:
        return single_element(generator, &like);
    case STRATEGY_SAME:
        return like;
    case STRATEGY_NARROWER:
        return narrower(generator, &like);
    case STRATEGY_WIDER:
        return wider(generator, &like);
    case STRATEGY_ALONG_AXIS:
        return along_one_axis(generator, &like);
    case STRATEGY_VARIED:
        return varied(generator, &like);
    case STRATEGY_SPLICED:
        return spliced(generator, &like);
    case STRATEGY_SHUFFLED:
        return shuffled(generator, &like);
    default:
        return undrawn_shape(draw_rank(generator));
    }
}

// ---- Constraints

bool shape_from_datum(Datum list, Shape *shape) {
    *shape = (Shape){0};
    for (int i = 0; i < list.count; i++)
        append(shape, list.items[i].kind == DATUM_INT ? list.items[i].integer.value : UNDRAWN);
    return list.count <= MAX_DRAWN_RANK;
}

// Keeps the last axes, as broadcasting does.
static Shape with_rank(const Shape *shape, int rank) {
    Shape lead = undrawn_shape(rank > shape->rank ? rank - shape->rank : 0);
    return joined(&lead, lead.rank, shape, shape->rank - rank);
}

static int64_t required_elements(Generator *generator) {
    Datum values;
    if (constraint_whole(generator, PROPERTY_VALUES, &values) && values.kind == DATUM_LIST)
        return values.count;
    return constraint_count(generator, PROPERTY_NUMEL, most_elements(generator));
}

bool draw_shape(Generator *generator, ValueList siblings, int position, const Shape *proposed,
                Shape *shape) {
    Datum required;
    if (constraint_whole(generator, PROPERTY_SHAPE, &required) && required.kind == DATUM_LIST)
        return shape_from_datum(required, shape) && shape_fits(generator, shape);
    int rank = (int)constraint_count(generator, PROPERTY_RANK, MAX_DRAWN_RANK);
    *shape = proposed ? *proposed : outline(generator, siblings, position);
    if (rank >= 0)
        *shape = with_rank(shape, rank);
    int64_t elements = required_elements(generator);
    if (elements == 1)
        *shape = ones(shape->rank);
    constraint_parts(generator, PROPERTY_SHAPE, shape->rank, shape->dims);
    complete(generator, shape);
    if (elements >= 0 && shape_elements(shape) != elements && chance(&generator->chooser, 50))
        *shape = draw_factors(generator, elements,
                              rank >= 0 ? rank : 1 + choose(&generator->chooser, 3));
    return shape_fits(generator, shape);
}
