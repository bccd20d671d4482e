// The views that move elements axis by axis, each as a map from the result's index to its
// operand's.
#include "prove/any_rank/any_rank.h"

// The entry of a list, which counts axes from the first, for axes_axis, which counts from the last.
static const Term *entry_for_axis(Terms *terms, const Term *function, const Term *rank) {
    return term_at(terms, function, axes_mirror(terms, rank, axes_axis(terms)));
}

SymTensor *any_rank_transposed(Path *path, const SymTensor *x, const Series *permutation) {
    Terms *terms = path->terms;
    const Term *rank = x->rank;
    const Term *source = axes_mirror(terms, rank, entry_for_axis(terms, permutation->item, rank));
    const Term *target =
        axes_mirror(terms, rank, entry_for_axis(terms, permutation->position, rank));
    const Term *extent =
        axes_function(terms, term_where(terms, term_less(terms, axes_axis(terms), rank),
                                        term_at(terms, x->extent, source), term_integer(terms, 1)));
    return any_rank_like(path, x, rank, extent,
                         any_rank_element_at(path, x, axes_index(terms, target)));
}

static Status transpose(Path *path, const SymTensor *x, Sym *perm, SymTensor **result) {
    Terms *terms = path->terms;
    Series permutation;
    if (perm->kind == SYM_ABSENT)
        TRY(list_range(path, term_offset(terms, x->rank, -1), term_integer(terms, -1), -1, perm));
    TRY(list_as_series(path, *perm, &permutation));
    TRY(path_require(path, term_same(terms, permutation.length, x->rank)));
    TRY(any_rank_axes(path, perm, x->rank, &permutation));
    // As many distinct axes as there are, are all of them.
    const Term *place = axes_each(terms, permutation.position);
    path_assume(path, series_all(path, permutation.length,
                                 term_and(terms, term_within(terms, place, x->rank),
                                          term_same(terms, term_at(terms, permutation.item, place),
                                                    axes_axis(terms)))));
    *result = any_rank_transposed(path, x, &permutation);
    // This follows too, and leads from what is known of the result's axes to the operand's.
    const Term *target =
        axes_mirror(terms, x->rank, entry_for_axis(terms, permutation.position, x->rank));
    path_assume(path, series_all(path, x->rank,
                                 term_same(terms, axes_each(terms, x->extent),
                                           term_at(terms, (*result)->extent, target))));
    return STATUS_OK;
}

SymTensor *any_rank_reversed(Path *path, const SymTensor *x, const Series *axes) {
    Terms *terms = path->terms;
    const Term *own = axes_index(terms, axes_axis(terms));
    const Term *coordinate = term_where(terms, any_rank_is_listed(path, axes),
                                        axes_mirror(terms, axes_each(terms, x->extent), own), own);
    return any_rank_like(path, x, x->rank, x->extent, any_rank_element_at(path, x, coordinate));
}

// Unlike other ops, it takes no axis that counts from the last.
static Status reverse(Path *path, const SymTensor *x, Sym *listed, SymTensor **result) {
    Series axes;
    TRY(list_as_series(path, *listed, &axes));
    const Term *from_first =
        term_at_most(path->terms, term_integer(path->terms, 0), series_each(path, &axes));
    TRY(path_require(path, series_all(path, axes.length, from_first)));
    TRY(any_rank_axes(path, listed, x->rank, &axes));
    *result = any_rank_reversed(path, x, &axes);
    return STATUS_OK;
}

static Status expand(Path *path, const SymTensor *x, Sym listed, SymTensor **result) {
    Terms *terms = path->terms;
    Series shape;
    const Term *extent;
    TRY(list_as_series(path, listed, &shape));
    if (!shape.extent)
        TRY(path_require(path, series_all(path, shape.length,
                                          term_at_most(terms, term_integer(terms, 0),
                                                       series_each(path, &shape)))));
    TRY(extent_broadcast(path, x->extent, series_extent(path, &shape), &extent));
    *result = any_rank_like(path, x, term_binary(terms, OP_MAX, x->rank, shape.length), extent,
                            x->elements[0]);
    return STATUS_OK;
}

Status any_rank_filled(Path *path, const Sym *params, SymTensor **result) {
    Terms *terms = path->terms;
    if (params[CONSTANT_OF_SHAPE_VALUE].kind != SYM_TENSOR)
        return path_unsupported(path, "a ConstantOfShape without a value");
    const SymTensor *value = params[CONSTANT_OF_SHAPE_VALUE].tensor;
    const Term *single = axes_function(terms, term_integer(terms, 1));
    TRY(path_require(path, axes_agree(terms, value->extent, single)));
    return expand(path,
                  any_rank_like(path, value, term_integer(terms, 0), single, value->elements[0]),
                  params[CONSTANT_OF_SHAPE_SHAPE], result);
}

