// Lowering graphs, node by node in list order. This is where a node's variant counts: without one,
// each result gets storage of its own; with one, it is a view of an operand or is written over it.
#include "backend/lower/lower.h"

#include "backend/lower/lowering.h"
#include "ir/hints.h"
#include "ops/kernel.h"

// Unrolling stops here.
enum { MAX_STEPS = 20000000 };

static Binding *bind_on_chip(Lowering *lowering, int chip, const Tensor *tensor, VariableKind kind,
                             const char *name) {
    int current = lowering->program->chip;
    lowering->program->chip = chip;
    Binding *binding = bind_tensor(lowering, tensor, kind, name);
    lowering->program->chip = current;
    return binding;
}

static Binding **slot_of(Lowering *lowering, const Value *value, int chip) {
    return &lowering->values[(int64_t)value->id * lowering->program->chips + chip];
}

// Wherever it is. Each chip that reads a constant, other than through a copy, stores its own.
static Status find_binding(Lowering *lowering, const Value *value, Binding **binding) {
    bool repeats =
        value->constant && !(lowering->node && node_copies_between_chips(lowering->node));
    int chip = repeats           ? lowering->program->chip
               : value->constant ? lowering_home_chip(lowering, value)
                                 : 0;
    Binding **slot = slot_of(lowering, value, chip);
    if (!*slot) {
        const Tensor *tensor = value->constant ? value->constant : value->initial;
        const char *name = value->name ? value->name : "constant";
        if (!tensor)
            return fail(lowering->error, STATUS_INVALID, "'%s' is read before it is computed",
                        name);
        *slot = bind_on_chip(lowering, value->constant ? chip : lowering_home_chip(lowering, value),
                             tensor, VARIABLE_CONSTANT, name);
    }
    *binding = *slot;
    // A type that only passes through files has no size to lay out.
    bool holds_tensors = (*slot)->elements || (*slot)->item_count > 0;
    return dtype_size((*slot)->dtype) || !holds_tensors
               ? STATUS_OK
               : lowering_check_dtype(lowering, (*slot)->dtype);
}

static Status find_bindings(Lowering *lowering, const Node *node, Binding **bindings) {
    // The host reads the model's outputs from any chip, and parameters are known when compiling.
    bool reads_elements = lowering->node && !(node->op->flags & OP_READS_SHAPE);
    for (int i = 0; i < node->input_count; i++) {
        TRY(find_binding(lowering, node->inputs[i], &bindings[i]));
        if (reads_elements && (i < node->operand_count || node_is_results(node)))
            bindings[i] = binding_fetch(lowering, bindings[i]);
    }
    return STATUS_OK;
}

// ---- Variants

static bool overwrites(const Node *node) {
    return node->variant && node->variant->modifies;
}

// An op that no file has, such as an optimiser, is fused as far as its definition is elementwise.
static bool is_rewritten_map(const Node *node) {
    const Op *op = node->op;
    return node->flags & NODE_REWRITTEN &&
           (op->expand ? op->definition && op->flags & OP_INTERNAL : op->flags & OP_ELEMENTWISE);
}

// The elementwise ops that a rule put in place of one node are fused, as those of a definition are.
// So a result waits for its only reader, if that comes soon and nothing is overwritten before.
static bool waits_for_reader(const Node *node) {
    enum { MAX_WAIT = 8 };
    if (!is_rewritten_map(node) || node->output_count != 1 || node->outputs[0]->use_count != 1)
        return false;
    const Node *reader = node->outputs[0]->uses->node, *next = node->next;
    for (int i = 0; i < MAX_WAIT && next && next != reader; i++)
        next = overwrites(next) || next->subgraph_count > 0 ? NULL : next->next;
    return next && next == reader && is_rewritten_map(reader) && reader->origin == node->origin &&
           node_chip(reader) == node_chip(node);
}

static void keep_views(Lowering *lowering, const NodeCall *op) {
    for (int i = 0; i < op->node->output_count; i++) {
        View *view = op->outputs[i]->elements ? binding_array(lowering, op->outputs[i]).view : NULL;
        if (view && view->depth > MAX_VIEW_DEPTH)
            op->outputs[i] = binding_copy(lowering, op->outputs[i]);
    }
}

static Status store_results(Lowering *lowering, const NodeCall *op, int first_step) {
    const Node *node = op->node;
    if (waits_for_reader(node) && op->outputs[0]->elements && !op->outputs[0]->elements->view) {
        if (overwrites(node))
            TRY(overwrite_find_target(lowering, op, 0, &op->outputs[0]->destination));
    } else if (overwrites(node)) {
        TRY(overwrite_operands(lowering, op, first_step));
    } else if (node->variant) {
        keep_views(lowering, op);
    } else {
        bindings_unshare(lowering, node->output_count, op->outputs, first_step);
    }
    return STATUS_OK;
}

// ---- Graphs

static Status lower_model_node(Lowering *lowering, const Node *node) {
    if (node->op->id == OP_OPAQUE)
        return fail(lowering->error, STATUS_UNSUPPORTED,
                    "its op has no definition, so it cannot run: %s", node->opaque->reason);
    int first_step = lowering->program->steps.count;
    if (first_step > MAX_STEPS)
        return fail(lowering->error, STATUS_UNSUPPORTED, "the program has over %d steps",
                    MAX_STEPS);
    Binding **inputs = NEW_ARRAY(lowering->arena, Binding *, node->input_count);
    Binding **outputs = NEW_ARRAY(lowering->arena, Binding *, node->output_count);
    NodeCall op = {node, inputs, outputs, false};
    if (!node->graph->owner)
        TRY(lowering_enter_chip(lowering, node));
    TRY(find_bindings(lowering, node, inputs));
    TRY(lower_node(lowering, &op));
    TRY(store_results(lowering, &op, first_step));
    for (int i = 0; i < node->output_count; i++)
        *slot_of(lowering, node->outputs[i], 0) = outputs[i];
    return STATUS_OK;
}

