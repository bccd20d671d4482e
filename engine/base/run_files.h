// What a run knows of the files that it has read, so that writing can respect them: no input is
// overwritten, by any name or link, and no output is open to more users than the model is.
#pragma once

#include <sys/types.h>

#include "base/hash.h"
#include "base/status.h"

typedef enum InputKind {
    INPUT_MODEL = 1,
    INPUT_DATA,
    INPUT_RULES,
    INPUT_TENSOR,
    INPUT_DATABASE,
} InputKind;

// Lets a program that is told to stop remove its temporary files first. Any thread may call these.
typedef struct Interrupts {
    void (*defer)(void); // Until a matching call of `allow`.
    void (*allow)(void);
    bool (*pending)(void);
} Interrupts;

// Start one as (RunFiles){.arena = arena}.
typedef struct RunFiles {
    Arena *arena;
    const Interrupts *interrupts; // May be NULL.
    bool transient;               // The outputs do not outlive the run, so they are not synced.

    Table inputs, streams;
    mode_t withheld; // The permissions that no output gets.
    bool has_group;  // Only the model's group may read it, and so the outputs.
    gid_t group;
} RunFiles;

// The file need not exist yet. `files` may be NULL in all of these.
void run_files_add(RunFiles *files, const char *path, InputKind kind);
// 0 if the path leads to no input.
InputKind run_files_find(const RunFiles *files, const char *path);
// Fails if the path leads to an input of any kind but `allowed`, which may be 0.
Status run_files_check_output(const RunFiles *files, const char *path, InputKind allowed,
                              Error *error);
// Like file_read, for what can be read only once, such as a pipe: a second call gets the same
// bytes. `arena` holds them if `files` is NULL.
Status run_files_read_stream(RunFiles *files, Arena *arena, const char *path, char **bytes,
                             size_t *length, Error *error);
