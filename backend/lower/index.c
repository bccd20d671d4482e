// Gathers and scatters. Each is restated as picking rows from tables [batches, rows, columns]. The
// table is cut over the tiles and stays there; the indices go to it, and each tile serves those
// that fall in its rows.
#include "backend/lower/lowering.h"

#include <inttypes.h>

#include "ops/elementwise/loops.h"
#include "ops/views/shared.h"

enum { BATCHES, ROWS, PICKS, COLUMNS };
enum { FEWEST_SHARED_PICKS = 64 }; // That are worth a copy of a table.

typedef struct Lookup {
    Grid grid;
    int coordinates; // That make up one pick, and their ranges:
    int64_t ranges[MAX_RANK];
    bool shared; // All batches have the same picks.
    DType index_dtype;
    int element_bytes;
    bool scatters;
    bool adds; // So its picks can be shared out among copies of the table, which are then summed.
    ElementwiseLoop *combine; // For a scatter; NULL overwrites.
} Lookup;

// ---- The kernel

// Costs do not depend on data, so the picks are taken to fall evenly on the rows. A gather also
// writes the zeros of those that miss.
static int64_t block_cycles(const Lookup *lookup, const int64_t *size) {
    int64_t hits =
        ceil_div(size[PICKS], lookup->scatters ? lookup->grid.extent[ROWS] / size[ROWS] : 1);
    return index_cycles(size[BATCHES], size[PICKS] * lookup->coordinates, hits,
                        size[COLUMNS] * lookup->element_bytes);
}

static int64_t lookup_vertex_cycles(const Vertex *vertex) {
    const Lookup *lookup = vertex->state;
    int64_t start[GRID_AXES], size[GRID_AXES];
    grid_block(&lookup->grid, vertex->index, start, size);
    return block_cycles(lookup, size);
}

static Status picked_row(const Vertex *vertex, int64_t pick, int64_t *row) {
    const Lookup *lookup = vertex->state;
    const void *indices = vertex->fields[1];
    *row = 0;
    for (int i = 0; i < lookup->coordinates; i++) {
        int64_t at = pick * lookup->coordinates + i, range = lookup->ranges[i];
        int64_t index = lookup->index_dtype == DTYPE_INT32 ? ((const int32_t *)indices)[at]
                                                           : ((const int64_t *)indices)[at];
        if (index < -range || index >= range)
            return fail(vertex->error, STATUS_INVALID,
                        "index %" PRId64 " is out of range for an axis of size %" PRId64, index,
                        range);
        *row = *row * range + (index < 0 ? index + range : index);
    }
    return STATUS_OK;
}

// The fields are the results, the indices and the table; for a scatter, the table, the indices and
// the updates. A gather gives zeros for the picks that fall on other tiles.
static Status run_lookup_vertex(const Vertex *vertex) {
    const Lookup *lookup = vertex->state;
    int64_t start[GRID_AXES], size[GRID_AXES];
    grid_block(&lookup->grid, vertex->index, start, size);
    size_t bytes = (size_t)(size[COLUMNS] * lookup->element_bytes);
    char *table = vertex->fields[lookup->scatters ? 0 : 2];
    char *picked = vertex->fields[lookup->scatters ? 2 : 0];
    for (int64_t batch = 0; batch < size[BATCHES]; batch++, table += (size_t)size[ROWS] * bytes) {
        for (int64_t pick = 0; pick < size[PICKS]; pick++, picked += bytes) {
            int64_t row;
            TRY(picked_row(vertex, (lookup->shared ? 0 : batch * size[PICKS]) + pick, &row));
            row -= start[ROWS];
            char *stored = row >= 0 && row < size[ROWS] ? table + (size_t)row * bytes : NULL;
            if (!lookup->scatters && stored)
                memcpy(picked, stored, bytes);
            else if (!lookup->scatters)
                memset(picked, 0, bytes);
            else if (stored && lookup->combine)
                lookup->combine(size[COLUMNS], stored, (const void *[]){stored, picked},
                                (int[]){1, 1});
            else if (stored)
                memcpy(stored, picked, bytes);
        }
    }
    return STATUS_OK;
}

static const Codelet lookup_codelet = {lookup_vertex_cycles, run_lookup_vertex};

// ---- Planning

