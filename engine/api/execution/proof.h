// --prove: proving two models equal, or else refuting that, or else finding what stays open.
#pragma once

#include "api/execution/counterexample.h"
#include "equivalence/equivalence.h"

// All of it lives in the task's arena.
typedef struct ModelProof {
    const char *verdict; // "proved", "refuted" or "unknown"; NULL if no proof was tried.
    Equivalence equivalence;
    ModelCounterexample counterexample;
    const char *folder; // That its inputs were written to; else NULL.
} ModelProof;

// How a model is read for a proof, whatever protections the options switch off.
LoadOptions proof_load_options(const Task *task);
// REWRITE_DIFFERS and REWRITE_UNPROVED get no message.
RewriteStatus proof_make(Task *task, const char *path, Model *const models[2], ModelProof *proof);
// "bit for bit" or "over the reals"
const char *proof_arithmetic(const ModelProof *proof);
// The lines that follow the verdict.
void proof_add_text(Text *text, const ModelProof *proof);
// The member "proof", and those that go with its verdict.
void proof_add_json(Json *json, const ModelProof *proof);
// Reports a finding as an error whose detail is that text, and returns its status.
RewriteStatus proof_report(Task *task, const ModelProof *proof, const char *place,
                           const char *message);
