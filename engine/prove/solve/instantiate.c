// Turning a formula with binders into one that Z3 decides quickly.
//
// Z3 takes each "for all" for an unknown truth and each function for an unknown name. Here they are
// tied to their meanings: a "for all" that may be false gets a witness, and one that may be true is
// stated at the arguments that the formula applies its functions to. Every fact that is added is
// true, so leaving some out can only lose a proof.
#include "prove/solve/solver.h"
#include "prove/terms/axes.h"

enum { MAY_BE_TRUE = 1, MAY_BE_FALSE = 2, EITHER = 3 };
enum { MAX_INSTANCES = 600, MAX_PAIRS = 30, FIRST_WITNESS = -100, TRIGGER_PLACEHOLDER = -4 };
enum { TAG_PAIRS = 4 }; // Tags below this are polarities.

// A call in the body of a "for all" whose last argument is `offset` plus or minus the variable.
typedef struct Trigger {
    const Term *all, *call, *offset;
    bool negated;
    int next_call; // How many of the formula's calls it has been matched with.
} Trigger;

typedef struct Grounding {
    Terms *terms;
    Arena *arena;
    int effort;
    bool in_goal;
    TermMap seen, instances;
    TermVec facts, calls, witnesses, untriggered, with_functions;
    VEC(Trigger) triggers;
    int pairs;
} Grounding;

static void visit(Grounding *grounding, const Term *term, int polarity);

static void state(Grounding *grounding, const Term *fact) {
    PUSH(grounding->arena, grounding->facts, fact);
    visit(grounding, fact, MAY_BE_TRUE);
}

static void add_witness(Grounding *grounding, const Term *all) {
    Terms *terms = grounding->terms;
    const Term *witness =
        term_variable(terms, FIRST_WITNESS - grounding->witnesses.count, SORT_INTEGER);
    PUSH(grounding->arena, grounding->witnesses, witness);
    const Term *breaks = term_and(terms, term_at_most(terms, term_integer(terms, 0), witness),
                                  term_not(terms, term_at(terms, all, witness)));
    PUSH(grounding->arena, grounding->facts, term_or(terms, all, breaks));
    visit(grounding, breaks, MAY_BE_TRUE);
}

static void add_triggers(Grounding *grounding, const Term *all) {
    Terms *terms = grounding->terms;
    const Term *variable = term_placeholder(terms, TRIGGER_PLACEHOLDER);
    TermVec parts = {0};
    term_collect(term_at(terms, all, variable), &(TermMap){.arena = grounding->arena}, &parts);
    int before = grounding->triggers.count;
    for (int i = 0; i < parts.count; i++) {
        const Term *call = parts.items[i];
        if (call->kind != TERM_APPLY || call->count == 0 || !(call->traits & HAS_PLACEHOLDER))
            continue;
        const Term *argument = call->args[call->count - 1];
        if (argument->kind == TERM_FUNCTION || argument->sort != SORT_INTEGER)
            continue;
        const Term *offsets[] = {term_subtract(terms, argument, variable),
                                 term_add(terms, argument, variable)};
        for (int negated = 0; negated < 2; negated++)
            if (!(offsets[negated]->traits & HAS_PLACEHOLDER))
                PUSH(grounding->arena, grounding->triggers,
                     (Trigger){all, call, offsets[negated], negated, 0});
    }
    if (grounding->triggers.count == before)
        PUSH(grounding->arena, grounding->untriggered, all);
}

static void state_at(Grounding *grounding, const Term *all, const Term *argument) {
    Terms *terms = grounding->terms;
    if (grounding->instances.count >= MAX_INSTANCES ||
        term_map_get(&grounding->instances, all, argument->id))
        return;
    term_map_put(&grounding->instances, all, argument->id, all);
    const Term *instance =
        term_implies(terms, term_at_most(terms, term_integer(terms, 0), argument),
                     term_at(terms, all, argument));
    PUSH(grounding->arena, grounding->facts, term_implies(terms, all, instance));
    visit(grounding, instance, MAY_BE_TRUE);
}

// ---- The meanings of the symbols

