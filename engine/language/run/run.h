// What the parts of the interpreter share. STATUS_UNDECIDED is no match; any other failure is a
// fault, unless a `where` catches it.
#pragma once

#include "language/interpret.h"

// A longer list is no match, which keeps a rule from filling memory with a weight's elements.
enum { LONGEST_LIST = 1 << 20 };

// budget.c
// Runs an expression on a new budget, or on that of the clauses that are running already.
Status run_on_budget(Interpreter *in, const Expr *expr, Datum *result);
// Fails once the budget of steps or of memory is used up, and from then on.
Status run_charge(Interpreter *in, int64_t steps);
// A step for each item of a list, and of the lists within it.
Status run_charge_items(Interpreter *in, Datum datum);
// For what has yet to be computed of a constant.
Status run_charge_folding(Interpreter *in, Value *constant);

// interpret.c
// Any expression but a variable.
Status run_compound(Interpreter *in, const Expr *expr, Datum *result);

static inline Status run_expr(Interpreter *in, const Expr *expr, Datum *result) {
    if (expr->kind != EXPR_VARIABLE)
        return run_compound(in, expr, result);
    *result = in->slots[expr->slot];
    return STATUS_OK;
}

// The values of `count` expressions, with each *list spread, as a list.
Status run_list(Interpreter *in, const Expr *exprs, int count, Datum *list);
Status run_new_list(Interpreter *in, int64_t count, Datum **items, Datum *list);
Status run_undecided(Interpreter *in, const char *what);
Status run_mismatch(Interpreter *in, const char *wanted, Datum got);
Status run_need_list(Interpreter *in, Datum datum);
Status run_need_int(Interpreter *in, Datum datum, int64_t *value);
Status run_need_real(Interpreter *in, Datum datum, double *value);
Status run_need_truth(Interpreter *in, Datum datum, bool *value);

// operators.c
Status run_arithmetic(Interpreter *in, ExprKind kind, Datum a, Datum b, Datum *result);
Status run_negate(Interpreter *in, Datum a, Datum *result);
Status run_compare(Interpreter *in, ExprKind kind, Datum a, Datum b, bool *result);
Status run_less(Interpreter *in, Datum a, Datum b, Truth *less);
Status run_index(Interpreter *in, Datum list, Datum index, Datum *result);
Status run_slice(Interpreter *in, Datum list, const Datum bounds[3], Datum *result);

// builtins.c
Status run_builtin(Interpreter *in, Builtin builtin, Datum arguments, Datum *result);

// call.c
Status run_call(Interpreter *in, const Expr *call, bool all_outputs, Datum *result);
Status run_operator_op(Interpreter *in, OpCode code, Datum operands, Datum *result);
// A tensor of rank 0 from a number, or of rank 1 from a list.
Status run_make_tensor(Interpreter *in, Datum contents, DType dtype, Value **result);

// nest.c
Status run_ndindex(Interpreter *in, const Expr *expr, Datum *result);
Status run_element(Interpreter *in, const Expr *expr, Datum *result);
Status run_next(Interpreter *in, const Expr *expr, Datum *result);
// Records a node that has been built within an element.
Status nest_note_node(Interpreter *in, const Node *node);
// These do for a DATUM_STEP what the functions above do for numbers.
Status nest_convert(Interpreter *in, Datum integer, DType dtype, Value **element);
Status nest_arithmetic(Interpreter *in, ExprKind kind, Datum left, Datum right, Datum *result);
Status nest_compare(Interpreter *in, ExprKind kind, Datum left, Datum right, Datum *result);
Datum nest_not(Interpreter *in, Datum step);
// Runs an expression that is reached only where the condition holds.
Status nest_run_if(Interpreter *in, Datum condition, const Expr *expr, Datum *result);
Status nest_select(Interpreter *in, Datum condition, Datum a, Datum b, Datum *result);
// Whether nest_builtin is needed: the function is abs, all, any, min or max, of a DATUM_STEP.
bool nest_takes_builtin(Builtin builtin, Datum argument);
Status nest_builtin(Interpreter *in, Builtin builtin, Datum argument, Datum *result);
