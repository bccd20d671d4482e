// Building the terms of axes.h.
#include "prove/terms/axes.h"

#include "prove/terms/element.h"

enum { AXIS_PLACEHOLDER = -2, INNER_PLACEHOLDER = -3 };

const Term *axes_axis(Terms *terms) {
    return term_placeholder(terms, AXIS_PLACEHOLDER);
}

const Term *axes_function(Terms *terms, const Term *body) {
    return term_function(terms, axes_axis(terms), body);
}

const Term *axes_for_all(Terms *terms, const Term *body) {
    return term_for_all(terms, axes_axis(terms), body);
}

const Term *axes_each(Terms *terms, const Term *function) {
    return term_at(terms, function, axes_axis(terms));
}

const Term *axes_for_both(Terms *terms, const Term *a, const Term *b, const Term *truth) {
    int64_t first = axes_known_rank(a), second = axes_known_rank(b);
    const Term *all = terms->yes;
    if (first < 0 || second < 0)
        return axes_for_all(terms, truth);
    for (int64_t k = 0; k < first || k < second; k++)
        all = term_and(terms, all,
                       term_replace(terms, truth, axes_axis(terms), term_integer(terms, k)));
    return all;
}

const Term *axes_agree(Terms *terms, const Term *f, const Term *g) {
    return f == g ? terms->yes
                  : axes_for_both(terms, f, g,
                                  term_same(terms, axes_each(terms, f), axes_each(terms, g)));
}

const Term *axes_of_rank(Terms *terms, int64_t rank, const Term *size) {
    const Term *axis = axes_axis(terms), *one = term_integer(terms, 1), *listed = one;
    for (int64_t k = 0; k < rank; k++) {
        const Term *here = term_replace(terms, size, axis, term_integer(terms, k));
        listed = k == 0 ? here : term_where(terms, term_same_as(terms, axis, k), here, listed);
    }
    return axes_function(
        terms, term_where(terms, term_less(terms, axis, term_integer(terms, rank)), listed, one));
}

int64_t axes_known_rank(const Term *extent) {
    const Term *size = extent->args[0];
    if (size->sort != SORT_INTEGER)
        return -1;
    if (size->kind != OP_WHERE || !term_is_whole(size->args[2], 1))
        return term_is_whole(size, 1) ? 0 : -1;
    const Term *test = size->args[0];
    return test->kind == OP_LESS && test->args[0]->kind == TERM_BOUND &&
                   test->args[0]->value == 0 && term_is_constant(test->args[1]) &&
                   test->args[1]->value <= MAX_RANK
               ? test->args[1]->value
               : -1;
}

const Term *axes_along(Terms *terms, const Term *axis, const Term *size) {
    return axes_function(terms, term_where(terms, term_same(terms, axes_axis(terms), axis), size,
                                           term_integer(terms, 1)));
}

// The axis of an extent that was made so; otherwise NULL. It may be negative, and so no axis.
static const Term *only_axis(Terms *terms, const Term *extent) {
    const Term *body = extent->args[0], *k = term_placeholder(terms, INNER_PLACEHOLDER);
    if (body->kind != OP_WHERE || body->args[0]->kind != TERM_SAME || extent->loose > 0 ||
        !term_is_whole(body->args[2], 1) || body->args[0]->args[0]->sort != SORT_INTEGER)
        return NULL;
    body = term_at(terms, extent, k);
    if (body->kind != OP_WHERE || body->args[0]->kind != TERM_SAME ||
        !term_is_whole(body->args[2], 1))
        return NULL;
    const Term *gap = term_subtract(terms, body->args[0]->args[0], body->args[0]->args[1]);
    const Term *axis = term_subtract(terms, k, gap);
    axis = term_contains(terms, axis, k) ? term_add(terms, k, gap) : axis;
    return term_contains(terms, axis, k) ? NULL : axis;
}

static const Term *size_along(Terms *terms, const Term *extent, const Term *axis) {
    return term_where(terms, term_less(terms, axis, term_integer(terms, 0)), term_integer(terms, 1),
                      term_at(terms, extent, axis));
}

const Term *axes_horner(Terms *terms, const Term *extent, const Term *index) {
    const Term *zero = term_integer(terms, 0), *position = zero;
    for (int64_t k = axes_known_rank(extent) - 1; k >= 0; k--) {
        const Term *axis = term_integer(terms, k), *size = term_at(terms, extent, axis);
        position = term_add(
            terms, term_multiply(terms, size, position),
            term_where(terms, term_same_as(terms, size, 1), zero, term_at(terms, index, axis)));
    }
    return position;
}

const Term *axes_squeezes(Terms *terms, const Term *wide, const Term *narrow, const Term *places,
                          const Term *sources) {
    return term_apply(terms, SYMBOL_OPAQUE, OPAQUE_SQUEEZES, SORT_BOOL, 4,
                      (const Term *[]){wide, narrow, places, sources});
}

const Term *axes_index(Terms *terms, const Term *axis) {
    return term_apply(terms, SYMBOL_INDEX, 0, SORT_INTEGER, 1, &axis);
}

const Term *axes_product(Terms *terms, const Term *extent) {
    int64_t rank = axes_known_rank(extent);
    const Term *axis = only_axis(terms, extent);
    if (axis)
        return size_along(terms, extent, axis);
    if (rank < 0)
        return term_apply(terms, SYMBOL_PRODUCT, 0, SORT_INTEGER, 1, &extent);
    const Term *product = term_integer(terms, 1);
    while (rank-- > 0)
        product = term_multiply(terms, term_at(terms, extent, term_integer(terms, rank)), product);
    return product;
}

