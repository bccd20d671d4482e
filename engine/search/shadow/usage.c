// What each side of a rule does with the leaves of a match.
//
// In real arithmetic no step rounds, so a rule could move a float32 product into float16 unseen. A
// step of the replacement therefore rounds as it really does if it is narrower than the pattern.
// That is so if its type cannot hold the pattern's widest, unless the pattern too rounds to that
// type something that it computes from the same leaves.
//
// The pattern also shows which leaves may be masks, and which it expects to hold NaN or infinities.
#include "search/shadow/internal.h"

#include <math.h>

// Stands for the result of a narrowing Cast, which is a new start for what is computed from it.
static const LeafSet NARROWED = (LeafSet)1 << 63;

// Its results are elements of its operands, but for their signs.
static bool passes_elements_on(const Node *node) {
    int code = node->op->id;
    return (node->op->flags & (OP_VIEW | OP_GATHERS)) || code == OP_WHERE || code == OP_NEG ||
           code == OP_ABS;
}

static bool converts(const Node *node) {
    return node->op->id == OP_CAST || node->op->id == OP_CHANGE_PRECISION;
}

static bool picks_extreme(const Node *node) {
    int code = node->op->combine ? node->op->combine : node->op->id;
    return code == OP_MAX || code == OP_MIN || code == OP_MAX_POOL || code == OP_TOP_K ||
           code == OP_ARG_MAX;
}

static bool widens(const Node *node) {
    DType from = node->inputs[0]->type.dtype;
    return dtype_is_float(from) && holds_every_value(node->outputs[0]->type.dtype, from);
}

// A Cast is left out, since it rounds on both sides anyway.
static bool may_round(const Node *node) {
    switch (node->op->id) {
    case OP_CAST:
    case OP_SIGN:
    case OP_FLOOR:
    case OP_CEIL:
    case OP_ROUND:
        return false;
    case OP_CHANGE_PRECISION:
        return !widens(node);
    case OP_SCATTER_ELEMENTS:
    case OP_SCATTER_ND:
        return string_equal(node->params[SCATTER_REDUCTION].string, "add") ||
               string_equal(node->params[SCATTER_REDUCTION].string, "mul");
    default:
        return dtype_is_float(node->outputs[0]->type.dtype) && !passes_elements_on(node) &&
               !picks_extreme(node) && !(node->op->flags & (OP_RANDOM | OP_ON_SEQUENCES));
    }
}

static bool takes_masks(const Node *node) {
    int code = node->op->id;
    return passes_elements_on(node) || converts(node) || picks_extreme(node) ||
           (node->op->flags & (OP_COMPARES | OP_READS_SHAPE)) || code == OP_ADD || code == OP_SUB ||
           code == OP_EXP || code == OP_SIGMOID || code == OP_IS_NAN;
}

static bool is_as_wide(DTypeSet working, DType dtype) {
    bool among = false;
    for (DType other = 0; (int)other < DTYPE_LIMIT; other++) {
        if (dtype_in(other, working) && other != dtype && holds_every_value(other, dtype))
            return false;
        among |= dtype_in(other, working) && holds_every_value(dtype, other);
    }
    return among || dtype == DTYPE_FLOAT64;
}

static bool is_covered(const Usage *usage, DType dtype, LeafSet sources) {
    for (int i = 0; i < usage->roundings.count; i++)
        if (holds_every_value(dtype, usage->roundings.items[i].dtype) &&
            !(sources & ~usage->roundings.items[i].sources))
            return true;
    return usage->working == 1U << dtype || is_as_wide(usage->working, dtype);
}

bool is_narrower(const Tracer *tracer, DType dtype, LeafSet sources) {
    return tracer->replacing && tracer->mode == SHADOW_REAL && dtype_is_float(dtype) &&
           !is_covered(&tracer->usage, dtype, sources);
}

static void round_shadow(Tracer *tracer, DType dtype, Shadow *shadow) {
    tracer->usage.has_narrower_step = true;
    Tensor *rounded = tensor_like(tracer, shadow->value, DTYPE_FLOAT64);
    uint8_t *uncertainty = NEW_ARRAY(tracer->builder->arena, uint8_t, rounded->count + 1);
    double *radius = NEW_ARRAY(tracer->builder->arena, double, rounded->count + 1);
    for (int64_t i = 0; i < rounded->count; i++) {
        double mid = tensor_float(shadow->value, i), margin = 2 * shadow_radius(*shadow, i);
        double value = dtype_round(dtype, mid);
        tensor_set_float(rounded, i, value);
        tracer->narrowed |= value != mid;
        uncertainty[i] = (uint8_t)shadow_uncertainty(*shadow, i);
        if (uncertainty[i] == UNCERTAINTY_NONE && isfinite(mid))
            radius[i] = dtype_round(dtype, mid + margin) - dtype_round(dtype, mid - margin);
        // Overflow is judged apart, on ordinary inputs.
        if (!isfinite(radius[i])) {
            radius[i] = 0;
            uncertainty[i] = UNCERTAINTY_VALUE;
        }
    }
    shadow->value = rounded;
    shadow->radius = radius;
    shadow->uncertainty = uncertainty;
}

bool has_infinity(const Tensor *tensor) {
    for (int64_t i = 0; dtype_is_float(tensor->dtype) && !tensor->sequence && i < tensor->count;
         i++)
        if (isinf(tensor_float(tensor, i)))
            return true;
    return false;
}

static bool overflows(const ShadowCall *call) {
    if (!has_infinity(call->results->value))
        return false;
    for (int i = 0; i < call->node->operand_count; i++)
        if (has_infinity(call->operands[i].value))
            return false;
    return true;
}

static void note_reads(const ShadowCall *call, LeafSet held) {
    const Node *node = call->node;
    Usage *usage = &call->tracer->usage;
    usage->read |= held;
    usage->weighed |= takes_masks(node) ? 0 : held;
    bool equates = node->op->id == OP_EQUAL;
    if (node->op->id == OP_IS_NAN || (equates && node->inputs[0] == node->inputs[1]))
        usage->tested_for_nan |= held;
    for (int i = 0; equates && i < node->operand_count; i++)
        if (!call->operands[i].sources && has_infinity(call->operands[i].value))
            usage->tested_for_infinity |= held;
}

void follow_usage(const ShadowCall *call) {
    const Node *node = call->node;
    Tracer *tracer = call->tracer;
    DType dtype = node->outputs[0]->type.dtype;
    LeafSet sources = 0, held = 0, origins = 0;
    for (int i = 0; i < node->operand_count && !(node->op->flags & OP_READS_SHAPE); i++) {
        sources |= call->operands[i].sources;
        held |= call->operands[i].held;
        origins |= call->operands[i].origins;
    }
    if (node->op->id == OP_CAST && dtype_is_float(node->inputs[0]->type.dtype) && !widens(node))
        sources = NARROWED;
    for (int i = 0; i < node->output_count; i++) {
        call->results[i].sources = sources;
        call->results[i].origins = origins;
        call->results[i].held = passes_elements_on(node) || converts(node) ? held : 0;
    }
    if (!tracer->replacing)
        note_reads(call, held);
    if (tracer->watches_range)
        tracer->overflowed = tracer->overflowed || overflows(call);
    if (tracer->mode != SHADOW_REAL || !may_round(node) ||
        is_covered(&tracer->usage, dtype, sources))
        return;
    if (tracer->replacing)
        round_shadow(tracer, dtype, call->results);
    else
        PUSH(tracer->builder->arena, tracer->usage.roundings, (NarrowStep){dtype, sources});
}
