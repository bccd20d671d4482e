// Lists, whether their length is known or not.
#include "base/checked.h"
#include "prove/symbolic/path.h"
#include "prove/terms/axes.h"

enum { MAX_LIST_LENGTH = 4096 };

static Status new_list(Path *path, int64_t count, Sym **items, Sym *list) {
    bool fits = count <= MAX_LIST_LENGTH;
    *items = NEW_ARRAY(path_arena(path), Sym, fits ? count : 0);
    *list = sym_list(fits ? (int)count : 0, *items);
    path->terms->work += list->count / 4;
    return fits ? STATUS_OK : path_unsupported(path, "a long list");
}

Sym sym_series(Path *path, Series series) {
    Sym list, *items;
    if (!term_is_constant(series.length) ||
        new_list(path, series.length->value, &items, &list) != STATUS_OK)
        return (Sym){.kind = SYM_SERIES,
                     .series = COPY_ARRAY(path_arena(path), Series, &series, 1)};
    for (int i = 0; i < list.count; i++)
        items[i] = sym_number(term_at(path->terms, series.item, term_integer(path->terms, i)));
    return list;
}

Status list_as_series(Path *path, Sym list, Series *series) {
    Terms *terms = path->terms;
    const Term *item = term_integer(terms, 0);
    *series = (Series){.length = item, .item = axes_function(terms, item)};
    if (list.kind == SYM_SERIES)
        *series = *list.series;
    if (list.kind != SYM_LIST)
        return list.kind == SYM_SERIES ? STATUS_OK : path_unsupported(path, "a list of this kind");
    for (int i = list.count - 1; i >= 0; i--) {
        bool last = i == list.count - 1;
        if (list.items[i].kind != SYM_NUMBER || (!last && list.items[i].term->sort != item->sort))
            return path_unsupported(path, "a list of mixed items with one of any length");
        const Term *here = term_same(terms, axes_axis(terms), term_integer(terms, i));
        item = last ? list.items[i].term : term_where(terms, here, list.items[i].term, item);
    }
    *series =
        (Series){.length = term_integer(terms, list.count), .item = axes_function(terms, item)};
    return STATUS_OK;
}

const Term *list_length(Path *path, Sym list) {
    if (list.kind == SYM_SERIES)
        return list.series->length;
    const Term *length = term_integer(path->terms, list.count);
    for (int i = 0; list.kind == SYM_RUNS && i < list.count; i++)
        if (list.items[i].kind == SYM_RUN)
            length = term_offset(path->terms,
                                 term_add(path->terms, length, list.items[i].run->length), -1);
    return length;
}

Sym list_of_extent(Path *path, const Term *rank, const Term *extent) {
    Terms *terms = path->terms;
    const Term *size = term_at(terms, extent, axes_mirror(terms, rank, axes_axis(terms)));
    return sym_series(
        path, (Series){.length = rank, .item = axes_function(terms, size), .extent = extent});
}

const Term *series_extent(Path *path, const Series *series) {
    Terms *terms = path->terms;
    if (series->extent)
        return series->extent;
    const Term *axis = axes_axis(terms), *one = term_integer(terms, 1);
    if (term_is_whole(series->length, 0))
        return axes_function(terms, one);
    const Term *size = term_at(terms, series->item, axes_mirror(terms, series->length, axis));
    if (term_is_constant(series->length) && series->length->value <= MAX_RANK)
        return axes_of_rank(terms, series->length->value, size);
    if (series->only)
        return axes_along(terms, axes_mirror(terms, series->length, series->only),
                          term_at(terms, series->item, series->only));
    return axes_function(terms,
                         term_where(terms, term_less(terms, axis, series->length), size, one));
}

const Term *series_each(Path *path, const Series *series) {
    return term_at(path->terms, series->item, axes_axis(path->terms));
}

const Term *series_all(Path *path, const Term *length, const Term *truth) {
    Terms *terms = path->terms;
    if (!term_is_constant(length) || length->value > MAX_RANK)
        return axes_for_all(terms,
                            term_implies(terms, term_less(terms, axes_axis(terms), length), truth));
    const Term *all = terms->yes;
    for (int i = 0; i < length->value; i++)
        all = term_and(terms, all,
                       term_replace(terms, truth, axes_axis(terms), term_integer(terms, i)));
    return all;
}

const Term *series_contains(Path *path, const Series *series, const Term *number) {
    Terms *terms = path->terms;
    if (series->member)
        return term_at(terms, series->member, number);
    if (series->position) {
        const Term *at = term_at(terms, series->position, number);
        return term_and(terms, term_within(terms, at, series->length),
                        term_same(terms, term_at(terms, series->item, at), number));
    }
    const Term *at = term_placeholder(terms, 1);
    const Term *found = term_and(terms, term_less(terms, at, series->length),
                                 term_same(terms, term_at(terms, series->item, at), number));
    return term_not(terms, term_for_all(terms, at, term_not(terms, found)));
}

