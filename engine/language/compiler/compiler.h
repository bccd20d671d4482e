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

// An item. An `op` or a `def` is compiled when it is first needed, so order does not matter.
typedef struct Entry {
    const Item *item;
    const File *file;
    Progress progress;
    struct Entry *namesake; // An earlier `op` of this name; for a `def`, a later one.
    const Op *op;
} Entry;

typedef enum Origin {
    ORIGIN_USER,
    ORIGIN_EDITION,  // A copy of one of the library's files, which stands in for it.
    ORIGIN_SHIPPED,  // Read only for its `def`s.
    ORIGIN_REPLACED, // The same, where the unit has an edition of it.
} Origin;

struct File {
    const Source *source;
    Origin origin;
    Entry *entries;
    int entry_count;
    Table defs;
};

// The files that are compiled together.
typedef struct Unit {
    const Library *library;
    Arena *arena;
    Diagnostics *diagnostics;
    VEC(File *) files;
    Table ops, rules; // Of entries, by name.
    Table library_defs, user_defs, replaced_defs;
    Table spellings;  // Of the new ops.
    RuleVec compiled; // Each after the ops that it names.
    int depth;        // Of the compiler's own recursion.
    bool warned_of_edits;
} Unit;

typedef struct Typed {
    Expr expr;
    Kinds kinds;
    const Pattern *rest_of; // For what **attrs binds, the pattern that it came from.
} Typed;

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
    NameList slots;
    uint64_t hash;
    int depth, size;
    bool failed, exhausted;
} Compiler;

// What a place in the syntax takes. `role` completes "... must be a tensor".
typedef struct Want {
    Kinds kinds;
    const char *role;
} Want;

#define WANT_ANY ((Want){KINDS_ANY, NULL})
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
// Gives a name a value that needs no slot.
void compiler_alias(Compiler *compiler, const char *name, Span span, Typed value);
// Gives a name a new slot, and returns that.
int compiler_bind(Compiler *compiler, const char *name, Span span, Typed value);
const ScopedName *compiler_lookup(const Compiler *compiler, const char *name);
// Runs a compiled expression that reads no variable.
bool compiler_evaluate(Compiler *compiler, const Expr *expr, Span span, Datum *value);

// ---- unit.c

// Reports every error. Otherwise the result holds the files' items, each after its ops.
bool unit_compile(const Library *library, Arena *arena, const Source *sources, int count,
                  Diagnostics *diagnostics, RuleVec *compiled);
// Whether the item's code can name such an op or `def`. These two compile nothing.
bool unit_has_op(const Compiler *compiler, const char *name);
Entry *unit_find_def(const Compiler *compiler, const char *name);
// The op that unit_has_op promised; NULL after an error.
const Op *unit_use_op(Compiler *compiler, const char *name, Span span);
// Whether a `def` is sound and can be expanded here.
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

// ---- items.c and op_items.c

typedef enum Flag {
    FLAG_REAL,
    FLAG_MANDATORY,
    FLAG_LOWER,
    FLAG_OFF,
    FLAG_PRIORITY,
    FLAG_TAGS,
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
// These return false after an error.
bool compile_rule_item(Unit *unit, Entry *entry);
bool compile_op_item(Unit *unit, Entry *entry);

// ---- patterns.c

// Fills in the roots and `out`, and binds the pattern's variables.
void compile_pattern(Compiler *compiler, const Syntax *syntax, RuleCase *rule_case);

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
// A comprehension over `source`, whose variable has these kinds.
Typed compile_each(Compiler *compiler, const Syntax *syntax, Typed source, Kinds variable,
                   Want item);
typedef VEC(Expr) ExprVec;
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

Typed compile_call(Compiler *compiler, const Syntax *syntax);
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
// False if the op is known to have a single output.
bool call_may_have_several_outputs(const Op *op);

// ---- builtins.c

void builtin_offer(Suggestion *suggestion);
Typed compile_builtin(Compiler *compiler, Builtin builtin, const Syntax *call);

// ---- defs.c

// Reports a list of parameters that is not names, at most one *name, and then name=default.
bool check_signature(Compiler *compiler, const Syntax *params);
// A parameter's own syntax, without the star.
const Syntax *signature_name(const Syntax *param);
// Checks a `def` alone, with parameters that may be anything.
bool check_def(Unit *unit, Entry *def);
Typed compile_def_call(Compiler *compiler, Entry *def, const Syntax *call);
