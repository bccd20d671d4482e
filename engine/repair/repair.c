// Repairing a refuted rule, by inductive synthesis that counterexamples guide.
//
// Graphs that match the rule are drawn and judged, which gives right and wrong examples. The
// learner proposes the weakest guards that tell them apart. More graphs are then drawn with those
// guards in place. If the rule is right on them all, and they are still ordinary, the rule goes
// through the whole check. Whatever wrong graph turns up becomes an example, and the learner tries
// again, until the budget of work is spent.
//
// A flag that weakens the rule's claim is a repair too. It changes which examples are wrong, so the
// rule with that flag has examples of its own.
#include "repair/repair.h"

#include "format/format.h"
#include "repair/learn.h"

// The units are those of the search, about a microsecond each.
enum { BUDGET = 900000, WORK_OF_CHECK = 150000, WORK_OF_COMPILING = 5000 };
enum { FIRST_EXAMPLES = 200, FURTHER_EXAMPLES = 60, ROUNDS = 10 };

typedef enum Strength { CLAIM_AS_WRITTEN, CLAIM_REAL, CLAIM_FAST_MATH, CLAIM_COUNT } Strength;

static const char *const FLAGS[CLAIM_COUNT] = {NULL, "real", "tags=[\"fast_math\"]"};

typedef enum Coverage { COVER_ALL, COVER_MOST_FLOATS, COVER_SOME_FLOATS, COVER_ANY } Coverage;

// In the order of preference. To keep the claim is better than to keep a few more graphs.
static const struct {
    Strength claim;
    Coverage coverage;
} ATTEMPTS[] = {
    {CLAIM_AS_WRITTEN, COVER_MOST_FLOATS}, {CLAIM_REAL, COVER_ALL},
    {CLAIM_AS_WRITTEN, COVER_SOME_FLOATS}, {CLAIM_REAL, COVER_SOME_FLOATS},
    {CLAIM_FAST_MATH, COVER_ALL},          {CLAIM_FAST_MATH, COVER_SOME_FLOATS},
    {CLAIM_AS_WRITTEN, COVER_ANY},
};

// The search under one claim.
typedef struct Study {
    bool started;
    const char *summary; // Of the flags that have been added.
    Examples examples;
    RejectionVec rejections;
    Conjunction proposed;
} Study;

typedef struct Repairer {
    const Advisor *advisor;
    Arena *arena;
    Press press;
    Forms forms;
    int64_t work;
    int failed_tests; // Of the rule as it is. A repair may fail no more.
    Study studies[CLAIM_COUNT];
    CheckResult *result;
} Repairer;

static void start_study(Repairer *repairer, Study *study, Edition edition) {
    study->started = true;
    study->summary = "";
    study->examples = (Examples){repairer->arena,
                                 repairer->advisor->library->ops,
                                 &repairer->forms,
                                 edition,
                                 matcher_new(repairer->arena, &edition.plain, 1),
                                 matcher_new(repairer->arena, &edition.rule, 1),
                                 .work = &repairer->work};
}

static bool compile(Repairer *repairer, const char *text, Edition *edition) {
    repairer->work += WORK_OF_COMPILING;
    return text && edition_compile(&repairer->press, text, edition);
}

// NULL if that flag cannot help. Only a `real` rule can overflow, so `fast_math` may need both.
static Study *study_of(Repairer *repairer, Strength claim) {
    Study *study = &repairer->studies[claim];
    const Study *real = &repairer->studies[CLAIM_REAL];
    const Study *base = claim == CLAIM_FAST_MATH && real->started ? real : repairer->studies;
    const Examples *known = &base->examples;
    Edition edition;
    if (!study->started && known->edition.rule->kind == RULE_REWRITE &&
        (claim == CLAIM_REAL ? known->values_differ : known->overflows) &&
        compile(repairer, edition_with_flag(repairer->arena, &known->edition, FLAGS[claim]),
                &edition)) {
        start_study(repairer, study, edition);
        study->summary = arena_format(repairer->arena, "%s%sadd the flag `%s`", base->summary,
                                      *base->summary ? ", " : "", FLAGS[claim]);
        examples_draw(&study->examples, edition.plain, (Conjunction){0}, FIRST_EXAMPLES / 2);
    }
    return study->started ? study : NULL;
}

