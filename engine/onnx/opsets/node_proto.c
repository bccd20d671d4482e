#include "onnx/opsets/node_proto.h"

#include "ir/hints.h"

#include <limits.h>

#include "onnx/opsets/legacy.h"
#include "onnx/proto/tensor_proto.h"
#include "ops/declared.h"

static void add_attribute(Arena *arena, NodeProto *node, Bytes proto) {
    Attribute attribute = {proto, wire_bytes(proto, ATTRIBUTE_NAME), attribute_holds(proto)};
    PUSH(arena, node->attributes, attribute);
    FOR_FIELDS (field, proto)
        if (field.number == ATTRIBUTE_GRAPH || field.number == ATTRIBUTE_GRAPHS)
            PUSH(arena, node->graphs, field.bytes);
}

NodeProto node_proto_parse(Arena *arena, Bytes proto) {
    NodeProto node = {.proto = proto};
    FOR_FIELDS (field, proto) {
        if (field.number == NODE_INPUT)
            PUSH(arena, node.inputs, field.bytes);
        else if (field.number == NODE_OUTPUT)
            PUSH(arena, node.outputs, field.bytes);
        else if (field.number == NODE_NAME)
            node.name = field.bytes;
        else if (field.number == NODE_OP_TYPE)
            node.op_type = field.bytes;
        else if (field.number == NODE_ATTRIBUTE)
            add_attribute(arena, &node, field.bytes);
        else if (field.number == NODE_DOMAIN)
            node.domain = field.bytes;
        else if (field.number == NODE_OVERLOAD)
            node.overload = field.bytes;
    }
    return node;
}

const Attribute *node_proto_attribute(const NodeProto *node, const char *name) {
    for (int i = 0; i < node->attributes.count; i++)
        if (bytes_are(node->attributes.items[i].name, name))
            return &node->attributes.items[i];
    return NULL;
}

const char *node_proto_label(Arena *arena, Bytes proto) {
    NodeProto node = node_proto_parse(arena, proto);
    Bytes name =
        node.name.length > 0 || node.outputs.count == 0 ? node.name : node.outputs.items[0];
    return arena_format(arena, "node '%.*s' (%.*s)", SHOWN(name), SHOWN(node.op_type));
}

static Attr list_value(Arena *arena, Bytes proto, bool floats) {
    uint32_t field = floats ? ATTRIBUTE_FLOATS : ATTRIBUTE_INTS;
    WireType type = floats ? WIRE_FIXED32 : WIRE_VARINT;
    int64_t count = wire_count_numbers(proto, field, type);
    if (count > INT_MAX)
        return (Attr){0};
    int64_t *ints = floats ? NULL : NEW_ARRAY(arena, int64_t, count);
    double *reals = floats ? NEW_ARRAY(arena, double, count) : NULL;
    int i = 0;
    FOR_NUMBERS (number, proto, field, type) {
        if (floats)
            reals[i++] = wire_float(number.value);
        else
            ints[i++] = (int64_t)number.value;
    }
    return floats ? (Attr){.kind = ATTR_FLOATS, .count = i, .floats = reals}
                  : (Attr){.kind = ATTR_INTS, .count = i, .ints = ints};
}

Attr attribute_value(Arena *arena, const Attribute *attribute) {
    Bytes proto = attribute->proto;
    switch (attribute->holds) {
    case HOLDS_INT:
        return attr_int(wire_int(proto, ATTRIBUTE_INT));
    case HOLDS_FLOAT:
        return attr_float(wire_float((uint64_t)wire_int(proto, ATTRIBUTE_FLOAT)));
    case HOLDS_STRING: {
        Bytes string = wire_bytes(proto, ATTRIBUTE_STRING);
        return bytes_hold_nul(string) ? (Attr){0} : attr_string(bytes_string(arena, string));
    }
    case HOLDS_INTS:
    case HOLDS_FLOATS:
        return list_value(arena, proto, attribute->holds == HOLDS_FLOATS);
    default:
        return (Attr){0};
    }
}

static Attr hint_value(Arena *arena, const Attribute *hint) {
    if (hint->holds != HOLDS_STRINGS)
        return attribute_value(arena, hint);
    Text joined = {.arena = arena};
    const char *separator = "";
    FOR_REPEATED (string, hint->proto, ATTRIBUTE_STRINGS) {
        text_format(&joined, "%s%s", separator, bytes_string(arena, string.bytes));
        separator = ",";
    }
    return attr_string(text_string(&joined));
}

