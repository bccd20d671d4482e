// Reductions, in stages: each tile reduces a block to partials, and the partials are exchanged and
// reduced in turn until one is left for each result. Sums and products of float16 have float32
// partials.
#include "backend/lower/lowering.h"

#include "ops/elementwise/cast.h"
#include "ops/elementwise/loops.h"
#include "ops/normalize.h"

enum { OUTER, REDUCED, INNER };
enum { MAX_STAGES = 3 };

// ---- The kernel

typedef struct ReduceStage {
    Grid grid;
    bool of_partials;
    DType from, partial, to;
    ElementwiseLoop *widen, *square, *combine, *narrow; // Each but `combine` may be NULL.
} ReduceStage;

static int64_t block_cycles(DType dtype, bool of_partials, const int64_t *size) {
    if (of_partials && size[INNER] > 1)
        return add_partials_cycles(size[OUTER] * size[REDUCED] * size[INNER] * dtype_size(dtype));
    return reduce_cycles(dtype, size[OUTER], size[REDUCED], size[INNER]);
}

static int64_t stage_vertex_cycles(const Vertex *vertex) {
    const ReduceStage *stage = vertex->state;
    int64_t start[GRID_AXES], size[GRID_AXES];
    grid_block(&stage->grid, vertex->index, start, size);
    return block_cycles(stage->from, stage->of_partials, size);
}

// Combines the rows in pairs, which keeps a float sum accurate, and leaves the result in the first
// row of `work`. The rows may be `work` itself.
static void fold_rows(ElementwiseLoop *combine, const char *rows, char *work, int64_t count,
                      int64_t width, int64_t row_bytes) {
    if (count % 2 == 1 && rows != work)
        memcpy(work + count / 2 * row_bytes, rows + count / 2 * row_bytes, (size_t)row_bytes);
    for (; count > 1; count -= count / 2, rows = work) {
        const void *halves[] = {rows, rows + (count - count / 2) * row_bytes};
        combine(count / 2 * width, work, halves, (int[]){1, 1});
    }
}

static Status run_stage_vertex(const Vertex *vertex) {
    const ReduceStage *stage = vertex->state;
    int64_t start[GRID_AXES], size[GRID_AXES];
    grid_block(&stage->grid, vertex->index, start, size);
    int64_t count = size[REDUCED] * size[INNER],
            row_bytes = size[INNER] * dtype_size(stage->partial);
    char *work = arena_try(vertex->stack, (size_t)(size[REDUCED] * row_bytes));
    if (!work)
        return fail(vertex->error, STATUS_UNSUPPORTED, "there is no memory for its partials");
    for (int64_t i = 0; i < size[OUTER]; i++) {
        const void *rows = (char *)vertex->fields[1] + i * count * dtype_size(stage->from);
        char *out = (char *)vertex->fields[0] + i * size[INNER] * dtype_size(stage->to);
        if (stage->widen) {
            stage->widen(count, work, &rows, (int[]){1});
            rows = work;
        }
        if (stage->square) {
            stage->square(count, work, (const void *[]){rows, rows}, (int[]){1, 1});
            rows = work;
        }
        fold_rows(stage->combine, rows, work, size[REDUCED], size[INNER], row_bytes);
        if (stage->narrow)
            stage->narrow(size[INNER], out, (const void *[]){work}, (int[]){1});
        else
            memcpy(out, work, (size_t)row_bytes);
    }
    return STATUS_OK;
}

static const Codelet stage_codelet = {stage_vertex_cycles, run_stage_vertex};

// ---- Planning

// The results spread as widely as they go, over the tiles that each block of `reduced` has. A tile
// is worth using for a few vectors.
static Grid spread_results(const Target *target, DType dtype, Reduction reduction, int64_t block) {
    enum { FEWEST_VECTORS = 16 };
    Grid grid = {{reduction.outer, reduction.reduced, reduction.inner, 1}, {1, block, 1, 1}};
    int64_t grain = VECTOR_BYTES / dtype_size(dtype);
    int64_t worthwhile = reduction.outer * block * reduction.inner / (FEWEST_VECTORS * grain);
    int64_t tiles = max_i64(1, min_i64(target->tiles / grid_splits(&grid, REDUCED), worthwhile));
    grid.block[OUTER] = ceil_div(reduction.outer, tiles);
    tiles /= grid_splits(&grid, OUTER);
    grid.block[INNER] =
        min_i64(reduction.inner, grain * ceil_div(ceil_div(reduction.inner, grain), tiles));
    return grid;
}

// The first stage of the fastest plan with at most this many stages, and that plan's cycles.
static int64_t plan_stages(const Target *target, DType dtype, DType partial, Reduction reduction,
                           int stages, Grid *first) {
    int64_t best = INT64_MAX,
            most = stages == 1 ? 1 : min_i64(target->tiles, reduction.reduced / 2);
    for (int64_t splits = 1; splits == 1 || splits <= most; splits += ceil_div(splits, 2)) {
        Grid grid = spread_results(target, dtype, reduction, ceil_div(reduction.reduced, splits));
        const int64_t *block = grid.block;
        int64_t bytes = block[OUTER] * block[REDUCED] * block[INNER] * dtype_size(dtype);
        int64_t cycles = exchange_overhead(target) + bytes / target->exchange_bytes +
                         COMPUTE_SET_CYCLES + block_cycles(dtype, reduction.of_partials, block);
        Reduction rest = reduction;
        rest.reduced = grid_splits(&grid, REDUCED);
        if (rest.reduced > 1 && cycles < best)
            cycles += plan_stages(target, partial, partial, rest, stages - 1, &(Grid){0});
        if (cycles < best) {
            best = cycles;
            *first = grid;
        }
    }
    return best;
}

