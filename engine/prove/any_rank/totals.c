// Reductions and MatMul over any number of elements. A total is an unknown function of its items,
// in order. solve/totals.c has the laws that it obeys.
#include "prove/any_rank/any_rank.h"

// The item is a term of `at`. `block` may be NULL.
static Element total_of(Terms *terms, OpCode code, const Term *count, const Term *at, Element item,
                        const Term *block) {
    const Term *args[] = {count, term_function(terms, at, item.value), block};
    const Term *defined =
        term_contains(terms, item.defined, at)
            ? term_for_all(terms, at,
                           term_implies(terms, term_less(terms, at, count), item.defined))
            : term_implies(terms, term_less(terms, term_integer(terms, 0), count), item.defined);
    return (Element){term_apply(terms, SYMBOL_REDUCE, code, item.value->sort, block ? 3 : 2, args),
                     defined};
}

// An axis, counted from the last, beside which the extent is known to have no long one; or NULL.
static const Term *only_long_axis(Path *path, const Term *extent) {
    Terms *terms = path->terms;
    const Term *k = axes_axis(terms), *size = axes_each(terms, extent);
    if (axes_known_rank(extent) == 1)
        return term_integer(terms, 0);
    const Term *test = size;
    while (test->kind == OP_WHERE && test->args[0]->kind == OP_LESS)
        test = test->args[term_is_whole(test->args[1], 1) ? 2 : 1];
    if (test->kind != OP_WHERE || test->args[0]->kind != TERM_SAME ||
        test->args[0]->args[0]->sort != SORT_INTEGER)
        return NULL;
    const Term *gap = term_subtract(terms, test->args[0]->args[0], test->args[0]->args[1]);
    const Term *axis = term_subtract(terms, k, gap);
    axis = term_contains(terms, axis, k) ? term_add(terms, k, gap) : axis;
    const Term *is_alone = axes_for_all(
        terms, term_or(terms, term_same(terms, k, axis), term_same_as(terms, size, 1)));
    return !term_contains(terms, axis, k) &&
                   path_knows(path, term_and(terms, is_alone,
                                             term_at_most(terms, term_integer(terms, 0), axis)))
               ? axis
               : NULL;
}

// A block along one axis needs no row-major positions.
Block any_rank_block(Path *path, const Term *extent) {
    Terms *terms = path->terms;
    const Term *k = axes_axis(terms), *zero = term_integer(terms, 0), *one = term_integer(terms, 1);
    Block block = {axes_function(terms, one), one, path_variable(path, SORT_INTEGER, false), zero,
                   axes_index(terms, k),      NULL};
    if (path_knows(path, axes_agree(terms, extent, block.extent)))
        return block;
    extent = block.extent = path_recall(path, extent);
    const Term *axis = only_long_axis(path, extent);
    block.count = axis ? term_at(terms, extent, axis) : axes_product(terms, block.extent);
    block.extent = axis ? axes_along(terms, axis, block.count) : extent;
    block.inside = axis ? term_where(terms, term_same(terms, k, axis), block.at, zero)
                        : axes_coordinate(terms, block.extent, block.at, k);
    block.coordinate =
        axis ? term_where(terms, term_same(terms, k, axis), block.at, block.coordinate)
             : term_where(terms, term_same(terms, axes_each(terms, block.extent), one),
                          block.coordinate, block.inside);
    return block;
}

Element any_rank_total(Path *path, OpCode code, Block block, Element item) {
    return term_is_whole(block.count, 1) && term_is_whole(block.inside, 0)
               ? item
               : total_of(path->terms, code, block.count, block.at, item, block.extent);
}

// The greatest or least of no reals is an infinity, which is a case of its own.
static Status allow_for_infinity(Path *path, SymTensor *result) {
    const Term *total = result->elements[0].value;
    if (total->sort != SORT_REAL || !term_applies(total, SYMBOL_REDUCE) ||
        (total->extra != OP_REDUCE_MAX && total->extra != OP_REDUCE_MIN))
        return STATUS_OK;
    bool has_items;
    TRY(path_branch(path, term_less(path->terms, term_integer(path->terms, 0), total->args[0]),
                    &has_items));
    if (!has_items)
        result->elements[0] =
            element_total(path->arithmetic, (OpCode)total->extra, result->dtype, 0, NULL);
    return STATUS_OK;
}

