// Finding options with which a program that overflows would fit.
#pragma once

#include "api/execution/execute.h"

// Estimates the model again with other options, and sets the run's `remedy` and `advice`.
void run_find_remedy(ModelRun *run);
