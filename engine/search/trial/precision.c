// Whether a `real` rule destroys the digits of a result without overflowing, as 1e8 - (x + 1e8)
// does, or a comparison of two Sigmoids that have both saturated.
//
// Any regrouping can be far off where the data cancels or nearly ties. So the pattern is evaluated
// in real arithmetic on blurred inputs, each of which is a ball a few roundings wide. A result is
// lost only if the pattern's floats give the true one, and the replacement's are far from all that
// the blurred inputs could give. Even then, the replacement must have a cause of its own: a large
// number that the rule names, or a decision on floats that it has computed.
#include "search/trial/trial.h"

#include <math.h>

#include "ir/order.h"

enum { LARGE_NUMBER = 64, BLUR_ROUNDINGS = 16 };
#define LEAST_BLUR 0x1p-6

static bool is_large(double number) {
    return isfinite(number) && fabs(number) >= LARGE_NUMBER;
}

static bool is_large_literal(const SketchLeaf *leaf) {
    return leaf_is_literal(leaf) && dtype_is_float(leaf->data->dtype) && leaf->data->count > 0 &&
           is_large(tensor_float(leaf->data, 0));
}

// -1 if the value is no leaf.
static int leaf_of(const MatchTrial *trial, const Value *value) {
    int leaf = trial->leaf_count - 1;
    while (leaf >= 0 && trial->values[leaf] != value)
        leaf--;
    return leaf;
}

static bool is_large_number(const MatchTrial *trial, const Value *value) {
    for (int64_t i = 0; value->written && i < value->constant->count; i++)
        if (is_large(value->written[i]))
            return true;
    int leaf = leaf_of(trial, value);
    return leaf >= 0 && is_large_literal(&trial->leaves[leaf]);
}

static bool has_own_cause(const MatchTrial *trial) {
    NodeVec drafts = {0};
    draft_collect_nodes(trial->replacement, trial->builder->arena, &drafts);
    for (int n = 0; n < drafts.count; n++) {
        const Node *node = drafts.items[n];
        bool decides = !dtype_is_float(node->outputs[node->output_count - 1]->type.dtype);
        for (int i = 0; i < node->operand_count && !(node->op->flags & OP_READS_SHAPE); i++) {
            const Value *operand = node->inputs[i];
            bool is_computed = operand->producer && value_is_draft(operand);
            if (dtype_is_float(operand->type.dtype) &&
                ((decides && is_computed) || is_large_number(trial, operand)))
                return true;
        }
    }
    return false;
}

// A mask absorbs whatever is added to it, which is the data's doing.
static bool has_mask(const MatchTrial *trial) {
    for (int i = 0; i < trial->leaf_count; i++) {
        const Tensor *data = trial->data[i];
        if (leaf_is_literal(&trial->leaves[i]) || data->sequence || !dtype_is_float(data->dtype))
            continue;
        for (int64_t e = 0; e < data->count; e++)
            if (!(fabs(tensor_float(data, e)) < dtype_largest(data->dtype)))
                return true;
    }
    return false;
}

// A small literal stays sharp, since it may be an exponent.
static void bind_blurred(MatchTrial *trial) {
    tracer_reset(&trial->tracer);
    trial->tracer.careful = false;
    for (int i = 0; i < trial->leaf_count; i++) {
        const Tensor *data = trial->data[i];
        Shadow shadow = shadow_of_tensor(&trial->tracer, data);
        bool literal = leaf_is_literal(&trial->leaves[i]);
        if (literal ? is_large_literal(&trial->leaves[i])
                    : dtype_is_float(data->dtype) && !data->sequence) {
            double *radius = NEW_ARRAY(trial->builder->arena, double, data->count + 1);
            for (int64_t e = 0; e < data->count; e++)
                radius[e] = fmax(LEAST_BLUR, fabs(tensor_float(data, e)) * BLUR_ROUNDINGS *
                                                 unit_roundoff(data->dtype));
            shadow.radius = radius;
        }
        shadow.sources = shadow.held = literal ? 0 : leaf_set_of(i);
        tracer_bind(&trial->tracer, trial->values[i], shadow);
    }
}

