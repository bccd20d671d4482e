// Only a verdict that passes is taken from the database. A failing rule is checked again, which
// gives the counterexample to show; a refutation stands even if that search is too short to.
#include "command/rules/gate.h"

#include "command/rules/assembly.h"
#include "command/rules/database.h"

static void show_progress(void *session, const CheckResult *result, int done, int total) {
    session_progress(session, "checking: %d of %d, %s", done, total, result->rule->name);
}

Exit gate_check(Session *session, const Library *library, const RuleVec *rules,
                CheckReport *report) {
    CheckOptions options = session->options.check;
    options.progress = show_progress;
    options.context = session;
    CheckReport part = {0};
    Error error;
    Status status =
        check_rules(session->arena, library, rules->items, rules->count, &options, &part, &error);
    session_end_progress(session);

    CheckResult *results = NEW_ARRAY(session->arena, CheckResult, report->count + part.count);
    for (int i = 0; i < report->count + part.count; i++)
        results[i] = i < report->count ? report->results[i] : part.results[i - report->count];
    *report = (CheckReport){results, report->count + part.count, report->seconds + part.seconds};
    return status == STATUS_OK ? EXIT_OK : session_refuse(session, PROGRAM_NAME, &error);
}

static void uphold_refutations(Session *session, const RuleVec *rules, CheckReport *report) {
    const StoredVerdict *stored = database_read_verdicts(session, rules);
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

static RuleVec find_unchecked(Session *session, const RuleVec *rules) {
    RuleVec users = {0}, unchecked = {0};
    for (int i = 0; i < rules->count; i++)
        if (!assembly_is_shipped(session, rules->items[i]))
            PUSH(session->arena, users, rules->items[i]);
    const StoredVerdict *stored = database_read_verdicts(session, &users);
    for (int i = 0; i < users.count; i++) {
        Verdict verdict;
        if (!stored[i].verdict || !verdict_named(stored[i].verdict, &verdict) ||
            !verdict_passes(verdict, session->options.required))
            PUSH(session->arena, unchecked, users.items[i]);
    }
    return unchecked;
}

Exit gate_admit(Session *session, const RuleVec *rules) {
    const Options *options = &session->options;
    RuleVec unchecked = options->unchecked ? (RuleVec){0} : find_unchecked(session, rules);
    if (!unchecked.count)
        return EXIT_OK;
    CheckReport report = {0};
    PROCEED(gate_check(session, session->library, &unchecked, &report));
    uphold_refutations(session, &unchecked, &report);
    int failures = check_count_failures(&report, options->required);
    database_record_verdicts(session, &report, failures == 0);
    if (!failures)
        return EXIT_OK;

    Text text = session_text(session);
    for (int i = 0; i < report.count; i++)
        if (!verdict_passes(report.results[i].verdict, options->required))
            check_add_result(&text, &report.results[i], options->required,
                             session->diagnostics.colour);
    session_print(session, stderr, &text);
    report_error(&session->diagnostics, PROGRAM_NAME,
                 "%d %s not pass the check, so nothing was rewritten; --disable leaves a rule out, "
                 "and --unchecked applies it anyway",
                 failures, failures == 1 ? "rule does" : "rules do");
    return EXIT_FINDING;
}