const Hints *node_proto_hints(Arena *arena, const NodeProto *node) {
    enum { MAX_HINTS = 64 }; // Any others are only carried along.
    const Hints *hints = NULL;
    for (int i = 0; i < node->attributes.count && !(hints && hints->count == MAX_HINTS); i++) {
        const Attribute *attribute = &node->attributes.items[i];
        if (!attribute_is_hint(attribute->name) || bytes_are(attribute->name, VARIANT_HINT))
            continue;
        Hint hint = {bytes_string(arena, attribute->name), hint_value(arena, attribute)};
        hints = hint.value.kind == ATTR_NONE ? hints : hints_with(arena, hints, hint);
    }
    return hints;
}

Attr node_proto_value(Arena *arena, const NodeProto *node, const char *name) {
    const Attribute *attribute = node_proto_attribute(node, name);
    return attribute ? attribute_value(arena, attribute) : (Attr){0};
}

// ---- The op

// The op that an inplace variant is a form of: by the hint that is written with it, or else by its
// name. NULL if the node is no variant.
static const Op *variant_base(const Reading *reading, const char *name) {
    static const char *const endings[] = {"LhsInplace", "RhsInplace", "Inplace"};
    Arena *arena = reading->builder->arena;
    const OpTable *ops = reading->builder->ops;
    const Attribute *hint = node_proto_attribute(reading->proto, VARIANT_HINT);
    if (hint)
        return op_named(ops, bytes_string(arena, wire_bytes(hint->proto, ATTRIBUTE_STRING)));
    for (int i = 0; i < COUNT_OF(endings); i++)
        if (string_ends_with(name, endings[i]))
            return op_named(ops, arena_string(arena, name, strlen(name) - strlen(endings[i])));
    return NULL;
}

static Status find_op(Reading *reading) {
    const NodeProto *proto = reading->proto;
    Builder *builder = reading->builder;
    const char *name = bytes_string(builder->arena, proto->op_type);
    reading->history = history_of("");
    if (bytes_hold_nul(proto->op_type) || bytes_hold_nul(proto->domain) || proto->overload.length)
        return fail(builder->error, STATUS_UNSUPPORTED, "the op is not known");
    if (!domain_is_standard(proto->domain)) {
        reading->op = op_spelled(builder->ops, bytes_string(builder->arena, proto->domain), name);
        if (!reading->op && bytes_are(proto->domain, VARIANT_DOMAIN)) {
            reading->op = variant_base(reading, name);
            reading->is_variant = true;
        }
        if (!reading->op || (reading->op->flags & OP_PLACEHOLDER))
            return fail(builder->error, STATUS_UNSUPPORTED,
                        "the op is not known; --rules can add an `op` item that defines it");
        if (!reading->is_variant || reading->op->since == 0)
            return STATUS_OK;
        name = reading->op->file_name ? reading->op->file_name : reading->op->name;
    }
    reading->op = legacy_find_op(reading, name);
    if (!reading->op)
        return fail(builder->error, STATUS_UNSUPPORTED, "the op is not known in opset %d",
                    reading->opset);
    return STATUS_OK;
}

// ---- Parameters

static Status tensor_value(const Reading *reading, const Attribute *attribute, Attr *value) {
    Model *model = reading->model;
    Error *error = reading->builder->error;
    *value = (Attr){.kind = ATTR_TENSOR};
    TRY(tensor_proto_read(&model->arena, wire_bytes(attribute->proto, ATTRIBUTE_TENSOR),
                          &model->origin->data, &value->tensor, error));
    if (!dtype_in(value->tensor->dtype, DTYPES_ALL))
        return fail(error, STATUS_UNSUPPORTED, "its type only passes through");
    return STATUS_OK;
}

static bool suits(ParamKind kind, Holds holds) {
    switch (kind) {
    case PARAM_INT:
    case PARAM_DTYPE:
        return holds == HOLDS_INT;
    case PARAM_FLOAT:
    case PARAM_ELEMENT:
        return holds == HOLDS_FLOAT || holds == HOLDS_INT;
    case PARAM_STRING:
        return holds == HOLDS_STRING;
    case PARAM_INTS:
        return holds == HOLDS_INTS;
    case PARAM_FLOATS:
        return holds == HOLDS_FLOATS || holds == HOLDS_INTS;
    default:
        return holds == HOLDS_TENSOR;
    }
}

