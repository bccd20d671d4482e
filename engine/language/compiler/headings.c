// Compiles what every kind of item has: its name, its place and its flags.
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
    [FLAG_LEGALIZE] = {.name = "legalize"},
    [FLAG_OFF] = {.name = "off"},
    [FLAG_PRIORITY] = {"priority", KIND_INT, false, "5"},
    [FLAG_PHASE] = {"phase", KIND_INT, false, "late"},
    [FLAG_ALLOW] = {"allow", KINDS_LIST(KIND_STRING), false, "[\"unused\"]"},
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
    } else if (flag == FLAG_PHASE) {
        value = datum_int(compile_phase_name(compiler, syntax->args.items[0]).place);
    } else if (example) {
        Want want = {flag_specs[flag].kinds, arena_format(compiler->arena, "'%s'", name), 0};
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
                : item->kind == ITEM_TEST    ? RULE_TEST
                : item->kind == ITEM_ACCEPT  ? RULE_ACCEPT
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

static unsigned allowed_warnings(Compiler *compiler, Datum names, Span span) {
    Text known = {.arena = compiler->arena};
    for (int i = 0; i < WARNING_COUNT; i++)
        text_format(&known, "%s%s", i ? ", " : "", rule_warning_names[i]);
    unsigned allowed = 0;
    for (int i = 0; i < names.count; i++) {
        int warning = 0;
        while (warning < WARNING_COUNT &&
               !string_equal(names.items[i].string, rule_warning_names[warning]))
            warning++;
        if (warning == WARNING_COUNT)
            compiler_error(compiler, span, "there is no warning '%s'; the warnings are %s",
                           names.items[i].string, text_string(&known));
        allowed |= 1U << warning;
    }
    return allowed;
}

static void apply_flags(Compiler *compiler, const Flags *flags, Rule *rule) {
    const Datum *values = flags->values;
    rule->real = values[FLAG_REAL].kind != DATUM_UNBOUND;
    rule->mandatory = values[FLAG_MANDATORY].kind != DATUM_UNBOUND;
    rule->legalize = values[FLAG_LEGALIZE].kind != DATUM_UNBOUND;
    rule->lower = rule->legalize || values[FLAG_LOWER].kind != DATUM_UNBOUND;
    if (rule->legalize && (rule->mandatory || rule->kind == RULE_INPLACE))
        compiler_error(compiler, flags->spans[FLAG_LEGALIZE], "%s cannot have the flag 'legalize'",
                       rule->mandatory ? "a mandatory rule" : "an 'inplace' item");
    rule->off = values[FLAG_OFF].kind != DATUM_UNBOUND;
    if (rule->mandatory && rule->off)
        compiler_error(compiler, flags->spans[FLAG_OFF], "a mandatory rule cannot be off");
    rule->priority = rule->kind == RULE_INPLACE ? INPLACE_PRIORITY : 0;
    if (values[FLAG_PRIORITY].kind != DATUM_UNBOUND)
        rule->priority = (int)values[FLAG_PRIORITY].integer.value;
    rule->phase = phase_of_priority(rule->priority);
    if (values[FLAG_PHASE].kind != DATUM_UNBOUND) {
        rule->phase = values[FLAG_PHASE].integer.value;
        compiler->hash = hash_mix(compiler->hash, (uint64_t)rule->phase);
        if (rule->kind == RULE_INPLACE)
            compiler_error(compiler, flags->spans[FLAG_PHASE], "an 'inplace' item has no phase");
    }
    rule->allowed = compiler->allowed =
        allowed_warnings(compiler, values[FLAG_ALLOW], flags->spans[FLAG_ALLOW]);
    const char **tags = NEW_ARRAY(compiler->arena, const char *, values[FLAG_TAGS].count);
    for (int i = 0; i < values[FLAG_TAGS].count; i++) {
        tags[i] = values[FLAG_TAGS].items[i].string;
        if (!*tags[i] || strpbrk(tags[i], ", \t\n"))
            compiler_error(compiler, flags->spans[FLAG_TAGS], "a tag is one word, with no comma");
    }
    rule->tags = tags;
    rule->tag_count = values[FLAG_TAGS].count;
}

Rule *compile_rule_heading(Compiler *compiler) {
    Flags flags;
    Rule *rule = compile_heading(compiler, &flags);
    apply_flags(compiler, &flags, rule);
    return rule;
}
