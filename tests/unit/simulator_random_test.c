// Seeded random graphs give the same results on the tiles as in the reference evaluator.
//
// Every operand holds small integers, so sums are exact in any order and results are compared
// exactly. SEEDS=N in the environment runs more graphs.
#include "tests/support/unit.h"

#include <inttypes.h>
#include <stdlib.h>

#include "backend/run.h"
#include "base/random.h"
#include "eval/eval.h"

enum { MAX_ELEMENTS = 20000, NODES = 12, MAX_VALUES = 256 };

typedef struct Generator {
    Random random;
    Model *model;
    Builder builder;
    DType dtype;
    const Tensor *inputs[MAX_VALUES];
    Value *pool[MAX_VALUES], *outputs[MAX_VALUES];
    int pool_count, output_count;
    int *made; // By op code.
} Generator;

static int64_t between(Generator *g, int64_t low, int64_t high) {
    return low + random_below(&g->random, (int)(high - low + 1));
}

static int64_t dim(const Value *value, int64_t axis) {
    return value->type.dims[axis].value;
}

static int64_t any_size(Generator *g) {
    return between(g, 0, 5) ? between(g, 1, 7) : between(g, 0, 20) ? between(g, 8, 70) : 0;
}

// An input or a constant, with elements in [low, high].
static Value *fresh(Generator *g, DType dtype, int rank, const int64_t *dims, int64_t low,
                    int64_t high) {
    Arena *arena = &g->model->arena;
    Graph *graph = g->model->graph;
    Tensor *tensor;
    int64_t count;
    if (!shape_count(rank, dims, &count) || count > MAX_ELEMENTS || high < low)
        return NULL;
    assert_ok(tensor_new(arena, dtype, rank, dims, &tensor, g->builder.error), g->builder.error);
    for (int64_t i = 0; i < count; i++)
        tensor_set_int(tensor, i, between(g, low, high));
    if (between(g, 0, 2) == 0)
        return graph_add_constant(graph, NULL, tensor);
    g->inputs[graph->inputs.count] = tensor;
    return graph_add_input(graph, "x", type_of_tensor(arena, tensor));
}

static Value *data(Generator *g, int rank, const int64_t *dims) {
    return fresh(g, g->dtype, rank, dims, -3, 3);
}

static Attr ints(Generator *g, int count, int64_t low, int64_t high) {
    int64_t values[2 * MAX_RANK];
    for (int i = 0; i < count; i++)
        values[i] = between(g, low, high);
    return attr_ints(g->builder.arena, count, values);
}

// The first `count` of the axes in a random order.
static Attr axes(Generator *g, int rank, int64_t count) {
    int64_t order[MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) {
        int64_t other = between(g, 0, i);
        order[i] = order[other];
        order[other] = i;
    }
    return attr_ints(g->builder.arena, (int)count, order);
}

#define OF(...) (Value *[]){__VA_ARGS__}, COUNT_OF(((Value *[]){__VA_ARGS__}))
#define WITH(...) ((Attr[10]){__VA_ARGS__})

// NULL if the node is not valid, or is too large. Half of the views alias their operands.
static Value *add(Generator *g, OpCode code, Value *const *operands, int count,
                  const Attr *params) {
    static const Variant alias = {"alias", .operand = -1};
    const Op *op = op_of(g->model->ops, code);
    for (int i = 0; i < count; i++)
        if (!operands[i])
            return NULL;
    Node *draft;
    Call call = {op, operands, count, params, .output_count = code == OP_MAX_POOL ? 2 : 0};
    if (build_node(&g->builder, call, &draft) != STATUS_OK || draft->outputs[0]->type.rank > 5 ||
        type_static_count(draft->outputs[0]->type) > MAX_ELEMENTS)
        return NULL;
    Node *node = graph_insert(g->model->graph, draft, NULL);
    node->variant = op->flags & OP_VIEW && between(g, 0, 1) ? &alias : NULL;
    node->flags = between(g, 0, 3) ? NODE_REWRITTEN : 0; // Which lets neighbours be fused.
    if (node->output_count > 1)
        g->outputs[g->output_count++] = node->outputs[1];
    g->made[code]++;
    return node->outputs[0];
}

static Value *kept_small(Generator *g, Value *x) {
    return add(g, OP_MOD, OF(x, fresh(g, g->dtype, 0, NULL, 5, 5)), WITH(INT_ATTR(1)));
}

// For a result that is no use as an operand.
static Value *output_only(Generator *g, Value *x) {
    if (x)
        g->outputs[g->output_count++] = x;
    return NULL;
}

// ---- One maker for each family of ops

