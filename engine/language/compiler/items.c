// Compiles `rule` and `inplace` items, and the flags of every item.
#include "language/compiler/compiler.h"

enum { INPLACE_PRIORITY = 10 };

static const struct {
    const char *name;
    Kinds kinds; // The empty set for a flag that takes no value.
    bool for_op;
    const char *example;
} flag_specs[FLAG_COUNT] = {
    [FLAG_REAL] = {.name = "real"},
    [FLAG_MANDATORY] = {.name = "mandatory"},
    [FLAG_LOWER] = {.name = "lower"},
    [FLAG_OFF] = {.name = "off"},
    [FLAG_PRIORITY] = {"priority", KIND_INT, false, "5"},
    [FLAG_TAGS] = {"tags", KINDS_LIST(KIND_STRING), false, "[\"fast_math\"]"},
    [FLAG_DOMAIN] = {"domain", KIND_STRING, true, "\"ai.graphcore\""},
    [FLAG_NAME] = {"name", KIND_STRING, true, "\"Gelu\""},
    [FLAG_SINCE] = {"since", KIND_INT, true, "13"},
    [FLAG_INPUTS] = {"inputs", KINDS_LIST(KIND_STRING), true, "[\"axes\"]"},
    [FLAG_WINDOW] = {"window", KINDS_LIST(KIND_STRING), true, "[\"x\", \"w\"]"},
    [FLAG_QUANTIZES] = {.name = "quantizes", .for_op = true},
    [FLAG_DEQUANTIZES] = {.name = "dequantizes", .for_op = true},
    [FLAG_PRIMITIVE] = {.name = "primitive", .for_op = true},
};

static Flag find_flag(Compiler *compiler, const Syntax *syntax) {
    if (syntax->kind != EXPR_VARIABLE && syntax->kind != EXPR_KEYWORD) {
        compiler_error(compiler, syntax->span, "a flag is a name, or name=value");
        return FLAG_COUNT;
    }
    Suggestion suggestion = {.word = syntax->name};
    Text known = {.arena = compiler->arena};
    for (int i = 0; i < FLAG_COUNT; i++) {
        if (string_equal(syntax->name, flag_specs[i].name))
            return (Flag)i;
        text_format(&known, "%s%s", i ? ", " : "; the flags are ", flag_specs[i].name);
        suggestion_offer(&suggestion, flag_specs[i].name);
    }
    compiler_error(compiler, syntax->name_span, "unknown flag '%s'%s", syntax->name,
                   string_equal(syntax->name, "exact") ? "; a rule is exact unless it is 'real'"
                   : suggestion.best                   ? compiler_suggest(compiler, &suggestion)
                                                       : text_string(&known));
    return FLAG_COUNT;
}

// The compiler lets through a conditional that may be of the right kind.
static bool flag_value_fits(Flag flag, Datum value) {
    Kinds kinds = flag_specs[flag].kinds;
    if (kinds == KIND_INT)
        return value.kind == DATUM_INT && value.integer.value >= -MAX_FLAG_NUMBER &&
               value.integer.value <= MAX_FLAG_NUMBER;
    if (kinds == KIND_STRING)
        return value.kind == DATUM_STRING;
    for (int i = 0; value.kind == DATUM_LIST && i < value.count; i++)
        if (value.items[i].kind != DATUM_STRING)
            return false;
    return value.kind == DATUM_LIST;
}

static void compile_flag(Compiler *compiler, const Syntax *syntax, Flags *flags) {
    Flag flag = find_flag(compiler, syntax);
    if (flag == FLAG_COUNT)
        return;
    const char *name = syntax->name, *example = flag_specs[flag].example;
    Datum value = datum_bool(true);
    if (flag_specs[flag].for_op != (compiler->entry->item->kind == ITEM_OP)) {
        compiler_error(compiler, syntax->name_span, "'%s' is a flag of %s", name,
                       flag_specs[flag].for_op ? "an op" : "a rule, not of an op");
    } else if (flags->spans[flag].length) {
        compiler_error(compiler, syntax->name_span, "'%s' is given twice", name);
    } else if (!example && syntax->kind == EXPR_KEYWORD) {
        compiler_error(compiler, syntax->span, "'%s' takes no value", name);
    } else if (example && syntax->kind != EXPR_KEYWORD) {
        compiler_error(compiler, syntax->span, "'%s' needs a value, as in %s=%s", name, name,
                       example);
    } else if (example) {
        Want want = {flag_specs[flag].kinds, arena_format(compiler->arena, "'%s'", name)};
        Typed typed = compile_constant(compiler, syntax->args.items[0], want, "a flag");
        if (compiler_evaluate(compiler, &typed.expr, syntax->span, &value) &&
            !flag_value_fits(flag, value))
            compiler_error(compiler, syntax->span, "this value of '%s' is out of range", name);
    }
    flags->spans[flag] = syntax->span;
    if (!compiler->failed)
        flags->values[flag] = value;
}

