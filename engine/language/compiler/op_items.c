// Compiles `op` items: the signature, the body, and the op's place among those that exist.
#include "language/compiler/compiler.h"

#include "ops/declared.h"

static void mark_inputs(Compiler *compiler, const Flags *flags, const Op *op, ParamSpec *params) {
    Datum names = flags->values[FLAG_INPUTS];
    Span span = flags->spans[FLAG_INPUTS];
    if (names.count && op->operand_count && op->operands[op->operand_count - 1].arity == ARITY_ANY)
        compiler_error(compiler, span, "no input can follow *%s",
                       op->operands[op->operand_count - 1].name);
    for (int i = 0, previous = -1; i < names.count; i++) {
        const char *name = names.items[i].string;
        int index = op_param_index(op, name);
        if (index < 0)
            compiler_error(compiler, span, "%s has no attribute '%s'", op->name, name);
        else if (index <= previous)
            compiler_error(compiler, span, "list the inputs once, in the order of the parameters");
        else if (params[index].kind == PARAM_STRING || params[index].kind == PARAM_DTYPE)
            compiler_error(compiler, span, "'%s' is not numeric, so it cannot be an input", name);
        else
            params[index].is_input = true;
        previous = index;
    }
    for (int i = 0; i < op->param_count; i++)
        if (params[i].unless && params[params[i].unless - 1].is_input)
            compiler_error(compiler, span, "'%s' decides what '%s' means, so it cannot be an input",
                           params[params[i].unless - 1].name, params[i].name);
}

static void set_window(Compiler *compiler, const Flags *flags, Op *op, ParamSpec *params) {
    Datum names = flags->values[FLAG_WINDOW];
    Span span = flags->spans[FLAG_WINDOW];
    if (!names.kind)
        return;
    int operands[] = {-1, -1};
    if (names.count < 1 || names.count > COUNT_OF(operands))
        compiler_error(compiler, span, "'window' names an operand, and its weights if it has any");
    for (int i = 0; i < names.count && !compiler->failed; i++) {
        operands[i] = compile_operand_name(compiler, op, names.items[i].string, span);
        if (operands[i] >= 0 && op->operands[operands[i]].arity != ARITY_ONE)
            compiler_error(compiler, span, "a window's operands cannot be optional");
    }
    const char *lacking =
        compiler->failed ? NULL
                         : op_declare_window(compiler->arena, op, params, operands[0], operands[1]);
    if (lacking)
        compiler_error(compiler, span, "a window needs an attribute '%s' like Conv's", lacking);
}

static void set_spelling(Compiler *compiler, const Flags *flags, Op *op) {
    const Datum *domain = &flags->values[FLAG_DOMAIN], *name = &flags->values[FLAG_NAME];
    const Datum *since = &flags->values[FLAG_SINCE];
    if (domain->kind && *domain->string && !string_equal(domain->string, "ai.onnx"))
        op->domain = domain->string;
    op->file_name = name->kind ? name->string : NULL;
    if (op->file_name && !*op->file_name)
        compiler_error(compiler, flags->spans[FLAG_NAME], "an op's name cannot be empty");
    if (since->kind && (op->domain || since->integer.value < 1))
        compiler_error(compiler, flags->spans[FLAG_SINCE],
                       "'since' is the first opset of a standard op: 1 or more, with no 'domain'");
    if (!domain->kind && !name->kind && !since->kind)
        op->flags |= OP_INTERNAL;
    else if (!op->domain)
        op->since = since->kind ? (int)since->integer.value : 1;
}

