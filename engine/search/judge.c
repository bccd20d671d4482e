// Judging one graph. The real matcher is run on it, and each match is tried on several samples of
// data. The shadow evaluator computes both sides, and says which elements are defined and how far
// rounding may have moved them. A difference beyond that is a finding, and it becomes a
// counterexample only once replay.c has seen it in the real driver and evaluator.
#include "search/subject.h"

#include <math.h>

#include "passes/fixed_point.h"
#include "search/shadow/shadow.h"

enum { MAX_WAYS = 12 };

typedef struct Judge {
    Subject *subject;
    const Instance *instance;
    Builder *builder;
    int samples;
    Random random;
    const Match *match;
    ValueList replacement;
    int way;
    Tracer tracer;
    NumberVec numbers; // In the graph's constants and parameters.
    NumberVec codes;   // Its integer parameters that may stand for an index, as ignore_index does.
    const Tensor **data; // The current sample, for each leaf.
    bool plain;          // It has only small numbers, with many ties.
    int64_t compared_elements;
    Counterexample *found;
} Judge;

// ---- Samples

static bool is_resampled(const SketchLeaf *leaf) {
    return !leaf->constant && !leaf->fixed;
}

static Distribution draw_distribution(Judge *judge) {
    static const Distribution exact[] = {
        DATA_NOTABLE, DATA_NOTABLE, DATA_NOTABLE,  DATA_PALETTE,    DATA_PALETTE,
        DATA_PALETTE, DATA_SMALL,   DATA_ORDINARY, DATA_ORDINARY,   DATA_POSITIVE,
        DATA_BITS,    DATA_BITS,    DATA_SCALED,   DATA_CANCELLING, DATA_SPLAT};
    static const Distribution real[] = {DATA_SMALL,    DATA_SMALL,    DATA_SMALL,    DATA_ORDINARY,
                                        DATA_ORDINARY, DATA_POSITIVE, DATA_POSITIVE, DATA_FRACTION,
                                        DATA_BINARY,   DATA_NOTABLE,  DATA_NOTABLE,  DATA_PALETTE,
                                        DATA_SCALED,   DATA_SCALED,   DATA_BITS};
    if (judge->subject->plan->literals.count > 0 && random_below(&judge->random, 8) == 0)
        return DATA_THRESHOLDS;
    return judge->subject->rule.real ? real[random_below(&judge->random, COUNT_OF(real))]
                                     : exact[random_below(&judge->random, COUNT_OF(exact))];
}

// Inputs should meet the graph's own constants and parameters.
static void borrow_for_palette(Judge *judge, NumberSource *source) {
    for (int i = 0; i < PALETTE_SIZE - 1 && judge->numbers.count > 0; i++) {
        double given = judge->numbers.items[random_below(&judge->random, judge->numbers.count)];
        if (random_below(&judge->random, 2) && (isfinite(given) || !source->finite))
            source->palette[i] = given;
    }
}

static void fill_indices(Judge *judge, NumberSource *source, int64_t size, Tensor *tensor) {
    Random *random = &judge->random;
    numbers_fill_indices(source, size, tensor);
    if (judge->codes.count > 0 && tensor->count > 0 && random_below(random, 3) == 0)
        tensor_set_float(tensor, random_below(random, (int)tensor->count),
                         judge->codes.items[random_below(random, judge->codes.count)]);
}

