#include "onnx/proto/schema.h"

// What a field may hold: one of these or a Message. 0 is a field that is unknown, and may hold
// anything.
enum { NUMBER = MESSAGE_LIMIT, STRING, SINGLE, NUMBERS, SINGLES, DOUBLES };
// A message that is not repeated, whose parts are merged; and a member of a oneof, which cancels
// the other members before it.
enum { ONCE = 64, CHOICE = 128, CONTENT = ONCE - 1 };
enum { FIELD_LIMIT = 27 };
// A subgraph is three messages down from its graph, and some levels are left for its types.
enum { MAX_DEPTH = 3 * MAX_NESTING + 32 };

typedef struct MessageLayout {
    const char *name;
    uint8_t fields[FIELD_LIMIT];
} MessageLayout;

// clang-format off
static const MessageLayout layouts[MESSAGE_LIMIT] = {
    [MESSAGE_MODEL] = {"the model", {
        [MODEL_IR_VERSION] = NUMBER, STRING, STRING, STRING, NUMBER, STRING,
        [MODEL_GRAPH] = MESSAGE_GRAPH | ONCE, [MODEL_OPSET] = MESSAGE_OPSET,
        [MODEL_METADATA] = MESSAGE_ENTRY, [MODEL_TRAINING] = MESSAGE_TRAINING,
        [MODEL_FUNCTION] = MESSAGE_FUNCTION}},
    [MESSAGE_OPSET] = {"an opset import", {[OPSET_DOMAIN] = STRING, NUMBER}},
    [MESSAGE_ENTRY] = {"a key and its value", {[ENTRY_KEY] = STRING, STRING}},
    [MESSAGE_GRAPH] = {"a graph", {
        [GRAPH_NODE] = MESSAGE_NODE, STRING, [GRAPH_INITIALIZER] = MESSAGE_TENSOR,
        [GRAPH_DOC] = STRING, MESSAGE_INFO, MESSAGE_INFO, MESSAGE_INFO, MESSAGE_ANNOTATION,
        MESSAGE_SPARSE, MESSAGE_ENTRY}},
    [MESSAGE_ANNOTATION] = {"an annotation", {[ANNOTATION_TENSOR] = STRING, MESSAGE_ENTRY}},
    [MESSAGE_TRAINING] = {"the training information", {
        [TRAINING_INITIALIZATION] = MESSAGE_GRAPH | ONCE, MESSAGE_GRAPH | ONCE}},
    [MESSAGE_NODE] = {"a node", {
        [NODE_INPUT] = STRING, STRING, STRING, STRING, [NODE_ATTRIBUTE] = MESSAGE_ATTRIBUTE,
        [NODE_DOC] = STRING, STRING, STRING, MESSAGE_ENTRY}},
    [MESSAGE_ATTRIBUTE] = {"an attribute", {
        [ATTRIBUTE_NAME] = STRING, SINGLE, NUMBER, STRING, MESSAGE_TENSOR | ONCE,
        MESSAGE_GRAPH | ONCE, [ATTRIBUTE_FLOATS] = SINGLES, NUMBERS, STRING, MESSAGE_TENSOR,
        MESSAGE_GRAPH, [ATTRIBUTE_TYPE] = MESSAGE_TYPE | ONCE, MESSAGE_TYPE,
        [ATTRIBUTE_KIND] = NUMBER, STRING, MESSAGE_SPARSE | ONCE, MESSAGE_SPARSE}},
    [MESSAGE_INFO] = {"a value's declaration", {[INFO_NAME] = STRING, MESSAGE_TYPE | ONCE}},
    [MESSAGE_TYPE] = {"a type", {
        [TYPE_TENSOR] = MESSAGE_TENSOR_TYPE | ONCE | CHOICE,
        [TYPE_SEQUENCE] = MESSAGE_CONTAINER | ONCE | CHOICE,
        [TYPE_MAP] = MESSAGE_MAP | ONCE | CHOICE, [TYPE_OPAQUE] = MESSAGE_ENTRY | ONCE | CHOICE,
        [TYPE_SPARSE] = MESSAGE_TENSOR_TYPE | ONCE | CHOICE,
        [TYPE_OPTIONAL] = MESSAGE_CONTAINER | ONCE | CHOICE}},
    [MESSAGE_TENSOR_TYPE] = {"a type", {[TENSOR_TYPE_ELEMENT] = NUMBER, MESSAGE_SHAPE | ONCE}},
    [MESSAGE_CONTAINER] = {"a type", {[CONTAINER_ELEMENT] = MESSAGE_TYPE | ONCE}},
    [MESSAGE_MAP] = {"a type", {[MAP_KEY] = NUMBER, MESSAGE_TYPE | ONCE}},
    [MESSAGE_SHAPE] = {"a shape", {[SHAPE_DIMENSION] = MESSAGE_DIMENSION}},
    [MESSAGE_DIMENSION] = {"a dimension", {[DIMENSION_VALUE] = NUMBER | CHOICE, STRING | CHOICE}},
    [MESSAGE_TENSOR] = {"a tensor", {
        [TENSOR_DIMS] = NUMBERS, NUMBER, STRING, [TENSOR_FLOATS] = SINGLES, NUMBERS, STRING,
        NUMBERS, [TENSOR_NAME] = STRING, STRING, DOUBLES, NUMBERS, STRING,
        [TENSOR_EXTERNAL] = MESSAGE_ENTRY, NUMBER}},
    [MESSAGE_SPARSE] = {"a sparse tensor", {
        [SPARSE_VALUES] = MESSAGE_TENSOR | ONCE, MESSAGE_TENSOR | ONCE, NUMBERS}},
    [MESSAGE_SEQUENCE] = {"a sequence", {[SEQUENCE_NAME] = STRING, NUMBER, MESSAGE_TENSOR}},
    [MESSAGE_FUNCTION] = {"a function", {
        [FUNCTION_NAME] = STRING, [FUNCTION_INPUT] = STRING, STRING, STRING,
        [FUNCTION_NODE] = MESSAGE_NODE, STRING, MESSAGE_OPSET, STRING,
        [FUNCTION_DEFAULT] = MESSAGE_ATTRIBUTE, MESSAGE_INFO, STRING}},
};

