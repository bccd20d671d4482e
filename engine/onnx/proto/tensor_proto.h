// TensorProto and ValueInfoProto, to and from the IR's tensors and types.
#pragma once

#include "onnx/proto/origin.h"

// The bytes that the tensor takes as raw data; -1 if its type does not say.
Status tensor_proto_raw_size(Bytes proto, int64_t *size, Error *error);
// Data that can stay where it is does. `files` may be NULL, which refuses external data.
Status tensor_proto_read(Arena *arena, Bytes proto, DataFiles *files, const Tensor **tensor,
                         Error *error);
// The same, but unless its `data` is NULL, `apart` takes the place of the field raw_data.
Status tensor_proto_read_apart(Arena *arena, Bytes proto, Bytes apart, DataFiles *files,
                               const Tensor **tensor, Error *error);
// Dims, dtype and name, which may be NULL: all that comes before the data.
void tensor_proto_write_head(Writer *writer, const Tensor *tensor, const char *name);

static inline Bytes tensor_data(const Tensor *tensor) {
    return (Bytes){tensor->data, tensor_bytes(tensor)};
}

static inline Bytes tensor_origin_raw(const TensorOrigin *origin) {
    return origin->apart.data ? origin->apart : wire_bytes(origin->proto, TENSOR_RAW);
}

// The TensorShapeProto of a declaration; its `data` is NULL if there is none.
Bytes info_shape(Bytes info);
// Exporters use names such as "?" for any size, so two of them need not be equal.
bool dimension_is_nameless(Bytes name);

// Gives the Dim that a name in a declaration stands for.
typedef Dim DimNamer(void *context, Bytes name);

// The type that a ValueInfoProto declares. A size that is absent or negative has an empty name.
Status info_read_type(Arena *arena, Bytes info, DimNamer *namer, void *context, Type *type,
                      Error *error);
// The same without its shape.
Type info_read_unranked(Bytes info);
// Whether the declaration can be true of a value of this type.
bool info_agrees(Bytes info, Type type);
// The declaration with a number for each open size that `type` knows, and a name for each that
// only `type` names.
Bytes info_with_sizes(Arena *arena, Bytes info, Type type);
// The INFO_TYPE field; nothing, if the dtype is unknown.
void info_write_type(Writer *writer, Type type);
