// Opening and closing model files, and telling the user what is wrong with one.
#include <sys/stat.h>

#include "onnx/import/import.h"
#include "onnx/text/parse.h"

// ---- Files that are something else

static bool holds(Bytes bytes, const char *part) {
    return memmem(bytes.data, bytes.length, part, strlen(part)) != NULL;
}

static bool is_text(Bytes head) {
    for (size_t i = 0; i < head.length; i++)
        if (head.data[i] < ' ' && !holds(bytes_of("\t\r\n"), (char[]){(char)head.data[i], '\0'}))
            return false;
    return !bytes_hold_nul(head);
}

// What a file is, if its first bytes say so; otherwise NULL.
static const char *identify_by_signature(Bytes file) {
    static const struct {
        const char *start, *verdict;
    } signatures[] = {
        {"version https://git-lfs", "this is a Git LFS pointer, not the model: run `git lfs pull`"},
        {"PK\3\4", "this is a zip archive, such as a PyTorch checkpoint, not an ONNX model: "
                   "export it with torch.onnx.export"},
        {"\x80\2", "this is a Python pickle, such as a PyTorch checkpoint, not an ONNX model"},
        {"\x80\3", "this is a Python pickle, such as a PyTorch checkpoint, not an ONNX model"},
        {"\x80\4", "this is a Python pickle, such as a PyTorch checkpoint, not an ONNX model"},
        {"\x80\5", "this is a Python pickle, such as a PyTorch checkpoint, not an ONNX model"},
        {"\x89HDF", "this is an HDF5 file, such as a Keras model, not an ONNX model"},
        {"\x93NUMPY", "this is a NumPy array, not an ONNX model"},
        {"GGUF", "this is a GGUF file, not an ONNX model"},
        {"\x1f\x8b", "this is a gzip file, not an ONNX model: unpack it first"},
        {"\xfd"
         "7zXZ",
         "this is an xz file, not an ONNX model: unpack it first"},
        {"\xff\xfe", "this is UTF-16 text, not a binary ONNX model"},
    };
    for (int i = 0; i < COUNT_OF(signatures); i++)
        if (bytes_start_with(file, signatures[i].start))
            return signatures[i].verdict;
    return file.length == 0 ? "the file is empty" : NULL;
}

static bool starts_as_model(Bytes file) {
    Field first = {.rest = file};
    return wire_next(&first) && first.number == MODEL_IR_VERSION && first.type == WIRE_VARINT &&
           first.value < 100;
}

// What a file that should be text seems to be instead; NULL if it may be text.
static const char *identify_misnamed(Bytes file) {
    if (starts_as_model(file))
        return "this is a binary ONNX model, not text: name it .onnx";
    // Text starts with its graph's name if it has no header, and that may be any word.
    return holds(file, "=>") && !bytes_hold_nul(file) ? NULL : identify_by_signature(file);
}

// What a file that does not load seems to be; NULL if that is a binary model.
static const char *identify(Bytes file) {
    if (identify_by_signature(file))
        return identify_by_signature(file);
    Bytes head = {file.data, file.length < 256 ? file.length : 256};
    if (head.length > 10 && head.data[7] == 0 && head.data[8] == '{' && head.data[9] == '"')
        return "this is a safetensors file, which holds weights and no ONNX graph";
    if (is_text(head))
        return holds(head, "=>") || holds(head, "ir_version") || head.data[0] == '#'
                   ? "this is text, not a binary ONNX model: if it is ONNX text, name it .onnxtxt"
                   : "this is text, not a binary ONNX model";
    return starts_as_model(file) || wire_has(file, MODEL_GRAPH) ? NULL
                                                                : "this is not an ONNX model";
}

// ---- Loading

typedef struct Loading {
    const char *path;
    const ParsedText *text; // NULL for a binary file.
    Diagnostics *diagnostics;
    Arena arena;
    Importer importer;
} Loading;

static void complain(const Loading *loading, bool is_error, const uint8_t *culprit,
                     const char *message) {
    Span span;
    if (loading->text && parsed_text_locate(loading->text, culprit, &span))
        (is_error ? report_error_at : report_warning_at)(
            loading->diagnostics, loading->text->source, span, "%s", message);
    else
        (is_error ? report_error : report_warning)(loading->diagnostics, loading->path, "%s",
                                                   message);
}

