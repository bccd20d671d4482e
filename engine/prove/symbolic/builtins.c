// The language's functions on symbolic values. They mirror language/run/builtins.c.
#include "prove/symbolic/path.h"
#include "prove/terms/axes.h"

static Status accumulate(Path *path, Sym list, ExprKind kind, Sym *result) {
    bool of_tensors = list.count > 0 && list.items[0].kind == SYM_TENSOR;
    *result = of_tensors ? list.items[0] : sym_integer(path, kind == EXPR_MULTIPLY);
    for (int i = of_tensors; i < list.count; i++)
        TRY(sym_arithmetic(path, kind, *result, list.items[i], result));
    return STATUS_OK;
}

// Unless it is known, it may be either. Within a comprehension it may differ from item to item.
static Status is_constant(Path *path, SymTensor *tensor, Sym *result) {
    if (!tensor->is_constant && path->sample_count > 1)
        return path_unsupported(path, "const() within two comprehensions");
    if (!tensor->is_constant && path->sample_count == 0)
        tensor->is_constant = path_variable(path, SORT_BOOL, false);
    *result =
        sym_number(tensor->is_constant
                       ? tensor->is_constant
                       : term_at(path->terms, path_function(path, SORT_BOOL, false), path->sample));
    return STATUS_OK;
}

// Real arithmetic keeps a known number as it is written or computed, while values() sees it
// rounded.
static bool has_rounded_away(const SymTensor *tensor) {
    for (int i = 0; i < tensor->count; i++) {
        const Term *value = tensor->elements[i].value;
        if (value->sort != SORT_REAL || (value->traits & HAS_VARIABLE))
            continue;
        bool is_held = term_is_constant(value) &&
                       dtype_round(tensor->dtype, term_double(value)) == term_double(value);
        if (!tensor->name || !is_held)
            return true;
    }
    return false;
}

static Status tensor_fact(Path *path, Builtin builtin, SymTensor *tensor, Sym *result) {
    Terms *terms = path->terms;
    switch (builtin) {
    case BUILTIN_SHAPE:
        *result = path->domain->shape(path, tensor);
        return STATUS_OK;
    case BUILTIN_RANK:
        *result = tensor->rank ? sym_number(tensor->rank) : sym_integer(path, tensor->type.rank);
        return STATUS_OK;
    case BUILTIN_NUMEL:
        *result = tensor->rank ? sym_number(axes_product(terms, tensor->extent))
                               : sym_integer(path, tensor->count);
        return STATUS_OK;
    case BUILTIN_DTYPE:
        TRY(tensor_settle(path, tensor, DTYPES_ALL));
        *result = (Sym){.kind = SYM_DTYPE, .dtype = tensor->dtype};
        return STATUS_OK;
    case BUILTIN_CONST:
        return is_constant(path, tensor, result);
    case BUILTIN_VALUES:
        TRY(tensor_settle(path, tensor, DTYPES_ALL));
        if (tensor->is_constant == terms->no && !path->in_definition && !path->context) {
            path->rejected = true;
            return STATUS_INVALID;
        }
        if (has_rounded_away(tensor))
            return path_unsupported(path, "values() of numbers that have been rounded");
        return path->domain->values(path, tensor, result);
    default: // A proof may not lean on the number of uses.
        if (path->context)
            return path_unsupported(path, "uses() within a branch");
        *result = sym_number(path_variable(path, SORT_INTEGER, false));
        return STATUS_OK;
    }
}

static Status range(Path *path, Sym arguments, Sym *result) {
    const Term *zero = term_integer(path->terms, 0);
    const Term *bounds[] = {zero, zero, term_integer(path->terms, 1)};
    int64_t step;
    for (int i = 0; i < arguments.count && i < COUNT_OF(bounds); i++) {
        const Term **bound = &bounds[arguments.count == 1 ? 1 : i];
        TRY(sym_as_integer(path, arguments.items[i], bound));
        if ((*bound)->traits & HAS_ELEMENT) {
            TRY(path_known_integer(path, *bound, &step));
            *bound = term_integer(path->terms, step);
        }
    }
    TRY(path_known_integer(path, bounds[2], &step));
    return list_range(path, bounds[0], bounds[1], step, result);
}

