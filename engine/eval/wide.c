// The wide evaluation, which shows what a model computes when some float types hardly round. Every
// tensor keeps its type, so that each op expands as it always does. But a result of such a type
// also has its elements in float64, and the primitives that read it compute on those. Constants are
// what the file stores, and what is computed from constants and sizes alone is computed as it would
// be folded. A Cast to or from another type rounds as usual.
#include "eval/frame.h"

#include "ops/opcode.h"

static bool is_widened(const Frame *frame, const Tensor *tensor) {
    return !tensor->sequence && dtype_in(tensor->dtype, frame->wide);
}

static bool casts_to(const Node *node, DTypeSet dtypes) {
    return (node->op->id == OP_CAST || node->op->id == OP_CHANGE_PRECISION) &&
           dtype_in(node->params[CAST_TO].dtype, dtypes);
}

static bool gains_by_width(const Frame *frame, const Node *node, const Slot *inputs) {
    if (node->subgraph_count || node->op->flags & (OP_RANDOM | OP_READS_SHAPE | OP_ON_SEQUENCES))
        return false;
    bool moves = node->op->flags & (OP_VIEW | OP_GATHERS), gains = false;
    for (int i = 0; i < node->operand_count; i++) {
        if (inputs[i].tensor->dtype == DTYPE_FLOAT64 || inputs[i].tensor->sequence)
            return false;
        gains |= moves ? inputs[i].wide : is_widened(frame, inputs[i].tensor);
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
        for (int64_t i = 0; i < narrow->count; i++)
            ((double *)wide->data)[i] = tensor_float(narrow, i);
    }
    *result = wide;
    return STATUS_OK;
}

// Turns a float64 result into a wide one of the type.
static Status narrow(Frame *frame, Builder *builder, Slot *slot, DType dtype) {
    int64_t count = slot->tensor->count;
    Buffer *buffer = buffer_new(&frame->pool, (size_t)count * (sizeof(double) + dtype_size(dtype)));
    if (!buffer)
        return no_memory_for_tensor(builder);
    double *wide = (double *)buffer->data;
    Tensor *tensor = tensor_copy_header(builder->arena, slot->tensor);
    tensor->dtype = dtype;
    tensor->data = wide + count;
    for (int64_t i = 0; i < count; i++) {
        wide[i] = ((const double *)slot->tensor->data)[i];
        tensor_set_float(tensor, i, wide[i]);
    }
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
    if (!varies || frame->is_narrow || !gains_by_width(frame, node, inputs))
        return frame_run_kernel(frame, builder, node, inputs, tensors, outputs);
    const Tensor **widened =
        COPY_ARRAY(builder->arena, const Tensor *, tensors, node->input_count + node->output_count);
    DType dtype = DTYPE_UNKNOWN; // That of the first such operand.
    for (int i = node->operand_count - 1; i >= 0; i--) {
        if (is_widened(frame, tensors[i])) {
            TRY(widen(builder, &inputs[i], &widened[i]));
            dtype = tensors[i]->dtype;
        }
    }
    if (casts_to(node, frame->wide)) {
        outputs->tensor = widened[0];
        return narrow(frame, builder, outputs, node->params[CAST_TO].dtype);
    }
    // BitCast reads bits, and a few primitives take no float64.
    if (string_equal(node->op->name, "BitCast") ||
        frame_run_kernel(frame, builder, node, inputs, widened, outputs) != STATUS_OK) {
        for (int i = 0; i < node->output_count; i++) {
            buffer_release(&frame->pool, outputs[i].buffer);
            outputs[i].buffer = NULL;
        }
        return frame_run_kernel(frame, builder, node, inputs, tensors, outputs);
    }
    for (int i = 0; i < node->output_count && !casts_to(node, DTYPES(FLOAT64)); i++)
        if (outputs[i].tensor->dtype == DTYPE_FLOAT64)
            TRY(narrow(frame, builder, &outputs[i], dtype));
    return STATUS_OK;
}
