// What the parts of the evaluator share.
//
// A large result lives in a Buffer, which is released after its last reader. All else that a node
// of a graph allocates goes to a scratch arena, which is rewound after the node. A sequence never
// points into a Buffer.
#pragma once

#include "eval/buffer.h"
#include "eval/eval.h"

// A computed value.
typedef struct Slot {
    const Tensor *tensor;
    Buffer *buffer; // Held by the slot; NULL if the data is elsewhere.
    int readers;    // Those that are still to come.
    bool wide;      // The buffer starts with the elements of this tensor in float64.
    bool varies;    // In a wide evaluation, it depends on the elements of an input, or on chance.
} Slot;

// The state of one evaluation.
typedef struct Frame {
    Runtime runtime; // First, so that the frame can be had from it.
    Slot *slots;     // By value id, for a graph and its subgraphs. NULL outside a graph.
    BufferPool pool;
    Buffer *fresh;            // What the running kernel has allocated.
    DTypeSet wide;            // See wide.c.
    const bool *stays_narrow; // As in EvalOptions.
    bool is_narrow;           // Such a result is being computed.
} Frame;

// ---- slots.c

// A Runtime's `allocate`.
void *frame_allocate(Runtime *runtime, size_t bytes);
// The buffer, of an input's or the running kernel's, in which a tensor's data lies; or NULL.
Buffer *frame_find_buffer(const Frame *frame, const Tensor *tensor, const Slot *inputs, int count);
// Another holder of the same value, with no readers.
Slot slot_share(Slot slot);
void slot_release(Frame *frame, Slot *slot);
// Releases the slot if that was its last reader.
void slot_finish_reading(Frame *frame, Slot *slot);
Tensor *tensor_copy_header(Arena *arena, const Tensor *tensor);
// A copy in `arena` that depends on nothing but the inputs' data outside buffers. NULL if there is
// not enough memory.
const Tensor *tensor_detach(Arena *arena, const Tensor *tensor, const Slot *inputs, int count);

// ---- node.c

// Sets each output's tensor and buffer, which the caller releases, even after a failure.
Status frame_run_node(Frame *frame, Builder *builder, const Node *node, const Slot *inputs,
                      Slot *outputs);
// The same for a primitive. `tensors` holds the inputs' tensors, and has room for the results.
Status frame_run_kernel(Frame *frame, Builder *builder, const Node *node, const Slot *inputs,
                        const Tensor **tensors, Slot *outputs);

// ---- wide.c

// As frame_run_kernel, but in float64 if it would compute in one of the frame's wide types.
Status frame_run_wide(Frame *frame, Builder *builder, const Node *node, const Slot *inputs,
                      const Tensor **tensors, Slot *outputs);