// Cycles, with a cycle added for each byte of the fullest tile, so that a table is spread out.
static int64_t lookup_cost(const Target *target, const Lookup *lookup, const Grid *grid) {
    const int64_t *block = grid->block;
    int64_t row_bytes = block[COLUMNS] * lookup->element_bytes,
            picks = block[BATCHES] * block[PICKS];
    int64_t bytes = block[BATCHES] * block[ROWS] * row_bytes + picks * row_bytes +
                    picks * lookup->coordinates * dtype_size(lookup->index_dtype);
    int64_t cost = bytes + block_cycles(lookup, block);
    if (!lookup->scatters && block[ROWS] < grid->extent[ROWS])
        cost += exchange_overhead(target) + COMPUTE_SET_CYCLES +
                picks * row_bytes / target->exchange_bytes + add_partials_cycles(picks * row_bytes);
    int64_t table_bytes = block[BATCHES] * block[ROWS] * row_bytes;
    if (lookup->scatters && block[PICKS] < grid->extent[PICKS])
        cost += exchange_overhead(target) + COMPUTE_SET_CYCLES + table_bytes +
                table_bytes / target->exchange_bytes + add_partials_cycles(table_bytes);
    return cost;
}

// How many picks of a scatter a tile has room for at a time.
static int64_t picks_per_pass(const Target *target, const Lookup *lookup, const int64_t *block) {
    int64_t bytes = block[COLUMNS] * lookup->element_bytes +
                    lookup->coordinates * (int64_t)dtype_size(lookup->index_dtype);
    return max_i64(1, target->tile_bytes / 4 / max_i64(1, block[BATCHES] * bytes));
}

static void plan_lookup(const Target *target, Lookup *lookup) {
    Grid grid = lookup->grid;
    const int64_t *extent = grid.extent;
    int64_t *block = grid.block, best = INT64_MAX, grain = max_i64(1, 4 / lookup->element_bytes);
    block[BATCHES] = ceil_div(extent[BATCHES], target->tiles);
    int64_t tiles = target->tiles / grid_splits(&grid, BATCHES);
    for (block[COLUMNS] = extent[COLUMNS]; block[COLUMNS] && grid_splits(&grid, COLUMNS) <= tiles;
         block[COLUMNS] = next_smaller_block(extent[COLUMNS], block[COLUMNS], grain)) {
        int64_t left = tiles / grid_splits(&grid, COLUMNS);
        for (block[ROWS] = extent[ROWS]; block[ROWS] && grid_splits(&grid, ROWS) <= left;
             block[ROWS] = next_smaller_block(extent[ROWS], block[ROWS], 1)) {
            int64_t shares = left / grid_splits(&grid, ROWS);
            block[PICKS] =
                min_i64(extent[PICKS], max_i64(WORKERS, ceil_div(extent[PICKS], shares)));
            // Otherwise a scatter's rows each have one home, so all its picks go to every tile.
            if (lookup->scatters && (!lookup->adds || block[PICKS] < FEWEST_SHARED_PICKS ||
                                     block[PICKS] > picks_per_pass(target, lookup, block)))
                block[PICKS] = extent[PICKS];
            int64_t cost = lookup_cost(target, lookup, &grid);
            if (cost < best) {
                best = cost;
                lookup->grid = grid;
            }
        }
    }
}

// ---- Restating the ops

typedef struct Operands {
    Array table, indices, updates;
    int axis; // That an op by elements indexes, which is moved to the end; otherwise -1.
} Operands;

// The part of an array that lies within the extents of the indices, on all axes but the last.
static Array within_indices(Arena *arena, Array x, Array indices) {
    for (int axis = 0; axis < x.rank - 1; axis++)
        x = array_sliced(arena, x, axis, 0, 1, indices.dims[axis]);
    return x;
}

