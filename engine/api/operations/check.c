// Files are compiled together, so that one may use another's ops. If that fails while each compiles
// by itself, as when two use one name, each is checked by itself.
#include "api/operations/check.h"

#include <unistd.h>

#include "api/rules/assembly.h"
#include "api/rules/database.h"
#include "api/rules/gate.h"
#include "api/rules/selection.h"
#include "base/output.h"
#include "search/accept_items.h"
#include "search/subject.h"

// Rules that share a library.
typedef struct Group {
    const Library *library;
    SourceList sources;
    RuleVec rules, accepts;
} Group;

typedef VEC(Group) GroupVec;

typedef struct Compilation {
    Task *task;
    SourceVec files;
    Words superseded;
} Compilation;

// A test holds the shipped ones against the runtime itself.
static RuleVec own_accepts(const Task *task, const RuleVec *items) {
    RuleVec own = {0};
    for (int i = 0; i < items->count; i++)
        if (items->items[i]->kind == RULE_ACCEPT && !assembly_is_shipped(task, items->items[i]))
            PUSH(task->arena, own, items->items[i]);
    return own;
}

static void add_group(Compilation *compilation, const SourceVec *files, Diagnostics *diagnostics,
                      GroupVec *groups) {
    Task *task = compilation->task;
    Assembly assembly;
    if (!assembly_build(task, library_shipped(task->arena), &compilation->superseded, files,
                        diagnostics, &assembly))
        return;
    Group group = {assembly.library, assembly.sources,
                   .accepts = own_accepts(task, &assembly.compiled)};
    for (int i = 0; i < assembly.compiled.count; i++)
        if (assembly.compiled.items[i]->kind != RULE_OP &&
            assembly.compiled.items[i]->kind != RULE_ACCEPT)
            PUSH(task->arena, group.rules, assembly.compiled.items[i]);
    PUSH(task->arena, *groups, group);
}

static GroupVec compile(Compilation *compilation, bool together, Diagnostics *diagnostics) {
    GroupVec groups = {0};
    if (together)
        add_group(compilation, &compilation->files, diagnostics, &groups);
    for (int i = 0; !together && i < compilation->files.count; i++)
        add_group(compilation, &(SourceVec){&compilation->files.items[i], 1, 1}, diagnostics,
                  &groups);
    return groups;
}

static bool is_rule_name(const Task *task, const char *word) {
    bool known = library_find(task->library, word);
    for (int i = 0; i < task->stored.count; i++)
        known |= string_equal(word, task->stored.items[i].name);
    return known && access(word, F_OK) != 0;
}

static RewriteStatus compile_paths(Task *task, GroupVec *groups) {
    const Words *paths = &task->options.rule_paths;
    for (int i = 0; i < paths->count; i++) {
        if (!is_rule_name(task, paths->items[i]))
            continue;
        report_error(&task->diagnostics, paths->items[i],
                     "there is no such file; the rule of that name takes --check --only %s",
                     paths->items[i]);
        return REWRITE_BAD_RULES;
    }
    Compilation compilation = {.task = task};
    PROCEED(assembly_find_files(task, &compilation.files, &compilation.superseded));
    Diagnostics joint = {0}, apart = {0};
    *groups = compile(&compilation, true, &joint);
    if (!joint.errors && !joint.warnings)
        return REWRITE_OK;
    if (joint.errors)
        compile(&compilation, false, &apart);
    // Of two ways that fail, the one with fewer errors has fewer that are only consequences.
    *groups = compile(&compilation, joint.errors <= apart.errors, &task->diagnostics);
    return task->diagnostics.errors ? REWRITE_BAD_RULES : REWRITE_OK;
}

static RewriteStatus load_database(Task *task, GroupVec *groups) {
    if (task->options.database && task->database && !task->store)
        report_warning(&task->diagnostics, task->database,
                       "there is no such database, so only the shipped rules are checked");
    Assembly assembly;
    PROCEED(assembly_load(task, &assembly));
    PUSH(task->arena, *groups,
         (Group){assembly.library, .rules = selection_candidates(task->arena, assembly.library),
                 .accepts = own_accepts(task, &assembly.library->accepts)});
    return REWRITE_OK;
}

