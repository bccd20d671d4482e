// The guide of a proof, which no proof trusts.
#pragma once

#include "equivalence/core/joint.h"
#include "equivalence/equivalence.h"

// What is known of a joint value.
typedef struct Sighting {
    unsigned sides;           // The models that have it.
    int level;                // The most products and unknown ops on a way to it from the inputs.
    const Value *own[2];      // The first value of each model that it stands for.
    VEC(JointNode *) readers; // In the first model.
    bool no_repeat;           // It has been compared with its operand.
    int visit;                // The latest search that reached it.
    int opened, read;         // The latest comparison that looks into it, and that stopped at it.
    unsigned read_by;         // In that one: 1 if the first value did, plus 2 if the second did.
} Sighting;

typedef struct Pairing {
    Arena *arena;
    const ProofRequest *request;
    Joint *joint;
    VEC(Sighting *) sightings; // By id.
    JointValue **placed[2];    // For each value of a model, by id; NULL for a constant.
    int visits, pairs, tries;
    int misses;    // Twins that could not be proved since the last pair that could.
    bool thorough; // The pair at hand is worth Z3 and a larger window.
    int done, all;
    // For a pair that could not be proved, before it is assumed.
    void (*stays_open)(struct Pairing *pairing, const Value *first, const Value *second);
    void *context;
} Pairing;

// ---- pairing.c

Guide pairing_guide(Pairing *pairing);
Sighting *pairing_sighting(Pairing *pairing, const JointValue *value);
// Tries to merge values that the models must agree on. EFFORT_DIAGNOSE assumes them if that fails.
void pairing_insist(Pairing *pairing, const Value *const own[2], JointValue *const values[2]);
// What a value of a model stands for now; NULL for one of its own constants.
JointValue *pairing_placed(const Pairing *pairing, int which, const Value *own);
// Whether a value of a model is a constant, sizes, or a value of the other model too.
bool pairing_is_settled(Pairing *pairing, int which, const Value *own);

// ---- pieces.c

// The least part of each model that leads from shared values to these two.
OpenPiece piece_between(Pairing *pairing, Arena *arena, const Value *first, const Value *second);
// "node 'conv1' (Conv)"
const char *piece_node_text(Arena *arena, const Node *node);
