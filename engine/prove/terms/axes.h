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
//   SYMBOL_REDUCE(count, items, block)         the same, where `count` is the product of `block`
//
// indices/positions.c has the facts about them.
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

// The extent of a rank that is known, with `size` for axes_axis below it.
const Term *axes_of_rank(Terms *terms, int64_t rank, const Term *size);
// The rank of an extent that was made so; otherwise -1.
int64_t axes_known_rank(const Term *extent);
// The extent that has a size along one axis, and 1 along the others.
const Term *axes_along(Terms *terms, const Term *axis, const Term *size);
// The position of an index in an extent of a known rank, as arithmetic.
const Term *axes_horner(Terms *terms, const Term *extent, const Term *index);
// `truth` is of axes_axis. It must hold anyway where both extents are beyond their ranks.
const Term *axes_for_both(Terms *terms, const Term *a, const Term *b, const Term *truth);
// That the long axes of two extents have the same sizes, in the same order. For each long axis of
// `narrow`, `places` gives its axis in `wide`, and `sources` is the inverse of that.
const Term *axes_squeezes(Terms *terms, const Term *wide, const Term *narrow, const Term *places,
                          const Term *sources);

const Term *axes_index(Terms *terms, const Term *axis);
const Term *axes_product(Terms *terms, const Term *extent);

const Term *axes_coordinate(Terms *terms, const Term *extent, const Term *position,
                            const Term *axis);
const Term *axes_position(Terms *terms, const Term *extent, const Term *index);
// Whether two indices agree along every axis whose size is not 1.
const Term *axes_same_index(Terms *terms, const Term *extent, const Term *a, const Term *b);
// Whether the term has a position that is used as a number, as it is after a Reshape.
bool axes_has_reshape(Terms *terms, const Term *term);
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
