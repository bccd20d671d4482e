// The positions of a MaxPool's maxima, and scatters to those positions, which its gradient is.
//
// Each tile owns a range of the result, and receives the band of rows of the operand that can bear
// on that range. So a scatter by such positions, unlike any other, sends each update to few tiles.
#include "backend/lower/lowering.h"

#include <math.h>

#include "ops/views/shared.h"
#include "ops/windows/window.h"

enum { SPATIAL = 2 };

// One side of a pool, as planes of rows.
typedef struct Planes {
    int64_t count, rows, row_length;
    const int64_t *sizes; // Along the spatial axes.
} Planes;

typedef struct Bands {
    const Attr *params;
    int rank; // Spatial axes.
    int64_t taps;
    Planes cells, positions;
    DType dtype;
    const Mapping *owned, *received;
    ElementwiseLoop *combine; // For a scatter; NULL overwrites.
} Bands;

static Planes planes_of(Arena *arena, Type type) {
    int64_t *dims = NEW_ARRAY(arena, int64_t, type.rank);
    type_static_shape(type, dims);
    return (Planes){dims[0] * dims[1], dims[SPATIAL], dims_product(dims, SPATIAL + 1, type.rank),
                    dims + SPATIAL};
}

static int64_t plane_size(Planes planes) {
    return planes.rows * planes.row_length;
}

static Bands *bands_of(Arena *arena, const Node *pool, DType dtype) {
    Attr kernel = pool->params[WINDOW_KERNEL_SHAPE];
    Bands bands = {.params = pool->params,
                   .rank = kernel.count,
                   .taps = dims_product(kernel.ints, 0, kernel.count),
                   .cells = planes_of(arena, pool->inputs[0]->type),
                   .positions = planes_of(arena, pool->outputs[0]->type),
                   .dtype = dtype};
    return COPY_ARRAY(arena, Bands, &bands, 1);
}

// The start of the first row on the other side that bears on an element, or the end of the last.
static int64_t band_edge(const Bands *bands, bool of_cells, int64_t element, bool end) {
    Planes own = of_cells ? bands->positions : bands->cells;
    Planes other = of_cells ? bands->cells : bands->positions;
    int64_t stride = bands->params[WINDOW_STRIDES].ints[0];
    int64_t pad = bands->params[WINDOW_PADS].ints[0], reach = window_reach(bands->params, 0) - 1;
    int64_t row = element % plane_size(own) / own.row_length;
    if (of_cells)
        row = row * stride - pad + (end ? reach : 0);
    else
        row = end ? floor_div(row + pad, stride) : ceil_div(row + pad - reach, stride);
    row = max_i64(0, min_i64(row, other.rows - 1));
    return element / plane_size(own) * plane_size(other) + (row + end) * other.row_length;
}

static const Mapping *received_bands(Lowering *lowering, const Bands *bands, bool of_cells) {
    const Mapping *owned = bands->owned;
    Part parts[MAX_TILES];
    for (int i = 0; i < owned->count; i++) {
        Part own = owned->parts[i];
        int64_t begin = band_edge(bands, of_cells, own.begin, false);
        int64_t end = band_edge(bands, of_cells, own.begin + own.count - 1, true);
        parts[i] = (Part){begin, max_i64(1, end - begin), i};
        if (i > 0 && parts[i - 1].begin == begin && parts[i - 1].count == parts[i].count)
            parts[i].leader = parts[i - 1].leader;
    }
    return mapping_intern(&lowering->program->mappings, owned->first_tile, owned->count, parts);
}

// ---- Finding the maxima

