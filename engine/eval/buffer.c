// Counted buffers, and a pool of spare ones.
#include "eval/buffer.h"

#include <stdint.h>

#include "base/guard.h"

// A larger buffer is freed at once, so that the pool never holds much.
enum { MAX_SPARE_BYTES = 16 << 20 };

Buffer *buffer_new(BufferPool *pool, size_t bytes) {
    Buffer *buffer = NULL;
    for (int i = 0; i < SPARE_BUFFERS && !buffer; i++) {
        Buffer *spare = pool->spare[i];
        if (spare && spare->bytes >= bytes && spare->bytes / 2 <= bytes) {
            buffer = spare;
            pool->spare[i] = NULL;
        }
    }
    if (!buffer) {
        buffer = guard_allocate(sizeof(Buffer) + bytes);
        if (!buffer)
            return NULL;
        buffer->bytes = bytes;
    }
    buffer->next = NULL;
    buffer->holders = 1;
    return buffer;
}

Buffer *buffer_hold(Buffer *buffer) {
    if (buffer)
        buffer->holders++;
    return buffer;
}

void buffer_release(BufferPool *pool, Buffer *buffer) {
    if (!buffer || --buffer->holders > 0)
        return;
    if (buffer->bytes > MAX_SPARE_BYTES) {
        guard_release(buffer);
        return;
    }
    for (int i = 0; i < SPARE_BUFFERS; i++) {
        if (!pool->spare[i]) {
            pool->spare[i] = buffer;
            return;
        }
    }
    guard_release(pool->spare[pool->next_spare]);
    pool->spare[pool->next_spare] = buffer;
    pool->next_spare = (pool->next_spare + 1) % SPARE_BUFFERS;
}

bool buffer_contains(const Buffer *buffer, const void *address) {
    return buffer && (uintptr_t)address - (uintptr_t)buffer->data <= buffer->bytes;
}

void buffer_pool_free(BufferPool *pool) {
    for (int i = 0; i < SPARE_BUFFERS; i++)
        guard_release(pool->spare[i]);
    *pool = (BufferPool){0};
}
