// Choosing the bounds of a bounded proof.
//
// The number of graphs is the product of all that may vary, so no one set of bounds can be wide in
// every way. Instead there are a few, each of which goes as far in one direction as its share of
// the budget allows. Only bounds within which every graph was proved are reported, and only if they
// take in the core: the least that is worth the word `bounded`.

#include "base/checked.h"
#include "prove/sized/sized.h"

enum {
    CORE_RANK = 3,
    USUAL_RANK = 5,
    MAX_BOUNDED_RANK = 6,
    USUAL_SIZE = 3,
    USUAL_RUN = 3,
    MAX_INTEGER = 2,
    MAX_LITERAL = 64,       // Of those that widen the bounds.
    MAX_DEPARTURES = 8,     // Beyond this there is no limit.
    INSTANCE_COST = 150,    // Of making one, in Terms.work.
    SOLVER_BUDGETS = 2,     // What Z3 may cost besides, as against the directions.
    STEP_COST = 15,         // Of the generator, in Terms.work.
    START_BUDGET = 1200000, // For finding the least bounds that hold an instance.
    CORE_BUDGET = 6000000,  // For each of its two parts, whatever the budget for the rest is.
    OVERRUN = 3,            // How many times its estimate a proof may cost.
};

typedef enum Knob { KNOB_END, KNOB_DEPARTURES, KNOB_RANK, KNOB_RUN, KNOB_SIZE, KNOB_COUNT } Knob;

// The knobs are turned in this order, round and round.
static const struct {
    int percent; // Of the budget.
    Knob knobs[5];
} COURSES[DIRECTION_COUNT] = {
    [DIRECTION_DEPARTURES] = {40, {KNOB_DEPARTURES, KNOB_DEPARTURES, KNOB_RUN, KNOB_RANK}},
    [DIRECTION_RANK] = {20, {KNOB_RANK, KNOB_RUN, KNOB_RANK, KNOB_DEPARTURES}},
    [DIRECTION_SIZES] = {25, {KNOB_DEPARTURES, KNOB_SIZE, KNOB_RANK, KNOB_RUN}},
    [DIRECTION_DTYPES] = {15, {KNOB_DEPARTURES, KNOB_RANK}},
    [DIRECTION_NAMED_SIZE] = {20, {KNOB_END}},
    [DIRECTION_NAMED_RANK] = {20, {KNOB_RANK}},
    [DIRECTION_NAMED_LENGTH] = {30, {KNOB_RUN}},
};

typedef struct Survey {
    Path base;
    Subject *subject;
    int64_t budget;
    int64_t literal; // The largest small integer that the rule's clauses name.
    int64_t each;    // What proving an instance is taken to cost: mostly `work` over `visits`.
    int64_t work, visits;
    int64_t solver_limit; // Of the solver's work.
    Attempted attempted;
    bool failed;      // An instance could not be proved.
    bool was_partial; // Some instances could not be listed.
    Reach reach;
} Survey;

static int64_t largest_literal(const Expr *expr) {
    int64_t largest = expr->kind == EXPR_INT && expr->integer <= MAX_LITERAL ? expr->integer : 0;
    for (int i = 0; i < expr->arg_count; i++)
        largest = max_i64(largest, largest_literal(&expr->args[i]));
    return largest;
}

// ---- Proving all that is within bounds

static bool visit(void *context, const Instance *instance) {
    Survey *survey = context;
    survey->base.terms->work += INSTANCE_COST;
    survey->attempted.ran_out = decider_exhausted(survey->base.decider);
    return !survey->attempted.ran_out &&
           sized_prove(survey->base, survey->subject, instance, &survey->attempted);
}

// Later instances repeat the solver's goals, so its work says nothing of what they will cost.
static int64_t own_work(const Survey *survey) {
    return survey->base.terms->work - survey->base.decider->solver.work;
}

// Whether some instance matches, and all were proved within the budget.
static bool cover(Survey *survey, Bounds bounds, int64_t budget) {
    if (survey->failed || reach_includes(&survey->reach, bounds))
        return !survey->failed;
    int64_t start = own_work(survey), matched = survey->attempted.instances;
    Decider *decider = survey->base.decider;
    decider->limit =
        decider->terms->work + budget + max_i64(survey->solver_limit - decider->solver.work, 0);
    bounds.max_steps = budget / STEP_COST;
    Census census;
    Coverage coverage = instances_enumerate(survey->subject, &bounds, visit, survey, &census);
    survey->failed = coverage == COVERAGE_STOPPED && !survey->attempted.ran_out;
    survey->was_partial |= coverage == COVERAGE_PARTIAL;
    survey->work += own_work(survey) - start;
    survey->visits += census.instances;
    survey->each = survey->work / (survey->visits + 1);
    return coverage == COVERAGE_COMPLETE && survey->attempted.instances > matched;
}

