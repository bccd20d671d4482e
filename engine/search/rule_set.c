// Warnings about rules as a set, which come from random graphs that each rule matches.
//
// A rule is shadowed if, on every such graph, the matcher of all the rules offers another rule
// first. Two rules undo each other if one is applied, and a match of the other in the result would
// give back a graph with the original's hash.
#include "search/rule_set.h"

#include "ir/order.h"
#include "onnx/onnx.h"
#include "passes/fixed_point.h"
#include "search/subject.h"

enum {
    UNDO_GRAPHS = 12,
    SHADOW_GRAPHS = 400,
    MIN_SHADOWED = 20,
    BUDGET = 3000,
    SHADOW_BUDGET = 60000,
    MAX_VISITS = 2000
};

// The rules that run in one fixed point.
typedef enum Phase { PHASE_SIMPLIFY, PHASE_LOWER, PHASE_COUNT } Phase;

typedef struct Interference {
    const Rule *rule;
    const Matcher *peers; // All the rules of its phase.
    Subject *subject;
    Instance *instance;
    const Rule *undoer;
    const Rule *shadower;
    int fired; // Graphs on which the rule could fire.
    bool free; // On one of them nothing would fire first.
    // For the graph at hand:
    int since;         // The opset that the rule's replacement needs.
    const Rule *first; // What fires first.
    uint64_t original; // The fingerprint of the outputs.
} Interference;

static Phase phase_of(const Rule *rule) {
    return rule->lower ? PHASE_LOWER : PHASE_SIMPLIFY;
}

typedef struct Hasher {
    const Match *match; // Taken as applied, unless it is NULL.
    ValueList replacement;
    int visits; // A graph that takes more than MAX_VISITS is not told from others like it.
} Hasher;

// Equal for values that are computed alike. `replaced` says that the value is of the replacement.
static uint64_t fingerprint(Hasher *hasher, const Value *value, bool replaced) {
    for (int i = 0; hasher->match && !replaced && i < hasher->match->outs.count; i++)
        if (hasher->match->outs.items[i] == value)
            return fingerprint(hasher, hasher->replacement.items[i], true);
    const Node *node = value->producer;
    if (!node && value->constant)
        return attr_hash(0, (Attr){.kind = ATTR_TENSOR, .tensor = value->constant});
    if (!node)
        return hash_string(value->name ? value->name : "");
    uint64_t hash = hash_mix((uint64_t)node->op->id, (uint64_t)value->output_index), unordered = 0;
    for (int i = 0; i < node->op->param_count; i++)
        hash = node->params[i].kind == ATTR_INPUT ? hash : attr_hash(hash, node->params[i]);
    for (int i = 0; i < node->input_count && hasher->visits++ < MAX_VISITS; i++) {
        uint64_t input = fingerprint(hasher, node->inputs[i], replaced);
        if (node->op->flags & OP_COMMUTATIVE)
            unordered += hash_mix(1, input);
        else
            hash = hash_mix(hash, input);
    }
    return hash_mix(hash, unordered);
}

static uint64_t graph_fingerprint(const Instance *instance, const Match *match,
                                  ValueList replacement) {
    const Node *results = instance->model->graph->results;
    Hasher hasher = {match, replacement, 0};
    uint64_t hash = 0;
    for (int i = 0; i < results->input_count; i++)
        hash = hash_mix(hash, fingerprint(&hasher, results->inputs[i], false));
    return hash;
}

// The opset that applying the match needs, or -1 if it would not be applied.
static int opset_needed(const Interference *survey, const Match *match, ValueList *replacement) {
    Builder *builder = survey->instance->builder;
    if (match_prepare(builder, match, false, replacement) != REFUSAL_NONE)
        return -1;
    NodeVec drafts = {0};
    draft_collect_nodes(*replacement, builder->arena, &drafts);
    int since = OLDEST_OPSET;
    for (int i = 0; i < drafts.count; i++)
        since = drafts.items[i]->op->since > since ? drafts.items[i]->op->since : since;
    return since;
}

static bool note_own_match(void *context, const Match *match) {
    Interference *survey = context;
    survey->since = opset_needed(survey, match, &(ValueList){0});
    return survey->since >= 0;
}

// A rule that can be left out, or cannot be written, where this one runs does not shadow it.
static bool note_first_match(void *context, const Match *match) {
    Interference *survey = context;
    const Rule *rule = survey->rule, *other = match->rule;
    int since = opset_needed(survey, match, &(ValueList){0});
    bool always_beside = (!other->off || rule->off) &&
                         (!other->real || rule->real || other->mandatory) &&
                         (other->mandatory || !rule->mandatory) && since <= survey->since;
    survey->first = since >= 0 && always_beside ? other : NULL;
    return survey->first != NULL;
}

static bool note_undoing(void *context, const Match *match) {
    Interference *survey = context;
    ValueList replacement;
    if (opset_needed(survey, match, &replacement) >= 0 &&
        graph_fingerprint(survey->instance, match, replacement) == survey->original)
        survey->undoer = match->rule;
    return survey->undoer != NULL;
}

static bool run_matcher(Interference *survey, const Matcher *matcher, Node *node,
                        bool (*matched)(void *, const Match *)) {
    return matcher_run(matcher, survey->instance->builder, node,
                       &(MatchVisitor){.matched = matched, .context = survey});
}