static Status all_are(Path *path, Sym list, bool wanted, const Term **all) {
    Terms *terms = path->terms;
    const Term *truth;
    *all = terms->yes;
    if (list.kind == SYM_SERIES) {
        TRY(sym_as_truth(path, sym_number(series_each(path, list.series)), &truth));
        *all = series_all(path, list.series->length, wanted ? truth : term_not(terms, truth));
    }
    for (int i = 0; i < list.count; i++) {
        TRY(sym_as_truth(path, list.items[i], &truth));
        *all = term_and(terms, *all, wanted ? truth : term_not(terms, truth));
    }
    return STATUS_OK;
}

// It is an item, and none is beyond it.
static Status series_extreme(Path *path, const Series *series, bool largest, Sym *result) {
    Terms *terms = path->terms;
    if (path->context || series->item->sort != SORT_INTEGER)
        return path_unsupported(path, "min() or max() of a list of any length");
    TRY(path_require(path, term_less(terms, term_integer(terms, 0), series->length)));
    const Term *at = path_variable(path, SORT_INTEGER, false);
    const Term *best = term_at(terms, series->item, at), *each = series_each(path, series);
    path_assume(path, term_within(terms, at, series->length));
    path_assume(path,
                series_all(path, series->length,
                           term_at_most(terms, largest ? each : best, largest ? best : each)));
    *result = sym_number(best);
    return STATUS_OK;
}

static Status extreme(Path *path, Sym list, bool largest, Sym *result) {
    if (list.kind == SYM_SERIES)
        return series_extreme(path, list.series, largest, result);
    if (list.count == 0)
        return STATUS_INVALID;
    *result = list.items[0];
    for (int i = 1; i < list.count; i++) {
        const Term *better;
        TRY(sym_compare(path, largest ? EXPR_GREATER : EXPR_LESS, list.items[i], *result, &better));
        TRY(sym_select(path, better, list.items[i], *result, result));
    }
    return STATUS_OK;
}

// All that is kept of the order is that the items are the same.
static Status sorted_series(Path *path, const Series *series, Sym *result) {
    Terms *terms = path->terms;
    const Term *i = axes_axis(terms), *other = term_placeholder(terms, 1);
    const Term *repeats =
        term_and(terms, term_less(terms, other, i),
                 term_same(terms, term_at(terms, series->item, other), series_each(path, series)));
    const Term *are_distinct =
        series_all(path, series->length, term_for_all(terms, other, term_not(terms, repeats)));
    if (path->context || series->item->sort != SORT_INTEGER ||
        (series->item->traits & HAS_ELEMENT) ||
        (!series->position &&
         (path->is_scouting || !decide_indices(path->decider, path->assumed, are_distinct))))
        return path_unsupported(path, "sorted() of a list of any length");
    Series distinct = *series;
    if (!series->position) {
        distinct.position = path_function(path, SORT_INTEGER, false);
        path_assume(
            path,
            series_all(
                path, series->length,
                term_same(terms, term_at(terms, distinct.position, series_each(path, series)), i)));
        series = &distinct;
    }
    Series sorted = {.length = series->length,
                     .item = path_function(path, SORT_INTEGER, false),
                     .position = path_function(path, SORT_INTEGER, false)};
    const Term *each = series_each(path, &sorted);
    path_assume(path,
                series_all(path, series->length,
                           term_and(terms, series_contains(path, series, each),
                                    term_same(terms, term_at(terms, sorted.position, each), i))));
    path_assume(path, series_all(path, series->length,
                                 series_contains(path, &sorted, series_each(path, series))));
    sorted.member = axes_function(terms, series_contains(path, series, i));
    *result = sym_series(path, sorted);
    return STATUS_OK;
}

static bool has_floats(Sym sym) {
    bool found = sym.kind == SYM_NUMBER && (sort_is_float(sym.term->sort) || sym.rounded);
    for (int i = 0; sym.kind == SYM_LIST && i < sym.count && !found; i++)
        found = has_floats(sym.items[i]);
    return found;
}

// A stable insertion sort.
static Status sorted(Path *path, Sym list, Sym *result) {
    if (list.kind == SYM_SERIES)
        return sorted_series(path, list.series, result);
    if (has_floats(list)) // NaN makes the method matter, and rounding the order.
        return path_unsupported(path, "sorted() of floats");
    Sym *items = COPY_ARRAY(path_arena(path), Sym, list.items, list.count);
    *result = sym_list(list.count, items);
    for (int i = 1; i < list.count; i++) {

        for (int j = i; j > 0; j--) {
            const Term *swap;
            Sym left = items[j - 1], right = items[j];
            TRY(sym_compare(path, EXPR_LESS, right, left, &swap));
            TRY(sym_select(path, swap, right, left, &items[j - 1]));
            TRY(sym_select(path, swap, left, right, &items[j]));
        }
    }
    return STATUS_OK;
}

