#include "onnx/proto/pages.h"

#include <unistd.h>

#include "base/guard.h"

enum { MOST_READ_BYTES = 16 << 20, MOST_HELD_BYTES = 8 << 20 };
// Below this, a system call costs more than going through memory.
enum { LEAST_BYTES = 16 << 10 };

void pages_add_file(Pages *pages, const MappedFile *file) {
    PUSH(pages->arena, pages->files, file);
}

const MappedFile *pages_file_holding(const Pages *pages, Bytes bytes) {
    for (int i = 0; pages && bytes.length >= LEAST_BYTES && i < pages->files.count; i++) {
        const MappedFile *file = pages->files.items[i];
        if ((uintptr_t)bytes.data - (uintptr_t)file->bytes < file->length)
            return file;
    }
    return NULL;
}

static void note(Pages *pages, Bytes bytes, size_t mapped) {
    const MappedFile *file = pages_file_holding(pages, bytes);
    if (!file)
        return;
    if (!pages->read.count || pages->read.items[pages->read.count - 1] != file)
        PUSH(pages->arena, pages->read, file);
    pages->read_bytes += mapped;
    if (pages->read_bytes < MOST_READ_BYTES)
        return;
    while (pages->read.count)
        file_release_pages(pages->read.items[--pages->read.count]);
    pages->read_bytes = 0;
}

void pages_note_read(Pages *pages, Bytes bytes) {
    note(pages, bytes, bytes.length);
}

void pages_note_glance(Pages *pages, Bytes bytes) {
    note(pages, bytes, bytes.length < HUGE_PAGE_BYTES ? bytes.length : HUGE_PAGE_BYTES);
}

bool pages_equal(Pages *pages, Bytes a, Bytes b) {
    bool equal = a.length == b.length;
    for (size_t done = 0; equal && a.data != b.data && done < a.length; done += HUGE_PAGE_BYTES) {
        size_t length = a.length - done < HUGE_PAGE_BYTES ? a.length - done : HUGE_PAGE_BYTES;
        equal = memcmp(a.data + done, b.data + done, length) == 0;
        pages_note_read(pages, (Bytes){a.data + done, length});
        pages_note_read(pages, (Bytes){b.data + done, length});
    }
    return equal;
}

// If the file cannot be read, the mapping says why, as it does for any other reader.
void pages_copy(Pages *pages, Bytes whole, size_t offset, size_t length, void *copy) {
    const MappedFile *file = pages_file_holding(pages, whole);
    const uint8_t *part = whole.data + offset;
    if (!file || pread(file->descriptor, copy, length, part - file->bytes) != (ssize_t)length)
        memcpy(copy, part, length);
}

// A model that came in memory is most likely wanted there again.
static bool can_spill(const Pages *pages) {
    return pages && pages->files.count && !pages->spill_failed;
}

bool pages_hold(Pages *pages, size_t length) {
    if (!can_spill(pages))
        return true;
    bool holds = pages->held_bytes + length <= MOST_HELD_BYTES;
    pages->held_bytes += holds ? length : 0;
    return holds;
}

// The mapping cannot grow, so it has room for a few folds of every weight.
static bool open_spill(Pages *pages) {
    enum { FOLDS = 4 };
    size_t length = 0;
    for (int i = 0; i < pages->files.count; i++)
        length += pages->files.items[i]->length;
    if (!file_map_scratch(FOLDS * length, &pages->spill))
        return false;
    pages_add_file(pages, &pages->spill);
    return true;
}

const void *pages_spill(Pages *pages, Bytes bytes) {
    enum { ALIGNMENT = 64 };
    if (!can_spill(pages))
        return NULL;
    size_t offset = (pages->spill_end + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    pages->spill_failed = !(pages->spill.bytes || open_spill(pages)) ||
                          !file_write_at(&pages->spill, offset, bytes.data, bytes.length);
    if (pages->spill_failed)
        return NULL;
    pages->spill_end = offset + bytes.length;
    return pages->spill.bytes + offset;
}

void pages_close(Pages *pages) {
    file_unmap(&pages->spill);
}