// ---- Emitting

static ElementwiseLoop *binary_loop(const Lowering *lowering, OpCode code, DType dtype) {
    static const DType bits_of_size[] = {
        [1] = DTYPE_UINT8, [2] = DTYPE_UINT16, [4] = DTYPE_UINT32, [8] = DTYPE_UINT64};
    if (code == OP_BITWISE_OR || dtype == DTYPE_BOOL)
        dtype = bits_of_size[dtype_size(dtype)];
    return elementwise_loop(op_of(lowering->builder->ops, code), NULL, (DType[]){dtype, dtype});
}

static ElementwiseLoop *conversion(DType from, DType to) {
    return from == to ? NULL : cast_loop(from, to, true);
}

static const char *stage_name(Reduction reduction) {
    switch (reduction.combine) {
    case OP_ADD:
        return reduction.squares ? "reduce SQUARE_ADD" : "reduce ADD";
    case OP_MUL:
        return "reduce MUL";
    case OP_MAX:
        return "reduce MAX";
    case OP_MIN:
        return "reduce MIN";
    default:
        return "reduce OR";
    }
}

View *lower_reduction(Lowering *lowering, View *x, Reduction reduction) {
    bool accumulates = reduction.combine == OP_ADD || reduction.combine == OP_MUL;
    DType partial = accumulates && x->dtype == DTYPE_FLOAT16 ? DTYPE_FLOAT32 : x->dtype;
    for (int stages = MAX_STAGES;; stages--) {
        ReduceStage *stage = NEW(lowering->arena, ReduceStage);
        plan_stages(lowering->target, x->dtype, partial, reduction, stages, &stage->grid);
        Grid results = grid_partials(&stage->grid, REDUCED);
        bool last = results.extent[REDUCED] == 1;
        stage->of_partials = reduction.of_partials;
        stage->from = x->dtype;
        stage->partial = partial;
        stage->to = last ? reduction.result : partial;
        stage->widen = conversion(stage->from, partial);
        stage->square = reduction.squares ? binary_loop(lowering, OP_MUL, partial) : NULL;
        stage->combine = binary_loop(lowering, reduction.combine, partial);
        stage->narrow = conversion(partial, stage->to);
        Superstep superstep = {stage_name(reduction), &stage_codelet, stage, .need_count = 1};
        superstep.needs[0] =
            grid_need(lowering, x, &stage->grid, 3, (int[]){OUTER, REDUCED, INNER});
        superstep.outputs[0] = grid_variable(lowering, stage->to, &results,
                                             last ? node_label(lowering->node) : "partials", &x);
        superstep_add(lowering, &superstep);
        if (last)
            return x;
        reduction.reduced = results.extent[REDUCED];
        reduction.squares = false;
    }
}

// ---- Nodes

// What a sum's operand is the square of, if it has yet to be computed; else NULL.
static MapExpr *square_root_of(MapExpr *x) {
    if (x->view || x->op->id != OP_MUL || x->dtype == DTYPE_FLOAT16)
        return NULL;
    MapExpr *root = expr_unwidened(x->operands[0]);
    return root == expr_unwidened(x->operands[1]) ? root : NULL;
}

// Brings the reduced axes together, just before the kept axes that follow the last of them.
static View *gather_axes(Lowering *lowering, Array x, AxisSet axes, Reduction *reduction) {
    int end = x.rank, count = 0;
    while (end > 0 && !axis_in(end - 1, axes))
        end--;
    int64_t permutation[MAX_RANK];
    int64_t *sizes[] = {&reduction->outer, &reduction->reduced, &reduction->inner};
    for (int role = OUTER; role <= INNER; role++) {
        *sizes[role] = 1;
        for (int axis = 0; axis < x.rank; axis++) {
            if (role != (axis >= end ? INNER : axis_in(axis, axes) ? REDUCED : OUTER))
                continue;
            permutation[count++] = axis;
            *sizes[role] *= x.dims[axis];
        }
    }
    return array_transposed(lowering->arena, x, permutation).view;
}

Status lower_reduce(Lowering *lowering, const NodeCall *op) {
    const Binding *input = op->inputs[0];
    Reduction reduction = {.combine = (OpCode)op->node->op->combine,
                           .result = op->narrowed ? DTYPE_FLOAT16 : input->dtype};
    Attr axes = op->node->params[REDUCE_AXES];
    if (axes.count == 0) {
        bind_output(lowering, op, 0, input->elements);
        return STATUS_OK;
    }
    MapExpr *root = reduction.combine == OP_ADD ? square_root_of(input->elements) : NULL;
    reduction.squares = root != NULL;
    View *source = expr_view(lowering, root ? root : expr_unwidened(input->elements));
    View *x = gather_axes(lowering, (Array){source, input->rank, input->dims},
                          axis_set(axes.count, axes.ints), &reduction);
    MapExpr *result = expr_of(lowering, lower_reduction(lowering, x, reduction));
    bind_output(lowering, op, 0, expr_rounded(lowering, result, input->dtype));
    return STATUS_OK;
}
