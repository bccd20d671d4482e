// The search for a counterexample. Half of the generator's work goes into new graphs, and half into
// variations of those that have matched, which is how rare matches are explored. The first round
// tries each graph on several samples of data. The second is after structure: it takes only graphs
// of a new kind, and gives each one sample.
#include "search/subject.h"

#include "base/checked.h"
#include "search/generate/novelty.h"

enum { POOL_SIZE = 64, ENOUGH_SAMPLES = 200, MIN_SAMPLES = 40, PATIENCE = 12, LARGE_SHARE = 3 };

typedef struct Searcher {
    Subject *subject;
    Arena arena;
    Generator *generator;
    Random random;
    const Recipe *pool[POOL_SIZE];
    int pooled;
    Novelty *novelty; // NULL in the first round.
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

static bool generate(Searcher *searcher, bool *fresh) {
    enum { WORK_PER_STEP = 10 };
    Generator *generator = searcher->generator;
    *fresh = searcher->pooled == 0 || searcher->fresh_work <= searcher->varied_work;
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

// Where ops only move elements, data that tells them apart is all that is needed.
static int samples_for(const Searcher *searcher) {
    enum { SAMPLES = 4 };
    const Plan *plan = searcher->subject->plan;
    for (int i = 0; i < plan->calls.count && !searcher->novelty; i++)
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

static void try_once(Searcher *searcher) {
    Subject *subject = searcher->subject;
    bool fresh;
    if (!generate(searcher, &fresh))
        return;
    const Sketch *sketch = generator_sketch(searcher->generator);
    bool large = is_large(subject, sketch);
    if ((large && searcher->large_work * LARGE_SHARE > subject->effort.work) ||
        is_stale(searcher, sketch))
        return;
    Effort before = subject->effort;
    Counterexample *found = judge_sketch(subject, sketch, large ? 1 : samples_for(searcher),
                                         random_bits(&searcher->random));
    searcher->large_work += large ? subject->effort.work - before.work : 0;
    *(fresh ? &searcher->fresh_work : &searcher->varied_work) +=
        (subject->effort.work - before.work) / 2;
    if (subject->effort.matches == 0 && generator_enforced_all(searcher->generator))
        explain_miss(searcher, sketch);
    if (found) {
        found->recipe = generator_save(searcher->generator, &subject->arena);
        subject->counterexample = found;
    } else if (subject->effort.substantial > before.substantial ||
               (searcher->pooled < POOL_SIZE / 4 && subject->effort.matches > before.matches)) {
        if (!large || searcher->pooled < POOL_SIZE / 4)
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

static void searcher_start(Searcher *searcher, Subject *subject, uint64_t seed) {
    *searcher = (Searcher){.subject = subject, .random = {seed}};
    searcher->generator = generator_new(&searcher->arena, subject->ops, subject->plan,
                                        random_bits(&searcher->random));
}

static void searcher_free(Searcher *searcher) {
    generator_free(searcher->generator);
    arena_free(&searcher->arena);
}

void search_run(Subject *subject, int64_t budget, bool persistent) {
    Searcher searcher;
    searcher_start(&searcher, subject, subject->seed);
    const Effort *effort = &subject->effort;
    int64_t start = effort->work;
    while (!subject->counterexample && !subject->over_budget) {
        bool hard_to_match = 2 * generator_work(searcher.generator) > effort->work;
        bool scarce =
            persistent && effort->substantial < (hard_to_match ? ENOUGH_SAMPLES : MIN_SAMPLES);
        if (effort->work - start >= budget * (scarce ? PATIENCE : 1))
            break;
        try_once(&searcher);
    }
    if (!subject->obstacle && effort->matches == 0)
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
    if (effort->matches == 0)
        return;
    // The more expensive a graph is, the fewer of them the first round has seen.
    int64_t share = budget * (effort->work / effort->matches) / USUAL_WORK_PER_GRAPH;
    int64_t limit = effort->work + min_i64(share, MAX_BUDGETS * budget);
    Searcher searcher;
    searcher_start(&searcher, subject, hash_mix(subject->seed, 1));
    searcher.novelty = NEW(&searcher.arena, Novelty);
    for (; searcher.pooled < subject->matched.count; searcher.pooled++)
        searcher.pool[searcher.pooled] = subject->matched.items[searcher.pooled];
    while (!subject->counterexample && !subject->over_budget && effort->work < limit)
        try_once(&searcher);
    searcher_free(&searcher);
}