Rule *compile_heading(Compiler *compiler, Flags *flags) {
    const Item *item = compiler->entry->item;
    const Source *source = compiler->entry->file->source;
    *flags = (Flags){0};
    for (int i = 0; item->flags && i < item->flags->args.count; i++)
        compile_flag(compiler, item->flags->args.items[i], flags);
    Rule *rule = NEW(compiler->arena, Rule);
    *rule = (Rule){
        .kind = item->kind == ITEM_OP        ? RULE_OP
                : item->kind == ITEM_INPLACE ? RULE_INPLACE
                                             : RULE_REWRITE,
        .name = item->name,
        .file = source->path,
        .line = item->line,
        .column = item->column,
        .doc = item->doc,
        .source =
            arena_string(compiler->arena, source->text + item->span.offset, item->span.length),
        .modifies = item->modifies,
    };
    return rule;
}

static void apply_flags(Compiler *compiler, const Flags *flags, Rule *rule) {
    const Datum *values = flags->values;
    rule->real = values[FLAG_REAL].kind != DATUM_UNBOUND;
    rule->mandatory = values[FLAG_MANDATORY].kind != DATUM_UNBOUND;
    rule->lower = values[FLAG_LOWER].kind != DATUM_UNBOUND;
    rule->off = values[FLAG_OFF].kind != DATUM_UNBOUND;
    if (rule->mandatory && rule->off)
        compiler_error(compiler, flags->spans[FLAG_OFF], "a mandatory rule cannot be off");
    rule->priority = rule->kind == RULE_INPLACE ? INPLACE_PRIORITY : 0;
    if (values[FLAG_PRIORITY].kind != DATUM_UNBOUND)
        rule->priority = (int)values[FLAG_PRIORITY].integer.value;
    const char **tags = NEW_ARRAY(compiler->arena, const char *, values[FLAG_TAGS].count);
    for (int i = 0; i < values[FLAG_TAGS].count; i++) {
        tags[i] = values[FLAG_TAGS].items[i].string;
        if (!*tags[i] || strpbrk(tags[i], ", \t\n"))
            compiler_error(compiler, flags->spans[FLAG_TAGS], "a tag is one word, with no comma");
    }
    rule->tags = tags;
    rule->tag_count = values[FLAG_TAGS].count;
}

// ---- Cases

static bool reads_slot(const Expr *expr, int slot) {
    for (int i = 0; i < expr->arg_count; i++)
        if (reads_slot(&expr->args[i], slot))
            return true;
    return expr->kind == EXPR_VARIABLE && expr->slot == slot;
}

// Whether a list as the replacement can mean that the root stands for all its outputs.
static bool root_may_widen(const RuleCase *rule_case, const Syntax *pattern) {
    return !rule_case->list_result && pattern->kind == EXPR_CALL && rule_case->roots->op &&
           call_may_have_several_outputs(rule_case->roots->op);
}

static Typed compile_replacement(Compiler *compiler, RuleCase *rule_case) {
    const Item *item = compiler->entry->item;
    const Syntax *syntax = item->body->args.items[item->body->args.count - 1];
    Kinds tensors = KINDS_LIST(KIND_TENSOR);
    bool may_widen = root_may_widen(rule_case, item->pattern);
    Want want = {rule_case->list_result ? tensors : KIND_TENSOR, "the replacement"};
    if (may_widen || compiler->failed)
        want.kinds = KIND_TENSOR | tensors;
    Typed body = compile_block(compiler, item->body, (ExprVec){0}, want);
    if (compiler->failed)
        return body;
    if (may_widen && !kinds_fit(body.kinds, KIND_TENSOR)) {
        if (reads_slot(&body.expr, rule_case->out_slot))
            compiler_error(compiler, item->pattern->span,
                           "this matches one output; write [*%s(...)] to replace them all",
                           item->pattern->name);
        Pattern *root = COPY_ARRAY(compiler->arena, Pattern, rule_case->roots, 1);
        root->kind = PATTERN_OUTPUTS;
        rule_case->roots = root;
        rule_case->list_result = true;
    }
    if (syntax->kind == EXPR_LIST) {
        bool spread = false;
        for (int i = 0; i < rule_case->root_count; i++)
            spread |= rule_case->roots[i].kind != PATTERN_CALL;
        for (int i = 0; i < syntax->args.count; i++)
            spread |= syntax->args.items[i]->kind == EXPR_SPREAD;
        if (!spread && syntax->args.count != rule_case->root_count)
            compiler_error(compiler, syntax->span, "the pattern has %d results, but this has %d",
                           rule_case->root_count, syntax->args.count);
    }
    return body;
}

