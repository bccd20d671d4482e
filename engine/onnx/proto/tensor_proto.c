#include "onnx/proto/tensor_proto.h"

#include "base/checked.h"

// ---- Tensors

static Status read_shape(Bytes proto, int64_t dims[MAX_RANK], Tensor *tensor, Error *error) {
    FOR_NUMBERS (dim, proto, TENSOR_DIMS, WIRE_VARINT) {
        if (tensor->rank == MAX_RANK)
            return fail(error, STATUS_UNSUPPORTED, "its rank is above the limit of %d", MAX_RANK);
        if ((int64_t)dim.value < 0)
            return fail(error, STATUS_INVALID, "it has a negative size, %lld",
                        (long long)dim.value);
        dims[tensor->rank++] = (int64_t)dim.value;
    }
    int64_t dtype = wire_int(proto, TENSOR_DTYPE), bits = 0;
    if (dtype <= 0 || dtype >= DTYPE_NOT_A_TENSOR)
        return fail(error, STATUS_INVALID, "%lld is not an element type", (long long)dtype);
    tensor->dtype = (DType)dtype;
    const ElementType *type = element_type(dtype);
    if (!shape_count(tensor->rank, dims, &tensor->count) ||
        !checked_mul(tensor->count, type ? type->bits : 0, &bits))
        return fail(error, STATUS_INVALID, "its size overflows");
    return STATUS_OK;
}

static int64_t raw_size(const Tensor *tensor) {
    const ElementType *type = element_type(tensor->dtype);
    return type && type->bits > 0 ? ceil_div(tensor->count * type->bits, 8) : -1;
}

Status tensor_proto_raw_size(Bytes proto, int64_t *size, Error *error) {
    int64_t dims[MAX_RANK];
    Tensor tensor = {0};
    TRY(read_shape(proto, dims, &tensor, error));
    *size = raw_size(&tensor);
    return STATUS_OK;
}

static Status read_numbers(Arena *arena, Bytes proto, Tensor *tensor, Error *error) {
    const ElementType *type = element_type(tensor->dtype);
    WireType wire_type = element_wire_type(type);
    int64_t count = wire_count_numbers(proto, type->field, wire_type);
    // Each number is a byte of a packed type. Writers of text have put one element in each, and
    // such a tensor only passes through.
    bool is_packed = dtype_size(tensor->dtype) == 0;
    if (is_packed && count != raw_size(tensor))
        return STATUS_OK;
    if (!is_packed && count != tensor->count)
        return fail(error, STATUS_INVALID, "it has %lld elements, but its shape needs %lld",
                    (long long)count, (long long)tensor->count);
    Bytes packed = wire_bytes(proto, type->field);
    if (wire_type != WIRE_VARINT && count > 0 && packed.length == tensor_bytes(tensor)) {
        tensor->data = (void *)packed.data;
        return STATUS_OK;
    }
    size_t size = is_packed ? 1 : (size_t)dtype_size(tensor->dtype);
    char *out = arena_try(arena, tensor_bytes(tensor) + 1);
    if (!out)
        return fail(error, STATUS_UNSUPPORTED, "there is not enough memory for it");
    tensor->data = out;
    FOR_NUMBERS (number, proto, type->field, wire_type) {
        uint64_t bits = tensor->dtype == DTYPE_BOOL ? number.value != 0 : number.value;
        out = mempcpy(out, &bits, size);
    }
    return STATUS_OK;
}

// Kernels take a bool to be 0 or 1.
static void tidy_bools(Arena *arena, Tensor *tensor) {
    const uint8_t *bytes = tensor->data;
    int64_t clean = 0;
    while (clean < tensor->count && bytes[clean] <= 1)
        clean++;
    if (clean == tensor->count)
        return;
    uint8_t *copy = NEW_ARRAY(arena, uint8_t, tensor->count);
    for (int64_t i = 0; i < tensor->count; i++)
        copy[i] = bytes[i] != 0;
    tensor->data = copy;
}

static Status read_data(Arena *arena, DataFiles *files, Tensor *tensor, Error *error) {
    Bytes proto = tensor->origin->proto, raw = tensor_origin_raw(tensor->origin);
    bool external = tensor_is_external(proto), understood = dtype_bits(tensor->dtype) > 0;
    if (external) {
        if (!files)
            return fail(error, STATUS_UNSUPPORTED, "its data is in another file");
        TRY(data_files_open(files, proto, error));
        TRY(data_files_find(files, proto, &raw, error));
    }
    if (raw.length == 0)
        return understood ? read_numbers(arena, proto, tensor, error) : STATUS_OK;
    int64_t needed = raw_size(tensor);
    if (needed >= 0 && (uint64_t)needed != raw.length)
        return fail(error, STATUS_INVALID, "it has %zu bytes of data, but its shape needs %lld",
                    raw.length, (long long)needed);
    if (understood)
        tensor->data = (void *)raw.data;
    if (tensor->dtype == DTYPE_BOOL && !external)
        tidy_bools(arena, tensor);
    return STATUS_OK;
}

