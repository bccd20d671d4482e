#include "onnx/proto/external.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checked.h"
#include "onnx/proto/tensor_proto.h"

// Some exporters write a file for each tensor, which may be more than a process can hold open.
enum { MAX_OPEN_FILES = 128 };

bool path_has_ending(const char *path, const char *ending) {
    size_t length = strlen(path), count = strlen(ending);
    return length >= count && strcasecmp(path + length - count, ending) == 0;
}

DataFiles data_files_beside(Arena *arena, const char *path, RunFiles *run_files) {
    return (DataFiles){
        .arena = arena,
        .model = arena_string(arena, path, strlen(path)),
        .folder = path_folder(arena, path),
        .run_files = run_files,
        .pages.arena = arena,
        .by_location = {.arena = arena},
        .by_path = {.arena = arena},
    };
}

static Bytes entry(Bytes tensor, const char *key) {
    Bytes value = {0};
    FOR_REPEATED (field, tensor, TENSOR_EXTERNAL)
        if (bytes_are(wire_bytes(field.bytes, ENTRY_KEY), key))
            value = wire_bytes(field.bytes, ENTRY_VALUE);
    return value;
}

static Status read_location(Bytes tensor, char location[PATH_MAX], Error *error) {
    Bytes bytes = entry(tensor, "location");
    if (bytes.length == 0)
        return fail(error, STATUS_INVALID, "its external data has no location");
    if (bytes.length >= PATH_MAX || bytes_hold_nul(bytes))
        return fail(error, STATUS_INVALID, "the location of its external data is not a path");
    *(char *)mempcpy(location, bytes.data, bytes.length) = '\0';
    return STATUS_OK;
}

// Leaves `number` alone if the key is absent.
static Status read_number(Bytes tensor, const char *key, int64_t *number, Error *error) {
    Bytes digits = entry(tensor, key);
    if (digits.length > 0)
        *number = 0;
    for (size_t i = 0; i < digits.length; i++) {
        int digit = digits.data[i] - '0';
        if (digit < 0 || digit > 9 || !checked_mul(*number, 10, number) ||
            !checked_add(*number, digit, number))
            return fail(error, STATUS_INVALID, "the %s of its external data, '%.*s', is not a size",
                        key, SHOWN(digits));
    }
    return STATUS_OK;
}

static bool goes_up(const char *location) {
    return string_equal(location, "..") || string_starts_with(location, "../") ||
           string_ends_with(location, "/..") || strstr(location, "/../");
}

// `path` has no links in it.
static bool lies_below(const char *path, const char *folder) {
    char resolved[PATH_MAX];
    if (!realpath(folder, resolved))
        return false;
    size_t length = string_equal(resolved, "/") ? 0 : strlen(resolved);
    return strncmp(path, resolved, length) == 0 && path[length] == '/';
}

static Status resolve(const DataFiles *files, const char *location, char path[PATH_MAX],
                      Error *error) {
    if (location[0] == '/' || goes_up(location))
        return fail(error, STATUS_INVALID,
                    "its external data '%s' is outside the model's folder: a location may not %s",
                    location, location[0] == '/' ? "be an absolute path" : "contain '..'");
    const char *folder = files->folder;
    if (!folder || (!files->in_memory && path_descriptor(files->model) >= 0))
        return fail(error, STATUS_INVALID,
                    "its external data '%s' cannot be found, since the model came with no folder: "
                    "give the model's path%s",
                    location, files->in_memory ? ", or its folder (in Python, base_dir)" : "");
    struct stat status;
    if (!realpath(arena_format(files->arena, "%s%s", folder, location), path) ||
        stat(path, &status) != 0)
        return fail(error, STATUS_INVALID, "its external data '%s' %s: %s", location,
                    errno == ENOENT ? "is missing from the model's folder" : "cannot be read",
                    strerror(errno));
    if (!S_ISREG(status.st_mode))
        return fail(error, STATUS_INVALID, "its external data '%s' is not a file", location);
    // In a download cache, the model and its data are both links into one folder of blobs.
    char target[PATH_MAX];
    bool has_target = !files->in_memory && realpath(files->model, target);
    if (!lies_below(path, folder) &&
        !(has_target && lies_below(path, path_folder(files->arena, target))))
        return fail(error, STATUS_INVALID,
                    "its external data '%s' is a link to a place outside the model's folder; "
                    "copy the file there",
                    location);
    return STATUS_OK;
}

Status data_files_open(DataFiles *files, Bytes tensor, Error *error) {
    char location[PATH_MAX] = "", path[PATH_MAX] = "";
    TRY(read_location(tensor, location, error));
    if (map_get(&files->by_location, location))
        return STATUS_OK;
    TRY(resolve(files, location, path, error));
    DataFile *file = map_get(&files->by_path, path);
    if (!file) {
        file = NEW(files->arena, DataFile);
        file->path = arena_string(files->arena, path, strlen(path));
        if (file_map(path, &file->mapped, error) != STATUS_OK)
            return fail_within(error, STATUS_INVALID, "its external data '%s'", location);
        if (files->files.count >= MAX_OPEN_FILES) {
            close(file->mapped.descriptor);
            file->mapped.descriptor = -1;
        }
        pages_add_file(&files->pages, &file->mapped);
        run_files_add(files->run_files, path, INPUT_DATA);
        PUSH(files->arena, files->files, file);
        *map_slot(&files->by_path, file->path) = file;
    }
    *map_slot(&files->by_location, arena_string(files->arena, location, strlen(location))) = file;
    return STATUS_OK;
}

Status data_files_find(const DataFiles *files, Bytes tensor, Bytes *data, Error *error) {
    char location[PATH_MAX] = "";
    int64_t offset = 0, needed = 0;
    TRY(read_location(tensor, location, error));
    TRY(tensor_proto_raw_size(tensor, &needed, error));
    int64_t length = needed;
    TRY(read_number(tensor, "offset", &offset, error));
    TRY(read_number(tensor, "length", &length, error));
    if (needed >= 0 && length != needed)
        return fail(error, STATUS_INVALID,
                    "its external data is %lld bytes long, but its shape needs %lld",
                    (long long)length, (long long)needed);
    const DataFile *file = map_get(&files->by_location, location);
    if (!file)
        return fail(error, STATUS_INVALID, "its external data '%s' is not open", location);
    int64_t size = (int64_t)file->mapped.length;
    if (offset > size || length > size - offset)
        return fail(error, STATUS_INVALID,
                    "its external data '%s' is truncated: it has %lld bytes, and the tensor needs "
                    "%lld from byte %lld",
                    location, (long long)size, (long long)length, (long long)offset);
    *data = size == 0 ? bytes_of("")
                      : (Bytes){file->mapped.bytes + offset,
                                (size_t)(length < 0 ? size - offset : length)};
    return STATUS_OK;
}

void data_files_close(DataFiles *files) {
    pages_close(&files->pages);
    while (files->files.count) // The guard finds the newest first.
        file_unmap(&files->files.items[--files->files.count]->mapped);
}
