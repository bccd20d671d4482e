// rewrite --list: the rules, with their flags, verdicts and documentation.
#include "command/modes/modes.h"

#include "base/checked.h"
#include "command/rules/assembly.h"
#include "command/rules/database.h"
#include "command/rules/selection.h"

static const char *flags_of(Arena *arena, const Rule *rule) {
    const char *words[] = {
        rule->kind == RULE_INPLACE ? "inplace" : NULL,
        rule->real ? "real" : "exact",
        rule->mandatory ? "mandatory" : NULL,
        rule->lower ? "lower" : NULL,
        rule->off ? "off" : NULL,
        rule->priority ? arena_format(arena, "priority=%d", rule->priority) : NULL,
    };
    Text text = {.arena = arena};
    for (int i = 0; i < COUNT_OF(words); i++)
        if (words[i])
            text_format(&text, "%s%s", text.length ? ", " : "", words[i]);
    for (int i = 0; i < rule->tag_count; i++)
        text_format(&text, ", #%s", rule->tags[i]);
    return text_string(&text);
}

static void add_indented(Text *text, const char *lines) {
    while (*lines) {
        int length = (int)strcspn(lines, "\n");
        text_format(text, "    %.*s\n", length, lines);
        lines += length + (lines[length] == '\n');
    }
}

static void add_text(Text *text, const StoredVerdict *rules, int count) {
    int width = 0;
    for (int i = 0; i < count; i++)
        width = (int)max_i64(width, (int64_t)strlen(rules[i].rule->name));
    const char *file = "";
    for (int i = 0; i < count; i++) {
        const Rule *rule = rules[i].rule;
        if (!string_equal(file, rule->file))
            text_format(text, "%s%s\n", i ? "\n" : "", file = rule->file);
        const char *verdict = rules[i].verdict;
        if (!verdict)
            verdict = rule->shipped ? "shipped" : "unchecked";
        text_format(text, "  %-*s  %-9s  %s\n", width, rule->name, verdict,
                    flags_of(text->arena, rule));
        add_indented(text, rule->doc);
    }
}

static void add_rule_json(Text *text, const Rule *rule, const char *verdict) {
    const char *const strings[][2] = {
        {"name", rule->name},
        {"kind", rule->kind == RULE_INPLACE ? "inplace" : "rule"},
        {"origin", rule->shipped ? "shipped" : "user"},
        {"file", rule->file},
        {"doc", rule->doc},
        {"hash", rule->hash},
        {"arithmetic", rule->real ? "real" : "exact"},
        {"verdict", verdict},
    };
    for (int i = 0; i < COUNT_OF(strings); i++) {
        text_format(text, "%s\"%s\": ", i ? ", " : "{", strings[i][0]);
        if (strings[i][1])
            text_add_json(text, strings[i][1]);
        else
            text_add(text, "null");
    }
    text_format(
        text, ", \"line\": %d, \"priority\": %d, \"mandatory\": %s, \"lower\": %s, \"enabled\": %s",
        rule->line, rule->priority, rule->mandatory ? "true" : "false",
        rule->lower ? "true" : "false", rule->off ? "false" : "true");
    text_add(text, ", \"tags\": [");
    for (int i = 0; i < rule->tag_count; i++) {
        text_add(text, i ? ", " : "");
        text_add_json(text, rule->tags[i]);
    }
    text_add(text, "]}");
}

static void add_json(Text *text, const StoredVerdict *rules, int count) {
    text_add(text, "{\"rules\": [");
    for (int i = 0; i < count; i++) {
        text_add(text, i ? ",\n  " : "\n  ");
        add_rule_json(text, rules[i].rule, rules[i].verdict);
    }
    text_add(text, "\n]}\n");
}

Exit mode_list(Session *session) {
    PROCEED(database_open(session, DATABASE_OPTIONAL));
    Assembly assembly;
    PROCEED(assembly_load(session, &session->options.rule_paths, &assembly));
    RuleVec candidates = selection_candidates(session->arena, session->library);
    PROCEED(selection_check_names(session, &candidates));
    RuleVec rules = selection_filter(session->arena, &session->options, &candidates);
    Text text = session_text(session);
    (session->options.format == FORMAT_JSON ? add_json : add_text)(
        &text, database_read_verdicts(session, &rules), rules.count);
    session_print(session, stdout, &text);
    return EXIT_OK;
}
