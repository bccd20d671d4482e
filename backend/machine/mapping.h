// Which elements go with which tile: for storing a variable, or for dividing work.
#pragma once

#include "backend/target.h"
#include "base/hash.h"

// A range of elements.
typedef struct Part {
    int64_t begin, count;
    int64_t leader; // The first part with the same range, which may be this one.
} Part;

// Part i goes with tile `first_tile + i`. No part is empty. Mappings are interned, so equal ones
// are one pointer.
typedef struct Mapping {
    int first_tile, count;
    const Part *parts;
    int64_t widest; // The largest count of a part.
    // If each part begins where the last ended, from 0, the number of elements; otherwise 0. Only
    // such a mapping, a partition, can store a variable.
    int64_t covered;
    int bucket_shift;
    const uint16_t *buckets; // In a partition, the part that holds element `i << bucket_shift`.
} Mapping;

// Copies the parts if the mapping is new. `mappings` starts as (Table){.arena = arena}.
const Mapping *mapping_intern(Table *mappings, int first_tile, int count, const Part *parts);
// Spreads whole vectors evenly, with at least 128 bytes on a tile.
const Mapping *mapping_linear(Table *mappings, const Target *target, DType dtype, int64_t count);
// On each tile of `like`, the same `count` elements.
const Mapping *mapping_repeated(Table *mappings, const Mapping *like, int64_t count);
// One of `shares` nearly equal pieces of each part, none of which may be shorter than that.
const Mapping *mapping_share(Table *mappings, const Mapping *whole, int64_t share, int64_t shares);
// The partition whose parts are as large as those of `regions`, and on the same tiles.
const Mapping *mapping_packed(Table *mappings, const Mapping *regions);

// The part of a partition that holds an element.
static inline int mapping_find(const Mapping *partition, int64_t element) {
    int part = partition->buckets[element >> partition->bucket_shift];
    while (element >= partition->parts[part].begin + partition->parts[part].count)
        part++;
    return part;
}

enum { GRID_AXES = 4 };

// Work cut into blocks along a few axes, one block to a tile in row-major order. The last block of
// an axis may be short. Unused axes have an extent of 1.
typedef struct Grid {
    int64_t extent[GRID_AXES], block[GRID_AXES];
} Grid;

int64_t grid_splits(const Grid *grid, int axis);
int grid_tiles(const Grid *grid);
// Where a tile's block starts on each axis, and its size.
void grid_block(const Grid *grid, int tile, int64_t *start, int64_t *size);
// What each tile needs of an operand that has some of the axes and is in block order (see
// view_blocked). Tiles that differ only on the other axes need the same.
const Mapping *grid_regions(Table *mappings, const Grid *grid, int axis_count, const int *axes);
// The grid of partial results: one for each block along `axis`.
Grid grid_partials(const Grid *grid, int axis);
// For planners: the next block size, a multiple of `grain`, that cuts `extent` into more blocks
// than `block` does; 0 if there is none.
int64_t next_smaller_block(int64_t extent, int64_t block, int64_t grain);
