// The operators, with Python's meaning, but that integers have 64 bits and may be symbolic.
#include <inttypes.h>
#include <math.h>

#include "base/checked.h"
#include "language/run/run.h"

static Status division_by_zero(Interpreter *in) {
    return fail(in->builder->error, STATUS_INVALID, "division by zero");
}

static Status overflow(Interpreter *in, Dim a, Dim b) {
    if (!dim_known(a) || !dim_known(b))
        return run_undecided(in, "a size");
    return fail(in->builder->error, STATUS_INVALID, "an integer overflows 64 bits");
}

static Status divide_symbolic(Interpreter *in, bool modulo, Dim a, Dim b, Dim *result) {
    DimTable *dims = in->builder->dims;
    // A rule's symbolic divisor may turn out to be 0; a valid model's is not. Within valid(...),
    // the node is not yet known to be valid, and the prover takes a divisor in a `where` that holds
    // to be nonzero.
    bool is_nonzero =
        dim_known(b) ||
        (in->in_definition && (!in->builder->doubts || dim_less(dim_of(0), b) == TRUTH_YES));
    if (is_nonzero && dim_divide_exactly(dims, a, b, result)) {
        if (modulo)
            *result = dim_of(0);
        return STATUS_OK;
    }
    if (!in->in_definition || !is_nonzero || dim_less(a, dim_of(0)) != TRUTH_NO ||
        dim_less(b, dim_of(0)) != TRUTH_NO)
        return run_undecided(in, "a quotient of sizes");
    *result = dim_function(dims, modulo ? "modulo" : "floor_divide", a, b);
    return STATUS_OK;
}

static Status divide_integers(Interpreter *in, bool modulo, Dim a, Dim b, Dim *result) {
    if (dim_is(b, 0))
        return division_by_zero(in);
    if (!dim_known(a) || !dim_known(b))
        return divide_symbolic(in, modulo, a, b, result);
    if (b.value == -1) { // Apart, since INT64_MIN / -1 traps.
        *result = dim_of(0);
        return modulo || checked_sub(0, a.value, &result->value) ? STATUS_OK : overflow(in, a, b);
    }
    int64_t remainder = a.value % b.value;
    bool rounded_up = remainder != 0 && (remainder < 0) != (b.value < 0);
    *result =
        dim_of(modulo ? remainder + (rounded_up ? b.value : 0) : a.value / b.value - rounded_up);
    return STATUS_OK;
}

static Status integer_arithmetic(Interpreter *in, ExprKind kind, Dim a, Dim b, Datum *result) {
    DimTable *dims = in->builder->dims;
    *result = datum_int(0);
    if (kind == EXPR_FLOOR_DIVIDE || kind == EXPR_MODULO)
        return divide_integers(in, kind == EXPR_MODULO, a, b, &result->integer);
    bool fits = kind == EXPR_ADD        ? dim_add(dims, a, b, &result->integer)
                : kind == EXPR_SUBTRACT ? dim_sub(dims, a, b, &result->integer)
                                        : dim_mul(dims, a, b, &result->integer);
    return fits ? STATUS_OK : overflow(in, a, b);
}