static Status read_value(const Reading *reading, const Attribute *attribute, const ParamSpec *spec,
                         Attr *value) {
    Error *error = reading->builder->error;
    if (!suits(spec->kind, attribute->holds))
        return fail(error, reading->op->domain ? STATUS_UNSUPPORTED : STATUS_INVALID,
                    "it cannot be of type %s", attribute_kind(attribute->holds)->name);
    if (spec->kind == PARAM_TENSOR)
        return tensor_value(reading, attribute, value);
    *value = attribute_value(reading->builder->arena, attribute);
    if (value->kind == ATTR_NONE)
        return fail(error, STATUS_UNSUPPORTED, "its value cannot be held");
    if (spec->kind == PARAM_DTYPE) {
        int64_t dtype = value->integer;
        if (dtype != 0 && (!element_type(dtype) || dtype_size((DType)dtype) == 0))
            return fail(error, STATUS_UNSUPPORTED, "type %lld only passes through",
                        (long long)dtype);
        *value = dtype == 0 ? (Attr){0} : attr_dtype((DType)dtype);
    }
    return STATUS_OK;
}

static bool is_subgraph(const Op *op, const Attribute *attribute) {
    if (attribute->holds != HOLDS_GRAPH)
        return false;
    if (op->id == OP_IF)
        return bytes_are(attribute->name, "then_branch") ||
               bytes_are(attribute->name, "else_branch");
    return (op->id == OP_LOOP || op->id == OP_SCAN) && bytes_are(attribute->name, "body");
}

static Status read_attribute(Reading *reading, const Attribute *attribute) {
    const Op *op = reading->op;
    Error *error = reading->builder->error;
    if (is_subgraph(op, attribute) || legacy_ignores(reading, attribute) ||
        (attribute_is_hint(attribute->name) && attribute->holds != HOLDS_GRAPH))
        return STATUS_OK;
    for (int i = 0; i < op->param_count; i++) {
        const ParamSpec *spec = &op->params[i];
        if (i == op_gaps_param(op) ||
            param_form(reading->history, spec, reading->opset) != FORM_ATTRIBUTE ||
            !bytes_are(attribute->name, legacy_attribute_name(op, spec)))
            continue;
        Status status = reading->params[i].kind != ATTR_NONE
                            ? fail(error, STATUS_INVALID, "it is given twice")
                            : read_value(reading, attribute, spec, &reading->params[i]);
        if (status != STATUS_OK)
            return fail_within(error, status, "attribute '%.*s'", SHOWN(attribute->name));
        return STATUS_OK;
    }
    return fail(error, STATUS_UNSUPPORTED, "its attribute '%.*s' is not known in opset %d",
                SHOWN(attribute->name), reading->opset);
}

// ---- Inputs

// The parameter that is the op's nth input after its operands; -1 if there is none.
static int input_param(const Op *op, int nth) {
    for (int i = 0; i < op->param_count; i++)
        if (op->params[i].is_input && nth-- == 0)
            return i;
    return -1;
}

static Status read_param_input(Reading *reading, int index, int position) {
    const Op *op = reading->op;
    int param = input_param(op, position - op->operand_count);
    reading->places[index] = ~param;
    if (param < 0 || param_form(reading->history, &op->params[param], reading->opset) != FORM_INPUT)
        return fail(reading->builder->error,
                    op->definition && param < 0 ? STATUS_UNSUPPORTED : STATUS_INVALID,
                    "it has too many inputs for opset %d", reading->opset);
    reading->params[param] = attr_input(reading->inputs[index]);
    return STATUS_OK;
}

static Status read_inputs(Reading *reading) {
    Builder *builder = reading->builder;
    const Op *op = reading->op;
    int count = reading->proto->inputs.count;
    bool has_param_inputs = input_param(op, 0) >= 0;
    reading->places = NEW_ARRAY(builder->arena, int, count);
    for (int i = 0; i < count; i++) {
        int position = i == 0 ? 0 : i + reading->gap;
        if (!reading->inputs[i])
            continue;
        if (has_param_inputs && position >= op->operand_count) {
            TRY(read_param_input(reading, i, position));
            continue;
        }
        while (reading->operands.count < position)
            PUSH(builder->arena, reading->operands, NULL);
        reading->places[i] = position;
        PUSH(builder->arena, reading->operands, reading->inputs[i]);
    }
    return STATUS_OK;
}

