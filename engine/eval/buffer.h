// The evaluator's memory for large tensors, which is given back as soon as nothing holds it. An
// arena cannot do that, since tensors do not die in the order in which they were made.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct Buffer {
    struct Buffer *next; // For the holder's own list.
    size_t bytes;
    int holders;
    _Alignas(max_align_t) unsigned char data[];
} Buffer;

enum { SPARE_BUFFERS = 8 };

// Keeps the last few released buffers, because fresh pages cost more than most kernels do. A
// zeroed pool is empty.
typedef struct BufferPool {
    Buffer *spare[SPARE_BUFFERS];
    int next_spare;
} BufferPool;

// With one holder. NULL if there is not that much memory.
Buffer *buffer_new(BufferPool *pool, size_t bytes);
// These three accept NULL.
Buffer *buffer_hold(Buffer *buffer);
void buffer_release(BufferPool *pool, Buffer *buffer);
bool buffer_contains(const Buffer *buffer, const void *address);
void buffer_pool_free(BufferPool *pool);