static double float_modulo(double a, double b) {
    double remainder = fmod(a, b);
    return remainder == 0 ? copysign(0, b) : (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

static Status float_arithmetic(Interpreter *in, ExprKind kind, Datum left, Datum right,
                               Datum *result) {
    double a, b;
    TRY(run_need_real(in, left, &a));
    TRY(run_need_real(in, right, &b));
    if (kind >= EXPR_DIVIDE && b == 0)
        return division_by_zero(in);
    *result = datum_float(kind == EXPR_ADD        ? a + b
                          : kind == EXPR_SUBTRACT ? a - b
                          : kind == EXPR_MULTIPLY ? a * b
                          : kind == EXPR_DIVIDE   ? a / b
                          : kind == EXPR_MODULO   ? float_modulo(a, b)
                                                  : round((a - float_modulo(a, b)) / b));
    return STATUS_OK;
}

static Status join_lists(Interpreter *in, Datum a, Datum b, Datum *result) {
    Datum *items;
    TRY(run_need_list(in, a));
    TRY(run_need_list(in, b));
    TRY(run_new_list(in, (int64_t)a.count + b.count, &items, result));
    for (int i = 0; i < result->count; i++)
        items[i] = i < a.count ? a.items[i] : b.items[i - a.count];
    return STATUS_OK;
}

static Status repeat_list(Interpreter *in, Datum list, Datum times, Datum *result) {
    int64_t count;
    Datum *items;
    TRY(run_need_int(in, times, &count));
    TRY(run_new_list(in, min_i64(max_i64(count, 0), LONGEST_LIST + 1) * list.count, &items,
                     result));
    for (int i = 0; i < result->count; i++)
        items[i] = list.items[i % list.count];
    return STATUS_OK;
}

Status run_arithmetic(Interpreter *in, ExprKind kind, Datum a, Datum b, Datum *result) {
    bool has_list = a.kind == DATUM_LIST || b.kind == DATUM_LIST;
    if (has_list && kind == EXPR_ADD)
        return join_lists(in, a, b, result);
    if (has_list && kind == EXPR_MULTIPLY)
        return a.kind == DATUM_LIST ? repeat_list(in, a, b, result) : repeat_list(in, b, a, result);
    if ((a.kind == DATUM_TENSOR || b.kind == DATUM_TENSOR) && kind <= EXPR_DIVIDE) {
        OpCode code = kind == EXPR_ADD        ? OP_ADD
                      : kind == EXPR_SUBTRACT ? OP_SUB
                      : kind == EXPR_MULTIPLY ? OP_MUL
                                              : OP_DIV;
        return run_operator_op(in, code, datum_list(2, (Datum[]){a, b}), result);
    }
    if (!datum_is_number(a) || !datum_is_number(b))
        return a.kind == DATUM_STEP || b.kind == DATUM_STEP
                   ? nest_arithmetic(in, kind, a, b, result)
                   : run_mismatch(in, "a number", datum_is_number(a) ? b : a);
    if (a.kind == DATUM_FLOAT || b.kind == DATUM_FLOAT || kind == EXPR_DIVIDE)
        return float_arithmetic(in, kind, a, b, result);
    return integer_arithmetic(in, kind, datum_as_dim(a), datum_as_dim(b), result);
}

Status run_negate(Interpreter *in, Datum a, Datum *result) {
    if (a.kind == DATUM_TENSOR)
        return run_operator_op(in, OP_NEG, datum_list(1, &a), result);
    if (a.kind != DATUM_FLOAT)
        return run_arithmetic(in, EXPR_SUBTRACT, datum_int(0), a, result);
    *result = datum_float(-a.real);
    return STATUS_OK;
}

// Two lists are in the order of their first items that differ, or else of their lengths. Puts those
// in their place, or returns false if symbolic sizes leave open which they are.
static bool narrow_to_difference(Datum *a, Datum *b) {
    while (a->kind == DATUM_LIST && b->kind == DATUM_LIST) {
        int at = 0;
        Truth equal = TRUTH_YES;
        for (; at < a->count && at < b->count && equal == TRUTH_YES; at++)
            equal = datum_equal(a->items[at], b->items[at]);
        if (equal == TRUTH_MAYBE)
            return false;
        *a = equal == TRUTH_NO ? a->items[at - 1] : datum_int(a->count);
        *b = equal == TRUTH_NO ? b->items[at - 1] : datum_int(b->count);
    }
    return true;
}

Status run_less(Interpreter *in, Datum a, Datum b, Truth *less) {
    *less = TRUTH_MAYBE;
    TRY(a.kind == DATUM_LIST ? run_charge_items(in, a) : run_charge(in, 1));
    if (!narrow_to_difference(&a, &b) || a.kind == DATUM_STEP || b.kind == DATUM_STEP)
        return STATUS_OK;
    if (a.kind == DATUM_STRING && b.kind == DATUM_STRING)
        *less = strcmp(a.string, b.string) < 0 ? TRUTH_YES : TRUTH_NO;
    else if (!datum_is_number(a) || !datum_is_number(b))
        return run_mismatch(in, "a number", datum_is_number(a) ? b : a);
    else if (a.kind != DATUM_FLOAT && b.kind != DATUM_FLOAT)
        *less = dim_less(datum_as_dim(a), datum_as_dim(b));
    else if (!datum_is_symbolic(a) && !datum_is_symbolic(b))
        *less = datum_as_real(a) < datum_as_real(b) ? TRUTH_YES : TRUTH_NO;
    return STATUS_OK;
}

static Truth negation(Truth truth) {
    return truth == TRUTH_MAYBE ? truth : truth == TRUTH_YES ? TRUTH_NO : TRUTH_YES;
}

static Status at_most(Interpreter *in, Datum a, Datum b, Truth *truth) {
    *truth = TRUTH_MAYBE;
    if (!narrow_to_difference(&a, &b))
        return STATUS_OK;
    if (a.kind != DATUM_FLOAT && b.kind != DATUM_FLOAT) {
        TRY(run_less(in, b, a, truth));
        *truth = negation(*truth);
        return STATUS_OK;
    }
    TRY(run_less(in, a, b, truth)); // With a NaN, "not greater" is not "at most".
    if (*truth == TRUTH_NO)
        *truth = datum_equal(a, b);
    return STATUS_OK;
}

static Status contains(Interpreter *in, Datum list, Datum item, Truth *found) {
    *found = TRUTH_NO;
    TRY(run_need_list(in, list));
    for (int i = 0; i < list.count && *found != TRUTH_YES; i++) {
        Truth equal = datum_equal(item, list.items[i]);
        *found = equal == TRUTH_NO ? *found : equal;
    }
    return STATUS_OK;
}

static Status compare(Interpreter *in, ExprKind kind, Datum a, Datum b, Truth *truth) {
    switch (kind) {
    case EXPR_LESS:
        return run_less(in, a, b, truth);
    case EXPR_GREATER:
        return run_less(in, b, a, truth);
    case EXPR_LESS_EQUAL:
        return at_most(in, a, b, truth);
    case EXPR_GREATER_EQUAL:
        return at_most(in, b, a, truth);
    case EXPR_IN:
    case EXPR_NOT_IN:
        return contains(in, b, a, truth);
    default:
        // A numeric parameter is a tensor while its value is not known.
        if ((a.kind == DATUM_TENSOR) != (b.kind == DATUM_TENSOR) && in->in_definition &&
            a.kind != DATUM_STRING && b.kind != DATUM_STRING)
            return run_undecided(in, "a parameter");
        *truth = datum_equal(a, b);
        return STATUS_OK;
    }
}

Status run_compare(Interpreter *in, ExprKind kind, Datum a, Datum b, bool *result) {
    Truth truth = TRUTH_MAYBE;
    if (b.kind == DATUM_LIST)
        TRY(run_charge_items(in, b));
    TRY(compare(in, kind, a, b, &truth));
    *result = (truth == TRUTH_YES) != (kind == EXPR_NOT_EQUAL || kind == EXPR_NOT_IN);
    return truth == TRUTH_MAYBE ? run_undecided(in, "a comparison of sizes") : STATUS_OK;
}

Status run_index(Interpreter *in, Datum list, Datum index, Datum *result) {
    int64_t at;
    TRY(run_need_list(in, list));
    TRY(run_need_int(in, index, &at));
    if (at < -list.count || at >= list.count)
        return fail(in->builder->error, STATUS_INVALID,
                    "index %" PRId64 " is out of range for a list of %d", at, list.count);
    *result = list.items[at < 0 ? at + list.count : at];
    return STATUS_OK;
}

// Leaves `position` alone if the bound was left out.
static Status slice_bound(Interpreter *in, Datum bound, int count, bool backwards,
                          int64_t *position) {
    if (bound.kind == DATUM_UNBOUND)
        return STATUS_OK;
    TRY(run_need_int(in, bound, position));
    int64_t from_start = *position < 0 ? *position + count : *position;
    *position = min_i64(max_i64(from_start, -backwards), count - backwards);
    return STATUS_OK;
}

Status run_slice(Interpreter *in, Datum list, const Datum bounds[3], Datum *result) {
    int64_t step = 1;
    TRY(run_need_list(in, list));
    if (bounds[2].kind != DATUM_UNBOUND)
        TRY(run_need_int(in, bounds[2], &step));
    if (step == 0)
        return fail(in->builder->error, STATUS_INVALID, "the step of a slice is 0");
    step = min_i64(max_i64(step, -INT32_MAX), INT32_MAX);
    bool backwards = step < 0;
    int64_t start = backwards ? list.count - 1 : 0, stop = backwards ? -1 : list.count;
    TRY(slice_bound(in, bounds[0], list.count, backwards, &start));
    TRY(slice_bound(in, bounds[1], list.count, backwards, &stop));
    int64_t count = backwards ? ceil_div(start - stop, -step) : ceil_div(stop - start, step);
    Datum *items;
    TRY(run_new_list(in, max_i64(count, 0), &items, result));
    for (int i = 0; i < result->count; i++)
        items[i] = list.items[start + i * step];
    return STATUS_OK;
}