Status lower_subgraph(Lowering *lowering, const Graph *graph, Binding *const *inputs,
                      Binding **outputs) {
    for (int i = 0; i < graph->inputs.count; i++)
        *slot_of(lowering, graph->inputs.items[i], 0) = inputs[i];
    const Node *owner = lowering->node;
    uint64_t stream =
        owner ? stream_next_seed(&lowering->stream) : (uint64_t)lowering->options->step;
    for (const Node *node = graph->first; node; node = node->next) {
        lowering->node = node;
        lowering->stream = stream_of_node(node, stream);
        Status status = lower_model_node(lowering, node);
        if (status != STATUS_OK)
            return fail_at_node(lowering->error, status, node);
    }
    lowering->node = owner;
    lowering->stream = stream;
    return find_bindings(lowering, graph->results, outputs);
}

// ---- The main graph

static Status bind_input(Lowering *lowering, const Value *input, const Tensor *given,
                         Binding **binding) {
    const Tensor *tensor = given ? given : input->initial;
    const char *name = input->name ? input->name : "input";
    if (!tensor)
        return fail(lowering->error, STATUS_INVALID, "input '%s' has no value", name);
    VariableKind kind = input->flags & VALUE_CARRIED  ? VARIABLE_CARRIED
                        : input->flags & VALUE_SLICED ? VARIABLE_STREAMED
                                                      : VARIABLE_INPUT;
    *binding = bind_on_chip(lowering, lowering_home_chip(lowering, input), tensor, kind, name);
    return STATUS_OK;
}

// Makes the tensor that the host reads a result into.
static Status add_output(Lowering *lowering, Binding *binding, const Tensor **output) {
    Tensor *tensor = NEW(lowering->arena, Tensor);
    *output = tensor;
    if (!binding->elements) {
        const Tensor **items = NEW_ARRAY(lowering->arena, const Tensor *, binding->item_count);
        for (int i = 0; i < binding->item_count; i++)
            TRY(add_output(lowering, binding->items[i], &items[i]));
        *tensor =
            (Tensor){.dtype = binding->dtype, .count = binding->item_count, .sequence = items};
        return STATUS_OK;
    }
    TRY(lowering_check_dtype(lowering, binding->dtype));
    lowering->program->chip = binding->chip;
    View *view = expr_view(lowering, binding->elements);
    place_anywhere(lowering, view);
    *tensor = (Tensor){binding->dtype, binding->rank, binding->dims, .count = view->count};
    PUSH(lowering->arena, lowering->received, tensor);
    PUSH(lowering->arena, lowering->program->outputs, (Stream){.view = view});
    return STATUS_OK;
}

static Status lower_main_graph(Lowering *lowering, const Graph *graph, const Tensor *const *tensors,
                               Lowered *lowered) {
    Arena *arena = lowering->arena;
    int output_count = graph->results->input_count;
    lowering->program = program_new(arena, lowering->target);
    lowering->program->chips = (int)max_i64(1, lowering->options->chips);
    lowering->values = NEW_ARRAY(
        arena, Binding *, (size_t)graph->model->value_limit * (size_t)lowering->program->chips);
    Binding **inputs = NEW_ARRAY(arena, Binding *, graph->inputs.count);
    Binding **outputs = NEW_ARRAY(arena, Binding *, output_count);
    for (int i = 0; i < graph->inputs.count; i++)
        TRY(bind_input(lowering, graph->inputs.items[i], tensors[i], &inputs[i]));
    TRY(lower_subgraph(lowering, graph, inputs, outputs));
    Binding **targets = NEW_ARRAY(arena, Binding *, output_count);
    for (int i = 0; i < output_count; i++)
        if (graph->ports[i].carried_to)
            targets[i] = *slot_of(lowering, graph->ports[i].carried_to, 0);
    overwrite_carried(lowering, graph->results, targets, outputs);
    lowered->outputs = NEW_ARRAY(arena, const Tensor *, output_count);
    for (int i = 0; i < output_count; i++) {
        Status status = add_output(lowering, outputs[i], &lowered->outputs[i]);
        if (status != STATUS_OK)
            return fail_within(lowering->error, status, "output '%s'", graph->ports[i].name);
    }
    place_finish(lowering);
    lowered->program = lowering->program;
    lowered->received = lowering->received.items;
    lowered->copies = lowering->copies;
    lowered->specialized = lowering->specialized;
    return STATUS_OK;
}

Status lower_graph(Builder *builder, const Graph *graph, const Tensor *const *inputs,
                   const RunOptions *options, Lowered *lowered) {
    Lowering start = {.builder = builder,
                      .arena = builder->arena,
                      .error = builder->error,
                      .options = options,
                      .target = options->target,
                      .budget = {.limit = options->loop_limit},
                      .plans = {.arena = builder->arena}};
    Lowering lowering = start;
    Status status = lower_main_graph(&lowering, graph, inputs, lowered);
    // Branches and loops on the tiles need shapes that are the same whichever way they go. Where
    // they are not, the program is compiled for the way that these inputs take.
    if (status != STATUS_OK && lowering.branches && !lowering.needs_inputs &&
        !loop_budget_is_spent(&lowering.budget)) {
        lowering = start;
        lowering.unrolls = true;
        builder->status = STATUS_OK;
        status = lower_main_graph(&lowering, graph, inputs, lowered);
    }
    lowered->needs_inputs = lowering.needs_inputs;
    lowered->culprit = lowering.node;
    return status == STATUS_UNDECIDED ? STATUS_UNSUPPORTED : status;
}
