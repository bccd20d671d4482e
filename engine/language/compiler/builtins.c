// Compiles calls of the built-in functions.
#include "language/compiler/compiler.h"

void builtin_offer(Suggestion *suggestion) {
    for (int i = 0; i < BUILTIN_COUNT; i++)
        if (builtin_signatures[i].name)
            suggestion_offer(suggestion, builtin_signatures[i].name);
}

static Kinds result_kinds(Builtin builtin, Kinds first) {
    if (builtin_signatures[builtin].result)
        return builtin_signatures[builtin].result;
    if (builtin == BUILTIN_SORTED || builtin == BUILTIN_REVERSED)
        return kinds_list(kinds_elements(first));
    Kinds terms = builtin == BUILTIN_ABS ? first : kinds_elements(first);
    Kinds kept = builtin == BUILTIN_ABS ? KIND_FLOAT
                 : builtin == BUILTIN_MIN || builtin == BUILTIN_MAX
                     ? KIND_FLOAT | KIND_STRING | KINDS_LIST(KINDS_NUMBER)
                     : KIND_FLOAT | KIND_TENSOR;
    return (terms & kept) | (terms & KINDS_WHOLE || !terms ? KIND_INT : 0);
}

static void check_grad(Compiler *compiler, const Syntax *call, const Expr *x) {
    ItemKind kind = compiler->entry->item->kind;
    if (kind != ITEM_OP && kind != ITEM_DEF)
        compiler_error(compiler, call->name_span,
                       "grad(...) gives an op its meaning, so it can stand only in an 'op'");
    else if (x->kind != EXPR_VARIABLE && x->kind != EXPR_INDEX && !compiler->failed)
        compiler_error(compiler, call->args.items[1]->span,
                       "a gradient is taken for one of the op's operands");
}

static Typed builtin_node(Compiler *compiler, Builtin builtin, Span span, Kinds first, int count,
                          const Expr *args) {
    // An error in the arguments would only be repeated where the result is used.
    if (compiler->failed)
        return compiler_give_up(compiler);
    Typed result =
        compiler_node(compiler, EXPR_BUILTIN, span, result_kinds(builtin, first), count, args);
    result.expr.builtin = builtin;
    return result;
}

Typed compile_builtin(Compiler *compiler, Builtin builtin, const Syntax *call) {
    const BuiltinSignature *signature = &builtin_signatures[builtin];
    Syntax *const *syntax = call->args.items;
    int count = call->args.count;
    if (count && syntax[count - 1]->kind == EXPR_KEYWORD)
        return compiler_error(compiler, syntax[count - 1]->name_span, "%s takes no keywords%s",
                              call->name,
                              builtin == BUILTIN_SORTED ? "; reversed(sorted(xs)) descends" : "");
    if ((builtin == BUILTIN_MIN || builtin == BUILTIN_MAX) &&
        (count > 1 || (count == 1 && syntax[0]->kind == EXPR_SPREAD))) {
        Want want = {builtin_signatures[builtin].args[0],
                     arena_format(compiler->arena, "%s(...)", call->name)};
        Typed list = compile_list(compiler, call->span, syntax, count, want);
        return builtin_node(compiler, builtin, call->span, list.kinds, 1, &list.expr);
    }
    int most = builtin_most_arguments(builtin);
    if (!builtin_takes(builtin, count))
        return compiler_error(compiler, call->span, "%s takes %s%d argument%s, not %d", call->name,
                              builtin == BUILTIN_RANGE ? "1 to " : "", most, most == 1 ? "" : "s",
                              count);
    Expr args[3] = {0};
    Kinds first = 0;
    for (int i = 0; i < count; i++) {
        const char *role =
            most == 1 ? arena_format(compiler->arena, "the argument of %s", call->name)
                      : arena_format(compiler->arena, "argument %d of %s", i + 1, call->name);
        Typed arg = compile_expr(compiler, syntax[i], (Want){signature->args[i], role});
        args[i] = arg.expr;
        first = i == 0 ? arg.kinds : first;
    }
    // The prover follows an element over stand-ins for its tensors.
    if (compiler->in_element &&
        (builtin == BUILTIN_CONST || builtin == BUILTIN_USES || builtin == BUILTIN_GRAD ||
         (builtin == BUILTIN_INDEX && kinds_hold_tensor(first))))
        return compiler_error(compiler, call->name_span,
                              "an element cannot call %s on a tensor; do that in a 'let' before it",
                              call->name);
    if (builtin == BUILTIN_GRAD)
        check_grad(compiler, call, &args[1]);
    return builtin_node(compiler, builtin, call->span, first, count, args);
}
