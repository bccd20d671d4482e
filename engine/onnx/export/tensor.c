// Tensors that were external stay so. In a model that has such tensors, or is too large for one
// protobuf, new tensors join them unless they are small. ONNX's shape inference cannot read
// external data, so the parameters of nodes stay in the graph, as do lists of integers, which may
// be sizes.
#include "onnx/export/export.h"
#include "onnx/proto/tensor_proto.h"

enum { SMALLEST_EXTERNAL = 1024, PAGE = 4096, PAGE_ALIGNED_FROM = 65536, ALIGNMENT = 64 };
enum { MAX_SIZES = 1 << 20 }; // In bytes.
enum { SMALLEST_APART = 16 << 10 };

// What lies in a file is copied at once, since only the writer checks that the file has not
// changed.
static void write_raw(Exporter *exporter, Bytes data) {
    if (exporter->raw_apart && data.length >= SMALLEST_APART &&
        !pages_file_holding(model_pages(exporter->model), data))
        *exporter->raw_apart = data;
    else
        wire_put_bytes(&exporter->writer, TENSOR_RAW, data);
}

static void write_entry(Writer *writer, const char *key, const char *value) {
    Nested nested = wire_begin(writer, TENSOR_EXTERNAL);
    wire_put_string(writer, ENTRY_KEY, key);
    wire_put_string(writer, ENTRY_VALUE, value);
    wire_end(writer, nested);
}

static void write_external(Exporter *exporter, Bytes data) {
    size_t alignment = data.length >= PAGE_ALIGNED_FROM ? PAGE : ALIGNMENT;
    size_t offset = (exporter->data_length + alignment - 1) / alignment * alignment;
    PUSH(exporter->arena, exporter->chunks, (DataChunk){offset, data});
    exporter->data_length = offset + data.length;
    Writer *writer = &exporter->writer;
    write_entry(writer, "location", exporter->location);
    write_entry(writer, "offset", arena_format(exporter->arena, "%zu", offset));
    write_entry(writer, "length", arena_format(exporter->arena, "%zu", data.length));
    wire_put_int(writer, TENSOR_LOCATION, LOCATION_EXTERNAL);
}

static bool has_external_data(const Exporter *exporter) {
    return exporter->model->origin && exporter->model->origin->data.files.count > 0;
}

static bool moves_data(const Exporter *exporter) {
    return exporter->location || exporter->whole;
}

static bool is_parameter(const Exporter *exporter, const char *name) {
    return name && map_get(&exporter->parameters, name);
}

static bool is_worth_moving(const Exporter *exporter, int64_t dtype, int64_t rank, Bytes data,
                            const char *name) {
    bool may_be_sizes = dtype == DTYPE_INT64 && rank <= 1 && data.length <= MAX_SIZES;
    return data.length >= SMALLEST_EXTERNAL && !may_be_sizes && !is_parameter(exporter, name);
}

static bool is_data_field(uint32_t number) {
    return (number >= TENSOR_FLOATS && number <= TENSOR_UINT64S && number != TENSOR_NAME) ||
           number == TENSOR_EXTERNAL || number == TENSOR_LOCATION;
}

// The fields of a TensorProto from the file. `data` is its raw data, if that is known.
static Status copy_tensor(Exporter *exporter, const TensorOrigin *origin, Bytes data,
                          const char *name) {
    Writer *writer = &exporter->writer;
    Bytes proto = origin->proto;
    bool external = tensor_is_external(proto);
    if (!data.data)
        data = tensor_origin_raw(origin);
    bool moves = moves_data(exporter) &&
                 (external || (exporter->all_external &&
                               is_worth_moving(exporter, wire_int(proto, TENSOR_DTYPE),
                                               wire_count_numbers(proto, TENSOR_DIMS, WIRE_VARINT),
                                               data, name)));
    if (moves && external)
        TRY(data_files_find(&exporter->model->origin->data, proto, &data, exporter->error));
    // Raw data that was apart, or may be set apart, is written anew where protobuf would put it.
    bool anew =
        !moves && (origin->apart.data || (exporter->raw_apart && wire_has(proto, TENSOR_RAW)));
    bool pending = anew;
    FOR_FIELDS (field, proto) {
        if (pending && field.number >= TENSOR_RAW) {
            write_raw(exporter, tensor_origin_raw(origin));
            pending = false;
        }
        if (name && field.number == TENSOR_NAME)
            wire_put_string(writer, TENSOR_NAME, name);
        else if (moves ? !is_data_field(field.number) : !anew || field.number != TENSOR_RAW)
            wire_put_raw(writer, field.whole);
    }
    if (pending)
        write_raw(exporter, tensor_origin_raw(origin));
    if (name && !wire_has(proto, TENSOR_NAME))
        wire_put_string(writer, TENSOR_NAME, name);
    pages_note_glance(model_pages(exporter->model), proto);
    if (moves && (exporter->whole || is_parameter(exporter, name)))
        write_raw(exporter, data);
    else if (moves && data.length > 0)
        write_external(exporter, data);
    return STATUS_OK;
}

