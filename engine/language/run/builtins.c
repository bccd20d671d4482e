// The functions that are built into the language.
#include <math.h>

#include "autodiff/differentiate.h"
#include "base/checked.h"
#include "ir/hints.h"
#include "language/run/run.h"
#include "ops/kernel.h"

static Status tensor_values(Interpreter *in, Value *value, Datum *result) {
    if (!value_is_constant(value) || value->type.sequence)
        return run_undecided(in, "the contents of a tensor");
    Datum *items;
    const Tensor *tensor;
    if (type_static_count(value->type) > LONGEST_LIST) // Refuse before computing it.
        return run_new_list(in, type_static_count(value->type), &items, result);
    TRY(run_charge_folding(in, value));
    TRY(eval_constant(in->builder, value, &tensor));
    if (!dtype_in(tensor->dtype, DTYPES_ALL))
        return run_undecided(in, "the contents of a tensor");
    TRY(run_new_list(in, tensor->count, &items, result));
    for (int i = 0; i < result->count; i++) {
        items[i] = dtype_is_float(tensor->dtype) ? datum_float(tensor_float(tensor, i))
                   : tensor->dtype == DTYPE_BOOL ? datum_bool(tensor_int(tensor, i))
                                                 : datum_int(tensor_int(tensor, i));
        if (tensor->dtype == DTYPE_UINT64 && items[i].integer.value < 0)
            return fail(in->builder->error, STATUS_UNDECIDED, "an element does not fit in 63 bits");
    }
    return STATUS_OK;
}

static Status tensor_shape_fact(Interpreter *in, Builtin builtin, Type type, Datum *result) {
    if (type.rank == RANK_UNKNOWN)
        return run_undecided(in, "a rank");
    *result = builtin == BUILTIN_SHAPE ? datum_of_dims(in->builder->arena, type.rank, type.dims)
                                       : datum_int(type.rank);
    if (builtin == BUILTIN_NUMEL &&
        !dim_product(in->builder->dims, type.rank, type.dims, &result->integer))
        return run_undecided(in, "a number of elements");
    return STATUS_OK;
}

static Status tensor_fact(Interpreter *in, Builtin builtin, Datum argument, Datum *result) {
    if (argument.kind != DATUM_TENSOR)
        return run_mismatch(in, "a tensor", argument);
    Value *value = argument.tensor;
    switch (builtin) {
    case BUILTIN_DTYPE:
        *result = (Datum){.kind = DATUM_DTYPE, .dtype = value->type.dtype};
        if (dtype_in(result->dtype, DTYPES_ALL))
            return STATUS_OK;
        result->dtype = in->setting.assumed;
        return result->dtype != DTYPE_UNKNOWN ? STATUS_OK : run_undecided(in, "a dtype");
    case BUILTIN_CONST:
        in->builder->content_reads++;
        *result = datum_bool(value_is_constant(value));
        return STATUS_OK;
    case BUILTIN_VALUES:
        in->builder->content_reads++;
        return tensor_values(in, value, result);
    case BUILTIN_USES:
        *result = datum_int(value->use_count);
        return STATUS_OK;
    default:
        return tensor_shape_fact(in, builtin, value->type, result);
    }
}

static Status range(Interpreter *in, Datum arguments, Datum *result) {
    int64_t bounds[3] = {0, 0, 1}, span;
    for (int i = 0; i < arguments.count; i++)
        TRY(run_need_int(in, arguments.items[i], &bounds[arguments.count == 1 ? 1 : i]));
    int64_t start = bounds[0], stop = bounds[1], step = bounds[2];
    if (step == 0 || step == INT64_MIN)
        return fail(in->builder->error, STATUS_INVALID, "the step of a range is 0 or too large");
    if (!(step > 0 ? checked_sub(stop, start, &span) : checked_sub(start, stop, &span)))
        return fail(in->builder->error, STATUS_INVALID, "an integer overflows 64 bits");
    Datum *items;
    TRY(run_new_list(in, max_i64(ceil_div(span, step > 0 ? step : -step), 0), &items, result));
    for (int i = 0; i < result->count; i++)
        items[i] = datum_int(start + i * step);
    return STATUS_OK;
}

