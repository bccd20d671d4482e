// Writing files, so that a failure, a kill or a power cut leaves the old file or the new one whole.
// Every file that the engine writes goes through here. `files` may be NULL throughout.
#pragma once

#include "base/file.h"
#include "base/run_files.h"

typedef struct Output {
    Arena *arena;
    const RunFiles *files;
    const char *path, *folder;
    const char *provisional; // A name that output_close removes; NULL if the file has none.
    int descriptor;
    bool is_stream; // A device, a pipe or an open descriptor, which is written directly.
    bool committed; // It has replaced the old file, even if output_commit then failed.
    bool unsynced;  // See output_skip_sync_if_new.
    int failure;    // The first errno. Writes do nothing after it, and committing reports it.
    char *buffer;
    size_t written, buffered;
} Output;

// Refuses an input of the run, unless it is of the kind `replaceable`. If the path is a link to a
// file, it is the link that will be replaced. On success, output_close must follow, and until then
// the Output must not move.
Status output_open(Arena *arena, const RunFiles *files, const char *path, InputKind replaceable,
                   Output *output, Error *error);
// If the file replaces nothing, a power cut can cost nothing that was there before. It is then left
// for the kernel to write out, as a copy is.
void output_skip_sync_if_new(Output *output);
// Says how long the file will be, which lets the file system place it all at once.
void output_expect(Output *output, size_t length);
void output_write(Output *output, const void *bytes, size_t length);
// Appends a range of a mapped file without bringing it into this process's memory.
void output_copy(Output *output, const MappedFile *file, size_t offset, size_t length);
// Puts the file in place of the old one.
Status output_commit(Output *output, Error *error);
// Commits a file that another will refer to, and replaces nothing. It becomes PATH.ENDING, or
// PATH.HASH.ENDING if that holds something else, and `path` says which. A file of that name with
// the same bytes is used as it is. output_close takes a new file back, unless output_keep is
// called.
Status output_commit_beside(Output *output, const char *ending, Error *error);
void output_keep(Output *output);
// Removes what was not committed.
void output_close(Output *output);

Status file_write(const RunFiles *files, const char *path, const void *bytes, size_t length,
                  Error *error);

// Files that belong together in a folder, and take the place of an earlier run's. The folder never
// holds some of each, and the earlier ones stay until all the new ones are on disk.
typedef struct OutputSet {
    const RunFiles *files;
    const char *folder;
    const char *members; // Their names, as an extended pattern of fnmatch.
    Arena arena;
    VEC(Output *) outputs;
} OutputSet;

// Makes the folder if need be. On success, output_set_finish must follow.
Status output_set_start(const RunFiles *files, const char *folder, const char *members,
                        OutputSet *set, Error *error);
Status output_set_add(OutputSet *set, const char *name, const void *bytes, size_t length,
                      Error *error);
// Commits the files if `status` is STATUS_OK, and else discards them and returns it.
Status output_set_finish(OutputSet *set, Status status, Error *error);
