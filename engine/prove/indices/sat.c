// Conflict-driven clause learning, with the simplex method for the comparisons.
//
// The solver decides one truth, and propagates every clause that has one literal left. Comparisons
// that have become true or false are then bounds of the simplex. If a clause or the bounds fail, it
// learns a clause that has only one literal from the last decision, and goes back to where that
// clause propagates. The truths of a conflict move to the front of the queue of decisions.
//
// A comparison is decided to be what the simplex's values already make it, which costs no pivot. If
// the solution has a fraction, a new comparison separates the integers on either side of it.
#include "prove/indices/sat.h"

enum { NONE = -1, MAX_BRANCHES = 60 };

typedef struct SatVariable {
    Wide limit;
    int integer;    // If it is not NONE, this truth is `integer <= limit`.
    int8_t value;   // 0, 1 or NONE.
    bool was, seen; // Its last value, and a mark for the analysis of a conflict.
    int level, reason;
    int rank, before, after; // In the queue.
    IntVec watches[2];       // For each of its literals, the clauses that have it first or second.
} Proposition;

typedef struct SatLevel {
    int trail, changes;
} Level;

static Proposition *variable_of(const Sat *sat, Literal literal) {
    return &sat->variables.items[literal >> 1];
}

bool sat_holds(const Sat *sat, Literal literal) {
    return variable_of(sat, literal)->value == !(literal & 1);
}

static void assign(Sat *sat, Literal literal, int reason) {
    Proposition *variable = variable_of(sat, literal);
    variable->was = !(literal & 1);
    variable->value = (int8_t)variable->was;
    variable->level = sat->levels.count;
    variable->reason = reason;
    PUSH(sat->arena, sat->trail, literal);
}

// ---- The queue, whose last variable is decided first

static void enqueue(Sat *sat, int index, bool is_urgent) {
    Proposition *variables = sat->variables.items, *variable = &variables[index];
    variable->rank = is_urgent ? ++sat->high_rank : --sat->low_rank;
    variable->before = is_urgent ? sat->last : NONE;
    variable->after = is_urgent ? NONE : sat->first;
    *(variable->before == NONE ? &sat->first : &variables[variable->before].after) = index;
    *(variable->after == NONE ? &sat->last : &variables[variable->after].before) = index;
    sat->next = sat->last;
}

static void promote(Sat *sat, int index) {
    Proposition *variables = sat->variables.items, *variable = &variables[index];
    *(variable->before == NONE ? &sat->first : &variables[variable->before].after) =
        variable->after;
    *(variable->after == NONE ? &sat->last : &variables[variable->after].before) = variable->before;
    enqueue(sat, index, true);
}

static void backtrack(Sat *sat, int level) {
    if (sat->levels.count <= level)
        return;
    Level start = sat->levels.items[level];
    while (sat->trail.count > start.trail) {
        int index = sat->trail.items[--sat->trail.count] >> 1;
        sat->variables.items[index].value = NONE;
        if (sat->next == NONE ||
            sat->variables.items[index].rank > sat->variables.items[sat->next].rank)
            sat->next = index;
    }
    simplex_undo(&sat->simplex, start.changes);
    sat->propagated = sat->bounded = start.trail;
    sat->levels.count = level;
}

void sat_restart(Sat *sat) {
    backtrack(sat, 0);
}

// False if every truth has a value.
static bool make_decision(Sat *sat) {
    while (sat->next != NONE && sat->variables.items[sat->next].value != NONE)
        sat->next = sat->variables.items[sat->next].before;
    if (sat->next == NONE)
        return false;
    const Proposition *variable = &sat->variables.items[sat->next];
    bool holds = variable->integer == NONE
                     ? variable->was
                     : simplex_value(&sat->simplex, variable->integer) <= variable->limit;
    PUSH(sat->arena, sat->levels, (Level){sat->trail.count, sat->simplex.changes.count});
    assign(sat, 2 * sat->next + !holds, NONE);
    return true;
}

// ---- Building

Literal sat_truth(Sat *sat, bool is_gate) {
    PUSH(sat->arena, sat->variables, (Proposition){.integer = NONE, .value = NONE});
    enqueue(sat, sat->variables.count - 1, !is_gate);
    return 2 * (sat->variables.count - 1);
}

