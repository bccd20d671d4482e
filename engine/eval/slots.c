// Who holds the memory of each computed tensor, and for how long.
#include "eval/frame.h"

void *frame_allocate(Runtime *runtime, size_t bytes) {
    Frame *frame = (Frame *)runtime;
    Buffer *buffer = buffer_new(&frame->pool, bytes);
    if (!buffer)
        return NULL;
    buffer->next = frame->fresh;
    frame->fresh = buffer;
    return buffer->data;
}

Buffer *frame_find_buffer(const Frame *frame, const Tensor *tensor, const Slot *inputs, int count) {
    for (Buffer *buffer = frame->fresh; buffer; buffer = buffer->next)
        if (buffer_contains(buffer, tensor->data))
            return buffer;
    for (int i = 0; i < count; i++)
        if (buffer_contains(inputs[i].buffer, tensor->data))
            return inputs[i].buffer;
    return NULL;
}

Slot slot_share(Slot slot) {
    buffer_hold(slot.buffer);
    slot.readers = 0;
    return slot;
}

void slot_release(Frame *frame, Slot *slot) {
    buffer_release(&frame->pool, slot->buffer);
    *slot = (Slot){0};
}

void slot_finish_reading(Frame *frame, Slot *slot) {
    if (--slot->readers == 0)
        slot_release(frame, slot);
}

Tensor *tensor_copy_header(Arena *arena, const Tensor *tensor) {
    Tensor *copy = COPY_ARRAY(arena, Tensor, tensor, 1);
    copy->dims = COPY_ARRAY(arena, int64_t, tensor->dims, tensor->rank);
    return copy;
}

static bool shares_data(const Tensor *tensor, const Tensor *owner) {
    return !owner->sequence && owner->data &&
           (uintptr_t)tensor->data - (uintptr_t)owner->data < tensor_bytes(owner);
}

// Whether item `index` of a sequence is that of one of the inputs, as it is after an append.
static bool is_inherited(const Tensor *item, int64_t index, const Slot *inputs, int count) {
    for (int i = 0; i < count; i++) {
        const Tensor *input = inputs[i].tensor;
        if (input->sequence && index < input->count && input->sequence[index] == item)
            return true;
    }
    return false;
}

const Tensor *tensor_detach(Arena *arena, const Tensor *tensor, const Slot *inputs, int count) {
    if (!tensor->sequence) {
        enum { MAX_SEARCHED = 8 }; // Searching all the inputs for each output would be quadratic.
        bool shared = tensor->data == NULL;
        for (int i = 0; i < count && i < MAX_SEARCHED && !shared; i++)
            shared = !inputs[i].buffer && shares_data(tensor, inputs[i].tensor);
        return shared ? tensor_copy_header(arena, tensor) : tensor_copy(arena, tensor);
    }
    const Tensor **items = NEW_ARRAY(arena, const Tensor *, tensor->count + 1);
    for (int64_t i = 0; i < tensor->count; i++) {
        const Tensor *item = tensor->sequence[i];
        items[i] = is_inherited(item, i, inputs, count) ? item : tensor_copy(arena, item);
        if (!items[i])
            return NULL;
    }
    Tensor *copy = COPY_ARRAY(arena, Tensor, tensor, 1);
    copy->sequence = items;
    return copy;
}
