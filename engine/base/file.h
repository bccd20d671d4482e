// Reading whole files, and writing them so that a failed or killed run leaves the old one intact.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/arena.h"
#include "base/status.h"

typedef struct MappedFile {
    const unsigned char *bytes;
    size_t length;
    int descriptor; // Stays open, so that ranges can be copied without touching the mapping.
} MappedFile;

Status file_map(const char *path, MappedFile *file, Error *error);
void file_unmap(MappedFile *file);
// Also reads pipes. A NUL follows the bytes.
Status file_read(Arena *arena, const char *path, char **bytes, size_t *length, Error *error);

// A file that takes its name only when it is whole. A write error is kept for output_commit.
typedef struct Output {
    const char *path;
    const char *temporary; // NULL for a device or a pipe, which is written directly.
    int descriptor;
    int failure; // The first errno.
    char *buffer;
    size_t buffered;
} Output;

Status output_open(Arena *arena, const char *path, Output *output, Error *error);
void output_write(Output *output, const void *bytes, size_t length);
// Appends a range of a mapped file without bringing it into this process's memory.
void output_copy(Output *output, const MappedFile *file, size_t offset, size_t length);
// Writes out what is buffered and reports any failure so far, leaving the output open.
Status output_flush(Output *output, Error *error);
// Renames the file into place; on failure removes it.
Status output_commit(Output *output, Error *error);
void output_discard(Output *output);

Status file_write(const char *path, const void *bytes, size_t length, Error *error);
// Like mkdir -p.
Status folder_make(const char *path, Error *error);
bool folder_exists(const char *path);

typedef VEC(const char *) PathList;
// Appends `path` if it is a file, or else the files below it that end in `suffix`, sorted.
Status file_find(Arena *arena, const char *path, const char *suffix, PathList *found, Error *error);