static Typed compile_claim(Compiler *compiler, const RuleCase *rule_case) {
    const Item *item = compiler->entry->item;
    if (rule_case->root_count > 1)
        compiler_error(compiler, item->pattern->span, "an 'inplace' item matches a single op");
    Want want = item->modifies ? (Want){KIND_TENSOR, "what is modified"}
                               : (Want){KIND_TENSOR | KINDS_LIST(KIND_TENSOR), "what is aliased"};
    Typed body = compile_block(compiler, item->body, (ExprVec){0}, want);
    const Expr *result = &body.expr.args[body.expr.arg_count - 1];
    if (!compiler->failed && result->slot == rule_case->out_slot)
        compiler_error(compiler, item->body->args.items[item->body->args.count - 1]->span,
                       "name the operand whose memory the result takes, not the result");
    return body;
}

// `op` is the value of the item's `for` variable, if it has one.
static bool compile_case(Compiler *heading, const Op *op, RuleCase *rule_case) {
    Compiler compiler = compiler_for(heading->unit, heading->entry);
    compiler.hash = heading->hash;
    const Item *item = compiler.entry->item;
    if (op) {
        compiler_alias(&compiler, item->loops->args.items[0]->name,
                       item->loops->args.items[0]->name_span,
                       (Typed){.expr = {.kind = EXPR_OP_NAME, .op = op}, .kinds = KIND_OP});
        compiler.label =
            arena_format(compiler.arena, "%s = %s", item->loops->args.items[0]->name, op->name);
    }
    compile_pattern(&compiler, item->pattern, rule_case);
    Typed body = item->kind == ITEM_INPLACE ? compile_claim(&compiler, rule_case)
                                            : compile_replacement(&compiler, rule_case);
    rule_case->label = compiler.label;
    rule_case->decoded_body = COPY_ARRAY(compiler.arena, Expr, &body.expr, 1);
    rule_case->slot_names = compiler.slots.items;
    rule_case->slot_count = compiler.slots.count;
    heading->hash = compiler.hash;
    heading->failed |= compiler.failed;
    return !compiler.failed;
}

typedef VEC(const Op *) OpVec;

static OpVec compile_loop(Compiler *compiler, const Syntax *loop) {
    const Syntax *syntax = loop->args.items[0];
    Want want = {KINDS_LIST(KIND_OP), "what follows 'in'"};
    Typed list = compile_constant(compiler, syntax, want, "the list of a 'for'");
    OpVec ops = {0};
    Datum value;
    if (!compiler_evaluate(compiler, &list.expr, syntax->span, &value))
        return ops;
    int count = value.kind == DATUM_LIST ? value.count : 0;
    for (int i = 0; i < count && count <= MAX_CASES && value.items[i].kind == DATUM_OP; i++) {
        for (int j = 0; j < i; j++)
            if (ops.items[j] == value.items[i].op)
                compiler_error(compiler, syntax->span, "%s is listed twice", ops.items[j]->name);
        PUSH(compiler->arena, ops, value.items[i].op);
    }
    if (count == 0 || ops.count < count)
        compiler_error(compiler, syntax->span, "a 'for' needs a list of 1 to %d ops", MAX_CASES);
    return ops;
}

bool compile_rule_item(Unit *unit, Entry *entry) {
    Compiler compiler = compiler_for(unit, entry);
    Flags flags;
    Rule *rule = compile_heading(&compiler, &flags);
    apply_flags(&compiler, &flags, rule);
    OpVec ops = {0};
    if (entry->item->loops->args.count > 1)
        compiler_error(&compiler, entry->item->name_span, "a second 'for' is not supported yet");
    else if (entry->item->loops->args.count)
        ops = compile_loop(&compiler, entry->item->loops->args.items[0]);
    else
        PUSH(unit->arena, ops, NULL);
    RuleCase *cases = NEW_ARRAY(unit->arena, RuleCase, ops.count);
    // The first case to fail speaks for the rest.
    for (int i = 0; i < ops.count && compile_case(&compiler, ops.items[i], &cases[i]); i++)
        rule->case_count++;
    rule->cases = cases;
    rule->text_hash = compiler.hash;
    PUSH(unit->arena, unit->compiled, rule);
    return !compiler.failed;
}
