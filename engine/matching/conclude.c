// From a matched pattern to a Match: runs the clauses and builds the replacement.
#include "matching/attempt.h"

#include <assert.h>

static ValueList collect_outs(Attempt *attempt) {
    const RuleCase *rule_case = attempt->entry.rule_case;
    ValueVec outs = {0};
    for (int r = 0; r < rule_case->root_count; r++) {
        const Pattern *root = &rule_case->roots[r];
        const Node *node = attempt->roots[r];
        for (int i = 0; i < node->output_count; i++)
            if (root->kind == PATTERN_OUTPUTS || i == root->output)
                PUSH(attempt->builder->arena, outs, node->outputs[i]);
    }
    return (ValueList){outs.items, outs.count};
}

static bool report_clause(Attempt *attempt, const Interpreter *in) {
    if (!attempt->visitor->missed)
        return false;
    const RuleCase *rule_case = attempt->entry.rule_case;
    const Expr *clause = in->stopped_at;
    Miss miss = {.rule = attempt->entry.rule,
                 .rule_case = rule_case,
                 .node = attempt->roots[attempt->entry.root],
                 .span = clause->span,
                 .clause = clause,
                 .slots = attempt->slots,
                 .progress = attempt->progress + 1 + (int)(clause - rule_body(rule_case)->args),
                 .reason = in->was_false ? "the clause is false"
                                         : arena_format(attempt->builder->arena, "%s",
                                                        attempt->builder->error->message)};
    attempt->visited = true;
    attempt->visitor->missed(attempt->visitor->context, &miss);
    return false;
}

static const char *take_result(const Attempt *attempt, Datum result, Match *match) {
    Arena *arena = attempt->builder->arena;
    if (!datum_tensors(arena, result, &match->replacement))
        return arena_format(arena, "the result is %s that is not made of tensors",
                            datum_kind_name(result));
    if (match->rule->kind == RULE_REWRITE && match->replacement.count > match->outs.count)
        drop_absent_outputs(attempt, match);
    if (match->rule->kind == RULE_REWRITE && match->replacement.count != match->outs.count)
        return arena_format(arena, "the replacement has %d tensor%s, but the pattern has %d",
                            match->replacement.count, match->replacement.count == 1 ? "" : "s",
                            match->outs.count);
    return NULL;
}

bool attempt_conclude(Attempt *attempt) {
    Builder *builder = attempt->builder;
    Arena *arena = builder->arena;
    const RuleCase *rule_case = attempt->entry.rule_case;
    for (int i = 0; i < attempt->pairings.count; i++)
        if (!params_have_defaults(attempt, attempt->pairings.items[i].pattern,
                                  attempt->pairings.items[i].node))
            return false;
    Match match = {.rule = attempt->entry.rule,
                   .rule_case = rule_case,
                   .slots = attempt->slots,
                   .outs = collect_outs(attempt)};
    assert(match.outs.count > 0);
    if (rule_case->out_slot != NO_SLOT)
        attempt->slots[rule_case->out_slot] =
            rule_case->list_result ? datum_of_values(arena, match.outs.count, match.outs.items)
                                   : datum_tensor(match.outs.items[0]);
    if (match.rule->kind == RULE_ACCEPT) {
        attempt->visited = true;
        return attempt->visitor->matched(attempt->visitor->context, &match);
    }
    Interpreter in = {.builder = builder,
                      .slots = attempt->slots,
                      .ignores_when = attempt->visitor->ignores_when};
    Datum result;
    Outcome outcome = interpret(&in, rule_body(rule_case), &result);
    if (outcome == OUTCOME_REJECTED || outcome == OUTCOME_UNDECIDED)
        return report_clause(attempt, &in);
    match.fault = outcome == OUTCOME_FAULT ? arena_format(arena, "%s", builder->error->message)
                                           : take_result(attempt, result, &match);
    if (match.fault)
        match.replacement = (ValueList){0};
    Node **nodes = arena_take(arena, (size_t)attempt->pairings.count, sizeof(Node *));
    const Pattern **calls = arena_take(arena, (size_t)attempt->pairings.count, sizeof(Pattern *));
    for (int i = 0; i < attempt->pairings.count; i++) {
        nodes[i] = attempt->pairings.items[i].node;
        calls[i] = attempt->pairings.items[i].pattern;
    }
    match.nodes = nodes;
    match.calls = calls;
    match.node_count = attempt->pairings.count;
    attempt->visited = true;
    return attempt->visitor->matched(attempt->visitor->context, &match);
}
