// Running two models on the same inputs, to find where they differ; or proving them equal.
#pragma once

#include "api/execution/proof.h"

typedef struct Diff {
    int trials;
    Comparison comparison;
    ModelProof proof; // Its verdict is NULL without --prove.
} Diff;

// A finding is in `diff`, and gets no message.
RewriteStatus diff_models(Task *task, const RewriteSource sources[2], Diff *diff);
void diff_add_json(Text *text, const Diff *diff);
