// Compiles the syntax of an expression as a pattern.
#include "language/compiler/compiler.h"

typedef struct PatternCompiler {
    Compiler *compiler;
    const ScopedName *outside; // The scope before the pattern, which is all that its constants see.
} PatternCompiler;

static Pattern compile_operand(PatternCompiler *patterns, const Syntax *syntax);

static Pattern new_pattern(const Compiler *compiler, PatternKind kind, Span span) {
    return (Pattern){.kind = kind,
                     .slot = NO_SLOT,
                     .alias = NO_SLOT,
                     .rest_slot = NO_SLOT,
                     .span = compiler_span(compiler, span)};
}

// The slot of a name, which is new unless the pattern has met it before.
static int bind(Compiler *compiler, const Syntax *syntax, Typed value) {
    const char *name = syntax->name;
    if (string_equal(name, "_"))
        return NO_SLOT;
    const ScopedName *met = compiler_lookup(compiler, name);
    if (string_equal(name, "out"))
        compiler_error(compiler, syntax->name_span, "'out' names the result of the whole pattern");
    else if (met ? met->value.expr.kind == EXPR_OP_NAME : unit_has_op(compiler, name))
        compiler_error(compiler, syntax->name_span, "'%s' is an op; match it as %s(...)", name,
                       name);
    else if (met && !kinds_comparable(met->value.kinds, value.kinds))
        compiler_error(compiler, syntax->name_span,
                       "'%s' is %s here, but %s earlier in the pattern", name,
                       kinds_describe(compiler->arena, value.kinds),
                       kinds_describe(compiler->arena, met->value.kinds));
    else if (met)
        return met->value.expr.slot;
    return compiler_bind(compiler, name, syntax->name_span,
                         met ? compiler_give_up(compiler) : value);
}

// `keepdims=False` and `mode=edge` are variables, which match anything: seldom what was meant.
static void warn_if_like_constant(Compiler *compiler, const Syntax *variable,
                                  const ParamSpec *spec) {
    const char *name = variable->name, *meant = constant_meant_by(name);
    for (const char *const *choice = spec ? spec->choices : NULL; choice && *choice; choice++)
        if (string_equal(name, *choice))
            meant = arena_format(compiler->arena, "\"%s\"", name);
    if (meant)
        report_warning_at(
            compiler->unit->diagnostics, compiler->entry->file->source, variable->span,
            "'%s' is a variable, which matches anything; did you mean %s?", name, meant);
}

// After an error, so that the clauses can still read the names that the pattern meant to bind.
static Pattern salvage(Compiler *compiler, const Syntax *syntax) {
    for (int i = 0; i < syntax->args.count; i++)
        salvage(compiler, syntax->args.items[i]);
    if ((syntax->kind == EXPR_VARIABLE || syntax->kind == SYNTAX_AS) &&
        !is_constant_name(syntax->name) && !compiler_lookup(compiler, syntax->name))
        compiler_bind(compiler, syntax->name, syntax->name_span, compiler_give_up(compiler));
    return new_pattern(compiler, PATTERN_ANY, syntax->span);
}

static Pattern reject(Compiler *compiler, const Syntax *syntax, const char *reason) {
    compiler_error(compiler, syntax->span, "%s", reason);
    return salvage(compiler, syntax);
}

// ---- Constants

// Whether the syntax names no variable and no op. `bound` holds those of its comprehensions.
static bool is_constant(const Compiler *compiler, const Syntax *syntax, const ScopedName *bound) {
    if (syntax->kind == EXPR_VARIABLE) {
        for (const ScopedName *binding = bound; binding; binding = binding->outer)
            if (string_equal(binding->name, syntax->name))
                return true;
        return is_constant_name(syntax->name);
    }
    if (syntax->kind == SYNTAX_AS ||
        (syntax->kind == EXPR_CALL && builtin_named(syntax->name) == BUILTIN_COUNT &&
         !unit_find_def(compiler, syntax->name)))
        return false;
    ScopedName inner = {.name = syntax->name, .outer = bound};
    for (int i = 0; i < syntax->args.count; i++)
        if (!is_constant(compiler, syntax->args.items[i],
                         syntax->kind == EXPR_COMPREHENSION && i > 0 ? &inner : bound))
            return false;
    return true;
}

static const Expr *compile_value(PatternCompiler *patterns, const Syntax *syntax, Want want) {
    Compiler *compiler = patterns->compiler;
    const ScopedName *scope = compiler->scope;
    compiler->scope = patterns->outside;
    Expr expr = compile_constant(compiler, syntax, want, "a value in a pattern").expr;
    compiler->scope = scope;
    if (expr.kind == EXPR_BOOL)
        expr.kind = EXPR_INT;
    Datum value;
    if (expr.arg_count > 0)
        compiler_evaluate(compiler, &expr, syntax->span, &value);
    return COPY_ARRAY(compiler->arena, Expr, &expr, 1);
}

