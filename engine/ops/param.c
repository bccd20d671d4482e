#include "ops/param.h"

#include <inttypes.h>
#include <math.h>

#include "ops/declared.h"
#include "ops/kernel.h"

enum { LONGEST_LIST = 1 << 24 };

static Status wrong_kind(Builder *builder, const ParamSpec *spec) {
    static const char *const kinds[] = {
        [PARAM_INT] = "an integer",          [PARAM_FLOAT] = "a number",
        [PARAM_STRING] = "a string",         [PARAM_DTYPE] = "a dtype",
        [PARAM_INTS] = "a list of integers", [PARAM_FLOATS] = "a list of numbers",
        [PARAM_TENSOR] = "a tensor",         [PARAM_ELEMENT] = "one element of the operand's type",
    };
    return fail(builder->error, STATUS_INVALID, "%s must be %s", spec->name, kinds[spec->kind]);
}

static Status check_input(Builder *builder, const Node *node, const ParamSpec *spec, Type type) {
    bool is_list = spec->kind == PARAM_INTS || spec->kind == PARAM_FLOATS;
    if (type.sequence || spec->kind == PARAM_STRING || spec->kind == PARAM_DTYPE ||
        (is_list && type.rank > 1))
        return wrong_kind(builder, spec);
    if (spec->kind == PARAM_TENSOR || type.dtype == DTYPE_UNKNOWN)
        return STATUS_OK;
    if (!dtype_in(type.dtype, DTYPES_ALL))
        return fail(builder->error, STATUS_UNSUPPORTED, "the type of %s is not supported",
                    spec->name);
    if (!is_list && type_static_count(type) > 1)
        return wrong_kind(builder, spec);
    if (spec->kind == PARAM_INTS && !dtype_in(type.dtype, DTYPES_INTEGER))
        return wrong_kind(builder, spec);
    DType operand = node->operand_count ? node->inputs[0]->type.dtype : DTYPE_UNKNOWN;
    if (spec->kind == PARAM_ELEMENT && operand != DTYPE_UNKNOWN && operand != type.dtype)
        return wrong_kind(builder, spec);
    return STATUS_OK;
}

static Status read_tensor(Builder *builder, const ParamSpec *spec, const Tensor *tensor,
                          Attr *param) {
    if (spec->kind == PARAM_TENSOR) {
        *param = (Attr){.kind = ATTR_TENSOR, .tensor = tensor};
    } else if (tensor->count > LONGEST_LIST) {
        return fail(builder->error, STATUS_UNSUPPORTED, "%s is too long", spec->name);
    } else if (spec->kind == PARAM_INTS) {
        int64_t *ints = NEW_ARRAY(builder->arena, int64_t, tensor->count);
        for (int64_t i = 0; i < tensor->count; i++)
            ints[i] = tensor_int(tensor, i);
        *param = (Attr){.kind = ATTR_INTS, .count = (int)tensor->count, .ints = ints};
    } else if (spec->kind == PARAM_FLOATS) {
        double *floats = NEW_ARRAY(builder->arena, double, tensor->count);
        for (int64_t i = 0; i < tensor->count; i++)
            floats[i] = tensor_float(tensor, i);
        *param = (Attr){.kind = ATTR_FLOATS, .count = (int)tensor->count, .floats = floats};
    } else if (tensor->count == 0) {
        *param = (Attr){0}; // Exporters write an empty tensor for an input that is left out.
    } else if (dtype_is_float(tensor->dtype) && spec->kind != PARAM_INT) {
        *param = attr_float(tensor_float(tensor, 0));
    } else {
        *param = attr_int(tensor_int(tensor, 0));
    }
    return STATUS_OK;
}

static Status read_input(Builder *builder, const Node *node, const ParamSpec *spec, Attr *param) {
    Value *input = param->input;
    TRY(check_input(builder, node, spec, input->type));
    if (!value_is_constant(input)) {
        // A definition may draw random numbers in a symbolic shape, which gives its op a type.
        bool is_inner_shape = builder->depth > 0 && spec->role == ROLE_SHAPE && input->elements;
        if (!spec->is_input && !is_inner_shape)
            return fail(builder->error, STATUS_UNDECIDED, "%s must be known before the model runs",
                        spec->name);
        return STATUS_OK;
    }
    // As a number it would lose its type, which nothing else then tells.
    if (spec->kind == PARAM_ELEMENT && spec->is_input && node->operand_count > 0 &&
        node->inputs[0]->type.dtype == DTYPE_UNKNOWN && type_static_count(input->type) == 1)
        return STATUS_OK;
    const Tensor *tensor;
    TRY(eval_constant(builder, input, &tensor));
    return read_tensor(builder, spec, tensor, param);
}

static Status settle_element(Builder *builder, const Node *node, const ParamSpec *spec,
                             Attr *param) {
    DType dtype = node->operand_count ? node->inputs[0]->type.dtype : DTYPE_UNKNOWN;
    if (param->kind != ATTR_INT && param->kind != ATTR_FLOAT)
        return wrong_kind(builder, spec);
    if (dtype_is_float(dtype)) {
        double value = param->kind == ATTR_INT ? (double)param->integer : param->real;
        *param = attr_float(dtype_round(dtype, value));
    } else if (dtype != DTYPE_UNKNOWN) {
        if (param->kind == ATTR_FLOAT && param->real == floor(param->real) &&
            fabs(param->real) < 0x1p63)
            *param = attr_int((int64_t)param->real);
        // A uint64 travels as its bits.
        if (param->kind != ATTR_INT ||
            (dtype != DTYPE_UINT64 &&
             (param->integer < dtype_min(dtype) || param->integer > (int64_t)dtype_max(dtype))))
            return wrong_kind(builder, spec);
    }
    return STATUS_OK;
}

