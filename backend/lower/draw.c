// Random numbers.
#include "backend/lower/lowering.h"

#include "ops/kernel.h"
#include "ops/views/shared.h"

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
Status lower_random(Lowering *lowering, const NodeCall *op) {
    enum { MAX_FORESEEN = 4096 };
    if (lowering->loops > 0)
        return fail(lowering->error, STATUS_UNDECIDED, "each trip of a loop needs its own seed");
    Type type = op->node->outputs[0]->type;
    Draw *draw = NEW(lowering->arena, Draw);
    *draw = (Draw){op->node, stream_next_seed(&lowering->stream),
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
