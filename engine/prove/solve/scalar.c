// Goals about a few numbers. The cheapest method that settles one is used: its form, algebra,
// putting in the values that are assumed, trying every value, splitting into cases, and then Z3.
#include "base/checked.h"
#include "prove/solve/decide.h"

enum {
    MAX_TRIED_BITS = 17,
    MAX_SPLIT_CONDITIONS = 6,
    MAX_QUERY_WORK = 1000000,
    MAX_OPAQUE_QUERY_WORK = 200000,
    CHEAP_QUERY = 300000,
    WASTE_PENALTY = 4,
    METHOD_PLAIN = 0,
    METHOD_RENAMED,
    METHOD_CONJUNCT,
    METHOD_COUNT = 8,
};

Decider decider_new(Terms *terms) {
    return (Decider){.terms = terms,
                     .solver = {.terms = terms},
                     .algebra = algebra_new(terms),
                     .answers = {.arena = &terms->arena},
                     .limit = INT64_MAX};
}

void decider_close(Decider *decider) {
    solver_close(&decider->solver);
}

bool decide_once(Decider *decider, int method_number, DecisionMethod *method, const Term *assumed,
                 const Term *goal) {
    Terms *terms = decider->terms;
    if (goal == terms->yes || assumed == terms->no || goal == assumed)
        return true;
    int tag = goal->id * METHOD_COUNT + method_number;
    const Term *known = term_map_get(&decider->answers, assumed, tag);
    if (known || decider_exhausted(decider))
        return known == terms->yes;
    ArenaMark mark = arena_mark(&terms->scratch);
    bool holds = method(decider, assumed, goal);
    arena_rewind(&terms->scratch, mark);
    if (holds || !decider_exhausted(decider))
        term_map_put(&decider->answers, assumed, tag, term_bool(terms, holds));
    return holds;
}

Truth decide_satisfiable(Decider *decider, Query query) {
    if (term_is_constant(query.formula))
        return query.formula->value ? TRUTH_YES : TRUTH_NO;
    if (decider_exhausted(decider))
        return TRUTH_MAYBE;
    query.limit = min_i64(query.limit ? query.limit : MAX_QUERY_WORK,
                          (decider->limit - decider->terms->work) / Z3_UNIT + 1);
    int64_t before = decider->terms->work;
    Truth truth = solver_satisfiable(&decider->solver, &query);
    // A proof whose expensive queries fail seldom succeeds in the end, so those use up more of its
    // budget.
    if (truth != TRUTH_NO)
        decider->limit -= WASTE_PENALTY * max_i64(decider->terms->work - before - CHEAP_QUERY, 0);
    return truth;
}

static TermVec conjuncts_of(Terms *terms, const Term *condition) {
    TermVec conjuncts = {0};
    term_conjuncts(condition, &terms->scratch, &conjuncts);
    return conjuncts;
}

static TermVec parts_of(Terms *terms, const Term *root) {
    TermVec parts = {0};
    term_collect(root, &(TermMap){.arena = &terms->scratch}, &parts);
    return parts;
}

// The goal, with each truth that is assumed put in.
static const Term *given(Terms *terms, const Term *assumed, const Term *goal) {
    TermVec facts = conjuncts_of(terms, assumed);
    TermMap known = {.arena = &terms->scratch};
    for (int i = 0; i < facts.count; i++) {
        const Term *fact = facts.items[i];
        if (fact->kind == OP_NOT)
            term_map_put(&known, fact->args[0], 0, terms->no);
        else if (fact->kind == OP_LESS && fact->args[0]->sort == SORT_REAL)
            term_map_put(&known, term_less(terms, fact->args[1], fact->args[0]), 0, terms->no);
        term_map_put(&known, fact, 0, terms->yes);
    }
    return term_substitute(terms, goal, &known);
}

static bool by_algebra(Decider *decider, const Term *assumed, const Term *goal) {
    Terms *terms = decider->terms;
    goal = given(terms, assumed, goal);
    TermVec parts = conjuncts_of(terms, goal);
    for (int i = 0; i < parts.count; i++) {
        const Term *part = parts.items[i];
        if (part->kind != TERM_SAME ||
            (part->args[0]->sort != SORT_REAL && !sort_is_word(part->args[0]->sort)) ||
            !algebra_equal(&decider->algebra, part->args[0], part->args[1]))
            return false;
    }
    return true;
}