// ---- Estimating: instances are cheaper to count than to prove

typedef struct Estimate {
    Census census;
    int64_t cost;
} Estimate;

// False if proving them would cost more than the budget, or if they cannot all be listed. `like`
// is for similar bounds, and says how soon to give up.
static bool estimate(Survey *survey, Bounds bounds, int64_t budget, Estimate like,
                     Estimate *found) {
    bounds.max_steps = budget / max_i64(like.cost / (like.census.steps + 1), STEP_COST);
    Coverage coverage = instances_enumerate(survey->subject, &bounds, NULL, NULL, &found->census);
    survey->was_partial |= coverage == COVERAGE_PARTIAL;
    found->cost = found->census.steps * STEP_COST + found->census.instances * survey->each;
    return coverage == COVERAGE_COMPLETE && found->cost <= budget;
}

// False if it is as wide as is of use.
static bool widen(const Survey *survey, Bounds *bounds, Knob knob) {
    int64_t beyond_literals = min_i64(survey->literal + 2, MAX_BOUNDED_RANK);
    switch (knob) {
    case KNOB_DEPARTURES:
        if (bounds->max_departures == 0)
            return false;
        bounds->max_departures = (bounds->max_departures + 1) % (MAX_DEPARTURES + 1);
        return true;
    case KNOB_RANK:
        return bounds->max_rank++ < max_i64(USUAL_RANK, beyond_literals);
    case KNOB_RUN:
        return survey->reach.has_runs && bounds->max_run++ < max_i64(USUAL_RUN, beyond_literals);
    default:
        return bounds->max_size++ < USUAL_SIZE;
    }
}

// Turns the knobs for as long as the budget would pay for the proof. `previous` gets the bounds
// before the last turn. False if the first are too wide already.
static bool climb(Survey *survey, const Knob *knobs, int64_t budget, Bounds *bounds,
                  Bounds *previous) {
    Estimate now, next;
    if (!estimate(survey, *bounds, budget, (Estimate){0}, &now))
        return false;
    *previous = *bounds;
    // Of the cost at the last turn, in percent; -1 once stuck. At first it is a guess.
    int64_t growth[KNOB_COUNT] = {
        [KNOB_DEPARTURES] = 300, [KNOB_RANK] = 300, [KNOB_RUN] = 200, [KNOB_SIZE] = 200};
    for (bool turned = true; turned;) {
        turned = false;
        for (const Knob *knob = knobs; *knob != KNOB_END; knob++) {
            Bounds wider = *bounds;
            // Each turn multiplies the cost by somewhat less than the one before.
            bool is_hopeless = now.cost * growth[*knob] / 100 > 5 * budget / 4;
            if (growth[*knob] < 0 || is_hopeless || !widen(survey, &wider, *knob) ||
                !estimate(survey, wider, budget, now, &next)) {
                growth[*knob] = -1;
                continue;
            }
            growth[*knob] = 100 * next.cost / (now.cost + 1);
            *previous = *bounds;
            *bounds = wider;
            now = next;
            turned = true;
        }
    }
    return true;
}

// ---- The directions

static bool cover_as(Survey *survey, Direction direction, Bounds bounds, int64_t budget) {
    bool is_covered = cover(survey, bounds, budget);
    if (is_covered)
        survey->reach.boxes[direction] = bounds;
    return is_covered;
}

static void go_towards(Survey *survey, Direction direction, Bounds bounds) {
    int64_t budget = survey->budget * COURSES[direction].percent / 100;
    Bounds previous;
    if (!survey->failed && climb(survey, COURSES[direction].knobs, budget, &bounds, &previous) &&
        !cover_as(survey, direction, bounds, OVERRUN * budget) && !bounds_include(previous, bounds))
        cover_as(survey, direction, previous, OVERRUN * budget);
}

static void go_beyond_core(Survey *survey, Bounds least) {
    Bounds with_empty = least;
    with_empty.min_size = 0;
    least.max_rank = (int)max_i64(least.max_rank, 2);
    Bounds typed = least;
    typed.dtypes = DTYPES_ALL;
    go_towards(survey, DIRECTION_DEPARTURES, least);
    go_towards(survey, DIRECTION_DTYPES, typed);
    go_towards(survey, DIRECTION_SIZES, with_empty);
}

