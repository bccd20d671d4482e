// The gathers and scatters. Each turns its indices into a checked list of the data's blocks; a
// gather then reads those blocks, and a scatter writes them, in order.
#include <inttypes.h>

#include "ops/elementwise/loops.h"
#include "ops/families.h"
#include "ops/normalize.h"
#include "ops/sizes/extent.h"
#include "ops/views/move.h"
#include "ops/views/shared.h"
#include "ops/views/strided.h"

typedef struct Blocks {
    int64_t *offsets; // In elements.
    int64_t count;
    int64_t length; // Of each block.
} Blocks;

static Status blocks_new(Builder *builder, int64_t count, int64_t length, Blocks *blocks) {
    Tensor *offsets;
    TRY(tensor_new(builder->arena, DTYPE_INT64, 1, &count, &offsets, builder->error));
    *blocks = (Blocks){offsets->data, count, length};
    return STATUS_OK;
}

static Status read_index(Builder *builder, const Tensor *indices, int64_t at, RawArray data,
                         int axis, int64_t *index) {
    int64_t size = data.dims[axis];
    *index = indices->dtype == DTYPE_INT64 ? ((const int64_t *)indices->data)[at]
                                           : ((const int32_t *)indices->data)[at];
    if (*index < -size || *index >= size)
        return fail(builder->error, STATUS_INVALID,
                    "index %" PRId64 " is out of range for axis %d, of size %" PRId64, *index, axis,
                    size);
    *index += *index < 0 ? size : 0;
    return STATUS_OK;
}

// Inlined with a constant size, the memcpy is one load and one store.
__attribute__((always_inline)) static inline void
read_sized(size_t bytes, size_t size, Blocks blocks, const char *from, char *to) {
    for (int64_t i = 0; i < blocks.count; i++)
        memcpy(to + (size_t)i * bytes, from + (size_t)blocks.offsets[i] * size, bytes);
}

static void read_blocks(size_t size, Blocks blocks, const char *from, char *to) {
    size_t bytes = size * (size_t)blocks.length;
    if (bytes == 4)
        read_sized(4, size, blocks, from, to);
    else if (bytes == 8)
        read_sized(8, size, blocks, from, to);
    else if (bytes > 0)
        read_sized(bytes, size, blocks, from, to);
}

static Status normalize_gather(Builder *builder, Node *node) {
    int index = node->op->id == OP_SCATTER_ELEMENTS ? SCATTER_AXIS : GATHER_AXIS;
    int rank = node->inputs[0]->type.rank;
    return rank == RANK_UNKNOWN ? STATUS_UNDECIDED
                                : normalize_axis(builder, &node->params[index], rank);
}

// ---- Gather

static Status gather(Builder *builder, RawArray data, int axis, const Tensor *indices,
                     RawArray result, bool empty) {
    int64_t inner = empty ? 0 : array_span(result, axis + indices->rank, result.rank);
    Blocks blocks;
    TRY(blocks_new(builder, indices->count, inner, &blocks));
    for (int64_t i = 0; i < indices->count; i++) {
        TRY(read_index(builder, indices, i, data, axis, &blocks.offsets[i]));
        blocks.offsets[i] *= inner;
    }
    int64_t rows = empty ? 0 : array_span(result, 0, axis), bytes = inner * (int64_t)data.size;
    for (int64_t row = 0; row < rows; row++)
        read_blocks(data.size, blocks, data.data + row * data.dims[axis] * bytes,
                    result.data + row * indices->count * bytes);
    return STATUS_OK;
}

// An index that is out of range is an error only if the node runs.
static void gather_elements_of_value(Builder *builder, Node *node, int axis) {
    RawArray data, result;
    Attr list = attr_input(node->inputs[1]);
    if (node->inputs[1]->type.rank > 1 || !move_source(builder, node->inputs[0], &data) ||
        !param_known_ints(builder, &list) || !move_target(builder, node->outputs[0], &result))
        return;
    Tensor *indices = tensor_of_ints(builder->arena, list.count, list.ints);
    indices->rank = node->inputs[1]->type.rank;
    bool empty = type_static_count(node->outputs[0]->type) == 0;
    if (gather(builder, data, axis, indices, result, empty) == STATUS_OK)
        node->outputs[0]->elements = (const Dim *)result.data;
}

