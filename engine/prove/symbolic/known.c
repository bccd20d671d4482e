// Known floats in a `real` rule. A proof takes 0.1 for a tenth, but which graphs match is decided
// in doubles, in which 0.1 + 0.2 is not 0.3. So such a float carries its double, and the
// interpreter itself gives every truth and integer that is computed from known numbers.
#include "prove/symbolic/path.h"

#include "language/interpret.h"

enum { MAX_OPERANDS = 4 };

static bool has_known_float(Sym sym) {
    bool found = sym.kind == SYM_NUMBER && sym.rounded;
    for (int i = 0; sym.kind == SYM_LIST && i < sym.count && !found; i++)
        found = has_known_float(sym.items[i]);
    return found;
}

// False unless it is a known number, or a list of them.
static bool as_datum(Path *path, Sym sym, Datum *datum) {
    if (sym.kind == SYM_LIST) {
        Datum *items = NEW_ARRAY(path_arena(path), Datum, sym.count);
        *datum = datum_list(sym.count, items);
        for (int i = 0; i < sym.count; i++)
            if (!as_datum(path, sym.items[i], &items[i]))
                return false;
        return true;
    }
    if (sym.kind != SYM_NUMBER)
        return false;

    *datum = sym.rounded                   ? datum_float(*sym.rounded)
             : sym.term->sort == SORT_BOOL ? datum_bool(sym.term->value)
                                           : datum_int(sym.term->value);
    return sym.rounded || (term_is_constant(sym.term) && sym.term->sort != SORT_REAL);
}

Status sym_compute(Path *path, const Expr *expr, Sym operands, Reading *reading, Sym *result) {
    Datum slots, computed;
    bool makes_float =
        expr->kind == EXPR_DIVIDE || (expr->kind == EXPR_BUILTIN && expr->builtin == BUILTIN_SQRT);
    if (!path->arithmetic.real || operands.count > MAX_OPERANDS ||
        !(makes_float || has_known_float(operands)) || !as_datum(path, operands, &slots))
        return reading(path, expr, operands, result);
    Expr variables[MAX_OPERANDS], step = *expr;
    for (int i = 0; i < operands.count; i++)
        variables[i] = (Expr){.kind = EXPR_VARIABLE, .slot = i};
    step.args = variables;
    step.arg_count = operands.count;
    Interpreter interpreter = {.builder = path->builder, .slots = (Datum *)slots.items};
    if (interpret(&interpreter, &step, &computed) != OUTCOME_VALUE)
        return STATUS_INVALID;
    if (computed.kind == DATUM_BOOL || computed.kind == DATUM_INT) {
        *result = computed.kind == DATUM_INT ? sym_integer(path, computed.integer.value)
                                             : sym_number(term_bool(path->terms, computed.boolean));
        return STATUS_OK;
    }
    Status status = reading(path, expr, operands, result);
    if (status == STATUS_INVALID)
        return path_unsupported(path, "arithmetic that is defined only through rounding");
    if (status == STATUS_OK && computed.kind == DATUM_FLOAT && result->kind == SYM_NUMBER)
        result->rounded = COPY_ARRAY(path_arena(path), double, &computed.real, 1);
    return status;
}
