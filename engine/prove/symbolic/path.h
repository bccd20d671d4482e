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

// Variables that may be near the limits of 64 bits are numbered from here.
#define FIRST_WIDE (INT64_C(1) << 32)

typedef struct Path Path;
typedef struct Sym Sym;
typedef struct SymTensor SymTensor;

// A list of numbers whose length is not known. The terms but `length` and `bound` are functions.
typedef struct Series {
    const Term *length, *item;
    // Each of the rest may be NULL.
    const Term *position;         // Gives an item's position, so the items are distinct.
    const Term *member;           // Whether a number is an item.
    const Term *extent;           // The items are sizes, and this is the shape as in axes.h.
    const Term *bound;            // The items are axes of a tensor of this rank.
    const Term *only;             // Every item is 1 but for the one at this position.
    const struct Series *head_of; // The items are the first of this list's.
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
    SYM_RUNS,   // A list of any length: `items`, at least one of which is a SYM_RUN.
    SYM_RUN,    // Only ever an item of a SYM_RUNS, where it stands for all the items of `run`.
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
        struct SymRun *run;
        DType dtype;
    };
    union {
        const char *string;
        const Op *op;
        const double *rounded; // Of a known float in real arithmetic: see known.c.
    };
    const char *const *choices; // If it is not NULL, a string that is not known is one of these.
};

// One or more values that are not numbers, however many: see runs.c.
typedef struct SymRun {
    const Term *length;
    const Term *at; // A variable: the position of `item`.
    Sym item;
    // If `whole` is not NULL, the items are its consecutive parts along an axis, with these sizes.
    SymTensor *whole;
    const Term *axis;
    const Series *sizes;
    bool is_axis_open; // The pattern has yet to say which axis that is.
} SymRun;

struct SymTensor {
    DType dtype;   // DTYPE_UNKNOWN in a leaf until something asks: see tensor_settle.
    DType held_in; // A type that holds all its values, if one narrower than `dtype` is known.
    // With known sizes, every element; with any rank, the one at SYMBOL_INDEX.
    Element *elements;
    int count;
    Type type;                 // With known sizes.
    const Term *rank, *extent; // With any rank.
    // With any rank: unless it is NULL, a smaller extent that the elements are broadcast from.
    const Term *support;
    const Sym *contents; // With any rank: its elements as a list, if they are known so.
    // With any rank: a tensor with the same elements in the same order, if a reshape made this one.
    const SymTensor *reshaped_from;
    const Series *kept; // If Squeeze or Unsqueeze made this one: the axes that it has in common
                        // with its operand.
    bool has_widened;
    bool is_by_position; // Then, whether its element is found through a row-major position.
    const struct TensorList *sequence; // With known sizes: the tensors, if it is an ONNX sequence.
    const Term *is_constant;           // Made when it is first asked for.
    const Sym *literal;                // Of a leaf that a literal matches.
    int name;                          // Of a leaf's variable; otherwise 0.
    int tag;                           // Of its marks, in an operand of a gradient op; otherwise 0.
    struct SymRun *run; // With any rank: if it is not NULL, this is a run's first item, and stands
                        // for them all.
    SymTensor *typed_like; // Of a leaf with no dtype yet: another that must have the same.
    SymTensor *stands_for; // That operand, unmarked.
    uint64_t checks;       // Those of Path.checks that computing it makes, as bits.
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
    // An element that says which of so many items is meant, as an integer.
    Status (*position)(Path *path, const SymTensor *position, const Term *count, const Term **at);
} Domain;

typedef struct Fork {
    int taken, count;
} Fork;

typedef struct Trail {
    Arena *arena;
    VEC(Fork) forks;
    int next;
} Trail;

