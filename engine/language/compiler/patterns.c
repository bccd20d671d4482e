// Compiles the syntax of an expression as a pattern, once expansion.c has made it plain.
#include "language/compiler/patterns.h"

#include "ops/declared.h"

Pattern new_pattern(const Compiler *compiler, PatternKind kind, Span span) {
    return (Pattern){.kind = kind,
                     .slot = NO_SLOT,
                     .alias = NO_SLOT,
                     .rest_slot = NO_SLOT,
                     .span = compiler_span(compiler, span)};
}

int bind_in_pattern(Compiler *compiler, const Syntax *syntax, Typed value) {
    const char *name = syntax->name;
    if (string_equal(name, "_"))
        return NO_SLOT;
    const ScopedName *met = compiler_lookup(compiler, name);
    if (string_equal(name, "out"))
        compiler_error(compiler, syntax->name_span, "'out' names the result of the whole pattern");
    else if (met ? met->value.expr.kind == EXPR_OP_NAME : unit_has_op(compiler, name))
        compiler_error(compiler, syntax->name_span, "'%s' is an op; match it as %s(...)", name,
                       name);
    else if (met && met->value.expr.kind != EXPR_VARIABLE)
        compiler_error(compiler, syntax->name_span, "'%s' is a value of the 'for'", name);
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
    const Source *source = compiler->entry->file->source;
    // Each case comes by here.
    if (meant && !(compiler->allowed & 1U << WARNING_VARIABLE) &&
        pointer_set_add(&compiler->unit->warned_places, source->text + variable->span.offset))
        report_warning_at(compiler->unit->diagnostics, source, variable->span,
                          "'%s' is a variable, which matches anything; did you mean %s?" SILENCING,
                          name, meant, rule_warning_names[WARNING_VARIABLE]);
}

Pattern salvage_pattern(Compiler *compiler, const Syntax *syntax) {
    for (int i = 0; i < syntax->args.count; i++)
        salvage_pattern(compiler, syntax->args.items[i]);
    if ((syntax->kind == EXPR_VARIABLE || syntax->kind == SYNTAX_AS) &&
        !is_constant_name(syntax->name) && !compiler_lookup(compiler, syntax->name))
        compiler_bind(compiler, syntax->name, syntax->name_span, compiler_give_up(compiler));
    return new_pattern(compiler, PATTERN_ANY, syntax->span);
}

Pattern reject_pattern(Compiler *compiler, const Syntax *syntax, const char *reason) {
    compiler_error(compiler, syntax->span, "%s", reason);
    return salvage_pattern(compiler, syntax);
}

// ---- Constants

// `outer`, and the names that a target binds.
static const ScopedName *with_targets(Arena *arena, const Syntax *target, const ScopedName *outer) {
    if (target->kind == EXPR_VARIABLE)
        return COPY_ARRAY(arena, ScopedName, (&(ScopedName){.name = target->name, .outer = outer}),
                          1);
    for (int i = 0; i < target->args.count; i++)
        outer = with_targets(arena, target->args.items[i], outer);
    return outer;
}

