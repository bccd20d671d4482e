// Comparing both sides of a match on one sample. The shadow evaluator computes them, and says which
// elements are defined and how far rounding may have moved them. A difference beyond that is a
// finding.
#include "search/trial/trial.h"

#include <math.h>

// A literal matches the constant that it rounds to, and so do other numbers. These are the ways to
// say which of them the constant stands for.
typedef enum LiteralReading {
    READ_WRITTEN,
    READ_LOOSELY,   // Any number within the literal's rounding error.
    READ_COLLAPSED, // As written, unless the literal has collapsed. Then the constant is itself.
} LiteralReading;

static bool is_rounded_literal(const SketchLeaf *leaf) {
    return leaf_is_literal(leaf) && leaf->data->count > 0 && dtype_is_float(leaf->data->dtype) &&
           leaf->written != tensor_float(leaf->data, 0);
}

// As 0.9999 does in float16. A model that holds a number as plain as 1 means that number.
static bool has_collapsed(const SketchLeaf *leaf) {
    enum { PLAIN_BITS = 2 };
    return is_rounded_literal(leaf) && significant_bits(tensor_float(leaf->data, 0)) <= PLAIN_BITS;
}

static bool any_leaf(const MatchTrial *trial, bool (*test)(const SketchLeaf *)) {
    for (int i = 0; i < trial->leaf_count; i++)
        if (test(&trial->leaves[i]))
            return true;
    return false;
}

static Shadow literal_shadow(MatchTrial *trial, const SketchLeaf *leaf, LiteralReading reading) {
    Tracer *tracer = &trial->tracer;
    if (reading == READ_COLLAPSED && has_collapsed(leaf))
        return shadow_of_tensor(tracer, leaf->data);
    Shadow shadow = shadow_of_number(tracer, leaf->data, leaf->written);
    if (reading != READ_LOOSELY || !is_rounded_literal(leaf) ||
        !isfinite(tensor_float(leaf->data, 0)))
        return shadow;
    double *radius = NEW_ARRAY(trial->builder->arena, double, leaf->data->count);
    for (int64_t i = 0; i < leaf->data->count; i++)
        radius[i] = shadow_radius(shadow, i) + fabs(leaf->written - tensor_float(leaf->data, i));
    shadow.radius = radius;
    return shadow;
}

static void bind_sample(MatchTrial *trial, LiteralReading reading) {
    Tracer *tracer = &trial->tracer;
    tracer_reset(tracer);
    for (int i = 0; i < trial->leaf_count; i++) {
        bool literal = leaf_is_literal(&trial->leaves[i]);
        Shadow shadow = literal ? literal_shadow(trial, &trial->leaves[i], reading)
                                : shadow_of_tensor(tracer, trial->data[i]);
        shadow.sources = shadow.held = shadow.origins = literal ? 0 : leaf_set_of(i);
        tracer_bind(tracer, trial->values[i], shadow);
    }
}

// ---- Elements

bool same_element(const Tensor *a, int64_t i, const Tensor *b, int64_t j) {
    if (!dtype_is_float(a->dtype))
        return tensor_int(a, i) == tensor_int(b, j);
    double x = tensor_float(a, i), y = tensor_float(b, j);
    return isnan(x) ? isnan(y) : x == y && !signbit(x) == !signbit(y);
}

// With room for the rounding of the radii themselves.
static bool overlap(double a, double b, double radii) {
    return a == b || fabs(a - b) <= 2 * radii + 0x1p-50 * fmin(fabs(a), fabs(b));
}