static const ElementType element_types[] = {
    [1] = {"float", 32, TENSOR_FLOATS},        {"uint8", 8, TENSOR_INT32S},
    [3] = {"int8", 8, TENSOR_INT32S},          {"uint16", 16, TENSOR_INT32S},
    [5] = {"int16", 16, TENSOR_INT32S},        {"int32", 32, TENSOR_INT32S},
    [7] = {"int64", 64, TENSOR_INT64S},        {"string", 0, TENSOR_STRINGS},
    [9] = {"bool", 8, TENSOR_INT32S},          {"float16", 16, TENSOR_INT32S},
    [11] = {"double", 64, TENSOR_DOUBLES},     {"uint32", 32, TENSOR_UINT64S},
    [13] = {"uint64", 64, TENSOR_UINT64S},     {"complex64", 64, TENSOR_FLOATS},
    [15] = {"complex128", 128, TENSOR_DOUBLES}, {"bfloat16", 16, TENSOR_INT32S},
    [17] = {"float8e4m3fn", 8, TENSOR_INT32S}, {"float8e4m3fnuz", 8, TENSOR_INT32S},
    [19] = {"float8e5m2", 8, TENSOR_INT32S},   {"float8e5m2fnuz", 8, TENSOR_INT32S},
    [21] = {"uint4", 4, TENSOR_INT32S},        {"int4", 4, TENSOR_INT32S},
    [23] = {"float4e2m1", 4, TENSOR_INT32S},   {"float8e8m0", 8, TENSOR_INT32S},
    [25] = {"uint2", 2, TENSOR_INT32S},        {"int2", 2, TENSOR_INT32S},
    [27] = {"float6e2m3", 6, TENSOR_INT32S},   {"float6e3m2", 6, TENSOR_INT32S},
};
// clang-format on

static const AttributeKind attribute_kinds[HOLDS_LIMIT] = {
    [HOLDS_NOTHING] = {"undefined", 0, HOLDS_NOTHING},
    [HOLDS_FLOAT] = {"float", ATTRIBUTE_FLOAT, HOLDS_NOTHING},
    [HOLDS_INT] = {"int", ATTRIBUTE_INT, HOLDS_NOTHING},
    [HOLDS_STRING] = {"string", ATTRIBUTE_STRING, HOLDS_NOTHING},
    [HOLDS_TENSOR] = {"tensor", ATTRIBUTE_TENSOR, HOLDS_NOTHING},
    [HOLDS_GRAPH] = {"graph", ATTRIBUTE_GRAPH, HOLDS_NOTHING},
    [HOLDS_FLOATS] = {"floats", ATTRIBUTE_FLOATS, HOLDS_FLOAT},
    [HOLDS_INTS] = {"ints", ATTRIBUTE_INTS, HOLDS_INT},
    [HOLDS_STRINGS] = {"strings", ATTRIBUTE_STRINGS, HOLDS_STRING},
    [HOLDS_TENSORS] = {"tensors", ATTRIBUTE_TENSORS, HOLDS_TENSOR},
    [HOLDS_GRAPHS] = {"graphs", ATTRIBUTE_GRAPHS, HOLDS_GRAPH},
    [HOLDS_SPARSE] = {"sparse_tensor", ATTRIBUTE_SPARSE, HOLDS_NOTHING},
    [HOLDS_SPARSES] = {"sparse_tensors", ATTRIBUTE_SPARSES, HOLDS_SPARSE},
    [HOLDS_TYPE] = {"type_proto", ATTRIBUTE_TYPE, HOLDS_NOTHING},
    [HOLDS_TYPES] = {"type_protos", ATTRIBUTE_TYPES, HOLDS_TYPE},
};

