// The main graph's inputs and outputs: what the names of their dimensions mean, and the options
// that fix sizes and choose outputs.
//
// A dimension named `past + new` is taken to be that sum, just as two of one name are taken to be
// equal. No runtime enforces either, and exporters are known to misstate sums in two ways. They
// write `past + 1` for a decoder that takes any number of tokens. And they merge two decoders under
// an If, one of which is handed a dummy cache. So each term must be the whole name of some input's
// dimension, and neither the graph nor a local function may have an If.
#include "onnx/import/import.h"
#include "onnx/proto/tensor_proto.h"

// ---- Names of dimensions

Dim interface_dim(void *context, Bytes name) {
    Importer *importer = context;
    if (dimension_is_nameless(name))
        return dim_fresh(&importer->model->dims);
    const char *string = bytes_string(&importer->model->arena, name);
    const int64_t *size = map_get(&importer->sizes, string);
    return size ? dim_of(*size) : dim_named(&importer->model->dims, string);
}

static Dim input_dim(void *context, Bytes name) {
    Importer *importer = context;
    Dim whole = interface_dim(importer, name), sum = dim_of(0);
    const char *rest = dim_name(whole);
    if (!rest || !strchr(rest, '+'))
        return whole;
    while (rest) {
        const char *term = onnx_next_summand(importer->arena, &rest);
        if (!map_get(&importer->summands, term) ||
            !dim_add(&importer->model->dims, sum, interface_dim(importer, bytes_of(term)), &sum))
            return whole;
    }
    return sum;
}

const char *onnx_next_summand(Arena *arena, const char **rest) {
    const char *start = *rest + strspn(*rest, " ");
    size_t length = strcspn(start, "+");
    *rest = start[length] ? start + length + 1 : NULL;
    while (length > 0 && start[length - 1] == ' ')
        length--;
    return arena_string(arena, start, length);
}

static bool lists_if(Bytes message, uint32_t number) {
    FOR_REPEATED (node, message, number)
        if (bytes_are(wire_bytes(node.bytes, NODE_OP_TYPE), "If"))
            return true;
    return false;
}

static bool has_if(const Importer *importer, Bytes graph) {
    FOR_REPEATED (function, importer->model->origin->proto, MODEL_FUNCTION)
        if (lists_if(function.bytes, FUNCTION_NODE))
            return true;
    return lists_if(graph, GRAPH_NODE);
}

// Sets the entry of each name that an input gives a dimension. Returns whether any spells a sum.
static bool collect_names(Importer *importer, Bytes graph, Table *names, Suggestion *suggestion) {
    bool has_sum = false;
    FOR_REPEATED (input, graph, GRAPH_INPUT) {
        FOR_REPEATED (dimension, info_shape(input.bytes), SHAPE_DIMENSION) {
            Bytes name = wire_bytes(dimension.bytes, DIMENSION_NAME);
            if (dimension_is_nameless(name))
                continue;
            char *string = (char *)bytes_string(importer->arena, name);
            *map_slot(names, string) = string;
            has_sum |= strchr(string, '+') != NULL;
            if (suggestion)
                suggestion_offer(suggestion, string);
        }
    }
    return has_sum;
}

// ---- Sizes that the user fixes

static Bytes declaration_named(Bytes graph, uint32_t number, const char *name) {
    FOR_REPEATED (info, graph, number)
        if (bytes_are(wire_bytes(info.bytes, INFO_NAME), name))
            return info.bytes;
    return (Bytes){0};
}

static Status refuse_name(Importer *importer, Bytes graph, uint32_t number, const char *what,
                          Suggestion suggestion) {
    FOR_REPEATED (info, graph, number)
        suggestion_offer(&suggestion,
                         bytes_string(importer->arena, wire_bytes(info.bytes, INFO_NAME)));
    if (suggestion.best)
        return fail(importer->error, STATUS_INVALID, "the model has no %s '%s'; did you mean '%s'?",
                    what, suggestion.word, suggestion.best);
    return fail(importer->error, STATUS_INVALID, "the model has no %s '%s'", what, suggestion.word);
}

// False if the name has been given another size.
static bool fix_size(Importer *importer, const char *name, const int64_t *size) {
    void **slot = map_slot(&importer->sizes, name);
    *slot = *slot ? *slot : (void *)size;
    return *(const int64_t *)*slot == *size;
}

static Dim unfixed_dim(void *context, Bytes name) {
    Importer *importer = context;
    return dimension_is_nameless(name)
               ? dim_fresh(&importer->model->dims)
               : dim_named(&importer->model->dims, bytes_string(&importer->model->arena, name));
}

static Dim wanted_dim(Importer *importer, const InputShape *shape, int axis, DimNamer *namer) {
    const char *name = shape->names ? shape->names[axis] : NULL;
    return shape->dims[axis] >= 0 ? dim_of(shape->dims[axis])
                                  : namer(importer, bytes_of(name ? name : ""));
}