// Wherever the extent's size is not 1.
static const Term *where_long(Terms *terms, const Term *extent, const Term *fact) {
    return axes_for_all(terms,
                        term_or(terms, term_same_as(terms, axes_each(terms, extent), 1), fact));
}

static void product_facts(Grounding *grounding, const Term *product) {
    Terms *terms = grounding->terms;
    const Term *size = axes_each(terms, product->args[0]), *zero = term_integer(terms, 0);
    state(grounding, term_at_most(terms, zero, product));
    if (grounding->effort == 0 && !grounding->in_goal)
        return;
    state(grounding, term_same(terms, term_less(terms, zero, product),
                               axes_for_all(terms, term_less(terms, zero, size))));
    state(grounding, term_same(terms, term_same_as(terms, product, 1),
                               axes_for_all(terms, term_same_as(terms, size, 1))));
}

static const Term *is_within(Terms *terms, const Term *extent, const Term *index) {
    return where_long(terms, extent,
                      term_within(terms, axes_each(terms, index), axes_each(terms, extent)));
}

static void position_facts(Grounding *grounding, const Term *position) {
    Terms *terms = grounding->terms;
    const Term *extent = position->args[0];
    if (grounding->effort > 0)
        state(grounding, term_implies(terms, is_within(terms, extent, position->args[1]),
                                      term_within(terms, position, axes_product(terms, extent))));
}

// A coordinate is in range; and the position that it is of, if it is a SYMBOL_POSITION in a like
// extent, gives its own index back.
static void coordinate_facts(Grounding *grounding, const Term *coordinate) {
    Terms *terms = grounding->terms;
    const Term *extent = coordinate->args[0], *at = coordinate->args[1],
               *axis = coordinate->args[2];
    const Term *size = term_at(terms, extent, axis);
    const Term *valid = term_and(terms, term_within(terms, at, axes_product(terms, extent)),
                                 term_at_most(terms, term_integer(terms, 0), axis));
    state(grounding, term_implies(terms, valid, term_within(terms, coordinate, size)));
    if (grounding->effort == 0)
        return;
    // The same position, spelt so that it is compared with the others.
    const Term *again = term_apply(terms, SYMBOL_POSITION, 0, SORT_INTEGER, 2,
                                   (const Term *[]){extent, axes_index_at(terms, extent, at)});
    state(grounding, term_implies(terms, valid, term_same(terms, again, at)));
    if (!term_applies(at, SYMBOL_POSITION))
        return;
    const Term *premises[] = {valid, axes_agree(terms, extent, at->args[0]),
                              is_within(terms, at->args[0], at->args[1]),
                              term_not(terms, term_same_as(terms, size, 1))};
    state(grounding, term_implies(terms, term_all_of(terms, COUNT_OF(premises), premises),
                                  term_same(terms, coordinate, term_at(terms, at->args[1], axis))));
}

// Functions that agree everywhere are the same function.
static void equate_functions(Grounding *grounding, const Term *f, const Term *g) {
    Terms *terms = grounding->terms;
    if (f == g || f->sort != g->sort || term_map_get(&grounding->seen, f, TAG_PAIRS + g->id) ||
        grounding->pairs++ >= MAX_PAIRS)
        return;
    term_map_put(&grounding->seen, f, TAG_PAIRS + g->id, f);
    term_map_put(&grounding->seen, g, TAG_PAIRS + f->id, f);
    state(grounding,
          term_implies(terms, axes_agree(terms, f, g),
                       term_intern(terms, TERM_SAME, SORT_BOOL, 0, 0, 2, (const Term *[]){f, g})));
}

static void pair_facts(Grounding *grounding, const Term *a, const Term *b) {
    Terms *terms = grounding->terms;
    if (term_applies(a, SYMBOL_POSITION)) {
        if (grounding->pairs++ >= MAX_PAIRS)
            return;
        const Term *alike = term_and(terms, axes_agree(terms, a->args[0], b->args[0]),
                                     where_long(terms, a->args[0],
                                                term_same(terms, axes_each(terms, a->args[1]),
                                                          axes_each(terms, b->args[1]))));
        state(grounding, term_implies(terms, alike, term_same(terms, a, b)));
        return;
    }
    for (int i = 0; i < a->count; i++)
        if (a->args[i]->kind == TERM_FUNCTION)
            equate_functions(grounding, a->args[i], b->args[i]);
}

