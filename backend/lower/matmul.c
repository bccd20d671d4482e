// Matrix products.
//
// The work has four axes: the groups of a batch, the rows `m`, the columns `n` and the inner axis
// `k`. A plan cuts it into blocks, one for each tile. A tile receives its blocks of the operands
// and computes partial sums, which are then reduced if `k` was cut. If the blocks are too large for
// a tile, it takes them in over several passes along `k`.
//
// The planner enumerates block sizes and prices each plan with the machine's cycle formulas. It
// picks the fastest of those that exceed the memory budget least. A thrifty planner also tries
// lower budgets, and accepts about 7% more cycles for each halving of the memory. Its passes
// take turns at short stripes of `k`, so that all the tiles have a part of each pass to send.
#include "backend/lower/lowering.h"

#include <math.h>
#include <strings.h>

#include "ir/hints.h"
#include "ops/elementwise/cast.h"
#include "ops/products/gemm.h"

// With `k` first, the partials are a plain matrix that has a row for each block of it.
enum { K, GROUPS, M, N };

static const double USUAL_AVAILABLE_MEMORY = 0.6;

typedef struct MatmulProblem {
    int64_t extent[GRID_AXES];
    DType dtype, partials;
    int64_t budget;    // The bytes of a tile that the temporaries are meant to stay within.
    int64_t stripe;    // How much of `k` in a row goes to one pass; 0 for all that the pass takes.
    bool transposed;   // The left operand's rows are not runs in memory, so stripes break up none.
    bool placeable[2]; // Whether each operand can still be stored where the plan wants it.
} MatmulProblem;

typedef struct MatmulPlan {
    MatmulProblem problem;
    Grid grid;
    int64_t pass; // How much of `k` a tile takes in at a time.
    int64_t cycles;
    int64_t bytes, excess; // Of a tile, and those beyond the budget.
} MatmulPlan;

// ---- The kernel

typedef struct Partials {
    const Target *target;
    Grid grid;
    const MatmulProblem *problem;
    bool accumulates;
} Partials;

// The matrix unit takes `k` in whole groups, so operands that end in part of one are padded first.
// The kernel for a depthwise convolution takes its vectors across the groups instead.
static int64_t block_cycles(const Target *target, const MatmulProblem *problem,
                            const int64_t *size) {
    int64_t cycles = product_cycles(target, problem->dtype, problem->partials, size[GROUPS],
                                    size[M], size[K], size[N]);
    int group = matrix_unit(target, problem->dtype, problem->partials).inputs;
    bool depthwise = problem->extent[GROUPS] > 1 && problem->extent[M] == 1;
    if (group > 0 && !depthwise && problem->extent[K] % group != 0)
        cycles += local_copy_cycles(size[GROUPS] * size[M] * size[K] * dtype_size(problem->dtype)) +
                  local_copy_cycles(size[GROUPS] * size[K] * size[N] * dtype_size(problem->dtype));
    return cycles;
}

static int64_t partials_vertex_cycles(const Vertex *vertex) {
    const Partials *kernel = vertex->state;
    int64_t start[GRID_AXES], size[GRID_AXES];
    grid_block(&kernel->grid, vertex->index, start, size);
    return block_cycles(kernel->target, kernel->problem, size);
}

// The fields are the partials and the two operands. The host has no float16 arithmetic, so it
// multiplies widened copies, which gives the same products.
static Status run_partials_vertex(const Vertex *vertex) {
    const Partials *kernel = vertex->state;
    int64_t start[GRID_AXES], size[GRID_AXES];
    grid_block(&kernel->grid, vertex->index, start, size);
    DType wide = product_dtype(kernel->problem->dtype);
    DType partials = kernel->problem->partials;
    void *data[3];
    for (int i = 0; i < COUNT_OF(data); i++) {
        DType stored = i == 0 ? partials : kernel->problem->dtype;
        data[i] = stored == wide
                      ? vertex->fields[i]
                      : arena_try(vertex->stack, (size_t)(vertex->counts[i] * dtype_size(wide)));
        if (!data[i])
            return fail(vertex->error, STATUS_UNSUPPORTED, "there is no memory for its operands");
        if (stored != wide && (i > 0 || kernel->accumulates))
            cast_elements(vertex->counts[i], wide, data[i], stored, vertex->fields[i], 1);
    }
    for (int64_t group = 0; group < size[GROUPS]; group++)
        multiply(wide, (Product){.m = size[M],
                                 .n = size[N],
                                 .k = size[K],
                                 .a = element_at(data[1], wide, group * size[M] * size[K]),
                                 .b = element_at(data[2], wide, group * size[K] * size[N]),
                                 .c = element_slot(data[0], wide, group * size[M] * size[N]),
                                 .a_stride = size[K],
                                 .accumulate = kernel->accumulates});
    if (partials != wide)
        cast_elements(vertex->counts[0], partials, vertex->fields[0], wide, data[0], 1);
    return STATUS_OK;
}

