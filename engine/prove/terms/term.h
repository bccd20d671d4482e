// Terms: the scalar formulas that every proof is reduced to.
//
// - Terms are interned, so equal ones are one pointer, and the constructors simplify as they go.
// - Every term has a value everywhere. Where an op is undefined, as 1 / 0 is over the reals, that
//   value is arbitrary, and a separate condition says where it counts: see element.h.
// - A bound variable is the number of binders between it and its own. It is never negative.
#pragma once

#include "ir/dim.h"
#include "ops/table.h"

// A DType, for values as the machine holds them, or one of these.
typedef int Sort;
enum { SORT_BOOL = DTYPE_BOOL, SORT_INTEGER = DTYPE_LIMIT, SORT_REAL };

// A term's kind is the OpCode of an elementwise primitive, or one of these.
enum {
    TERM_CONSTANT = OP_CODE_COUNT, // An integer, the bits of a double, or the real value / extra.
    TERM_NUMERAL,      // A real that is no small fraction, or an infinity: the bits of a double.
    TERM_SAME,         // The same value; for floats the same bits, with all NaNs as one.
    TERM_FLOOR_DIVIDE, // Of integers.
    TERM_APPLY,        // The Symbol `value`, with the number `extra`, of the arguments.
    TERM_MARK,         // Its argument, tagged with `value` and `extra` to be differentiated by.
    TERM_BOUND,
    TERM_FUNCTION, // From the bound integer to the argument.
    TERM_ALL,      // The argument holds for every value of the bound integer.
};

typedef enum Symbol {
    SYMBOL_VARIABLE,    // An unknown value, or an unknown function of its arguments.
    SYMBOL_PLACEHOLDER, // Stands for a bound variable while its binder is being built.
    SYMBOL_OPAQUE,      // A fixed function that is only known to be one.
    SYMBOL_PI,
    // The rest describe tensors of any rank: see axes.h.
    SYMBOL_INDEX,
    SYMBOL_POSITION,
    SYMBOL_COORDINATE,
    SYMBOL_PRODUCT,
    SYMBOL_REDUCE,
} Symbol;

typedef enum Trait {
    // These hold for a term if they do for any part of it.
    HAS_VARIABLE = 1 << 0,
    HAS_PLACEHOLDER = 1 << 1,
    HAS_INDEX = 1 << 2,
    HAS_MARK = 1 << 3,
    HAS_BINDER = 1 << 4,
    HAS_ELEMENT = 1 << 5, // A value that is neither an integer nor a truth about integers.
    HAS_INTEGER = 1 << 6,
    HAS_INFINITY = 1 << 7,
    HAS_CALL = 1 << 8, // A TERM_APPLY with arguments.
    HAS_PRODUCT = 1 << 9,
    HAS_POSITION = 1 << 10,
    INHERITED_TRAITS = (1 << 11) - 1,
    // Of reals, as far as their form shows.
    IS_NONNEGATIVE = 1 << 11,
    IS_POSITIVE = 1 << 12,
} Trait;

typedef struct Term {
    int kind;
    Sort sort;
    int id; // In order of creation, so above those of its arguments.
    int count;
    int loose; // How many binders it needs around it.
    unsigned traits;
    int64_t value, extra;
    const struct Term *args[];
} Term;

typedef VEC(const Term *) TermVec;

// A map from terms, each with a small number, to pointers.
typedef struct TermMap {
    Arena *arena;
    struct TermMapSlot *slots;
    int count, capacity;
} TermMap;

typedef struct Terms {
    Arena arena;
    Arena scratch; // Rewound by whoever uses it.
    const OpTable *ops;
    Table interned;
    // Binders that have been opened and closed. Paths that differ in a dtype repeat most of these.
    TermMap opened, closed;
    TermMap selected;             // Of each assumption, for solve/decide.c.
    TermMap triggers, agreements; // For indices/.
    int count;
    int64_t work; // The measure of effort that budgets are counted in.
    const Term *yes, *no;
} Terms;

// They take over the arena, and must not be moved.
void terms_init(Terms *terms, const OpTable *ops, Arena arena);
void terms_free(Terms *terms);

static inline bool sort_is_float(Sort sort) {
    return dtype_is_float((DType)sort);
}

static inline bool sort_is_word(Sort sort) {
    return dtype_in((DType)sort, DTYPES_INTEGER);
}

static inline bool term_is_constant(const Term *term) {
    return term->kind == TERM_CONSTANT;
}

static inline bool term_applies(const Term *term, Symbol symbol) {
    return term->kind == TERM_APPLY && term->value == symbol;
}

static inline bool term_is_variable(const Term *term) {
    return term_applies(term, SYMBOL_VARIABLE);
}

// An element of an unknown tensor, at a position.
static inline bool term_is_read(const Term *term) {
    return term_is_variable(term) && term->count == 1 && term->sort != SORT_INTEGER;
}

static inline bool term_is_about_indices(const Term *term) {
    return term->sort == SORT_BOOL && (term->traits & HAS_INTEGER) && !(term->traits & HAS_ELEMENT);
}

// ---- term.c

// Exactly this term, with no simplification.
const Term *term_intern(Terms *terms, int kind, Sort sort, int64_t value, int64_t extra, int count,
                        const Term *const *args);
const Term *term_apply(Terms *terms, Symbol symbol, int64_t number, Sort sort, int count,
                       const Term *const *args);
const Term *term_variable(Terms *terms, int64_t number, Sort sort);
const Term *term_mark(Terms *terms, int64_t tag, int64_t number, const Term *marked);
// Like `model`, but over other arguments, and simplified.
const Term *term_rebuild(Terms *terms, const Term *model, const Term *const *args);
// By id, which is the order of commutative operands.
void terms_sort(const Term **items, int count);

