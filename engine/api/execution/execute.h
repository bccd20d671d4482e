// Executing a rewritten model on the simulator or the evaluator, once or for several steps.
#pragma once

#include "api/execution/data_sets.h"
#include "api/execution/steps.h"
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
    FeedVec feeds;        // Of the first step.
    DataSetVec sets;      // Unless there are none, the steps take their feeds from these in turn.
    CarryVec carries;
    Arena step, carried; // For the latest step, and for what was carried to it.
    Model *given;        // For saving what was trained; may be NULL.
    SavedModel saved;    // Its arena is NULL unless that has been done.
    LoadOptions loading;
    Execution main, baseline;
    int nodes_before, nodes_after;
    int64_t id; // In the history.
    // After an overflow: options with which it fits, and a line about them. Either may be NULL.
    const char *remedy, *advice;
} ModelRun;

// Loads the main model and gathers its feeds, to which its sizes are fixed.
RewriteStatus run_load_with_inputs(ModelRun *run);
// Executes the main model as often as the options say.
Status run_execute_steps(ModelRun *run, Error *error);
// Loads the model that is to get the trained weights, unless that has been done.
RewriteStatus run_load_given(ModelRun *run);
// Gives it those of the last step.
Status run_take_weights(ModelRun *run, Error *error);
// The same model with only the mandatory rules. Returns whether it could be lowered.
bool run_estimate_baseline(ModelRun *run);
// Estimates the model from its source, with the task's options and these rules. Returns whether it
// could be lowered. The report has only its figures.
bool run_estimate_again(ModelRun *run, Selection selection, RunReport *report);
// What each rule that fired is worth, by estimating the model without it.
RuleGainVec run_measure_gains(ModelRun *run);

// What the further estimates of one run may take together.
enum { MAX_ESTIMATE_WORK = 60000 };

// For a program like this one with so many times the steps. An estimate takes this computer about
// as long for 10,000 cycles as for one step.
static inline double estimate_work(const RunReport *report, double times) {
    return times * report->steps + (double)report->cycles / 10000;
}

static inline bool run_has_outputs(const ModelRun *run) {
    return !run->target || run->main.report.executed;
}

static inline const char *run_target_name(const ModelRun *run) {
    return run->target ? run->target->name : REFERENCE_TARGET;
}