static void compile_signature(Compiler *compiler, const Flags *flags, Op *op) {
    const Syntax *list = compiler->entry->item->params;
    OperandSpec *operands = NEW_ARRAY(compiler->arena, OperandSpec, list->args.count);
    ParamSpec *params =
        NEW_ARRAY(compiler->arena, ParamSpec, list->args.count + 1); // And the gaps.
    for (int i = 0; i < list->args.count; i++) {
        const Syntax *param = list->args.items[i];
        if (param->kind == EXPR_KEYWORD)
            params[op->param_count++] = (ParamSpec){.name = param->name};
        else
            operands[op->operand_count++] =
                (OperandSpec){.name = signature_name(param)->name,
                              .dtypes = DTYPES_ALL,
                              .arity = param->kind == EXPR_SPREAD ? ARITY_ANY : ARITY_ONE};
    }
    op->operands = operands;
    op->params = params;
    compile_attributes(compiler, op, params);
    mark_inputs(compiler, flags, op, params);
    set_window(compiler, flags, op, params);
    set_spelling(compiler, flags, op);
    op->flags |= (flags->values[FLAG_QUANTIZES].kind ? OP_QUANTIZES : 0) |
                 (flags->values[FLAG_DEQUANTIZES].kind ? OP_DEQUANTIZES : 0);
    check_undeclared_attributes(compiler, op);
}

// The operands and then the parameters fill the first slots.
static ExprVec bind_signature(Compiler *compiler, const Op *op) {
    const Syntax *list = compiler->entry->item->params;
    compiler->slots.count = 0;
    for (int i = 0; i < list->args.count; i++) {
        const Syntax *name = signature_name(list->args.items[i]);
        Kinds kinds =
            list->args.items[i]->kind == EXPR_SPREAD ? KINDS_LIST(KIND_TENSOR) : KIND_TENSOR;
        if (i >= op->operand_count) {
            const ParamSpec *spec = &op->params[i - op->operand_count];
            // A primitive's definition waits until its parameters are known.
            kinds =
                spec->kind == PARAM_ELEMENT
                    ? KIND_TENSOR
                    : kinds_of_param(spec->kind) | (spec->is_input && !op->infer ? KIND_TENSOR : 0);
        }
        compiler_bind(compiler, name->name, name->name_span,
                      (Typed){.kinds = compiler->failed ? KINDS_ANY : kinds});
    }
    ExprVec clauses = {0};
    if (op_gaps_param(op) < 0)
        return clauses;
    const Syntax *run = signature_name(list->args.items[op->operand_count - 1]);
    Typed given =
        compiler_variable(compiler, op->operand_count - 1, KINDS_LIST(KIND_TENSOR), run->span);
    Typed gaps = compiler_variable(compiler, compiler_bind(compiler, "_", run->span, (Typed){0}),
                                   KINDS_LIST(KIND_INT), run->span);
    compiler_store(compiler, run->name, run->span,
                   compile_with_gaps(compiler, given, gaps, run->span), &clauses);
    return clauses;
}

// It may have any number of outputs.
static Typed compile_undefined(Compiler *compiler, const Op *op) {
    Span span = compiler->entry->item->name_span;
    if (op->flags & OP_INTERNAL || op->since > 1)
        compiler_error(compiler, span,
                       "an op needs its meaning in other ops, as in { => x * x }, or else a "
                       "'domain' in which models hold it");
    Typed name = compiler_scalar(compiler, (Datum){.kind = DATUM_STRING, .string = op->name}, span);
    Typed result =
        compiler_builtin(compiler, BUILTIN_UNDEFINED, span, KINDS_LIST(KIND_TENSOR), name.expr);
    return compiler_node(compiler, EXPR_BLOCK, span, result.kinds, 1, &result.expr);
}

static RuleCase *compile_definition(Compiler *compiler, const Op *op) {
    const Syntax *block = compiler->entry->item->body;
    ExprVec clauses = bind_signature(compiler, op);
    Want want = {KIND_TENSOR | KINDS_LIST(KIND_TENSOR), "an op's result", 0};
    Typed body = block->args.count ? compile_block(compiler, block, clauses, want)
                                   : compile_undefined(compiler, op);
    RuleCase *definition = NEW(compiler->arena, RuleCase);
    *definition = (RuleCase){.list_result = body.kinds & KIND_LIST,
                             .out_slot = NO_SLOT,
                             .decoded_body = COPY_ARRAY(compiler->arena, Expr, &body.expr, 1),
                             .slot_count = compiler->slots.count,
                             .slot_names = compiler->slots.items};
    return definition;
}

