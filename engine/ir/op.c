#include "ir/op.h"

int op_param_index(const Op *op, const char *name) {
    for (int i = 0; i < op->param_count; i++)
        if (string_equal(op->params[i].name, name))
            return i;
    return -1;
}

const OperandSpec *op_operand_spec(const Op *op, int position) {
    if (position < op->operand_count)
        return &op->operands[position];
    const OperandSpec *last = op->operand_count ? &op->operands[op->operand_count - 1] : NULL;
    return last && (last->arity == ARITY_ONE_OR_MORE || last->arity == ARITY_ANY) ? last : NULL;
}

int op_least_operands(const Op *op) {
    int count = 0;
    for (int i = 0; i < op->operand_count; i++)
        count += op->operands[i].arity == ARITY_ONE || op->operands[i].arity == ARITY_ONE_OR_MORE;
    return count;
}
