// Models from ONNX text and back, for tests.
#pragma once

#include "onnx/onnx.h"

// Text that does not start with '<' gets a header for opset 18 and ai.graphcore. Fails the test if
// the model does not load. `options` may be NULL. Release the model with onnx_close.
Model *model_from_text(const OpTable *ops, const char *text, const LoadOptions *options);
// What loading the text reports. Fails the test if it loads.
const char *model_text_error(Arena *arena, const OpTable *ops, const char *text,
                             const LoadOptions *options);
// Fails the test if the model cannot be printed.
const char *model_to_text(Arena *arena, const Model *model);
