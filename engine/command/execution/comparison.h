// Running models on the evaluator, on the same inputs, to see whether they compute the same.
#pragma once

#include "command/execution/feeds.h"
#include "command/session.h"
#include "eval/eval.h"

typedef struct Trial {
    FeedVec feeds;
    const Tensor **outputs;
} Trial;

// What one model gives, which others are held against. The model must stay open.
typedef struct Reference {
    Model *model;
    Trial trials[FEED_TRIALS];
    int trial_count;
} Reference;

// Runs the model on --inputs, or else on each set of random inputs that suits it. `other`, which
// may be NULL, is a model that the inputs should suit too.
Exit reference_make(Session *session, const char *path, Model *model, const Model *other,
                    Reference *reference);

typedef struct Difference {
    const char *tensor, *how;
} Difference;

// All of it lives in the session's arena.
typedef struct Comparison {
    VEC(Difference) outputs; // Those that differ, in the first trial in which any does.
    int trial;
    // Set by comparison_locate: of the tensors that both models name, the first that differs.
    Difference first;
    const char *node, *op; // What computes it in the second model; NULL for an input or a constant.
} Comparison;

// Fails if the model cannot be run on the reference's inputs.
Status comparison_run(Session *session, const Reference *reference, Model *model,
                      Comparison *comparison, Error *error);
// For models that differ: runs both again, to find where the difference begins.
void comparison_locate(Session *session, const Reference *reference, Model *model,
                       Comparison *comparison);
// One line for each thing that is known to differ.
void comparison_add_text(Text *text, const Comparison *comparison);
// The members "outputs" and "first", without braces.
void comparison_add_json(Text *text, const Comparison *comparison);

// Runs a model on the evaluator, with everything in `arena`. `observer` may be NULL.
Status comparison_evaluate(Arena *arena, Model *model, const FeedVec *feeds,
                           const EvalObserver *observer, const Tensor ***outputs, Error *error);
