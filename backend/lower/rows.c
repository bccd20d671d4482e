// Ops that need a whole row, or a whole plane, at once. The rows are shared out over the tiles, and
// each tile runs the op's own kernel on those that it holds.
#include "backend/lower/lowering.h"

#include <math.h>

#include "ops/eval.h"
#include "ops/views/random.h"

typedef struct RowKernel {
    const Builder *builder;
    const Node *node;
    // The operand of a tile that has one row. With more, the first axis grows.
    DType dtype;
    int rank;
    const int64_t *dims;
    int64_t row_length, rows_per_tile;
    int64_t row_cycles; // Of a worker.
    int output_count;
    int first_output; // Of the node's, the first that is wanted.
    bool indexes;     // That output holds positions in the operand, which count from tile 0.
} RowKernel;

static int64_t row_vertex_cycles(const Vertex *vertex) {
    const RowKernel *kernel = vertex->state;
    return scalar_loop_cycles(vertex->counts[kernel->output_count] / kernel->row_length,
                              kernel->row_cycles);
}

static Status run_row_vertex(const Vertex *vertex) {
    const RowKernel *kernel = vertex->state;
    Builder builder = {.arena = vertex->stack,
                       .ops = kernel->builder->ops,
                       .dims = kernel->builder->dims,
                       .error = vertex->error};
    int64_t *dims = COPY_ARRAY(vertex->stack, int64_t, kernel->dims, kernel->rank);
    int64_t count = vertex->counts[kernel->output_count];
    if (count > kernel->row_length)
        dims[0] = count / kernel->row_length;
    const Tensor *results[2], *operand = &(Tensor){.dtype = kernel->dtype,
                                                   .rank = kernel->rank,
                                                   .dims = dims,
                                                   .count = count,
                                                   .data = vertex->fields[kernel->output_count]};
    TRY(eval_node(&builder, kernel->node, &operand, results));
    for (int i = 0; i < kernel->output_count; i++) {
        const Tensor *result = results[kernel->first_output + i];
        if (result->count != vertex->counts[i])
            return fail(vertex->error, STATUS_UNSUPPORTED,
                        "its result is not of the size that the program was compiled for");
        memcpy(vertex->fields[i], result->data, tensor_bytes(result));
    }
    for (int64_t i = 0; kernel->indexes && i < vertex->counts[0]; i++)
        ((int64_t *)vertex->fields[0])[i] +=
            vertex->index * kernel->rows_per_tile * kernel->row_length;
    return STATUS_OK;
}

static const Codelet row_codelet = {row_vertex_cycles, run_row_vertex};

static Grid row_grid(const RowKernel *kernel, int64_t rows, int64_t length) {
    return (Grid){{rows, length, 1, 1}, {kernel->rows_per_tile, length, 1, 1}};
}

// `types` are those of the wanted outputs, for all the rows.
static void run_by_rows(Lowering *lowering, RowKernel given, Array one_row, View *x,
                        const Type *types, View **results) {
    RowKernel *kernel = COPY_ARRAY(lowering->arena, RowKernel, &given, 1);
    kernel->builder = lowering->builder;
    kernel->dtype = x->dtype;
    kernel->rank = one_row.rank;
    kernel->dims = COPY_ARRAY(lowering->arena, int64_t, one_row.dims, one_row.rank);
    kernel->row_length = dims_product(one_row.dims, 0, one_row.rank);
    int64_t rows = x->count / kernel->row_length;
    kernel->rows_per_tile = ceil_div(rows, lowering->target->tiles);
    Superstep superstep = {kernel->node->op->name, &row_codelet, kernel, .need_count = 1};
    Grid grid = row_grid(kernel, rows, kernel->row_length);
    superstep.needs[0] = grid_need(lowering, x, &grid, 2, (int[]){0, 1});
    for (int i = 0; i < kernel->output_count; i++) {
        grid = row_grid(kernel, rows, type_static_count(types[i]) / rows);
        superstep.outputs[i] =
            grid_variable(lowering, types[i].dtype, &grid, node_label(lowering->node), &results[i]);
    }
    superstep_add(lowering, &superstep);
}