static Value *make_view(Generator *g, Value *x, int rank, int64_t *dims, int64_t axis) {
    static const char *const modes[] = {"constant", "reflect", "edge", "wrap"};
    switch (between(g, 0, 6)) {
    case 0:
        return add(g, OP_TRANSPOSE, OF(x), WITH(axes(g, rank, rank)));
    case 1:
        return add(g, OP_REVERSE, OF(x), WITH(axes(g, rank, between(g, 1, rank))));
    case 2: {
        Attr step = between(g, 0, 1) ? ints(g, 1, 1, 1) : ints(g, 1, -3, 3);
        return add(g, OP_SLICE, OF(x),
                   WITH(ints(g, 1, -4, 2), ints(g, 1, -2, 40), axes(g, rank, 1), step));
    }
    case 3:
        return add(
            g, OP_PAD, OF(x),
            WITH(ints(g, 2 * rank, -1, 3), INT_ATTR(2), {0}, attr_string(modes[between(g, 0, 3)])));
    case 4:
        dims[axis] = any_size(g);
        return add(g, OP_CONCAT,
                   OF(x, data(g, rank, dims), between(g, 0, 1) ? x : data(g, rank, dims)),
                   WITH(attr_int(axis)));
    case 5:
        return add(g, OP_TILE, OF(x), WITH(ints(g, rank, 1, 2)));
    default:
        dims[0] = dims[axis];
        dims[1] = -1;
        dims[2] = between(g, 1, 2);
        return add(g, OP_RESHAPE, OF(x), WITH(attr_ints(g->builder.arena, 3, dims)));
    }
}

static Value *make_map(Generator *g, Value *x, int rank, int64_t *dims, int64_t axis) {
    static const OpCode codes[] = {OP_ADD, OP_SUB, OP_MUL, OP_MAX, OP_MIN};
    dims[axis] = between(g, 0, 1) ? 1 : dims[axis];
    int64_t dropped = between(g, 0, 2) ? 0 : between(g, 0, rank);
    Value *y = between(g, 0, 1) ? g->pool[between(g, 0, g->pool_count - 1)]
                                : data(g, rank - (int)dropped, dims + dropped);
    if (between(g, 0, 3) == 0)
        return add(g, OP_WHERE, OF(add(g, OP_LESS, OF(x, y), NULL), y, x), NULL);
    return kept_small(g, add(g, codes[between(g, 0, COUNT_OF(codes) - 1)], OF(x, y), NULL));
}

// Writes through a view of a tensor that nothing else reads.
static Value *make_write(Generator *g, Value *x, int rank, int64_t *dims, int64_t axis) {
    static const Variant alias = {"alias", .operand = -1},
                         overwrite = {"overwrite", .modifies = true};
    Value *own = add(g, OP_NEG, OF(x), NULL);
    Value *views[] = {
        add(g, OP_TRANSPOSE, OF(own), WITH(axes(g, rank, rank))),
        add(g, OP_SLICE, OF(own),
            WITH(ints(g, 1, 0, 1), ints(g, 1, 99, 99), axes(g, rank, 1), ints(g, 1, 1, 2))),
        add(g, OP_CONCAT, OF(own, add(g, OP_ABS, OF(x), NULL)), WITH(attr_int(axis)))};
    Value *view = views[between(g, 0, COUNT_OF(views) - 1)];
    if (!view)
        return NULL;
    view->producer->variant = &alias;
    type_static_shape(view->type, dims);
    Value *other =
        between(g, 0, 1)
            ? data(g, rank, dims)
            : add(g, OP_NEG, OF(add(g, OP_REVERSE, OF(view), WITH(axes(g, rank, 1)))), NULL);
    for (int64_t writes = between(g, 1, 3); writes > 0 && view; writes--) {
        view = add(g, writes % 2 ? OP_MAX : OP_MIN, OF(view, other), NULL);
        if (view)
            view->producer->variant = &overwrite;
        other = data(g, rank, dims);
    }
    return view;
}

static Value *make_along(Generator *g, Value *x, int rank, int64_t *dims, int64_t axis) {
    Attr some = axes(g, rank, between(g, 1, rank)), flag = attr_int(between(g, 0, 1));
    switch (between(g, 0, 5)) {
    case 0:
        return kept_small(g, add(g, OP_REDUCE_SUM, OF(x), WITH(some, flag)));
    case 1:
        return type_static_count(x->type) ? add(g, between(g, 0, 1) ? OP_REDUCE_MAX : OP_REDUCE_MIN,
                                                OF(x), WITH(some, flag))
                                          : NULL;
    case 2:
        return add(g, OP_REDUCE_PROD, OF(add(g, OP_SIGN, OF(x), NULL)), WITH(some, flag));
    case 3:
        return dims[axis] ? output_only(g, add(g, OP_ARG_MAX, OF(x), WITH(attr_int(axis), flag)))
                          : NULL;
    case 4:
        return add(g, OP_TOP_K, OF(x), WITH(attr_int(between(g, 1, 3)), attr_int(axis), flag));
    default:
        if (between(g, 0, 1))
            return add(g, OP_CUM_PROD, OF(add(g, OP_SIGN, OF(x), NULL)),
                       WITH(attr_int(axis), flag));
        return kept_small(g, add(g, OP_CUM_SUM, OF(x), WITH(attr_int(axis), flag)));
    }
}

