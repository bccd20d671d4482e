#include "onnx/opsets/spelling.h"

#include <limits.h>
#include <math.h>

#include "base/checked.h"
#include "onnx/onnx.h"
#include "onnx/opsets/aliases.h"
#include "onnx/opsets/legacy.h"
#include "ops/declared.h"

// ---- The plain spelling: normalising fills in defaults, which are taken out again here.

static bool all_are(Attr list, int64_t value) {
    if (list.kind != ATTR_INTS)
        return false;
    for (int i = 0; i < list.count; i++)
        if (list.ints[i] != value)
            return false;
    return true;
}

static bool is_empty(Attr list) {
    return (list.kind == ATTR_INTS || list.kind == ATTR_FLOATS) && list.count == 0;
}

static bool has_zero(Attr list) {
    for (int i = 0; list.kind == ATTR_INTS && i < list.count; i++)
        if (list.ints[i] == 0)
            return true;
    return list.kind != ATTR_INTS;
}

// A runtime may clip a narrow float in float32, with that type's limits, so its own are spelt out.
static bool is_default_bound(DType dtype, int index, Attr bound) {
    if (bound.kind == ATTR_FLOAT)
        return dtype_in(dtype, DTYPES(FLOAT32) | DTYPES(FLOAT64)) &&
               bound.real == (index == CLIP_MIN ? -1 : 1) * dtype_largest(dtype);
    return bound.kind == ATTR_INT && dtype_in(dtype, DTYPES_INTEGER) &&
           bound.integer == (index == CLIP_MIN ? dtype_min(dtype) : (int64_t)dtype_max(dtype));
}

static bool is_zero(Attr element) {
    return attr_equal(element, attr_int(0)) || attr_equal(element, attr_float(0));
}

static bool goes_without_saying(const Node *node, int index) {
    const Op *op = node->op;
    const ParamSpec *spec = &op->params[index];
    Attr value = node->params[index];
    if (spec->required || value.kind == ATTR_INPUT)
        return false;
    if (op->id == OP_CLIP)
        return is_default_bound(node->inputs[0]->type.dtype, index, value);
    if (op->id == OP_PAD && index == PAD_CONSTANT_VALUE)
        return is_zero(value);
    if (op->id == OP_RESHAPE && index == RESHAPE_ALLOWZERO &&
        !has_zero(node->params[RESHAPE_SHAPE]))
        return true;
    bool is_list = spec->kind == PARAM_INTS;
    if (is_list && (string_equal(spec->name, "steps") || string_equal(spec->name, "strides") ||
                    string_equal(spec->name, "dilations")))
        return all_are(value, 1);
    if (is_list && (string_equal(spec->name, "pads") || string_equal(spec->name, "output_padding")))
        return !spec->is_input && all_are(value, 0);
    if (value.kind == ATTR_INT && string_equal(spec->name, "noop_with_empty_axes")) {
        Attr axes = node->params[op_param_index(op, "axes")];
        if ((axes.kind == ATTR_INTS && axes.count > 0) || node->inputs[0]->type.rank == 0)
            return true;
    }
    // ONNX's inference for MeanVarianceNormalization fails without its list of axes.
    if (value.kind == ATTR_INTS && value.count > 0)
        return false;
    return attr_equal(value, spec->fallback) ||
           (is_empty(value) && spec->fallback.kind == ATTR_NONE);
}

// Whether it is an op whose empty list of axes means "none", which files cannot always say.
static bool has_no_axes(const Node *node) {
    switch (node->op->id) {
    case OP_SQUEEZE:
    case OP_UNSQUEEZE:
        return node->inputs[0]->type.rank != RANK_UNKNOWN &&
               node->inputs[0]->type.rank == node->outputs[0]->type.rank;
    case OP_REDUCE_SUM:
    case OP_REDUCE_PROD:
    case OP_REDUCE_MAX:
    case OP_REDUCE_MIN:
        return is_empty(node->params[REDUCE_AXES]) &&
               node->params[REDUCE_NOOP_WITH_EMPTY_AXES].integer != 0;
    case OP_SLICE:
        return is_empty(node->params[SLICE_STARTS]);
    default:
        return false;
    }
}

// ---- Types

static Status check_dtype(const Spelling *spelling, ChangeKind kind, Type type) {
    if (!dtype_in(type.dtype, DTYPES_ALL) || type.sequence)
        return STATUS_OK;
    int since = history_dtype_opset(spelling->history, kind, type.dtype);
    const char *verb = kind == CHANGE_TYPES ? "on" : "to";
    if (since == INT_MAX)
        return fail(spelling->error, STATUS_UNSUPPORTED, "ONNX has no %s %s %s", spelling->op_type,
                    verb, dtype_name(type.dtype));
    if (since > spelling->opset)
        return fail(spelling->error, STATUS_UNSUPPORTED,
                    "%s %s %s needs opset %d, and the model has %d", spelling->op_type, verb,
                    dtype_name(type.dtype), since, spelling->opset);
    return STATUS_OK;
}

