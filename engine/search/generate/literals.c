// What a rule and its ops' definitions name: the numbers, sizes, strings and dtypes around which
// their behaviour is likely to change, and which the generator therefore favours.
#include "search/generate/plan.h"

#include <math.h>

// How many terms a long sum has in a model, and a long product of matrices.
enum { IMAGE_ELEMENTS = 3 * 224 * 224, PRODUCT_DEPTH = 10000 };

// Returns whether it is new.
static bool add_number(Arena *arena, Plan *plan, double value) {
    for (int i = 0; i < plan->literals.count; i++)
        if (plan->literals.items[i] == value)
            return false;
    PUSH(arena, plan->literals, value);
    return true;
}

static void add_real_size(Arena *arena, Plan *plan, int64_t size) {
    for (int i = 0; i < plan->real_sizes.count; i++)
        if (plan->real_sizes.items[i] == size)
            return;
    PUSH(arena, plan->real_sizes, size);
    plan->needs_real_sizes = true;
}

// A negative number counts from the end of an axis.
static void add_large_literal(Arena *arena, Plan *plan, double number) {
    enum { UNUSUAL = 10 };
    double size = fabs(number);
    if (size >= UNUSUAL && size <= MAX_SEARCH_ELEMENTS)
        PUSH(arena, plan->large_literals, (int64_t)size);
    else if (size > MAX_SEARCH_ELEMENTS && size <= MAX_LONG_AXIS)
        add_real_size(arena, plan, (int64_t)size);
}

// Of the positive integers that a list spells out: their sum, or else their product.
static double total_of(const Expr *list, bool sum) {
    double total = !sum;
    for (int i = 0; list->kind == EXPR_LIST && i < list->arg_count; i++) {
        double size = list->args[i].kind == EXPR_INT ? (double)list->args[i].integer : 0;
        total = sum ? total + fmax(size, 0) : total * fmax(size, 1);
    }
    return total;
}

// No tensor has 2^62 elements, so such a number does stand for the end of any axis.
static void note_size(Arena *arena, Plan *plan, const Expr *expr) {
    double size = expr->kind == EXPR_INT ? (double)expr->integer : total_of(expr, false);
    if (size >= 0x1p62)
        return;
    plan->names_large_sizes |= size * size > MAX_SEARCH_ELEMENTS;
    plan->names_huge_sizes |= expr->kind == EXPR_INT && size > MAX_LONG_AXIS;
    plan->needs_real_sizes |=
        size > MAX_SEARCH_ELEMENTS && (size <= MAX_LONG_AXIS || expr->kind == EXPR_LIST);
    // What is reshaped to a list has as many elements as that.
    for (int i = 0; expr->kind == EXPR_LIST && i < plan->calls.count; i++)
        if (plan->calls.items[i].pattern->op->id == OP_RESHAPE && size > MAX_SEARCH_ELEMENTS)
            add_large_literal(arena, plan, size);
}

// Large sizes are expensive, so each comes with small ones to be drawn instead.
static void add_size(Arena *arena, Plan *plan, int64_t literal) {
    enum { MIN_SIZE = 3, LARGE = 64, MAX_SIZE = 4096, DILUTION = 3 };
    add_large_literal(arena, plan, (double)literal);
    if (literal < MIN_SIZE || literal > MAX_SIZE)
        return;
    for (int offset = -1; offset <= 1; offset++)
        PUSH(arena, plan->sizes, literal + offset);
    for (int i = 0; i < DILUTION && literal > LARGE; i++)
        PUSH(arena, plan->sizes, 2);
}

// The value of arithmetic on integer literals, such as 1024 * 1024; NaN for anything else.
static double spelled_integer(const Expr *expr) {
    if (expr->kind == EXPR_INT)
        return (double)expr->integer;
    if (expr->kind != EXPR_MULTIPLY && expr->kind != EXPR_FLOOR_DIVIDE && expr->kind != EXPR_ADD &&
        expr->kind != EXPR_SUBTRACT)
        return NAN;
    double a = spelled_integer(&expr->args[0]),
           b = isnan(a) ? NAN : spelled_integer(&expr->args[1]);
    return expr->kind == EXPR_MULTIPLY   ? a * b
           : expr->kind == EXPR_ADD      ? a + b
           : expr->kind == EXPR_SUBTRACT ? a - b
                                         : floor(a / b);
}

// A size, a count or a position that is converted to a narrow type should outgrow it.
static void add_conversion(Arena *arena, Plan *plan, const Expr *target) {
    static const struct {
        DType dtype;
        int64_t size;
    } too_large[] = {{DTYPE_INT8, 400},     {DTYPE_UINT8, 800},     {DTYPE_FLOAT16, 2050},
                     {DTYPE_BFLOAT16, 258}, {DTYPE_FLOAT8_143, 18}, {DTYPE_FLOAT8_152, 10}};
    for (int i = 0; i < COUNT_OF(too_large) && target->kind == EXPR_DTYPE; i++)
        if (too_large[i].dtype == target->dtype)
            add_size(arena, plan, too_large[i].size);
}

// A position or a total that fits a wider type may do so only in a small tensor.
static void add_cast(Arena *arena, Plan *plan, const Expr *target) {
    const DTypeSet outgrown =
        DTYPES(INT16) | DTYPES(UINT16) | DTYPES(INT32) | DTYPES(FLOAT16) | DTYPES(FLOAT32);
    bool contracts = false;
    for (int i = 0; i < plan->calls.count; i++)
        contracts |=
            plan->calls.items[i].core_op && (plan->calls.items[i].core_op->flags & OP_CONTRACTS);
    if (target->kind == EXPR_DTYPE && dtype_in(target->dtype, outgrown))
        add_real_size(arena, plan, contracts ? PRODUCT_DEPTH : IMAGE_ELEMENTS);
}

