// Compiles a `test` item into the form that rule.h describes.
#include "language/compiler/compiler.h"

static Typed compile_size(Compiler *compiler, const Syntax *syntax) {
    if (syntax->kind == EXPR_VARIABLE && !map_get(&compiler->entry->file->constants, syntax->name))
        return compiler_scalar(compiler, (Datum){.kind = DATUM_STRING, .string = syntax->name},
                               syntax->span);
    return compile_constant(compiler, syntax, (Want){KIND_INT, "a size", 0}, "a size");
}

// `type` is float32, or float32[2, n].
static Expr compile_sizes(Compiler *compiler, const Syntax *type) {
    Syntax *const *sizes = type->kind == EXPR_INDEX ? &type->args.items[1] : NULL;
    int count = sizes != NULL;
    if (sizes && sizes[0]->kind == EXPR_LIST) {
        count = sizes[0]->args.count;
        sizes = sizes[0]->args.items;
    }
    Expr *items = NEW_ARRAY(compiler->arena, Expr, count);
    for (int i = 0; i < count; i++)
        items[i] = compile_size(compiler, sizes[i]).expr;
    return compiler_node(compiler, EXPR_LIST, type->span, 0, count, items).expr;
}

static Expr describe_input(Compiler *compiler, const Syntax *param) {
    const Syntax *type = param->type, *contents = param->args.items[0];
    bool is_random =
        type->kind == EXPR_CALL && string_equal(type->name, "const") && type->args.count == 1;
    type = is_random ? type->args.items[0] : type;
    Want dtype = {KIND_DTYPE, "the type of an input", 0};
    Want numbers = {KINDS_NUMBER | KINDS_LIST(KINDS_NUMBER), "the contents of a constant", 0};
    Expr parts[TEST_INPUT_PARTS];
    parts[TEST_INPUT_NAME] =
        compiler_scalar(compiler, (Datum){.kind = DATUM_STRING, .string = param->name}, param->span)
            .expr;
    parts[TEST_INPUT_DTYPE] =
        compile_constant(compiler, type->kind == EXPR_INDEX ? type->args.items[0] : type, dtype,
                         "a type")
            .expr;
    parts[TEST_INPUT_SIZES] = compile_sizes(compiler, type);
    parts[TEST_INPUT_IS_CONSTANT] =
        compiler_decided(compiler, is_random || contents->kind != EXPR_NONE, param->span).expr;
    parts[TEST_INPUT_CONTENTS] =
        contents->kind == EXPR_NONE
            ? compiler_node(compiler, EXPR_LIST, param->span, 0, 0, NULL).expr
            : compile_constant(compiler, contents, numbers, "a constant").expr;
    return compiler_node(compiler, EXPR_LIST, param->span, 0, TEST_INPUT_PARTS, parts).expr;
}

static void compile_inputs(Compiler *compiler, const Syntax *params, ExprVec *clauses) {
    Span span = compiler->entry->item->name_span;
    Expr *inputs = NEW_ARRAY(compiler->arena, Expr, params->args.count);
    for (int i = 0; i < params->args.count; i++) {
        const Syntax *param = params->args.items[i];
        if (param->type)
            inputs[i] = describe_input(compiler, param);
        else
            compiler_error(compiler, param->span, "an input has a type, as in x: float32[2, 3]");
    }
    if (compiler->failed)
        return;
    Typed list = compiler_node(compiler, EXPR_LIST, span, 0, params->args.count, inputs);
    Expr all =
        compiler_variable(compiler, compiler_store(compiler, "_", span, list, clauses), 0, span)
            .expr;
    for (int i = 0; i < params->args.count; i++) {
        const Syntax *param = params->args.items[i];
        if (compiler_lookup(compiler, param->name))
            compiler_error(compiler, param->span, "'%s' names two inputs", param->name);
        compiler_store(compiler, param->name, param->name_span,
                       compiler_operator(compiler, EXPR_INDEX, span, KIND_TENSOR, all,
                                         compiler_integer(compiler, i, span).expr),
                       clauses);
    }
}

bool compile_test_item(Unit *unit, Entry *entry) {
    Compiler compiler = compiler_for(unit, entry);
    const Item *item = entry->item;
    const Entry *tested = map_get(&unit->rules, item->name);
    if (!tested || tested->file != entry->file || tested->item->kind != ITEM_RULE)
        compiler_error(&compiler, item->name_span,
                       "a test is named after a rule of its own file, and there is no rule '%s'",
                       item->name);
    Rule *test = compile_heading(&compiler, &(Flags){0});
    ExprVec clauses = {0};
    compile_inputs(&compiler, item->params, &clauses);
    if (compiler.failed)
        return false;

    Want want = {KIND_TENSOR | KINDS_LIST(KIND_TENSOR), "a test's graph", 0};
    Typed graph = compile_expr(&compiler, item->pattern, want);
    Expr sides[2] = {
        compiler_variable(&compiler,
                          compiler_store(&compiler, "out", item->name_span, graph, &clauses), 0,
                          item->name_span)
            .expr};
    compile_clauses(&compiler, item->body, item->body->args.count - 1, &clauses);
    const Syntax *result = item->body->args.items[item->body->args.count - 1];
    bool fires = result->kind != EXPR_VARIABLE || !string_equal(result->name, "unchanged") ||
                 compiler_lookup(&compiler, result->name);
    if (fires)
        sides[1] = compile_expr(&compiler, result, want).expr;
    PUSH(unit->arena, clauses,
         compiler_node(&compiler, EXPR_LIST, result->span, 0, 1 + fires, sides).expr);
    Expr body =
        compiler_node(&compiler, EXPR_BLOCK, item->span, 0, clauses.count, clauses.items).expr;
    RuleCase only = {.out_slot = NO_SLOT,
                     .decoded_body = COPY_ARRAY(unit->arena, Expr, &body, 1),
                     .slot_count = compiler.slots.count,
                     .slot_names = compiler.slots.items};
    test->cases = COPY_ARRAY(unit->arena, RuleCase, &only, 1);
    test->case_count = 1;
    PUSH(unit->arena, unit->compiled, test);
    return !compiler.failed;
}
