// The wide evaluation, which shows what a model computes when float32 arithmetic hardly rounds.
// Every tensor keeps its type, so that each op expands as it always does. But a float32 result also
// has its elements in float64, and the primitives that read it compute on those. Constants are what
// the file stores, and what is computed from constants and sizes alone is computed as it would be
// folded. A Cast to or from another type rounds as usual.
#include "eval/frame.h"

#include "ops/opcode.h"

static bool is_float32(const Tensor *tensor) {
    return !tensor->sequence && tensor->dtype == DTYPE_FLOAT32;
}

static bool casts_to(const Node *node, DType dtype) {
    return (node->op->id == OP_CAST || node->op->id == OP_CHANGE_PRECISION) &&
           node->params[CAST_TO].dtype == dtype;
}

static bool gains_by_width(const Node *node, const Slot *inputs) {
    if (node->subgraph_count || node->op->flags & (OP_RANDOM | OP_READS_SHAPE | OP_ON_SEQUENCES))
        return false;
    bool moves = node->op->flags & (OP_VIEW | OP_GATHERS), gains = false;
    for (int i = 0; i < node->operand_count; i++) {
        if (inputs[i].tensor->dtype == DTYPE_FLOAT64 || inputs[i].tensor->sequence)
            return false;
        gains |= moves ? inputs[i].wide : is_float32(inputs[i].tensor);
    }
    return gains;
}

static Status widen(Builder *builder, const Slot *slot, const Tensor **result) {
    const Tensor *narrow = slot->tensor;
    Tensor *wide;
    if (slot->wide) {
        wide = tensor_copy_header(builder->arena, narrow);
        wide->dtype = DTYPE_FLOAT64;
        wide->data = slot->buffer->data;
    } else {
        TRY(tensor_new(builder->arena, DTYPE_FLOAT64, narrow->rank, narrow->dims, &wide,
                       builder->error));
        for (int64_t i = 0; i < narrow->count; i++) {
            float element; // A file's data may be misaligned.
            memcpy(&element, (const char *)narrow->data + i * (int64_t)sizeof element,
                   sizeof element);
            ((double *)wide->data)[i] = element;
        }
    }
    *result = wide;
    return STATUS_OK;
}

// Turns a float64 result into a wide float32 one.
static Status narrow(Frame *frame, Builder *builder, Slot *slot) {
    int64_t count = slot->tensor->count;
    Buffer *buffer = buffer_new(&frame->pool, (size_t)count * (sizeof(double) + sizeof(float)));
    if (!buffer)
        return no_memory_for_tensor(builder);
    double *wide = (double *)buffer->data;
    float *rounded = (float *)(wide + count);
    for (int64_t i = 0; i < count; i++) {
        wide[i] = ((const double *)slot->tensor->data)[i];
        rounded[i] = (float)wide[i];
    }
    Tensor *tensor = tensor_copy_header(builder->arena, slot->tensor);
    tensor->dtype = DTYPE_FLOAT32;
    tensor->data = rounded;
    buffer_release(&frame->pool, slot->buffer);
    slot->tensor = tensor;
    slot->buffer = buffer;
    slot->wide = true;
    return STATUS_OK;
}

Status frame_run_wide(Frame *frame, Builder *builder, const Node *node, const Slot *inputs,
                      const Tensor **tensors, Slot *outputs) {
    bool varies = node->subgraph_count || node->op->flags & OP_RANDOM;
    for (int i = 0; i < node->input_count && !(node->op->flags & OP_READS_SHAPE); i++)
        varies |= inputs[i].varies;
    for (int i = 0; i < node->output_count; i++)
        outputs[i].varies = varies;
    if (!varies || !gains_by_width(node, inputs))
        return frame_run_kernel(frame, builder, node, inputs, tensors, outputs);
    if (casts_to(node, DTYPE_FLOAT32)) {
        outputs->tensor = inputs->tensor;
        outputs->buffer = buffer_hold(inputs->buffer);
        outputs->wide = inputs->wide;
        return STATUS_OK;
    }
    const Tensor **widened =
        COPY_ARRAY(builder->arena, const Tensor *, tensors, node->input_count + node->output_count);
    for (int i = 0; i < node->operand_count; i++)
        if (is_float32(tensors[i]))
            TRY(widen(builder, &inputs[i], &widened[i]));
    // BitCast reads bits, and a few primitives take no float64.
    if (string_equal(node->op->name, "BitCast") ||
        frame_run_kernel(frame, builder, node, inputs, widened, outputs) != STATUS_OK) {
        for (int i = 0; i < node->output_count; i++) {
            buffer_release(&frame->pool, outputs[i].buffer);
            outputs[i].buffer = NULL;
        }
        return frame_run_kernel(frame, builder, node, inputs, tensors, outputs);
    }
    for (int i = 0; i < node->output_count && !casts_to(node, DTYPE_FLOAT64); i++)
        if (outputs[i].tensor->dtype == DTYPE_FLOAT64)
            TRY(narrow(frame, builder, &outputs[i]));
    return STATUS_OK;
}
