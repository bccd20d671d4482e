// Compiles a `rule`, an `inplace` or an `accept` item into its cases.
//
// Each `for` and each `P | Q` is a choice, and a case is the item with all its choices made. The
// item is compiled once for each case, and the choices advance between those runs like the wheels
// of a counter. A choice that lies in an alternative that was not taken is never asked for. So the
// matcher and the checker see only plain patterns, and no alternative can escape the check.
#include "language/compiler/compiler.h"

typedef struct Choice {
    int taken, count;
} Choice;

struct Choices {
    VEC(Choice) made;
    int next;
};

int compiler_choose(Compiler *compiler, int count) {
    Choices *choices = compiler->choices;
    if (choices->next == choices->made.count)
        PUSH(compiler->arena, choices->made, (Choice){0, count});
    return choices->made.items[choices->next++].taken;
}

// False after the last case.
static bool advance(Choices *choices) {
    choices->next = 0;
    for (; choices->made.count > 0; choices->made.count--) {
        Choice *last = &choices->made.items[choices->made.count - 1];
        if (++last->taken < last->count)
            return true;
    }
    return false;
}

void compiler_label(Compiler *compiler, const char *choice) {
    compiler->label =
        compiler->label ? arena_format(compiler->arena, "%s, %s", compiler->label, choice) : choice;
}

// ---- The values of a `for`

// The expression for one item of a list, if the list is written out; else NULL.
static const Expr *written_item(const Expr *list, int index) {
    if (!list || list->kind != EXPR_LIST)
        return NULL;
    for (int i = 0; i <= index; i++)
        if (list->args[i].kind == EXPR_SPREAD)
            return NULL;
    return &list->args[index];
}

// A float keeps the form in which it is `written`, since sqrt(2) stands for the real number.
static Typed constant_of(Compiler *compiler, Datum value, const Expr *written, Span span) {
    if (!compiler_enter(compiler, span))
        return compiler_give_up(compiler);
    Typed constant;
    if (value.kind == DATUM_LIST) {
        Expr *items = NEW_ARRAY(compiler->arena, Expr, value.count);
        Kinds kinds = 0;
        for (int i = 0; i < value.count && !compiler->failed; i++) {
            Typed item = constant_of(compiler, value.items[i], written_item(written, i), span);
            items[i] = item.expr;
            kinds |= item.kinds;
        }
        constant = compiler_node(compiler, EXPR_LIST, span, kinds_list(kinds), value.count, items);
    } else if (value.kind == DATUM_FLOAT && written && !expr_binds_slots(written)) {
        constant = (Typed){.expr = *written, .kinds = KIND_FLOAT};
    } else {
        constant = compiler_scalar(compiler, value, span);
    }
    compiler_leave(compiler);
    return constant;
}

// `target` is a name or a list of targets.
static void bind_value(Compiler *compiler, const Syntax *target, Datum value, const Expr *written) {
    if (target->kind == EXPR_VARIABLE) {
        compiler_alias(compiler, target->name, target->span,
                       constant_of(compiler, value, written, target->span));
        Text label = {.arena = compiler->arena};
        text_format(&label, "%s = ", target->name);
        text_add_datum(&label, value);
        compiler_label(compiler, text_string(&label));
    } else if (target->kind == EXPR_SPREAD) {
        compiler_error(compiler, target->span, "the names of this 'for' take no '*'");
    } else if (value.kind != DATUM_LIST || value.count != target->args.count) {
        compiler_error(compiler, target->span, "each value must be a list of %d",
                       target->args.count);
    } else {
        for (int i = 0; i < value.count; i++)
            bind_value(compiler, target->args.items[i], value.items[i], written_item(written, i));
    }
}

static void choose_value(Compiler *compiler, const Syntax *loop) {
    const Syntax *syntax = loop->args.items[0];
    int slot_count = compiler->slots.count;
    Want want = {KINDS_LIST(KINDS_ANY), "what follows 'in'", 0};
    Typed list = compile_constant(compiler, syntax, want, "the list of a 'for'");
    Datum values;
    if (!compiler_evaluate(compiler, &list.expr, syntax->span, &values))
        return;
    compiler->slots.count = slot_count;
    if (values.kind != DATUM_LIST || values.count == 0 || values.count > MAX_CASES) {
        compiler_error(compiler, syntax->span, "a 'for' needs a list of 1 to %d values", MAX_CASES);
        return;
    }
    int index = compiler_choose(compiler, values.count);
    Datum value = values.items[index];
    for (int i = 0; i < index && !compiler->failed; i++) {
        if (value.kind == DATUM_FLOAT || datum_equal(values.items[i], value) != TRUTH_YES)
            continue;
        Text text = {.arena = compiler->arena};
        text_add_datum(&text, value);
        compiler_error(compiler, syntax->span, "%s is listed twice", text_string(&text));
    }
    Syntax name = {.kind = EXPR_VARIABLE, .name = loop->name, .span = loop->name_span};
    bind_value(compiler, loop->target ? loop->target : &name, value,
               written_item(&list.expr, index));
}

