// The search for a counterexample. Half of the generator's work goes into new graphs, and half into
// variations of those that have matched, which is how rare matches are explored. The rounds differ
// in what they aim the generator at, and in how many samples of data each graph gets.
#include "search/subject.h"

#include "base/checked.h"
#include "search/generate/novelty.h"

enum { POOL_SIZE = 64, ENOUGH_SAMPLES = 200, MIN_SAMPLES = 40, LARGE_SHARE = 3 };

typedef struct Searcher {
    Subject *subject;
    Arena arena;
    Generator *generator;
    Random random;
    const Recipe *pool[POOL_SIZE];
    int pooled;
    Aim aim;
    Novelty *novelty;       // NULL unless only graphs of a new kind are wanted.
    int64_t start;          // The subject's work before this round.
    int offered, evaluated; // Graphs with real sizes.
    int64_t fresh_work, varied_work, large_work;
    int64_t attempts;
    const char *miss; // Why the matcher rejected a graph that passed the generator's tests.
    int miss_progress;
} Searcher;

static const Recipe *pick_recipe(Searcher *searcher) {
    return searcher
        ->pool[random_below(&searcher->random, (int)min_i64(searcher->pooled, POOL_SIZE))];
}

// 1, 2, 1, 4, 1, 2, 1, 8...: most attempts are short, and some are long enough for anything.
static int64_t attempt_length(int64_t attempt) {
    return min_i64(attempt & -attempt, 32);
}

static bool is_aimed_large(const Searcher *searcher) {
    return searcher->aim.image || searcher->aim.real_sizes;
}

static bool generate(Searcher *searcher, bool *fresh) {
    enum { WORK_PER_STEP = 10 };
    Generator *generator = searcher->generator;
    *fresh = searcher->pooled == 0 || is_aimed_large(searcher) ||
             searcher->fresh_work <= searcher->varied_work;
    generator_load(generator, *fresh ? NULL : pick_recipe(searcher));
    if (!*fresh)
        generator_mutate(generator, pick_recipe(searcher));
    int64_t before = generator_work(generator);
    int64_t length = *fresh ? attempt_length(++searcher->attempts) : 1;
    bool solved =
        generator_solve(generator, length * WORK_PER_STEP * searcher->subject->plan->steps.count);
    int64_t work = generator_work(generator) - before;
    *(*fresh ? &searcher->fresh_work : &searcher->varied_work) += work;
    searcher->subject->effort.work += work + 1;
    searcher->subject->over_budget |= generator_is_over_budget(generator);
    return solved;
}

static void remember(Searcher *searcher, bool fresh) {
    // New graphs always enter, so that the pool does not come to be one family.
    if (!fresh && searcher->pooled >= POOL_SIZE && random_below(&searcher->random, 4))
        return;
    int place = searcher->pooled < POOL_SIZE ? searcher->pooled
                                             : random_below(&searcher->random, POOL_SIZE);
    searcher->pool[place] = generator_save(searcher->generator, &searcher->arena);
    searcher->pooled++;
}

// Of graphs with real sizes, only some can be evaluated, but types cost next to nothing.
static int samples_for(Searcher *searcher, bool large) {
    enum { SAMPLES = 4, ORDINARY_SAMPLES = 10, EVALUATED_ONE_IN = 2 };
    const Plan *plan = searcher->subject->plan;
    if (searcher->aim.image)
        return 0;
    if (searcher->aim.ordinary)
        return large ? 2 : ORDINARY_SAMPLES;
    if (searcher->aim.real_sizes)
        return searcher->offered++ % EVALUATED_ONE_IN == EVALUATED_ONE_IN - 1 ? 3 : TYPES_ALONE;
    // Where ops only move elements, data that tells them apart is all that is needed.
    for (int i = 0; i < plan->calls.count && !searcher->novelty && !large; i++)
        if (!(plan->calls.items[i].pattern->op->flags & (OP_VIEW | OP_READS_SHAPE)))
            return SAMPLES;
    return 1;
}

static void note_miss(void *context, const Miss *miss) {
    Searcher *searcher = context;
    Arena *arena = &searcher->subject->arena;
    if (searcher->miss && miss->progress <= searcher->miss_progress)
        return;
    searcher->miss = arena_format(arena, "no graph got past `%s`: %s",
                                  rule_excerpt(arena, miss->rule, miss->span), miss->reason);
    searcher->miss_progress = miss->progress;
}

static bool ignore_match(void *context, const Match *match) {
    (void)context, (void)match;
    return true;
}

static void explain_miss(Searcher *searcher, const Sketch *sketch) {
    Subject *subject = searcher->subject;
    ArenaMark mark = arena_mark(&subject->scratch);
    Instance *instance = instance_new(&subject->scratch, subject->ops, sketch);
    if (instance)
        matcher_run(
            subject->matcher, instance->builder, instance->root,
            &(MatchVisitor){.matched = ignore_match, .missed = note_miss, .context = searcher});
    instance_free(instance);
    arena_rewind(&subject->scratch, mark);
}