static const Codelet partials_codelet = {partials_vertex_cycles, run_partials_vertex};

// ---- Planning

// Cycles for a tile to receive its block of an operand that `sharers` tiles want, and that are
// neighbours if `adjacent`.
static int64_t receive_cycles(const Target *target, int64_t bytes, int64_t sharers, bool adjacent,
                              bool placeable) {
    if (sharers == 1 && placeable)
        return 0;
    return ceil_div(bytes,
                    (int64_t)target->exchange_bytes * (adjacent && sharers % 2 == 0 ? 2 : 1));
}

static void price(const Target *target, MatmulPlan *plan) {
    const MatmulProblem *problem = &plan->problem;
    const Grid *grid = &plan->grid;
    const int64_t *block = grid->block;
    int64_t budget = problem->budget;
    int64_t rows = block[GROUPS] * block[M] * dtype_size(problem->dtype);
    int64_t columns = block[GROUPS] * block[N] * dtype_size(problem->dtype);
    int64_t results = block[GROUPS] * block[M] * block[N];
    int64_t partial_bytes = results * dtype_size(problem->partials);
    bool cut = block[K] < grid->extent[K];
    int64_t grain = max_i64(1, matrix_unit(target, problem->dtype, problem->partials).inputs);
    grain = max_i64(grain, problem->stripe);
    int64_t room = max_i64(1, (budget - partial_bytes) / (rows + columns) / grain) * grain;
    int64_t passes = (cut && !problem->stripe) || room >= block[K] ? 1 : ceil_div(block[K], room);
    plan->pass = min_i64(block[K], grain * ceil_div(ceil_div(block[K], passes), grain));
    plan->bytes =
        max_i64(plan->pass * (rows + columns) + partial_bytes, cut ? 2 * partial_bytes : 0);
    plan->excess = max_i64(0, plan->bytes - budget);
    int64_t across = grid_splits(grid, N), down = grid_splits(grid, M);
    int64_t exchange = receive_cycles(target, plan->pass * rows, across, true,
                                      problem->placeable[0] && passes == 1) +
                       receive_cycles(target, plan->pass * columns, down, across == 1,
                                      problem->placeable[1] && passes == 1);
    if (problem->stripe && passes > 1 && !problem->transposed)
        exchange +=
            FRAGMENT_CYCLES * block[GROUPS] * block[M] * ceil_div(plan->pass, problem->stripe);
    int64_t size[] = {[K] = plan->pass, [GROUPS] = block[GROUPS], [M] = block[M], [N] = block[N]};
    plan->cycles = passes * ((exchange ? exchange_overhead(target) : 0) + exchange +
                             COMPUTE_SET_CYCLES + block_cycles(target, problem, size));
    // Results that are not reduced stay where they are, and whatever follows works on them there.
    plan->cycles += cut ? exchange_overhead(target) + COMPUTE_SET_CYCLES +
                              partial_bytes / target->exchange_bytes +
                              add_partials_cycles(partial_bytes)
                        : results / 2;
}

static void consider(const Target *target, MatmulPlan *candidate, MatmulPlan *best) {
    price(target, candidate);
    if (candidate->excess < best->excess ||
        (candidate->excess == best->excess && candidate->cycles < best->cycles))
        *best = *candidate;
}

