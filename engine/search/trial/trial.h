// A trial: both sides of one match, evaluated on one sample of data after another. The match may be
// in a graph that the search has built, or in a user's model.
#pragma once

#include "search/generate/sketch.h"
#include "search/shadow/shadow.h"
#include "search/trial/finding.h"

typedef struct MatchTrial {
    // What its maker sets.
    const Plan *plan;
    Builder *builder; // Everything stays in its arena.
    const Match *match;
    ValueList replacement; // None if the driver refuses it.
    const SketchLeaf *leaves;
    Value *const *values; // For each leaf.
    int leaf_count;
    Random *random;
    bool approved; // The driver's protections have had their say.

    Tracer tracer;     // Its `work` is that of the whole trial.
    NumberVec numbers; // In the graph's constants and parameters.
    NumberVec codes;   // Its integer parameters that may stand for an index, as ignore_index does.
    const Tensor **data; // The current sample, for each leaf.
    bool plain;          // It has only small numbers, with many ties.
    int64_t compared_elements;
} MatchTrial;

// samples.c
// The first sample is the leaves' own data.
void trial_start(MatchTrial *trial);
// Whether another sample would differ.
bool trial_varies(const MatchTrial *trial);
void trial_draw(MatchTrial *trial);
// Draws what a model may well be given. The trial must have been evaluated before.
void trial_draw_ordinary(MatchTrial *trial);
int64_t trial_largest_leaf(const MatchTrial *trial);
bool trial_has_gradient(const MatchTrial *trial);

// compare.c
// Compares both sides on the current sample, bit for bit or as real numbers, as the rule claims.
// STATUS_OK if the pattern's side could be evaluated.
Status trial_compare(MatchTrial *trial, Finding *finding);
// Evaluates one of the pattern's results in real arithmetic, for the sake of one element.
Status trial_real_result(MatchTrial *trial, int output, int64_t element, Shadow *result);
// Evaluates both sides as a runtime does, into a tensor for each of the match's results.
Status trial_evaluate(MatchTrial *trial, const Tensor **wanted, const Tensor **got);
// Whether results that were evaluated so show a flaw in an element.
bool finding_shows(const Rule *rule, const Finding *finding, const Tensor *wanted,
                   const Tensor *got);
// Whether two elements have the same bits, with all NaNs as one value.
bool same_element(const Tensor *a, int64_t i, const Tensor *b, int64_t j);

// overflow.c
// Whether the replacement spoils a number on the current sample. If that holds a mask, which no
// proof covers, the values are compared too. STATUS_OK if both sides could be evaluated.
Status trial_judge_ordinary(MatchTrial *trial, Finding *finding);
// Whether a result is too far off for ordinary rounding to explain.
bool is_far_off(double wanted, double got);
// What a rule makes of a model's own numbers is judged by the driver, at each firing, so that no
// rule needs a guard for it. Whether the driver would refuse this match for that.
bool trial_leaves_to_driver(const MatchTrial *trial);

// precision.c
// Whether the replacement loses the digits of a result, given what trial_evaluate has made of the
// current sample. It may overwrite those results. A finding may come with another sample.
void trial_judge_precision(MatchTrial *trial, const Tensor **wanted, const Tensor **got,
                           Finding *finding);
