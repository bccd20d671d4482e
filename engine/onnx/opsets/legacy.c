#include "onnx/opsets/legacy.h"

#include <assert.h>

#include <math.h>

// Before opset `until`, and from `from`, files call `op` by another name.
typedef struct OldName {
    const char *name;
    int from, until;
    const char *op;
} OldName;

// The ops that no opset has under their own name are defined in rules/ops/legacy.rules.
static const OldName old_names[] = {
    {"Softmax", 1, 13, "FlatSoftmax"},     {"LogSoftmax", 1, 13, "FlatLogSoftmax"},
    {"Hardmax", 1, 13, "FlatHardmax"},     {"GroupNormalization", 18, 21, "PerGroupNormalization"},
    {"Scatter", 9, 11, "ScatterElements"}, {"Upsample", 7, 10, "Resize"},
};

// What a parameter was before opset `until`. If `fixed`, files could not say otherwise.
typedef struct OldDefault {
    const char *op, *param;
    int until;
    bool fixed;
    Attr value;
} OldDefault;

static const OldDefault old_defaults[] = {
    {"Softmax", "axis", 13, false, INT_ATTR(1)},
    {"LogSoftmax", "axis", 13, false, INT_ATTR(1)},
    {"Hardmax", "axis", 13, false, INT_ATTR(1)},
    {"DFT", "axis", 20, false, INT_ATTR(1)},
    {"RoiAlign", "coordinate_transformation_mode", 16, true, STRING_ATTR("output_half_pixel")},
    {"Resize", "coordinate_transformation_mode", 11, true, STRING_ATTR("asymmetric")},
    {"Resize", "nearest_mode", 11, true, STRING_ATTR("floor")},
};

// A choice that came with an opset. Before that it was called `old`, or did not exist.
typedef struct NewChoice {
    const char *op, *param, *choice;
    int since;
    const char *old;
} NewChoice;

static const NewChoice new_choices[] = {
    {"GridSample", "mode", "linear", 20, "bilinear"},
    {"GridSample", "mode", "cubic", 20, "bicubic"},
    {"Pad", "mode", "wrap", 19, NULL},
    {"Resize", "mode", "cubic", 11, NULL},
    {"Resize", "coordinate_transformation_mode", "half_pixel_symmetric", 19, NULL},
    {"ScatterElements", "reduction", "max", 18, NULL},
    {"ScatterElements", "reduction", "min", 18, NULL},
    {"ScatterND", "reduction", "max", 18, NULL},
    {"ScatterND", "reduction", "min", 18, NULL},
};

static bool is(const Op *op, const char *name) {
    return op->name[0] == name[0] && string_equal(op->name, name);
}

// The entry for a parameter of the named op; NULL for any other op.
static Attr *param_of(const Op *op, Attr *params, const char *op_name, const char *param) {
    int index = is(op, op_name) ? op_param_index(op, param) : -1;
    return index < 0 ? NULL : &params[index];
}

static bool says(const Attr *attr, const char *string) {
    return attr && attr->kind == ATTR_STRING && string_equal(attr->string, string);
}

ParamForm param_form(const History *history, const ParamSpec *spec, int opset) {
    if (opset < history_opset(history, CHANGE_GAINS, spec->name))
        return FORM_ABSENT;
    return spec->is_input && opset >= history_opset(history, CHANGE_MOVES, spec->name)
               ? FORM_INPUT
               : FORM_ATTRIBUTE;
}

bool legacy_empty_means_absent(const Op *op, int operand) {
    if (op->id == OP_RNN || op->id == OP_GRU || op->id == OP_LSTM)
        return operand >= RECURRENT_BIASES;
    return operand == 2 && is(op, "STFT");
}

const char *legacy_attribute_name(const Op *op, const ParamSpec *spec) {
    return op->id == OP_PAD && spec == &op->params[PAD_CONSTANT_VALUE] ? "value" : spec->name;
}

static bool is_softmax(const char *name) {
    return string_equal(name, "Softmax") || string_equal(name, "LogSoftmax") ||
           string_equal(name, "Hardmax");
}

// Whether flattening from an axis on leaves just that axis, so that the old and the new Softmax
// agree.
static bool acts_as_last(Type type, int64_t axis) {
    if (type.rank == RANK_UNKNOWN || axis < -type.rank || axis >= type.rank)
        return axis == -1;
    for (int64_t after = (axis < 0 ? axis + type.rank : axis) + 1; after < type.rank; after++)
        if (!dim_is(type.dims[after], 1))
            return false;
    return true;
}