// ---- Calls

typedef struct CallPattern {
    Pattern *pattern;
    ParamPattern *params;
    bool *given;
    VEC(Pattern) operands;
    int runs;
    const Syntax *rest;
    bool puzzled;
} CallPattern;

static Pattern new_call(Compiler *compiler, const Op *op, Span span, ParamPattern **params) {
    Pattern pattern = new_pattern(compiler, PATTERN_CALL, span);
    pattern.op = op;
    pattern.params = *params = NEW_ARRAY(compiler->arena, ParamPattern, op->param_count);
    for (int i = 0; i < op->param_count; i++)
        (*params)[i].slot = NO_SLOT;
    return pattern;
}

static void add_param(PatternCompiler *patterns, CallPattern *call, const Syntax *argument,
                      int position) {
    Compiler *compiler = patterns->compiler;
    const Op *op = call->pattern->op;
    int index = call_param(compiler, op, argument, position, call->given);
    if (index < 0) {
        call->puzzled = true;
        salvage(compiler, argument);
        return;
    }
    ParamPattern *param = &call->params[index];
    if (argument->kind != EXPR_KEYWORD && argument->kind != EXPR_LIST) {
        Pattern tensor = compile_operand(patterns, argument);
        param->kind = PARAM_PATTERN_TENSOR;
        param->tensor = COPY_ARRAY(compiler->arena, Pattern, &tensor, 1);
        return;
    }
    const Syntax *value = argument->kind == EXPR_LIST ? argument : argument->args.items[0];
    if (value->kind == EXPR_VARIABLE && !is_constant_name(value->name)) {
        warn_if_like_constant(compiler, value, &op->params[index]);
        param->kind = PARAM_PATTERN_BIND;
        param->slot =
            bind(compiler, value, (Typed){.kinds = kinds_of_param(op->params[index].kind)});
    } else if (is_constant(compiler, value, patterns->outside)) {
        param->kind = PARAM_PATTERN_EQUAL;
        param->value = compile_value(patterns, value, call_want(compiler, op, index, false));
        call_check_choice(compiler, &op->params[index], param->value, value->span);
    } else {
        reject(compiler, value,
               "a parameter matches a name or a constant; bind it to a name and test that with "
               "'where'");
    }
}

static Pattern compile_outputs(PatternCompiler *patterns, const Syntax *syntax);

static void add_operand(PatternCompiler *patterns, CallPattern *call, const Syntax *argument) {
    bool is_run = argument->kind == EXPR_SPREAD;
    if (call->operands.count == MAX_CASE_SIZE)
        compiler_error(patterns->compiler, argument->span, "there are too many operands");
    Pattern operand = is_run ? compile_outputs(patterns, argument->args.items[0])
                             : compile_operand(patterns, argument);
    call->runs += is_run;
    PUSH(patterns->compiler->arena, call->operands, operand);
}

static void finish_params(Compiler *compiler, CallPattern *call, const Syntax *syntax) {
    const Op *op = call->pattern->op;
    for (int i = 0; i < op->param_count; i++) {
        if (call->given[i])
            continue;
        if (call->rest)
            call->params[i].kind = PARAM_PATTERN_REST;
        else if (op->params[i].required && !call->puzzled)
            compiler_error(compiler, syntax->span,
                           "'%s' has no default, so this %s matches nothing; write %s=_ or **_",
                           op->params[i].name, op->name, op->params[i].name);
    }
    if (call->rest) {
        Typed rest = {.kinds = KIND_PARAMS,
                      .rest_of = COPY_ARRAY(compiler->arena, Pattern, call->pattern, 1)};
        call->pattern->rest_slot = bind(compiler, call->rest, rest);
    }
}

static const char *hint_for_function(Compiler *compiler, const char *name) {
    if (string_equal(name, "grad"))
        return "; declare op FGrad(g, x) { => grad(F(x), x, g) } and match FGrad";
    Suggestion suggestion = {.word = name};
    unit_offer_ops(compiler, &suggestion);
    return compiler_suggest(compiler, &suggestion);
}

static const Op *find_op(Compiler *compiler, const Syntax *call) {
    const Op *op = NULL;
    if (call_names_op(compiler, call, &op))
        return op;
    if (unit_find_def(compiler, call->name) || builtin_named(call->name) != BUILTIN_COUNT)
        compiler_error(compiler, call->name_span,
                       "'%s' is a function, and a pattern matches only ops%s", call->name,
                       hint_for_function(compiler, call->name));
    else
        call_report_unknown(compiler, call);
    return NULL;
}

