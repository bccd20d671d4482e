// The matcher visits every way to match at a node. Each node keeps the best: a match that would be
// applied, else one that is refused, else the miss that got furthest.
#include "api/operations/findings.h"

#include "ir/order.h"
#include "onnx/onnx.h"
#include "passes/fixed_point.h"

typedef enum Standing { STANDING_NONE, STANDING_MISS, STANDING_REFUSED, STANDING_MATCH } Standing;

typedef struct Collector {
    Arena *arena;
    Builder *builder;
    Protector *protector;
    bool for_file;
    const Node *root;
    Standing standing;
    Finding best;
} Collector;

static const char *copy(Arena *arena, const char *string) {
    return arena_string(arena, string, strlen(string));
}

static void start_finding(Collector *collector, Standing standing, const RuleCase *rule_case) {
    collector->standing = standing;
    collector->best = (Finding){.node = copy(collector->arena, node_label(collector->root)),
                                .op = copy(collector->arena, node_op_name(collector->root)),
                                .label = rule_case->label};
}

static bool matched(void *context, const Match *match) {
    Collector *collector = context;
    ValueList replacement;
    bool refused = match->rule->kind == RULE_INPLACE
                       ? match->fault != NULL
                       : match_prepare(collector->builder, match, collector->for_file,
                                       &replacement) != REFUSAL_NONE ||
                             !protector_allows_firing(collector->protector, collector->builder,
                                                      match, replacement);
    Standing standing = refused ? STANDING_REFUSED : STANDING_MATCH;
    if (standing <= collector->standing)
        return false;
    start_finding(collector, standing, match->rule_case);
    if (refused)
        collector->best.reason = copy(
            collector->arena, match->fault ? match->fault : collector->builder->error->message);
    for (int slot = 0; slot < match->rule_case->slot_count; slot++) {
        const char *name = match->rule_case->slot_names[slot];
        if (name && slot <= match->rule_case->out_slot)
            value_lines_add(collector->arena, &collector->best.values, name, match->slots[slot]);
    }
    for (int i = 0; i < match->node_count; i++)
        PUSH(collector->arena, collector->best.nodes,
             copy(collector->arena, node_label(match->nodes[i])));
    return !refused;
}

static bool has_root_op(const RuleCase *rule_case, const Node *node) {
    for (int i = 0; i < rule_case->root_count; i++)
        if (rule_case->roots[i].op == node->op)
            return true;
    return false;
}

static void missed(void *context, const Miss *miss) {
    Collector *collector = context;
    if (!has_root_op(miss->rule_case, collector->root) || collector->standing > STANDING_MISS ||
        (collector->standing == STANDING_MISS && miss->progress <= collector->best.progress))
        return;
    start_finding(collector, STANDING_MISS, miss->rule_case);
    Finding *best = &collector->best;
    best->stopped_node =
        copy(collector->arena, node_label(miss->node ? miss->node : collector->root));
    best->reason = copy(collector->arena, miss->reason);
    best->span = miss->span;
    best->progress = miss->progress;
    if (miss->clause) {
        ClauseCause cause = clause_cause(collector->arena, collector->builder, miss);
        best->cause = cause.text;
        best->values = cause.values;
    }
}

// Stable, so that equally near misses stay in the graph's order.
static FindingVec nearest_first(Arena *arena, const FindingVec *misses) {
    FindingVec sorted = {0};
    for (int above = INT32_MAX; sorted.count < misses->count;) {
        int progress = INT32_MIN;
        for (int i = 0; i < misses->count; i++)
            if (misses->items[i].progress < above && misses->items[i].progress > progress)
                progress = misses->items[i].progress;
        for (int i = 0; i < misses->count; i++)
            if (misses->items[i].progress == progress)
                PUSH(arena, sorted, misses->items[i]);
        above = progress;
    }
    return sorted;
}

Findings findings_collect(Arena *arena, Model *model, const Rule *rule, const Pipeline *pipeline) {
    bool for_file = pipeline->for_file;
    runtime_allow_ops(pipeline->runtime, model);
    Findings findings = {0};
    FindingVec *const lists[] = {[STANDING_MISS] = &findings.misses,
                                 [STANDING_REFUSED] = &findings.refused,
                                 [STANDING_MATCH] = &findings.matches};
    const Matcher *matcher = matcher_new(arena, &rule, 1);
    Protector *protector = protector_new(arena, model, pipeline->selection.unprotected,
                                         for_file ? pipeline->runtime : NULL);
    NodeVec nodes = {0};
    graph_collect_nodes(model->graph, arena, &nodes);
    Arena scratch = {0};
    Error error;
    for (int i = 0; i < nodes.count; i++) {
        ArenaMark mark = arena_mark(&scratch);
        Builder builder = builder_for(model, &scratch, &error);
        Collector collector = {arena, &builder, protector, for_file, .root = nodes.items[i]};
        matcher_run(matcher, &builder, nodes.items[i],
                    &(MatchVisitor){.matched = matched, .missed = missed, .context = &collector});
        if (collector.standing != STANDING_NONE)
            PUSH(arena, *lists[collector.standing], collector.best);
        arena_rewind(&scratch, mark);
        if (builder.exceeded == CLAUSE_LIMIT_BUDGET && !rule->shipped) // So would a run stop.
            break;
    }
    arena_free(&scratch);
    findings.misses = nearest_first(arena, &findings.misses);
    return findings;
}
