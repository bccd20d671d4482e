// rewrite --explain RULE MODEL: where a rule matches the model as it is, why it does not elsewhere,
// and how often it fires among the other rules.
#include "command/modes/modes.h"

#include <inttypes.h>

#include "api/operations/explain.h"

enum { SHOWN_MATCHES = 20, SHOWN_OTHERS = 5 };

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
    if (finding->cause)
        text_format(text, "      %s\n", finding->cause);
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
    for (int i = 0; i < explanation->rivals.count && i < SHOWN_OTHERS; i++) {
        const Rival *rival = &explanation->rivals.items[i];
        text_format(text, "  %s gets to node '%s' first", rival->rule, rival->node);
        if (!string_equal(rival->node, rival->match))
            text_format(text, ", which the match at '%s' needs", rival->match);
        text_add(text, "\n");
    }
    if (explanation->rivals.count > SHOWN_OTHERS)
        text_format(text, "  and %d more\n", explanation->rivals.count - SHOWN_OTHERS);
    add_section(text, rule, "Matches that the driver's limits leave in the rewritten model",
                &explanation->afterwards.matches, SHOWN_OTHERS);
    add_section(text, rule, "Matches that are refused in the rewritten model",
                &explanation->afterwards.refused, SHOWN_OTHERS);
    add_section(text, rule, "Nearest misses in the rewritten model",
                &explanation->afterwards.misses, SHOWN_OTHERS);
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
    if (!explanation->selected && rule->legalize && !rule->off)
        text_add(text, "It is a `legalize` rule, so it fires only where --runtime needs it.\n");
    else if (!explanation->selected && rule->kind != RULE_INPLACE)
        text_format(text, "It is %s, so that takes --enable %s.\n",
                    rule->lower ? "a `lower` rule"
                    : rule->off ? "`off`"
                                : "not selected",
                    rule->name);
}

RewriteStatus mode_explain(Session *session) {
    Task *task = &session->task;
    Explanation explanation;
    RewriteStatus status = explain_rule(task, task->options.operands.items[0],
                                        session_operand(session, 1), &explanation);
    if (explanation.model) {
        Text text = session_text(session);
        (task->options.format == FORMAT_JSON ? explain_add_json : add_text)(&text, &explanation);
        session_print(session, stdout, &text);
    }
    onnx_close(explanation.model);
    return status;
}
