// The meaning of "for all". One that is false gets a witness. One that is true is stated at those
// arguments where the model may break it.
//
// The arguments come from triggers. A trigger is a call in the body such as f(k + 1), where k is
// the bound variable. If the model depends on f(t), the argument is t - 1. The bounds that the body
// compares k with are tried too.
#include <limits.h>

#include "prove/indices/internal.h"

#define FIRST_WITNESS (-(INT64_C(1) << 40))

enum { TAG_WITNESS = -1, MAX_BRANCHES = 8 };

// The call's argument at `position` is `offset` plus `sign` times the variable.
typedef struct Trigger {
    const Term *call, *offset;
    int position, sign;
} Trigger;

typedef struct Triggers {
    const Term *body; // At model_variable.
    VEC(Trigger) calls;
    TermVec bounds;
} Triggers;

// ---- Triggers

// Returns the sign of the variable in a sum, or 0 if the sum is not the variable and an offset.
static int solve_for_variable(Terms *terms, const Term *sum, const Term **offset) {
    const Term *variable = model_variable(terms);
    for (int sign = -1; sign <= 1 && sum->loose == 0; sign += 2) {
        *offset = term_binary(terms, sign > 0 ? OP_SUB : OP_ADD, sum, variable);
        if (!term_contains(terms, *offset, variable))
            return sign;
    }
    return 0;
}

// An argument with a choice in it gives a trigger for each branch.
static void add_trigger(Refutation *r, Triggers *triggers, Trigger trigger, const Term *argument,
                        int *branches) {
    Terms *terms = r->terms;
    if (!(argument->traits & HAS_PLACEHOLDER) || (*branches)++ > MAX_BRANCHES)
        return;
    trigger.sign = solve_for_variable(terms, argument, &trigger.offset);
    if (trigger.sign) {
        PUSH(r->arena, triggers->calls, trigger);
        return;
    }
    for (int i = 0; i < (argument->kind == OP_ADD ? argument->count : 1); i++) {
        const Term *item = argument->kind == OP_ADD ? argument->args[i] : argument;
        item = item->kind == OP_MUL ? item->args[1] : item;
        if (item->kind != OP_WHERE || !(item->traits & HAS_PLACEHOLDER))
            continue;
        for (int branch = 1; branch <= 2; branch++)
            add_trigger(r, triggers, trigger,
                        term_replace(terms, argument, item, item->args[branch]), branches);
        return;
    }
}

static void add_bound(Refutation *r, Triggers *triggers, const Term *bound) {
    for (int i = 0; i < triggers->bounds.count; i++)
        if (triggers->bounds.items[i] == bound)
            return;
    PUSH(r->arena, triggers->bounds, bound);
}

static void find_triggers(Refutation *r, Triggers *triggers, const Term *term, TermMap *seen) {
    Terms *terms = r->terms;
    if (!(term->traits & HAS_PLACEHOLDER) || term_map_get(seen, term, 0))
        return;
    term_map_put(seen, term, 0, term);
    for (int i = 0; i < term->count; i++) {
        const Term *argument = term->args[i];
        find_triggers(r, triggers, argument, seen);
        if (term->kind == TERM_APPLY && argument->sort == SORT_INTEGER &&
            argument->kind != TERM_FUNCTION)
            add_trigger(r, triggers, (Trigger){.call = term, .position = i}, argument, &(int){0});
    }
    if ((term->kind != TERM_SAME && term->kind != OP_LESS) || term->args[0]->sort != SORT_INTEGER)
        return;
    const Term *offset;
    int sign =
        solve_for_variable(terms, term_subtract(terms, term->args[0], term->args[1]), &offset);
    for (int below = 0; sign && below <= (term->kind == OP_LESS); below++)
        add_bound(
            r, triggers,
            term_multiply(terms, term_integer(terms, -sign), term_offset(terms, offset, below)));
}

static const Triggers *triggers_of(Refutation *r, TermEntry *all) {
    Terms *terms = r->terms;
    all->triggers = term_map_get(&terms->triggers, all->term, 0);
    if (all->triggers)
        return all->triggers;
    Refutation lasting = {.terms = terms, .arena = &terms->arena};
    Triggers *triggers = NEW(lasting.arena, Triggers);
    triggers->body = term_at(terms, all->term, model_variable(terms));
    add_bound(&lasting, triggers, term_integer(terms, 0));
    find_triggers(&lasting, triggers, triggers->body, &(TermMap){.arena = r->arena});
    term_map_put(&terms->triggers, all->term, 0, triggers);
    return all->triggers = triggers;
}

// ---- Instances

enum { MAX_TRIED = 64 };

