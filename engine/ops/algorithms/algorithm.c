// Unique, NonMaxSuppression and Det: algorithms whose steps depend on the data, so that no
// expansion can say them.
#include <math.h>
#include <stdlib.h>

#include "ops/compose.h"
#include "ops/families.h"
#include "ops/kernel.h"
#include "ops/normalize.h"
#include "ops/sizes/extent.h"
#include "ops/views/move.h"

static Status new_indices(Builder *builder, int64_t count, Tensor **indices) {
    return tensor_new(builder->arena, DTYPE_INT64, 1, &count, indices, builder->error);
}

typedef int Order(const void *a, const void *b, void *context);

// 0, 1, ..., count - 1, in the given order.
static Status sorted_indices(Builder *builder, int64_t count, Order *order, void *context,
                             const int64_t **sorted) {
    Tensor *indices;
    TRY(new_indices(builder, count, &indices));
    for (int64_t i = 0; i < count; i++)
        tensor_set_int(indices, i, i);
    if (count > 0)
        qsort_r(indices->data, (size_t)count, sizeof(int64_t), order, context);
    *sorted = indices->data;
    return STATUS_OK;
}

// NaN comes last.
static int compare_elements(const Tensor *x, int64_t i, int64_t j) {
    if (dtype_is_float(x->dtype)) {
        double a = tensor_float(x, i), b = tensor_float(x, j);
        return isnan(a) || isnan(b) ? !!isnan(a) - !!isnan(b) : (a > b) - (a < b);
    }
    uint64_t sign = x->dtype == DTYPE_UINT64 ? 0 : UINT64_C(1) << 63;
    uint64_t a = (uint64_t)tensor_int(x, i) ^ sign, b = (uint64_t)tensor_int(x, j) ^ sign;
    return (a > b) - (a < b);
}

// ---- Unique

enum { UNIQUE_AXIS, UNIQUE_SORTED };
enum { UNIQUE_VALUES, UNIQUE_FIRSTS, UNIQUE_INVERSE, UNIQUE_COUNTS, UNIQUE_OUTPUTS };

// A tensor seen as [outer, count, inner], whose slices along the middle axis are compared.
typedef struct Slices {
    const Tensor *x;
    int64_t outer, count, inner;
} Slices;

static int compare_slices(const Slices *slices, int64_t a, int64_t b) {
    int order = 0;
    for (int64_t i = 0; i < slices->outer && !order; i++)
        for (int64_t j = 0; j < slices->inner && !order; j++)
            order = compare_elements(slices->x, (i * slices->count + a) * slices->inner + j,
                                     (i * slices->count + b) * slices->inner + j);
    return order;
}

static int by_slice_then_place(const void *left, const void *right, void *slices) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    int order = compare_slices(slices, a, b);
    return order ? order : (a > b) - (a < b);
}

static Status normalize_unique(Builder *builder, Node *node) {
    Attr *axis = &node->params[UNIQUE_AXIS];
    return axis->kind == ATTR_NONE ? STATUS_OK
                                   : normalize_axis(builder, axis, node->inputs[0]->type.rank);
}

static Status infer_unique(Builder *builder, Node *node) {
    if (node->output_count > UNIQUE_OUTPUTS)
        return fail(builder->error, STATUS_INVALID, "it has at most %d outputs", UNIQUE_OUTPUTS);
    Type x = node->inputs[0]->type;
    Attr axis = node->params[UNIQUE_AXIS];
    Dim distinct = dim_fresh(builder->dims), all = dim_fresh(builder->dims), dims[MAX_RANK];
    node->outputs[0]->type =
        axis.kind == ATTR_NONE ? type_new(builder->arena, x.dtype, 1, &distinct) : x;
    if (x.rank != RANK_UNKNOWN && axis.kind == ATTR_NONE) {
        TRY(extent_product(builder, x.rank, x.dims, &all));
    } else if (x.rank != RANK_UNKNOWN) {
        all = x.dims[axis.integer];
        for (int i = 0; i < x.rank; i++)
            dims[i] = i == axis.integer ? distinct : x.dims[i];
        TRY(infer_shape(builder, node->outputs[0], x.rank, dims));
    }
    for (int i = 1; i < node->output_count; i++)
        node->outputs[i]->type =
            type_new(builder->arena, DTYPE_INT64, 1, i == UNIQUE_INVERSE ? &all : &distinct);
    return STATUS_OK;
}

