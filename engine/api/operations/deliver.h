// Writing a rewritten model and recording its run, side by side.
#pragma once

#include "api/operations/apply.h"

// A run whose model cannot be written is left out of the history.
RewriteStatus deliver_model(Applied *applied, const char *path, SavedModel *saved);
void deliver_add_json(Json *json, const SavedModel *saved);
