// Calls: finding what is called, and fitting arguments to an op, in patterns and in expressions.
#include "language/compiler/compiler.h"

#include "ops/declared.h"

static bool is_variadic(const Op *op) {
    return op->operand_count > 0 && op->operands[op->operand_count - 1].arity >= ARITY_ONE_OR_MORE;
}

bool call_takes_operand(const Op *op, int position) {
    return position < op->operand_count || is_variadic(op);
}

bool calls_word(const Compiler *compiler, const Syntax *syntax, const char *word) {
    return syntax->kind == EXPR_CALL && string_equal(syntax->name, word) &&
           !unit_find_def(compiler, word) && !unit_has_op(compiler, word);
}

// Such as "Clip(input, min=, max=)".
static const char *usage(Compiler *compiler, const Op *op) {
    static const char *const forms[][2] = {[ARITY_ONE] = {"", ""},
                                           [ARITY_OPTIONAL] = {"[", "]"},
                                           [ARITY_ONE_OR_MORE] = {"*", ""},
                                           [ARITY_ANY] = {"*", ""}};
    Text text = {.arena = compiler->arena};
    for (int i = 0; i < op->operand_count; i++) {
        const OperandSpec *spec = &op->operands[i];
        text_format(&text, "%s%s%s%s", i ? ", " : "", forms[spec->arity][0], spec->name,
                    forms[spec->arity][1]);
    }
    for (int i = 0; i < op->param_count && i != op_gaps_param(op); i++)
        text_format(&text, "%s%s=", text.length ? ", " : "", op->params[i].name);
    return arena_format(compiler->arena, "%s(%s)", op->name, text_string(&text));
}

void call_check_operands(Compiler *compiler, const Op *op, Span span, int count, bool open) {
    int least = 0;
    for (int i = 0; i < op->operand_count; i++)
        least += op->operands[i].arity == ARITY_ONE || op->operands[i].arity == ARITY_ONE_OR_MORE;
    bool too_many = count > 0 && !call_takes_operand(op, count - 1);
    if (too_many || (count < least && !open))
        compiler_error(compiler, span, "too %s operands for %s", too_many ? "many" : "few",
                       usage(compiler, op));
}

bool call_check_order(Compiler *compiler, const Syntax *call) {
    bool after_keyword = false;
    for (int i = 0; i < call->args.count; i++) {
        const Syntax *argument = call->args.items[i];
        bool is_keyword = argument->kind == EXPR_KEYWORD || argument->kind == EXPR_PARAMS;
        if (after_keyword && !is_keyword) {
            compiler_error(compiler, argument->span,
                           "a positional argument cannot follow keywords");
            return false;
        }
        after_keyword = is_keyword;
    }
    return true;
}

static int param_at(Compiler *compiler, const Op *op, const Syntax *argument, int position) {
    for (int i = 0, at = op->operand_count; i < op->param_count; i++)
        if (op->params[i].is_input && at++ == position)
            return i;
    call_check_operands(compiler, op, argument->span, position + 1, false);
    return -1;
}

static int param_named(Compiler *compiler, const Op *op, const Syntax *keyword) {
    int index = op_param_index(op, keyword->name);
    if (index >= 0)
        return index;
    Suggestion suggestion = {.word = keyword->name};
    for (int i = 0; i < op->param_count; i++)
        suggestion_offer(&suggestion, op->params[i].name);
    compiler_error(
        compiler, keyword->name_span, "%s has no parameter '%s'%s", op->name, keyword->name,
        suggestion.best ? compiler_suggest(compiler, &suggestion)
                        : arena_format(compiler->arena, "; it is %s", usage(compiler, op)));
    return -1;
}

int call_param(Compiler *compiler, const Op *op, const Syntax *argument, int position,
               bool *given) {
    int index = argument->kind == EXPR_KEYWORD ? param_named(compiler, op, argument)
                                               : param_at(compiler, op, argument, position);
    if (index < 0)
        return -1;
    if (given[index]) {
        compiler_error(compiler, argument->span, "'%s' is given twice", op->params[index].name);
        return -1;
    }
    given[index] = true;
    return index;
}

Want call_want(Compiler *compiler, const Op *op, int param, bool or_tensor) {
    const ParamSpec *spec = &op->params[param];
    return (Want){kinds_for_param(spec->kind) | (or_tensor && spec->is_input ? KIND_TENSOR : 0),
                  arena_format(compiler->arena, "'%s' of %s", spec->name, op->name), 0};
}

