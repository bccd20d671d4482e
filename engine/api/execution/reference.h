// The inputs of a comparison, and what the first model makes of them.
#pragma once

#include "api/execution/feeds.h"
#include "api/task.h"
#include "eval/eval.h"

typedef struct Trial {
    FeedVec feeds;
    const Tensor **outputs;
} Trial;

// What one model gives, which others are held against. The model must stay open.
typedef struct Reference {
    Model *model;
    VEC(Trial) trials;
    const double *tolerances; // By value id: see tolerances_by_value.
    double *coverage;         // By output, the best of any trial: see coverage.c.
    bool strict;              // No difference is put down to rounding: see comparison.c.
} Reference;

// Runs the model on --inputs, or else on each set of random inputs that suits it. `other`, which
// may be NULL, is a model that the inputs should suit too.
RewriteStatus reference_make(Task *task, const char *path, Model *model, const Model *other,
                             Reference *reference);
// To be asked before agreement is reported. It refuses if an output gave no numbers to compare.
RewriteStatus reference_check_coverage(Task *task, const char *path, const Reference *reference);

// Replaces the random caches of a decoder, among the feeds that feeds_draw gave, by real ones.
void feeds_fill_caches(const Task *task, Model *model, const Graph *other, int trial,
                       FeedVec feeds);

// Runs a model on the evaluator, with everything in `arena`.
Status evaluate_on_feeds(Arena *arena, Model *model, const FeedVec *feeds,
                         const EvalOptions *options, const Tensor ***outputs, Error *error);
