// Evaluating the constraints on the current step: see conditions.c. An equality gives its value, a
// membership one item of its list, and an inequality a number at or near its bound.
#include "search/generate/draw.h"

#include "base/checked.h"
#include "language/interpret.h"

static bool evaluate(Generator *generator, int frame, const Expr *expr, Datum *result) {
    Interpreter interpreter = {.builder = &generator->builder, .slots = generator->frames[frame]};
    generator->builder.status = STATUS_OK;
    return interpret(&interpreter, expr, result) == OUTCOME_VALUE;
}

bool evaluate_closed(Generator *generator, const Expr *expr, Datum *result) {
    return evaluate(generator, RULE_FRAME, expr, result);
}

// Leaves `*bound` as it is for a bound that is left out.
static bool evaluate_bound(Generator *generator, int frame, const Expr *expr, int64_t *bound) {
    Datum datum;
    if (expr->kind == EXPR_NONE)
        return true;
    if (!evaluate(generator, frame, expr, &datum) || datum.kind != DATUM_INT)
        return false;
    *bound = datum.integer.value;
    return true;
}

// Turns a bound into a number that just meets it, which is where a guard that is off by one shows.
static bool meet_bound(Generator *generator, const Constraint *constraint, Datum *bound) {
    enum { LARGE = 64, PERCENT_IF_LARGE = 20 };
    if (bound->kind != DATUM_INT)
        return bound->kind == DATUM_FLOAT && !constraint->strict;
    int64_t value = bound->integer.value;
    if (!dim_known(bound->integer) || (value > LARGE && !generator->aim.real_sizes &&
                                       !chance(&generator->chooser, PERCENT_IF_LARGE)))
        return false;
    int distance =
        constraint->strict + choose_weighted(&generator->chooser, 3, (const int[]){5, 3, 2});
    if (__builtin_add_overflow(value, constraint->side * distance, &value))
        return false;
    *bound = datum_int(value);
    return true;
}

static bool take_multiple(Generator *generator, Datum *number) {
    static const int factors[] = {1, 2, 3, 4, 0}, weights[] = {8, 6, 3, 2, 1};
    int factor = factors[choose_weighted(&generator->chooser, COUNT_OF(factors), weights)];
    int64_t product;
    if (number->kind != DATUM_INT ||
        __builtin_mul_overflow(number->integer.value, factor, &product))
        return false;
    *number = datum_int(product);
    return true;
}

// 0 and -0 are equal, so a constraint on the one is met by the other.
static void vary_zero(Generator *generator, Datum *value) {
    if (value->kind == DATUM_FLOAT && value->real == 0 && chance(&generator->chooser, 30))
        value->real = -value->real;
}

static bool solve_constraint(Generator *generator, const Constraint *constraint,
                             ConstraintValue *solved) {
    int frame = constraint->condition->frame;
    int percent = generator->aim.real_sizes ? 60 : constraint->side != 0 ? 12 : 30;
    if (constraint->optional && !chance(&generator->chooser, percent))
        return false;
    *solved =
        (ConstraintValue){.value = datum_bool(true), .whole = !constraint->part, .stop = INT64_MAX};
    if (constraint->wanted && !evaluate(generator, frame, constraint->wanted, &solved->value))
        return false;
    if (constraint->among && (solved->value.kind != DATUM_LIST || solved->value.count == 0))
        return false;
    // All the dtypes that are required are intersected before one is chosen.
    if (constraint->among && constraint->property != PROPERTY_DTYPE)
        solved->value = solved->value.items[choose(&generator->chooser, solved->value.count)];
    if (constraint->side != 0 && !meet_bound(generator, constraint, &solved->value))
        return false;
    if (constraint->multiple && !take_multiple(generator, &solved->value))
        return false;
    vary_zero(generator, &solved->value);
    if (!constraint->part)
        return true;
    const Expr *bounds = constraint->part->args + 1;
    solved->single = constraint->part->kind == EXPR_INDEX;
    int64_t step = 1;
    return evaluate_bound(generator, frame, &bounds[0], &solved->start) &&
           (solved->single || (evaluate_bound(generator, frame, &bounds[1], &solved->stop) &&
                               evaluate_bound(generator, frame, &bounds[2], &step) && step == 1));
}

static bool in_force(const Generator *generator, const Constraint *constraint) {
    return constraint->condition->order < generator->cutoff;
}

bool constraint_next(Generator *generator, Property property, int *cursor,
                     ConstraintValue *solved) {
    const PlanStep *step = current_step(generator);
    while (*cursor < step->constraints.count) {
        const Constraint *constraint = &step->constraints.items[(*cursor)++];
        if (constraint->property == property && in_force(generator, constraint) &&
            solve_constraint(generator, constraint, solved))
            return true;
    }
    return false;
}

bool constraint_whole(Generator *generator, Property property, Datum *value) {
    const PlanStep *step = current_step(generator);
    for (int i = 0; i < step->constraints.count; i++) {
        const Constraint *constraint = &step->constraints.items[i];
        ConstraintValue solved;
        if (constraint->property == property && !constraint->part &&
            in_force(generator, constraint) && solve_constraint(generator, constraint, &solved)) {
            *value = solved.value;
            return true;
        }
    }
    return false;
}

int64_t constraint_count(Generator *generator, Property property, int64_t limit) {
    Datum count;
    if (!constraint_whole(generator, property, &count) || count.kind != DATUM_INT)
        return -1;
    return count.integer.value >= 0 && count.integer.value <= limit ? count.integer.value : -1;
}

bool constraint_on_item(Generator *generator, Property property, int place, Datum *value) {
    int found = 0;
    ConstraintValue solved;
    for (int cursor = 0; constraint_next(generator, property, &cursor, &solved);) {
        int64_t wanted = solved.start + (solved.start < 0 ? current_step(generator)->places : 0);
        if (wanted == place && choose(&generator->chooser, ++found) == 0)
            *value = solved.value;
    }
    return found > 0 && !chance(&generator->chooser, 4);
}

static int64_t clamp_bound(int64_t bound, int count) {
    return bound < 0 ? max_i64(bound + count, 0) : min_i64(bound, count);
}

bool constraint_place(const ConstraintValue *solved, int count, int *first, Datum *items) {
    *first = (int)clamp_bound(solved->start, count);
    if (solved->single) {
        *items = datum_list(1, &solved->value);
        return solved->start >= -count && solved->start < count;
    }
    *items = solved->value;
    return items->kind == DATUM_LIST && clamp_bound(solved->stop, count) - *first == items->count;
}

void constraint_parts(Generator *generator, Property property, int count, int64_t *items) {
    ConstraintValue solved;
    for (int cursor = 0; constraint_next(generator, property, &cursor, &solved);) {
        int first;
        Datum wanted;
        if (solved.whole || !constraint_place(&solved, count, &first, &wanted))
            continue;
        for (int i = 0; i < wanted.count; i++)
            if (wanted.items[i].kind == DATUM_INT)
                items[first + i] = wanted.items[i].integer.value;
    }
}