void call_check_choice(Compiler *compiler, const ParamSpec *spec, const Expr *value, Span span) {
    if (!spec->choices || value->kind != EXPR_STRING)
        return;
    Text choices = {.arena = compiler->arena};
    for (const char *const *choice = spec->choices; *choice; choice++) {
        if (string_equal(*choice, value->string))
            return;
        text_format(&choices, "%s\"%s\"", choices.length ? ", " : "", *choice);
    }
    compiler_error(compiler, span, "'%s' cannot be \"%s\"; it is one of %s", spec->name,
                   value->string, text_string(&choices));
}

// ---- Calls of ops in expressions

typedef struct OpCall {
    const Op *op;
    VEC(Typed) operands;
    ExprVec params;
    bool *given;
    int operand_count; // Those that are not spread, up to the last that is not left out.
    int single_count;
    bool spread, puzzled;
    bool *passed; // The parameters that a **attrs may supply.
} OpCall;

static void add_param(Compiler *compiler, OpCall *call, const Syntax *argument, int position) {
    const Syntax *syntax = argument->kind == EXPR_KEYWORD ? argument->args.items[0] : argument;
    int param = call_param(compiler, call->op, argument, position, call->given);
    if (param < 0) {
        call->puzzled = true;
        return;
    }
    Want want = call_want(compiler, call->op, param, true);
    want.left_out = KIND_STRING;
    Typed value = compile_expr(compiler, syntax, want);
    if (value.left_out || (is_left_out(value) && call->op->params[param].kind != PARAM_STRING)) {
        call->given[param] = false;
        return;
    }
    call_check_choice(compiler, &call->op->params[param], &value.expr, syntax->span);
    Expr keyword = compiler_node(compiler, EXPR_KEYWORD, argument->span, 0, 1, &value.expr).expr;
    keyword.param = param;
    PUSH(compiler->arena, call->params, keyword);
}

static void add_rest(Compiler *compiler, OpCall *call, const Syntax *argument) {
    Want want = {KIND_PARAMS, "what follows '**'", KIND_STRING};
    Typed rest = compile_expr(compiler, argument->args.items[0], want);
    if (rest.left_out)
        return;
    const Pattern *from = rest.rest_of;
    for (int i = 0; i < call->op->param_count; i++) {
        int source = from ? op_param_index(from->op, call->op->params[i].name) : -1;
        call->passed[i] |=
            !from || (source >= 0 && from->params[source].kind == PARAM_PATTERN_REST);
    }
    PUSH(compiler->arena, call->params,
         compiler_node(compiler, EXPR_PARAMS, argument->span, 0, 1, &rest.expr).expr);
}

static void add_operand(Compiler *compiler, OpCall *call, const Syntax *argument) {
    Want want = {KIND_TENSOR | KINDS_NUMBER,
                 arena_format(compiler->arena, "an operand of %s", call->op->name), KIND_STRING};
    Typed operand = compile_element(compiler, argument, want);
    PUSH(compiler->arena, call->operands, operand);
    call->spread |= argument->kind == EXPR_SPREAD;
    call->single_count += argument->kind != EXPR_SPREAD;
    if (!is_left_out(operand))
        call->operand_count = call->single_count;
}

static Typed compile_op_call(Compiler *compiler, const Op *op, const Syntax *syntax) {
    if (compiler->constant)
        return compiler_error(compiler, syntax->span, "%s cannot build an op", compiler->constant);
    OpCall call = {.op = op,
                   .given = NEW_ARRAY(compiler->arena, bool, op->param_count),
                   .passed = NEW_ARRAY(compiler->arena, bool, op->param_count)};
    for (int i = 0; i < syntax->args.count; i++) {
        const Syntax *argument = syntax->args.items[i];
        if (argument->kind == EXPR_PARAMS)
            add_rest(compiler, &call, argument);
        else if (argument->kind != EXPR_KEYWORD &&
                 (call.spread || argument->kind == EXPR_SPREAD || call_takes_operand(op, i)))
            add_operand(compiler, &call, argument);
        else
            add_param(compiler, &call, argument, i);
    }
    call_check_operands(compiler, op, syntax->span, call.operand_count, call.spread);
    for (int i = 0; i < op->param_count && !call.puzzled; i++)
        if (op->params[i].required && !call.given[i] && !call.passed[i])
            compiler_error(compiler, syntax->span, "%s needs '%s', which has no default", op->name,
                           op->params[i].name);
    Kinds kinds = op->flags & OP_LIST_RESULT ? KINDS_LIST(KIND_TENSOR) : KIND_TENSOR;
    ExprVec args = close_gaps(compiler, op, syntax, call.operands.items, call.operands.count);
    for (int i = 0; i < call.params.count; i++)
        PUSH(compiler->arena, args, call.params.items[i]);
    Typed result = compiler_node(compiler, EXPR_CALL, syntax->span, kinds, args.count, args.items);
    result.expr.op = op;
    return result;
}

