// Walks an expression, as language/run/interpret.c does, over symbolic values.
#include <math.h>

#include "prove/symbolic/path.h"
#include "prove/terms/axes.h"

Status sym_evaluate_list(Path *path, const Expr *exprs, int count, Sym *list) {
    Sym *parts = NEW_ARRAY(path_arena(path), Sym, count);
    bool any_spread = false;
    for (int i = 0; i < count; i++) {
        bool spread = exprs[i].kind == EXPR_SPREAD;
        TRY(sym_evaluate(path, spread ? &exprs[i].args[0] : &exprs[i], &parts[i]));
        any_spread |= spread;
    }
    *list = sym_list(any_spread ? 0 : count, parts);
    for (int i = 0; i < count && any_spread; i++)
        TRY(list_join(path, *list, exprs[i].kind == EXPR_SPREAD ? parts[i] : sym_list(1, &parts[i]),
                      list));
    return STATUS_OK;
}

static Status evaluate_truth(Path *path, const Expr *expr, const Term **truth) {
    Sym value;
    *truth = path->terms->no;
    TRY(sym_evaluate(path, expr, &value));
    return sym_as_truth(path, value, truth);
}

// Evaluates an expression that is reached only if the condition holds. If it cannot be evaluated,
// the condition is required not to hold, and the result is absent.
static Status evaluate_if(Path *path, const Term *condition, const Expr *expr, Sym *result) {
    Scope scope = path_enter(path, condition);
    Status status = sym_evaluate(path, expr, result);
    const Term *needed = path_leave(path, scope, status);
    if (status == STATUS_INVALID) {
        *result = (Sym){0};
        path->obstacle = (Impasse){0};
    }
    return status == STATUS_UNSUPPORTED || path->rejected ? status : path_require(path, needed);
}

static Status evaluate_choice(Path *path, const Expr *expr, Sym *result) {
    const Term *condition;
    TRY(evaluate_truth(path, &expr->args[0], &condition));
    if ((!path->context && !path->in_primitive) || term_is_constant(condition)) {
        bool holds;
        TRY(path_branch(path, condition, &holds));
        return sym_evaluate(path, &expr->args[holds ? 1 : 2], result);
    }
    Sym a, b;
    TRY(evaluate_if(path, condition, &expr->args[1], &a));
    TRY(evaluate_if(path, term_not(path->terms, condition), &expr->args[2], &b));
    return sym_select(path, condition, a, b, result);
}

// As in Python, `and` and `or` give one of their operands.
static Status evaluate_logic(Path *path, const Expr *expr, Sym *result) {
    Terms *terms = path->terms;
    const Term *truth;
    Sym first, second;
    TRY(sym_evaluate(path, &expr->args[0], &first));
    TRY(sym_as_truth(path, first, &truth));
    *result = expr->kind == EXPR_NOT ? sym_number(term_not(terms, truth)) : first;
    const Term *goes_on = expr->kind == EXPR_AND ? truth : term_not(terms, truth);
    if (expr->kind == EXPR_NOT || goes_on == terms->no)
        return STATUS_OK;
    if (goes_on == terms->yes)
        return sym_evaluate(path, &expr->args[1], result);
    Status status = evaluate_if(path, goes_on, &expr->args[1], &second);
    if (status == STATUS_OK)
        return second.kind == SYM_ABSENT ? STATUS_OK
                                         : sym_select(path, goes_on, second, first, result);
    if (status != STATUS_UNSUPPORTED || path->context)
        return status;
    bool holds; // What cannot be followed within a branch may be as a case.
    TRY(path_branch(path, goes_on, &holds));
    return holds ? sym_evaluate(path, &expr->args[1], result) : STATUS_OK;
}

static Status map_items(Path *path, const Expr *expr, Sym source, Sym *result) {
    Sym *items = NEW_ARRAY(path_arena(path), Sym, source.count);
    *result = sym_list(0, items);
    for (int i = 0; i < source.count; i++) {
        const Term *passes = path->terms->yes;
        bool wanted;
        path->slots[expr->slot] = source.items[i];
        if (expr->arg_count > 2)
            TRY(evaluate_truth(path, &expr->args[2], &passes));
        TRY(path_branch(path, passes, &wanted));
        if (wanted)
            TRY(sym_evaluate(path, &expr->args[1], &items[result->count++]));
    }
    return STATUS_OK;
}

