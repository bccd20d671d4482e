// Computing a loop nest with ordinary ops, for all indices at once.
//
// Each coordinate becomes a Range along an axis of its own, so broadcasting runs the loops. The
// axes of an inner loop come before those of the loops around it. A read is a Gather from the
// flattened tensor, and a total is a reduction over the leading axes.
#include "language/nest.h"

#include <math.h>

#include "autodiff/formulas.h"

typedef struct Expander {
    Builder *builder;
    const NestStep *steps;
    Value **values; // For each step.
} Expander;

static Value *size_tensor(Builder *builder, Dim size) {
    return build_sizes(builder, 0, 1, &size);
}

static Value *as_integer(const Expander *e, int step) {
    return build_cast(e->builder, e->values[step], DTYPE_INT64);
}

static Value *as_truth(const Expander *e, int step) {
    return build_cast(e->builder, e->values[step], DTYPE_BOOL);
}

// Where takes no float8, and some runtimes give it no truths.
static Value *build_choice(Builder *builder, Value *condition, Value *a, Value *b) {
    if (a && dtype_in(a->type.dtype, DTYPES_FLOAT8))
        return build_cast(builder,
                          build_where(builder, condition, build_cast(builder, a, DTYPE_FLOAT32),
                                      build_cast(builder, b, DTYPE_FLOAT32)),
                          a->type.dtype);
    if (!a || a->type.dtype != DTYPE_BOOL)
        return build_where(builder, condition, a, b);
    return build_binary(builder, OP_OR, build_binary(builder, OP_AND, condition, a),
                        build_binary(builder, OP_AND, build_unary(builder, OP_NOT, condition), b));
}

// The flat position is one past the end where the guard is false, and there the tensor has been
// given a 0. Where a coordinate is out of range it is further still, so that the Gather fails.
static Value *expand_read(const Expander *e, const NestStep *step) {
    Builder *builder = e->builder;
    Type type = step->tensor->type;
    if (type.rank == 0)
        return step->tensor;
    Value *zero = build_number(builder, DTYPE_INT64, 0), *position = NULL, *inside = NULL;
    for (int axis = 0; axis < type.rank; axis++) {
        const NestStep *given = &e->steps[step->args[axis]];
        Value *at = as_integer(e, step->args[axis]), *size = size_tensor(builder, type.dims[axis]);
        if (given->dtype != DTYPE_UNKNOWN)
            at = build_where(builder, build_binary(builder, OP_LESS, at, zero),
                             build_binary(builder, OP_ADD, at, size), at);
        position = axis == 0 ? at
                             : build_binary(builder, OP_ADD,
                                            build_binary(builder, OP_MUL, position, size), at);
        if (given->kind == NEST_COORDINATE && dim_same(given->number, type.dims[axis]))
            continue;
        Value *fits =
            build_binary(builder, OP_AND, build_binary(builder, OP_LESS, at, size),
                         build_unary(builder, OP_NOT, build_binary(builder, OP_LESS, at, zero)));
        inside = inside ? build_binary(builder, OP_AND, inside, fits) : fits;
    }
    Dim count = size_product(builder, type.rank, type.dims);
    Value *flat = build_reshape(builder, step->tensor, 1, &count);
    if (inside)
        position = build_where(builder, inside, position,
                               size_tensor(builder, size_sum(builder, count, dim_of(1))));
    if (step->guard != NEST_ALWAYS) {
        Value *spare = build_filled(builder, (Type){type.dtype, 1, (Dim[]){dim_of(1)}, NULL}, 0);
        flat = build_op(builder, OP_CONCAT, 2, (Value *[]){flat, spare}, 1, (Attr[]){attr_int(0)});
        position =
            build_where(builder, as_truth(e, step->guard), position, size_tensor(builder, count));
    }
    return build_gather(builder, flat, position, 0);
}

// Mod rounds down, but Div rounds towards 0.
static Value *floor_quotient(Builder *builder, Value *a, Value *b) {
    Value *multiple = build_binary(builder, OP_SUB, a, build_binary(builder, OP_MOD, a, b));
    return build_binary(builder, OP_DIV, multiple, b);
}

