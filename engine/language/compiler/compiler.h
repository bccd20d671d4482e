// What the parts of the compiler share. It checks names and kinds and builds rules in one pass over
// the syntax. All that it builds is scratch: a library gets only what it loads from their code.
//
// After an error, a function still returns something that fits everywhere, so that the rest of the
// item is checked and nothing is reported twice.
#pragma once

#include "language/builtins.h"
#include "language/code.h"
#include "language/compiler/syntax.h"
#include "language/datum.h"

typedef enum Progress { PROGRESS_NONE, PROGRESS_STARTED, PROGRESS_DONE, PROGRESS_FAILED } Progress;

typedef struct File File;

// A phase's place, and the distance to the next that was there before it.
typedef struct PhasePlace {
    int64_t place, step;
} PhasePlace;

// An item. One that others can name is compiled when it is first needed, so order does not matter.
typedef struct Entry {
    const Item *item;
    const File *file;
    Progress progress;
    struct Entry *namesake; // An earlier `op` of this name; for a `def`, a later one.
    const Op *op;
    PhasePlace phase;
} Entry;

typedef enum Origin {
    ORIGIN_USER,
    ORIGIN_EDITION,  // A copy of one of the library's files, which stands in for it.
    ORIGIN_SHIPPED,  // Read only for its defs, patterns and constants.
    ORIGIN_REPLACED, // The same, where the unit has an edition of it.
} Origin;

struct File {
    const Source *source;
    Origin origin;
    Entry *entries;
    int entry_count;
    Table defs; // With the named patterns.
    Table constants;
};

// The files that are compiled together.
typedef struct Unit {
    const Library *library;
    Arena *arena;
    Diagnostics *diagnostics;
    VEC(File *) files;
    File *helpers;            // The compiler's own defs, once one is needed.
    Table ops, rules, phases; // Of entries, by name.
    Table library_defs, user_defs, replaced_defs;
    Table spellings;  // Of the new ops.
    RuleVec compiled; // Each after the ops that it names.
    int depth;        // Of the compiler's own recursion.
    bool warned_of_edits;
    Table warned_places;
} Unit;

// Whether a condition is known to hold in this case, as `F == Relu` and `given(b)` are. Only the
// code that it lets run is compiled, since the rest may suit only the other cases.
typedef enum Decision { UNDECIDED, DECIDED_TRUE, DECIDED_FALSE } Decision;

typedef struct Typed {
    Expr expr;
    Kinds kinds;
    const Pattern *rest_of; // For what **attrs binds, the pattern that it came from.
    Decision decision;
    bool left_out;    // It is a name that this case's alternatives do not bind.
    bool unreachable; // It is a block with a `where` that is decided to be false.
} Typed;

typedef VEC(Expr) ExprVec;
typedef VEC(int) Positions;
typedef struct Choices Choices;

typedef struct ScopedName {
    const char *name;
    Typed value; // A variable or a constant.
    const struct ScopedName *outer;
} ScopedName;

// The state of one case of one item.
typedef struct Compiler {
    Unit *unit;
    Arena *arena;
    const Entry *entry;
    const Entry *inside; // The `def` that is being expanded, or else `entry`.
    Span call;           // The outermost call of that `def`.
    const char *label;   // Of the case.
    const ScopedName *scope;
    const char *constant; // If set, what is being compiled, which may read no variable.
    bool in_element;      // Within tensor(... for i in ndindex(...)).
    bool unchecked; // Within code that the checker leaves out, which may therefore read hints.
    Choices *choices;
    unsigned allowed;      // As in a Rule.
    bool asks_given;       // Whether `given` has been called.
    Positions asked_slots; // The variables for which it has been decided to hold.
    NameList slots;
    uint64_t hash;
    int depth, size;
    bool failed, exhausted;
} Compiler;

// What a place in the syntax takes. `role` completes "... must be a tensor".
typedef struct Want {
    Kinds kinds;
    const char *role;
    Kinds left_out; // Where "" will do as well: KIND_STRING, or lists of that.
} Want;

#define WANT_ANY ((Want){KINDS_ANY, NULL, 0})
#define KINDS_CONDITION (KINDS_NUMBER | KINDS_LIST(KINDS_ANY))

// ---- compiler.c

