// Goals about tensors of any rank. Questions about indices are kept apart from those about
// elements: the first go to Z3 in linear arithmetic and are the same for every dtype, and their
// answers say which reads are of the same element, which leaves a goal about a few numbers.
#include "checker/prove/solve/decide.h"

enum {
    METHOD_INDICES = 4,
    METHOD_ELEMENTS,
    METHOD_READILY,
    MAX_DEPTH = 6,
    MAX_CONDITIONS = 12,
    FIRST_WITNESS = -1, // Variables for goals within binders are numbered down from here.
};

// The assumptions that speak of elements, or those that do not.
static const Term *select_facts(Terms *terms, const Term *assumed, bool of_elements) {
    ArenaMark mark = arena_mark(&terms->scratch);
    TermVec facts = {0};
    term_conjuncts(assumed, &terms->scratch, &facts);
    int count = 0;
    for (int i = 0; i < facts.count; i++) {
        unsigned traits = facts.items[i]->traits;
        if (of_elements ? (traits & HAS_ELEMENT) || !(traits & HAS_INTEGER)
                        : !(traits & HAS_ELEMENT))
            facts.items[count++] = facts.items[i];
    }
    const Term *selected = term_all_of(terms, count, facts.items);
    arena_rewind(&terms->scratch, mark);
    return selected;
}

static bool with_effort(Decider *decider, const Term *assumed, const Term *goal, int effort) {
    Terms *terms = decider->terms;
    const Term *doubt = term_and(terms, assumed, term_not(terms, goal));
    return decide_satisfiable(decider, (Query){.formula = instantiate(terms, doubt, effort)}) ==
           TRUTH_NO;
}

static bool with_little_effort(Decider *decider, const Term *assumed, const Term *goal) {
    return with_effort(decider, assumed, goal, 0);
}

static bool by_instantiation(Decider *decider, const Term *assumed, const Term *goal) {
    return decide_once(decider, METHOD_READILY, with_little_effort, assumed, goal) ||
           (((assumed->traits | goal->traits) & HAS_BINDER) &&
            with_effort(decider, assumed, goal, 1));
}

bool decide_readily(Decider *decider, const Term *assumed, const Term *goal) {
    return decide_once(decider, METHOD_READILY, with_little_effort,
                       select_facts(decider->terms, assumed, false), goal);
}

static bool decide_indices(Decider *decider, const Term *assumed, const Term *goal) {
    return decide_once(decider, METHOD_INDICES, by_instantiation,
                       select_facts(decider->terms, assumed, false), goal);
}

// An assumption and a goal, as they are being simplified.
typedef struct Problem {
    Decider *decider;
    const Term *assumed, *goal;
} Problem;

static TermVec element_parts(const Problem *problem) {
    Terms *terms = problem->decider->terms;
    TermMap seen = {.arena = &terms->scratch};
    TermVec parts = {0};
    term_collect(problem->goal, &seen, &parts);
    term_collect(select_facts(terms, problem->assumed, true), &seen, &parts);
    return parts;
}

static void replace_throughout(Problem *problem, const Term *old, const Term *replacement) {
    Terms *terms = problem->decider->terms;
    problem->goal = term_replace(terms, problem->goal, old, replacement);
    // The facts about indices stay as they are, so that the answers about them are reused.
    problem->assumed = term_and(
        terms, select_facts(terms, problem->assumed, false),
        term_replace(terms, select_facts(terms, problem->assumed, true), old, replacement));
}

// Assumes, at one position, what is assumed of all the elements of a tensor or a reduction. If
// `read` is given, only where that speaks of it.
static void assume_at(Problem *problem, const Term *position, const Term *read) {
    Terms *terms = problem->decider->terms;
    TermVec facts = {0};
    term_conjuncts(select_facts(terms, problem->assumed, true), &terms->scratch, &facts);
    for (int i = 0; i < facts.count; i++) {
        if (facts.items[i]->kind != TERM_ALL)
            continue;
        const Term *instance = term_at(terms, facts.items[i], position);
        if (!read || term_contains(terms, instance, read))
            problem->assumed =
                term_and(terms, problem->assumed,
                         term_implies(terms, term_at_most(terms, term_integer(terms, 0), position),
                                      instance));
    }
}

static bool is_read(const Term *term) {
    return term_applies(term, SYMBOL_VARIABLE) && term->count == 1 && term->sort != SORT_INTEGER;
}

static bool is_reduction(const Term *term) {
    return term_applies(term, SYMBOL_REDUCE);
}

static bool are_same_element(const Problem *problem, const Term *a, const Term *b) {
    Decider *decider = problem->decider;
    Terms *terms = decider->terms;
    if (a->value != b->value || a->extra != b->extra || a->sort != b->sort ||
        !decide_indices(decider, problem->assumed, term_same(terms, a->args[0], b->args[0])))
        return false;
    if (is_read(a))
        return true;
    const Term *at = term_placeholder(terms, -1);
    const Term *agree = term_implies(
        terms, term_less(terms, at, a->args[0]),
        term_same(terms, term_at(terms, a->args[1], at), term_at(terms, b->args[1], at)));
    return decide(decider, problem->assumed, term_for_all(terms, at, agree));
}