// ---- One case

// Whether a list as the replacement can mean that the root stands for all its outputs.
static bool root_may_widen(const RuleCase *rule_case, const Syntax *pattern) {
    return !rule_case->list_result && pattern->kind == EXPR_CALL && rule_case->roots->op &&
           op_may_have_several_outputs(rule_case->roots->op);
}

static void widen_root(Compiler *compiler, const Syntax *pattern, const Expr *body,
                       RuleCase *rule_case) {
    if (expr_reads_slot(body, rule_case->out_slot))
        compiler_error(compiler, pattern->span,
                       "this matches one output; write [*%s(...)] to replace them all",
                       pattern->name);
    Pattern *root = COPY_ARRAY(compiler->arena, Pattern, rule_case->roots, 1);
    root->kind = PATTERN_OUTPUTS;
    rule_case->roots = root;
    rule_case->list_result = true;
}

static void check_result_count(Compiler *compiler, const RuleCase *rule_case,
                               const Syntax *result) {
    bool spread = false;
    for (int i = 0; i < rule_case->root_count; i++)
        spread |= rule_case->roots[i].kind != PATTERN_CALL;
    for (int i = 0; i < result->args.count; i++)
        spread |= result->args.items[i]->kind == EXPR_SPREAD;
    if (!spread && result->args.count != rule_case->root_count)
        compiler_error(compiler, result->span, "the pattern has %d results, but this has %d",
                       rule_case->root_count, result->args.count);
}

static Typed compile_replacement(Compiler *compiler, const Syntax *pattern, ExprVec clauses,
                                 RuleCase *rule_case) {
    const Syntax *block = compiler->entry->item->body;
    const Syntax *result = block->args.items[block->args.count - 1];
    Kinds tensors = KINDS_LIST(KIND_TENSOR);
    bool may_widen = root_may_widen(rule_case, pattern);
    Want want = {rule_case->list_result ? tensors : KIND_TENSOR, "the replacement", 0};
    if (may_widen || compiler->failed)
        want.kinds = KIND_TENSOR | tensors;
    Typed body = compile_block(compiler, block, clauses, want);
    if (compiler->failed || body.unreachable)
        return body;
    if (may_widen && !kinds_fit(body.kinds, KIND_TENSOR))
        widen_root(compiler, pattern, &body.expr, rule_case);
    if (result->kind == EXPR_LIST)
        check_result_count(compiler, rule_case, result);
    return body;
}

// A variable other than `out`, or a list of such variables and runs.
static bool names_operands(const Expr *claim, const RuleCase *rule_case) {
    bool names = claim->kind == EXPR_VARIABLE
                     ? claim->slot != rule_case->out_slot
                     : claim->kind == EXPR_LIST || claim->kind == EXPR_SPREAD;
    for (int i = 0; i < claim->arg_count; i++)
        names &= names_operands(&claim->args[i], rule_case);
    return names;
}

static bool repeats_item(const Expr *list) {
    for (int i = 0; i < list->arg_count; i++)
        for (int j = 0; j < i; j++)
            if (expr_same(&list->args[i], &list->args[j]))
                return true;
    return false;
}

static Typed compile_claim(Compiler *compiler, const Syntax *pattern, ExprVec clauses,
                           RuleCase *rule_case) {
    const Item *item = compiler->entry->item;
    if (rule_case->root_count > 1)
        compiler_error(compiler, item->pattern->span, "an 'inplace' item matches a single op");
    bool may_widen = item->modifies && root_may_widen(rule_case, pattern);
    Want want = {KIND_TENSOR, item->modifies ? "what is modified" : "what is aliased", 0};
    if (!item->modifies || may_widen || rule_case->list_result || compiler->failed)
        want.kinds |= KINDS_LIST(KIND_TENSOR);
    Typed body = compile_block(compiler, item->body, clauses, want);
    const Expr *result = &body.expr.args[body.expr.arg_count - 1];
    if (compiler->failed || body.unreachable)
        return body;
    if (may_widen && !kinds_fit(body.kinds, KIND_TENSOR))
        widen_root(compiler, pattern, &body.expr, rule_case);
    Span span = item->body->args.items[item->body->args.count - 1]->span;
    if (result->kind == EXPR_LIST && !item->modifies)
        compiler_error(compiler, span, "a view is of one operand, or of a run that holds them all");
    else if (!names_operands(result, rule_case))
        compiler_error(compiler, span,
                       "name the operand whose memory the result takes, not the result");
    else if (repeats_item(result))
        compiler_error(compiler, span, "two results cannot be written over one operand");
    return body;
}