static void draw_sample(Judge *judge) {
    const Sketch *sketch = judge->instance->sketch;
    Random *random = &judge->random;
    DType dtype = sketch->leaves[random_below(random, sketch->leaf_count)].data->dtype;
    NumberSource source =
        numbers_new(random_bits(random), &sketch->plan->literals, judge->subject->rule.real, dtype);
    borrow_for_palette(judge, &source);
    Distribution common = draw_distribution(judge);
    bool mixed = random_below(random, 3) == 0;
    judge->plain = !mixed && (common == DATA_SMALL || common == DATA_BINARY);
    for (int i = 0; i < sketch->leaf_count; i++) {
        const SketchLeaf *leaf = &sketch->leaves[i];
        Tensor *tensor;
        if (!is_resampled(leaf) ||
            tensor_new(judge->builder->arena, leaf->data->dtype, leaf->data->rank, leaf->data->dims,
                       &tensor, judge->builder->error) != STATUS_OK)
            continue;
        if (leaf->index_size > 0 && random_below(random, 8))
            fill_indices(judge, &source, leaf->index_size, tensor);
        else
            numbers_fill(&source, mixed ? draw_distribution(judge) : common, tensor);
        judge->data[i] = tensor;
        judge->subject->effort.work += 1 + tensor->count / 12;
    }
}

static void collect_numbers(Judge *judge) {
    enum { MAX_PER_LEAF = 16 };
    const Sketch *sketch = judge->instance->sketch;
    const Plan *plan = sketch->plan;
    Arena *arena = judge->builder->arena;
    NumberVec given = {0};
    judge->numbers = judge->codes = (NumberVec){0};
    for (int i = 0; i < sketch->leaf_count; i++) {
        const SketchLeaf *leaf = &sketch->leaves[i];
        bool is_free =
            leaf->constant && leaf->pattern->kind != PATTERN_LITERAL && !leaf->data->sequence;
        for (int64_t e = 0; is_free && e < leaf->data->count && e < MAX_PER_LEAF; e++) {
            PUSH(arena, judge->numbers, tensor_float(leaf->data, e));
            if (leaf->read)
                PUSH(arena, given, tensor_float(leaf->data, e));
        }
    }
    for (int i = 0; i < sketch->site_count; i++) {
        const Node *node = judge->instance->nodes[i];
        for (int p = 0; p < node->op->param_count; p++) {
            Attr attr = node->params[p];
            if (attr.kind == ATTR_INT && node->op->params[p].role == ROLE_ANY)
                PUSH(arena, judge->codes, (double)attr.integer);
            if (!pattern_param_is_sampled(sketch->sites[i].pattern, p) ||
                (attr.kind != ATTR_FLOAT && attr.kind != ATTR_INT))
                continue;
            PUSH(arena, given, attr.kind == ATTR_FLOAT ? attr.real : (double)attr.integer);
            PUSH(arena, judge->numbers, given.items[given.count - 1]);
        }
    }
    judge->tracer.known =
        (KnownNumbers){given.items,          given.count,          plan->literals.items,
                       plan->literals.count, plan->rounds_numbers, plan->computes_attributes};
}

static void bind_sample(Judge *judge) {
    Tracer *tracer = &judge->tracer;
    tracer_reset(tracer);
    for (int i = 0; i < judge->instance->leaf_count; i++) {
        const Leaf *leaf = &judge->instance->leaves[i];
        bool literal = leaf->pattern->kind == PATTERN_LITERAL;
        tracer_bind(tracer, leaf->value,
                    literal ? shadow_of_number(tracer, leaf->data, leaf->written)
                            : shadow_of_tensor(tracer, judge->data[i]));
    }
}

// ---- Comparing

// With room for the rounding of the radii themselves.
static bool overlap(double a, double b, double radii) {
    return a == b || fabs(a - b) <= 2 * radii + 0x1p-50 * fmin(fabs(a), fabs(b));
}

static Flaw compare_element(Judge *judge, Shadow wanted, Shadow got, int64_t i) {
    Uncertainty left = shadow_uncertainty(wanted, i), right = shadow_uncertainty(got, i);
    if (left > UNCERTAINTY_SIGN || right == UNCERTAINTY_VALUE)
        return FLAW_NONE;
    judge->compared_elements++;
    bool real = judge->tracer.mode == SHADOW_REAL && dtype_is_float(wanted.value->dtype);
    double a = tensor_float(wanted.value, i), b = tensor_float(got.value, i);
    if (right == UNCERTAINTY_UNDEFINED)
        return real && isinf(a) ? FLAW_NONE : FLAW_UNDEFINED;
    if (real)
        return overlap(a, b, shadow_radius(wanted, i) + shadow_radius(got, i)) ? FLAW_NONE
                                                                               : FLAW_VALUE;
    return same_element(wanted.value, i, got.value, i) || (left == UNCERTAINTY_SIGN && b == 0)
               ? FLAW_NONE
               : FLAW_VALUE;
}

