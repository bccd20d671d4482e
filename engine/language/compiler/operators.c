// Compiles the unary and binary operators.
#include "language/compiler/compiler.h"

static const char *const symbols[EXPR_KIND_COUNT] = {
    [EXPR_EQUAL] = "==",        [EXPR_NOT_EQUAL] = "!=",  [EXPR_LESS] = "<",
    [EXPR_LESS_EQUAL] = "<=",   [EXPR_GREATER] = ">",     [EXPR_GREATER_EQUAL] = ">=",
    [EXPR_IN] = "in",           [EXPR_NOT_IN] = "not in", [EXPR_ADD] = "+",
    [EXPR_SUBTRACT] = "-",      [EXPR_MULTIPLY] = "*",    [EXPR_DIVIDE] = "/",
    [EXPR_FLOOR_DIVIDE] = "//", [EXPR_MODULO] = "%",
};

// The op that does for each element what an operator does not do for tensors.
static const char *const elementwise_ops[EXPR_KIND_COUNT] = {
    [EXPR_EQUAL] = "Equal(a, b)",         [EXPR_NOT_EQUAL] = "Not(Equal(a, b))",
    [EXPR_LESS] = "Less(a, b)",           [EXPR_LESS_EQUAL] = "LessOrEqual(a, b)",
    [EXPR_GREATER] = "Greater(a, b)",     [EXPR_GREATER_EQUAL] = "GreaterOrEqual(a, b)",
    [EXPR_FLOOR_DIVIDE] = "Floor(a / b)", [EXPR_MODULO] = "Mod(a, b)",
};

static Kinds number_result(ExprKind kind, Kinds a, Kinds b) {
    if (!(a & KINDS_NUMBER) || !(b & KINDS_NUMBER))
        return 0;
    if (kind == EXPR_DIVIDE)
        return KIND_FLOAT;
    return ((a | b) & KIND_FLOAT) | (a & KINDS_WHOLE && b & KINDS_WHOLE ? KIND_INT : 0);
}

static Kinds as_list(Kinds kinds) {
    return kinds_list(kinds_elements(kinds));
}

static Kinds arithmetic_result(ExprKind kind, Kinds a, Kinds b) {
    Kinds result = number_result(kind, a, b), operand = KIND_TENSOR | KINDS_NUMBER;
    if (kind <= EXPR_DIVIDE && (a | b) & KIND_TENSOR && a & operand && b & operand)
        result |= KIND_TENSOR;
    if (kind == EXPR_ADD && a & b & KIND_LIST)
        result |= as_list(a | b);
    if (kind == EXPR_MULTIPLY && a & KIND_LIST && b & KINDS_WHOLE)
        result |= as_list(a);
    if (kind == EXPR_MULTIPLY && b & KIND_LIST && a & KINDS_WHOLE)
        result |= as_list(b);
    return result;
}

// The empty set if the operator cannot take such operands.
static Kinds binary_result(ExprKind kind, Kinds a, Kinds b) {
    if (kind >= EXPR_ADD)
        return arithmetic_result(kind, a, b);
    if (kind == EXPR_EQUAL || kind == EXPR_NOT_EQUAL)
        return kinds_comparable(a, b) ? KIND_BOOL : 0;
    if (kind == EXPR_IN || kind == EXPR_NOT_IN)
        return b & KIND_LIST && kinds_comparable(a, kinds_elements(b)) ? KIND_BOOL : 0;
    return kinds_ordered(a, b) ? KIND_BOOL : 0;
}

static Truth compare_ops(ExprKind kind, const Expr *a, const Expr *b) {
    bool is_member = kind == EXPR_IN || kind == EXPR_NOT_IN;
    if (a->kind != EXPR_OP_NAME || (is_member && b->kind != EXPR_LIST))
        return TRUTH_MAYBE;
    const Expr *others = is_member ? b->args : b;
    bool found = false;
    for (int i = 0; i < (is_member ? b->arg_count : 1); i++) {
        if (others[i].kind != EXPR_OP_NAME)
            return TRUTH_MAYBE;
        found |= others[i].op == a->op;
    }
    return found == (kind == EXPR_EQUAL || kind == EXPR_IN) ? TRUTH_YES : TRUTH_NO;
}

