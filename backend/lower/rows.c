// Ops that need a whole row, or a whole plane, at once. The rows are shared out over the tiles, and
// each tile runs the op's own kernel on those that it holds. An op that cannot be divided at all
// runs on one tile.
#include "backend/lower/lowering.h"

#include <math.h>

#include "eval/eval.h"

static Builder vertex_builder(const Vertex *vertex, const Builder *like) {
    return (Builder){
        .arena = vertex->stack, .ops = like->ops, .dims = like->dims, .error = vertex->error};
}

// ---- By rows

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
    Builder builder = vertex_builder(vertex, kernel->builder);
    int64_t *dims = COPY_ARRAY(vertex->stack, int64_t, kernel->dims, kernel->rank);
    int64_t count = vertex->counts[kernel->output_count];
    dims[0] = count / kernel->row_length;
    const Tensor *results[2], *operand = &(Tensor){.dtype = kernel->dtype,
                                                   .rank = kernel->rank,
                                                   .dims = dims,
                                                   .count = count,
                                                   .data = vertex->fields[kernel->output_count]};
    TRY(eval_node(&builder, kernel->node, &operand, results));
    for (int i = 0; i < kernel->output_count; i++) {
        const Tensor *result = results[kernel->first_output + i];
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

Status lower_along_axis(Lowering *lowering, const NodeCall *op) {
    Arena *arena = lowering->arena;
    const Node *node = op->node;
    int param = op_param_with_role(node->op, ROLE_AXIS), axis = (int)node->params[param].integer;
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

View *lower_pool_indices(Lowering *lowering, const NodeCall *op) {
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
    View *indices = NULL;
    run_by_rows(lowering, kernel, plane, x.view, &type, &indices);
    return indices;
}

// ---- On one tile

typedef struct WholeKernel {
    const Builder *builder;
    const Node *node;
    int output_count;
    int wanted[MAX_OUTPUT_FIELDS]; // Of the node's outputs, those that are not empty.
} WholeKernel;

// Nothing is published for these; one worker is taken to sort the operands.
static int64_t whole_vertex_cycles(const Vertex *vertex) {
    const WholeKernel *kernel = vertex->state;
    int64_t count = 0;
    for (int i = 0; i < kernel->output_count + kernel->node->operand_count; i++)
        count += vertex->counts[i];
    return scalar_loop_cycles(1, 4 * count * (1 + ilogb((double)count)));
}

static Status run_whole_vertex(const Vertex *vertex) {
    const WholeKernel *kernel = vertex->state;
    const Node *node = kernel->node;
    Builder builder = vertex_builder(vertex, kernel->builder);
    const Tensor *operands[MAX_NEEDS], *results[MAX_OUTPUT_FIELDS];
    for (int i = 0; i < node->operand_count; i++) {
        Type type = node->inputs[i]->type;
        int64_t *dims = NEW_ARRAY(vertex->stack, int64_t, type.rank);
        type_static_shape(type, dims);
        int field = kernel->output_count + i;
        Tensor operand = {type.dtype, type.rank, dims, vertex->counts[field],
                          .data = vertex->fields[field]};
        operands[i] = COPY_ARRAY(vertex->stack, Tensor, &operand, 1);
    }
    TRY(eval_node(&builder, node, operands, results));
    for (int i = 0, field = 0; i < node->output_count; i++) {
        bool wanted = field < kernel->output_count && kernel->wanted[field] == i;
        if (results[i]->count != (wanted ? vertex->counts[field] : 0))
            return fail(vertex->error, STATUS_UNSUPPORTED,
                        "its result is not of the size that the program was compiled for");
        if (wanted)
            memcpy(vertex->fields[field++], results[i]->data, tensor_bytes(results[i]));
    }
    return STATUS_OK;
}

static const Codelet whole_codelet = {whole_vertex_cycles, run_whole_vertex};

// A size that depends on the data is taken from the inputs of this run.
static Status result_types(Lowering *lowering, const NodeCall *op, Type *types) {
    const Node *node = op->node;
    bool known = true;
    for (int i = 0; i < node->output_count; i++) {
        types[i] = node->outputs[i]->type;
        known &= type_static_shape(types[i], NULL);
    }
    if (known)
        return STATUS_OK;
    const Tensor *operands[MAX_NEEDS], *results[MAX_OUTPUT_FIELDS];
    for (int i = 0; i < node->operand_count; i++)
        TRY(binding_contents(lowering, op->inputs[i], &operands[i]));
    TRY(eval_node(lowering->builder, node, operands, results));
    for (int i = 0; i < node->output_count; i++)
        types[i] = type_of_tensor(lowering->arena, results[i]);
    return STATUS_OK;
}

static const Mapping *on_first_tile(Lowering *lowering, int64_t count) {
    return mapping_intern(&lowering->program->mappings, 0, 1, &(Part){0, count, 0});
}

Status lower_on_one_tile(Lowering *lowering, const NodeCall *op) {
    const Node *node = op->node;
    if (node->operand_count > MAX_NEEDS || node->output_count > MAX_OUTPUT_FIELDS)
        return fail(lowering->error, STATUS_UNSUPPORTED,
                    "it has too many operands or results for one vertex");
    Type types[MAX_OUTPUT_FIELDS];
    TRY(result_types(lowering, op, types));
    WholeKernel *kernel = NEW(lowering->arena, WholeKernel);
    *kernel = (WholeKernel){.builder = lowering->builder, .node = node};
    Superstep superstep = {node->op->name, &whole_codelet, kernel,
                           .need_count = node->operand_count};
    for (int i = 0; i < node->operand_count; i++) {
        View *view = expr_view(lowering, op->inputs[i]->elements);
        superstep.needs[i] = (Need){view, on_first_tile(lowering, view->count)};
    }
    for (int i = 0; i < node->output_count; i++) {
        int64_t dims[MAX_RANK], count = type_static_count(types[i]);
        type_static_shape(types[i], dims);
        View *view = view_empty(lowering->arena, types[i].dtype);
        if (count > 0) {
            Variable *result =
                lowering_variable(lowering, types[i].dtype, on_first_tile(lowering, count),
                                  node_label(lowering->node));
            superstep.outputs[kernel->output_count] = result;
            kernel->wanted[kernel->output_count++] = i;
            view = view_of_variable(lowering->arena, result);
        }
        op->outputs[i] = bind_array(lowering, (Array){view, types[i].rank, dims});
    }
    if (kernel->output_count > 0)
        superstep_add(lowering, &superstep);
    return STATUS_OK;
}