void sat_init(Sat *sat, Arena *arena, int64_t *work) {
    *sat = (Sat){arena, work, {.arena = arena, .work = work}, .first = NONE, .last = NONE};
    assign(sat, sat_truth(sat, true), NONE);
}

static int store(Sat *sat, int count, const Literal *literals) {
    int clause = sat->clauses.count;
    PUSH(sat->arena, sat->clauses, count);
    for (int i = 0; i < count; i++)
        PUSH(sat->arena, sat->clauses, literals[i]);
    for (int i = 0; i < 2; i++)
        PUSH(sat->arena, variable_of(sat, literals[i])->watches[literals[i] & 1], clause);
    return clause;
}

void sat_clause(Sat *sat, int count, const Literal *literals) {
    IntVec *open = &sat->learnt;
    open->count = 0;
    for (int i = 0; i < count; i++) {
        bool is_repeated = false;
        for (int j = 0; j < open->count; j++)
            is_repeated |= open->items[j] == literals[i];
        if (sat_holds(sat, literals[i]))
            return;
        if (!is_repeated && !sat_holds(sat, literals[i] ^ 1))
            PUSH(sat->arena, *open, literals[i]);
    }
    *sat->work += 1;
    if (open->count == 0)
        sat->is_contradictory = true;
    else if (open->count == 1)
        assign(sat, open->items[0], NONE);
    else
        store(sat, open->count, open->items);
}

// Each comparison of an integer implies the next weaker one.
Literal sat_at_most(Sat *sat, int integer, Wide limit) {
    while (sat->comparisons.count <= integer)
        PUSH(sat->arena, sat->comparisons, (IntVec){0});
    IntVec *others = &sat->comparisons.items[integer];
    Literal below = LITERAL_FALSE, above = LITERAL_TRUE;
    for (int i = 0; i < others->count; i++) {
        Literal other = others->items[i];
        Wide own = variable_of(sat, other)->limit;
        if (own == limit)
            return other;
        if (own < limit && (below == LITERAL_FALSE || own > variable_of(sat, below)->limit))
            below = other;
        if (own > limit && (above == LITERAL_TRUE || own < variable_of(sat, above)->limit))
            above = other;
    }
    sat->simplex.is_spoilt |= limit > MAX_BOUND || limit < -MAX_BOUND;
    Literal literal = sat_truth(sat, false);
    variable_of(sat, literal)->integer = integer;
    variable_of(sat, literal)->limit = limit;
    PUSH(sat->arena, *others, literal);
    sat_clause(sat, 2, (Literal[]){below ^ 1, literal});
    sat_clause(sat, 2, (Literal[]){literal ^ 1, above});
    return literal;
}

// ---- Solving

// Literals that are all false, though one must be true. There is no conflict if `items` is NULL.
typedef struct Conflict {
    const Literal *items;
    int count;
} Conflict;

// Visits the clauses that watch a literal which has become false.
static Conflict visit_watches(Sat *sat, Literal falsified) {
    IntVec *watches = &variable_of(sat, falsified)->watches[falsified & 1];
    *sat->work += 1 + watches->count / 8;
    for (int i = watches->count - 1; i >= 0; i--) {
        int clause = watches->items[i], count = sat->clauses.items[clause], other = 2;
        Literal *literals = &sat->clauses.items[clause + 1];
        literals[0] = literals[0] == falsified ? literals[1] : literals[0];
        literals[1] = falsified;
        if (sat_holds(sat, literals[0]))
            continue;
        while (other < count && sat_holds(sat, literals[other] ^ 1))
            other++;
        if (other < count) {
            literals[1] = literals[other];
            literals[other] = falsified;
            watches->items[i] = watches->items[--watches->count];
            PUSH(sat->arena, variable_of(sat, literals[1])->watches[literals[1] & 1], clause);
        } else if (sat_holds(sat, literals[0] ^ 1)) {
            return (Conflict){literals, count};
        } else {
            assign(sat, literals[0], clause);
        }
    }
    return (Conflict){0};
}

