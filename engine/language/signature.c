#include "language/signature.h"

#include "ops/opcode.h"

typedef struct Trace {
    Arena *arena;
    bool *holds; // For each slot of the definition, whether it holds what is traced.
    ParamSpec *spec;
    int operand_count;
    bool inherited; // `spec` has got a role.
} Trace;

static bool is_traced(const Trace *trace, const Expr *expr) {
    return expr->kind == EXPR_VARIABLE && trace->holds[expr->slot];
}

static void inherit_role(Trace *trace, const Expr *expr) {
    for (int i = 0; i < expr->arg_count && !trace->inherited; i++) {
        const Expr *arg = &expr->args[i];
        if (expr->kind == EXPR_CALL && arg->kind == EXPR_KEYWORD && is_traced(trace, arg->args)) {
            ParamSpec passed = signature_param(trace->arena, expr->op, arg->param);
            if (passed.kind == trace->spec->kind && passed.role != ROLE_ANY) {
                trace->inherited = true;
                trace->spec->role = passed.role;
                trace->spec->choices = passed.choices;
                const Expr *operand = &expr->args[passed.operand];
                if (passed.operand < i && operand->kind == EXPR_VARIABLE &&
                    operand->slot < trace->operand_count)
                    trace->spec->operand = operand->slot;
                else if (passed.role == ROLE_AXIS) // Of a tensor that may have any rank.
                    trace->spec->role = ROLE_AXIS_OR_INT;
                else if (passed.role == ROLE_AXES || passed.role == ROLE_NEW_AXES)
                    trace->spec->role = ROLE_ANY;
            }
        }
        // A call that may not be reached does not limit the parameter.
        if (i == 0 || (expr->kind != EXPR_IF && expr->kind != EXPR_AND && expr->kind != EXPR_OR &&
                       expr->kind != EXPR_COMPREHENSION))
            inherit_role(trace, arg);
    }
    if (expr->kind == EXPR_LET && is_traced(trace, expr->args))
        trace->holds[expr->slot] = true;
}

ParamSpec signature_param(Arena *arena, const Op *op, int param) {
    ParamSpec spec = op->params[param];
    if (!op->definition || spec.role != ROLE_ANY)
        return spec;
    const RuleCase *definition = op->definition->cases;
    Trace trace = {arena, NEW_ARRAY(arena, bool, definition->slot_count), .spec = &spec,
                   .operand_count = op->operand_count};
    trace.holds[op->operand_count + param] = true;
    inherit_role(&trace, rule_body(definition));
    return spec;
}

// Those that a condition leaves, as far as it is made of `dtype(x) in [...]`.
static DTypeSet dtypes_where_tested(const Trace *trace, const Expr *test) {
    if (test->kind == EXPR_AND)
        return dtypes_where_tested(trace, &test->args[0]) &
               dtypes_where_tested(trace, &test->args[1]);
    if (test->kind != EXPR_IN || test->args[0].kind != EXPR_BUILTIN ||
        test->args[0].builtin != BUILTIN_DTYPE || !is_traced(trace, test->args[0].args) ||
        test->args[1].kind != EXPR_LIST)
        return DTYPES_ALL;
    DTypeSet listed = 0;
    for (const Expr *item = test->args[1].args; item < test->args[1].args + test->args[1].arg_count;
         item++)
        listed |= item->kind == EXPR_DTYPE ? 1U << item->dtype : DTYPES_ALL;
    return listed;
}

static DTypeSet dtypes_where_passed(Trace *trace, const Expr *expr) {
    DTypeSet dtypes =
        expr->kind == EXPR_WHERE ? dtypes_where_tested(trace, expr->args) : DTYPES_ALL;
    for (int i = 0; i < expr->arg_count; i++) {
        const OperandSpec *spec = expr->kind == EXPR_CALL ? op_operand_spec(expr->op, i) : NULL;
        if (spec && is_traced(trace, &expr->args[i]))
            dtypes &= signature_dtypes(trace->arena, expr->op, (int)(spec - expr->op->operands));
        // What only one branch needs is not needed.
        if (expr->kind != EXPR_IF)
            dtypes &= dtypes_where_passed(trace, &expr->args[i]);
    }
    if (expr->kind == EXPR_LET && is_traced(trace, expr->args))
        trace->holds[expr->slot] = true;
    return dtypes;
}

DTypeSet signature_dtypes(Arena *arena, const Op *op, int operand) {
    if (!op->definition)
        return op->operands[operand].dtypes;
    const RuleCase *definition = op->definition->cases;
    Trace trace = {arena, .holds = NEW_ARRAY(arena, bool, definition->slot_count)};
    trace.holds[operand] = true;
    return dtypes_where_passed(&trace, rule_body(definition));
}

static const Op *first_core_op(const Expr *expr) {
    const Op *core_op = NULL;
    for (int i = 0; i < expr->arg_count && !core_op; i++)
        core_op = first_core_op(&expr->args[i]);
    return !core_op && expr->kind == EXPR_CALL ? signature_core_op(expr->op) : core_op;
}

const Op *signature_core_op(const Op *op) {
    if (op->definition)
        return first_core_op(rule_body(op->definition->cases));
    unsigned classes = OP_GATHERS | OP_SCATTERS | OP_CONTRACTS | OP_SLIDES | OP_RECURRENT;
    return (op->flags & classes) || op->id == OP_CONCAT ? op : NULL;
}

// The grad(y, x, g) that a gradient op's definition ends in; NULL for any other op.
static const Expr *final_gradient(const Op *op) {
    if (!op->definition)
        return NULL;
    const Expr *result = rule_body(op->definition->cases);
    while (result->kind == EXPR_BLOCK)
        result = &result->args[result->arg_count - 1];
    bool is_gradient = result->kind == EXPR_BUILTIN && result->builtin == BUILTIN_GRAD;
    return is_gradient && result->arg_count == 3 ? result : NULL;
}

int signature_gradient_operand(const Pattern *pattern) {
    const Expr *gradient = final_gradient(pattern->op);
    if (!gradient || gradient->args[2].kind != EXPR_VARIABLE)
        return -1;
    int slot = gradient->args[2].slot;
    // That operand is chosen last, to fit the rest, so no parameter can depend on it.
    for (int i = 0; i < pattern->op->param_count; i++)
        if (param_counts_axes(&pattern->op->params[i]) && pattern->op->params[i].operand == slot)
            return -1;
    bool is_operand = slot < pattern->op->operand_count && slot < pattern->operand_count;
    return is_operand && pattern->op->operands[slot].arity == ARITY_ONE ? slot : -1;
}
