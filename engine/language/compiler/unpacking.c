// Compiles `let a, b = xs`, the same after the `for` of a comprehension, and `zip`. All become
// indices and tests of a length, which the checker can follow.
#include "language/compiler/compiler.h"

static Typed length_of(Compiler *compiler, Typed list, Span span) {
    bool is_shape = list.expr.kind == EXPR_BUILTIN && list.expr.builtin == BUILTIN_SHAPE;
    return is_shape ? compiler_builtin(compiler, BUILTIN_RANK, span, KIND_INT, list.expr.args[0])
                    : compiler_builtin(compiler, BUILTIN_LEN, span, KIND_INT, list.expr);
}

static Typed item_of(Compiler *compiler, Typed list, Expr index, Span span) {
    return compiler_operator(compiler, EXPR_INDEX, span, kinds_elements(list.kinds), list.expr,
                             index);
}

// All but the first `before` and the last `after` items.
static Typed middle_of(Compiler *compiler, Typed list, int before, int after, Span span) {
    Expr none = compiler_node(compiler, EXPR_NONE, span, 0, 0, NULL).expr;
    Expr args[] = {list.expr, compiler_integer(compiler, before, span).expr,
                   after ? compiler_integer(compiler, -after, span).expr : none, none};
    return compiler_node(compiler, EXPR_SLICE, span, kinds_list(kinds_elements(list.kinds)),
                         COUNT_OF(args), args);
}

// The item, or "" if the list is too short to have it.
static Typed optional_item_of(Compiler *compiler, Typed list, int position, Span span) {
    Expr index = compiler_integer(compiler, position, span).expr;
    Typed item = item_of(compiler, list, index, span);
    Expr args[] = {compiler_operator(compiler, EXPR_LESS, span, KIND_BOOL, index,
                                     length_of(compiler, list, span).expr)
                       .expr,
                   item.expr, left_out_value(false).expr};
    return compiler_node(compiler, EXPR_IF, span, item.kinds, COUNT_OF(args), args);
}

// The position of the target's *rest; its number of names if it has none.
static int find_star(Compiler *compiler, const Syntax *target) {
    int star = target->args.count;
    for (int i = 0; i < target->args.count; i++) {
        if (target->args.items[i]->kind != EXPR_SPREAD)
            continue;
        if (star < i)
            compiler_error(compiler, target->args.items[i]->span, "only one name can have a '*'");
        star = i;
    }
    return star;
}

// Gives the target's names the parts of `list`, which must be cheap to evaluate again and again.
// They get slots and `let`s if `stores` is set, and otherwise stand for those expressions.
static void unpack(Compiler *compiler, const Syntax *target, Typed list, bool stores,
                   ExprVec *clauses) {
    Span span = target->span;
    if (target->kind != EXPR_LIST) {
        const char *name = signature_name(target)->name;
        if (!stores)
            compiler_alias(compiler, name, span, list);
        else if (!string_equal(name, "_"))
            compiler_store(compiler, name, span, list, clauses);
        return;
    }
    if (!kinds_fit(list.kinds, KINDS_LIST(KINDS_ANY)))
        list = compiler_error(compiler, span, "only a list can be unpacked, but this is %s",
                              kinds_describe(compiler->arena, list.kinds));
    int count = target->args.count, star = find_star(compiler, target);
    Kinds items = kinds_elements(list.kinds);
    bool is_optional = items & KIND_TENSOR && may_be_left_out(items) && star == count;
    ExprKind relation = star < count  ? EXPR_GREATER_EQUAL
                        : is_optional ? EXPR_LESS_EQUAL
                                      : EXPR_EQUAL;
    Typed fits =
        compiler_operator(compiler, relation, span, KIND_BOOL, length_of(compiler, list, span).expr,
                          compiler_integer(compiler, count - (star < count), span).expr);
    PUSH(compiler->arena, *clauses,
         compiler_node(compiler, EXPR_WHERE, span, 0, 1, &fits.expr).expr);
    for (int i = 0; i < count && compiler_enter(compiler, span); i++) {
        Expr index = compiler_integer(compiler, i < star ? i : i - count, span).expr;
        unpack(compiler, target->args.items[i],
               i == star     ? middle_of(compiler, list, i, count - 1 - i, span)
               : is_optional ? optional_item_of(compiler, list, i, span)
                             : item_of(compiler, list, index, span),
               stores, clauses);
        compiler_leave(compiler);
    }
}

// A variable for the value, unless it is one already or is the shape of one.
static Typed held(Compiler *compiler, Typed value, Span span, ExprVec *clauses) {
    const Expr *expr = &value.expr;
    if (expr->kind == EXPR_BUILTIN && expr->builtin == BUILTIN_SHAPE)
        expr = expr->args;
    if (expr->kind == EXPR_VARIABLE)
        return value;
    int slot = compiler_store(compiler, "_", span, value, clauses);
    return compiler_variable(compiler, slot, value.kinds, span);
}

void compile_unpacking(Compiler *compiler, const Syntax *let, ExprVec *clauses) {
    Want want = {KINDS_LIST(KINDS_ANY), "what is unpacked", 0};
    Typed list = compile_expr(compiler, let->args.items[0], want);
    unpack(compiler, let->target, held(compiler, list, let->span, clauses), true, clauses);
}

