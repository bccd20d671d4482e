// Goals about tensors of any rank. Questions about indices are kept apart from those about
// elements. The first go to indices/ and are the same for every dtype. Their answers say which
// reads are of the same element (canonical.c), and that leaves a goal about a few numbers
// (scalar.c). Where an element is chosen by its index, as in a Pad, each choice is a case.
#include "prove/solve/decide.h"

#include "base/checked.h"
#include "prove/indices/indices.h"
#include "prove/solve/canonical.h"
#include "prove/terms/axes.h"

enum {
    METHOD_INDICES = 4,
    METHOD_ELEMENTS,
    METHOD_READILY,
    LOW_EFFORT_WORK = 30000,
    FULL_EFFORT_WORK = 1200000,
    MAX_SPLITS = 8,
    FIRST_ABSTRACT = -100000,
};

typedef enum Topic { TOPIC_INDICES, TOPIC_ELEMENTS, TOPIC_PLAIN } Topic;

static bool is_on_topic(const Term *fact, Topic topic) {
    if (topic == TOPIC_ELEMENTS)
        return (fact->traits & HAS_ELEMENT) || !(fact->traits & HAS_INTEGER);
    return !(fact->traits & (topic == TOPIC_PLAIN ? HAS_ELEMENT | HAS_BINDER : HAS_ELEMENT));
}

static const Term *select_facts(Terms *terms, const Term *assumed, Topic topic) {
    const Term *selected = term_map_get(&terms->selected, assumed, (int)topic);
    if (selected)
        return selected;
    ArenaMark mark = arena_mark(&terms->scratch);
    TermVec facts = {0};
    term_conjuncts(assumed, &terms->scratch, &facts);
    int count = 0;
    for (int i = 0; i < facts.count; i++)
        if (is_on_topic(facts.items[i], topic))
            facts.items[count++] = facts.items[i];
    selected = term_all_of(terms, count, facts.items);
    arena_rewind(&terms->scratch, mark);
    term_map_put(&terms->selected, assumed, (int)topic, selected);
    return selected;
}

static bool with_effort(Decider *decider, const Term *assumed, const Term *goal,
                        IndexEffort effort) {
    Terms *terms = decider->terms;
    const Term *ground;
    int64_t limit = terms->work + (effort == EFFORT_LOW ? LOW_EFFORT_WORK : FULL_EFFORT_WORK);
    if (!indices_refute(terms, assumed, term_not(terms, goal), effort,
                        min_i64(limit, decider->limit), decider->audit ? &ground : NULL))
        return false;
    if (decider->audit)
        decider->audit(decider, ground);
    return true;
}

static bool with_little_effort(Decider *decider, const Term *assumed, const Term *goal) {
    return with_effort(decider, assumed, goal, EFFORT_LOW);
}

static bool with_full_effort(Decider *decider, const Term *assumed, const Term *goal) {
    return with_effort(decider, assumed, goal, EFFORT_FULL);
}

// A goal about ranks and lengths alone seldom needs what is known of each axis.
bool decide_readily(Decider *decider, const Term *assumed, const Term *goal) {
    Terms *terms = decider->terms;
    assumed = select_facts(terms, assumed, TOPIC_INDICES);
    if (goal != terms->no && !(goal->traits & (HAS_CALL | HAS_BINDER)))
        assumed = select_facts(terms, assumed, TOPIC_PLAIN);
    return decide_once(decider, METHOD_READILY, with_little_effort, assumed, goal);
}

bool decide_indices(Decider *decider, const Term *assumed, const Term *goal) {
    return decide_once(decider, METHOD_INDICES, with_full_effort,
                       select_facts(decider->terms, assumed, TOPIC_INDICES), goal);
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
    term_collect(select_facts(terms, problem->assumed, TOPIC_ELEMENTS), &seen, &parts);
    return parts;
}

