// Compiles expressions. What a place wants is handed down into conditionals and lists, so that an
// error points at the branch or the item that is wrong.
#include "language/compiler/compiler.h"

static const char *hint_for_mismatch(Kinds got, Want want) {
    if (got == KIND_TENSOR)
        return want.kinds & KINDS_NUMBER ? "; values(t)[0] reads a constant, and ops such as Sqrt "
                                           "and Max compute with tensors"
                                         : "";
    if (got & KIND_LIST && kinds_fit(kinds_elements(got), want.kinds) && kinds_elements(got))
        return want.kinds & KIND_TENSOR && got & KINDS_LIST(KIND_TENSOR) & ~(Kinds)KIND_LIST
                   ? "; pick one with [i], or spread operands with *"
               : want.kinds & KIND_TENSOR ? "; tensor(v, dtype) makes a constant"
                                          : "";
    if (want.kinds & KIND_LIST && kinds_fit(got, kinds_elements(want.kinds)))
        return "; put it in brackets";
    if (want.kinds & KIND_TENSOR && got & KINDS_NUMBER)
        return "; tensor(v, dtype) makes a constant";
    if (got == KIND_STRING && want.kinds == KIND_DTYPE)
        return "; write it without quotes";
    return "";
}

static bool is_valid_of(const Expr *expr) {
    return expr->kind == EXPR_BUILTIN && expr->builtin == BUILTIN_VALID;
}

static bool may_give_several_outputs(const Expr *expr) {
    return is_valid_of(expr) ? may_give_several_outputs(expr->args)
                             : expr->kind == EXPR_CALL && op_may_have_several_outputs(expr->op);
}

static Typed all_outputs_of(Compiler *compiler, const Expr *call, Span span) {
    bool is_valid = is_valid_of(call);
    return compiler_builtin(compiler, is_valid ? BUILTIN_VALID : BUILTIN_OUTPUTS, span,
                            KINDS_LIST(KIND_TENSOR),
                            is_valid ? all_outputs_of(compiler, call->args, span).expr : *call);
}

static Typed check(Compiler *compiler, Typed value, Span span, Want want) {
    bool is_word = value.expr.kind == EXPR_STRING && !is_left_out(value);
    if (kinds_fit(value.kinds, want.kinds | (is_word ? 0 : want.left_out)))
        return value;
    if (value.left_out)
        return report_left_out(compiler, span);
    if (may_give_several_outputs(&value.expr) && kinds_fit(KINDS_LIST(KIND_TENSOR), want.kinds))
        return all_outputs_of(compiler, &value.expr, span);
    return compiler_error(compiler, span, "%s must be %s, but this is %s%s", want.role,
                          kinds_describe(compiler->arena, want.kinds),
                          kinds_describe(compiler->arena, value.kinds),
                          hint_for_mismatch(value.kinds, want));
}

Typed compile_condition(Compiler *compiler, const Syntax *syntax) {
    Typed value = compile_expr(compiler, syntax, WANT_ANY);
    if (value.left_out && value.kinds != KIND_LIST)
        return report_left_out(compiler, syntax->span);
    // Python would take a list of tests as true whatever they give, which nobody means.
    bool is_tests = syntax->kind == EXPR_COMPREHENSION && value.kinds == KINDS_LIST(KIND_BOOL);
    if (!is_tests && kinds_fit(value.kinds, KINDS_CONDITION))
        return value;
    return compiler_error(
        compiler, syntax->span, "a condition must be true or false, but this is %s%s",
        kinds_describe(compiler->arena, value.kinds),
        is_tests ? "; use all(...) or any(...)"
        : value.kinds & KIND_TENSOR
            ? "; choose between elements with Where, or test a constant with all(values(t))"
            : "");
}

