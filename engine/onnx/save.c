// Writing model files. Weights go from their old file to the new one without entering memory, and
// nothing takes its name until everything has been written.
#include <sys/mman.h>
#include <unistd.h>

#include "onnx/export/export.h"
#include "onnx/text/print.h"

// Protobuf libraries read no more in one message.
#define MAX_PROTO_BYTES ((size_t)INT32_MAX)
// Below this, a system call costs more than going through memory.
enum { COPIED_FROM = 1 << 16, WRITTEN_AT_ONCE = 1 << 24 };

static bool lies_in(const MappedFile *file, Bytes bytes) {
    return file->bytes && (uintptr_t)bytes.data - (uintptr_t)file->bytes < file->length;
}

static const MappedFile *file_holding(const ModelOrigin *origin, Bytes bytes) {
    if (!origin || bytes.length < COPIED_FROM)
        return NULL;
    for (int i = 0; i < origin->data.files.count; i++)
        if (lies_in(&origin->data.files.items[i]->mapped, bytes))
            return &origin->data.files.items[i]->mapped;
    return lies_in(&origin->file, bytes) ? &origin->file : NULL;
}

static void write_bytes(Output *output, const Model *model, Bytes bytes) {
    const MappedFile *file = file_holding(model->origin, bytes);
    if (!file) {
        if (bytes.length > 0)
            output_write(output, bytes.data, bytes.length);
    } else if (file->descriptor >= 0) {
        output_copy(output, file, (size_t)(bytes.data - file->bytes), bytes.length);
    } else {
        for (size_t done = 0; done < bytes.length; done += WRITTEN_AT_ONCE) {
            size_t left = bytes.length - done;
            output_write(output, bytes.data + done,
                         left < WRITTEN_AT_ONCE ? left : WRITTEN_AT_ONCE);
            madvise((void *)file->bytes, file->length, MADV_DONTNEED);
        }
    }
}

static void write_spliced(Output *output, const Exporter *exporter) {
    const Writer *writer = &exporter->writer;
    size_t done = 0;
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

// Never a file that the model was read from: until the new model has its name, the old one must
// still find its weights.
static const char *data_path_for(Arena *arena, const Model *model, const char *path) {
    const char *data_path = arena_format(arena, "%s.data", path);
    for (int i = 1; model->origin && data_files_include(&model->origin->data, data_path); i++)
        data_path = arena_format(arena, "%s.%d.data", path, i);
    return data_path;
}

static Status commit_with_data(Output *output, const Exporter *exporter, const char *data_path) {
    Error *error = exporter->error;
    if (!output->temporary)
        return fail(error, STATUS_UNSUPPORTED,
                    "a model with external data cannot be written to '%s', which is not a file",
                    output->path);
    Output data;
    TRY(output_flush(output, error));
    TRY(output_open(exporter->arena, data_path, &data, error));
    write_data(&data, exporter);
    return output_commit(&data, error);
}

// `text` is NULL for a binary model.
static Status write_files(const Exporter *exporter, const Text *text, const char *path,
                          const char *data_path) {
    Output output;
    TRY(output_open(exporter->arena, path, &output, exporter->error));
    if (text)
        output_write(&output, text->data, text->length);
    else
        write_spliced(&output, exporter);
    Status status =
        exporter->chunks.count > 0 ? commit_with_data(&output, exporter, data_path) : STATUS_OK;
    if (status == STATUS_OK)
        return output_commit(&output, exporter->error);
    output_discard(&output);
    return status;
}

static Status save_model(Exporter settings, const char *path, size_t *size) {
    const char *data_path = data_path_for(settings.arena, settings.model, path);
    const char *slash = strrchr(data_path, '/');
    settings.location = slash ? slash + 1 : data_path;
    Exporter exporter = settings;
    TRY(export_model(&exporter));
    if (wire_length(&exporter.writer) > MAX_PROTO_BYTES) {
        exporter = settings;
        exporter.all_external = true;
        TRY(export_model(&exporter));
    }
    *size = wire_length(&exporter.writer);
    if (*size > MAX_PROTO_BYTES)
        return fail(exporter.error, STATUS_UNSUPPORTED,
                    "the model is over 2 GB even without its initializers");
    Text text = {.arena = exporter.arena};
    bool as_text = path_has_ending(path, ".onnxtxt");
    if (as_text) {
        TRY(text_print_model(wire_flatten(&exporter.writer), &text, exporter.error));
        *size = text.length;
    }
    *size += exporter.data_length;
    return write_files(&exporter, as_text ? &text : NULL, path, data_path);
}

static Exporter settings_for(const Model *model, const SaveOptions *options, Arena *arena,
                             Error *error) {
    return (Exporter){
        .model = model, .verbatim = options && options->verbatim, .arena = arena, .error = error};
}

Status onnx_save(const Model *model, const char *path, const SaveOptions *options, int64_t *bytes,
                 Error *error) {
    Arena arena = {0};
    size_t size = 0;
    Status status = STATUS_OK;
    if (path_has_ending(path, ".dot")) {
        Text text = {.arena = &arena};
        text_print_dot(model, &text);
        size = text.length;
        status = file_write(path, text.data, size, error);
    } else {
        status = save_model(settings_for(model, options, &arena, error), path, &size);
    }
    if (bytes)
        *bytes = (int64_t)size;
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
    Status status = export_model(&exporter);
    if (status == STATUS_OK) {
        Bytes flat = wire_flatten(&exporter.writer);
        text_add_bytes(bytes, flat.data, flat.length);
    }
    arena_free(&arena);
    return status;
}
