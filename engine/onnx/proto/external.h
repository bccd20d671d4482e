// Tensor data in files beside the model. Nothing outside the model's folder is ever opened. A
// model that is a link has two: the link's, and its target's.
#pragma once

#include "base/file.h"
#include "base/run_files.h"
#include "onnx/proto/pages.h"
#include "onnx/proto/schema.h"

typedef struct DataFile {
    const char *path; // With no links in it.
    MappedFile mapped;
} DataFile;

typedef struct DataFiles {
    Arena *arena;
    const char *model;   // Its path.
    bool in_memory;      // Its path is then only a name.
    const char *folder;  // With its last slash; NULL if there is none.
    RunFiles *run_files; // Learns of each file; may be NULL.
    Table by_location, by_path;
    VEC(DataFile *) files;
    Pages pages;
} DataFiles;

// In either case, as some systems save names in capitals.
bool path_has_ending(const char *path, const char *ending);

DataFiles data_files_beside(Arena *arena, const char *path, RunFiles *run_files);
// Maps the file that an external tensor names, if it has not been.
Status data_files_open(DataFiles *files, Bytes tensor, Error *error);
// The data of a tensor whose file is open.
Status data_files_find(const DataFiles *files, Bytes tensor, Bytes *data, Error *error);
void data_files_close(DataFiles *files);

static inline bool tensor_is_external(Bytes tensor) {
    return wire_int(tensor, TENSOR_LOCATION) == LOCATION_EXTERNAL;
}