static Value *expand_step(const Expander *e, const NestStep *step) {
    static const OpCode binary_ops[] = {[NEST_ADD] = OP_ADD,
                                        [NEST_SUBTRACT] = OP_SUB,
                                        [NEST_MULTIPLY] = OP_MUL,
                                        [NEST_LESS] = OP_LESS,
                                        [NEST_EQUAL] = OP_EQUAL};
    Builder *builder = e->builder;
    const int *args = step->args;
    switch (step->kind) {
    case NEST_NUMBER:
        return size_tensor(builder, step->number);
    case NEST_DIVIDE:
        return floor_quotient(builder, as_integer(e, args[0]), as_integer(e, args[1]));
    case NEST_NOT:
        return build_unary(builder, OP_NOT, as_truth(e, args[0]));
    case NEST_AND:
        return build_binary(builder, OP_AND, as_truth(e, args[0]), as_truth(e, args[1]));
    case NEST_SELECT:
        return step->dtype == DTYPE_UNKNOWN
                   ? build_where(builder, as_truth(e, args[0]), as_integer(e, args[1]),
                                 as_integer(e, args[2]))
                   : build_choice(builder, as_truth(e, args[0]), e->values[args[1]],
                                  e->values[args[2]]);
    case NEST_CONVERT:
        return as_integer(e, args[0]);
    case NEST_READ:
        return expand_read(e, step);
    case NEST_APPLY: {
        Value **operands = NEW_ARRAY(builder->arena, Value *, step->arg_count);
        for (int i = 0; i < step->arg_count; i++)
            operands[i] = e->values[args[i]];
        return build_op(builder, (OpCode)step->node->op->id, step->arg_count, operands,
                        step->node->op->param_count, step->node->params);
    }
    default:
        return build_binary(builder, binary_ops[step->kind], as_integer(e, args[0]),
                            as_integer(e, args[1]));
    }
}

// The item that changes no total. For a float sum it is -0.
static Value *neutral_item(Builder *builder, OpCode reduction, DType dtype) {
    if (reduction == OP_REDUCE_SUM || reduction == OP_REDUCE_PROD)
        return build_number(builder, dtype, reduction == OP_REDUCE_SUM ? -0.0 : 1);
    if (dtype_is_float(dtype))
        return build_number(builder, dtype, reduction == OP_REDUCE_MAX ? -INFINITY : INFINITY);
    int64_t limit = reduction == OP_REDUCE_MAX ? dtype_min(dtype) : (int64_t)dtype_max(dtype);
    return build_constant(builder, tensor_scalar_int(builder->arena, dtype, limit));
}

// `shape` has the loop's sizes, and then 1 for each of the `outer` axes of the loops around it.
static Value *expand_total(const Expander *e, const NestStep *step, const Dim *shape, int outer) {
    Builder *builder = e->builder;
    int rank = step->loop.rank;
    OpCode reduction = step->loop.reduction;
    int64_t axes[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        axes[axis] = axis;
    bool filters = step->args[1] != NEST_ALWAYS;
    Value *items = e->values[step->args[0]], *counts = as_truth(e, step->args[1]);
    if (filters)
        items = build_choice(builder, counts, items, neutral_item(builder, reduction, step->dtype));
    items = build_expand(builder, items, rank + outer, shape);
    if (reduction == OP_IDENTITY)
        return build_reshape(builder, items, rank, shape);
    Value *total = build_reduce(builder, reduction, items, rank, axes, false);
    if (!filters || reduction != OP_REDUCE_SUM || !dtype_is_float(step->dtype))
        return total;
    // A sum of no items is 0, and not -0.
    counts = build_expand(builder, build_cast(builder, counts, DTYPE_INT32), rank + outer, shape);
    Value *any = build_reduce(builder, OP_REDUCE_SUM, counts, rank, axes, false);
    return build_where(builder, build_cast(builder, any, DTYPE_BOOL), total,
                       build_number(builder, step->dtype, 0));
}

static Status expand_loop(const Expander *e, int loop, int outer) {
    Builder *builder = e->builder;
    const NestStep *step = &e->steps[loop];
    int rank = step->loop.rank;
    if (rank + outer > MAX_RANK)
        return fail(builder->error, STATUS_UNSUPPORTED, "its indices have more than %d axes in all",
                    MAX_RANK);
    Dim shape[MAX_RANK];
    for (int axis = rank + outer - 1; axis >= 0; axis--)
        shape[axis] = dim_of(1);
    for (int axis = 0; axis < rank; axis++) {
        shape[axis] = step[1 + axis].number;
        e->values[loop + 1 + axis] = build_reshape(builder, build_counting(builder, shape[axis]),
                                                   rank + outer - axis, &shape[axis]);
    }
    for (int n = loop + 1 + rank; n < step->loop.end && builder->status == STATUS_OK; n++) {
        if (e->steps[n].kind != NEST_LOOP) {
            e->values[n] = expand_step(e, &e->steps[n]);
            continue;
        }
        TRY(expand_loop(e, n, rank + outer));
        n = e->steps[n].loop.end - 1;
    }
    TRY(builder->status);
    e->values[loop] = expand_total(e, step, shape, outer);
    return builder->status;
}

Status nest_expand(Builder *builder, const Nest *nest, Value **result) {
    Expander e = {builder, nest->steps.items,
                  NEW_ARRAY(builder->arena, Value *, nest->steps.count)};
    builder->status = STATUS_OK;
    e.values[NEST_ALWAYS] = build_number(builder, DTYPE_BOOL, 1);
    TRY(expand_loop(&e, NEST_RESULT, 0));
    *result = e.values[NEST_RESULT];
    return STATUS_OK;
}
