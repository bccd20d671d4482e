// Walks an expression. Types were checked when it was compiled, but stored code may be corrupt and
// some types depend on the match, so every step checks what it is given.
#include "language/run/run.h"

Status run_undecided(Interpreter *in, const char *what) {
    return fail(in->builder->error, STATUS_UNDECIDED, "%s is not known before the model runs",
                what);
}

Status run_mismatch(Interpreter *in, const char *wanted, Datum got) {
    // A definition gets a tensor for a parameter whose value is not known yet.
    if (in->in_definition && got.kind == DATUM_TENSOR)
        return run_undecided(in, "a parameter");
    bool is_left_out = got.kind == DATUM_STRING && !*got.string;
    return fail(in->builder->error, STATUS_INVALID, "expected %s, not %s", wanted,
                is_left_out ? "an input that is left out" : datum_kind_name(got));
}

Status run_need_list(Interpreter *in, Datum datum) {
    return datum.kind == DATUM_LIST ? STATUS_OK : run_mismatch(in, "a list", datum);
}

Status run_need_int(Interpreter *in, Datum datum, int64_t *value) {
    *value = 0;
    if (datum.kind != DATUM_INT && datum.kind != DATUM_BOOL)
        return run_mismatch(in, "an integer", datum);
    *value = datum_as_dim(datum).value;
    return datum_is_symbolic(datum) ? run_undecided(in, "a size") : STATUS_OK;
}

Status run_need_real(Interpreter *in, Datum datum, double *value) {
    *value = 0;
    if (!datum_is_number(datum))
        return run_mismatch(in, "a number", datum);
    *value = (double)datum_as_real(datum);
    return datum_is_symbolic(datum) ? run_undecided(in, "a size") : STATUS_OK;
}

Status run_need_truth(Interpreter *in, Datum datum, bool *value) {
    *value = datum.kind == DATUM_BOOL ? datum.boolean : datum.count > 0;
    if (datum.kind == DATUM_BOOL || datum.kind == DATUM_LIST)
        return STATUS_OK;
    if (!datum_is_number(datum))
        return run_mismatch(in, "a condition", datum);
    return run_compare(in, EXPR_NOT_EQUAL, datum, datum_int(0), value);
}

Status run_new_list(Interpreter *in, int64_t count, Datum **items, Datum *list) {
    bool fits = count <= LONGEST_LIST;
    *items = arena_take(in->builder->arena, fits ? (size_t)count : 0, sizeof(Datum));
    *list = datum_list(fits ? (int)count : 0, *items);
    if (fits)
        return run_charge(in, count);
    if (in->builder->exceeded == CLAUSE_LIMIT_NONE)
        in->builder->exceeded = CLAUSE_LIMIT_LIST;
    return fail(in->builder->error, STATUS_UNDECIDED, "%s", clause_limit_text(CLAUSE_LIMIT_LIST));
}

Status run_list(Interpreter *in, const Expr *exprs, int count, Datum *list) {
    Datum *parts = arena_take(in->builder->arena, (size_t)count, sizeof(Datum));
    int64_t total = 0;
    bool any_spread = false;
    for (int i = 0; i < count; i++) {
        bool spread = exprs[i].kind == EXPR_SPREAD;
        TRY(run_expr(in, spread ? &exprs[i].args[0] : &exprs[i], &parts[i]));
        if (spread)
            TRY(run_need_list(in, parts[i]));
        total += spread ? parts[i].count : 1;
        any_spread |= spread;
    }
    *list = datum_list(count, parts);
    if (!any_spread)
        return STATUS_OK;
    Datum *items;
    TRY(run_new_list(in, total, &items, list));
    for (int i = 0; i < count; i++) {
        Datum part = exprs[i].kind == EXPR_SPREAD ? parts[i] : datum_list(1, &parts[i]);
        for (int j = 0; j < part.count; j++)
            *items++ = part.items[j];
    }
    return STATUS_OK;
}

