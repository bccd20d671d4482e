// Compiled rules: the one form that the matcher runs, the checker reads and the database stores.
//
// Names are gone: a variable is a slot of its case's frame, a parameter is an index into its op's
// list, and every `def` has been expanded into an EXPR_BLOCK with slots of its own.
#pragma once

#include "base/source.h"
#include "ir/op.h"
#include "ops/opcode.h"

typedef enum Builtin {
    BUILTIN_SHAPE,
    BUILTIN_RANK,
    BUILTIN_NUMEL,
    BUILTIN_DTYPE,
    BUILTIN_CONST,
    BUILTIN_VALUES,
    BUILTIN_USES,
    BUILTIN_LEN,
    BUILTIN_RANGE,
    BUILTIN_ALL,
    BUILTIN_ANY,
    BUILTIN_SUM,
    BUILTIN_MIN,
    BUILTIN_MAX,
    BUILTIN_ABS,
    BUILTIN_SORTED,
    BUILTIN_REVERSED,
    BUILTIN_PRODUCT,
    BUILTIN_INDEX,
    BUILTIN_SQRT,
    BUILTIN_BROADCAST,
    BUILTIN_TENSOR,
    BUILTIN_GRAD,
    // All the outputs of the node that its argument, an EXPR_CALL, builds. It has no name: the
    // compiler adds it where an op with several outputs is called and only a list will do.
    BUILTIN_OUTPUTS,
    // The names of these two are not reserved.
    BUILTIN_STATIC,
    BUILTIN_VALID,
    BUILTIN_UNDEFINED, // The whole body of an op that has no definition. It takes the op's name.
    // Nor are these names reserved. The checker never sees either: see plain.h.
    BUILTIN_HINT,
    BUILTIN_HINTED,
    // Nor these, which only an `accept` item can call.
    BUILTIN_OPSET,
    BUILTIN_ASKED,
    BUILTIN_COUNT
} Builtin;

typedef enum ExprKind {
    EXPR_NONE,          // A bound that a slice leaves out.
    EXPR_BOOL,          // `integer`
    EXPR_INT,           // `integer`
    EXPR_FLOAT,         // `real`
    EXPR_STRING,        // `string`
    EXPR_DTYPE,         // `dtype`
    EXPR_OP_NAME,       // `op`: the variable of a `for`, used as a value.
    EXPR_VARIABLE,      // `slot`
    EXPR_LIST,          // The items.
    EXPR_SPREAD,        // *list, within a list or a call.
    EXPR_COMPREHENSION, // `slot`; the list, the element, and perhaps the filter.
    EXPR_INDEX,         // The list and the index.
    EXPR_SLICE,         // The list, start, stop and step.
    EXPR_IF,            // The condition and the two results.
    EXPR_OR,
    EXPR_AND,
    EXPR_NOT,
    EXPR_EQUAL,
    EXPR_NOT_EQUAL,
    EXPR_LESS,
    EXPR_LESS_EQUAL,
    EXPR_GREATER,
    EXPR_GREATER_EQUAL,
    EXPR_IN,
    EXPR_NOT_IN,
    EXPR_ADD, // From here to EXPR_DIVIDE they build an op if either side is a tensor.
    EXPR_SUBTRACT,
    EXPR_MULTIPLY,
    EXPR_NEGATE,
    EXPR_DIVIDE,
    EXPR_FLOOR_DIVIDE,
    EXPR_MODULO,
    EXPR_BUILTIN, // `builtin`; the arguments, with no spread. `min` and `max` get one list.
    // `op`; the operands, then the keywords. A parameter input given by position is a keyword too.
    EXPR_CALL,
    EXPR_KEYWORD, // In a call: `param`; its value.
    EXPR_PARAMS,  // In a call: **attrs, with the variable as its argument.
    EXPR_BLOCK,   // The clauses, then the result.
    EXPR_LET,     // In a block: `slot`; the value.
    EXPR_WHERE,   // In a block: the condition.
    // A tensor or a total over a shape's indices: `builtin` is tensor, sum, product, min or max.
    // Its argument is a comprehension, which has the shape in the place of a list.
    EXPR_NDINDEX,
    EXPR_ELEMENT, // The tensor and the list of its coordinates.
    EXPR_NEXT,    // The first element that its argument, a comprehension, gives.
    EXPR_WHEN,    // In a block: a condition that only says whether the rewrite is worthwhile.
    EXPR_KIND_COUNT
} ExprKind;

