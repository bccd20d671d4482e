// MatMul, as in NumPy: a vector is a row on the left and a column on the right, and the leading
// axes broadcast.
#include "ops/elementwise/cast.h"
#include "ops/elementwise/walk.h"
#include "ops/families.h"
#include "ops/normalize.h"
#include "ops/products/gemm.h"

static int batch_rank(int rank) {
    return rank > 2 ? rank - 2 : 0;
}

static Status infer_matmul(Builder *builder, Node *node) {
    Type a = node->inputs[0]->type, b = node->inputs[1]->type;
    DType dtype = a.dtype != DTYPE_UNKNOWN ? a.dtype : b.dtype;
    node->outputs[0]->type = type_unranked(dtype);
    if (a.rank == 0 || b.rank == 0)
        return fail(builder->error, STATUS_INVALID, "an operand has rank 0");
    if (a.rank == RANK_UNKNOWN || b.rank == RANK_UNKNOWN)
        return STATUS_OK;
    Type a_batch = a, b_batch = b, batch;
    a_batch.rank = batch_rank(a.rank);
    b_batch.rank = batch_rank(b.rank);
    if (dim_equal(a.dims[a.rank - 1], b.dims[b_batch.rank]) == TRUTH_NO ||
        broadcast_types(builder, a_batch, b_batch, &batch) != STATUS_OK)
        return fail(builder->error, STATUS_INVALID, "%s and %s cannot be multiplied",
                    type_string(builder->arena, a), type_string(builder->arena, b));
    Dim dims[MAX_RANK];
    int rank = 0;
    for (; rank < batch.rank; rank++)
        dims[rank] = batch.dims[rank];
    if (a.rank > 1)
        dims[rank++] = a.dims[a.rank - 2];
    if (b.rank > 1)
        dims[rank++] = b.dims[b.rank - 1];
    node->outputs[0]->type = type_new(builder->arena, dtype, rank, dims);
    return STATUS_OK;
}

// `whole` has the sizes of one product, and the data of the first.
static void multiply_batches(DType dtype, Product whole, const Tensor *a, const Tensor *b,
                             const Tensor *result) {
    Tensor a_batch = {.rank = batch_rank(a->rank), .dims = a->dims};
    Tensor b_batch = {.rank = batch_rank(b->rank), .dims = b->dims};
    Tensor batch = {.rank = result->rank - (a->rank > 1) - (b->rank > 1), .dims = result->dims};
    Walk walk;
    walk_start(&walk, &batch, 2, (const Tensor *[]){&a_batch, &b_batch});
    // Matrices that share their right operand are one taller matrix.
    int64_t stacked = walk.steps[1] == 0 ? walk.length : 1;
    do {
        for (int64_t i = 0; i < walk.length; i += stacked) {
            Product one = whole;
            one.m *= stacked;
            one.a = element_at(whole.a, dtype,
                               (walk.offsets[0] + i * walk.steps[0]) * whole.m * whole.k);
            one.b = element_at(whole.b, dtype, (walk.offsets[1] + i) * whole.k * whole.n);
            one.c = element_slot(whole.c, dtype, (walk.position + i) * whole.m * whole.n);
            multiply(dtype, one);
        }
    } while (walk_next(&walk));
}

static Status eval_matmul(Kernel *kernel) {
    const Tensor *a = kernel->operands[0], *b = kernel->operands[1];
    Tensor *result;
    TRY(kernel_result(kernel, 0, &result));
    if (result->count == 0)
        return STATUS_OK;
    Product product = {.m = a->rank > 1 ? a->dims[a->rank - 2] : 1,
                       .n = b->rank > 1 ? b->dims[b->rank - 1] : 1,
                       .k = a->dims[a->rank - 1],
                       .a_stride = a->dims[a->rank - 1],
                       .c = result->data};
    DType wide = product_dtype(a->dtype);
    TRY(kernel_operand_as(kernel, 0, wide, &product.a));
    TRY(kernel_operand_as(kernel, 1, wide, &product.b));
    if (wide != result->dtype)
        TRY(kernel_scratch(kernel, wide, 1, result->count, &product.c));
    multiply_batches(wide, product, a, b, result);
    if (wide != result->dtype)
        cast_elements(result->count, result->dtype, result->data, wide, product.c, 1);
    return STATUS_OK;
}

static const Op OPS[] = {
    {.id = OP_MATMUL,
     .name = "MatMul",
     .since = 1,
     .flags = OP_CONTRACTS,
     OPERANDS({"a", DTYPES_SUMMABLE, .tie = 1}, {"b", DTYPES_SUMMABLE, .tie = 1}),
     .infer = infer_matmul,
     .eval = eval_matmul},
};

const OpFamily matmul_family = {OPS, COUNT_OF(OPS)};
