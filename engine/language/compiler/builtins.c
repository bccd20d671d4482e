// The signatures of the built-in functions, and the compiling of their calls.
#include "language/compiler/compiler.h"

#define INTS KINDS_LIST(KIND_INT)
#define WHOLES KINDS_LIST(KINDS_WHOLE)
#define NUMBERS KINDS_LIST(KINDS_NUMBER)
#define TERMS KINDS_LIST(KINDS_NUMBER | KIND_TENSOR)
#define ORDERED KINDS_LIST(KINDS_NUMBER | KIND_STRING | NUMBERS)
#define ANY_LIST KINDS_LIST(KINDS_ANY)

typedef struct Signature {
    const char *name;
    Kinds args[3];
    Kinds result; // The empty set if it depends on the argument.
} Signature;

static const Signature signatures[BUILTIN_COUNT] = {
    [BUILTIN_SHAPE] = {"shape", {KIND_TENSOR}, INTS},
    [BUILTIN_RANK] = {"rank", {KIND_TENSOR}, KIND_INT},
    [BUILTIN_NUMEL] = {"numel", {KIND_TENSOR}, KIND_INT},
    [BUILTIN_DTYPE] = {"dtype", {KIND_TENSOR}, KIND_DTYPE},
    [BUILTIN_CONST] = {"const", {KIND_TENSOR}, KIND_BOOL},
    [BUILTIN_VALUES] = {"values", {KIND_TENSOR}, NUMBERS},
    [BUILTIN_USES] = {"uses", {KIND_TENSOR}, KIND_INT},
    [BUILTIN_LEN] = {"len", {ANY_LIST}, KIND_INT},
    [BUILTIN_RANGE] = {"range", {KINDS_WHOLE, KINDS_WHOLE, KINDS_WHOLE}, INTS},
    [BUILTIN_ALL] = {"all", {NUMBERS}, KIND_BOOL},
    [BUILTIN_ANY] = {"any", {NUMBERS}, KIND_BOOL},
    [BUILTIN_SUM] = {"sum", {TERMS}, 0},
    [BUILTIN_MIN] = {"min", {ORDERED}, 0},
    [BUILTIN_MAX] = {"max", {ORDERED}, 0},
    [BUILTIN_ABS] = {"abs", {KINDS_NUMBER}, 0},
    [BUILTIN_SORTED] = {"sorted", {ORDERED}, 0},
    [BUILTIN_REVERSED] = {"reversed", {ANY_LIST}, 0},
    [BUILTIN_PRODUCT] = {"product", {TERMS}, 0},
    [BUILTIN_INDEX] = {"index", {ANY_LIST, KINDS_ANY}, KIND_INT},
    [BUILTIN_SQRT] = {"sqrt", {KINDS_NUMBER}, KIND_FLOAT},
    [BUILTIN_BROADCAST] = {"broadcast", {WHOLES, WHOLES}, INTS},
    [BUILTIN_TENSOR] = {"tensor", {KINDS_NUMBER | NUMBERS, KIND_DTYPE}, KIND_TENSOR},
    [BUILTIN_GRAD] = {"grad", {KIND_TENSOR, KIND_TENSOR, KIND_TENSOR}, KIND_TENSOR},
    [BUILTIN_OUTPUTS] = {NULL, {KIND_TENSOR}, KINDS_LIST(KIND_TENSOR)},
};

Builtin builtin_named(const char *name) {
    for (int i = 0; i < BUILTIN_COUNT; i++)
        if (signatures[i].name && string_equal(name, signatures[i].name))
            return (Builtin)i;
    return BUILTIN_COUNT;
}

void builtin_offer(Suggestion *suggestion) {
    for (int i = 0; i < BUILTIN_COUNT; i++)
        if (signatures[i].name)
            suggestion_offer(suggestion, signatures[i].name);
}

static int most_arguments(Builtin builtin) {
    const Kinds *args = signatures[builtin].args;
    return args[2] ? 3 : args[1] ? 2 : 1;
}

bool builtin_takes(Builtin builtin, int count) {
    return builtin == BUILTIN_RANGE ? count >= 1 && count <= 3 : count == most_arguments(builtin);
}

static Kinds result_kinds(Builtin builtin, Kinds first) {
    if (signatures[builtin].result)
        return signatures[builtin].result;
    if (builtin == BUILTIN_SORTED || builtin == BUILTIN_REVERSED)
        return kinds_list(kinds_elements(first));
    Kinds terms = builtin == BUILTIN_ABS ? first : kinds_elements(first);
    Kinds kept = builtin == BUILTIN_ABS ? KIND_FLOAT
                 : builtin == BUILTIN_MIN || builtin == BUILTIN_MAX
                     ? KIND_FLOAT | KIND_STRING | NUMBERS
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
    const Signature *signature = &signatures[builtin];
    Syntax *const *syntax = call->args.items;
    int count = call->args.count;
    if (count && syntax[count - 1]->kind == EXPR_KEYWORD)
        return compiler_error(compiler, syntax[count - 1]->name_span, "%s takes no keywords%s",
                              call->name,
                              builtin == BUILTIN_SORTED ? "; reversed(sorted(xs)) descends" : "");
    if ((builtin == BUILTIN_MIN || builtin == BUILTIN_MAX) &&
        (count > 1 || (count == 1 && syntax[0]->kind == EXPR_SPREAD))) {
        Want want = {ORDERED, arena_format(compiler->arena, "%s(...)", call->name)};
        Typed list = compile_list(compiler, call->span, syntax, count, want);
        return builtin_node(compiler, builtin, call->span, list.kinds, 1, &list.expr);
    }
    int most = most_arguments(builtin);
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
    if (builtin == BUILTIN_GRAD)
        check_grad(compiler, call, &args[1]);
    return builtin_node(compiler, builtin, call->span, first, count, args);
}