static Status infer_gather(Builder *builder, Node *node) {
    Type data = node->inputs[0]->type, indices = node->inputs[1]->type;
    node->outputs[0]->type = type_unranked(data.dtype);
    if (data.rank == RANK_UNKNOWN || indices.rank == RANK_UNKNOWN)
        return STATUS_OK;
    int axis = (int)node->params[GATHER_AXIS].integer, rank = 0;
    Dim dims[2 * MAX_RANK];
    for (int i = 0; i < data.rank; i++) {
        if (i != axis)
            dims[rank++] = data.dims[i];
        for (int j = 0; i == axis && j < indices.rank; j++)
            dims[rank++] = indices.dims[j];
    }
    TRY(infer_shape(builder, node->outputs[0], rank, dims));
    gather_elements_of_value(builder, node, axis);
    return STATUS_OK;
}

static Status eval_gather(Kernel *kernel) {
    Tensor *result;
    TRY(kernel_result(kernel, 0, &result));
    return gather(kernel->builder, array_of_tensor(kernel->operands[0]),
                  (int)kernel->node->params[GATHER_AXIS].integer, kernel->operands[1],
                  array_of_tensor(result), result->count == 0);
}

// ---- One index for each element

static Status check_element_indices(Builder *builder, Type data, Type indices, int64_t axis) {
    if (data.rank == RANK_UNKNOWN || indices.rank == RANK_UNKNOWN)
        return STATUS_OK;
    bool fits = data.rank == indices.rank;
    for (int i = 0; fits && i < data.rank; i++)
        fits = i == axis || dim_less(data.dims[i], indices.dims[i]) != TRUTH_YES;
    if (!fits)
        return fail(builder->error, STATUS_INVALID, "indices %s do not fit within data %s",
                    type_string(builder->arena, indices), type_string(builder->arena, data));
    return STATUS_OK;
}

static Status locate_elements(Kernel *kernel, int64_t axis, Blocks *blocks) {
    RawArray data = array_of_tensor(kernel->operands[0]);
    const Tensor *indices = kernel->operands[1];
    TRY(blocks_new(kernel->builder, indices->count, 1, blocks));
    int64_t strides[MAX_RANK], position[MAX_RANK] = {0}, offset = 0, index;
    strided_dense(data.rank, data.dims, strides);
    int64_t stride = strides[axis];
    strides[axis] = 0;
    for (int64_t i = 0; i < indices->count; i++) {
        TRY(read_index(kernel->builder, indices, i, data, (int)axis, &index));
        blocks->offsets[i] = offset + index * stride;
        strided_advance(data.rank, indices->dims, strides, position, &offset);
    }
    return STATUS_OK;
}

static Status infer_gather_elements(Builder *builder, Node *node) {
    Type data = node->inputs[0]->type, indices = node->inputs[1]->type;
    TRY(check_element_indices(builder, data, indices, node->params[GATHER_AXIS].integer));
    node->outputs[0]->type =
        (Type){.dtype = data.dtype, .rank = indices.rank, .dims = indices.dims};
    return STATUS_OK;
}

static Status finish_gather(Kernel *kernel, Blocks blocks) {
    Tensor *result;
    TRY(kernel_result(kernel, 0, &result));
    RawArray data = array_of_tensor(kernel->operands[0]);
    read_blocks(data.size, blocks, data.data, result->data);
    return STATUS_OK;
}

static Status eval_gather_elements(Kernel *kernel) {
    Blocks blocks;
    TRY(locate_elements(kernel, kernel->node->params[GATHER_AXIS].integer, &blocks));
    return finish_gather(kernel, blocks);
}

// ---- A tuple of indices for each block

// The type of what the tuples select. It has no rank if that is not known.
static Status selected_type(Builder *builder, Type data, Type indices, int64_t batch, Type *type) {
    *type = type_unranked(data.dtype);
    if (data.rank == RANK_UNKNOWN || indices.rank == RANK_UNKNOWN)
        return STATUS_OK;
    if (batch < 0 || batch >= data.rank || batch >= indices.rank)
        return fail(builder->error, STATUS_INVALID,
                    "data and indices must have a rank above %" PRId64, batch);
    Dim depth = indices.dims[indices.rank - 1], dims[2 * MAX_RANK];
    if (!dim_known(depth))
        return STATUS_OK;
    bool fits = depth.value >= 1 && depth.value <= data.rank - batch;
    int rank = 0;
    for (; fits && rank < indices.rank - 1; rank++) {
        dims[rank] = indices.dims[rank];
        fits = rank >= batch || extent_unify(data.dims[rank], dims[rank], &dims[rank]);
    }
    if (!fits)
        return fail(builder->error, STATUS_INVALID, "indices %s do not fit data %s",
                    type_string(builder->arena, indices), type_string(builder->arena, data));
    for (int64_t axis = batch + depth.value; axis < data.rank; axis++)
        dims[rank++] = data.dims[axis];
    TRY(check_rank_limit(builder, rank));
    *type = type_new(builder->arena, data.dtype, rank, dims);
    return STATUS_OK;
}