typedef struct Validation {
    Bytes file;
    Arena *arena;
    BytesVec *external;
    Pages *pages;
    Error *error;
    bool needs_merging;
} Validation;

static int field_content(Message message, uint32_t number) {
    return number < FIELD_LIMIT ? layouts[message].fields[number] : 0;
}

Message schema_child(Message message, uint32_t number) {
    int content = field_content(message, number) & CONTENT;
    return content < MESSAGE_LIMIT ? (Message)content : MESSAGE_NONE;
}

static inline bool fits(int content, const Field *field) {
    bool packed = field->type == WIRE_BYTES;
    if (content == STRING || (content > 0 && content < MESSAGE_LIMIT))
        return packed;
    size_t length = field->bytes.length;
    switch (content) {
    case NUMBER:
        return field->type == WIRE_VARINT;
    case SINGLE:
        return field->type == WIRE_FIXED32;
    case NUMBERS:
        return packed ? length == 0 || field->bytes.data[length - 1] < 128
                      : field->type == WIRE_VARINT;
    case SINGLES:
        return packed ? length % 4 == 0 : field->type == WIRE_FIXED32;
    case DOUBLES:
        return packed ? length % 8 == 0 : field->type == WIRE_FIXED64;
    default:
        return true;
    }
}

static Status corrupt(const Validation *validation, Message message, Bytes at, const char *fault) {
    return fail(validation->error, STATUS_INVALID, "the file is corrupt at byte %zu: %s has %s",
                (size_t)(at.data - validation->file.data), layouts[message].name, fault);
}

// Only at the top is a field that runs past its message a sign that the file was cut short.
static Status malformed(const Validation *validation, Message message, Bytes rest, int depth) {
    Bytes after = rest;
    uint64_t tag = 0, length = 0;
    bool tagged = wire_take(&after, WIRE_VARINT, &tag);
    bool sized = tagged && (tag & 7) == WIRE_BYTES && wire_take(&after, WIRE_BYTES, &length);
    bool expected = tag <= UINT32_MAX && field_content(message, (uint32_t)(tag >> 3)) != 0;
    if (depth == 0 && expected && sized)
        return fail(validation->error, STATUS_INVALID,
                    "the file is truncated: it ends after %zu bytes, at least %llu too soon",
                    validation->file.length, (unsigned long long)(length - after.length));
    if (depth == 0 && (expected || !tagged) && after.length < 10)
        return fail(validation->error, STATUS_INVALID,
                    "the file is truncated: it ends after %zu bytes", validation->file.length);
    return corrupt(validation, message, rest, "a field that cannot be read");
}

static Status validate(Validation *validation, Bytes bytes, Message message, int depth) {
    if (depth > MAX_DEPTH)
        return fail(validation->error, STATUS_UNSUPPORTED,
                    "graphs or types are nested too deeply: the limit is %d levels", MAX_NESTING);
    uint32_t seen = 0;
    Field field = {.rest = bytes};
    while (wire_next(&field)) {
        int content = field_content(message, field.number);
        if (!fits(content & CONTENT, &field))
            return corrupt(validation, message, field.whole, "a field of the wrong type");
        if (content & (ONCE | CHOICE)) {
            uint32_t bit = content & CHOICE ? 1 : 1U << field.number; // No field has the number 0.
            validation->needs_merging |= (seen & bit) != 0;
            seen |= bit;
        }
        content &= CONTENT;
        if (content != MESSAGE_NONE && content < MESSAGE_LIMIT)
            TRY(validate(validation, field.bytes, (Message)content, depth + 1));
    }
    if (field.rest.length > 0)
        return malformed(validation, message, field.rest, depth);
    if (message == MESSAGE_TENSOR)
        pages_note_glance(validation->pages, bytes);
    if (message == MESSAGE_TENSOR && validation->external &&
        wire_int(bytes, TENSOR_LOCATION) == LOCATION_EXTERNAL)
        PUSH(validation->arena, *validation->external, bytes);
    return STATUS_OK;
}