// Runtimes disagree about how the first Resize picked the nearest element when it shrank.
static bool may_shrink(Attr scales) {
    const Tensor *tensor = scales.kind == ATTR_INPUT ? scales.input->constant : NULL;
    if (scales.kind != ATTR_FLOATS && (!tensor || !tensor->data))
        return true;
    for (int64_t i = 0; i < (tensor ? tensor->count : scales.count); i++)
        if (!((tensor ? tensor_float(tensor, i) : scales.floats[i]) >= 1))
            return true;
    return false;
}

static bool may_scale_to_fraction(const Reading *reading, Attr scales) {
    if (scales.kind != ATTR_INPUT || reading->operands.count == 0)
        return false;
    const Tensor *tensor = scales.input->constant;
    Type x = reading->operands.items[0]->type;
    if (!tensor || !tensor->data)
        return true;
    for (int axis = 0; axis < tensor->count; axis++) {
        bool known = tensor->count == x.rank && dim_known(x.dims[axis]);
        float size = (float)tensor_float(tensor, axis) * (float)(known ? x.dims[axis].value : 1);
        if (size != floorf(size))
            return true;
    }
    return false;
}

// ---- Reading

static bool reads_as_new_softmax(const Reading *reading, const char *name) {
    if (!is_softmax(name) || reading->proto->inputs.count == 0 || !reading->inputs[0])
        return false;
    const Attribute *axis = node_proto_attribute(reading->proto, "axis");
    return acts_as_last(reading->inputs[0]->type, axis ? wire_int(axis->proto, ATTRIBUTE_INT) : 1);
}

const Op *legacy_find_op(Reading *reading, const char *name) {
    const OpTable *ops = reading->builder->ops;
    int opset = reading->opset;
    const OldName *old = NULL;
    for (int i = 0; i < COUNT_OF(old_names); i++)
        if (opset >= old_names[i].from && opset < old_names[i].until &&
            name[0] == old_names[i].name[0] && string_equal(name, old_names[i].name) &&
            !reads_as_new_softmax(reading, name))
            old = &old_names[i];
    const Op *op = old ? op_named(ops, old->op) : op_spelled(ops, "", name);
    if (!op || (!old && opset < op->since))
        return NULL;
    reading->history = history_of(old && op->since > 0 ? op->name : name);
    reading->gap = op->id == OP_RESIZE && opset < 11;
    return history_covers(reading->history, opset) ? op : NULL;
}

bool legacy_ignores(const Reading *reading, const Attribute *attribute) {
    return reading->opset < 9 && is(reading->op, "BatchNormalization") &&
           bytes_are(attribute->name, "spatial") && wire_int(attribute->proto, ATTRIBUTE_INT) == 1;
}

static Status read_resize(Reading *reading) {
    const Op *op = reading->op;
    assert(reading->params);
    // Until opset 13, an empty tensor stood for an input that was left out.
    for (int i = 0; i < op->param_count; i++) {
        Attr *param = &reading->params[i];
        if (param->kind == ATTR_INPUT && param->input->constant &&
            param->input->constant->count == 0)
            *param = (Attr){0};
    }
    const Attr *scales = &reading->params[op_param_index(op, "scales")];
    if (reading->opset == 10 && !says(param_of(op, reading->params, "Resize", "mode"), "linear") &&
        may_shrink(*scales))
        return fail(reading->builder->error, STATUS_UNSUPPORTED,
                    "opset 10 does not say which element is nearest when it shrinks");
    if (reading->opset < 19 && may_scale_to_fraction(reading, *scales) &&
        says(param_of(op, reading->params, "Resize", "coordinate_transformation_mode"),
             "align_corners"))
        return fail(
            reading->builder->error, STATUS_UNSUPPORTED,
            "before opset 19, runtimes disagree about the corners of a size that is not whole");
    return STATUS_OK;
}

static Status read_outputs(Reading *reading) {
    const Op *op = reading->op;
    Error *error = reading->builder->error;
    if (reading->output_count == 1)
        return STATUS_OK;
    if (reading->opset < 14 && is(op, "BatchNormalization"))
        return fail(error, STATUS_UNSUPPORTED, "it trains in the way of opset %d", reading->opset);
    if (reading->opset < 10 && op->id == OP_DROPOUT && reading->second_output_read)
        return fail(error, STATUS_UNSUPPORTED, "its mask is not boolean before opset 10");
    return STATUS_OK;
}

