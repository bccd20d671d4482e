// Keeps rules from writing nodes that a runtime cannot run, or runs badly.
#pragma once

#include "base/source.h"
#include "matching/matcher.h"
#include "passes/runtime.h"

typedef struct KernelGuard {
    RuntimeSpec *runtime;
    const Model *model;
    int opset; // By which nodes are judged; 0 until the first is.
} KernelGuard;

// Each of these names the node and what it lacks in the builder's error.
// The veto of a target: it must accept each new node, unless it refused a matched one of that op.
bool kernels_accept_firing(KernelGuard *guard, Builder *builder, const Match *match,
                           ValueList replacement);
// The protection: a new node has no flaw that the matched ones had not.
bool kernels_allow_firing(KernelGuard *guard, Builder *builder, const Match *match,
                          ValueList replacement);
// Warns of each op whose kernel the model loses by leaving its file's opset.
void kernels_warn_of_opset(RuntimeSpec *runtime, const Model *model, const char *path,
                           Diagnostics *diagnostics);