// A rule that names a number may go wrong only at a size, a rank or a length beyond it.
static void go_beyond_literal(Survey *survey, Bounds least) {
    Bounds longer = least;
    longer.max_size = (int)max_i64(survey->literal + 1, least.max_size);
    go_towards(survey, DIRECTION_NAMED_SIZE, longer);
    if (survey->literal >= MAX_BOUNDED_RANK)
        return;
    if (survey->reach.boxes[DIRECTION_RANK].max_rank <= survey->literal)
        go_towards(survey, DIRECTION_NAMED_RANK, least);
    if (survey->reach.has_runs)
        go_towards(survey, DIRECTION_NAMED_LENGTH, least);
}

// Widens bounds until they hold an instance; false if none is found.
static bool find_least(Survey *survey, Bounds *bounds, int64_t budget) {
    enum { MAX_NEEDED = 7 };
    for (int departures = 1; departures <= MAX_NEEDED; departures++) {
        bounds->max_departures = departures;
        bounds->max_size = departures > 3 ? 4 : 2;
        bounds->max_run = departures > 2 ? 3 : 2;
        int most_rank = departures > 4   ? MAX_BOUNDED_RANK
                        : departures > 2 ? USUAL_RANK
                                         : USUAL_RANK - 1;
        for (bounds->max_rank = 1; bounds->max_rank <= most_rank; bounds->max_rank++) {
            Estimate found;
            bool is_listed = estimate(survey, *bounds, budget, (Estimate){0}, &found);
            budget -= found.cost;
            if (!is_listed || found.census.instances > 0)
                return is_listed;
        }
    }
    return false;
}

// A rule may need an unusual dtype, or an empty tensor, to match at all.
static bool find_start(Survey *survey, Bounds *bounds) {
    static const struct {
        DTypeSet dtypes;
        int min_size;
    } starts[] = {{DTYPES(FLOAT32), 1},

                  {DTYPES_ALL, 1},
                  {DTYPES_ALL, 0}};
    for (int i = 0; i < COUNT_OF(starts); i++) {
        bounds->dtypes = starts[i].dtypes;
        bounds->min_size = starts[i].min_size;
        if (find_least(survey, bounds, START_BUDGET))
            return true;
    }
    return false;
}

// Returns why the bounds would not be worth stating, or NULL.
static const char *survey_bounds(Survey *survey, bool integer_contents) {
    survey->reach = reach_new(survey->base.rule_case);
    survey->failed = false;
    survey->each = (int64_t)2 * INSTANCE_COST;
    Bounds least = {.max_integer = MAX_INTEGER, .integer_contents = integer_contents};
    if (!find_start(survey, &least))
        return "its instances are too many, or cannot all be listed";

    least.max_departures++; // What it takes to match at all does not vary anything.
    Bounds ranked = least, typed = least;
    ranked.max_rank = (int)max_i64(least.max_rank + (least.max_rank < USUAL_RANK - 1), CORE_RANK);
    typed.dtypes = DTYPES_ALL;
    typed.min_size = 0;
    Estimate ignored;
    if (!estimate(survey, ranked, CORE_BUDGET, (Estimate){0}, &ignored) ||
        !cover_as(survey, DIRECTION_CORE_RANK, ranked, CORE_BUDGET) ||
        !cover_as(survey, DIRECTION_CORE_DTYPES, typed, CORE_BUDGET))
        return survey->was_partial ? "its instances cannot all be listed"
                                   : "too few of its instances can be covered";

    go_towards(survey, DIRECTION_RANK, ranked);
    go_beyond_core(survey, least);
    if (survey->literal >= USUAL_SIZE)
        go_beyond_literal(survey, least);
    return NULL;
}

const char *sized_prove_within_bounds(Path base, Subject *subject, int64_t budget, Reach *reach) {
    Survey survey = {.base = base,
                     .subject = subject,
                     .budget = budget,
                     .solver_limit = base.decider->solver.work + SOLVER_BUDGETS * budget,
                     .literal = largest_literal(rule_body(base.rule_case))};
    const char *obstacle = survey_bounds(&survey, false);
    if (survey.failed ? survey.attempted.wants_contents : obstacle && survey.was_partial)
        obstacle = survey_bounds(&survey, true);
    *reach = survey.reach;
    return survey.failed ? survey.attempted.obstacle : obstacle;
}
