// A ModelProto in ONNX's text syntax, and a model as a Graphviz drawing.
#pragma once

#include "ir/graph.h"
#include "onnx/proto/schema.h"

// Fails for what the syntax cannot say and the model's meaning depends on, such as a sparse tensor.
// The doc strings and metadata of graphs, nodes and values are left out.
Status text_print_model(Bytes model, Text *text, Error *error);
void text_print_dot(const Model *model, Text *text);