static Status reversed(Path *path, Sym list, Sym *result) {
    Terms *terms = path->terms;
    if (list.kind == SYM_LIST)
        return list_slice(path, list, (Sym[]){{0}, {0}, sym_integer(path, -1)}, result);
    const Series *series = list.series;
    const Term *other_end = axes_mirror(terms, series->length, axes_axis(terms));
    Series turned = {.length = series->length,
                     .item = axes_function(terms, term_at(terms, series->item, other_end)),
                     .member = series->member};
    if (series->position)
        turned.position = axes_function(
            terms, axes_mirror(terms, series->length, axes_each(terms, series->position)));
    *result = sym_series(path, turned);
    return STATUS_OK;
}

// The function from each item to its first position.
static const Term *first_positions(Path *path, const Series *series) {
    Terms *terms = path->terms;
    if (series->position)
        return series->position;
    const Term *i = axes_axis(terms), *each = series_each(path, series);
    const Term *first =
        axes_function(terms, term_apply(terms, SYMBOL_OPAQUE, OPAQUE_FIRST_POSITION, SORT_INTEGER,
                                        2, (const Term *[]){series->item, i}));
    const Term *at = term_at(terms, first, each);
    path_assume(
        path,
        axes_for_all(terms, term_and(terms, term_within(terms, at, term_offset(terms, i, 1)),
                                     term_same(terms, term_at(terms, series->item, at), each))));
    return first;
}

static Status index_of(Path *path, Sym list, Sym item, Sym *result) {
    Terms *terms = path->terms;
    const Term *found, *at = term_integer(terms, 0);
    TRY(sym_compare(path, EXPR_IN, item, list, &found));
    if (!path->in_primitive)
        TRY(path_require(path, found));
    if (list.kind == SYM_SERIES) {
        TRY(sym_as_integer(path, item, &at));
        at = term_at(terms, first_positions(path, list.series), at);
    }
    for (int i = list.count - 1; i >= 0; i--) {
        TRY(sym_compare(path, EXPR_EQUAL, list.items[i], item, &found));
        at = term_where(terms, found, term_integer(terms, i), at);
    }
    *result = sym_number(at);
    return STATUS_OK;
}

static const Term *broadcast_size(Terms *terms, const Term *a, const Term *b, const Term **agree) {
    const Term *one = term_integer(terms, 1), *a_is_one = term_same(terms, a, one);
    *agree =
        term_or(terms, term_same(terms, a, b), term_or(terms, a_is_one, term_same(terms, b, one)));
    return b == one ? a : term_where(terms, a_is_one, b, a);
}

// Whether broadcasting made `whole` from `part`, among others.
static bool is_made_from(Terms *terms, const Term *whole, const Term *part) {
    return whole == part ||
           (whole->kind == OP_WHERE &&
            whole->args[0] == term_same(terms, whole->args[2], term_integer(terms, 1)) &&
            (is_made_from(terms, whole->args[1], part) ||
             is_made_from(terms, whole->args[2], part)));
}

// `whole` already takes in each of the shapes that `part` was made from.
static bool takes_in(Terms *terms, const Term *whole, const Term *part) {
    if (term_is_whole(part, 1) || is_made_from(terms, whole, part))
        return true;
    return part->kind == OP_WHERE &&
           part->args[0] == term_same(terms, part->args[2], term_integer(terms, 1)) &&
           takes_in(terms, whole, part->args[1]) && takes_in(terms, whole, part->args[2]);
}

Status extent_broadcast(Path *path, const Term *a, const Term *b, const Term **extent) {
    Terms *terms = path->terms;
    const Term *x = axes_each(terms, a), *y = axes_each(terms, b), *agree;
    const Term *size = broadcast_size(terms, x, y, &agree);
    // Where two sizes agree and one is made from the other, it is their broadcast.
    *extent = takes_in(terms, x, y) ? a : takes_in(terms, y, x) ? b : axes_function(terms, size);
    return a == b ? STATUS_OK : path_require(path, axes_for_both(terms, a, b, agree));
}

