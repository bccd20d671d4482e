// Choosing the bounds of a bounded proof. Instances are far cheaper to count than to prove, so each
// bound is raised in turn for as long as the count stays within the budget. Then every instance
// within the final bounds is proved, and only bounds that were covered completely are reported.
#include <limits.h>

#include "base/checked.h"
#include "checker/prove/sized/sized.h"

enum {
    USUAL_RANK = 4,
    MOST_RANK = 6,
    USUAL_SIZE = 3,
    LARGEST_LITERAL = 64, // Of those that widen the bounds.
    LEAST_DEPARTURES = 2, // Varying one thing at a time would hide too much.
    MOST_DEPARTURES = 6,  // Beyond this there is no limit.
    STEPS_PER_INSTANCE = 25,
    LEAST_STEPS = 15000,
    MOST_STEPS = 200000,
    MOST_BOXES = 8,
};

typedef struct Survey {
    Path base;
    Subject *subject;
    int64_t budget;
    int64_t literal; // The largest small integer that the rule's clauses name.
    bool has_runs, has_integers;

    Attempted attempted;
    int64_t visited;
    bool ran_out;     // Of budget, for some bounds.
    bool was_partial; // Some instances could not be listed.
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
    Census census;
    bounds.max_steps = min_i64(max_i64(most * STEPS_PER_INSTANCE, LEAST_STEPS), MOST_STEPS);
    Coverage coverage = instances_enumerate(survey->subject, &bounds, NULL, NULL, &census);
    survey->was_partial |= coverage == COVERAGE_PARTIAL;
    return coverage == COVERAGE_COMPLETE && census.instances <= most ? census.instances : -1;
}

static bool visit(void *context, const Instance *instance) {
    Survey *survey = context;
    survey->visited++;
    survey->base.terms->work += INSTANCE_COST;
    survey->attempted.ran_out = decider_exhausted(survey->base.decider);
    return !survey->attempted.ran_out &&
           sized_prove(survey->base, survey->subject, instance, &survey->attempted);
}

static int departures_of(Bounds bounds) {
    return bounds.max_departures > 0 ? bounds.max_departures : INT_MAX;
}

static bool includes(Bounds a, Bounds b) {
    return a.max_rank >= b.max_rank && a.max_size >= b.max_size && a.max_run >= b.max_run &&
           departures_of(a) >= departures_of(b);
}