static Status copy_sparse(Exporter *exporter, Bytes proto, const char *name) {
    FOR_FIELDS (field, proto) {
        if (field.number != SPARSE_VALUES) {
            TRY(export_copy(exporter, MESSAGE_SPARSE, &field));
            continue;
        }
        Nested nested = wire_begin(&exporter->writer, SPARSE_VALUES);
        TRY(copy_tensor(exporter, &(TensorOrigin){.proto = field.bytes}, (Bytes){0}, name));
        wire_end(&exporter->writer, nested);
    }
    return STATUS_OK;
}

// `old`, which may be NULL, is of the tensor whose place it takes.
static Status write_tensor(Exporter *exporter, const Tensor *tensor, const TensorOrigin *old,
                           const char *name) {
    Bytes data = tensor_data(tensor);
    if (tensor->sequence || dtype_bits(tensor->dtype) == 0)
        return fail(exporter->error, STATUS_UNSUPPORTED, "the constant '%s' is not a plain tensor",
                    name ? name : "");
    tensor_proto_write_head(&exporter->writer, tensor, name);
    if (old)
        FOR_FIELDS (field, old->proto)
            if (field.number > TENSOR_UINT64S && !is_data_field(field.number))
                wire_put_raw(&exporter->writer, field.whole);
    bool joins = exporter->all_external || (!old && has_external_data(exporter));
    bool stays =
        old && tensor_is_external(old->proto) && data.length > 0 && !is_parameter(exporter, name);
    if (exporter->location &&
        (stays || (joins && is_worth_moving(exporter, tensor->dtype, tensor->rank, data, name))))
        write_external(exporter, data);
    else
        write_raw(exporter, data);
    return STATUS_OK;
}

Status export_tensor(Exporter *exporter, uint32_t number, const Tensor *tensor, const char *name) {
    // What only passes through cannot have been changed, whoever made this copy of it.
    const TensorOrigin *origin =
        tensor->origin && (tensor->origin->tensor == tensor || dtype_size(tensor->dtype) == 0)
            ? tensor->origin
            : NULL;
    bool sparse = origin && origin->sparse;
    Nested nested = wire_begin(&exporter->writer, sparse ? GRAPH_SPARSE_INITIALIZER : number);
    if (sparse)
        TRY(copy_sparse(exporter, origin->proto, name));
    else if (origin && !origin->replaced)
        TRY(copy_tensor(exporter, origin, tensor_data(tensor), name));
    else
        TRY(write_tensor(exporter, tensor, origin, name));
    wire_end(&exporter->writer, nested);
    return STATUS_OK;
}

Status export_initializer(Exporter *exporter, const Graph *graph, const Tensor *tensor,
                          const char *name) {
    BytesVec *apart = exporter->apart;
    if (apart && !graph->parent && !(tensor->origin && tensor->origin->sparse)) {
        PUSH(exporter->arena, *apart, (Bytes){0});
        exporter->raw_apart = &apart->items[apart->count - 1];
    }
    Status status = export_tensor(exporter, GRAPH_INITIALIZER, tensor, name);
    exporter->raw_apart = NULL;
    return status;
}

Status export_copy(Exporter *exporter, Message parent, const Field *field) {
    Message message = schema_child(parent, field->number);
    if (message == MESSAGE_NONE || !moves_data(exporter) || !has_external_data(exporter)) {
        wire_put_raw(&exporter->writer, field->whole);
        return STATUS_OK;
    }
    Nested nested = wire_begin(&exporter->writer, field->number);
    if (message == MESSAGE_TENSOR)
        TRY(copy_tensor(exporter, &(TensorOrigin){.proto = field->bytes}, (Bytes){0}, NULL));
    else
        FOR_FIELDS (inner, field->bytes)
            TRY(export_copy(exporter, message, &inner));
    wire_end(&exporter->writer, nested);
    return STATUS_OK;
}