// `all` looks for a false item and `any` for a true one, which settles it whatever the others are.
static Status find_truth(Interpreter *in, Datum list, bool wanted, Datum *result) {
    Status outcome = STATUS_OK;
    for (int i = 0; i < list.count; i++) {
        bool holds;
        Status status = run_need_truth(in, list.items[i], &holds);
        *result = datum_bool(wanted);
        if (status == STATUS_UNDECIDED)
            outcome = status;
        else if (status != STATUS_OK || holds == wanted)
            return status;
    }
    *result = datum_bool(!wanted);
    return outcome;
}

static Status accumulate(Interpreter *in, Datum list, ExprKind kind, Datum *result) {
    *result = list.count && list.items[0].kind == DATUM_TENSOR ? list.items[0]
                                                               : datum_int(kind == EXPR_MULTIPLY);
    for (int i = result->kind == DATUM_TENSOR; i < list.count; i++)
        TRY(run_arithmetic(in, kind, *result, list.items[i], result));
    return STATUS_OK;
}

// Whether `a` goes strictly before `b`. Of two sizes that may be equal, either may go first.
static Status goes_before(Interpreter *in, Datum a, Datum b, bool *before) {
    Truth less, greater = TRUTH_NO;
    TRY(run_less(in, a, b, &less));
    if (less == TRUTH_MAYBE)
        TRY(run_less(in, b, a, &greater));
    *before = less != TRUTH_NO;
    return greater == TRUTH_NO ? STATUS_OK : run_undecided(in, "the order of two sizes");
}

static Status extreme(Interpreter *in, Datum list, bool largest, Datum *result) {
    if (list.count == 0)
        return fail(in->builder->error, STATUS_INVALID, "%s of an empty list",
                    largest ? "max" : "min");
    *result = list.items[0];
    for (int i = 1; i < list.count; i++) {
        bool better;
        TRY(goes_before(in, largest ? *result : list.items[i], largest ? list.items[i] : *result,
                        &better));
        if (better)
            *result = list.items[i];
    }
    return STATUS_OK;
}

// A stable merge sort.
static Status sort(Interpreter *in, Datum *items, int count, Datum *spare) {
    int half = count / 2;
    if (half == 0)
        return STATUS_OK;
    TRY(sort(in, items, half, spare));
    TRY(sort(in, items + half, count - half, spare));
    memcpy(spare, items, (size_t)half * sizeof *items);
    for (int left = 0, right = half, next = 0; left < half; next++) {
        bool take_right = false;
        if (right < count)
            TRY(goes_before(in, items[right], spare[left], &take_right));
        items[next] = take_right ? items[right++] : spare[left++];
    }
    return STATUS_OK;
}

static Status reorder(Interpreter *in, Datum list, bool sorted, Datum *result) {
    Datum *items;
    TRY(run_new_list(in, list.count, &items, result));
    for (int i = 0; i < list.count; i++)
        items[i] = list.items[sorted ? i : list.count - 1 - i];
    return sorted
               ? sort(in, items, list.count, NEW_ARRAY(in->builder->arena, Datum, list.count / 2))
               : STATUS_OK;
}

static Status index_of(Interpreter *in, Datum list, Datum item, Datum *result) {
    for (int i = 0; i < list.count; i++) {
        bool equal;
        TRY(run_compare(in, EXPR_EQUAL, list.items[i], item, &equal));
        *result = datum_int(i);
        if (equal)
            return STATUS_OK;
    }
    return fail(in->builder->error, STATUS_INVALID, "index: the item is not in the list");
}