static Status settle_floats(Builder *builder, const ParamSpec *spec, Attr *param) {
    if (param->kind != ATTR_INTS && param->kind != ATTR_FLOATS)
        return wrong_kind(builder, spec);
    double *floats = NEW_ARRAY(builder->arena, double, param->count);
    for (int i = 0; i < param->count; i++)
        floats[i] = param->kind == ATTR_INTS ? (float)param->ints[i] : (float)param->floats[i];
    *param = (Attr){.kind = ATTR_FLOATS, .count = param->count, .floats = floats};
    return STATUS_OK;
}

static Status check_choice(Builder *builder, const ParamSpec *spec, const char *value) {
    for (const char *const *choice = spec->choices; choice && *choice; choice++)
        if (string_equal(*choice, value))
            return STATUS_OK;
    // A newer opset may have more choices.
    return spec->choices ? fail(builder->error, STATUS_UNSUPPORTED, "%s=\"%s\" is not known",
                                spec->name, value)
                         : STATUS_OK;
}

// Runtimes disagree about other values, and no verdict covers them.
static Status check_range(Builder *builder, const Op *op, const ParamSpec *spec, int64_t value) {
    if (spec->role == ROLE_FLAG && value != 0 && value != 1)
        return fail(builder->error, STATUS_UNSUPPORTED, "%s must be 0 or 1, not %" PRId64,
                    spec->name, value);
    // An op in C checks its counts against its operands.
    if (spec->role == ROLE_COUNT && op->definition && (value < 0 || value > MAX_DECLARED_COUNT))
        return fail(builder->error, STATUS_UNSUPPORTED, "%s must be from 0 to %d, not %" PRId64,
                    spec->name, MAX_DECLARED_COUNT, value);
    return STATUS_OK;
}

static Status settle_value(Builder *builder, const Node *node, const ParamSpec *spec, Attr *param) {
    switch (spec->kind) {
    case PARAM_INT:
        return param->kind == ATTR_INT ? check_range(builder, node->op, spec, param->integer)
                                       : wrong_kind(builder, spec);
    case PARAM_FLOAT:
        if (param->kind != ATTR_INT && param->kind != ATTR_FLOAT)
            return wrong_kind(builder, spec);
        *param = attr_float(param->kind == ATTR_INT ? (float)param->integer : (float)param->real);
        return STATUS_OK;
    case PARAM_STRING:
        return param->kind == ATTR_STRING ? check_choice(builder, spec, param->string)
                                          : wrong_kind(builder, spec);
    case PARAM_DTYPE:
        if (param->kind == ATTR_INT && param->integer >= 0 && param->integer <= INT16_MAX)
            *param = attr_dtype((DType)param->integer);
        if (param->kind != ATTR_DTYPE)
            return wrong_kind(builder, spec);
        if (param->dtype != DTYPE_UNKNOWN && !dtype_in(param->dtype, DTYPES_ALL))
            return fail(builder->error, STATUS_UNSUPPORTED, "ONNX type %d is not supported",
                        param->dtype);
        return STATUS_OK;
    case PARAM_INTS:
        return param->kind == ATTR_INTS ? STATUS_OK : wrong_kind(builder, spec);
    case PARAM_FLOATS:
        return settle_floats(builder, spec, param);
    case PARAM_TENSOR:
        if (param->kind == ATTR_TENSOR && !dtype_in(param->tensor->dtype, DTYPES_ALL))
            return fail(builder->error, STATUS_UNSUPPORTED, "the type of %s is not supported",
                        spec->name);
        return param->kind == ATTR_TENSOR ? STATUS_OK : wrong_kind(builder, spec);
    case PARAM_ELEMENT:
        return settle_element(builder, node, spec, param);
    }
    return STATUS_OK;
}

Status param_settle(Builder *builder, const Node *node, const ParamSpec *spec, Attr *param) {
    if (param->kind == ATTR_INPUT)
        TRY(read_input(builder, node, spec, param));
    if (param->kind == ATTR_NONE)
        *param = spec->fallback;
    if (param->kind == ATTR_NONE && spec->required)
        return fail(builder->error, STATUS_INVALID, "%s is missing", spec->name);
    if (param->kind == ATTR_NONE || param->kind == ATTR_INPUT)
        return STATUS_OK;
    return settle_value(builder, node, spec, param);
}

int param_dims(Builder *builder, Attr param, const Dim **dims) {
    if (param.kind == ATTR_INPUT) {
        Dim elements[MAX_TRACKED_ELEMENTS];
        int count = value_elements(param.input, elements);
        if (count >= 0)
            *dims = COPY_ARRAY(builder->arena, Dim, elements, count);
        return count;
    }
    if (param.kind == ATTR_INT)
        *dims = type_of_shape(builder->arena, DTYPE_INT64, 1, &param.integer).dims;
    else if (param.kind == ATTR_INTS)
        *dims = type_of_shape(builder->arena, DTYPE_INT64, param.count, param.ints).dims;
    return param.kind == ATTR_INT ? 1 : param.kind == ATTR_INTS ? param.count : -1;
}
