// Drawing the tensors that a pattern leaves open. Independent choices would seldom give a valid
// graph, or the coincidences that flaws need. So each graph first draws its preferences, which are
// a dtype, rank, axis and kind of sizes, and every later choice leans towards them. A constraint
// from a clause overrides them.
#include "search/generate/draw.h"

#include "base/checked.h"
#include "ops/declared.h"

// The simplest first: float32 is what other tools replay most faithfully.
static const DType dtype_order[] = {
    DTYPE_FLOAT32, DTYPE_INT32,  DTYPE_INT64,    DTYPE_FLOAT64,    DTYPE_BOOL,
    DTYPE_INT8,    DTYPE_UINT8,  DTYPE_FLOAT16,  DTYPE_INT16,      DTYPE_UINT16,
    DTYPE_UINT32,  DTYPE_UINT64, DTYPE_BFLOAT16, DTYPE_FLOAT8_143, DTYPE_FLOAT8_152};

static DType draw_any_dtype(Generator *generator, DTypeSet allowed) {
    enum { NAMED_ODDS = 8 };
    static const int odds[COUNT_OF(dtype_order)] = {20, 7, 7, 14, 3, 5, 5, 8, 3, 3, 3, 3, 4, 1, 1};
    DType candidates[COUNT_OF(dtype_order)] = {DTYPE_UNKNOWN};
    int weights[COUNT_OF(dtype_order)], count = 0;
    for (int i = 0; i < COUNT_OF(dtype_order); i++) {
        if (dtype_in(dtype_order[i], allowed)) {
            candidates[count] = dtype_order[i];
            bool named = dtype_in(dtype_order[i], generator->plan->named_dtypes);
            weights[count++] = named && odds[i] < NAMED_ODDS ? NAMED_ODDS : odds[i];
        }
    }

    return candidates[count > 1 ? choose_weighted(&generator->chooser, count, weights) : 0];
}

DType draw_dtype(Generator *generator, DTypeSet allowed, DType likely) {
    if (dtype_in(likely, allowed) && !chance(&generator->chooser, 12))
        return likely;
    return draw_any_dtype(generator, allowed);
}

// Overflow comes soonest in float16.
static DType draw_preferred_dtype(Generator *generator) {
    static const DType floats[] = {DTYPE_FLOAT32, DTYPE_FLOAT16, DTYPE_BFLOAT16, DTYPE_FLOAT64};
    static const int usual[] = {8, 10, 1, 1}, for_image[] = {1, 8, 0, 0};
    if (!generator->aim.ordinary)
        return draw_any_dtype(generator, DTYPES_ALL);
    return floats[choose_weighted(&generator->chooser, COUNT_OF(floats),
                                  generator->aim.image ? for_image : usual)];
}

// Lists of indices go wrong from about 4 entries on, and ratios of sizes from a few tens.
static int64_t draw_large_literal(Generator *generator) {
    Chooser *chooser = &generator->chooser;
    const Plan *plan = generator->plan;
    bool real = generator->aim.real_sizes;
    if (real && plan->real_sizes.count > 0 && chance(chooser, plan->large_literals.count ? 50 : 90))
        return plan->real_sizes.items[choose(chooser, plan->real_sizes.count)];
    if (plan->large_literals.count > 0 && chance(chooser, real ? 90 : 25))
        return plan->large_literals.items[choose(chooser, plan->large_literals.count)];
    if (plan->reads_values)
        return chance(chooser, 12) ? choose_between(chooser, 4, 18) : 0;
    return chance(chooser, 2) ? choose_between(chooser, 10, 100) : 0;
}

static int draw_readers(Generator *generator) {
    Chooser *chooser = &generator->chooser;
    const Plan *plan = generator->plan;
    bool draws = false;
    for (int i = 0; i < plan->calls.count; i++)
        draws |= plan->calls.items[i].pattern->op->flags & OP_RANDOM;
    if (!chance(chooser, plan->counts_uses || draws ? 35 : 5))
        return 0;
    if (!plan->counts_uses || !chance(chooser, 40))
        return 1;
    if (plan->sizes.count == 0 || !chance(chooser, 50))
        return 2 + choose(chooser, 2);
    return (int)min_i64(plan->sizes.items[choose(chooser, plan->sizes.count)], MAX_DRAWN_RUN);
}

