// What the graphs that people write are like. A guard can make almost any rule right by leaving it
// only degenerate graphs, so a repair must keep each of these traits that the rule's matches have.
#pragma once

#include "matching/matcher.h"

enum {
    TRAIT_FLOATS, // It computes with floats.
    TRAIT_FLOAT32,
    TRAIT_INPUT, // Not every operand is a constant.
    TRAIT_WIDE,  // Some tensor has two axes of different sizes above 1, and one of them is last.
    TRAIT_WORTHWHILE, // The rule's `when` clauses hold.
    TRAIT_NODES, // From here on, two for each node: it does more than pass its operand on, and any
                 // weights are not square.
    TRAIT_COUNT = 31
};

// A bit for each trait but TRAIT_WORTHWHILE, which a match does not show.
// False if a tensor is empty, which no ordinary one is.
bool traits_of_match(const Match *match, unsigned *traits);