static Finding compare_shadows(Judge *judge, Shadow wanted, Shadow got) {
    const Tensor *a = wanted.value, *b = got.value;
    Finding worst = {0};
    if (a->dtype != b->dtype)
        return (Finding){.flaw = FLAW_DTYPE};
    if (a->sequence || b->sequence ? !a->sequence || !b->sequence || a->count != b->count
                                   : !tensor_same_shape(a, b))
        return (Finding){.flaw = FLAW_SHAPE};
    double largest = -1;
    for (int64_t i = 0; i < a->count; i++) {
        if (a->sequence) {
            Finding item = compare_shadows(judge, (Shadow){.value = a->sequence[i]},
                                           (Shadow){.value = b->sequence[i]});
            if (item.flaw != FLAW_NONE)
                return (Finding){.flaw = item.flaw, .element = -1};
            continue;
        }
        Flaw flaw = compare_element(judge, wanted, got, i);
        if (flaw == FLAW_NONE)
            continue;
        // The largest difference is the likeliest to survive rounding.
        double x = tensor_float(a, i), y = tensor_float(b, i),
               gap = fabs(x - y) / (fabs(x) + fabs(y));
        gap = flaw == FLAW_UNDEFINED || isnan(gap) ? 2 : gap;
        if (gap > largest)
            worst = (Finding){.flaw = flaw, .element = i, .wanted = x, .got = y};
        largest = fmax(largest, gap);
    }
    return worst;
}

// STATUS_OK if the pattern's side could be evaluated.
static Status compare_sides(Judge *judge, Finding *finding) {
    ValueList outs = judge->match->outs;
    Shadow *wanted = NEW_ARRAY(judge->builder->arena, Shadow, outs.count);
    bind_sample(judge);
    for (int i = 0; i < outs.count; i++) {
        TRY(shadow_evaluate(&judge->tracer, outs.items[i], &wanted[i]));
        judge->compared_elements +=
            wanted[i].value->sequence || (wanted[i].value->count > 0 && !judge->replacement.items);
    }
    // A replacement may leave an order open only if the pattern does.
    judge->tracer.needs_order = !judge->tracer.unsorted;
    for (int i = 0; judge->replacement.items && i < outs.count && finding->flaw == FLAW_NONE; i++) {
        Shadow got;
        Status status = shadow_evaluate(&judge->tracer, judge->replacement.items[i], &got);
        if (status == STATUS_INVALID)
            *finding = (Finding){.flaw = FLAW_INVALID,
                                 .message = arena_format(judge->builder->arena, "%s",
                                                         judge->builder->error->message)};
        else if (status == STATUS_OK)
            *finding = compare_shadows(judge, wanted[i], got);
        else
            return status;
        finding->output = i;
    }
    finding->overruled = judge->tracer.corrected;
    return STATUS_OK;
}

static int count_draws(Judge *judge, ValueList values) {
    bind_sample(judge);
    for (int i = 0; i < values.count; i++)
        shadow_evaluate(&judge->tracer, values.items[i], &(Shadow){0});
    return judge->tracer.draws;
}

// A new random node may stand for one of the pattern's, so at first all draw the same numbers. That
// would hide a rule that merges two of them, or splits one.
static Status compare_draws(Judge *judge, Finding *finding) {
    if (count_draws(judge, judge->match->outs) == count_draws(judge, judge->replacement))
        return STATUS_OK;
    judge->tracer.independent = true;
    Status status = compare_sides(judge, finding);
    judge->tracer.independent = false;
    return status;
}

