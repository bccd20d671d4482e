// A firing is copied out of its model as a specimen, once for each of a few choices of its symbolic
// sizes. Each specimen gets a trial, on as many samples as its budget pays for, and on a few
// however large it is. A finding counts only if it also shows when both sides run as a runtime runs
// them.
#include "search/firing/firing.h"

#include "base/checked.h"
#include "search/firing/specimen.h"

// In the search's units of work, which are about a microsecond.
enum { BUDGET = 20000, MIN_SAMPLES = 2, MAX_SAMPLES = 24 };

// How much is evaluated. Where there is a proof, only overflow is in question, and that does not
// warrant a long wait.
typedef struct FiringLimits {
    int64_t elements; // Of one tensor.
    double steps;     // Of one product.
} FiringLimits;

static const FiringLimits UNPROVED_LIMITS = {1 << 26, 0x1p32}, PROVED_LIMITS = {1 << 20, 0x1p24};

typedef struct KnownCase {
    const Plan *plan; // NULL if the pattern is too large.
    Table seen;       // The hashes of its firings.
} KnownCase;

struct FiringChecker {
    Arena *arena;
    Table cases;
};

typedef struct Inquiry {
    Arena *kept; // For the result.
    Builder builder;
    const Plan *plan;
    const Match *match;
    ValueList replacement;
    bool proved;
    Random random;
    int symbolic_sizes;
    FiringResult result;
} Inquiry;

FiringChecker *firing_checker_new(Arena *arena) {
    FiringChecker checker = {.arena = arena, .cases = {.arena = arena}};
    return COPY_ARRAY(arena, FiringChecker, &checker, 1);
}

static void report(Inquiry *inquiry, const MatchTrial *trial, const Finding *finding,
                   const Tensor **wanted, const Tensor **got) {
    Text detail = {.arena = inquiry->kept}, explanation = {.arena = inquiry->kept};
    text_add_finding(&detail, inquiry->match->rule_case, inquiry->match->rule->real, finding,
                     wanted, got);
    for (int i = 0; i < trial->leaf_count; i++) {
        if (!trial->leaves[i].name)
            continue;
        text_format(&explanation, "    %s = ", trial->leaves[i].name);
        text_add_tensor(&explanation, trial->data[i], SHOWN_ELEMENTS);
        text_add(&explanation, trial->leaves[i].constant ? ", a constant\n" : "\n");
    }
    text_add_results(&explanation, "before:", wanted, trial->match->outs.count);
    if (finding->flaw != FLAW_INVALID)
        text_add_results(&explanation, "after: ", got, trial->match->outs.count);
    inquiry->result = (FiringResult){FIRING_FAILS, text_string(&detail), text_string(&explanation)};
}

static void confirm(Inquiry *inquiry, MatchTrial *trial, const Finding *finding) {
    int count = trial->match->outs.count;
    const Tensor **wanted = NEW_ARRAY(inquiry->builder.arena, const Tensor *, 2 * count);
    const Tensor **got = wanted + count;
    Status status = trial_evaluate(trial, wanted, got);
    bool shows;
    if (finding->flaw == FLAW_INVALID)
        shows = wanted[count - 1] && !got[count - 1];
    else
        shows =
            status == STATUS_OK && (!flaw_is_in_element(finding->flaw) ||
                                    finding_shows(inquiry->match->rule, finding,
                                                  wanted[finding->output], got[finding->output]));
    if (shows)
        report(inquiry, trial, finding, wanted, got);
}

static void note_obstacle(Inquiry *inquiry) {
    if (inquiry->result.verdict == FIRING_UNCHECKED && !inquiry->result.detail)
        inquiry->result.detail = arena_format(inquiry->kept, "%s", inquiry->builder.error->message);
}

static void try_samples(Inquiry *inquiry, MatchTrial *trial, bool ordinary, const char *fault) {
    int64_t limit = trial->tracer.work + BUDGET;
    int most = trial_varies(trial) ? MAX_SAMPLES : 1;
    for (int sample = 0; sample < most && inquiry->result.verdict != FIRING_FAILS; sample++) {
        if (sample >= MIN_SAMPLES && trial->tracer.work > limit)
            break;
        if (sample > 0)
            (ordinary ? trial_draw_ordinary : trial_draw)(trial);
        Finding finding = {0};
        if ((ordinary ? trial_judge_ordinary : trial_compare)(trial, &finding) != STATUS_OK) {
            note_obstacle(inquiry);
            continue;
        }
        inquiry->result.verdict = FIRING_PASSES;
        if (fault)
            finding = (Finding){.flaw = FLAW_INVALID, .message = fault};
        if (finding.flaw != FLAW_NONE)
            confirm(inquiry, trial, &finding);
    }
}

