// The plan for building graphs that match one case of a rule.
//
// A pattern becomes a sequence of steps, each of which draws one leaf, run or parameter, or builds
// one node. The rule's clauses, and those of each defined op in the pattern, are split at `and`
// into conditions, and each is tested after the first step at which it can be. A condition such as
// `shape(g) == shape(x)[k:]` is also a constraint, which tells g's step what to draw.
#pragma once

#include "language/datum.h"
#include "language/signature.h"
#include "search/generate/numbers.h"

// Each frame has these beyond its case's slots, for the `let`s that splitting copies.
enum { SPARE_SLOTS = 64 };
// A tensor has at most MAX_SEARCH_ELEMENTS, but in the few graphs that are aimed at real sizes.
enum { MAX_SEARCH_ELEMENTS = 1 << 14, MAX_LONG_AXIS = 1 << 24 };
enum { MAX_DRAWN_RUN = 300 };
enum { MAX_STEPS = 512, NO_STEP = -1, ALL_OUTPUTS = -1, RULE_FRAME = 0 };

typedef struct StepSet {
    uint64_t words[MAX_STEPS / 64];
} StepSet;

static inline void step_set_add(StepSet *set, int step) {
    set->words[step / 64] |= UINT64_C(1) << step % 64;
}

static inline bool step_set_has(const StepSet *set, int step) {
    return set->words[step / 64] >> step % 64 & 1;
}

static inline void step_set_join(StepSet *set, const StepSet *other) {
    for (int i = 0; i < COUNT_OF(set->words); i++)
        set->words[i] |= other->words[i];
}

// Some of the values that a step makes.
typedef struct StepFeed {
    int step;
    int output; // Or ALL_OUTPUTS.
} StepFeed;

typedef enum Property {
    PROPERTY_DTYPE,
    PROPERTY_RANK,
    PROPERTY_NUMEL,
    PROPERTY_SHAPE,
    PROPERTY_CONST,
    PROPERTY_VALUES,
    PROPERTY_PARAM,  // A parameter's value.
    PROPERTY_LENGTH, // Of a run or a list parameter.
    // Of the item of a run that the constraint's `part` names.
    PROPERTY_ITEM_DTYPE,
    PROPERTY_ITEM_SHAPE,
} Property;

typedef struct Constraint {
    Property property;
    const Expr *part;   // An EXPR_INDEX or EXPR_SLICE, if only that part of the property is meant.
    const Expr *wanted; // Reads only earlier steps.
    bool among;         // `wanted` is a list to pick from.
    bool optional;      // It is applied only now and then, to leave room for the other ways.
    int side;           // 1 or -1 if `wanted` is a lower or an upper bound.
    bool strict;        // The bound itself will not do.
    bool multiple;      // Any multiple of `wanted` will do.
    const struct Condition *condition;
} Constraint;

typedef struct Condition {
    const Expr *expr;
    int slot;  // What a `let` binds; NO_SLOT for a test.
    int frame; // RULE_FRAME, or that of a defined op.
    int order; // Among the rule's conditions; -1 for a definition's.
    StepSet reads;
    int due;       // The last of `reads`.
    bool faults;   // A `let` whose failure makes the rule wrong, and does not just end the match.
    bool deferred; // Only the matcher can decide it.
} Condition;

typedef enum PlanStepKind {
    STEP_PREFERENCES, // Preferences for the whole graph.
    STEP_LEAF,
    STEP_RUN,
    STEP_PARAM,
    STEP_SETTLE, // Normalises a defined op's parameters, for its clauses to read.
    STEP_NODE,
} PlanStepKind;

