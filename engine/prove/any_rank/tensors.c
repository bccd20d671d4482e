// The domain of tensors of any rank. Its ops are in the files beside this one.
#include "prove/any_rank/any_rank.h"

SymTensor *any_rank_like(Path *path, const SymTensor *x, const Term *rank, const Term *extent,
                         Element element) {
    SymTensor *tensor = tensor_symbolic(path, x->dtype, 1);
    tensor->held_in = x->held_in;
    tensor->rank = rank;
    bool is_known = term_is_constant(rank) && rank->value <= MAX_KNOWN_RANK;
    tensor->extent =
        is_known ? axes_of_rank(path->terms, rank->value, axes_each(path->terms, extent)) : extent;
    tensor->elements[0] = element;
    return tensor;
}

Element any_rank_element_at(Path *path, const SymTensor *x, const Term *coordinate) {
    const Term *index = axes_function(path->terms, coordinate);
    return (Element){axes_reindex(path->terms, x->elements[0].value, index),
                     axes_reindex(path->terms, x->elements[0].defined, index)};
}

// That SYMBOL_INDEX is within the tensor.
static const Term *has_index(Path *path, const SymTensor *x) {
    Terms *terms = path->terms;
    return axes_for_all(terms, term_within(terms, axes_index(terms, axes_axis(terms)),
                                           axes_each(terms, x->extent)));
}

// ---- Axes

Status any_rank_axis(Path *path, Sym *axis, const Term *rank) {
    axis->term = path_wrap(path, axis->term, rank);
    return path_require(path, term_within(path->terms, axis->term, rank));
}

// Requires the items to be distinct, which gives each a position.
static Status find_positions(Path *path, Series *series) {
    Terms *terms = path->terms;
    const Term *i = axes_axis(terms), *each = series_each(path, series);
    const Term *other = term_placeholder(terms, 1);
    const Term *differs =
        term_implies(terms, term_less(terms, other, i),
                     term_not(terms, term_same(terms, term_at(terms, series->item, other), each)));
    if (!term_is_whole(series->length, 0) && !term_is_whole(series->length, 1))
        TRY(path_require(path,
                         series_all(path, series->length, term_for_all(terms, other, differs))));
    if (!term_is_constant(series->length)) {
        series->position = term_map_get(&path->positions, series->item, series->length->id);
        if (!series->position)
            series->position = path_function(path, SORT_INTEGER, false);
        term_map_put(&path->positions, series->item, series->length->id, series->position);
        path_assume(path, series_all(path, series->length,
                                     term_same(terms, term_at(terms, series->position, each), i)));
        return STATUS_OK;
    }
    const Term *position = term_integer(terms, 0), *member = terms->no;
    for (int at = 0; at < series->length->value; at++) {
        const Term *here =
            term_same(terms, i, term_at(terms, series->item, term_integer(terms, at)));
        position = term_where(terms, here, term_integer(terms, at), position);
        member = term_or(terms, member, here);
    }
    series->position = axes_function(terms, position);
    series->member = axes_function(terms, member);
    return STATUS_OK;
}

Status any_rank_axes(Path *path, Sym *axes, const Term *rank, Series *series) {
    Terms *terms = path->terms;
    TRY(list_as_series(path, *axes, series));
    if (series->bound == rank)
        return STATUS_OK;
    if (path->context || series->item->sort != SORT_INTEGER)
        return path_unsupported(path, "an op within a branch");
    const Term *each = series_each(path, series);
    const Term *negative = term_less(terms, each, term_integer(terms, 0));
    if (!path_knows(path, series_all(path, series->length, term_not(terms, negative)))) {
        each = term_where(terms, negative, term_add(terms, each, rank), each);
        *series = (Series){.length = series->length, .item = axes_function(terms, each)};
    }
    TRY(path_require(path, series_all(path, series->length, term_within(terms, each, rank))));
    if (!series->position)
        TRY(find_positions(path, series));
    path_assume(path, term_at_most(terms, series->length, rank));
    series->bound = rank;
    *axes = sym_series(path, *series);
    return STATUS_OK;
}