static void try_specimen(Inquiry *inquiry, const Specimen *specimen, FiringLimits limits,
                         bool ordinary) {
    MatchTrial trial = {.plan = inquiry->plan,
                        .builder = &inquiry->builder,
                        .match = &specimen->match,
                        .replacement = specimen->replacement,
                        .leaves = specimen->leaves.items,
                        .values = specimen->values.items,
                        .leaf_count = specimen->leaves.count,
                        .random = &inquiry->random,
                        .approved = true};
    trial_start(&trial);
    trial.tracer.largest_result = limits.elements;
    trial.tracer.most_steps = limits.steps;
    try_samples(inquiry, &trial, ordinary, specimen->fault);
}

static void try_sizing(Inquiry *inquiry, Sizing sizing) {
    if (inquiry->result.verdict == FIRING_FAILS)
        return;
    FiringLimits limits = inquiry->proved ? PROVED_LIMITS : UNPROVED_LIMITS;
    Arena arena = {0};
    Specimen specimen;
    inquiry->builder.arena = &arena;
    if (specimen_make(&inquiry->builder, inquiry->plan, inquiry->match, inquiry->replacement,
                      sizing, limits.elements, &specimen) != STATUS_OK) {
        note_obstacle(inquiry);
    } else {
        if (!inquiry->proved)
            try_specimen(inquiry, &specimen, limits, false);
        if (inquiry->plan->claims_range && !specimen.fault)
            try_specimen(inquiry, &specimen, PROVED_LIMITS, true);
    }
    inquiry->symbolic_sizes = (int)max_i64(inquiry->symbolic_sizes, specimen.symbolic_sizes);
    arena_free(&arena);
}

static int64_t largest_named_size(const Plan *plan) {
    int64_t largest = 0;
    for (int i = 0; i < plan->large_literals.count; i++)
        largest = max_i64(largest, plan->large_literals.items[i]);
    for (int i = 0; i < plan->real_sizes.count; i++)
        largest = max_i64(largest, plan->real_sizes.items[i]);
    return largest;
}

// Equal sizes are the likeliest to be valid. Odd and even ones, and 1, go wrong in different ways.
static void try_sizings(Inquiry *inquiry) {
    enum { MOST_LONG_PLACES = 4, IMAGE_SIDE = 224 };
    static const Sizing sizings[] = {
        {.usual = 7}, {.usual = 8}, {.usual = 2, .growth = 1}, {.usual = 1}};
    for (int i = 0; i < COUNT_OF(sizings) && (i == 0 || inquiry->symbolic_sizes > 0); i++)
        try_sizing(inquiry, sizings[i]);
    int64_t named = inquiry->proved ? 0 : largest_named_size(inquiry->plan);
    for (int i = 0; named > 0 && i < min_i64(inquiry->symbolic_sizes, MOST_LONG_PLACES); i++)
        try_sizing(inquiry, (Sizing){.usual = 1, .long_place = i, .long_size = named + named / 2});
    if (inquiry->result.verdict == FIRING_UNCHECKED && inquiry->symbolic_sizes > 0)
        try_sizing(inquiry, (Sizing){.usual = IMAGE_SIDE, .long_size = 1});
}

static bool is_same_hash(const void *item, const void *key) {
    return *(const uint64_t *)item == *(const uint64_t *)key;
}

static bool is_new(KnownCase *known, const Match *match, ValueList replacement) {
    Arena arena = {0};
    uint64_t hash = specimen_hash(&arena, known->plan, match, replacement);
    arena_free(&arena);
    if (table_find(&known->seen, hash, is_same_hash, &hash))
        return false;
    table_add(&known->seen, hash, COPY_ARRAY(known->seen.arena, uint64_t, &hash, 1));
    return true;
}

static KnownCase *known_case(FiringChecker *checker, const Match *match) {
    void **slot = pointer_slot(&checker->cases, match->rule_case);
    if (!*slot) {
        KnownCase known = {.plan = plan_new(checker->arena, match->rule, match->rule_case),
                           .seen = {.arena = checker->arena}};
        *slot = COPY_ARRAY(checker->arena, KnownCase, &known, 1);
    }
    return *slot;
}

FiringResult firing_check(FiringChecker *checker, const Builder *builder, const Match *match,
                          ValueList replacement, bool proved) {
    KnownCase *known = known_case(checker, match);
    if (!known->plan)
        return (FiringResult){FIRING_UNCHECKED, "the pattern is too large to check", ""};
    if ((proved && !known->plan->claims_range) || !is_new(known, match, replacement))
        return (FiringResult){.verdict = FIRING_PASSES};
    Error error;
    Inquiry inquiry = {.kept = checker->arena,
                       .builder = {.ops = builder->ops, .dims = builder->dims, .error = &error},
                       .plan = known->plan,
                       .match = match,
                       .replacement = replacement,
                       .proved = proved,
                       .result = {.verdict = FIRING_UNCHECKED}};
    try_sizings(&inquiry);
    if (proved && inquiry.result.verdict == FIRING_UNCHECKED)
        inquiry.result.verdict = FIRING_PASSES;
    return inquiry.result;
}