// Where a literal has broadcast a tensor, a sum takes each of its elements several times.
static Status sum_of_copies(Path *path, const SymTensor *x, const Series *axes, const Sym *params,
                            SymTensor **result) {
    Terms *terms = path->terms;
    SymTensor *small = any_rank_like(path, x, x->rank, x->support, x->elements[0]);
    TRY(any_rank_defined(path, OP_REDUCE_SUM, (TensorList){&small, 1}, params, result));
    const Term *is_listed = any_rank_is_listed(path, axes), *one = term_integer(terms, 1);
    const Term *size = axes_each(terms, x->extent), *own = axes_each(terms, x->support);
    const Term *sizes[] = {size, own, term_where(terms, term_same(terms, own, one), size, one)},
               *blocks[3];
    for (int i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] =
            path_recall(path, axes_function(terms, term_where(terms, is_listed, sizes[i], one)));
    const Term *copies = axes_product(terms, blocks[2]);
    term_map_put(&path->factored, blocks[0], 0,
                 term_multiply(terms, axes_product(terms, blocks[1]), copies));
    Element sum = (*result)->elements[0];
    sum.value = term_multiply(terms, term_cast(terms, copies, SORT_REAL, false), sum.value);
    sum.defined = term_or(terms, term_same_as(terms, copies, 0), sum.defined);
    *result = any_rank_like(path, *result, x->rank,
                            axes_function(terms, term_where(terms, is_listed, one, size)), sum);
    return STATUS_OK;
}

Status any_rank_reduce(Path *path, Application *application, SymTensor **result) {
    const SymTensor *x = application->operands.items[0];
    Sym *params = application->params;
    Series axes;
    TRY(any_rank_reduced_axes(path, &params[REDUCE_AXES], x->rank,
                              !term_is_whole(params[REDUCE_NOOP_WITH_EMPTY_AXES].term, 0), &axes));
    Sym keeping[] = {params[REDUCE_AXES], sym_integer(path, 1),
                     params[REDUCE_NOOP_WITH_EMPTY_AXES]};
    OpCode code = (OpCode)application->op->id;
    bool has_copies = code == OP_REDUCE_SUM && x->support &&
                      x->elements[0].value->sort == SORT_REAL &&
                      !(x->elements[0].value->traits & HAS_INFINITY) &&
                      !path_knows(path, axes_agree(path->terms, x->support, x->extent));
    TRY(has_copies ? sum_of_copies(path, x, &axes, keeping, result)
                   : any_rank_defined(path, code, application->operands, keeping, result));
    TRY(allow_for_infinity(path, *result));
    if (term_is_whole(params[REDUCE_KEEPDIMS].term, 0))
        return any_rank_squeezed(path, *result, &axes, result);
    return STATUS_OK;
}

// ---- MatMul
//
// Its definition joins and slices lists of any length, which costs the solver several times as much
// as the index maps below, and more than the budget of the rules about Gemm.

// Removes an axis of size 1, counted from the last, or with a `change` of 1 adds one.
static SymTensor *with_unit_axis(Path *path, const SymTensor *x, int64_t axis, int64_t change) {
    Terms *terms = path->terms;
    const Term *k = axes_axis(terms), *here = term_integer(terms, axis);
    const Term *stays = term_less(terms, k, here);
    const Term *size =
        term_at(terms, x->extent, term_where(terms, stays, k, term_offset(terms, k, -change)));
    if (change > 0)
        size = term_where(terms, term_same(terms, k, here), term_integer(terms, 1), size);
    const Term *coordinate =
        axes_index(terms, term_where(terms, stays, k, term_offset(terms, k, change)));
    return any_rank_like(path, x, term_offset(terms, x->rank, change), axes_function(terms, size),
                         any_rank_element_at(path, x, coordinate));
}

// A function of the axis, with one value replaced.
static const Term *except_at(Terms *terms, const Term *each, int64_t axis, const Term *value) {
    return term_where(terms, term_same(terms, axes_axis(terms), term_integer(terms, axis)), value,
                      each);
}

