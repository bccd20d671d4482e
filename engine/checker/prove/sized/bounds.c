// Choosing the bounds of a bounded proof. Instances are far cheaper to count than to prove, so each
// bound is raised in turn for as long as the count stays within the budget. Then every instance
// within the final bounds is proved, and only bounds that were covered completely are reported.
#include <limits.h>

#include "base/checked.h"
#include "checker/prove/sized/sized.h"

enum {
    MOST_RANK = 6,
    USUAL_RANK = 4,
    USUAL_SIZE = 3,
    LARGEST_LITERAL = 64, // Of those that widen the bounds.
    STEPS_PER_INSTANCE = 30,
    LEAST_STEPS = 20000,
    MOST_STEPS = 200000,
    MOST_BOXES = 6,
    MOST_DEPARTURES = 6, // Beyond this there is no limit.
};

typedef struct Survey {
    Path base;
    Subject *subject;
    Attempted attempted;
    int64_t visited;
    int64_t literal; // The largest small integer that the rule's clauses name.
    bool ran_out; // Of budget, for some bounds.
    bool was_partial; // Some instances could not be listed.
    bool has_runs, has_literals, has_integers;
    Bounds covered[MOST_BOXES];
    int covered_count;
} Survey;

static void note_literals(Survey *survey, const Expr *expr) {
    if (expr->kind == EXPR_INT && expr->integer <= LARGEST_LITERAL)
        survey->literal = max_i64(survey->literal, expr->integer);
    for (int i = 0; i < expr->arg_count; i++)
        note_literals(survey, &expr->args[i]);
}

static void note_pattern(Survey *survey, const Pattern *pattern) {
    survey->has_runs |= pattern->kind == PATTERN_RUN;
    survey->has_literals |= pattern->kind == PATTERN_LITERAL;
    if (pattern->kind != PATTERN_CALL && pattern->kind != PATTERN_OUTPUTS)
        return;
    survey->has_runs |= (pattern->op->flags & OP_LIST_RESULT) != 0;
    for (int i = 0; i < pattern->operand_count; i++)
        note_pattern(survey, &pattern->operands[i]);
    for (int i = 0; i < pattern->op->param_count; i++) {
        const ParamSpec *spec = &pattern->op->params[i];
        ParamPatternKind kind = pattern->params[i].kind;
        bool is_free = spec->role == ROLE_ANY || spec->role == ROLE_COUNT ||
                       spec->role == ROLE_STEPS || spec->role == ROLE_PADS ||
                       spec->role >= ROLE_PER_AXIS;
        survey->has_integers |= is_free && (spec->kind == PARAM_INT || spec->kind == PARAM_INTS) &&
                                kind != PARAM_PATTERN_DEFAULT && kind != PARAM_PATTERN_EQUAL;
        if (kind == PARAM_PATTERN_TENSOR)
            note_pattern(survey, pattern->params[i].tensor);
    }
}

// -1 if there are more than `most`, or they cannot all be listed.
static int64_t count_within(Survey *survey, Bounds bounds, int64_t most) {
    int64_t count;
    bounds.max_steps = min_i64(max_i64(most * STEPS_PER_INSTANCE, LEAST_STEPS), MOST_STEPS);
    Coverage coverage = instances_enumerate(survey->subject, &bounds, NULL, NULL, &count);
    survey->was_partial |= coverage == COVERAGE_PARTIAL;
    return coverage == COVERAGE_COMPLETE && count <= most ? count : -1;
}

static bool visit(void *context, const Instance *instance) {
    Survey *survey = context;
    survey->visited++;
    survey->base.terms->work += INSTANCE_COST;
    return !decider_exhausted(survey->base.decider) &&
           sized_prove(survey->base, survey->subject, instance, &survey->attempted);
}

static int departures_of(Bounds bounds) {
    return bounds.max_departures > 0 ? bounds.max_departures : INT_MAX;
}

static bool includes(Bounds a, Bounds b) {
    return a.max_rank >= b.max_rank && a.max_size >= b.max_size && a.max_run >= b.max_run &&
           a.scalar_literals <= b.scalar_literals && departures_of(a) >= departures_of(b);
}

