// Whether a `real` rule spoils a number in the floats that it really runs in. Both sides are
// evaluated as a runtime would. A result is spoiled if it was a number, and becomes NaN or
// infinite, or is far off after a step has overflowed, as x / Sqrt(x * x) is.
//
// Any change of rounding moves the point where overflow begins. So a spoiled result counts only if
// the pattern's own is sound, and if it is still spoiled when the large inputs are a little
// smaller.
#include "search/trial/trial.h"

#include <math.h>

#include "passes/protect/constants.h"

bool is_far_off(double wanted, double got) {
    return !isfinite(got) || fabs(wanted - got) > fmax(fabs(wanted), fabs(got)) / 4 + 0x1p-6;
}

typedef struct Results {
    const Tensor **wanted, **got;
    bool overflowed;
} Results;

static Status evaluate(MatchTrial *trial, Results *results) {
    int count = trial->match->outs.count;
    results->wanted = NEW_ARRAY(trial->builder->arena, const Tensor *, 2 * count);
    results->got = results->wanted + count;
    TRY(trial_evaluate(trial, results->wanted, results->got));
    results->overflowed = trial->tracer.overflowed;
    return STATUS_OK;
}

static bool is_spoiled(const Results *results, int output, int64_t element) {
    double wanted = tensor_float(results->wanted[output], element),
           got = tensor_float(results->got[output], element);
    return isfinite(wanted) && (!isfinite(got) || (results->overflowed && is_far_off(wanted, got)));
}

static bool find_spoiled(const Results *results, int output_count, Finding *finding) {
    for (int output = 0; output < output_count; output++) {
        const Tensor *wanted = results->wanted[output], *got = results->got[output];
        if (wanted->sequence || got->sequence || !tensor_same_shape(wanted, got) ||
            tensor_identical(wanted, got))
            continue;
        for (int64_t i = 0; i < wanted->count; i++) {
            if (is_spoiled(results, output, i)) {
                *finding = (Finding){
                    .flaw = FLAW_OVERFLOW, .output = output, .element = i, .beyond_proof = true};
                return true;
            }
        }
    }
    return false;
}

// It may be a number only because it has overflowed or cancelled itself. Where it has no real
// value, it is a number on purpose, as Max(Log(x), 0) is at 0. But a function that has no value has
// no gradient.
static bool pattern_is_sound(MatchTrial *trial, const Results *results, const Finding *finding) {
    Shadow real;
    if (trial_real_result(trial, finding->output, finding->element, &real) != STATUS_OK ||
        trial->tracer.off_domain)
        return false;
    if (shadow_uncertainty(real, finding->element) != UNCERTAINTY_NONE)
        return !isfinite(tensor_float(results->got[finding->output], finding->element));
    double wanted = tensor_float(results->wanted[finding->output], finding->element);
    double mid = tensor_float(real.value, finding->element);
    double radius = shadow_radius(real, finding->element);
    return !is_far_off(wanted, mid - radius) && !is_far_off(wanted, mid + radius);
}

static const Tensor *eased(Arena *arena, const Tensor *tensor) {
    enum { LARGE = 8 };
    Tensor *copy =
        dtype_is_float(tensor->dtype) && !tensor->sequence ? tensor_copy(arena, tensor) : NULL;
    for (int64_t i = 0; copy && i < copy->count; i++)
        if (fabs(tensor_float(copy, i)) > LARGE)
            tensor_set_float(copy, i, tensor_float(copy, i) * (1 - 0x1p-5));
    return copy ? copy : tensor;
}

static bool persists(MatchTrial *trial, const Finding *finding) {
    Arena *arena = trial->builder->arena;
    const Tensor **data = trial->data;
    trial->data = NEW_ARRAY(arena, const Tensor *, trial->leaf_count + 1);
    for (int i = 0; i < trial->leaf_count; i++)
        trial->data[i] =
            trial->leaves[i].fixed || trial->leaves[i].read ? data[i] : eased(arena, data[i]);
    Results results;
    bool spoiled =
        evaluate(trial, &results) == STATUS_OK &&
        tensor_same_shape(results.wanted[finding->output], results.got[finding->output]) &&
        finding->element < results.got[finding->output]->count &&
        is_spoiled(&results, finding->output, finding->element);
    trial->data = data;
    return spoiled;
}

bool trial_leaves_to_driver(const MatchTrial *trial) {
    return trial->numbers.count > 0 && !trial->approved &&
           !case_must_fire(trial->plan->rule, trial->plan->rule_case) &&
           !constants_allow_firing(trial->builder, trial->match, trial->replacement);
}

static Status judge_floats(MatchTrial *trial, Finding *finding) {
    Results results;
    Finding found;
    TRY(evaluate(trial, &results));
    const Tensor *first = results.wanted[0];
    for (int64_t i = 0; i < first->count && trial->compared_elements == 0; i++)
        trial->compared_elements += first->sequence || isfinite(tensor_float(first, i));
    if (find_spoiled(&results, trial->match->outs.count, &found) &&
        !trial_leaves_to_driver(trial) && pattern_is_sound(trial, &results, &found) &&
        persists(trial, &found))
        *finding = found;
    else
        trial_judge_precision(trial, results.wanted, results.got, finding);
    return STATUS_OK;
}

Status trial_judge_ordinary(MatchTrial *trial, Finding *finding) {
    TRY(judge_floats(trial, finding));
    for (int i = 0; i < trial->leaf_count && finding->flaw == FLAW_NONE; i++)
        if (has_infinity(trial->data[i]))
            return trial_compare(trial, finding);
    return STATUS_OK;
}
