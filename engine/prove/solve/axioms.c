// The facts about functions that Z3 is given, each for the arguments that a formula has. Together
// with the laws in algebra.c, this is all the mathematics that proofs take on trust.
#include "prove/solve/solver.h"

enum { MAX_PAIRS = 400 };

typedef struct Facts {
    Terms *terms;
    TermVec all;
} Facts;

static void state(Facts *facts, const Term *fact) {
    PUSH(&facts->terms->scratch, facts->all, fact);
}

static void state_if(Facts *facts, const Term *premise, const Term *fact) {
    state(facts, term_implies(facts->terms, premise, fact));
}

static const Term *above(Terms *terms, const Term *a, int64_t value) {
    return term_less(terms, term_whole(terms, a->sort, value), a);
}

static const Term *below(Terms *terms, const Term *a, int64_t value) {
    return term_less(terms, a, term_whole(terms, a->sort, value));
}

// The constructors would fold these two away, for they know them too.
static void state_sign(Facts *facts, const Term *y, bool strict) {
    Terms *terms = facts->terms;
    const Term *zero = term_whole(terms, SORT_REAL, 0);
    const Term *order = term_intern(terms, OP_LESS, SORT_BOOL, 0, 0, 2,
                                    (const Term *[]){strict ? zero : y, strict ? y : zero});
    state(facts, strict ? order : term_not(terms, order));
}

// The increasing function passes through (x0, y0).
static void state_crossing(Facts *facts, const Term *x, int64_t x0, const Term *y, int64_t y0) {
    Terms *terms = facts->terms;
    state(facts, term_same(terms, above(terms, x, x0), above(terms, y, y0)));
    state(facts, term_same(terms, below(terms, x, x0), below(terms, y, y0)));
}

static void state_between(Facts *facts, const Term *low, const Term *y, const Term *high) {
    state(facts, term_at_most(facts->terms, low, y));
    state(facts, term_at_most(facts->terms, y, high));
}

static void power_facts(Facts *facts, const Term *power) {
    Terms *terms = facts->terms;
    const Term *x = power->args[0], *y = power->args[1];
    state_if(facts, term_or(terms, term_same_as(terms, y, 0), term_same_as(terms, x, 1)),
             term_same_as(terms, power, 1));
    state_if(facts, term_same_as(terms, y, 1), term_same(terms, power, x));
    state_if(facts, term_same_as(terms, y, 2), term_same(terms, power, term_multiply(terms, x, x)));
    state_if(facts, above(terms, x, 0), above(terms, power, 0));
    state_if(facts, term_and(terms, term_same_as(terms, x, 0), above(terms, y, 0)),
             term_same_as(terms, power, 0));
}

static void rounding_facts(Facts *facts, const Term *y) {
    Terms *terms = facts->terms;
    const Term *x = y->args[0], *half = term_fraction(terms, 1, 2);
    if (y->kind == OP_FLOOR) {
        state(facts, term_at_most(terms, y, x));
        state(facts, below(terms, term_subtract(terms, x, y), 1));
    } else {
        state_between(facts, term_subtract(terms, x, half), y, term_add(terms, x, half));
    }
    state_if(facts, term_and(terms, above(terms, y, -1), below(terms, y, 1)),
             term_same_as(terms, y, 0));
}

static void real_facts(Facts *facts, const Term *y) {
    Terms *terms = facts->terms;
    const Term *x = y->args[0], *one = term_whole(terms, SORT_REAL, 1);
    switch (y->kind) {
    case OP_DIV:
        state_if(facts,
                 term_not(terms, term_intern(terms, TERM_SAME, SORT_BOOL, 0, 0, 2,
                                             (const Term *[]){
                                                 y->args[1],
                                                 term_whole(terms, SORT_REAL, 0),
                                             })),
                 term_same(terms, term_multiply(terms, y, y->args[1]), x));
        break;
    case OP_SQRT:
        state_sign(facts, y, false);
        state_if(facts, term_not(terms, below(terms, x, 0)),
                 term_same(terms, term_multiply(terms, y, y), x));
        break;
    case OP_EXP:
        state_sign(facts, y, true);
        state_crossing(facts, x, 0, y, 1);
        break;
    case OP_LOG:
        state_crossing(facts, x, 1, y, 0);
        break;
    case OP_ERF:
        state_between(facts, term_unary(terms, OP_NEG, one), y, one);
        state_crossing(facts, x, 0, y, 0);
        break;
    case OP_ASIN:
    case OP_ATAN:
        state_crossing(facts, x, 0, y, 0);
        break;
    case OP_SIN:
    case OP_COS:
        state_between(facts, term_unary(terms, OP_NEG, one), y, one);
        state_if(facts, term_same_as(terms, x, 0), term_same_as(terms, y, y->kind == OP_COS));
        break;
    case OP_POW:
        power_facts(facts, y);
        break;
    case OP_FLOOR:
    case OP_ROUND:
        rounding_facts(facts, y);
        break;
    default:
        break;
    }
}