Status tensor_proto_read_apart(Arena *arena, Bytes proto, Bytes apart, DataFiles *files,
                               const Tensor **tensor, Error *error) {
    int64_t dims[MAX_RANK];
    Tensor *made = NEW(arena, Tensor);
    TRY(read_shape(proto, dims, made, error));
    if (wire_has(proto, TENSOR_SEGMENT))
        return fail(error, STATUS_UNSUPPORTED, "it is stored in segments");
    made->dims = COPY_ARRAY(arena, int64_t, dims, made->rank);
    TensorOrigin *origin = NEW(arena, TensorOrigin);
    *origin = (TensorOrigin){.tensor = made, .proto = proto, .apart = apart};
    made->origin = origin;
    TRY(read_data(arena, files, made, error));
    pages_note_glance(files ? &files->pages : NULL, proto);
    *tensor = made;
    return STATUS_OK;
}

Status tensor_proto_read(Arena *arena, Bytes proto, DataFiles *files, const Tensor **tensor,
                         Error *error) {
    return tensor_proto_read_apart(arena, proto, (Bytes){0}, files, tensor, error);
}

void tensor_proto_write_head(Writer *writer, const Tensor *tensor, const char *name) {
    for (int i = 0; i < tensor->rank; i++)
        wire_put_int(writer, TENSOR_DIMS, tensor->dims[i]);
    wire_put_int(writer, TENSOR_DTYPE, tensor->dtype);
    if (name)
        wire_put_string(writer, TENSOR_NAME, name);
}

// ---- Declarations

static Bytes declared_tensor(Bytes info) {
    return wire_bytes(wire_bytes(info, INFO_TYPE), TYPE_TENSOR);
}

Bytes info_shape(Bytes info) {
    return wire_bytes(declared_tensor(info), TENSOR_TYPE_SHAPE);
}

bool dimension_is_nameless(Bytes name) {
    return name.length == 0 || bytes_hold_nul(name) || bytes_are(name, "?") ||
           bytes_are(name, "*") || bytes_are(name, "None") || bytes_start_with(name, "-");
}

static DType declared_dtype(Bytes tensor_type) {
    int64_t dtype = wire_int(tensor_type, TENSOR_TYPE_ELEMENT);
    return dtype >= 0 && dtype < DTYPE_NOT_A_TENSOR ? (DType)dtype : DTYPE_NOT_A_TENSOR;
}

// Negative if the size is open.
static int64_t declared_size(Bytes dimension) {
    return wire_has(dimension, DIMENSION_VALUE) ? wire_int(dimension, DIMENSION_VALUE) : -1;
}

static Type other_type(Bytes type) {
    static const SequenceType any_length = {.count = -1};
    Bytes item = wire_bytes(wire_bytes(type, TYPE_SEQUENCE), CONTAINER_ELEMENT);
    Bytes tensor = wire_bytes(item, TYPE_TENSOR);
    if (tensor.data)
        return (Type){declared_dtype(tensor), RANK_UNKNOWN, NULL, &any_length};
    return type_unranked(type.length > 0 ? DTYPE_NOT_A_TENSOR : DTYPE_UNKNOWN);
}

Type info_read_unranked(Bytes info) {
    Bytes tensor = declared_tensor(info);
    return tensor.data ? type_unranked(declared_dtype(tensor))
                       : other_type(wire_bytes(info, INFO_TYPE));
}

Status info_read_type(Arena *arena, Bytes info, DimNamer *namer, void *context, Type *type,
                      Error *error) {
    Bytes shape = info_shape(info);
    *type = info_read_unranked(info);
    if (!shape.data)
        return STATUS_OK;
    Dim dims[MAX_RANK];
    int rank = 0;
    int64_t count = 1;
    FOR_REPEATED (dimension, shape, SHAPE_DIMENSION) {
        if (rank == MAX_RANK)
            return fail(error, STATUS_UNSUPPORTED, "its rank is above the limit of %d", MAX_RANK);
        int64_t size = declared_size(dimension.bytes);
        Dim dim =
            size >= 0 ? dim_of(size) : namer(context, wire_bytes(dimension.bytes, DIMENSION_NAME));
        if (dim_known(dim) && !checked_mul(count, max_i64(dim.value, 1), &count))
            return fail(error, STATUS_INVALID, "its size overflows");
        dims[rank++] = dim;
    }
    *type = type_new(arena, type->dtype, rank, dims);
    return STATUS_OK;
}