static Flaw compare_element(MatchTrial *trial, Shadow wanted, Shadow got, int64_t i) {
    Uncertainty left = shadow_uncertainty(wanted, i), right = shadow_uncertainty(got, i);
    if (left > UNCERTAINTY_SIGN || right == UNCERTAINTY_VALUE)
        return FLAW_NONE;
    trial->compared_elements++;
    bool real = trial->tracer.mode == SHADOW_REAL && dtype_is_float(wanted.value->dtype);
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

static Finding compare_shadows(MatchTrial *trial, Shadow wanted, Shadow got) {
    const Tensor *a = wanted.value, *b = got.value;
    Finding worst = {0};
    if (a->dtype != b->dtype)
        return (Finding){.flaw = FLAW_DTYPE};
    if (a->sequence || b->sequence ? !a->sequence || !b->sequence || a->count != b->count
                                   : !tensor_same_shape(a, b))
        return (Finding){.flaw = FLAW_SHAPE};
    if (!a->sequence && !wanted.uncertainty && !got.uncertainty && tensor_identical(a, b)) {
        trial->compared_elements += a->count;
        return worst;
    }
    double largest = -1;
    for (int64_t i = 0; i < a->count; i++) {
        if (a->sequence) {
            Finding item = compare_shadows(trial, (Shadow){.value = a->sequence[i]},
                                           (Shadow){.value = b->sequence[i]});
            if (item.flaw != FLAW_NONE)
                return (Finding){.flaw = item.flaw, .element = -1};
            continue;
        }
        Flaw flaw = compare_element(trial, wanted, got, i);
        if (flaw == FLAW_NONE)
            continue;
        // The largest difference is the likeliest to survive rounding.
        double x = tensor_float(a, i), y = tensor_float(b, i),
               gap = fabs(x - y) / (fabs(x) + fabs(y));
        gap = flaw == FLAW_UNDEFINED || isnan(gap) ? 2 : gap;
        if (gap > largest)
            worst = (Finding){.flaw = flaw, .element = i, .wanted = x, .got = y};
        if (gap > largest && trial->tracer.at_kink)
            worst.leeway = 2 * shadow_radius(wanted, i);
        largest = fmax(largest, gap);
    }
    return worst;
}

// ---- Sides

static Status compare_sides(MatchTrial *trial, LiteralReading reading, Finding *finding) {
    Tracer *tracer = &trial->tracer;
    ValueList outs = trial->match->outs;
    Shadow *wanted = NEW_ARRAY(trial->builder->arena, Shadow, outs.count);
    *finding = (Finding){0};
    bind_sample(trial, reading);
    for (int i = 0; i < outs.count; i++) {
        TRY(shadow_evaluate(tracer, outs.items[i], &wanted[i]));
        trial->compared_elements +=
            wanted[i].value->sequence || (wanted[i].value->count > 0 && !trial->replacement.items);
    }
    // A replacement may leave an order open only if the pattern does.
    tracer->needs_order = !tracer->unsorted;
    tracer->replacing = true;
    for (int i = 0; trial->replacement.items && i < outs.count && finding->flaw == FLAW_NONE; i++) {
        Shadow got;
        Status status = shadow_evaluate(tracer, trial->replacement.items[i], &got);
        if (status == STATUS_INVALID)
            *finding = (Finding){.flaw = FLAW_INVALID,
                                 .message = arena_format(trial->builder->arena, "%s",
                                                         trial->builder->error->message)};
        else if (status == STATUS_OK)
            *finding = compare_shadows(trial, wanted[i], got);
        else
            return status;
        finding->output = i;
    }
    finding->overruled = tracer->corrected;
    finding->narrower = tracer->narrowed;
    for (int i = 0; i < trial->leaf_count && finding->flaw && tracer->mode == SHADOW_REAL; i++)
        finding->on_infinities |=
            !leaf_is_literal(&trial->leaves[i]) && has_infinity(trial->data[i]);
    finding->beyond_proof =
        tracer->narrowed || tracer->at_kink || reading == READ_COLLAPSED || finding->on_infinities;
    return STATUS_OK;
}

static int count_draws(MatchTrial *trial, ValueList values) {
    bind_sample(trial, READ_WRITTEN);
    for (int i = 0; i < values.count; i++)
        shadow_evaluate(&trial->tracer, values.items[i], &(Shadow){0});
    return trial->tracer.draws;
}

// A new random node may stand for one of the pattern's, so at first all draw the same numbers. That
// would hide a rule that merges two of them, or splits one.
static Status compare_draws(MatchTrial *trial, Finding *finding) {
    if (count_draws(trial, trial->match->outs) == count_draws(trial, trial->replacement))
        return STATUS_OK;
    trial->tracer.independent = true;
    Status status = compare_sides(trial, READ_WRITTEN, finding);
    trial->tracer.independent = false;
    return status;
}

// Difference quotients are expensive, so they are taken where kinks are likely, and before an
// alarm.
static Status compare_carefully(MatchTrial *trial, Finding *finding) {
    enum { FEW_ELEMENTS = 6 };
    Tracer *tracer = &trial->tracer;
    bool refused = !trial->replacement.items;
    tracer->careful = false;
    TRY(compare_sides(trial, READ_WRITTEN, finding));
    if (finding->flaw == FLAW_NONE && tracer->draws > 1 && !refused)
        TRY(compare_draws(trial, finding));
    bool suspect = finding->flaw == FLAW_VALUE || finding->flaw == FLAW_UNDEFINED;
    int64_t elements = type_static_count(trial->match->outs.items[0]->type);
    bool may_have_kink = trial->plain && tracer->mode == SHADOW_REAL && elements <= FEW_ELEMENTS;
    if (!(refused || finding->flaw != FLAW_NONE || may_have_kink) || !trial_has_gradient(trial))
        return STATUS_OK;
    tracer->careful = true;
    tracer->focus = suspect ? finding->element : -1;
    return compare_sides(trial, READ_WRITTEN, finding);
}

// Whether the two sides agree at the finding's element if the literals are read loosely. Then the
// rule has only spelled a number with fewer digits than it has.
static bool is_within_literals(MatchTrial *trial, const Finding *finding) {
    Shadow wanted, got;
    bind_sample(trial, READ_LOOSELY);
    if (finding->element < 0 ||
        shadow_evaluate(&trial->tracer, trial->match->outs.items[finding->output], &wanted))
        return false;
    trial->tracer.replacing = true;
    if (shadow_evaluate(&trial->tracer, trial->replacement.items[finding->output], &got))
        return false;
    return shadow_uncertainty(wanted, finding->element) == UNCERTAINTY_NONE &&
           shadow_uncertainty(got, finding->element) == UNCERTAINTY_NONE &&
           compare_element(trial, wanted, got, finding->element) == FLAW_NONE;
}

static bool are_close(const Tensor *wanted, const Tensor *got) {
    enum { ROUNDINGS = 16 };
    if (wanted->sequence || got->sequence || wanted->dtype != got->dtype ||
        !tensor_same_shape(wanted, got))
        return false;
    if (tensor_identical(wanted, got))
        return true;
    double largest = 0, gap = 0;
    for (int64_t i = 0; i < wanted->count; i++) {
        if (same_element(wanted, i, got, i))
            continue;
        double a = tensor_float(wanted, i), b = tensor_float(got, i);
        if (!isfinite(a - b))
            return false;
        largest = fmax(largest, fabs(a));
        gap = fmax(gap, fabs(a - b));
    }
    return dtype_is_float(wanted->dtype) &&
           gap <= ROUNDINGS * unit_roundoff(wanted->dtype) * largest;
}

// Real arithmetic costs many times what a runtime's does. So large tensors get it only if that
// shows more than the last few bits to differ.
static bool agrees_at_large(MatchTrial *trial) {
    int count = trial->match->outs.count;
    if (trial->tracer.mode != SHADOW_REAL || !trial->replacement.items ||
        trial_largest_leaf(trial) <= MAX_SEARCH_ELEMENTS)
        return false;
    const Tensor **wanted = NEW_ARRAY(trial->builder->arena, const Tensor *, 2 * count);
    bool agrees = trial_evaluate(trial, wanted, wanted + count) == STATUS_OK;
    for (int i = 0; agrees && i < count; i++)
        agrees = are_close(wanted[i], wanted[count + i]);
    trial->compared_elements += agrees ? wanted[0]->count : 0;
    return agrees;
}

Status trial_compare(MatchTrial *trial, Finding *finding) {
    if (agrees_at_large(trial))
        return STATUS_OK;
    TRY(compare_carefully(trial, finding));
    if (trial->tracer.mode != SHADOW_REAL)
        return STATUS_OK;
    if (finding->flaw == FLAW_VALUE && any_leaf(trial, is_rounded_literal) &&
        is_within_literals(trial, finding))
        *finding = (Finding){0};
    if (finding->flaw != FLAW_NONE || !any_leaf(trial, has_collapsed))
        return STATUS_OK;
    // Any literal is a little off, so only a difference in the leading digit counts.
    Finding other;
    if (compare_sides(trial, READ_COLLAPSED, &other) == STATUS_OK && other.flaw == FLAW_VALUE &&
        isfinite(other.wanted) && fabs(other.wanted - other.got) > fabs(other.wanted) / 4)
        *finding = other;
    return STATUS_OK;
}

Status trial_real_result(MatchTrial *trial, int output, int64_t element, Shadow *result) {
    trial->tracer.careful = true;
    trial->tracer.focus = element;
    bind_sample(trial, READ_WRITTEN);
    return shadow_evaluate(&trial->tracer, trial->match->outs.items[output], result);
}

// ---- As a runtime computes

static Status evaluate_side(MatchTrial *trial, ValueList values, const Tensor **results) {
    for (int i = 0; i < values.count; i++) {
        Shadow shadow;
        TRY(shadow_evaluate(&trial->tracer, values.items[i], &shadow));
        results[i] = shadow.value;
    }
    return STATUS_OK;
}

Status trial_evaluate(MatchTrial *trial, const Tensor **wanted, const Tensor **got) {
    Tracer *tracer = &trial->tracer;
    ShadowMode mode = tracer->mode;
    tracer->mode = SHADOW_EXACT;
    tracer->careful = false;
    bind_sample(trial, READ_WRITTEN);
    Status status = evaluate_side(trial, trial->match->outs, wanted);
    tracer->replacing = tracer->watches_range = true;
    if (status == STATUS_OK)
        status = evaluate_side(trial, trial->replacement, got);
    tracer->watches_range = false;
    tracer->mode = mode;
    return status;
}

static bool same_items(const Tensor *a, const Tensor *b) {
    bool same = a->count == b->count;
    for (int64_t i = 0; same && i < a->count; i++) {
        same = tensor_same_shape(a->sequence[i], b->sequence[i]);
        for (int64_t e = 0; same && e < a->sequence[i]->count; e++)
            same = same_element(a->sequence[i], e, b->sequence[i], e);
    }
    return same;
}

bool finding_shows(const Rule *rule, const Finding *finding, const Tensor *wanted,
                   const Tensor *got) {
    if (wanted->dtype != got->dtype || !tensor_same_shape(wanted, got))
        return false;
    // An undefined step may well give the right number, as Exp(Log(0)) does.
    if (finding->flaw == FLAW_UNDEFINED)
        return !finding->on_infinities ||
               !same_element(wanted, finding->element, got, finding->element);
    if (wanted->sequence)
        return !got->sequence || !same_items(wanted, got);
    if (!rule->real || !dtype_is_float(wanted->dtype))
        return !same_element(wanted, finding->element, got, finding->element);
    double a = tensor_float(wanted, finding->element), b = tensor_float(got, finding->element);
    if (finding->flaw == FLAW_OVERFLOW)
        return isfinite(a) && is_far_off(a, b);
    if (finding->overruled)
        return isfinite(b);
    // Overflow is no difference here, and neither is one that rounding has turned round.
    return isfinite(a) == isfinite(finding->wanted) && isfinite(b) == isfinite(finding->got) &&
           (finding->wanted < finding->got ? a < b : a > b);
}
