// The data that a match is tried on. Most samples are hostile: they hold whatever rules go wrong
// on. Ordinary samples hold only what models do, since no `real` rule would survive overflow
// otherwise.
#include "search/trial/trial.h"

#include <math.h>

#include "base/checked.h"

static int below(MatchTrial *trial, int limit) {
    return random_below(trial->random, limit);
}

// ---- The graph's own numbers

static void collect_constants(MatchTrial *trial, NumberVec *given) {
    enum { MAX_PER_LEAF = 16 };
    Arena *arena = trial->builder->arena;
    for (int i = 0; i < trial->leaf_count; i++) {
        const SketchLeaf *leaf = &trial->leaves[i];
        bool is_free = leaf->constant && !leaf_is_literal(leaf) && !leaf->data->sequence;
        for (int64_t e = 0; is_free && e < leaf->data->count && e < MAX_PER_LEAF; e++) {
            PUSH(arena, trial->numbers, tensor_float(leaf->data, e));
            if (leaf->read)
                PUSH(arena, *given, tensor_float(leaf->data, e));
        }
    }
}

static void collect_params(MatchTrial *trial, NumberVec *given) {
    Arena *arena = trial->builder->arena;
    for (int i = 0; i < trial->match->node_count; i++) {
        const Node *node = trial->match->nodes[i];
        for (int p = 0; p < node->op->param_count; p++) {
            Attr attr = node->params[p];
            if (attr.kind == ATTR_INT && node->op->params[p].role == ROLE_ANY)
                PUSH(arena, trial->codes, (double)attr.integer);
            if (!pattern_param_is_sampled(trial->match->calls[i], p) ||
                (attr.kind != ATTR_FLOAT && attr.kind != ATTR_INT))
                continue;
            PUSH(arena, *given, attr.kind == ATTR_FLOAT ? attr.real : (double)attr.integer);
            PUSH(arena, trial->numbers, given->items[given->count - 1]);
        }
    }
}

// A rule's arithmetic on numbers is done in float64. There, a huge number absorbs the others, and
// a tiny one is absorbed, so that the result may look like a number that is known to be exact.
static double doubt_from(NumberVec given) {
    double doubt = 0;
    for (int i = 0; i < given.count; i++) {
        double size = fabs(given.items[i]);
        if (isfinite(size) && size > 0 && fabs(log2(size)) > 20)
            doubt = fmax(doubt, 0x1p-50 * fmin(fmax(size * size, 1), 0x1p900));
    }
    return doubt;
}

// The types of the pattern's results, or of the operands of a node that gives no float.
static DTypeSet working_types(const Match *match) {
    DTypeSet types = 0;
    for (int n = 0; n < match->node_count; n++) {
        const Node *node = match->nodes[n];
        const Value *value = node->outputs[0];
        if (!dtype_is_float(value->type.dtype) && node->operand_count > 0)
            value = node->inputs[0];
        types |= dtype_is_float(value->type.dtype) ? 1U << value->type.dtype : 0;
    }
    return types;
}

void trial_start(MatchTrial *trial) {
    const Plan *plan = trial->plan;
    NumberVec given = {0};
    collect_constants(trial, &given);
    collect_params(trial, &given);
    trial->tracer = tracer_new(trial->builder, plan->rule->real ? SHADOW_REAL : SHADOW_EXACT);
    trial->tracer.known = (KnownNumbers){.given = given.items,
                                         .given_count = given.count,
                                         .literals = plan->literals.items,
                                         .literal_count = plan->literals.count,
                                         .coarse = plan->rounds_numbers,
                                         .computes_attributes = plan->computes_attributes,
                                         .doubt = plan->adds_numbers ? doubt_from(given) : 0};
    trial->tracer.usage.working = working_types(trial->match);
    trial->data = NEW_ARRAY(trial->builder->arena, const Tensor *, trial->leaf_count + 1);
    for (int i = 0; i < trial->leaf_count; i++)
        trial->data[i] = trial->leaves[i].data;
    trial->plain = true;
}

// ---- Drawing

static bool is_resampled(const SketchLeaf *leaf) {
    return !leaf->constant && !leaf->fixed;
}

bool trial_varies(const MatchTrial *trial) {
    for (int i = 0; i < trial->leaf_count; i++)
        if (is_resampled(&trial->leaves[i]) && trial->leaves[i].data->count > 0)
            return true;
    return false;
}

bool trial_has_gradient(const MatchTrial *trial) {
    for (int i = 0; i < trial->match->node_count; i++)
        if (trial->match->nodes[i]->op->flags & OP_GRADIENT)
            return true;
    return false;
}

