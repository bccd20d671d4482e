// From a file to a rewritten model: the path that every mode which applies rules takes.
#pragma once

#include "command/rules/selection.h"

typedef struct Pipeline {
    Session *session;
    Selection selection;
    bool for_file;      // The result must be one that the model's opset can express.
    int64_t stop_after; // This many firings; 0 for no limit.
    FILE *trace;        // May be NULL.
    bool quiet;         // Leaves out warnings, when the work is a repeat.
    Journal journal;
    // As in InplaceOptions; may be NULL.
    void (*variant_refused)(void *context, const Rule *rule, const Node *node, const char *reason);
    void *context;
} Pipeline;

// Opens the database, puts the library together and selects the rules.
Exit pipeline_start(Session *session, Pipeline *pipeline);
// The same settings, with an empty journal, for going over a model again.
Pipeline pipeline_repeat(const Pipeline *pipeline, Arena *journal_arena);

// What the options say of loading. A model that is to be executed has its functions inlined.
LoadOptions pipeline_load_options(const Session *session, bool executed);
// The caller closes the model, whatever the status, here and below.
Exit pipeline_read(Session *session, const char *path, LoadOptions options, Model **model);
// Adds what --grad asks for. Every later step keeps the model's results.
Exit pipeline_differentiate(Pipeline *pipeline, const char *path, Model *model);
// Both of those.
Exit pipeline_load(Pipeline *pipeline, const char *path, LoadOptions options, Model **model);
// The same for a model that the rewritten one is held against. The journal gets nothing.
Exit pipeline_load_original(const Pipeline *pipeline, const char *path, Model **model);
// Runs every stage. EXIT_FINDING means that rules loop.
Exit pipeline_rewrite(Pipeline *pipeline, const char *path, Model *model);