// Writes the one message that valid parts amount to, as a protobuf library would read them.
static void merge(Writer *writer, BytesVec parts, Message message) {
    Arena *arena = writer->buffer.arena;
    BytesVec gathered[FIELD_LIMIT] = {0};
    uint32_t chosen = 0;
    for (int i = 0; i < parts.count; i++) {
        FOR_FIELDS (field, parts.items[i]) {
            int content = field_content(message, field.number);
            Message child = schema_child(message, field.number);
            if (content & CHOICE && (chosen != field.number || !child)) {
                gathered[chosen].count = 0;
                chosen = field.number;
            }
            if (content & (ONCE | CHOICE)) {
                PUSH(arena, gathered[field.number], child ? field.bytes : field.whole);
            } else if (child) {
                Nested nested = wire_begin(writer, field.number);
                merge(writer, (BytesVec){&field.bytes, 1, 1}, child);
                wire_end(writer, nested);
            } else {
                wire_put_raw(writer, field.whole);
            }
        }
    }
    for (uint32_t number = 1; number < FIELD_LIMIT; number++) {
        if (gathered[number].count && schema_child(message, number)) {
            Nested nested = wire_begin(writer, number);
            merge(writer, gathered[number], schema_child(message, number));
            wire_end(writer, nested);
        } else if (gathered[number].count) {
            wire_put_raw(writer, gathered[number].items[0]);
        }
    }
}

Status schema_validate(Bytes *bytes, Message message, Arena *arena, BytesVec *external,
                       Pages *pages, Error *error) {
    Validation validation = {*bytes, arena, external, pages, error, false};
    TRY(validate(&validation, *bytes, message, 0));
    if (!validation.needs_merging)
        return STATUS_OK;
    Writer writer = {.buffer.arena = arena};
    merge(&writer, (BytesVec){bytes, 1, 1}, message);
    *bytes = validation.file = wire_flatten(&writer);
    if (external)
        external->count = 0;
    return validate(&validation, *bytes, message, 0);
}

const ElementType *element_type(int64_t dtype) {
    return dtype > 0 && dtype < COUNT_OF(element_types) ? &element_types[dtype] : NULL;
}

int element_type_named(Bytes name) {
    for (int dtype = 1; dtype < COUNT_OF(element_types); dtype++)
        if (bytes_are(name, element_types[dtype].name))
            return dtype;
    return 0;
}

WireType element_wire_type(const ElementType *type) {
    switch (type->field) {
    case TENSOR_FLOATS:
        return WIRE_FIXED32;
    case TENSOR_DOUBLES:
        return WIRE_FIXED64;
    case TENSOR_STRINGS:
        return WIRE_BYTES;
    default:
        return WIRE_VARINT;
    }
}

const AttributeKind *attribute_kind(Holds holds) {
    return &attribute_kinds[holds];
}

Holds attribute_holds(Bytes attribute) {
    int64_t stated = wire_int(attribute, ATTRIBUTE_KIND);
    if (stated != 0)
        return stated > 0 && stated < HOLDS_LIMIT ? (Holds)stated : HOLDS_NOTHING;
    for (Holds holds = HOLDS_FLOAT; holds < HOLDS_LIMIT; holds++)
        if (wire_has(attribute, attribute_kinds[holds].field))
            return holds;
    return HOLDS_NOTHING;
}

int64_t schema_standard_opset(Bytes message, uint32_t number) {
    int64_t version = 0;
    FOR_REPEATED (import, message, number)
        if (domain_is_standard(wire_bytes(import.bytes, OPSET_DOMAIN)))
            version = wire_int(import.bytes, OPSET_VERSION);
    return version;
}

static int64_t imported_version(Bytes message, uint32_t number, Bytes domain) {
    if (domain_is_standard(domain))
        return schema_standard_opset(message, number);
    FOR_REPEATED (import, message, number)
        if (bytes_equal(wire_bytes(import.bytes, OPSET_DOMAIN), domain))
            return wire_int(import.bytes, OPSET_VERSION);
    return 0;
}

int64_t schema_domain_version(Bytes model, Bytes domain) {
    int64_t version = imported_version(model, MODEL_OPSET, domain);
    for (Field function = {.rest = model};
         !version && wire_next_numbered(&function, MODEL_FUNCTION);)
        version = imported_version(function.bytes, FUNCTION_OPSET, domain);
    return version;
}
