#include "ops/work.h"

#include "base/checked.h"
#include "base/guard.h"
#include "ops/opcode.h"

double primitive_steps(const Node *node) {
    double results = (double)max_i64(type_static_count(node->outputs[0]->type), 0);
    OpCode code = (OpCode)node->op->id;
    if (code == OP_MATMUL && node->inputs[0]->type.rank > 0)
        return results * (double)node->inputs[0]->type.dims[node->inputs[0]->type.rank - 1].value;
    if (code == OP_CONV || code == OP_CONV_TRANSPOSE)
        return results * (double)type_static_count(node->inputs[1]->type) /
               (double)max_i64(node->inputs[1]->type.dims[0].value, 1);
    if (code == OP_MAX_POOL || code == OP_AVERAGE_POOL)
        for (int i = 0; i < node->params[WINDOW_KERNEL_SHAPE].count; i++)
            results *= (double)node->params[WINDOW_KERNEL_SHAPE].ints[i];
    return results;
}

void loop_budget_spend_on(LoopBudget *budget, const Node *node, const Tensor *const *operands,
                          const Tensor *const *results) {
    enum { PRODUCTS_PER_UNIT = 16 };
    if (!budget->depth)
        return;
    int code = node->op->id;
    bool is_product = code == OP_MATMUL || code == OP_CONV || code == OP_CONV_TRANSPOSE;
    // These read no more than they write, however large their operand is.
    bool picks = node->op->flags & (OP_VIEW | OP_READS_SHAPE) || code == OP_GATHER ||
                 code == OP_GATHER_ELEMENTS || code == OP_GATHER_ND;
    if (is_product || code == OP_MAX_POOL || code == OP_AVERAGE_POOL)
        budget->spent += primitive_steps(node) / (is_product ? PRODUCTS_PER_UNIT : 1);
    for (int i = 0; i < node->operand_count && !picks; i++)
        budget->spent += (double)operands[i]->count;
    for (int i = 0; i < node->output_count; i++)
        budget->spent += (double)results[i]->count;
}

static double limit_of(const LoopBudget *budget) {
    return budget->limit > 0 ? budget->limit : DEFAULT_LOOP_LIMIT;
}

bool loop_budget_is_spent(const LoopBudget *budget) {
    return budget->spent > limit_of(budget);
}

Status loop_budget_check(const LoopBudget *budget, Error *error) {
    guard_poll();
    if (!loop_budget_is_spent(budget))
        return STATUS_OK;
    return fail(error, STATUS_UNSUPPORTED,
                "the loop has not ended within the limit of %.0f units of work; if it does end, "
                "raise --loop-limit",
                limit_of(budget));
}
