// What onnx.proto says: field numbers, how messages nest, and how each element type is stored.
#pragma once

#include "base/status.h"
#include "ir/dtype.h"
#include "onnx/proto/pages.h"

// clang-format off
enum {
    MODEL_IR_VERSION = 1, MODEL_PRODUCER_NAME, MODEL_PRODUCER_VERSION, MODEL_DOMAIN, MODEL_VERSION,
    MODEL_DOC, MODEL_GRAPH, MODEL_OPSET, MODEL_METADATA = 14, MODEL_TRAINING = 20,
    MODEL_FUNCTION = 25,
};
enum { OPSET_DOMAIN = 1, OPSET_VERSION };
enum { ENTRY_KEY = 1, ENTRY_VALUE };
enum {
    GRAPH_NODE = 1, GRAPH_NAME, GRAPH_INITIALIZER = 5, GRAPH_DOC = 10, GRAPH_INPUT, GRAPH_OUTPUT,
    GRAPH_VALUE_INFO, GRAPH_ANNOTATION, GRAPH_SPARSE_INITIALIZER, GRAPH_METADATA,
};
enum { ANNOTATION_TENSOR = 1, ANNOTATION_PARAMETER };
enum { TRAINING_INITIALIZATION = 1, TRAINING_ALGORITHM };
enum {
    NODE_INPUT = 1, NODE_OUTPUT, NODE_NAME, NODE_OP_TYPE, NODE_ATTRIBUTE, NODE_DOC, NODE_DOMAIN,
    NODE_OVERLOAD, NODE_METADATA,
};
enum {
    ATTRIBUTE_NAME = 1, ATTRIBUTE_FLOAT, ATTRIBUTE_INT, ATTRIBUTE_STRING, ATTRIBUTE_TENSOR,
    ATTRIBUTE_GRAPH, ATTRIBUTE_FLOATS, ATTRIBUTE_INTS, ATTRIBUTE_STRINGS, ATTRIBUTE_TENSORS,
    ATTRIBUTE_GRAPHS, ATTRIBUTE_TYPE = 14, ATTRIBUTE_TYPES, ATTRIBUTE_KIND = 20,
    ATTRIBUTE_REFERENCE, ATTRIBUTE_SPARSE, ATTRIBUTE_SPARSES,
};
enum { INFO_NAME = 1, INFO_TYPE };
enum { TYPE_TENSOR = 1, TYPE_SEQUENCE = 4, TYPE_MAP, TYPE_OPAQUE = 7, TYPE_SPARSE, TYPE_OPTIONAL };
enum { TENSOR_TYPE_ELEMENT = 1, TENSOR_TYPE_SHAPE };
enum { CONTAINER_ELEMENT = 1 }; // Of a sequence type or an optional type.
enum { MAP_KEY = 1, MAP_VALUE };
enum { OPAQUE_DOMAIN = 1, OPAQUE_NAME };
enum { SHAPE_DIMENSION = 1 };
enum { DIMENSION_VALUE = 1, DIMENSION_NAME };
enum {
    TENSOR_DIMS = 1, TENSOR_DTYPE, TENSOR_SEGMENT, TENSOR_FLOATS, TENSOR_INT32S, TENSOR_STRINGS,
    TENSOR_INT64S, TENSOR_NAME, TENSOR_RAW, TENSOR_DOUBLES, TENSOR_UINT64S, TENSOR_DOC,
    TENSOR_EXTERNAL, TENSOR_LOCATION,
};
enum { SPARSE_VALUES = 1, SPARSE_INDICES, SPARSE_DIMS };
enum { SEQUENCE_NAME = 1, SEQUENCE_KIND, SEQUENCE_TENSOR };
enum {
    FUNCTION_NAME = 1, FUNCTION_INPUT = 4, FUNCTION_OUTPUT, FUNCTION_ATTRIBUTE, FUNCTION_NODE,
    FUNCTION_DOC, FUNCTION_OPSET, FUNCTION_DOMAIN, FUNCTION_DEFAULT, FUNCTION_VALUE_INFO,
    FUNCTION_OVERLOAD,
};

// The values of ATTRIBUTE_KIND.
typedef enum Holds {
    HOLDS_NOTHING, HOLDS_FLOAT, HOLDS_INT, HOLDS_STRING, HOLDS_TENSOR, HOLDS_GRAPH, HOLDS_FLOATS,
    HOLDS_INTS, HOLDS_STRINGS, HOLDS_TENSORS, HOLDS_GRAPHS, HOLDS_SPARSE, HOLDS_SPARSES, HOLDS_TYPE,
    HOLDS_TYPES, HOLDS_LIMIT,
} Holds;

typedef enum Message {
    MESSAGE_NONE, MESSAGE_MODEL, MESSAGE_OPSET, MESSAGE_ENTRY, MESSAGE_GRAPH, MESSAGE_ANNOTATION,
    MESSAGE_TRAINING, MESSAGE_NODE, MESSAGE_ATTRIBUTE, MESSAGE_INFO, MESSAGE_TYPE,
    MESSAGE_TENSOR_TYPE, MESSAGE_CONTAINER, MESSAGE_MAP, MESSAGE_SHAPE, MESSAGE_DIMENSION,
    MESSAGE_TENSOR, MESSAGE_SPARSE, MESSAGE_SEQUENCE, MESSAGE_FUNCTION, MESSAGE_LIMIT,
} Message;
// clang-format on

enum { LOCATION_EXTERNAL = 1 };
// How deep subgraphs, and calls of local functions, may nest.
enum { MAX_NESTING = 128 };
// What the IR calls the element type of a map, an optional or a sparse tensor. Like any number
// that it does not know, it makes the nodes that read it pass through.
#define DTYPE_NOT_A_TENSOR ((DType)1000)

typedef VEC(Bytes) BytesVec;

// Checks that the bytes are such a message, all the way down. Appends each tensor whose data is
// external to `external`, unless that is NULL. Protobuf lets a field come in several parts; if one
// does, the bytes become a copy in the arena in which each is in one piece.
Status schema_validate(Bytes *bytes, Message message, Arena *arena, BytesVec *external,
                       Pages *pages, Error *error);
// The message that a field holds, or MESSAGE_NONE.
Message schema_child(Message message, uint32_t number);

typedef struct ElementType {
    const char *name; // In the text syntax.
    int bits;         // In raw data; 0 for a string.
    uint32_t field;   // The TensorProto field that holds it when it is not raw.
} ElementType;

// NULL for a type that is newer than this program.
const ElementType *element_type(int64_t dtype);
// 0 if there is none.
int element_type_named(Bytes name);
WireType element_wire_type(const ElementType *type);

typedef struct AttributeKind {
    const char *name; // In the text syntax.
    uint32_t field;
    Holds item; // For a list; otherwise HOLDS_NOTHING.
} AttributeKind;

const AttributeKind *attribute_kind(Holds holds);
// What an AttributeProto holds, also where an old file does not say.
Holds attribute_holds(Bytes attribute);

static inline bool domain_is_standard(Bytes domain) {
    return domain.length == 0 || bytes_are(domain, "ai.onnx");
}

// The version of the standard domain among the opset imports in a field; 0 if it is not there.
int64_t schema_standard_opset(Bytes message, uint32_t number);
// The version of a domain that a model imports, or else the first of its functions that does; 0 if
// none does. The standard domain is "".
int64_t schema_domain_version(Bytes model, Bytes domain);
