#include "api/operations/explain.h"

#include "api/pipeline.h"
#include "base/json.h"

static RewriteStatus find_rule(Task *task, const char *name, const Rule **rule) {
    *rule = library_find(task->library, name);
    if (*rule)
        return REWRITE_OK;
    RuleVec rules = selection_candidates(task->arena, task->library);
    Suggestion suggestion = {.word = name};
    for (int i = 0; i < rules.count; i++)
        suggestion_offer(&suggestion, rules.items[i]->name);
    Text hint = {.arena = task->arena};
    if (op_named(task->library->ops, name))
        text_add(&hint, "that is an op, and --list shows the rules");
    else if (selection_is_built_in(name))
        text_add(&hint, "that is built in, and --trace shows where it fires");
    else if (!suggestion.best)
        text_add(&hint, "--list shows the rules, and --rules FILE adds yours");
    else
        text_format(&hint, "did you mean '%s'?%s", suggestion.best,
                    task->options.rule_paths.count ? "" : " --rules FILE adds yours");
    report_error(&task->diagnostics, PROGRAM_NAME, "no rule is named '%s'; %s", name,
                 text_string(&hint));
    return REWRITE_BAD_USAGE;
}

static void note_refusal(void *context, const Rule *rule, const Node *node, const char *reason) {
    Explanation *explanation = context;
    Arena *arena = explanation->arena;
    if (rule == explanation->rule)
        PUSH(arena, explanation->findings.refused,
             (Finding){.node = arena_format(arena, "%s", node_label(node)),
                       .op = arena_format(arena, "%s", node_op_name(node)),
                       .reason = arena_format(arena, "%s", reason)});
}

// For each match, the first firing that had one of its nodes, unless that is the rule's own. A node
// that survives a merge is not taken.
static void find_rivals(Explanation *explanation, const Journal *journal, int first_firing) {
    Arena *arena = explanation->arena;
    Table takers = {.arena = arena};
    for (int i = first_firing; i < journal->firings.count; i++) {
        Firing *firing = &journal->firings.items[i];
        int count = journal->tallies.items[firing->tally].rule ? firing->participant_count
                                                               : firing->participant_count > 0;
        for (int k = 0; k < count; k++) {
            void **taker =
                map_slot(&takers, journal->participants.items[firing->first_participant + k].node);
            *taker = *taker ? *taker : firing;
        }
    }
    const FindingVec *matches = &explanation->findings.matches;
    for (const Finding *match = matches->items; match < matches->items + matches->count; match++) {
        const Firing *first = NULL;
        const char *taken = NULL;
        for (int k = 0; k < match->nodes.count; k++) {
            const Firing *taker = map_get(&takers, match->nodes.items[k]);
            if (taker && (!first || taker < first))
                first = taker, taken = match->nodes.items[k];
        }
        const Tally *tally = first ? &journal->tallies.items[first->tally] : NULL;
        if (tally && (tally->rule != explanation->rule ||
                      !string_equal(journal->participants.items[first->first_participant].node,
                                    match->node)))
            PUSH(arena, explanation->rivals, (Rival){tally->name, taken, match->node});
    }
}

static const char *key_of(Arena *arena, const Finding *finding) {
    return arena_format(arena, "%s\n%u\n%s\n%s", finding->node, finding->span.offset,
                        finding->reason ? finding->reason : "",
                        finding->cause ? finding->cause : "");
}

// Keeps what the model as it was loaded has not shown already.
static FindingVec only_news(Arena *arena, const FindingVec *after, const FindingVec *before) {
    Table known = {.arena = arena};
    for (int i = 0; i < before->count; i++)
        *map_slot(&known, key_of(arena, &before->items[i])) = &known;
    FindingVec news = {0};
    for (int i = 0; i < after->count; i++)
        if (!map_get(&known, key_of(arena, &after->items[i])))
            PUSH(arena, news, after->items[i]);
    return news;
}