static Want want_elements(Compiler *compiler, Want want) {
    if (want.kinds == KINDS_ANY || !(want.kinds & KIND_LIST))
        return WANT_ANY;
    return (Want){kinds_elements(want.kinds),
                  arena_format(compiler->arena, "each item of %s", want.role),
                  kinds_elements(want.left_out)};
}

Typed compile_element(Compiler *compiler, const Syntax *syntax, Want want) {
    if (syntax->kind != EXPR_SPREAD)
        return compile_expr(compiler, syntax, want);
    Want items = {kinds_list(want.kinds), "what follows '*'",
                  kinds_list(want.left_out) | KIND_STRING};
    Typed list = compile_expr(compiler, syntax->args.items[0], items);
    items.left_out &= ~(Kinds)KIND_STRING;
    list = list.left_out ? left_out_value(true)
                         : check(compiler, list, syntax->args.items[0]->span, items);
    return compiler_node(compiler, EXPR_SPREAD, syntax->span, kinds_elements(list.kinds), 1,
                         &list.expr);
}

Typed compile_list(Compiler *compiler, Span span, Syntax *const *items, int count, Want want) {
    Want each = want_elements(compiler, want);
    Expr *args = NEW_ARRAY(compiler->arena, Expr, count);
    Kinds elements = 0;
    for (int i = 0; i < count; i++) {
        Typed item = compile_element(compiler, items[i], each);
        args[i] = item.expr;
        elements |= item.kinds;
    }
    return compiler_node(compiler, EXPR_LIST, span, kinds_list(elements), count, args);
}

static Typed compile_comprehension(Compiler *compiler, const Syntax *syntax, Want want) {
    if (is_zipped(compiler, syntax))
        return compile_zipped(compiler, syntax, want_elements(compiler, want));
    Typed list = compile_expr(compiler, syntax->args.items[0],
                              (Want){KINDS_LIST(KINDS_ANY), "what follows 'in'", 0});
    return compile_each(compiler, syntax, list, kinds_elements(list.kinds),
                        want_elements(compiler, want));
}

static Typed compile_subscript(Compiler *compiler, const Syntax *syntax) {
    const Syntax *subject = syntax->args.items[0];
    Want want = {KINDS_LIST(KINDS_ANY), "what is indexed", 0};
    // Only a name or an item can be the tensor of a read, so a call still gives all its outputs.
    bool may_read = syntax->kind == EXPR_INDEX &&
                    (subject->kind == EXPR_VARIABLE || subject->kind == EXPR_INDEX);
    Typed list = compile_expr(compiler, subject, may_read ? WANT_ANY : want);
    if (may_read && is_read_of_element(compiler, list))
        return compile_read(compiler, syntax, list);
    list = check(compiler, list, subject->span, want);
    Expr args[4] = {list.expr};
    for (int i = 1; i < syntax->args.count; i++)
        args[i] =
            compile_expr(compiler, syntax->args.items[i], (Want){KINDS_WHOLE, "an index", 0}).expr;
    Kinds elements = kinds_elements(list.kinds);
    return compiler_node(compiler, syntax->kind, syntax->span,
                         syntax->kind == EXPR_INDEX ? elements : kinds_list(elements),
                         syntax->args.count, args);
}

// Stands where nothing will be evaluated, and fits everywhere.
static Typed never_reached(Compiler *compiler, Span span) {
    return compiler_node(compiler, EXPR_LIST, span, 0, 0, NULL);
}

static Typed compile_decided_branch(Compiler *compiler, const Syntax *syntax, Typed condition,
                                    Want want) {
    int taken = condition.decision == DECIDED_TRUE ? 1 : 2;
    Typed branch = compile_expr(compiler, syntax->args.items[taken], want);
    if (condition.expr.kind <= EXPR_VARIABLE)
        return branch;
    // The condition may still end the match.
    Expr never = never_reached(compiler, syntax->span).expr,
         args[] = {condition.expr, never, never};
    args[taken] = branch.expr;
    return compiler_node(compiler, EXPR_IF, syntax->span, branch.kinds, COUNT_OF(args), args);
}