// The first output of a call.
static Pattern compile_op_pattern(PatternCompiler *patterns, const Syntax *syntax) {
    Compiler *compiler = patterns->compiler;
    const Op *op = find_op(compiler, syntax);
    if (!op || !call_check_order(compiler, syntax))
        return salvage(compiler, syntax);
    CallPattern call = {.given = NEW_ARRAY(compiler->arena, bool, op->param_count)};
    Pattern pattern = new_call(compiler, op, syntax->span, &call.params);
    call.pattern = &pattern;
    for (int i = 0; i < syntax->args.count; i++) {
        const Syntax *argument = syntax->args.items[i];
        if (argument->kind == EXPR_PARAMS && call.rest)
            reject(compiler, argument, "one '**' takes all the other parameters");
        else if (argument->kind == EXPR_PARAMS)
            call.rest = argument->args.items[0];
        else if (argument->kind != EXPR_KEYWORD &&
                 (call.runs || argument->kind == EXPR_SPREAD || call_takes_operand(op, i)))
            add_operand(patterns, &call, argument);
        else
            add_param(patterns, &call, argument, i);
    }
    call_check_operands(compiler, op, syntax->span, call.operands.count - call.runs, call.runs > 0);
    finish_params(compiler, &call, syntax);
    pattern.operands = call.operands.items;
    pattern.operand_count = call.operands.count;
    return pattern;
}

static Pattern compile_arithmetic(PatternCompiler *patterns, const Syntax *syntax, OpCode code) {
    Compiler *compiler = patterns->compiler;
    ParamPattern *params = NULL;
    Pattern pattern =
        new_call(compiler, op_of(compiler->unit->library->ops, code), syntax->span, &params);
    Pattern *operands = NEW_ARRAY(compiler->arena, Pattern, syntax->args.count);
    for (int i = 0; i < syntax->args.count; i++)
        operands[i] = compile_operand(patterns, syntax->args.items[i]);
    pattern.operands = operands;
    pattern.operand_count = syntax->args.count;
    return pattern;
}

static Pattern compile_one_output(PatternCompiler *patterns, const Syntax *syntax) {
    Compiler *compiler = patterns->compiler;
    const Syntax *call = syntax->args.items[0], *index = syntax->args.items[1];
    if (call->kind != EXPR_CALL || index->kind != EXPR_INT)
        return reject(compiler, syntax,
                      "in a pattern, an index picks an output of a call and counts from 0, as in "
                      "Split(x, **_)[1]");
    Pattern pattern = compile_op_pattern(patterns, call);
    int64_t output = compile_literal(compiler, index, false).expr.integer;
    if (pattern.op && output > (call_may_have_several_outputs(pattern.op) ? INT32_MAX : 0))
        compiler_error(compiler, index->span, "%s has no such output", pattern.op->name);
    pattern.output = (int)output;
    pattern.span = compiler_span(compiler, syntax->span);
    return pattern;
}

// ---- Operands

static Pattern with_name(Compiler *compiler, Pattern pattern, const Syntax *as, Kinds kinds) {
    int *slot = pattern.slot == NO_SLOT ? &pattern.slot : &pattern.alias;
    if (*slot != NO_SLOT)
        compiler_error(compiler, as->name_span, "this part of the pattern has two names already");
    *slot = bind(compiler, as, (Typed){.kinds = kinds});
    return pattern;
}

// What follows a star: a run of operands, or all the outputs of a call.
static Pattern compile_outputs(PatternCompiler *patterns, const Syntax *syntax) {
    Compiler *compiler = patterns->compiler;
    Kinds tensors = KINDS_LIST(KIND_TENSOR);
    if (syntax->kind == SYNTAX_AS)
        return with_name(compiler, compile_outputs(patterns, syntax->args.items[0]), syntax,
                         tensors);
    if (syntax->kind == EXPR_VARIABLE)
        return with_name(compiler, new_pattern(compiler, PATTERN_RUN, syntax->span), syntax,
                         tensors);
    if (syntax->kind != EXPR_CALL)
        return reject(compiler, syntax, "'*' takes a name, or a call that has several outputs");
    Pattern pattern = compile_op_pattern(patterns, syntax);
    if (pattern.op && !call_may_have_several_outputs(pattern.op))
        compiler_error(compiler, syntax->span, "%s has one output, so it needs no '*'",
                       pattern.op->name);
    pattern.kind = pattern.op ? PATTERN_OUTPUTS : pattern.kind;
    return pattern;
}

static Pattern compile_single_call(PatternCompiler *patterns, const Syntax *syntax) {
    Pattern pattern = compile_op_pattern(patterns, syntax);
    if (pattern.op && pattern.op->flags & OP_LIST_RESULT)
        compiler_error(patterns->compiler, syntax->span,
                       "%s stands for a list; pick one output with [i], or take all with '*'",
                       pattern.op->name);
    return pattern;
}

