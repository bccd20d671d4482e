// The joint graph of two models. All that a proof of their equality trusts of engine/equivalence is
// in this folder, and this file is the whole of its interface.
//
// Both models are rebuilt, from their inputs on, as one graph of primitives in which equal nodes
// over equal operands are one node. Each of its values denotes a function of the inputs. Where the
// models differ, a Guide proposes pairs of values, and those that the core shows to be equal are
// merged, so that what follows them falls together again. The models are equal if their outputs end
// as the same values, and the second needs nothing for its run that the first does not.
//
// Nothing that a Guide does can lead to a false proof.
#pragma once

#include "ops/build.h"

typedef struct Joint Joint;
typedef struct JointNode JointNode;
typedef struct JointScope JointScope;
typedef struct JointValue JointValue;

typedef enum ModelSide { SIDE_FIRST = 1, SIDE_SECOND = 2, SIDE_BOTH = 3 } ModelSide;

struct JointValue {
    Value value;       // Its ids are dense and in order of creation. It has no producer.
    JointNode *node;   // The primitive that computes it; NULL for an input, sizes or plain data.
    JointValue *equal; // A value that it has been merged with.
    const JointScope *scope; // Where it is computed; NULL for the main graph.
    int age;         // Of two in one scope that are merged, the one with the lower number stays.
    int roundings;   // Of a constant: how often computing it has rounded.
    unsigned stated; // Of a constant: the models that come by it otherwise than through `node`.
};

// Something that must hold for a node to run.
typedef enum ConditionKind {
    CONDITION_EQUAL,     // a == b
    CONDITION_STRETCHES, // a == b or a == 1
    CONDITION_AT_LEAST,  // a >= b, where b is a number
    CONDITION_ZERO_WITH, // If a is 0, so is b.
    CONDITION_SLIDES,    // A window with a cells to spare runs at the stride b, < 0 if transposed.
    CONDITION_INDEXES,   // The elements of `indices` are positions on an axis of size b.
    CONDITION_RUNS,      // Whatever `node` needs.
} ConditionKind;

typedef struct RunCondition {
    ConditionKind kind;
    Dim a, b;
    JointValue *indices;
    JointNode *node;
    const Node *site; // In a model.
} RunCondition;

typedef VEC(RunCondition) RunConditionVec;

typedef struct JointBody {
    const JointScope *scope;
    ValueList results; // In terms of values that stand for the body's inputs.
    RunConditionVec conditions;
} JointBody;

struct JointNode {
    const Node *draft;    // Over joint values.
    const char *identity; // What else tells it from other nodes; may be "".
    JointValue **results;
    const JointScope *scope;
    // Its elements have a meaning in terms of its operands'. Otherwise it is some function of them.
    bool understood;
    bool draws;     // It is random, so it stands for at most one node of each model.
    int draw;       // Tells such nodes apart.
    unsigned sides; // The models that have it.
    RunConditionVec conditions;
    JointBody *bodies; // One for each of the draft's subgraphs.
    JointNode *equal;  // A node of the first model that it has been merged with.
};

typedef struct Guide {
    // Each time that a model uses a node, and after the nodes of its expansion.
    void (*added)(void *context, JointNode *node, ModelSide side);
    // Each time that an input or a node's output of a model has been given its joint value.
    void (*placed)(void *context, const Value *own, JointValue *value, ModelSide side);
    void *context;
} Guide;

typedef struct OutputPair {
    const char *name;
    const Value *own[2];
    JointValue *values[2];
} OutputPair;

// What a proof rests on, besides the meaning of ops.
typedef struct Premises {
    bool reals;           // Some pair is equal only over the real numbers.
    int64_t rounded;      // Elements of constants that were taken for their exact values.
    double largest_error; // The most by which one was off, as a share of its addends.
    bool joins;           // The first model has a Concat whose operands are not known to agree.
    bool stacks;          // It has a Loop whose stacks have no declared shape for after no trip.
    bool symbolic, draws, inplace, by_position;
    VEC(const char *) unknown_ops, dropped_inputs;
} Premises;

typedef struct JointOutcome {
    VEC(OutputPair) outputs;
    RunConditionVec unmet; // Of the second model.
    Premises premises;
} JointOutcome;

// The models must have been loaded with their functions inlined and their declared shapes not
// trusted, and must outlive it.
Joint *joint_new(const Model *first, const Model *second, Guide guide);
void joint_free(Joint *joint);
// Fails if the models differ in their inputs or outputs, or if a function may mean something other
// than its body. The outcome belongs to the joint graph.
Status joint_build(Joint *joint, const JointOutcome **outcome, Error *error);
// The verdict. It brings the outcome's `unmet` up to date.
bool joint_proves(Joint *joint);

// What a value, or one that is an input of a draft, stands for now.
static inline JointValue *joint_value(const Value *value) {
    JointValue *joint = (JointValue *)value;
    while (joint && joint->equal)
        joint = joint->equal;
    return joint;
}

// A value that neither model need have: the elements of `value`, transposed if there is a `perm`,
// and else in the same order in the shape of `like`. NULL if that cannot be.
JointValue *joint_view(Joint *joint, JointValue *value, const int64_t *perm, Type like);

// How to compare two values.
typedef struct Tactic {
    bool real;       // Over the real numbers, and not bit for bit.
    bool solver;     // Z3 may be asked.
    bool composes;   // Sums of weights are computed, as when two linear layers are one.
    bool by_element; // One element at a time, which suits a few.
    // Whether to take a value for an unknown tensor, and not to look at how it is computed. `which`
    // is 0 on the way from `a`, and 1 on the way from `b`.
    bool (*stops_at)(void *context, JointValue *value, int which);
    void *context;
} Tactic;

// Whether two values have the same dtype and shape wherever the first model runs.
bool joint_types_agree(const Joint *joint, const JointValue *a, const JointValue *b);
// These two merge what they can show to be equal, and return whether they did. `a` is read as the
// first model has it, and `b` as the second does.
bool joint_merge_values(Joint *joint, JointValue *a, JointValue *b, const Tactic *tactic);
// For the same op over the same operands and bodies. `a` is the first model's.
bool joint_merge_nodes(Joint *joint, JointNode *a, JointNode *b);
// Whether those would be merged if their operands and their bodies' results were.
bool joint_nodes_alike(const JointNode *a, const JointNode *b);
// Merges values of one type without a proof, to see what else is open. There is then no proof.
void joint_assume(Joint *joint, JointValue *a, JointValue *b);
// Why Z3 could not be used; else NULL.
const char *joint_solver_failure(const Joint *joint);