static Status multiply_matrices(Path *path, const SymTensor *a, const SymTensor *b,
                                SymTensor **result) {
    Terms *terms = path->terms;
    const Term *one = term_integer(terms, 1), *own = axes_index(terms, axes_axis(terms)), *extent;
    const Term *depth = term_at(terms, a->extent, term_integer(terms, 0));
    TRY(path_require(path, term_same(terms, depth, term_at(terms, b->extent, one))));
    TRY(extent_broadcast(
        path, axes_function(terms, except_at(terms, axes_each(terms, a->extent), 0, one)),
        axes_function(terms, except_at(terms, axes_each(terms, b->extent), 1, one)), &extent));
    // In exact arithmetic it rounds in a way of its own, and an `inplace` item may not read through
    // it.
    OpCode code = sort_is_float(a->elements[0].value->sort) || path->rule->kind == RULE_INPLACE
                      ? OP_MATMUL
                      : OP_REDUCE_SUM;
    const Term *at = term_placeholder(terms, 1);
    Element pair[] = {any_rank_element_at(path, a, except_at(terms, own, 0, at)),
                      any_rank_element_at(path, b, except_at(terms, own, 1, at))};
    Element product = sort_is_float(pair[0].value->sort)
                          ? element_of_kernel(path->arithmetic, OP_MATMUL, OP_MUL, 2, pair)
                          : element_binary(path->arithmetic, OP_MUL, pair[0], pair[1]);
    *result = any_rank_like(path, a, any_rank_greater(path, a->rank, b->rank), extent,
                            total_of(terms, code, depth, at, product, NULL));
    (*result)->held_in = a->dtype;
    return STATUS_OK;
}

Status any_rank_matmul(Path *path, const SymTensor *a, const SymTensor *b, SymTensor **result) {
    Terms *terms = path->terms;
    const Term *one = term_integer(terms, 1);
    bool has_rows, has_columns;
    TRY(path_require(path, term_and(terms, term_at_most(terms, one, a->rank),
                                    term_at_most(terms, one, b->rank))));
    TRY(path_branch(path, term_less(terms, one, a->rank), &has_rows));
    TRY(path_branch(path, term_less(terms, one, b->rank), &has_columns));
    TRY(multiply_matrices(path, has_rows ? a : with_unit_axis(path, a, 1, 1),
                          has_columns ? b : with_unit_axis(path, b, 0, 1), result));
    if (!has_rows)
        *result = with_unit_axis(path, *result, 1, -1);
    if (!has_columns)
        *result = with_unit_axis(path, *result, 0, -1);
    return STATUS_OK;
}

// ---- ArgMax and ArgMin

// The result depends only on which items of the line are less than which. So it is an unknown
// function of that table, which is spelt as a total of totals. No law of totals applies to it. The
// inner one can be thought of as giving each row its own even number, to which the flag is added.
Status any_rank_arg_extreme(Path *path, Application *application, SymTensor **result) {
    Terms *terms = path->terms;
    const SymTensor *x = application->operands.items[0];
    Sym *params = application->params;
    TRY(any_rank_axis(path, &params[ARG_AXIS], x->rank));
    const Term *along = axes_mirror(terms, x->rank, params[ARG_AXIS].term),
               *count = term_at(terms, x->extent, along);
    const Term *k = axes_axis(terms), *is_along = term_same(terms, k, along);
    const Term *extent = axes_function(
        terms, term_where(terms, is_along, term_integer(terms, 1), axes_each(terms, x->extent)));
    TRY(path_require(path, term_less(terms, term_integer(terms, 0), count)));
    const Term *at[] = {term_placeholder(terms, 1), term_placeholder(terms, 2)};
    Element items[2];
    for (int i = 0; i < 2; i++)
        items[i] =
            any_rank_element_at(path, x, term_where(terms, is_along, at[i], axes_index(terms, k)));
    if (items[0].value->traits & HAS_INFINITY || sort_is_float(items[0].value->sort))
        return path_unsupported(path, "the place of an extreme among infinities and NaNs");
    Element is_less = element_of(
        path->arithmetic,
        term_cast(terms, term_less(terms, items[0].value, items[1].value), DTYPE_INT64, false));
    OpCode code = (OpCode)application->op->id;
    Element row = total_of(terms, code, count, at[1], is_less, NULL);
    row.value = term_add(terms, row.value,
                         term_cast(terms, params[ARG_SELECT_LAST_INDEX].term, DTYPE_INT64, false));
    row.defined = items[0].defined;
    *result = any_rank_like(path, &(SymTensor){.dtype = DTYPE_INT64, .held_in = DTYPE_INT64},
                            x->rank, extent, total_of(terms, code, count, at[0], row, NULL));
    if (!term_is_whole(params[ARG_KEEPDIMS].term, 0))
        return STATUS_OK;
    Sym listed = sym_list(1, &params[ARG_AXIS]);
    Series axes;
    TRY(any_rank_axes(path, &listed, x->rank, &axes));
    return any_rank_squeezed(path, *result, &axes, result);
}
