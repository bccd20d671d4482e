// rewrite --check [PATH...]: verifies the rules of files, or those of the database.
//
// Files are compiled together, so that one may use another's ops. If that fails while each compiles
// by itself, as when two use one name, each is checked by itself.
#include "command/modes/modes.h"

#include <unistd.h>

#include "command/rules/assembly.h"
#include "command/rules/database.h"
#include "command/rules/gate.h"
#include "command/rules/selection.h"

// Rules that share a library.
typedef struct Group {
    const Library *library;
    RuleVec rules;
} Group;

typedef VEC(Group) GroupVec;

typedef struct Compilation {
    Session *session;
    Words files, superseded;
} Compilation;

static void add_group(Compilation *compilation, const Words *files, Diagnostics *diagnostics,
                      GroupVec *groups) {
    Session *session = compilation->session;
    Assembly assembly;
    if (!assembly_build(session, library_shipped(session->arena), &compilation->superseded, files,
                        diagnostics, &assembly))
        return;
    Group group = {.library = assembly.library};
    for (int i = 0; i < assembly.compiled.count; i++)
        if (assembly.compiled.items[i]->kind != RULE_OP)
            PUSH(session->arena, group.rules, assembly.compiled.items[i]);
    PUSH(session->arena, *groups, group);
}

static GroupVec compile(Compilation *compilation, bool together, Diagnostics *diagnostics) {
    GroupVec groups = {0};
    if (together)
        add_group(compilation, &compilation->files, diagnostics, &groups);
    for (int i = 0; !together && i < compilation->files.count; i++)
        add_group(compilation, &(Words){&compilation->files.items[i], 1, 1}, diagnostics, &groups);
    return groups;
}

static bool is_rule_name(const Session *session, const char *word) {
    bool known = library_find(session->library, word);
    for (int i = 0; i < session->stored.count; i++)
        known |= string_equal(word, session->stored.items[i].name);
    return known && access(word, F_OK) != 0;
}

static Exit compile_paths(Session *session, const Words *paths, GroupVec *groups) {
    for (int i = 0; i < paths->count; i++) {
        if (!is_rule_name(session, paths->items[i]))
            continue;
        report_error(&session->diagnostics, paths->items[i],
                     "there is no such file; the rule of that name takes --check --only %s",
                     paths->items[i]);
        return EXIT_BAD_INPUT;
    }
    Compilation compilation = {.session = session};
    PROCEED(assembly_find_files(session, paths, &compilation.files, &compilation.superseded));
    Diagnostics joint = {0}, apart = {0};
    *groups = compile(&compilation, true, &joint);
    if (!joint.errors && !joint.warnings)
        return EXIT_OK;
    if (joint.errors)
        compile(&compilation, false, &apart);
    // Of two ways that fail, the one with fewer errors has fewer that are only consequences.
    *groups = compile(&compilation, joint.errors <= apart.errors, &session->diagnostics);
    return session->diagnostics.errors ? EXIT_BAD_INPUT : EXIT_OK;
}

static Exit load_database(Session *session, GroupVec *groups) {
    if (session->options.database && session->database && !session->store)
        report_warning(&session->diagnostics, session->database,
                       "there is no such database, so only the shipped rules are checked");
    Assembly assembly;
    PROCEED(assembly_load(session, &(Words){0}, &assembly));
    PUSH(session->arena, *groups,
         (Group){assembly.library, selection_candidates(session->arena, assembly.library)});
    return EXIT_OK;
}

// Narrows each group to what the options select, and then to this shard.
static Exit select_rules(Session *session, GroupVec *groups) {
    RuleVec all = {0};
    for (int i = 0; i < groups->count; i++)
        for (int k = 0; k < groups->items[i].rules.count; k++)
            PUSH(session->arena, all, groups->items[i].rules.items[k]);
    PROCEED(selection_check_names(session, &all));
    Shard shard = session->options.shard;
    int selected = 0;
    for (int i = 0; i < groups->count; i++) {
        RuleVec *rules = &groups->items[i].rules;
        RuleVec chosen = selection_filter(session->arena, &session->options, rules);
        *rules = (RuleVec){0};
        for (int k = 0; k < chosen.count; k++, selected++)
            if (selected % shard.count == shard.index)
                PUSH(session->arena, *rules, chosen.items[k]);
    }
    if (!selected)
        report_warning(&session->diagnostics, PROGRAM_NAME, "there is no rule to check");
    return EXIT_OK;
}

Exit mode_check(Session *session) {
    const Options *options = &session->options;
    Words paths = {0};
    for (int i = 0; i < options->operands.count; i++)
        PUSH(session->arena, paths, options->operands.items[i]);
    for (int i = 0; i < options->rule_paths.count; i++)
        PUSH(session->arena, paths, options->rule_paths.items[i]);
    PROCEED(database_open(session, paths.count ? DATABASE_INCIDENTAL : DATABASE_NEEDED));
    GroupVec groups = {0};
    PROCEED(paths.count ? compile_paths(session, &paths, &groups)
                        : load_database(session, &groups));
    PROCEED(select_rules(session, &groups));

    CheckReport report = {0};
    Exit status = EXIT_OK;
    for (int i = 0; i < groups.count; i++) {
        const Group *group = &groups.items[i];
        check_rule_set(group->library, group->rules.items, group->rules.count,
                       &session->diagnostics);
        if (gate_check(session, group->library, &group->rules, &report) != EXIT_OK)
            status = EXIT_BAD_INPUT;
        if (status != EXIT_OK && !report.count) // The checker could not start.
            return status;
    }
    if (status == EXIT_OK)
        database_record_verdicts(session, &report, false);

    Text text = session_text(session);
    if (options->format == FORMAT_TEXT)
        check_add_text(&text, &report, options->required, session->colour);
    else
        (options->format == FORMAT_JSON ? check_add_json : check_add_junit)(&text, &report,
                                                                            options->required);
    session_print(session, stdout, &text);
    PROCEED(status);
    return check_count_failures(&report, options->required) ? EXIT_FINDING : EXIT_OK;
}
