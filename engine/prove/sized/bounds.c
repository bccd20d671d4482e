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
    CORE_VARIATIONS = 2,
    USUAL_RANK = 5,
    MAX_BOUNDED_RANK = 6,
    USUAL_SIZE = 3,
    USUAL_LENGTH = 3,
    MAX_LITERAL = 64,   // Of those that widen the bounds.
    MAX_VARIATIONS = 8, // Beyond this there is no limit.
    MAX_DTYPE_VARIATIONS = 3,
    INSTANCE_COST = 60,     // Of making one, in Terms.work.
    SOLVER_BUDGETS = 2,     // What Z3 may cost besides, as against the directions.
    STEP_COST = 12,         // Of the enumerator, in Terms.work.
    START_BUDGET = 1200000, // For finding the least bounds that hold an instance.
    CORE_BUDGET = 6000000,  // For each of its parts, whatever the budget for the rest is.
    OVERRUN = 3,            // How many times its estimate a proof may cost.
};

typedef enum Knob {
    KNOB_END,
    KNOB_VARIATIONS,
    KNOB_RANK,
    KNOB_LENGTH,
    KNOB_SIZE,
    KNOB_DTYPES,
    KNOB_COUNT
} Knob;

// The knobs are turned in this order, round and round.
static const struct {
    int percent; // Of the budget.
    Knob knobs[5];
} COURSES[DIRECTION_COUNT] = {
    [DIRECTION_VARIATIONS] = {40, {KNOB_VARIATIONS, KNOB_VARIATIONS, KNOB_LENGTH, KNOB_RANK}},
    [DIRECTION_RANK] = {20, {KNOB_RANK, KNOB_LENGTH, KNOB_RANK, KNOB_VARIATIONS}},
    [DIRECTION_SIZES] = {25, {KNOB_VARIATIONS, KNOB_SIZE, KNOB_RANK, KNOB_LENGTH}},
    [DIRECTION_DTYPES] = {15, {KNOB_VARIATIONS, KNOB_RANK, KNOB_DTYPES}},
    [DIRECTION_NAMED_SIZE] = {20, {KNOB_END}},
    [DIRECTION_NAMED_RANK] = {20, {KNOB_RANK}},
    [DIRECTION_NAMED_LENGTH] = {30, {KNOB_LENGTH}},
};

typedef struct Widening {
    Path base;
    const Schedule *schedule;
    Refuter refuter;
    bool has_lists;
    int64_t budget;
    int64_t literal; // The largest small integer that the rule's clauses name.
    int64_t each;    // What proving an instance is taken to cost: mostly `work` over `visits`.
    int64_t work, visits;
    int64_t solver_limit; // Of the solver's work.
    Attempted attempted;
    bool failed;      // An instance could not be proved.
    bool was_partial; // Some instances could not be listed.
    Covered covered;
} Widening;

static int64_t largest_literal(const Expr *expr) {
    int64_t largest = expr->kind == EXPR_INT && expr->integer <= MAX_LITERAL ? expr->integer : 0;
    for (int i = 0; i < expr->arg_count; i++)
        largest = max_i64(largest, largest_literal(&expr->args[i]));
    return largest;
}

// ---- Proving all that is within bounds

static bool visit(void *context, const SizedInstance *instance) {
    Widening *widening = context;
    widening->base.terms->work += INSTANCE_COST;
    widening->attempted.ran_out = decider_exhausted(widening->base.decider);
    return !widening->attempted.ran_out &&
           sized_prove(widening->base, instance, widening->refuter, &widening->attempted);
}

// Later instances repeat the solver's goals, so its work says nothing of what they will cost.
static int64_t own_work(const Widening *widening) {
    return widening->base.terms->work - widening->base.decider->solver.work;
}

static Enumeration enumerate(Widening *widening, Bounds bounds, int64_t max_steps,
                             SizedVisitor *visitor) {
    Enumeration done = enumerate_instances(widening->schedule, widening->base.terms->ops, bounds,
                                           max_steps, visitor, widening);
    widening->was_partial |= done.coverage == COVERAGE_PARTIAL;
    return done;
}