static bool differs_grossly(const Tensor *wanted, const Tensor *got, int64_t i) {
    if (!dtype_is_float(wanted->dtype))
        return !same_element(wanted, i, got, i);
    double a = tensor_float(wanted, i), b = tensor_float(got, i);
    return isfinite(a) && isfinite(b) && is_far_off(a, b);
}

static bool is_lost(Shadow truth, const Tensor *wanted, const Tensor *got, int64_t i) {
    if (!differs_grossly(wanted, got, i) || shadow_uncertainty(truth, i) != UNCERTAINTY_NONE)
        return false;
    if (!dtype_is_float(wanted->dtype))
        return same_element(truth.value, i, wanted, i);
    double mid = tensor_float(truth.value, i), radius = shadow_radius(truth, i);
    double result = tensor_float(got, i), nearest = fmin(fmax(result, mid - radius), mid + radius);
    return isfinite(mid) && fabs(tensor_float(wanted, i) - mid) <= fabs(mid) / 16 + 0x1p-8 &&
           is_far_off(nearest, result);
}

// -1 if there is none.
static int64_t lost_element(MatchTrial *trial, int output, const Tensor *wanted,
                            const Tensor *got) {
    if (wanted->sequence || got->sequence || wanted->dtype != got->dtype ||
        !tensor_same_shape(wanted, got))
        return -1;
    int64_t i = 0;
    while (i < wanted->count && !differs_grossly(wanted, got, i))
        i++;
    if (i == wanted->count || has_mask(trial))
        return -1;
    Shadow truth;
    bind_blurred(trial);
    if (shadow_evaluate(&trial->tracer, trial->match->outs.items[output], &truth) != STATUS_OK ||
        !tensor_same_shape(truth.value, wanted))
        return -1;
    while (i < wanted->count && !is_lost(truth, wanted, got, i))
        i++;
    return i < wanted->count ? i : -1;
}

static bool find_loss(MatchTrial *trial, const Tensor **wanted, const Tensor **got,
                      Finding *finding) {
    for (int output = 0; output < trial->match->outs.count; output++) {
        int64_t element = lost_element(trial, output, wanted[output], got[output]);
        if (element < 0 || trial_leaves_to_driver(trial))
            continue;
        *finding = (Finding){.flaw = FLAW_OVERFLOW,
                             .output = output,
                             .element = element,
                             .imprecise = true,
                             .beyond_proof = true};
        return true;
    }
    return false;
}

// A pattern that takes a large literal off an input expects that input to lie near it. Returns the
// sample with such inputs moved there, or NULL if there are none.
static const Tensor **near_offsets(MatchTrial *trial) {
    Arena *arena = trial->builder->arena;
    const Tensor **data = NULL;
    for (int n = 0; n < trial->match->node_count; n++) {
        const Node *node = trial->match->nodes[n];
        for (int i = 0; i < 2 && (node->op->id == OP_ADD || node->op->id == OP_SUB); i++) {
            int term = leaf_of(trial, node->inputs[i]), input = leaf_of(trial, node->inputs[!i]);
            if (term < 0 || input < 0 || !is_large_literal(&trial->leaves[term]) ||
                trial->leaves[input].constant || trial->leaves[input].fixed)
                continue;
            Tensor *moved = tensor_copy(arena, trial->data[input]);
            double offset = tensor_float(trial->data[term], 0) * (node->op->id == OP_SUB ? 1 : -1);
            for (int64_t e = 0; moved && e < moved->count; e++)
                tensor_set_float(moved, e, tensor_float(moved, e) + offset);
            data = data ? data : COPY_ARRAY(arena, const Tensor *, trial->data, trial->leaf_count);
            data[input] = moved ? moved : data[input];
        }
    }
    return data;
}

void trial_judge_precision(MatchTrial *trial, const Tensor **wanted, const Tensor **got,
                           Finding *finding) {
    if (!has_own_cause(trial) || find_loss(trial, wanted, got, finding))
        return;
    const Tensor **sample = trial->data, **moved = near_offsets(trial);
    if (!moved)
        return;
    trial->data = moved;
    if (trial_evaluate(trial, wanted, got) != STATUS_OK || !find_loss(trial, wanted, got, finding))
        trial->data = sample;
}