void draw_preferences(Generator *generator) {
    static const int any_rank[] = {8, 20, 27, 22, 13, 7, 3}, image_rank[] = {0, 1, 3, 52, 40, 4, 0};
    static const int styles[SIZE_STYLE_COUNT] = {34, 14, 25, 13, 14}, constants[] = {0, 25, 95};
    static const int never_empty[SIZE_STYLE_COUNT] = {50, 14, 25, 0, 11};
    Chooser *chooser = &generator->chooser;
    const Plan *plan = generator->plan;
    Aim aim = generator->aim;
    Preferences *preferences = &generator->preferences;
    *preferences = (Preferences){0};
    preferences->dtype = draw_preferred_dtype(generator);
    preferences->rank = draw_literal_count(generator, COUNT_OF(any_rank) - 1, MAX_DRAWN_RANK);
    if (preferences->rank < 0)
        preferences->rank = choose_weighted(chooser, COUNT_OF(any_rank),
                                            plan->windowed || aim.image ? image_rank : any_rank);
    preferences->sizes = (SizeStyle)choose_weighted(
        chooser, SIZE_STYLE_COUNT, aim.ordinary || aim.real_sizes ? never_empty : styles);
    // 59 is the last axis at every rank to 6, and the last is where long sums and products run.
    preferences->axis = aim.real_sizes && chance(chooser, 50) ? 59 : choose(chooser, 60);
    preferences->large_literal = aim.image ? 0 : draw_large_literal(generator);
    preferences->avoids_widening = chance(chooser, aim.image || aim.real_sizes ? 90 : 50);
    preferences->constants =
        constants[choose_weighted(chooser, COUNT_OF(constants), (const int[]){6, 3, 1})];
    preferences->symbolic =
        (SymbolicSizes)choose_weighted(chooser, SYMBOLIC_COUNT, (const int[]){89, 6, 4, 1});
    preferences->readers = draw_readers(generator);
    draw_layout_preferences(generator);
    // A `let` that fails makes the rule wrong whatever the clauses after it would have said.
    if (plan->lets.count > 0 && chance(chooser, 10))
        generator->cutoff = plan->lets.items[choose(chooser, plan->lets.count)];
}

static Tensor *new_tensor(Generator *generator, DType dtype, const Shape *shape) {
    Tensor *tensor;
    if (shape_elements(shape) > MAX_HELD_CONSTANT ||
        tensor_new(&generator->drafts, dtype, shape->rank, shape->dims, &tensor,
                   &generator->error) != STATUS_OK)
        return NULL;
    generator->work += numbers_work(tensor) / 2;
    return tensor;
}

static bool is_term(const Generator *generator) {
    int code = current_call(generator)->pattern->op->id;
    return code == OP_ADD || code == OP_SUB || code == OP_WHERE || code == OP_MAX;
}

// Only what is added or chosen may be a mask or an epsilon.
static void fill_ordinary(Generator *generator, NumberSource *source, Tensor *tensor) {
    enum { POSITIVE, SIGNED, NAMED, ZEROS, EPSILON, INFINITE_MASK, LOWEST_MASK, KINDS };
    static const int of_term[KINDS] = {6, 4, 2, 2, 2, 3, 1}, of_other[KINDS] = {6, 4, 2, 1};
    Chooser *chooser = &generator->chooser;
    const NumberVec *literals = source->literals;
    bool term = dtype_is_float(tensor->dtype) && is_term(generator) &&
                current_step(generator)->kind != STEP_PARAM;
    int kind = choose_weighted(chooser, KINDS, term ? of_term : of_other);
    numbers_fill(source, kind == SIGNED ? DATA_TYPICAL : DATA_TYPICAL_POSITIVE, tensor);
    double named = literals->count > 0 ? literals->items[choose(chooser, literals->count)] : 1;
    for (int64_t i = 0; i < tensor->count && (kind == NAMED || kind == EPSILON); i++)
        tensor_set_float(tensor, i, kind == EPSILON ? 1e-5 : fabs(named) <= 8 ? named : 1);
    if (kind == ZEROS || kind >= INFINITE_MASK)
        numbers_scatter(source,
                        kind == ZEROS ? 0
                        : kind == LOWEST_MASK && dtype_is_float(tensor->dtype)
                            ? -dtype_largest(tensor->dtype)
                            : -INFINITY,
                        tensor);
}