// ---- Slice

static const Term *clamped(Terms *terms, const Term *position, const Term *size, const Term *low,
                           const Term *high) {
    position = term_where(terms, term_less(terms, position, term_integer(terms, 0)),
                          term_add(terms, position, size), position);
    return term_binary(terms, OP_MIN, term_binary(terms, OP_MAX, position, low), high);
}

static Status slice_lists(Path *path, const SymTensor *x, Sym *params, Series *lists) {
    Terms *terms = path->terms;
    const Term *length = list_length(path, params[SLICE_STARTS]);
    Sym one = sym_integer(path, 1);
    if (params[SLICE_STEPS].kind == SYM_ABSENT)
        TRY(list_repeat(path, sym_list(1, &one), length, &params[SLICE_STEPS]));
    if (params[SLICE_AXES].kind == SYM_ABSENT)
        TRY(list_range(path, term_integer(terms, 0), length, 1, &params[SLICE_AXES]));
    for (int i = SLICE_STARTS; i <= SLICE_STEPS; i++) {
        TRY(list_as_series(path, params[i], &lists[i]));
        TRY(path_require(path, term_same(terms, lists[i].length, length)));
    }
    const Term *moves = term_cast(terms, series_each(path, &lists[SLICE_STEPS]), SORT_BOOL, false);
    TRY(path_require(path, series_all(path, length, moves)));
    return any_rank_axes(path, &params[SLICE_AXES], x->rank, &lists[SLICE_AXES]);
}

static Status slice(Path *path, const SymTensor *x, Sym *params, SymTensor **result) {
    Terms *terms = path->terms;
    Series lists[SLICE_STEPS + 1];
    TRY(slice_lists(path, x, params, lists));
    const Term *entry = entry_for_axis(terms, lists[SLICE_AXES].position, x->rank);
    const Term *listed = any_rank_is_listed(path, &lists[SLICE_AXES]);
    const Term *size = axes_each(terms, x->extent), *zero = term_integer(terms, 0);
    const Term *step = term_at(terms, lists[SLICE_STEPS].item, entry);
    const Term *forwards = term_less(terms, zero, step);
    const Term *high = term_where(terms, forwards, size, term_offset(terms, size, -1));
    const Term *first =
        clamped(terms, term_at(terms, lists[SLICE_STARTS].item, entry), size, zero, high);
    const Term *end = clamped(terms, term_at(terms, lists[SLICE_ENDS].item, entry), size,
                              term_where(terms, forwards, zero, term_integer(terms, -1)), high);
    const Term *span = term_where(terms, forwards, term_subtract(terms, end, first),
                                  term_subtract(terms, first, end));
    // Signed, as the magnitude of the least step is beyond 64 bits.
    const Term *reach =
        term_add(terms, term_subtract(terms, end, first),
                 term_where(terms, forwards, term_integer(terms, -1), term_integer(terms, 1)));
    const Term *later = term_binary(terms, TERM_FLOOR_DIVIDE, reach, step);
    const Term *length =
        term_where(terms, term_less(terms, zero, span), term_offset(terms, later, 1), zero);
    const Term *source =
        term_add(terms, first, term_multiply(terms, step, any_rank_own_coordinate(path, length)));
    *result = any_rank_like(
        path, x, x->rank, axes_function(terms, term_where(terms, listed, length, size)),
        any_rank_element_at(
            path, x, term_where(terms, listed, source, axes_index(terms, axes_axis(terms)))));
    return STATUS_OK;
}

// ---- Pad

// What a mode other than "constant" repeats is only known to depend on the sizes and the place.
static Status repeated_coordinate(Path *path, Sym mode, const Term *const sizes[4],
                                  const Term **source) {
    Terms *terms = path->terms;
    const Term *size = sizes[0], *before = sizes[1], *after = sizes[2], *padded = sizes[3];
    const Term *zero = term_integer(terms, 0);
    const Term *kept = term_add(terms, size,
                                term_add(terms, term_binary(terms, OP_MIN, before, zero),
                                         term_binary(terms, OP_MIN, after, zero)));
    TRY(path_require(path, axes_for_all(terms, term_implies(terms, term_less(terms, zero, padded),
                                                            term_less(terms, zero, kept)))));
    const Term *border = term_apply(terms, SYMBOL_OPAQUE, OPAQUE_BORDER, SORT_INTEGER, 5,
                                    (const Term *[]){mode.term, size, before, after, *source});
    *source = term_where(terms, term_within(terms, *source, size), *source, border);
    return STATUS_OK;
}

