// Running a rule on unknowns. A path is one run: where the rule depends on an unknown in a way that
// a term cannot express, the path takes one of the cases, and the rule is run again for the others.
//
// The statuses mean:
//   STATUS_INVALID      this cannot be evaluated, or is not valid, whatever the unknowns are;
//   STATUS_UNSUPPORTED  the prover cannot follow, or could not prove a requirement.
#pragma once

#include "language/rule.h"
#include "ops/build.h"
#include "prove/solve/decide.h"
#include "prove/terms/element.h"

// Ranks, sizes, and the parameters that are like them, are taken to be below this.
#define MAX_PROVED_SIZE (INT64_C(1) << 48)

typedef struct Path Path;
typedef struct Sym Sym;
typedef struct SymTensor SymTensor;

// A list of numbers whose length is not known. The terms but `length` and `bound` are functions.
typedef struct Series {
    const Term *length, *item;
    // Each of the rest may be NULL.
    const Term *position; // Gives an item's position, so the items are distinct.
    const Term *member;   // Whether a number is an item.
    const Term *extent;   // The items are sizes, and this is the shape as in axes.h.
    const Term *bound;    // The items are axes of a tensor of this rank.
    // The items are `mapping` of those of `source`.
    const struct Series *source;
    const Term *mapping;
} Series;

typedef enum SymKind {
    SYM_ABSENT,
    SYM_NUMBER, // A truth, an integer, or a float: a double, or a real in real arithmetic.
    SYM_NAN,    // In real arithmetic.
    SYM_STRING, // `term` is a number that stands for it; `string` is NULL if it is not known.
    SYM_DTYPE,
    SYM_OP,
    SYM_LIST,
    SYM_SERIES,
    SYM_TENSOR,
    SYM_PARAMS, // `op` and `items`.
} SymKind;

// The counterpart of a Datum.
struct Sym {
    SymKind kind;
    int count;
    union {
        const Term *term;
        const Sym *items;
        const Series *series;
        SymTensor *tensor;
        DType dtype;
    };
    union {
        const char *string;
        const Op *op;
        const double *rounded; // Of a known float in real arithmetic: see known.c.
    };
};

struct SymTensor {
    DType dtype;   // DTYPE_UNKNOWN in a leaf until something asks: see tensor_settle.
    DType held_in; // A type that holds all its values, if one narrower than `dtype` is known.
    // With known sizes, every element; with any rank, the one at SYMBOL_INDEX.
    Element *elements;
    int count;
    Type type;                 // With known sizes.
    const Term *rank, *extent; // With any rank.
    const Sym *contents;       // With any rank: its elements as a list, if they are known so.
    const struct TensorList *sequence; // With known sizes: the tensors, if it is an ONNX sequence.
    const Term *is_constant;           // Made when it is first asked for.
    const Sym *literal;                // Of a leaf that a literal matches.
    int name;                          // Of a leaf's variable; otherwise 0.
    int tag;                           // Of its marks, in an operand of a gradient op; otherwise 0.
    SymTensor *stands_for;             // That operand, unmarked.
};

typedef struct TensorList {
    SymTensor **items;
    int count;
} TensorList;

typedef struct Application {
    const Op *op;
    TensorList operands;
    Sym *params;      // One for each of op->params. Applying it normalises them.
    int output_count; // 0 leaves it to the op.
    TensorList results;
} Application;

// Computes a result's element from its operands'. A NULL value is STATUS_UNSUPPORTED.
typedef Element ElementRule(Path *path, const Application *application, const Element *operands);

// The two ways to describe tensors: sized/ and any_rank/.
typedef struct Domain {
    // An op in C that is not elementwise.
    Status (*apply)(Path *path, Application *application);
    // What a defined op's `normalize` hook does.
    Status (*normalize)(Path *path, Application *application);
    Status (*broadcast)(Path *path, Application *application, DType dtype, ElementRule *rule);
    // Of rank 0, or of rank 1 if `contents` is a list.
    Status (*constant)(Path *path, Sym contents, DType dtype, SymTensor **tensor);
    Sym (*shape)(Path *path, const SymTensor *tensor);
    Status (*values)(Path *path, SymTensor *tensor, Sym *list);
    Status (*gradient)(Path *path, SymTensor *y, SymTensor *x, SymTensor *g, SymTensor **result);
    // Proves that two tensors of one dtype and shape have the same elements.
    Status (*compare)(Path *path, const SymTensor *before, const SymTensor *after);
    // Proves that the result is a view of the leaves, or may overwrite the one leaf.
    Status (*check_access)(Path *path, const SymTensor *result, TensorList leaves);
    // An EXPR_NDINDEX, or an EXPR_ELEMENT or EXPR_NEXT within one.
    Status (*by_elements)(Path *path, const Expr *expr, SymTensor **result);
} Domain;

typedef struct Fork {
    int taken, count;
} Fork;

typedef struct Trail {
    Arena *arena;
    VEC(Fork) forks;
    int next;
} Trail;