static Status check_dtypes(const Spelling *spelling) {
    const Node *node = spelling->node;
    int data = node->op->id == OP_WHERE ? 1 : 0;
    if (data < node->operand_count)
        TRY(check_dtype(spelling, CHANGE_TYPES, node->inputs[data]->type));
    return check_dtype(spelling, CHANGE_RESULTS, node->outputs[0]->type);
}

// ---- Parameters

// These ops want their integer inputs to have one type.
static DType index_dtype(const Node *node) {
    bool tied = node->op->id == OP_SLICE || string_equal(node->op->name, "STFT") ||
                string_equal(node->op->name, "MelWeightMatrix");
    for (int i = node->op->id == OP_SLICE; tied && i < node->input_count; i++)
        if (node->inputs[i]->type.dtype == DTYPE_INT32)
            return DTYPE_INT32;
    return DTYPE_INT64;
}

static Status list_tensor(const Spelling *spelling, Attr list, const Tensor **tensor) {
    DType dtype = list.kind == ATTR_FLOATS ? DTYPE_FLOAT32 : index_dtype(spelling->node);
    Tensor *made = NULL;
    TRY(tensor_new(spelling->arena, dtype, 1, &(int64_t){list.count}, &made, spelling->error));
    for (int i = 0; i < list.count; i++) {
        if (list.kind == ATTR_FLOATS)
            tensor_set_float(made, i, list.floats[i]);
        else if (dtype == DTYPE_INT32)
            tensor_set_int(made, i, max_i64(INT32_MIN, min_i64(list.ints[i], INT32_MAX)));
        else
            tensor_set_int(made, i, list.ints[i]);
    }
    *tensor = made;
    return STATUS_OK;
}

static Status param_tensor(const Spelling *spelling, const ParamSpec *spec, Attr value,
                           const Tensor **tensor) {
    const Node *node = spelling->node;
    if (value.kind == ATTR_TENSOR) {
        *tensor = value.tensor;
        return STATUS_OK;
    }
    if (node->op->id == OP_TOP_K)
        value = attr_ints(spelling->arena, 1, &value.integer);
    if (value.kind == ATTR_INTS || value.kind == ATTR_FLOATS)
        return list_tensor(spelling, value, tensor);
    DType dtype = value.kind == ATTR_FLOAT ? DTYPE_FLOAT32 : index_dtype(node);
    if (spec->kind == PARAM_ELEMENT)
        dtype = node->inputs[0]->type.dtype;
    else if (string_equal(spec->name, "training_mode"))
        dtype = DTYPE_BOOL;
    if (dtype_size(dtype) == 0 || (value.kind != ATTR_FLOAT && value.kind != ATTR_INT))
        return fail(spelling->error, STATUS_UNSUPPORTED, "the type of %s's %s is not known",
                    node->op->name, spec->name);
    *tensor = value.kind == ATTR_FLOAT ? tensor_scalar_float(spelling->arena, dtype, value.real)
                                       : tensor_scalar_int(spelling->arena, dtype, value.integer);
    return STATUS_OK;
}

static Status add_input(Spelling *spelling, const ParamSpec *spec, Attr value, int position) {
    SpelledInput input = {.name = spec->name};
    if (value.kind == ATTR_INPUT)
        input.value = value.input;
    else
        TRY(param_tensor(spelling, spec, value, &input.tensor));
    while (spelling->inputs.count < position)
        PUSH(spelling->arena, spelling->inputs, (SpelledInput){0});
    PUSH(spelling->arena, spelling->inputs, input);
    return STATUS_OK;
}

static Status lacking(const Spelling *spelling, const char *what, const ParamSpec *spec,
                      ChangeKind change) {
    return fail(spelling->error, STATUS_UNSUPPORTED,
                "%s with %s %s needs opset %d, and the model has %d", spelling->op_type, what,
                spec->name, history_opset(spelling->history, change, spec->name), spelling->opset);
}

static Status add_attribute(Spelling *spelling, const ParamSpec *spec, Attr value) {
    if (value.kind == ATTR_INPUT)
        return lacking(spelling, "a computed", spec, CHANGE_MOVES);
    if (spec->kind == PARAM_ELEMENT) {
        if (value.kind == ATTR_INT)
            value = attr_float((double)value.integer);
        if (!isnan(value.real) && dtype_round(DTYPE_FLOAT32, value.real) != value.real)
            return lacking(spelling, "a float64", spec, CHANGE_MOVES);
    }
    SpelledAttribute attribute = {legacy_attribute_name(spelling->node->op, spec), value};
    PUSH(spelling->arena, spelling->attributes, attribute);
    return STATUS_OK;
}