// Fills the three lists of indices.
static Status find_distinct(Builder *builder, Slices slices, bool sorted, Tensor **results) {
    const int64_t *order;
    Tensor *leader_list;
    TRY(sorted_indices(builder, slices.count, by_slice_then_place, &slices, &order));
    TRY(new_indices(builder, slices.count, &leader_list));
    int64_t *leaders = leader_list->data, distinct = 0; // The first place of each slice's value.
    for (int64_t i = 0; i < slices.count; i++) {
        bool is_new = i == 0 || compare_slices(&slices, order[i - 1], order[i]) != 0;
        leaders[order[i]] = is_new ? order[i] : leaders[order[i - 1]];
        distinct += is_new;
    }
    for (int i = UNIQUE_FIRSTS; i < UNIQUE_OUTPUTS; i++)
        TRY(new_indices(builder, i == UNIQUE_INVERSE ? slices.count : distinct, &results[i]));
    int64_t *firsts = results[UNIQUE_FIRSTS]->data, *inverse = results[UNIQUE_INVERSE]->data;
    int64_t *counts = results[UNIQUE_COUNTS]->data, next = 0;
    for (int64_t i = 0; i < slices.count; i++) {
        int64_t at = sorted ? order[i] : i;
        if (leaders[at] == at) {
            firsts[next] = at;
            counts[next] = 0;
            inverse[at] = next++;
        }
        inverse[at] = inverse[leaders[at]];
        counts[inverse[at]]++;
    }
    return STATUS_OK;
}

static Status eval_unique(Kernel *kernel) {
    Builder *builder = kernel->builder;
    const Tensor *x = kernel->operands[0];
    Attr given = kernel->node->params[UNIQUE_AXIS];
    int axis = given.kind == ATTR_NONE ? 0 : (int)given.integer;
    Value *source = build_constant(builder, x);
    Slices slices = {x, 1, x->count, 1};
    if (given.kind == ATTR_NONE)
        source = build_reshape(builder, source, 1, (Dim[]){dim_of(x->count)});
    else if (x->count == 0)
        slices = (Slices){x, 0, x->dims[axis], 0};
    else
        slices = (Slices){x, array_span(array_of_tensor(x), 0, axis), x->dims[axis],
                          array_span(array_of_tensor(x), axis + 1, x->rank)};
    Tensor *results[UNIQUE_OUTPUTS];
    TRY(find_distinct(builder, slices, kernel->node->params[UNIQUE_SORTED].integer, results));
    for (int i = UNIQUE_FIRSTS; i < kernel->node->output_count; i++)
        kernel->results[i] = results[i];
    Value *values =
        build_gather(builder, source, build_constant(builder, results[UNIQUE_FIRSTS]), axis);
    return values ? eval_constant(builder, values, &kernel->results[0]) : builder->status;
}

// ---- NonMaxSuppression

enum { NMS_MOST_PER_CLASS, NMS_IOU_THRESHOLD, NMS_SCORE_THRESHOLD, NMS_CENTER_POINT_BOX };

typedef struct BoundingBox {
    float low[2], high[2];
} BoundingBox;

static BoundingBox read_box(const float *numbers, bool centred) {
    BoundingBox box;
    for (int i = 0; i < 2; i++) {
        float a = numbers[i], b = numbers[i + 2];
        box.low[i] = centred ? a - b / 2 : fminf(a, b);
        box.high[i] = centred ? a + b / 2 : fmaxf(a, b);
    }
    return box;
}