static Value *make_matmul(Generator *g, Value *x, int rank, int64_t *dims, int64_t axis) {
    bool left = between(g, 0, 1);
    int64_t batch = rank > 2 && axis % 2 ? dims[rank - 3] : between(g, 1, 2), free = any_size(g);
    int64_t other[] = {batch, left ? dims[rank - 1] : free,
                       left ? free : dims[rank - 1 - (rank > 1)]};
    int other_rank = (int)between(g, 1, 3);
    Value *y = data(g, other_rank, other_rank == 1 ? other + 2 - left : other + 3 - other_rank);
    return kept_small(g, add(g, OP_MATMUL, OF(left ? x : y, left ? y : x), NULL));
}

static Value *make_window(Generator *g, Value *x, int rank, int64_t *dims, int64_t axis) {
    int spatial = rank - 2;
    if (spatial < 1 || type_static_count(x->type) == 0)
        return NULL;
    Attr params[10] = {[WINDOW_KERNEL_SHAPE] = ints(g, spatial, 2, 3),
                       [WINDOW_STRIDES] = ints(g, spatial, 1, 3),
                       [WINDOW_DILATIONS] = ints(g, spatial, 1, 2),
                       [WINDOW_PADS] = ints(g, 2 * spatial, 0, 1)};
    if (axis % 2 && dims[2] > 1) {
        params[WINDOW_DILATIONS] = (Attr){0};
        params[POOL_CEIL_MODE] = attr_int(between(g, 0, 1));
        params[POOL_CEIL_MODE + 1] = attr_int(between(g, 0, 1));
        return between(g, 0, 1) ? add(g, OP_MAX_POOL, OF(x), params)
                                : output_only(g, add(g, OP_AVERAGE_POOL, OF(x), params));
    }
    bool transposed = between(g, 0, 1);
    int64_t groups = dims[1] % 2 ? (between(g, 0, 1) ? dims[1] : 1) : 2, each = between(g, 1, 5);
    int64_t weights[MAX_RANK] = {transposed ? dims[1] : groups * each,
                                 transposed ? each : dims[1] / groups};
    memcpy(weights + 2, params[WINDOW_KERNEL_SHAPE].ints, (size_t)spatial * sizeof(int64_t));
    params[CONV_GROUP] = attr_int(groups);
    Value *operands[] = {x, data(g, rank, weights), data(g, 1, (int64_t[]){groups * each})};
    return kept_small(g, add(g, transposed ? OP_CONV_TRANSPOSE : OP_CONV, operands,
                             (int)between(g, 2, 3), params));
}

static Value *make_index(Generator *g, Value *x, int rank, int64_t *dims, int64_t axis) {
    static const char *const reductions[] = {"none", "add", "max", "min"};
    Attr reduction = attr_string(reductions[between(g, 0, 3)]);
    DType dtype = between(g, 0, 1) ? DTYPE_INT32 : DTYPE_INT64;
    int64_t size = dims[axis], kind = between(g, 0, 4);
    if (kind == 0)
        return add(g, OP_GATHER,
                   OF(x, fresh(g, dtype, (int)between(g, 0, 2), (int64_t[]){any_size(g), 2}, -size,
                               size - 1)),
                   WITH(attr_int(axis)));
    if (kind < 3) {
        for (int i = 0; i < rank; i++)
            dims[i] = i == axis ? any_size(g) : dims[i] - (dims[i] > 1 && between(g, 0, 1));
        Value *indices = fresh(g, dtype, rank, dims, -size, size - 1);
        return kind == 1
                   ? add(g, OP_GATHER_ELEMENTS, OF(x, indices), WITH(attr_int(axis)))
                   : kept_small(g, add(g, OP_SCATTER_ELEMENTS, OF(x, indices, data(g, rank, dims)),
                                       WITH(reduction, attr_int(axis))));
    }
    for (int i = 0; i < axis; i++)
        size = dims[i] < size ? dims[i] : size;
    bool batched = kind == 3 && axis > 0;
    dims[axis] = batched ? dims[0] : any_size(g);
    Value *indices =
        fresh(g, DTYPE_INT64, 2, (int64_t[]){dims[axis], axis + !batched}, -size, size - 1);
    if (kind == 3)
        return add(g, OP_GATHER_ND, OF(x, indices), WITH(attr_int(batched)));
    return kept_small(g,
                      add(g, OP_SCATTER_ND, OF(x, indices, data(g, rank - (int)axis, dims + axis)),
                          WITH(reduction)));
}

