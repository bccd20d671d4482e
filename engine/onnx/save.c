// Writing model files. Weights go from their old file to the new one without entering memory, and
// are in place before the graph that names them: see base/output.c.
#include <unistd.h>

#include "onnx/export/export.h"
#include "onnx/text/print.h"

// Protobuf libraries read no more in one message.
#define MAX_PROTO_BYTES ((size_t)INT32_MAX)
enum { WRITTEN_AT_ONCE = 1 << 24 };

static void write_bytes(Output *output, const Model *model, Bytes bytes) {
    Pages *pages = model_pages(model);
    const MappedFile *file = pages_file_holding(pages, bytes);
    if (file && file->descriptor >= 0) {
        output_copy(output, file, (size_t)(bytes.data - file->bytes), bytes.length);
        return;
    }
    for (size_t done = 0; done < bytes.length; done += WRITTEN_AT_ONCE) {
        size_t left = bytes.length - done;
        Bytes part = {bytes.data + done, left < WRITTEN_AT_ONCE ? left : WRITTEN_AT_ONCE};
        output_write(output, part.data, part.length);
        pages_note_read(pages, part);
    }
}

static void write_spliced(Output *output, const Exporter *exporter) {
    const Writer *writer = &exporter->writer;
    size_t done = 0;
    output_expect(output, wire_length(writer));
    for (int i = 0; i < writer->splices.count; i++) {
        Splice splice = writer->splices.items[i];
        output_write(output, writer->buffer.data + done, splice.at - done);
        write_bytes(output, exporter->model, splice.bytes);
        done = splice.at;
    }
    output_write(output, writer->buffer.data + done, writer->buffer.length - done);
}

static void write_data(Output *output, const Exporter *exporter) {
    static const char padding[4096];
    size_t done = 0;
    for (int i = 0; i < exporter->chunks.count; i++) {
        DataChunk chunk = exporter->chunks.items[i];
        output_write(output, padding, chunk.offset - done);
        write_bytes(output, exporter->model, chunk.bytes);
        done = chunk.offset + chunk.bytes.length;
    }
}

typedef struct ModelSaver {
    Exporter settings, exporter;
    const RunFiles *files;
    const char *path, *data_path;
    Text text; // Empty for a binary model.
} ModelSaver;

// Makes the graph's bytes, in which external tensors refer to `data_path`.
static Status encode_graph(ModelSaver *saving) {
    Exporter *exporter = &saving->exporter;
    saving->settings.location = path_name(saving->data_path);
    *exporter = saving->settings;
    TRY(export_model(exporter));
    if (wire_length(&exporter->writer) > MAX_PROTO_BYTES) {
        if (exporter->all_external)
            return fail(exporter->error, STATUS_UNSUPPORTED,
                        "the model is over 2 GB even without its initializers");
        saving->settings.all_external = true;
        return encode_graph(saving);
    }
    saving->text.length = 0;
    if (!path_has_ending(saving->path, ".onnxtxt"))
        return STATUS_OK;
    return text_print_model(wire_flatten(&exporter->writer), &saving->text, exporter->error);
}

// What was copied from a file that changed meanwhile may be part old and part new.
static Status check_sources(const Exporter *exporter) {
    const ModelOrigin *origin = exporter->model->origin;
    for (int i = 0; origin && i <= origin->data.files.count; i++) {
        const DataFile *data = i > 0 ? origin->data.files.items[i - 1] : NULL;
        if (file_has_changed(data ? &data->mapped : &origin->file))
            return fail(exporter->error, STATUS_INVALID, "%s changed while it was being read",
                        data ? data->path : origin->data.model);
    }
    return STATUS_OK;
}

static Status commit_graph(const ModelSaver *saving, Output *graph) {
    if (saving->text.length)
        output_write(graph, saving->text.data, saving->text.length);
    else
        write_spliced(graph, &saving->exporter);
    TRY(check_sources(&saving->exporter));
    return output_commit(graph, saving->exporter.error);
}

static Status commit_data(ModelSaver *saving, Output *data) {
    write_data(data, &saving->exporter);
    TRY(check_sources(&saving->exporter));
    TRY(output_commit_beside(data, "data", saving->exporter.error));
    if (string_equal(data->path, saving->data_path))
        return STATUS_OK;
    saving->data_path = data->path;
    size_t length = saving->exporter.data_length;
    TRY(encode_graph(saving));
    // The longer name may take the graph past its limit, which moves more tensors out of it.
    return saving->exporter.data_length == length
               ? STATUS_OK
               : fail(saving->exporter.error, STATUS_UNSUPPORTED,
                      "the model is over 2 GB with its data in %s: choose another output",
                      data->path);
}

