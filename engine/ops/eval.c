// The reference evaluator. A primitive runs its kernel, and any other op runs its expansion.
//
// Memory: a large result lives in a Buffer, which is released after its last reader. All else that
// a node of a graph allocates goes to a scratch arena, which is rewound after the node. A sequence
// never points into a Buffer.
#include "ops/eval.h"

#include <inttypes.h>

#include "base/checked.h"
#include "ir/order.h"
#include "ops/buffer.h"

enum { MIN_BUFFER_BYTES = 512 };

// A computed value.
typedef struct Slot {
    const Tensor *tensor;
    Buffer *buffer; // Held by the slot; NULL if the data is elsewhere.
    int readers;    // Those that are still to come.
} Slot;

struct Frame {
    Slot *slots; // By value id, for a graph and its subgraphs. NULL outside a graph.
    BufferPool pool;
    Buffer *fresh;   // What the running kernel has allocated.
    uint64_t stream; // Seeds the next random draw.
    bool no_buffers; // Results go straight to the arena.
};

static Status run_node(Frame *frame, Builder *builder, const Node *node, const Slot *inputs,
                       Slot *outputs);

// ---- Memory

static Status out_of_memory(Builder *builder) {
    return fail(builder->error, STATUS_UNSUPPORTED, "there is not enough memory for a tensor");
}

static void slot_release(Frame *frame, Slot *slot) {
    buffer_release(&frame->pool, slot->buffer);
    *slot = (Slot){0};
}

static void slot_finish_reading(Frame *frame, Slot *slot) {
    if (--slot->readers == 0)
        slot_release(frame, slot);
}

static Tensor *copy_header(Arena *arena, const Tensor *tensor) {
    Tensor *copy = COPY_ARRAY(arena, Tensor, tensor, 1);
    copy->dims = COPY_ARRAY(arena, int64_t, tensor->dims, tensor->rank);
    return copy;
}

Status kernel_result(Kernel *kernel, int index, Tensor **result) {
    Builder *builder = kernel->builder;
    Type type = kernel->node->outputs[index]->type;
    int64_t dims[MAX_RANK], count, bytes;
    if (!type_static_shape(type, dims) || dtype_size(type.dtype) == 0)
        return fail(builder->error, STATUS_UNSUPPORTED, "a result of type %s cannot be computed",
                    type_string(builder->arena, type));
    if (!shape_count(type.rank, dims, &count) ||
        !checked_mul(count, dtype_size(type.dtype), &bytes) || bytes > MAX_EVALUATED_BYTES)
        return fail(builder->error, STATUS_UNSUPPORTED,
                    "a result of type %s is above the limit of %" PRId64 " GiB for one tensor",
                    type_string(builder->arena, type), MAX_EVALUATED_BYTES >> 30);
    if (builder->largest_result && bytes > builder->largest_result)
        return fail(builder->error, STATUS_UNSUPPORTED, "a result is too large to try");
    Frame *frame = kernel->frame;
    if (!frame || frame->no_buffers || bytes < MIN_BUFFER_BYTES) {
        TRY(tensor_new(builder->arena, type.dtype, type.rank, dims, result, builder->error));
    } else {
        Buffer *buffer = buffer_new(&frame->pool, (size_t)bytes);
        if (!buffer)
            return out_of_memory(builder);
        buffer->next = frame->fresh;
        frame->fresh = buffer;
        Tensor tensor = {.dtype = type.dtype, .rank = type.rank, .dims = dims, .count = count};
        *result = copy_header(builder->arena, &tensor);
        (*result)->data = buffer->data;
    }
    kernel->results[index] = *result;
    return STATUS_OK;
}

uint64_t eval_next_draw(uint64_t *stream) {
    return *stream = hash_mix(*stream, 1);
}

uint64_t kernel_draw(Kernel *kernel) {
    return eval_next_draw(&kernel->frame->stream);
}

// A node draws by its output's name, so that rewriting the nodes around it changes nothing.
uint64_t eval_stream_of(const Node *node, uint64_t outer) {
    const Value *first = node->output_count > 0 ? node->outputs[0] : NULL;
    return hash_mix(outer, first && first->name ? hash_string(first->name) : (uint64_t)node->id);
}

