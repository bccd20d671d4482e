#include "onnx/opsets/legacy.h"

#include <assert.h>
#include <math.h>

#include "ir/packed.h"
#include "onnx/opsets/aliases.h"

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

// ---- Nodes that are spelt alike in two opsets, and mean different things

static bool saturates_to_fnuz(const Node *node) {
    const Op *op = node->op;
    bool is_like = is(op, "CastLike") || op->id == OP_PACKED_CAST_LIKE;
    if (node->operand_count != 1 + is_like ||
        !(is_like || op->id == OP_CAST || op->id == OP_PACKED_CAST))
        return false;
    Attr to =
        is_like ? attr_dtype(node->inputs[1]->type.dtype) : node->params[op_param_index(op, "to")];
    Attr saturate = node->params[op_param_index(op, "saturate")];
    return dtype_in(to.kind == ATTR_DTYPE ? to.dtype : (DType)to.integer, DTYPES_FLOAT8) &&
           (saturate.kind == ATTR_NONE || saturate.integer);
}

static bool mask_may_be_short(DimTable *dims, const Node *attention) {
    enum { KEYS = 1, MASK = 3, PAST_KEYS };
    if (attention->operand_count <= MASK || attention->inputs[MASK]->type.rank == 0)
        return false;
    Type mask = attention->inputs[MASK]->type;
    Dim total = dim_of(0);
    for (int i = KEYS; i <= PAST_KEYS && i < attention->operand_count; i += PAST_KEYS - KEYS) {
        Type keys = attention->inputs[i]->type;
        if (keys.rank < 2 || !dim_add(dims, total, keys.dims[keys.rank - 2], &total))
            return true;
    }
    return mask.rank == RANK_UNKNOWN || !dim_same(mask.dims[mask.rank - 1], total);
}

// Why the node's op is not, or may not be, what its spelling means in the opset; else NULL.
static const char *change_of_meaning(DimTable *dims, const Node *node, int opset) {
    const Op *op = node->op;
    bool is_packed_cast = op->id == OP_PACKED_CAST || op->id == OP_PACKED_CAST_LIKE;
    if (is_packed_cast != (opset >= 24) && saturates_to_fnuz(node))
        return "opset 24 changed how infinities are cast to float8";
    if (opset >= 24 && is(op, "Attention") && mask_may_be_short(dims, node))
        return "from opset 24 on, Attention pads a mask that is shorter than its keys";
    if (opset >= 29 && is(op, "Gemm") && node->operand_count > 0 && node->inputs[0]->type.rank != 2)
        return "from opset 29 on, Gemm takes more than matrices";
    return NULL;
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
    const Alias *alias = alias_named(name, opset, reading->falls_back);
    if (alias && reads_as_new_softmax(reading, name))
        alias = NULL;
    const Op *op = alias ? alias_op(ops, alias) : op_spelled(ops, "", name);
    if (!op || (!alias && (opset < op->since || reading->falls_back)))
        return NULL;
    reading->history = history_of(alias && op->since > 0 ? op->name : name);
    reading->gap = op->id == OP_RESIZE && opset < 11;
    return history_covers(reading->history, opset) ? op : NULL;
}

// Once for each direction, though RNN's own default has two whatever the direction.
static bool lists_default_activations(const Reading *reading, const Attribute *attribute) {
    static const char *const GATES[] = {"Sigmoid", "Tanh", "Tanh"};
    const Op *op = reading->op;
    int cycle = op->id == OP_RNN ? 1 : op->id == OP_GRU ? 2 : 3, count = 0;
    FOR_REPEATED (name, attribute->proto, ATTRIBUTE_STRINGS)
        if (!bytes_are(name.bytes, GATES[count++ % cycle + (op->id == OP_RNN)]))
            return false;
    return count > 0 && count % cycle == 0;
}

