// LinearRecurrence(a, b, first) gives the matrices s[0] = first and s[t + 1] = a[t] s[t] + b[t],
// stacked along axis 0. The rule language has no recursion in which to say that.
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/sizes/extent.h"

enum { FACTORS, TERMS, FIRST };
enum { MAX_UNROLLED_STEPS = 1 << 14 };

static Status infer_linear_recurrence(Builder *builder, Node *node) {
    Type terms = node->inputs[TERMS]->type;
    node->outputs[0]->type = type_unranked(terms.dtype);
    if (terms.rank == RANK_UNKNOWN)
        return STATUS_OK;
    if (terms.rank < 3)
        return fail(builder->error, STATUS_INVALID, "b must be a stack of matrices");
    Dim *dims = COPY_ARRAY(builder->arena, Dim, terms.dims, terms.rank);
    if (!dim_add(builder->dims, dims[0], dim_of(1), &dims[0]))
        return fail(builder->error, STATUS_INVALID, "the number of steps overflows");
    return infer_shape(builder, node->outputs[0], terms.rank, dims);
}

static Status expand_linear_recurrence(Builder *builder, const Node *node, ValueList *results) {
    Type terms = node->inputs[TERMS]->type;
    if (terms.rank == RANK_UNKNOWN || !dim_known(terms.dims[0]))
        return fail(builder->error, STATUS_UNDECIDED, "the sequence's length is not known yet");
    if (terms.dims[0].value > MAX_UNROLLED_STEPS)
        return fail(builder->error, STATUS_UNSUPPORTED, "it may have at most %d time steps",
                    MAX_UNROLLED_STEPS);
    int steps = (int)terms.dims[0].value;
    Value **states = NEW_ARRAY(builder->arena, Value *, steps + 1);
    states[0] = build_expand(builder, node->inputs[FIRST], terms.rank - 1, terms.dims + 1);
    for (int t = 0; t < steps; t++) {
        Value *time = build_number(builder, DTYPE_INT64, t);
        Value *factor = build_gather(builder, node->inputs[FACTORS], time, 0);
        states[t + 1] =
            build_binary(builder, OP_ADD, build_binary(builder, OP_MATMUL, factor, states[t]),
                         build_gather(builder, node->inputs[TERMS], time, 0));
    }
    return build_single_result(builder, build_stack(builder, steps + 1, states, 0, true), results);
}

static const Op OPS[] = {
    {.id = OP_LINEAR_RECURRENCE,
     .name = "LinearRecurrence",
     .flags = OP_INTERNAL,
     OPERANDS({"a", DTYPES_FLOAT, .tie = 1}, {"b", DTYPES_FLOAT, .tie = 1},
              {"first", DTYPES_FLOAT, .tie = 1}),
     .infer = infer_linear_recurrence,
     .expand = expand_linear_recurrence},
};

const OpFamily linear_recurrence_family = {OPS, COUNT_OF(OPS)};
