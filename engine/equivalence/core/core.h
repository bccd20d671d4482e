// What the files of the core share.
#pragma once

#include "equivalence/core/index.h"
#include "onnx/proto/wire.h"
#include "prove/solve/decide.h"

// Conditions that are known to hold, by what they speak of.
typedef struct Facts {
    Table by_subject;
    const struct Facts *outer; // May be NULL.
} Facts;

// A subgraph, which both models share if theirs run at the same times. What is inferred in it holds
// only while it runs, so nothing outside it may be replaced by one of its values.
struct JointScope {
    const JointScope *outer;
    int id;
    unsigned sides;
};

static inline bool scope_encloses(const JointScope *outer, const JointScope *inner) {
    while (inner && inner != outer)
        inner = inner->outer;
    return inner == outer;
}

static inline bool scopes_nest(const JointScope *a, const JointScope *b) {
    return scope_encloses(a, b) || scope_encloses(b, a);
}

struct Joint {
    Arena arena, scratch;
    DimTable dims;
    Builder builder;
    Error error;
    const Model *models[2];
    Guide guide;

    Table leaves, nodes, scopes;
    Table magnitudes; // Of constants: see algebra.c.
    int value_count;

    // Where the walk over the models is.
    ModelSide side;
    const JointScope *scope;
    const Node *site;
    RunConditionVec *conditions;

    RunConditionVec main_conditions[2];
    Table first_sizes; // The symbolic ones that its values have.
    Facts facts;       // What holds wherever the first model runs.
    Digits digits;
    double composed; // Products of weights so far.
    Terms terms;
    Decider decider;
    bool paired; // The models have the same inputs and outputs.
    bool assumed;
    JointOutcome outcome;
};

// ---- values.c

JointValue *joint_new_value(Joint *joint, Type type);
// Equal arguments give the same value from each of these.
JointValue *joint_constant(Joint *joint, const Tensor *tensor);
JointValue *joint_sizes(Joint *joint, Type type, const Dim *elements);
// A constant of the model that is being walked. `node` computes it, and may be NULL.
JointValue *joint_model_constant(Joint *joint, const Tensor *tensor, JointNode *node,
                                 int roundings);
// A tensor of which only a type is known, and a description that says which it is.
JointValue *joint_unknown(Joint *joint, Type type, Bytes description);
// Points one value at the other, which is the outer or else the older. Nothing happens unless their
// scopes nest.
void joint_unite(JointValue *a, JointValue *b);

// ---- nodes.c

// The values that stand for the outputs of a node that has no subgraphs, over other inputs.
JointValue **joint_add(Joint *joint, const Node *node, Value *const *inputs);
// The same for a node that is only some function of its inputs and of its `bodies`, if it has any.
JointValue **joint_add_unknown(Joint *joint, const Node *node, Value *const *inputs,
                               const Type *types, JointBody *bodies);

// ---- conditions.c

// Notes what a primitive needs, and returns whether its elements have a meaning in scalar.c.
bool conditions_of_primitive(Joint *joint, const Node *draft, JointNode *shaping);
// Notes what a node needs beyond what its expansion does.
void conditions_of_expanded(Joint *joint, const Node *draft);
// Notes what a model's node needs because of its opset, which the joint graph does not record.
void conditions_of_opset(Joint *joint, const Node *own, Value *const *inputs,
                         JointValue *const *results);
void condition_add(Joint *joint, RunCondition condition);
Facts facts_new(Arena *arena, RunConditionVec conditions, const Facts *outer);
bool facts_imply_positive(const Facts *facts, Dim size);
bool facts_imply(const Facts *facts, RunCondition condition);

// ---- foreign.c

// A text that is the same for two nodes that pass through only if they apply the same function.
// NULL if there is none.
const char *foreign_identity(Joint *joint, const Node *node);
// Whether it is a Loop that may run no trip, and leaves the shapes of its stacks to the runtime.
bool foreign_stacks_are_open(const Node *node);
// Whether two inputs that are not tensors, such as optionals and maps, are declared alike.
bool foreign_types_agree(const Value *a, const Value *b);
bool foreign_draws(const Node *node);
// Whether onnxruntime departs from the op's definition because the file leaves out outputs.
bool foreign_lacks_outputs(Joint *joint, const Node *node);
bool foreign_is_inplace(const Node *node);
// A constant of the model that is being walked, whatever its type.
JointValue *foreign_constant(Joint *joint, const Tensor *tensor);