// A comprehension's element and filter at one item, which may be any.
typedef struct Sample {
    const Term *at, *item, *passes, *element;
    const SymRun *run; // If it is not NULL, `item` is a position in this.
} Sample;

static Status evaluate_sample(Path *path, const Expr *expr, Sample *sample) {
    Sym element;
    path->slots[expr->slot] =
        sample->run ? run_item(path, sample->run, sample->item) : sym_number(sample->item);
    if (expr->arg_count > 2)
        TRY(evaluate_truth(path, &expr->args[2], &sample->passes));
    TRY(evaluate_if(path, sample->passes, &expr->args[1], &element));
    if (element.kind != SYM_NUMBER)
        return path_unsupported(path, "a list of any length whose items are not numbers");
    sample->element = element.term;
    return STATUS_OK;
}

static Status filter_series(Path *path, const Series *source, Sample sample, Series *mapped) {
    Terms *terms = path->terms;
    Series kept;
    TRY(series_filter(path, source->length, term_function(terms, sample.at, sample.passes), &kept));
    *mapped = (Series){
        .length = kept.length,
        .item = axes_function(terms, term_at(terms, mapped->item, series_each(path, &kept)))};
    if (sample.element != sample.item || !source->position)
        return STATUS_OK;
    const Term *place = axes_each(terms, source->position);
    mapped->position = axes_function(terms, term_at(terms, kept.position, place));
    mapped->member =
        axes_function(terms, term_and(terms, series_contains(path, source, axes_axis(terms)),
                                      term_at(terms, kept.member, place)));
    return STATUS_OK;
}

static Status map_series(Path *path, const Expr *expr, const Series *source, const SymRun *run,
                         Sym *result) {
    Terms *terms = path->terms;
    Sample sample = {
        .at = path_variable(path, SORT_INTEGER, false), .passes = terms->yes, .run = run};
    sample.item = term_at(terms, source->item, sample.at);
    Scope scope = path_enter(path, term_within(terms, sample.at, source->length));
    const Term *outer_sample = path->sample;
    path->sample = sample.at;
    path->sample_count++;
    Status status = evaluate_sample(path, expr, &sample);
    path->sample_count--;
    path->sample = outer_sample;
    const Term *needed = path_leave(path, scope, status);
    if (status == STATUS_INVALID && !path->rejected)
        return path_unsupported(path, "an item that cannot be evaluated");
    TRY(status);
    TRY(path_require(path, term_for_all(terms, sample.at, needed)));
    Series mapped = {.length = source->length,
                     .item = term_function(terms, sample.at, sample.element)};
    if (sample.passes != terms->yes) {
        TRY(filter_series(path, source, sample, &mapped));
    } else if (sample.element == sample.item) {
        mapped = *source;
    } else if (source->position) {
        const Term *place = axes_each(terms, source->position);
        const Term *by_item = term_replace(terms, sample.element, sample.item, axes_axis(terms));
        mapped.source = source;
        mapped.mapping = axes_function(terms, term_replace(terms, by_item, sample.at, place));
    }
    *result = sym_series(path, mapped);
    return STATUS_OK;
}

// Of a SYM_SERIES or a SYM_RUN. It gives a series if it can.
static Status map_any_length(Path *path, const Expr *expr, Sym source, Sym *result) {
    Terms *terms = path->terms;
    const SymRun *run = source.kind == SYM_RUN ? source.run : NULL;
    Series positions = {.length = run ? run->length : NULL,
                        .item = axes_function(terms, axes_axis(terms))};
    Status status = map_series(path, expr, run ? &positions : source.series, run, result);
    return status == STATUS_UNSUPPORTED && !path->context && !path->rejected && expr->arg_count == 2
               ? run_map(path, expr, source, result)
               : status;
}