// Whether some instance matches, and all were proved within the budget. Only then are the bounds
// recorded.
static bool cover(Widening *widening, Direction direction, Bounds bounds, int64_t budget) {
    if (widening->failed)
        return false;
    for (int i = 0; i < DIRECTION_COUNT; i++) {
        if (bounds_include(widening->covered.bounds[i], bounds)) {
            widening->covered.bounds[direction] = bounds;
            return true;
        }
    }
    int64_t start = own_work(widening), matched = widening->attempted.instances;
    Decider *decider = widening->base.decider;
    decider->limit =
        decider->terms->work + budget + max_i64(widening->solver_limit - decider->solver.work, 0);
    Enumeration done = enumerate(widening, bounds, budget / STEP_COST, visit);
    widening->failed = done.coverage == COVERAGE_STOPPED && !widening->attempted.ran_out;
    widening->work += own_work(widening) - start;
    widening->visits += done.instances + done.probes;
    widening->each = widening->work / (widening->visits + 1);
    if (done.coverage != COVERAGE_COMPLETE || widening->attempted.instances == matched)
        return false;
    if (bounds.max_dtype_variations == 0)
        widening->covered.default_dtypes |= done.dtypes;
    else if (!done.limited_dtypes)
        bounds.max_dtype_variations = UNLIMITED_VARIATIONS;
    if (!done.limited_variations)
        bounds.max_variations = UNLIMITED_VARIATIONS;
    widening->covered.bounds[direction] = bounds;
    return true;
}

// ---- Estimating: instances are cheaper to count than to prove

typedef struct Estimate {
    Enumeration counts;
    int64_t cost;
} Estimate;

// False if proving them would cost more than the budget, or if they cannot all be listed. `like`
// is for similar bounds, and says how soon to give up.
static bool estimate(Widening *widening, Bounds bounds, int64_t budget, Estimate like,
                     Estimate *found) {
    int64_t step_cost = max_i64(like.cost / (like.counts.steps + 1), STEP_COST);
    Enumeration counts = enumerate(widening, bounds, budget / step_cost, NULL);
    *found = (Estimate){counts, counts.steps * STEP_COST +
                                    (counts.instances + counts.probes) * widening->each};
    return counts.coverage == COVERAGE_COMPLETE && found->cost <= budget;
}

// False if it is as wide as is of use.
static bool widen(const Widening *widening, Bounds *bounds, Knob knob) {
    int64_t beyond_literals = min_i64(widening->literal + 2, MAX_BOUNDED_RANK);
    switch (knob) {
    case KNOB_VARIATIONS:
        if (bounds->max_variations == UNLIMITED_VARIATIONS)
            return false;
        if (++bounds->max_variations > MAX_VARIATIONS)
            bounds->max_variations = UNLIMITED_VARIATIONS;
        return true;
    case KNOB_DTYPES:
        return bounds->max_dtype_variations++ < MAX_DTYPE_VARIATIONS;
    case KNOB_RANK:
        return bounds->max_rank++ < max_i64(USUAL_RANK, beyond_literals);
    case KNOB_LENGTH:
        return widening->has_lists && bounds->max_length++ < max_i64(USUAL_LENGTH, beyond_literals);
    default:
        return bounds->max_size++ < USUAL_SIZE;
    }
}