static Status locate_tuples(Kernel *kernel, int batch, Blocks *blocks) {
    RawArray data = array_of_tensor(kernel->operands[0]);
    const Tensor *indices = kernel->operands[1];
    int depth = (int)indices->dims[indices->rank - 1];
    int64_t strides[MAX_RANK] = {0}, index;
    if (kernel->operands[0]->count > 0)
        strided_dense(data.rank, data.dims, strides);
    TRY(blocks_new(kernel->builder, indices->count / depth, strides[batch + depth - 1], blocks));
    if (blocks->count == 0)
        return STATUS_OK;
    int64_t per_batch = blocks->count / array_span(data, 0, batch);
    for (int64_t i = 0; i < blocks->count; i++) {
        blocks->offsets[i] = batch > 0 ? i / per_batch * strides[batch - 1] : 0;
        for (int j = 0; j < depth; j++) {
            TRY(read_index(kernel->builder, indices, i * depth + j, data, batch + j, &index));
            blocks->offsets[i] += index * strides[batch + j];
        }
    }
    return STATUS_OK;
}

static Status infer_gather_nd(Builder *builder, Node *node) {
    return selected_type(builder, node->inputs[0]->type, node->inputs[1]->type,
                         node->params[GATHER_ND_BATCH_DIMS].integer, &node->outputs[0]->type);
}

static Status eval_gather_nd(Kernel *kernel) {
    Blocks blocks;
    TRY(locate_tuples(kernel, (int)kernel->node->params[GATHER_ND_BATCH_DIMS].integer, &blocks));
    return finish_gather(kernel, blocks);
}

// ---- Scatters

static const char *const reductions[] = {"none", "add", "mul", "max", "min", NULL};

ElementwiseLoop *scatter_reduction_loop(const OpTable *ops, const Node *node, DType dtype) {
    static const OpCode on_numbers[] = {OP_ADD, OP_MUL, OP_MAX, OP_MIN};
    static const OpCode on_bools[] = {OP_OR, OP_AND, OP_OR, OP_AND};
    for (int i = 0; i < COUNT_OF(on_numbers); i++) {
        if (!string_equal(node->params[SCATTER_REDUCTION].string, reductions[i + 1]))
            continue;
        OpCode code = dtype == DTYPE_BOOL ? on_bools[i] : on_numbers[i];
        return elementwise_loop(op_of(ops, code), NULL, (DType[]){dtype, dtype});
    }
    return NULL;
}

static Status finish_scatter(Kernel *kernel, Blocks blocks) {
    Tensor *result;
    TRY(kernel_result(kernel, 0, &result));
    if (result->count == 0)
        return STATUS_OK;
    memcpy(result->data, kernel->operands[0]->data, tensor_bytes(result));
    ElementwiseLoop *combine =
        scatter_reduction_loop(kernel->builder->ops, kernel->node, result->dtype);
    size_t size = (size_t)dtype_size(result->dtype), bytes = size * (size_t)blocks.length;
    for (int64_t i = 0; i < blocks.count; i++) {
        char *to = (char *)result->data + (size_t)blocks.offsets[i] * size;
        const char *update = (const char *)kernel->operands[2]->data + (size_t)i * bytes;
        if (combine)
            combine(blocks.length, to, (const void *[]){to, update}, (int[]){1, 1});
        else
            memcpy(to, update, bytes);
    }
    return STATUS_OK;
}

