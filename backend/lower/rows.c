// Ops that work along rows, for which each tile runs the op's own kernel on a block of them. A
// running total needs whole rows. A selection, such as ArgMax or TopK, is a tournament: each tile
// picks from its piece of a row, and the winners meet in the next round. An op that cannot be
// divided at all runs on one tile.
#include "backend/lower/lowering.h"

#include <math.h>

#include "eval/eval.h"
#include "ops/elementwise/cast.h"

static Builder vertex_builder(const Vertex *vertex, const Builder *like) {
    return (Builder){
        .arena = vertex->stack, .ops = like->ops, .dims = like->dims, .error = vertex->error};
}

// ---- Along rows

enum { ROWS, COLUMNS };

typedef struct RowKernel {
    const Builder *builder;
    const Node *node; // The op, along the second of two axes.
    DType dtype;
    Grid grid;
    int64_t element_cycles; // Of a worker.
    bool has_positions;     // In a selection: the elements are an earlier round's winners.
} RowKernel;

// Starts a kernel for the node, and gives its operand with the axis last.
static Status start_rows(Lowering *lowering, const NodeCall *op, RowKernel *kernel, View **rows) {
    Arena *arena = lowering->arena;
    const Node *node = op->node;
    int param = op_param_with_role(node->op, ROLE_AXIS), axis = (int)node->params[param].integer;
    Array x = binding_array(lowering, op->inputs[0]);
    int64_t length = x.dims[axis], count = x.view->count / length;
    Value *operand = build_placeholder(
        lowering->builder, type_of_shape(arena, x.view->dtype, 2, (int64_t[]){count, length}));
    Attr *params = COPY_ARRAY(arena, Attr, node->params, node->op->param_count);
    params[param] = attr_int(1);
    Node *on_rows;
    TRY(build_node(lowering->builder,
                   (Call){node->op, &operand, 1, params, .output_count = node->output_count},
                   &on_rows));
    *kernel = (RowKernel){
        .builder = lowering->builder,
        .node = on_rows,
        .dtype = x.view->dtype,
        .grid = {{count, length, 1, 1}, {ceil_div(count, lowering->target->tiles), length, 1, 1}},
        .element_cycles = 4};
    *rows = array_axis_moved(arena, x, axis, x.rank - 1).view;
    return STATUS_OK;
}

// Puts the axis back where it was.
static void bind_rows(Lowering *lowering, const NodeCall *op, int index, View *rows) {
    const Binding *x = op->inputs[0];
    int axis = (int)op->node->params[op_param_with_role(op->node->op, ROLE_AXIS)].integer;
    int64_t outer = dims_product(x->dims, 0, axis),
            inner = dims_product(x->dims, axis + 1, x->rank);
    Array result = {rows, 3, (int64_t[]){outer, inner, rows->count / outer / inner}};
    bind_output(lowering, op, index,
                expr_of(lowering, array_axis_moved(lowering->arena, result, 2, 1).view));
}

static int64_t row_vertex_cycles(const Vertex *vertex) {
    const RowKernel *kernel = vertex->state;
    int64_t start[GRID_AXES], size[GRID_AXES];
    grid_block(&kernel->grid, vertex->index, start, size);
    return scalar_loop_cycles(size[ROWS], 10 + kernel->element_cycles * size[COLUMNS]);
}

// Runs the op on the block that a field holds.
static Status run_on_block(const Vertex *vertex, int field, const Tensor **results) {
    const RowKernel *kernel = vertex->state;
    Builder builder = vertex_builder(vertex, kernel->builder);
    int64_t start[GRID_AXES], *size = NEW_ARRAY(vertex->stack, int64_t, GRID_AXES);
    grid_block(&kernel->grid, vertex->index, start, size);
    const Tensor *operand =
        &(Tensor){kernel->dtype, 2, size, vertex->counts[field], .data = vertex->fields[field]};
    return eval_node(&builder, kernel->node, &operand, results);
}

static Status run_total_vertex(const Vertex *vertex) {
    const Tensor *totals;
    TRY(run_on_block(vertex, 1, &totals));
    memcpy(vertex->fields[0], totals->data, tensor_bytes(totals));
    return STATUS_OK;
}

static const Codelet total_codelet = {row_vertex_cycles, run_total_vertex};