static Pattern dispatch(PatternCompiler *patterns, const Syntax *syntax) {
    Compiler *compiler = patterns->compiler;
    if (is_constant(compiler, syntax, NULL)) {
        Pattern pattern = new_pattern(compiler, PATTERN_LITERAL, syntax->span);
        pattern.literal = compile_value(patterns, syntax,
                                        (Want){KINDS_NUMBER, "a constant operand in a pattern"});
        return pattern;
    }
    switch (syntax->kind) {
    case EXPR_VARIABLE:
        warn_if_like_constant(compiler, syntax, NULL);
        return with_name(compiler, new_pattern(compiler, PATTERN_ANY, syntax->span), syntax,
                         KIND_TENSOR);
    case SYNTAX_AS:
        return with_name(compiler, compile_operand(patterns, syntax->args.items[0]), syntax,
                         KIND_TENSOR);
    case EXPR_CALL:
        return compile_single_call(patterns, syntax);
    case EXPR_INDEX:
        return compile_one_output(patterns, syntax);
    case EXPR_ADD:
        return compile_arithmetic(patterns, syntax, OP_ADD);
    case EXPR_SUBTRACT:
        return compile_arithmetic(patterns, syntax, OP_SUB);
    case EXPR_MULTIPLY:
        return compile_arithmetic(patterns, syntax, OP_MUL);
    case EXPR_DIVIDE:
        return compile_arithmetic(patterns, syntax, OP_DIV);
    case EXPR_NEGATE:
        return compile_arithmetic(patterns, syntax, OP_NEG);
    case EXPR_IF:
        return reject(compiler, syntax, "a pattern has no alternatives; use 'for', or two rules");
    default:
        return reject(compiler, syntax,
                      "a pattern is made of names, numbers, ops and + - * /; write an op such as "
                      "Less(a, b) by its name, and a condition after 'where'");
    }
}

static Pattern compile_operand(PatternCompiler *patterns, const Syntax *syntax) {
    Compiler *compiler = patterns->compiler;
    if (!compiler_enter(compiler, syntax->span))
        return salvage(compiler, syntax);
    Pattern pattern = dispatch(patterns, syntax);
    compiler_leave(compiler);
    return pattern;
}

// ---- Roots

static bool calls_list_op(Compiler *compiler, const Syntax *syntax) {
    while (syntax->kind == SYNTAX_AS)
        syntax = syntax->args.items[0];
    const Op *op = NULL;
    return syntax->kind == EXPR_CALL && call_names_op(compiler, syntax, &op) && op &&
           op->flags & OP_LIST_RESULT;
}

static Pattern compile_root(PatternCompiler *patterns, const Syntax *syntax, bool all_outputs) {
    Compiler *compiler = patterns->compiler;
    Pattern root =
        all_outputs ? compile_outputs(patterns, syntax) : compile_operand(patterns, syntax);
    if (!root.op && !compiler->failed)
        compiler_error(compiler, syntax->span, "a pattern must start with an op");
    return root;
}

void compile_pattern(Compiler *compiler, const Syntax *syntax, RuleCase *rule_case) {
    PatternCompiler patterns = {compiler, compiler->scope};
    if (syntax->kind == SYNTAX_AS && string_equal(syntax->name, "out"))
        syntax = syntax->args.items[0];
    bool is_list = syntax->kind == EXPR_LIST && syntax->args.count > 0;
    int count = is_list ? syntax->args.count : 1;
    Pattern *roots = NEW_ARRAY(compiler->arena, Pattern, count);
    if (!is_list)
        roots[0] = compile_root(&patterns, syntax, calls_list_op(compiler, syntax));
    for (int i = 0; is_list && i < count; i++) {
        const Syntax *item = syntax->args.items[i];
        bool spread = item->kind == EXPR_SPREAD;
        roots[i] = compile_root(&patterns, spread ? item->args.items[0] : item, spread);
    }

    rule_case->roots = roots;
    rule_case->root_count = count;
    rule_case->list_result = is_list || roots[0].kind == PATTERN_OUTPUTS;
    Kinds out = rule_case->list_result ? KINDS_LIST(KIND_TENSOR) : KIND_TENSOR;
    rule_case->out_slot = compiler_bind(compiler, "out", syntax->span,
                                        (Typed){.kinds = compiler->failed ? KINDS_ANY : out});
    if (count > MAX_ROOTS)
        compiler_error(compiler, syntax->span, "a pattern has at most %d roots", MAX_ROOTS);
    else if (!compiler->failed &&
             !roots_are_joined(compiler->arena, roots, count, compiler->slots.count))
        compiler_error(compiler, syntax->span,
                       "the patterns in a list must be joined by the tensors that they share");
}
