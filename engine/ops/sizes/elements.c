// Arithmetic on Dims does not wrap, so a result is followed only where the real one does not.
#include "ops/sizes/elements.h"

#include "base/checked.h"

enum { MAX_FOLLOWED_OPERANDS = 3 };

Dim dim_floor_divide(DimTable *table, Dim a, int64_t b) {
    if (dim_known(a))
        return dim_of(floor_div(a.value, b));
    Dim quotient, terms = {0, a.symbolic};
    if (dim_divide_exactly(table, terms, dim_of(b), &quotient))
        return (Dim){floor_div(a.value, b), quotient.symbolic};
    return dim_function(table, "floor_div", a, dim_of(b));
}

static bool is_within(int64_t value, int64_t bound) {
    return value >= -bound && value <= bound;
}

// Whether a type holds the value. One size is taken to fit in int32, as exporters take it to, and
// a moderate multiple of a product of sizes in int64.
static bool fits(Dim value, DType dtype) {
    if (dim_known(value))
        return value.value >= dtype_min(dtype) &&
               (value.value < 0 || (uint64_t)value.value <= dtype_max(dtype));
    if (dtype == DTYPE_INT32) {
        DimTerm term = dim_term(value, 0);
        return dim_term_count(value) == 1 && term.atom_count == 1 &&
               is_within(term.coefficient, 1) && is_within(value.value, INT16_MAX);
    }
    for (int i = 0; i < dim_term_count(value); i++)
        if (!is_within(dim_term(value, i).coefficient, INT32_MAX))
            return false;
    return dtype == DTYPE_INT64 && is_within(value.value, INT64_MAX / 2);
}

static bool from_truth(Truth truth, bool negate, Dim *result) {
    *result = dim_of((truth == TRUTH_YES) != negate);
    return truth != TRUTH_MAYBE;
}

static bool is_never_negative(Dim value) {
    return dim_less(value, dim_of(0)) == TRUTH_NO;
}

static bool divide(DimTable *table, Dim a, Dim b, Dim *quotient) {
    if (dim_known(b) && b.value <= 0)
        return false;
    if (dim_known(a) && dim_known(b)) {
        *quotient = dim_of(a.value / b.value);
        return true;
    }
    // Where a symbolic b is 0, any result will do.
    if (dim_divide_exactly(table, a, b, quotient))
        return true;
    if (!dim_known(b) || !is_never_negative(a))
        return false;
    *quotient = dim_floor_divide(table, a, b.value);
    return true;
}

static bool modulo(DimTable *table, Dim a, Dim b, Dim *rest) {
    Dim quotient, multiple;
    return is_never_negative(a) && dim_known(b) && divide(table, a, b, &quotient) &&
           !dim_is_vague(quotient) && dim_mul(table, quotient, b, &multiple) &&
           dim_sub(table, a, multiple, rest);
}

static bool extreme(bool larger, int count, const Dim *x, Dim *result) {
    *result = x[0];
    for (int i = 1; i < count; i++) {
        Dim kept = *result;
        if (dim_less(kept, x[i]) == TRUTH_NO)
            *result = larger ? kept : x[i];
        else if (dim_less(x[i], kept) == TRUTH_NO)
            *result = larger ? x[i] : kept;
        else
            return false;
    }
    return true;
}

static bool apply(DimTable *table, const Node *node, const Dim *x, Dim *result) {
    switch (node->op->id) {
    case OP_NEG:
        return dim_sub(table, dim_of(0), x[0], result);
    case OP_ABS:
        *result = x[0];
        return is_never_negative(x[0]);
    case OP_ADD:
        return dim_add(table, x[0], x[1], result);
    case OP_SUB:
        return dim_sub(table, x[0], x[1], result);
    case OP_MUL:
    case OP_AND:
        return dim_mul(table, x[0], x[1], result);
    case OP_DIV:
        return divide(table, x[0], x[1], result);
    case OP_MOD:
        return modulo(table, x[0], x[1], result);
    case OP_MAX:
    case OP_OR:
    case OP_MIN:
        return extreme(node->op->id != OP_MIN, node->operand_count, x, result);
    case OP_NOT:
        return from_truth(dim_equal(x[0], dim_of(0)), false, result);
    case OP_EQUAL:
    case OP_XOR:
        return from_truth(dim_equal(x[0], x[1]), node->op->id == OP_XOR, result);
    case OP_LESS:
    case OP_GREATER_OR_EQUAL:
        return from_truth(dim_less(x[0], x[1]), node->op->id != OP_LESS, result);
    case OP_GREATER:
    case OP_LESS_OR_EQUAL:
        return from_truth(dim_less(x[1], x[0]), node->op->id != OP_GREATER, result);
    case OP_WHERE:
        *result = x[x[0].value ? 1 : 2];
        return dim_known(x[0]);
    case OP_CAST:
        if (node->params[CAST_TO].dtype == DTYPE_BOOL)
            return from_truth(dim_equal(x[0], dim_of(0)), true, result);
        *result = x[0];
        return true;
    default:
        return false;
    }
}

// The element of an operand that broadcasting pairs with element `index` of the result.
static int64_t source_index(Type operand, Type result, int64_t index) {
    int64_t source = 0, stride = 1;
    for (int back = 1; back <= operand.rank; back++) {
        int64_t size = result.dims[result.rank - back].value;
        if (operand.dims[operand.rank - back].value != 1) {
            source += index % size * stride;
            stride *= size;
        }
        index /= size;
    }
    return source;
}

// A Dim cannot hold every uint64.
static bool is_followed(DType dtype) {
    return dtype != DTYPE_UINT64 && dtype_in(dtype, DTYPES_INTEGER | DTYPES(BOOL));
}

void infer_elementwise_elements(Builder *builder, Node *node) {
    Value *out = node->outputs[0];
    if (!is_followed(out->type.dtype) || node->operand_count > MAX_FOLLOWED_OPERANDS)
        return;
    int64_t count = type_static_count(out->type);
    if (count < 1 || count > MAX_TRACKED_ELEMENTS)
        return;
    Dim operands[MAX_FOLLOWED_OPERANDS][MAX_TRACKED_ELEMENTS], results[MAX_TRACKED_ELEMENTS];
    for (int i = 0; i < node->operand_count; i++)
        if (!is_followed(node->inputs[i]->type.dtype) ||
            value_elements(node->inputs[i], operands[i]) < 1)
            return;
    for (int64_t at = 0; at < count; at++) {
        Dim x[MAX_FOLLOWED_OPERANDS] = {0};
        for (int i = 0; i < node->operand_count; i++)
            x[i] = operands[i][source_index(node->inputs[i]->type, out->type, at)];
        if (!apply(builder->dims, node, x, &results[at]) || !fits(results[at], out->type.dtype))
            return;
    }
    out->elements = COPY_ARRAY(builder->arena, Dim, results, count);
}