static bool has_gradient(const Instance *instance) {
    for (int i = 0; i < instance->site_count; i++)
        if (instance->nodes[i]->op->flags & OP_GRADIENT)
            return true;
    return false;
}

// Difference quotients are expensive, so they are taken where kinks are likely, and before an
// alarm.
static Status compare_carefully(Judge *judge, bool refused, Finding *finding) {
    enum { FEW_ELEMENTS = 6 };
    Tracer *tracer = &judge->tracer;
    tracer->careful = false;
    TRY(compare_sides(judge, finding));
    if (finding->flaw == FLAW_NONE && tracer->draws > 1 && !refused)
        TRY(compare_draws(judge, finding));
    bool suspect = finding->flaw == FLAW_VALUE || finding->flaw == FLAW_UNDEFINED;
    bool may_have_kink = finding->flaw == FLAW_NONE && judge->plain &&
                         type_static_count(judge->match->outs.items[0]->type) <= FEW_ELEMENTS;
    if (!(refused || finding->flaw != FLAW_NONE ||
          (may_have_kink && tracer->mode == SHADOW_REAL)) ||
        !has_gradient(judge->instance))
        return STATUS_OK;
    tracer->careful = true;
    tracer->focus = suspect ? finding->element : -1;
    *finding = (Finding){0};
    return compare_sides(judge, finding);
}

// ---- Matches

static void confirm(Judge *judge, Finding finding) {
    Arena *arena = judge->builder->arena;
    const Sketch *original = judge->instance->sketch;
    Sketch *sketch = COPY_ARRAY(arena, Sketch, original, 1);
    sketch->leaves = COPY_ARRAY(arena, SketchLeaf, original->leaves, original->leaf_count);
    for (int i = 0; i < sketch->leaf_count; i++)
        sketch->leaves[i].data = judge->data[i];
    finding.way = judge->way;
    Counterexample candidate = {.sketch = sketch, .finding = finding};
    Replay replay;
    if (replay_run(judge->subject, &candidate, &replay)) {
        Arena *kept = &judge->subject->arena;
        candidate.sketch = sketch_copy(kept, sketch);
        candidate.finding.message =
            finding.message ? arena_format(kept, "%s", finding.message) : NULL;
        judge->found = COPY_ARRAY(kept, Counterexample, &candidate, 1);
    }
    replay_free(&replay);
}

// `refused` is what is wrong already, provided that the graph can run.
static void try_samples(Judge *judge, Finding refused) {
    Subject *subject = judge->subject;
    const Sketch *sketch = judge->instance->sketch;
    bool varies = false;
    for (int i = 0; i < sketch->leaf_count; i++) {
        judge->data[i] = sketch->leaves[i].data;
        varies |= is_resampled(&sketch->leaves[i]) && judge->data[i]->count > 0;
    }
    judge->plain = true;
    // Each further way is the first of some other graph.
    int samples = !varies ? 0 : judge->way > 0 && judge->samples > 1 ? 1 : judge->samples;
    for (int sample = 0; sample <= samples && !judge->found; sample++) {
        if (sample > 0)
            draw_sample(judge);
        Finding finding = {0};
        judge->compared_elements = 0;
        Status status =
            subject->rule.kind == RULE_INPLACE
                ? judge_claim(subject, judge->instance, judge->match, judge->data, &finding)
                : compare_carefully(judge, refused.flaw != FLAW_NONE, &finding);
        if (status != STATUS_OK) {
            subject->obstacle = subject->obstacle
                                    ? subject->obstacle
                                    : arena_format(&subject->arena, "it could not be evaluated: %s",
                                                   judge->builder->error->message);
            continue;
        }
        bool empty = type_static_count(judge->match->outs.items[0]->type) == 0;
        bool substantial =
            judge->compared_elements > 0 || (subject->rule.kind == RULE_INPLACE && !empty);
        subject->effort.compared += substantial || empty;
        subject->effort.substantial += substantial;
        subject->effort.blind += !substantial && !empty;
        finding = refused.flaw != FLAW_NONE ? refused : finding;
        if (finding.flaw != FLAW_NONE)
            confirm(judge, finding);
        if (empty && !substantial)
            break;
    }
}

