// Turns an item's pattern into one that has no alternative, no named pattern and no file constant.
//
// This works on syntax. Of each `P | Q` it takes the side that cases.c has chosen. A named pattern
// is replaced by its body, in which each variable gets a name that nothing else has, such as
// "linear.y". An argument is expanded where its parameter first occurs and is given such a name
// too, so later occurrences mean the same tensor. The pattern's clauses wait until the whole
// pattern has bound its variables. A name that the chosen alternatives lack is then left out.
#include "language/compiler/compiler.h"

typedef struct PatternUse PatternUse;

// A parameter or a variable of a named pattern.
typedef struct PatternName {
    const char *name;
    const Syntax *argument; // NULL for a variable.
    PatternUse *writer;     // In whose text the argument stands.
    const Syntax *meaning;  // NULL until it has occurred.
} PatternName;

// One use of a named pattern or of a constant, or else the item's own pattern.
struct PatternUse {
    const Entry *entry;
    Span call;          // The outermost, which is in the item's own text.
    const char *prefix; // Of its variables; NULL in the item's own pattern.
    VEC(PatternName *) names;
};

struct Expansion {
    Compiler *compiler;
    PatternUse own;
    VEC(PatternUse *) uses; // Each after those within it.
    Table prefixes;
    bool as_value; // Within an argument that only clauses read.
    bool in_run;   // Within *[P for x in xs].
};

static Syntax *expand(Expansion *expansion, PatternUse *use, const Syntax *syntax);

static Span span_in(const PatternUse *use, Span span) {
    return use->prefix ? use->call : span;
}

// Without its arguments.
static Syntax *copy_node(Expansion *expansion, const PatternUse *use, const Syntax *syntax) {
    Syntax *node = NEW(expansion->compiler->arena, Syntax);
    *node = (Syntax){.kind = syntax->kind,
                     .span = span_in(use, syntax->span),
                     .name = syntax->name,
                     .name_span = span_in(use, syntax->name_span)};
    return node;
}

static Syntax *refuse(Expansion *expansion, const PatternUse *use, const Syntax *syntax,
                      const char *reason) {
    compiler_error(expansion->compiler, span_in(use, syntax->span), "%s", reason);
    return copy_node(expansion, use, &(Syntax){.kind = EXPR_VARIABLE, .name = "_"});
}

static bool binds_name(const Syntax *syntax) {
    return syntax->kind == EXPR_VARIABLE || syntax->kind == SYNTAX_AS;
}

static bool mentions(const Syntax *syntax, const char *name) {
    bool found =
        (binds_name(syntax) || syntax->kind == EXPR_CALL) && string_equal(syntax->name, name);
    for (int i = 0; i < syntax->args.count && !found; i++)
        found = mentions(syntax->args.items[i], name);
    return found;
}

// ---- Names

static PatternName *find_name(const PatternUse *use, const char *name) {
    for (int i = 0; i < use->names.count; i++)
        if (string_equal(use->names.items[i]->name, name))
            return use->names.items[i];
    return NULL;
}

static PatternName *add_name(Expansion *expansion, PatternUse *use, PatternName name) {
    Arena *arena = expansion->compiler->arena;
    PUSH(arena, use->names, COPY_ARRAY(arena, PatternName, &name, 1));
    return use->names.items[use->names.count - 1];
}

static Syntax *variable(Expansion *expansion, const char *name, Span span) {
    Syntax node = {.kind = EXPR_VARIABLE, .span = span, .name = name, .name_span = span};
    return COPY_ARRAY(expansion->compiler->arena, Syntax, &node, 1);
}

static Syntax *hidden_variable(Expansion *expansion, const PatternUse *use, const char *name) {
    return variable(expansion, arena_format(expansion->compiler->arena, "%s.%s", use->prefix, name),
                    use->call);
}

static PatternUse *new_use(Expansion *expansion, const Entry *entry, Span call) {
    Compiler *compiler = expansion->compiler;
    const char *suffix = expansion->in_run ? PER_ITEM_MARK : "";
    PatternUse *use = NEW(compiler->arena, PatternUse);
    *use = (PatternUse){.entry = entry, .call = call};
    use->prefix = arena_format(compiler->arena, "%s%s", entry->item->name, suffix);
    if (map_get(&expansion->prefixes, use->prefix))
        use->prefix = arena_format(compiler->arena, "%s#%d%s", entry->item->name,
                                   (int)expansion->prefixes.count, suffix);
    *map_slot(&expansion->prefixes, use->prefix) = use;
    compiler->hash = hash_mix(compiler->hash, entry->item->hash);
    return use;
}