static Status run_condition(Interpreter *in, const Expr *expr, bool *holds) {
    Datum value;
    TRY(run_expr(in, expr, &value));
    if (value.kind != DATUM_BOOL)
        return run_need_truth(in, value, holds);
    *holds = value.boolean;
    return STATUS_OK;
}

static Status run_comprehension(Interpreter *in, const Expr *expr, Datum *result) {
    Datum source, *items;
    TRY(run_expr(in, &expr->args[0], &source));
    TRY(run_need_list(in, source));
    TRY(run_new_list(in, source.count, &items, result));
    int kept = 0;
    for (int i = 0; i < source.count; i++) {
        in->slots[expr->slot] = source.items[i];
        bool wanted = true;
        TRY(run_charge(in, 0));
        if (expr->arg_count > 2)
            TRY(run_condition(in, &expr->args[2], &wanted));
        if (wanted)
            TRY(run_expr(in, &expr->args[1], &items[kept++]));
    }
    result->count = kept;
    return run_charge_items(in, *result);
}

static Status run_where(Interpreter *in, const Expr *clause) {
    bool holds = false;
    Status status = run_condition(in, &clause->args[0], &holds);
    if (status == STATUS_UNDECIDED)
        return in->in_definition && !in->builder->doubts ? STATUS_OK : status;
    if (status == STATUS_OK && holds)
        return STATUS_OK;
    in->rejected = true;
    in->was_false |= status == STATUS_OK;
    return STATUS_INVALID;
}

static Status run_block(Interpreter *in, const Expr *block, Datum *result) {
    for (int i = 0; i < block->arg_count; i++) {
        const Expr *step = &block->args[i];
        if (step->kind == EXPR_WHEN && in->ignores_when)
            continue;
        Status status = step->kind == EXPR_WHERE || step->kind == EXPR_WHEN ? run_where(in, step)
                        : step->kind == EXPR_LET
                            ? run_expr(in, &step->args[0], &in->slots[step->slot])
                            : run_expr(in, step, result);
        if (status != STATUS_OK) {
            in->stopped_at = step; // The outermost block is the last to say.
            return status;
        }
    }
    return STATUS_OK;
}

static Status run_logic_of_step(Interpreter *in, const Expr *expr, Datum first, Datum *result) {
    bool is_and = expr->kind == EXPR_AND;
    *result = is_and ? first : nest_not(in, first);
    if (expr->kind == EXPR_NOT)
        return STATUS_OK;
    TRY(nest_run_if(in, *result, &expr->args[1], result));
    return nest_select(in, first, is_and ? *result : first, is_and ? first : *result, result);
}

// As in Python, `and` and `or` give one of their operands.
static Status run_logic(Interpreter *in, const Expr *expr, Datum *result) {
    bool holds;
    TRY(run_expr(in, &expr->args[0], result));
    if (result->kind == DATUM_STEP)
        return run_logic_of_step(in, expr, *result, result);
    TRY(run_need_truth(in, *result, &holds));
    if (expr->kind == EXPR_NOT)
        *result = datum_bool(!holds);
    else if (holds == (expr->kind == EXPR_AND))
        return run_expr(in, &expr->args[1], result);
    return STATUS_OK;
}

static Status run_if(Interpreter *in, const Expr *expr, Datum *result) {
    Datum condition, a, b;
    bool holds;
    TRY(run_expr(in, &expr->args[0], &condition));
    if (condition.kind != DATUM_STEP) {
        TRY(run_need_truth(in, condition, &holds));
        return run_expr(in, &expr->args[holds ? 1 : 2], result);
    }
    TRY(nest_run_if(in, condition, &expr->args[1], &a));
    TRY(nest_run_if(in, nest_not(in, condition), &expr->args[2], &b));
    return nest_select(in, condition, a, b, result);
}

