// Judging one graph. The real matcher is run on it, and each match gets a trial on several samples
// of data. What a trial finds becomes a counterexample only once replay.c has seen it in the real
// driver and evaluator.
#include "search/subject.h"

#include "passes/fixed_point.h"

enum { MAX_WAYS = 12, MAX_EVALUATED_ELEMENTS = 1 << 20 };

typedef struct Judge {
    Subject *subject;
    const Instance *instance;
    Value **values; // For each leaf.
    int samples;
    Random random;
    int way;
    MatchTrial trial;
    Counterexample *found;
} Judge;

static void confirm(Judge *judge, Finding finding) {
    Arena *arena = judge->instance->builder->arena;
    const Sketch *original = judge->instance->sketch;
    Sketch *sketch = COPY_ARRAY(arena, Sketch, original, 1);
    sketch->leaves = COPY_ARRAY(arena, SketchLeaf, original->leaves, original->leaf_count);
    for (int i = 0; i < sketch->leaf_count; i++)
        sketch->leaves[i].data = judge->trial.data[i];
    finding.way = judge->way;
    Counterexample candidate = {.sketch = sketch, .finding = finding};
    Replay replay;
    if (replay_run(judge->subject, &candidate, &replay)) {
        Arena *kept = &judge->subject->arena;
        candidate.sketch = sketch_copy(kept, sketch);
        candidate.finding.message =
            finding.message ? arena_format(kept, "%s", finding.message) : NULL;
        judge->found = COPY_ARRAY(kept, Counterexample, &candidate, 1);
    }
    replay_free(&replay);
}

static Status judge_sample(Judge *judge, Finding *finding) {
    MatchTrial *trial = &judge->trial;
    if (judge->subject->rule.kind == RULE_INPLACE)
        return judge_claim(judge->subject, judge->instance, trial->match, trial->data, finding);
    bool ordinary = judge->instance->sketch->aim.ordinary && trial->plan->claims_range;
    return ordinary && trial->replacement.items ? trial_judge_ordinary(trial, finding)
                                                : trial_compare(trial, finding);
}

static bool has_empty_tensor(const Match *match) {
    for (int n = 0; n < match->node_count; n++)
        for (int i = 0; i < match->nodes[n]->operand_count; i++)
            if (type_static_count(match->nodes[n]->inputs[i]->type) == 0)
                return true;
    return false;
}

// Returns whether another sample could show more.
static bool count_sample(Judge *judge) {
    Effort *effort = &judge->subject->effort;
    const Match *match = judge->trial.match;
    bool empty = type_static_count(match->outs.items[0]->type) == 0;
    bool substantial =
        judge->trial.compared_elements > 0 || (match->rule->kind == RULE_INPLACE && !empty);
    effort->compared += substantial || empty;
    effort->substantial += substantial;
    effort->full += substantial && !has_empty_tensor(match);
    effort->blind += !substantial && !empty;
    return substantial || !empty;
}

// `refused` is what is wrong already, provided that the graph can run.
static void try_samples(Judge *judge, Finding refused) {
    Subject *subject = judge->subject;
    MatchTrial *trial = &judge->trial;
    // Each further way is the first of some other graph.
    int samples = judge->way > 0 && judge->samples > 1 ? 1 : judge->samples;
    samples = trial_varies(trial) && samples > 0 ? samples : 0;
    for (int sample = 0; sample <= samples && !judge->found; sample++) {
        if (sample > 0)
            (judge->instance->sketch->aim.ordinary ? trial_draw_ordinary : trial_draw)(trial);
        Finding finding = {0};
        trial->compared_elements = 0;
        if (judge_sample(judge, &finding) != STATUS_OK) {
            subject->obstacle = subject->obstacle
                                    ? subject->obstacle
                                    : arena_format(&subject->arena, "it could not be evaluated: %s",
                                                   trial->builder->error->message);
            continue;
        }
        bool promising = count_sample(judge);
        finding = refused.flaw != FLAW_NONE ? refused : finding;
        if (finding.flaw != FLAW_NONE)
            confirm(judge, finding);
        else if (!judge->instance->sketch->shares)
            influence_probe(subject, trial);
        if (!promising)
            break;
    }
}