static Syntax *expand_argument(Expansion *expansion, PatternUse *use, PatternName *param) {
    Compiler *compiler = expansion->compiler;
    Syntax *argument = expand(expansion, param->writer, param->argument);
    bool is_named = binds_name(argument) && !string_equal(argument->name, "_");
    param->meaning = argument;
    if (expansion->as_value || is_constant_syntax(compiler, argument, compiler->scope))
        return argument;
    Syntax *name = is_named ? variable(expansion, argument->name, argument->name_span)
                            : hidden_variable(expansion, use, param->name);
    param->meaning = name;
    if (is_named || argument->kind == EXPR_VARIABLE)
        return is_named ? argument : name;
    Syntax *as = variable(expansion, name->name, argument->span);
    as->kind = SYNTAX_AS;
    PUSH(compiler->arena, as->args, argument);
    return as;
}

// What a name stands for if it is a parameter, a variable that has occurred or a file's constant.
static Syntax *expand_known_name(Expansion *expansion, PatternUse *use, const Syntax *syntax) {
    Compiler *compiler = expansion->compiler;
    PatternName *known = find_name(use, syntax->name);
    if (known)
        return known->meaning ? COPY_ARRAY(compiler->arena, Syntax, known->meaning, 1)
                              : expand_argument(expansion, use, known);
    Entry *constant = map_get(&use->entry->file->constants, syntax->name);
    Span span = span_in(use, syntax->name_span);
    if (!constant || (!use->prefix && compiler_lookup(compiler, syntax->name)) ||
        !unit_use_def(compiler, constant, span))
        return NULL;
    return expand(expansion, new_use(expansion, constant, span), constant->item->body);
}

static bool is_variable_name(const Compiler *compiler, const char *name) {
    return !string_equal(name, "_") && !is_constant_name(name) && !unit_has_op(compiler, name);
}

// For a variable, an `as` or a comprehension.
static Syntax *expand_name(Expansion *expansion, PatternUse *use, const Syntax *syntax) {
    Syntax *known = expand_known_name(expansion, use, syntax);
    if (known)
        return known;
    if (!use->prefix || !is_variable_name(expansion->compiler, syntax->name))
        return variable(expansion, syntax->name, span_in(use, syntax->span));
    Syntax *hidden = hidden_variable(expansion, use, syntax->name);
    add_name(expansion, use, (PatternName){.name = syntax->name, .meaning = hidden});
    return hidden;
}

// ---- Alternatives

static const char *describe_alternative(Arena *arena, const PatternUse *use, const Syntax *syntax) {
    enum { MOST_SHOWN = 40 };
    const char *text =
        rule_excerpt(arena, &(Rule){.source = use->entry->file->source->text}, syntax->span);
    if (strlen(text) <= MOST_SHOWN)
        return arena_format(arena, "`%s`", text);
    int length = MOST_SHOWN;
    while ((text[length] & 0xC0) == 0x80) // Not within a character.
        length--;
    return arena_format(arena, "`%.*s...`", length, text);
}

static Syntax *expand_alternative(Expansion *expansion, PatternUse *use, const Syntax *syntax) {
    Compiler *compiler = expansion->compiler;
    if (expansion->in_run)
        return refuse(expansion, use, syntax,
                      "the items of a run have one pattern, so it can hold no alternatives");
    int count = 1;
    for (const Syntax *left = syntax; left->kind == SYNTAX_EITHER; left = left->args.items[0])
        count++;
    int taken = compiler_choose(compiler, count);
    for (int later = count - 1 - taken; later > 0; later--)
        syntax = syntax->args.items[0];
    syntax = taken > 0 ? syntax->args.items[1] : syntax;
    compiler_label(compiler, describe_alternative(compiler->arena, use, syntax));
    return expand(expansion, use, syntax);
}

// ---- Named patterns

static void pass_argument(Expansion *expansion, PatternUse *caller, PatternUse *use,
                          const Syntax *argument, int position) {
    const char *pattern = use->entry->item->name;
    bool is_keyword = argument->kind == EXPR_KEYWORD;
    PatternName *param = is_keyword                    ? find_name(use, argument->name)
                         : position < use->names.count ? use->names.items[position]
                                                       : NULL;
    Span span = span_in(caller, argument->span);
    if (argument->kind == EXPR_SPREAD || argument->kind == EXPR_PARAMS)
        compiler_error(expansion->compiler, span, "a pattern's argument takes no '*'");
    else if (!param && is_keyword)
        compiler_error(expansion->compiler, span, "'%s' has no parameter '%s'", pattern,
                       argument->name);
    else if (!param)
        compiler_error(expansion->compiler, span, "'%s' takes %d argument%s", pattern,
                       use->names.count, use->names.count == 1 ? "" : "s");
    else if (param->writer == caller)
        compiler_error(expansion->compiler, span, "'%s' is given twice", param->name);
    else
        *param = (PatternName){param->name, is_keyword ? argument->args.items[0] : argument, caller,
                               NULL};
}