Status lower_along_axis(Lowering *lowering, const Application *op) {
    Arena *arena = lowering->arena;
    const Node *node = op->node;
    int param = op_param_index(node->op, "axis"), axis = (int)node->params[param].integer;
    Array x = binding_array(lowering, op->inputs[0]);
    Array one_row = {NULL, 2, (int64_t[]){1, x.dims[axis]}};
    Value *operand =
        build_placeholder(lowering->builder, type_of_shape(arena, x.view->dtype, 2, one_row.dims));
    Attr *params = COPY_ARRAY(arena, Attr, node->params, node->op->param_count);
    params[param] = attr_int(1);
    Node *on_rows;
    TRY(build_node(lowering->builder,
                   (Call){node->op, &operand, 1, params, .output_count = node->output_count},
                   &on_rows));
    // TopK keeps a heap.
    int64_t depth = node->op->id == OP_TOP_K ? 1 + ilogb((double)params[TOP_K_K].integer) : 1;
    RowKernel kernel = {.node = on_rows,
                        .row_cycles = 10 + 4 * depth * x.dims[axis],
                        .output_count = node->output_count};
    Type types[] = {node->outputs[0]->type, node->outputs[node->output_count - 1]->type};
    View *results[2];
    run_by_rows(lowering, kernel, one_row, array_axis_moved(arena, x, axis, x.rank - 1).view, types,
                results);
    int64_t outer = dims_product(x.dims, 0, axis), inner = dims_product(x.dims, axis + 1, x.rank);
    for (int i = 0; i < node->output_count; i++) {
        Array result = {results[i], 3,
                        (int64_t[]){outer, inner, results[i]->count / outer / inner}};
        bind_output(lowering, op, i, expr_of(lowering, array_axis_moved(arena, result, 2, 1).view));
    }
    return STATUS_OK;
}

View *lower_pool_indices(Lowering *lowering, const Application *op) {
    Array x = binding_array(lowering, op->inputs[0]);
    Array plane = array_resized(lowering->arena, NULL, x, 0, 1);
    plane = array_resized(lowering->arena, NULL, plane, 1, 1);
    Type type = op->node->outputs[1]->type;
    Attr window = op->node->params[WINDOW_KERNEL_SHAPE];
    RowKernel kernel = {.node = op->node,
                        .row_cycles = type_static_count(type) / x.dims[0] / x.dims[1] *
                                      (6 + 4 * dims_product(window.ints, 0, window.count)),
                        .output_count = 1,
                        .first_output = 1,
                        .indexes = true};
    View *indices;
    run_by_rows(lowering, kernel, plane, x.view, &type, &indices);
    return indices;
}

// The size of the result is taken from the inputs of this run, and one tile finds its contents.
Status lower_non_zero(Lowering *lowering, const Application *op) {
    const Tensor *operand, *expected;
    TRY(binding_contents(lowering, op->inputs[0], &operand));
    TRY(eval_node(lowering->builder, op->node, &operand, &expected));
    Array x = binding_array(lowering, op->inputs[0]);
    Array result = {view_empty(lowering->arena, DTYPE_INT64), expected->rank, expected->dims};
    RowKernel kernel = {.node = op->node,
                        .row_cycles = 6 * operand->count + 8 * expected->count,
                        .output_count = 1};
    Type type = type_of_tensor(lowering->arena, expected);
    if (expected->count > 0)
        run_by_rows(lowering, kernel, x, x.view, &type, &result.view);
    op->outputs[0] = bind_array(lowering, result);
    return STATUS_OK;
}

// ---- Random numbers

typedef struct Draw {
    const Node *node;
    uint64_t seed;
    const Mapping *mapping;
} Draw;

// A tile's generator gives a vector in a few cycles.
static int64_t draw_vertex_cycles(const Vertex *vertex) {
    return scalar_loop_cycles(ceil_div(vertex->counts[0], 2), 5);
}

static Status run_draw_vertex(const Vertex *vertex) {
    const Draw *draw = vertex->state;
    Tensor share = {.dtype = draw->node->outputs[0]->type.dtype,
                    .count = vertex->counts[0],
                    .data = vertex->fields[0]};
    random_fill(draw->node, draw->seed, draw->mapping->parts[vertex->index].begin, &share);
    return STATUS_OK;
}

static const Codelet draw_codelet = {draw_vertex_cycles, run_draw_vertex};

// Each tile makes its share of the numbers that the reference evaluator would draw.
Status lower_random(Lowering *lowering, const Application *op) {
    enum { MAX_FORESEEN = 4096 };
    if (lowering->loops > 0)
        return fail(lowering->error, STATUS_UNDECIDED, "each trip of a loop needs its own seed");
    Type type = op->node->outputs[0]->type;
    Draw *draw = NEW(lowering->arena, Draw);
    *draw = (Draw){op->node, eval_next_draw(&lowering->stream),
                   lowering_linear(lowering, type.dtype, type_static_count(type))};
    Variable *result =
        lowering_variable(lowering, type.dtype, draw->mapping, node_label(lowering->node));
    superstep_add(lowering, &(Superstep){"random", &draw_codelet, draw, .outputs = {result}});
    bind_output(lowering, op, 0, expr_of(lowering, view_of_variable(lowering->arena, result)));
    // A few numbers may steer an unrolled loop, or set a size.
    if (draw->mapping->covered <= MAX_FORESEEN) {
        Tensor *numbers;
        TRY(tensor_new(lowering->arena, type.dtype, type.rank, op->outputs[0]->dims, &numbers,
                       lowering->error));
        random_fill(op->node, draw->seed, 0, numbers);
        op->outputs[0]->known = numbers;
    }
    return STATUS_OK;
}
