// Compiles calls of the built-in functions.
#include "language/compiler/compiler.h"

// The functions whose names are not reserved.
static const char *const WORDS[] = {"asked", "given",  "hint",  "hinted",
                                    "opset", "static", "valid", "zip"};

void builtin_offer(Suggestion *suggestion) {
    for (int i = 0; i < COUNT_OF(WORDS); i++)
        suggestion_offer(suggestion, WORDS[i]);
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
                     arena_format(compiler->arena, "%s(...)", call->name), 0};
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
        Typed arg = compile_expr(compiler, syntax[i], (Want){signature->args[i], role, 0});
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

// `valid` and `static` depend on what is known of a model, which an op's meaning must not.
static Typed compile_question(Compiler *compiler, Builtin builtin, const Syntax *call, Want want) {
    if (compiler->entry->item->kind == ITEM_OP || compiler->constant)
        return compiler_error(compiler, call->name_span,
                              "%s(...) asks about a match, so it can stand only in a rule",
                              call->name);
    const BuiltinSignature *signature = &builtin_signatures[builtin];
    if (builtin != BUILTIN_VALID || !(want.kinds & signature->args[0]) || want.kinds == KINDS_ANY)
        want = (Want){signature->args[0],
                      arena_format(compiler->arena, "the argument of %s", call->name), 0};
    Typed argument = compile_expr(compiler, call->args.items[0], want);
    return compiler_builtin(compiler, builtin, call->span,
                            signature->result ? signature->result : argument.kinds, argument.expr);
}

// Hints leave values alone, so what a rule computes must not depend on one.
static Typed compile_hint(Compiler *compiler, Builtin builtin, const Syntax *call) {
    if (compiler->entry->item->kind == ITEM_OP || compiler->constant || compiler->in_element)
        return compiler_error(compiler, call->name_span,
                              "%s(...) is about a node, so it can stand only in a rule",
                              call->name);
    if (builtin == BUILTIN_HINT && !compiler->unchecked)
        return compiler_error(
            compiler, call->name_span,
            "a result must not depend on a hint, so hint(...) can stand only in a "
            "'when' or as the value in hinted(...)");
    if (call->args.count != 3)
        return compiler_error(compiler, call->span, "%s takes 3 arguments, not %d", call->name,
                              call->args.count);
    Expr args[3];
    Typed last = {0};
    bool unchecked = compiler->unchecked;
    for (int i = 0; i < COUNT_OF(args); i++) {
        const char *role = arena_format(compiler->arena, "argument %d of %s", i + 1, call->name);
        compiler->unchecked = unchecked || i > 0;
        last = compile_expr(compiler, call->args.items[i],
                            (Want){builtin_signatures[builtin].args[i], role, 0});
        args[i] = last.expr;
    }
    compiler->unchecked = unchecked;
    if (compiler->failed)
        return compiler_give_up(compiler);
    if (args[1].kind != EXPR_STRING || !string_starts_with(args[1].string, "__"))
        return compiler_error(compiler, call->args.items[1]->span,
                              "a hint's name is a string that starts with \"__\"");
    Typed result = compiler_node(compiler, EXPR_BUILTIN, call->span,
                                 builtin == BUILTIN_HINT ? last.kinds : KIND_TENSOR, 3, args);
    result.expr.builtin = builtin;
    return result;
}

// A rule is checked once for all models, so only a runtime's items may depend on these.
static Typed compile_setting(Compiler *compiler, Builtin builtin, const Syntax *call) {
    ItemKind kind = compiler->entry->item->kind;
    if ((kind != ITEM_ACCEPT && kind != ITEM_DEF && kind != ITEM_PATTERN) || compiler->constant)
        return compiler_error(compiler, call->name_span,
                              "%s() can stand only in a clause of an 'accept' item", call->name);
    if (call->args.count)
        return compiler_error(compiler, call->span, "%s takes no arguments", call->name);
    return builtin_node(compiler, builtin, call->span, 0, 0, NULL);
}

bool compile_word_call(Compiler *compiler, const Syntax *call, Want want, Typed *result) {
    int word = 0;
    while (word < COUNT_OF(WORDS) && !calls_word(compiler, call, WORDS[word]))
        word++;
    if (word == COUNT_OF(WORDS))
        return false;
    bool is_zip = string_equal(call->name, "zip");
    if (string_starts_with(call->name, "hint"))
        *result = compile_hint(
            compiler, string_equal(call->name, "hint") ? BUILTIN_HINT : BUILTIN_HINTED, call);
    else if (string_equal(call->name, "opset"))
        *result = compile_setting(compiler, BUILTIN_OPSET, call);
    else if (string_equal(call->name, "asked"))
        *result = compile_setting(compiler, BUILTIN_ASKED, call);
    else if (call->args.count == 0 || (call->args.count > 1 && !is_zip))
        *result = compiler_error(compiler, call->span, "%s takes %s, not %d", call->name,
                                 is_zip ? "1 or more arguments" : "1 argument", call->args.count);
    else if (is_zip)
        *result = compile_zip(compiler, call);
    else if (string_equal(call->name, "given"))
        *result = compile_given(compiler, call);
    else
        *result = compile_question(
            compiler, string_equal(call->name, "valid") ? BUILTIN_VALID : BUILTIN_STATIC, call,
            want);
    return true;
}