static Conflict propagate(Sat *sat) {
    while (sat->propagated < sat->trail.count) {
        Conflict conflict = visit_watches(sat, sat->trail.items[sat->propagated++] ^ 1);
        if (conflict.items)
            return conflict;
    }
    Simplex *simplex = &sat->simplex;
    bool holds = true;
    while (holds && sat->bounded < sat->trail.count) {
        Literal literal = sat->trail.items[sat->bounded++];
        const Proposition *variable = variable_of(sat, literal);
        holds = variable->integer == NONE ||
                simplex_bound(simplex, variable->integer, !(literal & 1),
                              variable->limit + (literal & 1), literal ^ 1);
    }
    if (holds && simplex_check(simplex))
        return (Conflict){0};
    return (Conflict){simplex->conflict.items, simplex->conflict.count};
}

// Whether the rest of the learnt clause makes this literal of it needless.
static bool is_implied(const Sat *sat, Literal literal) {
    int reason = variable_of(sat, literal)->reason;
    for (int i = 1; reason != NONE && i < sat->clauses.items[reason]; i++) {
        const Proposition *cause = variable_of(sat, sat->clauses.items[reason + 1 + i]);
        if (!cause->seen && cause->level > 0)
            return false;
    }
    return reason != NONE;
}

// Resolves the conflict with the reasons of its literals until one of the last level is left, which
// goes first in `learnt`.
static void analyze(Sat *sat, Conflict conflict) {
    IntVec *learnt = &sat->learnt;
    learnt->count = 0;
    PUSH(sat->arena, *learnt, LITERAL_FALSE);
    for (int open = 0, at = sat->trail.count;;) {
        *sat->work += 1 + conflict.count / 2;
        for (int i = 0; i < conflict.count; i++) {
            Proposition *variable = variable_of(sat, conflict.items[i]);
            if (variable->seen || variable->level == 0)
                continue;
            variable->seen = true;
            promote(sat, conflict.items[i] >> 1);
            if (variable->level == sat->levels.count)
                open++;
            else
                PUSH(sat->arena, *learnt, conflict.items[i]);
        }
        Proposition *variable;
        do
            variable = variable_of(sat, sat->trail.items[--at]);
        while (!variable->seen);
        variable->seen = false;
        learnt->items[0] = sat->trail.items[at] ^ 1;
        if (--open == 0)
            return;
        const int *reason = &sat->clauses.items[variable->reason];
        conflict = (Conflict){reason + 2, reason[0] - 1};
    }
}

static void swap(Literal *a, Literal *b) {
    Literal first = *a;
    *a = *b;
    *b = first;
}

static void learn(Sat *sat, Conflict conflict) {
    int level = 0;
    for (int i = 0; i < conflict.count; i++)
        if (variable_of(sat, conflict.items[i])->level > level)
            level = variable_of(sat, conflict.items[i])->level;
    sat->is_contradictory = level == 0;
    if (level == 0)
        return;
    backtrack(sat, level);
    analyze(sat, conflict);
    Literal *literals = sat->learnt.items;
    int count = 1;
    for (int i = 1; i < sat->learnt.count; i++)
        if (!is_implied(sat, literals[i]))
            swap(&literals[count++], &literals[i]);
    for (int i = 1; i < sat->learnt.count; i++)
        variable_of(sat, literals[i])->seen = false;
    for (int i = 2; i < count; i++)
        if (variable_of(sat, literals[i])->level > variable_of(sat, literals[1])->level)
            swap(&literals[1], &literals[i]);
    backtrack(sat, count > 1 ? variable_of(sat, literals[1])->level : 0);
    assign(sat, literals[0], count > 1 ? store(sat, count, literals) : NONE);
}

Truth sat_solve(Sat *sat, int64_t limit) {
    while (!sat->simplex.is_spoilt && *sat->work <= limit && sat->branches < MAX_BRANCHES) {
        if (sat->is_contradictory)
            return TRUTH_NO;
        Conflict conflict = propagate(sat);
        if (conflict.items) {
            learn(sat, conflict);
        } else if (!sat->simplex.is_spoilt && !make_decision(sat)) {
            int integer = simplex_fractional(&sat->simplex);
            if (integer == NONE)
                return TRUTH_YES;
            sat_restart(sat);
            sat_at_most(sat, integer, simplex_value(&sat->simplex, integer) - 1);
            sat->branches++;
        }
    }
    return TRUTH_MAYBE;
}
