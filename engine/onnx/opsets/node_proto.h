// A NodeProto taken apart, and its reading as a Call in the newest spelling.
#pragma once

#include "onnx/opsets/history.h"
#include "onnx/proto/origin.h"
#include "ops/build.h"

typedef struct Attribute {
    Bytes proto, name;
    Holds holds;
} Attribute;

typedef struct NodeProto {
    Bytes proto, name, op_type, domain, overload;
    BytesVec inputs, outputs;
    VEC(Attribute) attributes;
    BytesVec graphs; // Of all the attributes, in the file's order.
} NodeProto;

NodeProto node_proto_parse(Arena *arena, Bytes proto);
// NULL if there is none.
const Attribute *node_proto_attribute(const NodeProto *node, const char *name);
// "node 'conv1' (Conv)", for messages.
const char *node_proto_label(Arena *arena, Bytes proto);
// Numbers, a string, or a list of numbers; ATTR_NONE for anything else.
Attr attribute_value(Arena *arena, const Attribute *attribute);
// The same for the attribute of this name; ATTR_NONE if there is none.
Attr node_proto_value(Arena *arena, const NodeProto *node, const char *name);
// Those of its hints that are numbers or strings, but for VARIANT_HINT.
const Hints *node_proto_hints(Arena *arena, const NodeProto *node);

static inline bool attribute_is_hint(Bytes name) {
    return bytes_start_with(name, "__");
}

typedef struct Reading {
    Builder *builder;
    Model *model;
    const NodeProto *proto;
    int opset;
    Value *const *inputs; // One for each in the file; NULL where it is left out.
    int output_count;     // Reading may lower it.
    bool second_output_read;
    bool falls_back; // It is to be read as the fallback of its op: see aliases.h.

    // What node_proto_read works out.
    const Op *op;
    const History *history;
    bool is_variant;
    int gap; // How many inputs the newest spelling has between the file's first and second.
    ValueVec operands;
    Attr *params;
    int *places; // For each input in the file: its operand, or ~ its parameter.
} Reading;

// STATUS_UNSUPPORTED, with the reason, if the node is to pass through.
Status node_proto_read(Reading *reading);