Compiler compiler_for(Unit *unit, const Entry *entry);
// Returns the value that stands for an error.
Typed compiler_error(Compiler *compiler, Span span, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// The same, for an error that has been reported.
Typed compiler_give_up(Compiler *compiler);
// "; did you mean 'x'?", or "".
const char *compiler_suggest(Compiler *compiler, const Suggestion *suggestion);
// Counts one level of recursion and one node against the limits. Leave only if it is true.
bool compiler_enter(Compiler *compiler, Span span);
void compiler_leave(Compiler *compiler);
// Where a span of the syntax lies in the compiled rule's source.
Span compiler_span(const Compiler *compiler, Span span);
// A node with `count` of the arguments, which are copied.
Typed compiler_node(Compiler *compiler, ExprKind kind, Span span, Kinds kinds, int count,
                    const Expr *args);
Typed compiler_operator(Compiler *compiler, ExprKind kind, Span span, Kinds kinds, Expr a, Expr b);
Typed compiler_builtin(Compiler *compiler, Builtin builtin, Span span, Kinds kinds, Expr argument);
Typed compiler_variable(Compiler *compiler, int slot, Kinds kinds, Span span);
Typed compiler_integer(Compiler *compiler, int64_t value, Span span);
Typed compiler_decided(Compiler *compiler, bool holds, Span span);
// The literal for a number, a string, a dtype or an op.
Typed compiler_scalar(Compiler *compiler, Datum value, Span span);
// Gives a name a value that needs no slot.
void compiler_alias(Compiler *compiler, const char *name, Span span, Typed value);
// Gives a name a new slot, and returns that.
int compiler_bind(Compiler *compiler, const char *name, Span span, Typed value);
// The same, with a `let` that fills the slot.
int compiler_store(Compiler *compiler, const char *name, Span span, Typed value, ExprVec *clauses);
// Stores the value unless it is a variable or a literal, which needs no slot.
void compiler_let(Compiler *compiler, const char *name, Span span, Typed value, ExprVec *clauses);

typedef struct Caller {
    const Entry *inside;
    const ScopedName *scope;
} Caller;

// Goes on within a def, a named pattern or a constant, where no variable is in scope.
Caller compiler_step_into(Compiler *compiler, const Entry *entry, Span call);
void compiler_step_out(Compiler *compiler, Caller caller);
const ScopedName *compiler_lookup(const Compiler *compiler, const char *name);
// Runs a compiled expression that reads no variable.
bool compiler_evaluate(Compiler *compiler, const Expr *expr, Span span, Datum *value);

// ---- unit.c

// Reports every error. Otherwise the result holds the files' items, each after its ops.
bool unit_compile(const Library *library, Arena *arena, const Source *sources, int count,
                  Diagnostics *diagnostics, RuleVec *compiled);
// Whether the item's code can name such an op, `def` or named pattern. These compile nothing.
bool unit_has_op(const Compiler *compiler, const char *name);
Entry *unit_find_def(const Compiler *compiler, const char *name);
Entry *unit_find_def_from(const Unit *unit, const File *file, const char *name);
// One of the compiler's own defs, all of which are in `source`.
const Entry *unit_helper(Unit *unit, const Source *source, const char *name);
// For an item that stands for several with names of their own.
void unit_declare_rule(Compiler *compiler, const char *name);
// The op that unit_has_op promised; NULL after an error.
const Op *unit_use_op(Compiler *compiler, const char *name, Span span);
// Whether a def, a named pattern, a constant or a phase is sound and can be used here.
bool unit_use_def(Compiler *compiler, Entry *def, Span span);
void unit_offer_ops(const Compiler *compiler, Suggestion *suggestion);
void unit_offer_defs(const Compiler *compiler, Suggestion *suggestion);

// ---- attributes.c

// The position of an op's operand; -1, with an error, if it has none of that name.
int compile_operand_name(Compiler *compiler, const Op *op, const char *name, Span span);
// Fills in `params`, which are the op's and have only their names yet, from the item's signature.
void compile_attributes(Compiler *compiler, const Op *op, ParamSpec *params);
// Tells the author of an attribute that is named for a type, but has none, to declare one.
void check_undeclared_attributes(Compiler *compiler, const Op *op);

// ---- headings.c, and the files that compile each kind of item

typedef enum Flag {
    FLAG_REAL,
    FLAG_MANDATORY,
    FLAG_LOWER,
    FLAG_LEGALIZE,
    FLAG_OFF,
    FLAG_PRIORITY,
    FLAG_PHASE,
    FLAG_TAGS,
    FLAG_ALLOW,
    FLAG_DOMAIN,
    FLAG_NAME,
    FLAG_SINCE,
    FLAG_INPUTS,
    FLAG_WINDOW,
    FLAG_QUANTIZES,
    FLAG_DEQUANTIZES,
    FLAG_PRIMITIVE,
    FLAG_COUNT
} Flag;

typedef struct Flags {
    Datum values[FLAG_COUNT]; // DATUM_UNBOUND for one that is absent.
    Span spans[FLAG_COUNT];
} Flags;

// A rule with what every kind of item has. Its flags go to `flags`.
Rule *compile_heading(Compiler *compiler, Flags *flags);
// The same for a `rule` or an `inplace` item, with its flags applied.
Rule *compile_rule_heading(Compiler *compiler);
// These return false after an error.
bool compile_rule_item(Unit *unit, Entry *entry);
bool compile_op_item(Unit *unit, Entry *entry);
bool compile_test_item(Unit *unit, Entry *entry);
bool compile_phase_item(Unit *unit, Entry *entry);
bool check_named_pattern(Unit *unit, Entry *entry);
PhasePlace compile_phase_name(Compiler *compiler, const Syntax *syntax);

// ---- cases.c

// Which of `count` choices this case takes. Every case that has made the same choices so far must
// ask the same.
int compiler_choose(Compiler *compiler, int count);
// Adds a choice to the case's label.
void compiler_label(Compiler *compiler, const char *choice);

// ---- expansion.c

typedef struct Expansion Expansion;

// Whether it is that of a named pattern's variable, or of one that the compiler has made.
static inline bool is_hidden_name(const char *name) {
    return strchr(name, '.');
}

// Comes before the dot if the named pattern is used within *[P for x in xs].
#define PER_ITEM_MARK "[]"

// The item's pattern for this case.
const Syntax *expand_pattern(Compiler *compiler, Expansion **result);
// Once that has been compiled, declares what it leaves out and adds the clauses of its named
// patterns. False if one of those is decided to be false.
bool compile_pattern_clauses(Expansion *expansion, ExprVec *clauses);
// Whether a named pattern can be compiled with its parameters as variables.
bool pattern_stands_alone(const Compiler *compiler);

// ---- patterns.c

// Fills in the roots and `out`, and binds the pattern's variables, some of them by clauses.
void compile_pattern(Compiler *compiler, const Syntax *syntax, RuleCase *rule_case,
                     ExprVec *clauses);
// Whether the syntax names no op, and no variable but those that are `bound`.
bool is_constant_syntax(const Compiler *compiler, const Syntax *syntax, const ScopedName *bound);

// ---- left_out.c

// What a name stands for if the case's alternatives do not bind it.
Typed left_out_value(bool is_list);
// Whether it is such a name, or "".
bool is_left_out(Typed value);
bool is_left_out_syntax(const Syntax *syntax);
// Whether a value of these kinds may turn out to be "".
bool may_be_left_out(Kinds kinds);
Typed report_left_out(Compiler *compiler, Span span);
Typed compile_given(Compiler *compiler, const Syntax *call);
// Adds a read of each variable of the pattern that only `given` mentions, so that it counts as
// used.
void mention_asked_slots(Compiler *compiler, int pattern_slots, Expr *block);
// Whether an operand that is followed by others can be left out. If not, that is an error.
bool check_gap(Compiler *compiler, const Op *op, int position, Span span);
// The arguments of a call for its first `count`, which are these operands.
ExprVec close_gaps(Compiler *compiler, const Op *op, const Syntax *call, const Typed *operands,
                   int count);
// The value of op_gaps_param.
const Expr *compile_gaps(Compiler *compiler, Positions gaps, Span span);
// The list `operands` with "" at each of `gaps`.
Typed compile_with_gaps(Compiler *compiler, Typed operands, Typed gaps, Span span);

// A `*xs` that ends the operands of a pattern whose op may have gaps.
typedef struct GappedRun {
    const Syntax *syntax; // Its name.
    int operands, gaps;   // The slots of what the node has.
    int start;            // Its position within the op's own `*xs`.
    Positions stated;     // The gaps that the pattern has before it.
    Positions inner;      // Those of them that come before an operand.
} GappedRun;

Typed compile_run_with_gaps(Compiler *compiler, const GappedRun *run);

// ---- unpacking.c

// `let a, b = xs`
void compile_unpacking(Compiler *compiler, const Syntax *let, ExprVec *clauses);
// A comprehension over `source`, whose variable has these kinds.
Typed compile_each(Compiler *compiler, const Syntax *syntax, Typed source, Kinds variable,
                   Want item);
Typed compile_zip(Compiler *compiler, const Syntax *call);
// Whether a comprehension is `for a, b in zip(xs, ys)`, which compile_zipped then compiles.
bool is_zipped(const Compiler *compiler, const Syntax *each);
Typed compile_zipped(Compiler *compiler, const Syntax *each, Want item);

// ---- expressions.c

Typed compile_expr(Compiler *compiler, const Syntax *syntax, Want want);
// A number or a list, which is true unless it is 0 or empty.
Typed compile_condition(Compiler *compiler, const Syntax *syntax);
// An expression that reads no variable and builds no op; `what` names it in messages.
Typed compile_constant(Compiler *compiler, const Syntax *syntax, Want want, const char *what);
// A list of these items, among which may be spreads.
Typed compile_list(Compiler *compiler, Span span, Syntax *const *items, int count, Want want);
// An item of a list or an operand: a value, or a spread, whose kinds are its elements'.
Typed compile_element(Compiler *compiler, const Syntax *syntax, Want want);
// Adds the first `count` clauses of a block. Stops, and returns false, at a `where` that is decided
// to be false.
bool compile_clauses(Compiler *compiler, const Syntax *block, int count, ExprVec *clauses);
// A block whose clauses follow those given.
Typed compile_block(Compiler *compiler, const Syntax *block, ExprVec clauses, Want want);

// ---- elements.c

// Whether subscripting this reads an element, which compile_read then compiles.
bool is_read_of_element(const Compiler *compiler, Typed subject);
Typed compile_read(Compiler *compiler, const Syntax *syntax, Typed tensor);
// False unless the call is of `next`, or runs over `ndindex`.
bool compile_element_call(Compiler *compiler, const Syntax *call, Typed *result);

// ---- operators.c

Typed compile_operator(Compiler *compiler, const Syntax *syntax);

// ---- literals.c

// A number or a string, with the minus before a number if `negated`.
Typed compile_literal(Compiler *compiler, const Syntax *syntax, bool negated);
Typed compile_name(Compiler *compiler, const Syntax *syntax);
// Whether it is `pi`, `true`, a dtype or the like.
bool is_constant_name(const char *name);
// The constant that a name such as `True` or `float` is likely a slip for; else NULL.
const char *constant_meant_by(const char *name);

// ---- calls.c

Typed compile_call(Compiler *compiler, const Syntax *syntax, Want want);
// The op that a name stands for where it is called, if any. Sets `*op` to NULL after an error.
bool call_names_op(Compiler *compiler, const Syntax *call, const Op **op);
void call_report_unknown(Compiler *compiler, const Syntax *call);
// The parameter that a keyword names, or that lies at a position past the operands; else -1, after
// an error. `given`, which has a flag for each parameter, catches repeats.
int call_param(Compiler *compiler, const Op *op, const Syntax *argument, int position, bool *given);
// Whether a position is an operand's and not a parameter input's.
bool call_takes_operand(const Op *op, int position);
// `open` says that a run or a spread may add more.
void call_check_operands(Compiler *compiler, const Op *op, Span span, int count, bool open);
// Reports positional arguments that follow keywords.
bool call_check_order(Compiler *compiler, const Syntax *call);
Want call_want(Compiler *compiler, const Op *op, int param, bool or_tensor);
// Reports a string that is not among a parameter's choices.
void call_check_choice(Compiler *compiler, const ParamSpec *spec, const Expr *value, Span span);
// Whether it calls a function whose name is not reserved, and no def or op has taken that name.
bool calls_word(const Compiler *compiler, const Syntax *syntax, const char *word);

// ---- builtins.c

void builtin_offer(Suggestion *suggestion);
Typed compile_builtin(Compiler *compiler, Builtin builtin, const Syntax *call);
// False unless the call is of a function whose name is not reserved.
bool compile_word_call(Compiler *compiler, const Syntax *call, Want want, Typed *result);

// ---- defs.c

// Reports a list of parameters that is not names, at most one *name, and then name=default.
bool check_signature(Compiler *compiler, const Syntax *params);
// A parameter's own syntax, without the star.
const Syntax *signature_name(const Syntax *param);
// Checks a `def` alone, with parameters that may be anything.
bool check_def(Unit *unit, Entry *def);
Typed compile_def_call(Compiler *compiler, Entry *def, const Syntax *call);
// With a value for each parameter.
Typed expand_def(Compiler *compiler, const Entry *def, Span call, const Typed *values);
bool check_file_constant(Unit *unit, Entry *entry);
// False unless the file has a constant of that name.
bool compile_file_constant(Compiler *compiler, const char *name, Span span, Typed *value);
