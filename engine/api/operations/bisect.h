// Finding the first firing after which a model's outputs change.
#pragma once

#include "api/execution/comparison.h"
#include "api/pipeline.h"

typedef struct Bisection {
    Task *task;
    Pipeline pipeline;           // Its journal is that of the whole run.
    Model *original, *rewritten; // The caller closes them, whatever the status.
    Reference reference;
    int64_t good, bad;     // The outputs are right after the one step, and wrong after the other.
    Comparison comparison; // After `bad`.
    bool widened;          // As in a Comparison, after `good`.
    const char *failure;   // Why the model cannot be run after `bad`, if it cannot.
} Bisection;

// A firing that is to blame is in `bisection`, and gets no message.
RewriteStatus bisect_model(Task *task, RewriteSource source, Bisection *bisection);