// False if an instance could not be proved. Running out of budget only leaves the bounds uncovered.
static bool cover(Survey *survey, Bounds bounds, int64_t budget) {
    for (int i = 0; i < survey->covered_count; i++)
        if (includes(survey->covered[i], bounds))
            return true;
    Decider *decider = survey->base.decider;
    int64_t count, before = survey->attempted.instances;
    decider->limit = decider->terms->work + budget;
    bounds.max_steps = MOST_STEPS;
    Coverage coverage = instances_enumerate(survey->subject, &bounds, visit, survey, &count);
    survey->ran_out |= decider_exhausted(decider);
    if (coverage == COVERAGE_STOPPED)
        return decider_exhausted(decider);
    if (coverage != COVERAGE_COMPLETE || survey->attempted.instances == before)
        return true;
    int kept = 0;
    for (int i = 0; i < survey->covered_count; i++)
        if (!includes(bounds, survey->covered[i]))
            survey->covered[kept++] = survey->covered[i];
    survey->covered[kept] = bounds;
    survey->covered_count = kept + 1;
    return true;
}

// The least bounds that hold an instance; false if none is found.
static bool find_least(Survey *survey, Bounds *bounds, int64_t most) {
    for (int departures = 1; departures <= MOST_DEPARTURES; departures++) {
        bounds->max_departures = departures;
        bounds->max_size = departures > 2 ? 4 : 2;
        bounds->max_run = departures > 1 ? 3 : 2;
        int64_t count = 0;
        for (bounds->max_rank = 0; count == 0 && bounds->max_rank < MOST_RANK;) {
            bounds->max_rank++;
            count = count_within(survey, *bounds, most);
        }
        if (count > 0)
            return true;
    }
    return false;
}

typedef enum Knob { KNOB_DEPARTURES, KNOB_RANK, KNOB_LITERALS, KNOB_RUN, KNOB_SIZE, KNOB_END } Knob;

// False if it is as wide as is of use.
static bool widen(const Survey *survey, Bounds *bounds, Knob knob) {
    int beyond_literals = (int)min_i64(survey->literal + 2, MOST_RANK);
    switch (knob) {
    case KNOB_DEPARTURES:
        if (bounds->max_departures == 0)
            return false;
        bounds->max_departures = (bounds->max_departures + 1) % (MOST_DEPARTURES + 1);
        return true;
    case KNOB_RANK:
        return bounds->max_rank++ < max_i64(USUAL_RANK, beyond_literals);
    case KNOB_LITERALS:
        bounds->scalar_literals = !bounds->scalar_literals;
        return !bounds->scalar_literals;
    case KNOB_RUN:
        return survey->has_runs && bounds->max_run++ < max_i64(USUAL_SIZE, beyond_literals);
    default:
        return bounds->max_size++ < USUAL_SIZE;
    }
}

// Turns the knobs in order, each for as long as it has not gone too far.
static Bounds widest(Survey *survey, Bounds bounds, const Knob *knobs, int64_t most) {
    for (unsigned stuck = 0; *knobs != KNOB_END; knobs++) {
        Bounds wider = bounds;
        if (!(stuck >> *knobs & 1U) && widen(survey, &wider, *knobs) &&
            count_within(survey, wider, most) >= 0)
            bounds = wider;
        else
            stuck |= 1U << *knobs;
    }
    return bounds;
}

#define KNOBS(...) ((const Knob[]){__VA_ARGS__, KNOB_END})

// A rule that names a number may go wrong only at a rank, a size or a length beyond it.
static bool cover_literals(Survey *survey, Bounds least, int64_t most, int64_t budget) {
    if (survey->literal < USUAL_SIZE)
        return true;
    Bounds longer = least;
    longer.max_size = (int)max_i64(survey->literal + 1, least.max_size);
    if (count_within(survey, longer, most) >= 0 && !cover(survey, longer, budget))
        return false;
    if (survey->literal >= MOST_RANK)
        return true;
    const Knob *knobs = survey->has_runs ? KNOBS(KNOB_RUN, KNOB_RUN, KNOB_RUN, KNOB_RUN)
                                         : KNOBS(KNOB_RANK, KNOB_RANK, KNOB_RANK, KNOB_RANK);
    return cover(survey, widest(survey, least, knobs, most), budget);
}