Tensor *draw_contents(Generator *generator, DType dtype, const Shape *shape, int64_t index_size) {
    static const int weights[DATA_COUNT] = {
        [DATA_COUNTING] = 4,   [DATA_SMALL] = 12,  [DATA_ORDINARY] = 10,  [DATA_POSITIVE] = 12,
        [DATA_FRACTION] = 6,   [DATA_BINARY] = 5,  [DATA_REPEATING] = 10, [DATA_SPLAT] = 30,
        [DATA_NOTABLE] = 9,    [DATA_PALETTE] = 6, [DATA_SCALED] = 3,     [DATA_CANCELLING] = 1,
        [DATA_THRESHOLDS] = 3, [DATA_BANDED] = 4,  [DATA_BITS] = 2};
    Tensor *tensor = new_tensor(generator, dtype, shape);
    Distribution distribution =
        (Distribution)choose_weighted(&generator->chooser, DATA_COUNT, weights);
    uint64_t seed = (uint64_t)choose(&generator->chooser, 1 << 30);
    if (!tensor)
        return NULL;
    NumberSource source = plan_numbers(generator->plan, seed, dtype);
    source.masks = generator->plan->claims_range && is_term(generator);
    if (index_size > 0)
        numbers_fill_indices(&source, index_size, tensor);
    else if (generator->aim.ordinary)
        fill_ordinary(generator, &source, tensor);
    else
        numbers_fill(&source, distribution, tensor);
    return tensor;
}

const Tensor *leaf_sample(Generator *generator, DraftLeaf *leaf) {
    if (leaf->leaf.data)
        return leaf->leaf.data;
    Shape shape = shape_of_value(leaf->value);
    DType dtype = leaf->value->type.dtype;
    int64_t count = shape_elements(&shape);
    Tensor *tensor = count <= MAX_HELD_INPUT ? new_tensor(generator, dtype, &shape) : NULL;
    if (!tensor) {
        Tensor hollow = {.dtype = dtype, .rank = shape.rank, .count = count};
        hollow.dims = COPY_ARRAY(&generator->drafts, int64_t, shape.dims, shape.rank);
        return COPY_ARRAY(&generator->drafts, Tensor, &hollow, 1);
    }
    NumberSource source = plan_numbers(generator->plan, 0, dtype);
    if (leaf->leaf.index_size > 0)
        numbers_fill_indices(&source, 1, tensor);
    else
        numbers_fill(&source, generator->aim.ordinary ? DATA_TYPICAL_POSITIVE : DATA_COUNTING,
                     tensor);
    return tensor;
}

static void store(Tensor *tensor, int64_t index, Datum number) {
    if (number.kind == DATUM_FLOAT)
        tensor_set_float(tensor, index, number.real);
    else if (number.kind == DATUM_INT)
        tensor_set_int(tensor, index, number.integer.value);
    else if (number.kind == DATUM_BOOL)
        tensor_set_int(tensor, index, number.boolean);
}

// Returns whether all the elements were required.
static bool store_required_values(Generator *generator, Tensor *tensor) {
    bool all = false;
    ConstraintValue solved;
    for (int cursor = 0; constraint_next(generator, PROPERTY_VALUES, &cursor, &solved);) {
        int first;
        Datum items;
        if (!constraint_place(&solved, (int)tensor->count, &first, &items))
            continue;
        for (int i = 0; i < items.count; i++)
            store(tensor, first + i, items.items[i]);
        all |= items.count == tensor->count;
    }
    return all;
}

