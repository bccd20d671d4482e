// A `def` is checked once alone, and compiled again at each call with the kinds of that call. So is
// a constant of a file.
#include "language/compiler/compiler.h"

const Syntax *signature_name(const Syntax *param) {
    return param->kind == EXPR_SPREAD ? param->args.items[0] : param;
}

bool check_signature(Compiler *compiler, const Syntax *params) {
    Table seen = {.arena = compiler->arena};
    bool only_defaults = false;
    for (int i = 0; i < params->args.count; i++) {
        const Syntax *param = params->args.items[i], *name = signature_name(param);
        if (param->kind != EXPR_KEYWORD && name->kind != EXPR_VARIABLE)
            compiler_error(compiler, param->span, "a parameter is x, *xs or name=default");
        else if (param->kind != EXPR_KEYWORD && only_defaults)
            compiler_error(compiler, param->span,
                           "the order of parameters is x, then one *xs, then name=default");
        else if (param->type && compiler->entry->item->kind != ITEM_OP)
            compiler_error(compiler, param->type->span, "only an op's attributes have types");
        else if (map_get(&seen, name->name))
            compiler_error(compiler, param->span, "'%s' names two parameters", name->name);
        else
            *map_slot(&seen, name->name) = &seen;
        only_defaults |= param->kind == EXPR_KEYWORD || param->kind == EXPR_SPREAD;
    }
    if (params->args.count > MAX_PARAMS)
        compiler_error(compiler, params->span, "there are more than %d parameters", MAX_PARAMS);
    return !compiler->failed;
}

bool check_def(Unit *unit, Entry *def) {
    Compiler compiler = compiler_for(unit, def);
    const Syntax *params = def->item->params;
    if (!check_signature(&compiler, params))
        return false;
    for (int i = 0; i < params->args.count; i++) {
        const Syntax *param = params->args.items[i], *name = signature_name(param);
        if (param->kind == EXPR_KEYWORD)
            compile_expr(&compiler, param->args.items[0], WANT_ANY);
        Kinds kinds = param->kind == EXPR_SPREAD ? KINDS_LIST(KINDS_ANY) : KINDS_ANY;
        compiler_bind(&compiler, name->name, name->name_span, (Typed){.kinds = kinds});
    }
    compile_block(&compiler, def->item->body, (ExprVec){0}, WANT_ANY);
    return !compiler.failed;
}

typedef struct DefArgument {
    Typed value;
    bool given;
} DefArgument;

static void take_keyword(Compiler *compiler, const Item *def, const Syntax *keyword,
                         DefArgument *arguments) {
    Suggestion suggestion = {.word = keyword->name};
    for (int i = 0; i < def->params->args.count; i++) {
        const char *name = signature_name(def->params->args.items[i])->name;
        suggestion_offer(&suggestion, name);
        if (!string_equal(name, keyword->name))
            continue;
        if (arguments[i].given)
            compiler_error(compiler, keyword->span, "'%s' is given twice", name);
        arguments[i] =
            (DefArgument){compile_expr(compiler, keyword->args.items[0], WANT_ANY), true};
        return;
    }
    compiler_error(compiler, keyword->name_span, "'%s' has no parameter '%s'%s", def->name,
                   keyword->name, compiler_suggest(compiler, &suggestion));
}

// Compiles a call's arguments in the caller's scope, in the order of the parameters.
static DefArgument *take_arguments(Compiler *compiler, const Item *def, const Syntax *call) {
    Syntax *const *params = def->params->args.items, *const *args = call->args.items;
    int param_count = def->params->args.count, positional = 0, taken = 0;
    while (positional < call->args.count && args[positional]->kind != EXPR_KEYWORD)
        positional++;
    DefArgument *arguments = NEW_ARRAY(compiler->arena, DefArgument, param_count);
    for (int i = 0; i < param_count; i++) {
        if (params[i]->kind == EXPR_SPREAD) {
            int count = positional - taken;
            Typed list =
                compile_list(compiler, call->span, count ? args + taken : NULL, count, WANT_ANY);
            arguments[i] = (DefArgument){list, true};
            taken = positional;
        } else if (taken < positional) {
            arguments[i] = (DefArgument){compile_expr(compiler, args[taken++], WANT_ANY), true};
        }
    }
    if (taken < positional)
        compiler_error(compiler, args[taken]->span, "'%s' takes %d argument%s, not %d", def->name,
                       param_count, param_count == 1 ? "" : "s", positional);
    for (int i = positional; i < call->args.count; i++) {
        if (args[i]->kind == EXPR_KEYWORD)
            take_keyword(compiler, def, args[i], arguments);
        else
            compile_expr(compiler, args[i], WANT_ANY);
    }
    for (int i = 0; i < param_count; i++) {
        if (arguments[i].given || params[i]->kind == EXPR_KEYWORD)
            continue;
        compiler_error(compiler, call->span, "'%s' needs a value for '%s'", def->name,
                       params[i]->name);
        arguments[i] = (DefArgument){compiler_give_up(compiler), true};
    }
    return arguments;
}

static Typed expand(Compiler *compiler, const Entry *def, Span call, const DefArgument *arguments) {
    Caller caller = compiler_step_into(compiler, def, call);
    const Syntax *params = def->item->params;
    ExprVec clauses = {0};
    for (int i = 0; i < params->args.count; i++) {
        const Syntax *param = params->args.items[i], *name = signature_name(param);
        Typed value = arguments[i].given ? arguments[i].value
                                         : compile_expr(compiler, param->args.items[0], WANT_ANY);
        compiler_let(compiler, name->name, name->name_span, value, &clauses);
    }
    Typed result = compile_block(compiler, def->item->body, clauses, WANT_ANY);
    compiler_step_out(compiler, caller);
    result.unreachable = false; // The call itself may not be reached.
    return result;
}

Typed expand_def(Compiler *compiler, const Entry *def, Span call, const Typed *values) {
    int count = def->item->params->args.count;
    DefArgument *arguments = NEW_ARRAY(compiler->arena, DefArgument, count);
    for (int i = 0; i < count; i++)
        arguments[i] = (DefArgument){values[i], true};
    return expand(compiler, def, call, arguments);
}

Typed compile_def_call(Compiler *compiler, Entry *def, const Syntax *call) {
    if (def->item->kind == ITEM_PATTERN)
        return compiler_error(compiler, call->name_span,
                              "'%s' is a pattern, so it can only be matched", call->name);
    if (!unit_use_def(compiler, def, call->name_span))
        return compiler_give_up(compiler);
    return expand(compiler, def, call->span, take_arguments(compiler, def->item, call));
}

// ---- Constants

static Typed compile_value_of(Compiler *compiler, const Entry *constant) {
    return compile_constant(compiler, constant->item->body, WANT_ANY, "a file's constant");
}

bool check_file_constant(Unit *unit, Entry *entry) {
    Compiler compiler = compiler_for(unit, entry);
    Typed value = compile_value_of(&compiler, entry);
    return compiler_evaluate(&compiler, &value.expr, entry->item->body->span, &(Datum){0});
}

bool compile_file_constant(Compiler *compiler, const char *name, Span span, Typed *value) {
    Entry *constant = map_get(&compiler->inside->file->constants, name);
    if (!constant)
        return false;
    *value = (Typed){.kinds = KINDS_ANY};
    if (unit_use_def(compiler, constant, span)) {
        Caller caller = compiler_step_into(compiler, constant, span);
        *value = compile_value_of(compiler, constant);
        compiler_step_out(compiler, caller);
    }
    return true;
}
