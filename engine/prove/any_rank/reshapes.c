// The ops that keep their elements in order. A Reshape finds an element by its row-major position,
// so all that has to be known of the two shapes is that they have as many elements. Squeeze and
// Unsqueeze only renumber the axes, which is cheaper unless they meet a Reshape.
#include "prove/any_rank/any_rank.h"

static const Term *same_count(Terms *terms, const Term *a, const Term *b) {
    return term_same(terms, axes_product(terms, a), axes_product(terms, b));
}

// With 1 for the last size.
static const Term *rows_of(Terms *terms, const Term *extent) {
    const Term *k = axes_axis(terms);
    const Term *size = term_where(terms, term_same_as(terms, k, 0), term_integer(terms, 1),
                                  axes_each(terms, extent));
    int64_t rank = axes_known_rank(extent);
    return rank == 2 ? axes_along(terms, term_integer(terms, 1),
                                  term_at(terms, extent, term_integer(terms, 1)))
                     : axes_function(terms, size);
}

// Where the last axis keeps its size, only the rows are renumbered.
SymTensor *any_rank_reshaped(Path *path, const SymTensor *x, const Term *rank, const Term *extent) {
    Terms *terms = path->terms;
    const SymTensor *origin = tensor_origin(x);
    if (path_knows(path, axes_agree(terms, origin->extent, extent)))
        return any_rank_like(path, origin, rank, extent, origin->elements[0]);
    path_assume(path, same_count(terms, x->extent, extent));
    const Term *k = axes_axis(terms), *zero = term_integer(terms, 0);
    const Term *coordinate =
        axes_coordinate(terms, origin->extent, axes_own_position(terms, extent), k);
    if (path->keeps_rows && path_knows(path, term_same(terms, term_at(terms, origin->extent, zero),
                                                       term_at(terms, extent, zero)))) {
        const Term *rows[] = {rows_of(terms, origin->extent), rows_of(terms, extent)};
        path_assume(path, term_or(terms, term_same(terms, term_at(terms, extent, zero), zero),
                                  same_count(terms, rows[0], rows[1])));
        coordinate =
            term_where(terms, term_same(terms, k, zero), axes_index(terms, k),
                       axes_coordinate(terms, rows[0], axes_own_position(terms, rows[1]), k));
    }
    SymTensor *result =
        any_rank_like(path, x, rank, extent, any_rank_element_at(path, origin, coordinate));
    result->reshaped_from = origin;
    result->is_by_position = true;
    return result;
}

// The axes that two Squeezes or two Unsqueezes keep are ascending too, so they are the list that a
// replacement finds if it keeps the same set.
static void record_composition(Path *path, const Series *outer, const Series *inner) {
    Terms *terms = path->terms;
    const Term *place = axes_each(terms, outer->position);
    const Term *is_kept = term_and(terms, series_contains(path, outer, axes_axis(terms)),
                                   series_contains(path, inner, place));
    PUSH(path_arena(path), path->enumerations,
         (Series){.length = inner->length,
                  .item =
                      axes_function(terms, term_at(terms, outer->item, series_each(path, inner))),
                  .position = axes_function(terms, term_at(terms, inner->position, place)),
                  .member = axes_function(terms, is_kept)});
}

// x with unit axes added or removed. `kept` lists the axes of the wider of the two that the other
// has too.
static SymTensor *renumbered(Path *path, const SymTensor *x, const Term *rank, const Term *extent,
                             const Series *kept, bool widens) {
    Terms *terms = path->terms;
    if (x->reshaped_from && x->is_by_position)
        return any_rank_reshaped(path, x, rank, extent);
    const Term *k = axes_axis(terms), *wide_rank = widens ? rank : x->rank;
    const Term *place = axes_mirror(
        terms, wide_rank, term_at(terms, kept->item, axes_mirror(terms, kept->length, k)));
    const Term *source = axes_mirror(
        terms, kept->length, term_at(terms, kept->position, axes_mirror(terms, wide_rank, k)));
    path_assume(path, same_count(terms, x->extent, extent));
    path_assume(path, axes_squeezes(terms, widens ? extent : x->extent, widens ? x->extent : extent,
                                    axes_function(terms, place), axes_function(terms, source)));
    SymTensor *result =
        any_rank_like(path, x, rank, extent,
                      any_rank_element_at(path, x, axes_index(terms, widens ? place : source)));
    result->reshaped_from = tensor_origin(x);
    result->kept = COPY_ARRAY(path_arena(path), Series, kept, 1);
    result->has_widened = widens;
    if (x->kept && x->has_widened == widens && !path->proving && !path->first_local)
        record_composition(path, widens ? kept : x->kept, widens ? x->kept : kept);
    return result;
}

