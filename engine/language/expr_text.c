// Writing a compiled expression out again. Operands that have operators get parentheses.
#include "language/expr_text.h"

#include "language/builtins.h"

typedef struct ExprWriter {
    Text *text;
    const RuleCase *rule_case;
    const Expr *marked;
} ExprWriter;

static const char *const operators[EXPR_KIND_COUNT] = {
    [EXPR_OR] = " or ",           [EXPR_AND] = " and ",
    [EXPR_EQUAL] = " == ",        [EXPR_NOT_EQUAL] = " != ",
    [EXPR_LESS] = " < ",          [EXPR_LESS_EQUAL] = " <= ",
    [EXPR_GREATER] = " > ",       [EXPR_GREATER_EQUAL] = " >= ",
    [EXPR_IN] = " in ",           [EXPR_NOT_IN] = " not in ",
    [EXPR_ADD] = " + ",           [EXPR_SUBTRACT] = " - ",
    [EXPR_MULTIPLY] = " * ",      [EXPR_DIVIDE] = " / ",
    [EXPR_FLOOR_DIVIDE] = " // ", [EXPR_MODULO] = " % "};

// The variables of a `def` are called "def.name".
static const char *name_of(const ExprWriter *writer, int slot) {
    const char *name = writer->rule_case->slot_names[slot], *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

static void write_expr(const ExprWriter *writer, const Expr *expr);

static void write_within(const ExprWriter *writer, const char *before, const Expr *expr,
                         const char *after) {
    text_add(writer->text, before);
    write_expr(writer, expr);
    text_add(writer->text, after);
}

static void write_operand(const ExprWriter *writer, const char *before, const Expr *expr) {
    bool compound = operators[expr->kind] || expr->kind == EXPR_IF;
    text_add(writer->text, before);
    write_within(writer, compound ? "(" : "", expr, compound ? ")" : "");
}

static void write_args(const ExprWriter *writer, const char *open, const Expr *expr,
                       const char *close) {
    text_add(writer->text, open);
    for (int i = 0; i < expr->arg_count; i++) {
        text_add(writer->text, i > 0 ? ", " : "");
        if (expr->args[i].kind == EXPR_KEYWORD)
            text_format(writer->text, "%s=", expr->op->params[expr->args[i].param].name);
        write_expr(writer, &expr->args[i]);
    }
    text_add(writer->text, close);
}

static void write_atom(const ExprWriter *writer, const Expr *expr) {
    Text *text = writer->text;
    if (expr->kind == EXPR_BOOL)
        text_add(text, expr->integer ? "true" : "false");
    else if (expr->kind == EXPR_INT)
        text_format(text, "%lld", (long long)expr->integer);
    else if (expr->kind == EXPR_FLOAT)
        text_format(text, "%g", expr->real);
    else if (expr->kind == EXPR_STRING)
        text_format(text, "\"%s\"", expr->string);
    else if (expr->kind == EXPR_DTYPE)
        text_add(text, dtype_name(expr->dtype));
    else if (expr->kind == EXPR_OP_NAME)
        text_add(text, expr->op->name);
    else if (expr->kind == EXPR_VARIABLE)
        text_add(text, name_of(writer, expr->slot));
    else if (expr->kind != EXPR_NONE)
        text_add(text, "...");
}

static void write_unmarked(const ExprWriter *writer, const Expr *expr) {
    static const char *const prefixes[EXPR_KIND_COUNT] = {
        [EXPR_SPREAD] = "*", [EXPR_NOT] = "not ", [EXPR_NEGATE] = "-", [EXPR_PARAMS] = "**"};
    const Expr *args = expr->args;
    switch (expr->kind) {
    case EXPR_LIST:
        write_args(writer, "[", expr, "]");
        break;
    case EXPR_BUILTIN:
    case EXPR_CALL:
        if (expr->kind == EXPR_CALL || builtin_signatures[expr->builtin].name)
            text_add(writer->text, expr->kind == EXPR_CALL
                                       ? expr->op->name
                                       : builtin_signatures[expr->builtin].name);
        write_args(writer, "(", expr, ")");
        break;
    case EXPR_COMPREHENSION:
        write_within(writer, "[", &args[1], " for ");
        text_add(writer->text, name_of(writer, expr->slot));
        write_within(writer, " in ", &args[0], expr->arg_count > 2 ? " if ...]" : "]");
        break;
    case EXPR_INDEX:
    case EXPR_SLICE:
        write_operand(writer, "", &args[0]);
        for (int i = 1; i < expr->arg_count && (i < 3 || args[i].kind != EXPR_NONE); i++)
            write_within(writer, i == 1 ? "[" : ":", &args[i], "");
        text_add(writer->text, "]");
        break;
    case EXPR_IF:
        write_within(writer, "", &args[1], " if ");
        write_within(writer, "", &args[0], " else ");
        write_expr(writer, &args[2]);
        break;
    case EXPR_LET:
        text_format(writer->text, "%s = ", name_of(writer, expr->slot));
        write_expr(writer, args);
        break;
    case EXPR_KEYWORD:
        write_expr(writer, args);
        break;
    default:
        if (prefixes[expr->kind])
            write_operand(writer, prefixes[expr->kind], args);
        else if (!operators[expr->kind])
            write_atom(writer, expr);
        for (int i = 0; operators[expr->kind] && i < expr->arg_count; i++)
            write_operand(writer, i > 0 ? operators[expr->kind] : "", &args[i]);
    }
}

static void write_expr(const ExprWriter *writer, const Expr *expr) {
    text_add(writer->text, expr == writer->marked ? "{" : "");
    write_unmarked(writer, expr);
    text_add(writer->text, expr == writer->marked ? "}" : "");
}

void text_add_expr(Text *text, const RuleCase *rule_case, const Expr *expr, const Expr *marked) {
    write_expr(&(ExprWriter){text, rule_case, marked}, expr);
}
