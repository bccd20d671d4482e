// From a source to a rewritten model: the path that every operation which applies rules takes.
#pragma once

#include "api/rules/selection.h"
#include "passes/legalize.h"
#include "passes/training/optimizer.h"

typedef struct Pipeline {
    Task *task;
    RewriteSource source;
    Selection selection;
    Optimizer optimizer;  // Its op is NULL if the options name none.
    RuntimeSpec *runtime; // That of --runtime, or else the one whose kernels are protected.
    bool for_file;        // The result must be one that the model's opset can express.
    int64_t stop_after;   // This many firings; 0 for no limit.
    bool whole_batch;     // Whatever --serialize-batch says.
    bool quiet;           // Leaves out warnings, when the work is a repeat.
    Journal journal;
    UnacceptedVec unaccepted; // What --runtime is left with, in the arena of the task.
    // As in InplaceOptions; may be NULL.
    void (*variant_refused)(void *context, const Rule *rule, const Node *node, const char *reason);
    void *context;
} Pipeline;

// Opens the database, puts the library together and selects the rules.
RewriteStatus pipeline_start(Task *task, RewriteSource source, Pipeline *pipeline);
// The same settings, with an empty journal, for going over a model again.
Pipeline pipeline_repeat(const Pipeline *pipeline, Arena *journal_arena);

// What the options say of loading. A model that is to be executed has its functions inlined.
LoadOptions pipeline_load_options(const Task *task, bool executed);
// The caller closes the model, whatever the status, here and below.
RewriteStatus pipeline_read(Task *task, RewriteSource source, LoadOptions options, Model **model);
// The same for the model to rewrite, which --runtime may move to another opset.
RewriteStatus pipeline_read_for_runtime(Pipeline *pipeline, LoadOptions options, Model **model);
// Places the nodes for --ipus, and adds what --grad asks for. Every later step keeps the model's
// results.
RewriteStatus pipeline_differentiate(Pipeline *pipeline, Model *model);
// Both of those.
RewriteStatus pipeline_load(Pipeline *pipeline, LoadOptions options, Model **model);
// The same for a model that the rewritten one is held against. The runtime does not choose its
// opset, and the journal gets nothing.
RewriteStatus pipeline_load_original(const Pipeline *pipeline, Model **model);
// Runs every stage.
RewriteStatus pipeline_rewrite(Pipeline *pipeline, Model *model);
// Puts the run in the database's history with its model and firings. Returns its id, or 0 if it has
// none.
int64_t pipeline_record(Pipeline *pipeline, RunRecord run);
