#include "repair/examples.h"

#include "base/checked.h"

enum { SAMPLES = 3, ORDINARY_SAMPLES = 16 };
enum { POOL_SIZE = 16, ENOUGH_WRONG = 6, WORK_PER_GRAPH = 300, WORK_PER_STEP = 40 };

// The way in which the rule itself matches a graph of the narrowed one.
typedef struct Observation {
    Examples *examples;
    Builder *builder;
    Conjunction chosen;
    const char *label; // Of the case, if the rule has one like it.
    int way;           // Counts only those that satisfy the guards.
    Flaw flaw;
    bool fair, worthwhile;
    int ordinariness; // The number of traits, once it has been added.
} Observation;

static void set_add(ExampleSet *set, int index, bool belongs) {
    set->words[index / 64] |= (uint64_t)belongs << index % 64;
}

static bool add_match(void *context, const Match *match) {
    Observation *observation = context;
    Examples *examples = observation->examples;
    if (observation->label && !string_equal(match->rule_case->label, observation->label))
        return false;
    if (!examples->guards) {
        examples->guards = guards_new(examples->arena, examples->forms, &examples->edition, match);
        examples->satisfied =
            NEW_ARRAY(examples->arena, ExampleSet, guards_count(examples->guards));
    }
    guards_bind(examples->guards, observation->builder, match);
    for (int i = 0; i < observation->chosen.count; i++)
        if (!guard_holds(examples->guards, observation->chosen.items[i]))
            return false;
    if (observation->way-- > 0)
        return false;

    unsigned traits;
    bool is_full = traits_of_match(match, &traits), is_wrong = observation->flaw != FLAW_NONE;
    if (!is_full && !is_wrong)
        return true;
    traits |= (unsigned)observation->worthwhile << TRAIT_WORTHWHILE;
    int index = examples->count++;
    // No proof covers overflow, so a guard on numbers could pass by merely hiding it from the
    // search.
    bool overflows = observation->flaw == FLAW_OVERFLOW;
    for (int i = 0; i < guards_count(examples->guards); i++)
        set_add(&examples->satisfied[i], index,
                (overflows && guard_is_about_numbers(examples->guards, i)) ||
                    guard_holds(examples->guards, i));
    *examples->work += guards_count(examples->guards) / 8;
    set_add(&examples->all, index, true);
    set_add(is_wrong ? &examples->wrong : &examples->right, index, true);
    set_add(&examples->fair, index, observation->fair && is_full);
    for (int i = 0; i < TRAIT_COUNT; i++)
        set_add(&examples->traits[i], index, is_full && traits >> i & 1);
    examples->values_differ |= observation->flaw == FLAW_VALUE;
    examples->overflows |= overflows;
    observation->ordinariness = is_full ? __builtin_popcount(traits) : 0;
    return true;
}

static bool note_worthwhile(void *context, const Match *match) {
    (void)match;
    return ((Observation *)context)->worthwhile = true;
}

static void add_graph(Observation *observation, const Subject *subject, const Sketch *sketch) {
    Examples *examples = observation->examples;
    const Rule *rule = examples->edition.plain;
    const char *label = subject->rule.cases->label;
    for (int i = 0; label && i < rule->case_count; i++)
        if (rule->cases[i].label && string_equal(rule->cases[i].label, label))
            observation->label = label;
    Arena scratch = {0};
    Instance *instance =
        examples->count < MAX_EXAMPLES ? instance_new(&scratch, examples->ops, sketch) : NULL;
    if (instance) {
        observation->builder = instance->builder;
        matcher_run(examples->matcher_with_when, instance->builder, instance->root,
                    &(MatchVisitor){.matched = note_worthwhile, .context = observation});
        matcher_run(examples->matcher, instance->builder, instance->root,
                    &(MatchVisitor){.matched = add_match, .context = observation});
    }
    instance_free(instance);
    arena_free(&scratch);
}

