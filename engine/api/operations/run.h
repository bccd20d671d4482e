// Fixing a model's sizes to its inputs', rewriting it and executing it.
#pragma once

#include "api/execution/execute.h"

// run_close must follow, whatever the status. An overflow gets no message until the next function.
RewriteStatus run_model(Task *task, RewriteSource source, ModelRun *run);
void run_report_overflow(const ModelRun *run);
void run_add_json(Text *text, const ModelRun *run);
// After the steps: makes `given` the trained model, and says how it is to be saved.
RewriteStatus run_make_trained(ModelRun *run, SaveOptions *saving);
void run_close(ModelRun *run);