static Status broadcast_lists(Path *path, Sym a, Sym b, Sym *result) {
    int count = a.count > b.count ? a.count : b.count;
    Sym *items = NEW_ARRAY(path_arena(path), Sym, count);
    *result = sym_list(count, items);
    for (int back = 1; back <= count; back++) {
        const Term *x, *y, *agree;
        TRY(sym_as_integer(path, back <= a.count ? a.items[a.count - back] : sym_integer(path, 1),
                           &x));
        TRY(sym_as_integer(path, back <= b.count ? b.items[b.count - back] : sym_integer(path, 1),
                           &y));
        items[count - back] = sym_number(broadcast_size(path->terms, x, y, &agree));
        TRY(path_require(path, agree));
    }
    return STATUS_OK;
}

static Status broadcast(Path *path, Sym a, Sym b, Sym *result) {
    if (a.kind == SYM_LIST && b.kind == SYM_LIST)
        return broadcast_lists(path, a, b, result);
    Series first, second;
    const Term *extent;
    TRY(list_as_series(path, a, &first));
    TRY(list_as_series(path, b, &second));
    if (first.item->sort != SORT_INTEGER || second.item->sort != SORT_INTEGER)
        return path_unsupported(path, "a shape of this kind");
    TRY(extent_broadcast(path, series_extent(path, &first), series_extent(path, &second), &extent));
    *result =
        list_of_extent(path, term_binary(path->terms, OP_MAX, first.length, second.length), extent);
    if (result->kind == SYM_SERIES && !(first.extent && second.extent)) {
        Series unchecked = *result->series; // Its items may be negative.
        unchecked.extent = NULL;
        *result = sym_series(path, unchecked);
    }
    return STATUS_OK;
}

static Status broadcast_on_trust(Path *path, Sym a, Sym b, Sym *result) {
    path->proving = true;
    Status status = path->context ? STATUS_INVALID : broadcast(path, a, b, result);
    path->proving = false;
    return status == STATUS_INVALID ? path_unsupported(path, "shapes that may not broadcast")
                                    : status;
}

const Term *path_recall(Path *path, const Term *function) {
    for (int i = 0; i < path->functions.count; i++) {
        const Term *earlier = path->functions.items[i];
        if (earlier->sort == function->sort &&
            path_knows(path, axes_agree(path->terms, function, earlier)))
            return earlier;
    }
    if (!path->context || path->context == path->terms->yes)
        PUSH(path_arena(path), path->functions, function);
    return function;
}

// A product over some axes does not depend on the order in which they are listed.
static Status series_product(Path *path, const Series *series, Sym *result) {
    Terms *terms = path->terms;
    const Term *each = series_each(path, series);
    // Only a product of sizes is taken not to overflow.
    if (each->sort != SORT_INTEGER || term_is_wide(terms, each) ||
        (term_is_constant(each) && each->value > 1))
        return path_unsupported(path, "product() of a list of any length");
    const Term *extent = series_extent(path, series);
    const Series *axes = series->source;
    if (axes && axes->bound && axes->position) {
        const Term *axis = axes_mirror(terms, axes->bound, axes_axis(terms));
        extent = axes_function(terms, term_where(terms, series_contains(path, axes, axis),
                                                 term_at(terms, series->mapping, axis),
                                                 term_integer(terms, 1)));
    }
    const Term *sizes = term_at_most(terms, term_integer(terms, 0), axes_each(terms, extent));
    if (!series->extent && !path_knows(path, axes_for_all(terms, sizes)))
        return path_unsupported(path, "product() of a list of any length");
    extent = path_recall(path, extent);
    const Term *factors = term_map_get(&path->factored, extent, 0);
    *result = sym_number(factors ? factors : axes_product(terms, extent));
    return STATUS_OK;
}

static Status series_sum(Path *path, const Series *series, Sym *result) {
    const Term *each = series_each(path, series);
    if (each->sort != SORT_INTEGER || (each->traits & HAS_ELEMENT) ||
        term_is_wide(path->terms, each))
        return path_unsupported(path, "sum() of a list of any length");
    *result = sym_number(series_prefix(path, series, series->length));
    return STATUS_OK;
}

