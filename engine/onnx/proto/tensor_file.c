// Files that hold one tensor: ONNX's TensorProto and SequenceProto, and NumPy's .npy.
#include <stdlib.h>

#include "base/checked.h"
#include "onnx/onnx.h"
#include "onnx/proto/tensor_proto.h"

// ---- Protobuf

static Status read_proto(Arena *arena, Bytes proto, const Tensor **tensor, Error *error) {
    const Tensor *stored = NULL;
    TRY(tensor_proto_read(arena, proto, NULL, &stored, error));
    *tensor = stored;
    const ElementType *type = element_type(stored->dtype);
    if (!stored->data)
        return fail(error, STATUS_UNSUPPORTED, "tensors of type %s cannot be computed with",
                    type ? type->name : "unknown");
    const Tensor *aligned = tensor_aligned(arena, stored);
    *tensor = aligned ? aligned : stored;
    return aligned ? STATUS_OK : fail(error, STATUS_UNSUPPORTED, "there is not enough memory");
}

// Nothing in a file says which message it is. A sequence has no field beyond its items, which a
// tensor with any element has; an empty tensor has a size of 0 where a sequence has its name.
static bool is_sequence(Bytes file) {
    enum { OF_TENSORS = 1 };
    FOR_FIELDS (field, file)
        if (field.number > SEQUENCE_TENSOR ||
            (field.number == SEQUENCE_NAME &&
             (field.type != WIRE_BYTES || bytes_hold_nul(field.bytes))))
            return false;
    return wire_int(file, SEQUENCE_KIND) == OF_TENSORS;
}

static Status read_sequence(Arena *arena, Bytes file, const Tensor **tensor, Error *error) {
    Tensor *sequence = NEW(arena, Tensor);
    FOR_REPEATED (item, file, SEQUENCE_TENSOR)
        sequence->count++;
    const Tensor **items = NEW_ARRAY(arena, const Tensor *, sequence->count + 1);
    sequence->sequence = items;
    FOR_REPEATED (item, file, SEQUENCE_TENSOR) {
        TRY(read_proto(arena, item.bytes, items, error));
        if (sequence->dtype != DTYPE_UNKNOWN && sequence->dtype != (*items)->dtype)
            return fail(error, STATUS_INVALID, "the tensors of the sequence differ in type");
        sequence->dtype = (*items++)->dtype;
    }
    *tensor = sequence;
    return STATUS_OK;
}

static Status read_pb(Arena *arena, Bytes file, const Tensor **tensor, Bytes *name, Error *error) {
    bool sequence = is_sequence(file);
    TRY(schema_validate(&file, sequence ? MESSAGE_SEQUENCE : MESSAGE_TENSOR, arena, NULL, NULL,
                        error));
    *name = wire_bytes(file, sequence ? SEQUENCE_NAME : TENSOR_NAME);
    return (sequence ? read_sequence : read_proto)(arena, file, tensor, error);
}

static void write_proto(Writer *writer, const Tensor *tensor, const char *name) {
    tensor_proto_write_head(writer, tensor, name);
    wire_put_bytes(writer, TENSOR_RAW, tensor_data(tensor));
}

static void write_pb(Writer *writer, const Tensor *tensor, const char *name) {
    if (!tensor->sequence) {
        write_proto(writer, tensor, name);
        return;
    }
    wire_put_string(writer, SEQUENCE_NAME, name ? name : "");
    wire_put_int(writer, SEQUENCE_KIND, 1);
    for (int64_t i = 0; i < tensor->count; i++) {
        Nested nested = wire_begin(writer, SEQUENCE_TENSOR);
        write_proto(writer, tensor->sequence[i], NULL);
        wire_end(writer, nested);
    }
}

// ---- NumPy

static const char npy_magic[] = "\x93NUMPY";
static const char *const npy_types[DTYPE_LIMIT] = {
    [DTYPE_BOOL] = "b1",   [DTYPE_INT8] = "i1",    [DTYPE_INT16] = "i2",   [DTYPE_INT32] = "i4",
    [DTYPE_INT64] = "i8",  [DTYPE_UINT8] = "u1",   [DTYPE_UINT16] = "u2",  [DTYPE_UINT32] = "u4",
    [DTYPE_UINT64] = "u8", [DTYPE_FLOAT16] = "f2", [DTYPE_FLOAT32] = "f4", [DTYPE_FLOAT64] = "f8",
};

typedef struct NpyHeader {
    DType dtype;
    bool big_endian, column_major;
    int rank;
    int64_t dims[MAX_RANK];
} NpyHeader;

// What follows a key of the header's dictionary; "" if the key is absent.
static const char *npy_value(const char *header, const char *key) {
    const char *found = strstr(header, key);
    found = found ? strchr(found, ':') : NULL;
    return found ? found + 1 + strspn(found + 1, " ") : "";
}

static Status parse_npy_header(const char *text, NpyHeader *header, Error *error) {
    const char *type = npy_value(text, "descr"), *shape = npy_value(text, "shape");
    for (int dtype = 0; dtype < DTYPE_LIMIT && strlen(type) > 4; dtype++)
        if (npy_types[dtype] && strncmp(type + 2, npy_types[dtype], 2) == 0 && type[4] == type[0])
            header->dtype = (DType)dtype;
    if (header->dtype == DTYPE_UNKNOWN)
        return fail(error, STATUS_UNSUPPORTED, "the array's type, %.*s, is not a plain number",
                    (int)strcspn(type, ",}"), type);
    header->big_endian = type[1] == '>';
    header->column_major = string_starts_with(npy_value(text, "fortran_order"), "True");
    if (*shape++ != '(')
        return fail(error, STATUS_INVALID, "the array has no shape");
    for (shape += strspn(shape, " "); *shape != ')'; shape += strspn(shape, "L, ")) {
        if (*shape < '0' || *shape > '9' || header->rank == MAX_RANK)
            return fail(error, STATUS_INVALID, "the array's shape cannot be read");
        char *end = NULL;
        header->dims[header->rank++] = strtoll(shape, &end, 10);
        shape = end;
    }
    return STATUS_OK;
}