// `size` is of axes_axis, counted from the first.
static const Term *extent_of(Path *path, const Term *rank, const Term *size) {
    return series_extent(path, &(Series){.length = rank, .item = axes_function(path->terms, size)});
}

// The size of an axis that is counted from the first.
static const Term *size_at(Terms *terms, const SymTensor *x, const Term *axis) {
    return term_at(terms, x->extent, axes_mirror(terms, x->rank, axis));
}

static Status fill_wildcard(Path *path, const SymTensor *x, const Series *shape,
                            const Term **size) {
    Terms *terms = path->terms;
    const Term *each = series_each(path, shape), *zero = term_integer(terms, 0);
    const Term *earlier = term_placeholder(terms, 1);
    const Term *is_first = term_for_all(
        terms, earlier,
        term_implies(
            terms, term_less(terms, earlier, axes_axis(terms)),
            term_not(terms, term_same_as(terms, term_at(terms, shape->item, earlier), -1))));
    TRY(path_require(path,
                     series_all(path, shape->length,
                                term_implies(terms, term_same_as(terms, each, -1), is_first))));
    const Term *others =
        extent_of(path, shape->length,
                  term_where(terms, term_same_as(terms, each, -1), term_integer(terms, 1), *size));
    TRY(path_require(path, axes_for_all(terms, term_less(terms, zero, axes_each(terms, others)))));
    const Term *counts[] = {axes_product(terms, x->extent), axes_product(terms, others)};
    const Term *divides = term_apply(terms, SYMBOL_OPAQUE, OPAQUE_DIVIDES, SORT_BOOL, 2, counts);
    const Term *quotient =
        term_apply(terms, SYMBOL_OPAQUE, OPAQUE_QUOTIENT, SORT_INTEGER, 2, counts);
    path_assume(path, term_at_most(terms, zero, quotient));
    path_assume(path,
                term_implies(terms, term_same_as(terms, counts[1], 1),
                             term_and(terms, divides, term_same(terms, quotient, counts[0]))));
    *size = term_where(terms, term_same_as(terms, each, -1), quotient, *size);
    return path_require(path, divides);
}

static Status reshape(Path *path, const SymTensor *x, const Sym *params, SymTensor **result) {
    Terms *terms = path->terms;
    Series shape;
    TRY(list_as_series(path, params[RESHAPE_SHAPE], &shape));
    const Term *each = series_each(path, &shape), *size = each, *extent;
    bool copies = term_is_whole(params[RESHAPE_ALLOWZERO].term, 0), is_complete = true;
    copies = copies && !path_knows(path, series_all(path, shape.length,
                                                    term_not(terms, term_same_as(terms, each, 0))));
    if (!shape.extent) {
        TRY(path_require(path, series_all(path, shape.length,
                                          term_at_most(terms, term_integer(terms, -1), each))));
        TRY(path_branch(
            path, series_all(path, shape.length, term_not(terms, term_same_as(terms, each, -1))),
            &is_complete));
    }
    if (copies) {
        const Term *exists = term_less(terms, axes_axis(terms), x->rank);
        TRY(path_require(path,
                         series_all(path, shape.length,
                                    term_implies(terms, term_same_as(terms, each, 0), exists))));
        size = term_where(terms, term_same_as(terms, each, 0), size_at(terms, x, axes_axis(terms)),
                          each);
    }
    if (!is_complete)
        TRY(fill_wildcard(path, x, &shape, &size));
    extent = size == each ? series_extent(path, &shape) : extent_of(path, shape.length, size);
    if (is_complete && !(path->proving && path_knows(path, axes_agree(terms, x->extent, extent))))
        TRY(path_require(path, same_count(terms, x->extent, extent)));
    *result = any_rank_reshaped(path, x, shape.length, extent);
    return STATUS_OK;
}

// The axes that are not listed.
static Status other_axes(Path *path, const Series *axes, Series *others) {
    Terms *terms = path->terms;
    const Term *count = term_subtract(terms, axes->bound, axes->length);
    const Term *i = axes_axis(terms), *first = term_at(terms, axes->item, term_integer(terms, 0));
    const Term *in_block = term_within(terms, term_subtract(terms, i, first), axes->length);
    const Term *is_block =
        axes_for_all(terms, term_same(terms, series_contains(path, axes, i), in_block));
    const Term *before = term_less(terms, i, first);
    Series around = {
        .length = count,
        .item =
            axes_function(terms, term_where(terms, before, i, term_add(terms, i, axes->length))),
        .position = axes_function(
            terms, term_where(terms, before, i, term_subtract(terms, i, axes->length)))};
    *others = around;
    if (term_is_whole(axes->length, 1) || path_knows(path, is_block))
        return STATUS_OK;
    const Term *unlisted = term_not(terms, series_contains(path, axes, i));
    TRY(series_filter(path, axes->bound, axes_function(terms, unlisted), others));
    path_assume(path, term_same(terms, others->length, count));
    others->length = count;
    // A later condition may leave only one axis.
    const Term *kept = series_each(path, &around);
    const Term *agree = term_and(terms, term_same(terms, series_each(path, others), kept),
                                 term_same(terms, term_at(terms, others->position, kept), i));
    const Term *is_one = term_same_as(terms, axes->length, 1);
    path_assume(path, term_implies(terms, is_one, series_all(path, count, agree)));
    return STATUS_OK;
}

