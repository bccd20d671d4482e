// What a rule and its ops' definitions name: the numbers, sizes, strings and dtypes around which
// their behaviour is likely to change, and which the generator therefore favours.
#include "search/generate/plan.h"

#include <math.h>

// Returns whether it is new.
static bool add_number(Arena *arena, Plan *plan, double value) {
    for (int i = 0; i < plan->literals.count; i++)
        if (plan->literals.items[i] == value)
            return false;
    PUSH(arena, plan->literals, value);
    return true;
}

// A negative number counts from the end of an axis.
static void add_large_literal(Arena *arena, Plan *plan, double number) {
    enum { UNUSUAL = 10 };
    if (fabs(number) >= UNUSUAL && fabs(number) <= MAX_SEARCH_ELEMENTS)
        PUSH(arena, plan->large_literals, (int64_t)fabs(number));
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
static bool is_large_size(double number) {
    return number > MAX_SEARCH_ELEMENTS && number < 0x1p62;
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

// A definition's numbers say little about the rule, so they are taken only from the rule's `own`
// text. Its strings are its parameters' choices.
static void collect(Arena *arena, Plan *plan, const Expr *expr, bool own) {
    if (expr->kind == EXPR_STRING)
        name_list_add(arena, &plan->strings, expr->string);
    // A string that is passed on is compared further down.
    for (int i = 0; expr->kind == EXPR_CALL && expr->op->definition && i < expr->arg_count; i++)
        if (expr->args[i].kind == EXPR_KEYWORD &&
            expr->op->params[expr->args[i].param].kind == PARAM_STRING)
            collect(arena, plan, rule_body(expr->op->definition->cases), false);
    if (expr->kind == EXPR_FLOAT && own)
        add_number(arena, plan, expr->real);
    if (expr->kind == EXPR_INT && own && add_number(arena, plan, (double)expr->integer))
        add_size(arena, plan, expr->integer);
    if (expr->kind == EXPR_NEGATE && expr->args->kind == EXPR_FLOAT && own)
        add_number(arena, plan, -expr->args->real);
    if (expr->kind == EXPR_NEGATE && expr->args->kind == EXPR_INT && own)
        add_number(arena, plan, -(double)expr->args->integer);
    plan->names_large_sizes |= own && is_large_size(expr->kind == EXPR_INT ? (double)expr->integer
                                                                           : total_of(expr, false));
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
    for (int i = 0; i < plan->frames.count; i++)
        collect(arena, plan, rule_body(plan->frames.items[i]), i == RULE_FRAME);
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