// An op lets inputs of its `*xs` be left out if its definition asks whether something is given.
// That is known only once the definition has been compiled, so it is then compiled again.
static void allow_gaps(Compiler *compiler, Op *op, Rule *rule) {
    if (compiler->failed || !compiler->asks_given || op->operand_count == 0 ||
        op->operands[op->operand_count - 1].arity != ARITY_ANY)
        return;
    ((ParamSpec *)op->params)[op->param_count++] =
        (ParamSpec){.name = GAPS_PARAM, .kind = PARAM_INTS, .fallback.kind = ATTR_INTS};
    compiler->scope = NULL;
    compiler->size = 0;
    rule->cases = compile_definition(compiler, op);
}

// ---- The op's place

static bool is_alike(const Op *op, const Rule *rule) {
    return op->definition && string_equal(op->definition->hash, rule->hash);
}

static void claim_spelling(Compiler *compiler, const Op *op) {
    if (op->flags & OP_INTERNAL)
        return;
    const char *domain = op->domain ? op->domain : "";
    const char *name = op->file_name ? op->file_name : op->name;
    const char *spelling =
        arena_format(compiler->arena, "%s%s%s", domain, *domain ? "." : "", name);
    void **claim = map_slot(&compiler->unit->spellings, spelling);
    const Op *other = *claim ? *claim : op_spelled(compiler->unit->library->ops, domain, name);
    if (other && !library_lets_take_over(op, other))
        compiler_error(compiler, compiler->entry->item->name_span,
                       "in files, %s already means the op %s", spelling, other->name);
    *claim = (void *)op;
}

// One edit to the library can change every op that builds on it, so it is mentioned once.
static void warn_of_hiding(Compiler *compiler) {
    const Entry *entry = compiler->entry;
    bool is_edit = entry->file->origin == ORIGIN_EDITION;
    if (is_edit && compiler->unit->warned_of_edits)
        return;
    compiler->unit->warned_of_edits |= is_edit;
    report_warning_at(compiler->unit->diagnostics, entry->file->source, entry->item->name_span,
                      is_edit ? "%s has changed since the program was built; edited ops are "
                                "checked as they are now, but reach models only after 'make'"
                              : "this %s differs from the built-in one, which models and the "
                                "built-in rules keep using",
                      entry->item->name);
}

// The library's rules were checked against the library's op, and models mean that op, so it stays.
// The new one is another op, with primes after its name. Files can spell it only in another domain,
// or if it may take the spelling over.
static const Op *hide_shipped_op(Compiler *compiler, Op *op, const Op *shipped) {
    if (!op->domain || (shipped->domain && string_equal(op->domain, shipped->domain) &&
                        !library_lets_take_over(op, shipped))) {
        op->flags |= OP_INTERNAL;
        warn_of_hiding(compiler);
    }
    op->file_name = op->file_name ? op->file_name : op->name;
    const Op *taken = shipped;
    while (taken && !is_alike(taken, op->definition)) {
        op->name = arena_format(compiler->arena, "%s'", op->name);
        taken = op_named(compiler->unit->library->ops, op->name);
    }
    if (!taken)
        claim_spelling(compiler, op);
    return taken ? taken : op;
}

// Users had ops such as Swish before ONNX did, and may keep those names.
enum { LAST_RESERVED_OPSET = 23 };

// The op that the item's name stands for from now on: this one, or an earlier one that is alike.
static const Op *place_op(Compiler *compiler, Op *op) {
    const Entry *entry = compiler->entry;
    const Op *other = op_named(compiler->unit->library->ops, op->name);
    if (entry->namesake && !(other = entry->namesake->op))
        return NULL;
    if (!other) {
        claim_spelling(compiler, op);
        return op;
    }
    if (is_alike(other, op->definition))
        return other;
    if (!entry->namesake && other->flags & OP_SHIPPED &&
        (!other->since || other->since > LAST_RESERVED_OPSET ||
         entry->file->origin == ORIGIN_EDITION))
        return hide_shipped_op(compiler, op, other);
    const Rule *earlier = other->definition;
    compiler_error(
        compiler, entry->item->name_span,
        "there is already an op %s%s; give this one another name, and if files spell it "
        "so, add [domain=\"...\", name=\"%s\"]",
        op->name,
        earlier ? arena_format(compiler->arena, ", at %s:%d", earlier->file, earlier->line) : "",
        op->name);
    return NULL;
}