// Those that are missing, as only corrupt code has them, are DATUM_UNBOUND.
static inline Status run_operands(Interpreter *in, const Expr *expr, int count, Datum *operands) {
    for (int i = 0; i < count; i++) {
        if (i < expr->arg_count)
            TRY(run_expr(in, &expr->args[i], &operands[i]));
        else
            operands[i] = (Datum){0};
    }
    return STATUS_OK;
}

static Status run_comparison(Interpreter *in, const Expr *expr, Datum *result) {
    Datum sides[2];
    TRY(run_operands(in, expr, 2, sides));
    *result = datum_bool(false);
    Status status = run_compare(in, expr->kind, sides[0], sides[1], &result->boolean);
    return status == STATUS_UNDECIDED && in->nest
               ? nest_compare(in, expr->kind, sides[0], sides[1], result)
               : status;
}

static Status run_operator(Interpreter *in, const Expr *expr, Datum *result) {
    Datum operands[4];
    TRY(run_operands(in, expr, expr->kind == EXPR_SLICE ? 4 : 2, operands));
    if (expr->kind == EXPR_INDEX)
        return run_index(in, operands[0], operands[1], result);
    if (expr->kind == EXPR_SLICE)
        return run_slice(in, operands[0], &operands[1], result);
    if (expr->kind == EXPR_NEGATE)
        return run_negate(in, operands[0], result);
    TRY(run_arithmetic(in, expr->kind, operands[0], operands[1], result));
    return result->kind == DATUM_LIST ? run_charge_items(in, *result) : STATUS_OK;
}

// The cache of types is put aside, since it also holds what was only taken to be valid.
static Status run_valid(Interpreter *in, const Expr *expr, Datum *result) {
    Builder *builder = in->builder;
    struct TypeCache *types = builder->types;
    bool doubted = builder->doubts;
    builder->types = NULL;
    builder->doubts = true;
    Status status = run_expr(in, expr, result);
    bool unsuited = builder->unsuited;
    builder->types = types;
    builder->doubts = doubted;
    builder->unsuited &= doubted;
    if (!unsuited)
        return status;
    in->rejected = true;
    return status != STATUS_OK ? STATUS_INVALID
                               : fail(builder->error, STATUS_INVALID,
                                      "it is not known to be valid before the model runs");
}

static Status run_function(Interpreter *in, const Expr *expr, Datum *result) {
    if (expr->builtin == BUILTIN_VALID)
        return run_valid(in, expr->args, result);
    if (expr->builtin == BUILTIN_OPSET || expr->builtin == BUILTIN_ASKED) {
        *result = expr->builtin == BUILTIN_OPSET ? datum_int(in->setting.opset)
                                                 : datum_bool(in->setting.asked);
        return STATUS_OK;
    }
    if (expr->builtin == BUILTIN_OUTPUTS && expr->arg_count == 1 && expr->args[0].kind == EXPR_CALL)
        return run_call(in, &expr->args[0], true, result);
    Datum only = {0}, arguments = datum_list(1, &only);
    TRY(expr->arg_count == 1 ? run_expr(in, &expr->args[0], &only)
                             : run_list(in, expr->args, expr->arg_count, &arguments));
    if (in->nest && nest_takes_builtin(expr->builtin, arguments.items[0]))
        return nest_builtin(in, expr->builtin, arguments.items[0], result);
    return run_builtin(in, expr->builtin, arguments, result);
}

static Status run_op(Interpreter *in, const Expr *expr, Datum *result) {
    return run_call(in, expr, false, result);
}

static Status run_items(Interpreter *in, const Expr *expr, Datum *result) {
    TRY(run_list(in, expr->args, expr->arg_count, result));
    return run_charge_items(in, *result);
}