static Status fix_input(Importer *importer, Bytes info, const InputShape *shape) {
    int64_t numbers[MAX_RANK], count = 0;
    Dim dims[MAX_RANK];
    for (int axis = 0; axis < shape->rank && axis < MAX_RANK; axis++) {
        numbers[axis] = shape->dims[axis] < 0 ? 1 : shape->dims[axis];
        dims[axis] = wanted_dim(importer, shape, axis, unfixed_dim);
    }
    if (shape->rank > MAX_RANK || !shape_count(shape->rank, numbers, &count))
        return fail(importer->error, STATUS_INVALID, "the shape that is given for it is too large");
    Type declared;
    TRY(info_read_type(importer->arena, info, unfixed_dim, importer, &declared, importer->error));
    bool fits = !declared.sequence && declared.dtype != DTYPE_NOT_A_TENSOR &&
                (declared.rank == RANK_UNKNOWN || declared.rank == shape->rank);
    for (int axis = 0; fits && axis < declared.rank; axis++) {
        Dim own = declared.dims[axis];
        // A number cannot be made symbolic, since the model's constants may depend on it.
        if (dim_known(own))
            fits = dim_same(own, dims[axis]) || dim_is_vague(dims[axis]);
        else if (dim_name(own) && shape->dims[axis] >= 0)
            fits = fix_size(importer, dim_name(own), &shape->dims[axis]);
    }
    if (fits)
        return STATUS_OK;
    Type wanted = type_new(importer->arena, declared.dtype, shape->rank, dims);
    return fail(importer->error, STATUS_INVALID, "it is %s, which cannot be %s",
                type_string(importer->arena, declared), type_string(importer->arena, wanted));
}

static Status fix_dimension(Importer *importer, Bytes graph, const InputShape *shape) {
    Table names = {.arena = importer->arena};
    Suggestion suggestion = {.word = shape->name};
    collect_names(importer, graph, &names, &suggestion);
    if (!map_get(&names, shape->name))
        return refuse_name(importer, graph, GRAPH_INPUT, "input or dimension", suggestion);
    if (shape->rank != 1 || shape->dims[0] < 0)
        return fail(importer->error, STATUS_INVALID, "the dimension '%s' takes one number",
                    shape->name);
    if (!fix_size(importer, shape->name, shape->dims))
        return fail(importer->error, STATUS_INVALID, "the dimension '%s' is given two sizes",
                    shape->name);
    return STATUS_OK;
}

Status interface_read_sizes(Importer *importer, Bytes graph) {
    Table names = {.arena = importer->arena};
    if (collect_names(importer, graph, &names, NULL) && !has_if(importer, graph))
        importer->summands = names;
    for (int i = 0; i < importer->options.shape_count; i++) {
        const InputShape *shape = &importer->options.shapes[i];
        Bytes info = declaration_named(graph, GRAPH_INPUT, shape->name);
        Status status =
            info.data ? fix_input(importer, info, shape) : fix_dimension(importer, graph, shape);
        if (status != STATUS_OK && info.data)
            return fail_within(importer->error, import_blame(importer, status, info), "input '%s'",
                               shape->name);
        TRY(status);
    }
    return STATUS_OK;
}

Status interface_input_type(Importer *importer, Bytes info, Type *type) {
    Arena *arena = &importer->model->arena;
    TRY(info_read_type(arena, info, input_dim, importer, type, importer->error));
    for (int i = 0; i < importer->options.shape_count; i++) {
        const InputShape *shape = &importer->options.shapes[i];
        if (!bytes_are(wire_bytes(info, INFO_NAME), shape->name))
            continue;
        Dim dims[MAX_RANK];
        for (int axis = 0; axis < shape->rank; axis++)
            dims[axis] = type->rank == shape->rank && !dim_is_vague(type->dims[axis])
                             ? type->dims[axis]
                             : wanted_dim(importer, shape, axis, interface_dim);
        *type = type_new(arena, type->dtype, shape->rank, dims);
    }
    return STATUS_OK;
}

// ---- Outputs that the user chooses

static Status declare_inner(Importer *importer, const NameScope *scope, Bytes graph,
                            const char *name, Bytes *info) {
    const NameEntry *binding = scope_find(scope, bytes_of(name));
    if (!binding || !binding->value)
        return refuse_name(importer, graph, GRAPH_OUTPUT, "tensor", (Suggestion){.word = name});
    Type type = binding->value->type;
    if (type.dtype == DTYPE_UNKNOWN || type.dtype == DTYPE_NOT_A_TENSOR)
        return fail(importer->error, STATUS_UNSUPPORTED,
                    "'%s' cannot become an output, since its type is not known", name);
    Writer writer = {.buffer.arena = &importer->model->arena};
    wire_put_string(&writer, INFO_NAME, name);
    info_write_type(&writer, type);
    *info = wire_flatten(&writer);
    return STATUS_OK;
}

Status interface_outputs(Importer *importer, const NameScope *scope, Bytes graph, BytesVec *infos) {
    const LoadOptions *options = &importer->options;
    if (scope->graph->parent || options->output_count == 0) {
        FOR_REPEATED (output, graph, GRAPH_OUTPUT)
            PUSH(importer->arena, *infos, output.bytes);
        return STATUS_OK;
    }
    Table seen = {.arena = importer->arena};
    for (int i = 0; i < options->output_count; i++) {
        const char *name = options->outputs[i];
        Bytes info = declaration_named(graph, GRAPH_OUTPUT, name);
        if (!info.data)
            TRY(declare_inner(importer, scope, graph, name, &info));
        if (!map_get(&seen, name))
            PUSH(importer->arena, *infos, info);
        *map_slot(&seen, name) = importer;
    }
    return STATUS_OK;
}
