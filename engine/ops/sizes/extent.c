// Size arithmetic and result types for `infer` hooks.
#include "ops/sizes/extent.h"

#include <inttypes.h>

#include "base/checked.h"
#include "ops/normalize.h"

static Status overflow(Builder *builder) {
    return fail(builder->error, STATUS_INVALID, "a size overflows 64 bits");
}

Status extent_add(Builder *builder, Dim a, Dim b, Dim *sum) {
    if (dim_add(builder->dims, a, b, sum))
        return STATUS_OK;
    return dim_known(a) && dim_known(b) ? overflow(builder) : STATUS_UNDECIDED;
}

Status extent_sub(Builder *builder, Dim a, Dim b, Dim *difference) {
    if (dim_sub(builder->dims, a, b, difference))
        return STATUS_OK;
    return dim_known(a) && dim_known(b) ? overflow(builder) : STATUS_UNDECIDED;
}

Status extent_product(Builder *builder, int count, const Dim *dims, Dim *product) {
    bool known = true;
    for (int i = 0; i < count; i++) {
        if (dim_is(dims[i], 0)) {
            *product = dims[i];
            return STATUS_OK;
        }
        known &= dim_known(dims[i]);
    }
    if (dim_product(builder->dims, count, dims, product))
        return STATUS_OK;
    if (known)
        return overflow(builder);
    *product = extent_function(builder, "product", count, dims);
    return STATUS_OK;
}

bool extent_never_negative(Dim dim) {
    return dim_less(dim, dim_of(0)) == TRUTH_NO;
}

static bool never_above(Dim a, Dim b) {
    return dim_less(b, a) == TRUTH_NO;
}

Dim extent_positive_part(Builder *builder, Dim dim) {
    if (extent_never_negative(dim))
        return dim;
    if (never_above(dim, dim_of(0)))
        return dim_of(0);
    return dim_function(builder->dims, "max", dim, dim_of(0));
}

Dim extent_min(Builder *builder, Dim a, Dim b) {
    if (dim_is(b, INT64_MAX) || never_above(a, b))
        return a;
    if (dim_is(a, INT64_MAX) || never_above(b, a))
        return b;
    return dim_known(a) ? dim_function(builder->dims, "min", b, a)
                        : dim_function(builder->dims, "min", a, b);
}

Dim extent_ceil_div(Builder *builder, Dim dim, int64_t divisor) {
    Dim terms = {0, dim.symbolic}, quotient = terms;
    if (!dim_known(dim) && !dim_divide_exactly(builder->dims, terms, dim_of(divisor), &quotient))
        return dim_function(builder->dims, "ceil_div", dim, dim_of(divisor));
    return (Dim){ceil_div(dim.value, divisor), quotient.symbolic};
}

Dim extent_function(Builder *builder, const char *function, int count, const Dim *arguments) {
    // The outermost call has a name of its own, so no partial result can be taken for a whole one.
    Dim list = dim_of(0);
    for (int i = 0; i < count; i++)
        list = dim_function(builder->dims, "arguments", list, arguments[i]);
    return dim_function(builder->dims, function, list, dim_of(count));
}

bool extent_unify(Dim a, Dim b, Dim *unified) {
    if (dim_equal(a, b) == TRUTH_NO)
        return false;
    *unified = dim_known(b) || (dim_is_vague(a) && !dim_is_vague(b)) ? b : a;
    return true;
}

Status check_rank_limit(Builder *builder, int64_t rank) {
    if (rank > MAX_RANK)
        return fail(builder->error, STATUS_UNSUPPORTED,
                    "a rank of %" PRId64 " is above the limit of %d", rank, MAX_RANK);
    return STATUS_OK;
}

Status check_sizes(Builder *builder, int count, const Dim *dims) {
    for (int i = 0; i < count; i++)
        if (dim_less(dims[i], dim_of(0)) == TRUTH_YES)
            return fail(builder->error, STATUS_INVALID, "%s holds a negative size",
                        dims_string(builder, count, dims));
    return STATUS_OK;
}

Status infer_shape(Builder *builder, Value *output, int64_t rank, const Dim *dims) {
    TRY(check_rank_limit(builder, rank));
    output->type = type_new(builder->arena, output->type.dtype, (int)rank, dims);
    return STATUS_OK;
}

Status infer_rank(Builder *builder, Value *output, int64_t rank) {
    if (rank < 0)
        return STATUS_OK;
    TRY(check_rank_limit(builder, rank));
    Dim dims[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        dims[axis] = dim_fresh(builder->dims);
    return infer_shape(builder, output, rank, dims);
}

DType first_known_dtype(int count, Value *const *values) {
    for (int i = 0; i < count; i++)
        if (values[i]->type.dtype != DTYPE_UNKNOWN)
            return values[i]->type.dtype;
    return DTYPE_UNKNOWN;
}

Value *optional_operand(const Node *node, int position) {
    if (position >= node->operand_count)
        return NULL;
    Value *operand = node->inputs[position];
    return operand->type.rank == 1 && dim_is(operand->type.dims[0], 0) ? NULL : operand;
}

int64_t param_length(Attr param) {
    if (param.kind == ATTR_INPUT)
        return type_static_count(param.input->type);
    return param.kind == ATTR_INTS || param.kind == ATTR_FLOATS ? param.count : -1;
}

bool param_known_ints(Builder *builder, Attr *param) {
    if (param->kind != ATTR_INPUT)
        return param->kind == ATTR_INTS;
    const Dim *entries;
    int count = param_dims(builder, *param, &entries);
    if (count < 0)
        return false;
    int64_t *ints = NEW_ARRAY(builder->arena, int64_t, count);
    for (int i = 0; i < count; i++) {
        if (!dim_known(entries[i]))
            return false;
        ints[i] = entries[i].value;
    }
    *param = (Attr){.kind = ATTR_INTS, .count = count, .ints = ints};
    return true;
}

Status param_known_axes(Builder *builder, Attr *param, int rank) {
    if (!param_known_ints(builder, param))
        return STATUS_UNDECIDED;
    return normalize_axes(builder, param, rank);
}

const char *dims_string(Builder *builder, int count, const Dim *dims) {
    Text text = {.arena = builder->arena};
    text_add(&text, "[");
    for (int i = 0; i < count; i++) {
        text_add(&text, i > 0 ? "," : "");
        text_add_dim(&text, dims[i]);
    }
    text_add(&text, "]");
    return text_string(&text);
}