static Lookup restate(Lowering *lowering, const NodeCall *op, Operands *operands) {
    const Node *node = op->node;
    int code = node->op->id;
    Array table = binding_array(lowering, op->inputs[0]);
    Array indices = binding_array(lowering, op->inputs[1]);
    Lookup lookup = {.coordinates = 1,
                     .shared = code == OP_GATHER,
                     .index_dtype = indices.view->dtype,
                     .element_bytes = dtype_size(table.view->dtype),
                     .scatters = node->operand_count > 2};
    lookup.adds = lookup.scatters && dtype_is_float(table.view->dtype) &&
                  string_equal(node->params[op_param_index(node->op, "reduction")].string, "add");
    Array updates = lookup.scatters ? binding_array(lowering, op->inputs[2]) : indices;
    int first =
        code == OP_SCATTER_ND ? 0 : (int)node->params[lookup.scatters ? SCATTER_AXIS : 0].integer;
    operands->axis = code == OP_GATHER_ELEMENTS || code == OP_SCATTER_ELEMENTS ? first : -1;
    if (operands->axis >= 0) {
        first = table.rank - 1;
        table = array_axis_moved(lowering->arena, table, operands->axis, first);
        indices = array_axis_moved(lowering->arena, indices, operands->axis, first);
        updates = array_axis_moved(lowering->arena, updates, operands->axis, first);
    } else if (code != OP_GATHER) {
        lookup.coordinates = (int)indices.dims[indices.rank - 1];
    }
    *operands = (Operands){table, indices, updates, operands->axis};
    int end = first + lookup.coordinates;
    memcpy(lookup.ranges, table.dims + first, (size_t)lookup.coordinates * sizeof(int64_t));
    int64_t *extent = lookup.grid.extent;
    extent[BATCHES] = dims_product(lookup.shared ? table.dims : indices.dims, 0, first);
    extent[ROWS] = dims_product(table.dims, first, end);
    extent[PICKS] =
        indices.view->count / lookup.coordinates / (lookup.shared ? 1 : extent[BATCHES]);
    extent[COLUMNS] = dims_product(table.dims, end, table.rank);
    plan_lookup(lowering->target, &lookup);
    return lookup;
}

static Need indices_need(Lowering *lowering, const Lookup *lookup, View *indices) {
    Grid grid = lookup->grid;
    grid.extent[PICKS] *= lookup->coordinates;
    grid.block[PICKS] *= lookup->coordinates;
    const int axes[] = {BATCHES, PICKS};
    return grid_need(lowering, indices, &grid, 2 - lookup->shared, axes + lookup->shared);
}

static Need table_need(Lowering *lowering, const Lookup *lookup, View *table) {
    return grid_need(lowering, table, &lookup->grid, 3, (int[]){BATCHES, ROWS, COLUMNS});
}

// A result by elements, with its last axis back in place.
static View *axis_restored(Lowering *lowering, Array result, int axis) {
    return axis < 0 ? result.view
                    : array_axis_moved(lowering->arena, result, result.rank - 1, axis).view;
}

// ---- Gathers

// One index that is a constant picks a slice, and no tile has to look it up.
static MapExpr *constant_pick(Lowering *lowering, const NodeCall *op) {
    const Tensor *scalar = op->inputs[1]->elements->scalar;
    if (op->node->op->id != OP_GATHER || !scalar || op->inputs[1]->elements->count != 1)
        return NULL;
    int axis = (int)op->node->params[GATHER_AXIS].integer;
    int64_t index = tensor_int(scalar, 0), size = op->inputs[0]->dims[axis];
    if (index < -size || index >= size)
        return NULL;
    // A widening stays on top, as it does over a view op.
    const Binding *x = op->inputs[0];
    Array table = {expr_view(lowering, expr_unwidened(x->elements)), x->rank, x->dims};
    Array slice =
        array_sliced(lowering->arena, table, axis, index < 0 ? index + size : index, 1, 1);
    return expr_rounded(lowering, expr_of(lowering, slice.view), x->dtype);
}

static View *look_up(Lowering *lowering, const NodeCall *op) {
    Operands operands;
    Lookup *lookup = NEW(lowering->arena, Lookup);
    *lookup = restate(lowering, op, &operands);
    if (operands.axis >= 0)
        operands.table = within_indices(lowering->arena, operands.table, operands.indices);
    Grid results = grid_partials(&lookup->grid, ROWS);
    DType dtype = operands.table.view->dtype;
    Array result = operands.indices;
    Superstep superstep = {"gather", &lookup_codelet, lookup, .need_count = 2};
    superstep.needs[0] = indices_need(lowering, lookup, operands.indices.view);
    superstep.needs[1] = table_need(lowering, lookup, operands.table.view);
    superstep.outputs[0] =
        grid_variable(lowering, dtype, &results, node_label(lowering->node), &result.view);
    superstep_add(lowering, &superstep);
    if (results.extent[ROWS] > 1)
        result.view =
            lower_reduction(lowering, result.view,
                            (Reduction){.combine = OP_BITWISE_OR,
                                        .of_partials = true,
                                        .result = dtype,
                                        .outer = results.extent[BATCHES],
                                        .reduced = results.extent[ROWS],
                                        .inner = results.extent[PICKS] * results.extent[COLUMNS]});
    return axis_restored(lowering, result, operands.axis);
}

