// Running models on the evaluator, on the same inputs, to see whether they compute the same.
#pragma once

#include "api/execution/reference.h"
#include "base/json.h"

typedef struct Difference {
    const char *tensor, *how;
} Difference;

// All of it lives in the task's arena.
typedef struct Comparison {
    VEC(Difference) outputs; // Those that differ, in the first trial in which any does.
    int trial;
    bool widened;          // Some output agreed only in float64.
    DTypeSet differs_wide; // If some output differs there too, the types that were widened.
    bool endless;          // The run failed because a loop did not end.
    // Set by comparison_locate: of the tensors that both models name, the first that differs.
    Difference first;
    const char *node, *op; // What computes it in the second model; NULL for an input or a constant.
} Comparison;

// Fails if the model cannot be run on the reference's inputs.
Status comparison_run(Task *task, const Reference *reference, Model *model, Comparison *comparison,
                      Error *error);
// For models that differ: runs both again, to find where the difference begins.
void comparison_locate(Task *task, const Reference *reference, Model *model,
                       Comparison *comparison);
// Follows a statement that outputs agree, if that took a second evaluation.
#define WIDENED_TEXT "in float64 (in their own types, rounding exceeds the tolerance)"
// One line for each thing that is known to differ.
void comparison_add_text(Text *text, const Comparison *comparison);
// The members "outputs" and "first".
void comparison_add_json(Json *json, const Comparison *comparison);
// Reports an error whose detail is that text, and returns REWRITE_DIFFERS.
RewriteStatus comparison_report(Task *task, const Comparison *comparison, const char *place,
                                const char *message);
