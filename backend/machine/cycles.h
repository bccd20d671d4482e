// What work costs on one tile, in tile cycles. Planners and the profile use the same formulas.
#pragma once

#include "backend/target.h"
#include "ops/opcode.h"

enum {
    // What hardware spends on starting a compute set, beyond its slowest vertex.
    COMPUTE_SET_CYCLES = 70,
    COPY_LAUNCH_CYCLES = 288,
    // For a general kernel to decode its list of regions.
    DECODING_CYCLES = WORKERS * (33 + 30),
    // For the receiver of an exchange to turn to another sender. Assumed.
    FRAGMENT_CYCLES = 2,
    // For the first bytes of an exchange to cross the chip.
    LATENCY_CYCLES = 100,
    // To bring two chips to the start of a copy between them.
    CHIP_SYNC_CYCLES = 600,
};

// What an exchange costs however little it moves.
static inline int64_t exchange_overhead(const Target *target) {
    return target->sync_cycles + LATENCY_CYCLES;
}

// One op of an elementwise expression.
typedef struct MapOp {
    OpCode code;
    DType from, to; // Of its widest operand, and of its result.
    int tensor_operands;
    bool has_scalar;
} MapOp;

// An elementwise kernel: a fixed cost, and a loop that each worker runs over its share.
typedef struct MapCost {
    int overhead;
    int loop_elements;  // That one pass handles,
    double loop_cycles; // in so many worker cycles.
} MapCost;

// `bytes` is what a fused kernel loads and stores for each element, and `half` says that all of
// those are float16.
MapCost map_cost(int op_count, const MapOp *ops, int bytes, bool half);
int64_t map_cycles(MapCost cost, int64_t count);

typedef struct MatrixUnit {
    int inputs, outputs; // Of one pass; 0 if it cannot multiply the type.
    int row_cycles, setup_cycles;
} MatrixUnit;

MatrixUnit matrix_unit(const Target *target, DType dtype, DType partials);
// Of `groups` products [m, k] x [k, n], by whichever kernel is the fastest.
int64_t product_cycles(const Target *target, DType dtype, DType partials, int64_t groups, int64_t m,
                       int64_t k, int64_t n);
// Of reducing the middle axis of [outer, reduced, inner].
int64_t reduce_cycles(DType dtype, int64_t outer, int64_t reduced, int64_t inner);
// Of adding up the partials of a product, whose kernel streams through them.
int64_t add_partials_cycles(int64_t bytes);
// Of looking at `indices` indices, and moving `bytes` for each of `hits` of them, in each of some
// lists. One worker takes a whole list, in order.
int64_t index_cycles(int64_t lists, int64_t indices, int64_t hits, int64_t bytes);
// Of a plain loop that takes some worker cycles for each item.
int64_t scalar_loop_cycles(int64_t items, int64_t worker_cycles);
// Of copying contiguous bytes within a tile.
int64_t local_copy_cycles(int64_t bytes);
// Of sending bytes to the chip that is `hops` away.
int64_t link_cycles(const Target *target, int hops, int64_t bytes);
// Of putting elements that are not contiguous in order.
int64_t rearrange_cycles(int64_t elements);
