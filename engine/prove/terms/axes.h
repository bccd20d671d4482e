// Shapes and indices of any rank, as functions of an axis.
//
// Axes are counted from the last, so that broadcasting lines them up. An *extent* gives each axis's
// size, and 1 beyond the rank. An *index* gives a coordinate for each axis. A tensor's element
// never depends on its coordinate along an axis of size 1, which is all that broadcasting needs.
//
//   SYMBOL_INDEX(axis)                         the index at which an element is being described
//   SYMBOL_PRODUCT(extent)                     the number of elements
//   SYMBOL_POSITION(extent, index)             an index's place in row-major order
//   SYMBOL_COORDINATE(extent, position, axis)  the inverse of that
//   SYMBOL_REDUCE(count, items)                the reduction `extra` of so many items, in order
//
// instantiate.c has the facts about them.
#pragma once

#include "prove/terms/term.h"

// A placeholder for building one function at a time, which no finished term holds.
const Term *axes_axis(Terms *terms);
const Term *axes_function(Terms *terms, const Term *body);
const Term *axes_for_all(Terms *terms, const Term *body);
// A function's value at axes_axis.
const Term *axes_each(Terms *terms, const Term *function);
// Whether two functions are the same.
const Term *axes_agree(Terms *terms, const Term *f, const Term *g);

const Term *axes_index(Terms *terms, const Term *axis);
const Term *axes_product(Terms *terms, const Term *extent);

const Term *axes_coordinate(Terms *terms, const Term *extent, const Term *position,
                            const Term *axis);
// The position of SYMBOL_INDEX itself.
const Term *axes_own_position(Terms *terms, const Term *extent);
// The index that has this position.
const Term *axes_index_at(Terms *terms, const Term *extent, const Term *position);
// A term that was described at SYMBOL_INDEX, at another index.
const Term *axes_reindex(Terms *terms, const Term *term, const Term *index);
// With each extent that the map has replaced by its item, which must be equal to it.
const Term *axes_respell(Terms *terms, const Term *term, const TermMap *extents);
// An axis counted from the other end.
const Term *axes_mirror(Terms *terms, const Term *rank, const Term *axis);