static bool casts_to_float8(const Reading *reading) {
    if (reading->op->id == OP_CAST)
        return reading->params[CAST_TO].kind == ATTR_DTYPE &&
               dtype_in(reading->params[CAST_TO].dtype, DTYPES_FLOAT8);
    return is(reading->op, "CastLike") && reading->operands.count == 2 &&
           dtype_in(reading->operands.items[1]->type.dtype, DTYPES_FLOAT8);
}

Status legacy_read(Reading *reading) {
    const Op *op = reading->op;
    int opset = reading->opset;
    for (int i = 0; i < COUNT_OF(old_defaults); i++) {
        const OldDefault *old = &old_defaults[i];
        Attr *param =
            opset < old->until ? param_of(op, reading->params, old->op, old->param) : NULL;
        if (param && param->kind == ATTR_NONE)
            *param = old->value;
    }
    for (int i = 0; i < COUNT_OF(new_choices); i++) {
        const NewChoice *choice = &new_choices[i];
        if (!choice->old || opset >= choice->since)
            continue;
        Attr *param = param_of(op, reading->params, choice->op, choice->param);
        if (says(param, choice->old))
            *param = attr_string(choice->choice);
    }
    if (op->id == OP_SPLIT && opset < 18 && reading->params[SPLIT_SPLIT].kind == ATTR_NONE)
        reading->params[SPLIT_NUM_OUTPUTS] = attr_int(reading->output_count);
    if (opset >= 24 && casts_to_float8(reading))
        return fail(reading->builder->error, STATUS_UNSUPPORTED,
                    "opset 24 changed how infinities are cast to float8");
    return op->id == OP_RESIZE ? read_resize(reading) : read_outputs(reading);
}

// ---- Writing

static Status needs(const Spelling *spelling, const char *what, int opset) {
    return fail(spelling->error, STATUS_UNSUPPORTED, "%s %s needs opset %d, and the model has %d",
                spelling->node->op->name, what, opset, spelling->opset);
}

Status legacy_name_op(Spelling *spelling) {
    const Op *op = spelling->node->op;
    int opset = spelling->opset;
    spelling->op_type = op->file_name ? op->file_name : op->name;
    if (op->id == OP_CHANGE_PRECISION)
        spelling->op_type = "Cast";
    spelling->history = history_of(spelling->op_type);
    spelling->gap = op->id == OP_RESIZE && opset < 11;
    for (int i = 0; i < COUNT_OF(old_names); i++) {
        const OldName *old = &old_names[i];
        if (opset < old->from || opset >= old->until)
            continue;
        if (is(op, old->op)) {
            spelling->op_type = old->name;
            spelling->history = history_of(op->since > 0 ? op->name : old->name);
            return STATUS_OK;
        }
        if (is(op, old->name) && !is_softmax(op->name))
            return needs(spelling, "in this form", old->until);
    }
    if (op->id == OP_CHANGE_PRECISION)
        return STATUS_OK;
    if (op->flags & OP_INTERNAL && op->definition)
        return fail(spelling->error, STATUS_UNSUPPORTED,
                    "%s is not an op of opset %d, and without a domain= no file can hold it",
                    op->name, opset);
    if (op->since == 0 || op->flags & OP_INTERNAL)
        return fail(spelling->error, STATUS_UNSUPPORTED, "%s is not an op of opset %d", op->name,
                    opset);
    if (opset < op->since)
        return fail(spelling->error, STATUS_UNSUPPORTED, "%s needs opset %d, and the model has %d",
                    op->name, op->since, opset);
    if (!history_covers(spelling->history, opset))
        return fail(spelling->error, STATUS_UNSUPPORTED, "%s is not known in opset %d", op->name,
                    opset);
    return STATUS_OK;
}

static Status write_old_defaults(Spelling *spelling) {
    const Node *node = spelling->node;
    bool interpolates = says(param_of(node->op, node->params, "Resize", "mode"), "linear");
    for (int i = 0; i < COUNT_OF(old_defaults); i++) {
        const OldDefault *old = &old_defaults[i];
        Attr *param = spelling->opset < old->until
                          ? param_of(node->op, spelling->params, old->op, old->param)
                          : NULL;
        if (!param)
            continue;
        *param = node->params[param - spelling->params];
        if (!old->fixed)
            continue;
        if (!attr_equal(*param, old->value) &&
            !(interpolates && string_equal(old->param, "nearest_mode")))
            return needs(spelling, arena_format(spelling->arena, "with this %s", old->param),
                         old->until);
        *param = (Attr){0};
    }
    return STATUS_OK;
}