Status any_rank_reduced_axes(Path *path, Sym *axes, const Term *rank, bool empty_means_none,
                             Series *series) {
    Terms *terms = path->terms;
    const Term *zero = term_integer(terms, 0);
    bool is_empty = false;
    if (axes->kind == SYM_ABSENT)
        *axes = sym_list(0, NULL);
    // With no axes at all, an empty list is the list of all.
    if (!empty_means_none)
        TRY(path_branch(path,
                        term_and(terms, term_same(terms, list_length(path, *axes), zero),
                                 term_less(terms, zero,
                                           axes->kind == SYM_LIST ? term_integer(terms, 1) : rank)),
                        &is_empty));
    if (is_empty)
        TRY(list_range(path, zero, rank, 1, axes));
    return any_rank_axes(path, axes, rank, series);
}

const Term *any_rank_is_listed(Path *path, const Series *axes) {
    Terms *terms = path->terms;
    return term_and(terms, term_less(terms, axes_axis(terms), axes->bound),
                    series_contains(path, axes, axes_mirror(terms, axes->bound, axes_axis(terms))));
}

static Status normalize_param(Path *path, Application *application, int index) {
    Terms *terms = path->terms;
    const ParamSpec *spec = &application->op->params[index];
    Sym *param = &application->params[index];
    if (spec->operand >= application->operands.count)
        return STATUS_INVALID;
    const Term *rank = application->operands.items[spec->operand]->rank;
    if (spec->role == ROLE_AXIS_OR_INT)
        return path_unsupported_op(path, application->op);
    if (spec->role == ROLE_NEW_AXIS)
        rank = term_add(terms, rank, term_integer(terms, 1));
    if (spec->kind == PARAM_INT)
        return any_rank_axis(path, param, rank);
    if (spec->role == ROLE_PERMUTATION)
        TRY(path_require(path, term_same(terms, list_length(path, *param), rank)));
    bool keeps_empty = !spec->empty_means_all;
    if (spec->unless)
        TRY(path_branch(
            path, term_cast(terms, application->params[spec->unless - 1].term, SORT_BOOL, false),
            &keeps_empty));
    Series axes;
    return any_rank_reduced_axes(path, param, rank, keeps_empty, &axes);
}

// Holds a defined op's parameters to their declared types, as ops/declared.c does.
static Status normalize(Path *path, Application *application) {
    const Op *op = application->op;
    if (op->window)
        return path_unsupported_op(path, op);
    for (int i = 0; i < op->param_count; i++)
        if (param_counts_axes(&op->params[i]))
            TRY(normalize_param(path, application, i));
    return STATUS_OK;
}

// ---- Ops

static Status apply_shape(Path *path, Application *application, SymTensor **result) {
    const Sym *params = application->params;
    Sym sizes = path->domain->shape(path, application->operands.items[0]);
    if (!term_is_whole(params[SHAPE_START].term, 0) || params[SHAPE_END].kind != SYM_ABSENT)
        return path_unsupported(path, "a part of a Shape");
    return path->domain->constant(path, sizes, DTYPE_INT64, result);
}

Status any_rank_op(Path *path, Application *application, SymTensor **result) {
    switch (application->op->id) {
    case OP_RESHAPE:
    case OP_SQUEEZE:
    case OP_UNSQUEEZE:
    case OP_FLATTEN:
        return any_rank_reshape(path, application, result);
    case OP_TRANSPOSE:
    case OP_REVERSE:
    case OP_EXPAND:
    case OP_SLICE:
    case OP_PAD:
    case OP_CONCAT:
        return any_rank_view(path, application, result);
    case OP_REDUCE_SUM:
    case OP_REDUCE_PROD:
    case OP_REDUCE_MAX:
    case OP_REDUCE_MIN:
        return any_rank_reduce(path, application, result);
    case OP_ARG_MAX:
    case OP_ARG_MIN:
        return any_rank_arg_extreme(path, application, result);
    case OP_MATMUL:
        return any_rank_matmul(path, application->operands.items[0], application->operands.items[1],
                               result);
    case OP_CONSTANT_OF_SHAPE:
        return any_rank_filled(path, application->params, result);
    case OP_TILE:
        return any_rank_tiled(path, application->operands.items[0],
                              application->params[TILE_REPEATS], result);
    case OP_GATHER:
    case OP_GATHER_ELEMENTS:
        return any_rank_gather(path, application, result);
    case OP_RANGE:
        return any_rank_range(path, application->operands, result);
    case OP_CONV:
    case OP_CONV_TRANSPOSE:
    case OP_MAX_POOL:
    case OP_AVERAGE_POOL:
        return any_rank_window(path, application, result);
    case OP_SHAPE:
        return apply_shape(path, application, result);
    default:
        return path_unsupported_op(path, application->op);
    }
}