const void *term_map_get(const TermMap *map, const Term *key, int tag);
void term_map_put(TermMap *map, const Term *key, int tag, const void *item);

// Appends each part of `root` that is outside all binders and not yet in `seen`, arguments first.
void term_collect(const Term *root, TermMap *seen, TermVec *parts);
bool term_contains(Terms *terms, const Term *root, const Term *part);

// ---- substitute.c

// Returns what stands for a term found under `depth` binders, or NULL to look inside it.
typedef const Term *TermRewriter(void *context, const Term *term, int depth);

const Term *term_rewrite(Terms *terms, const Term *root, TermRewriter *rewriter, void *context);
// Replaces every key of the map, at tag 0, by its item.
const Term *term_substitute(Terms *terms, const Term *root, const TermMap *map);
const Term *term_replace(Terms *terms, const Term *root, const Term *old, const Term *replacement);

// An integer to build a binder's body with. Those in use at one time need different numbers.
const Term *term_placeholder(Terms *terms, int number);
const Term *term_function(Terms *terms, const Term *placeholder, const Term *body);
const Term *term_for_all(Terms *terms, const Term *placeholder, const Term *body);
// The body of a TERM_FUNCTION or TERM_ALL at an integer.
const Term *term_at(Terms *terms, const Term *binder, const Term *argument);
// Without the marks that have this tag or a higher one.
const Term *term_unmark(Terms *terms, const Term *root, int64_t tag);

// ---- logic.c

const Term *term_bool(const Terms *terms, bool value);
const Term *term_not(Terms *terms, const Term *a);
const Term *term_all_of(Terms *terms, int count, const Term *const *items);
const Term *term_and(Terms *terms, const Term *a, const Term *b);
const Term *term_or(Terms *terms, const Term *a, const Term *b);
const Term *term_implies(Terms *terms, const Term *a, const Term *b);
const Term *term_where(Terms *terms, const Term *condition, const Term *a, const Term *b);
const Term *term_same(Terms *terms, const Term *a, const Term *b);
const Term *term_same_as(Terms *terms, const Term *a, int64_t whole);
// These three compare floats as IEEE 754 does.
const Term *term_equal(Terms *terms, const Term *a, const Term *b);
const Term *term_less(Terms *terms, const Term *a, const Term *b);
const Term *term_at_most(Terms *terms, const Term *a, const Term *b);
// 0 <= index < limit
const Term *term_within(Terms *terms, const Term *index, const Term *limit);
// Appends the conjuncts of a condition.
void term_conjuncts(const Term *condition, Arena *arena, TermVec *conjuncts);

// ---- number.c

const Term *term_integer(Terms *terms, int64_t value);
// Of any sort; a word wraps, and a float rounds.
const Term *term_whole(Terms *terms, Sort sort, int64_t value);
// Of a float sort, or the real that the shortest digits of `value` spell, taking it as a float32 if
// `single`. A real cannot be NaN.
const Term *term_number(Terms *terms, Sort sort, double value, bool single);
// NULL if it does not fit.
const Term *term_fraction(Terms *terms, __int128 numerator, __int128 denominator);
// The value of a TERM_CONSTANT or TERM_NUMERAL, perhaps rounded.
double term_double(const Term *term);
bool term_is_whole(const Term *term, int64_t value);
// 1 or -1 for a real infinity; otherwise 0.
int term_infinity(const Term *term);

// ---- arithmetic.c

// An elementwise primitive. `extra` is its parameter, if it has one.
const Term *term_op(Terms *terms, int kind, int64_t extra, int count, const Term *const *args);
const Term *term_unary(Terms *terms, int kind, const Term *a);
const Term *term_binary(Terms *terms, int kind, const Term *a, const Term *b);
const Term *term_add(Terms *terms, const Term *a, const Term *b);
const Term *term_subtract(Terms *terms, const Term *a, const Term *b);
const Term *term_multiply(Terms *terms, const Term *a, const Term *b);
// An integer plus a number.
const Term *term_offset(Terms *terms, const Term *a, int64_t offset);
// The two parts of an integer that is a constant plus the rest.
const Term *term_split_offset(Terms *terms, const Term *a, int64_t *offset);

// ---- cast.c

// Whether every value of one sort is one of the other.
bool sort_holds(Sort wide, Sort narrow);
// To any sort. From a real to a word it is only known to be a function.
const Term *term_cast(Terms *terms, const Term *a, Sort to, bool saturate);
// A real, rounded to a float type.
const Term *term_round_to(Terms *terms, const Term *a, DType dtype, bool saturate);
// Undoes a cast that lost nothing, on both sides of a comparison at once, if it can.
void term_narrow_pair(Terms *terms, const Term **a, const Term **b);

// ---- machine.c

// The evaluator's own result for a primitive over constants of machine sorts; NULL if it has none.
const Term *term_fold(Terms *terms, int kind, Sort sort, int64_t extra, int count,
                      const Term *const *args);
// Runs a formula over machine sorts on every value of its variables. TRUTH_MAYBE if they have more
// than `max_bits` bits in all, or if it holds anything that the evaluator cannot run.
Truth term_always_holds(Terms *terms, const Term *formula, int max_bits);
// The values for which a formula of one variable, of this sort, holds. Returns how many there are,
// or -1 if they are too many or cannot all be tried.
enum { MAX_SOLUTIONS = 64 };
int term_solutions(Terms *terms, const Term *formula, Sort sort, const Term **values);

// ---- derivative.c

// The derivative of a real by one marked part of it, and where the two-sided derivative exists.
// False if it holds something that cannot be differentiated.
bool term_derivative(Terms *terms, const Term *root, const Term *mark, const Term **derivative,
                     const Term **exists);
