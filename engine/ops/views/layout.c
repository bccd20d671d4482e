// The views that lay their operands' elements out anew: Identity, Detach, Transpose, Reverse,
// Expand and Concat; and Tile, which is an Expand between two Reshapes.
#include <inttypes.h>

#include "ops/families.h"
#include "ops/normalize.h"
#include "ops/sizes/extent.h"
#include "ops/views/move.h"
#include "ops/views/strided.h"

static Status infer_identity(Builder *builder, Node *node) {
    node->outputs[0]->type = node->inputs[0]->type;
    keep_elements(builder, node);
    return STATUS_OK;
}

static Status eval_identity(Kernel *kernel) {
    kernel->results[0] = kernel->operands[0];
    return STATUS_OK;
}

// ---- Transpose

static Status normalize_transpose(Builder *builder, Node *node) {
    Attr *perm = &node->params[TRANSPOSE_PERM];
    int rank = node->inputs[0]->type.rank;
    if (perm->kind == ATTR_INTS) {
        if (rank != RANK_UNKNOWN && perm->count != rank)
            return fail(builder->error, STATUS_INVALID, "perm has %d entries, but the rank is %d",
                        perm->count, rank);
        TRY(check_rank_limit(builder, perm->count));
        return normalize_axes(builder, perm, perm->count);
    }
    if (rank == RANK_UNKNOWN)
        return STATUS_UNDECIDED;
    int64_t reversed[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        reversed[axis] = rank - 1 - axis;
    *perm = attr_ints(builder->arena, rank, reversed);
    return STATUS_OK;
}

static Status move_transpose(Builder *builder, const Node *node, const RawArray *operands,
                             RawArray result) {
    (void)builder;
    RawArray x = operands[0];
    int64_t dense[MAX_RANK], strides[MAX_RANK];
    strided_dense(x.rank, x.dims, dense);
    for (int axis = 0; axis < x.rank; axis++)
        strides[axis] = dense[node->params[TRANSPOSE_PERM].ints[axis]];
    strided_gather(x.size, x.rank, result.dims, result.data, x.data, strides);
    return STATUS_OK;
}

static Status infer_transpose(Builder *builder, Node *node) {
    Type x = node->inputs[0]->type;
    Attr perm = node->params[TRANSPOSE_PERM];
    node->outputs[0]->type = type_unranked(x.dtype);
    if (x.rank == RANK_UNKNOWN)
        return infer_rank(builder, node->outputs[0], param_length(perm));
    Dim dims[MAX_RANK];
    for (int axis = 0; axis < x.rank; axis++)
        dims[axis] = x.dims[perm.ints[axis]];
    TRY(infer_shape(builder, node->outputs[0], x.rank, dims));
    return move_elements(builder, node, move_transpose);
}

static Status eval_transpose(Kernel *kernel) {
    return move_tensors(kernel, move_transpose);
}

// ---- Reverse

static Status move_reverse(Builder *builder, const Node *node, const RawArray *operands,
                           RawArray result) {
    (void)builder;
    RawArray x = operands[0];
    Attr axes = node->params[REVERSE_DIMENSIONS];
    int64_t strides[MAX_RANK], offset = 0;
    strided_dense(x.rank, x.dims, strides);
    for (int i = 0; i < axes.count; i++) {
        offset += strides[axes.ints[i]] * (x.dims[axes.ints[i]] - 1);
        strides[axes.ints[i]] *= -1;
    }
    strided_gather(x.size, x.rank, x.dims, result.data, x.data + offset * (int64_t)x.size, strides);
    return STATUS_OK;
}

// Unlike ONNX's axes, PopART's cannot count from the back.
static Status infer_reverse(Builder *builder, Node *node) {
    Type x = node->inputs[0]->type;
    Attr axes = node->params[REVERSE_DIMENSIONS];
    bool seen[MAX_RANK] = {false};
    for (int i = 0; i < axes.count; i++) {
        int64_t axis = axes.ints[i];
        const char *fault = axis < 0 ? "negative"
                            : axis >= (x.rank == RANK_UNKNOWN ? MAX_RANK : x.rank)
                                ? "beyond the rank"
                            : seen[axis] ? "repeated"
                                         : NULL;
        if (fault)
            return fail(builder->error, STATUS_INVALID,
                        "cannot reverse %s: dimension %" PRId64 " is %s",
                        type_string(builder->arena, x), axis, fault);
        seen[axis] = true;
    }
    node->outputs[0]->type = x;
    return move_elements(builder, node, move_reverse);
}

static Status eval_reverse(Kernel *kernel) {
    return move_tensors(kernel, move_reverse);
}

// ---- Expand

static Status move_expand(Builder *builder, const Node *node, const RawArray *operands,
                          RawArray result) {
    (void)builder, (void)node;
    RawArray x = operands[0];
    int64_t strides[MAX_RANK] = {0}, *own = strides + (result.rank - x.rank);
    strided_dense(x.rank, x.dims, own);
    for (int axis = 0; axis < x.rank; axis++)
        if (x.dims[axis] == 1)
            own[axis] = 0;
    strided_gather(x.size, result.rank, result.dims, result.data, x.data, strides);
    return STATUS_OK;
}

static Status infer_expand(Builder *builder, Node *node) {
    Type x = node->inputs[0]->type;
    node->outputs[0]->type = type_unranked(x.dtype);
    const Dim *shape = NULL;
    int64_t length = param_length(node->params[EXPAND_SHAPE]);
    if (x.rank == RANK_UNKNOWN || length < 0)
        return STATUS_OK;
    TRY(check_rank_limit(builder, length));
    bool known = param_dims(builder, node->params[EXPAND_SHAPE], &shape) == length;
    if (known)
        TRY(check_sizes(builder, (int)length, shape));
    int rank = x.rank > length ? x.rank : (int)length;
    Dim dims[MAX_RANK];
    for (int back = 1; back <= rank; back++) {
        Dim own = back <= x.rank ? x.dims[x.rank - back] : dim_of(1);
        Dim wanted = back > length ? dim_of(1)
                     : known       ? shape[length - back]
                                   : dim_fresh(builder->dims);
        if (!dim_broadcast(builder->dims, own, wanted, &dims[rank - back]))
            return fail(builder->error, STATUS_INVALID, "cannot expand %s to %s",
                        type_string(builder->arena, x),
                        dims_string(builder, known ? (int)length : 0, shape));
    }
    TRY(infer_shape(builder, node->outputs[0], rank, dims));
    return move_elements(builder, node, move_expand);
}

static Status eval_expand(Kernel *kernel) {
    return move_tensors(kernel, move_expand);
}

// ---- Concat

static const Type *first_ranked(const Node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (node->inputs[i]->type.rank != RANK_UNKNOWN)
            return &node->inputs[i]->type;
    return NULL;
}

static Status normalize_concat(Builder *builder, Node *node) {
    const Type *first = first_ranked(node);
    return first ? normalize_axis(builder, &node->params[CONCAT_AXIS], first->rank)
                 : STATUS_UNDECIDED;
}

static Status move_concat(Builder *builder, const Node *node, const RawArray *operands,
                          RawArray result) {
    (void)builder;
    int axis = (int)node->params[CONCAT_AXIS].integer;
    int64_t rows = array_span(result, 0, axis), inner = array_span(result, axis + 1, result.rank);
    int64_t to_strides[] = {result.dims[axis] * inner, 1};
    char *to = result.data;
    for (int i = 0; i < node->operand_count; i++) {
        int64_t width = operands[i].dims[axis] * inner;
        strided_copy(result.size, 2, (int64_t[]){rows, width}, to, to_strides, operands[i].data,
                     (int64_t[]){width, 1});
        to += width * (int64_t)result.size;
    }
    return STATUS_OK;
}

// Joins one more operand to the shape so far.
static Status join_shape(Builder *builder, Type first, Type x, int axis, Dim *dims) {
    if (x.rank == RANK_UNKNOWN) {
        dims[axis] = dim_fresh(builder->dims);
        return STATUS_OK;
    }
    bool fits = x.rank == first.rank;
    for (int i = 0; fits && i < x.rank; i++)
        fits = i == axis || extent_unify(dims[i], x.dims[i], &dims[i]);
    if (!fits)
        return fail(builder->error, STATUS_INVALID, "cannot join %s and %s along axis %d",
                    type_string(builder->arena, first), type_string(builder->arena, x), axis);
    Dim before = dims[axis];
    Status status = extent_add(builder, before, x.dims[axis], &dims[axis]);
    if (status != STATUS_UNDECIDED)
        return status;
    dims[axis] = dim_function(builder->dims, "sum", before, x.dims[axis]);
    return STATUS_OK;
}

static Status infer_concat(Builder *builder, Node *node) {
    node->outputs[0]->type = type_unranked(first_known_dtype(node->operand_count, node->inputs));
    const Type *first = first_ranked(node);
    if (!first)
        return STATUS_OK;
    int axis = (int)node->params[CONCAT_AXIS].integer;
    Dim dims[MAX_RANK];
    memcpy(dims, first->dims, (size_t)first->rank * sizeof(Dim));
    dims[axis] = dim_of(0);
    for (int i = 0; i < node->operand_count; i++)
        TRY(join_shape(builder, *first, node->inputs[i]->type, axis, dims));
    TRY(infer_shape(builder, node->outputs[0], first->rank, dims));
    return move_elements(builder, node, move_concat);
}

static Status eval_concat(Kernel *kernel) {
    return move_tensors(kernel, move_concat);
}

// ---- Tile

static Status infer_tile(Builder *builder, Node *node) {
    Type x = node->inputs[0]->type;
    node->outputs[0]->type = type_unranked(x.dtype);
    int64_t length = param_length(node->params[TILE_REPEATS]);
    if (x.rank != RANK_UNKNOWN && length >= 0 && length != x.rank)
        return fail(builder->error, STATUS_INVALID,
                    "repeats has %" PRId64 " entries, but the rank is %d", length, x.rank);
    const Dim *repeats;
    if (x.rank == RANK_UNKNOWN || param_dims(builder, node->params[TILE_REPEATS], &repeats) < 0)
        return infer_rank(builder, node->outputs[0], x.rank == RANK_UNKNOWN ? length : x.rank);
    Dim dims[MAX_RANK];
    TRY(check_sizes(builder, x.rank, repeats));
    for (int axis = 0; axis < x.rank; axis++)
        TRY(extent_product(builder, 2, (Dim[]){x.dims[axis], repeats[axis]}, &dims[axis]));
    return infer_shape(builder, node->outputs[0], x.rank, dims);
}

static Status expand_tile(Builder *builder, const Node *node, ValueList *results) {
    Value *x = node->inputs[0];
    const Dim *repeats;
    if (x->type.rank == RANK_UNKNOWN ||
        param_dims(builder, node->params[TILE_REPEATS], &repeats) < 0)
        return fail(builder->error, STATUS_UNDECIDED, "the result's shape is not known yet");
    Dim spaced[2 * MAX_RANK], repeated[2 * MAX_RANK];
    int rank = 0;
    for (int axis = 0; axis < x->type.rank; axis++) {
        if (!dim_is(repeats[axis], 1)) {
            spaced[rank] = dim_of(1);
            repeated[rank++] = repeats[axis];
        }
        spaced[rank] = repeated[rank] = x->type.dims[axis];
        rank++;
    }
    TRY(check_rank_limit(builder, rank));
    Value *copies = build_expand(builder, build_reshape(builder, x, rank, spaced), rank, repeated);
    Type out = node->outputs[0]->type;
    return build_single_result(builder, build_reshape(builder, copies, out.rank, out.dims),
                               results);
}

static const Op layout_ops[] = {
    {.id = OP_IDENTITY,
     .name = "Identity",
     .since = 1,
     .flags = OP_VIEW,
     OPERANDS({.name = "input", .dtypes = DTYPES_ALL}),
     .infer = infer_identity,
     .eval = eval_identity},
    {.id = OP_DETACH,
     .name = "Detach",
     .domain = "ai.graphcore",
     .flags = OP_VIEW,
     OPERANDS({.name = "input", .dtypes = DTYPES_ALL}),
     .infer = infer_identity,
     .eval = eval_identity},
    {.id = OP_TRANSPOSE,
     .name = "Transpose",
     .since = 1,
     .flags = OP_VIEW | OP_ANY_ALIGNMENT,
     OPERANDS({.name = "data", .dtypes = DTYPES_ALL}),
     PARAMS({"perm", PARAM_INTS, .role = ROLE_PERMUTATION}),
     .normalize = normalize_transpose,
     .infer = infer_transpose,
     .eval = eval_transpose},
    {.id = OP_REVERSE,
     .name = "Reverse",
     .domain = "ai.graphcore",
     .flags = OP_VIEW | OP_ANY_ALIGNMENT,
     OPERANDS({.name = "input", .dtypes = DTYPES_ALL}),
     PARAMS({"dimensions", PARAM_INTS, ROLE_AXES, .fallback = {.kind = ATTR_INTS}}),
     .infer = infer_reverse,
     .eval = eval_reverse},
    {.id = OP_EXPAND,
     .name = "Expand",
     .since = 8,
     .flags = OP_VIEW | OP_ANY_ALIGNMENT,
     OPERANDS({.name = "input", .dtypes = DTYPES_ALL}),
     PARAMS({"shape", PARAM_INTS, ROLE_SHAPE, .required = true, .is_input = true}),
     .infer = infer_expand,
     .eval = eval_expand},
    {.id = OP_CONCAT,
     .name = "Concat",
     .since = 1,
     .flags = OP_VIEW | OP_ANY_ALIGNMENT,
     OPERANDS({.name = "inputs", .dtypes = DTYPES_ALL, .tie = 1, .arity = ARITY_ONE_OR_MORE}),
     PARAMS({"axis", PARAM_INT, ROLE_AXIS, .required = true}),
     .normalize = normalize_concat,
     .infer = infer_concat,
     .eval = eval_concat},
    {.id = OP_TILE,
     .name = "Tile",
     .since = 6,
     .flags = OP_VIEW,
     OPERANDS({.name = "input", .dtypes = DTYPES_ALL}),
     PARAMS({"repeats", PARAM_INTS, ROLE_PER_AXIS, .required = true, .is_input = true}),
     .infer = infer_tile,
     .expand = expand_tile},
};

const OpFamily layout_family = {layout_ops, COUNT_OF(layout_ops)};