static int64_t column_major_index(const Tensor *tensor, int64_t index) {
    int64_t position = 0;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        position = position * tensor->dims[axis] + index % tensor->dims[axis];
        index /= tensor->dims[axis];
    }
    return position;
}

static void copy_npy_data(const NpyHeader *header, const uint8_t *data, Tensor *tensor) {
    int size = dtype_size(tensor->dtype);
    uint8_t *out = tensor->data;
    if (!header->column_major && !header->big_endian && tensor->dtype != DTYPE_BOOL) {
        memcpy(out, data, tensor_bytes(tensor));
        return;
    }
    for (int64_t i = 0; i < tensor->count; i++) {
        const uint8_t *in =
            data + size * (header->column_major ? column_major_index(tensor, i) : i);
        for (int k = 0; k < size; k++)
            *out++ =
                tensor->dtype == DTYPE_BOOL ? *in != 0 : in[header->big_endian ? size - 1 - k : k];
    }
}

static Status read_npy(Arena *arena, Bytes file, const Tensor **tensor, Error *error) {
    if (!bytes_start_with(file, npy_magic) || file.length < 12)
        return fail(error, STATUS_INVALID, "this is not a NumPy array");
    size_t start = file.data[6] == 1 ? 10 : 12, length = 0;
    memcpy(&length, file.data + 8, start - 8);
    if (length > file.length - start)
        return fail(error, STATUS_INVALID, "the file is truncated");
    NpyHeader header = {0};
    TRY(parse_npy_header(bytes_string(arena, (Bytes){file.data + start, length}), &header, error));
    start += length;
    int64_t size = 0;
    if (!shape_count(header.rank, header.dims, &size) ||
        !checked_mul(size, dtype_size(header.dtype), &size))
        return fail(error, STATUS_INVALID, "the array's size overflows");
    if ((uint64_t)size != file.length - start)
        return fail(error, STATUS_INVALID, "it has %zu bytes of data, but its shape needs %lld",
                    file.length - start, (long long)size);
    Tensor *made = NULL;
    TRY(tensor_new(arena, header.dtype, header.rank, header.dims, &made, error));
    if (size > 0)
        copy_npy_data(&header, file.data + start, made);
    *tensor = made;
    return STATUS_OK;
}

static Status write_npy(Writer *writer, const Tensor *tensor, Error *error) {
    enum { PREFIX = 10, ALIGNMENT = 64 };
    if (tensor->sequence || !dtype_in(tensor->dtype, DTYPES_ALL) || !npy_types[tensor->dtype])
        return fail(error, STATUS_UNSUPPORTED, "NumPy has no %s: use .pb",
                    tensor->sequence ? "sequence of tensors" : dtype_name(tensor->dtype));
    Text header = {.arena = writer->buffer.arena};
    text_format(&header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                dtype_size(tensor->dtype) == 1 ? '|' : '<', npy_types[tensor->dtype]);
    for (int i = 0; i < tensor->rank; i++)
        text_format(&header, "%lld, ", (long long)tensor->dims[i]);
    text_add(&header, "), }");
    while ((PREFIX + header.length + 1) % ALIGNMENT != 0)
        text_add(&header, " ");
    text_add(&header, "\n");
    const uint8_t version_and_length[] = {1, 0, header.length & 255, (header.length >> 8) & 255};
    wire_put_raw(writer, bytes_of(npy_magic));
    wire_put_raw(writer, (Bytes){version_and_length, sizeof version_and_length});
    wire_put_raw(writer, bytes_of(text_string(&header)));
    wire_put_raw(writer, tensor_data(tensor));
    return STATUS_OK;
}

// ---- Either

Status tensor_file_read(Arena *arena, const char *path, const Tensor **tensor, const char **name,
                        Error *error) {
    char *bytes = NULL;
    Bytes file = {0}, stored_name = {0};
    TRY(file_read(arena, path, &bytes, &file.length, error));
    file.data = (const uint8_t *)bytes;
    Status status = path_has_ending(path, ".npy")
                        ? read_npy(arena, file, tensor, error)
                        : read_pb(arena, file, tensor, &stored_name, error);
    if (name)
        *name = bytes_string(arena, stored_name);
    return status == STATUS_OK ? status : fail_within(error, status, "%s", path);
}

Status tensor_file_write(OutputSet *set, const char *file_name, const Tensor *tensor,
                         const char *name, Error *error) {
    if (!tensor->sequence && dtype_bits(tensor->dtype) == 0)
        return fail(error, STATUS_UNSUPPORTED, "%s: the tensor's type only passes through",
                    file_name);
    Arena arena = {0};
    Writer writer = {.buffer.arena = &arena};
    Status status = STATUS_OK;
    if (path_has_ending(file_name, ".npy"))
        status = write_npy(&writer, tensor, error);
    else
        write_pb(&writer, tensor, name && *name ? name : NULL);
    if (status == STATUS_OK) {
        Bytes flat = wire_flatten(&writer);
        status = output_set_add(set, file_name, flat.data, flat.length, error);
    }
    arena_free(&arena);
    return status;
}