// ---- The domain

// Whether `whole` was made as the greatest of some ranks, and `part` is among them.
static bool takes_in_rank(Terms *terms, const Term *whole, const Term *part) {
    if (whole == part || whole->kind != OP_WHERE)
        return whole == part || term_is_whole(part, 0);
    const Term *a = whole->args[1], *b = whole->args[2];
    return (whole == term_binary(terms, OP_MAX, a, b) ||
            whole == term_binary(terms, OP_MAX, b, a)) &&
           (takes_in_rank(terms, a, part) || takes_in_rank(terms, b, part));
}

const Term *any_rank_greater(Path *path, const Term *a, const Term *b) {
    Terms *terms = path->terms;
    return takes_in_rank(terms, a, b)   ? a
           : takes_in_rank(terms, b, a) ? b
                                        : term_binary(terms, OP_MAX, a, b);
}

// Beside literals, which are the same everywhere, one operand alone says where the result varies.
static const Term *support_of(const Path *path, TensorList operands) {
    const Term *support = NULL;
    bool is_smaller = false;
    for (int i = 0; i < operands.count; i++) {
        const SymTensor *x = operands.items[i];
        bool is_uniform =
            x->literal &&
            !((x->elements[0].value->traits | x->elements[0].defined->traits) & HAS_INDEX);
        const Term *own = x->support ? x->support : x->extent;
        if (!is_uniform && support && support != own)
            return NULL;
        support = is_uniform ? support : own;
        is_smaller |= is_uniform || x->support;
    }
    return is_smaller && path->arithmetic.real ? support : NULL;
}

static Status broadcast(Path *path, Application *application, DType dtype, ElementRule *rule) {
    TensorList operands = application->operands;
    Element *elements = NEW_ARRAY(path_arena(path), Element, operands.count);
    const Term *rank = operands.items[0]->rank, *extent = operands.items[0]->extent;
    for (int i = 0; i < operands.count; i++) {
        elements[i] = operands.items[i]->elements[0];
        TRY(extent_broadcast(path, extent, operands.items[i]->extent, &extent));
        rank = any_rank_greater(path, rank, operands.items[i]->rank);
    }
    // All the conditions are known by now, and they often keep the shape of an operand.
    for (int i = 0; path->proving && !path->context && i < operands.count; i++) {
        const SymTensor *operand = operands.items[i];
        if (term_is_whole(operand->rank, 0))
            continue;
        rank = path_knows(path, term_same(path->terms, rank, operand->rank)) ? operand->rank : rank;
        if (rank == operand->rank &&
            path_knows(path, axes_agree(path->terms, extent, operand->extent))) {
            extent = operand->extent;
            break;
        }
    }
    Element element = rule(path, application, elements);
    if (!element.value)
        return path_unsupported_op(path, application->op);
    SymTensor model = {.dtype = dtype, .held_in = dtype};
    SymTensor *result = any_rank_like(path, &model, rank, extent, element);
    result->support = support_of(path, operands);
    return application_result(path, application, result);
}

static Status constant(Path *path, Sym contents, DType dtype, SymTensor **tensor) {
    Terms *terms = path->terms;
    const Term *one = term_integer(terms, 1), *zero = term_integer(terms, 0);
    *tensor = any_rank_like(path, &(SymTensor){.dtype = dtype, .held_in = dtype}, zero,
                            axes_function(terms, one), (Element){0});
    Element *element = &(*tensor)->elements[0];
    if (!sym_is_list(contents))
        return sym_as_element(path, contents, dtype, element);
    Series series;
    TRY(list_as_series(path, contents, &series));
    const Term *at = path_variable(path, SORT_INTEGER, false);
    Scope scope = path_enter(path, term_within(terms, at, series.length));
    Status status =
        sym_as_element(path, sym_number(term_at(terms, series.item, at)), dtype, element);
    const Term *needed = path_leave(path, scope, status);
    if (status == STATUS_UNSUPPORTED)
        return status;
    TRY(path_require(path, term_for_all(terms, at, needed)));
    const Term *place =
        term_where(terms, term_same(terms, series.length, one), zero, axes_index(terms, zero));
    element->value = term_replace(terms, element->value, at, place);
    (*tensor)->rank = one;
    (*tensor)->extent = axes_of_rank(terms, 1, series.length);
    if (dtype_in(dtype, DTYPES_INTEGER) && series.item->sort == SORT_INTEGER)
        (*tensor)->contents = COPY_ARRAY(path_arena(path), Sym, &contents, 1);
    return STATUS_OK;
}

