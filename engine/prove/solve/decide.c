// Goals about tensors of any rank. Questions about indices are kept apart from those about
// elements: the first go to Z3 in linear arithmetic and are the same for every dtype, and their
// answers say which reads are of the same element, which leaves a goal about a few numbers.
#include "prove/solve/decide.h"

#include "prove/terms/axes.h"

enum {
    METHOD_INDICES = 4,
    METHOD_ELEMENTS,
    METHOD_READILY,
    MAX_QUERY_WORK = 300000,
    MAX_DEPTH = 6,
    MAX_EXTENTS = 10,
    MAX_CONDITIONS = 12,
    FIRST_ABSTRACT = -100000,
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
    Query query = {.formula = instantiate(decider->terms, assumed, goal, effort),
                   .limit = MAX_QUERY_WORK};
    return decide_satisfiable(decider, query) == TRUTH_NO;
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
            else if (decide_readily(problem->decider, problem->assumed, term_not(terms, condition)))
                replace_throughout(problem, condition, terms->no);
        }
    }
}

static bool is_plain(const Problem *problem) {
    return decide_plainly(problem->decider,
                          select_facts(problem->decider->terms, problem->assumed, true),
                          problem->goal);
}

// ---- Elements as integers

typedef struct Abstraction {
    Terms *terms;
    VEC(const Term *) symbols; // One term for each function that has been met.
    Arena arena;
} Abstraction;

static int64_t symbol_number(Abstraction *abstraction, const Term *term) {
    for (int i = 0; i < abstraction->symbols.count; i++) {
        const Term *other = abstraction->symbols.items[i];
        bool same = other->kind == term->kind && other->sort == term->sort &&
                    other->value == term->value && other->extra == term->extra &&
                    other->count == term->count;
        for (int j = 0; same && j < term->count; j++)
            same = other->args[j]->sort == term->args[j]->sort;
        if (same)
            return i;
    }
    PUSH(&abstraction->arena, abstraction->symbols, term);
    return abstraction->symbols.count - 1;
}

// Keeps only choices and equality. Every other function of elements becomes an unknown one.
static const Term *abstract_part(void *context, const Term *term, int depth) {
    (void)depth;
    Abstraction *abstraction = context;
    Terms *terms = abstraction->terms;
    bool is_element = term->sort != SORT_BOOL && term->sort != SORT_INTEGER;
    for (int i = 0; i < term->count; i++)
        is_element |= term->args[i]->sort != SORT_BOOL && term->args[i]->sort != SORT_INTEGER;
    if (!(term->traits & HAS_ELEMENT))
        return term;
    if (!is_element || term->kind == OP_WHERE || term->kind == TERM_SAME ||
        term->kind == TERM_FUNCTION)
        return NULL;
    int64_t number = FIRST_ABSTRACT - symbol_number(abstraction, term);
    const Term **args = NEW_ARRAY(&abstraction->arena, const Term *, term->count);
    for (int i = 0; i < term->count; i++)
        args[i] = term_rewrite(terms, term->args[i], abstract_part, abstraction);
    return term_apply(terms, SYMBOL_VARIABLE, number,
                      term->sort == SORT_BOOL ? SORT_BOOL : SORT_INTEGER, term->count, args);
}

// For elements that are chosen by their index, as by a Pad. The query is the same for every dtype.
static bool by_abstraction(const Problem *problem) {
    Terms *terms = problem->decider->terms;
    Abstraction abstraction = {.terms = terms};
    const Term *goal = term_rewrite(terms, problem->goal, abstract_part, &abstraction);
    const Term *assumed = term_rewrite(terms, problem->assumed, abstract_part, &abstraction);
    arena_free(&abstraction.arena);
    return decide_indices(problem->decider, assumed, goal);
}

static bool chooses_by_index(const Problem *problem) {
    TermVec parts = {0};
    term_collect(problem->goal, &(TermMap){.arena = &problem->decider->terms->scratch}, &parts);
    for (int i = 0; i < parts.count; i++)
        if (parts.items[i]->kind == OP_WHERE && (parts.items[i]->traits & HAS_ELEMENT) &&
            is_about_indices(parts.items[i]->args[0]))
            return true;
    return false;
}

