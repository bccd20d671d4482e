// A case of an `accept` item is read as a rule that gives back what it matches, once for each
// opset, and the generator looks for a graph that passes its `where` clauses. Finding none says
// something only if it can find one for the bare pattern.
#include "search/accept_items.h"

#include "onnx/onnx.h"
#include "onnx/opsets/aliases.h"
#include "onnx/opsets/history.h"
#include "search/subject.h"

static Expr in_opset(Arena *arena, Expr expr, int opset, bool *reads_opset) {
    if (expr.kind == EXPR_BUILTIN && expr.builtin == BUILTIN_ASKED)
        return (Expr){.kind = EXPR_BOOL, .integer = 1};
    if (expr.kind == EXPR_BUILTIN && expr.builtin == BUILTIN_OPSET) {
        *reads_opset = true;
        return (Expr){.kind = EXPR_INT, .integer = opset};
    }
    Expr *args = NEW_ARRAY(arena, Expr, expr.arg_count);
    int count = 0;
    for (int i = 0; i < expr.arg_count; i++)
        if (expr.args[i].kind != EXPR_WHEN)
            args[count++] = in_opset(arena, expr.args[i], opset, reads_opset);
    return expr_with_args(arena, expr, count, args);
}

static bool note_instance(void *found, const Instance *instance) {
    (void)instance;
    *(bool *)found = true;
    return false;
}

static bool can_match(Arena *arena, const OpTable *ops, const Rule *item, RuleCase rule_case,
                      const Expr *clauses, int count) {
    enum { PATIENCE = 16 };
    Expr *steps = NEW_ARRAY(arena, Expr, count + 1);
    for (int i = 0; i < count; i++)
        steps[i] = clauses[i];
    steps[count] = (Expr){.kind = EXPR_VARIABLE, .slot = rule_case.out_slot};
    Expr body = {.kind = EXPR_BLOCK, .arg_count = count + 1, .args = steps};
    rule_case.decoded_body = &body;
    Rule rule = *item;
    rule.kind = RULE_REWRITE;
    rule.cases = &rule_case;
    rule.case_count = 1;
    Subject *subject = subject_new(ops, &rule, 0);
    bool found = false;
    if (subject)
        instances_sample(subject, PATIENCE, note_instance, &found);
    subject_free(subject);
    return found;
}

static bool has_subgraph_op(const Pattern *pattern) {
    for (int i = 0; i < pattern_part_count(pattern); i++)
        if (pattern_part(pattern, i) && has_subgraph_op(pattern_part(pattern, i)))
            return true;
    return pattern->op && pattern->op->flags & OP_HIDDEN;
}

static bool seems_empty(Arena *arena, const OpTable *ops, const Rule *item, RuleCase rule_case) {
    if (has_subgraph_op(rule_case.roots) || rule_body(&rule_case)->arg_count == 1)
        return false;
    bool reads_opset = true;
    for (int opset = rule_case.roots->op->since > OLDEST_OPSET ? rule_case.roots->op->since
                                                               : OLDEST_OPSET;
         reads_opset && opset <= LAST_SURVEYED_OPSET; opset++) {
        reads_opset = false;
        Expr body = in_opset(arena, *rule_body(&rule_case), opset, &reads_opset);
        if (can_match(arena, ops, item, rule_case, body.args, body.arg_count - 1))
            return false;
    }
    return can_match(arena, ops, item, rule_case, NULL, 0);
}

void check_accept_item(const Library *library, const Rule *item, Diagnostics *diagnostics) {
    Arena arena = {0};
    Table seen = {.arena = &arena};
    const char *place = arena_format(&arena, "%s:%d:%d", item->file, item->line, item->column);
    for (int i = 0; i < item->case_count; i++) {
        const Op *op = item->cases[i].roots->op;
        if (!op || !pointer_set_add(&seen, op))
            continue;
        bool is_written = !(op->flags & OP_INTERNAL) || alias_of_op(op), is_empty = true;
        for (int k = i; k < item->case_count && is_written && is_empty; k++)
            is_empty = item->cases[k].roots->op != op ||
                       seems_empty(&arena, library->ops, item, item->cases[k]);
        if (is_empty)
            report_warning(diagnostics, place, "this item of %s seems to match no %s: %s",
                           item->name, op->name,
                           is_written ? "none was found that passes its clauses"
                                      : "files have no such op");
    }
    arena_free(&arena);
}
