// What a proof needs to know of the local functions that the loader has inlined.
#pragma once

#include "onnx/proto/origin.h"

// Fails if a runtime may take a call for something other than the body that was inlined for it.
Status function_check_meanings(Arena *arena, const ModelOrigin *origin, Error *error);