typedef struct Instancing {
    Refutation *r;
    TermEntry *all;
    Wide tried[MAX_TRIED];
    int count;
    bool adds, found;
} Instancing;

// Whether the instance at this value is worth stating. Each value is considered once.
static bool is_wanted(Instancing *in, Wide value, bool if_undetermined) {
    Refutation *r = in->r;
    for (int i = 0; i < in->count; i++)
        if (in->tried[i] == value)
            return false;
    if (value < 0 || in->count == MAX_TRIED)
        return false;
    Wide holds;
    r->bound_value = value;
    r->stamp++;
    bool is_known = model_value(r, in->all->triggers->body, &holds);
    if (is_known || if_undetermined)
        in->tried[in->count++] = value;
    return is_known ? !holds : if_undetermined;
}

static void add_instance(Instancing *in, const Term *argument, int generation) {
    Refutation *r = in->r;
    Terms *terms = r->terms;
    in->found = true;
    if (!in->adds || !is_first_time(r, in->all->term, argument->id))
        return;
    const Term *fact = term_implies(terms, term_at_most(terms, term_integer(terms, 0), argument),
                                    term_at(terms, in->all->term, argument));
    PUSH(r->arena, r->lemmas, (Lemma){fact, in->all, generation});
}

static bool other_arguments_match(Refutation *r, Trigger trigger, const Term *call) {
    for (int i = 0; i < call->count; i++) {
        const Term *own = trigger.call->args[i];
        if (!(own->traits & HAS_PLACEHOLDER) && own->loose == 0 && own->kind != TERM_FUNCTION &&
            !model_equates(r, own, call->args[i]))
            return false;
    }
    return true;
}

// Returns whether there is an argument that is wanted.
static bool visit_arguments(Refutation *r, TermEntry *all, int max_generation, int max_undetermined,
                            bool adds) {
    Terms *terms = r->terms;
    const Triggers *triggers = all->triggers ? all->triggers : triggers_of(r, all);
    Instancing in;
    in.r = r;
    in.all = all;
    in.count = 0;
    in.adds = adds;
    in.found = false;
    for (int i = 0; i < triggers->calls.count; i++) {
        Trigger trigger = triggers->calls.items[i];
        const Function *function = model_function(r, trigger.call);
        for (int j = 0; function && j < function->calls.count; j++) {
            const TermEntry *call = function->calls.items[j];
            const Term *argument = call->term->args[trigger.position];
            Wide at = 0, offset = 0;
            if (call->generation > max_generation || !other_arguments_match(r, trigger, call->term))
                continue;
            bool is_open = call->generation <= max_undetermined;
            model_value(r, argument, &at);
            if (model_value(r, trigger.offset, &offset)
                    ? is_wanted(&in, trigger.sign * (at - offset), is_open)
                    : is_open)
                add_instance(&in,
                             trigger.sign > 0 ? term_subtract(terms, argument, trigger.offset)
                                              : term_subtract(terms, trigger.offset, argument),
                             call->generation + 1);
        }
    }
    // A bound is a weaker hint than a call, so it counts as a later generation.
    int generation = all->generation + 1 + (triggers->calls.count > 0);
    for (int i = 0; i < triggers->bounds.count; i++) {
        Wide at;
        bool is_open = generation <= max_undetermined;
        if (model_value(r, triggers->bounds.items[i], &at) ? is_wanted(&in, at, is_open) : is_open)
            add_instance(&in, triggers->bounds.items[i], generation + 1);
    }
    return in.found;
}

void add_instances(Refutation *r, TermEntry *all, int max_generation, int max_undetermined) {
    visit_arguments(r, all, max_generation, max_undetermined, true);
}

bool model_breaks(Refutation *r, const Term *truth) {
    Wide holds;
    return truth->kind == TERM_ALL ? visit_arguments(r, entry_of(r, truth), INT_MAX, -1, false)
                                   : model_value(r, truth, &holds) && !holds;
}

void add_witness(Refutation *r, TermEntry *all) {
    Terms *terms = r->terms;
    if (term_map_get(&r->stated, all->term, TAG_WITNESS))
        return;
    if (all->generation > 0 && model_breaks(r, all->term))
        return;
    is_first_time(r, all->term, TAG_WITNESS);
    const Term *witness = term_variable(terms, FIRST_WITNESS - all->term->id, SORT_INTEGER);
    const Term *breaks = term_and(terms, term_at_most(terms, term_integer(terms, 0), witness),
                                  term_not(terms, term_at(terms, all->term, witness)));
    state_lemma(r, term_or(terms, all->term, breaks), all->generation);
}
