// ReduceSum, ReduceProd, ReduceMax and ReduceMin.
//
// Each result takes its elements in row-major order, in the widest type of their kind, and is
// rounded once.
#include <math.h>

#include "base/checked.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/extremes.h"
#include "ops/elementwise/walk.h"
#include "ops/families.h"
#include "ops/normalize.h"

// ---- Inference

static Status normalize_reduce(Builder *builder, Node *node) {
    return normalize_reduced_axes(builder, &node->params[REDUCE_AXES], node->inputs[0]->type.rank,
                                  node->params[REDUCE_NOOP_WITH_EMPTY_AXES].integer);
}

// With axes that only the running model knows, no size but 1 is certain.
static void infer_with_unknown_axes(Builder *builder, Node *node) {
    Type x = node->inputs[0]->type;
    int rank = x.rank;
    if (!node->params[REDUCE_KEEPDIMS].integer) {
        int64_t count = type_static_count(node->params[REDUCE_AXES].input->type);
        if (count < 1 || count > rank)
            return;
        rank -= (int)count;
    }
    Dim dims[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        dims[axis] =
            rank == x.rank && dim_is(x.dims[axis], 1) ? dim_of(1) : dim_fresh(builder->dims);
    node->outputs[0]->type = type_new(builder->arena, x.dtype, rank, dims);
}

// The product or sum of a Shape is a size too.
static void infer_reduced_elements(Builder *builder, Node *node) {
    Value *out = node->outputs[0];
    int code = node->op->id;
    if (!node->inputs[0]->elements || out->type.dtype != DTYPE_INT64 ||
        type_static_count(out->type) != 1 || (code != OP_REDUCE_SUM && code != OP_REDUCE_PROD))
        return;
    Dim elements[MAX_TRACKED_ELEMENTS], total = dim_of(code == OP_REDUCE_PROD);
    int count = value_elements(node->inputs[0], elements);
    for (int i = 0; i < count; i++)
        if (!(code == OP_REDUCE_SUM ? dim_add : dim_mul)(builder->dims, total, elements[i], &total))
            return;
    if (count >= 0)
        out->elements = COPY_ARRAY(builder->arena, Dim, &total, 1);
}

static Status infer_reduce(Builder *builder, Node *node) {
    Type x = node->inputs[0]->type;
    Attr axes = node->params[REDUCE_AXES];
    node->outputs[0]->type = type_unranked(x.dtype);
    if (x.rank == RANK_UNKNOWN)
        return STATUS_OK;
    if (axes.kind == ATTR_INPUT) {
        infer_with_unknown_axes(builder, node);
        return STATUS_OK;
    }
    AxisSet reduced = axis_set(axes.count, axes.ints);
    Dim dims[MAX_RANK];
    int rank = 0;
    for (int axis = 0; axis < x.rank; axis++)
        if (!axis_in(axis, reduced) || node->params[REDUCE_KEEPDIMS].integer)
            dims[rank++] = axis_in(axis, reduced) ? dim_of(1) : x.dims[axis];
    node->outputs[0]->type = type_new(builder->arena, x.dtype, rank, dims);
    infer_reduced_elements(builder, node);
    return STATUS_OK;
}

// ---- Evaluation

// Takes `count` values into as many totals, or all into one if `step` is 0.
typedef void Fold(void *restrict totals, int step, const WideChunk *restrict chunk, int count);

#define DEFINE_FOLD(name, T, field, expression)                                                    \
    static void name(void *restrict totals, int step, const WideChunk *restrict chunk,             \
                     int count) {                                                                  \
        for (int i = 0; i < count && step; i++) {                                                  \
            T a = ((T *)totals)[i], b = chunk->field[i];                                           \
            ((T *)totals)[i] = (expression);                                                       \
        }                                                                                          \
        T a = *(T *)totals;                                                                        \
        for (int i = 0; i < count && !step; i++) {                                                 \
            T b = chunk->field[i];                                                                 \
            a = (expression);                                                                      \
        }                                                                                          \
        *(T *)totals = a;                                                                          \
    }
DEFINE_FOLD(sum_floats, double, floats, a + b)
DEFINE_FOLD(sum_integers, uint64_t, naturals, a + b)
DEFINE_FOLD(multiply_floats, double, floats, (a) * (b))
DEFINE_FOLD(multiply_integers, uint64_t, naturals, (a) * (b))
DEFINE_FOLD(max_floats, double, floats, FLOAT_MAX(a, b))
DEFINE_FOLD(max_ints, int64_t, ints, a > b ? a : b)
DEFINE_FOLD(max_naturals, uint64_t, naturals, a > b ? a : b)
DEFINE_FOLD(min_floats, double, floats, FLOAT_MIN(a, b))
DEFINE_FOLD(min_ints, int64_t, ints, a < b ? a : b)
DEFINE_FOLD(min_naturals, uint64_t, naturals, a < b ? a : b)

static Fold *fold_of(int combine, DType wide) {
    static Fold *const FOLDS[OP_CODE_COUNT][3] = {
        [OP_ADD] = {sum_floats, sum_integers, sum_integers},
        [OP_MUL] = {multiply_floats, multiply_integers, multiply_integers},
        [OP_MAX] = {max_floats, max_ints, max_naturals},
        [OP_MIN] = {min_floats, min_ints, min_naturals}};
    return FOLDS[combine][wide == DTYPE_FLOAT64 ? 0 : wide == DTYPE_INT64 ? 1 : 2];
}

// Sets each total to the value that changes nothing. For a float sum that is -0, though a sum of
// no elements is 0.
static void start_totals(int code, const Tensor *x, int64_t count, void *totals) {
    double real = code == OP_REDUCE_MAX ? -INFINITY : code == OP_REDUCE_MIN ? INFINITY : 1;
    if (code == OP_REDUCE_SUM)
        real = x->count > 0 ? -0.0 : 0.0;
    const void *start = &real;
    uint64_t integer = code == OP_REDUCE_PROD;
    if (!dtype_is_float(x->dtype)) {
        if (code == OP_REDUCE_MAX || code == OP_REDUCE_MIN)
            integer = code == OP_REDUCE_MAX ? (uint64_t)dtype_min(x->dtype) : dtype_max(x->dtype);
        start = &integer;
    }
    for (int64_t i = 0; i < count; i++)
        memcpy((uint64_t *)totals + i, start, sizeof(uint64_t));
}

static void accumulate(const Node *node, const Tensor *x, void *totals) {
    Attr axes = node->params[REDUCE_AXES];
    AxisSet reduced = axis_set(axes.count, axes.ints);
    int64_t dims[MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        dims[axis] = axis_in(axis, reduced) ? 1 : x->dims[axis];
    const Tensor *kept = &(Tensor){.rank = x->rank, .dims = dims};
    DType wide = dtype_widest(x->dtype);
    Fold *fold = fold_of(node->op->combine, wide);
    WideChunk chunk;
    Walk walk;
    walk_start(&walk, x, 1, &kept);
    do {
        for (int64_t done = 0; done < walk.length; done += CAST_CHUNK) {
            int size = (int)min_i64(CAST_CHUNK, walk.length - done);
            cast_elements(size, wide, &chunk, x->dtype,
                          element_at(x->data, x->dtype, walk.position + done), 1);
            fold(element_slot(totals, wide, walk.offsets[0] + done * walk.steps[0]), walk.steps[0],
                 &chunk, size);
        }
    } while (walk_next(&walk));
}

static Status eval_reduce(Kernel *kernel) {
    const Tensor *x = kernel->operands[0];
    DType wide = dtype_widest(x->dtype);
    Tensor *result;
    void *totals;
    TRY(kernel_result(kernel, 0, &result));
    TRY(kernel_scratch(kernel, wide, 1, result->count, &totals));
    start_totals(kernel->node->op->id, x, result->count, totals);
    if (x->count > 0)
        accumulate(kernel->node, x, totals);
    cast_elements(result->count, result->dtype, result->data, wide, totals, 1);
    return STATUS_OK;
}

// ---- The ops

#define REDUCTION(code, spelling, step, types)                                                     \
    .id = (code), .name = (spelling), .since = 1, .combine = (step),                               \
    OPERANDS({"x", .dtypes = (types)}),                                                            \
    PARAMS({"axes", PARAM_INTS, ROLE_AXES, .is_input = true}, FLAG_PARAM("keepdims", 1),           \
           FLAG_PARAM("noop_with_empty_axes", 0)),                                                 \
    .normalize = normalize_reduce, .infer = infer_reduce, .eval = eval_reduce

enum { DTYPES_EXTREME = DTYPES_SUMMABLE | DTYPES(INT8) | DTYPES(UINT8) | DTYPES(BOOL) };

static const Op OPS[] = {
    {REDUCTION(OP_REDUCE_SUM, "ReduceSum", OP_ADD, DTYPES_SUMMABLE)},
    {REDUCTION(OP_REDUCE_PROD, "ReduceProd", OP_MUL, DTYPES_SUMMABLE)},
    {REDUCTION(OP_REDUCE_MAX, "ReduceMax", OP_MAX, DTYPES_EXTREME)},
    {REDUCTION(OP_REDUCE_MIN, "ReduceMin", OP_MIN, DTYPES_EXTREME)},
};

const OpFamily reduce_family = {OPS, COUNT_OF(OPS)};