static void generate(Generator *g) {
    static Value *(*const makers[])(Generator *, Value *, int, int64_t *, int64_t) = {
        make_view,  make_view,   make_view,   make_map,  make_write,
        make_along, make_matmul, make_window, make_index};
    static const DType dtypes[] = {DTYPE_FLOAT32, DTYPE_FLOAT32, DTYPE_FLOAT16, DTYPE_INT32,
                                   DTYPE_INT64};
    g->dtype = dtypes[between(g, 0, COUNT_OF(dtypes) - 1)];
    for (int step = 0; step < NODES; step++) {
        int64_t dims[MAX_RANK] = {any_size(g), any_size(g), any_size(g), any_size(g)};
        Value *x = g->pool_count && between(g, 0, 5)
                       ? g->pool[between(g, g->pool_count / 2, g->pool_count - 1)]
                       : data(g, (int)between(g, 1, 4), dims);
        if (!x || x->type.rank == 0)
            continue;
        int rank = x->type.rank;
        for (int axis = 0; axis < rank; axis++)
            dims[axis] = dim(x, axis);
        g->pool[g->pool_count] = x;
        g->pool_count += g->pool_count == 0;
        Value *y =
            makers[between(g, 0, COUNT_OF(makers) - 1)](g, x, rank, dims, between(g, 0, rank - 1));
        if (y)
            g->pool[g->pool_count++] = g->outputs[g->output_count++] = y;
    }
    Port ports[MAX_VALUES];
    for (int i = 0; i < g->output_count; i++)
        ports[i] = (Port){.name = "y", .declared = g->outputs[i]->type};
    graph_set_outputs(g->model->graph, g->output_count, g->outputs, ports);
}

static void compare(uint64_t seed, const Value *value, const Tensor *wanted, const Tensor *got) {
    require(wanted->dtype == got->dtype && tensor_same_shape(wanted, got));
    const Op *op = value->producer->op;
    for (int64_t i = 0; i < wanted->count; i++) {
        double a = tensor_float(wanted, i), b = tensor_float(got, i);
        if (a != b && !(op->id == OP_AVERAGE_POOL && fabs(a - b) < 1e-6))
            fail_msg("seed %" PRIu64 ": element %" PRId64 " of %s (node %d) is %g, not %g", seed, i,
                     op->name, value->producer->id, b, a);
    }
}

static void check_seed(const OpTable *ops, uint64_t seed, int *made) {
    // The small chip makes planners take their operands in several passes.
    Target small = *target_named("gc2");
    small.tiles = 7;
    small.tile_bytes = 4096;
    RunOptions options = {.target = seed % 2 ? &small : target_named("gc200")};
    Arena arena = {0};
    Error error;
    Generator g = {.random = {seed}, .model = model_new(ops, 21), .made = made};
    g.builder = builder_for(g.model, &arena, &error);
    generate(&g);
    const Tensor *wanted[MAX_VALUES], *got[MAX_VALUES];
    RunReport run, estimate;
    if (eval_graph(&g.builder, g.model->graph, g.inputs, wanted, NULL) != STATUS_OK ||
        run_graph(&g.builder, g.model->graph, g.inputs, &options, got, &run) != STATUS_OK)
        fail_msg("seed %" PRIu64 ": %s", seed, error.message);
    for (int i = 0; i < g.output_count; i++)
        compare(seed, g.outputs[i], wanted[i], got[i]);
    options.estimate = true;
    assert_ok(run_graph(&g.builder, g.model->graph, g.inputs, &options, NULL, &estimate), &error);
    assert_int_equal(estimate.cycles, run.cycles);
    assert_int_equal(estimate.total_bytes, run.total_bytes);
    model_free(g.model);
    arena_free(&arena);
}

TEST(random_graphs_agree_with_the_reference) {
    Arena arena = {0};
    const OpTable *ops = op_table_new(&arena);
    const char *given = getenv("SEEDS");
    uint64_t seeds = given ? strtoull(given, NULL, 10) : 1000;
    int made[OP_CODE_COUNT] = {0};
    for (uint64_t seed = 0; seed < seeds; seed++)
        check_seed(ops, seed, made);
    for (int code = OP_RESHAPE; code <= OP_AVERAGE_POOL; code++)
        if (made[code] < 10 && code != OP_EXPAND && code != OP_ARG_MIN)
            fail_msg("only %d nodes of %s were tried", made[code], op_of(ops, code)->name);
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_graphs_agree_with_the_reference)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
