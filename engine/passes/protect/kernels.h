// Keeps rules from writing nodes that onnxruntime's CPU provider cannot run, or runs badly.
#pragma once

#include "base/source.h"
#include "matching/matcher.h"

// What the provider can run in one opset, looked up once for each op.
typedef struct KernelMap KernelMap;

KernelMap *kernel_map_new(Arena *arena, const Model *model);
// A refusal names the node and what it lacks in the builder's error.
bool kernels_allow_firing(KernelMap *map, Builder *builder, const Match *match,
                          ValueList replacement);
// Warns of each op whose kernel the model loses by leaving its file's opset.
void kernels_warn_of_opset(const Model *model, const char *path, Diagnostics *diagnostics);
