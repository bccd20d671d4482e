// Sets of a tensor's elements, and where a view op takes them.
#pragma once

#include "ops/build.h"

// The positions start, start + step, ... on one axis. Both `count` and `step` are above 0.
typedef struct Stripe {
    int64_t start, count, step;
} Stripe;

// One stripe for each axis.
typedef const Stripe *Box;

// A union of boxes, which may overlap: a map keeps an element twice if two elements lead to it.
typedef struct Region {
    int rank;
    VEC(Box) boxes; // None for the empty region.
} Region;

enum { MAX_REGION_BOXES = 256 };

// The positions of `part` that are also in `frame`, as indices into `frame`. Its count may be 0.
Stripe stripe_within(Stripe part, Stripe frame);

// All of a tensor with these sizes.
Region region_whole(Arena *arena, int rank, const int64_t *dims);
// Copies the box, unless a `count` is 0. False if the region would have too many boxes.
bool region_add(Arena *arena, Region *region, const Stripe *box);
// The elements of all the boxes, counting those that are in several as often.
int64_t region_volume(Region region);
bool regions_overlap(Region a, Region b);
// Whether an element is in two of the boxes.
bool region_repeats(Region region);

typedef struct RegionMapper {
    Builder *builder; // Its arena gets the regions.
    Table reads;      // What has been read from the definitions of a graph's nodes, by node.
} RegionMapper;

// The maps are exact. They return false if the node is not made of view primitives with known sizes
// and parameters, if it is a Pad that is not constant or a Concat of more than 256 operands, or if
// the result needs too many boxes.

// The elements of an output that hold those of `region` in an operand.
bool region_forward(RegionMapper *mapper, const Node *node, int operand, int output, Region region,
                    Region *result);
// The elements of an operand that those of `region` in an output hold. The volume shrinks where
// Expand repeats an element and where Pad adds one.
bool region_backward(RegionMapper *mapper, const Node *node, int operand, int output, Region region,
                     Region *result);
