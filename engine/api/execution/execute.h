// Executing a rewritten model on the simulator or the evaluator, once or for several steps.
#pragma once

#include "api/execution/feeds.h"
#include "api/pipeline.h"
#include "backend/run.h"

// One model on its way to being executed.
typedef struct Execution {
    Pipeline pipeline;
    Model *model;
    const Tensor **outputs;
    RunReport report; // Only for a chip.
} Execution;

typedef struct ModelRun {
    Task *task;
    RewriteSource source;
    const Target *target; // NULL for the evaluator.
    FeedVec feeds;
    LoadOptions loading;
    Execution main, baseline;
    int nodes_before, nodes_after;
    int64_t id; // In the history.
} ModelRun;

// Loads the main model and gathers its feeds, to which its sizes are fixed.
RewriteStatus run_load_with_inputs(ModelRun *run);
// Executes the main model as often as the options say.
Status run_execute_steps(ModelRun *run, Error *error);
// The same model with only the mandatory rules. Returns whether it could be lowered.
bool run_estimate_baseline(ModelRun *run);
// What each rule that fired is worth, by estimating the model without it.
RuleGainVec run_measure_gains(ModelRun *run);

static inline bool run_has_outputs(const ModelRun *run) {
    return !run->target || run->main.report.executed;
}

static inline const char *run_target_name(const ModelRun *run) {
    return run->target ? run->target->name : REFERENCE_TARGET;
}