static bool draw_literal(Generator *generator, DType dtype, const Shape *shape, SketchLeaf *leaf) {
    Datum number;
    Tensor *tensor = new_tensor(generator, dtype, shape);
    if (!tensor || tensor->count == 0 ||
        !evaluate_closed(generator, leaf->pattern->literal, &number))
        return false;
    leaf->written = number.kind == DATUM_FLOAT  ? number.real
                    : number.kind == DATUM_BOOL ? number.boolean
                                                : (double)number.integer.value;
    generator->work += tensor->count / 64;
    // The literal 0 matches -0 too, element by element.
    int signs = leaf->written == 0 && dtype_is_float(dtype) && chance(&generator->chooser, 40)
                    ? 1 + choose(&generator->chooser, 2)
                    : 0;
    for (int64_t i = 0; i < tensor->count; i++)
        store(tensor, i, signs > 0 && i % signs == 0 ? datum_float(-0.0) : number);
    leaf->data = tensor;
    leaf->constant = leaf->fixed = true;
    return dtype_is_float(dtype) || tensor_float(tensor, 0) == leaf->written;
}

bool draw_constness(Generator *generator, int percent) {
    const PlanStep *step = current_step(generator);
    Datum required;
    if (constraint_whole(generator, PROPERTY_CONST, &required) && required.kind == DATUM_BOOL)
        return required.boolean;
    int asked = step->asked_values ? 85 : step->asked_const ? 60 : 0;
    return chance(&generator->chooser, asked > percent ? asked : percent);
}

static bool draw_variable(Generator *generator, DType dtype, const Shape *shape, SketchLeaf *leaf) {
    const PlanStep *step = current_step(generator);
    leaf->constant =
        draw_constness(generator, leaf->index_size > 0 ? 50 : generator->preferences.constants);
    if (!leaf->constant && !step->describes)
        return true;
    int64_t index_size = step->describes && !dtype_is_float(dtype) ? 4 : leaf->index_size;
    Tensor *tensor = draw_contents(generator, dtype, shape, index_size);
    if (!tensor)
        return false;
    leaf->data = tensor;
    // Equal floats may still differ, in the sign of zero.
    leaf->fixed = store_required_values(generator, tensor) && !dtype_is_float(dtype);
    leaf->fixed |= step->describes;
    return true;
}

static bool draw_sequence(Generator *generator, DType dtype, const Shape *shape, SketchLeaf *leaf) {
    Tensor *sequence = NEW(&generator->drafts, Tensor);
    int count = choose(&generator->chooser, 4);
    const Tensor **items = NEW_ARRAY(&generator->drafts, const Tensor *, count + 1);
    bool ragged = chance(&generator->chooser, 40);
    for (int i = 0; i < count; i++) {
        Shape own = ragged && i > 0 ? draw_variant(generator, shape) : *shape;
        items[i] = draw_contents(generator, dtype, &own, 0);
        if (!items[i])
            return false;
    }
    *sequence = (Tensor){.dtype = dtype, .count = count, .sequence = items};
    leaf->data = sequence;
    leaf->fixed = true;
    return true;
}

Value *add_leaf(Generator *generator, SketchLeaf leaf, Type type, int item) {
    Arena *arena = &generator->drafts;
    leaf.read = current_step(generator)->asked_values;
    leaf.name =
        leaf_name(arena, generator->plan->rule_case, leaf.pattern, generator->leaves.count, item);
    Value *value = leaf.constant ? build_constant(&generator->builder, leaf.data)
                                 : build_placeholder(&generator->builder, type);
    PUSH(generator->arena, generator->leaves, (DraftLeaf){leaf, value, generator->step});
    return value;
}

// The operands of the current call that have been drawn.
typedef struct Siblings {
    ValueVec values;
    DType tied;   // That the signature gives the next leaf, if any.
    int position; // Of the next leaf.
    int place;    // Of the next leaf in its run, counting gaps.
    int start;    // The place of the step's first leaf among the op's operands, counting gaps.
} Siblings;

// A position among the operands that are given, plus the gaps that the pattern states before it.
static int with_stated_gaps(Generator *generator, int position) {
    const Pattern *call = current_call(generator)->pattern;
    int index = op_gaps_param(call->op);
    Datum gaps;
    if (index < 0 || call->params[index].kind != PARAM_PATTERN_EQUAL ||
        !evaluate_closed(generator, call->params[index].value, &gaps) || gaps.kind != DATUM_LIST)
        return position;
    for (int i = 0; i < gaps.count; i++)
        position += gaps.items[i].integer.value + call->op->operand_count - 1 <= position;
    return position;
}