// The sums of the first items of lists that are known to be equal have one spelling. They are known
// to grow by each item, and to stay within the total if no item is negative.
const Term *series_prefix(Path *path, const Series *series, const Term *count) {
    Terms *terms = path->terms;
    if (series->head_of)
        return series_prefix(path, series->head_of, count);
    const Term *i = axes_axis(terms), *zero = term_integer(terms, 0), *length = series->length;
    const Term *each = series_each(path, series);
    if (term_is_constant(each))
        return term_multiply(terms, each, count);
    const Term *items =
        axes_function(terms, term_where(terms, term_less(terms, i, length), each, zero));
    items =
        path->context ? items : path_recall(path, items); // The facts hold outside a branch too.
    const Term *args[] = {items, i};
    const Term *sum = term_apply(terms, SYMBOL_OPAQUE, OPAQUE_PREFIX, SORT_INTEGER, 2, args);
    const Term *sums = axes_function(terms, sum), *total = term_at(terms, sums, length);
    const Term *next = term_add(terms, sum, each);
    const Term *is_last = term_same(terms, term_offset(terms, i, 1), length);
    path_assume(path, term_same(terms, term_at(terms, sums, zero), zero));
    path_assume(path, series_all(path, length,
                                 term_implies(terms, is_last, term_same(terms, next, total))));
    path_assume(path, term_implies(terms, series_all(path, length, term_at_most(terms, zero, each)),
                                   series_all(path, length,
                                              term_and(terms, term_at_most(terms, zero, sum),
                                                       term_at_most(terms, next, total)))));
    // The steps from sum to sum lead the solver on and on, so they are only stated for such a
    // count.
    int64_t offset;
    const Term *step = term_same(terms, term_at(terms, sums, term_offset(terms, i, 1)), next);
    bool is_number = term_is_constant(term_split_offset(terms, count, &offset));
    if (offset > 0)
        path_assume(path, series_all(path, is_number ? count : length,
                                     term_implies(terms, term_less(terms, i, length), step)));
    return term_at(terms, sums, count);
}

Status series_filter(Path *path, const Term *length, const Term *filter, Series *kept) {
    Terms *terms = path->terms;
    if (path->context)
        return path_unsupported(path, "a filter within a branch or another list");
    const Term *i = axes_axis(terms), *zero = term_integer(terms, 0);
    const Term *passes = term_and(terms, term_within(terms, i, length), term_at(terms, filter, i));
    // A set has only one ascending list.
    for (int n = 0; n < path->enumerations.count; n++) {
        *kept = path->enumerations.items[n];
        if (path->proving &&
            decide_indices(path->decider, path->assumed,
                           axes_agree(terms, kept->member, axes_function(terms, passes))))
            return STATUS_OK;
    }
    const Term *args[] = {path_recall(path, axes_function(terms, passes)), i};
    const Term *count = term_apply(terms, SYMBOL_OPAQUE, OPAQUE_KEPT_COUNT, SORT_INTEGER, 1, args);
    const Term *source = term_apply(terms, SYMBOL_OPAQUE, OPAQUE_KEPT, SORT_INTEGER, 2, args);
    const Term *before =
        term_apply(terms, SYMBOL_OPAQUE, OPAQUE_KEPT_BEFORE, SORT_INTEGER, 2, args);
    *kept = (Series){.length = count,
                     .item = axes_function(terms, source),
                     .position = axes_function(terms, before),
                     .member = axes_function(terms, passes)};
    const Term *dropped = term_subtract(terms, length, count);
    path_assume(path,
                term_and(terms, term_at_most(terms, zero, count),
                         term_at_most(terms, count, term_binary(terms, OP_MAX, length, zero))));
    path_assume(path, series_all(path, count,
                                 term_within(terms, term_subtract(terms, source, i),
                                             term_offset(terms, dropped, 1))));
    path_assume(path,
                series_all(path, count,
                           term_and(terms, term_at(terms, kept->member, source),
                                    term_same(terms, term_at(terms, kept->position, source), i))));
    const Term *listed = term_and(terms, term_within(terms, before, count),
                                  term_same(terms, term_at(terms, kept->item, before), i));
    path_assume(path, axes_for_all(terms, term_implies(terms, passes, listed)));
    return STATUS_OK;
}

// The greater, put simply where it is known which that is.
static const Term *at_least(Path *path, const Term *a, const Term *least) {
    if (path_knows(path, term_at_most(path->terms, least, a)))
        return a;
    return term_binary(path->terms, OP_MAX, a, least);
}

static const Term *at_most(Path *path, const Term *a, const Term *most) {
    if (path_knows(path, term_at_most(path->terms, a, most)))
        return a;
    return term_binary(path->terms, OP_MIN, a, most);
}