// ---- The methods in turn

static void collect_extents(const Term *term, TermMap *seen, TermVec *extents) {
    if (!(term->traits & HAS_BINDER) || term_map_get(seen, term, 0))
        return;
    term_map_put(seen, term, 0, term);
    bool has_extent = term_applies(term, SYMBOL_POSITION) || term_applies(term, SYMBOL_COORDINATE);
    if (has_extent && term->args[0]->loose == 0 && !term_map_get(seen, term->args[0], 1)) {
        term_map_put(seen, term->args[0], 1, term);
        PUSH(seen->arena, *extents, term->args[0]);
    }
    for (int i = has_extent; i < term->count; i++)
        collect_extents(term->args[i], seen, extents);
}

static bool has_coordinates(const Term *term, TermMap *seen) {
    if (!(term->traits & HAS_BINDER) || term_map_get(seen, term, 0))
        return false;
    term_map_put(seen, term, 0, term);
    bool found = term_applies(term, SYMBOL_COORDINATE);
    for (int i = 0; i < term->count && !found; i++)
        found = has_coordinates(term->args[i], seen);
    return found;
}

// Gives equal extents one spelling, so that a Reshape and its inverse cancel.
static void merge_extents(Problem *problem) {
    Terms *terms = problem->decider->terms;
    TermVec extents = {0};
    TermMap like = {.arena = &terms->scratch};
    if (!has_coordinates(problem->goal, &(TermMap){.arena = &terms->scratch}))
        return;
    collect_extents(problem->goal, &(TermMap){.arena = &terms->scratch}, &extents);
    terms_sort(extents.items, extents.count);
    for (int i = 0; i < extents.count && i < MAX_EXTENTS; i++)
        for (int j = 0; j < i && !term_map_get(&like, extents.items[i], 0); j++)
            if (!term_map_get(&like, extents.items[j], 0) &&
                decide_readily(problem->decider, problem->assumed,
                               axes_agree(terms, extents.items[i], extents.items[j])))
                term_map_put(&like, extents.items[i], 0, extents.items[j]);
    problem->goal = axes_respell(terms, problem->goal, &like);
    problem->assumed =
        term_and(terms, select_facts(terms, problem->assumed, false),
                 axes_respell(terms, select_facts(terms, problem->assumed, true), &like));
}

static bool merge_reads(Problem *problem) {
    TermVec parts = element_parts(problem);
    for (int i = 0; i < parts.count; i++)
        if (is_read(parts.items[i]))
            assume_at(problem, parts.items[i]->args[0], parts.items[i]);
    merge_elements(problem, is_read);
    return is_plain(problem);
}

static bool by_scalars(Problem *problem) {
    settle_conditions(problem);
    return decide_scalar(problem->decider,
                         select_facts(problem->decider->terms, problem->assumed, true),
                         problem->goal);
}

static bool by_elements(Problem *problem) {
    if (is_plain(problem))
        return true;
    merge_extents(problem);
    if (is_plain(problem) || (chooses_by_index(problem) && by_abstraction(problem)))
        return true;
    do {
        if (merge_reads(problem))
            return true;
        merge_elements(problem, is_reduction);
        if (is_plain(problem))
            return true;
    } while (drop_one_reduction(problem));
    if (by_scalars(problem))
        return true;
    // What is assumed of all the items of a reduction may be needed of its only one.
    const Term *before = problem->assumed;
    assume_at(problem, term_integer(problem->decider->terms, 0), NULL);
    return problem->assumed != before && (merge_reads(problem) || by_scalars(problem));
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

bool decide_impossible(Decider *decider, const Term *assumed) {
    Terms *terms = decider->terms;
    return ((assumed->traits & HAS_INTEGER) && decide_readily(decider, assumed, terms->no)) ||
           decide_scalar(decider, select_facts(terms, assumed, true), terms->no);
}
