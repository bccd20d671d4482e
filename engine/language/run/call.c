// Calls of ops: numbers become operands, and lists and the like become parameters.
#include <math.h>

#include "language/run/run.h"

static Status store_number(Interpreter *in, Tensor *tensor, int index, Datum number) {
    if (!datum_is_number(number))
        return run_mismatch(in, "a number", number);
    DType dtype = tensor->dtype;
    long double value = datum_as_real(number);
    if (!dtype_is_float(dtype) &&
        !(value == floorl(value) && value >= dtype_min(dtype) && value <= dtype_max(dtype))) {
        Text text = {.arena = in->builder->arena};
        text_add_datum(&text, number);
        return fail(in->builder->error, STATUS_INVALID, "%s is not a value of type %s",
                    text_string(&text), dtype_name(dtype));
    }
    if (number.kind == DATUM_FLOAT)
        tensor_set_float(tensor, index, number.real);
    else
        tensor_set_int(tensor, index, datum_as_dim(number).value);
    return STATUS_OK;
}

static bool any_symbolic(Datum list) {
    for (int i = 0; i < list.count; i++)
        if (datum_is_symbolic(list.items[i]))
            return true;
    return false;
}

static Status list_dims(Interpreter *in, Datum list, Dim **dims) {
    *dims = NEW_ARRAY(in->builder->arena, Dim, list.count);
    for (int i = 0; i < list.count; i++) {
        if (list.items[i].kind != DATUM_INT && list.items[i].kind != DATUM_BOOL)
            return run_mismatch(in, "an integer", list.items[i]);
        (*dims)[i] = datum_as_dim(list.items[i]);
    }
    return STATUS_OK;
}

Status run_make_tensor(Interpreter *in, Datum contents, DType dtype, Value **result) {
    Builder *builder = in->builder;
    int rank = contents.kind == DATUM_LIST;
    Datum list = rank ? contents : datum_list(1, &contents);
    if (!dtype_in(dtype, DTYPES_ALL))
        return run_undecided(in, "a dtype");
    if (contents.kind == DATUM_STEP)
        return nest_convert(in, contents, dtype, result);
    TRY(run_charge(in, list.count));
    if (any_symbolic(list)) {
        Dim *dims;
        if (list_dims(in, list, &dims) != STATUS_OK)
            return run_undecided(in, "a size");
        builder->status = STATUS_OK;
        *result = build_cast(builder, build_sizes(builder, rank, list.count, dims), dtype);
        return builder->status;
    }
    Tensor *tensor;
    TRY(tensor_new(builder->arena, dtype, rank, &(int64_t){list.count}, &tensor, builder->error));
    for (int i = 0; i < list.count; i++)
        TRY(store_number(in, tensor, i, list.items[i]));
    *result = build_constant(builder, tensor);
    if (dtype_is_float(dtype)) {
        double *written = NEW_ARRAY(builder->arena, double, list.count);
        for (int i = 0; i < list.count; i++)
            written[i] = (double)datum_as_real(list.items[i]);
        (*result)->written = written;
    }
    return STATUS_OK;
}

// The type that the op ties an operand to, or else the first operand's, or else one that it allows.
static DType number_dtype(const Op *op, Datum operands, int position) {
    const OperandSpec *spec = op_operand_spec(op, position);
    const Value *first = NULL;
    for (int i = 0; i < operands.count; i++) {
        if (operands.items[i].kind != DATUM_TENSOR)
            continue;
        const OperandSpec *other = op_operand_spec(op, i);
        if (spec && spec->tie && other && other->tie == spec->tie)
            return operands.items[i].tensor->type.dtype;
        first = first ? first : operands.items[i].tensor;
    }
    if (first &&
        (!spec || first->type.dtype == DTYPE_UNKNOWN || dtype_in(first->type.dtype, spec->dtypes)))
        return first->type.dtype;
    DTypeSet allowed = spec ? spec->dtypes : DTYPES_ALL;
    if (operands.items[position].kind != DATUM_FLOAT && dtype_in(DTYPE_INT64, allowed))
        return DTYPE_INT64;
    return allowed == DTYPES(BOOL) ? DTYPE_BOOL : DTYPE_FLOAT32;
}

enum { STEPS_PER_NODE = 32 };