typedef struct PlanStep {
    PlanStepKind kind;
    const Pattern *pattern; // For a parameter, the leaf that gives it, if any.
    int call;               // The call that it is an operand or a parameter of, or that it builds.
    int position;           // Among that call's operand patterns or parameters.
    int same_as;            // For a parameter, the step that first drew its variable, or NO_STEP.
    bool describes;         // It goes into a parameter input.
    bool asked_const;       // The rule asks whether it is constant.
    bool asked_values;      // The rule reads its elements.
    int places;             // For a run, the length that a definition fixes, with any gaps; or 0.
    StepSet made_from;      // Itself included.
    VEC(Constraint) constraints;
    VEC(const Condition *) conditions; // Those that are due, in order.
} PlanStep;

typedef struct PlannedParam {
    int step;       // NO_STEP leaves the default.
    StepFeed input; // For a parameter input that is not drawn by `step`; else its step is NO_STEP.
    ParamSpec spec; // With the role and choices that it has where a definition passes it on.
} PlannedParam;

typedef struct PlannedCall {
    const Pattern *pattern;
    const Op *core_op; // The primitive that decides how the operands must fit; may be NULL.
    StepFeed *operands;
    DTypeSet *expected; // For each of the op's operands, the dtypes that are likely to be valid.
    PlannedParam *params;
    int settle_step, step;
    int weights;  // How many operands, but for `g`, come before a convolution's filters.
    int gradient; // The operand that is a gradient op's `g`, or -1.
} PlannedCall;

// Where a slot gets its value.
typedef struct SlotSource {
    int frame, slot;
    int step;      // After which it is bound.
    StepFeed feed; // For tensors.
    bool list;     // Whether they make a list.
    int call;      // For parameters; -1 for tensors.
    int param;     // -1 for **attrs.
} SlotSource;

typedef struct Plan {
    const Rule *rule;
    const RuleCase *rule_case;
    VEC(PlanStep) steps;
    VEC(PlannedCall) calls; // Readers may come before their operands.
    VEC(SlotSource) bindings;
    VEC(const RuleCase *) frames;
    StepFeed *roots;
    VEC(int) lets;       // The `order` of each of the rule's `let`s that could fail.
    int condition_count; // Of the rule's.
    NumberVec literals;
    VEC(int64_t) sizes;          // The literals that could be sizes, and their neighbours.
    VEC(int64_t) large_literals; // Those that the usual sizes seldom reach.
    VEC(int64_t) real_sizes;     // Those beyond MAX_SEARCH_ELEMENTS, and what outgrows a Cast.
    NameList strings;
    Table collected;        // The ops whose definitions have been searched for all these.
    DTypeSet named_dtypes;  // By the rule or by a definition.
    bool windowed;          // It has a convolution or a pool.
    bool compares_tensors;  // The rule may ask whether two tensors are the same.
    bool names_large_sizes; // Which a small graph may be unable to have.
    bool needs_real_sizes;  // It names one that no small graph has, or has `real_sizes`.
    bool names_huge_sizes;  // Which no axis of the search can have.
    bool claims_range;      // See rule_claims_range.
    bool takes_totals;      // Its own text sums or multiplies along an axis.
    bool reads_values;      // Of a constant.
    bool adds_numbers;      // It adds or subtracts numbers of the graph, other than as tensors.
    bool counts_uses;
    bool computes_attributes; // The rule gives an op a float attribute that comes from arithmetic.
    bool rounds_numbers;      // The rule reads the elements of a literal, or of a tensor that it
                              // computes.
} Plan;

// Whether it is a `real` rule that may not turn a number into NaN or an infinity on ordinary
// inputs.
bool rule_claims_range(const Rule *rule);
// NULL if the pattern needs more than MAX_STEPS.
const Plan *plan_new(Arena *arena, const Rule *rule, const RuleCase *rule_case);
// A source of the numbers that the rule makes a claim about.
NumberSource plan_numbers(const Plan *plan, uint64_t seed, DType dtype);
// Adds the conditions and constraints of every frame; part of plan_new.
void plan_conditions(Arena *arena, Plan *plan);
// Gathers the numbers, strings and dtypes that the rule and its ops name; part of plan_new.
void plan_literals(Arena *arena, Plan *plan);