// Tries every block size for `axis` and the axes after it that needs no more than `tiles`. The rows
// take the tiles that are left: all of them, or as few as fill the matrix unit or the workers.
static void search(const Target *target, MatmulPlan *candidate, int axis, int64_t tiles,
                   MatmulPlan *best) {
    Grid *grid = &candidate->grid;
    MatrixUnit unit = matrix_unit(target, candidate->problem.dtype, candidate->problem.partials);
    if (axis == GRID_AXES) {
        int64_t fewest = ceil_div(grid->extent[M], tiles);
        const int64_t multiples[] = {max_i64(1, unit.outputs), WORKERS, 1};
        for (int i = 0; i < COUNT_OF(multiples); i++) {
            grid->block[M] =
                min_i64(grid->extent[M], multiples[i] * ceil_div(fewest, multiples[i]));
            consider(target, candidate, best);
        }
        return;
    }
    int64_t grain = axis == GROUPS ? 1 : VECTOR_BYTES / dtype_size(candidate->problem.dtype);
    if (axis == K)
        grain = max_i64(grain, unit.inputs);
    for (int64_t block = grid->extent[axis]; block && ceil_div(grid->extent[axis], block) <= tiles;
         block = next_smaller_block(grid->extent[axis], block, grain)) {
        grid->block[axis] = block;
        search(target, candidate, axis == GROUPS ? N : axis + 1, tiles / grid_splits(grid, axis),
               best);
    }
}

static bool solves(const void *item, const void *key) {
    const MatmulProblem *a = &((const MatmulPlan *)item)->problem, *b = key;
    return memcmp(a->extent, b->extent, sizeof a->extent) == 0 && a->dtype == b->dtype &&
           a->partials == b->partials && a->budget == b->budget && a->transposed == b->transposed &&
           a->placeable[0] == b->placeable[0] && a->placeable[1] == b->placeable[1];
}

// The fastest plan within the budget, or else the one that is least over it.
static MatmulPlan fastest_plan(const Target *target, MatmulProblem problem) {
    MatmulPlan candidate = {.problem = problem}, best = {.excess = INT64_MAX};
    memcpy(candidate.grid.extent, problem.extent, sizeof problem.extent);
    search(target, &candidate, K, target->tiles, &best);
    return best;
}

static double thrifty_price(const MatmulPlan *plan, double enough) {
    return (double)plan->cycles * pow(fmax(enough, (double)plan->bytes), 0.1);
}

// There is no use in making the temporaries much smaller than the tensors around them.
static void economize(const Target *target, MatmulPlan *best) {
    enum { TIMES_THE_TENSORS = 4 };
    const int64_t *extent = best->problem.extent;
    double m = (double)extent[M], k = (double)extent[K], n = (double)extent[N];
    double enough = TIMES_THE_TENSORS * (double)extent[GROUPS] * (m * k + k * n + m * n) *
                    dtype_size(best->problem.dtype) / target->tiles;
    enough = fmin(enough, (double)target->tile_bytes / TIMES_THE_TENSORS);
    int64_t budget = best->problem.budget;
    for (MatmulPlan plan = *best; plan.excess == 0 && (double)plan.bytes > enough;) {
        plan.problem.budget = plan.bytes * 2 / 3;
        plan = fastest_plan(target, plan.problem);
        *best = thrifty_price(&plan, enough) < thrifty_price(best, enough) ? plan : *best;
    }
    best->problem.budget = budget;
}

static const MatmulPlan *find_plan(Lowering *lowering, MatmulProblem problem) {
    uint64_t hash = hash_bytes(problem.dtype, problem.extent, sizeof problem.extent);
    MatmulPlan *best = table_find(&lowering->plans, hash, solves, &problem);
    if (best)
        return best;
    best = NEW(lowering->arena, MatmulPlan);
    *best = fastest_plan(lowering->target, problem);
    if (lowering->options->thrifty)
        economize(lowering->target, best);
    table_add(&lowering->plans, hash, best);
    return best;
}

// ---- Emitting

static const int left_axes[] = {GROUPS, M, K}, right_axes[] = {GROUPS, K, N};

// Over several passes no one need covers an operand, so it is laid out for all of them first.
static void place_for_passes(Lowering *lowering, const MatmulPlan *plan, View *operand,
                             const int *axes) {
    int64_t dims[3], block[3];
    for (int i = 0; i < 3; i++) {
        dims[i] = plan->grid.extent[axes[i]];
        block[i] = axes[i] == K ? plan->pass : plan->grid.block[axes[i]];
    }
    if (view_is_unplaced(lowering, operand))
        place_as(lowering, view_blocked(lowering->arena, operand, 3, dims, block),
                 lowering_linear(lowering, operand->dtype, operand->count));
}