// As ReduceSum does, and the ops that are defined by it and have its parameters.
static bool takes_total(const Op *op) {
    for (int i = 0; op->definition && i < op->param_count; i++)
        if (op->params[i].empty_means_all)
            return true;
    return op->combine == OP_ADD || op->combine == OP_MUL || op->id == OP_CUM_SUM ||
           op->id == OP_CUM_PROD || op->id == OP_EINSUM;
}

static bool is_users_op(const Op *op) {
    return op->definition && !(op->flags & OP_SHIPPED);
}

static void collect(Arena *arena, Plan *plan, const Expr *expr, bool own);

static void collect_call(Arena *arena, Plan *plan, const Expr *call, bool own) {
    bool passes_string = false;
    for (int i = 0; i < call->arg_count; i++) {
        const Expr *arg = &call->args[i];
        if (arg->kind != EXPR_KEYWORD)
            continue;
        passes_string |= call->op->params[arg->param].kind == PARAM_STRING;
        if (own && call->op->id == OP_CAST)
            add_cast(arena, plan, arg->args);
    }
    plan->takes_totals |= own && takes_total(call->op);
    // A string that is passed on is compared further down.
    if (call->op->definition && (passes_string || is_users_op(call->op)) &&
        pointer_set_add(&plan->collected, call->op))
        collect(arena, plan, rule_body(call->op->definition->cases), is_users_op(call->op));
}

// The numbers in the library's definitions say little about a rule, so they are taken only from its
// author's `own` text. A definition's strings are its parameters' choices.
static void collect(Arena *arena, Plan *plan, const Expr *expr, bool own) {
    if (expr->kind == EXPR_STRING)
        name_list_add(arena, &plan->strings, expr->string);
    if (expr->kind == EXPR_CALL)
        collect_call(arena, plan, expr, own);
    if (expr->kind == EXPR_FLOAT && own)
        add_number(arena, plan, expr->real);
    if (expr->kind == EXPR_INT && own && add_number(arena, plan, (double)expr->integer))
        add_size(arena, plan, expr->integer);
    if (expr->kind == EXPR_NEGATE && expr->args->kind == EXPR_FLOAT && own)
        add_number(arena, plan, -expr->args->real);
    if (expr->kind == EXPR_NEGATE && expr->args->kind == EXPR_INT && own)
        add_number(arena, plan, -(double)expr->args->integer);
    if (own && (expr->kind == EXPR_INT || expr->kind == EXPR_LIST))
        note_size(arena, plan, expr);
    if (own && expr->kind != EXPR_INT && fabs(spelled_integer(expr)) < 0x1p53)
        collect(arena, plan, &(Expr){.kind = EXPR_INT, .integer = (int64_t)spelled_integer(expr)},
                own);
    // The first multiple of a modulus is the one that its author has thought of.
    if (expr->kind == EXPR_MODULO && expr->args[1].kind == EXPR_INT && own)
        for (int times = 2; times <= 3; times++)
            add_large_literal(arena, plan, times * (double)expr->args[1].integer);
    if (expr->kind == EXPR_KEYWORD && own)
        add_conversion(arena, plan, expr->args);
    if (expr->kind == EXPR_BUILTIN && expr->builtin == BUILTIN_TENSOR && own)
        add_conversion(arena, plan, &expr->args[1]);
    if (expr->kind == EXPR_DTYPE && dtype_in(expr->dtype, DTYPES_ALL))
        plan->named_dtypes |= 1U << expr->dtype;
    for (int i = 0; i < expr->arg_count; i++)
        collect(arena, plan, &expr->args[i], own);
}

void plan_literals(Arena *arena, Plan *plan) {
    plan->collected = (Table){.arena = arena};
    collect(arena, plan, rule_body(plan->rule_case), true);
    for (int i = 0; i < plan->calls.count; i++) {
        const Op *op = plan->calls.items[i].pattern->op;
        if (op->definition && pointer_set_add(&plan->collected, op))
            collect(arena, plan, rule_body(op->definition->cases), is_users_op(op));
    }
    for (int i = 0; i < plan->steps.count; i++) {
        const PlanStep *step = &plan->steps.items[i];
        if (step->pattern && step->pattern->kind == PATTERN_LITERAL)
            collect(arena, plan, step->pattern->literal, true);
        if (step->kind != STEP_PARAM)
            continue;
        const PlannedCall *call = &plan->calls.items[step->call];
        const ParamPattern *param = &call->pattern->params[step->position];
        if (param->kind == PARAM_PATTERN_EQUAL) {
            collect(arena, plan, param->value, true);
            add_conversion(arena, plan, param->value);
            // Its operand must then have that many elements, or an axis that long.
            ParamRole role = call->params[step->position].spec.role;
            if (role == ROLE_RESHAPE || role == ROLE_SPLIT)
                add_large_literal(arena, plan, total_of(param->value, role == ROLE_SPLIT));
        }
    }
}

NumberSource plan_numbers(const Plan *plan, uint64_t seed, DType dtype) {
    return numbers_new(seed, &plan->literals, plan->rule->real, dtype);
}
