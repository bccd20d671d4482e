// The geometry that convolutions and pools share. A window slides over an image; each place where
// it stops is a position, and each of its own cells is a tap.
#pragma once

#include "ops/kernel.h"

extern const char *const window_auto_pads[];

#define WINDOW_PARAM_SPECS(needs_kernel)                                                           \
    {"auto_pad", PARAM_STRING, ROLE_CHOICE, STRING_ATTR("NOTSET"), .choices = window_auto_pads},   \
        {"kernel_shape", PARAM_INTS, ROLE_WINDOW, .required = (needs_kernel)},                     \
        {"strides", PARAM_INTS, .role = ROLE_WINDOW},                                              \
        {"dilations", PARAM_INTS, .role = ROLE_WINDOW}, {                                          \
        "pads", PARAM_INTS, .role = ROLE_WINDOW_PADS                                               \
    }

// How many cells of the image the window spans along a spatial axis.
static inline int64_t window_reach(const Attr *params, int axis) {
    return (params[WINDOW_KERNEL_SHAPE].ints[axis] - 1) * params[WINDOW_DILATIONS].ints[axis] + 1;
}

// How many taps an AveragePool counts at one position along a spatial axis of `size`: those within
// the image, or within it and its pads.
int64_t window_counted_taps(const Attr *params, int axis, int64_t size, int64_t position);

// Sets dims[2] and on to the number of positions along each spatial axis of x.
Status window_positions(Builder *builder, const Attr *params, Type x, bool ceil_mode, Dim *dims);

// Neighbouring positions at which one tap falls within the image.
typedef struct Segment {
    int64_t tap, position, cell, count; // The first three are row-major indices.
} Segment;

typedef struct Window {
    int64_t taps, positions, cells;
    int64_t step;            // In cells, between the positions of a segment.
    const Segment *segments; // In order of their taps.
    int64_t segment_count;
} Window;

// For the kernel's node, given tensors with the spatial sizes of the image and of the positions.
// The second must not be empty.
Status window_new(Kernel *kernel, const Tensor *image, const Tensor *positions, Window *window);