static Status place_params(Spelling *spelling) {
    const Op *op = spelling->node->op;
    int position = op->operand_count - spelling->gap;
    for (int i = 0; i < op->param_count; i++) {
        const ParamSpec *spec = &op->params[i];
        Attr value = spelling->params[i];
        if (value.kind != ATTR_NONE) {
            ParamForm form = param_form(spelling->history, spec, spelling->opset);
            if (form == FORM_ABSENT)
                return lacking(spelling, "this", spec, CHANGE_GAINS);
            TRY(form == FORM_INPUT ? add_input(spelling, spec, value, position)
                                   : add_attribute(spelling, spec, value));
        }
        position += spec->is_input;
    }
    return STATUS_OK;
}

// ---- Nodes

Spelling spelling_for(Arena *arena, const Model *model, const Node *node, Error *error) {
    // Spelling adds only to the table of dimensions, which no reader of the model can tell.
    return (Spelling){.arena = arena,
                      .node = node,
                      .opset = model->opset,
                      .file_opset = onnx_file_opset(model),
                      .dims = (DimTable *)&model->dims,
                      .error = error};
}

Status spell_node(Spelling *spelling) {
    const Node *node = spelling->node;
    const Op *op = node->op;
    int gaps_param = op_gaps_param(op);
    Attr gaps = gaps_param >= 0 ? node->params[gaps_param] : (Attr){0};
    for (int i = 0, gap = 0; i < node->operand_count; i++) {
        for (; gap < gaps.count && gaps.ints[gap] == i + gap - (op->operand_count - 1); gap++)
            PUSH(spelling->arena, spelling->inputs, (SpelledInput){0});
        bool absent =
            legacy_empty_means_absent(op, i) && type_static_count(node->inputs[i]->type) == 0;
        PUSH(spelling->arena, spelling->inputs,
             (SpelledInput){.value = absent ? NULL : node->inputs[i]});
    }
    if (has_no_axes(node)) {
        spelling->op_type = spelling->op_name = "Identity";
        return STATUS_OK;
    }
    spelling->op_name = op->id == OP_CHANGE_PRECISION ? "Cast" : op->name;
    spelling->params = COPY_ARRAY(spelling->arena, Attr, node->params, op->param_count);
    if (gaps_param >= 0)
        spelling->params[gaps_param] = (Attr){0};
    if (op->domain && !alias_is_in(alias_of_op(op), spelling->opset)) {
        spelling->domain = op->domain;
        spelling->op_type = op->file_name ? op->file_name : op->name;
        spelling->history = history_of("");
        // onnxruntime's FusedConv takes an empty activation for an unknown one, and not for none.
        for (int i = 0; i < op->param_count && string_equal(op->domain, "com.microsoft"); i++)
            if (attr_equal(node->params[i], attr_string("")) && goes_without_saying(node, i))
                spelling->params[i] = (Attr){0};
        return place_params(spelling);
    }
    TRY(legacy_name_op(spelling));
    TRY(check_dtypes(spelling));
    for (int i = 0; i < op->param_count; i++)
        if (goes_without_saying(node, i))
            spelling->params[i] = (Attr){0};
    TRY(legacy_write(spelling));
    return place_params(spelling);
}

bool spelling_is_kept(const Node *node) {
    const NodeOrigin *origin = node->origin;
    if (!origin || node->variant)
        return false;
    return node->op->id == OP_OPAQUE || (origin->node == node && !(node->flags & NODE_REWRITTEN) &&
                                         origin->fingerprint == node_fingerprint(node));
}

void spelling_allow_op(Model *model, const Op *op) {
    ModelOrigin *origin = model->origin;
    for (int i = 0; i < origin->custom_ops.count; i++)
        if (origin->custom_ops.items[i] == op)
            return;
    PUSH(&model->arena, origin->custom_ops, op);
}

bool spelling_allows_domain(const Model *model, const Op *op) {
    if (!op->domain || (op->definition && !(op->flags & OP_SHIPPED)))
        return true;
    const Alias *alias = alias_of_op(op);
    if (alias_is_in(alias, model->opset) && alias->kind != ALIAS_UNOFFICIAL)
        return true;
    for (int i = 0; model->origin && i < model->origin->custom_ops.count; i++)
        if (model->origin->custom_ops.items[i] == op)
            return true;
    return false;
}

bool onnx_can_express(Arena *scratch, const Model *model, const Node *node, Error *error) {
    const Op *op = node->op;
    // An OP_SIZES becomes shape arithmetic, which every opset has.
    if (op->id == OP_OPAQUE || op->id == OP_SIZES)
        return true;
    Status status = STATUS_OK;
    Spelling spelling = spelling_for(scratch, model, node, error);
    if (!spelling_allows_domain(model, op))
        status = fail(error, STATUS_UNSUPPORTED,
                      "%s belongs to the domain %s, and the model has no such node", op->name,
                      op->domain);
    else if (model->opset < OLDEST_OPSET)
        status = fail(error, STATUS_UNSUPPORTED, "new nodes need opset %d, and the model has %d",
                      OLDEST_OPSET, model->opset);
    else
        status = spell_node(&spelling);
    return status == STATUS_OK;
}
