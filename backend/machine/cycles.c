// The cycle formulas. They follow the estimates that poplibs gives for its kernels, where it has
// one; docs/simulator.md lists them. Workers take turns, so a worker cycle is WORKERS tile cycles.
#include "backend/machine/cycles.h"

#include <math.h>
#include <stddef.h>

#include "base/arena.h"

#include "base/checked.h"

// Worker cycles for the simplest operation on float64, which the chip does not have. Assumed.
enum { SOFTWARE_FLOAT_CYCLES = 30 };

static bool has_vector_instructions(DType dtype) {
    return dtype_is_float(dtype) && dtype != DTYPE_FLOAT64;
}

// ---- Elementwise

// Worker cycles for one pass of a loop, loads and stores included, and the elements that it does.
typedef struct Rate {
    int cycles, elements;
} Rate;

enum { FLOAT32, FLOAT16, INT32, INT64, RATE_COLUMNS };

typedef struct RateRow {
    OpCode codes[12];
    bool has_second_operand;
    Rate rates[RATE_COLUMNS];
} RateRow;

// Ops with no published rate are priced like a relative.
static const RateRow rate_rows[] = {
    {{OP_ADD, OP_SUB}, true, {{3, 2}, {3, 4}, {7, 1}, {11, 1}}},
    {{OP_MUL}, true, {{3, 2}, {3, 4}, {7, 1}, {30, 1}}},
    {{OP_DIV}, true, {{10, 2}, {21, 4}, {277, 1}, {130, 1}}},
    {{OP_MOD}, true, {{133, 2}, {300, 4}, {292, 1}, {166, 1}}},
    {{OP_MAX, OP_MIN}, true, {{3, 2}, {4, 4}, {7, 1}, {15, 1}}},
    {{OP_POW}, true, {{312, 1}, {325, 1}, {32, 1}, {120, 1}}},
    {{OP_EQUAL, OP_LESS, OP_LESS_OR_EQUAL, OP_GREATER, OP_GREATER_OR_EQUAL},
     true,
     {{14, 4}, {9, 4}, {22, 4}, {48, 4}}},
    {{OP_IS_NAN}, false, {{14, 4}, {9, 4}}},
    {{OP_AND, OP_OR, OP_XOR}, true, {[INT32] = {7, 4}}},
    {{OP_NOT}, false, {[INT32] = {6, 4}}},
    {{OP_BITWISE_AND, OP_BITWISE_OR, OP_BITWISE_XOR, OP_BIT_SHIFT},
     true,
     {[INT32] = {7, 1}, {9, 1}}},
    {{OP_NEG}, false, {{2, 2}, {2, 4}, {6, 1}, {9, 1}}},
    {{OP_ABS, OP_SIGN}, false, {{5, 1}, {5, 1}, {6, 1}, {14, 1}}},
    {{OP_FLOOR, OP_CEIL, OP_ROUND}, false, {{6, 2}, {6, 4}}},
    {{OP_EXP}, false, {{6, 2}, {4, 4}}},
    {{OP_LOG}, false, {{12, 2}, {4, 4}}},
    {{OP_TANH}, false, {{12, 2}, {4, 4}}},
    {{OP_SIGMOID}, false, {{12, 2}, {6, 4}}},
    {{OP_SQRT}, false, {{10, 2}, {23, 4}, {114, 1}}},
    {{OP_SIN, OP_COS, OP_TAN}, false, {{2304, 1}, {25, 1}}},
    {{OP_EXPM1, OP_LOG1P, OP_ASIN, OP_ACOS, OP_ATAN, OP_SINH, OP_COSH, OP_ASINH, OP_ACOSH, OP_ATANH,
      OP_ERF},
     false,
     {{41, 1}, {13, 1}}},
    {{OP_ATAN2}, true, {{312, 1}, {325, 1}}},
    {{OP_WHERE}, true, {{5, 1}, {5, 1}, {5, 1}, {9, 1}}},
};

