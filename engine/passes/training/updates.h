// Making one step of training of a model that gets gradients. Everything that a step changes
// becomes an input whose default is its first value, and gets an output with its next value.
#pragma once

#include "base/source.h"
#include "passes/training/optimizer.h"

#define UPDATED_PREFIX "Updated___"
#define LOSS_PREFIX "Loss___"
#define LOSS_SCALE_NAME LOSS_PREFIX "scale"
#define LOSS_FITS_NAME LOSS_PREFIX "fits" // An output that is false if the step was skipped.

// The bounds of the loss scale, to which AdaptLossScale keeps it too.
#define LEAST_LOSS_SCALE (1.0 / 1024)
#define GREATEST_LOSS_SCALE 32768.0

typedef struct Updates {
    Optimizer optimizer;
    double first_scale; // Of the loss; 0 for the default.
    bool keeps_gradients, for_file;
    Diagnostics *diagnostics; // May be NULL.
    const char *place;

    // Set by updates_prepare.
    Value *loss_scale; // NULL unless the loss is to be scaled.
    int own_outputs;
    ValueVec statistics; // Their next values are the outputs after the model's own.
} Updates;

// Before the gradients are added, which may fold and merge constants.
void updates_prepare(Model *model, Updates *updates);
// The gradients of `weights` are the model's last outputs.
Status updates_add(Model *model, const Updates *updates, ValueVec weights, Error *error);
