// Under --runtime, a model moves to the opset that suits the runtime best.
#pragma once

#include "onnx/onnx.h"
#include "passes/runtime.h"

// `*model` was loaded from `path` with these options. It may be closed, and replaced by the same
// model in another opset.
void opset_choose(RuntimeSpec *runtime, const char *path, LoadOptions options, Model **model);
int opset_count_unaccepted(RuntimeSpec *runtime, Model *model);
// A later opset in which lowering has more ways, or 0.
int opset_next_to_try(const RuntimeSpec *runtime, const OpTable *ops, int opset);