static bool same_symbol(const Term *a, const Term *b) {
    return a->value == b->value && a->extra == b->extra && a->count == b->count &&
           a->sort == b->sort;
}

static void add_call(Grounding *grounding, const Term *call) {
    PUSH(grounding->arena, grounding->calls, call);
    if (call->args[0]->kind == TERM_FUNCTION ||
        call->args[call->count - 1]->kind == TERM_FUNCTION) {
        int earlier = grounding->with_functions.count;
        if (grounding->effort > 0 || grounding->in_goal)
            PUSH(grounding->arena, grounding->with_functions, call);
        for (int i = 0; i < earlier; i++)
            if (same_symbol(grounding->with_functions.items[i], call))
                pair_facts(grounding, grounding->with_functions.items[i], call);
    }
    if (call->value == SYMBOL_PRODUCT)
        product_facts(grounding, call);
    else if (call->value == SYMBOL_POSITION)
        position_facts(grounding, call);
    else if (call->value == SYMBOL_COORDINATE)
        coordinate_facts(grounding, call);
}

// ---- Walking the formula

static void visit(Grounding *grounding, const Term *term, int polarity) {
    if (!(term->traits & (HAS_BINDER | HAS_CALL)) || term->kind == TERM_FUNCTION)
        return;
    if (term->kind != OP_AND && term->kind != OP_NOT && term->kind != TERM_ALL) {
        polarity = EITHER;
    } else if (polarity == EITHER) {
        visit(grounding, term, MAY_BE_TRUE);
        visit(grounding, term, MAY_BE_FALSE);
        return;
    }
    if (term_map_get(&grounding->seen, term, polarity))
        return;
    term_map_put(&grounding->seen, term, polarity, term);
    if (term->kind == TERM_ALL) {
        (polarity == MAY_BE_TRUE ? add_triggers : add_witness)(grounding, term);
        return;
    }
    for (int i = 0; i < term->count; i++)
        visit(grounding, term->args[i], term->kind == OP_NOT ? EITHER - polarity : polarity);
    if (term->kind == TERM_APPLY && term->count > 0)
        add_call(grounding, term);
}

// Matches the calls that there were at the start of the round.
static void run_round(Grounding *grounding) {
    Terms *terms = grounding->terms;
    int call_count = grounding->calls.count, witness_count = grounding->witnesses.count;
    for (int i = 0; i < grounding->triggers.count; i++) {
        Trigger trigger = grounding->triggers.items[i];
        grounding->triggers.items[i].next_call = call_count;
        for (int j = trigger.next_call; j < call_count; j++) {
            const Term *call = grounding->calls.items[j];
            if (!same_symbol(call, trigger.call))
                continue;
            const Term *value = term_subtract(terms, call->args[call->count - 1], trigger.offset);
            state_at(grounding, trigger.all,
                     trigger.negated ? term_unary(terms, OP_NEG, value) : value);
        }
    }
    for (int i = 0; i < grounding->untriggered.count; i++)
        for (int j = -1; j < witness_count; j++)
            state_at(grounding, grounding->untriggered.items[i],
                     j < 0 ? term_integer(terms, 0) : grounding->witnesses.items[j]);
}

const Term *instantiate(Terms *terms, const Term *assumed, const Term *goal, int effort) {
    ArenaMark mark = arena_mark(&terms->scratch);
    Arena *arena = &terms->scratch;
    Grounding grounding = {.terms = terms,
                           .arena = arena,
                           .effort = effort,
                           .seen = {.arena = arena},
                           .instances = {.arena = arena}};
    grounding.in_goal = true;
    state(&grounding, term_not(terms, goal));
    grounding.in_goal = false;
    state(&grounding, assumed);
    for (int round = 0; round < 2 + effort; round++)
        run_round(&grounding);
    const Term *result = term_all_of(terms, grounding.facts.count, grounding.facts.items);
    arena_rewind(&terms->scratch, mark);
    return result;
}
