// The prover. All that a `proved` or `bounded` verdict trusts of the checker is in this folder.
#pragma once

#include "prove/enumerate/enumerate.h"

// PROOF_FAILED: Z3 could not do its work, so there can be no verdict.
typedef enum ProofKind { PROOF_NONE, PROOF_FAILED, PROOF_BOUNDED, PROOF_COMPLETE } ProofKind;

typedef struct Proof {
    ProofKind kind;
    // For people: the argument, the bounds, or why there is no proof. In the arena that was given.
    const char *detail;
} Proof;

// Values for an instance that seem to break the rule. Only running them can show that they do.
typedef struct Witness {
    const SizedInstance *instance;
    const Tensor **contents; // For each leaf.
    bool *is_constant;       // For each leaf.
    Attr **params;           // For each node.
} Witness;

typedef struct Refuter {
    // Returns whether the witness does break the rule. It is gone afterwards.
    bool (*refutes)(void *context, const Witness *witness);
    void *context;
} Refuter;

// Serves the cases of one rule, in order: the bounds of a proof hold for the cases before it too.
// Making one is cheap.
typedef struct Prover Prover;

Prover *prover_new(const OpTable *ops, const Rule *rule);
void prover_free(Prover *prover);
Proof prove_case(Prover *prover, const RuleCase *rule_case, Refuter refuter, Arena *arena);
