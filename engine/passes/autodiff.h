// Adding a backward graph to a model.
#pragma once

#include "language/rule.h"
#include "ops/build.h"
#include "passes/journal.h"

// New outputs are named after their weights, behind this.
#define GRADIENT_PREFIX "Gradient___"

typedef struct Training {
    const char *loss; // Any float tensor of the main graph; the sum of its elements is meant.
    // Inputs, and initializers that were loaded as weights. With none, see trainable.h.
    const char *const *weights;
    int weight_count;
    Value *loss_scale; // A float32 scalar of the graph that multiplies the loss; may be NULL.
    // The shipped ones among these that take sequences apart run first, as those have no gradient.
    RuleVec rules;
    bool for_file;    // The result is to be written, in the model's opset.
    Journal *journal; // Gets the firings that come before the backward graph.
    // Slices the batch of the forward graph; may be NULL. The loss is its last output meanwhile.
    Status (*slice)(void *context, Model *model, ValueVec weights, Error *error);
    void *context;
} Training;

// Adds an output for each weight's gradient. A gradient op is used wherever an `op` item declares
// one, and rules expand those later. Constants are folded first, so that shapes are known. After a
// failure the model is only fit to be closed. `weights`, which may be NULL, gets the tensors whose
// gradients are now the last outputs.
Status autodiff_model(Model *model, const Training *training, ValueVec *weights, Error *error);
