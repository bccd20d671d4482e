// Running one node. A primitive runs its kernel. Any other op is expanded over its actual inputs,
// and the drafts of the expansion run in turn, each result being released after its last reader.
#include "eval/frame.h"

#include "ir/order.h"
#include "ops/open_results.h"

static Status take_result(Frame *frame, Builder *builder, const Tensor *result, const Slot *inputs,
                          int input_count, Slot *output) {
    if (result->sequence)
        result = tensor_detach(builder->arena, result, inputs, input_count);
    else
        output->buffer = buffer_hold(frame_find_buffer(frame, result, inputs, input_count));
    output->tensor = result;
    return result ? STATUS_OK : no_memory_for_tensor(builder);
}

Status frame_run_kernel(Frame *frame, Builder *builder, const Node *node, const Slot *inputs,
                        const Tensor **tensors, Slot *outputs) {
    int count = node->input_count;
    const Tensor **results = tensors + count;
    Buffer *outer = frame->fresh;
    frame->fresh = NULL;
    Status status = kernel_call(builder, &frame->runtime, node, tensors, results);
    for (int i = 0; i < node->output_count && status == STATUS_OK; i++)
        status = take_result(frame, builder, results[i], inputs, count, &outputs[i]);
    while (frame->fresh) {
        Buffer *buffer = frame->fresh;
        frame->fresh = buffer->next;
        buffer_release(&frame->pool, buffer);
    }
    frame->fresh = outer;
    return status;
}

// The drafts of one expansion. They are the evaluator's own, so it numbers them through their ids.
typedef struct Expansion {
    NodeVec nodes;
    ValueList results;
    Slot *slots;
    int slot_count;
} Expansion;

static Slot expansion_read(const Expansion *expansion, const Value *value) {
    return value->id >= 0 ? expansion->slots[value->id] : (Slot){.tensor = value->constant};
}

static void count_readers(Expansion *expansion, Value *const *values, int count) {
    for (int i = 0; i < count; i++)
        if (values[i]->id >= 0)
            expansion->slots[values[i]->id].readers++;
}

static void number_values(Expansion *expansion, Arena *arena, Value **constants, const Slot *inputs,
                          int input_count) {
    int next = input_count;
    for (int n = 0; n < expansion->nodes.count; n++)
        for (int i = 0; i < expansion->nodes.items[n]->output_count; i++)
            expansion->nodes.items[n]->outputs[i]->id = next++;
    expansion->slot_count = next;
    expansion->slots = NEW_ARRAY(arena, Slot, next);
    for (int i = 0; i < input_count; i++) {
        constants[i]->id = i;
        expansion->slots[i] = slot_share(inputs[i]);
    }
    for (int n = 0; n < expansion->nodes.count; n++)
        count_readers(expansion, expansion->nodes.items[n]->inputs,
                      expansion->nodes.items[n]->input_count);
    count_readers(expansion, expansion->results.items, expansion->results.count);
}

static Status run_draft(Frame *frame, Builder *builder, Expansion *expansion, const Node *draft) {
    Slot *inputs = NEW_ARRAY(builder->arena, Slot, draft->input_count);
    for (int i = 0; i < draft->input_count; i++)
        inputs[i] = expansion_read(expansion, draft->inputs[i]);
    TRY(frame_run_node(frame, builder, draft, inputs, &expansion->slots[draft->outputs[0]->id]));
    for (int i = 0; i < draft->input_count; i++)
        if (draft->inputs[i]->id >= 0)
            slot_finish_reading(frame, &expansion->slots[draft->inputs[i]->id]);
    return STATUS_OK;
}

static Status run_expansion(Frame *frame, Builder *builder, const Node *node, const Slot *inputs,
                            const Tensor *const *tensors, Slot *outputs) {
    int input_count = node->input_count;
    Value **constants = NEW_ARRAY(builder->arena, Value *, input_count);
    Expansion expansion = {0};
    TRY(expand_over_tensors(builder, node, tensors, constants, &expansion.results));
    draft_collect_nodes(expansion.results, builder->arena, &expansion.nodes);
    number_values(&expansion, builder->arena, constants, inputs, input_count);

    Status status = STATUS_OK;
    for (int n = 0; n < expansion.nodes.count && status == STATUS_OK; n++)
        status = run_draft(frame, builder, &expansion, expansion.nodes.items[n]);
    for (int i = 0; i < node->output_count && status == STATUS_OK; i++) {
        Slot result = expansion_read(&expansion, expansion.results.items[i]);
        int readers = outputs[i].readers;
        outputs[i] = slot_share(result);
        outputs[i].readers = readers;
    }
    for (int i = 0; i < expansion.slot_count; i++)
        slot_release(frame, &expansion.slots[i]);
    return status;
}

Status frame_run_node(Frame *frame, Builder *builder, const Node *node, const Slot *inputs,
                      Slot *outputs) {
    TRY(node_check_runs(builder, node));
    loop_budget_spend(frame->runtime.budget, OP_WORK);
    const Tensor **tensors = // The inputs', and room for the results.
        NEW_ARRAY(builder->arena, const Tensor *, node->input_count + node->output_count);
    for (int i = 0; i < node->input_count; i++) {
        tensors[i] = inputs[i].tensor;
        if (!tensors[i])
            return fail(builder->error, STATUS_UNDECIDED, "the value of input %d is not known", i);
    }
    TRY(node->op->eval ? (frame->wide ? frame_run_wide : frame_run_kernel)(frame, builder, node,
                                                                           inputs, tensors, outputs)
                       : run_expansion(frame, builder, node, inputs, tensors, outputs));
    const Tensor **results = tensors + node->input_count;
    for (int i = 0; i < node->output_count; i++)
        results[i] = outputs[i].tensor;
    return check_not_open(builder, node, tensors, results);
}