static void look_for_undoer(Interference *survey) {
    Instance *instance = survey->instance;
    Journal journal = {.arena = instance->builder->arena};
    DriverOptions options = {
        .unprotected = PROTECT_ALL, .matcher = survey->subject->matcher, .stop_after = 1};
    survey->original = graph_fingerprint(instance, NULL, (ValueList){0});
    if (driver_run(instance->model, &options, &journal, instance->builder->error) != DRIVER_DONE ||
        graph_fingerprint(instance, NULL, (ValueList){0}) == survey->original)
        return;
    int visits = 0;
    for (Node *node = instance->model->graph->first;
         node && !survey->undoer && visits++ < MAX_VISITS; node = node->next)
        run_matcher(survey, survey->peers, node, note_undoing);
}

static void survey_graph(Interference *survey, const Sketch *sketch) {
    Subject *subject = survey->subject;
    ArenaMark mark = arena_mark(&subject->scratch);
    Instance *instance = survey->instance = instance_new(&subject->scratch, subject->ops, sketch);
    if (instance && run_matcher(survey, subject->matcher, instance->root, note_own_match)) {
        survey->fired++;
        if (!run_matcher(survey, survey->peers, instance->root, note_first_match) ||
            survey->first == survey->rule)
            survey->free = true;
        else if (!survey->shadower)
            survey->shadower = survey->first;
        // A graph of constants is folded before any rule sees it.
        if (!survey->undoer && survey->fired <= UNDO_GRAPHS && instance->model->graph->inputs.count)
            look_for_undoer(survey);
    }
    subject->over_budget |= instance && instance->builder->exceeded == CLAUSE_LIMIT_BUDGET;
    instance_free(instance);
    arena_rewind(&subject->scratch, mark);
}

static void survey_case(Interference *survey, const OpTable *ops, int index) {
    enum { WORK_PER_STEP = 30 };
    Subject *subject = survey->subject = subject_new(ops, survey->rule, index);
    if (!subject)
        return;
    Generator *generator = generator_new(&subject->arena, ops, subject->plan, subject->seed);
    int total = survey->fired;
    survey->fired = 0;
    while (!subject->over_budget && survey->fired < (survey->free ? UNDO_GRAPHS : SHADOW_GRAPHS) &&
           generator_work(generator) <
               (survey->free || survey->fired == 0 ? BUDGET : SHADOW_BUDGET)) {
        generator_load(generator, NULL);
        if (generator_solve(generator, (int64_t)WORK_PER_STEP * subject->plan->steps.count))
            survey_graph(survey, generator_sketch(generator));
    }
    survey->fired += total;
    generator_free(generator);
    subject_free(subject);
}

static bool names_operand(const RuleCase *rule_case, const char *name) {
    const Pattern *call = rule_case->roots;
    for (int i = 0; i < call->operand_count; i++) {
        int slot = call->operands[i].slot;
        if (slot != NO_SLOT && string_equal(rule_case->slot_names[slot], name))
            return true;
    }
    return false;
}

// An `inplace` item keeps its node, so it has no use for the operands that it does not overwrite.
static void warn_of_unused(Arena *arena, const Rule *rule, Diagnostics *diagnostics) {
    NameList unused = rule_unused_variables(arena, rule);
    for (int i = 0; i < unused.count; i++)
        if (rule->kind != RULE_INPLACE || !names_operand(rule->cases, unused.items[i]))
            rule_warn(diagnostics, rule, WARNING_UNUSED,
                      "variable '%s' of %s is unused; write _ for what does not matter",
                      unused.items[i], rule->name);
}

static const Matcher *phase_matcher(Arena *arena, const Library *library, Phase phase) {
    RuleVec rules = {0};
    for (int i = 0; i < library->rules.count; i++) {
        const Rule *rule = library->rules.items[i];
        if (rule->kind == RULE_REWRITE && !rule->legalize && phase_of(rule) == phase)
            PUSH(arena, rules, rule);
    }
    return matcher_new(arena, rules.items, rules.count);
}

void check_rule_set(const Library *library, const Rule *const *rules, int count,
                    Diagnostics *diagnostics) {
    Arena arena = {0};
    const Matcher *matchers[PHASE_COUNT] = {0};
    Table undoers = {.arena = &arena};
    for (int i = 0; i < count; i++) {
        const Rule *rule = rules[i];
        warn_of_unused(&arena, rule, diagnostics);
        // Variants do not exclude one another: where one is unsafe, the next is tried. Nor do
        // the rules among which legalisation searches.
        if (rule->kind != RULE_REWRITE || rule->legalize)
            continue;
        Phase phase = phase_of(rule);
        matchers[phase] = matchers[phase] ? matchers[phase] : phase_matcher(&arena, library, phase);
        Interference survey = {.rule = rule, .peers = matchers[phase]};
        for (int k = 0; k < rule->case_count; k++)
            survey_case(&survey, library->ops, k);
        const Rule *undoer = survey.undoer, *shadower = survey.shadower;
        *pointer_slot(&undoers, rule) = (void *)undoer;
        if (undoer == rule)
            rule_warn(diagnostics, rule, WARNING_LOOP, "rule %s undoes itself, so it may loop",
                      rule->name);
        else if (undoer && pointer_get(&undoers, undoer) != rule &&
                 !(undoer->allowed & 1U << WARNING_LOOP))
            rule_warn(diagnostics, rule, WARNING_LOOP,
                      "rules %s and %s (%s:%d) undo each other, so they may loop", rule->name,
                      undoer->name, undoer->file, undoer->line);
        if (!survey.free && shadower && survey.fired >= MIN_SHADOWED)
            rule_warn(diagnostics, rule, WARNING_SHADOWED,
                      "rule %s is shadowed by %s (%s:%d): on each of %d graphs that it "
                      "matches, another rule fires first",
                      rule->name, shadower->name, shadower->file, shadower->line, survey.fired);
    }
    arena_free(&arena);
}