Status lower_gather(Lowering *lowering, const NodeCall *op) {
    MapExpr *slice = constant_pick(lowering, op);
    bind_output(lowering, op, 0, slice ? slice : expr_of(lowering, look_up(lowering, op)));
    return STATUS_OK;
}

// ---- Scatters

// Applies the updates in their order, as many at a time as leave room on the tiles.
static void apply_updates(Lowering *lowering, const Lookup *whole, const Operands *operands,
                          Variable *table) {
    Arena *arena = lowering->arena;
    const int64_t *extent = whole->grid.extent, *block = whole->grid.block;
    int64_t most = block[PICKS] < extent[PICKS] ? extent[PICKS]
                                                : picks_per_pass(lowering->target, whole, block);
    for (int64_t done = 0; done < extent[PICKS]; done += most) {
        Lookup *lookup = COPY_ARRAY(arena, Lookup, whole, 1);
        int64_t count = min_i64(most, extent[PICKS] - done);
        lookup->grid.extent[PICKS] = count;
        lookup->grid.block[PICKS] = min_i64(count, block[PICKS]);
        View *indices = view_columns(arena, operands->indices.view, extent[BATCHES],
                                     done * whole->coordinates, count * whole->coordinates);
        View *updates = place_columns(lowering, operands->updates.view, extent[BATCHES],
                                      done * extent[COLUMNS], count * extent[COLUMNS]);
        Superstep superstep = {"scatter", &lookup_codelet, lookup, {table}, .need_count = 3};
        superstep.needs[0] = indices_need(lowering, lookup, indices);
        superstep.needs[1] =
            grid_need(lowering, updates, &lookup->grid, 3, (int[]){BATCHES, PICKS, COLUMNS});
        superstep.needs[2] = (Need){view_of_variable(arena, table), table->mapping};
        superstep_add(lowering, &superstep);
    }
}

// All copies of the table but the first start as -0, which changes no sum.
static View *update_table(Lowering *lowering, const Lookup *lookup, const Operands *operands,
                          View *table) {
    Arena *arena = lowering->arena;
    Grid layout = grid_partials(&lookup->grid, PICKS);
    Reduction sum = {.combine = OP_ADD,
                     .of_partials = true,
                     .result = table->dtype,
                     .outer = layout.extent[BATCHES] * layout.extent[ROWS],
                     .reduced = layout.extent[PICKS],
                     .inner = layout.extent[COLUMNS]};
    if (sum.reduced > 1)
        table = array_padded(arena, (Array){table, 3, (int64_t[]){sum.outer, 1, sum.inner}}, 1, 0,
                             sum.reduced - 1, view_of_number(lowering, table->dtype, -0.0))
                    .view;
    Need need =
        grid_need(lowering, table, &layout, GRID_AXES, (int[]){BATCHES, ROWS, PICKS, COLUMNS});
    Variable *copies = copy_as(lowering, need.view, need.regions);
    apply_updates(lowering, lookup, operands, copies);
    table = view_unblocked(arena, view_of_variable(arena, copies), GRID_AXES, layout.extent,
                           layout.block);
    return sum.reduced > 1 ? lower_reduction(lowering, table, sum) : table;
}

// `part` with the rest of `whole` around it, as within_indices left that out.
static Array restore_margins(Arena *arena, Array part, Array whole, int axis) {
    if (axis >= whole.rank - 1)
        return part;
    int64_t inside = part.dims[axis];
    Array pieces[] = {
        restore_margins(arena, part, array_sliced(arena, whole, axis, 0, 1, inside), axis + 1),
        array_sliced(arena, whole, axis, inside, 1, whole.dims[axis] - inside)};
    return array_joined(arena, 2, pieces, axis);
}

Status lower_scatter(Lowering *lowering, const NodeCall *op) {
    Arena *arena = lowering->arena;
    View *unpooled = scatter_to_maxima(lowering, op);
    if (unpooled) {
        bind_output(lowering, op, 0, expr_of(lowering, unpooled));
        return STATUS_OK;
    }
    Operands operands;
    Lookup lookup = restate(lowering, op, &operands);
    lookup.combine =
        scatter_reduction_loop(lowering->builder->ops, op->node, operands.table.view->dtype);
    Array result = operands.table;
    if (operands.axis >= 0)
        result = within_indices(arena, result, operands.indices);
    result.view = update_table(lowering, &lookup, &operands, result.view);
    if (operands.axis >= 0)
        result = restore_margins(arena, result, operands.table, 0);
    bind_output(lowering, op, 0, expr_of(lowering, axis_restored(lowering, result, operands.axis)));
    return STATUS_OK;
}
