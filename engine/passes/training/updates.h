// Adding the updates of the weights to a model that has their gradients.
#pragma once

#include "ops/build.h"

#define UPDATED_PREFIX "Updated___"

// The gradients of `weights` are the model's last outputs.
Status updates_add(Model *model, ValueVec weights, double rate, Error *error);
