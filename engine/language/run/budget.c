// The language has no unbounded loop, but two nested comprehensions can still run for hours. So the
// clauses of one match, or one expansion of an op, share a budget with every definition that they
// call. It is counted in steps and not in time, so a rule is refused on all machines or on none.
#include "base/checked.h"
#include "ir/order.h"
#include "language/run/run.h"

enum { MOST_STEPS = 1 << 25, MOST_BYTES = 256 << 20, FOLDED_ELEMENTS_PER_STEP = 16 };

const char *clause_limit_text(ClauseLimit limit) {
    return limit == CLAUSE_LIMIT_LIST
               ? "a list would have more than 1048576 items"
               : "its clauses take more than the 2^25 steps or 256 MiB that they are allowed";
}

static bool is_overdrawn(const ClauseCost *cost) {
    return cost->steps > MOST_STEPS;
}

Status run_charge(Interpreter *in, int64_t steps) {
    Builder *builder = in->builder;
    ClauseCost *cost = &builder->cost;
    cost->steps += cost->arena->bytes > cost->bytes_before + MOST_BYTES
                       ? MOST_STEPS + 1
                       : min_i64(steps, MOST_STEPS + 1);
    if (!is_overdrawn(cost))
        return STATUS_OK;
    builder->exceeded = CLAUSE_LIMIT_BUDGET;
    return fail(builder->error, STATUS_INVALID, "%s", clause_limit_text(builder->exceeded));
}

Status run_charge_items(Interpreter *in, Datum datum) {
    if (datum.kind != DATUM_LIST)
        return STATUS_OK;
    for (int i = 0; i < datum.count; i++)
        if (datum.items[i].kind == DATUM_LIST)
            TRY(run_charge_items(in, datum.items[i]));
    return run_charge(in, datum.count);
}

Status run_charge_folding(Interpreter *in, Value *constant) {
    if (constant->constant || !value_is_draft(constant))
        return STATUS_OK;
    NodeVec drafts = {0};
    draft_collect_nodes((ValueList){&constant, 1}, in->builder->arena, &drafts);
    for (int n = 0; n < drafts.count; n++) {
        const Node *node = drafts.items[n];
        int64_t elements = 0;
        for (int i = 0; i < node->input_count && !node->outputs[0]->constant; i++)
            elements = max_i64(elements, type_static_count(node->inputs[i]->type));
        TRY(run_charge(in, 1 + elements / FOLDED_ELEMENTS_PER_STEP));
    }
    return STATUS_OK;
}

Status run_on_budget(Interpreter *in, const Expr *expr, Datum *result) {
    Builder *builder = in->builder;
    bool is_outermost = !builder->cost.arena;
    if (is_outermost)
        builder->cost = (ClauseCost){builder->arena, builder->arena->bytes, 0};
    Status status = run_expr(in, expr, result);
    // A `where` has taken the failure for a false condition, or a call has wrapped its message.
    if (builder->exceeded == CLAUSE_LIMIT_BUDGET && is_overdrawn(&builder->cost)) {
        in->rejected = in->was_false = false;
        status = run_charge(in, 0);
    }
    if (is_outermost)
        builder->cost.arena = NULL;
    return status;
}
