// Under --runtime, a model moves to the opset that suits the runtime best.
#pragma once

#include "onnx/onnx.h"
#include "passes/runtime.h"

// `*model` was loaded from `path` with these options. It may be closed, and replaced by the same
// model in another opset.
void opset_choose(RuntimeSpec *runtime, const char *path, LoadOptions options, Model **model);