static Typed report_operands(Compiler *compiler, const Syntax *syntax, Kinds a, Kinds b) {
    const char *hint = "";
    if ((a == KIND_TENSOR || b == KIND_TENSOR) && elementwise_ops[syntax->kind])
        hint = arena_format(compiler->arena, "; use %s on tensors, or values(t) to read a constant",
                            elementwise_ops[syntax->kind]);
    return compiler_error(compiler, syntax->span, "'%s' cannot take %s and %s%s",
                          symbols[syntax->kind], kinds_describe(compiler->arena, a),
                          kinds_describe(compiler->arena, b), hint);
}

static Typed compile_binary(Compiler *compiler, const Syntax *syntax) {
    Typed a = compile_expr(compiler, syntax->args.items[0], WANT_ANY);
    Typed b = compile_expr(compiler, syntax->args.items[1], WANT_ANY);
    Kinds kinds =
        binary_result(syntax->kind, a.kinds ? a.kinds : KINDS_ANY, b.kinds ? b.kinds : KINDS_ANY);
    // `x != ""` is given(x).
    if (!kinds && (syntax->kind == EXPR_EQUAL || syntax->kind == EXPR_NOT_EQUAL) &&
        is_left_out_syntax(syntax->args.items[1]) &&
        (a.kinds & KIND_TENSOR || compiler->inside->file == compiler->unit->helpers)) {
        compiler->asks_given = true;
        kinds = KIND_BOOL;
    }
    if (!kinds && (a.left_out || b.left_out))
        return report_left_out(compiler, syntax->args.items[!a.left_out]->span);
    if (kinds == KIND_BOOL && compiler->in_element && kinds_hold_tensor(a.kinds) &&
        kinds_hold_tensor(b.kinds))
        return compiler_error(
            compiler, syntax->span,
            "elements are compared with ops such as Equal, and chosen with Where");
    if (!kinds)
        return report_operands(compiler, syntax, a.kinds, b.kinds);
    Truth truth = compare_ops(syntax->kind, &a.expr, &b.expr);
    if (truth == TRUTH_MAYBE)
        return compiler_node(compiler, syntax->kind, syntax->span, kinds, 2,
                             (Expr[]){a.expr, b.expr});
    return compiler_decided(compiler, truth == TRUTH_YES, syntax->span);
}

static Typed compile_negation(Compiler *compiler, const Syntax *syntax) {
    const Syntax *operand = syntax->args.items[0];
    if (operand->kind == EXPR_INT || operand->kind == EXPR_FLOAT) {
        Typed literal = compile_literal(compiler, operand, true);
        literal.expr.span = compiler_span(compiler, syntax->span);
        return literal;
    }
    Typed value =
        compile_expr(compiler, operand, (Want){KINDS_NUMBER | KIND_TENSOR, "what is negated", 0});
    Kinds kinds = number_result(EXPR_NEGATE, value.kinds, KIND_INT) | (value.kinds & KIND_TENSOR);
    return compiler_node(compiler, EXPR_NEGATE, syntax->span, kinds, 1, &value.expr);
}

static Typed compile_not(Compiler *compiler, const Syntax *syntax) {
    Typed operand = compile_condition(compiler, syntax->args.items[0]);
    if (operand.decision && operand.expr.kind == EXPR_BOOL)
        return compiler_decided(compiler, operand.decision == DECIDED_FALSE, syntax->span);
    Typed result = compiler_node(compiler, EXPR_NOT, syntax->span, KIND_BOOL, 1, &operand.expr);
    if (operand.decision)
        result.decision = operand.decision == DECIDED_TRUE ? DECIDED_FALSE : DECIDED_TRUE;
    return result;
}

static Typed compile_logic(Compiler *compiler, const Syntax *syntax) {
    Decision settles = syntax->kind == EXPR_AND ? DECIDED_FALSE : DECIDED_TRUE;
    Typed a = compile_condition(compiler, syntax->args.items[0]);
    if (a.decision == settles)
        return a;
    Typed b = compile_condition(compiler, syntax->args.items[1]);
    if (a.decision && a.expr.kind == EXPR_BOOL)
        return b;
    Typed result = compiler_operator(compiler, syntax->kind, syntax->span,
                                     (a.kinds | b.kinds) & KINDS_CONDITION, a.expr, b.expr);
    if (a.decision || b.decision == settles)
        result.decision = b.decision;
    return result;
}

Typed compile_operator(Compiler *compiler, const Syntax *syntax) {
    if (syntax->kind == EXPR_NEGATE)
        return compile_negation(compiler, syntax);
    if (syntax->kind == EXPR_NOT)
        return compile_not(compiler, syntax);
    if (syntax->kind == EXPR_OR || syntax->kind == EXPR_AND)
        return compile_logic(compiler, syntax);
    return compile_binary(compiler, syntax);
}
