// One pass over a term, from its leaves up, that asks questions about indices:
//   - a read takes the spelling of an earlier read that is known to be of the same element;
//   - a condition on indices that is known to be true or false is replaced by that;
//   - a size that is used as a number takes the spelling of an earlier, equal one.
// Each branch of a choice is visited assuming its condition. totals.c does the reductions.
#include "prove/solve/canonical.h"

#include "prove/terms/axes.h"

void canonical_remember(Canonicalizer *c, const Term *assumed, const Term *part,
                        const Term *spelt) {
    int depth = c->decider->depth;
    while (depth > 0 && !term_contains(c->decider->terms, part, decide_witness(c->decider, depth)))
        depth--;
    PUSH(&c->arena, c->spellings, (Representative){part, spelt, assumed, depth});
}

bool canonical_may_reuse(const Canonicalizer *c, const Term *assumed, Representative earlier) {
    return earlier.part == earlier.spelt || earlier.assumed == c->outer_assumed ||
           term_and(c->decider->terms, assumed, earlier.assumed) == assumed ||
           decide_indices(c->decider, assumed, earlier.assumed);
}

// The open totals whose positions a term depends on.
static unsigned positions_in(const Decider *decider, const Term *term) {
    unsigned set = 0;
    for (int depth = 1; depth <= decider->depth; depth++)
        set |= (unsigned)term_contains(decider->terms, term, decide_witness(decider, depth))
               << depth;
    return set;
}

static bool is_direct(Terms *terms, const Term *position) {
    return term_applies(position, SYMBOL_POSITION) && !axes_has_reshape(terms, position);
}

static const Term *same_position(Terms *terms, const Term *a, const Term *b) {
    return is_direct(terms, a) && is_direct(terms, b) && a->args[0] == b->args[0]
               ? axes_same_index(terms, a->args[0], a->args[1], b->args[1])
               : term_same(terms, a, b);
}

static bool is_like(const Canonicalizer *c, Representative earlier, const Term *call) {
    const Term *other = earlier.part;
    return other->kind == call->kind && other->value == call->value &&
           other->extra == call->extra && other->sort == call->sort &&
           earlier.depth <= c->decider->depth;
}

// Without the positions of the totals that it turns out not to depend on, as a factor that is
// broadcast does not. That is only of use if the tensor is read without them too.
static const Term *without_positions(Canonicalizer *c, const Term *assumed, const Term *call) {
    Decider *decider = c->decider;
    Terms *terms = decider->terms;
    for (int depth = decider->depth; depth > 0; depth--) {
        const Term *at = call->args[0], *witness = decide_witness(decider, depth);
        const Term *first = term_replace(terms, at, witness, term_integer(terms, 0));
        bool is_of_use = c->reach == REACH_SETTLED;
        for (int i = 0; i < c->spellings.count && first != at && !is_of_use; i++)
            is_of_use = is_like(c, c->spellings.items[i], call) &&
                        !term_contains(terms, c->spellings.items[i].part, witness);
        DecisionMethod *method =
            is_direct(terms, at) && c->reach != REACH_SETTLED ? decide_readily : decide_indices;
        if (first != at && is_of_use && method(decider, assumed, same_position(terms, at, first)))
            call = term_rebuild(terms, call, &first);
    }
    return call;
}

bool canonical_same_count(const Canonicalizer *c, const Term *assumed, const Term *a,
                          const Term *b) {
    Terms *terms = c->decider->terms;
    bool are_blocks = term_applies(a, SYMBOL_PRODUCT) && term_applies(b, SYMBOL_PRODUCT);
    return decide_indices(c->decider, assumed,
                          are_blocks ? axes_agree(terms, a->args[0], b->args[0])
                                     : term_same(terms, a, b));
}

// A read, or a size as a number: a function of one integer.
static const Term *canonical_call(Canonicalizer *c, const Term *assumed, const Term *call) {
    Decider *decider = c->decider;
    Terms *terms = decider->terms;
    for (int i = 0; i < c->spellings.count; i++)
        if (c->spellings.items[i].part == call && c->spellings.items[i].depth <= decider->depth &&
            canonical_may_reuse(c, assumed, c->spellings.items[i]))
            return c->spellings.items[i].spelt;
    if (term_is_read(call))
        call = without_positions(c, assumed, call);
    else if (decide_readily(decider, assumed, term_same_as(terms, call->args[0], 1)))
        return term_whole(terms, call->sort, 1);
    for (int i = 0; i < c->spellings.count; i++) {
        Representative earlier = c->spellings.items[i];
        if (is_like(c, earlier, call) &&
            positions_in(decider, call) == positions_in(decider, earlier.part) &&
            (term_is_read(call)
                 ? decide_indices(decider, assumed,
                                  same_position(terms, call->args[0], earlier.part->args[0]))
                 : canonical_same_count(c, assumed, call->args[0], earlier.part->args[0])) &&
            canonical_may_reuse(c, assumed, earlier))
            return earlier.spelt;
    }
    canonical_remember(c, assumed, call, call);
    return call;
}

