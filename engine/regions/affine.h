// Where a view primitive reads an operand, as its definition says.
#pragma once

#include "regions/region.h"

// scale * i[axis] + offset, for the result's index i. With a scale of 0, the axis means nothing.
typedef struct Affine {
    int axis;
    __int128 scale, offset;
} Affine;

typedef struct AffineRead {
    Stripe *domain;      // The indices of the result that read the operand. Each step is 1.
    Affine *coordinates; // One for each axis of the operand. No two follow the same axis.
} AffineRead;

// One for each operand, in `arena`. NULL unless the node's primitive has a definition that reads
// each operand once, in this form. The node's sizes and parameters must be known.
const AffineRead *affine_reads(Builder *builder, Arena *arena, const Node *node);