// Such a graph takes the time of many small ones, so they get only a share of the work.
static bool is_large(Subject *subject, const Sketch *sketch) {
    enum { ELEMENTS_PER_TENSOR = 20 };
    if (subject->effort.substantial == 0 || sketch->elements < subject->fewest_elements)
        subject->fewest_elements = sketch->elements;
    int64_t small = ELEMENTS_PER_TENSOR * (int64_t)(sketch->leaf_count + sketch->site_count);
    return sketch->elements > max_i64(small, 2 * subject->fewest_elements);
}

// A few graphs of a known kind are taken too, as traits do not tell everything.
static bool is_stale(Searcher *searcher, const Sketch *sketch) {
    enum { ONE_IN = 10 };
    return searcher->novelty && !novelty_note(searcher->novelty, sketch) &&
           random_below(&searcher->random, ONE_IN) > 0;
}

// A clause that reads a constant may look at only some of its elements.
static Counterexample *judge_near_miss(Searcher *searcher, const Sketch *sketch) {
    Subject *subject = searcher->subject;
    int chosen = -1, seen = 0;
    for (int i = 0; i < sketch->leaf_count; i++) {
        const SketchLeaf *leaf = &sketch->leaves[i];
        if (leaf->read && leaf->constant && !leaf_is_literal(leaf) && !leaf->data->sequence &&
            leaf->data->count > 2 && random_below(&searcher->random, ++seen) == 0)
            chosen = i;
    }
    if (chosen < 0 || sketch->hollow || searcher->aim.ordinary)
        return NULL;
    ArenaMark mark = arena_mark(&subject->scratch);
    Sketch *near = sketch_copy(&subject->scratch, sketch);
    Tensor *data = (Tensor *)near->leaves[chosen].data;
    NumberSource source = plan_numbers(subject->plan, random_bits(&searcher->random), data->dtype);
    numbers_disturb(&source, data);
    Counterexample *found = judge_sketch(subject, near, 0, 0);
    arena_rewind(&subject->scratch, mark);
    return found;
}

static bool is_unwanted(Searcher *searcher, const Sketch *sketch, bool large) {
    if (is_aimed_large(searcher))
        return sketch->elements <= MAX_SEARCH_ELEMENTS;
    int64_t spent = searcher->subject->effort.work - searcher->start;
    return (large && searcher->large_work * LARGE_SHARE > spent) || is_stale(searcher, sketch);
}

static void try_once(Searcher *searcher) {
    Subject *subject = searcher->subject;
    bool fresh;
    if (!generate(searcher, &fresh))
        return;
    const Sketch *sketch = generator_sketch(searcher->generator);
    bool large = is_large(subject, sketch);
    if (is_unwanted(searcher, sketch, large))
        return;
    Effort before = subject->effort;
    int samples = samples_for(searcher, large);
    Counterexample *found = judge_sketch(subject, sketch, samples, random_bits(&searcher->random));
    bool matched = subject->effort.matches > before.matches;
    if (!found && matched && samples != TYPES_ALONE)
        found = judge_near_miss(searcher, sketch);
    searcher->evaluated += matched && samples != TYPES_ALONE;
    searcher->large_work += large ? subject->effort.work - before.work : 0;
    *(fresh ? &searcher->fresh_work : &searcher->varied_work) +=
        (subject->effort.work - before.work) / 2;
    if (subject->effort.matches == 0 && generator_enforced_all(searcher->generator))
        explain_miss(searcher, sketch);
    bool few = searcher->pooled < POOL_SIZE / 4;
    if (found) {
        found->recipe = generator_save(searcher->generator, &subject->arena);
        subject->counterexample = found;
    } else if ((matched && few) || subject->effort.influential > before.influential ||
               (subject->effort.full > before.full && !large) ||
               (subject->effort.substantial > before.substantial && !large && fresh)) {
        remember(searcher, fresh);
    }
}

static const char *describe_obstacle(Subject *subject, const Obstacle *obstacle) {
    const Plan *plan = subject->plan;
    const Condition *condition = obstacle->condition;
    Arena *arena = &subject->arena;
    if (condition && condition->frame == RULE_FRAME)
        return arena_format(arena, "no graph got past `%s`",
                            rule_excerpt(arena, plan->rule, condition->expr->span));
    const PlanStep *step = &plan->steps.items[obstacle->step];
    if (step->kind == STEP_PREFERENCES)
        return "no graph could be built";
    const char *reason = obstacle->error.message;
    return arena_format(
        arena, "no valid `%s` could be built%s%s",
        rule_excerpt(arena, plan->rule, plan->calls.items[step->call].pattern->span),
        *reason ? ": " : "", reason);
}