static const Term *step_count(Path *path, const Term *start, const Term *stop, int64_t step) {
    Terms *terms = path->terms;
    int64_t stride = step > 0 ? step : -step;
    const Term *span =
        step > 0 ? term_subtract(terms, stop, start) : term_subtract(terms, start, stop);
    return term_binary(terms, TERM_FLOOR_DIVIDE,
                       term_offset(terms, at_least(path, span, term_integer(terms, 0)), stride - 1),
                       term_integer(terms, stride));
}

static const Term *stepped(Terms *terms, const Term *start, int64_t step) {
    return term_add(terms, start,
                    term_multiply(terms, term_integer(terms, step), axes_axis(terms)));
}

Status list_range(Path *path, const Term *start, const Term *stop, int64_t step, Sym *result) {
    Terms *terms = path->terms;
    if (step == 0)
        return STATUS_INVALID;
    if (step > INT32_MAX || step < -INT32_MAX || term_is_wide(terms, start) ||
        term_is_wide(terms, stop))
        return path_unsupported(path, "a range of large numbers");
    const Term *length = step_count(path, start, stop, step);
    if (term_is_constant(length) && term_is_constant(start)) {
        Sym *items;
        TRY(new_list(path, length->value, &items, result));
        for (int i = 0; i < result->count; i++)
            items[i] = sym_integer(path, start->value + i * step);
        return STATUS_OK;
    }
    Series series = {.length = length, .item = axes_function(terms, stepped(terms, start, step))};
    if (step == 1 || step == -1) {
        const Term *position = term_multiply(terms, term_integer(terms, step),
                                             term_subtract(terms, axes_axis(terms), start));
        series.position = axes_function(terms, position);
        series.member = axes_function(terms, term_within(terms, position, length));
    }
    *result = sym_series(path, series);
    return STATUS_OK;
}

static bool is_all_ones(Series series) {
    return series.item->sort == SORT_INTEGER && term_is_whole(series.item->args[0], 1);
}

// See Series.only.
static const Term *only_position(Terms *terms, Sym list, Series series) {
    int others = 0, position = 0;
    for (int i = 0; i < list.count; i++) {
        others += !term_is_whole(list.items[i].term, 1);
        position = term_is_whole(list.items[i].term, 1) ? position : i;
    }
    return others == 1 ? term_integer(terms, position) : series.only;
}

Status list_join(Path *path, Sym a, Sym b, Sym *result) {
    Terms *terms = path->terms;
    if ((a.kind == SYM_LIST || a.kind == SYM_RUNS) && (b.kind == SYM_LIST || b.kind == SYM_RUNS)) {
        Sym *items;
        TRY(new_list(path, a.count + b.count, &items, result));
        result->kind = a.kind == SYM_RUNS ? a.kind : b.kind;
        for (int i = 0; i < result->count; i++)
            items[i] = i < a.count ? a.items[i] : b.items[i - a.count];
        return STATUS_OK;
    }
    Series first, second;
    TRY(list_as_series(path, a, &first));
    TRY(list_as_series(path, b, &second));
    *result = term_is_whole(first.length, 0) ? b : a;
    if (term_is_whole(first.length, 0) || term_is_whole(second.length, 0))
        return STATUS_OK;
    if (first.item->sort != second.item->sort)
        return path_unsupported(path, "a list of mixed items with one of any length");
    const Term *i = axes_axis(terms);
    const Term *item =
        term_where(terms, term_less(terms, i, first.length), series_each(path, &first),
                   term_at(terms, second.item, term_subtract(terms, i, first.length)));
    const Term *only = NULL;
    if (is_all_ones(second) && only_position(terms, a, first))
        only = only_position(terms, a, first);
    else if (is_all_ones(first) && only_position(terms, b, second))
        only = term_add(terms, first.length, only_position(terms, b, second));
    *result = sym_series(path, (Series){.length = term_add(terms, first.length, second.length),
                                        .item = axes_function(terms, item),
                                        .only = only});
    return STATUS_OK;
}

static Status repeat_tensor(Path *path, SymTensor *x, const Term *times, Sym *result) {
    bool has_items;
    if (!x->rank || x->tag || x->sequence)
        return path_unsupported(path, "a list of any length with such items");
    TRY(tensor_settle(path, x, DTYPES_ALL));
    TRY(path_branch(path, term_less(path->terms, term_integer(path->terms, 0), times), &has_items));
    SymRun run = {times, path_variable(path, SORT_INTEGER, false), .item = sym_tensor(x)};
    *result = has_items ? sym_run(path, run) : sym_list(0, NULL);
    return STATUS_OK;
}