static Status broadcast(Interpreter *in, Datum a, Datum b, Datum *result) {
    Datum *items;
    TRY(run_need_list(in, b));
    TRY(run_new_list(in, max_i64(a.count, b.count), &items, result));
    for (int back = 1; back <= result->count; back++) {
        Datum left = back <= a.count ? a.items[a.count - back] : datum_int(1);
        Datum right = back <= b.count ? b.items[b.count - back] : datum_int(1);
        if (left.kind != DATUM_INT || right.kind != DATUM_INT)
            return run_mismatch(in, "a size", left.kind == DATUM_INT ? right : left);
        // In a rule, sizes that are not known to agree may turn out not to.
        bool agree = dim_same(left.integer, right.integer) || dim_is(left.integer, 1) ||
                     dim_is(right.integer, 1);
        bool assumes = in->in_definition && !in->builder->doubts;
        if (!agree && !assumes && (datum_is_symbolic(left) || datum_is_symbolic(right)))
            return run_undecided(in, "a broadcast");
        Datum *size = &items[result->count - back];
        *size = left;
        if (!dim_broadcast(in->builder->dims, left.integer, right.integer, &size->integer))
            return fail(in->builder->error, STATUS_INVALID, "the shapes do not broadcast");
    }
    return STATUS_OK;
}

static Status list_function(Interpreter *in, Builtin builtin, Datum list, Datum second,
                            Datum *result) {
    TRY(run_need_list(in, list));
    TRY(run_charge(in, builtin == BUILTIN_LEN ? 0 : list.count));
    switch (builtin) {
    case BUILTIN_ALL:
    case BUILTIN_ANY:
        return find_truth(in, list, builtin == BUILTIN_ANY, result);
    case BUILTIN_SUM:
    case BUILTIN_PRODUCT:
        return accumulate(in, list, builtin == BUILTIN_SUM ? EXPR_ADD : EXPR_MULTIPLY, result);
    case BUILTIN_MIN:
    case BUILTIN_MAX:
        return extreme(in, list, builtin == BUILTIN_MAX, result);
    case BUILTIN_SORTED:
    case BUILTIN_REVERSED:
        return reorder(in, list, builtin == BUILTIN_SORTED, result);
    case BUILTIN_INDEX:
        return index_of(in, list, second, result);
    case BUILTIN_BROADCAST:
        return broadcast(in, list, second, result);
    default:
        *result = datum_int(list.count);
        return STATUS_OK;
    }
}

static Status absolute(Interpreter *in, Datum number, Datum *result) {
    bool negative = number.kind == DATUM_FLOAT && signbit(number.real);
    if (number.kind != DATUM_FLOAT)
        TRY(run_compare(in, EXPR_LESS, number, datum_int(0), &negative));
    *result = number;
    return negative ? run_negate(in, number, result) : STATUS_OK;
}

static Status square_root(Interpreter *in, Datum number, Datum *result) {
    double value;
    TRY(run_need_real(in, number, &value));
    *result = datum_float(sqrt(value));
    return value < 0 ? fail(in->builder->error, STATUS_INVALID, "sqrt of a negative number")
                     : STATUS_OK;
}

static Status gradient(Interpreter *in, const Datum *arguments, Datum *result) {
    Builder *builder = in->builder;
    for (int i = 0; i < 3; i++)
        if (arguments[i].kind != DATUM_TENSOR)
            return run_mismatch(in, "a tensor", arguments[i]);
    Value *y = arguments[0].tensor, *x = arguments[1].tensor, *g = arguments[2].tensor;
    if (y->type.rank == RANK_UNKNOWN || g->type.rank == RANK_UNKNOWN ||
        x->type.rank == RANK_UNKNOWN || y->type.dtype == DTYPE_UNKNOWN ||
        g->type.dtype == DTYPE_UNKNOWN)
        return run_undecided(in, "the type of a gradient");
    if (!dtype_in(y->type.dtype, DTYPES_FLOAT) || !dtype_in(x->type.dtype, DTYPES_FLOAT))
        return fail(builder->error, STATUS_INVALID, "only floats have gradients");
    Datum shapes[] = {datum_of_dims(builder->arena, y->type.rank, y->type.dims),
                      datum_of_dims(builder->arena, g->type.rank, g->type.dims)};
    if (g->type.dtype != y->type.dtype || datum_equal(shapes[0], shapes[1]) == TRUTH_NO)
        return fail(builder->error, STATUS_INVALID,
                    "the incoming gradient is %s, but the result is %s",
                    type_string(builder->arena, g->type), type_string(builder->arena, y->type));
    *result = datum_tensor(NULL);
    return differentiate(builder, y, x, g, &result->tensor);
}