// Inputs should meet the graph's own constants and parameters.
static NumberSource new_source(MatchTrial *trial) {
    DType dtype = trial->leaves[below(trial, trial->leaf_count)].data->dtype;
    NumberSource source = plan_numbers(trial->plan, random_bits(trial->random), dtype);
    for (int i = 0; i < PALETTE_SIZE - 1 && trial->numbers.count > 0; i++) {
        double given = trial->numbers.items[below(trial, trial->numbers.count)];
        if (below(trial, 2) && (isfinite(given) || !source.finite))
            source.palette[i] = given;
    }
    return source;
}

// Makes room for new contents of a leaf. NULL if it keeps those that it has.
static Tensor *renew(MatchTrial *trial, int leaf) {
    const Tensor *like = trial->leaves[leaf].data;
    Tensor *tensor;
    if (!is_resampled(&trial->leaves[leaf]) ||
        tensor_new(trial->builder->arena, like->dtype, like->rank, like->dims, &tensor,
                   trial->builder->error) != STATUS_OK)
        return NULL;
    trial->data[leaf] = tensor;
    trial->tracer.work += numbers_work(tensor);
    return tensor;
}

static void fill_indices(MatchTrial *trial, NumberSource *source, int64_t size, Tensor *tensor) {
    numbers_fill_indices(source, size, tensor);
    if (trial->codes.count > 0 && tensor->count > 0 && below(trial, 3) == 0)
        tensor_set_float(tensor, below(trial, (int)tensor->count),
                         trial->codes.items[below(trial, trial->codes.count)]);
}

int64_t trial_largest_leaf(const MatchTrial *trial) {
    int64_t largest = 0;
    for (int i = 0; i < trial->leaf_count; i++)
        largest = max_i64(largest, trial->leaves[i].data->count);
    return largest;
}

static Distribution draw_distribution(MatchTrial *trial) {
    enum { LONG = 256 };
    static const Distribution exact[] = {
        DATA_NOTABLE, DATA_NOTABLE, DATA_NOTABLE,  DATA_PALETTE,    DATA_PALETTE,
        DATA_PALETTE, DATA_SMALL,   DATA_ORDINARY, DATA_ORDINARY,   DATA_POSITIVE,
        DATA_BITS,    DATA_BITS,    DATA_SCALED,   DATA_CANCELLING, DATA_SPLAT};
    static const Distribution real[] = {DATA_SMALL,    DATA_SMALL,    DATA_SMALL,    DATA_ORDINARY,
                                        DATA_ORDINARY, DATA_POSITIVE, DATA_POSITIVE, DATA_FRACTION,
                                        DATA_BINARY,   DATA_NOTABLE,  DATA_NOTABLE,  DATA_PALETTE,
                                        DATA_SCALED,   DATA_SCALED,   DATA_BITS};
    if (trial_largest_leaf(trial) > LONG && below(trial, 2))
        return DATA_SATURATED;
    if (trial_has_gradient(trial) && below(trial, 4) == 0)
        return DATA_KINKS;
    if (trial->plan->literals.count > 0 && below(trial, 8) == 0)
        return DATA_THRESHOLDS;
    return trial->plan->rule->real ? real[below(trial, COUNT_OF(real))]
                                   : exact[below(trial, COUNT_OF(exact))];
}

void trial_draw(MatchTrial *trial) {
    NumberSource source = new_source(trial);
    Distribution common = draw_distribution(trial);
    bool mixed = below(trial, 3) == 0 && common != DATA_SATURATED;
    trial->plain =
        !mixed && (common == DATA_SMALL || common == DATA_BINARY || common == DATA_KINKS);
    for (int i = 0; i < trial->leaf_count; i++) {
        Tensor *tensor = renew(trial, i);
        int64_t index_size = trial->leaves[i].index_size;
        if (tensor && index_size > 0 && below(trial, 8))
            fill_indices(trial, &source, index_size, tensor);
        else if (tensor)
            numbers_fill(&source, mixed ? draw_distribution(trial) : common, tensor);
    }
}

// ---- Ordinary samples

// What sets a sample apart from typical numbers throughout. In float16, two numbers of 300 have no
// product, so only one tensor at a time has such numbers there.
typedef enum Extreme {
    EXTREME_NONE,
    EXTREME_ZEROS, // Or one of the numbers that the rule names.
    EXTREME_LARGE,
    EXTREME_LEVEL, // All tensors have one large size and sign.
    EXTREME_MASK,
    EXTREME_COUNT
} Extreme;

static bool is_float_input(const MatchTrial *trial, int leaf) {
    return is_resampled(&trial->leaves[leaf]) && dtype_is_float(trial->leaves[leaf].data->dtype);
}