// Narrows each group to what the options select, and then to this shard.
static RewriteStatus select_rules(Task *task, GroupVec *groups) {
    RuleVec all = {0};
    for (int i = 0; i < groups->count; i++)
        for (int k = 0; k < groups->items[i].rules.count; k++)
            PUSH(task->arena, all, groups->items[i].rules.items[k]);
    PROCEED(selection_check_names(task, &all));
    Shard shard = task->options.shard;
    int selected = 0, accepts = 0;
    for (int i = 0; i < groups->count; i++) {
        RuleVec *rules = &groups->items[i].rules;
        RuleVec chosen = selection_filter(task->arena, &task->options, rules);
        *rules = (RuleVec){0};
        if (task->options.only.count || shard.index)
            groups->items[i].accepts.count = 0;
        accepts += groups->items[i].accepts.count;
        for (int k = 0; k < chosen.count; k++, selected++)
            if (selected % shard.count == shard.index)
                PUSH(task->arena, *rules, chosen.items[k]);
    }
    if (!selected && !accepts)
        report_warning(&task->diagnostics, PROGRAM_NAME, "there is no rule to check");
    return REWRITE_OK;
}

// A rule that has been repaired must not keep the counterexample of an earlier check.
static Status remove_old_counterexamples(Task *task, const CheckReport *report, Error *error) {
    const char *parent = task->options.check.counterexamples;
    Table refuted = {.arena = task->arena}; // Files that are checked apart may share a name.
    for (int i = 0; i < report->count; i++)
        if (report->results[i].verdict == VERDICT_REFUTED)
            *map_slot(&refuted, report->results[i].rule->name) = &report->results[i];
    for (int i = 0; parent && i < report->count; i++) {
        const char *name = report->results[i].rule->name;
        const char *folder = arena_format(task->arena, "%s/%s", parent, name);
        if (map_get(&refuted, name) || !folder_exists(folder))
            continue;
        OutputSet set;
        TRY(output_set_start(task->files, folder, COUNTEREXAMPLE_FILES, &set, error));
        TRY(output_set_finish(&set, STATUS_OK, error));
        rmdir(folder); // It stays if it holds anything else.
    }
    return STATUS_OK;
}

RewriteStatus check_task(Task *task, CheckReport *report) {
    *report = (CheckReport){0};
    bool given = task->options.rule_paths.count || task->options.rule_texts.count;
    PROCEED(database_open(task, given ? DATABASE_INCIDENTAL : DATABASE_NEEDED));
    GroupVec groups = {0};
    PROCEED(given ? compile_paths(task, &groups) : load_database(task, &groups));
    PROCEED(select_rules(task, &groups));

    RewriteStatus status = REWRITE_OK;
    for (int i = 0; i < groups.count; i++) {
        const Group *group = &groups.items[i];
        check_rule_set(group->library, group->rules.items, group->rules.count, &task->diagnostics);
        for (int k = 0; k < group->accepts.count; k++)
            check_accept_item(group->library, group->accepts.items[k], &task->diagnostics);
        int first = report->count;
        if (gate_check(task, group->library, &group->sources, &group->rules, report) != REWRITE_OK)
            status = REWRITE_CANNOT_CHECK;
        for (int k = first; k < report->count; k++)
            check_run_tests(task->arena, group->library, &report->results[k]);
        if (status != REWRITE_OK && !report->count) // The checker could not start.
            break;
    }
    PROCEED(status);
    database_record_verdicts(task, report, false);
    Error error;
    if (remove_old_counterexamples(task, report, &error) != STATUS_OK)
        return task_fail(task, REWRITE_CANNOT_WRITE, PROGRAM_NAME, &error);
    return check_count_failures(report, task->options.required) ? REWRITE_RULE_FAILS : REWRITE_OK;
}