struct Path {
    Terms *terms;
    Decider *decider;
    Arithmetic arithmetic;
    const Domain *domain;
    const Rule *rule;
    const RuleCase *rule_case;
    Builder *builder; // Its arena is the path's.
    Trail *trail;
    Sym *slots;
    bool in_definition, in_gradient;
    // Within a primitive's definition, at any rank. The tests hold it to the kernel, so its list
    // indices need no checks. Within its element: the result's extent, and its own index, which is
    // SYMBOL_INDEX with 0 along the axes of size 1.
    bool in_primitive;
    const Term *result_extent, *own_index;
    const Term *block_coordinate; // Within a total there: the plainest way to spell a read.
    bool in_guard;                // Within a rule's `where`, whose ops are built but may never run.
    bool in_valid; // Within valid(...), which makes guards of dtypes and of definitions' `where`s.

    const Term *assumed;
    bool proving; // Requirements must be proved. Otherwise they are conditions of the match.
    // Within a branch or a comprehension that is not followed case by case: what is known there,
    // and what has been required there. Otherwise NULL.
    const Term *context, *needed;
    // The position that the innermost comprehension over a series is at, and how many there are.
    const Term *sample;
    int sample_count;
    TermMap fixed;      // The values that cases have given to variables.
    TermMap attributes; // The variables that stand for float parameters.
    TermMap positions;  // For each list of axes that has been met, its Series.position.
    TermVec functions;  // For path_recall.
    int names, tags;
    bool has_differentiated;
    struct Tape *tape; // What a gradient of any rank goes back through.

    bool rejected;        // There is no match on this path.
    bool wants_contents;  // It stopped for want of the value of an integer element.
    const char *obstacle; // Why it is STATUS_UNSUPPORTED.
    const char *skipped;  // Why a part of the pattern was taken for any tensor.
    const Term *unproved; // What could not be proved from `assumed`.
};

// ---- path.c

// With no domain and no trail yet. Each path of a proof starts as a copy of it.
Path path_new(Decider *decider, Builder *builder, const Rule *rule, const RuleCase *rule_case);
// Moves on to the next combination of forks; false after the last.
bool trail_advance(Trail *trail);
// Below `count`: the next fork of the current combination.
int trail_choose(Trail *trail, int count);
int path_choose(Path *path, int count);
DType path_choose_dtype(Path *path, DTypeSet dtypes);
Status path_unsupported(Path *path, const char *what);
// A new unknown. `wide` is for an integer that may be near the limits of 64 bits.
const Term *path_variable(Path *path, Sort sort, bool wide);
// A new unknown function of an integer.
const Term *path_function(Path *path, Sort sort, bool wide);
bool term_is_wide(Terms *terms, const Term *integer);

// For what is true on this path, or defines a new unknown.
void path_assume(Path *path, const Term *fact);
// For what must hold for the evaluation to go on.
Status path_require(Path *path, const Term *condition);
// Whether a condition on integers is known to hold. It only ever serves to simplify.
bool path_knows(Path *path, const Term *condition);
// Takes one case of a condition.
Status path_branch(Path *path, const Term *condition, bool *holds);
// The value of an integer that has only one.
Status path_known_integer(Path *path, const Term *integer, int64_t *value);

typedef struct Scope {
    const Term *context, *needed, *condition;
} Scope;

// What follows is evaluated only if the condition holds.
Scope path_enter(Path *path, const Term *condition);
// Returns what that evaluation, which gave `status`, requires.
const Term *path_leave(Path *path, Scope scope, Status status);

static inline Arena *path_arena(const Path *path) {
    return path->builder->arena;
}

// ---- value.c

static inline Sym sym_number(const Term *term) {
    return (Sym){.kind = SYM_NUMBER, .term = term};
}

static inline Sym sym_list(int count, const Sym *items) {
    return (Sym){.kind = SYM_LIST, .count = count, .items = items};
}

static inline Sym sym_tensor(SymTensor *tensor) {
    return (Sym){.kind = SYM_TENSOR, .tensor = tensor};
}

static inline bool sym_is_list(Sym sym) {
    return sym.kind == SYM_LIST || sym.kind == SYM_SERIES;
}

Sym sym_integer(Path *path, int64_t value);
Sym sym_float(Path *path, double value, bool single);
Sym sym_string(Path *path, const char *string);
Sym sym_tensors(Path *path, TensorList tensors);
// STATUS_UNSUPPORTED for an input.
Status sym_of_attr(Path *path, Attr attr, bool single, Sym *sym);
// A tensor, or a list of them.
Status sym_as_tensors(Path *path, Sym sym, TensorList *tensors);
Status sym_as_truth(Path *path, Sym sym, const Term **truth);
Status sym_as_integer(Path *path, Sym sym, const Term **integer);
Status sym_as_float(Path *path, Sym sym, const Term **number);
// A number as an element, which an integer type must hold.
Status sym_as_element(Path *path, Sym sym, DType dtype, Element *element);
Sym sym_of_element(Path *path, const Term *value);