// Covers the least bounds, and returns about how much work each further instance will take.
static int64_t measure(Survey *survey, Bounds least, int64_t budget) {
    Terms *terms = survey->base.terms;
    int64_t start = terms->work - survey->base.decider->solver.work, visited = survey->visited;
    if (!cover(survey, least, budget))
        return 0;
    int64_t spent = terms->work - survey->base.decider->solver.work - start;
    return 3 * spent / 2 / (survey->visited - visited) + 1;
}

static bool survey_bounds(Survey *survey, bool integer_contents, int64_t budget) {
    Bounds least = {.dtypes = DTYPES_ALL,
                    .max_integer = 2,
                    .integer_contents = integer_contents,
                    .scalar_literals = survey->has_literals};
    if (!find_least(survey, &least, budget / INSTANCE_COST))
        return true;
    int64_t each = measure(survey, least, 2 * budget);
    if (each == 0 || survey->covered_count == 0)
        return each > 0;
    int64_t most = budget / 2 / each;
    // Two at once is the least that is worth stating, so it may cost more.
    if (least.max_departures == 1) {
        least.max_departures++;
        if (count_within(survey, least, 8 * most) < 0)
            return true;
    }
    Bounds wide = widest(survey, least,
                         KNOBS(KNOB_RANK, KNOB_LITERALS, KNOB_RANK, KNOB_RUN, KNOB_DEPARTURES,
                               KNOB_RANK, KNOB_SIZE, KNOB_DEPARTURES),
                         most);
    Bounds deep = widest(survey, least,
                         KNOBS(KNOB_DEPARTURES, KNOB_RANK, KNOB_DEPARTURES, KNOB_DEPARTURES,
                               KNOB_DEPARTURES, KNOB_DEPARTURES),
                         most / 2);
    if (includes(deep, wide))
        wide = deep;
    if (!cover(survey, wide, 4 * budget) || !cover(survey, deep, budget))
        return false;
    if (survey->covered[0].max_departures == 1 && survey->covered_count == 1 &&
        !cover(survey, least, 2 * budget))
        return false;
    return cover_literals(survey, least, 2 * most, budget);
}

static void describe(const Survey *survey, Bounds bounds, Text *text) {
    text_format(text, "ranks to %d, sizes 0 to %d", bounds.max_rank, bounds.max_size);
    if (survey->has_runs)
        text_format(text, ", lists to %d", bounds.max_run);
    if (survey->has_integers || bounds.integer_contents)
        text_format(text, ", integer %s to %d",
                    bounds.integer_contents ? "constants and parameters" : "parameters",
                    bounds.max_integer);
    if (bounds.scalar_literals)
        text_add(text, ", scalar literals");
    if (bounds.max_departures > 0)
        text_format(text, ", varying %d at once", bounds.max_departures);
}

Proof sized_prove_within_bounds(Path base, Subject *subject, int64_t budget, Arena *arena) {
    Survey survey = {.base = base, .subject = subject};
    note_literals(&survey, rule_body(base.rule_case));
    for (int i = 0; i < base.rule_case->root_count; i++)
        note_pattern(&survey, &base.rule_case->roots[i]);
    bool holds = survey_bounds(&survey, false, budget);
    if (holds ? survey.covered_count == 0 && survey.was_partial : survey.attempted.wants_contents) {
        survey.covered_count = 0;
        holds = survey_bounds(&survey, true, budget);
    }
    if (!holds)
        return (Proof){PROOF_NONE, survey.attempted.obstacle};
    // Varying one thing at a time would hide too much.
    int largest = 0;
    Text text = {.arena = arena};
    text_add(&text, "for all values: ");
    for (int i = 0; i < survey.covered_count; i++) {
        largest = (int)max_i64(largest, departures_of(survey.covered[i]));
        text_add(&text, i ? "; " : "");
        describe(&survey, survey.covered[i], &text);
    }
    if (largest < 2)
        return (Proof){PROOF_NONE, survey.ran_out ? "its instances take too long" : "its instances are too many, or cannot all be listed"};
    return (Proof){PROOF_BOUNDED, text_string(&text)};
}
