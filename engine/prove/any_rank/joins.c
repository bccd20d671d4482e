// Concat and Split with any number of parts (see symbolic/runs.c).
//
// The operands of a valid Concat are consecutive parts of its result. So a run of them in a pattern
// is made from one unknown tensor and a list of unknown sizes, and joining it gives that tensor
// back. Any other run is joined by finding the item that owns each position, from the sums of the
// sizes.
#include "prove/any_rank/any_rank.h"

static const Term *size_along(Terms *terms, const SymTensor *x, const Term *axis) {
    return term_at(terms, x->extent, axes_mirror(terms, x->rank, axis));
}

// That there is at least one size, and that they make up the axis.
static const Term *are_parts(Path *path, const SymTensor *x, const Term *axis,
                             const Series *sizes) {
    Terms *terms = path->terms;
    const Term *zero = term_integer(terms, 0);
    const Term *facts[] = {
        term_less(terms, zero, sizes->length),
        series_all(path, sizes->length, term_at_most(terms, zero, series_each(path, sizes))),
        term_same(terms, series_prefix(path, sizes, sizes->length), size_along(terms, x, axis))};
    return term_all_of(terms, COUNT_OF(facts), facts);
}

SymRun any_rank_joined_run(Path *path, SymTensor *whole) {
    Terms *terms = path->terms;
    const Term *axis = path_variable(path, SORT_INTEGER, false);
    Series sizes = {.length = path_variable(path, SORT_INTEGER, false),
                    .item = path_function(path, SORT_INTEGER, false)};
    path_assume(path, term_within(terms, axis, whole->rank));
    path_assume(path, are_parts(path, whole, axis, &sizes));
    SymRun run = run_of_parts(path, whole, axis, &sizes);
    run.is_axis_open = true;
    return run;
}

Status any_rank_split(Path *path, Application *application) {
    Terms *terms = path->terms;
    SymTensor *x = application->operands.items[0];
    Sym *params = application->params, listed = params[SPLIT_SPLIT], parts;
    if (listed.kind == SYM_ABSENT || params[SPLIT_NUM_OUTPUTS].kind != SYM_ABSENT)
        return path_unsupported(path, "a Split into equal parts");
    TRY(any_rank_axis(path, &params[SPLIT_AXIS], x->rank));
    const Term *axis = params[SPLIT_AXIS].term, *start = term_integer(terms, 0);
    if (listed.kind == SYM_SERIES) {
        TRY(path_require(path, are_parts(path, x, axis, listed.series)));
        parts = sym_run(path, run_of_parts(path, x, axis, listed.series));
        return sym_as_tensors(path, parts, &application->results);
    }
    application->results =
        (TensorList){NEW_ARRAY(path_arena(path), SymTensor *, listed.count), listed.count};
    for (int i = 0; i < listed.count; i++) {
        const Term *size;
        TRY(sym_as_integer(path, listed.items[i], &size));
        TRY(path_require(path, term_at_most(terms, term_integer(terms, 0), size)));
        application->results.items[i] = tensor_part(path, x, axis, start, size);
        start = term_add(terms, start, size);
    }
    return listed.count == 0
               ? STATUS_INVALID
               : path_require(path, term_same(terms, start, size_along(terms, x, axis)));
}

// Requires the items to differ only along the axis, and gives their sizes there.
static Status joined_sizes(Path *path, const SymTensor *first, const Term *axis, Series *sizes) {
    Terms *terms = path->terms;
    const Term *at = term_placeholder(terms, 2), *along = axes_mirror(terms, first->rank, axis);
    const SymTensor *each = run_item(path, first->run, at).tensor;
    const Term *agrees =
        term_or(terms, term_same(terms, axes_axis(terms), along),
                term_same(terms, axes_each(terms, each->extent), axes_each(terms, first->extent)));
    const Term *fits =
        term_and(terms, term_same(terms, each->rank, first->rank), axes_for_all(terms, agrees));
    *sizes = (Series){.length = first->run->length,
                      .item = term_function(terms, at, term_at(terms, each->extent, along))};
    return path_require(
        path,
        term_for_all(terms, at, term_implies(terms, term_less(terms, at, sizes->length), fits)));
}

static Status join_items(Path *path, const SymTensor *first, const Term *axis, SymTensor **result) {
    Terms *terms = path->terms;
    const SymRun *run = first->run;
    Series sizes;
    TRY(joined_sizes(path, first, axis, &sizes));
    const Term *k = axes_axis(terms), *along = axes_mirror(terms, first->rank, axis);
    const Term *total = series_prefix(path, &sizes, sizes.length);
    const Term *start = series_prefix(path, &sizes, run->at);
    const Term *size = term_at(terms, sizes.item, run->at);

    // Every position of the axis lies within exactly one item.
    const Term *args[] = {term_function(terms, run->at, start), sizes.length, k};
    const Term *owner = term_apply(terms, SYMBOL_OPAQUE, OPAQUE_OWNER, SORT_INTEGER, 3, args);
    const Term *owns = term_and(terms, term_within(terms, run->at, sizes.length),
                                term_within(terms, term_subtract(terms, k, start), size));
    path_assume(path, series_all(path, total, term_replace(terms, owns, run->at, owner)));

    const Term *here = term_where(terms, term_same_as(terms, total, 1), term_integer(terms, 0),
                                  axes_index(terms, along));
    const Term *is_along = term_same(terms, k, along);
    Element element = any_rank_element_at(
        path, run->item.tensor,
        term_where(terms, is_along, term_subtract(terms, here, start), axes_index(terms, k)));
    owner = term_replace(terms, owner, k, here);
    element = (Element){term_replace(terms, element.value, run->at, owner),
                        term_replace(terms, element.defined, run->at, owner)};
    const Term *extent =
        axes_function(terms, term_where(terms, is_along, total, axes_each(terms, first->extent)));
    *result = any_rank_like(path, first, first->rank, extent, element);
    return STATUS_OK;
}

Status any_rank_join_runs(Path *path, TensorList *operands, const Term *axis) {
    operands->items = COPY_ARRAY(path_arena(path), SymTensor *, operands->items, operands->count);
    for (SymTensor **operand = operands->items; operand < operands->items + operands->count;
         operand++) {
        SymRun *run = (*operand)->run;
        const Term *same = run && run->whole ? term_same(path->terms, run->axis, axis) : NULL;
        if (same && run->is_axis_open && !path->proving && !path->in_guard)
            path_assume(path, same);
        if (run)
            run->is_axis_open = false;
        if (same && decide_indices(path->decider, path->assumed, same))
            *operand = run->whole;
        else if (run)
            TRY(join_items(path, *operand, axis, operand));
    }
    return STATUS_OK;
}
