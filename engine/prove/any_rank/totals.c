// Reductions and MatMul over any number of elements. A total is an unknown function of its items,
// in order; all that is known besides is that a real sum is linear.
#include "prove/any_rank/any_rank.h"

typedef struct Total {
    Terms *terms;
    OpCode code;
    const Term *count, *at; // The items are terms of `at`.
} Total;

static const Term *plain_total(const Total *total, const Term *item) {
    const Term *args[] = {total->count, term_function(total->terms, total->at, item)};
    return term_apply(total->terms, SYMBOL_REDUCE, total->code, item->sort, 2, args);
}

// Returns the factor that is the same for every item, and leaves the rest.
static const Term *common_factor(const Total *total, const Term **item) {
    Terms *terms = total->terms;
    const Term *whole = *item, *one = term_whole(terms, SORT_REAL, 1);
    if (!term_contains(terms, whole, total->at)) {
        *item = one;
        return whole;
    }
    if (whole->kind != OP_MUL && whole->kind != OP_DIV)
        return one;
    const Term *a = whole->args[0], *b = whole->args[1];
    const Term *first = common_factor(total, &a), *second = common_factor(total, &b);
    *item = term_binary(terms, whole->kind, a, b);
    return term_binary(terms, whole->kind, first, second);
}

static const Term *real_sum(const Total *total, const Term *item) {
    Terms *terms = total->terms;
    const Term *factor = common_factor(total, &item);
    if (item->kind != OP_ADD)
        return term_multiply(terms, factor, plain_total(total, item));
    const Term *first = real_sum(total, item->args[0]);
    return term_multiply(terms, factor, term_add(terms, first, real_sum(total, item->args[1])));
}

static Element total_of(const Total *total, Element item) {
    Terms *terms = total->terms;
    bool is_real = item.value->sort == SORT_REAL;
    const Term *defined =
        term_for_all(terms, total->at,
                     term_implies(terms, term_less(terms, total->at, total->count), item.defined));

    bool is_linear =
        is_real && total->code == OP_REDUCE_SUM && !(item.value->traits & HAS_INFINITY);
    return (Element){is_linear ? real_sum(total, item.value) : plain_total(total, item.value),
                     defined};
}

Block any_rank_block(Path *path, const Term *extent) {
    Terms *terms = path->terms;
    const Term *one = term_integer(terms, 1), *single = axes_function(terms, one);
    Block block = {path_knows(path, axes_agree(terms, extent, single)) ? single
                                                                       : path_recall(path, extent),
                   path_variable(path, SORT_INTEGER, false), NULL};
    block.coordinate = term_where(terms, term_same(terms, axes_each(terms, block.extent), one),
                                  axes_index(terms, axes_axis(terms)),
                                  axes_coordinate(terms, block.extent, block.at, axes_axis(terms)));
    return block;
}

Element any_rank_total(Path *path, OpCode code, Block block, Element item) {
    Terms *terms = path->terms;
    const Term *count = axes_product(terms, block.extent);
    return term_is_whole(count, 1) ? item : total_of(&(Total){terms, code, count, block.at}, item);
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

Status any_rank_reduce(Path *path, Application *application, SymTensor **result) {
    const SymTensor *x = application->operands.items[0];
    Sym *params = application->params;
    Series axes;
    TRY(any_rank_reduced_axes(path, &params[REDUCE_AXES], x->rank,
                              !term_is_whole(params[REDUCE_NOOP_WITH_EMPTY_AXES].term, 0), &axes));
    Sym keeping[] = {params[REDUCE_AXES], sym_integer(path, 1),
                     params[REDUCE_NOOP_WITH_EMPTY_AXES]};
    TRY(any_rank_defined(path, (OpCode)application->op->id, application->operands, keeping,
                         result));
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
    Total total = {terms, path->arithmetic.real ? OP_REDUCE_SUM : OP_MATMUL, depth,
                   term_placeholder(terms, 1)};
    Element pair[] = {any_rank_element_at(path, a, except_at(terms, own, 0, total.at)),
                      any_rank_element_at(path, b, except_at(terms, own, 1, total.at))};
    Element product = sort_is_float(pair[0].value->sort)
                          ? element_of_kernel(path->arithmetic, OP_MATMUL, OP_MUL, 2, pair)
                          : element_binary(path->arithmetic, OP_MUL, pair[0], pair[1]);
    *result = any_rank_like(path, a, term_binary(terms, OP_MAX, a->rank, b->rank), extent,
                            total_of(&total, product));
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