static Status list_function(Path *path, Builtin builtin, Sym list, Sym second, Sym *result) {
    if (!sym_is_list(list) && !(list.kind == SYM_RUNS && builtin == BUILTIN_LEN))
        return path_unsupported(path, "a list of this kind");
    *result = sym_number(list_length(path, list));
    switch (builtin) {
    case BUILTIN_ALL:
        return all_are(path, list, true, &result->term);
    case BUILTIN_ANY:
        TRY(all_are(path, list, false, &result->term));
        result->term = term_not(path->terms, result->term);
        return STATUS_OK;
    case BUILTIN_SUM:
        return list.kind == SYM_LIST ? accumulate(path, list, EXPR_ADD, result)
                                     : series_sum(path, list.series, result);
    case BUILTIN_PRODUCT:
        return list.kind == SYM_LIST ? accumulate(path, list, EXPR_MULTIPLY, result)
                                     : series_product(path, list.series, result);
    case BUILTIN_MIN:
    case BUILTIN_MAX:
        return extreme(path, list, builtin == BUILTIN_MAX, result);
    case BUILTIN_SORTED:
        return sorted(path, list, result);
    case BUILTIN_REVERSED:
        return reversed(path, list, result);
    case BUILTIN_INDEX:
        return index_of(path, list, second, result);
    case BUILTIN_BROADCAST:
        return path->in_definition && path_is_on_trust(path)
                   ? broadcast_on_trust(path, list, second, result)
                   : broadcast(path, list, second, result);
    case BUILTIN_LEN:
        return STATUS_OK;
    default:
        return path_unsupported(path, "a function of the language");
    }
}

static Status absolute(Path *path, Sym number, Sym *result) {
    if (number.kind != SYM_NUMBER)
        return path_unsupported(path, "abs() of a value of this kind");
    if (number.term->sort == SORT_INTEGER) // The least integer has no opposite.
        TRY(sym_negate(path, number, result));
    *result = number.term->sort == SORT_BOOL
                  ? number
                  : sym_number(term_unary(path->terms, OP_ABS, number.term));
    return STATUS_OK;
}

static Status square_root(Path *path, Sym number, Sym *result) {
    Terms *terms = path->terms;
    const Term *value;
    TRY(sym_as_float(path, number, &value));
    if (value->traits & HAS_INFINITY)
        return path_unsupported(path, "arithmetic on an infinity");
    *result = sym_number(term_unary(terms, OP_SQRT, value));
    return path_require(
        path, term_not(terms, term_less(terms, value, term_whole(terms, value->sort, 0))));
}

static Status gradient(Path *path, Sym arguments, Sym *result) {
    TensorList tensors;
    TRY(sym_as_tensors(path, arguments, &tensors));
    SymTensor *y = tensors.items[0], *x = tensors.items[1], *g = tensors.items[2];
    TRY(tensor_settle(path, y, DTYPES_FLOAT));
    TRY(tensor_settle(path, x, DTYPES_FLOAT));
    TRY(tensor_settle(path, g, 1U << y->dtype));
    const Term *fits;
    TRY(sym_compare(path, EXPR_EQUAL, path->domain->shape(path, y), path->domain->shape(path, g),
                    &fits));
    TRY(path_require(path, fits));
    if (!path->arithmetic.real || !x->tag || path->context)
        return path_unsupported(path, "a gradient in exact arithmetic, or for what is no operand");
    *result = sym_tensor(NULL);
    return path->domain->gradient(path, y, x, g, &result->tensor);
}

Status sym_builtin(Path *path, const Expr *call, Sym arguments, Sym *result) {
    Builtin builtin = call->builtin;
    if (arguments.kind != SYM_LIST || arguments.count == 0)
        return path_unsupported(path, "these arguments");
    Sym first = arguments.items[0], last = arguments.items[arguments.count - 1];
    if (builtin <= BUILTIN_USES)
        return first.kind == SYM_TENSOR && !first.tensor->sequence
                   ? tensor_fact(path, builtin, first.tensor, result)
                   : path_unsupported(path, "a tensor of this kind");
    switch (builtin) {
    case BUILTIN_RANGE:
        return range(path, arguments, result);

    case BUILTIN_ABS:
        return absolute(path, first, result);
    case BUILTIN_SQRT:
        return square_root(path, first, result);
    case BUILTIN_TENSOR:
        *result = sym_tensor(NULL);
        return last.kind == SYM_DTYPE
                   ? path->domain->constant(path, first, last.dtype, &result->tensor)
                   : path_unsupported(path, "a dtype of this kind");
    case BUILTIN_GRAD:
        return arguments.count == 3 ? gradient(path, arguments, result) : STATUS_INVALID;
    default:
        return list_function(path, builtin, first, last, result);
    }
}