static void real_pair_facts(Facts *facts, const Term *a, const Term *b) {
    Terms *terms = facts->terms;
    const Term *same_first = term_same(terms, a->args[0], b->args[0]);
    state_if(
        facts,
        term_and(terms, same_first, term_same(terms, a->args[a->count - 1], b->args[b->count - 1])),
        term_same(terms, a, b));
    for (int turn = 0; turn < 2; turn++) {
        const Term *low = turn ? b : a, *high = turn ? a : b;
        const Term *ordered = term_less(terms, low->args[0], high->args[0]);
        if (a->kind == OP_LOG)
            ordered = term_and(terms, ordered, above(terms, low->args[0], 0));
        if (a->kind == OP_EXP || a->kind == OP_LOG || a->kind == OP_ERF || a->kind == OP_ATAN)
            state_if(facts, ordered, term_less(terms, low, high));
        if (a->kind == OP_FLOOR || a->kind == OP_ROUND || a->kind == OP_CAST)
            state_if(facts, ordered, term_at_most(terms, low, high));
        if (a->kind == OP_POW) {
            const Term *premises[] = {
                same_first, term_not(terms, term_same_as(terms, a->args[0], 0)),
                term_same_as(terms, term_subtract(terms, high->args[1], low->args[1]), 1)};
            state_if(facts, term_all_of(terms, COUNT_OF(premises), premises),
                     term_same(terms, high, term_multiply(terms, low, a->args[0])));
        }
    }
}

// Products and quotients of two unknown integers, as far as linear facts go.
static void integer_facts(Facts *facts, const Term *y) {
    Terms *terms = facts->terms;
    const Term *a = y->args[0], *b = y->args[y->count - 1];
    for (int turn = 0; y->kind == OP_MUL && !term_is_constant(a) && turn < 2; turn++) {
        const Term *first = turn ? b : a, *second = turn ? a : b;
        for (int64_t factor = -1; factor <= 1; factor++)
            state_if(
                facts, term_same_as(terms, first, factor),
                term_same(terms, y, term_multiply(terms, term_integer(terms, factor), second)));
        state_if(facts, term_and(terms, above(terms, first, 0), above(terms, second, 0)),
                 term_at_most(terms, first, y));
    }
    if (y->kind == TERM_FLOOR_DIVIDE && !term_is_constant(b)) {
        state_if(facts, term_same_as(terms, b, 1), term_same(terms, y, a));
        state_if(
            facts, term_and(terms, above(terms, b, 1), above(terms, a, -1)),
            term_and(terms, above(terms, y, -1), term_at_most(terms, term_add(terms, y, y), a)));
        state_if(facts, term_and(terms, above(terms, b, 0), below(terms, a, 0)),
                 below(terms, y, 0));
    }
}

static bool is_unknown_real_function(const Term *term) {
    switch (term->kind) {
    case OP_ADD:
    case OP_MUL:
    case OP_DIV:
    case OP_SQRT:
    case OP_ABS:
    case OP_MAX:
    case OP_MIN:
    case OP_WHERE:
        return false;
    default:
        return term->kind < OP_CODE_COUNT && term->sort == SORT_REAL &&
               term->args[0]->sort == SORT_REAL;
    }
}

static void pi_facts(Facts *facts, const Term *pi) {
    state_between(facts, term_fraction(facts->terms, 314159265, 100000000), pi,
                  term_fraction(facts->terms, 314159266, 100000000));
}

const Term *axioms_for(Terms *terms, const Term *formula) {
    ArenaMark mark = arena_mark(&terms->scratch);
    TermMap seen = {.arena = &terms->scratch};
    TermVec parts = {0}, functions = {0};
    term_collect(formula, &seen, &parts);
    Facts facts = {.terms = terms};
    int pairs = 0;
    for (int i = 0; i < parts.count; i++) {
        const Term *part = parts.items[i];
        if (term_applies(part, SYMBOL_PI))
            pi_facts(&facts, part);
        else if (part->count > 0 && part->sort == SORT_REAL)
            real_facts(&facts, part);
        else if (part->count > 0 && part->sort == SORT_INTEGER)
            integer_facts(&facts, part);
        if (!is_unknown_real_function(part))
            continue;
        for (int j = 0; j < functions.count && pairs < MAX_PAIRS; j++) {
            const Term *other = functions.items[j];
            if (other->kind == part->kind && other->value == part->value &&
                other->extra == part->extra) {
                real_pair_facts(&facts, other, part);
                pairs++;
            }
        }
        PUSH(&terms->scratch, functions, part);
    }
    const Term *result = term_all_of(terms, facts.all.count, facts.all.items);
    arena_rewind(&terms->scratch, mark);
    return result;
}
