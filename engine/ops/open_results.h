// Where ONNX leaves a node's result open, or onnxruntime departs from the specification. `rewrite`
// has an answer of its own there, but must not write that answer into a model.
#pragma once

#include "ops/normalize.h"

// The row that declares an op's open results; NULL if it has none.
const OpenCases *open_cases_of(const Op *op);

// These two find nothing unless the builder `avoids_open_results`.
// The axes of the results on whose sizes or contents runtimes may disagree, whatever the operands
// hold. The node's parameters need not be normalised.
AxisSet open_axes(Builder *builder, const Node *node);
// STATUS_UNDECIDED if another runtime may give other `results` for these `inputs`.
Status check_not_open(Builder *builder, const Node *node, const Tensor *const *inputs,
                      const Tensor *const *results);