static Status run_literal(Interpreter *in, const Expr *expr, Datum *result) {
    (void)in;
    if (expr->kind == EXPR_INT)
        *result = datum_int(expr->integer);
    else if (expr->kind == EXPR_DTYPE)
        *result = (Datum){.kind = DATUM_DTYPE, .dtype = expr->dtype};
    else if (expr->kind == EXPR_BOOL)
        *result = datum_bool(expr->integer != 0);
    else if (expr->kind == EXPR_FLOAT)
        *result = datum_float(expr->real);
    else if (expr->kind == EXPR_STRING)
        *result = (Datum){.kind = DATUM_STRING, .string = expr->string};
    else if (expr->kind == EXPR_OP_NAME)
        *result = (Datum){.kind = DATUM_OP, .op = expr->op};
    return STATUS_OK;
}

// A table, and not a switch, in which a literal would pay for the stack frame of a call.
Status run_compound(Interpreter *in, const Expr *expr, Datum *result) {
    typedef Status Runner(Interpreter *, const Expr *, Datum *);
    static Runner *const runners[EXPR_KIND_COUNT] = {
        [EXPR_NONE] = run_literal,
        [EXPR_BOOL] = run_literal,
        [EXPR_INT] = run_literal,
        [EXPR_FLOAT] = run_literal,
        [EXPR_STRING] = run_literal,
        [EXPR_DTYPE] = run_literal,
        [EXPR_OP_NAME] = run_literal,
        [EXPR_LIST] = run_items,
        [EXPR_COMPREHENSION] = run_comprehension,
        [EXPR_INDEX] = run_operator,
        [EXPR_SLICE] = run_operator,
        [EXPR_IF] = run_if,
        [EXPR_OR] = run_logic,
        [EXPR_AND] = run_logic,
        [EXPR_NOT] = run_logic,
        [EXPR_EQUAL] = run_comparison,
        [EXPR_NOT_EQUAL] = run_comparison,
        [EXPR_LESS] = run_comparison,
        [EXPR_LESS_EQUAL] = run_comparison,
        [EXPR_GREATER] = run_comparison,
        [EXPR_GREATER_EQUAL] = run_comparison,
        [EXPR_IN] = run_comparison,
        [EXPR_NOT_IN] = run_comparison,
        [EXPR_ADD] = run_operator,
        [EXPR_SUBTRACT] = run_operator,
        [EXPR_MULTIPLY] = run_operator,
        [EXPR_NEGATE] = run_operator,
        [EXPR_DIVIDE] = run_operator,
        [EXPR_FLOOR_DIVIDE] = run_operator,
        [EXPR_MODULO] = run_operator,
        [EXPR_BUILTIN] = run_function,
        [EXPR_CALL] = run_op,
        [EXPR_BLOCK] = run_block,
        [EXPR_NDINDEX] = run_ndindex,
        [EXPR_ELEMENT] = run_element,
        [EXPR_NEXT] = run_next,
    };
    *result = (Datum){0};
    in->builder->cost.steps++;
    if (!runners[expr->kind])
        return fail(in->builder->error, STATUS_INVALID, "the compiled rule is malformed");
    return runners[expr->kind](in, expr, result);
}

Outcome interpret(Interpreter *in, const Expr *expr, Datum *result) {
    in->stopped_at = NULL;
    in->rejected = in->was_false = false;
    Status status = run_on_budget(in, expr, result);
    if (status == STATUS_OK)
        return OUTCOME_VALUE;
    return in->rejected                 ? OUTCOME_REJECTED
           : status == STATUS_UNDECIDED ? OUTCOME_UNDECIDED
                                        : OUTCOME_FAULT;
}

bool datum_tensors(Arena *arena, Datum datum, ValueList *tensors) {
    Datum list = datum.kind == DATUM_LIST ? datum : datum_list(1, &datum);
    *tensors = (ValueList){arena_take(arena, (size_t)list.count, sizeof(Value *)), list.count};
    for (int i = 0; i < list.count; i++) {
        if (list.items[i].kind != DATUM_TENSOR)
            return false;
        tensors->items[i] = list.items[i].tensor;
    }
    return true;
}