// The cell of a plane that lies under a tap, or -1.
static int64_t cell_under(const Bands *bands, int64_t position, int64_t tap) {
    const Attr *params = bands->params;
    int64_t cell = 0, place = 1;
    for (int axis = bands->rank - 1; axis >= 0; axis--) {
        int64_t stops = bands->positions.sizes[axis], taps = params[WINDOW_KERNEL_SHAPE].ints[axis];
        int64_t at = position % stops * params[WINDOW_STRIDES].ints[axis] +
                     tap % taps * params[WINDOW_DILATIONS].ints[axis] -
                     params[WINDOW_PADS].ints[axis];
        if (at < 0 || at >= bands->cells.sizes[axis])
            return -1;
        cell += at * place;
        place *= bands->cells.sizes[axis];
        position /= stops;
        tap /= taps;
    }
    return cell;
}

static int64_t in_storage_order(const Bands *bands, int64_t cell) {
    if (!bands->params[MAX_POOL_STORAGE_ORDER].integer)
        return cell;
    int64_t index = 0;
    for (int axis = bands->rank - 1; axis >= 0; axis--) {
        index = index * bands->cells.sizes[axis] + cell % bands->cells.sizes[axis];
        cell /= bands->cells.sizes[axis];
    }
    return index;
}

// A loop is set up for each tap of each row, and an element takes a comparison and a selection.
static int64_t maxima_vertex_cycles(const Vertex *vertex) {
    enum { LOOP_CYCLES = 20 };
    const Bands *bands = vertex->state;
    int64_t rows = ceil_div(vertex->counts[0], bands->positions.sizes[bands->rank - 1]);
    return DECODING_CYCLES + rows * bands->taps * LOOP_CYCLES +
           scalar_loop_cycles(vertex->counts[0], 4 + 2 * bands->taps);
}

// The fields are the maxima, their positions and the band. The first of equal cells wins, and so
// does the first NaN.
static Status run_maxima_vertex(const Vertex *vertex) {
    const Bands *bands = vertex->state;
    Tensor maxima = {.dtype = bands->dtype, .count = vertex->counts[0], .data = vertex->fields[0]};
    Tensor band = {.dtype = bands->dtype, .count = vertex->counts[2], .data = vertex->fields[2]};
    int64_t *indices = vertex->fields[1], first = bands->received->parts[vertex->index].begin;
    for (int64_t i = 0; i < maxima.count; i++) {
        int64_t position = bands->owned->parts[vertex->index].begin + i, winner = -1;
        int64_t plane = position / plane_size(bands->positions) * plane_size(bands->cells);
        double best = -INFINITY;
        for (int64_t tap = 0; tap < bands->taps && !isnan(best); tap++) {
            int64_t cell = cell_under(bands, position, tap);
            double value = cell < 0 ? 0 : tensor_float(&band, plane + cell - first);
            if (cell >= 0 && (winner < 0 || !(value <= best))) {
                best = value;
                winner = cell;
            }
        }
        tensor_set_float(&maxima, i, best);
        indices[i] = winner < 0 ? -1 : plane + in_storage_order(bands, winner);
    }
    return STATUS_OK;
}

static const Codelet maxima_codelet = {maxima_vertex_cycles, run_maxima_vertex};

Status lower_maxima(Lowering *lowering, const NodeCall *op) {
    View *x = expr_view(lowering, op->inputs[0]->elements);
    Bands *bands = bands_of(lowering->arena, op->node, x->dtype);
    bands->owned =
        lowering_linear(lowering, x->dtype, bands->positions.count * plane_size(bands->positions));
    bands->received = received_bands(lowering, bands, true);
    Superstep superstep = {"find maxima", &maxima_codelet, bands, .needs = {{x, bands->received}},
                           .need_count = 1};
    for (int i = 0; i < 2; i++) {
        superstep.outputs[i] = lowering_variable(lowering, i ? DTYPE_INT64 : x->dtype, bands->owned,
                                                 node_label(lowering->node));
        bind_output(lowering, op, i,
                    expr_of(lowering, view_of_variable(lowering->arena, superstep.outputs[i])));
    }
    superstep_add(lowering, &superstep);
    return STATUS_OK;
}

// ---- Scattering to them