Status lower_running_total(Lowering *lowering, const NodeCall *op) {
    RowKernel *kernel = NEW(lowering->arena, RowKernel);
    View *rows;
    TRY(start_rows(lowering, op, kernel, &rows));
    Superstep superstep = {op->node->op->name, &total_codelet, kernel, .need_count = 1};
    superstep.needs[0] = grid_need(lowering, rows, &kernel->grid, 2, (int[]){ROWS, COLUMNS});
    superstep.outputs[0] =
        grid_variable(lowering, kernel->dtype, &kernel->grid, node_label(lowering->node), &rows);
    superstep_add(lowering, &superstep);
    bind_rows(lowering, op, 0, rows);
    return STATUS_OK;
}

// The fields are the winners and their positions, and then the candidates and perhaps theirs. Equal
// winners stay in the order of their positions, so a later round breaks ties as the op does.
static Status run_round_vertex(const Vertex *vertex) {
    const RowKernel *kernel = vertex->state;
    const Tensor *results[2];
    TRY(run_on_block(vertex, 2, results));
    int64_t start[GRID_AXES], size[GRID_AXES], *positions = vertex->fields[1];
    grid_block(&kernel->grid, vertex->index, start, size);
    size_t bytes = (size_t)dtype_size(kernel->dtype);
    const Tensor *picks = results[kernel->node->output_count - 1];
    for (int64_t i = 0, each = picks->count / size[ROWS]; i < picks->count; i++) {
        int64_t column = tensor_int(picks, i), at = i / each * size[COLUMNS] + column;
        memcpy(element_slot(vertex->fields[0], kernel->dtype, i),
               element_at(vertex->fields[2], kernel->dtype, at), bytes);
        positions[i] = kernel->has_positions ? ((const int64_t *)vertex->fields[3])[at]
                                             : start[COLUMNS] + column;
    }
    return STATUS_OK;
}

static const Codelet round_codelet = {row_vertex_cycles, run_round_vertex};

// The shortest pieces that there are tiles for, and that are worth a round. Each has a full set of
// winners.
static int64_t piece_length(const Target *target, const Grid *grid, int64_t winners) {
    enum { SHORTEST = 32, LEAST_SHRINKAGE = 4 };
    int64_t length = grid->extent[COLUMNS], tiles = target->tiles / grid_splits(grid, ROWS);
    int64_t piece = max_i64(ceil_div(length, tiles), max_i64(SHORTEST, LEAST_SHRINKAGE * winners));
    while (2 * piece <= length && length % piece != 0 && length % piece < winners)
        piece++;
    return 2 * piece <= length ? piece : length;
}

Status lower_selection(Lowering *lowering, const NodeCall *op) {
    RowKernel next;
    View *values, *positions = NULL;
    TRY(start_rows(lowering, op, &next, &values));
    int64_t winners = op->node->op->id == OP_TOP_K ? op->node->params[TOP_K_K].integer : 1;
    next.element_cycles *= 1 + ilogb((double)winners); // TopK keeps a heap.
    do {
        RowKernel *kernel = COPY_ARRAY(lowering->arena, RowKernel, &next, 1);
        kernel->grid.block[COLUMNS] = piece_length(lowering->target, &next.grid, winners);
        Superstep superstep = {op->node->op->name, &round_codelet, kernel,
                               .need_count = 1 + kernel->has_positions};
        for (int i = 0; i < superstep.need_count; i++)
            superstep.needs[i] = grid_need(lowering, i ? positions : values, &kernel->grid, 2,
                                           (int[]){ROWS, COLUMNS});
        next.grid.extent[COLUMNS] = grid_splits(&kernel->grid, COLUMNS) * winners;
        next.grid.block[COLUMNS] = winners;
        next.has_positions = true;
        const char *name = node_label(lowering->node);
        superstep.outputs[0] = grid_variable(lowering, next.dtype, &next.grid, name, &values);
        superstep.outputs[1] = grid_variable(lowering, DTYPE_INT64, &next.grid, name, &positions);
        superstep_add(lowering, &superstep);
    } while (next.grid.extent[COLUMNS] > winners);
    if (op->node->output_count > 1)
        bind_rows(lowering, op, 0, values);
    bind_rows(lowering, op, op->node->output_count - 1, positions);
    return STATUS_OK;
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