static bool pass_arguments(Expansion *expansion, PatternUse *caller, PatternUse *use,
                           const Syntax *call) {
    const Item *item = use->entry->item;
    for (int i = 0; i < item->params->args.count; i++) {
        const Syntax *param = item->params->args.items[i];
        const Syntax *fallback = param->kind == EXPR_KEYWORD ? param->args.items[0] : NULL;
        add_name(expansion, use, (PatternName){param->name, fallback, use, NULL});
    }
    for (int i = 0; i < call->args.count && !expansion->compiler->failed; i++)
        pass_argument(expansion, caller, use, call->args.items[i], i);
    for (int i = 0; i < use->names.count && !expansion->compiler->failed; i++)
        if (!use->names.items[i]->argument)
            compiler_error(expansion->compiler, use->call, "'%s' needs a pattern for '%s'",
                           item->name, use->names.items[i]->name);
    return !expansion->compiler->failed;
}

static Syntax *expand_use(Expansion *expansion, PatternUse *caller, Entry *entry,
                          const Syntax *call) {
    const Item *item = entry->item;
    PatternUse *use = new_use(expansion, entry, span_in(caller, call->span));
    if (!unit_use_def(expansion->compiler, entry, span_in(caller, call->name_span)) ||
        !pass_arguments(expansion, caller, use, call))
        return variable(expansion, "_", use->call);
    if (expansion->in_run && item->body->args.count)
        return refuse(expansion, caller, call, "a pattern with clauses cannot stand within a run");
    int params = use->names.count; // the pattern's own names will follow them
    Syntax *pattern = expand(expansion, use, item->pattern);
    bool as_value = expansion->as_value;
    expansion->as_value = true;
    for (int i = 0; i < params; i++)
        if (!use->names.items[i]->meaning && !mentions(item->pattern, use->names.items[i]->name))
            expand_argument(expansion, use, use->names.items[i]);
    expansion->as_value = as_value;
    PUSH(expansion->compiler->arena, expansion->uses, use);
    return pattern;
}

// ---- Any syntax

static Syntax *expand_parts(Expansion *expansion, PatternUse *use, const Syntax *syntax) {
    Syntax *node = copy_node(expansion, use, syntax);
    bool in_run = expansion->in_run;
    if (syntax->kind == SYNTAX_AS || syntax->kind == EXPR_COMPREHENSION) {
        Syntax name = {.name = syntax->name, .span = syntax->name_span};
        name.name_span = name.span;
        const Syntax *meaning = expand_name(expansion, use, &name);
        if (meaning->kind != EXPR_VARIABLE)
            return refuse(expansion, use, &name, "this must stand for a name");
        node->name = meaning->name;
        node->target = syntax->target ? expand(expansion, use, syntax->target) : NULL;
    }
    expansion->in_run |= syntax->kind == EXPR_COMPREHENSION;
    for (int i = 0; i < syntax->args.count; i++) {
        Syntax *part = expand(expansion, use, syntax->args.items[i]);
        PUSH(expansion->compiler->arena, node->args, part);
    }
    expansion->in_run = in_run;
    return node;
}

static Syntax *expand_call(Expansion *expansion, PatternUse *use, const Syntax *call) {
    Compiler *compiler = expansion->compiler;
    const Syntax *op = expand_known_name(expansion, use, call);
    Entry *def = op ? NULL : unit_find_def_from(compiler->unit, use->entry->file, call->name);
    if (def && def->item->kind == ITEM_PATTERN)
        return expand_use(expansion, use, def, call);
    if (op && op->kind != EXPR_VARIABLE)
        return refuse(expansion, use, call, "only an op can be called here");
    // The expanded pattern is compiled as a part of the item's own file.
    if (!op && def != unit_find_def(compiler, call->name))
        return refuse(expansion, use, call,
                      arena_format(compiler->arena, "'%s' means another def here than in '%s'",
                                   call->name, use->entry->item->name));
    Syntax *node = expand_parts(expansion, use, call);
    node->name = op ? op->name : call->name;
    return node;
}

static Syntax *expand(Expansion *expansion, PatternUse *use, const Syntax *syntax) {
    Span span = span_in(use, syntax->span);
    if (!compiler_enter(expansion->compiler, span))
        return variable(expansion, "_", span);
    Syntax *node = syntax->kind == SYNTAX_EITHER   ? expand_alternative(expansion, use, syntax)
                   : syntax->kind == EXPR_VARIABLE ? expand_name(expansion, use, syntax)
                   : syntax->kind == EXPR_CALL     ? expand_call(expansion, use, syntax)
                                                   : expand_parts(expansion, use, syntax);
    compiler_leave(expansion->compiler);
    return node;
}