static void note_refutation(void *context, Arena *arena, const Subject *refuted,
                            CheckResult *result) {
    (void)arena, (void)result;
    Study *study = context;
    if (refuted)
        examples_add_refutation(&study->examples, refuted, study->proposed);
}

static int count_failed_tests(const Repairer *repairer, const Rule *rule) {
    CheckResult result = {.rule = rule};
    check_run_tests(repairer->arena, repairer->advisor->library, &result);
    return result.failed_tests;
}

// What is checked is the very text that is shown.
static bool try_proposal(Repairer *repairer, Study *study, Demand demand) {
    Examples *examples = &study->examples;
    Conjunction guards = study->proposed;
    Text summary = {.arena = repairer->arena};
    text_add(&summary, study->summary);
    const char *text = guards.count ? guards_apply(examples->guards, guards, &summary)
                                    : examples->edition.source.text;
    Edition edition = {0};
    Rejection rejection = {.guards = guards};
    if (compile(repairer, format_item(repairer->arena, text), &edition)) {
        if (guards.count)
            examples_draw(examples, edition.plain, guards, FURTHER_EXAMPLES);
        ExampleSet kept = examples_satisfying(examples, guards);
        if (set_count_common(&kept, &examples->wrong))
            return false;
        rejection.lost_traits = demand.traits & ~traits_kept(examples, &kept);
    }
    if (edition.plain && !rejection.lost_traits &&
        count_failed_tests(repairer, edition.rule) <= repairer->failed_tests) {
        repairer->work += WORK_OF_CHECK;
        Verdict verdict = advisor_check(repairer->advisor, edition.rule, note_refutation, study);
        if (verdict_passes(verdict, repairer->advisor->required)) {
            repairer->result->repair = (Repair){edition.source.text, summary.data, verdict};
            return true;
        }
    }
    PUSH(repairer->arena, study->rejections, rejection);
    return false;
}

static bool attempt(Repairer *repairer, Study *study, Coverage coverage) {
    const Examples *examples = &study->examples;
    Demand demand = {traits_usual(examples), coverage == COVER_MOST_FLOATS ? 0.5 : 0};
    if (coverage == COVER_ANY)
        demand.traits &= ~(1U << TRAIT_FLOATS | 1U << TRAIT_FLOAT32);
    if (coverage == COVER_ALL) {
        study->proposed.count = 0;
        return try_proposal(repairer, study, demand);
    }
    for (int round = 0; round < ROUNDS && repairer->work < BUDGET; round++) {
        study->proposed = learn_guards(examples, &study->rejections, demand);
        if (!study->proposed.count)
            break;
        if (try_proposal(repairer, study, demand))
            return true;
    }
    return false;
}

void advise_repair(const Advisor *advisor, Arena *arena, const Subject *refuted,
                   CheckResult *result) {
    const Rule *rule = result->rule;
    Repairer *repairer = NEW(arena, Repairer);
    *repairer = (Repairer){
        advisor, arena,
        press_new(arena, advisor->library, advisor->sources, advisor->source_count, rule),
        forms_compile(arena), .result = result};
    // The text of a stored rule may mean something else without its file.
    Edition edition;
    if (!compile(repairer, rule->source, &edition) || !string_equal(edition.rule->hash, rule->hash))
        return;
    repairer->failed_tests = count_failed_tests(repairer, rule);
    Study *written = &repairer->studies[CLAIM_AS_WRITTEN];
    start_study(repairer, written, edition);
    examples_add_refutation(&written->examples, refuted, (Conjunction){0});
    examples_draw(&written->examples, edition.plain, (Conjunction){0}, FIRST_EXAMPLES);
    for (int i = 0; i < COUNT_OF(ATTEMPTS) && repairer->work < BUDGET; i++) {
        Study *study = study_of(repairer, ATTEMPTS[i].claim);
        if (study && attempt(repairer, study, ATTEMPTS[i].coverage))
            return;
    }
}
