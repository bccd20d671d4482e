// How much of a model's result on one set of inputs can show a difference.
#pragma once

#include "eval/eval.h"

#define FULL_COVERAGE 1.0
#define LEAST_COVERAGE 0.5 // An output that stays below this has not been compared.
#define NO_ELEMENTS (-1.0) // The coverage of an empty tensor, which is neither good nor poor.

// Follows one evaluation of the model.
EvalObserver coverage_observer(Arena *arena, const Model *model);
// After that evaluation, for a value of the main graph and its tensor.
double coverage_of(const EvalObserver *observer, const Value *value, const Tensor *tensor);
// Whether any element is finite.
bool tensor_has_number(const Tensor *tensor);
