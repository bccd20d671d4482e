// Running two models on the same inputs, to find where they differ.
#pragma once

#include "api/execution/comparison.h"

typedef struct Diff {
    int trials;
    Comparison comparison;
} Diff;

// A difference is in `diff`, and gets no message.
RewriteStatus diff_models(Task *task, const RewriteSource sources[2], Diff *diff);
void diff_add_json(Text *text, const Diff *diff);
