// MaxPool and AveragePool. Each plane is pooled in float64, which holds all their types.
#include <math.h>

#include "base/checked.h"
#include "ops/elementwise/cast.h"
#include "ops/families.h"
#include "ops/normalize.h"
#include "ops/windows/window.h"

static Status normalize_pool(Builder *builder, Node *node) {
    return normalize_window(builder, node->params, node->inputs[0]->type, NULL, false);
}

static Status infer_pool(Builder *builder, Node *node) {
    if (node->output_count > (node->op->id == OP_MAX_POOL ? 2 : 1))
        return fail(builder->error, STATUS_INVALID, "it has too many outputs");
    Type type = node->inputs[0]->type;
    if (type.rank != RANK_UNKNOWN) {
        Dim *dims = COPY_ARRAY(builder->arena, Dim, type.dims, type.rank);
        TRY(window_positions(builder, node->params, type, node->params[POOL_CEIL_MODE].integer,
                             dims));
        type.dims = dims;
    }
    node->outputs[0]->type = type;
    type.dtype = DTYPE_INT64;
    if (node->output_count == 2)
        node->outputs[1]->type = type;
    return STATUS_OK;
}

typedef struct Pool {
    const Tensor *x;
    Tensor *result;
    Window window;
    int64_t planes;
    void *image, *pooled; // One plane of each, in float64.
} Pool;

static Status pool_start(Kernel *kernel, Pool *pool) {
    *pool = (Pool){.x = kernel->operands[0]};
    TRY(kernel_result(kernel, 0, &pool->result));
    if (pool->result->count == 0)
        return STATUS_OK;
    pool->planes = pool->x->dims[0] * pool->x->dims[1];
    TRY(window_new(kernel, pool->x, pool->result, &pool->window));
    TRY(kernel_scratch(kernel, DTYPE_FLOAT64, 1, pool->window.cells, &pool->image));
    return kernel_scratch(kernel, DTYPE_FLOAT64, 1, pool->window.positions, &pool->pooled);
}

static void load_plane(const Pool *pool, int64_t plane, double start) {
    const Tensor *x = pool->x;
    if (x->count > 0)
        cast_elements(pool->window.cells, DTYPE_FLOAT64, pool->image, x->dtype,
                      element_at(x->data, x->dtype, plane * pool->window.cells), 1);
    for (int64_t i = 0; i < pool->window.positions; i++)
        ((double *)pool->pooled)[i] = start;
}

static void store_plane(const Pool *pool, int64_t plane) {
    DType dtype = pool->result->dtype;
    int64_t size = pool->window.positions;
    cast_elements(size, dtype, element_slot(pool->result->data, dtype, plane * size), DTYPE_FLOAT64,
                  pool->pooled, 1);
}

// ---- MaxPool

// The first of equal cells wins, and so does the first NaN.
static bool beats(double cell, double best) {
    return !(cell <= best) && !isnan(best);
}

static void take_maxima(const Window *window, const double *restrict image, double *restrict best) {
    for (int64_t s = 0; s < window->segment_count; s++) {
        Segment segment = window->segments[s];
        for (int64_t i = 0, step = window->step; i < segment.count; i++) {
            double cell = image[segment.cell + i * step], *kept = &best[segment.position + i];
            *kept = beats(cell, *kept) ? cell : *kept;
        }
    }
}

static int64_t column_major(const Tensor *x, int64_t cell) {
    int64_t index = 0;
    for (int axis = x->rank - 1; axis >= 2; axis--) {
        index = index * x->dims[axis] + cell % x->dims[axis];
        cell /= x->dims[axis];
    }
    return index;
}