Status any_rank_squeezed(Path *path, const SymTensor *x, const Series *axes, SymTensor **result) {
    Series others;
    TRY(other_axes(path, axes, &others));
    const Term *size = size_at(path->terms, x, series_each(path, &others));
    *result =
        renumbered(path, x, others.length, extent_of(path, others.length, size), &others, false);
    return STATUS_OK;
}

static Status squeeze(Path *path, const SymTensor *x, Sym *listed, SymTensor **result) {
    Terms *terms = path->terms;
    bool takes_all = listed->kind == SYM_ABSENT;
    Series axes;
    if (!takes_all)
        TRY(path_branch(path, term_same_as(terms, list_length(path, *listed), 0), &takes_all));
    if (takes_all) {
        const Term *is_unit = term_same_as(terms, size_at(terms, x, axes_axis(terms)), 1);
        TRY(series_filter(path, x->rank, axes_function(terms, is_unit), &axes));
        *listed = sym_series(path, axes);
    }
    TRY(any_rank_axes(path, listed, x->rank, &axes));
    TRY(path_require(
        path, series_all(path, axes.length,
                         term_same_as(terms, size_at(terms, x, series_each(path, &axes)), 1))));
    return any_rank_squeezed(path, x, &axes, result);
}

static Status unsqueeze(Path *path, const SymTensor *x, Sym *listed, SymTensor **result) {
    Terms *terms = path->terms;
    const Term *rank = term_add(terms, x->rank, list_length(path, *listed));
    Series axes, others;
    TRY(any_rank_axes(path, listed, rank, &axes));
    TRY(other_axes(path, &axes, &others));
    const Term *size =
        term_where(terms, series_contains(path, &axes, axes_axis(terms)), term_integer(terms, 1),
                   size_at(terms, x, axes_each(terms, others.position)));
    *result = renumbered(path, x, rank, extent_of(path, rank, size), &others, true);
    return STATUS_OK;
}

static Status flatten(Path *path, const SymTensor *x, Sym *axis, SymTensor **result) {
    Terms *terms = path->terms;
    axis->term = path_wrap(path, axis->term, x->rank);
    TRY(path_require(path, term_within(terms, axis->term, term_offset(terms, x->rank, 1))));
    const Term *k = axes_axis(terms), *inner = term_subtract(terms, x->rank, axis->term);
    const Term *parts[] = {term_at(terms, x->extent, term_add(terms, k, inner)),
                           term_where(terms, term_less(terms, k, inner),
                                      axes_each(terms, x->extent), term_integer(terms, 1))};
    const Term *lengths[] = {axis->term, inner};
    for (int i = 0; i < 2; i++) {
        const Term *extent = axes_function(terms, parts[i]);
        parts[i] = axes_product(terms, extent);
        path_assume(path, term_implies(terms, term_same_as(terms, lengths[i], 1),
                                       term_same(terms, parts[i],
                                                 term_at(terms, extent, term_integer(terms, 0)))));
    }
    const Term *rank = term_integer(terms, 2);
    *result = any_rank_reshaped(
        path, x, rank,
        extent_of(path, rank, term_where(terms, term_same_as(terms, k, 0), parts[0], parts[1])));
    return STATUS_OK;
}

Status any_rank_reshape(Path *path, Application *application, SymTensor **result) {
    const SymTensor *x = application->operands.items[0];
    switch (application->op->id) {
    case OP_RESHAPE:
        return reshape(path, x, application->params, result);
    case OP_SQUEEZE:
        return squeeze(path, x, &application->params[SQUEEZE_AXES], result);
    case OP_UNSQUEEZE:
        return unsqueeze(path, x, &application->params[SQUEEZE_AXES], result);
    case OP_FLATTEN:
        return flatten(path, x, &application->params[FLATTEN_AXIS], result);
    default:
        return path_unsupported_op(path, application->op);
    }
}