static bool is_static(Datum datum) {
    if (datum.kind == DATUM_TENSOR)
        return type_static_shape(datum.tensor->type, NULL);
    for (int i = 0; datum.kind == DATUM_LIST && i < datum.count; i++)
        if (!is_static(datum.items[i]))
            return false;
    return !datum_is_symbolic(datum);
}

// The default also stands for a hint of another kind than its own, but an integer can be a float.
static Status read_hint(Interpreter *in, const Datum *arguments, Datum *result) {
    const Node *node = arguments[0].tensor->producer;
    Attr hint = hints_get(node ? node->hints : NULL, arguments[1].string);
    if (hint.kind == ATTR_INT && arguments[2].kind == DATUM_FLOAT)
        hint = attr_float((double)hint.integer);
    *result = hint.kind == ATTR_NONE ? arguments[2] : datum_of_attr(in->builder, hint);
    *result = result->kind == arguments[2].kind ? *result : arguments[2];
    return STATUS_OK;
}

// A tensor that the rule did not compute keeps the hints that it has.
static Status set_hint(Interpreter *in, const Datum *arguments, Datum *result) {
    Datum value = arguments[2];
    Hint hint = {.name = arguments[1].string};
    if (value.kind == DATUM_STRING)
        hint.value = attr_string(value.string);
    else if (value.kind == DATUM_FLOAT)
        hint.value = attr_float((float)value.real);
    else if (value.kind != DATUM_INT)
        return run_mismatch(in, "a number or a string", value);
    else if (dim_known(value.integer))
        hint.value = attr_int(value.integer.value);
    else
        return run_undecided(in, "the value of a hint");
    *result = arguments[0];
    Node *node = result->tensor->producer;
    if (node && value_is_draft(result->tensor))
        node->hints = hints_with(in->builder->arena, node->hints, hint);
    return STATUS_OK;
}

// The loader has checked the number of arguments.
Status run_builtin(Interpreter *in, Builtin builtin, Datum arguments, Datum *result) {
    Datum first = arguments.items[0], last = arguments.items[arguments.count - 1];
    switch (builtin) {
    case BUILTIN_SHAPE:
    case BUILTIN_RANK:
    case BUILTIN_NUMEL:
    case BUILTIN_DTYPE:
    case BUILTIN_CONST:
    case BUILTIN_VALUES:
    case BUILTIN_USES:
        return tensor_fact(in, builtin, first, result);
    case BUILTIN_RANGE:
        return range(in, arguments, result);
    case BUILTIN_ABS:
        return absolute(in, first, result);
    case BUILTIN_SQRT:
        return square_root(in, first, result);
    case BUILTIN_TENSOR:
        *result = datum_tensor(NULL);
        return last.kind == DATUM_DTYPE ? run_make_tensor(in, first, last.dtype, &result->tensor)
                                        : run_mismatch(in, "a dtype", last);
    case BUILTIN_STATIC:
        *result = datum_bool(is_static(first));
        return run_charge_items(in, first);
    case BUILTIN_HINT:
    case BUILTIN_HINTED:
        if (first.kind != DATUM_TENSOR || arguments.items[1].kind != DATUM_STRING)
            return run_mismatch(in, "a tensor and a name", first);
        return (builtin == BUILTIN_HINT ? read_hint : set_hint)(in, arguments.items, result);
    case BUILTIN_UNDEFINED:
        return fail(in->builder->error, STATUS_UNDECIDED, "the op %s has no definition",
                    first.kind == DATUM_STRING ? first.string : "");
    case BUILTIN_GRAD:
        return gradient(in, arguments.items, result);
    default:
        return list_function(in, builtin, first, last, result);
    }
}
