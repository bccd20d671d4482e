// Choosing the bounds of a bounded proof. Instances are far cheaper to count than to prove, so each
// bound is raised in turn for as long as the count stays within the budget. Then every instance
// within the final bounds is proved, and only bounds that were covered completely are reported.
#include "base/checked.h"
#include "checker/prove/sized/sized.h"

enum {
    MOST_RANK = 6,
    USUAL_RANK = 4,
    USUAL_SIZE = 3,
    LARGEST_LITERAL = 64, // Of those that widen the bounds.
    STEPS_PER_INSTANCE = 12,
    LEAST_STEPS = 8000,
    MOST_STEPS = 40000,
    MOST_BOXES = 6,
};

typedef struct Survey {
    Path base;
    Subject *subject;
    Attempted attempted;
    int64_t visited;
    int64_t literal; // The largest small integer that the rule's clauses name.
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
    return coverage == COVERAGE_COMPLETE && count <= most ? count : -1;
}

static bool visit(void *context, const Instance *instance) {
    Survey *survey = context;
    survey->visited++;
    survey->base.terms->work += INSTANCE_COST;
    return !decider_exhausted(survey->base.decider) &&
           sized_prove(survey->base, survey->subject, instance, &survey->attempted);
}

static bool includes(Bounds a, Bounds b) {
    return (a.dtypes & b.dtypes) == b.dtypes && a.max_rank >= b.max_rank &&
           a.min_size <= b.min_size && a.max_size >= b.max_size && a.max_run >= b.max_run &&
           a.max_integer >= b.max_integer && a.scalar_literals <= b.scalar_literals;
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
    static const int sizes[] = {1, 2, 4};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        bounds->max_size = sizes[i];
        bounds->max_integer = i > 0 ? 2 : 1;
        bounds->max_run = i > 0 ? 3 : 2;
        for (bounds->max_rank = 1; bounds->max_rank <= MOST_RANK; bounds->max_rank++) {
            int64_t count = count_within(survey, *bounds, most);
            if (count != 0) {
                if (count > 0)
                    return true;
                break;
            }
        }
    }
    return false;
}

typedef enum Knob {
    KNOB_SIZE,
    KNOB_RANK,
    KNOB_LITERALS,
    KNOB_EMPTY,
    KNOB_INTEGER,
    KNOB_RUN,
    KNOB_COUNT
} Knob;

// False if it is as wide as is of use.
static bool widen(const Survey *survey, Bounds *bounds, Knob knob) {
    int beyond_literals = (int)min_i64(survey->literal + 2, MOST_RANK);
    switch (knob) {
    case KNOB_SIZE:
        return bounds->max_size++ < USUAL_SIZE;
    case KNOB_RANK:
        return bounds->max_rank++ < max_i64(USUAL_RANK, beyond_literals);
    case KNOB_LITERALS:
        bounds->scalar_literals = !bounds->scalar_literals;
        return !bounds->scalar_literals;
    case KNOB_EMPTY:
        return bounds->min_size-- > 0;
    case KNOB_INTEGER:
        return (survey->has_integers || bounds->integer_contents) &&
               bounds->max_integer++ < USUAL_SIZE;
    default:
        return survey->has_runs && bounds->max_run++ < max_i64(USUAL_SIZE, beyond_literals);
    }
}

// `knobs` has a bit for each that may be turned.
static Bounds widest(Survey *survey, Bounds bounds, unsigned knobs, int64_t most) {
    while (knobs)
        for (Knob knob = 0; knob < KNOB_COUNT; knob++) {
            Bounds wider = bounds;
            if ((knobs >> knob & 1U) && widen(survey, &wider, knob) &&
                count_within(survey, wider, most) >= 0)
                bounds = wider;
            else
                knobs &= ~(1U << knob);
        }
    return bounds;
}