// Indices count from the start of the whole tensor. A window that misses the image gives -1.
static void find_maxima(const Pool *pool, int64_t plane, bool by_columns, int64_t *indices) {
    const Window *window = &pool->window;
    const double *image = pool->image, *best = pool->pooled;
    for (int64_t i = 0; i < window->positions; i++)
        indices[i] = -1;
    for (int64_t s = 0; s < window->segment_count; s++) {
        Segment segment = window->segments[s];
        for (int64_t i = 0; i < segment.count; i++) {
            int64_t cell = segment.cell + i * window->step, at = segment.position + i;
            if (indices[at] < 0 && !beats(best[at], image[cell]))
                indices[at] =
                    plane * window->cells + (by_columns ? column_major(pool->x, cell) : cell);
        }
    }
}

static Status eval_max_pool(Kernel *kernel) {
    Pool pool;
    Tensor *indices = NULL;
    TRY(pool_start(kernel, &pool));
    if (kernel->node->output_count == 2)
        TRY(kernel_result(kernel, 1, &indices));
    for (int64_t plane = 0; plane < pool.planes; plane++) {
        load_plane(&pool, plane, -INFINITY);
        take_maxima(&pool.window, pool.image, pool.pooled);
        if (indices)
            find_maxima(&pool, plane, kernel->node->params[MAX_POOL_STORAGE_ORDER].integer,
                        (int64_t *)indices->data + plane * pool.window.positions);
        store_plane(&pool, plane);
    }
    return STATUS_OK;
}

// ---- AveragePool

static double count_taps(const Attr *params, const Pool *pool, int64_t position) {
    double count = 1;
    for (int axis = pool->x->rank - 3; axis >= 0; axis--) {
        int64_t stops = pool->result->dims[axis + 2];
        count *=
            (double)window_counted_taps(params, axis, pool->x->dims[axis + 2], position % stops);
        position /= stops;
    }
    return count;
}

static void take_sums(const Window *window, const double *restrict image, double *restrict sums) {
    for (int64_t s = 0; s < window->segment_count; s++) {
        Segment segment = window->segments[s];
        for (int64_t i = 0, step = window->step; i < segment.count; i++)
            sums[segment.position + i] += image[segment.cell + i * step];
    }
}

static Status eval_average_pool(Kernel *kernel) {
    Pool pool;
    void *room;
    TRY(pool_start(kernel, &pool));
    TRY(kernel_scratch(kernel, DTYPE_FLOAT64, 1, pool.window.positions, &room));
    double *counts = room, *sums = pool.pooled;
    for (int64_t i = 0; i < pool.window.positions; i++)
        counts[i] = count_taps(kernel->node->params, &pool, i);
    for (int64_t plane = 0; plane < pool.planes; plane++) {
        load_plane(&pool, plane, 0);
        take_sums(&pool.window, pool.image, sums);
        for (int64_t i = 0; i < pool.window.positions; i++)
            sums[i] /= counts[i];
        store_plane(&pool, plane);
    }
    return STATUS_OK;
}

// ---- The ops

static const Op OPS[] = {
    {.id = OP_MAX_POOL,
     .name = "MaxPool",
     .since = 1,
     .flags = OP_SLIDES,
     OPERANDS({"x", .dtypes = DTYPES_FLOAT | DTYPES(INT8) | DTYPES(UINT8)}),
     PARAMS(WINDOW_PARAM_SPECS(true), FLAG_PARAM("ceil_mode", 0), FLAG_PARAM("storage_order", 0)),
     .normalize = normalize_pool,
     .infer = infer_pool,
     .eval = eval_max_pool},
    {.id = OP_AVERAGE_POOL,
     .name = "AveragePool",
     .since = 1,
     .flags = OP_SLIDES,
     OPERANDS({"x", .dtypes = DTYPES_FLOAT}),
     PARAMS(WINDOW_PARAM_SPECS(true), FLAG_PARAM("ceil_mode", 0),
            FLAG_PARAM("count_include_pad", 0)),
     .normalize = normalize_pool,
     .infer = infer_pool,
     .eval = eval_average_pool},
};

const OpFamily pool_family = {OPS, COUNT_OF(OPS)};
