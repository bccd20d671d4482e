// The ops whose operands hold indices: Gather, GatherElements and Range.
//
// Questions about indices may not mention elements (see solve/decide.c). So an integer tensor that
// is used as an index gets a second unknown function, which gives its elements as integers. Nothing
// ties that function to the first, which can only lose a proof.
#include "prove/any_rank/any_rank.h"

// The integer itself if the type holds it. Otherwise it wraps, to something unknown.
static const Term *wrapped(Terms *terms, const Term *integer, Sort sort) {
    const Term *fits = term_and(
        terms, term_at_most(terms, term_integer(terms, dtype_min((DType)sort)), integer),
        term_at_most(terms, integer,
                     term_integer(terms, sort == DTYPE_UINT64 ? INT64_MAX
                                                              : (int64_t)dtype_max((DType)sort))));
    const Term *args[] = {term_integer(terms, sort), integer};
    return term_where(terms, fits, integer,
                      term_apply(terms, SYMBOL_OPAQUE, OPAQUE_WRAPPED, SORT_INTEGER, 2, args));
}

const Term *any_rank_as_integer(Path *path, const Term *element, bool is_index) {
    Terms *terms = path->terms;
    if (term_is_constant(element)) {
        double number = term_double(element);
        bool is_small = number > -MAX_SMALL_WHOLE && number < MAX_SMALL_WHOLE;
        if (sort_is_word(element->sort))
            return element->sort != DTYPE_UINT64 || element->value >= 0
                       ? term_integer(terms, element->value)
                       : NULL;
        return is_small && number == (int)number ? term_integer(terms, (int)number) : NULL;
    }
    if (element->kind == OP_WHERE) {
        const Term *a = any_rank_as_integer(path, element->args[1], is_index);
        const Term *b = any_rank_as_integer(path, element->args[2], is_index);
        const Term *choice = a && b ? term_where(terms, element->args[0], a, b) : NULL;
        return choice && !(choice->traits & HAS_ELEMENT) ? choice : NULL;
    }
    if (!sort_is_word(element->sort))
        return NULL;
    if (term_is_read(element)) {
        const Term *name = term_integer(terms, element->extra);
        if (is_index)
            term_map_put(&path->index_tensors, name, 0, name);
        return term_map_get(&path->index_tensors, name, 0)
                   ? term_apply(terms, SYMBOL_VARIABLE, FIRST_WIDE + element->extra, SORT_INTEGER,
                                1, element->args)
                   : NULL;
    }
    const Term *args[2] = {element->args[0]};
    bool is_ring = element->kind == OP_ADD || element->kind == OP_SUB || element->kind == OP_MUL;
    if (element->kind == OP_CAST && args[0]->sort == SORT_INTEGER)
        return args[0]->traits & HAS_ELEMENT ? NULL : wrapped(terms, args[0], element->sort);
    if (!is_ring && (element->kind != OP_CAST || !sort_is_word(args[0]->sort)))
        return NULL;
    for (int i = 0; i < element->count; i++)
        if (!(args[i] = any_rank_as_integer(path, element->args[i], is_index)))
            return NULL;
    if (is_ring)
        return wrapped(terms, term_binary(terms, element->kind, args[0], args[1]), element->sort);
    return sort_holds(element->sort, element->args[0]->sort)
               ? args[0]
               : wrapped(terms, args[0], element->sort);
}

// Every index must be valid, even one that no element of the result reads.
static Status require_valid_indices(Path *path, const SymTensor *indices, const Term *size) {
    Terms *terms = path->terms;
    const Term *at = term_placeholder(terms, 1);
    Element each = any_rank_element_at(
        path, indices, axes_coordinate(terms, indices->extent, at, axes_axis(terms)));
    const Term *index = any_rank_as_integer(path, each.value, true);
    if (!index)
        return path_unsupported(path, "an index that is computed in this way");
    const Term *exists = term_less(terms, at, axes_product(terms, indices->extent));
    const Term *is_valid =
        term_and(terms, term_at_most(terms, term_unary(terms, OP_NEG, size), index),
                 term_less(terms, index, size));
    TRY(path_require(path, term_for_all(terms, at, term_implies(terms, exists, each.defined))));
    return path_require(path, term_for_all(terms, at, term_implies(terms, exists, is_valid)));
}

Status any_rank_gather(Path *path, Application *application, SymTensor **result) {
    Terms *terms = path->terms;
    const SymTensor *x = application->operands.items[0], *indices = application->operands.items[1];
    Sym *axis = &application->params[GATHER_AXIS];
    // A `where` does not run its ops, so it says nothing of the indices that they would take.
    if (!path_checks_values(path))
        return path_unsupported(path, "indexing within a `where`");
    TRY(any_rank_axis(path, axis, x->rank));
    const Term *along = axes_mirror(terms, x->rank, axis->term);
    if (application->op->id == OP_GATHER_ELEMENTS) {
        const Term *fits = term_or(
            terms, term_same(terms, axes_axis(terms), along),
            term_at_most(terms, axes_each(terms, indices->extent), axes_each(terms, x->extent)));
        TRY(path_require(path, term_and(terms, term_same(terms, x->rank, indices->rank),
                                        axes_for_all(terms, fits))));
    }
    TRY(require_valid_indices(path, indices, term_at(terms, x->extent, along)));
    return any_rank_defined(path, (OpCode)application->op->id, application->operands,
                            application->params, result);
}

// Requires a tensor to have one element, and gives it.
static Status only_integer(Path *path, const SymTensor *x, const Term **integer) {
    Terms *terms = path->terms;
    Element only = any_rank_element_at(
        path, x, axes_coordinate(terms, x->extent, term_integer(terms, 0), axes_axis(terms)));
    *integer = any_rank_as_integer(path, only.value, true);
    if (!*integer || only.defined != terms->yes || !path_checks_values(path))
        return path_unsupported(path, "a number that is computed in this way");
    return path_require(path,
                        axes_agree(terms, x->extent, axes_function(terms, term_integer(terms, 1))));
}

Status any_rank_position(Path *path, const SymTensor *position, const Term *count,
                         const Term **at) {
    (void)count;
    return only_integer(path, position, at);
}

// A Range of floats is followed only between small whole numbers, where nothing rounds.
Status any_rank_range(Path *path, TensorList operands, SymTensor **result) {
    Terms *terms = path->terms;
    const Term *zero = term_integer(terms, 0), *one = term_integer(terms, 1), *numbers[3];
    for (int i = 0; i < COUNT_OF(numbers); i++) {
        TRY(only_integer(path, operands.items[i], &numbers[i]));
        TRY(path_require(path, term_at_most(terms, operands.items[i]->rank, one)));
    }
    TRY(path_require(path, term_not(terms, term_same(terms, numbers[2], zero))));
    const Term *behind = term_binary(terms, TERM_FLOOR_DIVIDE,
                                     term_subtract(terms, numbers[0], numbers[1]), numbers[2]);
    const Term *count = term_binary(terms, OP_MAX, term_unary(terms, OP_NEG, behind), zero);
    const Term *steps =
        term_where(terms, term_same(terms, count, one), zero, axes_index(terms, zero));
    const Term *start = any_rank_element_at(path, operands.items[0], zero).value;
    const Term *value =
        term_add(terms, start,
                 term_multiply(terms, term_cast(terms, steps, start->sort, false),
                               any_rank_element_at(path, operands.items[2], zero).value));
    *result = any_rank_like(path, operands.items[0], one, axes_of_rank(terms, 1, count),
                            element_of(path->arithmetic, value));
    (*result)->held_in = (*result)->dtype;
    return STATUS_OK;
}