// An update takes a test of its position, a load, an addition and a store.
static int64_t unpool_vertex_cycles(const Vertex *vertex) {
    const Bands *bands = vertex->state;
    int64_t bytes = dtype_size(bands->dtype);
    return DECODING_CYCLES + local_copy_cycles(vertex->counts[0] * bytes) +
           scalar_loop_cycles(vertex->counts[2], 11);
}

// The fields are the result, what it starts as, the positions and the updates.
static Status run_unpool_vertex(const Vertex *vertex) {
    const Bands *bands = vertex->state;
    size_t size = (size_t)dtype_size(bands->dtype);
    const int64_t *indices = vertex->fields[2];
    memcpy(vertex->fields[0], vertex->fields[1], (size_t)vertex->counts[0] * size);
    for (int64_t i = 0; i < vertex->counts[2]; i++) {
        int64_t cell = indices[i] - bands->owned->parts[vertex->index].begin;
        if (cell < 0 || cell >= vertex->counts[0])
            continue;
        char *stored = (char *)vertex->fields[0] + (size_t)cell * size;
        const char *update = (char *)vertex->fields[3] + (size_t)i * size;
        if (bands->combine)
            bands->combine(1, stored, (const void *[]){stored, update}, (int[]){1, 1});
        else
            memcpy(stored, update, size);
    }
    return STATUS_OK;
}

static const Codelet unpool_codelet = {unpool_vertex_cycles, run_unpool_vertex};

// A window that misses the image has the position -1, which lies in no band of its own.
static bool every_window_meets_image(const Node *pool) {
    const Attr *params = pool->params;
    int rank = params[WINDOW_KERNEL_SHAPE].count;
    for (int axis = 0; axis < rank; axis++) {
        int64_t size = pool->inputs[0]->type.dims[SPATIAL + axis].value;
        int64_t last = pool->outputs[0]->type.dims[SPATIAL + axis].value - 1;
        int64_t pad = params[WINDOW_PADS].ints[axis];
        if (pad >= window_reach(params, axis) || params[WINDOW_DILATIONS].ints[axis] > size ||
            last * params[WINDOW_STRIDES].ints[axis] - pad >= size)
            return false;
    }
    return true;
}

// The MaxPool whose positions these are, in their order; or NULL.
static const Node *pool_behind(const Binding *indices) {
    while (indices->recipe && indices->recipe->op->id == OP_RESHAPE)
        indices = indices->ingredients[0];
    const Node *pool = indices->recipe;
    return pool && pool->op->id == OP_MAX_POOL && indices->output_index == 1 &&
                   !pool->params[MAX_POOL_STORAGE_ORDER].integer && every_window_meets_image(pool)
               ? pool
               : NULL;
}

View *scatter_to_maxima(Lowering *lowering, const NodeCall *op) {
    const Binding *table = op->inputs[0];
    const Node *pool = pool_behind(op->inputs[1]);
    if (!pool || op->node->op->id != OP_SCATTER_ELEMENTS || table->rank != 1 ||
        table->dims[0] != type_static_count(pool->inputs[0]->type))
        return NULL;
    Bands *bands = bands_of(lowering->arena, pool, table->dtype);
    bands->combine = scatter_reduction_loop(lowering->builder->ops, op->node, table->dtype);
    bands->owned = lowering_linear(lowering, table->dtype, table->dims[0]);
    bands->received = received_bands(lowering, bands, false);
    Superstep superstep = {"scatter to maxima", &unpool_codelet, bands, .need_count = 3};
    for (int i = 0; i < superstep.need_count; i++)
        superstep.needs[i] = (Need){expr_view(lowering, op->inputs[i]->elements),
                                    i == 0 ? bands->owned : bands->received};
    superstep.outputs[0] =
        lowering_variable(lowering, table->dtype, bands->owned, node_label(lowering->node));
    superstep_add(lowering, &superstep);
    return view_of_variable(lowering->arena, superstep.outputs[0]);
}
