// The ops that work along one axis: ArgMax, ArgMin, TopK, CumSum and CumProd.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "ops/elementwise/cast.h"
#include "ops/families.h"
#include "ops/normalize.h"

// The lines of a tensor along one axis.
typedef struct Lines {
    int64_t count, length, stride;
} Lines;

// Of a tensor that is not empty.
static Lines lines_of(const Tensor *tensor, int64_t axis) {
    Lines lines = {tensor->count / tensor->dims[axis], tensor->dims[axis], 1};
    for (int64_t later = axis + 1; later < tensor->rank; later++)
        lines.stride *= tensor->dims[later];
    return lines;
}

static int64_t line_element(Lines lines, int64_t line, int64_t position) {
    return (line / lines.stride * lines.length + position) * lines.stride + line % lines.stride;
}

// A number that orders elements as their values do, or in reverse. NaN is above all others.
static uint64_t order_key(const Tensor *tensor, int64_t index, bool reverse) {
    const uint64_t sign = UINT64_C(1) << 63;
    uint64_t key;
    if (dtype_is_float(tensor->dtype)) {
        double value = tensor_float(tensor, index) + 0.0; // Makes -0 into 0.
        memcpy(&key, &value, sizeof key);
        key = isnan(value) ? UINT64_MAX : key & sign ? ~key : key | sign;
    } else {
        key = (uint64_t)tensor_int(tensor, index) ^ (tensor->dtype == DTYPE_UINT64 ? 0 : sign);
    }
    return reverse ? ~key : key;
}

static Status normalize_own_axis(Builder *builder, Node *node) {
    return normalize_axis(builder, &node->params[op_param_with_role(node->op, ROLE_AXIS)],
                          node->inputs[0]->type.rank);
}

// ---- ArgMax and ArgMin

static Status infer_arg(Builder *builder, Node *node) {
    Type x = node->inputs[0]->type;
    node->outputs[0]->type = type_unranked(DTYPE_INT64);
    if (x.rank == RANK_UNKNOWN)
        return STATUS_OK;
    int64_t chosen = node->params[ARG_AXIS].integer;
    if (dim_is(x.dims[chosen], 0))
        return fail(builder->error, STATUS_INVALID, "axis %" PRId64 " is empty", chosen);
    Dim dims[MAX_RANK];
    int rank = 0;
    for (int axis = 0; axis < x.rank; axis++)
        if (axis != chosen || node->params[ARG_KEEPDIMS].integer)
            dims[rank++] = axis == chosen ? dim_of(1) : x.dims[axis];
    node->outputs[0]->type = type_new(builder->arena, DTYPE_INT64, rank, dims);
    return STATUS_OK;
}

static Status eval_arg(Kernel *kernel) {
    const Tensor *x = kernel->operands[0];
    const Attr *params = kernel->node->params;
    Tensor *result;
    TRY(kernel_result(kernel, 0, &result));
    if (result->count == 0)
        return STATUS_OK;
    Lines lines = lines_of(x, params[ARG_AXIS].integer);
    bool smallest = kernel->node->op->id == OP_ARG_MIN;
    for (int64_t line = 0; line < lines.count; line++) {
        int64_t first = line_element(lines, line, 0), best = 0;
        uint64_t best_key = 0;
        for (int64_t i = 0; i < lines.length; i++) {
            uint64_t key = order_key(x, first + i * lines.stride, smallest);
            if (key > best_key || (key == best_key && params[ARG_SELECT_LAST_INDEX].integer)) {
                best = i;
                best_key = key;
            }
        }
        ((int64_t *)result->data)[line] = best;
    }
    return STATUS_OK;
}

// ---- TopK

static int two_outputs(__attribute__((unused)) const Node *node) {
    return 2;
}

static Dim top_k_count(Builder *builder, Attr k) {
    Dim elements[MAX_TRACKED_ELEMENTS];
    if (k.kind == ATTR_INT)
        return dim_of(k.integer);
    return value_elements(k.input, elements) == 1 ? elements[0] : dim_fresh(builder->dims);
}

static Status infer_top_k(Builder *builder, Node *node) {
    if (node->output_count != 2)
        return fail(builder->error, STATUS_INVALID, "it has %d outputs, but needs 2",
                    node->output_count);
    Type type = node->inputs[0]->type;
    if (type.rank != RANK_UNKNOWN) {
        int64_t axis = node->params[TOP_K_AXIS].integer;
        Dim k = top_k_count(builder, node->params[TOP_K_K]);
        if (dim_known(k) && (k.value < 0 || dim_less(type.dims[axis], k) == TRUTH_YES))
            return fail(builder->error, STATUS_INVALID,
                        "k is %" PRId64 ", which is out of range for axis %" PRId64 " of %s",
                        k.value, axis, type_string(builder->arena, type));
        Dim *dims = COPY_ARRAY(builder->arena, Dim, type.dims, type.rank);
        dims[axis] = k;
        type.dims = dims;
    }
    node->outputs[0]->type = type;
    type.dtype = DTYPE_INT64;
    node->outputs[1]->type = type;
    return STATUS_OK;
}

typedef struct Ranked {
    uint64_t key;
    int64_t position;
} Ranked;