static Typed compile_conditional(Compiler *compiler, const Syntax *syntax, Want want) {
    Syntax *const *parts = syntax->args.items;
    Typed condition = compile_condition(compiler, parts[0]);
    if (condition.decision != UNDECIDED)
        return compile_decided_branch(compiler, syntax, condition, want);
    Typed yes = compile_expr(compiler, parts[1], want);
    Typed no = compile_expr(compiler, parts[2], want);
    // A number has no dtype, and the other branch, which has one, may never be run.
    if (compiler->in_element && (yes.kinds == KIND_TENSOR || no.kinds == KIND_TENSOR)) {
        Want element = {KIND_TENSOR, "each branch of an element", 0};
        yes = check(compiler, yes, parts[1]->span, element);
        no = check(compiler, no, parts[2]->span, element);
    }
    return compiler_node(compiler, EXPR_IF, syntax->span, yes.kinds | no.kinds, 3,
                         (Expr[]){condition.expr, yes.expr, no.expr});
}

static bool uses_as_list(const Syntax *syntax, const char *name) {
    bool takes_list = syntax->target || syntax->kind == EXPR_INDEX || syntax->kind == EXPR_SLICE ||
                      syntax->kind == EXPR_SPREAD || syntax->kind == EXPR_COMPREHENSION;
    if (takes_list && syntax->args.items[0]->kind == EXPR_VARIABLE &&
        string_equal(syntax->args.items[0]->name, name))
        return true;
    for (int i = 0; i < syntax->args.count; i++)
        if (uses_as_list(syntax->args.items[i], name))
            return true;
    return false;
}

// A call with several outputs is bound to them all if the name is then indexed or spread.
static Typed compile_let_value(Compiler *compiler, const Syntax *block, int position) {
    const Syntax *let = block->args.items[position], *syntax = let->args.items[0];
    Typed value = compile_expr(compiler, syntax, WANT_ANY);
    bool several = may_give_several_outputs(&value.expr);
    for (int i = position + 1; several && i < block->args.count; i++)
        if (uses_as_list(block->args.items[i], let->name))
            return check(compiler, value, syntax->span, (Want){KINDS_LIST(KIND_TENSOR), "it", 0});
    return value;
}

static void compile_let(Compiler *compiler, const Syntax *block, int position, ExprVec *clauses) {
    const Syntax *let = block->args.items[position];
    Typed value = compile_let_value(compiler, block, position);
    if (value.expr.kind == EXPR_OP_NAME || is_left_out(value)) {
        compiler_alias(compiler, let->name, let->name_span, value);
        return;
    }
    compiler_store(compiler, let->name, let->name_span, value, clauses);
    clauses->items[clauses->count - 1].span = compiler_span(compiler, let->span);
}

// False for a `where` that is decided to be false.
static bool compile_test(Compiler *compiler, const Syntax *clause, ExprVec *clauses) {
    if (clause->kind == EXPR_WHEN && compiler->entry->item->kind == ITEM_OP)
        compiler_error(compiler, clause->span,
                       "'when' says whether a rewrite is worthwhile, so an op cannot have one");
    bool unchecked = compiler->unchecked;
    compiler->unchecked |= clause->kind == EXPR_WHEN;
    Typed condition = compile_condition(compiler, clause->args.items[0]);
    compiler->unchecked = unchecked;
    if (condition.decision != DECIDED_TRUE || condition.expr.kind != EXPR_BOOL)
        PUSH(compiler->arena, *clauses,
             compiler_node(compiler, clause->kind, clause->span, 0, 1, &condition.expr).expr);
    return clause->kind == EXPR_WHEN || condition.decision != DECIDED_FALSE;
}