bool decide_plainly(Decider *decider, const Term *assumed, const Term *goal) {
    return decide_once(decider, METHOD_PLAIN, by_algebra, assumed, goal);
}

// ---- Cases

// The two sides, if the fact gives a variable's value.
static bool defines_variable(Terms *terms, const Term *fact, const Term **variable,
                             const Term **value) {
    if (term_is_variable(fact) || (fact->kind == OP_NOT && term_is_variable(fact->args[0]))) {
        *variable = term_is_variable(fact) ? fact : fact->args[0];
        *value = term_bool(terms, term_is_variable(fact));
        return true;
    }
    for (int side = 0; side < 2 && (fact->kind == TERM_SAME || fact->kind == OP_EQUAL); side++) {
        *variable = fact->args[side];
        *value = fact->args[1 - side];
        if (term_is_variable(*variable) && (fact->kind == TERM_SAME || term_is_constant(*value)) &&
            !term_contains(terms, *value, *variable))
            return true;
    }
    return false;
}

static bool holds_at(Decider *decider, const Term *assumed, const Term *goal, const Term *variable,
                     const Term *value) {
    Terms *terms = decider->terms;
    return decide_scalar(decider, term_replace(terms, assumed, variable, value),
                         term_replace(terms, goal, variable, value));
}

// A fact that is a choice among values of variables.
static bool lists_values(Terms *terms, const Term *fact) {
    if (fact->kind != OP_NOT || fact->args[0]->kind != OP_AND)
        return false;
    const Term *variable, *value;
    for (int i = 0; i < fact->args[0]->count; i++)
        if (!defines_variable(terms, term_not(terms, fact->args[0]->args[i]), &variable, &value) ||
            value->sort == SORT_BOOL)
            return false;
    return true;
}

// TRUTH_MAYBE if no value is assumed.
static Truth by_assumed_values(Decider *decider, const Term *assumed, const Term *goal) {
    Terms *terms = decider->terms;
    TermVec facts = conjuncts_of(terms, assumed);
    for (int i = 0; i < facts.count; i++) {
        const Term *variable, *value;
        if (!defines_variable(terms, facts.items[i], &variable, &value))
            continue;
        bool either_zero = facts.items[i]->kind == OP_EQUAL && term_double(value) == 0;
        return holds_at(decider, assumed, goal, variable, value) &&
                       (!either_zero || holds_at(decider, assumed, goal, variable,
                                                 term_unary(terms, OP_NEG, value)))
                   ? TRUTH_YES
                   : TRUTH_NO;
    }
    for (int i = 0; i < facts.count; i++) {
        if (!lists_values(terms, facts.items[i]))
            continue;
        const Term *none = facts.items[i]->args[0];
        for (int j = 0; j < none->count; j++)
            if (!decide_scalar(decider, term_and(terms, assumed, term_not(terms, none->args[j])),
                               goal))
                return TRUTH_NO;
        return TRUTH_YES;
    }
    return TRUTH_MAYBE;
}

// The variable of a formula that has exactly one; otherwise NULL.
static const Term *only_variable(Terms *terms, const Term *formula) {
    TermVec parts = parts_of(terms, formula);
    const Term *only = NULL;
    for (int i = 0; i < parts.count; i++) {
        if (term_is_variable(parts.items[i]) && only)
            return NULL;
        only = term_is_variable(parts.items[i]) ? parts.items[i] : only;
    }
    return only;
}

// TRUTH_MAYBE unless an assumption leaves a narrow variable only a few values.
static Truth by_few_values(Decider *decider, const Term *assumed, const Term *goal) {
    Terms *terms = decider->terms;
    TermVec facts = conjuncts_of(terms, assumed);
    const Term *values[MAX_SOLUTIONS];
    for (int i = 0; i < facts.count; i++) {
        const Term *variable = only_variable(terms, facts.items[i]);
        int count = variable ? term_solutions(terms, facts.items[i], variable->sort, values) : -1;
        for (int j = 0; j < count; j++)
            if (!holds_at(decider, assumed, goal, variable, values[j]))
                return TRUTH_NO;
        if (count >= 0)
            return TRUTH_YES;
    }
    return TRUTH_MAYBE;
}

