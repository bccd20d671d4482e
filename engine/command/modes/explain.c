// rewrite --explain RULE MODEL: where a rule matches the model as it is, why it does not elsewhere,
// and how often it fires among the other rules.
#include "command/modes/modes.h"

#include <inttypes.h>

#include "command/pipeline.h"
#include "command/reports/findings.h"
#include "onnx/onnx.h"

enum { SHOWN_MATCHES = 20, SHOWN_OTHERS = 5 };

// What took a node that the rule matches, when the rule never fires.
typedef struct Rival {
    const char *rule, *node;
} Rival;

typedef struct Explanation {
    Arena *arena;
    const Rule *rule;
    Findings findings;
    Findings afterwards; // In the rewritten model, if the rule never fires.
    VEC(Rival) rivals;
    bool differentiated; // Whether the model has a backward graph.
    bool selected;       // By the options as they are.
    int64_t firings;     // In a whole rewrite with the rule enabled; -1 if that fails.
} Explanation;

static Exit find_rule(Session *session, const char *name, const Rule **rule) {
    *rule = library_find(session->library, name);
    if (*rule)
        return EXIT_OK;
    RuleVec rules = selection_candidates(session->arena, session->library);
    Suggestion suggestion = {.word = name};
    for (int i = 0; i < rules.count; i++)
        suggestion_offer(&suggestion, rules.items[i]->name);
    Text hint = session_text(session);
    if (op_named(session->library->ops, name))
        text_add(&hint, "that is an op, and --list shows the rules");
    else if (selection_is_built_in(name))
        text_add(&hint, "that is built in, and --trace shows where it fires");
    else if (!suggestion.best)
        text_add(&hint, "--list shows the rules, and --rules FILE adds yours");
    else
        text_format(&hint, "did you mean '%s'?%s", suggestion.best,
                    session->options.rule_paths.count ? "" : " --rules FILE adds yours");
    report_error(&session->diagnostics, PROGRAM_NAME, "no rule is named '%s'; %s", name,
                 text_string(&hint));
    return EXIT_BAD_INPUT;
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

// For each match, the first firing that had its node. A node that survives a merge is not taken.
static void find_rivals(Explanation *explanation, const Journal *journal) {
    Arena *arena = explanation->arena;
    Table takers = {.arena = arena};
    for (int i = 0; i < journal->firings.count; i++) {
        const Firing *firing = &journal->firings.items[i];
        Tally *tally = &journal->tallies.items[firing->tally];
        int count = tally->rule ? firing->participant_count : firing->participant_count > 0;
        for (int k = 0; k < count; k++) {
            void **taker =
                map_slot(&takers, journal->participants.items[firing->first_participant + k].node);
            *taker = *taker ? *taker : tally;
        }
    }
    const FindingVec *matches = &explanation->findings.matches;
    for (int i = 0; i < matches->count; i++) {
        const Tally *taker = map_get(&takers, matches->items[i].node);
        if (taker)
            PUSH(arena, explanation->rivals, (Rival){taker->name, matches->items[i].node});
    }
}

// Whether the other rules bring the model nearer to the rule than it was.
static bool is_nearer(const Findings *after, const Findings *before) {
    if (before->matches.count || before->refused.count)
        return false;
    return after->refused.count ||
           (after->misses.count && (!before->misses.count || after->misses.items[0].progress >
                                                                 before->misses.items[0].progress));
}

// Nothing is written, so the rules need not have passed the check.
static Exit count_firings(Pipeline *pipeline, const char *path, Model *model,
                          Explanation *explanation) {
    Session *session = pipeline->session;
    for (int i = 0; i < pipeline->selection.all.count; i++)
        explanation->selected |= pipeline->selection.all.items[i] == explanation->rule;
    Options options = session->options;
    PUSH(session->arena, options.enable, explanation->rule->name);
    if (explanation->rule->kind == RULE_INPLACE)
        options.mode = MODE_RUN; // Variants are chosen in the graph that would be run.
    RuleVec candidates = selection_candidates(session->arena, session->library);
    Pipeline whole = pipeline_repeat(pipeline, session->arena);
    whole.journal = pipeline->journal; // It has the firings that came before autodiff.
    whole.variant_refused = note_refusal;
    whole.context = explanation;
    whole.selection = selection_make(session->arena, &options, &candidates);
    explanation->firings = -1;
    PROCEED(pipeline_rewrite(&whole, path, model));
    explanation->firings = 0;
    for (int i = 0; i < whole.journal.tallies.count; i++)
        if (whole.journal.tallies.items[i].rule == explanation->rule)
            explanation->firings = whole.journal.tallies.items[i].count;
    if (explanation->firings != 0 || explanation->rule->kind == RULE_INPLACE)
        return EXIT_OK;
    find_rivals(explanation, &whole.journal);
    Findings after = findings_collect(session->arena, model, explanation->rule, pipeline->for_file,
                                      pipeline->selection.unprotected);
    if (is_nearer(&after, &explanation->findings))
        explanation->afterwards = after;
    return EXIT_OK;
}

// ---- Text

static void add_finding(Text *text, const Rule *rule, const Finding *finding) {
    text_format(text, "  node '%s' (%s)", finding->node, finding->op);
    if (finding->label)
        text_format(text, ", for %s", finding->label);
    if (finding->stopped_node && !string_equal(finding->stopped_node, finding->node))
        text_format(text, ", at '%s'", finding->stopped_node);
    text_format(text, "%s%s\n", finding->reason ? ": " : "",
                finding->reason ? finding->reason : "");
    if (finding->span.length)
        text_format(text, "    %s:%d: %s\n", rule->file, rule_line(rule, finding->span),
                    rule_excerpt(text->arena, rule, finding->span));
    for (int i = 0; i < finding->values.count; i++)
        text_format(text, "      %s\n", finding->values.items[i]);
}

static void add_section(Text *text, const Rule *rule, const char *title, const FindingVec *findings,
                        int limit) {
    if (findings->count)
        text_format(text, "\n%s (%d):\n", title, findings->count);
    for (int i = 0; i < findings->count && i < limit; i++)
        add_finding(text, rule, &findings->items[i]);
    if (findings->count > limit)
        text_format(text, "  and %d more, which --format json lists\n", findings->count - limit);
}

static void add_absent_root(Text *text, const Rule *rule, bool differentiated) {
    const Pattern *root = &rule->cases[0].roots[0];
    text_format(text, "\nNo node has the op at the root of its pattern: %s\n",
                rule_excerpt(text->arena, rule, root->span));
    if (!(root->op->flags & OP_GRADIENT))
        return;
    text_add(text, differentiated
                       ? "That gradient is not needed, or the library's op for it is preferred.\n"
                       : "That is a gradient op, which --grad LOSS brings into the model.\n");
}

static void add_whole_rewrite(Text *text, const Explanation *explanation) {
    const Rule *rule = explanation->rule;
    text_format(text, "\nIn a whole rewrite, among the other rules, it fires %" PRId64 " time%s.\n",
                explanation->firings, explanation->firings == 1 ? "" : "s");
    for (int i = 0; i < explanation->rivals.count && i < SHOWN_OTHERS; i++)
        text_format(text, "  %s gets to node '%s' first\n", explanation->rivals.items[i].rule,
                    explanation->rivals.items[i].node);
    add_section(text, rule, "Matches that are refused in the rewritten model",
                &explanation->afterwards.refused, SHOWN_OTHERS);
    add_section(text, rule, "Nearer misses in the rewritten model", &explanation->afterwards.misses,
                SHOWN_OTHERS);
}

static void add_text(Text *text, const Explanation *explanation) {
    const Rule *rule = explanation->rule;
    const Findings *findings = &explanation->findings;
    text_format(text, "%s (%s:%d) applies at %d node%s of the model as it is.\n", rule->name,
                rule->file, rule->line, findings->matches.count,
                findings->matches.count == 1 ? "" : "s");
    add_section(text, rule, "Matches", &findings->matches, SHOWN_MATCHES);
    add_section(text, rule, "Matches that are refused", &findings->refused, SHOWN_OTHERS);
    add_section(text, rule, "Nearest misses", &findings->misses, SHOWN_OTHERS);
    if (!findings->matches.count && !findings->refused.count && !findings->misses.count)
        add_absent_root(text, rule, explanation->differentiated);
    if (explanation->firings >= 0)
        add_whole_rewrite(text, explanation);
    if (!explanation->selected && rule->kind != RULE_INPLACE)
        text_format(text, "It is %s, so that takes --enable %s.\n",
                    rule->lower ? "a `lower` rule"
                    : rule->off ? "`off`"
                                : "not selected",
                    rule->name);
}

// ---- JSON

static void add_finding_json(Text *text, const Rule *rule, const Finding *finding) {
    const char *const strings[][2] = {
        {"node", finding->node},
        {"op", finding->op},
        {"case", finding->label},
        {"at", finding->stopped_node},
        {"reason", finding->reason},
        {"text", finding->span.length ? rule_excerpt(text->arena, rule, finding->span) : NULL},
    };
    text_add(text, "{");
    for (int i = 0; i < COUNT_OF(strings); i++) {
        if (!strings[i][1])
            continue;
        text_format(text, "\"%s\": ", strings[i][0]);
        text_add_json(text, strings[i][1]);
        text_add(text, ", ");
    }
    text_add(text, "\"values\": [");
    for (int i = 0; i < finding->values.count; i++) {
        text_add(text, i ? ", " : "");
        text_add_json(text, finding->values.items[i]);
    }
    text_add(text, "]}");
}

static void add_section_json(Text *text, const Rule *rule, const char *key,
                             const FindingVec *findings) {
    text_format(text, ",\n \"%s\": [", key);
    for (int i = 0; i < findings->count; i++) {
        text_add(text, i ? ",\n  " : "\n  ");
        add_finding_json(text, rule, &findings->items[i]);
    }
    text_add(text, "]");
}

static void add_json(Text *text, const Explanation *explanation) {
    const Rule *rule = explanation->rule;
    text_add(text, "{\"rule\": ");
    text_add_json(text, rule->name);
    text_format(
        text, ", \"selected\": %s, \"firings\": %s", explanation->selected ? "true" : "false",
        explanation->firings < 0 ? "null"
                                 : arena_format(text->arena, "%" PRId64, explanation->firings));
    add_section_json(text, rule, "matches", &explanation->findings.matches);
    add_section_json(text, rule, "refused", &explanation->findings.refused);
    add_section_json(text, rule, "misses", &explanation->findings.misses);
    add_section_json(text, rule, "refused_afterwards", &explanation->afterwards.refused);
    add_section_json(text, rule, "misses_afterwards", &explanation->afterwards.misses);
    text_add(text, ",\n \"rivals\": [");
    for (int i = 0; i < explanation->rivals.count; i++) {
        text_add(text, i ? ", {\"rule\": " : "{\"rule\": ");
        text_add_json(text, explanation->rivals.items[i].rule);
        text_add(text, ", \"node\": ");
        text_add_json(text, explanation->rivals.items[i].node);
        text_add(text, "}");
    }
    text_add(text, "]}\n");
}

Exit mode_explain(Session *session) {
    const char *path = session->options.operands.items[1];
    Pipeline pipeline;
    PROCEED(pipeline_start(session, &pipeline));
    Explanation explanation = {.arena = session->arena, .differentiated = session->options.loss};
    PROCEED(find_rule(session, session->options.operands.items[0], &explanation.rule));
    pipeline.for_file = !explanation.rule->lower && explanation.rule->kind != RULE_INPLACE;
    pipeline.journal.detailed = true;
    Model *model;
    Exit status = pipeline_load(&pipeline, path, pipeline_load_options(session, false), &model);
    if (status == EXIT_OK) {
        explanation.findings = findings_collect(session->arena, model, explanation.rule,
                                                pipeline.for_file, pipeline.selection.unprotected);
        status = count_firings(&pipeline, path, model, &explanation);
        Text text = session_text(session);
        (session->options.format == FORMAT_JSON ? add_json : add_text)(&text, &explanation);
        session_print(session, stdout, &text);
    }
    onnx_close(model);
    return status;
}
