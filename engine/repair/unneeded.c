// Finds the `where` clauses that a rule's proof does not need, by checking it without each in turn.
// A clause that is not needed stays out, so all that are reported can become `when` together.
#include "repair/repair.h"

#include "grammar/rules_parser.h"
#include "language/compiler/syntax.h"

enum { MAX_CLAUSES = 8 };

Verdict advisor_check(const Advisor *advisor, const Rule *rule, CheckReview *review,
                      void *context) {
    CheckOptions options = {
        .jobs = 1, .effort = advisor->effort, .terse = true, .review = review, .context = context};
    Arena arena = {0};
    CheckReport report;
    Status status = check_rules(&arena, advisor->library, &rule, 1, &options, &report, &(Error){0});
    Verdict verdict = status == STATUS_OK ? report.results[0].verdict : VERDICT_VACUOUS;
    arena_free(&arena);
    return verdict;
}

static const Rule *without_clause(Arena *arena, const Rule *rule, Span span) {
    RuleCase *cases = COPY_ARRAY(arena, RuleCase, rule->cases, rule->case_count);
    for (int i = 0; i < rule->case_count; i++) {
        const Expr *body = rule_body(&rule->cases[i]);
        Expr *kept = NEW_ARRAY(arena, Expr, body->arg_count);
        int count = 0;
        for (int k = 0; k < body->arg_count; k++)
            if (body->args[k].kind != EXPR_WHERE || body->args[k].span.offset != span.offset)
                kept[count++] = body->args[k];
        Expr shorter = expr_with_args(arena, *body, count, kept);
        cases[i].decoded_body = COPY_ARRAY(arena, Expr, &shorter, 1);
    }
    Rule *copy = COPY_ARRAY(arena, Rule, rule, 1);
    copy->cases = cases;
    return copy;
}

void advise_on_clauses(const Advisor *advisor, Arena *arena, CheckResult *result) {
    const Rule *rule = result->rule;
    if (result->verdict > VERDICT_BOUNDED || rule->kind != RULE_REWRITE)
        return;
    Source source = {rule->file, rule->source, strlen(rule->source)};
    const Expr *body = rule_body(rule->cases);
    for (int i = 0, tried = 0; i < body->arg_count && tried < MAX_CLAUSES; i++) {
        Span span = body->args[i].span;
        // The clauses of a named pattern have the span of its call.
        if (body->args[i].kind != EXPR_WHERE ||
            syntax_next_token(&source, span.offset).kind != TOKEN_WHERE)
            continue;
        tried++;
        const Rule *shorter = without_clause(arena, rule, span);
        if (advisor_check(advisor, shorter, NULL, NULL) > result->verdict)
            continue;
        rule = shorter;
        PUSH(arena, result->unneeded, span);
    }
}