static const Term *spell_out_choice(void *context, const Term *term, int depth) {
    (void)depth;
    Terms *terms = context;
    bool is_choice = term->kind == OP_ABS || term->kind == OP_MAX || term->kind == OP_MIN;
    if (!is_choice || term->sort != SORT_REAL)
        return NULL;
    const Term *best = term_rewrite(terms, term->args[0], spell_out_choice, terms);
    if (term->kind == OP_ABS)
        return term_where(terms, term_less(terms, best, term_whole(terms, SORT_REAL, 0)),
                          term_unary(terms, OP_NEG, best), best);
    for (int i = 1; i < term->count; i++) {
        const Term *next = term_rewrite(terms, term->args[i], spell_out_choice, terms);
        best = term_where(terms,
                          term->kind == OP_MAX ? term_less(terms, best, next)
                                               : term_less(terms, next, best),
                          next, best);
    }
    return best;
}

// An innermost condition of a choice between reals, if there are few, or a truth that is a
// variable.
static const Term *condition_to_split(Terms *terms, const Term *goal) {
    TermVec parts = parts_of(terms, goal);
    TermMap conditions = {.arena = &terms->scratch}, has_choice = {.arena = &terms->scratch};
    const Term *first = NULL;
    for (int i = 0; i < parts.count; i++) {
        const Term *part = parts.items[i];
        bool is_choice =
            part->kind == OP_WHERE && (part->sort == SORT_REAL || term_is_variable(part->args[0]));
        for (int j = 0; j < part->count; j++)
            if (is_choice || term_map_get(&has_choice, part->args[j], 0))
                term_map_put(&has_choice, part, 0, part);
        if (is_choice && !term_map_get(&has_choice, part->args[0], 0)) {
            first = first ? first : part->args[0];
            term_map_put(&conditions, part->args[0], 0, part);
        }
    }
    return conditions.count <= MAX_SPLIT_CONDITIONS ? first : NULL;
}

static bool holds_if(Decider *decider, const Term *assumed, const Term *goal, const Term *condition,
                     bool truth) {
    Terms *terms = decider->terms;
    const Term *value = term_bool(terms, truth);
    return decide_scalar(decider,
                         term_and(terms, term_replace(terms, assumed, condition, value),
                                  term_same(terms, condition, value)),
                         term_replace(terms, goal, condition, value));
}

// ---- Z3

static bool has_float_arithmetic(Terms *terms, const Term *formula) {
    TermVec parts = parts_of(terms, formula);
    for (int i = 0; i < parts.count; i++) {
        int kind = parts.items[i]->kind;
        if (sort_is_float(parts.items[i]->sort) &&
            (kind == OP_ADD || kind == OP_MUL || kind == OP_DIV || kind == OP_SQRT))
            return true;
    }
    return false;
}

static bool by_solver(Decider *decider, const Term *assumed, const Term *goal) {
    Terms *terms = decider->terms;
    const Term *negation = term_and(terms, algebra_normalize(&decider->algebra, assumed),
                                    term_not(terms, algebra_normalize(&decider->algebra, goal)));
    Query query = {.formula = negation, .opaque_arithmetic = true, .limit = MAX_OPAQUE_QUERY_WORK};
    return (has_float_arithmetic(terms, negation) &&
            decide_satisfiable(decider, query) == TRUTH_NO) ||
           decide_satisfiable(decider, (Query){.formula = negation}) == TRUTH_NO;
}

// ---- Words that are only compared are integers

static const Term *word_as_integer(void *context, const Term *term, int depth) {
    (void)depth;
    Terms *terms = context;
    if (!sort_is_word(term->sort))
        return NULL;
    if (term->count == 0)
        return term_is_variable(term) ? term_variable(terms, term->extra, SORT_INTEGER)
                                      : term_integer(terms, term->value);
    if (term->kind == OP_WHERE)
        return NULL;
    const Term *best = term_rewrite(terms, term->args[0], word_as_integer, terms);
    for (int i = 1; i < term->count; i++)
        best = term_binary(terms, term->kind, best,
                           term_rewrite(terms, term->args[i], word_as_integer, terms));
    return best;
}

