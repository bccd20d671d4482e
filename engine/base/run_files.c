#include "base/run_files.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/file.h"

// A file is known by its inode, which all its names share, and by its place in its folder, which
// it has before it exists. Either is NULL if it cannot be found.
typedef struct Keys {
    const char *items[2];
} Keys;

static const char *key_of(Arena *arena, const char *path, const char *name) {
    struct stat facts;
    if (stat(path, &facts) != 0 || S_ISCHR(facts.st_mode)) // Writing to a terminal loses nothing.
        return NULL;
    return arena_format(arena, "%jx:%jx/%s", (uintmax_t)facts.st_dev, (uintmax_t)facts.st_ino,
                        name);
}

static Keys keys_of(Arena *arena, const char *path) {
    return (Keys){
        {key_of(arena, path, ""), key_of(arena, path_folder(arena, path), path_name(path))}};
}

static void limit_readers(RunFiles *files, const char *path) {
    struct stat facts;
    if (stat(path, &facts) != 0 || !S_ISREG(facts.st_mode) || facts.st_mode & S_IROTH)
        return;
    bool other_group = files->has_group && files->group != facts.st_gid;
    files->withheld |= facts.st_mode & S_IRGRP && !other_group ? S_IRWXO : S_IRWXO | S_IRWXG;
    files->has_group = !(files->withheld & S_IRWXG);
    files->group = facts.st_gid;
}

void run_files_add(RunFiles *files, const char *path, InputKind kind) {
    if (!files)
        return;
    files->inputs.arena = files->arena;
    Keys keys = keys_of(files->arena, path);
    for (int i = 0; i < COUNT_OF(keys.items); i++) {
        void **known = keys.items[i] ? map_slot(&files->inputs, keys.items[i]) : NULL;
        if (known && (!*known || kind != INPUT_MODEL)) // Only a model may ever be replaced.
            *known = COPY_ARRAY(files->arena, InputKind, &kind, 1);
    }
    if (kind == INPUT_MODEL || kind == INPUT_DATA)
        limit_readers(files, path);
}

InputKind run_files_find(const RunFiles *files, const char *path) {
    Arena arena = {0};
    Keys keys = files ? keys_of(&arena, path) : (Keys){0};
    const InputKind *kind = NULL;
    for (int i = 0; i < COUNT_OF(keys.items) && !kind; i++)
        kind = keys.items[i] ? map_get(&files->inputs, keys.items[i]) : NULL;
    arena_free(&arena);
    return kind ? *kind : 0;
}

Status run_files_check_output(const RunFiles *files, const char *path, InputKind allowed,
                              Error *error) {
    static const char *const names[] = {
        [INPUT_MODEL] = "the model",       [INPUT_DATA] = "the model's external data",
        [INPUT_RULES] = "a file of rules", [INPUT_TENSOR] = "an input tensor",
        [INPUT_DATABASE] = "the database",
    };
    InputKind kind = run_files_find(files, path);
    if (!kind || kind == allowed)
        return STATUS_OK;
    return fail(error, STATUS_INVALID, "%s: this is %s, and is not overwritten", path, names[kind]);
}

typedef struct PipeContents {
    char *bytes;
    size_t length;
} PipeContents;

Status run_files_read_stream(RunFiles *files, Arena *arena, const char *path, char **bytes,
                             size_t *length, Error *error) {
    if (!files)
        return file_read(arena, path, bytes, length, error);
    files->streams.arena = files->arena;
    const char *key = key_of(files->arena, path, "");
    void **known = map_slot(&files->streams, key ? key : arena_format(files->arena, "%s", path));
    if (!*known) {
        PipeContents *stream = NEW(files->arena, PipeContents);
        TRY(file_read(files->arena, path, &stream->bytes, &stream->length, error));
        *known = stream;
    }
    *bytes = ((PipeContents *)*known)->bytes;
    *length = ((PipeContents *)*known)->length;
    return STATUS_OK;
}