// `kernel` has the extent of `k` that the operands have.
static void add_pass(Lowering *lowering, Partials kernel, View *a, View *b, Variable *partials) {
    Superstep superstep = {PRODUCT_STEP,
                           &partials_codelet,
                           COPY_ARRAY(lowering->arena, Partials, &kernel, 1),
                           {partials},
                           .need_count = 2};
    superstep.needs[0] = grid_need(lowering, a, &kernel.grid, 3, left_axes);
    superstep.needs[1] = grid_need(lowering, b, &kernel.grid, 3, right_axes);
    superstep_add(lowering, &superstep);
}

// Zeros fill up `k`, so that each tile takes as much in each pass.
static void add_striped_passes(Lowering *lowering, const MatmulPlan *plan, View *a, View *b,
                               Variable *partials) {
    Arena *arena = lowering->arena;
    const int64_t *extent = plan->grid.extent;
    int64_t passes = ceil_div(plan->grid.block[K], plan->pass), rows = extent[GROUPS] * extent[M];
    int64_t stripe = plan->problem.stripe;
    Partials kernel = {lowering->target, plan->grid, &plan->problem, false};
    kernel.grid.extent[K] = grid_splits(&plan->grid, K) * plan->pass;
    kernel.grid.block[K] = plan->pass;
    int64_t stripes = kernel.grid.extent[K] / stripe,
            filling = passes * kernel.grid.extent[K] - extent[K];
    View *zero = view_of_number(lowering, a->dtype, 0);
    a = array_padded(arena, (Array){a, 2, (int64_t[]){rows, extent[K]}}, 1, 0, filling, zero).view;
    b = array_padded(arena, (Array){b, 2, (int64_t[]){extent[GROUPS], extent[K] * extent[N]}}, 1, 0,
                     filling * extent[N], zero)
            .view;
    for (int64_t first = 0; first < passes * stripe; first += stripe, kernel.accumulates = true)
        add_pass(
            lowering, kernel, view_columns(arena, a, rows * stripes, first, stripe),
            view_columns(arena, b, extent[GROUPS] * stripes, first * extent[N], stripe * extent[N]),
            partials);
}

static void add_passes(Lowering *lowering, const MatmulPlan *plan, View *a, View *b,
                       Variable *partials) {
    const int64_t *extent = plan->grid.extent;
    int64_t pass = plan->pass < plan->grid.block[K] ? plan->pass : extent[K];
    if (pass < extent[K]) {
        place_for_passes(lowering, plan, a, left_axes);
        place_for_passes(lowering, plan, b, right_axes);
    }
    if (pass < extent[K] && plan->problem.stripe) {
        add_striped_passes(lowering, plan, a, b, partials);
        return;
    }
    for (int64_t done = 0; done < extent[K]; done += pass) {
        Partials kernel = {lowering->target, plan->grid, &plan->problem, done > 0};
        int64_t count = min_i64(pass, extent[K] - done);
        kernel.grid.extent[K] = count;
        View *left = view_columns(lowering->arena, a, extent[GROUPS] * extent[M], done, count);
        View *right =
            view_columns(lowering->arena, b, extent[GROUPS], done * extent[N], count * extent[N]);
        add_pass(lowering, kernel, left, right, partials);
    }
}

// A node's hint comes before the option, here and below.
static Status choose_partials(const Lowering *lowering, DType dtype, DType *partials) {
    Attr hint = hints_get(lowering->node->hints, HINT_PARTIALS);
    const char *name = hint.kind == ATTR_STRING ? hint.string : "";
    bool half =
        hint.kind == ATTR_NONE ? lowering->options->half_partials : !strcasecmp(name, "HALF");
    *partials = dtype == DTYPE_FLOAT16 && !half ? DTYPE_FLOAT32 : dtype;
    if (hint.kind != ATTR_NONE && !half && strcasecmp(name, "FLOAT") != 0)
        return fail(lowering->error, STATUS_INVALID, "its %s must be \"HALF\" or \"FLOAT\"",
                    HINT_PARTIALS);
    return STATUS_OK;
}