// Whether a variable has taken a literal's tensor, as it can if a constant beside it has the same
// bits. One tensor would then stand both for the number as written and for its rounding.
static bool displaces_literal(const Instance *instance, const Match *match) {
    const Sketch *sketch = instance->sketch;
    for (int i = 0; i < instance->leaf_count; i++) {
        const Leaf *leaf = &instance->leaves[i];
        if (leaf->pattern->kind != PATTERN_LITERAL || leaf->data->count == 0 ||
            leaf->written == tensor_float(leaf->data, 0))
            continue;
        for (int v = 0; v < sketch->variable_count; v++) {
            int slot = sketch->variables[v].slot;
            if (match->slots[slot].kind == DATUM_TENSOR &&
                match->slots[slot].tensor == leaf->value && slot != leaf->pattern->slot &&
                slot != leaf->pattern->alias)
                return true;
        }
    }
    return false;
}

static bool judge_match(void *context, const Match *match) {
    static const Flaw flaws[] = {[REFUSAL_FAULT] = FLAW_INVALID,
                                 [REFUSAL_DTYPE] = FLAW_DTYPE,
                                 [REFUSAL_SHAPE] = FLAW_SHAPE,
                                 [REFUSAL_DRAW] = FLAW_DRAW,
                                 [REFUSAL_OPSET] = FLAW_NONE};
    Judge *judge = context;
    Subject *subject = judge->subject;
    const Instance *instance = judge->instance;
    Builder *builder = instance->builder;
    if (builder->exceeded == CLAUSE_LIMIT_BUDGET)
        return true;
    if (subject->rule.real && displaces_literal(instance, match))
        return ++judge->way == MAX_WAYS;
    ValueList replacement = {0};
    Refusal refusal = match->fault || subject->rule.kind == RULE_REWRITE
                          ? match_prepare(builder, match, false, &replacement)
                          : REFUSAL_NONE;
    Finding refused = {.flaw = flaws[refusal]};
    if (refused.flaw != FLAW_NONE)
        refused.message = arena_format(builder->arena, "%s", builder->error->message);
    judge->trial =
        (MatchTrial){.plan = subject->plan,
                     .builder = builder,
                     .match = match,
                     .replacement = refusal == REFUSAL_NONE ? replacement : (ValueList){0},
                     .leaves = instance->sketch->leaves,
                     .values = judge->values,
                     .leaf_count = instance->leaf_count,
                     .random = &judge->random};
    trial_start(&judge->trial);
    subject->effort.work += 4 + instance->site_count;
    subject->effort.matches += judge->way == 0;
    bool by_types_alone = judge->samples == TYPES_ALONE || instance->sketch->hollow ||
                          instance->sketch->elements > MAX_EVALUATED_ELEMENTS;
    if (refusal == REFUSAL_IDENTICAL || (refusal == REFUSAL_NONE && by_types_alone))
        subject->effort.compared++;
    else if ((refusal == REFUSAL_NONE || refused.flaw != FLAW_NONE) && !instance->sketch->hollow)
        try_samples(judge, refused);
    else if (!subject->obstacle)
        subject->obstacle = arena_format(&subject->arena, "the driver would not apply it: %s",
                                         builder->error->message);
    subject->effort.work += judge->trial.tracer.work;
    subject->narrows |= judge->trial.tracer.usage.has_narrower_step;
    return judge->found || ++judge->way == MAX_WAYS;
}

Counterexample *judge_sketch(Subject *subject, const Sketch *sketch, int samples, uint64_t seed) {
    ArenaMark mark = arena_mark(&subject->scratch);
    Instance *instance = instance_new(&subject->scratch, subject->ops, sketch);
    Judge judge = {.subject = subject, .instance = instance, .samples = samples, .random = {seed}};
    subject->effort.work += 4 + 2 * sketch->site_count + sketch->leaf_count;
    if (instance) {
        judge.values = NEW_ARRAY(&subject->scratch, Value *, sketch->leaf_count + 1);
        for (int i = 0; i < sketch->leaf_count; i++)
            judge.values[i] = instance->leaves[i].value;
        matcher_run(subject->matcher, instance->builder, instance->root,
                    &(MatchVisitor){.matched = judge_match, .context = &judge});
        subject->over_budget |= instance->builder->exceeded == CLAUSE_LIMIT_BUDGET;
    }
    instance_free(instance);
    arena_rewind(&subject->scratch, mark);
    return judge.found;
}