static Typed compile_acceptance(Compiler *compiler, ExprVec clauses, const RuleCase *rule_case) {
    const Item *item = compiler->entry->item;
    if (rule_case->root_count > 1)
        compiler_error(compiler, item->pattern->span,
                       "an 'accept' item matches a single node; list several ops with 'for'");
    bool is_reached = compile_clauses(compiler, item->body, item->body->args.count, &clauses);
    PUSH(compiler->arena, clauses, compiler_decided(compiler, true, item->name_span).expr);
    Typed body =
        compiler_node(compiler, EXPR_BLOCK, item->span, KIND_BOOL, clauses.count, clauses.items);
    body.unreachable = !is_reached;
    return body;
}

typedef struct CompiledCase {
    RuleCase rule_case;
    int node_count;
    const char *name; // Of the item that it belongs to.
} CompiledCase;

typedef VEC(CompiledCase) CaseVec;

// `inplace F_Inplace for F in [Relu, Exp]` stands for the items ReluInplace and ExpInplace.
static const char *item_name(const Compiler *compiler) {
    const Item *item = compiler->entry->item;
    for (const ScopedName *loop = compiler->scope; loop; loop = loop->outer) {
        size_t length = strlen(loop->name);
        if (item->kind == ITEM_INPLACE && loop->value.expr.kind == EXPR_OP_NAME &&
            string_starts_with(item->name, loop->name) && item->name[length] == '_')
            return arena_format(compiler->arena, "%s%s", loop->value.expr.op->name,
                                item->name + length + 1);
    }
    return item->name;
}

// A case that a `where` is sure to reject is not added.
static void compile_case(Compiler *compiler, CaseVec *cases) {
    const Item *item = compiler->entry->item;
    for (int i = 0; item->loops && i < item->loops->args.count && !compiler->failed; i++)
        choose_value(compiler, item->loops->args.items[i]);
    if (compiler->failed)
        return;
    CompiledCase compiled = {.name = item_name(compiler)};
    RuleCase *rule_case = &compiled.rule_case;
    Expansion *expansion = NULL;
    const Syntax *pattern = expand_pattern(compiler, &expansion);
    ExprVec clauses = {0};
    if (compiler->failed)
        return;
    compile_pattern(compiler, pattern, rule_case, &clauses);
    if (!compile_pattern_clauses(expansion, &clauses))
        return;
    if (item->kind == ITEM_PATTERN) {
        compile_clauses(compiler, item->body, item->body->args.count, &clauses);
        return;
    }
    Typed body = item->kind == ITEM_INPLACE ? compile_claim(compiler, pattern, clauses, rule_case)
                 : item->kind == ITEM_ACCEPT
                     ? compile_acceptance(compiler, clauses, rule_case)
                     : compile_replacement(compiler, pattern, clauses, rule_case);
    if (compiler->failed || body.unreachable)
        return;
    mention_asked_slots(compiler, rule_case->out_slot, &body.expr);
    rule_case->label = compiler->label;
    rule_case->decoded_body = COPY_ARRAY(compiler->arena, Expr, &body.expr, 1);
    rule_case->slot_names = compiler->slots.items;
    rule_case->slot_count = compiler->slots.count;
    compiled.node_count = case_count_calls(rule_case);
    PUSH(compiler->arena, *cases, compiled);
    // The cases that cover more nodes come first.
    for (int i = cases->count - 1; i > 0 && cases->items[i - 1].node_count < compiled.node_count;
         i--) {
        cases->items[i] = cases->items[i - 1];
        cases->items[i - 1] = compiled;
    }
}