static int compare_ranked(const void *left, const void *right) {
    const Ranked *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static Status eval_top_k(Kernel *kernel) {
    const Tensor *x = kernel->operands[0];
    const Attr *params = kernel->node->params;
    Tensor *values, *indices;
    TRY(kernel_result(kernel, 0, &values));
    TRY(kernel_result(kernel, 1, &indices));
    if (values->count == 0)
        return STATUS_OK;
    Lines lines = lines_of(x, params[TOP_K_AXIS].integer);
    Lines kept = lines_of(values, params[TOP_K_AXIS].integer);
    void *room;
    TRY(kernel_scratch(kernel, DTYPE_UINT8, lines.length, sizeof(Ranked), &room));
    Ranked *ranked = room;
    for (int64_t line = 0; line < lines.count; line++) {
        int64_t first = line_element(lines, line, 0);
        for (int64_t i = 0; i < lines.length; i++)
            ranked[i] =
                (Ranked){order_key(x, first + i * lines.stride, params[TOP_K_LARGEST].integer), i};
        qsort(ranked, (size_t)lines.length, sizeof(Ranked), compare_ranked);
        for (int64_t i = 0; i < kept.length; i++) {
            int64_t at = line_element(kept, line, i);
            ((int64_t *)indices->data)[at] = ranked[i].position;
            memcpy(element_slot(values->data, x->dtype, at),
                   element_at(x->data, x->dtype, first + ranked[i].position * lines.stride),
                   (size_t)dtype_size(x->dtype));
        }
    }
    return STATUS_OK;
}

// ---- CumSum and CumProd

static Status infer_running(__attribute__((unused)) Builder *builder, Node *node) {
    node->outputs[0]->type = node->inputs[0]->type;
    return STATUS_OK;
}

static void accumulate_line(const Node *node, const Tensor *x, Tensor *result, int64_t at,
                            int64_t step, int64_t length) {
    bool is_float = dtype_is_float(x->dtype), multiplies = node->op->id == OP_CUM_PROD;
    bool exclusive = node->params[CUM_SUM_EXCLUSIVE].integer;
    double real = multiplies;
    uint64_t integer = multiplies;
    for (int64_t i = 0; i < length; i++, at += step) {
        if (i >= exclusive && is_float) {
            double item = tensor_float(x, exclusive ? at - step : at);
            // Not from 0, which would lose the sign of -0.
            real = i == exclusive ? item : multiplies ? real * item : real + item;
        } else if (i >= exclusive) {
            uint64_t item = (uint64_t)tensor_int(x, exclusive ? at - step : at);
            integer = multiplies ? integer * item : integer + item;
        }
        if (is_float)
            tensor_set_float(result, at, real);
        else
            tensor_set_int(result, at, (int64_t)integer);
    }
}

static Status eval_running(Kernel *kernel) {
    const Tensor *x = kernel->operands[0];
    const Attr *params = kernel->node->params;
    Tensor *result;
    TRY(kernel_result(kernel, 0, &result));
    if (result->count == 0)
        return STATUS_OK;
    Lines lines = lines_of(x, params[CUM_SUM_AXIS].integer);
    bool reverse = params[CUM_SUM_REVERSE].integer;
    for (int64_t line = 0; line < lines.count; line++)
        accumulate_line(kernel->node, x, result,
                        line_element(lines, line, reverse ? lines.length - 1 : 0),
                        reverse ? -lines.stride : lines.stride, lines.length);
    return STATUS_OK;
}

// ---- The ops

#define ARG_EXTREME(code, spelling)                                                                \
    .id = (code), .name = (spelling), .since = 1, OPERANDS({"x", .dtypes = DTYPES_NUMBER}),        \
    PARAMS(AXIS_PARAM(0), FLAG_PARAM("keepdims", 1), FLAG_PARAM("select_last_index", 0)),          \
    .normalize = normalize_own_axis, .infer = infer_arg, .eval = eval_arg

#define RUNNING_TOTAL(code, spelling, opset)                                                       \
    .id = (code), .name = (spelling), .since = (opset),                                            \
    OPERANDS({"x", .dtypes = DTYPES_SUMMABLE}),                                                    \
    PARAMS({"axis", PARAM_INT, ROLE_AXIS, .required = true, .is_input = true},                     \
           FLAG_PARAM("exclusive", 0), FLAG_PARAM("reverse", 0)),                                  \
    .normalize = normalize_own_axis, .infer = infer_running, .eval = eval_running

static const Op OPS[] = {
    {ARG_EXTREME(OP_ARG_MAX, "ArgMax")},
    {ARG_EXTREME(OP_ARG_MIN, "ArgMin")},
    {.id = OP_TOP_K,
     .name = "TopK",
     .since = 1,
     .flags = OP_LIST_RESULT,
     OPERANDS({"x", .dtypes = DTYPES_NUMBER}),
     PARAMS({"k", PARAM_INT, ROLE_COUNT, .required = true, .is_input = true}, AXIS_PARAM(-1),
            FLAG_PARAM("largest", 1), FLAG_PARAM("sorted", 1)),
     .count_outputs = two_outputs,
     .normalize = normalize_own_axis,
     .infer = infer_top_k,
     .eval = eval_top_k},
    {RUNNING_TOTAL(OP_CUM_SUM, "CumSum", 11)},
    {RUNNING_TOTAL(OP_CUM_PROD, "CumProd", 26)},
};

const OpFamily along_axis_family = {OPS, COUNT_OF(OPS)};