void examples_add_refutation(Examples *examples, const Subject *refuted, Conjunction chosen) {
    const Finding *finding = &refuted->counterexample->finding;
    add_graph(
        &(Observation){examples, .chosen = chosen, .way = finding->way, .flaw = finding->flaw},
        refuted, refuted->counterexample->sketch);
}

// Random graphs are mostly tiny, so half of the draws vary one of the more ordinary ones so far.
typedef struct Sampler {
    Subject *subject;
    Generator *generator;
    Random random;
    const Recipe *pool[POOL_SIZE];
    int ordinariness[POOL_SIZE], pooled;
} Sampler;

static Sketch *draw_graph(Sampler *sampler, int attempt) {
    Generator *generator = sampler->generator;
    bool varies = sampler->pooled && attempt % 2;
    generator_load(generator,
                   varies ? sampler->pool[random_below(&sampler->random, sampler->pooled)] : NULL);
    if (varies)
        generator_mutate(generator, sampler->pool[random_below(&sampler->random, sampler->pooled)]);
    if (!generator_solve(generator, (int64_t)WORK_PER_STEP * sampler->subject->plan->steps.count))
        return NULL;
    Sketch *sketch = generator_sketch(generator);
    sketch->symbolic = SYMBOLIC_NONE;
    return sketch;
}

static void remember(Sampler *sampler, int ordinariness) {
    int place =
        sampler->pooled < POOL_SIZE ? sampler->pooled++ : random_below(&sampler->random, POOL_SIZE);
    if (ordinariness < sampler->ordinariness[place])
        return;
    sampler->pool[place] = generator_save(sampler->generator, &sampler->subject->arena);
    sampler->ordinariness[place] = ordinariness;
}

static int draw_case(Examples *examples, Subject *subject, Conjunction chosen, int count) {
    Sampler sampler = {subject, .random = {(uint64_t)examples->count}};
    Arena arena = {0};
    sampler.generator =
        generator_new(&arena, examples->ops, subject->plan, random_bits(&sampler.random));
    generator_aim(sampler.generator, (Aim){.ordinary = examples->overflows});
    int wrong = 0, goal = (int)min_i64(examples->count + count, MAX_EXAMPLES);
    int64_t work = 0;
    for (int attempt = 0; examples->count < goal && work < (int64_t)count * WORK_PER_GRAPH &&
                          !subject->over_budget && !(chosen.count && wrong == ENOUGH_WRONG);
         work = ++attempt + generator_work(sampler.generator) + subject->effort.work) {
        Sketch *sketch = draw_graph(&sampler, attempt);
        if (!sketch)
            continue;
        int64_t compared = subject->effort.substantial;
        const Counterexample *found =
            judge_sketch(subject, sketch, examples->overflows ? ORDINARY_SAMPLES : SAMPLES,
                         random_bits(&sampler.random));
        if (!found && subject->effort.substantial == compared)
            continue;
        Observation observation = {
            examples, .chosen = chosen, .way = found ? found->finding.way : 0,
            .flaw = found ? found->finding.flaw : FLAW_NONE, .fair = !chosen.count};
        add_graph(&observation, subject, sketch);
        wrong += found != NULL;
        remember(&sampler, observation.ordinariness);
    }
    *examples->work += work;
    generator_free(sampler.generator);
    arena_free(&arena);
    return wrong;
}

void examples_draw(Examples *examples, const Rule *narrowed, Conjunction chosen, int count) {
    enum { SAMPLED_CASES = 16 };
    int cases = (int)min_i64(narrowed->case_count, SAMPLED_CASES), wrong = 0;
    for (int i = 0; i < cases && !(chosen.count && wrong >= ENOUGH_WRONG); i++) {
        Subject *subject = subject_new(examples->ops, narrowed, i * narrowed->case_count / cases);
        if (subject)
            wrong += draw_case(examples, subject, chosen, count / cases);
        subject_free(subject);
    }
}

ExampleSet examples_satisfying(const Examples *examples, Conjunction chosen) {
    ExampleSet set = examples->all;
    for (int i = 0; i < chosen.count; i++)
        set = set_common(&set, &examples->satisfied[chosen.items[i]]);
    return set;
}