// False if an instance could not be proved. Running out of budget only leaves the bounds uncovered.
static bool cover(Survey *survey, Bounds bounds, int64_t budget) {
    for (int i = 0; i < survey->covered_count; i++)
        if (includes(survey->covered[i], bounds))
            return true;
    Decider *decider = survey->base.decider;
    int64_t before = survey->attempted.instances;
    decider->limit = decider->terms->work + budget;
    bounds.max_steps = MOST_STEPS;
    Coverage coverage = instances_enumerate(survey->subject, &bounds, visit, survey, &(Census){0});
    survey->ran_out |= coverage == COVERAGE_STOPPED;
    if (coverage == COVERAGE_STOPPED)
        return survey->attempted.ran_out;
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
static bool find_least(Survey *survey, Bounds *bounds) {
    int64_t count = 0;
    for (int departures = 1; departures <= MOST_DEPARTURES && count == 0; departures++) {
        bounds->max_departures = departures;
        bounds->max_size = departures > 3 ? 4 : 2;
        bounds->max_run = departures > 2 ? 3 : 2;
        int most_rank = departures < MOST_DEPARTURES ? USUAL_RANK + (departures > 2) : MOST_RANK;
        for (bounds->max_rank = 0; count == 0 && bounds->max_rank < most_rank;) {
            bounds->max_rank++;
            count = count_within(survey, *bounds, MOST_STEPS);
        }
    }
    return count > 0;
}

typedef enum Knob { KNOB_DEPARTURES, KNOB_RANK, KNOB_RUN, KNOB_SIZE, KNOB_END } Knob;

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
static bool cover_literals(Survey *survey, Bounds least, int64_t most) {
    if (survey->literal < USUAL_SIZE)
        return true;
    Bounds longer = least;
    longer.max_size = (int)max_i64(survey->literal + 1, least.max_size);
    if (count_within(survey, longer, most) >= 0 && !cover(survey, longer, survey->budget))
        return false;
    if (survey->literal >= MOST_RANK)
        return true;
    const Knob *knobs = survey->has_runs ? KNOBS(KNOB_RUN, KNOB_RUN, KNOB_RUN, KNOB_RUN)
                                         : KNOBS(KNOB_RANK, KNOB_RANK, KNOB_RANK, KNOB_RANK);
    return cover(survey, widest(survey, least, knobs, most), survey->budget);
}

static int64_t own_work(const Survey *survey) {
    return survey->base.terms->work - survey->base.decider->solver.work;
}

// One set of bounds goes for rank, and one for more departures at a low rank. `most` is about how
// many instances the budget pays for.
static bool cover_widely(Survey *survey, Bounds least, int64_t most) {
    Bounds wide =
        widest(survey, least, KNOBS(KNOB_RANK, KNOB_RANK), least.max_rank < 3 ? 2 * most : most);
    wide = widest(survey, wide, KNOBS(KNOB_RUN, KNOB_RANK, KNOB_DEPARTURES, KNOB_SIZE), most);
    Bounds deep = widest(survey, least,
                         KNOBS(KNOB_DEPARTURES, KNOB_RANK, KNOB_DEPARTURES, KNOB_DEPARTURES,
                               KNOB_DEPARTURES, KNOB_DEPARTURES),
                         most / 2);
    return cover(survey, includes(deep, wide) ? deep : wide, 3 * survey->budget) &&
           cover(survey, deep, survey->budget) && cover_literals(survey, least, 2 * most);
}

// False if an instance could not be proved.
static bool survey_bounds(Survey *survey, bool integer_contents) {
    Bounds least = {.dtypes = DTYPES_ALL, .max_integer = 2, .integer_contents = integer_contents};
    survey->covered_count = 0;
    survey->ran_out = false;
    if (!find_least(survey, &least))
        return true;
    // Later instances repeat the solver's goals, so its work says nothing of what they will cost.
    int64_t start = own_work(survey), visited = survey->visited;
    bool holds = cover(survey, least, 3 * survey->budget);
    if (!holds || survey->ran_out)
        return holds;
    int64_t each = 3 * (own_work(survey) - start) / 2 / (survey->visited - visited) + 1;
    int64_t most = survey->budget / 2 / each;
    // The departures that it takes to match at all do not vary anything, so one more may cost more.
    Bounds varied = widest(survey, least, KNOBS(KNOB_DEPARTURES), MOST_STEPS);
    if (!cover(survey, varied, 6 * survey->budget) ||
        (!survey->ran_out && !cover_widely(survey, varied, most)))
        return false;
    // If that left no room for rank, it is had with one departure fewer.
    for (int i = 0; i < survey->covered_count; i++)
        if (survey->covered[i].max_rank >= USUAL_RANK - 1)
            return true;
    return cover(survey, widest(survey, least, KNOBS(KNOB_RANK, KNOB_RANK), 2 * most),
                 2 * survey->budget);
}

static void describe(const Survey *survey, Bounds bounds, Text *text) {
    text_format(text, "ranks to %d, sizes 0 to %d", bounds.max_rank, bounds.max_size);
    if (survey->has_runs)
        text_format(text, ", lists to %d", bounds.max_run);
    if (survey->has_integers || bounds.integer_contents)
        text_format(text, ", integer %s to %d",
                    bounds.integer_contents ? "constants and parameters" : "parameters",
                    bounds.max_integer);
    if (bounds.max_departures > 0)
        text_format(text, ", varying %d at once", bounds.max_departures);
}

Proof sized_prove_within_bounds(Path base, Subject *subject, int64_t budget, Arena *arena) {
    Survey survey = {.base = base, .subject = subject, .budget = budget};
    note_literals(&survey, rule_body(base.rule_case));
    for (int i = 0; i < base.rule_case->root_count; i++)
        note_pattern(&survey, &base.rule_case->roots[i]);
    bool holds = survey_bounds(&survey, false);
    if (holds ? survey.covered_count == 0 && survey.was_partial : survey.attempted.wants_contents)
        holds = survey_bounds(&survey, true);
    if (!holds)
        return (Proof){PROOF_NONE, survey.attempted.obstacle};
    Text text = {.arena = arena};
    for (int i = 0; i < survey.covered_count; i++)
        if (departures_of(survey.covered[i]) >= LEAST_DEPARTURES) {
            text_add(&text, text.length ? "; " : "for all values: ");
            describe(&survey, survey.covered[i], &text);
        }
    if (text.length > 0)
        return (Proof){PROOF_BOUNDED, text_string(&text)};
    return (Proof){PROOF_NONE, survey.ran_out
                                   ? "its instances take too long"
                                   : "its instances are too many, or cannot all be listed"};
}