static Siblings gather_siblings(Generator *generator, const OperandSpec **spec) {
    const PlannedCall *call = current_call(generator);
    const Op *op = call->pattern->op;
    Siblings siblings = {0};
    for (int i = 0; i < current_step(generator)->position; i++) {
        bool drawn = call->operands[i].step < generator->step;
        siblings.position += drawn ? feed_values(generator, call->operands[i]).count : 1;
    }
    siblings.start = with_stated_gaps(generator, siblings.position);
    *spec = op_operand_spec(op, siblings.position);
    for (int i = 0; i < call->pattern->operand_count; i++) {
        ValueList values = feed_values(generator, call->operands[i]);
        const OperandSpec *other = op_operand_spec(op, i);
        for (int v = 0; v < values.count; v++)
            PUSH(&generator->drafts, siblings.values, values.items[v]);
        if (*spec && other && other->tie > 0 && other->tie == (*spec)->tie && values.count > 0)
            siblings.tied = values.items[0]->type.dtype;
    }
    return siblings;
}

static DTypeSet required_dtypes(Generator *generator) {
    DTypeSet allowed = DTYPES_ALL;
    ConstraintValue solved;
    for (int cursor = 0; constraint_next(generator, PROPERTY_DTYPE, &cursor, &solved);) {
        Datum list = solved.value.kind == DATUM_LIST ? solved.value : datum_list(1, &solved.value);
        DTypeSet named = 0;
        for (int i = 0; i < list.count; i++)
            if (list.items[i].kind == DATUM_DTYPE && dtype_in(list.items[i].dtype, DTYPES_ALL))
                named |= 1U << list.items[i].dtype;
        allowed &= named;
    }
    return allowed;
}

// The dtype of the data so far, as against that of conditions and positions.
static DType prevailing_dtype(Generator *generator, const Siblings *siblings, DTypeSet expected) {
    for (int i = 0; i < siblings->values.count; i++) {
        DType dtype = siblings->values.items[i]->type.dtype;
        if (dtype != DTYPE_BOOL && dtype_in(dtype, expected))
            return dtype;
    }
    for (int i = 0; i < generator->leaves.count; i++) {
        const DraftLeaf *leaf = &generator->leaves.items[i];
        DType dtype = leaf->value->type.dtype;
        if (dtype != DTYPE_BOOL && leaf->leaf.index_size == 0 && !leaf->leaf.fixed &&
            dtype_in(dtype, expected))
            return dtype;
    }
    return generator->preferences.dtype;
}

static DType draw_leaf_dtype(Generator *generator, const OperandSpec *spec,
                             const Siblings *siblings) {
    const PlannedCall *call = current_call(generator);
    DTypeSet allowed = spec->dtypes & ~spec->inner_dtypes & required_dtypes(generator);
    if (siblings->tied != DTYPE_UNKNOWN)
        return dtype_in(siblings->tied, allowed) ? siblings->tied : DTYPE_UNKNOWN;
    DTypeSet expected = allowed & call->expected[spec - call->pattern->op->operands];
    if (expected != 0 && expected != allowed && chance(&generator->chooser, 90))
        allowed = expected;
    // A definition's operands are not tied, and it may treat one specially if it is a bool.
    if (call->pattern->op->definition &&
        dtype_in(DTYPE_BOOL, allowed & generator->plan->named_dtypes) &&
        siblings->values.count > 0 && chance(&generator->chooser, 8))
        return DTYPE_BOOL;
    // A definition's run may hold indices and then weights, so an item is likelier to be like the
    // one before it than like the first.
    if (call->pattern->op->definition && current_step(generator)->kind == STEP_RUN &&
        siblings->values.count > 1 && !current_step(generator)->describes)
        return draw_dtype(generator, allowed,
                          siblings->values.items[siblings->values.count - 1]->type.dtype);
    return draw_dtype(generator, allowed,
                      current_step(generator)->describes
                          ? DTYPE_INT64
                          : prevailing_dtype(generator, siblings, allowed));
}