bool legacy_ignores(const Reading *reading, const Attribute *attribute) {
    const Op *op = reading->op;
    if (bytes_are(attribute->name, "activations"))
        return (op->flags & OP_RECURRENT || is(op, "DynamicQuantizeLSTM")) &&
               lists_default_activations(reading, attribute);
    // These two bear only on types that the fallbacks take.
    if (bytes_are(attribute->name, "round_mode"))
        return reading->opset >= 24 && (op->id == OP_CAST || is(op, "CastLike"));
    if (bytes_are(attribute->name, "stash_type"))
        return reading->opset >= 27 && op->id == OP_RANGE;
    return reading->opset < 9 && is(op, "BatchNormalization") &&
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

static Status check_meaning(const Reading *reading) {
    Node node = {.op = reading->op,
                 .inputs = reading->operands.items,
                 .operand_count = reading->operands.count,
                 .params = reading->params};
    const char *change = change_of_meaning(reading->builder->dims, &node, reading->opset);
    return change ? fail(reading->builder->error, STATUS_UNSUPPORTED, "%s", change) : STATUS_OK;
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
    TRY(check_meaning(reading));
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
    const Alias *alias = alias_of_op(op), *usurper = alias_named(op->name, opset, false);
    if (alias_is_in(alias, opset)) {
        spelling->op_type = alias->name;
        spelling->history = history_of(op->since > 0 ? op->name : alias->name);
        return STATUS_OK;
    }
    if (alias && alias->kind == ALIAS_FALLBACK)
        return fail(spelling->error, STATUS_UNSUPPORTED,
                    "%s in this form needs opset %d, and the model has %d", alias->name,
                    alias->from, opset);
    if (usurper && !is_softmax(op->name))
        return opset < op->since ? needs(spelling, "in this form", usurper->until)
                                 : fail(spelling->error, STATUS_UNSUPPORTED,
                                        "%s changed in opset %d", op->name, usurper->from);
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
    if (even && spelling->opset < 18 && spelling->file_opset >= 18)
        return needs(spelling, "into parts that may differ in size", 18);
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

// Normalising makes an axis non-negative if the rank is known.
static bool has_negative_axis(const Node *node) {
    for (int i = 0; i < node->op->param_count; i++) {
        Attr param = node->params[i];
        if (!param_is_axis(&node->op->params[i]))
            continue;
        if (param.kind == ATTR_INT && param.integer < 0)
            return true;
        for (int k = 0; param.kind == ATTR_INTS && k < param.count; k++)
            if (param.ints[k] < 0)
                return true;
    }
    return false;
}

static bool handles_sequence(const Node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]->type.sequence)
            return true;
    return false;
}

// Of the packed types and the opsets that brought them.
static Status check_packed_types(const Spelling *spelling) {
    const Node *node = spelling->node;
    for (int i = 0; i <= node->operand_count && node->op->flags & OP_HIDDEN; i++) {
        const Value *value = i < node->operand_count ? node->inputs[i] : node->outputs[0];
        const PackedType *packed = packed_type(value->type.dtype);
        if (packed && spelling->opset < packed->since)
            return fail(spelling->error, STATUS_UNSUPPORTED,
                        "%s needs opset %d, and the model has %d", packed->name, packed->since,
                        spelling->opset);
    }
    return STATUS_OK;
}

// The history has the types of an op's data. These came later for its second input.
static const struct {
    char op[16];
    int since;
    DTypeSet dtypes;
} late_types[] = {
    {"Dropout", 22, DTYPES(BFLOAT16)},
    {"GridSample", 22, DTYPES(BFLOAT16)},
    {"Pow", 15, DTYPES(BFLOAT16)},
    {"QLinearMatMul", 21, DTYPES(FLOAT16) | DTYPES(BFLOAT16)},
    {"QuantizeLinear", 19, DTYPES(FLOAT16) | DTYPES(BFLOAT16)},
};

static Status check_second_input(const Spelling *spelling) {
    const Node *node = spelling->node;
    if (node->input_count < 2)
        return STATUS_OK;
    DType first = node->inputs[0]->type.dtype, second = node->inputs[1]->type.dtype;
    if (spelling->opset < 23 && first != second && is(node->op, "QuantizeLinear") &&
        dtype_in(first, DTYPES_FLOAT) && dtype_in(second, DTYPES_FLOAT))
        return needs(spelling, "with a scale of another type", 23);
    for (int i = 0; i < COUNT_OF(late_types); i++)
        if (spelling->opset < late_types[i].since && dtype_in(second, late_types[i].dtypes) &&
            is(node->op, late_types[i].op))
            return needs(spelling, "with a 16-bit second input", late_types[i].since);
    return STATUS_OK;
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
    if (opset < 11 && spelling->file_opset >= 11 && has_negative_axis(node))
        return needs(spelling, "with a negative axis", 11);
    if (opset < 13 && node->subgraph_count > 0 && spelling->file_opset >= 13 &&
        handles_sequence(node))
        return needs(spelling, "of a sequence", 13);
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
    if (opset < 29 && is(op, "LinearAttention") && node->output_count > 2)
        return needs(spelling, "with every state", 29);
    if (opset >= 28 && (is(op, "ReduceLogSum") || is(op, "ReduceLogSumExp")) &&
        dtype_in(node->inputs[0]->type.dtype, DTYPES_INTEGER))
        return fail(spelling->error, STATUS_UNSUPPORTED, "%s lost the integers in opset 28",
                    op->name);
    const char *change = change_of_meaning(spelling->dims, node, opset);
    return change ? fail(spelling->error, STATUS_UNSUPPORTED, "%s", change)
                  : check_packed_types(spelling);
}

Status legacy_write(Spelling *spelling) {
    TRY(check_second_input(spelling));
    TRY(check_uses(spelling));
    TRY(write_old_defaults(spelling));
    TRY(write_choices(spelling));
    if (spelling->node->op->id == OP_RESIZE)
        return write_resize(spelling);
    return spelling->node->op->id == OP_SPLIT ? write_split(spelling) : STATUS_OK;
}