static Status commit_model(ModelSaver *saving, Output *graph) {
    Error *error = saving->exporter.error;
    if (graph->is_stream && isatty(graph->descriptor))
        return fail(error, STATUS_INVALID, "%s is a terminal: leave out -o to see the model",
                    graph->path);
    if (saving->exporter.chunks.count == 0) {
        output_skip_sync_if_new(graph);
        return commit_graph(saving, graph);
    }
    if (graph->is_stream)
        return fail(error, STATUS_UNSUPPORTED,
                    "a model with external data cannot be written to '%s', which is not a file",
                    graph->path);
    Output data; // Opened at the graph's path, it gets the graph's owner and mode.
    TRY(output_open(graph->arena, saving->files, saving->path, INPUT_MODEL, &data, error));
    Status status = commit_data(saving, &data);
    if (status == STATUS_OK)
        status = commit_graph(saving, graph);
    if (graph->committed)
        output_keep(&data);
    output_close(&data);
    return status;
}

static Status save_model(ModelSaver *saving) {
    Arena *arena = saving->settings.arena;
    Error *error = saving->settings.error;
    if (path_has_ending(saving->path, ".dot")) {
        text_print_dot(saving->settings.model, &saving->text);
        return file_write(saving->files, saving->path, saving->text.data, saving->text.length,
                          error);
    }
    saving->data_path = arena_format(arena, "%s.data", saving->path);
    TRY(encode_graph(saving));
    Output graph;
    TRY(output_open(arena, saving->files, saving->path, INPUT_MODEL, &graph, error));
    Status status = commit_model(saving, &graph);
    output_close(&graph);
    return status;
}

static Exporter settings_for(const Model *model, const SaveOptions *options, Arena *arena,
                             Error *error) {
    return (Exporter){
        .model = model, .verbatim = options && options->verbatim, .arena = arena, .error = error};
}

Status onnx_save(const Model *model, const char *path, const SaveOptions *options,
                 SavedModel *saved, Error *error) {
    Arena arena = {0};
    ModelSaver saving = {.settings = settings_for(model, options, &arena, error),
                         .files = options ? options->files : NULL,
                         .path = path,
                         .text.arena = &arena};
    Status status = save_model(&saving);
    if (status == STATUS_OK && saved) {
        const Exporter *exporter = &saving.exporter;
        size_t graph = saving.text.length ? saving.text.length : wire_length(&exporter->writer);
        saved->bytes = (int64_t)(graph + exporter->data_length);
        saved->data_path =
            exporter->chunks.count ? arena_format(saved->arena, "%s", saving.data_path) : NULL;
    }
    arena_free(&arena);
    return status;
}

Status onnx_print(const Model *model, const SaveOptions *options, Text *text, Error *error) {
    Arena arena = {0};
    Exporter exporter = settings_for(model, options, &arena, error);
    Status status = export_model(&exporter);
    if (status == STATUS_OK)
        status = text_print_model(wire_flatten(&exporter.writer), text, error);
    arena_free(&arena);
    return status;
}

Status onnx_encode(const Model *model, const SaveOptions *options, Text *bytes, Error *error) {
    Arena arena = {0};
    Exporter exporter = settings_for(model, options, &arena, error);
    exporter.whole = options && options->whole;
    Status status = export_model(&exporter);
    if (status == STATUS_OK) {
        wire_append(&exporter.writer, bytes);
        status = check_sources(&exporter);
    }
    arena_free(&arena);
    return status;
}

Status onnx_encode_apart(const Model *model, const SaveOptions *options, Arena *arena,
                         LoadOptions *encoded, Error *error) {
    Exporter exporter = settings_for(model, options, arena, error);
    exporter.whole = true;
    BytesVec apart = {0};
    exporter.apart = &apart;
    TRY(export_model(&exporter));
    Bytes bytes = wire_flatten(&exporter.writer);
    *encoded = (LoadOptions){.bytes = bytes.data,
                             .length = bytes.length,
                             .apart = apart.items,
                             .apart_count = apart.count};
    return check_sources(&exporter);
}