static Status evaluate_comprehension(Path *path, const Expr *expr, Sym *result) {
    Sym source, part;
    TRY(sym_evaluate(path, &expr->args[0], &source));
    if (source.kind == SYM_SERIES)
        return map_any_length(path, expr, source, result);
    if (source.kind != SYM_RUNS)
        return source.kind == SYM_LIST ? map_items(path, expr, source, result)
                                       : path_unsupported(path, "a list of this kind");
    *result = sym_list(0, NULL);
    for (const Sym *item = source.items; item < source.items + source.count; item++) {
        TRY(item->kind == SYM_RUN ? map_any_length(path, expr, *item, &part)
                                  : map_items(path, expr, sym_list(1, item), &part));
        TRY(list_join(path, *result, part, result));
    }
    return STATUS_OK;
}

static bool is_builtin(const Expr *expr, Builtin builtin) {
    return expr->kind == EXPR_BUILTIN && expr->builtin == builtin;
}

// The leaf in `dtype(x)`, if it has no dtype yet; otherwise NULL.
static SymTensor *unsettled_leaf(const Path *path, const Expr *expr) {
    if (!is_builtin(expr, BUILTIN_DTYPE) || expr->args[0].kind != EXPR_VARIABLE)
        return NULL;
    Sym value = path->slots[expr->args[0].slot];
    SymTensor *leaf = value.kind == SYM_TENSOR ? value.tensor : NULL;
    while (leaf && leaf->dtype == DTYPE_UNKNOWN && leaf->typed_like)
        leaf = leaf->typed_like;
    return leaf && leaf->dtype == DTYPE_UNKNOWN && !leaf->stands_for ? leaf : NULL;
}

// Assumes `dtype(x) == dtype(y)` without taking their cases yet, if it can.
static bool tie_dtypes(const Path *path, const Expr *expr) {
    SymTensor *a = expr->kind == EXPR_EQUAL ? unsettled_leaf(path, &expr->args[0]) : NULL;
    SymTensor *b = a ? unsettled_leaf(path, &expr->args[1]) : NULL;
    if (b && a != b)
        a->typed_like = b;
    return b;
}

// Spares a condition `dtype(x) == t` or `dtype(x) in ts` the cases that it would reject.
static Status narrow_dtype(Path *path, const Expr *expr) {
    if ((expr->kind != EXPR_EQUAL && expr->kind != EXPR_IN) ||
        !is_builtin(&expr->args[0], BUILTIN_DTYPE) || expr->args[0].args[0].kind != EXPR_VARIABLE)
        return STATUS_OK;
    Sym tensor = path->slots[expr->args[0].args[0].slot], wanted;
    if (tensor.kind != SYM_TENSOR || tensor.tensor->dtype != DTYPE_UNKNOWN)
        return STATUS_OK;
    TRY(sym_evaluate(path, &expr->args[1], &wanted));
    Sym list = expr->kind == EXPR_IN ? wanted : sym_list(1, &wanted);
    DTypeSet allowed = 0;
    for (int i = 0; list.kind == SYM_LIST && i < list.count; i++)
        allowed |= list.items[i].kind == SYM_DTYPE ? 1U << list.items[i].dtype : 0;
    return allowed ? tensor_settle(path, tensor.tensor, allowed) : STATUS_OK;
}

static Status require_conjuncts(Path *path, const Expr *expr);

static Status assume_condition(Path *path, const Expr *expr) {
    const Expr *each = is_builtin(expr, BUILTIN_ALL) ? &expr->args[0] : expr;
    Sym source = {0};
    const Term *truth;
    if (tie_dtypes(path, expr))
        return STATUS_OK;
    TRY(narrow_dtype(path, expr));
    if (each != expr && each->kind == EXPR_COMPREHENSION && each->arg_count == 2)
        TRY(sym_evaluate(path, &each->args[0], &source));
    for (int i = 0; source.kind == SYM_LIST && i < source.count; i++) {
        path->slots[each->slot] = source.items[i];
        TRY(require_conjuncts(path, &each->args[1]));
    }
    if (source.kind == SYM_LIST)
        return STATUS_OK;
    TRY(evaluate_truth(path, expr, &truth));
    return path_require(path, truth);
}

