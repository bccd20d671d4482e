// Reading a primitive's definition for tensors of any rank.
//
// The definition is run like any other, on lists of any length. Its index `i` is SYMBOL_INDEX as a
// list, and an element is a tensor of rank 0 whose value depends on that index. A read `x[j]` is
// x's element with j put in the place of SYMBOL_INDEX.
//
// No element may depend on its coordinate along an axis of size 1 (see terms/axes.h). So wherever a
// coordinate is used, it is replaced by the *own* coordinate, which is 0 on such an axis, unless
// that is known to make no difference.
#include "prove/any_rank/any_rank.h"

static SymTensor *lone_element(Path *path, const SymTensor *like, Element element) {
    Terms *terms = path->terms;
    return any_rank_like(path, like, term_integer(terms, 0),
                         axes_function(terms, term_integer(terms, 1)), element);
}

// Whether a truth of axes_axis is known to hold for each axis along which x's size is not 1.
static bool holds_where_long(Path *path, const SymTensor *x, const Term *truth) {
    const Term *is_unit = term_same_as(path->terms, axes_each(path->terms, x->extent), 1);
    truth = term_or(path->terms, is_unit, truth);
    return path_knows(path, term_is_constant(x->rank) ? series_all(path, x->rank, truth)
                                                      : axes_for_all(path->terms, truth));
}

// A coordinate, for axes_axis, at which x is read. It matters only where `given` holds.
static const Term *settle_coordinate(Path *path, const SymTensor *x, const Term *given,
                                     const Term *coordinate) {
    Terms *terms = path->terms;
    if (coordinate->kind == OP_WHERE && !(coordinate->args[0]->traits & HAS_INDEX)) {
        const Term *condition = coordinate->args[0];
        const Term *otherwise = settle_coordinate(
            path, x, term_and(terms, given, term_not(terms, condition)), coordinate->args[2]);
        if (condition == term_same_as(terms, axes_each(terms, x->extent), 1))
            return otherwise;
        given = term_and(terms, given, condition);
        return term_where(terms, condition, settle_coordinate(path, x, given, coordinate->args[1]),
                          otherwise);
    }
    if (term_applies(coordinate, SYMBOL_INDEX)) {
        const Term *size = term_at(terms, path->result_extent, coordinate->args[0]);
        if (holds_where_long(path, x,
                             term_not(terms, term_and(terms, given, term_same_as(terms, size, 1)))))
            return coordinate;
    }
    return axes_reindex(terms, coordinate, path->own_index);
}

// An element that is a coordinate counts from the end of its axis if it is negative.
static Status as_coordinate(Path *path, const SymTensor *x, const Term *axis, Sym *item) {
    Terms *terms = path->terms;
    const Term *index = any_rank_as_integer(path, item->tensor->elements[0].value, true);
    if (!index)
        return path_unsupported(path, "an index that is computed in this way");
    const Term *size = term_at(terms, x->extent, axes_mirror(terms, x->rank, axis));
    *item = sym_number(term_where(terms, term_less(terms, index, term_integer(terms, 0)),
                                  term_add(terms, index, size), index));
    return STATUS_OK;
}

static Status evaluate_index(Path *path, const Expr *expr, const SymTensor *x, Sym *index) {
    if (expr->kind != EXPR_LIST)
        return sym_evaluate(path, expr, index);
    *index = sym_list(0, NULL);
    for (int i = 0; i < expr->arg_count; i++) {
        Sym part;
        TRY(sym_evaluate_list(path, &expr->args[i], 1, &part));
        if (part.kind == SYM_LIST && part.count == 1 && part.items[0].kind == SYM_TENSOR) {
            Sym *item = COPY_ARRAY(path_arena(path), Sym, part.items, 1);
            TRY(as_coordinate(path, x, list_length(path, *index), item));
            part.items = item;
        }
        TRY(list_join(path, *index, part, index));
    }
    return STATUS_OK;
}

static Status read_element(Path *path, const Expr *expr, SymTensor **result) {
    Terms *terms = path->terms;
    Sym tensor, index;
    Series coordinates;
    TRY(sym_evaluate(path, &expr->args[0], &tensor));
    if (tensor.kind != SYM_TENSOR)
        return path_unsupported(path, "a read of this kind");
    TRY(evaluate_index(path, &expr->args[1], tensor.tensor, &index));
    TRY(list_as_series(path, index, &coordinates));
    if (coordinates.item->sort != SORT_INTEGER)
        return path_unsupported(path, "a read of this kind");
    const SymTensor *x = tensor.tensor;
    const Term *coordinate =
        term_at(terms, coordinates.item, axes_mirror(terms, x->rank, axes_axis(terms)));
    coordinate = settle_coordinate(path, x, terms->yes, coordinate);
    if (path->block && path->block->rank == x->rank &&
        holds_where_long(path, x, term_same(terms, coordinate, path->block->coordinate)))
        coordinate = path->block->coordinate;
    *result = lone_element(path, x, any_rank_element_at(path, x, coordinate));
    return STATUS_OK;
}