// NULL if the dtype is not known.
static const Tensor *empty_vector(Arena *arena, DType dtype) {
    Tensor *empty = tensor_of_ints(arena, 0, NULL);
    empty->dtype = dtype;
    return dtype_in(dtype, DTYPES_ALL) ? empty : NULL;
}

// An op that allows gaps in its `*xs` has only the operands that are given.
static void close_gaps(Reading *reading, int param) {
    ValueVec *operands = &reading->operands;
    int64_t *gaps = NEW_ARRAY(reading->builder->arena, int64_t, operands->count);
    int first = reading->op->operand_count - 1, count = 0;
    for (int i = first; i < operands->count; i++) {
        if (!operands->items[i]) {
            gaps[count++] = i - first;
            continue;
        }
        operands->items[i - count] = operands->items[i];
        reading->places[i] = i - count;
    }
    operands->count -= count;
    reading->params[param] = (Attr){.kind = ATTR_INTS, .count = count, .ints = gaps};
}

// An operand that is left out before one that is given becomes a constant that means the same.
static Status fill_holes(Reading *reading) {
    Builder *builder = reading->builder;
    const char *name = reading->op->name;
    bool loop = reading->op->id == OP_LOOP;
    while (loop && reading->operands.count < 2)
        PUSH(builder->arena, reading->operands, NULL);
    Value **operands = reading->operands.items;
    for (int i = 0; i < reading->operands.count; i++) {
        if (operands[i])
            continue;
        const Tensor *filler = NULL;
        if (loop && i < 2)
            filler = i == 0 ? tensor_scalar_int(builder->arena, DTYPE_INT64, INT64_MAX)
                            : tensor_scalar_int(builder->arena, DTYPE_BOOL, 1);
        else if (i == 2 && dtype_in(operands[0]->type.dtype, DTYPES_INTEGER) &&
                 (string_equal(name, "ConvInteger") || string_equal(name, "MatMulInteger")))
            filler = tensor_scalar_int(builder->arena, operands[0]->type.dtype, 0);
        else if (operands[0] && legacy_empty_means_absent(reading->op, i))
            filler = empty_vector(builder->arena,
                                  i == RECURRENT_LENGTHS ? DTYPE_INT32 : operands[0]->type.dtype);
        if (!filler)
            return fail(builder->error, STATUS_UNSUPPORTED, "its input %d is left out", i);
        operands[i] = build_constant(builder, filler);
    }
    return STATUS_OK;
}

static Status check_subgraphs(const Reading *reading) {
    const NodeProto *proto = reading->proto;
    const Op *op = reading->op;
    int found = 0;
    for (int i = 0; i < proto->attributes.count; i++)
        found += is_subgraph(op, &proto->attributes.items[i]) &&
                 wire_has(proto->attributes.items[i].proto, ATTRIBUTE_GRAPH);
    if (found != proto->graphs.count)
        return fail(reading->builder->error, STATUS_UNSUPPORTED, "it holds a graph of unknown use");
    if (op->id == OP_IF && (found != 2 || !node_proto_attribute(proto, "then_branch") ||
                            !node_proto_attribute(proto, "else_branch")))
        return fail(reading->builder->error, STATUS_INVALID,
                    "it needs one then_branch and one else_branch");
    return STATUS_OK;
}

Status node_proto_read(Reading *reading) {
    const NodeProto *proto = reading->proto;
    TRY(find_op(reading));
    const Op *op = reading->op;
    reading->params = NEW_ARRAY(reading->builder->arena, Attr, op->param_count);
    for (int i = 0; i < proto->attributes.count; i++)
        TRY(read_attribute(reading, &proto->attributes.items[i]));
    TRY(check_subgraphs(reading));
    TRY(read_inputs(reading));
    if (op_gaps_param(op) >= 0 && !reading->gap)
        close_gaps(reading, op_gaps_param(op));
    TRY(fill_holes(reading));
    if (!(op->flags & OP_LIST_RESULT) && proto->graphs.count == 0)
        while (reading->output_count > 1 &&
               proto->outputs.items[reading->output_count - 1].length == 0)
            reading->output_count--;
    if (reading->output_count == 0)
        return fail(reading->builder->error, STATUS_INVALID, "it has no outputs");
    return legacy_read(reading);
}