static Status choose_budget(const Lowering *lowering, int64_t *budget) {
    Attr hint = hints_get(lowering->node->hints, HINT_MEMORY);
    double share = lowering->options->available_memory;
    if (hint.kind != ATTR_NONE)
        share = hint.kind == ATTR_FLOAT ? hint.real
                : hint.kind == ATTR_INT ? (double)hint.integer
                                        : 0;
    else if (share == 0)
        share = USUAL_AVAILABLE_MEMORY;
    if (!(share > 0 && share <= 1))
        return fail(lowering->error, STATUS_INVALID, "its %s must be above 0 and at most 1",
                    HINT_MEMORY);
    *budget = (int64_t)(share * (double)lowering->target->tile_bytes);
    return STATUS_OK;
}

// If the partial sums alone exceed the budget, and are wider than the result, the result is made
// some rows at a time.
static int64_t count_row_passes(const Lowering *lowering, const MatmulProblem *problem,
                                Matmul matmul) {
    enum { MAX_PASSES = 16 };
    int64_t bytes = matmul.m * matmul.n / lowering->target->tiles * dtype_size(problem->partials);
    bool helps = lowering->options->thrifty && matmul.groups == 1 && !matmul.is_part &&
                 matmul.result != problem->partials && bytes > problem->budget;
    return helps ? min_i64(matmul.m, min_i64(MAX_PASSES, 2 * bytes / (problem->budget + 1) + 1))
                 : 1;
}

static Status multiply_by_rows(Lowering *lowering, View *a, View *b, Matmul matmul, int64_t passes,
                               View **product) {
    Arena *arena = lowering->arena;
    const Mapping *mapping = lowering_linear(lowering, matmul.result, matmul.m * matmul.n);
    *product = view_of_variable(
        arena, lowering_variable(lowering, matmul.result, mapping, node_label(lowering->node)));
    for (int64_t pass = 0; pass < passes; pass++) {
        int64_t first = matmul.m * pass / passes;
        Matmul part = matmul;
        part.m = matmul.m * (pass + 1) / passes - first;
        part.is_part = true;
        View *rows;
        TRY(lower_product(lowering, view_columns(arena, a, 1, first * part.k, part.m * part.k), b,
                          part, &rows));
        copy_into(lowering, rows,
                  view_columns(arena, *product, 1, first * part.n, part.m * part.n));
    }
    return STATUS_OK;
}

Status lower_product(Lowering *lowering, View *a, View *b, Matmul matmul, View **product) {
    MatmulProblem problem = {
        {[K] = matmul.k, [GROUPS] = matmul.groups, [M] = matmul.m, [N] = matmul.n},
        a->dtype,
        .placeable = {view_is_unplaced(lowering, a), view_is_unplaced(lowering, b)}};
    const View *left = view_resolve(a);
    problem.transposed = lowering->options->thrifty && left->kind == VIEW_STRIDED &&
                         left->rank > 0 && left->strides[left->rank - 1] > 1;
    TRY(choose_partials(lowering, a->dtype, &problem.partials));
    TRY(choose_budget(lowering, &problem.budget));
    enum { SHORT_STRIPE = 8, LONG_STRIPE = 32 };
    if (lowering->options->thrifty &&
        matrix_unit(lowering->target, a->dtype, problem.partials).inputs)
        problem.stripe = problem.transposed ? SHORT_STRIPE : LONG_STRIPE;
    int64_t passes = count_row_passes(lowering, &problem, matmul);
    if (passes > 1)
        return multiply_by_rows(lowering, a, b, matmul, passes, product);
    const MatmulPlan *plan = find_plan(lowering, problem);
    Grid blocks = grid_partials(&plan->grid, K);
    int64_t cuts = blocks.extent[K];
    View *sums;
    Variable *partials = grid_variable(lowering, problem.partials, &blocks,
                                       cuts > 1 ? "partials" : node_label(lowering->node), &sums);
    add_passes(lowering, plan, a, b, partials);
    if (cuts == 1) {
        *product =
            expr_view(lowering, expr_rounded(lowering, expr_of(lowering, sums), matmul.result));
        return STATUS_OK;
    }
    Reduction reduction = {.combine = OP_ADD,
                           .of_partials = true,
                           .result = matmul.result,
                           .outer = 1,
                           .reduced = cuts,
                           .inner = sums->count / cuts};
    sums = lower_reduction(lowering, view_of_variable(lowering->arena, partials), reduction);
    *product =
        view_unblocked(lowering->arena, sums, 3, &blocks.extent[GROUPS], &blocks.block[GROUPS]);
    return STATUS_OK;
}

