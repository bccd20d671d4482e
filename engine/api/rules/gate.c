// Only a verdict that passes is taken from the database. A failing rule is checked again, which
// gives the counterexample to show; a refutation stands even if that search is too short to.
#include "api/rules/gate.h"

#include "api/rules/assembly.h"
#include "api/rules/database.h"
#include "repair/repair.h"
#include "search/firing/firing.h"

typedef struct Watch {
    FiringChecker *checker;
    Table admitted, proved, warned; // Sets of rules.
} Watch;

static void watch_over(Task *task, const Rule *rule, Verdict verdict) {
    if (!task->watch) {
        Table empty = {.arena = task->arena};
        Watch watch = {firing_checker_new(task->arena), empty, empty, empty};
        task->watch = COPY_ARRAY(task->arena, Watch, &watch, 1);
    }
    pointer_set_add(&task->watch->admitted, rule);
    if (verdict == VERDICT_PROVED)
        pointer_set_add(&task->watch->proved, rule);
}

typedef struct Checking {
    Task *task;
    Advisor advisor;
} Checking;

// Only --check reports on a rule that passes. The library's own clauses are no concern of a user's.
static void review(void *context, Arena *arena, const Subject *refuted, CheckResult *result) {
    const Checking *checking = context;
    if (refuted)
        advise_repair(&checking->advisor, arena, refuted, result);
    else if (checking->task->options.mode == MODE_CHECK &&
             !assembly_is_shipped(checking->task, result->rule))
        advise_on_clauses(&checking->advisor, arena, result);
}

static void show_progress(void *checking, const CheckResult *result, int done, int total) {
    task_progress(((Checking *)checking)->task, "checking: %d of %d, %s", done, total,
                  result->rule->name);
}

RewriteStatus gate_check(Task *task, const Library *library, const SourceList *sources,
                         const RuleVec *rules, CheckReport *report) {
    CheckOptions options = task->options.check;
    options.progress = show_progress;
    options.review = task->options.no_advice ? NULL : review;
    options.context = &(Checking){
        task, {library, sources->items, sources->count, options.effort, task->options.required}};
    CheckReport part = {0};
    Error error;
    Status status =
        check_rules(task->arena, library, rules->items, rules->count, &options, &part, &error);

    CheckResult *results = NEW_ARRAY(task->arena, CheckResult, report->count + part.count);
    for (int i = 0; i < report->count + part.count; i++)
        results[i] = i < report->count ? report->results[i] : part.results[i - report->count];
    *report = (CheckReport){results, report->count + part.count, report->seconds + part.seconds};
    return status == STATUS_OK ? REWRITE_OK
                               : task_fail(task, REWRITE_CANNOT_CHECK, PROGRAM_NAME, &error);
}

static void uphold_refutations(Task *task, const RuleVec *rules, CheckReport *report) {
    const StoredVerdict *stored = database_read_verdicts(task, rules);
    for (int i = 0; i < report->count; i++) {
        CheckResult *result = &report->results[i];
        if (result->verdict == VERDICT_REFUTED || !stored[i].verdict ||
            !string_equal(stored[i].verdict, verdict_name(VERDICT_REFUTED)))
            continue;
        result->verdict = VERDICT_REFUTED;
        result->detail = stored[i].detail;
        result->explanation = "    an earlier --check found this, with a greater --effort\n";
    }
}

static RuleVec find_unchecked(Task *task, const RuleVec *rules) {
    RuleVec users = {0}, unchecked = {0};
    for (int i = 0; i < rules->count; i++)
        if (!assembly_is_shipped(task, rules->items[i]))
            PUSH(task->arena, users, rules->items[i]);
    const StoredVerdict *stored = database_read_verdicts(task, &users);
    for (int i = 0; i < users.count; i++) {
        Verdict verdict;
        if (!stored[i].verdict || !verdict_named(stored[i].verdict, &verdict) ||
            !verdict_passes(verdict, task->options.required))
            PUSH(task->arena, unchecked, users.items[i]);
        else
            watch_over(task, users.items[i], verdict);
    }
    return unchecked;
}

RewriteStatus gate_admit(Task *task, const RuleVec *rules) {
    const Options *options = &task->options;
    RuleVec unchecked = options->unchecked ? (RuleVec){0} : find_unchecked(task, rules);
    if (!unchecked.count)
        return REWRITE_OK;
    CheckReport report = {0};
    PROCEED(gate_check(task, task->library, &task->sources, &unchecked, &report));
    uphold_refutations(task, &unchecked, &report);
    int failures = check_count_failures(&report, options->required);
    database_record_verdicts(task, &report, failures == 0);
    for (int i = 0; i < report.count && !failures; i++)
        watch_over(task, report.results[i].rule, report.results[i].verdict);
    if (!failures)
        return REWRITE_OK;

    for (int i = 0; i < report.count; i++)
        if (!verdict_passes(report.results[i].verdict, options->required))
            task->observer.rule_fails(task->observer.context, &report.results[i]);
    report_error(&task->diagnostics, PROGRAM_NAME,
                 "%d %s not pass the check, so nothing was rewritten; --disable leaves a rule out, "
                 "and --unchecked applies it anyway",
                 failures, failures == 1 ? "rule does" : "rules do");
    return REWRITE_RULE_FAILS;
}

bool gate_approves(Task *task, const Builder *builder, const Match *match, ValueList replacement) {
    Watch *watch = task->watch;
    const Rule *rule = match->rule;
    if (!pointer_set_has(&watch->admitted, rule))
        return true;
    FiringResult found = firing_check(watch->checker, builder, match, replacement,
                                      pointer_set_has(&watch->proved, rule));
    const char *node = node_label(match->nodes[0]);
    if (found.verdict == FIRING_UNCHECKED && pointer_set_add(&watch->warned, rule))
        report_warning(&task->diagnostics,
                       arena_format(task->arena, "%s:%d:%d", rule->file, rule->line, rule->column),
                       "rule %s is not proved, and could not be checked at node '%s': %s",
                       rule->name, node, found.detail);
    if (found.verdict != FIRING_FAILS)
        return true;
    CheckResult result = {.rule = rule,
                          .verdict = VERDICT_REFUTED,
                          .detail =
                              arena_format(task->arena, "at node '%s', %s", node, found.detail),
                          .explanation = found.explanation};
    task->observer.rule_fails(task->observer.context,
                              COPY_ARRAY(task->arena, CheckResult, &result, 1));
    report_error(
        &task->diagnostics, PROGRAM_NAME,
        "rule %s is wrong for this model, so nothing was rewritten; --disable leaves a rule "
        "out, and --unchecked applies it anyway",
        rule->name);
    return false;
}