// Whether a variable has taken a literal's tensor, as it can if a constant beside it has the same
// bits. One tensor would then stand both for the number as written and for its rounding.
static bool displaces_literal(const Instance *instance, const Match *match) {
    const Sketch *sketch = instance->sketch;
    for (int i = 0; i < instance->leaf_count; i++) {
        const Leaf *leaf = &instance->leaves[i];
        if (leaf->pattern->kind != PATTERN_LITERAL || leaf->data->count == 0 ||
            leaf->written == tensor_float(leaf->data, 0))
            continue;
        for (int v = 0; v < sketch->variable_count; v++) {
            int slot = sketch->variables[v].slot;
            if (match->slots[slot].kind == DATUM_TENSOR &&
                match->slots[slot].tensor == leaf->value && slot != leaf->pattern->slot &&
                slot != leaf->pattern->alias)
                return true;
        }
    }
    return false;
}

static bool judge_match(void *context, const Match *match) {
    static const Flaw flaws[] = {[REFUSAL_FAULT] = FLAW_INVALID,
                                 [REFUSAL_DTYPE] = FLAW_DTYPE,
                                 [REFUSAL_SHAPE] = FLAW_SHAPE,
                                 [REFUSAL_OPSET] = FLAW_NONE};
    Judge *judge = context;
    Subject *subject = judge->subject;
    Builder *builder = judge->builder;
    if (builder->exceeded == CLAUSE_LIMIT_BUDGET)
        return true;
    if (subject->rule.real && displaces_literal(judge->instance, match))
        return ++judge->way == MAX_WAYS;
    judge->match = match;
    judge->replacement = (ValueList){0};
    Refusal refusal = match->fault || subject->rule.kind == RULE_REWRITE
                          ? match_prepare(builder, match, false, &judge->replacement)
                          : REFUSAL_NONE;
    Finding refused = {.flaw = flaws[refusal]};
    if (refused.flaw != FLAW_NONE)
        refused.message = arena_format(builder->arena, "%s", builder->error->message);
    if (refusal != REFUSAL_NONE)
        judge->replacement = (ValueList){0};
    judge->tracer = tracer_new(builder, subject->rule.real ? SHADOW_REAL : SHADOW_EXACT);

    collect_numbers(judge);
    subject->effort.work += 4 + judge->instance->site_count;
    subject->effort.matches += judge->way == 0;
    if (refusal == REFUSAL_IDENTICAL)
        subject->effort.compared++;
    else if (refusal == REFUSAL_NONE || refused.flaw != FLAW_NONE)
        try_samples(judge, refused);
    else if (!subject->obstacle)
        subject->obstacle = arena_format(&subject->arena, "the driver would not apply it: %s",
                                         builder->error->message);
    subject->effort.work += judge->tracer.work;
    return judge->found || ++judge->way == MAX_WAYS;
}

Counterexample *judge_sketch(Subject *subject, const Sketch *sketch, int samples, uint64_t seed) {
    ArenaMark mark = arena_mark(&subject->scratch);
    Instance *instance = instance_new(&subject->scratch, subject->ops, sketch);
    Judge judge = {.subject = subject, .instance = instance, .samples = samples, .random = {seed}};
    subject->effort.work += 4 + 2 * sketch->site_count + sketch->leaf_count;
    if (instance) {
        judge.builder = instance->builder;
        judge.data = NEW_ARRAY(&subject->scratch, const Tensor *, sketch->leaf_count + 1);
        matcher_run(subject->matcher, instance->builder, instance->root,
                    &(MatchVisitor){.matched = judge_match, .context = &judge});
        subject->over_budget |= instance->builder->exceeded == CLAUSE_LIMIT_BUDGET;
    }
    instance_free(instance);
    arena_rewind(&subject->scratch, mark);
    return judge.found;
}
