// Running a graph: its nodes in list order, with each result kept until its last reader has run.
#include "eval/frame.h"

#include "base/guard.h"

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
        *slot = slot_share(outputs[i]);
        slot->tensor =
            slot->buffer ? tensor_copy_header(&run->kept, outputs[i].tensor)
                         : tensor_detach(&run->kept, outputs[i].tensor, inputs, node->input_count);
        if (!slot->tensor)
            return no_memory_for_tensor(&run->builder);
        observe(run, value, slot->tensor);
        int64_t *left = run->observer ? run->observer->elements_left : NULL;
        if (left && (*left -= slot->tensor->count) < 0)
            return fail(run->builder.error, STATUS_UNSUPPORTED, "the run has grown too large");
        slot->readers = value->use_count + 1;
        slot_finish_reading(run->frame, slot);
    }
    return STATUS_OK;
}

static Status run_graph_node(GraphRun *run, const Node *node) {
    TRY(node_check_runs(&run->builder, node));
    Slot *inputs = NEW_ARRAY(&run->scratch, Slot, node->input_count + node->output_count);
    Slot *outputs = inputs + node->input_count;
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = graph_read(run, node->inputs[i]);
    Frame *frame = run->frame;
    bool was_narrow = frame->is_narrow;
    for (int i = 0; i < node->output_count && frame->stays_narrow; i++)
        frame->is_narrow |= frame->stays_narrow[node->outputs[i]->id];
    Status status = frame_run_node(frame, &run->builder, node, inputs, outputs);
    frame->is_narrow = was_narrow;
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
    uint64_t stream = run->frame->runtime.stream;
    for (const Node *node = run->graph->first; node; node = node->next) {
        guard_poll();
        run->frame->runtime.stream = stream_of_node(node, stream);
        Status status = run_graph_node(run, node);
        run->frame->runtime.stream = stream;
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
                         : tensor_detach(builder->arena, tensor, inputs, run->graph->inputs.count);
        if (!outputs[i])
            return no_memory_for_tensor(builder);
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
        inputs[i].varies = inputs[i].tensor != input->initial;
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

static Status run_subgraph(Kernel *kernel, const Graph *graph, const Tensor *const *inputs,
                           const Tensor **outputs) {
    stream_next_seed(&kernel->runtime->stream); // Each run of a body draws anew.
    return run_graph((Frame *)kernel->runtime, kernel->builder, graph, inputs, outputs, NULL);
}

// ---- Starting an evaluation

Status eval_node(Builder *builder, const Node *node, const Tensor *const *inputs,
                 const Tensor **outputs) {
    TRY(node_check_runs(builder, node));
    int count = node->input_count;
    // A lone kernel's results go straight to the arena, where they have to end.
    bool lone = node->op->eval && node->subgraph_count == 0;
    Frame frame = {.runtime = {lone ? NULL : frame_allocate, run_subgraph, &(LoopBudget){0},
                               stream_of_node(node, 0)}};
    Slot *slots = NEW_ARRAY(builder->arena, Slot, count + node->output_count);
    for (int i = 0; i < count; i++)
        slots[i].tensor = inputs[i];
    Status status = frame_run_node(&frame, builder, node, slots, slots + count);
    for (int i = 0; i < node->output_count; i++) {
        Slot *slot = &slots[count + i];
        if (status == STATUS_OK) {
            outputs[i] = slot->buffer ? tensor_copy(builder->arena, slot->tensor) : slot->tensor;
            status = outputs[i] ? STATUS_OK : no_memory_for_tensor(builder);
        }
        slot_release(&frame, slot);
    }
    buffer_pool_free(&frame.pool);
    return status;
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
                  const Tensor **outputs, const EvalOptions *options) {
    for (int i = 0; i < graph->inputs.count; i++)
        TRY(check_input(builder, graph->inputs.items[i], inputs ? inputs[i] : NULL));
    EvalOptions given = options ? *options : (EvalOptions){0};
    LoopBudget *budget = given.budget ? given.budget : &(LoopBudget){0};
    Frame frame = {.runtime = {frame_allocate, run_subgraph, budget, (uint64_t)given.step},
                   .wide = given.wide,
                   .stays_narrow = given.stays_narrow};
    Status status = run_graph(&frame, builder, graph, inputs, outputs, given.observer);
    buffer_pool_free(&frame.pool);
    return status;
}