static Status pad(Path *path, const SymTensor *x, const Sym *params, SymTensor **result) {
    Terms *terms = path->terms;
    Series pads;
    if (params[PAD_AXES].kind != SYM_ABSENT)
        return path_unsupported(path, "a Pad with axes");
    TRY(list_as_series(path, params[PAD_PADS], &pads));
    TRY(path_require(path, term_same(terms, pads.length, term_add(terms, x->rank, x->rank))));
    const Term *exists = term_less(terms, axes_axis(terms), x->rank),
               *zero = term_integer(terms, 0);
    const Term *size = axes_each(terms, x->extent);
    const Term *before = term_where(terms, exists, entry_for_axis(terms, pads.item, x->rank), zero);
    const Term *after = term_where(
        terms, exists, entry_for_axis(terms, pads.item, term_add(terms, x->rank, x->rank)), zero);
    const Term *padded = term_add(terms, size, term_add(terms, before, after));
    TRY(path_require(path, axes_for_all(terms, term_at_most(terms, zero, padded))));
    const Term *source = term_subtract(terms, any_rank_own_coordinate(path, padded), before);
    bool fills = string_equal(params[PAD_MODE].string, "constant");
    if (!fills)
        TRY(repeated_coordinate(path, params[PAD_MODE],
                                (const Term *[]){size, before, after, padded}, &source));
    Element element = any_rank_element_at(path, x, source), fill;
    TRY(sym_as_element(path, params[PAD_CONSTANT_VALUE], x->dtype, &fill));
    if (fills)
        element = element_where(
            path->arithmetic, axes_for_all(terms, term_within(terms, source, size)), element, fill);
    *result = any_rank_like(path, x, x->rank, axes_function(terms, padded), element);
    (*result)->held_in = x->dtype;
    return STATUS_OK;
}

// ---- Concat

static Status concat(Path *path, TensorList operands, Sym *axis, SymTensor **result) {
    Terms *terms = path->terms;
    const SymTensor *first = operands.items[0];
    TRY(any_rank_axis(path, axis, first->rank));
    const Term *along = axes_mirror(terms, first->rank, axis->term),
               *total = term_integer(terms, 0);
    const Term *is_along = term_same(terms, axes_axis(terms), along),
               *size = axes_each(terms, first->extent);
    for (int i = 0; i < operands.count; i++) {
        const SymTensor *x = operands.items[i];
        TRY(path_require(path, term_same(terms, x->rank, first->rank)));
        TRY(path_require(
            path,
            axes_for_all(terms, term_or(terms, is_along,
                                        term_same(terms, axes_each(terms, x->extent), size)))));
        total = term_add(terms, total, term_at(terms, x->extent, along));
    }
    const Term *place =
        term_replace(terms, any_rank_own_coordinate(path, total), axes_axis(terms), along);
    const Term *start = term_integer(terms, 0);
    Element element = {0};
    for (int i = 0; i < operands.count; i++) {
        const SymTensor *x = operands.items[i];
        Element own =
            any_rank_element_at(path, x,
                                term_where(terms, is_along, term_subtract(terms, place, start),
                                           axes_index(terms, axes_axis(terms))));
        element =
            i ? element_where(path->arithmetic, term_less(terms, place, start), element, own) : own;
        start = term_add(terms, start, term_at(terms, x->extent, along));
    }
    *result =
        any_rank_like(path, first, first->rank,
                      axes_function(terms, term_where(terms, is_along, total, size)), element);
    (*result)->held_in = first->dtype;
    return STATUS_OK;
}

Status any_rank_view(Path *path, Application *application, SymTensor **result) {
    const SymTensor *x = application->operands.items[0];
    Sym *params = application->params;
    switch (application->op->id) {
    case OP_TRANSPOSE:
        return transpose(path, x, &params[TRANSPOSE_PERM], result);
    case OP_REVERSE:
        return reverse(path, x, &params[REVERSE_DIMENSIONS], result);
    case OP_EXPAND:
        return expand(path, x, params[EXPAND_SHAPE], result);
    case OP_SLICE:
        return slice(path, x, params, result);
    case OP_PAD:
        return pad(path, x, params, result);
    default:
        return concat(path, application->operands, &params[CONCAT_AXIS], result);
    }
}
