// Applying the rules to a model that is then to be saved.
#pragma once

#include "api/execution/proof.h"
#include "api/summary.h"

typedef struct Applied {
    Pipeline pipeline;
    Model *model; // The caller closes it, whatever the status.
    SaveOptions saving;
    Census census;
    int64_t bytes_before;
    bool widened; // --verify passed by its evaluation in float64.
    ModelProof proof;
    int64_t run;
} Applied;

// Loads, differentiates, passes the rules through the gate, rewrites, verifies and proves.
RewriteStatus apply_rules(Task *task, RewriteSource source, Applied *applied);
// Puts a success in the history. A finding is there already.
void apply_record(Applied *applied);
// The members of the report that do not depend on where the model goes.
void apply_add_json(Json *json, const Applied *applied);
// The member that lists what --runtime was left with.
void apply_add_unaccepted_json(Json *json, const UnacceptedVec *left);