SymTensor *tensor_symbolic(Path *path, DType dtype, int count);
// A copy with elements of its own, which is no leaf.
SymTensor *tensor_duplicate(Path *path, const SymTensor *tensor);
// Gives a leaf that has no dtype yet one of those allowed. STATUS_INVALID if it has another.
Status tensor_settle(Path *path, SymTensor *tensor, DTypeSet allowed);
// Gives a tensor the dtype of the one that it stands for, and its elements, marked.
void tensor_take_marks(Path *path, SymTensor *marked);
// A copy without the marks that have this tag or a higher one.
SymTensor *tensor_without_marks(Path *path, const SymTensor *tensor, int first_tag);
// The element of a leaf at a position, given its dtype.
Status leaf_element(Path *path, const SymTensor *leaf, const Term *position, Element *element);

// ---- operators.c

Status sym_arithmetic(Path *path, ExprKind kind, Sym a, Sym b, Sym *result);
Status sym_negate(Path *path, Sym a, Sym *result);
Status sym_compare(Path *path, ExprKind kind, Sym a, Sym b, const Term **truth);
// One of two numbers, or else one case.
Status sym_select(Path *path, const Term *condition, Sym a, Sym b, Sym *result);

// ---- known.c

// Applies an operator or a function to the list of its operands.
typedef Status Reading(Path *path, const Expr *expr, Sym operands, Sym *result);
// By that reading, but for known floats in real arithmetic, which the interpreter has a say in.
Status sym_compute(Path *path, const Expr *expr, Sym operands, Reading *reading, Sym *result);

// ---- lists.c

// A SYM_LIST if the length is a small constant.
Sym sym_series(Path *path, Series series);
Status list_as_series(Path *path, Sym list, Series *series);
const Term *list_length(Path *path, Sym list);
Sym list_of_extent(Path *path, const Term *rank, const Term *extent);
const Term *series_extent(Path *path, const Series *series);
const Term *series_contains(Path *path, const Series *series, const Term *number);
// `truth` is of axes_axis, for each position.
const Term *series_all(Path *path, const Term *length, const Term *truth);
// The item at axes_axis.
const Term *series_each(Path *path, const Series *series);
// The positions below `length` for which the function `filter` holds.
Status series_filter(Path *path, const Term *length, const Term *filter, Series *kept);
Status list_range(Path *path, const Term *start, const Term *stop, int64_t step, Sym *result);
Status list_join(Path *path, Sym a, Sym b, Sym *result);
Status list_repeat(Path *path, Sym list, const Term *times, Sym *result);
Status list_index(Path *path, Sym list, const Term *index, Sym *result);
Status list_slice(Path *path, Sym list, const Sym bounds[3], Sym *result);
// A position that counts from the end if it is negative.
const Term *path_wrap(Path *path, const Term *position, const Term *length);

// ---- builtins.c

Status sym_builtin(Path *path, const Expr *call, Sym arguments, Sym *result);
Status extent_broadcast(Path *path, const Term *a, const Term *b, const Term **extent);
// A function that is known to be the same and has been recalled before, or else this one.
const Term *path_recall(Path *path, const Term *function);

// ---- evaluate.c

Status sym_evaluate(Path *path, const Expr *expr, Sym *result);
// Expressions, some of which may be spread, as a list.
Status sym_evaluate_list(Path *path, const Expr *exprs, int count, Sym *list);

// ---- call.c

Status sym_call(Path *path, const Expr *call, bool all_outputs, Sym *result);
// An op without parameters, on tensors and numbers.
Status sym_apply_operator(Path *path, OpCode code, Sym operands, Sym *result);
Status sym_apply(Path *path, Application *application);
// The body of the op's `op` item, on these operands and parameters.
Status sym_run_definition(Path *path, const Op *op, TensorList operands, const Sym *params,
                          Sym *result);
// Of an elementwise primitive. `held_in` holds the first operand's value. See ElementRule.
Element elementwise_element(Path *path, const Op *op, const Sym *params, DType held_in, int count,
                            const Element *operands);
Status application_result(Path *path, Application *application, SymTensor *result);

// ---- claim.c

// Runs the rule's clauses, given the pattern's results, and proves the rule's claim on this path.
Status claim_prove(Path *path, const RuleCase *rule_case, TensorList outs);
// Whether a path that gave this status leaves nothing to prove.
bool claim_is_settled(Path *path, Status status);
// Whether it was proved for a match, and not only because the clauses contradict each other. In
// real arithmetic they may do so and still hold through rounding, as `a + 1e-30 == a` does.
bool claim_has_match(Path *path, Status status);
// That the replacement's element is defined and the same, given what else is assumed.
Status claim_same_element(Path *path, const Term *assumed, Element before, Element after);

// ---- pattern.c

// What the pattern leaves open: a parameter other than a float, or a parameter input.
typedef struct Opening {
    Status (*param)(void *context, const Pattern *call, int index, Sym *value);
    Status (*tensor)(void *context, const Pattern *call, int index, SymTensor **tensor);
    void *context;
} Opening;

// Whether a parameter may be an input that is only known when the model runs, and so is passed on
// as it is, without being normalised.
bool pattern_may_be_unknown(const Pattern *call, int index);
// Applies a call of the pattern to its operands, and binds the names of its parameters.
Status pattern_apply(Path *path, const Pattern *call, const Opening *opening,
                     Application *application);