// Small graphs start from those that have matched before.
static void searcher_start(Searcher *searcher, Subject *subject, Aim aim) {
    *searcher = (Searcher){.subject = subject,
                           .random = {hash_mix(subject->seed, (uint64_t)subject->rounds++)},
                           .aim = aim,
                           .start = subject->effort.work};
    searcher->generator = generator_new(&searcher->arena, subject->ops, subject->plan,
                                        random_bits(&searcher->random));
    generator_aim(searcher->generator, aim);
    for (; !is_aimed_large(searcher) && searcher->pooled < subject->matched.count;
         searcher->pooled++)
        searcher->pool[searcher->pooled] = subject->matched.items[searcher->pooled];
}

static void searcher_free(Searcher *searcher) {
    generator_free(searcher->generator);
    arena_free(&searcher->arena);
}

static bool goes_on(const Searcher *searcher, int64_t budget) {
    const Subject *subject = searcher->subject;
    return !subject->counterexample && !subject->over_budget &&
           subject->effort.work - searcher->start < budget;
}

// Matches with an empty tensor say little, so they do not count.
static bool are_scarce(const Searcher *searcher) {
    const Effort *effort = &searcher->subject->effort;
    bool hard_to_match = 2 * generator_work(searcher->generator) > effort->work - searcher->start;
    return effort->full < (hard_to_match ? ENOUGH_SAMPLES : MIN_SAMPLES) ||
           influence_lacking(searcher->subject, AMPLE_INFLUENCE);
}

void search_run(Subject *subject, int64_t budget, int64_t limit) {
    Searcher searcher;
    searcher_start(&searcher, subject, (Aim){0});
    while (goes_on(&searcher, are_scarce(&searcher) ? limit : budget))
        try_once(&searcher);
    if (subject->effort.matches == 0)
        subject->obstacle =
            searcher.miss ? searcher.miss
                          : describe_obstacle(subject, generator_obstacle(searcher.generator));
    subject->matched.count = 0;
    for (int i = 0; i < min_i64(searcher.pooled, POOL_SIZE); i++) {
        generator_load(searcher.generator, searcher.pool[i]);
        const Recipe *kept = generator_save(searcher.generator, &subject->arena);
        PUSH(&subject->arena, subject->matched, kept);
    }
    searcher_free(&searcher);
}

void search_widen(Subject *subject, int64_t budget) {
    enum { USUAL_WORK_PER_GRAPH = 80, MAX_BUDGETS = 4 };
    const Effort *effort = &subject->effort;
    if (subject->matched.count == 0)
        return;
    // The more expensive a graph is, the fewer of them have been seen.
    int64_t share = budget * (effort->work / effort->matches) / USUAL_WORK_PER_GRAPH;
    Searcher searcher;
    searcher_start(&searcher, subject, (Aim){0});
    searcher.novelty = NEW(&searcher.arena, Novelty);
    while (goes_on(&searcher, min_i64(share, MAX_BUDGETS * budget)))
        try_once(&searcher);
    searcher_free(&searcher);
}

// Spends the budget, and up to PATIENCE times as much until so many samples have been compared.
static void search_ordinary(Subject *subject, Aim aim, int64_t budget, int samples) {
    enum { PATIENCE = 6 };
    Searcher searcher;
    int64_t enough = subject->effort.full + samples;
    searcher_start(&searcher, subject, aim);
    while (goes_on(&searcher, budget * (subject->effort.full < enough ? PATIENCE : 1)))
        try_once(&searcher);
    searcher_free(&searcher);
}

void search_floats(Subject *subject, int64_t budget) {
    enum { SAMPLES = 400, IMAGES = 4, LARGE_SAMPLES = 4 };
    if (!subject->plan->claims_range)
        return;
    if (subject->matched.count > 0)
        search_ordinary(subject, (Aim){.ordinary = true}, budget, SAMPLES);
    else
        search_ordinary(subject, (Aim){.ordinary = true, .real_sizes = true}, budget,
                        LARGE_SAMPLES);
    if (subject->plan->takes_totals)
        search_ordinary(subject, (Aim){.ordinary = true, .image = true}, budget, IMAGES);
}

void search_real_sizes(Subject *subject, int64_t budget) {
    enum { GRAPHS = 16, PATIENCE = 12 };
    const Plan *plan = subject->plan;
    bool small_will_do = subject->matched.count > 0 && !influence_lacking(subject, LEAST_INFLUENCE);
    if (!plan->needs_real_sizes && (!plan->names_large_sizes || small_will_do))
        return;
    Searcher searcher;
    searcher_start(&searcher, subject, (Aim){.real_sizes = true});
    bool over_budget = subject->over_budget;
    while (goes_on(&searcher, budget * (searcher.evaluated < GRAPHS ? PATIENCE : 1)))
        try_once(&searcher);
    // Clauses that are too costly only at such sizes end this round, but do not prevent a verdict.
    subject->over_budget = over_budget;
    searcher_free(&searcher);
}