const Syntax *expand_pattern(Compiler *compiler, Expansion **result) {
    Expansion *expansion = *result = NEW(compiler->arena, Expansion);
    *expansion = (Expansion){
        .compiler = compiler, .own.entry = compiler->entry, .prefixes.arena = compiler->arena};
    int size = compiler->size;
    const Syntax *pattern = expand(expansion, &expansion->own, compiler->entry->item->pattern);
    compiler->size = size; // Compiling it counts its parts again.
    return pattern;
}

// ---- Clauses

// Declares the names of a pattern that are not in scope by now as left out. Those of the items of
// `run`, which may be NULL, mean nothing outside it.
static void leave_out_the_rest(Compiler *compiler, const Syntax *syntax, const Syntax *run,
                               bool is_list) {
    const char *name = syntax->name;
    if (binds_name(syntax) && is_variable_name(compiler, name) &&
        !compiler_lookup(compiler, name) && !map_get(&compiler->inside->file->constants, name) &&
        !(run && (run->target ? mentions(run->target, name) : string_equal(run->name, name))))
        compiler_alias(compiler, name, syntax->span, left_out_value(is_list));
    if (syntax->kind == EXPR_COMPREHENSION) {
        leave_out_the_rest(compiler, syntax->args.items[0], run, true);
        leave_out_the_rest(compiler, syntax->args.items[1], syntax, false);
        return;
    }
    is_list = syntax->kind == EXPR_SPREAD ||
              (is_list && (syntax->kind != EXPR_CALL || string_equal(name, "zip")));
    for (int i = 0; i < syntax->args.count; i++)
        leave_out_the_rest(compiler, syntax->args.items[i], run, is_list);
}

static Typed value_of(Compiler *compiler, const Syntax *meaning) {
    if (!meaning || (meaning->kind == EXPR_VARIABLE && is_hidden_name(meaning->name) &&
                     !compiler_lookup(compiler, meaning->name)))
        return left_out_value(false);
    return compile_expr(compiler, meaning, WANT_ANY);
}

static bool compile_use_clauses(Compiler *compiler, const PatternUse *use, ExprVec *clauses) {
    const Item *item = use->entry->item;
    Typed *values = NEW_ARRAY(compiler->arena, Typed, use->names.count);
    for (int i = 0; i < use->names.count; i++)
        values[i] = value_of(compiler, use->names.items[i]->meaning);
    Caller caller = compiler_step_into(compiler, use->entry, use->call);
    for (int i = 0; i < use->names.count; i++)
        compiler_let(compiler, use->names.items[i]->name, item->name_span, values[i], clauses);
    leave_out_the_rest(compiler, item->pattern, NULL, false);
    bool may_hold = compile_clauses(compiler, item->body, item->body->args.count, clauses);
    compiler_step_out(compiler, caller);
    return may_hold;
}

bool compile_pattern_clauses(Expansion *expansion, ExprVec *clauses) {
    Compiler *compiler = expansion->compiler;
    const Item *item = compiler->entry->item;
    // In a named pattern that is checked alone, what only the clauses read may be anything.
    for (int i = 0; item->kind == ITEM_PATTERN && i < item->params->args.count; i++) {
        const Syntax *param = item->params->args.items[i];
        if (!mentions(item->pattern, param->name))
            compiler_bind(compiler, param->name, param->name_span, (Typed){.kinds = KINDS_ANY});
    }
    leave_out_the_rest(compiler, item->pattern, NULL, false);
    for (int i = 0; i < expansion->uses.count && !compiler->failed; i++) {
        const PatternUse *use = expansion->uses.items[i];
        if (use->entry->item->body->args.count && !compile_use_clauses(compiler, use, clauses))
            return false;
    }
    return true;
}

// ---- Named patterns by themselves

static bool mentions_param(const Item *item, const Syntax *syntax) {
    for (int i = 0; i < item->params->args.count; i++)
        if (mentions(syntax, item->params->args.items[i]->name))
            return true;
    return false;
}

// Whether a parameter is called, or is computed with, or is handed to a pattern that may do so.
static bool needs_constant(const Compiler *compiler, const Syntax *syntax) {
    const Item *item = compiler->entry->item;
    bool computes = syntax->kind == EXPR_KEYWORD && syntax->args.items[0]->kind != EXPR_VARIABLE;
    if (syntax->kind == EXPR_CALL)
        computes = unit_find_def(compiler, syntax->name) ||
                   builtin_named(syntax->name) != BUILTIN_COUNT ||
                   mentions_param(item, &(Syntax){.kind = EXPR_VARIABLE, .name = syntax->name});
    bool needs = computes && mentions_param(item, syntax);
    for (int i = 0; i < syntax->args.count && !needs; i++)
        needs = needs_constant(compiler, syntax->args.items[i]);
    return needs;
}

bool pattern_stands_alone(const Compiler *compiler) {
    return !needs_constant(compiler, compiler->entry->item->pattern);
}