static bool has_code(const RateRow *row, OpCode code) {
    for (int i = 0; i < COUNT_OF(row->codes); i++)
        if (row->codes[i] == code)
            return true;
    return false;
}

static int rate_column(DType dtype) {
    if (dtype_is_float(dtype))
        return dtype == DTYPE_FLOAT32 ? FLOAT32 : FLOAT16;
    return dtype_size(dtype) == 8 ? INT64 : INT32;
}

static bool is_cast(MapOp op) {
    return op.code == OP_CAST || op.code == OP_CHANGE_PRECISION;
}

static Rate cast_rate(DType from, DType to) {
    if (dtype_is_float(from) && dtype_is_float(to))
        return to == DTYPE_FLOAT32 ? (Rate){1, 2} : (Rate){2, 4};
    return (Rate){dtype_size(to) == 8 ? 4 : 2, 1};
}

static Rate op_rate(MapOp op) {
    if (op.from == DTYPE_FLOAT64 || op.to == DTYPE_FLOAT64) {
        op.from = op.to = DTYPE_FLOAT32;
        return (Rate){SOFTWARE_FLOAT_CYCLES * op_rate(op).cycles, 1};
    }
    if (is_cast(op))
        return cast_rate(op.from, op.to);
    int column = rate_column(op.from);
    for (size_t i = 0; i < sizeof rate_rows / sizeof rate_rows[0]; i++) {
        const RateRow *row = &rate_rows[i];
        if (!has_code(row, op.code) || row->rates[column].cycles == 0)
            continue;
        // A second operand that is in a register saves its load.
        Rate rate = row->rates[column];
        rate.cycles -= op.tensor_operands == 1 && row->has_second_operand;
        return rate;
    }
    return (Rate){column == INT64 ? 9 : 6, 1};
}

static int op_overhead(MapOp op) {
    if (is_cast(op))
        return 12 + WORKERS * 39;
    if (op.has_scalar)
        return 11 + WORKERS * 20;
    if (op.tensor_operands > 1)
        return 11 + WORKERS * (op.from == DTYPE_FLOAT32 ? 29 : 26);
    return 20 + WORKERS * (op.code == OP_EXP ? 33 : 17);
}

// A function that is computed in software works in float32 registers for either type. It takes
// fewer terms if only float16 goes in and comes out.
static Rate fused_rate(MapOp op, bool half) {
    Rate rate = op_rate(op);
    if (!half || op.from != DTYPE_FLOAT32 || op.to != DTYPE_FLOAT32)
        return rate;
    op.from = op.to = DTYPE_FLOAT16;
    Rate shorter = op_rate(op);
    return shorter.elements == 1 && shorter.cycles < rate.cycles ? shorter : rate;
}

// A fused kernel keeps its intermediate values in registers, so each op sheds its loads, and it is
// bound either by its arithmetic or by the one vector that a cycle can load or store.
MapCost map_cost(int op_count, const MapOp *ops, int bytes, bool half) {
    if (op_count == 1)
        return (MapCost){op_overhead(ops[0]), op_rate(ops[0]).elements, op_rate(ops[0]).cycles};
    MapCost cost = {.loop_elements = 1};
    double arithmetic = 0;
    for (int i = 0; i < op_count; i++) {
        Rate rate = fused_rate(ops[i], half);
        arithmetic += (double)max_i64(1, rate.cycles - ops[i].tensor_operands) / rate.elements;
        cost.overhead = (int)max_i64(cost.overhead, op_overhead(ops[i]));
        cost.loop_elements = (int)max_i64(cost.loop_elements, rate.elements);
    }
    cost.loop_cycles = cost.loop_elements * fmax(arithmetic, (double)bytes / VECTOR_BYTES);
    return cost;
}

int64_t map_cycles(MapCost cost, int64_t count) {
    int64_t passes = ceil_div(ceil_div(count, WORKERS), cost.loop_elements);
    return cost.overhead + WORKERS * (int64_t)ceil(cost.loop_cycles * (double)passes);
}