static bool only_orders_words(Terms *terms, const Term *formula) {
    TermVec parts = parts_of(terms, formula);
    bool has_words = false;
    for (int i = 0; i < parts.count; i++) {
        const Term *part = parts.items[i];
        bool orders = part->kind == OP_WHERE || part->kind == OP_MAX || part->kind == OP_MIN ||
                      term_is_variable(part) ||
                      (term_is_constant(part) && (part->sort != DTYPE_UINT64 || part->value >= 0));
        if (part->sort == SORT_BOOL ? part->kind == TERM_APPLY && part->count > 0
                                    : !sort_is_word(part->sort) || !orders)
            return false;
        has_words |= sort_is_word(part->sort);
    }
    return has_words;
}

static bool by_order(Decider *decider, const Term *claim) {
    Terms *terms = decider->terms;
    return only_orders_words(terms, claim) &&
           decide_scalar(decider, terms->yes, term_rewrite(terms, claim, word_as_integer, terms));
}

// ---- Floats that are only compared may be of any format

// Any few floats have counterparts in float16 with the same order, zeros and NaNs. So such a goal
// is decided in that format, once for all of them.
static bool only_orders_wide_floats(Terms *terms, const Term *formula) {
    enum { MAX_PARTS = 1000 };
    TermVec parts = parts_of(terms, formula);
    bool is_wide = false;
    for (int i = 0; i < parts.count; i++) {
        const Term *part = parts.items[i];
        int kind = part->kind;
        bool is_free = term_is_variable(part) && part->count == 0;
        bool chooses = kind == OP_WHERE || kind == OP_MAX || kind == OP_MIN;
        bool compares = kind == TERM_SAME || kind == OP_EQUAL || kind == OP_LESS ||
                        kind == OP_LESS_OR_EQUAL || kind == OP_IS_NAN;
        bool is_logic = kind == OP_AND || kind == OP_NOT || kind == OP_WHERE;
        if (part->sort == SORT_BOOL ? !(is_free || compares || is_logic)
                                    : !sort_is_float(part->sort) || !(is_free || chooses))
            return false;
        is_wide |= sort_is_float(part->sort) && part->sort != DTYPE_FLOAT16;
    }
    return is_wide && parts.count <= MAX_PARTS;
}

static const Term *as_float16(void *context, const Term *term, int depth) {
    (void)depth;
    return term_is_variable(term) && sort_is_float(term->sort)
               ? term_variable(context, term->extra, DTYPE_FLOAT16)
               : NULL;
}

// ---- Maxima and minima

static void collect_compared(Terms *terms, const Term *term, TermVec *leaves) {
    bool is_new = term->kind != OP_MAX && term->kind != OP_MIN;
    for (int i = 0; !is_new && i < term->count; i++)
        collect_compared(terms, term->args[i], leaves);
    for (int i = 0; is_new && i < leaves->count; i++)
        is_new = leaves->items[i] != term;
    if (is_new)
        PUSH(&terms->scratch, *leaves, term);
}

// Its value if the leaves in the set are 1 and the others 0.
static bool is_high(const Term *term, TermVec leaves, unsigned set) {
    for (int i = 0; i < leaves.count; i++)
        if (leaves.items[i] == term)
            return set >> i & 1;
    for (int i = 0; i < term->count; i++)
        if (is_high(term->args[i], leaves, set) == (term->kind == OP_MAX))
            return term->kind == OP_MAX;
    return term->kind != OP_MAX;
}

// Two nests of maxima and minima are equal if they are for all leaves of 0 and 1. They must have
// the same leaves, since a NaN wins from any.
static bool by_zeros_and_ones(Terms *terms, const Term *goal) {
    enum { MAX_LEAVES = 8 };
    TermVec leaves = {0}, others = {0};
    if (goal->kind != TERM_SAME)
        return false;
    collect_compared(terms, goal->args[0], &leaves);
    collect_compared(terms, goal->args[1], &others);
    int count = leaves.count;
    collect_compared(terms, goal->args[1], &leaves);
    bool holds = count <= MAX_LEAVES && leaves.count == count && others.count == count;
    for (unsigned set = 0; holds && set < 1U << count; set++)
        holds = is_high(goal->args[0], leaves, set) == is_high(goal->args[1], leaves, set);
    return holds;
}