// The first case to fail speaks for the rest.
static CaseVec compile_cases(Compiler *heading) {
    const Item *item = heading->entry->item;
    CaseVec cases = {0};
    Choices choices = {0};
    int64_t size = 0;
    for (int count = 1;; count++) {
        Compiler compiler = compiler_for(heading->unit, heading->entry);
        compiler.hash = heading->hash;
        compiler.allowed = heading->allowed;
        compiler.choices = &choices;
        compile_case(&compiler, &cases);
        heading->hash = compiler.hash;
        heading->failed |= compiler.failed;
        size += compiler.size;
        if (compiler.failed || !advance(&choices))
            return cases;
        if (count == MAX_CASES || size >= MAX_ITEM_SIZE) {
            compiler_error(heading, item->name_span,
                           "the alternatives and 'for's of '%s' combine to more than %d %s",
                           item->name, count == MAX_CASES ? MAX_CASES : MAX_ITEM_SIZE,
                           count == MAX_CASES ? "cases" : "parts");
            return cases;
        }
    }
}

// ---- Items

// Items of one runtime share their name, so those of two files must differ in their hash.
static void finish_accept_item(Arena *arena, Rule *rule) {
    const char **tags = NEW_ARRAY(arena, const char *, rule->case_count);
    for (int i = 0; i < rule->case_count; i++) {
        const Pattern *root = rule->cases[i].roots;
        tags[i] = root->op ? root->op->name : root->literal->string;
    }
    rule->tags = tags;
    rule->tag_count = rule->case_count;
    const char *slash = strrchr(rule->file, '/');
    rule->text_hash = hash_mix(rule->text_hash, hash_string(slash ? slash + 1 : rule->file));
}

static void add_item(Compiler *compiler, const Rule *heading, CaseVec cases, const char *name) {
    Rule *rule = COPY_ARRAY(compiler->arena, Rule, heading, 1);
    VEC(RuleCase) own = {0};
    for (int i = 0; i < cases.count; i++)
        if (string_equal(cases.items[i].name, name))
            PUSH(compiler->arena, own, cases.items[i].rule_case);
    rule->cases = own.items;
    rule->case_count = own.count;
    rule->text_hash = compiler->hash;
    rule->name = name;
    if (name != heading->name)
        rule->text_hash = hash_mix(rule->text_hash, hash_string(name));
    if (rule->kind == RULE_ACCEPT)
        finish_accept_item(compiler->arena, rule);
    if (rule->kind == RULE_INPLACE && compiler->entry->item->loops->args.count)
        unit_declare_rule(compiler, name);
    PUSH(compiler->arena, compiler->unit->compiled, rule);
}

bool compile_rule_item(Unit *unit, Entry *entry) {
    Compiler compiler = compiler_for(unit, entry);
    const Rule *heading = compile_rule_heading(&compiler);
    CaseVec cases = compile_cases(&compiler);
    if (!compiler.failed && cases.count == 0)
        compiler_error(&compiler, entry->item->name_span,
                       "%s'%s' can never match, since a 'where' is false in every case",
                       heading->kind == RULE_ACCEPT ? "this item of " : "", heading->name);
    NameList names = {0};
    for (int i = 0; i < cases.count && !compiler.failed; i++)
        name_list_add(unit->arena, &names, cases.items[i].name);
    for (int i = 0; i < names.count; i++)
        add_item(&compiler, heading, cases, names.items[i]);
    return !compiler.failed;
}

// Checks the patterns that this one uses, which shows whether it reaches itself.
static void use_patterns(Compiler *compiler, const Syntax *syntax) {
    Entry *def = syntax->kind == EXPR_CALL ? unit_find_def(compiler, syntax->name) : NULL;
    if (def)
        unit_use_def(compiler, def, syntax->name_span);
    for (int i = 0; i < syntax->args.count && !compiler->failed; i++)
        use_patterns(compiler, syntax->args.items[i]);
}

bool check_named_pattern(Unit *unit, Entry *entry) {
    Compiler compiler = compiler_for(unit, entry);
    const Syntax *params = entry->item->params;
    check_signature(&compiler, params);
    for (int i = 0; i < params->args.count; i++)
        if (params->args.items[i]->kind == EXPR_SPREAD)
            compiler_error(&compiler, params->args.items[i]->span,
                           "a pattern takes a run by its name alone, and spreads it itself");
    if (!compiler.failed && compiler_enter(&compiler, entry->item->name_span)) {
        use_patterns(&compiler, entry->item->pattern);
        compiler_leave(&compiler);
    }
    if (!compiler.failed && pattern_stands_alone(&compiler))
        compile_cases(&compiler);
    return !compiler.failed;
}