// For a leaf that is likely to hold positions in another operand, the size of that axis.
static int64_t draw_index_size(Generator *generator, const OperandSpec *spec, DType dtype,
                               const Siblings *siblings) {
    const PlannedCall *call = current_call(generator);
    bool only_indices = !(spec->dtypes & ~(DTypeSet)DTYPES_INDEX);
    bool may_index = call->pattern->op->definition && dtype_in(dtype, DTYPES_INDEX) &&
                     siblings->values.count > 0 && siblings->values.items[0]->type.dtype != dtype;
    if (!only_indices && !may_index)
        return 0;
    if (siblings->values.count == 0)
        return 1;
    const Value *data = siblings->values.items[0];
    Shape shape = shape_of_value(data);
    int64_t size = data->type.sequence ? data->type.sequence->count : shape.rank ? INT64_MAX : 3;
    for (int axis = 0; axis < shape.rank; axis++)
        size = min_i64(size, shape.dims[axis]);
    if (shape.rank > 0 && chance(&generator->chooser, 60))
        size = shape.dims[chance(&generator->chooser, 60) ? generator->preferences.axis % shape.rank
                                                          : 0];
    return max_i64(size, 1);
}

// Some tensor that is already there, or NULL for a new one.
static Value *draw_shared(Generator *generator) {
    Chooser *chooser = &generator->chooser;
    int leaves = generator->leaves.count, count = leaves + generator->sites.count;
    bool compared = generator->plan->compares_tensors;
    // Whether operands overlap is for the alias analysis to say, not for an `inplace` item.
    if (count == 0 || current_step(generator)->pattern->kind == PATTERN_LITERAL ||
        generator->plan->rule->kind == RULE_INPLACE)
        return NULL;
    // One large tensor in two places would be two, which is not ordinary.
    if (!chance(chooser, compared ? 35 : generator->aim.ordinary ? 0 : 3))
        return NULL;
    int index = choose(chooser, count);
    if (index < leaves)
        return generator->leaves.items[index].value;
    // The judge could not tell a draw that a variable brings along from one that the rule repeats.
    for (int i = 0; i <= index - leaves; i++)
        if (generator->sites.items[i].node->op->flags & OP_RANDOM)
            return NULL;
    const Node *node = generator->sites.items[index - leaves].node;
    return node->output_count > 0 ? node->outputs[choose(chooser, node->output_count)] : NULL;
}

// Leaves `*dtype` as it is if no constraint names the item's.
static void take_item_dtype(Generator *generator, int place, DType *dtype) {
    Datum wanted;
    if (constraint_on_item(generator, PROPERTY_ITEM_DTYPE, place, &wanted) &&
        wanted.kind == DATUM_DTYPE && dtype_in(wanted.dtype, DTYPES_ALL))
        *dtype = wanted.dtype;
}

static bool take_item_shape(Generator *generator, int place, Shape *shape) {
    Datum wanted;
    Shape required;
    if (!constraint_on_item(generator, PROPERTY_ITEM_SHAPE, place, &wanted) ||
        wanted.kind != DATUM_LIST || !shape_from_datum(wanted, &required) ||
        !shape_fits(generator, &required))
        return false;
    *shape = required;
    return true;
}