// A condition that is assumed may be left out if it cannot be followed: that only proves more.
static Status require_conjuncts(Path *path, const Expr *expr) {
    if (expr->kind == EXPR_AND) {
        TRY(require_conjuncts(path, &expr->args[0]));
        return require_conjuncts(path, &expr->args[1]);
    }
    const Term *truth;
    bool is_assumed = !path->proving && !path->context;
    Status status = is_assumed ? assume_condition(path, expr) : evaluate_truth(path, expr, &truth);
    if (status == STATUS_UNSUPPORTED && !path->proving) {
        path_skip(path);
        return STATUS_OK;
    }
    return status == STATUS_OK && !is_assumed ? path_require(path, truth) : status;
}

static Status check_clause(Path *path, const Expr *clause) {
    TRY(require_conjuncts(path, &clause->args[0]));
    bool is_impossible = path->expects_rejection && !path->proving && !path->context &&
                         decide_readily(path->decider, path->assumed, path->terms->no);
    return is_impossible ? STATUS_INVALID : STATUS_OK;
}

// In an op's definition it says what is valid. In a rule it says what matches, wherever it stands.
static Status evaluate_where(Path *path, const Expr *clause) {
    if ((path->in_definition && !path->in_valid) || path->context)
        return check_clause(path, clause);
    bool proving = path->proving, in_guard = path->in_guard;
    path->proving = false;
    path->in_guard = true;
    Status status = check_clause(path, clause);
    path->proving = proving;
    path->in_guard = in_guard;
    path->rejected |= status == STATUS_INVALID;
    return status;
}

static Status evaluate_block(Path *path, const Expr *block, Sym *result) {
    for (const Expr *step = block->args; step < block->args + block->arg_count; step++) {
        if (step->kind == EXPR_WHERE)
            TRY(evaluate_where(path, step));
        else if (step->kind == EXPR_LET)
            TRY(sym_evaluate(path, &step->args[0], &path->slots[step->slot]));
        else
            TRY(sym_evaluate(path, step, result));
    }
    return STATUS_OK;
}

static Status apply_operator(Path *path, const Expr *expr, Sym list, Sym *result) {
    const Sym *operands = list.items;
    if (expr->kind == EXPR_INDEX) {
        const Term *index;
        TRY(sym_as_integer(path, operands[1], &index));
        return list_index(path, operands[0], index, result);
    }
    if (expr->kind == EXPR_SLICE)
        return list_slice(path, operands[0], &operands[1], result);
    if (expr->kind == EXPR_NEGATE)
        return sym_negate(path, operands[0], result);
    if (expr->kind >= EXPR_ADD && expr->kind <= EXPR_MODULO)
        return sym_arithmetic(path, expr->kind, operands[0], operands[1], result);
    if (expr->kind < EXPR_EQUAL || expr->kind > EXPR_NOT_IN)
        return path_unsupported(path, "an expression of this kind");
    *result = sym_number(NULL);
    return sym_compare(path, expr->kind, operands[0], operands[1], &result->term);
}

// An operator that evaluates all its operands.
static Status evaluate_operator(Path *path, const Expr *expr, Sym *result) {
    Sym operands[4] = {0};
    for (int i = 0; i < expr->arg_count && i < COUNT_OF(operands); i++)
        TRY(sym_evaluate(path, &expr->args[i], &operands[i]));
    return sym_compute(path, expr, sym_list(expr->arg_count, operands), apply_operator, result);
}

static Status evaluate_valid(Path *path, const Expr *expr, Sym *result) {
    bool in_valid = path->in_valid;
    path->in_valid = true;
    Status status = sym_evaluate(path, expr, result);
    path->in_valid = in_valid;
    return status;
}

// all(e for v in xs if c) is all(not c or e for v in xs), which needs no list of the items that are
// kept. any() is alike.
static const Expr *without_filter(Path *path, const Expr *call) {
    const Expr *each = &call->args[0];
    bool is_all = is_builtin(call, BUILTIN_ALL);
    if ((!is_all && !is_builtin(call, BUILTIN_ANY)) || each->kind != EXPR_COMPREHENSION ||
        each->arg_count < 3)
        return call->args;
    Arena *arena = path_arena(path);
    Expr no = {.kind = EXPR_NOT, .span = each->span}, test = no;
    Expr parts[] = {expr_with_args(arena, no, 1, &each->args[2]),
                    expr_with_args(arena, no, 1, &each->args[1])};
    for (int i = is_all; i < 2; i++)
        parts[i] = expr_with_args(arena, no, 1, &parts[i]);
    test.kind = is_all ? EXPR_OR : EXPR_AND;
    Expr unfiltered = expr_with_args(
        arena, *each, 2, (Expr[]){each->args[0], expr_with_args(arena, test, 2, parts)});
    return COPY_ARRAY(arena, Expr, &unfiltered, 1);
}