// What the prover could not follow or could not prove, and where in the rule.
typedef struct Impasse {
    const char *what;
    const Span *span; // NULL until the evaluation has returned to the rule's own text.
} Impasse;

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
    const struct Block *block; // Within a total there: the indices that it runs over.
    bool in_guard;             // Within a rule's `where`, whose ops are built but may never run.
    bool in_valid; // Within valid(...), which makes guards of dtypes and of definitions' `where`s.

    const Term *assumed;
    bool proving; // Requirements must be proved. Otherwise they are conditions of the match.
    // Within a branch or a comprehension that is not followed case by case: what is known there,
    // and what has been required there. Otherwise NULL.
    const Term *context, *needed;
    // The position that the innermost comprehension over a series is at, and how many there are.
    const Term *sample;
    int sample_count;
    TermMap fixed;            // The values that cases have given to variables.
    TermMap attributes;       // The variables that stand for float parameters.
    TermMap positions;        // For each list of axes that has been met, its Series.position.
    TermMap index_tensors;    // The names of the leaves that have been used as indices.
    TermMap factored;         // Extents whose number of elements is best spelt as a product.
    VEC(Series) enumerations; // Ascending lists of axes, each with its `member` and `position`.
    TermVec functions;        // For path_recall.
    int names, tags;
    int checks;      // How many checks of an operand's values have been taken to pass.
    int first_local; // Within the item of a run: the first name that may differ from item to item.
    bool has_differentiated;
    bool is_scouting;        // Nothing is proved, or asked of the solver: see any_rank/guesses.c.
    const Term *cases;       // Those of the assumptions that path_branch has chosen.
    bool expects_rejection;  // By a `where`, so it is worth asking after each.
    bool keeps_rows;         // A Reshape of the pattern keeps the size of the last axis.
    bool skips_background;   // Of the pattern: see any_rank/cases.c.
    struct Guesses *guesses; // NULL with known sizes.
    struct Tape *tape;       // What a gradient of any rank goes back through.

    bool rejected;        // There is no match on this path.
    bool wants_contents;  // It stopped for want of the value of an integer element.
    Impasse obstacle;     // Why it is STATUS_UNSUPPORTED.
    Impasse skipped;      // The first condition left out, or call taken for any tensor.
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
Status path_unsupported_op(Path *path, const Op *op);
// Returns the status of a part of the rule, and blames that part if no smaller one has been.
Status path_blame(Path *path, const Span *span, Status status);
// Goes on without the part that has just been blamed.
void path_skip(Path *path);
// For the report: "`Conv(x, w)`: the elements may differ".
const char *path_explain(const Path *path);
// A new unknown. `wide` is for an integer that may be near the limits of 64 bits.
const Term *path_variable(Path *path, Sort sort, bool wide);
// A new unknown function of an integer.
const Term *path_function(Path *path, Sort sort, bool wide);
// Whether it has an unknown with this name or a later one.
bool term_has_name_from(Terms *terms, const Term *term, int first);
bool term_is_wide(Terms *terms, const Term *integer);

// For what is true on this path, or defines a new unknown.
void path_assume(Path *path, const Term *fact);
// For what must hold for the evaluation to go on.
Status path_require(Path *path, const Term *condition);
// Before an op requires something of an operand's values, which only running it checks. False if
// the op is known not to run.
bool path_checks_values(Path *path);
// The bits of the checks from the number `first` on, or 0 if there are too many. `as_one` merges
// them first, for a step that makes either all of them or none.
uint64_t path_checks_since(Path *path, int first, bool as_one);
// Whether the engine may have taken it on trust that the current step is valid. In a `where` it
// does so if a size is symbolic. Nothing is run there to show otherwise, so the step's requirements
// must be proved, and are no conditions of the match.
bool path_is_on_trust(const Path *path);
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

static inline const SymTensor *tensor_origin(const SymTensor *tensor) {
    return tensor->reshaped_from ? tensor->reshaped_from : tensor;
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
// The sum of the first `count` items, which must be integers. The list must have that many.
const Term *series_prefix(Path *path, const Series *series, const Term *count);
// The positions below `length` for which the function `filter` holds.
Status series_filter(Path *path, const Term *length, const Term *filter, Series *kept);
Status list_range(Path *path, const Term *start, const Term *stop, int64_t step, Sym *result);
Status list_join(Path *path, Sym a, Sym b, Sym *result);
Status list_repeat(Path *path, Sym list, const Term *times, Sym *result);
Status list_index(Path *path, Sym list, const Term *index, Sym *result);
Status list_slice(Path *path, Sym list, const Sym bounds[3], Sym *result);
// A position that counts from the end if it is negative.
const Term *path_wrap(Path *path, const Term *position, const Term *length);

// ---- runs.c

Sym sym_run(Path *path, SymRun run);
// The run, if the list is that and nothing else; otherwise NULL.
SymRun *list_as_run(Sym list);
// At a position that is in range.
Sym run_item(Path *path, const SymRun *run, const Term *position);
// A new variable that may be any position below `length`, which must be positive.
const Term *run_any_position(Path *path, const Term *length);
// Evaluates a comprehension whose elements are not numbers over a SYM_RUN or a SYM_SERIES.
Status run_map(Path *path, const Expr *comprehension, Sym source, Sym *result);
// The items from `start` to `stop`, which must be in range.
Status run_between(Path *path, const SymRun *run, const Term *start, const Term *stop, Sym *result);
// The positions from `start` on, along an axis that is counted from the first.
SymTensor *tensor_part(Path *path, const SymTensor *x, const Term *axis, const Term *start,
                       const Term *size);
// The run of the consecutive parts of a tensor. There must be at least one size.
SymRun run_of_parts(Path *path, SymTensor *whole, const Term *axis, const Series *sizes);

// ---- sequences.c

Status sym_sequence_op(Path *path, Application *application);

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
