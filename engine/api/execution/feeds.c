// Tensors from and to files, and binding them to a graph's inputs.
#include "api/execution/feeds.h"

#include <unistd.h>

#include "base/checked.h"
#include "base/file.h"

// Reads STEM.pb or STEM.npy if there is one. `name` stands in for a name in the file.
static Status read_feed(Arena *arena, RunFiles *files, const char *stem, const char *name,
                        FeedVec *feeds, PathList *paths, Error *error) {
    const char *pb = arena_format(arena, "%s.pb", stem), *npy = arena_format(arena, "%s.npy", stem);
    bool has_pb = access(pb, F_OK) == 0, has_npy = access(npy, F_OK) == 0;
    if (has_pb && has_npy)
        return fail(error, STATUS_INVALID, "%s and %s are both there; keep one", pb, npy);
    if (!has_pb && !has_npy)
        return STATUS_OK;
    const char *path = has_pb ? pb : npy;
    run_files_add(files, path, INPUT_TENSOR);
    Feed feed;
    Status status = tensor_file_read(arena, path, &feed.tensor, &feed.name, error);
    if (status != STATUS_OK)
        return strstr(error->message, path) ? status : fail_within(error, status, "%s", path);
    if (!*feed.name)
        feed.name = name;
    PUSH(arena, *paths, path);
    PUSH(arena, *feeds, feed);
    return STATUS_OK;
}

static bool is_numbered(const char *name) {
    const char *number = string_starts_with(name, "input_") ? name + strlen("input_") : "";
    return *number && !number[strspn(number, "0123456789")];
}

static Status copy_feed(Arena *arena, const RewriteTensor *given, const Graph *graph, Feed *feed,
                        Error *error) {
    bool known = !given->name;
    for (int i = 0; i < graph->inputs.count && !known; i++)
        known = string_equal(given->name, graph->inputs.items[i]->name);
    if (!known)
        return fail(error, STATUS_INVALID, "the model has no input '%s'", given->name);
    DType dtype = (DType)given->dtype;
    if (!dtype_bits(dtype))
        return fail(error, STATUS_UNSUPPORTED, "its type, %d, is not supported", given->dtype);
    int64_t count, bits;
    if (given->rank < 0 || given->rank > MAX_RANK || (given->rank && !given->dims) ||
        !shape_count(given->rank, given->dims, &count) ||
        !checked_mul(count, dtype_bits(dtype), &bits))
        return fail(error, STATUS_INVALID, "its shape is invalid");
    int64_t bytes = ceil_div(bits, 8);
    size_t length = given->data ? given->length : 0;
    if (length != (size_t)bytes)
        return fail(error, STATUS_INVALID, "it has %zu bytes, but its shape needs %lld", length,
                    (long long)bytes);
    Tensor *tensor;
    TRY(tensor_new(arena, dtype, given->rank, given->dims, &tensor, error));
    if (length)
        memcpy(tensor->data, given->data, length);
    for (size_t i = 0; dtype == DTYPE_BOOL && i < length; i++) // The kernels expect 0 or 1.
        ((unsigned char *)tensor->data)[i] = ((const unsigned char *)given->data)[i] != 0;
    *feed = (Feed){given->name ? given->name : "", tensor};
    return STATUS_OK;
}

Status feeds_read(Task *task, const Graph *graph, FeedVec *feeds, Error *error) {
    Arena *arena = task->arena;
    for (size_t i = 0; i < task->options.tensor_count; i++) {
        Feed feed = {0};
        Status status = copy_feed(arena, &task->options.tensors[i], graph, &feed, error);
        if (status != STATUS_OK)
            return fail_within(error, status, "input tensor %zu", i);
        PUSH(arena, *feeds, feed);
    }
    if (task->options.tensors)
        return STATUS_OK;
    return feeds_read_folder(arena, task->files, task->options.inputs, graph, feeds, &(PathList){0},
                             error);
}

Status feeds_read_folder(Arena *arena, RunFiles *files, const char *folder, const Graph *graph,
                         FeedVec *feeds, PathList *paths, Error *error) {
    if (!folder_exists(folder))
        return fail(error, STATUS_INVALID, "--inputs: there is no folder '%s'", folder);
    // One number too many, so that a file too many is noticed.
    for (int i = 0; i <= graph->inputs.count; i++)
        TRY(read_feed(arena, files, arena_format(arena, "%s/input_%d", folder, i), "", feeds, paths,
                      error));
    for (int i = 0; i < graph->inputs.count; i++) {
        const char *name = graph->inputs.items[i]->name;
        if (!strchr(name, '/') && !is_numbered(name))
            TRY(read_feed(arena, files, arena_format(arena, "%s/%s", folder, name), name, feeds,
                          paths, error));
    }
    return STATUS_OK;
}

Status feeds_write_inputs(const RunFiles *files, const char *folder, FeedVec feeds, Error *error) {
    OutputSet set;
    TRY(output_set_start(files, folder, "input_+([0-9]).pb", &set, error));
    Status status = STATUS_OK;
    for (int i = 0; i < feeds.count && status == STATUS_OK; i++)
        status = tensor_file_write(&set, arena_format(&set.arena, "input_%d.pb", i),
                                   feeds.items[i].tensor, feeds.items[i].name, error);
    return output_set_finish(&set, status, error);
}

