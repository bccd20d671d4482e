// Mappings, and the grids that planners make them from.
#include "backend/machine/mapping.h"

#include <assert.h>
#include <string.h>

#include "base/checked.h"

enum { FEWEST_BYTES_PER_TILE = 128 };

static bool same_mapping(const void *item, const void *key) {
    const Mapping *a = item, *b = key;
    return a->first_tile == b->first_tile && a->count == b->count &&
           memcmp(a->parts, b->parts, (size_t)a->count * sizeof(Part)) == 0;
}

static void add_buckets(Arena *arena, Mapping *partition) {
    int64_t last = partition->covered - 1;
    while (last >> partition->bucket_shift >= 4 * (int64_t)partition->count)
        partition->bucket_shift++;
    int64_t count = (last >> partition->bucket_shift) + 1;
    uint16_t *buckets = NEW_ARRAY(arena, uint16_t, count);
    const Part *part = partition->parts;
    for (int64_t i = 0; i < count; i++) {
        while (i << partition->bucket_shift >= part->begin + part->count)
            part++;
        buckets[i] = (uint16_t)(part - partition->parts);
    }
    partition->buckets = buckets;
}

const Mapping *mapping_intern(Table *mappings, int first_tile, int count, const Part *parts) {
    assert(count > 0 && first_tile + count <= MAX_TILES);
    Mapping key = {.first_tile = first_tile, .count = count, .parts = parts};
    uint64_t hash = hash_bytes((uint64_t)first_tile, parts, (size_t)count * sizeof(Part));
    Mapping *mapping = table_find(mappings, hash, same_mapping, &key);
    if (mapping)
        return mapping;
    mapping = COPY_ARRAY(mappings->arena, Mapping, &key, 1);
    mapping->parts = COPY_ARRAY(mappings->arena, Part, parts, count);
    bool partitions = true;
    int64_t end = 0;
    for (int i = 0; i < count; i++) {
        partitions &= parts[i].begin == end;
        end = parts[i].begin + parts[i].count;
        mapping->widest = max_i64(mapping->widest, parts[i].count);
    }
    if (partitions) {
        mapping->covered = end;
        add_buckets(mappings->arena, mapping);
    }
    table_add(mappings, hash, mapping);
    return mapping;
}

const Mapping *mapping_linear(Table *mappings, const Target *target, DType dtype, int64_t count) {
    int64_t grain = VECTOR_BYTES / dtype_size(dtype), grains = ceil_div(count, grain);
    int64_t worthwhile = max_i64(1, grains / (FEWEST_BYTES_PER_TILE / VECTOR_BYTES));
    int64_t tiles = ceil_div(grains, ceil_div(grains, min_i64(target->tiles, worthwhile)));
    Part parts[MAX_TILES];
    int64_t begin = 0;
    for (int i = 0; i < tiles; i++) {
        int64_t end = min_i64(count, (i + 1) * grains / tiles * grain);
        parts[i] = (Part){begin, end - begin, i};
        begin = end;
    }
    return mapping_intern(mappings, 0, (int)tiles, parts);
}

const Mapping *mapping_repeated(Table *mappings, const Mapping *like, int64_t count) {
    Part parts[MAX_TILES];
    for (int i = 0; i < like->count; i++)
        parts[i] = (Part){0, count, 0};
    return mapping_intern(mappings, like->first_tile, like->count, parts);
}

const Mapping *mapping_share(Table *mappings, const Mapping *whole, int64_t share, int64_t shares) {
    Part parts[MAX_TILES];
    for (int i = 0; i < whole->count; i++) {
        int64_t count = whole->parts[i].count, skipped = count * share / shares;
        parts[i] = (Part){whole->parts[i].begin + skipped, count * (share + 1) / shares - skipped,
                          whole->parts[i].leader};
    }
    return mapping_intern(mappings, whole->first_tile, whole->count, parts);
}

const Mapping *mapping_packed(Table *mappings, const Mapping *regions) {
    if (regions->covered)
        return regions;
    Part parts[MAX_TILES];
    int64_t begin = 0;
    for (int i = 0; i < regions->count; i++) {
        parts[i] = (Part){begin, regions->parts[i].count, i};
        begin += parts[i].count;
    }
    return mapping_intern(mappings, regions->first_tile, regions->count, parts);
}

int64_t grid_splits(const Grid *grid, int axis) {
    return ceil_div(grid->extent[axis], grid->block[axis]);
}

int grid_tiles(const Grid *grid) {
    int64_t tiles = 1;
    for (int axis = 0; axis < GRID_AXES; axis++)
        tiles *= grid_splits(grid, axis);
    return (int)tiles;
}

void grid_block(const Grid *grid, int tile, int64_t *start, int64_t *size) {
    for (int axis = GRID_AXES - 1; axis >= 0; axis--) {
        start[axis] = 0;
        if (grid->block[axis] < grid->extent[axis]) {
            int splits = (int)grid_splits(grid, axis);
            start[axis] = tile % splits * grid->block[axis];
            tile /= splits;
        }
        size[axis] = min_i64(grid->block[axis], grid->extent[axis] - start[axis]);
    }
}

const Mapping *grid_regions(Table *mappings, const Grid *grid, int axis_count, const int *axes) {
    int64_t tile_stride[GRID_AXES], tiles = 1;
    for (int axis = GRID_AXES - 1; axis >= 0; axis--) {
        tile_stride[axis] = tiles;
        tiles *= grid_splits(grid, axis);
    }
    assert(tiles <= MAX_TILES);
    Part parts[MAX_TILES];
    for (int tile = 0; tile < tiles; tile++) {
        int64_t start[GRID_AXES], size[GRID_AXES];
        grid_block(grid, tile, start, size);
        Part part = {.count = 1};
        for (int i = 0; i < axis_count; i++) {
            int axis = axes[i];
            part.begin = part.begin * grid->extent[axis] + part.count * start[axis];
            part.count *= size[axis];
            part.leader += start[axis] / grid->block[axis] * tile_stride[axis];
        }
        parts[tile] = part;
    }
    return mapping_intern(mappings, 0, (int)tiles, parts);
}

Grid grid_partials(const Grid *grid, int axis) {
    Grid partials = *grid;
    partials.extent[axis] = grid_splits(grid, axis);
    partials.block[axis] = 1;
    return partials;
}

int64_t next_smaller_block(int64_t extent, int64_t block, int64_t grain) {
    int64_t grains = ceil_div(extent, grain), per_block = ceil_div(block, grain);
    return per_block > 1 ? grain * ceil_div(grains, ceil_div(grains, per_block - 1)) : 0;
}