static bool decide_renamed(Decider *decider, const Term *assumed, const Term *goal) {
    Terms *terms = decider->terms;
    Truth truth =
        by_zeros_and_ones(terms, goal) ? TRUTH_YES : by_assumed_values(decider, assumed, goal);
    if (truth == TRUTH_MAYBE)
        truth = term_always_holds(terms, term_implies(terms, assumed, goal), MAX_TRIED_BITS);
    if (truth == TRUTH_MAYBE)
        truth = by_few_values(decider, assumed, goal);
    if (truth != TRUTH_MAYBE)
        return truth == TRUTH_YES;
    if (by_order(decider, term_implies(terms, assumed, goal)))
        return true;
    const Term *claim = term_implies(terms, assumed, goal);
    if (only_orders_wide_floats(terms, claim))
        return decide_scalar(decider, terms->yes, term_rewrite(terms, claim, as_float16, terms));
    const Term *spelt = term_rewrite(terms, goal, spell_out_choice, terms);
    const Term *condition = condition_to_split(terms, spelt);
    if (!condition)
        return by_solver(decider, assumed, goal);
    return holds_if(decider, assumed, spelt, condition, true) &&
           holds_if(decider, assumed, spelt, condition, false);
}

// ---- Goals that differ only in their variables are decided once

typedef struct Renaming {
    Terms *terms;
    TermMap names;
} Renaming;

static bool is_unknown(const Term *term) {
    return term->kind == TERM_ALL || (term->kind == TERM_APPLY && term->value != SYMBOL_PI &&
                                      (term->value != SYMBOL_OPAQUE || term->traits & HAS_BINDER));
}

static const Term *rename_unknown(void *context, const Term *term, int depth) {
    (void)depth;
    Renaming *renaming = context;
    if (!is_unknown(term))
        return NULL;
    if (!term_map_get(&renaming->names, term, 0))
        term_map_put(&renaming->names, term, 0,
                     term_variable(renaming->terms, renaming->names.count, term->sort));
    return term_map_get(&renaming->names, term, 0);
}

static bool rename_and_decide(Decider *decider, const Term *assumed, const Term *goal) {
    Terms *terms = decider->terms;
    Arena names = {0}; // The scratch arena is rewound by each rewrite.
    Renaming renaming = {terms, {.arena = &names}};
    goal = term_rewrite(terms, goal, rename_unknown, &renaming);
    assumed = term_rewrite(terms, assumed, rename_unknown, &renaming);
    arena_free(&names);
    return decide_once(decider, METHOD_RENAMED, decide_renamed, assumed, goal);
}

static bool shares_unknown(TermVec parts, const TermMap *wanted) {
    for (int i = 0; i < parts.count; i++)
        if (is_unknown(parts.items[i]) && term_map_get(wanted, parts.items[i], 0))
            return true;
    return false;
}

// The assumptions that are tied to the goal through variables.
static const Term *relevant_to(Terms *terms, const Term *assumed, const Term *goal) {
    TermVec facts = conjuncts_of(terms, assumed), chosen = {0}, reached = {0};
    TermMap wanted = {.arena = &terms->scratch};
    term_collect(goal, &wanted, &reached);
    TermVec *parts = NEW_ARRAY(&terms->scratch, TermVec, facts.count);
    for (int i = 0; i < facts.count; i++)
        parts[i] = parts_of(terms, facts.items[i]);
    for (int before = -1; before != chosen.count;) {
        before = chosen.count;
        for (int i = 0; i < facts.count; i++)
            if (shares_unknown(parts[i], &wanted)) {
                PUSH(&terms->scratch, chosen, facts.items[i]);
                term_collect(facts.items[i], &wanted, &reached);
                parts[i].count = 0;
            }
    }
    return term_all_of(terms, chosen.count, chosen.items);
}

static bool decide_conjuncts(Decider *decider, const Term *assumed, const Term *goal) {
    Terms *terms = decider->terms;
    TermVec goals = conjuncts_of(terms, given(terms, assumed, goal));
    for (int i = 0; i < goals.count; i++) {
        const Term *part = goals.items[i];
        if (decide_plainly(decider, terms->yes, part))
            continue;
        // If the assumptions contradict each other, then those that look irrelevant matter.
        if (!rename_and_decide(decider, relevant_to(terms, assumed, part), part))
            return rename_and_decide(decider, assumed, terms->no);
    }
    return true;
}

bool decide_scalar(Decider *decider, const Term *assumed, const Term *goal) {
    return decide_once(decider, METHOD_CONJUNCT, decide_conjuncts, assumed, goal);
}