typedef struct Expr {
    ExprKind kind;
    int arg_count;
    const struct Expr *args;
    union {
        int64_t integer;
        double real;
        const char *string;
        DType dtype;
        int slot;
        int param;
        Builtin builtin;
        const Op *op;
    };
    Span span; // Within the rule's `source`. What came from a `def` has the span of the call.
} Expr;

// The reduction that an EXPR_NDINDEX takes: OP_IDENTITY for a tensor, and OP_OPAQUE if it has none.
OpCode ndindex_reduction(const Expr *expr);
bool expr_reads_slot(const Expr *expr, int slot);
// Whether two expressions are alike but for their spans.
bool expr_same(const Expr *a, const Expr *b);
// A copy of `expr` with these arguments.
Expr expr_with_args(Arena *arena, Expr expr, int count, const Expr *args);

enum { NO_SLOT = -1 };

typedef enum PatternKind {
    PATTERN_ANY,     // x or _: one tensor.
    PATTERN_LITERAL, // A constant whose elements all equal `literal`.
    PATTERN_CALL,    // One output of a node.
    PATTERN_RUN,     // *xs or *_: any run of operands.
    PATTERN_OUTPUTS, // *Split(...) among operands, or Split(...) as a root: all outputs in order.
    // *[P for x in xs]: one or more operands, each of which matches its one operand. It is the only
    // run among the operands of its call.
    PATTERN_EACH,
} PatternKind;

// A slot that each item of a PATTERN_EACH binds anew, and the list that gathers its values.
typedef struct Gathering {
    int item, list; // `list` may be NO_SLOT. Nothing else in the pattern names it.
} Gathering;

typedef struct Pattern Pattern;

typedef enum ParamPatternKind {
    PARAM_PATTERN_DEFAULT, // Left out: only its default.
    PARAM_PATTERN_REST,    // Covered by **attrs or **_.
    PARAM_PATTERN_BIND,    // axes=a, or axes=_ with NO_SLOT. A repeated name must be equal.
    PARAM_PATTERN_EQUAL,   // keepdims=0
    PARAM_PATTERN_TENSOR,  // A parameter input, by position.
} ParamPatternKind;

typedef struct ParamPattern {
    ParamPatternKind kind;
    int slot;
    const Expr *value; // Reads no variable of the pattern.
    const Pattern *tensor;
} ParamPattern;

struct Pattern {
    PatternKind kind;
    int slot;  // The variable, or the name after `as`. A slot that is met twice must agree.
    int alias; // The second name in `x as y`.
    const Expr *literal; // A number; reads no variable of the pattern.
    // For PATTERN_CALL and PATTERN_OUTPUTS:
    const Op *op;
    int output;
    int operand_count;
    const Pattern *operands;
    const ParamPattern *params; // One for each of op->params.
    int rest_slot;              // The name after **.
    int gathering_count;        // For PATTERN_EACH.
    const Gathering *gatherings;
    Span span;
};

// Whether it stands for a list of operands.
static inline bool pattern_is_run(const Pattern *pattern) {
    return pattern->kind >= PATTERN_RUN;
}

// Its operands and then its parameter inputs, among which may be NULLs.
static inline int pattern_part_count(const Pattern *pattern) {
    return pattern->operand_count + (pattern->op ? pattern->op->param_count : 0);
}

static inline const Pattern *pattern_part(const Pattern *pattern, int index) {
    return index < pattern->operand_count ? &pattern->operands[index]
                                          : pattern->params[index - pattern->operand_count].tensor;
}

// Whether a call leaves a parameter open that is a float or an element. The checker has only a
// sample of its value.
bool pattern_param_is_sampled(const Pattern *call, int index);
bool pattern_has_samples(const Pattern *call);

// A rule with one value for each `for`, and one side of each alternative.
typedef struct RuleCase {
    const char *label; // "F = Relu, `x * x`"; NULL if there was nothing to choose.
    const Pattern *roots;
    int root_count;   // 0 in an `op`, whose operands and then parameters fill the first slots.
    bool list_result; // `out` and the replacement are lists; in an `op`, the result may be one.
    int out_slot;
    // Read the body with rule_body(rule_case): a shipped one is decoded when it is first needed.
    const Expr *decoded_body;
    const struct DeferredBody *deferred_body;
    const Expr *(*decode_body)(const struct RuleCase *rule_case);
    int slot_count;
    const char *const *slot_names;
} RuleCase;