// Turns the knobs for as long as the budget would pay for the proof. `previous` gets the bounds
// before the last turn. False if the first are too wide already.
static bool climb(Widening *widening, const Knob *knobs, int64_t budget, Bounds *bounds,
                  Bounds *previous) {
    Estimate now, next;
    if (!estimate(widening, *bounds, budget, (Estimate){0}, &now))
        return false;
    *previous = *bounds;
    // Of the cost at the last turn, in percent; -1 once stuck. At first it is a guess.
    int64_t growth[KNOB_COUNT] = {[KNOB_VARIATIONS] = 300,
                                  [KNOB_RANK] = 300,
                                  [KNOB_LENGTH] = 200,
                                  [KNOB_SIZE] = 200,
                                  [KNOB_DTYPES] = 200};
    for (bool turned = true; turned;) {
        turned = false;
        for (const Knob *knob = knobs; *knob != KNOB_END; knob++) {
            Bounds wider = *bounds;
            // Each turn multiplies the cost by somewhat less than the one before.
            bool is_hopeless = now.cost * growth[*knob] / 100 > 5 * budget / 4;
            if (growth[*knob] < 0 || is_hopeless || !widen(widening, &wider, *knob) ||
                !estimate(widening, wider, budget, now, &next)) {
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

static void go_towards(Widening *widening, Direction direction, Bounds bounds) {
    int64_t budget = widening->budget * COURSES[direction].percent / 100;
    Bounds previous;
    if (!widening->failed &&
        climb(widening, COURSES[direction].knobs, budget, &bounds, &previous) &&
        !cover(widening, direction, bounds, OVERRUN * budget) && !bounds_include(previous, bounds))
        cover(widening, direction, previous, OVERRUN * budget);
}

static void go_beyond_core(Widening *widening, Bounds least, Bounds typed) {
    Bounds with_empty = least;
    with_empty.min_size = 0;
    least.max_rank = (int)max_i64(least.max_rank, 2);
    typed.max_rank = least.max_rank;
    go_towards(widening, DIRECTION_VARIATIONS, least);
    go_towards(widening, DIRECTION_DTYPES, typed);
    go_towards(widening, DIRECTION_SIZES, with_empty);
}

// A rule that names a number may go wrong only at a size, a rank or a length beyond it.
static void go_beyond_literal(Widening *widening, Bounds least) {
    Bounds longer = least;
    longer.max_size = (int)max_i64(widening->literal + 1, least.max_size);
    go_towards(widening, DIRECTION_NAMED_SIZE, longer);
    if (widening->literal >= MAX_BOUNDED_RANK)
        return;
    if (widening->covered.bounds[DIRECTION_RANK].max_rank <= widening->literal)
        go_towards(widening, DIRECTION_NAMED_RANK, least);
    if (widening->has_lists)
        go_towards(widening, DIRECTION_NAMED_LENGTH, least);
}

// Widens bounds until they hold an instance; false if none is found.
static bool find_least(Widening *widening, Bounds *bounds, int64_t budget) {
    enum { MAX_NEEDED = 7 };
    for (int variations = 0; variations <= MAX_NEEDED; variations++) {
        bounds->max_variations = variations;
        bounds->max_size = variations > 3 ? 4 : 2;
        bounds->max_length = variations > 2 ? 3 : 2;
        int most_rank = variations > 4   ? MAX_BOUNDED_RANK
                        : variations > 2 ? USUAL_RANK
                                         : USUAL_RANK - 1;
        for (bounds->max_rank = 1; bounds->max_rank <= most_rank; bounds->max_rank++) {
            Estimate found;
            bool is_listed = estimate(widening, *bounds, budget, (Estimate){0}, &found);
            budget -= found.cost;
            if (is_listed && found.counts.instances == 0)
                continue;
            // A clause may dictate a higher rank, which the other variables should reach too.
            bounds->max_rank =
                (int)max_i64(bounds->max_rank, min_i64(found.counts.least_rank, CORE_RANK + 1));
            return is_listed;
        }
    }
    return false;
}

// A rule may need an unusual dtype, or an empty tensor, to match at all.
static bool find_start(Widening *widening, Bounds *bounds) {
    static const struct {
        int dtype_variations, min_size;
    } starts[] = {{0, 1}, {1, 1}, {0, 0}, {MAX_DTYPE_VARIATIONS, 0}};
    for (int i = 0; i < COUNT_OF(starts); i++) {
        bounds->max_dtype_variations = starts[i].dtype_variations;
        bounds->min_size = starts[i].min_size;
        if (find_least(widening, bounds, START_BUDGET))
            return true;
    }
    return false;
}

// Returns why the bounds would not be worth stating, or NULL.
static const char *cover_all(Widening *widening, bool integer_contents) {
    widening->covered = (Covered){0};
    widening->failed = false;
    widening->each = (int64_t)2 * INSTANCE_COST;
    Bounds least = {.integer_contents = integer_contents};
    if (!find_start(widening, &least))
        return "its instances are too many, or cannot all be listed";

    // What it takes to match at all does not vary anything.
    Bounds typed = least;
    typed.max_dtype_variations++;
    least.max_variations = (int)max_i64(least.max_variations + 1, CORE_VARIATIONS);
    Bounds ranked = least, with_empty = least;
    ranked.max_rank = (int)max_i64(least.max_rank + (least.max_rank < USUAL_RANK - 1), CORE_RANK);
    with_empty.min_size = 0;
    Estimate ignored;
    if (!estimate(widening, ranked, CORE_BUDGET, (Estimate){0}, &ignored) ||
        !cover(widening, DIRECTION_CORE_RANK, ranked, CORE_BUDGET) ||
        !cover(widening, DIRECTION_CORE_EMPTY, with_empty, CORE_BUDGET) ||
        !cover(widening, DIRECTION_CORE_DTYPES, typed, CORE_BUDGET))
        return widening->was_partial ? "its instances cannot all be listed"
                                     : "too few of its instances can be covered";

    go_towards(widening, DIRECTION_RANK, ranked);
    go_beyond_core(widening, least, typed);
    if (widening->literal >= USUAL_SIZE)
        go_beyond_literal(widening, least);
    return NULL;
}

const char *sized_prove_within_bounds(Path base, const Schedule *schedule, Refuter refuter,
                                      int64_t budget, Covered *covered) {
    BoundsLegend legend = {0};
    schedule_describe(schedule, path_arena(&base), &legend);
    Widening widening = {.base = base,
                         .schedule = schedule,
                         .refuter = refuter,
                         .has_lists = legend.has_lists,
                         .budget = budget,
                         .solver_limit = base.decider->solver.work + SOLVER_BUDGETS * budget,
                         .literal = largest_literal(rule_body(base.rule_case))};
    const char *obstacle = cover_all(&widening, false);
    if (widening.failed ? widening.attempted.wants_contents : obstacle && widening.was_partial)
        obstacle = cover_all(&widening, true);
    *covered = widening.covered;
    return widening.failed ? widening.attempted.obstacle : obstacle;
}