// ---- Primitives

// The item only repeats the names of the op's operands and parameters, which C declares.
static void check_primitive_signature(Compiler *compiler, const Op *op) {
    const Syntax *list = compiler->entry->item->params;
    Text names = {.arena = compiler->arena};
    bool agrees = list->args.count == op->operand_count + op->param_count;
    for (int i = 0; i < op->operand_count + op->param_count; i++) {
        bool is_operand = i < op->operand_count;
        bool is_list = is_operand && op->operands[i].arity != ARITY_ONE;
        const char *name =
            is_operand ? op->operands[i].name : op->params[i - op->operand_count].name;
        text_format(&names, "%s%s%s", i ? ", " : "", is_list ? "*" : "", name);
        const Syntax *given = agrees ? signature_name(list->args.items[i]) : NULL;
        agrees = given && given->kind == EXPR_VARIABLE && string_equal(given->name, name) &&
                 is_list == (given != list->args.items[i]);
    }
    if (!agrees)
        compiler_error(compiler, compiler->entry->item->name_span, "the primitive is %s(%s)",
                       op->name, text_string(&names));
}

static bool compile_primitive(Compiler *compiler, Rule *rule) {
    Unit *unit = compiler->unit;
    const Entry *entry = compiler->entry;
    const Op *op = rule->op = op_named(unit->library->ops, rule->name);
    bool is_built = unit->library->shipped_sources != NULL;
    if (is_built && entry->file->origin != ORIGIN_EDITION)
        compiler_error(compiler, entry->item->name_span,
                       "only the built-in library defines primitives; leave out [primitive]");
    else if (!op || !op->infer || op->expand || entry->namesake)
        compiler_error(compiler, entry->item->name_span,
                       entry->namesake ? "%s is defined twice"
                                       : "the primitive %s has no kernel in C",
                       rule->name);
    else
        check_primitive_signature(compiler, op);
    if (!entry->item->body->args.count)
        compiler_error(compiler, entry->item->name_span, "a primitive needs its definition");
    if (compiler->failed || !op)
        return false;
    rule->primitive = true;
    rule->cases = compile_definition(compiler, op);
    rule->case_count = 1;
    rule->text_hash = compiler->hash;
    const Rule *built = op_definition(unit->library->ops, op);
    if (!is_built)
        PUSH(unit->arena, unit->compiled, rule);
    else if (!built || built->text_hash != rule->text_hash)
        report_warning_at(unit->diagnostics, entry->file->source, entry->item->name_span,
                          "the definition of %s has changed; the prover reads it after 'make'",
                          rule->name);
    return !compiler->failed;
}

bool compile_op_item(Unit *unit, Entry *entry) {
    Compiler compiler = compiler_for(unit, entry);
    Flags flags;
    Rule *rule = compile_heading(&compiler, &flags);
    if (flags.values[FLAG_PRIMITIVE].kind)
        return compile_primitive(&compiler, rule);
    Compiler checker = compiler_for(unit, entry);
    if (!check_signature(&checker, entry->item->params))
        return false;
    Op *op = NEW(unit->arena, Op);
    *op = (Op){.id = -1,
               .name = rule->name,
               .flags = entry->file->origin == ORIGIN_EDITION ? OP_SHIPPED : 0,
               .definition = rule};
    compile_signature(&compiler, &flags, op);
    rule->op = op;
    rule->cases = compile_definition(&compiler, op);
    allow_gaps(&compiler, op, rule);
    rule->case_count = 1;
    rule->text_hash = compiler.hash;
    if (compiler.failed)
        return false;
    rule->hash = rule_hash(unit->arena, rule);
    rule->op = entry->op = place_op(&compiler, op);
    if (!entry->namesake)
        PUSH(unit->arena, unit->compiled, rule);
    return entry->op && !compiler.failed;
}