bool is_constant_syntax(const Compiler *compiler, const Syntax *syntax, const ScopedName *bound) {
    if (syntax->kind == EXPR_VARIABLE) {
        for (const ScopedName *binding = bound; binding; binding = binding->outer)
            if (string_equal(binding->name, syntax->name))
                return true;
        return is_constant_name(syntax->name);
    }
    if (syntax->kind == SYNTAX_AS ||
        (syntax->kind == EXPR_CALL && builtin_named(syntax->name) == BUILTIN_COUNT &&
         !unit_find_def(compiler, syntax->name) && !calls_word(compiler, syntax, "zip")))
        return false;
    ScopedName inner = {.name = syntax->name, .outer = bound};
    if (syntax->target)
        inner.outer = with_targets(compiler->arena, syntax->target, bound);
    for (int i = 0; i < syntax->args.count; i++)
        if (!is_constant_syntax(compiler, syntax->args.items[i],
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
    int runs, positions; // The second counts the arguments that are operands, or "" in their place.
    bool has_each;
    int open_slot; // Of a last *xs that may hold gaps, or NO_SLOT.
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
        salvage_pattern(compiler, argument);
        return;
    }
    ParamPattern *param = &call->params[index];
    const Syntax *value = argument->kind == EXPR_KEYWORD ? argument->args.items[0] : argument;
    if (is_left_out_syntax(value) && op->params[index].kind != PARAM_STRING) {
        if (op->params[index].required)
            compiler_error(compiler, value->span, "'%s' of %s cannot be left out",
                           op->params[index].name, op->name);
        return;
    }
    if (argument->kind != EXPR_KEYWORD && argument->kind != EXPR_LIST) {
        Pattern tensor = compile_operand(patterns, argument);
        param->kind = PARAM_PATTERN_TENSOR;
        param->tensor = COPY_ARRAY(compiler->arena, Pattern, &tensor, 1);
        return;
    }
    if (value->kind == EXPR_VARIABLE && !is_constant_syntax(compiler, value, patterns->outside)) {
        warn_if_like_constant(compiler, value, &op->params[index]);
        param->kind = PARAM_PATTERN_BIND;
        param->slot = bind_in_pattern(compiler, value,
                                      (Typed){.kinds = kinds_of_param(op->params[index].kind)});
    } else if (is_constant_syntax(compiler, value, patterns->outside)) {
        param->kind = PARAM_PATTERN_EQUAL;
        param->value = compile_value(patterns, value, call_want(compiler, op, index, false));
        call_check_choice(compiler, &op->params[index], param->value, value->span);
    } else {
        reject_pattern(
            compiler, value,
            "a parameter matches a name or a constant; bind it to a name and test that with "
            "'where'");
    }
}

static Pattern compile_outputs(PatternCompiler *patterns, const Syntax *syntax);

int hidden_slot(Compiler *compiler, Span span) {
    return compiler_bind(compiler, "_", span, (Typed){0});
}

// What a recurrent op has in the place of an operand that is left out.
static Pattern empty_tensor(PatternCompiler *patterns, Span span) {
    Compiler *compiler = patterns->compiler;
    Pattern pattern = new_pattern(compiler, PATTERN_ANY, span);
    pattern.slot = hidden_slot(compiler, span);
    Typed count =
        compiler_builtin(compiler, BUILTIN_NUMEL, span, KIND_INT,
                         compiler_variable(compiler, pattern.slot, KIND_TENSOR, span).expr);
    Typed is_empty = compiler_operator(compiler, EXPR_EQUAL, span, KIND_BOOL, count.expr,
                                       compiler_integer(compiler, 0, span).expr);
    PUSH(compiler->arena, *patterns->clauses,
         compiler_node(compiler, EXPR_WHERE, span, 0, 1, &is_empty.expr).expr);
    return pattern;
}

// How many of the first `count` arguments remain without the "" at their end.
static int count_up_to_last_given(const Syntax *call, int count) {
    while (count > 0 && is_left_out_syntax(call->args.items[count - 1]))
        count--;
    return count;
}

static void add_operand(PatternCompiler *patterns, CallPattern *call, const Syntax *syntax,
                        int position) {
    Compiler *compiler = patterns->compiler;
    const Op *op = call->pattern->op;
    const Syntax *argument = syntax->args.items[position];
    bool is_run = argument->kind == EXPR_SPREAD;
    if (call->operands.count == MAX_CASE_SIZE)
        compiler_error(compiler, argument->span, "there are too many operands");
    Pattern operand;
    if (is_left_out_syntax(argument)) {
        if (!(op->flags & OP_RECURRENT) ||
            position >= count_up_to_last_given(syntax, call->positions))
            return;
        operand = empty_tensor(patterns, argument->span);
    } else if (is_run && op_gaps_param(op) >= 0 && !call->runs && !patterns->in_each &&
               position == call->positions - 1 && argument->args.items[0]->kind == EXPR_VARIABLE) {
        operand = new_pattern(compiler, PATTERN_RUN, argument->span);
        operand.slot = call->open_slot = hidden_slot(compiler, argument->span);
    } else {
        operand = is_run ? compile_outputs(patterns, argument->args.items[0])
                         : compile_operand(patterns, argument);
    }
    call->runs += is_run;
    call->has_each |= operand.kind == PATTERN_EACH;
    if (is_run && call->has_each && call->runs > 1)
        compiler_error(compiler, argument->span,
                       "a run with a pattern must be the only run among a call's operands");
    PUSH(compiler->arena, call->operands, operand);
}

// The pattern says where the gaps are, except within a last *xs.
static void finish_gaps(PatternCompiler *patterns, CallPattern *call, const Syntax *syntax) {
    Compiler *compiler = patterns->compiler;
    const Op *op = call->pattern->op;
    bool is_open = call->open_slot != NO_SLOT, after_run = false;
    int count = call->positions - is_open, end = count_up_to_last_given(syntax, count);
    GappedRun run = {.operands = call->open_slot, .start = count - (op->operand_count - 1)};
    for (int i = 0; i < (is_open ? count : end) && !compiler->failed; i++) {
        const Syntax *argument = syntax->args.items[i];
        after_run |= argument->kind == EXPR_SPREAD;
        if (!is_left_out_syntax(argument))
            continue;
        if (after_run)
            compiler_error(compiler, argument->span, "after a run, this has no fixed position");
        check_gap(compiler, op, i, argument->span);
        PUSH(compiler->arena, run.stated, i - (op->operand_count - 1));
        if (i < end)
            PUSH(compiler->arena, run.inner, i - (op->operand_count - 1));
    }
    int index = op_gaps_param(op);
    if (index < 0)
        return;
    call->given[index] = true;
    if (!is_open) {
        call->params[index].kind = PARAM_PATTERN_EQUAL;
        call->params[index].value = compile_gaps(compiler, run.inner, syntax->span);
        return;
    }
    run.syntax = syntax->args.items[count]->args.items[0];
    call->params[index].kind = PARAM_PATTERN_BIND;
    call->params[index].slot = run.gaps = hidden_slot(compiler, syntax->span);
    PUSH(compiler->arena, patterns->gapped_runs, run);
}

static void name_gapped_run(PatternCompiler *patterns, const GappedRun *run) {
    Compiler *compiler = patterns->compiler;
    const Syntax *name = run->syntax;
    Typed list = compile_run_with_gaps(compiler, run);
    if (!compiler_lookup(compiler, name->name)) {
        compiler_store(compiler, name->name, name->span, list, patterns->clauses);
        return;
    }
    Want want = {KINDS_LIST(KIND_TENSOR), "a name that stands for a run", 0};
    Typed same = compiler_operator(compiler, EXPR_EQUAL, name->span, KIND_BOOL, list.expr,
                                   compile_expr(compiler, name, want).expr);
    PUSH(compiler->arena, *patterns->clauses,
         compiler_node(compiler, EXPR_WHERE, name->span, 0, 1, &same.expr).expr);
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
        call->pattern->rest_slot = bind_in_pattern(compiler, call->rest, rest);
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
        return salvage_pattern(compiler, syntax);
    CallPattern call = {.given = NEW_ARRAY(compiler->arena, bool, op->param_count),
                        .open_slot = NO_SLOT};
    Pattern pattern = new_call(compiler, op, syntax->span, &call.params);
    call.pattern = &pattern;
    for (bool after_run = false; call.positions < syntax->args.count; call.positions++) {
        ExprKind kind = syntax->args.items[call.positions]->kind;
        after_run |= kind == EXPR_SPREAD;
        if (kind == EXPR_KEYWORD || kind == EXPR_PARAMS ||
            !(after_run || call_takes_operand(op, call.positions)))
            break;
    }
    for (int i = 0; i < syntax->args.count; i++) {
        const Syntax *argument = syntax->args.items[i];
        if (argument->kind == EXPR_PARAMS && call.rest)
            reject_pattern(compiler, argument, "one '**' takes all the other parameters");
        else if (argument->kind == EXPR_PARAMS)
            call.rest = argument->args.items[0];
        else if (i < call.positions)
            add_operand(patterns, &call, syntax, i);
        else
            add_param(patterns, &call, argument, i);
    }
    finish_gaps(patterns, &call, syntax);
    call_check_operands(compiler, op, syntax->span,
                        count_up_to_last_given(syntax, call.positions) - call.runs, call.runs > 0);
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
        return reject_pattern(
            compiler, syntax,
            "in a pattern, an index picks an output of a call and counts from 0, as in "
            "Split(x, **_)[1]");
    Pattern pattern = compile_op_pattern(patterns, call);
    int64_t output = compile_literal(compiler, index, false).expr.integer;
    if (pattern.op && output > (op_may_have_several_outputs(pattern.op) ? INT32_MAX : 0))
        compiler_error(compiler, index->span, "%s has no such output", pattern.op->name);
    pattern.output = (int)output;
    pattern.span = compiler_span(compiler, syntax->span);
    return pattern;
}

// ---- Operands

static Pattern with_name(Compiler *compiler, Pattern pattern, const Syntax *as, Kinds kinds) {
    // A part may get any number of names through named patterns. They share its slot.
    const char **first = pattern.slot == NO_SLOT ? NULL : &compiler->slots.items[pattern.slot];
    if (first && (is_hidden_name(*first) || is_hidden_name(as->name)) &&
        !string_equal(as->name, "_") && !string_equal(as->name, "out") &&
        !compiler_lookup(compiler, as->name)) {
        *first = is_hidden_name(*first) ? as->name : *first;
        compiler_alias(compiler, as->name, as->name_span,
                       compiler_variable(compiler, pattern.slot, kinds, as->name_span));
        return pattern;
    }
    int *slot = pattern.slot == NO_SLOT ? &pattern.slot : &pattern.alias;
    if (*slot != NO_SLOT)
        compiler_error(compiler, as->name_span, "this part of the pattern has two names already");
    *slot = bind_in_pattern(compiler, as, (Typed){.kinds = kinds});
    return pattern;
}

// What follows a star: a run of operands, or all the outputs of a call.
static Pattern compile_outputs(PatternCompiler *patterns, const Syntax *syntax) {
    Compiler *compiler = patterns->compiler;
    Kinds tensors = KINDS_LIST(KIND_TENSOR);
    const Syntax *named = syntax->kind == SYNTAX_AS ? syntax->args.items[0] : syntax;
    if (named->kind == EXPR_COMPREHENSION)
        return compile_each_run(patterns, named, named == syntax ? NULL : syntax);
    if (syntax->kind == SYNTAX_AS && named->kind == SYNTAX_AS &&
        named->args.items[0]->kind != EXPR_VARIABLE && named->args.items[0]->kind != EXPR_CALL)
        return reject_pattern(compiler, syntax, "this run has two names already");
    if (syntax->kind == SYNTAX_AS)
        return with_name(compiler, compile_outputs(patterns, syntax->args.items[0]), syntax,
                         tensors);
    if (syntax->kind == EXPR_VARIABLE)
        return with_name(compiler, new_pattern(compiler, PATTERN_RUN, syntax->span), syntax,
                         tensors);
    if (syntax->kind != EXPR_CALL)
        return reject_pattern(compiler, syntax,
                              "'*' takes a name, or a call that has several outputs");
    Pattern pattern = compile_op_pattern(patterns, syntax);
    if (pattern.op && !op_may_have_several_outputs(pattern.op))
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
    const ScopedName *loop =
        syntax->kind == EXPR_VARIABLE ? compiler_lookup(compiler, syntax->name) : NULL;
    if (is_left_out_syntax(syntax))
        return reject_pattern(compiler, syntax, "only an optional input of an op can be left out");
    if (is_constant_syntax(compiler, syntax, patterns->outside) &&
        !(loop && loop->value.kinds == KIND_OP)) {
        Pattern pattern = new_pattern(compiler, PATTERN_LITERAL, syntax->span);
        pattern.literal = compile_value(patterns, syntax,
                                        (Want){KINDS_NUMBER, "a constant operand in a pattern", 0});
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
        return reject_pattern(compiler, syntax, "alternatives are written P | Q");
    default:
        return reject_pattern(
            compiler, syntax,
            "a pattern is made of names, numbers, ops and + - * /; write an op such as "
            "Less(a, b) by its name, and a condition after 'where'");
    }
}

Pattern compile_operand(PatternCompiler *patterns, const Syntax *syntax) {
    Compiler *compiler = patterns->compiler;
    if (!compiler_enter(compiler, syntax->span))
        return salvage_pattern(compiler, syntax);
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

// An `accept` item may name its nodes as files do, which needs no definition of their op.
static Pattern compile_file_name(PatternCompiler *patterns, const Syntax *syntax) {
    Compiler *compiler = patterns->compiler;
    Pattern root = new_pattern(compiler, PATTERN_LITERAL, syntax->span);
    root.literal = compile_value(patterns, syntax, (Want){KIND_STRING, "the name of an op", 0});
    const char *name = root.literal->kind == EXPR_STRING ? root.literal->string : "";
    const char *star = strchr(name, '*');
    if (!compiler->failed && (!*name || (star && (star[1] || !string_ends_with(name, ".*")))))
        compiler_error(
            compiler, syntax->span,
            "name an op as in \"com.example.Blur\", or a domain as in \"com.example.*\"");
    return root;
}

static Pattern compile_root(PatternCompiler *patterns, const Syntax *syntax, bool all_outputs) {
    Compiler *compiler = patterns->compiler;
    const ScopedName *loop =
        syntax->kind == EXPR_VARIABLE ? compiler_lookup(compiler, syntax->name) : NULL;
    if (compiler->entry->item->kind == ITEM_ACCEPT &&
        (syntax->kind == EXPR_STRING || (loop && loop->value.kinds == KIND_STRING)))
        return compile_file_name(patterns, syntax);
    Pattern root =
        all_outputs ? compile_outputs(patterns, syntax) : compile_operand(patterns, syntax);
    if (!root.op && !compiler->failed && compiler->entry->item->kind != ITEM_PATTERN)
        compiler_error(compiler, syntax->span, "a pattern must start with an op");
    return root;
}

void compile_pattern(Compiler *compiler, const Syntax *syntax, RuleCase *rule_case,
                     ExprVec *clauses) {
    PatternCompiler patterns = {
        .compiler = compiler, .outside = compiler->scope, .clauses = clauses};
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

    for (int i = 0; i < patterns.lists.count; i++)
        name_gathered_list(compiler, patterns.lists.items[i]);
    for (int i = 0; i < patterns.gapped_runs.count; i++)
        name_gapped_run(&patterns, &patterns.gapped_runs.items[i]);
    rule_case->roots = roots;
    rule_case->root_count = count;
    rule_case->list_result = is_list || roots[0].kind == PATTERN_OUTPUTS;
    Kinds out = rule_case->list_result ? KINDS_LIST(KIND_TENSOR) : KIND_TENSOR;
    bool has_out = compiler->entry->item->kind != ITEM_PATTERN && (roots->op || compiler->failed);
    rule_case->out_slot = compiler_bind(compiler, has_out ? "out" : "_", syntax->span,
                                        (Typed){.kinds = compiler->failed ? KINDS_ANY : out});
    if (count > MAX_ROOTS)
        compiler_error(compiler, syntax->span, "a pattern has at most %d roots", MAX_ROOTS);
    else if (!compiler->failed && roots->kind != PATTERN_LITERAL &&
             !roots_are_joined(compiler->arena, roots, count, compiler->slots.count))
        compiler_error(compiler, syntax->span,
                       "the patterns in a list must be joined by the tensors that they share");
}