static Status write_choices(Spelling *spelling) {
    for (int i = 0; i < COUNT_OF(new_choices); i++) {
        const NewChoice *choice = &new_choices[i];
        Attr *param =
            spelling->opset < choice->since
                ? param_of(spelling->node->op, spelling->params, choice->op, choice->param)
                : NULL;
        if (!says(param, choice->choice))
            continue;
        if (!choice->old)
            return needs(spelling, arena_format(spelling->arena, "with \"%s\"", choice->choice),
                         choice->since);
        *param = attr_string(choice->old);
    }
    return STATUS_OK;
}

static Status write_resize(Spelling *spelling) {
    const Op *op = spelling->node->op;
    Attr *params = spelling->params, *scales = &params[op_param_index(op, "scales")];
    int opset = spelling->opset;
    // Scales that are computed were an Upsample's, which cannot shrink.
    if (opset < 11 && scales->kind != ATTR_INPUT && may_shrink(*scales) &&
        (opset < 10 || !says(param_of(op, params, "Resize", "mode"), "linear")))
        return needs(spelling, "that may shrink", 11);
    if (opset >= 13 && says(param_of(op, params, "Resize", "coordinate_transformation_mode"),
                            "tf_half_pixel_for_nn"))
        return fail(spelling->error, STATUS_UNSUPPORTED,
                    "Resize lost \"tf_half_pixel_for_nn\" in opset 13");
    Attr *required[] = {&params[op_param_index(op, "roi")], scales};
    for (int i = 0; i < COUNT_OF(required) && (opset == 11 || opset == 12); i++)
        if (required[i]->kind == ATTR_NONE)
            *required[i] = (Attr){.kind = ATTR_FLOATS};
    return STATUS_OK;
}

static Status write_split(Spelling *spelling) {
    const Node *node = spelling->node;
    bool even = spelling->params[SPLIT_SPLIT].kind == ATTR_NONE;
    spelling->params[SPLIT_NUM_OUTPUTS] =
        even && spelling->opset >= 18 ? attr_int(node->output_count) : (Attr){0};
    return STATUS_OK;
}

static bool operands_share_shape(const Node *node) {
    for (int i = 1; i < node->operand_count; i++)
        if (node->inputs[i]->type.rank == RANK_UNKNOWN ||
            !type_same(node->inputs[0]->type, node->inputs[i]->type))
            return false;
    return true;
}

static bool operands_share_dtype(const Node *node) {
    for (int i = 1; i < node->operand_count; i++)
        if (node->inputs[i]->type.dtype != node->inputs[0]->type.dtype)
            return false;
    return true;
}

// What came with a later opset and is neither a type nor a parameter.
static Status check_uses(const Spelling *spelling) {
    const Node *node = spelling->node;
    const Op *op = node->op;
    int opset = spelling->opset;
    if (opset < 8 && (op->id == OP_MAX || op->id == OP_MIN || is(op, "Sum") || is(op, "Mean")) &&
        !operands_share_shape(node))
        return needs(spelling, "that broadcasts", 8);
    if (opset < 8 && op->id == OP_MAX_POOL && node->output_count > 1)
        return needs(spelling, "with indices", 8);
    if (opset < 10 && op->id == OP_DROPOUT && node->output_count > 1 &&
        (value_is_draft(node->outputs[1]) || node->outputs[1]->use_count > 0))
        return needs(spelling, "with a boolean mask", 10);
    if (opset < 11 && is(op, "Gemm") && node->operand_count < 3)
        return needs(spelling, "without a bias", 11);
    if (opset < 12 && op->id == OP_POW && !operands_share_dtype(node))
        return needs(spelling, "of two types", 12);
    if (opset < 13 && is_softmax(op->name) &&
        !acts_as_last(node->inputs[0]->type, node->params[op_param_index(op, "axis")].integer))
        return needs(spelling, "over an axis other than the last", 13);
    if (opset < 13 && (is(op, "QuantizeLinear") || is(op, "DequantizeLinear")) &&
        type_static_count(node->inputs[1]->type) > 1)
        return needs(spelling, "per axis", 13);
    if (opset < 14 && op->id == OP_IDENTITY && node->inputs[0]->type.sequence)
        return needs(spelling, "of a sequence", 14);
    if (opset < 15 && is(op, "BatchNormalization") && !operands_share_dtype(node))
        return needs(spelling, "of several types", 15);
    return STATUS_OK;
}

Status legacy_write(Spelling *spelling) {
    TRY(check_uses(spelling));
    TRY(write_old_defaults(spelling));
    TRY(write_choices(spelling));
    if (spelling->node->op->id == OP_RESIZE)
        return write_resize(spelling);
    return spelling->node->op->id == OP_SPLIT ? write_split(spelling) : STATUS_OK;
}