static Value *draw_leaf(Generator *generator, const OperandSpec *spec, const Siblings *siblings,
                        int item) {
    enum { FREE_RUN = 7 };
    Value *shared = draw_shared(generator);
    if (shared)
        return shared;
    SketchLeaf leaf = {.pattern = current_step(generator)->pattern};
    bool literal = leaf.pattern->kind == PATTERN_LITERAL;
    ValueList others = {siblings->values.items, siblings->values.count};
    LaidOperand laid;
    bool is_laid = layout_operand(generator, siblings->start + siblings->place, &laid);
    // One misfit spoils a run, so a long one goes on with the type that it began with.
    const Value *like = item >= FREE_RUN && !is_laid ? others.items[others.count - item] : NULL;
    DType dtype = like ? like->type.dtype : draw_leaf_dtype(generator, spec, siblings);
    if (is_laid && laid.index_size > 0)
        dtype = laid.index_dtype;
    else if (is_laid && others.count > 0 && !dtype_is_float(dtype))
        dtype = others.items[0]->type.dtype;
    Shape shape = like ? shape_of_value(like) : (Shape){0};
    take_item_dtype(generator, siblings->place, &dtype);
    bool has_shape = take_item_shape(generator, siblings->place, &shape) || like;
    if (dtype == DTYPE_UNKNOWN || (!has_shape && !draw_shape(generator, others, siblings->position,
                                                             is_laid ? &laid.shape : NULL, &shape)))
        return NULL;
    leaf.index_size = is_laid ? laid.index_size : draw_index_size(generator, spec, dtype, siblings);
    if (spec->sequence) {
        if (!draw_sequence(generator, dtype, &shape, &leaf))
            return NULL;
        return add_leaf(generator, leaf, type_of_tensor(&generator->drafts, leaf.data), item);
    }
    if (!(literal ? draw_literal : draw_variable)(generator, dtype, &shape, &leaf))
        return NULL;
    return add_leaf(generator, leaf,
                    type_of_shape(&generator->drafts, dtype, shape.rank, shape.dims), item);
}

static int draw_run_length(Generator *generator, const Siblings *siblings) {
    static const int weights[] = {14, 24, 24, 15, 9, 7, 5, 2};
    const Pattern *pattern = current_call(generator)->pattern;
    int required = (int)constraint_count(generator, PROPERTY_LENGTH, MAX_DRAWN_RUN);
    if (required >= 0)
        return required;
    int room = 0;
    while (room < MAX_DRAWN_RUN && op_operand_spec(pattern->op, siblings->position + room))
        room++;
    if (room < COUNT_OF(weights))
        return choose(&generator->chooser, room + 1);
    int length = draw_literal_count(generator, 0, room);
    return length >= 0 ? length : choose_weighted(&generator->chooser, COUNT_OF(weights), weights);
}

// Which places of a run of fixed length are left out. The last never is.
static Attr draw_run_gaps(Generator *generator, int offset, int places) {
    int64_t gaps[MAX_DRAWN_RUN];
    int count = 0, percent = chance(&generator->chooser, 60) ? 30 : 0;
    for (int place = 0; percent > 0 && place < places - 1; place++)
        if (chance(&generator->chooser, percent))
            gaps[count++] = offset + place;
    return attr_ints(&generator->drafts, count, gaps);
}

bool draw_leaves(Generator *generator, Drawn *drawn) {
    const OperandSpec *spec;
    Siblings siblings = gather_siblings(generator, &spec);
    bool run = current_step(generator)->kind == STEP_RUN;
    int places = current_step(generator)->places;
    const Op *op = current_call(generator)->pattern->op;
    int offset = siblings.start - (op->operand_count - 1); // Gaps count from the op's own run.
    if (run && places == 0 && offset >= 0 && layout_places(generator) > siblings.start)
        places = choose(&generator->chooser, layout_places(generator) - siblings.start + 1);
    bool has_gaps = places > 0 && op_gaps_param(op) >= 0;
    Attr gaps = drawn->attr = has_gaps ? draw_run_gaps(generator, offset, places) : (Attr){0};
    int count = has_gaps ? places - gaps.count : run ? draw_run_length(generator, &siblings) : 1;
    drawn->values = (ValueList){NEW_ARRAY(&generator->drafts, Value *, count), count};
    for (int i = 0, skipped = 0; i < count; i++) {
        while (skipped < gaps.count && gaps.ints[skipped] == offset + i + skipped)
            skipped++;
        siblings.place = i + skipped;
        Value *value = spec ? draw_leaf(generator, spec, &siblings, run ? i : -1) : NULL;
        if (!value)
            return false;
        drawn->values.items[i] = value;
        PUSH(&generator->drafts, siblings.values, value);
        const OperandSpec *next = op_operand_spec(op, ++siblings.position);
        siblings.tied =
            next && next->tie > 0 && next->tie == spec->tie ? value->type.dtype : DTYPE_UNKNOWN;
        spec = next;
        generator->work += run;
    }
    return true;
}