// The buffer, of an input's or the running kernel's, in which a tensor's data lies.
static Buffer *find_buffer(const Frame *frame, const Tensor *tensor, const Slot *inputs,
                           int count) {
    for (Buffer *buffer = frame->fresh; buffer; buffer = buffer->next)
        if (buffer_contains(buffer, tensor->data))
            return buffer;
    for (int i = 0; i < count; i++)
        if (buffer_contains(inputs[i].buffer, tensor->data))
            return inputs[i].buffer;
    return NULL;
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

// A copy in `arena` that depends on nothing but the inputs' data outside buffers. NULL if there is
// not enough memory.
static const Tensor *detach(Arena *arena, const Tensor *tensor, const Slot *inputs, int count) {
    if (!tensor->sequence) {
        bool shared = tensor->data == NULL;
        for (int i = 0; i < count && !shared; i++)
            shared = !inputs[i].buffer && shares_data(tensor, inputs[i].tensor);
        return shared ? copy_header(arena, tensor) : tensor_copy(arena, tensor);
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

// ---- One node

static bool type_is_exactly(Type type, const Tensor *tensor) {
    if (tensor->sequence || type.dtype != tensor->dtype || type.rank != tensor->rank)
        return false;
    for (int axis = 0; axis < type.rank; axis++)
        if (!dim_is(type.dims[axis], tensor->dims[axis]))
            return false;
    return true;
}

// Whether building the node again over these tensors would give the same parameters.
static bool is_settled(const Node *node, const Slot *inputs) {
    if ((node->flags & NODE_UNSETTLED) || node->input_count != node->operand_count)
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (!type_is_exactly(node->inputs[i]->type, inputs[i].tensor))
            return false;
    return true;
}

// A model's node may have a type that its file declared, on which no kernel may rely.
static bool has_inferred_static_types(const Node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (node->graph || !type_static_shape(node->outputs[i]->type, NULL))
            return false;
    return true;
}

static Value **constants_of(Builder *builder, const Slot *inputs, int count) {
    Value **constants = NEW_ARRAY(builder->arena, Value *, count);
    for (int i = 0; i < count; i++)
        constants[i] = build_constant(builder, inputs[i].tensor);
    return constants;
}

static Status rebuild(Builder *builder, const Node *node, Value **constants, const Node **rebuilt) {
    Node *built;
    TRY(rebuild_node(builder, node, constants, &built));
    *rebuilt = built;
    return STATUS_OK;
}

static Status take_result(Frame *frame, Builder *builder, const Tensor *result, const Slot *inputs,
                          int input_count, Slot *output) {
    if (!result)
        return fail(builder->error, STATUS_INVALID, "it has more outputs than the op gives");
    if (result->sequence)
        result = detach(builder->arena, result, inputs, input_count);
    else
        output->buffer = buffer_hold(find_buffer(frame, result, inputs, input_count));
    output->tensor = result;
    return result ? STATUS_OK : out_of_memory(builder);
}

static Status run_kernel(Frame *frame, Builder *builder, const Node *node, const Slot *inputs,
                         Slot *outputs) {
    int count = node->input_count;
    if (!is_settled(node, inputs) || !has_inferred_static_types(node))
        TRY(rebuild(builder, node, constants_of(builder, inputs, count), &node));
    const Tensor **operands = NEW_ARRAY(builder->arena, const Tensor *, count + node->output_count);
    for (int i = 0; i < node->operand_count; i++) {
        bool aligns =
            !(node->op->flags & (OP_READS_SHAPE | OP_ANY_ALIGNMENT)) && !inputs[i].tensor->sequence;
        operands[i] = aligns ? tensor_aligned(builder->arena, inputs[i].tensor) : inputs[i].tensor;
        if (!operands[i])
            return out_of_memory(builder);
    }
    Kernel kernel = {builder, node, operands, operands + count, frame};
    Buffer *outer = frame->fresh;
    frame->fresh = NULL;
    Status status = node->op->eval(&kernel);
    for (int i = 0; i < node->output_count && status == STATUS_OK; i++)
        status = take_result(frame, builder, kernel.results[i], inputs, count, &outputs[i]);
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
        expansion->slots[i] = (Slot){inputs[i].tensor, buffer_hold(inputs[i].buffer), 0};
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
    TRY(run_node(frame, builder, draft, inputs, &expansion->slots[draft->outputs[0]->id]));
    for (int i = 0; i < draft->input_count; i++)
        if (draft->inputs[i]->id >= 0)
            slot_finish_reading(frame, &expansion->slots[draft->inputs[i]->id]);
    return STATUS_OK;
}

static Status run_expansion(Frame *frame, Builder *builder, const Node *node, const Slot *inputs,
                            Slot *outputs) {
    int input_count = node->input_count;
    Value **constants = constants_of(builder, inputs, input_count);
    Node over_constants = *node;
    // Building a defined op expands it, which need not be done twice.
    if (!node->op->infer && is_settled(node, inputs)) {
        over_constants.inputs = constants;
        node = &over_constants;
    } else {
        TRY(rebuild(builder, node, constants, &node));
    }
    Expansion expansion = {0};
    TRY(expand_node(builder, node, &expansion.results));
    if (expansion.results.count < node->output_count)
        return fail(builder->error, STATUS_INVALID, "it has more outputs than the op gives");
    expansion.results.count = node->output_count;
    draft_collect_nodes(expansion.results, builder->arena, &expansion.nodes);
    number_values(&expansion, builder->arena, constants, inputs, input_count);

    Status status = STATUS_OK;
    for (int n = 0; n < expansion.nodes.count && status == STATUS_OK; n++)
        status = run_draft(frame, builder, &expansion, expansion.nodes.items[n]);
    for (int i = 0; i < node->output_count && status == STATUS_OK; i++) {
        Slot result = expansion_read(&expansion, expansion.results.items[i]);
        outputs[i].tensor = result.tensor;
        outputs[i].buffer = buffer_hold(result.buffer);
    }
    for (int i = 0; i < expansion.slot_count; i++)
        slot_release(frame, &expansion.slots[i]);
    return status;
}

static Status check_can_run(Builder *builder, const Node *node) {
    if (node->op->eval || node->op->expand)
        return STATUS_OK;
    if (node->op->id == OP_SIZES)
        return fail(builder->error, STATUS_UNDECIDED, "a size is not known");
    return fail(builder->error, STATUS_UNSUPPORTED, "it cannot be evaluated: %s",
                node->opaque ? node->opaque->reason : "its op has no definition");
}

// Sets each output's tensor and buffer, which the caller releases, even after a failure.
static Status run_node(Frame *frame, Builder *builder, const Node *node, const Slot *inputs,
                       Slot *outputs) {
    TRY(check_can_run(builder, node));
    for (int i = 0; i < node->input_count; i++)
        if (!inputs[i].tensor)
            return fail(builder->error, STATUS_UNDECIDED, "the value of input %d is not known", i);
    return node->op->eval ? run_kernel(frame, builder, node, inputs, outputs)
                          : run_expansion(frame, builder, node, inputs, outputs);
}

Status eval_node(Builder *builder, const Node *node, const Tensor *const *inputs,
                 const Tensor **outputs) {
    TRY(check_can_run(builder, node));
    int count = node->input_count;
    Frame frame = {.stream = eval_stream_of(node, 0),
                   .no_buffers = node->op->eval && node->subgraph_count == 0};
    Slot *slots = NEW_ARRAY(builder->arena, Slot, count + node->output_count);
    for (int i = 0; i < count; i++)
        slots[i].tensor = inputs[i];
    Status status = run_node(&frame, builder, node, slots, slots + count);
    for (int i = 0; i < node->output_count; i++) {
        Slot *slot = &slots[count + i];
        if (status == STATUS_OK) {
            outputs[i] = slot->buffer ? tensor_copy(builder->arena, slot->tensor) : slot->tensor;
            status = outputs[i] ? STATUS_OK : out_of_memory(builder);
        }
        slot_release(&frame, slot);
    }
    buffer_pool_free(&frame.pool);
    return status;
}

// ---- Constants

static Status fold_draft(Builder *builder, const Node *draft) {
    int count = draft->input_count;
    const Tensor **tensors = NEW_ARRAY(builder->arena, const Tensor *, count + draft->output_count);
    for (int i = 0; i < count; i++)
        tensors[i] = draft->inputs[i]->constant;
    TRY(eval_node(builder, draft, tensors, tensors + count));
    for (int i = 0; i < draft->output_count; i++)
        draft->outputs[i]->constant = tensors[count + i];
    return STATUS_OK;
}

Status eval_constant(Builder *builder, Value *value, const Tensor **tensor) {
    ValueVec pending = {0};
    if (!value->constant)
        PUSH(builder->arena, pending, value);
    while (pending.count > 0) {
        int depth = pending.count;
        const Value *top = pending.items[depth - 1];
        if (top->constant) {
            pending.count--;
            continue;
        }
        if (!(top->flags & VALUE_FOLDABLE) || !top->producer)
            return fail(builder->error, STATUS_UNDECIDED, "the tensor is not a constant");
        for (int i = 0; i < top->producer->input_count; i++)
            if (!top->producer->inputs[i]->constant)
                PUSH(builder->arena, pending, top->producer->inputs[i]);
        if (pending.count == depth)
            TRY(fold_draft(builder, top->producer));
    }
    *tensor = value->constant;
    return STATUS_OK;
}

// ---- Graphs

typedef struct GraphRun {
    Frame *frame;
    const Graph *graph;
    const EvalObserver *observer;
    Builder builder; // Over `scratch`.
    Arena scratch;
    Arena kept; // What outlives its node.
} GraphRun;

static Slot graph_read(const GraphRun *run, const Value *value) {
    if (value->constant)
        return (Slot){.tensor = value->constant};
    if (value->flags & VALUE_WEIGHT && !run->frame->slots[value->id].tensor)
        return (Slot){.tensor = value->initial};
    return run->frame->slots[value->id];
}

static void observe(const GraphRun *run, const Value *value, const Tensor *tensor) {
    if (run->observer && tensor)
        run->observer->computed(run->observer->context, value, tensor);
}

// Moves a node's results out of the scratch arena, into their values' slots.
static Status keep_outputs(GraphRun *run, const Node *node, const Slot *inputs, Slot *outputs) {
    for (int i = 0; i < node->output_count; i++) {
        const Value *value = node->outputs[i];
        Slot *slot = &run->frame->slots[value->id];
        slot->buffer = buffer_hold(outputs[i].buffer);
        slot->tensor = slot->buffer
                           ? copy_header(&run->kept, outputs[i].tensor)
                           : detach(&run->kept, outputs[i].tensor, inputs, node->input_count);
        if (!slot->tensor)
            return out_of_memory(&run->builder);
        observe(run, value, slot->tensor);
        slot->readers = value->use_count + 1;
        slot_finish_reading(run->frame, slot);
    }
    return STATUS_OK;
}

static Status run_graph_node(GraphRun *run, const Node *node) {
    TRY(check_can_run(&run->builder, node));
    Slot *inputs = NEW_ARRAY(&run->scratch, Slot, node->input_count + node->output_count);
    Slot *outputs = inputs + node->input_count;
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = graph_read(run, node->inputs[i]);
    Status status = run_node(run->frame, &run->builder, node, inputs, outputs);
    if (status == STATUS_OK)
        status = keep_outputs(run, node, inputs, outputs);
    for (int i = 0; i < node->output_count; i++)
        slot_release(run->frame, &outputs[i]);
    // What a subgraph captures may be read again, so it stays until its own graph ends.
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]->producer && node->inputs[i]->graph == run->graph)
            slot_finish_reading(run->frame, &run->frame->slots[node->inputs[i]->id]);
    return status;
}

static Status run_graph_nodes(GraphRun *run) {
    ArenaMark mark = arena_mark(&run->scratch);
    uint64_t stream = run->frame->stream;
    for (const Node *node = run->graph->first; node; node = node->next) {
        run->frame->stream = eval_stream_of(node, stream);
        Status status = run_graph_node(run, node);
        run->frame->stream = stream;
        if (status != STATUS_OK)
            return fail_within(run->builder.error, status, "node '%s' (%s)", node_label(node),
                               node_op_name(node));
        arena_rewind(&run->scratch, mark);
    }
    return STATUS_OK;
}

static Status copy_results(GraphRun *run, Builder *builder, const Slot *inputs,
                           const Tensor **outputs) {
    const Node *results = run->graph->results;
    for (int i = 0; i < results->input_count; i++) {
        const Value *value = results->inputs[i];
        const Tensor *tensor = graph_read(run, value).tensor;
        if (!tensor)
            return fail(builder->error, STATUS_UNDECIDED, "the value of output %d is not known", i);
        outputs[i] = value->constant
                         ? tensor
                         : detach(builder->arena, tensor, inputs, run->graph->inputs.count);
        if (!outputs[i])
            return out_of_memory(builder);
    }
    return STATUS_OK;
}

static Status run_graph(Frame *frame, Builder *builder, const Graph *graph,
                        const Tensor *const *tensors, const Tensor **outputs,
                        const EvalObserver *observer) {
    GraphRun run = {.frame = frame, .graph = graph, .observer = observer, .builder = *builder};
    run.builder.arena = &run.scratch;
    Slot *outer_slots = frame->slots;
    if (!outer_slots)
        frame->slots = NEW_ARRAY(&run.scratch, Slot, graph->model->value_limit);
    Slot *inputs = NEW_ARRAY(&run.scratch, Slot, graph->inputs.count);
    for (int i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        inputs[i].tensor = tensors && tensors[i] ? tensors[i] : input->initial;
        frame->slots[input->id] = inputs[i];
        observe(&run, input, inputs[i].tensor);
    }
    Status status = run_graph_nodes(&run);
    if (status == STATUS_OK)
        status = copy_results(&run, builder, inputs, outputs);
    for (const Node *node = graph->first; node; node = node->next)
        for (int i = 0; i < node->output_count; i++)
            slot_release(frame, &frame->slots[node->outputs[i]->id]);
    frame->slots = outer_slots;
    arena_free(&run.scratch);
    arena_free(&run.kept);
    return status;
}

Status kernel_run_subgraph(Kernel *kernel, const Graph *graph, const Tensor *const *inputs,
                           const Tensor **outputs) {
    kernel_draw(kernel); // Each run of a body draws anew.
    return run_graph(kernel->frame, kernel->builder, graph, inputs, outputs, NULL);
}

static bool type_admits(Type type, const Tensor *tensor) {
    if (type.sequence || tensor->sequence)
        return tensor->sequence ? type.rank == RANK_UNKNOWN : false;
    if (type.dtype != DTYPE_UNKNOWN && type.dtype != tensor->dtype)
        return false;
    if (type.rank != RANK_UNKNOWN && type.rank != tensor->rank)
        return false;
    for (int axis = 0; axis < type.rank; axis++)
        if (dim_known(type.dims[axis]) && type.dims[axis].value != tensor->dims[axis])
            return false;
    return true;
}

static Status check_input(Builder *builder, const Value *input, const Tensor *given) {
    const char *name = input->name ? input->name : "";
    const Tensor *tensor = given ? given : input->initial;
    if (!tensor)
        return fail(builder->error, STATUS_INVALID, "input '%s' has no value", name);
    if (!type_admits(input->type, tensor))
        return fail(builder->error, STATUS_INVALID, "input '%s' is %s, but the model needs %s",
                    name, type_string(builder->arena, type_of_tensor(builder->arena, tensor)),
                    type_string(builder->arena, input->type));
    return STATUS_OK;
}

Status eval_graph(Builder *builder, const Graph *graph, const Tensor *const *inputs,
                  const Tensor **outputs, const EvalObserver *observer) {
    for (int i = 0; i < graph->inputs.count; i++)
        TRY(check_input(builder, graph->inputs.items[i], inputs ? inputs[i] : NULL));
    Frame frame = {0};
    Status status = run_graph(&frame, builder, graph, inputs, outputs, observer);
    buffer_pool_free(&frame.pool);
    return status;
}