Status list_repeat(Path *path, Sym list, const Term *times, Sym *result) {
    Terms *terms = path->terms;
    if (list.kind == SYM_LIST && list.count == 1 && !term_is_constant(times) &&
        !(times->traits & HAS_ELEMENT)) {
        if (list.items[0].kind == SYM_TENSOR)
            return repeat_tensor(path, list.items[0].tensor, times, result);
        Series series;
        TRY(list_as_series(path, list, &series));
        series.length = at_least(path, times, term_integer(terms, 0));
        *result = sym_series(path, series);
        return STATUS_OK;
    }
    int64_t count;
    TRY(path_known_integer(path, times, &count));
    *result = sym_list(0, NULL);
    if (count > MAX_LIST_LENGTH)
        return path_unsupported(path, "a long list");
    for (int64_t i = 0; i < count; i++)
        TRY(list_join(path, *result, list, result));
    return STATUS_OK;
}

const Term *path_wrap(Path *path, const Term *position, const Term *length) {
    Terms *terms = path->terms;
    const Term *negative = term_less(terms, position, term_integer(terms, 0));
    if (path_knows(path, term_not(terms, negative)))
        return position;
    return term_where(terms, negative, term_add(terms, position, length), position);
}

Status list_index(Path *path, Sym list, const Term *index, Sym *result) {
    Terms *terms = path->terms;
    if (list.kind == SYM_LIST && (term_is_constant(index) || (index->traits & HAS_ELEMENT))) {
        int64_t at;
        TRY(path_known_integer(path, index, &at));
        if (at < -list.count || at >= list.count)
            return STATUS_INVALID;
        *result = list.items[at < 0 ? at + list.count : at];
        return STATUS_OK;
    }
    const SymRun *run = list_as_run(list);
    if (run) {
        index = path_wrap(path, index, run->length);
        TRY(path_require(path, term_within(terms, index, run->length)));
        *result = run_item(path, run, index);
        return STATUS_OK;
    }
    Series series;
    TRY(list_as_series(path, list, &series));
    if (!path->in_primitive || term_is_constant(index))
        index = path_wrap(path, index, series.length);
    if (!path->in_primitive)
        TRY(path_require(path, term_within(terms, index, series.length)));
    *result = sym_number(term_at(terms, series.item, index));
    return STATUS_OK;
}

// Leaves `position` alone if the bound was left out.
static Status slice_bound(Path *path, Sym bound, const Term *length, bool backwards,
                          const Term **position) {
    Terms *terms = path->terms;
    if (bound.kind == SYM_ABSENT)
        return STATUS_OK;
    TRY(sym_as_integer(path, bound, position));
    *position = at_most(
        path, at_least(path, path_wrap(path, *position, length), term_integer(terms, -backwards)),
        term_offset(terms, length, -backwards));
    return STATUS_OK;
}

Status list_slice(Path *path, Sym list, const Sym bounds[3], Sym *result) {
    Terms *terms = path->terms;
    int64_t step = 1;
    const Term *given;
    if (!sym_is_list(list) && !list_as_run(list))
        return path_unsupported(path, "a slice of a value of this kind");
    if (bounds[2].kind != SYM_ABSENT) {
        TRY(sym_as_integer(path, bounds[2], &given));
        TRY(path_known_integer(path, given, &step));
    }
    if (step == 0)
        return STATUS_INVALID;
    step = min_i64(max_i64(step, -INT32_MAX), INT32_MAX);
    const Term *length = list_length(path, list);
    const Term *start = step < 0 ? term_offset(terms, length, -1) : term_integer(terms, 0);
    const Term *stop = step < 0 ? term_integer(terms, -1) : length;
    TRY(slice_bound(path, bounds[0], length, step < 0, &start));
    TRY(slice_bound(path, bounds[1], length, step < 0, &stop));
    if (list.kind == SYM_RUNS)
        return step == 1 ? run_between(path, list_as_run(list), start, stop, result)
                         : path_unsupported(path, "a slice of a value of this kind");
    const Term *count = step_count(path, start, stop, step);
    if (list.kind == SYM_LIST && term_is_constant(start) && term_is_constant(count)) {
        Sym *items;
        TRY(new_list(path, count->value, &items, result));
        for (int i = 0; i < result->count; i++)
            items[i] = list.items[start->value + i * step];
        return STATUS_OK;
    }
    if ((start->traits | count->traits) & HAS_ELEMENT) {
        path->wants_contents = true;
        return path_unsupported(path, "a slice at the values of a tensor");
    }
    Series whole;
    TRY(list_as_series(path, list, &whole));
    const Term *item = term_at(terms, whole.item, stepped(terms, start, step));
    bool is_head = list.kind == SYM_SERIES && step == 1 && term_is_whole(start, 0);
    *result = sym_series(path, (Series){.length = count,
                                        .item = axes_function(terms, item),
                                        .head_of = is_head ? list.series : NULL});
    return STATUS_OK;
}