static void warn(Loading *loading) {
    const Model *model = loading->importer.model;
    const BytesVec *stale = &loading->importer.stale_outputs;
    for (int i = 0, next = 0; i < model->graph->results->input_count && next < stale->count; i++) {
        const Port *port = &model->graph->ports[i];
        if (!bytes_are(wire_bytes(stale->items[next], INFO_NAME), port->name))
            continue;
        complain(
            loading, false, stale->items[next++].data,
            arena_format(&loading->arena, "output '%s' is declared as %s, but is %s", port->name,
                         type_string(&loading->arena, port->declared),
                         type_string(&loading->arena, model->graph->results->inputs[i]->type)));
    }
    if (model->opset > LAST_SURVEYED_OPSET)
        complain(loading, false, NULL,
                 arena_format(&loading->arena,
                              "opset %d is newer than %d, so the standard ops only pass through",
                              model->opset, LAST_SURVEYED_OPSET));
    if (wire_has(model->origin->proto, MODEL_TRAINING))
        complain(loading, false, NULL,
                 "the training graphs are kept as they are: check that the values which they read "
                 "from the main graph survive");
}

// Functions and nodes that pass through may hold external tensors that nothing has read.
static Status open_all_data(Importer *importer, const BytesVec *external) {
    DataFiles *files = &importer->model->origin->data;
    for (int i = 0; i < external->count; i++) {
        Bytes tensor = external->items[i], data;
        if (data_files_open(files, tensor, importer->error) != STATUS_OK ||
            data_files_find(files, tensor, &data, importer->error) != STATUS_OK)
            return fail_within(importer->error, import_blame(importer, STATUS_INVALID, tensor),
                               "tensor '%.*s'", SHOWN(wire_bytes(tensor, TENSOR_NAME)));
    }
    return STATUS_OK;
}

// Where inlining is only preferred, a failure in it must not cost the model. Another opset needs
// it.
static Status import_either_way(Importer *importer) {
    Importer fresh = *importer;
    Model *model = importer->model;
    Status status = import_model(importer);
    ModelOrigin *origin = model->origin;
    bool moves = fresh.options.opset && fresh.options.opset != origin->opset;
    if (status == STATUS_OK || importer->inlined == 0 || fresh.options.inline_functions || moves)
        return status;
    *importer = fresh;
    importer->options.prefer_inlining = origin->inlines = false;
    origin->custom_ops.count = 0;
    model->graph = graph_new(model, NULL);
    return import_model(importer);
}

static Status validate_and_import(Loading *loading) {
    Importer *importer = &loading->importer;
    Model *model = importer->model;
    BytesVec external = {0};
    Status status = schema_validate(&model->origin->proto, MESSAGE_MODEL, &model->arena, &external,
                                    &model->origin->data.pages, importer->error);
    Bytes proto = model->origin->proto;
    if (!loading->text && (status != STATUS_OK || !wire_has(proto, MODEL_GRAPH))) {
        const char *verdict = identify(proto);
        if (verdict)
            return fail(importer->error, STATUS_INVALID, "%s", verdict);
    }
    TRY(status);
    TRY(import_either_way(importer));
    return open_all_data(importer, &external);
}

// Takes a model whose origin holds the bytes. On failure, closes it and returns NULL.
static Model *finish_loading(Model *model, Loading *loading, const LoadOptions *options) {
    Arena scratch = {0}, *arena = &loading->arena;
    Error error;
    loading->importer = (Importer){.model = model,
                                   .options = options ? *options : (LoadOptions){0},
                                   .arena = arena,
                                   .builder = builder_for(model, &scratch, &error),
                                   .names.arena = arena,
                                   .sizes.arena = arena,
                                   .summands.arena = arena,
                                   .functions.arena = arena,
                                   .node_cache.arena = arena,
                                   .error = &error};
    loading->importer.builder.avoids_open_results = !loading->importer.options.settle_open_results;
    loading->importer.builder.types = type_cache_new(arena);
    bool loaded = validate_and_import(loading) == STATUS_OK;
    if (loaded)
        warn(loading);
    else
        complain(loading, true, loading->importer.culprit, error.message);
    loading->importer = (Importer){0};
    arena_free(&scratch);
    arena_free(arena);
    if (!loaded)
        onnx_close(model);
    return loaded ? model : NULL;
}

static Model *model_for(const char *path, const OpTable *ops, const LoadOptions *options) {
    Model *model = model_new(ops, DEFAULT_OPSET);
    model->origin = NEW(&model->arena, ModelOrigin);
    model->origin->file.descriptor = -1;
    DataFiles *data = &model->origin->data;
    *data = data_files_beside(&model->arena, path, options ? options->files : NULL);
    if (options && options->bytes) {
        for (int i = 0; i < options->apart_count; i++)
            model->origin->apart_length += options->apart[i].length;
        data->in_memory = true;
        data->folder = options->folder && *options->folder
                           ? arena_format(&model->arena, "%s/", options->folder)
                           : NULL;
    }
    return model;
}