// ---- What a call names

bool call_names_op(Compiler *compiler, const Syntax *call, const Op **op) {
    const ScopedName *binding = compiler_lookup(compiler, call->name);
    if (binding && binding->value.expr.kind == EXPR_OP_NAME) {
        *op = binding->value.expr.op;
        return true;
    }
    Typed constant;
    if (!binding && compile_file_constant(compiler, call->name, call->name_span, &constant) &&
        constant.expr.kind == EXPR_OP_NAME) {
        *op = constant.expr.op;
        return true;
    }
    if (unit_find_def(compiler, call->name) || !unit_has_op(compiler, call->name))
        return false;
    *op = unit_use_op(compiler, call->name, call->name_span);
    return true;
}

// For a call whose target is not known, so that errors in its arguments are still found.
static Typed compile_arguments_only(Compiler *compiler, const Syntax *call) {
    for (int i = 0; i < call->args.count; i++) {
        const Syntax *argument = call->args.items[i];
        bool is_keyword = argument->kind == EXPR_KEYWORD || argument->kind == EXPR_PARAMS;
        compile_element(compiler, is_keyword ? argument->args.items[0] : argument, WANT_ANY);
    }
    return (Typed){.kinds = KINDS_ANY};
}

void call_report_unknown(Compiler *compiler, const Syntax *call) {
    const char *name = call->name;
    Suggestion suggestion = {.word = name};
    builtin_offer(&suggestion);
    unit_offer_defs(compiler, &suggestion);
    unit_offer_ops(compiler, &suggestion);
    bool is_op = name[0] >= 'A' && name[0] <= 'Z';
    if (compiler_lookup(compiler, name))
        compiler_error(compiler, call->name_span,
                       "'%s' cannot be called: it is not an op that is known when compiling", name);
    else if (is_constant_name(name) || string_equal(name, "Constant"))
        compiler_error(compiler, call->name_span,
                       "'%s' cannot be called; a constant is matched by a number or by const(t), "
                       "and made by tensor(v, dtype)",
                       name);
    else if (is_op && !suggestion.best)
        compiler_error(compiler, call->name_span,
                       "unknown op '%s'; declare your own as op %s(x) [domain=\"...\"] { => ... }",
                       name, name);
    else
        compiler_error(compiler, call->name_span, "unknown %s '%s'%s", is_op ? "op" : "function",
                       name, compiler_suggest(compiler, &suggestion));
}

Typed compile_call(Compiler *compiler, const Syntax *syntax, Want want) {
    if (!call_check_order(compiler, syntax))
        return compiler_give_up(compiler);
    const ScopedName *binding = compiler_lookup(compiler, syntax->name);
    Builtin builtin = builtin_named(syntax->name);
    // A parameter of a `def` that is checked alone may turn out to be an op.
    if (binding && binding->value.kinds == KINDS_ANY && builtin == BUILTIN_COUNT &&
        (compiler->entry->item->kind == ITEM_DEF || compiler->entry->item->kind == ITEM_PATTERN ||
         compiler->failed))
        return compile_arguments_only(compiler, syntax);
    const Op *op = NULL;
    Typed element;
    if (call_names_op(compiler, syntax, &op))
        return op ? compile_op_call(compiler, op, syntax)
                  : compile_arguments_only(compiler, syntax);
    Entry *def = unit_find_def(compiler, syntax->name);
    if (def)
        return compile_def_call(compiler, def, syntax);
    if (compile_element_call(compiler, syntax, &element) ||
        compile_word_call(compiler, syntax, want, &element))
        return element;
    if (builtin != BUILTIN_COUNT)
        return compile_builtin(compiler, builtin, syntax);
    call_report_unknown(compiler, syntax);
    return compile_arguments_only(compiler, syntax);
}