// An EXPR_BLOCK. In an `inplace` item its result is the variable that is aliased or modified.
static inline const Expr *rule_body(const RuleCase *rule_case) {
    const Expr *body = __atomic_load_n(&rule_case->decoded_body, __ATOMIC_ACQUIRE);
    return body ? body : rule_case->decode_body(rule_case);
}

// How many nodes its pattern covers. A rule's cases descend by this.
int case_count_calls(const RuleCase *rule_case);

// A test has the name of its rule, and one case without a pattern. Its first clause is a `let` that
// describes its inputs, and the others expect a tensor for each of them in that slot. Its result
// lists the graph and then, unless the rule must leave that alone, what the rule must make of it.
//
// An `accept` item has the name of its runtime. Each case has one root, which may also be a literal
// string, and the result `true`. Its `tags` hold the name of each case's op, or that string.
typedef enum RuleKind { RULE_REWRITE, RULE_INPLACE, RULE_OP, RULE_TEST, RULE_ACCEPT } RuleKind;

// The parts of the list that describes an input. A size is a number or a name. The contents of a
// constant are one number for all elements, a list of them, or [] if any will do.
enum {
    TEST_INPUT_NAME,
    TEST_INPUT_DTYPE,
    TEST_INPUT_SIZES,
    TEST_INPUT_IS_CONSTANT,
    TEST_INPUT_CONTENTS,
    TEST_INPUT_PARTS
};

// What the flag `allow` can silence.
typedef enum RuleWarning {
    WARNING_UNUSED,
    WARNING_SHADOWED,
    WARNING_LOOP,
    WARNING_FREES_NOTHING,
    WARNING_VARIABLE,
    WARNING_COUNT
} RuleWarning;

extern const char *const rule_warning_names[WARNING_COUNT];

// The distance between two built-in phases.
#define PHASE_STEP (INT64_C(1) << 24)

// Without the flag `phase`, each negative priority is a phase of its own.
static inline int64_t phase_of_priority(int priority) {
    return priority < 0 ? priority * PHASE_STEP : 0;
}

struct Rule {
    RuleKind kind;
    const char *name;
    bool shipped;
    const char *file;   // For a shipped rule, as "rules/simplify/reshape.rules".
    int line, column;   // Of the first character of `source`.
    const char *doc;    // "" if it has none.
    const char *source; // The item's text.
    const char *hash;   // In hexadecimal; covers every `def` and `op` that the item reaches.
    uint64_t text_hash; // Covers only the item and its `def`s.
    bool real, mandatory, lower, off;
    bool legalize; // It fires only where a runtime needs it. Such a rule is also `lower`.
    bool modifies; // Of an `inplace` item; otherwise it aliases.
    int priority;
    int64_t phase;    // The rule waits until no rule of a higher one can fire. The main one is 0.
    unsigned allowed; // A bit for each RuleWarning.
    const char *const *tags;
    int tag_count;
    const RuleCase *cases; // NULL in a shipped `accept` item: see rule_case_at.
    const struct Decoder *deferred_cases;
    int case_count;
    const Op *op;   // What an `op` item defines.
    bool primitive; // That op is in C, and the item says what it must compute.
};

typedef VEC(const Rule *) RuleVec;

// A run needs few cases of the shipped `accept` items, so they are decoded here, into the arena.
const RuleCase *rule_case_at(Arena *arena, const Rule *rule, int index);

// The text of a span of the rule, with each run of white space as one space.
const char *rule_excerpt(Arena *arena, const Rule *rule, Span span);
// The line of the rule's file on which a span starts.
int rule_line(const Rule *rule, Span span);

// Reports a warning at the rule, with the way to silence it, unless the rule allows it.
void rule_warn(Diagnostics *diagnostics, const Rule *rule, RuleWarning warning, const char *format,
               ...) __attribute__((format(printf, 4, 5)));

// False if the op is known to have a single output.
bool op_may_have_several_outputs(const Op *op);
// Whether its `op` item has no body, so that nothing is known of its results.
bool op_is_undefined(const Op *op);

typedef VEC(const char *) NameList;
// Unless the list has it already.
void name_list_add(Arena *arena, NameList *list, const char *name);
// The names that the item's pattern, parameters or clauses bind and that nothing reads.
NameList rule_unused_variables(Arena *arena, const Rule *rule);