static bool overlap_exceeds(BoundingBox a, BoundingBox b, double threshold) {
    float shared = 1, a_area = 1, b_area = 1;
    for (int i = 0; i < 2; i++) {
        shared *= fmaxf(fminf(a.high[i], b.high[i]) - fmaxf(a.low[i], b.low[i]), 0);
        a_area *= a.high[i] - a.low[i];
        b_area *= b.high[i] - b.low[i];
    }
    return shared > 0 && shared / (a_area + b_area - shared) > threshold;
}

static int by_falling_score(const void *left, const void *right, void *scores) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    int order = compare_elements(scores, b, a);
    return order ? order : (a > b) - (a < b);
}

static Status infer_non_max_suppression(Builder *builder, Node *node) {
    Type boxes = node->inputs[0]->type, scores = node->inputs[1]->type;
    node->outputs[0]->type =
        type_new(builder->arena, DTYPE_INT64, 2, (Dim[]){dim_fresh(builder->dims), dim_of(3)});
    if (boxes.rank == RANK_UNKNOWN || scores.rank == RANK_UNKNOWN)
        return STATUS_OK;
    if (boxes.rank != 3 || scores.rank != 3 ||
        dim_equal(boxes.dims[0], scores.dims[0]) == TRUTH_NO ||
        dim_equal(boxes.dims[1], scores.dims[2]) == TRUTH_NO ||
        dim_equal(boxes.dims[2], dim_of(4)) == TRUTH_NO)
        return fail(builder->error, STATUS_INVALID,
                    "boxes must be [batch,n,4] and scores [batch,classes,n], not %s and %s",
                    type_string(builder->arena, boxes), type_string(builder->arena, scores));
    return STATUS_OK;
}

// Appends a row of (batch, class, box) for each box of one class that is chosen.
static Status choose_boxes(Kernel *kernel, int64_t batch, int64_t class, int64_t *rows,
                           int64_t *row_count) {
    const Attr *params = kernel->node->params;
    const Tensor *all = kernel->operands[1];
    int64_t count = all->dims[2], first = *row_count;
    const float *boxes = (const float *)kernel->operands[0]->data + batch * count * 4;
    Tensor scores = {.dtype = DTYPE_FLOAT32,
                     .data = (float *)all->data + (batch * all->dims[1] + class) * count};
    bool centred = params[NMS_CENTER_POINT_BOX].integer != 0;
    const int64_t *order;
    TRY(sorted_indices(kernel->builder, count, by_falling_score, &scores, &order));
    for (int64_t i = 0; i < count && *row_count - first < params[NMS_MOST_PER_CLASS].integer; i++) {
        bool chosen = params[NMS_SCORE_THRESHOLD].kind == ATTR_NONE ||
                      tensor_float(&scores, order[i]) > params[NMS_SCORE_THRESHOLD].real;
        BoundingBox box = read_box(boxes + order[i] * 4, centred);
        for (int64_t row = first; chosen && row < *row_count; row++)
            chosen = !overlap_exceeds(box, read_box(boxes + rows[row * 3 + 2] * 4, centred),
                                      params[NMS_IOU_THRESHOLD].real);
        if (chosen)
            memcpy(&rows[(*row_count)++ * 3], (int64_t[]){batch, class, order[i]},
                   sizeof(int64_t[3]));
    }
    return STATUS_OK;
}

static Status eval_non_max_suppression(Kernel *kernel) {
    Builder *builder = kernel->builder;
    const Tensor *scores = kernel->operands[1];
    Tensor *room, *result;
    TRY(new_indices(builder, scores->count * 3, &room));
    int64_t count = 0;
    for (int64_t batch = 0; scores->count > 0 && batch < scores->dims[0]; batch++)
        for (int64_t class = 0; class < scores->dims[1]; class ++)
            TRY(choose_boxes(kernel, batch, class, room->data, &count));
    TRY(tensor_new(builder->arena, DTYPE_INT64, 2, (int64_t[]){count, 3}, &result, builder->error));
    if (count > 0)
        memcpy(result->data, room->data, tensor_bytes(result));
    kernel->results[0] = result;
    return STATUS_OK;
}