// A primitive's `next` always finds an item, so the last needs no test.
static Status next_element(Path *path, const Expr *each, SymTensor **result) {
    Sym source, first = {0};
    TRY(sym_evaluate(path, &each->args[0], &source));
    if (source.kind != SYM_LIST || source.count == 0 || each->arg_count < 3)
        return path_unsupported(path, "next() of a list of this kind");
    for (int i = source.count - 1; i >= 0; i--) {
        Sym item, filter;
        const Term *passes;
        path->slots[each->slot] = source.items[i];
        TRY(sym_evaluate(path, &each->args[2], &filter));
        TRY(sym_as_truth(path, filter, &passes));
        TRY(sym_evaluate(path, &each->args[1], &item));
        TRY(sym_select(path, first.kind ? passes : path->terms->yes, item, first, &first));
    }
    *result = first.tensor;
    return STATUS_OK;
}

// Runs the item of an EXPR_NDINDEX at the index that has `coordinate` for axes_axis. It needs
// nothing of its own: that its reads are in range is tested, as the rest of the definition is.
static Status item_at(Path *path, const Expr *each, const Term *rank, const Term *coordinate,
                      SymTensor **item, const Term **passes) {
    Terms *terms = path->terms;
    Series index = {.length = rank,
                    .item =
                        axes_function(terms, term_at(terms, axes_function(terms, coordinate),
                                                     axes_mirror(terms, rank, axes_axis(terms))))};
    Sym element, filter = sym_number(terms->yes);
    path->slots[each->slot] = sym_series(path, index);
    Scope scope = path_enter(path, terms->yes);
    Status status = sym_evaluate(path, &each->args[1], &element);
    if (status == STATUS_OK && each->arg_count > 2)
        status = sym_evaluate(path, &each->args[2], &filter);
    path_leave(path, scope, status);
    if (status == STATUS_UNSUPPORTED)
        return status;
    if (status != STATUS_OK || element.kind != SYM_TENSOR)
        return path_unsupported(path, "an element of this kind");
    *item = element.tensor;
    return sym_as_truth(path, filter, passes);
}

static Status whole_tensor(Path *path, const Expr *each, const Series *shape, SymTensor **result) {
    Terms *terms = path->terms;
    const Term *extent = path->result_extent = series_extent(path, shape);
    const Term *index = axes_index(terms, axes_axis(terms));
    path->own_index =
        axes_function(terms, term_where(terms, term_same_as(terms, axes_each(terms, extent), 1),
                                        term_integer(terms, 0), index));
    Status status = item_at(path, each, shape->length, index, result, &(const Term *){NULL});
    path->own_index = path->result_extent = NULL;
    TRY(status);
    *result = any_rank_like(path, *result, shape->length, extent, (*result)->elements[0]);
    return STATUS_OK;
}

// The items are numbered in row-major order, and a total of one item is that item. An item that
// the filter drops counts as the total of no items, which changes nothing unless floats round.
static Status total(Path *path, const Expr *expr, const Series *shape, SymTensor **result) {
    Block block = any_rank_block(path, series_extent(path, shape));
    OpCode code = ndindex_reduction(expr);
    const Term *passes = path->terms->yes;
    path->block = &block;
    block.rank = shape->length;
    Status status = item_at(path, &expr->args[0], shape->length, block.inside, result, &passes);
    path->block = NULL;
    TRY(status);
    Element element = (*result)->elements[0];
    if (passes != path->terms->yes) {
        if (sort_is_float(element.value->sort) && code != OP_REDUCE_MAX && code != OP_REDUCE_MIN)
            return path_unsupported(path, "a float total of some items in exact arithmetic");
        element = element_where(path->arithmetic,
                                axes_reindex(path->terms, passes, path->own_index), element,
                                element_total(path->arithmetic, code, (*result)->dtype, 0, NULL));
    }
    element = any_rank_total(path, code, block, element);
    *result = lone_element(path, *result, element);
    (*result)->held_in = (*result)->dtype;
    return STATUS_OK;
}

Status any_rank_elements(Path *path, const Expr *expr, SymTensor **result) {
    if (!path->in_primitive)
        return path_unsupported(path, "an op that is defined by its elements");
    if (expr->kind == EXPR_ELEMENT)
        return read_element(path, expr, result);
    const Expr *each = &expr->args[0];
    if (expr->kind == EXPR_NEXT)
        return next_element(path, each, result);
    Sym sizes;
    Series shape;
    TRY(sym_evaluate(path, &each->args[0], &sizes));
    TRY(list_as_series(path, sizes, &shape));
    return expr->builtin == BUILTIN_TENSOR ? whole_tensor(path, each, &shape, result)
                                           : total(path, expr, &shape, result);
}

Status any_rank_defined(Path *path, OpCode code, TensorList operands, const Sym *given,
                        SymTensor **result) {
    const Op *op = op_of(path->terms->ops, code);
    Sym *params = COPY_ARRAY(path_arena(path), Sym, given, op->param_count), value;
    for (int i = 0; i < op->param_count; i++) {
        if (op->params[i].kind != PARAM_ELEMENT)
            continue;
        TRY(path->domain->constant(path, params[i], operands.items[0]->dtype, result));
        params[i] = sym_tensor(*result);
    }
    path->in_primitive = true;
    Status status = sym_run_definition(path, op, operands, params, &value);
    path->in_primitive = false;
    *result = value.tensor;
    return status;
}