static const Term *canonical_condition(Canonicalizer *c, const Term *assumed, const Term *truth) {
    Decider *decider = c->decider;
    Terms *terms = decider->terms;
    if (!c->settles_conditions)
        return truth;
    DecisionMethod *method = c->reach == REACH_SETTLED ? decide_indices : decide_readily;
    return method(decider, assumed, truth)                    ? terms->yes
           : method(decider, assumed, term_not(terms, truth)) ? terms->no
                                                              : truth;
}

// What lies outside the totals goes first, unless `is_deep`, so that its spellings are preferred.
static const Term *visit(Canonicalizer *c, const Term *assumed, const Term *term, bool is_deep);

static const Term *visit_choice(Canonicalizer *c, const Term *assumed, const Term *choice,
                                bool is_deep) {
    Terms *terms = c->decider->terms;
    const Term *condition = visit(c, assumed, choice->args[0], is_deep), *branches[2];
    if (term_is_constant(condition))
        return visit(c, assumed, choice->args[condition->value ? 1 : 2], is_deep);
    for (int i = 0; i < 2; i++)
        branches[i] = visit(c, term_and(terms, assumed, i ? term_not(terms, condition) : condition),
                            choice->args[1 + i], is_deep);
    return term_where(terms, condition, branches[0], branches[1]);
}

// A total that depends on none of the open ones is the same wherever it stands, so it is done once.
static const Term *visit_total(Canonicalizer *c, const Term *assumed, const Term *total) {
    Decider *decider = c->decider;
    int depth = decider->depth;
    if (depth == c->outer_depth || positions_in(decider, total) >> (c->outer_depth + 1))
        return canonical_total(c, assumed, total);
    decider->depth = c->outer_depth;
    total = visit(c, c->outer_assumed, total, true);
    decider->depth = depth;
    return total;
}

static const Term *visit_new(Canonicalizer *c, const Term *assumed, const Term *term,
                             bool is_deep) {
    if (term_is_read(term))
        return canonical_call(c, assumed, term);
    if (term_is_about_indices(term))
        return canonical_condition(c, assumed, term);
    if (!(term->traits & HAS_ELEMENT) || term->kind == TERM_ALL || term->kind == TERM_FUNCTION)
        return term;
    if (term->kind == OP_CAST && term->args[0]->sort == SORT_INTEGER &&
        !(term->args[0]->traits & HAS_ELEMENT))
        return is_deep ? canonical_call(c, assumed, term) : term;
    if (term_applies(term, SYMBOL_REDUCE))
        return is_deep && c->reach != REACH_SHALLOW ? visit_total(c, assumed, term) : term;
    if (term->kind == OP_WHERE && term_is_about_indices(term->args[0]))
        return visit_choice(c, assumed, term, is_deep);
    const Term **args = NEW_ARRAY(&c->arena, const Term *, term->count);
    for (int i = 0; i < term->count; i++)
        args[i] = visit(c, assumed, term->args[i], is_deep);
    return term_rebuild(c->decider->terms, term, args);
}

static const Term *visit(Canonicalizer *c, const Term *assumed, const Term *term, bool is_deep) {
    if (term->count == 0)
        return term;
    int tag = 4 * assumed->id + 2 * c->settles_conditions + is_deep;
    const Term *result = term_map_get(&c->done, term, tag);
    if (!result) {
        result = visit_new(c, assumed, term, is_deep);
        term_map_put(&c->done, term, tag, result);
    }
    return result;
}

const Term *canonical(Canonicalizer *c, const Term *assumed, const Term *term) {
    if (!c->outer_assumed) {
        c->done.arena = &c->arena;
        c->outer_assumed = assumed;
        c->outer_depth = c->decider->depth;
    }
    visit(c, assumed, term, false);
    return visit(c, assumed, term, true);
}

const Term *index_condition(Terms *terms, const Term *term) {
    TermVec parts = {0};
    term_collect(term, &(TermMap){.arena = &terms->scratch}, &parts);
    for (int i = parts.count - 1; i >= 0; i--) {
        const Term *user = parts.items[i];
        for (int j = 0; (user->traits & HAS_ELEMENT) && user->kind != TERM_ALL && j < user->count;
             j++)
            if (term_is_about_indices(user->args[j]) && !term_is_read(user->args[j]))
                return user->args[j];
    }
    return NULL;
}
