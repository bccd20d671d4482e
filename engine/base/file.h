// Paths, and finding and reading files. output.h writes them.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <time.h>

#include "base/arena.h"
#include "base/status.h"

// With its last slash, or "./".
const char *path_folder(Arena *arena, const char *path);
const char *path_name(const char *path);
const char *path_of_temporary_folder(void);
// The descriptor that a path such as /dev/stdout stands for, or -1.
int path_descriptor(const char *path);

// Whether it is a pipe, a device or a descriptor, which can be neither mapped nor replaced.
bool file_is_stream(const char *path);
// Like open, but a path that stands for a descriptor shares its position.
int file_open(const char *path, int flags);

typedef struct MappedFile {
    const unsigned char *bytes;
    size_t length;
    int descriptor; // Stays open, so that ranges can be copied without touching the mapping.
    struct timespec modified;
} MappedFile;

// The MappedFile must not move until it is unmapped.
Status file_map(const char *path, MappedFile *file, Error *error);
// Makes a temporary file that has no name, and maps `length` bytes of it. Only those that have been
// written with file_write_at may be read.
bool file_map_scratch(size_t length, MappedFile *file);
bool file_write_at(const MappedFile *file, size_t offset, const void *bytes, size_t length);
// Takes its pages out of this process's memory. They come back when they are read.
void file_release_pages(const MappedFile *file);
// Whether something has written to the file since it was mapped.
bool file_has_changed(const MappedFile *file);
void file_unmap(MappedFile *file);
// Also reads pipes. A NUL follows the bytes.
Status file_read(Arena *arena, const char *path, char **bytes, size_t *length, Error *error);

bool folder_exists(const char *path);

typedef VEC(const char *) PathList;
// Appends the paths of what a folder holds, but for hidden files. If it cannot, errno says why.
bool folder_list(Arena *arena, const char *path, PathList *entries);
// Appends `path` if it is a file, or else the files below it that end in `suffix`, in
// either case, sorted.
Status file_find(Arena *arena, const char *path, const char *suffix, PathList *found, Error *error);