bool compile_clauses(Compiler *compiler, const Syntax *block, int count, ExprVec *clauses) {
    for (int i = 0; i < count; i++) {
        const Syntax *clause = block->args.items[i];
        if (clause->target)
            compile_unpacking(compiler, clause, clauses);
        else if (clause->kind == EXPR_LET)
            compile_let(compiler, block, i, clauses);
        else if (!compile_test(compiler, clause, clauses))
            return false;
    }
    return true;
}

Typed compile_block(Compiler *compiler, const Syntax *block, ExprVec clauses, Want want) {
    int last = block->args.count - 1;
    bool is_reached = compile_clauses(compiler, block, last, &clauses);
    Typed result = is_reached ? compile_expr(compiler, block->args.items[last], want)
                              : never_reached(compiler, block->span);
    PUSH(compiler->arena, clauses, result.expr);
    Typed whole = compiler_node(compiler, EXPR_BLOCK, block->span, result.kinds, clauses.count,
                                clauses.items);
    whole.decision = result.decision;
    whole.unreachable = !is_reached;
    return whole;
}

// A test's graph is an expression, whose parts are named as those of a pattern are.
static Typed compile_as(Compiler *compiler, const Syntax *syntax, Want want) {
    if (compiler->inside->item->kind != ITEM_TEST)
        return compiler_error(compiler, syntax->name_span,
                              "'as' names a part of a pattern; here, use 'let'");
    ExprVec steps = {0};
    Typed value = compile_expr(compiler, syntax->args.items[0], want);
    int slot = compiler_store(compiler, syntax->name, syntax->name_span, value, &steps);
    return compiler_operator(compiler, EXPR_BLOCK, syntax->span, value.kinds, steps.items[0],
                             compiler_variable(compiler, slot, value.kinds, syntax->span).expr);
}

static Typed dispatch(Compiler *compiler, const Syntax *syntax, Want want) {
    if (syntax->kind == SYNTAX_EITHER)
        return compiler_error(compiler, syntax->span,
                              "'|' joins patterns; here, write 'or', or Or(a, b) for tensors");
    switch (syntax->kind) {
    case EXPR_NONE:
        return compiler_node(compiler, EXPR_NONE, syntax->span, 0, 0, NULL);
    case EXPR_INT:
    case EXPR_FLOAT:
    case EXPR_STRING:
        return compile_literal(compiler, syntax, false);
    case EXPR_VARIABLE:
        return compile_name(compiler, syntax);
    case EXPR_LIST:
        return compile_list(compiler, syntax->span, syntax->args.items, syntax->args.count, want);
    case EXPR_COMPREHENSION:
        return compile_comprehension(compiler, syntax, want);
    case EXPR_INDEX:
    case EXPR_SLICE:
        return compile_subscript(compiler, syntax);
    case EXPR_IF:
        return compile_conditional(compiler, syntax, want);
    case EXPR_CALL:
        return compile_call(compiler, syntax, want);
    case EXPR_SPREAD:
        return compiler_error(compiler, syntax->span, "a list cannot be spread here");
    case EXPR_KEYWORD:
        return compiler_error(compiler, syntax->span, "a keyword argument cannot stand here");
    case EXPR_PARAMS:
        return compiler_error(compiler, syntax->span, "'**' belongs in the call of an op");
    case SYNTAX_AS:
        return compile_as(compiler, syntax, want);
    default:
        return compile_operator(compiler, syntax);
    }
}

Typed compile_expr(Compiler *compiler, const Syntax *syntax, Want want) {
    if (!compiler_enter(compiler, syntax->span))
        return compiler_give_up(compiler);
    Typed value = dispatch(compiler, syntax, want);
    compiler_leave(compiler);
    return check(compiler, value, syntax->span, want);
}

Typed compile_constant(Compiler *compiler, const Syntax *syntax, Want want, const char *what) {
    const char *outer = compiler->constant;
    compiler->constant = what;
    Typed value = compile_expr(compiler, syntax, want);
    compiler->constant = outer;
    return value;
}