const Term *axes_coordinate(Terms *terms, const Term *extent, const Term *position,
                            const Term *axis) {
    const Term *zero = term_integer(terms, 0);
    int64_t rank = axes_known_rank(extent);
    const Term *only = rank == 0 || rank == 1 ? zero : only_axis(terms, extent);
    if (only)
        return term_where(terms, term_same(terms, axis, only), position, zero);
    return term_apply(terms, SYMBOL_COORDINATE, 0, SORT_INTEGER, 3,
                      (const Term *[]){extent, position, axis});
}

// Only a position within the tensor is ever used, and that one is given back by its coordinates.
const Term *axes_position(Terms *terms, const Term *extent, const Term *index) {
    if (axes_known_rank(extent) == 0 || axes_known_rank(extent) == 1)
        return axes_horner(terms, extent, index);
    const Term *only = only_axis(terms, extent);
    if (only)
        return term_where(terms, term_same_as(terms, size_along(terms, extent, only), 1),
                          term_integer(terms, 0), term_at(terms, index, only));
    if (term_applies(index->args[0], SYMBOL_COORDINATE)) {
        const Term *axis = term_placeholder(terms, INNER_PLACEHOLDER);
        const Term *coordinate = term_at(terms, index, axis);
        if (coordinate->args[0] == extent && coordinate->args[2] == axis &&
            !term_contains(terms, coordinate->args[1], axis))
            return coordinate->args[1];
    }
    return term_apply(terms, SYMBOL_POSITION, 0, SORT_INTEGER, 2, (const Term *[]){extent, index});
}

const Term *axes_same_index(Terms *terms, const Term *extent, const Term *a, const Term *b) {
    return axes_for_both(terms, extent, extent,
                         term_or(terms, term_same_as(terms, axes_each(terms, extent), 1),
                                 term_same(terms, axes_each(terms, a), axes_each(terms, b))));
}

static bool has_position(const Term *term, bool is_inside, TermMap *seen) {
    if (!(term->traits & HAS_POSITION) || term_map_get(seen, term, is_inside))
        return false;
    term_map_put(seen, term, is_inside, term);
    bool found = is_inside && term_applies(term, SYMBOL_POSITION);
    for (int i = 0; i < term->count && !found; i++)
        found = has_position(term->args[i], is_inside || term->kind == TERM_APPLY, seen);
    return found;
}

bool axes_has_reshape(Terms *terms, const Term *term) {
    ArenaMark mark = arena_mark(&terms->scratch);
    bool found = has_position(term, false, &(TermMap){.arena = &terms->scratch});
    arena_rewind(&terms->scratch, mark);
    return found;
}

const Term *axes_own_position(Terms *terms, const Term *extent) {
    return axes_position(terms, extent, axes_function(terms, axes_index(terms, axes_axis(terms))));
}

const Term *axes_index_at(Terms *terms, const Term *extent, const Term *position) {
    const Term *axis = term_placeholder(terms, INNER_PLACEHOLDER);
    return term_function(terms, axis, axes_coordinate(terms, extent, position, axis));
}

typedef struct Reindexing {
    Terms *terms;
    const Term *index;
} Reindexing;

static const Term *reindex_part(void *context, const Term *term, int depth) {
    (void)depth;
    const Reindexing *reindexing = context;
    Terms *terms = reindexing->terms;
    if (!(term->traits & HAS_INDEX))
        return term;
    if (term_applies(term, SYMBOL_INDEX))
        return term_at(terms, reindexing->index,
                       axes_reindex(terms, term->args[0], reindexing->index));
    if (term_applies(term, SYMBOL_POSITION))
        return axes_position(terms, term->args[0],
                             axes_reindex(terms, term->args[1], reindexing->index));
    return NULL;
}

const Term *axes_reindex(Terms *terms, const Term *term, const Term *index) {
    return term_rewrite(terms, term, reindex_part, &(Reindexing){terms, index});
}

typedef struct Respelling {
    Terms *terms;
    const TermMap *extents;
} Respelling;

static const Term *respell_part(void *context, const Term *term, int depth) {
    (void)depth;
    const Respelling *respelling = context;
    Terms *terms = respelling->terms;
    if (!term_applies(term, SYMBOL_POSITION) && !term_applies(term, SYMBOL_COORDINATE))
        return term->traits & HAS_BINDER ? NULL : term;
    const Term *extent = term_map_get(respelling->extents, term->args[0], 0);
    const Term *second = axes_respell(terms, term->args[1], respelling->extents);
    extent = extent ? extent : term->args[0];
    if (term->value == SYMBOL_POSITION)
        return axes_position(terms, extent, second);
    const Term *axis = axes_respell(terms, term->args[2], respelling->extents);
    // It may differ along an axis of size 1, on which no element depends.
    if (term_applies(second, SYMBOL_POSITION) && second->args[0] == extent)
        return term_at(terms, second->args[1], axis);
    return axes_coordinate(terms, extent, second, axis);
}

const Term *axes_respell(Terms *terms, const Term *term, const TermMap *extents) {
    return term_rewrite(terms, term, respell_part, &(Respelling){terms, extents});
}

const Term *axes_mirror(Terms *terms, const Term *rank, const Term *axis) {
    return term_offset(terms, term_subtract(terms, rank, axis), -1);
}