static Status evaluate_builtin(Path *path, const Expr *expr, Sym *result) {
    if (expr->builtin == BUILTIN_OUTPUTS)
        return sym_call(path, &expr->args[0], true, result);
    if (expr->builtin == BUILTIN_VALID)
        return evaluate_valid(path, expr->args, result);
    if (expr->builtin == BUILTIN_UNDEFINED)
        return path_unsupported(path, "an op without a definition");
    Sym arguments;
    TRY(sym_evaluate_list(path, without_filter(path, expr), expr->arg_count, &arguments));
    if (expr->builtin == BUILTIN_STATIC) { // A model may leave any size symbolic.
        *result = sym_number(path_variable(path, SORT_BOOL, false));
        return path->context ? path_unsupported(path, "static(...) of each item") : STATUS_OK;
    }
    return sym_compute(path, expr, arguments, sym_builtin, result);
}

static Status evaluate_elements(Path *path, const Expr *expr, Sym *result) {
    int first = path->checks;
    *result = sym_tensor(NULL);
    TRY(path->domain->by_elements(path, expr, &result->tensor));
    if (path->checks > first)
        result->tensor->checks |= path_checks_since(path, first, true);
    return STATUS_OK;
}

static Sym float_literal(Path *path, double value) {
    Sym number = sym_float(path, value, false);
    if (path->arithmetic.real && value == M_PI)
        number.term = real_pi(path->terms);
    return number;
}

static Sym literal(Path *path, const Expr *expr) {
    switch (expr->kind) {
    case EXPR_BOOL:
        return sym_number(term_bool(path->terms, expr->integer != 0));
    case EXPR_INT:
        return sym_integer(path, expr->integer);
    case EXPR_FLOAT:
        return float_literal(path, expr->real);
    case EXPR_STRING:
        return sym_string(path, expr->string);
    case EXPR_DTYPE:
        return (Sym){.kind = SYM_DTYPE, .dtype = expr->dtype};
    case EXPR_OP_NAME:
        return (Sym){.kind = SYM_OP, .op = expr->op};
    case EXPR_VARIABLE:
        return path->slots[expr->slot];
    default:
        return (Sym){0};
    }
}

static Status evaluate(Path *path, const Expr *expr, Sym *result) {
    *result = literal(path, expr);
    if (expr->kind == EXPR_VARIABLE && result->kind == SYM_ABSENT)
        return path_unsupported(path, "a name for what could not be followed");
    if (expr->kind <= EXPR_VARIABLE)
        return STATUS_OK;
    path->terms->work++;
    if (decider_exhausted(path->decider))
        return path_unsupported(path, "the budget ran out");
    switch (expr->kind) {
    case EXPR_LIST:
        return sym_evaluate_list(path, expr->args, expr->arg_count, result);
    case EXPR_COMPREHENSION:
        return evaluate_comprehension(path, expr, result);
    case EXPR_IF:
        return evaluate_choice(path, expr, result);
    case EXPR_OR:
    case EXPR_AND:
    case EXPR_NOT:
        return evaluate_logic(path, expr, result);
    case EXPR_BUILTIN:
        return evaluate_builtin(path, expr, result);
    case EXPR_CALL:
        return sym_call(path, expr, false, result);
    case EXPR_BLOCK:
        return evaluate_block(path, expr, result);
    case EXPR_NDINDEX:
    case EXPR_ELEMENT:
    case EXPR_NEXT:
        return evaluate_elements(path, expr, result);
    default:
        return evaluate_operator(path, expr, result);
    }
}

Status sym_evaluate(Path *path, const Expr *expr, Sym *result) {
    return path_blame(path, &expr->span, evaluate(path, expr, result));
}
