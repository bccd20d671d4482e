// Evaluating what the clauses wish of the current step.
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
static bool meet_bound(Generator *generator, const Wish *wish, Datum *bound) {
    enum { LARGE = 64, PERCENT_IF_LARGE = 20 };
    if (bound->kind != DATUM_INT)
        return bound->kind == DATUM_FLOAT && !wish->strict;
    int64_t value = bound->integer.value;
    if (!dim_known(bound->integer) ||
        (value > LARGE && !chance(&generator->chooser, PERCENT_IF_LARGE)))
        return false;
    int distance = wish->strict + choose_weighted(&generator->chooser, 3, (const int[]){5, 3, 2});
    if (__builtin_add_overflow(value, wish->side * distance, &value))
        return false;
    *bound = datum_int(value);
    return true;
}

// 0 and -0 are equal, so a wish for the one is met by the other.
static void vary_zero(Generator *generator, Datum *value) {
    if (value->kind == DATUM_FLOAT && value->real == 0 && chance(&generator->chooser, 30))
        value->real = -value->real;
}

static bool grant(Generator *generator, const Wish *wish, Granted *granted) {
    int frame = wish->condition->frame;
    if (wish->optional && !chance(&generator->chooser, wish->side != 0 ? 12 : 30))
        return false;
    *granted = (Granted){.value = datum_bool(true), .whole = !wish->part, .stop = INT64_MAX};
    if (wish->wanted && !evaluate(generator, frame, wish->wanted, &granted->value))
        return false;
    if (wish->among && (granted->value.kind != DATUM_LIST || granted->value.count == 0))
        return false;
    // All the dtypes that are wished for are intersected before one is chosen.
    if (wish->among && wish->facet != FACET_DTYPE)
        granted->value = granted->value.items[choose(&generator->chooser, granted->value.count)];
    if (wish->side != 0 && !meet_bound(generator, wish, &granted->value))
        return false;
    vary_zero(generator, &granted->value);
    if (!wish->part)
        return true;
    const Expr *bounds = wish->part->args + 1;
    granted->single = wish->part->kind == EXPR_INDEX;
    int64_t step = 1;
    return evaluate_bound(generator, frame, &bounds[0], &granted->start) &&
           (granted->single || (evaluate_bound(generator, frame, &bounds[1], &granted->stop) &&
                                evaluate_bound(generator, frame, &bounds[2], &step) && step == 1));
}

static bool in_force(const Generator *generator, const Wish *wish) {
    return wish->condition->order < generator->horizon && !(wish->advisory && generator->bounds);
}

bool wish_next(Generator *generator, Facet facet, int *cursor, Granted *granted) {
    const Step *step = current_step(generator);
    while (*cursor < step->wishes.count) {
        const Wish *wish = &step->wishes.items[(*cursor)++];
        if (wish->facet == facet && in_force(generator, wish) && grant(generator, wish, granted))
            return true;
    }
    return false;
}

bool wish_whole(Generator *generator, Facet facet, Datum *value) {
    const Step *step = current_step(generator);
    for (int i = 0; i < step->wishes.count; i++) {
        const Wish *wish = &step->wishes.items[i];
        Granted granted;
        if (wish->facet == facet && !wish->part && in_force(generator, wish) &&
            grant(generator, wish, &granted)) {
            *value = granted.value;
            return true;
        }
    }
    return false;
}

int64_t wish_count(Generator *generator, Facet facet, int64_t limit) {
    Datum count;
    if (!wish_whole(generator, facet, &count) || count.kind != DATUM_INT)
        return -1;
    return count.integer.value >= 0 && count.integer.value <= limit ? count.integer.value : -1;
}

static int64_t clamp_bound(int64_t bound, int count) {
    return bound < 0 ? max_i64(bound + count, 0) : min_i64(bound, count);
}

bool wish_place(const Granted *granted, int count, int *first, Datum *items) {
    *first = (int)clamp_bound(granted->start, count);
    if (granted->single) {
        *items = datum_list(1, &granted->value);
        return granted->start >= -count && granted->start < count;
    }
    *items = granted->value;
    return items->kind == DATUM_LIST && clamp_bound(granted->stop, count) - *first == items->count;
}

void wish_parts(Generator *generator, Facet facet, int count, int64_t *items) {
    Granted granted;
    for (int cursor = 0; wish_next(generator, facet, &cursor, &granted);) {
        int first;
        Datum wanted;
        if (granted.whole || !wish_place(&granted, count, &first, &wanted))
            continue;
        for (int i = 0; i < wanted.count; i++)
            if (wanted.items[i].kind == DATUM_INT)
                items[first + i] = wanted.items[i].integer.value;
    }
}