static Status apply(Interpreter *in, const Op *op, Datum operands, const Attr *params, bool is_list,
                    Datum *result) {
    Builder *builder = in->builder;
    TRY(run_charge(in, STEPS_PER_NODE + operands.count));
    Value **values = NEW_ARRAY(builder->arena, Value *, operands.count);
    for (int i = 0; i < operands.count; i++) {
        Datum operand = operands.items[i];
        if (operand.kind == DATUM_TENSOR)
            values[i] = operand.tensor;
        else if (datum_is_number(operand) || operand.kind == DATUM_STEP)
            TRY(run_make_tensor(in, operand, number_dtype(op, operands, i), &values[i]));
        else
            return run_mismatch(in, "a tensor", operand);
    }
    if (builder->opset_limit && op->since > builder->opset_limit && !in->in_definition &&
        operands.count > 0 && !value_is_constant(values[0]))
        return fail(builder->error, STATUS_UNDECIDED, "%s needs a later opset", op->name);
    Call call = {.op = op,
                 .operands = values,
                 .operand_count = operands.count,
                 .params = params,
                 .output_count = is_list ? 0 : 1};
    // These have their second output only if it is asked for.
    if (is_list && (op->id == OP_MAX_POOL || op->id == OP_DROPOUT))
        call.output_count = 2;
    Node *node;
    Status status = build_node(builder, call, &node);
    if (status == STATUS_OK && in->nest)
        status = nest_note_node(in, node);
    if (status != STATUS_OK)
        return fail_within(builder->error, status, "%s", op->name);
    *result = is_list ? datum_of_values(builder->arena, node->output_count, node->outputs)
                      : datum_tensor(node->outputs[0]);
    return STATUS_OK;
}

Status run_operator_op(Interpreter *in, OpCode code, Datum operands, Datum *result) {
    return apply(in, op_of(in->builder->ops, code), operands, NULL, false, result);
}

static Status list_attr(Interpreter *in, const ParamSpec *spec, Datum list, Attr *attr) {
    Builder *builder = in->builder;
    if (spec->kind != PARAM_FLOATS) {
        Dim *dims;
        TRY(list_dims(in, list, &dims));
        *attr = build_dims_attr(builder, list.count, dims);
        return STATUS_OK;
    }
    double *floats = NEW_ARRAY(builder->arena, double, list.count);
    for (int i = 0; i < list.count; i++)
        TRY(run_need_real(in, list.items[i], &floats[i]));
    *attr = (Attr){.kind = ATTR_FLOATS, .count = list.count, .floats = floats};
    return STATUS_OK;
}

static Status to_attr(Interpreter *in, const ParamSpec *spec, Datum datum, Attr *attr) {
    if (datum_is_symbolic(datum) || (spec->kind == PARAM_TENSOR && datum_is_number(datum))) {
        *attr = attr_input(NULL);
        return run_make_tensor(in, datum, datum.kind == DATUM_FLOAT ? DTYPE_FLOAT32 : DTYPE_INT64,
                               &attr->input);
    }
    switch (datum.kind) {
    case DATUM_UNBOUND:
        *attr = (Attr){0};
        return STATUS_OK;
    case DATUM_BOOL:
    case DATUM_INT:
        *attr = attr_int(datum_as_dim(datum).value);
        return STATUS_OK;
    case DATUM_FLOAT:
        *attr = attr_float(datum.real);
        return STATUS_OK;
    case DATUM_STRING:
        *attr = attr_string(datum.string);
        return STATUS_OK;
    case DATUM_DTYPE:
        *attr = attr_dtype(datum.dtype);
        return STATUS_OK;
    case DATUM_LIST:
        return list_attr(in, spec, datum, attr);
    case DATUM_TENSOR:
        *attr = attr_input(datum.tensor);
        return STATUS_OK;
    default:
        return run_mismatch(in, "a parameter", datum);
    }
}

// Those that the call has set already keep their values.
static Status pass_params(Interpreter *in, const Op *op, Datum set, Attr *params) {
    if (set.kind != DATUM_PARAMS)
        return run_mismatch(in, "a set of parameters", set);
    const Op *from = set.params.op;
    for (int i = 0; i < from->param_count; i++) {
        Attr attr = set.params.params[i];
        int index = from == op ? i : op_param_index(op, from->params[i].name);
        if (index >= 0 && params[index].kind == ATTR_NONE)
            params[index] = attr;
        else if (index < 0 && attr.kind != ATTR_NONE && !attr_equal(attr, from->params[i].fallback))
            return fail(in->builder->error, STATUS_INVALID, "%s has no parameter %s", op->name,
                        from->params[i].name);
    }
    return STATUS_OK;
}

Status run_call(Interpreter *in, const Expr *call, bool all_outputs, Datum *result) {
    const Op *op = call->op;
    Attr *params = NEW_ARRAY(in->builder->arena, Attr, op->param_count);
    int operand_count = 0;
    while (operand_count < call->arg_count && call->args[operand_count].kind != EXPR_KEYWORD &&
           call->args[operand_count].kind != EXPR_PARAMS)
        operand_count++;
    Datum operands;
    TRY(run_list(in, call->args, operand_count, &operands));
    for (int i = operand_count; i < call->arg_count; i++) {
        const Expr *argument = &call->args[i];
        Datum value;
        if (argument->kind == EXPR_KEYWORD) {
            TRY(run_expr(in, &argument->args[0], &value));
            TRY(to_attr(in, &op->params[argument->param], value, &params[argument->param]));
        } else if (argument->kind == EXPR_PARAMS) {
            TRY(run_expr(in, &argument->args[0], &value));
            TRY(pass_params(in, op, value, params));
        }
    }
    return apply(in, op, operands, params, all_outputs || (op->flags & OP_LIST_RESULT), result);
}
