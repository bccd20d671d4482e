// The views that move elements axis by axis. What they compute is read from their definitions. This
// file does what their `normalize` hooks do, for lists of any length.
#include "prove/any_rank/any_rank.h"

static Status normalize_permutation(Path *path, const SymTensor *x, Sym *perm,
                                    Series *permutation) {
    Terms *terms = path->terms;
    if (perm->kind == SYM_ABSENT)
        TRY(list_range(path, term_offset(terms, x->rank, -1), term_integer(terms, -1), -1, perm));
    TRY(path_require(path, term_same(terms, list_length(path, *perm), x->rank)));
    TRY(any_rank_axes(path, perm, x->rank, permutation));
    // n distinct axes below n form a permutation.
    const Term *place = axes_each(terms, permutation->position);
    path_assume(path, series_all(path, permutation->length,
                                 term_and(terms, term_within(terms, place, x->rank),
                                          term_same(terms, term_at(terms, permutation->item, place),
                                                    axes_axis(terms)))));
    if (term_is_constant(permutation->length))
        return STATUS_OK;
    // So does this, which leads from what is known of the result's axes to the operand's.
    const Term *axis = axes_mirror(terms, x->rank, axes_axis(terms));
    const Term *again =
        term_at(terms, permutation->item, term_at(terms, permutation->position, axis));
    path_assume(
        path, series_all(path, x->rank,
                         term_same(terms, axes_each(terms, x->extent),
                                   term_at(terms, x->extent, axes_mirror(terms, x->rank, again)))));
    return STATUS_OK;
}

// Unlike other ops, Reverse takes no axis that counts from the last.
static Status normalize_dimensions(Path *path, const SymTensor *x, Sym *listed, Series *axes) {
    TRY(list_as_series(path, *listed, axes));
    const Term *from_first =
        term_at_most(path->terms, term_integer(path->terms, 0), series_each(path, axes));
    TRY(path_require(path, series_all(path, axes->length, from_first)));
    return any_rank_axes(path, listed, x->rank, axes);
}

static Status normalize_slice(Path *path, const SymTensor *x, Sym *params, Series *axes) {
    const Term *length = list_length(path, params[SLICE_STARTS]);
    Sym one = sym_integer(path, 1);
    if (params[SLICE_STEPS].kind == SYM_ABSENT)
        TRY(list_repeat(path, sym_list(1, &one), length, &params[SLICE_STEPS]));
    if (params[SLICE_AXES].kind == SYM_ABSENT)
        TRY(list_range(path, term_integer(path->terms, 0), length, 1, &params[SLICE_AXES]));
    return any_rank_axes(path, &params[SLICE_AXES], x->rank, axes);
}

// A replacement mostly expands to the very shape that it names, which is then the plainer spelling.
// Otherwise the result is left alone.
static Status expand_exactly(Path *path, const SymTensor *x, Sym shape, SymTensor **result) {
    Terms *terms = path->terms;
    Series sizes;
    TRY(list_as_series(path, shape, &sizes));
    const Term *extent = series_extent(path, &sizes), *own = axes_each(terms, x->extent);
    const Term *size = axes_each(terms, extent);
    const Term *fits =
        term_and(terms, term_at_most(terms, term_integer(terms, 0), size),
                 term_or(terms, term_same_as(terms, own, 1), term_same(terms, own, size)));
    fits = term_and(terms, term_at_most(terms, x->rank, sizes.length),
                    axes_for_both(terms, x->extent, extent, fits));
    if (!path->is_scouting && !(fits->traits & HAS_ELEMENT) &&
        decide_indices(path->decider, path->assumed, fits))
        *result = any_rank_like(path, x, sizes.length, extent, x->elements[0]);
    return STATUS_OK;
}

Status any_rank_view(Path *path, Application *application, SymTensor **result) {
    const SymTensor *x = application->operands.items[0];
    OpCode code = (OpCode)application->op->id;
    Sym *params = application->params;
    Series axes;
    if (code == OP_TRANSPOSE)
        TRY(normalize_permutation(path, x, &params[TRANSPOSE_PERM], &axes));
    else if (code == OP_REVERSE)
        TRY(normalize_dimensions(path, x, &params[REVERSE_DIMENSIONS], &axes));
    else if (code == OP_SLICE)
        TRY(normalize_slice(path, x, params, &axes));
    else if (code == OP_CONCAT)
        TRY(any_rank_axis(path, &params[CONCAT_AXIS], x->rank));
    else if (code == OP_PAD && params[PAD_AXES].kind != SYM_ABSENT)
        return path_unsupported(path, "a Pad with axes");
    TensorList operands = application->operands;
    if (code == OP_CONCAT)
        TRY(any_rank_join_runs(path, &operands, params[CONCAT_AXIS].term));
    if (code == OP_CONCAT && operands.count == 1) {
        x = operands.items[0];
        *result = any_rank_like(path, x, x->rank, x->extent, x->elements[0]);
    }
    if (code == OP_EXPAND && path->proving)
        TRY(expand_exactly(path, x, params[EXPAND_SHAPE], result));
    if (*result)
        return STATUS_OK;
    if (code == OP_TRANSPOSE && term_is_constant(axes.length)) { // The rank is then a number too.
        SymTensor *ranked = any_rank_like(path, x, axes.length, x->extent, x->elements[0]);
        return any_rank_defined(path, code, (TensorList){&ranked, 1}, params, result);
    }
    return any_rank_defined(path, code, operands, params, result);
}

Status any_rank_filled(Path *path, const Sym *params, SymTensor **result) {
    Terms *terms = path->terms;
    if (params[CONSTANT_OF_SHAPE_VALUE].kind != SYM_TENSOR)
        return path_unsupported(path, "a ConstantOfShape without a value");
    SymTensor *value = params[CONSTANT_OF_SHAPE_VALUE].tensor;
    const Term *single = axes_function(terms, term_integer(terms, 1));
    TRY(path_require(path, axes_agree(terms, value->extent, single)));
    value = any_rank_like(path, value, term_integer(terms, 0), single, value->elements[0]);
    return any_rank_defined(path, OP_EXPAND, (TensorList){&value, 1},
                            &params[CONSTANT_OF_SHAPE_SHAPE], result);
}

Status any_rank_tiled(Path *path, const SymTensor *x, Sym repeats, SymTensor **result) {
    Terms *terms = path->terms;
    Series times;
    TRY(list_as_series(path, repeats, &times));
    const Term *k = axes_axis(terms), *size = axes_each(terms, x->extent);
    const Term *factor = axes_each(terms, series_extent(path, &times)), *at = axes_index(terms, k);
    TRY(path_require(
        path, term_and(terms, term_same(terms, times.length, x->rank),
                       axes_for_all(terms, term_at_most(terms, term_integer(terms, 0), factor)))));
    const Term *before =
        term_multiply(terms, size, term_binary(terms, TERM_FLOOR_DIVIDE, at, size));
    *result =
        any_rank_like(path, x, x->rank, axes_function(terms, term_multiply(terms, size, factor)),
                      any_rank_element_at(path, x, term_subtract(terms, at, before)));
    return STATUS_OK;
}