// A reduction of one element is that element.
static bool drop_one_reduction(Problem *problem) {
    Terms *terms = problem->decider->terms;
    TermVec parts = element_parts(problem);
    const Term *zero = term_integer(terms, 0), *one = term_integer(terms, 1);
    for (int i = 0; i < parts.count; i++) {
        const Term *part = parts.items[i];
        if (is_reduction(part) && part->extra != OP_MATMUL &&
            decide_indices(problem->decider, problem->assumed,
                           term_same(terms, part->args[0], one))) {
            assume_at(problem, zero, NULL);
            replace_throughout(problem, part, term_at(terms, part->args[1], zero));
            return true;
        }
    }
    return false;
}

static void merge_elements(Problem *problem, bool (*is_wanted)(const Term *)) {
    TermVec parts = element_parts(problem), distinct = {0};
    for (int i = 0; i < parts.count; i++) {
        const Term *part = parts.items[i];
        int like = 0;
        if (!is_wanted(part))
            continue;
        while (like < distinct.count && !are_same_element(problem, distinct.items[like], part))
            like++;
        if (like < distinct.count)
            replace_throughout(problem, part, distinct.items[like]);
        else
            PUSH(&problem->decider->terms->scratch, distinct, part);
    }
}

static bool is_about_indices(const Term *term) {
    return term->sort == SORT_BOOL && (term->traits & HAS_INTEGER) && !(term->traits & HAS_ELEMENT);
}

// Puts in the truth of those conditions on indices that the assumptions settle.
static void settle_conditions(Problem *problem) {
    Terms *terms = problem->decider->terms;
    TermVec parts = element_parts(problem);
    int tried = 0;
    for (int i = 0; i < parts.count; i++) {
        const Term *user = parts.items[i];
        if (!(user->traits & HAS_ELEMENT) || user->kind == TERM_ALL)
            continue;
        for (int j = 0; j < user->count && tried < MAX_CONDITIONS; j++) {
            const Term *condition = user->args[j];
            if (!is_about_indices(condition))
                continue;
            tried++;
            if (decide_indices(problem->decider, problem->assumed, condition))
                replace_throughout(problem, condition, terms->yes);
            else if (decide_indices(problem->decider, problem->assumed, term_not(terms, condition)))
                replace_throughout(problem, condition, terms->no);
        }
    }
}

static bool is_plain(const Problem *problem) {
    return decide_plainly(problem->decider,
                          select_facts(problem->decider->terms, problem->assumed, true),
                          problem->goal);
}

static bool by_elements(Problem *problem) {
    Decider *decider = problem->decider;
    Terms *terms = decider->terms;
    if (is_plain(problem))
        return true;
    do {
        TermVec parts = element_parts(problem);
        for (int i = 0; i < parts.count; i++)
            if (is_read(parts.items[i]))
                assume_at(problem, parts.items[i]->args[0], parts.items[i]);
        merge_elements(problem, is_read);
        merge_elements(problem, is_reduction);
        if (is_plain(problem))
            return true;
    } while (drop_one_reduction(problem));
    settle_conditions(problem);
    if (decide_scalar(decider, select_facts(terms, problem->assumed, true), problem->goal))
        return true;
    return (problem->goal->traits & HAS_INTEGER) &&
           by_instantiation(decider, problem->assumed, problem->goal);
}

static bool for_every_position(Problem *problem) {
    Decider *decider = problem->decider;
    Terms *terms = decider->terms;
    if (decider->depth == MAX_DEPTH)
        return false;
    const Term *witness = term_variable(terms, FIRST_WITNESS - decider->depth, SORT_INTEGER);
    problem->assumed =
        term_and(terms, problem->assumed, term_at_most(terms, term_integer(terms, 0), witness));
    assume_at(problem, witness, NULL);
    decider->depth++;
    bool holds = decide(decider, problem->assumed, term_at(terms, problem->goal, witness));
    decider->depth--;
    return holds;
}

// Moves the conditions on indices from a goal "if these, then that" to the assumptions.
static bool take_premises(Problem *problem) {
    Terms *terms = problem->decider->terms;
    if (problem->goal->kind != OP_NOT || problem->goal->args[0]->kind != OP_AND)
        return false;
    const Term *premises = select_facts(terms, problem->goal->args[0], false);
    if (!(premises->traits & HAS_INTEGER))
        return false;
    problem->assumed = term_and(terms, problem->assumed, premises);
    problem->goal = term_not(terms, select_facts(terms, problem->goal->args[0], true));
    return true;
}

static bool decide_goal(Decider *decider, const Term *assumed, const Term *goal) {
    Problem problem = {decider, assumed, goal};
    if (!(goal->traits & HAS_ELEMENT))
        return ((assumed->traits | goal->traits) & HAS_INTEGER &&
                decide_indices(decider, assumed, goal)) ||
               (decide_scalar(decider, select_facts(decider->terms, assumed, true), goal));
    if (!((assumed->traits | goal->traits) & (HAS_BINDER | HAS_INTEGER)))
        return decide_scalar(decider, assumed, goal);
    if (goal->kind == OP_AND) {
        for (int i = 0; i < goal->count; i++)
            if (!decide(decider, assumed, goal->args[i]))
                return false;
        return true;
    }
    if (goal->kind == TERM_ALL)
        return is_plain(&problem) || for_every_position(&problem);
    if (take_premises(&problem))
        return decide(decider, problem.assumed, problem.goal);
    return by_elements(&problem);
}

bool decide(Decider *decider, const Term *assumed, const Term *goal) {
    if (term_and(decider->terms, assumed, goal) == assumed)
        return true;
    return decide_once(decider, METHOD_ELEMENTS, decide_goal, assumed, goal);
}