// ---- Products

MatrixUnit matrix_unit(const Target *target, DType dtype, DType partials) {
    if (dtype == DTYPE_FLOAT32)
        return (MatrixUnit){8, target->matrix_units, 8, 157};
    if (dtype == DTYPE_FLOAT16)
        return (MatrixUnit){16, partials == DTYPE_FLOAT16 ? target->matrix_units : 8, 4, 140};
    return (MatrixUnit){0};
}

// The unit is loaded with a block of weights, and the workers stream their rows through it.
static int64_t matrix_unit_cycles(MatrixUnit unit, int64_t rows, int64_t k, int64_t columns) {
    int64_t loads = ceil_div(k, unit.inputs) * ceil_div(columns, unit.outputs);
    int64_t streaming = ceil_div(rows, WORKERS) * WORKERS * unit.row_cycles;
    return loads * (streaming + unit.setup_cycles + 2 * (int64_t)unit.outputs);
}

// Each result is one worker's dot product.
static int64_t dot_product_cycles(DType dtype, int64_t results, int64_t k) {
    int64_t each = has_vector_instructions(dtype) ? ceil_div(k * dtype_size(dtype), VECTOR_BYTES)
                                                  : k * (dtype_size(dtype) == 8 ? 30 : 5);
    return scalar_loop_cycles(results, 6 + each);
}

int64_t product_cycles(const Target *target, DType dtype, DType partials, int64_t groups, int64_t m,
                       int64_t k, int64_t n) {
    int64_t cycles = dot_product_cycles(dtype, groups * m * n, k);
    MatrixUnit unit = matrix_unit(target, dtype, partials);
    if (unit.inputs == 0)
        return cycles;
    int64_t one = min_i64(matrix_unit_cycles(unit, m, k, n), matrix_unit_cycles(unit, n, k, m));
    return min_i64(cycles, 100 + groups * one);
}

// ---- The rest

int64_t scalar_loop_cycles(int64_t items, int64_t worker_cycles) {
    return 20 + WORKERS * (17 + ceil_div(items, WORKERS) * worker_cycles);
}

int64_t reduce_cycles(DType dtype, int64_t outer, int64_t reduced, int64_t inner) {
    bool vectors = has_vector_instructions(dtype);
    int64_t width = vectors ? VECTOR_BYTES / dtype_size(dtype) : 1;
    int64_t each = vectors ? 1 : dtype == DTYPE_FLOAT64 ? SOFTWARE_FLOAT_CYCLES : 3;
    if (inner == 1)
        return DECODING_CYCLES + scalar_loop_cycles(outer, 12 + each * (reduced / width));
    return DECODING_CYCLES +
           scalar_loop_cycles(outer * ceil_div(inner, width), 10 + each * reduced);
}

int64_t add_partials_cycles(int64_t bytes) {
    return scalar_loop_cycles(ceil_div(bytes, VECTOR_BYTES), 1) + WORKERS * (int64_t)10;
}

int64_t index_cycles(int64_t lists, int64_t indices, int64_t hits, int64_t bytes) {
    return scalar_loop_cycles(lists, 16 * indices + hits * (4 + 2 * ceil_div(bytes, VECTOR_BYTES)));
}

int64_t local_copy_cycles(int64_t bytes) {
    return COPY_LAUNCH_CYCLES + ceil_div(bytes, VECTOR_BYTES);
}

// The chips stand in a row, and two links join each to the next (assumed).
int64_t link_cycles(const Target *target, int hops, int64_t bytes) {
    const double hop_nanoseconds = 650, bytes_per_nanosecond = 2 * 14.6;
    return (int64_t)ceil(target->gigahertz *
                         (hops * hop_nanoseconds + (double)bytes / bytes_per_nanosecond));
}

int64_t rearrange_cycles(int64_t elements) {
    return COPY_LAUNCH_CYCLES + ceil_div(5 * elements, 4);
}