Model *onnx_load_text(const Source *source, const OpTable *ops, const LoadOptions *options,
                      Diagnostics *diagnostics) {
    const char *verdict = identify_misnamed((Bytes){(const uint8_t *)source->text, source->length});
    if (verdict) {
        report_error(diagnostics, source->path, "%s", verdict);
        return NULL;
    }
    Model *model = model_for(source->path, ops, options);
    ParsedText text;
    if (!text_parse(source, &model->arena, diagnostics, &text)) {
        onnx_close(model);
        return NULL;
    }
    model->origin->proto = text.proto;
    model->origin->length = source->length;
    Loading loading = {.path = source->path, .text = &text, .diagnostics = diagnostics};
    return finish_loading(model, &loading, options);
}

Model *onnx_load_bytes(const char *path, const void *bytes, size_t length, const OpTable *ops,
                       const LoadOptions *options, Diagnostics *diagnostics) {
    Model *model = model_for(path, ops, options);
    model->origin->proto = (Bytes){bytes, length};
    model->origin->length = length;
    return finish_loading(model, &(Loading){.path = path, .diagnostics = diagnostics}, options);
}

// Whatever is not mapped is in `arena`, or with the run's files.
static Status read_model(Arena *arena, const char *path, const LoadOptions *options,
                         MappedFile *file, Error *error) {
    if (options && options->bytes) {
        *file = (MappedFile){options->bytes, options->length, .descriptor = -1};
        return STATUS_OK;
    }
    RunFiles *files = options ? options->files : NULL;
    run_files_add(files, path, INPUT_MODEL);
    struct stat facts; // A device such as /dev/zero may never end, and file_map refuses it.
    if (path_descriptor(path) < 0 && (stat(path, &facts) != 0 || !S_ISFIFO(facts.st_mode)))
        return file_map(path, file, error);
    char *bytes = NULL;
    TRY(run_files_read_stream(files, arena, path, &bytes, &file->length, error));
    file->bytes = (const unsigned char *)bytes;
    return STATUS_OK;
}

Model *onnx_load(const char *path, const OpTable *ops, const LoadOptions *options,
                 Diagnostics *diagnostics) {
    enum { TELLING_BYTES = 32 };
    Model *model = model_for(path, ops, options);
    ModelOrigin *origin = model->origin;
    Error error;
    if (read_model(&model->arena, path, options, &origin->file, &error) != STATUS_OK) {
        report_error(diagnostics, path, "%s", error.message);
        onnx_close(model);
        return NULL;
    }
    size_t length = origin->length = origin->file.length;
    origin->proto = (Bytes){origin->file.bytes, length};
    bool piped_text = false;
    if (origin->file.descriptor < 0) {
        origin->file = (MappedFile){.descriptor = -1};
        piped_text = length >= TELLING_BYTES && is_text((Bytes){origin->proto.data, TELLING_BYTES});
    } else {
        pages_add_file(&origin->data.pages, &origin->file);
    }
    if (!piped_text && !path_has_ending(path, ".onnxtxt"))
        return finish_loading(model, &(Loading){.path = path, .diagnostics = diagnostics}, options);
    Source source;
    Model *parsed = source_from_bytes(&model->arena, path, origin->proto.data, length, true,
                                      diagnostics, &source)
                        ? onnx_load_text(&source, ops, options, diagnostics)
                        : NULL;
    onnx_close(model);
    return parsed;
}

void onnx_close(Model *model) {
    if (!model)
        return;
    if (model->origin) {
        data_files_close(&model->origin->data);
        if (model->origin->file.descriptor >= 0)
            file_unmap(&model->origin->file);
    }
    model_free(model);
}

// ---- What the file said

int onnx_file_opset(const Model *model) {
    return model->origin && model->origin->opset ? model->origin->opset : model->opset;
}

int64_t onnx_loaded_bytes(const Model *model) {
    if (!model->origin)
        return 0;
    size_t total = model->origin->length + model->origin->apart_length;
    for (int i = 0; i < model->origin->data.files.count; i++)
        total += model->origin->data.files.items[i]->mapped.length;
    return (int64_t)total;
}

const char *onnx_replaced_label(Arena *arena, const Node *node) {
    bool replaces = node->origin && node->origin->node != node && node->flags & NODE_REWRITTEN;
    return replaces ? node_proto_label(arena, node->origin->proto) : NULL;
}