// ---- Det

static Status infer_det(Builder *builder, Node *node) {
    Type x = node->inputs[0]->type;
    node->outputs[0]->type = type_unranked(x.dtype);
    if (x.rank == RANK_UNKNOWN)
        return STATUS_OK;
    if (x.rank < 2 || dim_equal(x.dims[x.rank - 2], x.dims[x.rank - 1]) == TRUTH_NO)
        return fail(builder->error, STATUS_INVALID, "%s does not hold square matrices",
                    type_string(builder->arena, x));
    return infer_shape(builder, node->outputs[0], x.rank - 2, x.dims);
}

// Gaussian elimination with partial pivoting, in place.
static double determinant(int64_t n, double *matrix) {
    double product = 1;
    for (int64_t k = 0; k < n && product != 0; k++) {
        double *top = matrix + k * n, *pivot = top;
        for (double *row = top + n; row < matrix + n * n; row += n)
            if (fabs(row[k]) > fabs(pivot[k]) || isnan(row[k]))
                pivot = row;
        for (int64_t j = k; j < n && pivot != top; j++) {
            double moved = top[j];
            top[j] = pivot[j];
            pivot[j] = moved;
        }
        product *= pivot == top ? top[k] : -top[k];
        for (double *row = top + n; row < matrix + n * n; row += n)
            for (int64_t j = n - 1; j > k; j--)
                row[j] -= row[k] / top[k] * top[j];
    }
    return product;
}

static Status eval_det(Kernel *kernel) {
    const Tensor *x = kernel->operands[0];
    Tensor *result, *matrix;
    TRY(kernel_result(kernel, 0, &result));
    if (result->count == 0)
        return STATUS_OK;
    TRY(tensor_new(kernel->builder->arena, DTYPE_FLOAT64, 2, x->dims + x->rank - 2, &matrix,
                   kernel->builder->error));
    for (int64_t i = 0; i < result->count; i++) {
        for (int64_t j = 0; j < matrix->count; j++)
            tensor_set_float(matrix, j, tensor_float(x, i * matrix->count + j));
        tensor_set_float(result, i, determinant(matrix->dims[0], matrix->data));
    }
    return STATUS_OK;
}

static const Op algorithm_ops[] = {
    {.id = OP_UNIQUE,
     .name = "Unique",
     .since = 11,
     OPERANDS({.name = "X", .dtypes = DTYPES_NUMBER | DTYPES(BOOL)}),
     PARAMS({"axis", PARAM_INT, .role = ROLE_AXIS},
            {"sorted", PARAM_INT, ROLE_FLAG, .fallback = INT_ATTR(1)}),
     .normalize = normalize_unique,
     .infer = infer_unique,
     .eval = eval_unique},
    {.id = OP_NON_MAX_SUPPRESSION,
     .name = "NonMaxSuppression",
     .since = 10,
     OPERANDS({.name = "boxes", .dtypes = DTYPES(FLOAT32)},
              {.name = "scores", .dtypes = DTYPES(FLOAT32)}),
     PARAMS({"max_output_boxes_per_class", PARAM_INT, ROLE_COUNT, INT_ATTR(0), .is_input = true},
            {"iou_threshold", PARAM_FLOAT, ROLE_ANY, FLOAT_ATTR(0), .is_input = true},
            {"score_threshold", PARAM_FLOAT, ROLE_ANY, .is_input = true},
            {"center_point_box", PARAM_INT, ROLE_FLAG, .fallback = INT_ATTR(0)}),
     .infer = infer_non_max_suppression,
     .eval = eval_non_max_suppression},
    {.id = OP_DET,
     .name = "Det",
     .since = 11,
     OPERANDS({.name = "X", .dtypes = DTYPES_FLOAT}),
     .infer = infer_det,
     .eval = eval_det},
};

const OpFamily algorithm_family = {algorithm_ops, COUNT_OF(algorithm_ops)};