// One of the float inputs in the set; -1 if there is none.
static int pick_input(MatchTrial *trial, LeafSet among) {
    int picked = -1, seen = 0;
    for (int i = 0; i < trial->leaf_count; i++)
        if (is_float_input(trial, i) && (among & leaf_set_of(i)) && below(trial, ++seen) == 0)
            picked = i;
    return picked;
}

// The gradients that come into gradient ops. They are always typical.
static LeafSet incoming_gradients(const MatchTrial *trial) {
    LeafSet gradients = 0;
    for (int n = 0; n < trial->match->node_count; n++) {
        int operand = signature_gradient_operand(trial->match->calls[n]);
        for (int i = 0; operand >= 0 && i < trial->leaf_count; i++)
            if (trial->values[i] == trial->match->nodes[n]->inputs[operand])
                gradients |= leaf_set_of(i);
    }
    return gradients;
}

// A constant keeps its size, and would be a small factor among large ones. One of rank 0 may, since
// it is there to scale them.
static bool can_be_level(const MatchTrial *trial) {
    enum { MAX_TERMS = 128 };
    for (int i = 0; i < trial->leaf_count; i++) {
        const SketchLeaf *leaf = &trial->leaves[i];
        if (leaf->constant && !leaf_is_literal(leaf) && leaf->data->rank > 0 &&
            dtype_is_float(leaf->data->dtype))
            return false;
    }
    return trial_largest_leaf(trial) <= MAX_TERMS;
}

static Extreme draw_extreme(MatchTrial *trial) {
    Extreme extreme = (Extreme)below(trial, EXTREME_COUNT);
    return extreme == EXTREME_LEVEL && !can_be_level(trial) ? EXTREME_LARGE : extreme;
}

// One of the rule's or the graph's, where a difference may vanish; 0 if that is not moderate.
static double own_number(MatchTrial *trial) {
    const NumberVec *numbers = below(trial, 2) ? &trial->numbers : &trial->plan->literals;
    double number = numbers->count > 0 ? numbers->items[below(trial, numbers->count)] : 0;
    return fabs(number) >= 0x1p-4 && fabs(number) <= 8 ? below(trial, 3) ? number : -number : 0;
}

// A pattern that tests a tensor for NaN or for infinities expects it to hold some.
static void add_what_is_tested(MatchTrial *trial, NumberSource *source, int leaf, Tensor *tensor) {
    const Usage *usage = &trial->tracer.usage;
    if ((usage->tested_for_nan & leaf_set_of(leaf)) && below(trial, 2))
        numbers_scatter(source, NAN, tensor);
    if ((usage->tested_for_infinity & leaf_set_of(leaf)) && below(trial, 2))
        numbers_scatter(source, below(trial, 2) ? INFINITY : -INFINITY, tensor);
}

void trial_draw_ordinary(MatchTrial *trial) {
    NumberSource source = new_source(trial);
    Extreme extreme = draw_extreme(trial);
    const Usage *usage = &trial->tracer.usage;
    LeafSet data = ~incoming_gradients(trial);
    int masked =
        extreme == EXTREME_MASK ? pick_input(trial, data & usage->read & ~usage->weighed) : -1;
    bool lowest = masked >= 0 && below(trial, 2);
    int large = -1;
    if (extreme == EXTREME_LARGE || (extreme == EXTREME_MASK && !lowest && below(trial, 2)))
        large = pick_input(trial, data);
    bool all_large = large >= 0 && below(trial, 2), positive = below(trial, 2);
    double special = below(trial, 3) ? 0 : own_number(trial);
    source.scale = numbers_level(&source);
    trial->plain = false;
    for (int i = 0; i < trial->leaf_count; i++) {
        Tensor *tensor = renew(trial, i);
        if (!tensor)
            continue;
        bool is_data = data & leaf_set_of(i);
        if (trial->leaves[i].index_size > 0)
            numbers_fill_indices(&source, trial->leaves[i].index_size, tensor);
        else
            numbers_fill(&source,
                         extreme == EXTREME_LEVEL && is_data ? DATA_LEVEL
                         : positive                          ? DATA_TYPICAL_POSITIVE
                                                             : DATA_TYPICAL,
                         tensor);
        if (!dtype_is_float(tensor->dtype))
            continue;
        if (i == large || (all_large && is_data && tensor->dtype != DTYPE_FLOAT16))
            numbers_enlarge(&source, tensor);
        if (extreme == EXTREME_ZEROS && tensor->count <= MAX_SEARCH_ELEMENTS && below(trial, 3))
            numbers_scatter(&source, special, tensor);
        if (i == masked)
            numbers_scatter(&source, lowest ? -dtype_largest(tensor->dtype) : -INFINITY, tensor);
        add_what_is_tested(trial, &source, i, tensor);
    }
}
