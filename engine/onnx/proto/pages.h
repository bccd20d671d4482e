// Keeps a model's weights out of memory, however many of them are looked at or computed.
//
// Reading one byte of a mapped file may bring in two megabytes of it, which then stay. So whatever
// reads weights says so, and the pages are given back now and then. Computed weights would pile up
// too. Beyond the first few, they go to a temporary file, and are then like any others.
#pragma once

#include "base/file.h"
#include "onnx/proto/wire.h"

// Start one as (Pages){.arena = arena}.
typedef struct Pages {
    Arena *arena;
    VEC(const MappedFile *) files;
    VEC(const MappedFile *) read; // Since pages were last given back.
    size_t read_bytes;
    size_t held_bytes; // Of computed weights.
    MappedFile spill;
    size_t spill_end;
    bool spill_failed;
} Pages;

void pages_add_file(Pages *pages, const MappedFile *file);
void pages_close(Pages *pages);

// In the rest, `pages` may be NULL.

// NULL if the bytes are in memory, or are too few to matter.
const MappedFile *pages_file_holding(const Pages *pages, Bytes bytes);
// Notes that the bytes have been read, or only their two ends.
void pages_note_read(Pages *pages, Bytes bytes);
void pages_note_glance(Pages *pages, Bytes bytes);
// These two read weights a part at a time, and keep none of them in memory.
bool pages_equal(Pages *pages, Bytes a, Bytes b);
void pages_copy(Pages *pages, Bytes whole, size_t offset, size_t length, void *copy);

// Whether computed weights of this size should stay in memory. If so, they are counted.
bool pages_hold(Pages *pages, size_t length);
// Returns a copy that takes no memory, or NULL if there can be none.
const void *pages_spill(Pages *pages, Bytes bytes);
