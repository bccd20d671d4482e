// Ranks and shapes that a rule's conditions fix, as `where rank(q) == 4` and
// `where shape(x * c) == shape(x)` do. A proof is much cheaper if it knows them while it builds the
// pattern, but the conditions are only met afterwards.
//
// So a first path scouts ahead, without proving anything, and makes guesses. The proof then has
// three cases: every guess holds, a guess of a rank fails, or only a guess of a shape fails. The
// conditions mostly reject the last two. The cases cover everything whatever the guesses are, so a
// wrong guess only costs time.
#include "prove/any_rank/any_rank.h"

static bool has_guess(const Guesses *guesses, bool of_shape) {
    for (int i = 0; i < guesses->all.count; i++)
        if (guesses->all.items[i].is_of_shape == of_shape)
            return true;
    return false;
}

void guesses_choose_case(Path *path) {
    Terms *terms = path->terms;
    Guesses *guesses = path->guesses;
    guesses->rank_fails = has_guess(guesses, false) && path_choose(path, 2) == 1;
    guesses->shape_fails =
        !guesses->rank_fails && has_guess(guesses, true) && path_choose(path, 2) == 1;
    path->expects_rejection = guesses->rank_fails || guesses->shape_fails;
    const Term *all = terms->yes;
    for (Guess *guess = guesses->all.items; guess < guesses->all.items + guesses->all.count;
         guess++) {
        guess->term = guess->is_of_shape    ? terms->no
                      : guesses->rank_fails ? path_variable(path, SORT_INTEGER, false)
                                            : term_integer(terms, guess->number);
        if (!guess->is_of_shape)
            all = term_and(terms, all, term_same_as(terms, guess->term, guess->number));
    }
    if (guesses->rank_fails)
        path_assume(path, term_not(terms, all));
}

static Guess *guess_about(const Path *path, const Pattern *pattern, bool of_shape) {
    for (int i = 0; i < path->guesses->all.count && !path->is_scouting; i++)
        if (path->guesses->all.items[i].pattern == pattern &&
            path->guesses->all.items[i].is_of_shape == of_shape)
            return &path->guesses->all.items[i];
    return NULL;
}

const Term *guesses_rank_of(Path *path, const Pattern *variable) {
    if (guess_about(path, variable, false))
        return guess_about(path, variable, false)->term;
    const Term *unknown = path_variable(path, SORT_INTEGER, false);
    if (path->is_scouting)
        PUSH(&path->terms->arena, path->guesses->all, (Guess){variable, false, 0, unknown});
    return unknown;
}

SymTensor *guesses_shape_of(Path *path, const Pattern *call, TensorList operands,
                            SymTensor *result) {
    Terms *terms = path->terms;
    Guesses *guesses = path->guesses;
    Guess *guess = guess_about(path, call, true);
    for (int i = 0; i < operands.count && result->extent; i++) {
        const SymTensor *like = operands.items[i];
        if (like->run || !like->extent || !(path->is_scouting || (guess && guess->number == i)))
            continue;
        const Term *zero = term_integer(terms, 0);
        bool is_reshape = call->op->id == OP_RESHAPE;
        const Term *same = is_reshape ? term_same(terms, term_at(terms, result->extent, zero),
                                                  term_at(terms, like->extent, zero))
                                      : term_and(terms, term_same(terms, result->rank, like->rank),
                                                 axes_agree(terms, result->extent, like->extent));
        if (path->is_scouting) {
            PUSH(&terms->arena, guesses->all, (Guess){call, true, i, same});
            continue;
        }
        guess->term = same;
        if (path->expects_rejection)
            break;
        path_assume(path, same);
        path->keeps_rows |= is_reshape;
        return is_reshape
                   ? any_rank_reshaped(path, like, result->rank, result->extent)
                   : any_rank_like(path, result, like->rank, like->extent, result->elements[0]);
    }
    return result;
}

// A guess that this path has not reached counts as failing.
void guesses_after_pattern(Path *path) {
    const Term *all = path->terms->yes;
    for (int i = 0; i < path->guesses->all.count; i++)
        if (path->guesses->all.items[i].is_of_shape)
            all = term_and(path->terms, all, path->guesses->all.items[i].term);
    if (path->guesses->shape_fails)
        path_assume(path, term_not(path->terms, all));
}

static bool is_implied(const Path *path, const Term *given, Guess *guess) {
    Terms *terms = path->terms;
    if (guess->is_of_shape)
        return guess->term != terms->yes && decide_readily(path->decider, given, guess->term);
    if (!decide_readily(path->decider, given,
                        term_at_most(terms, guess->term, term_integer(terms, MAX_KNOWN_RANK))))
        return false;
    for (; guess->number <= MAX_KNOWN_RANK; guess->number++)
        if (decide_readily(path->decider, given, term_same_as(terms, guess->term, guess->number)))
            return true;
    return false;
}

void guesses_keep_implied(const Path *path) {
    Terms *terms = path->terms;
    TermVec facts = {0};
    term_conjuncts(path->assumed, path_arena(path), &facts);
    const Term *given = terms->yes;
    for (int i = 0; i < facts.count; i++)
        if (term_and(terms, path->cases, facts.items[i]) != path->cases)
            given = term_and(terms, given, facts.items[i]);
    Guesses *guesses = path->guesses;
    int kept = 0;
    for (int i = 0; i < guesses->all.count; i++) {
        Guess guess = guesses->all.items[i];
        if ((kept == 0 || guesses->all.items[kept - 1].pattern != guess.pattern ||
             !guesses->all.items[kept - 1].is_of_shape) &&
            is_implied(path, given, &guess))
            guesses->all.items[kept++] = guess;
    }
    guesses->all.count = kept > 0 && decide_readily(path->decider, given, terms->no) ? 0 : kept;
}
