// A copy is reduced to as few axes as its strides allow, and then done one plane at a time.
#include "ops/views/strided.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "ir/tensor.h"

// A transposed plane is copied in squares that stay in the cache.
enum { TILE_SIDE = 32, CACHE_LINE = 64 };

typedef struct Axis {
    int64_t length, to, from; // The strides are in bytes.
} Axis;

void strided_dense(int rank, const int64_t *dims, int64_t *strides) {
    uint64_t stride = 1; // It can wrap only in an empty array, whose strides are never followed.
    for (int axis = rank - 1; axis >= 0; axis--) {
        strides[axis] = (int64_t)stride;
        stride *= (uint64_t)dims[axis];
    }
}

// Inlined with a constant size, the memcpy is one load and one store.
__attribute__((always_inline)) static inline void copy_each(size_t size, Axis rows, Axis columns,
                                                            char *to, const char *from) {
    for (int64_t row = 0; row < rows.length; row++)
        for (int64_t column = 0; column < columns.length; column++)
            memcpy(to + row * rows.to + column * columns.to,
                   from + row * rows.from + column * columns.from, size);
}

typedef uint32_t Quad __attribute__((vector_size(16)));

typedef uint64_t Halves __attribute__((vector_size(16)));

// The first halves of both go to one row, and the second halves to the next.
static void store_halves(char *to, int64_t stride, Quad left, Quad right) {
    Halves first = {((Halves)left)[0], ((Halves)right)[0]};
    Halves second = {((Halves)left)[1], ((Halves)right)[1]};
    memcpy(to, &first, sizeof first);
    memcpy(to + stride, &second, sizeof second);
}

// Transposes four-byte elements sixteen at a time.
static void copy_quads(Axis rows, Axis columns, char *to, const char *from) {
    for (int64_t row = 0; row < rows.length; row += 4) {
        for (int64_t column = 0; column < columns.length; column += 4) {
            const char *source = from + row * 4 + column * columns.from;
            Quad a, b, c, d;
            memcpy(&a, source, sizeof a);
            memcpy(&b, source + columns.from, sizeof b);
            memcpy(&c, source + 2 * columns.from, sizeof c);
            memcpy(&d, source + 3 * columns.from, sizeof d);
            Quad ab_low = {a[0], b[0], a[1], b[1]}, ab_high = {a[2], b[2], a[3], b[3]};
            Quad cd_low = {c[0], d[0], c[1], d[1]}, cd_high = {c[2], d[2], c[3], d[3]};
            char *target = to + row * rows.to + column * 4;
            store_halves(target, rows.to, ab_low, cd_low);
            store_halves(target + 2 * rows.to, rows.to, ab_high, cd_high);
        }
    }
}

static void copy_block(size_t size, Axis rows, Axis columns, char *to, const char *from) {
    if (size == 4 && rows.from == 4 && columns.to == 4 && rows.length % 4 == 0 &&
        columns.length % 4 == 0)
        copy_quads(rows, columns, to, from);
    else if (size == 1)
        copy_each(1, rows, columns, to, from);
    else if (size == 2)
        copy_each(2, rows, columns, to, from);
    else if (size == 4)
        copy_each(4, rows, columns, to, from);
    else if (size == 8)
        copy_each(8, rows, columns, to, from);
    else
        copy_each(size, rows, columns, to, from);
}

static bool reads_across(Axis rows, Axis columns) {
    return rows.from != 0 && llabs(rows.from) < llabs(columns.from);
}

static void prefetch(const char *start, int64_t length) {
    for (int64_t at = 0; at < length; at += CACHE_LINE)
        __builtin_prefetch(start + at);
}

static void copy_plane(size_t size, Axis rows, Axis columns, char *to, const char *from) {
    if (!reads_across(rows, columns)) {
        copy_block(size, rows, columns, to, from);
        return;
    }
    bool dense = rows.from == (int64_t)size && columns.from == rows.length * rows.from;
    for (int64_t column = 0; column < columns.length; column += TILE_SIDE) {
        Axis across = {min_i64(TILE_SIDE, columns.length - column), columns.to, columns.from};
        // The processor cannot foresee reads across lines, so the next band is fetched in order.
        int64_t next = dense ? min_i64(TILE_SIDE, columns.length - column - across.length) : 0;
        for (int64_t row = 0; row < rows.length; row += TILE_SIDE) {
            Axis down = {min_i64(TILE_SIDE, rows.length - row), rows.to, rows.from};
            if (next > 0)
                prefetch(from + (column + TILE_SIDE) * columns.from + row * next * rows.from,
                         down.length * next * rows.from);
            copy_block(size, down, across, to + row * rows.to + column * columns.to,
                       from + row * rows.from + column * columns.from);
        }
    }
}

// Drops axes of length 1, and joins neighbours that one stride covers. Returns how many are left.
static int merge_axes(int64_t size, int rank, const int64_t *dims, const int64_t *to_strides,
                      const int64_t *from_strides, Axis *axes) {
    int count = 0;
    for (int i = 0; i < rank; i++) {
        if (dims[i] == 1)
            continue;
        Axis axis = {dims[i], to_strides[i] * size, from_strides[i] * size};
        if (count > 0 && axes[count - 1].to == axis.to * axis.length &&
            axes[count - 1].from == axis.from * axis.length)
            axis.length *= axes[--count].length;
        axes[count++] = axis;
    }
    return count;
}

// Removes and returns the axis that makes the best plane with `columns`.
static Axis take_rows(Axis *axes, int *count, Axis columns) {
    if (*count == 0)
        return (Axis){.length = 1};
    int best = *count - 1;
    for (int i = 0; i < *count; i++)
        if (reads_across(axes[i], columns) &&
            (axes[best].from == 0 || reads_across(axes[i], axes[best])))
            best = i;
    Axis rows = axes[best];
    --*count;
    memmove(&axes[best], &axes[best + 1], (size_t)(*count - best) * sizeof(Axis));
    return rows;
}

void strided_copy(size_t size, int rank, const int64_t *dims, void *to, const int64_t *to_strides,
                  const void *from, const int64_t *from_strides) {
    for (int i = 0; i < rank; i++)
        if (dims[i] == 0)
            return;
    Axis axes[MAX_RANK];
    int count = merge_axes((int64_t)size, rank, dims, to_strides, from_strides, axes);
    // A run that is contiguous on both sides is one wide element.
    if (count > 0 && axes[count - 1].to == (int64_t)size && axes[count - 1].from == (int64_t)size)
        size *= (size_t)axes[--count].length;
    Axis columns = count > 0 ? axes[--count] : (Axis){.length = 1};
    Axis rows = take_rows(axes, &count, columns);

    int64_t position[MAX_RANK] = {0}, to_offset = 0, from_offset = 0;
    for (;;) {
        copy_plane(size, rows, columns, (char *)to + to_offset, (const char *)from + from_offset);
        int i = count - 1;
        for (; i >= 0 && ++position[i] == axes[i].length; i--) {
            to_offset -= axes[i].to * (axes[i].length - 1);
            from_offset -= axes[i].from * (axes[i].length - 1);
            position[i] = 0;
        }
        if (i < 0)
            return;
        to_offset += axes[i].to;
        from_offset += axes[i].from;
    }
}

void strided_gather(size_t size, int rank, const int64_t *dims, void *to, const void *from,
                    const int64_t *from_strides) {
    int64_t to_strides[MAX_RANK];
    strided_dense(rank, dims, to_strides);
    strided_copy(size, rank, dims, to, to_strides, from, from_strides);
}
