// Proving that two whole models compute the same. What a proof trusts is in core/, and joint.h
// there explains the method. The files beside this one only propose pairs, and describe what stays
// open.
#pragma once

#include "ir/graph.h"

typedef enum ProofEffort {
    EFFORT_QUICK,    // Pairs come from the graphs' structure, and Z3 is not asked.
    EFFORT_THOROUGH, // Also the pairs that a sample run suggests, larger windows, and Z3.
    // As EFFORT_THOROUGH, but a pair that stays open is noted and assumed, to go on past it.
    EFFORT_DIAGNOSE,
} ProofEffort;

typedef struct ProofRequest {
    // Sorted, with their functions inlined and their declared shapes not trusted.
    Model *models[2];
    ProofEffort effort;
    const Value **twins; // From equivalence_find_twins; may be NULL.
    void (*progress)(void *context, int done, int all);
    void *context;
} ProofRequest;

typedef VEC(const char *) SentenceVec;

typedef struct OpenPiece {
    const char *what; // A sentence that names its nodes.
    const char *rule; // That would close it; NULL if no rule can say it.
    int places;       // That have the same rule.
} OpenPiece;

typedef struct Equivalence {
    bool proved;
    bool exact; // Bit for bit, and not only over the reals.
    bool draws; // A model has a random op.
    SentenceVec assumptions;
    SentenceVec frontier[2]; // Of each model: the first nodes that the proof did not get past.
    // These are complete only with EFFORT_DIAGNOSE. The counts are of the second model's nodes.
    VEC(OpenPiece) pieces;
    int nodes, open_nodes;
} Equivalence;

// All that the result holds is in the arena.
Equivalence equivalence_prove(Arena *arena, const ProofRequest *request);

// For each value of the second model, by id, one of the first that may well be equal to it, or
// NULL. They are found by running each model on its `inputs`, or by their names if `inputs` is
// NULL.
const Value **equivalence_find_twins(Arena *arena, Model *const models[2],
                                     const Tensor *const *const *inputs);
