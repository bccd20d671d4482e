// rewrite --list: the rules, with their flags, verdicts and documentation, and the runtimes.
#include "command/modes/modes.h"

#include "api/rules/assembly.h"
#include "api/rules/database.h"
#include "api/rules/selection.h"
#include "base/checked.h"
#include "base/json.h"

static const char *flags_of(Arena *arena, const Rule *rule) {
    const char *words[] = {
        rule->kind == RULE_INPLACE ? "inplace" : NULL,
        rule->real ? "real" : "exact",
        rule->mandatory ? "mandatory" : NULL,
        rule->legalize ? "legalize"
        : rule->lower  ? "lower"
                       : NULL,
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

static void add_runtimes(Text *text, const RuntimeListingVec *runtimes) {
    enum { WIDTH = 100 };
    for (const RuntimeListing *one = runtimes->items; one < runtimes->items + runtimes->count;
         one++) {
        text_format(text, "%s--runtime %s\n", text->length ? "\n" : "", one->name);
        for (int i = 0; i < one->files.count; i++)
            text_format(text, "  %s\n", one->files.items[i]);
        for (int i = 0; i < one->ops.count;) {
            size_t start = text->length;
            text_add(text, "   ");
            do
                text_format(text, " %s", one->ops.items[i++]);
            while (i < one->ops.count && text->length - start + strlen(one->ops.items[i]) < WIDTH);
            text_add(text, "\n");
        }
    }
}

static void add_text(Text *text, const StoredVerdict *rules, int count,
                     const RuntimeListingVec *runtimes) {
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
    add_runtimes(text, runtimes);
}

static void add_json(Text *text, const StoredVerdict *rules, int count,
                     const RuntimeListingVec *runtimes) {
    Json *json = json_report(text);
    json_array(json, "rules");
    for (int i = 0; i < count; i++) {
        const Rule *rule = rules[i].rule;
        json_row(json);
        json_string(json, "name", rule->name);
        json_string(json, "kind", rule->kind == RULE_INPLACE ? "inplace" : "rule");
        json_string(json, "origin", rule->shipped ? "shipped" : "user");
        json_string(json, "file", rule->file);
        json_string(json, "doc", rule->doc);
        json_string(json, "hash", rule->hash);
        json_string(json, "arithmetic", rule->real ? "real" : "exact");
        json_string(json, "verdict", rules[i].verdict);
        json_int(json, "line", rule->line);
        json_int(json, "priority", rule->priority);
        json_bool(json, "mandatory", rule->mandatory);
        json_bool(json, "lower", rule->lower);
        json_bool(json, "legalize", rule->legalize);
        json_bool(json, "enabled", !rule->off);
        json_strings(json, "tags", rule->tags, rule->tag_count);
        json_end_object(json);
    }
    json_end_array(json);
    json_array(json, "runtimes");
    for (const RuntimeListing *one = runtimes->items; one < runtimes->items + runtimes->count;
         one++) {
        json_row(json);
        json_string(json, "name", one->name);
        json_strings(json, "files", one->files.items, one->files.count);
        json_strings(json, "ops", one->ops.items, one->ops.count);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_report(json);
}

RewriteStatus mode_list(Session *session) {
    Task *task = &session->task;
    PROCEED(database_open(task, DATABASE_OPTIONAL));
    Assembly assembly;
    PROCEED(assembly_load(task, &assembly));
    RuleVec candidates = selection_candidates(task->arena, task->library);
    PROCEED(selection_check_names(task, &candidates));
    RuleVec rules = selection_filter(task->arena, &task->options, &candidates);
    RuntimeListingVec runtimes = selection_list_runtimes(task);
    Text text = session_text(session);
    (task->options.format == FORMAT_JSON ? add_json : add_text)(
        &text, database_read_verdicts(task, &rules), rules.count, &runtimes);
    session_print(session, stdout, &text);
    return REWRITE_OK;
}