// Nothing is written, so the rules need not have passed the check.
static RewriteStatus count_firings(Pipeline *pipeline, Model *model, Explanation *explanation) {
    Task *task = pipeline->task;
    for (int i = 0; i < pipeline->selection.all.count; i++)
        explanation->selected |= pipeline->selection.all.items[i] == explanation->rule;
    Options options = task->options;
    PUSH(task->arena, options.enable, explanation->rule->name);
    if (explanation->rule->kind == RULE_INPLACE)
        options.mode = MODE_RUN; // Variants are chosen in the graph that would be run.
    RuleVec candidates = selection_candidates(task->arena, task->library);
    Pipeline whole = pipeline_repeat(pipeline, task->arena);
    whole.journal = pipeline->journal; // It has the firings that came before autodiff.
    whole.variant_refused = note_refusal;
    whole.context = explanation;
    whole.selection = selection_make(task->arena, &options, &candidates);
    explanation->firings = -1;
    PROCEED(pipeline_rewrite(&whole, model));
    explanation->firings = 0;
    for (int i = 0; i < whole.journal.tallies.count; i++)
        if (whole.journal.tallies.items[i].rule == explanation->rule)
            explanation->firings = whole.journal.tallies.items[i].count;
    if (explanation->rule->kind == RULE_INPLACE)
        return REWRITE_OK;
    const Findings *before = &explanation->findings;
    if (explanation->firings < before->matches.count)
        find_rivals(explanation, &whole.journal, pipeline->journal.firings.count);
    Findings after = findings_collect(task->arena, model, explanation->rule, pipeline);
    explanation->afterwards =
        (Findings){after.matches, only_news(task->arena, &after.refused, &before->refused),
                   only_news(task->arena, &after.misses, &before->misses)};
    return REWRITE_OK;
}

RewriteStatus explain_rule(Task *task, const char *name, RewriteSource source,
                           Explanation *explanation) {
    *explanation = (Explanation){.arena = task->arena, .differentiated = task->options.loss};
    Pipeline pipeline;
    PROCEED(pipeline_start(task, source, &pipeline));
    PROCEED(find_rule(task, name, &explanation->rule));
    const Rule *rule = explanation->rule;
    pipeline.for_file = (!rule->lower || task->options.runtime) && rule->kind != RULE_INPLACE;
    pipeline.journal.detailed = true;
    Model *model;
    RewriteStatus status = pipeline_load(&pipeline, pipeline_load_options(task, false), &model);
    if (status != REWRITE_OK) {
        onnx_close(model);
        return status;
    }
    explanation->model = model;
    explanation->findings = findings_collect(task->arena, model, rule, &pipeline);
    return count_firings(&pipeline, model, explanation);
}

// ---- JSON

static void add_finding_json(Json *json, Arena *arena, const Rule *rule, const Finding *finding) {
    const char *const strings[][2] = {
        {"node", finding->node},
        {"op", finding->op},
        {"case", finding->label},
        {"at", finding->stopped_node},
        {"reason", finding->reason},
        {"cause", finding->cause},
        {"text", finding->span.length ? rule_excerpt(arena, rule, finding->span) : NULL},
    };
    json_row(json);
    for (int i = 0; i < COUNT_OF(strings); i++)
        if (strings[i][1])
            json_string(json, strings[i][0], strings[i][1]);
    json_strings(json, "values", finding->values.items, finding->values.count);
    json_end_object(json);
}

static void add_section_json(Json *json, const Explanation *explanation, const char *key,
                             const FindingVec *findings) {
    json_array(json, key);
    for (int i = 0; i < findings->count; i++)
        add_finding_json(json, explanation->arena, explanation->rule, &findings->items[i]);
    json_end_array(json);
}

void explain_add_json(Text *text, const Explanation *explanation) {
    Json *json = json_report(text);
    json_string(json, "rule", explanation->rule->name);
    json_bool(json, "selected", explanation->selected);
    if (explanation->firings < 0)
        json_null(json, "firings");
    else
        json_int(json, "firings", explanation->firings);
    add_section_json(json, explanation, "matches", &explanation->findings.matches);
    add_section_json(json, explanation, "refused", &explanation->findings.refused);
    add_section_json(json, explanation, "misses", &explanation->findings.misses);
    add_section_json(json, explanation, "matches_afterwards", &explanation->afterwards.matches);
    add_section_json(json, explanation, "refused_afterwards", &explanation->afterwards.refused);
    add_section_json(json, explanation, "misses_afterwards", &explanation->afterwards.misses);
    json_array(json, "rivals");
    for (int i = 0; i < explanation->rivals.count; i++) {
        json_row(json);
        json_string(json, "rule", explanation->rivals.items[i].rule);
        json_string(json, "node", explanation->rivals.items[i].node);
        json_string(json, "match", explanation->rivals.items[i].match);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_report(json);
}
