// Building the terms of axes.h.
#include "prove/terms/axes.h"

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

const Term *axes_agree(Terms *terms, const Term *f, const Term *g) {
    return f == g ? terms->yes
                  : axes_for_all(terms, term_same(terms, axes_each(terms, f), axes_each(terms, g)));
}

const Term *axes_index(Terms *terms, const Term *axis) {
    return term_apply(terms, SYMBOL_INDEX, 0, SORT_INTEGER, 1, &axis);
}

const Term *axes_product(Terms *terms, const Term *extent) {
    if (term_is_whole(extent->args[0], 1))
        return extent->args[0];
    return term_apply(terms, SYMBOL_PRODUCT, 0, SORT_INTEGER, 1, &extent);
}

const Term *axes_coordinate(Terms *terms, const Term *extent, const Term *position,
                            const Term *axis) {
    return term_apply(terms, SYMBOL_COORDINATE, 0, SORT_INTEGER, 3,
                      (const Term *[]){extent, position, axis});
}

// Only a position within the tensor is ever used, and that one is given back by its coordinates.
static const Term *position_of(Terms *terms, const Term *extent, const Term *index) {
    if (term_is_whole(extent->args[0], 1))
        return term_integer(terms, 0);
    if (term_applies(index->args[0], SYMBOL_COORDINATE)) {
        const Term *axis = term_placeholder(terms, INNER_PLACEHOLDER);
        const Term *coordinate = term_at(terms, index, axis);
        if (coordinate->args[0] == extent && coordinate->args[2] == axis &&
            !term_contains(terms, coordinate->args[1], axis))
            return coordinate->args[1];
    }
    return term_apply(terms, SYMBOL_POSITION, 0, SORT_INTEGER, 2, (const Term *[]){extent, index});
}

const Term *axes_own_position(Terms *terms, const Term *extent) {
    return position_of(terms, extent, axes_function(terms, axes_index(terms, axes_axis(terms))));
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
        return position_of(terms, term->args[0],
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
        return position_of(terms, extent, second);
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