static Sym shape(Path *path, const SymTensor *tensor) {
    return list_of_extent(path, tensor->rank, tensor->extent);
}

static Status values(Path *path, SymTensor *tensor, Sym *list) {
    Terms *terms = path->terms;
    if (tensor->contents) {
        *list = *tensor->contents;
        return STATUS_OK;
    }
    const Term *at = term_placeholder(terms, 1);
    Element element = any_rank_element_at(
        path, tensor, axes_coordinate(terms, tensor->extent, at, axes_axis(terms)));
    if (element.defined != terms->yes)
        return path_unsupported(path, "the values of a tensor that may be undefined");
    const Term *item =
        sort_is_word(element.value->sort) ? any_rank_as_integer(path, element.value, false) : NULL;
    item = item && (item->traits & HAS_VARIABLE) ? item : sym_of_element(path, element.value).term;
    *list = sym_series(path, (Series){.length = axes_product(terms, tensor->extent),
                                      .item = term_function(terms, at, item)});
    return STATUS_OK;
}

static Status compare(Path *path, const SymTensor *before, const SymTensor *after) {
    // Reshapes of equal tensors to one shape are equal.
    const SymTensor *origins[] = {tensor_origin(before), tensor_origin(after)};
    if (origins[0] == origins[1])
        return STATUS_OK;
    if ((origins[0] != before || origins[1] != after) &&
        path_knows(path, axes_agree(path->terms, origins[0]->extent, origins[1]->extent))) {
        before = origins[0];
        after = origins[1];
    }
    const Term *assumed = term_and(path->terms, path->assumed, has_index(path, before));
    // An infinity mostly comes of reducing nothing, and then the result may have no elements
    // either.
    if ((after->elements[0].defined->traits & HAS_INFINITY) &&
        decide(path->decider, assumed, path->terms->no))
        return STATUS_OK;
    return claim_same_element(path, assumed, before->elements[0], after->elements[0]);
}

static bool is_read_of(const Term *term, TensorList leaves) {
    for (int i = 0; i < leaves.count; i++)
        if (term_applies(term, SYMBOL_VARIABLE) && term->extra == leaves.items[i]->name)
            return true;
    return false;
}

// Whether each read of the leaf, but for those within a Reduce, is at the result's own position.
static bool reads_in_place(Path *path, const Term *assumed, const Term *term, TensorList leaves,
                           TermMap *seen) {
    if (term_map_get(seen, term, 0) || (term_applies(term, SYMBOL_REDUCE) &&
                                        op_of(path->terms->ops, (OpCode)term->extra)->combine))
        return true;
    term_map_put(seen, term, 0, term);
    if (is_read_of(term, leaves)) {
        const Term *own = axes_own_position(path->terms, leaves.items[0]->extent);
        return term->loose == 0 &&
               decide(path->decider, assumed, term_same(path->terms, term->args[0], own));
    }
    for (int i = 0; i < term->count; i++)
        if (!reads_in_place(path, assumed, term->args[i], leaves, seen))
            return false;
    return true;
}

static Status check_access(Path *path, const SymTensor *result, TensorList leaves) {
    const Term *value = result->elements[0].value;
    if (!path->rule->modifies)
        return is_read_of(value, leaves) ? STATUS_OK
                                         : path_unsupported(path, "the result may not be a view");
    const Term *assumed = term_and(path->terms, path->assumed, has_index(path, result));
    return reads_in_place(path, assumed, value, leaves, &(TermMap){.arena = path_arena(path)})
               ? STATUS_OK
               : path_unsupported(path, "an element may be read after it is overwritten");
}

const Domain any_rank_domain = {
    any_rank_apply,   normalize,         broadcast, constant,     shape,
    values,           any_rank_gradient, compare,   check_access, any_rank_elements,
    any_rank_position};