static Status infer_scattered(Builder *builder, Node *node, Type selected) {
    Type data = node->inputs[0]->type, updates = node->inputs[2]->type;
    if (dtype_in(data.dtype, DTYPES_FLOAT8) &&
        !string_equal(node->params[SCATTER_REDUCTION].string, "none"))
        return fail(builder->error, STATUS_INVALID, "a reduction cannot be done in %s",
                    dtype_name(data.dtype));
    node->outputs[0]->type = data;
    if (selected.rank == RANK_UNKNOWN || updates.rank == RANK_UNKNOWN)
        return STATUS_OK;
    bool fits = selected.rank == updates.rank;
    for (int i = 0; fits && i < updates.rank; i++)
        fits = dim_equal(selected.dims[i], updates.dims[i]) != TRUTH_NO;
    if (!fits)
        return fail(builder->error, STATUS_INVALID, "updates are %s, but the indices select %s",
                    dims_string(builder, updates.rank, updates.dims),
                    dims_string(builder, selected.rank, selected.dims));
    return STATUS_OK;
}

static Status infer_scatter_elements(Builder *builder, Node *node) {
    Type indices = node->inputs[1]->type;
    TRY(check_element_indices(builder, node->inputs[0]->type, indices,
                              node->params[SCATTER_AXIS].integer));
    return infer_scattered(builder, node, indices);
}

static Status eval_scatter_elements(Kernel *kernel) {
    Blocks blocks;
    TRY(locate_elements(kernel, kernel->node->params[SCATTER_AXIS].integer, &blocks));
    return finish_scatter(kernel, blocks);
}

static Status infer_scatter_nd(Builder *builder, Node *node) {
    Type selected;
    TRY(selected_type(builder, node->inputs[0]->type, node->inputs[1]->type, 0, &selected));
    return infer_scattered(builder, node, selected);
}

static Status eval_scatter_nd(Kernel *kernel) {
    Blocks blocks;
    TRY(locate_tuples(kernel, 0, &blocks));
    return finish_scatter(kernel, blocks);
}

#define DATA                                                                                       \
    { .name = "data", .dtypes = DTYPES_ALL, .tie = 1 }
#define INDICES(set)                                                                               \
    { .name = "indices", .dtypes = (set) }
#define UPDATES                                                                                    \
    { .name = "updates", .dtypes = DTYPES_ALL, .tie = 1 }
#define AXIS                                                                                       \
    { "axis", PARAM_INT, ROLE_AXIS, .fallback = INT_ATTR(0) }
#define REDUCTION                                                                                  \
    { "reduction", PARAM_STRING, ROLE_CHOICE, STRING_ATTR("none"), .choices = reductions }

static const Op indexing_ops[] = {
    {.id = OP_GATHER,
     .name = "Gather",
     .since = 1,
     .flags = OP_GATHERS,
     OPERANDS(DATA, INDICES(DTYPES_INDEX)),
     PARAMS(AXIS),
     .normalize = normalize_gather,
     .infer = infer_gather,
     .eval = eval_gather},
    {.id = OP_GATHER_ELEMENTS,
     .name = "GatherElements",
     .since = 11,
     .flags = OP_GATHERS,
     OPERANDS(DATA, INDICES(DTYPES_INDEX)),
     PARAMS(AXIS),
     .normalize = normalize_gather,
     .infer = infer_gather_elements,
     .eval = eval_gather_elements},
    {.id = OP_GATHER_ND,
     .name = "GatherND",
     .since = 11,
     .flags = OP_GATHERS,
     OPERANDS(DATA, INDICES(DTYPES(INT64))),
     PARAMS({"batch_dims", PARAM_INT, ROLE_AXIS, .fallback = INT_ATTR(0)}),
     .infer = infer_gather_nd,
     .eval = eval_gather_nd},
    {.id = OP_SCATTER_ELEMENTS,
     .name = "ScatterElements",
     .since = 11,
     .flags = OP_SCATTERS,
     OPERANDS(DATA, INDICES(DTYPES_INDEX), UPDATES),
     PARAMS(REDUCTION, AXIS),
     .normalize = normalize_gather,
     .infer = infer_scatter_elements,
     .eval = eval_scatter_elements},
    {.id = OP_SCATTER_ND,
     .name = "ScatterND",
     .since = 11,
     .flags = OP_SCATTERS,
     OPERANDS(DATA, INDICES(DTYPES(INT64)), UPDATES),
     PARAMS(REDUCTION),
     .infer = infer_scatter_nd,
     .eval = eval_scatter_nd},
};

const OpFamily indexing_family = {indexing_ops, COUNT_OF(indexing_ops)};