// A rule that names a number may go wrong only at a rank, a size or a length beyond it.
static bool cover_literals(Survey *survey, Bounds least, int64_t most, int64_t budget) {
    Bounds deep = least, longer = least;
    deep.max_size = (int)max_i64(least.max_size, 2);
    longer.max_size = (int)survey->literal + 1;
    if (survey->literal >= USUAL_SIZE && survey->literal < MOST_RANK) {
        if (count_within(survey, deep, most) >= 0 &&
            !cover(survey, widest(survey, deep, 1U << KNOB_RANK, most), budget))
            return false;
        if (survey->has_runs && !cover(survey, widest(survey, least, 1U << KNOB_RUN, most), budget))
            return false;
    }
    return survey->literal < USUAL_SIZE || count_within(survey, longer, most) < 0 ||
           cover(survey, longer, budget);
}

static bool survey_bounds(Survey *survey, bool integer_contents, int64_t budget) {
    Terms *terms = survey->base.terms;
    Bounds least = {.dtypes = DTYPES_ALL,
                    .min_size = 1,
                    .integer_contents = integer_contents,
                    .scalar_literals = survey->has_literals};
    if (!find_least(survey, &least, budget / INSTANCE_COST))
        return true;
    // The first proofs are the dearest, because later instances repeat their goals.
    if (!cover(survey, least, 2 * budget))
        return false;
    if (survey->covered_count == 0)
        return true;
    int64_t start = terms->work, visited = survey->visited;
    survey->covered_count = 0;
    cover(survey, least, budget);
    int64_t each = 2 * (terms->work - start) / (survey->visited - visited) + 1,
            most = budget / 2 / each;
    Bounds bounds = widest(survey, least, (1U << KNOB_COUNT) - 1, most);
    if (!cover(survey, bounds, budget))
        return false;
    Bounds usual = bounds;
    usual.dtypes = DTYPES(FLOAT32);
    if (count_within(survey, usual, most) > 0) {
        usual = widest(survey, usual, (1U << KNOB_COUNT) - 1, most);
        least.dtypes = usual.dtypes;
        if (!cover(survey, usual, budget))
            return false;
    }
    return cover_literals(survey, least, 4 * most, 2 * budget);
}

static void describe(const Survey *survey, Bounds bounds, Text *text) {
    text_add(text, bounds.dtypes == DTYPES_ALL ? "every dtype" : "float32");
    text_format(text, " to rank %d with ", bounds.max_rank);
    if (bounds.min_size == bounds.max_size)
        text_format(text, "sizes of %d", bounds.max_size);
    else
        text_format(text, "sizes %d to %d", bounds.min_size, bounds.max_size);
    if (survey->has_runs)
        text_format(text, ", lists to %d", bounds.max_run);
    if (survey->has_integers || bounds.integer_contents)
        text_format(text, ", integer %s to %d",
                    bounds.integer_contents ? "constants and parameters" : "parameters",
                    bounds.max_integer);
    if (bounds.scalar_literals)
        text_add(text, ", scalar literals");
}

Proof sized_prove_within_bounds(Path base, Subject *subject, int64_t budget, Arena *arena) {
    Survey survey = {.base = base, .subject = subject};
    note_literals(&survey, rule_body(base.rule_case));
    for (int i = 0; i < base.rule_case->root_count; i++)
        note_pattern(&survey, &base.rule_case->roots[i]);
    bool holds = survey_bounds(&survey, false, budget);
    if (!holds && survey.attempted.wants_contents) {
        survey.covered_count = 0;
        holds = survey_bounds(&survey, true, budget);
    }
    if (!holds)
        return (Proof){PROOF_NONE, survey.attempted.obstacle};
    // Sizes of 1 alone would hide too much.
    int largest = 0;
    Text text = {.arena = arena};
    text_add(&text, "for all values: ");
    for (int i = 0; i < survey.covered_count; i++) {
        largest = (int)max_i64(largest, survey.covered[i].max_size);
        text_add(&text, i ? "; " : "");
        describe(&survey, survey.covered[i], &text);
    }
    if (largest < 2)
        return (Proof){PROOF_NONE, "its instances are too many, or cannot all be listed"};
    return (Proof){PROOF_BOUNDED, text_string(&text)};
}