// Assumes, at one position, what is assumed of all the elements of a tensor or a reduction. If
// `read` is given, only where that speaks of it.
static void assume_at(Problem *problem, const Term *position, const Term *read) {
    Terms *terms = problem->decider->terms;
    TermVec facts = {0};
    term_conjuncts(select_facts(terms, problem->assumed, TOPIC_ELEMENTS), &terms->scratch, &facts);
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

const Term *decide_witness(const Decider *decider, int depth) {
    return term_variable(decider->terms, -depth, SORT_INTEGER);
}

const Term *decide_at_witness(Decider *decider, const Term *assumed) {
    Terms *terms = decider->terms;
    const Term *witness = decide_witness(decider, decider->depth);
    Problem problem = {
        decider, term_and(terms, assumed, term_at_most(terms, term_integer(terms, 0), witness)),
        terms->yes};
    assume_at(&problem, witness, NULL);
    return problem.assumed;
}

static bool is_plain(const Problem *problem) {
    return decide_plainly(problem->decider,
                          select_facts(problem->decider->terms, problem->assumed, TOPIC_ELEMENTS),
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

// Whether it is an equation between elements that are only read and chosen.
static bool only_moves_elements(Terms *terms, const Term *goal) {
    TermVec parts = {0};
    term_collect(goal, &(TermMap){.arena = &terms->scratch}, &parts);
    for (int i = 0; i < parts.count; i++) {
        const Term *part = parts.items[i];
        if (part->sort != SORT_BOOL && part->sort != SORT_INTEGER && part->count > 0 &&
            part->kind != OP_WHERE && !term_is_read(part))
            return false;
    }
    return true;
}

// ---- The methods in turn

// Finds the positions that may undo coordinates, and the coordinates that may undo positions, and
// maps the newer of their two extents to the older if they are equal.
static void pair_extents(const Problem *problem, const Term *term, TermMap *seen, TermMap *like) {
    Terms *terms = problem->decider->terms;
    if (!(term->traits & HAS_POSITION) || term_map_get(seen, term, 0))
        return;
    term_map_put(seen, term, 0, term);
    for (int i = 0; i < term->count; i++)
        pair_extents(problem, term->args[i], seen, like);
    const Term *inner = term_applies(term, SYMBOL_COORDINATE) ? term->args[1]
                        : term_applies(term, SYMBOL_POSITION) ? term->args[1]->args[0]
                                                              : NULL;
    if (!inner || inner->value == term->value ||
        (!term_applies(inner, SYMBOL_POSITION) && !term_applies(inner, SYMBOL_COORDINATE)))
        return;
    const Term *extents[] = {term->args[0], inner->args[0]};
    terms_sort(extents, 2);
    if (extents[0] != extents[1] && extents[0]->loose + extents[1]->loose == 0 &&
        decide_readily(problem->decider, problem->assumed,
                       axes_agree(terms, extents[0], extents[1])))
        term_map_put(like, extents[1], 0, extents[0]);
}

// Gives equal extents one spelling, so that a Reshape and its inverse cancel.
static void merge_extents(Problem *problem) {
    Terms *terms = problem->decider->terms;
    TermMap like = {.arena = &terms->scratch};
    pair_extents(problem, problem->goal, &(TermMap){.arena = &terms->scratch}, &like);
    problem->goal = axes_respell(terms, problem->goal, &like);
    problem->assumed =
        term_and(terms, select_facts(terms, problem->assumed, TOPIC_INDICES),
                 axes_respell(terms, select_facts(terms, problem->assumed, TOPIC_ELEMENTS), &like));
}

static bool by_scalars(const Problem *problem) {
    return decide_scalar(problem->decider,
                         select_facts(problem->decider->terms, problem->assumed, TOPIC_ELEMENTS),
                         problem->goal);
}

// Gives the assumptions the goal's spellings. Those about all the elements of a tensor or all the
// items of a total are first stated of the elements that are read, and of the first.
static void respell_assumptions(Problem *problem, Canonicalizer *c) {
    Terms *terms = problem->decider->terms;
    TermVec parts = element_parts(problem);
    for (int i = 0; i < parts.count; i++)
        if (term_is_read(parts.items[i]))
            assume_at(problem, parts.items[i]->args[0], parts.items[i]);
    if (c->reach == REACH_SETTLED)
        assume_at(problem, term_integer(terms, 0), NULL);
    c->settles_conditions = true;
    problem->assumed = term_and(
        terms, select_facts(terms, problem->assumed, TOPIC_INDICES),
        canonical(c, problem->assumed, select_facts(terms, problem->assumed, TOPIC_ELEMENTS)));
}

static bool by_cases(const Problem *problem, const Term *condition) {
    Decider *decider = problem->decider;
    Terms *terms = decider->terms;
    bool holds = decider->splits++ < MAX_SPLITS;
    for (int truth = 0; truth < 2 && holds; truth++) {
        const Term *value = term_bool(terms, truth);
        holds =
            decide(decider, term_and(terms, problem->assumed, term_same(terms, condition, value)),
                   term_replace(terms, problem->goal, condition, value));
    }
    decider->splits--;
    return holds;
}

static bool by_canonical_form(Problem problem, Reach reach) {
    Terms *terms = problem.decider->terms;
    Canonicalizer c = {
        .decider = problem.decider, .reach = reach, .settles_conditions = reach == REACH_SETTLED};
    problem.goal = canonical(&c, problem.assumed, problem.goal);
    bool holds = is_plain(&problem), is_open = !holds && reach != REACH_SHALLOW;
    const Term *condition = is_open ? index_condition(terms, problem.goal) : NULL;
    if (is_open && !condition)
        respell_assumptions(&problem, &c);
    arena_free(&c.arena);
    if (condition)
        return reach == REACH_DEEP && by_cases(&problem, condition);
    return holds || (is_open && by_scalars(&problem));
}

static bool by_elements(Problem *problem) {
    Decider *decider = problem->decider;
    Terms *terms = decider->terms;
    if (is_plain(problem))
        return true;
    merge_extents(problem);
    return is_plain(problem) ||
           (index_condition(terms, problem->goal) && only_moves_elements(terms, problem->goal) &&
            by_abstraction(problem)) ||
           by_canonical_form(*problem, REACH_SHALLOW) ||
           (decider->splits > 0 && decide_readily(decider, problem->assumed, terms->no)) ||
           by_canonical_form(*problem, REACH_DEEP) || by_canonical_form(*problem, REACH_SETTLED) ||
           decide_indices(decider, problem->assumed, terms->no);
}

static bool for_every_position(const Problem *problem) {
    Decider *decider = problem->decider;
    if (decider->depth == MAX_DECISION_DEPTH)
        return false;
    const Term *witness = decide_witness(decider, ++decider->depth);
    bool holds = decide(decider, decide_at_witness(decider, problem->assumed),
                        term_at(decider->terms, problem->goal, witness));
    decider->depth--;
    return holds;
}

// Moves the conditions on indices from a goal "if these, then that" to the assumptions.
static bool take_premises(Problem *problem) {
    Terms *terms = problem->decider->terms;
    if (problem->goal->kind != OP_NOT || problem->goal->args[0]->kind != OP_AND)
        return false;
    const Term *premises = select_facts(terms, problem->goal->args[0], TOPIC_INDICES);
    if (!(premises->traits & HAS_INTEGER))
        return false;
    problem->assumed = term_and(terms, problem->assumed, premises);
    problem->goal = term_not(terms, select_facts(terms, problem->goal->args[0], TOPIC_ELEMENTS));
    return true;
}

static bool decide_goal(Decider *decider, const Term *assumed, const Term *goal) {
    Problem problem = {decider, assumed, goal};
    if (!(goal->traits & HAS_ELEMENT))
        return ((assumed->traits | goal->traits) & HAS_INTEGER &&
                decide_indices(decider, assumed, goal)) ||
               (decide_scalar(decider, select_facts(decider->terms, assumed, TOPIC_ELEMENTS),
                              goal));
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
           decide_scalar(decider, select_facts(terms, assumed, TOPIC_ELEMENTS), terms->no);
}