bool info_agrees(Bytes info, Type type) {
    Bytes tensor = declared_tensor(info), shape = wire_bytes(tensor, TENSOR_TYPE_SHAPE);
    DType dtype = declared_dtype(tensor);
    if (dtype != DTYPE_UNKNOWN && type.dtype != DTYPE_UNKNOWN && dtype != type.dtype)
        return false;
    if (!shape.data || type.rank == RANK_UNKNOWN)
        return true;
    int axis = 0;
    FOR_REPEATED (dimension, shape, SHAPE_DIMENSION) {
        if (axis == type.rank)
            return false;
        int64_t size = declared_size(dimension.bytes);
        Dim dim = type.dims[axis++];
        if (size >= 0 && !dim_is(dim, size) && !dim_is_vague(dim))
            return false;
    }
    return axis == type.rank;
}

static void write_dimension(Writer *writer, Dim dim) {
    Nested nested = wire_begin(writer, SHAPE_DIMENSION);
    if (dim_known(dim))
        wire_put_int(writer, DIMENSION_VALUE, dim.value);
    else if (dim_name(dim))
        wire_put_string(writer, DIMENSION_NAME, dim_name(dim));
    wire_end(writer, nested);
}

static void write_fixed_shape(Writer *writer, Bytes shape, Type type) {
    Field old = {.rest = shape};
    for (int axis = 0; axis < type.rank; axis++) {
        bool declared = wire_next_numbered(&old, SHAPE_DIMENSION);
        bool gains_name = declared && dim_name(type.dims[axis]) &&
                          dimension_is_nameless(wire_bytes(old.bytes, DIMENSION_NAME));
        if (declared &&
            (declared_size(old.bytes) >= 0 || !(dim_known(type.dims[axis]) || gains_name)))
            wire_put_raw(writer, old.whole);
        else
            write_dimension(writer, type.dims[axis]);
    }
}

// Copies a message, but for the field at the end of `path`, which is its shape.
static void copy_down_to_shape(Writer *writer, Bytes message, const uint32_t *path, Type type) {
    if (*path == 0) {
        write_fixed_shape(writer, message, type);
        return;
    }
    FOR_FIELDS (field, message)
        if (field.number != *path)
            wire_put_raw(writer, field.whole);
    Nested nested = wire_begin(writer, *path);
    copy_down_to_shape(writer, wire_bytes(message, *path), path + 1, type);
    wire_end(writer, nested);
}

Bytes info_with_sizes(Arena *arena, Bytes info, Type type) {
    static const uint32_t path[] = {INFO_TYPE, TYPE_TENSOR, TENSOR_TYPE_SHAPE, 0};
    if (type.rank == RANK_UNKNOWN || !declared_tensor(info).data || !info_agrees(info, type))
        return info;
    Writer writer = {.buffer.arena = arena};
    copy_down_to_shape(&writer, info, path, type);
    return wire_flatten(&writer);
}

static void write_tensor_type(Writer *writer, Type type) {
    Nested tensor = wire_begin(writer, TYPE_TENSOR);
    wire_put_int(writer, TENSOR_TYPE_ELEMENT, type.dtype);
    if (type.rank != RANK_UNKNOWN) {
        Nested shape = wire_begin(writer, TENSOR_TYPE_SHAPE);
        for (int axis = 0; axis < type.rank; axis++)
            write_dimension(writer, type.dims[axis]);
        wire_end(writer, shape);
    }
    wire_end(writer, tensor);
}

void info_write_type(Writer *writer, Type type) {
    if (type.dtype == DTYPE_UNKNOWN || type.dtype == DTYPE_NOT_A_TENSOR)
        return;
    Nested outer = wire_begin(writer, INFO_TYPE);
    if (type.sequence) {
        Nested sequence = wire_begin(writer, TYPE_SEQUENCE);
        Nested element = wire_begin(writer, CONTAINER_ELEMENT);
        write_tensor_type(writer, type);
        wire_end(writer, element);
        wire_end(writer, sequence);
    } else {
        write_tensor_type(writer, type);
    }
    wire_end(writer, outer);
}
