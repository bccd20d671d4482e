// The schedule and the enumerator's state. Private to this folder.
#pragma once

#include "prove/enumerate/enumerate.h"
#include "prove/symbolic/path.h"

enum { NO_STAGE = -1, NEVER = INT_MAX };

// The pattern, the rule's clauses and the clauses of defined ops all share one frame.
typedef struct FrameSlot {
    int ready;   // The stage after which it has its value; NEVER if the enumerator cannot know it.
    int chooser; // The stage that chooses it outright, or NO_STAGE.
    bool may_hold_tensor;
} FrameSlot;

// A test, or a `let` if it has a slot. It is skipped unless all the slots in `reads` are bound.
typedef struct Clause {
    Expr expr;
    int slot;
    bool is_required; // If it is false or fails, there is no match.
    VEC(int) reads;
} Clause;

// A clause that gives away a choice: `property(v) == wanted`, or `v == wanted` for a parameter.
typedef struct Equation {
    Builtin property;  // BUILTIN_VALUES stands for a parameter's value too.
    const Expr *index; // For `shape(v)[index]`, with the same reads; otherwise NULL.
    Clause wanted;     // For a dtype, a list of those that are allowed.
} Equation;

typedef struct ScheduledParam {
    int stage; // That chooses it, or NO_STAGE.
    int slot;  // Of its normalised value.
    int input; // The slot of the tensor that gives it, or NO_SLOT.
    // The earlier parameter that has the same name in the pattern, if `same_call` is not NULL.
    const struct ScheduledCall *same_call;
    int same_index;
} ScheduledParam;

typedef struct ScheduledCall {
    const Pattern *pattern;
    int index;
    int *operands; // A slot for each operand pattern, which holds a tensor or a list of them.
    DTypeSet *likely_dtypes; // For each of the op's operands. They only decide the default.
    ScheduledParam *params;
    int stage; // That builds the node.
} ScheduledCall;

typedef enum StageKind {
    STAGE_TENSORS,   // Chooses a variable, a literal or a run.
    STAGE_PARAM,     // Chooses a parameter.
    STAGE_NORMALIZE, // Normalises a defined op's parameters, for its clauses to read.
    STAGE_NODE,
} StageKind;

typedef struct Stage {
    StageKind kind;
    const ScheduledCall *call;
    int position;           // Among the call's operand patterns or parameters.
    const Pattern *pattern; // Of the tensors that it makes, if any, which go into `slot`.
    int slot;
    bool feeds_param; // They go into a parameter input.
    bool values_read; // A clause or the replacement reads their elements.
    VEC(Equation) equations;
    VEC(Clause) clauses; // Those that can be evaluated once it has run.
} Stage;

struct Schedule {
    Arena *arena;
    const RuleCase *rule_case;
    VEC(Stage) stages;
    VEC(FrameSlot) slots;
    VEC(ScheduledCall *) calls;
    int *variables; // For each slot of the case that the pattern binds, the frame's; else NO_SLOT.
    bool *is_param; // Whether it binds that slot to a parameter.
    int *roots;
    NameList strings; // All that the rule and the definitions of its ops name.
};

// ---- clauses.c

int schedule_add_slot(Schedule *schedule, FrameSlot slot);
void schedule_definition_clauses(Schedule *schedule, const ScheduledCall *call);
void schedule_rule_clauses(Schedule *schedule);

// ---- enumerate.c

typedef struct Enumerator {
    const Schedule *schedule;
    Bounds bounds;   // Its two limits on variations count down.
    Arena *arena;    // For the whole enumeration.
    Builder builder; // Its arena is rewound whenever a stage is run again.
    Datum *frame;
    Trail *trails;      // For each stage.
    Attr *chosen;       // For each STAGE_PARAM.
    const Node **built; // For each call.
    VEC(InstanceLeaf) leaves;
    VEC(InstanceNode) nodes;
    int at; // The stage that is running.
    int64_t max_steps;
    SizedVisitor *visit;
    void *context;
    Enumeration result;
} Enumerator;

static inline const Stage *current_stage(const Enumerator *enumerator) {
    return &enumerator->schedule->stages.items[enumerator->at];
}

// Every number from `low` to `high`, of which there must be one.
int64_t each_between(Enumerator *enumerator, int64_t low, int64_t high);
// The default, which may lie outside the range, and every other number in it as one variation.
int64_t each_variation(Enumerator *enumerator, int64_t low, int64_t high, int64_t fallback);
// The same for the dtypes that are allowed. The default is the first of those that are preferred.
DType each_dtype(Enumerator *enumerator, DTypeSet allowed, DTypeSet preferred);
// Ends the enumeration as COVERAGE_PARTIAL, and returns false.
bool cannot_list(Enumerator *enumerator);
// False if the expression reads what is not bound, or has no value.
bool clause_value(Enumerator *enumerator, const Clause *clause, Datum *value);
// Evaluates an expression of the pattern, which reads no variable.
bool closed_value(Enumerator *enumerator, const Expr *expr, Datum *value);
// What an equation of the current stage dictates for all of a property; false if none does.
bool dictated(Enumerator *enumerator, Builtin property, DatumKind kind, Datum *value);
// The length or rank that an equation dictates, or else -1.
int dictated_count(Enumerator *enumerator, Builtin property);
// The operands of the current call that the patterns from `first` to before `end` stand for. One
// that has not been chosen yet is a tensor of unknown type.
ValueVec call_operands(Enumerator *enumerator, int first, int end);

// ---- tensors.c

// A new leaf of the current stage, which is a constant unless `contents` is NULL.
Value *add_instance_leaf(Enumerator *enumerator, Type type, const Tensor *contents, int item);
bool choose_tensors(Enumerator *enumerator);

// ---- params.c

bool choose_param(Enumerator *enumerator);