// ---- Comprehensions

static Typed after_clauses(Compiler *compiler, ExprVec clauses, Typed result, Span span) {
    if (clauses.count == 0)
        return result;
    PUSH(compiler->arena, clauses, result.expr);
    return compiler_node(compiler, EXPR_BLOCK, span, result.kinds, clauses.count, clauses.items);
}

// The names of the comprehension are in scope, and `tests` check the length of what they unpack.
static Typed finish_each(Compiler *compiler, const Syntax *syntax, Typed source, int slot,
                         ExprVec tests, Want item) {
    Syntax *const *parts = syntax->args.items;
    bool filters = syntax->args.count == 3;
    Typed element = compile_expr(compiler, parts[1], item);
    Expr args[3] = {source.expr, element.expr};
    Typed first = filters ? compile_condition(compiler, parts[2]) : element;
    args[filters ? 2 : 1] = after_clauses(compiler, tests, first, syntax->span).expr;
    Typed result = compiler_node(compiler, EXPR_COMPREHENSION, syntax->span,
                                 kinds_list(element.kinds), syntax->args.count, args);
    result.expr.slot = slot;
    return result;
}

Typed compile_each(Compiler *compiler, const Syntax *syntax, Typed source, Kinds variable,
                   Want item) {
    const ScopedName *outer = compiler->scope;
    int slot = compiler_bind(compiler, syntax->name, syntax->name_span, (Typed){.kinds = variable});
    ExprVec tests = {0};
    if (syntax->target)
        unpack(compiler, syntax->target,
               compiler_variable(compiler, slot, variable, syntax->name_span), false, &tests);
    Typed result = finish_each(compiler, syntax, source, slot, tests, item);
    compiler->scope = outer;
    return result;
}

// ---- zip

typedef struct Zip {
    ExprVec lets;  // Of the lists.
    Typed indices; // Up to the length of the shortest.
    int slot;      // Of an index.
    Typed *items;  // At that index.
} Zip;

static Zip start_zip(Compiler *compiler, const Syntax *call) {
    Span span = call->span;
    int count = call->args.count;
    Zip zip = {.items = NEW_ARRAY(compiler->arena, Typed, count)};
    Expr *lengths = NEW_ARRAY(compiler->arena, Expr, count);
    for (int i = 0; i < count; i++) {
        Want want = {KINDS_LIST(KINDS_ANY), "an argument of zip", 0};
        zip.items[i] =
            held(compiler, compile_expr(compiler, call->args.items[i], want), span, &zip.lets);
        lengths[i] = length_of(compiler, zip.items[i], span).expr;
    }
    Expr all = compiler_node(compiler, EXPR_LIST, span, 0, count, lengths).expr;
    Expr shortest = compiler_builtin(compiler, BUILTIN_MIN, span, KIND_INT, all).expr;
    zip.indices = compiler_builtin(compiler, BUILTIN_RANGE, span, KINDS_LIST(KIND_INT), shortest);
    zip.slot = compiler_bind(compiler, "_", span, (Typed){0});
    for (int i = 0; i < count; i++)
        zip.items[i] = item_of(compiler, zip.items[i],
                               compiler_variable(compiler, zip.slot, KIND_INT, span).expr, span);
    return zip;
}

Typed compile_zip(Compiler *compiler, const Syntax *call) {
    Zip zip = start_zip(compiler, call);
    Expr *items = NEW_ARRAY(compiler->arena, Expr, call->args.count);
    Kinds kinds = 0;
    for (int i = 0; i < call->args.count; i++) {
        items[i] = zip.items[i].expr;
        kinds |= zip.items[i].kinds;
    }
    Typed row =
        compiler_node(compiler, EXPR_LIST, call->span, kinds_list(kinds), call->args.count, items);
    Typed rows = compiler_operator(compiler, EXPR_COMPREHENSION, call->span, kinds_list(row.kinds),
                                   zip.indices.expr, row.expr);
    rows.expr.slot = zip.slot;
    return after_clauses(compiler, zip.lets, rows, call->span);
}

bool is_zipped(const Compiler *compiler, const Syntax *each) {
    const Syntax *source = each->args.items[0], *target = each->target;
    bool fits =
        target && calls_word(compiler, source, "zip") && source->args.count == target->args.count;
    for (int i = 0; fits && i < target->args.count; i++)
        fits = target->args.items[i]->kind != EXPR_SPREAD;
    return fits;
}

Typed compile_zipped(Compiler *compiler, const Syntax *each, Want item) {
    const ScopedName *outer = compiler->scope;
    Zip zip = start_zip(compiler, each->args.items[0]);
    ExprVec tests = {0};
    for (int i = 0; i < each->target->args.count; i++)
        unpack(compiler, each->target->args.items[i], zip.items[i], false, &tests);
    Typed result = finish_each(compiler, each, zip.indices, zip.slot, tests, item);
    compiler->scope = outer;
    return after_clauses(compiler, zip.lets, result, each->span);
}