Status feeds_write_outputs(const RunFiles *files, const char *folder, const Graph *graph,
                           const Tensor *const *outputs, Error *error) {
    OutputSet set;
    TRY(output_set_start(files, folder, "output_+([0-9]).pb", &set, error));
    Status status = STATUS_OK;
    for (int i = 0; outputs && i < graph->results->input_count && status == STATUS_OK; i++)
        status = tensor_file_write(&set, arena_format(&set.arena, "output_%d.pb", i), outputs[i],
                                   graph->ports[i].name, error);
    return output_set_finish(&set, status, error);
}

// ---- Binding

typedef struct KnownSize {
    Dim dim;
    int64_t size;
} KnownSize;

static bool is_size_of(const void *known, const void *dim) {
    return dim_same(((const KnownSize *)known)->dim, *(const Dim *)dim);
}

int64_t feeds_settle_size(KnownSizes *known, Dim dim, int64_t size) {
    if (dim_known(dim))
        return dim.value;
    uint64_t hash = dim_hash(0, dim);
    const KnownSize *earlier = table_find(known, hash, is_size_of, &dim);
    if (!earlier)
        table_add(known, hash, COPY_ARRAY(known->arena, KnownSize, (&(KnownSize){dim, size}), 1));
    return earlier ? earlier->size : size;
}

static Status check_type(Arena *arena, KnownSizes *known, const Value *input, const Tensor *tensor,
                         Error *error) {
    Type type = input->type;
    const char *aside = "";
    bool fits = !type.sequence == !tensor->sequence &&
                (type.sequence || type.dtype == DTYPE_UNKNOWN || type.dtype == tensor->dtype) &&
                (type.rank == RANK_UNKNOWN || type.rank == tensor->rank);
    for (int axis = 0; fits && axis < type.rank; axis++) {
        int64_t size = feeds_settle_size(known, type.dims[axis], tensor->dims[axis]);
        fits = size == tensor->dims[axis];
        if (!fits && dim_name(type.dims[axis]))
            aside = arena_format(arena, ", and %s is %lld elsewhere", dim_name(type.dims[axis]),
                                 (long long)size);
    }
    if (fits)
        return STATUS_OK;
    return fail(error, STATUS_INVALID, "input '%s' is %s, but its tensor is %s%s", input->name,
                type_string(arena, type), type_string(arena, type_of_tensor(arena, tensor)), aside);
}

// Leaves in `rest` the feeds that have no input's name.
static Status bind_by_name(Arena *arena, FeedVec *feeds, const Graph *graph, const Tensor **inputs,
                           Feed **rest, int *rest_count, Error *error) {
    Table places = {.arena = arena};
    for (int i = 0; i < graph->inputs.count; i++)
        *map_slot(&places, graph->inputs.items[i]->name) = &inputs[i];
    for (int i = 0; i < feeds->count; i++) {
        Feed *feed = &feeds->items[i];
        const Tensor **place = map_get(&places, feed->name);
        if (place && *place)
            return fail(error, STATUS_INVALID, "two tensors are named '%s'", feed->name);
        if (place)
            *place = feed->tensor;
        else
            rest[(*rest_count)++] = feed;
    }
    return STATUS_OK;
}

// Inputs with defaults are passed over, unless there are more feeds than other inputs.
static Status bind_in_order(Feed **rest, int count, const Graph *graph, const Tensor **inputs,
                            Error *error) {
    int required = 0, next = 0;
    for (int i = 0; i < graph->inputs.count; i++)
        required += !inputs[i] && !graph->inputs.items[i]->initial;
    for (int i = 0; i < graph->inputs.count && next < count; i++) {
        const Value *input = graph->inputs.items[i];
        if (inputs[i] || (input->initial && count <= required))
            continue;
        rest[next]->name = input->name;
        inputs[i] = rest[next++]->tensor;
    }
    if (next < count)
        return fail(error, STATUS_INVALID, "there are more tensors than the model's %d input%s",
                    graph->inputs.count, graph->inputs.count == 1 ? "" : "s");
    return STATUS_OK;
}

Status feeds_bind(Arena *arena, FeedVec *feeds, const Graph *graph, const Tensor ***inputs,
                  Error *error) {
    const Tensor **bound = NEW_ARRAY(arena, const Tensor *, graph->inputs.count);
    Feed **rest = NEW_ARRAY(arena, Feed *, feeds->count);
    int rest_count = 0;
    TRY(bind_by_name(arena, feeds, graph, bound, rest, &rest_count, error));
    TRY(bind_in_order(rest, rest_count, graph, bound, error));
    KnownSizes known = {.arena = arena};
    for (int i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        if (bound[i])
            TRY(check_type(arena, &known, input, bound[i], error));
        else if (!input->initial)
            return fail(error, STATUS_INVALID, "there is no tensor for input '%s'", input->name);
    }
    *inputs = bound;
    return STATUS_OK;
}