// ---- Nodes

// An operand with the result's batch axes.
static View *with_batch(Lowering *lowering, Array x, const int64_t *batch, int batch_rank) {
    int64_t dims[MAX_VIEW_RANK];
    int own = (int)min_i64(x.rank, 2);
    for (int axis = 0; axis < batch_rank + own; axis++)
        dims[axis] = axis < batch_rank ? batch[axis] : x.dims[x.rank - own + axis - batch_rank];
    return array_broadcast(lowering->arena, x, batch_rank + own, dims).view;
}

// A thrifty float16 Gemm whose float32 product would fill an eighth of the chip rounds the product
// before it adds the bias, as a MatMul and an Add do.
static bool is_large_plain_gemm(const Lowering *lowering, Type product) {
    enum { SHARES_OF_A_CHIP = 8 };
    const Node *node = lowering->node;
    const Target *target = lowering->target;
    return lowering->options->thrifty && node->op == op_named(lowering->builder->ops, "Gemm") &&
           node->params[op_param_index(node->op, "alpha")].real == 1 &&
           type_static_count(product) * dtype_size(product.dtype) * SHARES_OF_A_CHIP >
               target->tiles * target->tile_bytes;
}

Status lower_matmul(Lowering *lowering, const NodeCall *op) {
    // Operands that are widened only to be multiplied go into the matrix unit as they are.
    MapExpr *operands[] = {op->inputs[0]->elements, op->inputs[1]->elements};
    // A recurrence's state and a Softmax's result are bounded, so they are rounded to go in beside
    // an operand that was float16.
    bool recurs = lowering->node->op->flags & OP_RECURRENT;
    bool shares = operands[0]->is_share && lowering->node->outputs[0]->type.dtype == DTYPE_FLOAT16;
    if ((recurs || shares) && expr_unwidened(operands[1]) != operands[1] &&
        expr_unwidened(operands[0]) == operands[0]) {
        MapExpr *state = recurs ? expr_of(lowering, expr_view(lowering, operands[0])) : operands[0];
        operands[0] =
            expr_rounded(lowering, expr_rounded(lowering, state, DTYPE_FLOAT16), DTYPE_FLOAT32);
    }
    bool narrow =
        expr_unwidened(operands[0]) != operands[0] && expr_unwidened(operands[1]) != operands[1];
    Array x[2];
    for (int i = 0; i < 2; i++)
        x[i] = (Array){expr_view(lowering, narrow ? expr_unwidened(operands[i]) : operands[i]),
                       op->inputs[i]->rank, op->inputs[i]->dims};
    Type type = op->node->outputs[0]->type;
    int64_t dims[MAX_RANK];
    type_static_shape(type, dims);
    int batch_rank = type.rank - (x[0].rank > 1) - (x[1].rank > 1);
    Matmul matmul = {.groups = dims_product(dims, 0, batch_rank),
                     .m = x[0].rank > 1 ? x[0].dims[x[0].rank - 2] : 1,
                     .k = x[0].dims[x[0].rank - 1],
                     .n = x[1].rank > 1 ? x[1].dims[x[1].rank - 1] : 1,
                     .result = type.dtype};
    if ((double)type_static_count(type) * (double)matmul.k > 0x1p56)
        return fail(lowering->error, STATUS_UNSUPPORTED, "the product is too large to lay out");
    View *a = x[0].view, *b = x[1].view;
    if (b->count == matmul.k * matmul.n) {
        // Matrices that share their right operand are one taller matrix.
        matmul.m *= matmul.groups;
        matmul.groups = 1;
    } else {
        a = with_batch(lowering, x[0], dims, batch_rank);
        b = with_batch(lowering, x[1], dims, batch_rank);
    }
    View *product;
    matmul.result = narrow && is_large_plain_gemm(lowering, type) ? DTYPE_FLOAT16 : matmul.result;
    TRY(lower_product(lowering, a, b, matmul, &product));
    bind_output(lowering, op, 0, expr_rounded(lowering, expr_of(lowering, product), type.dtype));
    return STATUS_OK;
}
