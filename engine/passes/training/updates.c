// The optimiser's op is applied to each weight, and the running statistics of each
// BatchNormalization in training mode are carried too.
//
// A step in float16 would round small updates away, so a narrow weight becomes a float32 master,
// and the model reads a Cast of it. Small gradients would underflow, so the loss is multiplied by a
// scale, which is divided out in float32. If any gradient then overflows, a Where keeps every old
// value, and the scale falls.
#include "passes/training/updates.h"

#include "ir/hints.h"
#include "ir/order.h"
#include "onnx/onnx.h"
#include "ops/kernel.h"
#include "ops/sizes/materialize.h"
#include "passes/autodiff.h"

enum { DEFAULT_LOSS_SCALE = 1024 };

typedef struct Updater {
    Model *model;
    const Updates *updates;
    Builder builder;
    Builder lasting;       // For tensors that the model keeps.
    Table states_by_type;  // First states that do not depend on the weight's contents.
    Value *fits, *inverse; // Of a scaled loss: whether no gradient overflows, and 1 / scale.
    ValueVec outputs;
    VEC(Port) ports;
} Updater;

// ---- Inputs and outputs

static Value *add_state(Model *model, const char *name, const Tensor *first) {
    Value *state = graph_add_input(model->graph, name, type_of_tensor(&model->arena, first));
    state->initial = first;
    return state;
}

static Value *add_number(Model *model, const char *name, double first) {
    return add_state(model, name, tensor_scalar_float(&model->arena, DTYPE_FLOAT32, first));
}

// A runtime lets its caller feed an initializer only if it is an input too.
static void make_inputs(Model *model, ValueVec values) {
    Graph *graph = model->graph;
    for (int i = 0; i < values.count; i++) {
        Value *value = values.items[i];
        if (value->flags & VALUE_INPUT)
            continue;
        value->flags = VALUE_INPUT;
        value->initial = value->constant ? value->constant : value->initial;
        value->constant = NULL;
        value->origin = NULL;
        value->output_index = graph->inputs.count;
        PUSH(&model->arena, graph->inputs, value);
    }
    int kept = 0;
    for (int i = 0; i < graph->constants.count; i++)
        if (!(graph->constants.items[i]->flags & VALUE_INPUT))
            graph->constants.items[kept++] = graph->constants.items[i];
    graph->constants.count = kept;
    onnx_allow_defaults(model);
}

static void add_output(Updater *updater, Port port, Value *value) {
    PUSH(updater->builder.arena, updater->outputs, value);
    PUSH(updater->builder.arena, updater->ports, port);
}

static void keep_outputs(Updater *updater, int count) {
    const Graph *graph = updater->model->graph;
    for (int i = 0; i < count; i++)
        add_output(updater, graph->ports[i], graph->results->inputs[i]);
}

static void set_outputs(Updater *updater) {
    graph_set_outputs(updater->model->graph, updater->outputs.count, updater->outputs.items,
                      updater->ports.items);
}

// Only the simulator may overwrite the old value: a file's initializers must stay as they are.
static void carry(Updater *updater, Value *old, Value *next) {
    Port port = {arena_format(&updater->model->arena, UPDATED_PREFIX "%s", old->name), old->type,
                 .carried_to = updater->updates->for_file ? NULL : old};
    old->flags |= port.carried_to ? VALUE_CARRIED : 0;
    add_output(updater, port, next);
}

static void carry_unless_skipped(Updater *updater, Value *old, Value *next) {
    carry(updater, old,
          updater->fits ? build_where(&updater->builder, updater->fits, next, old) : next);
}

static Status check_names(Updater *updater) {
    const Graph *graph = updater->model->graph;
    Table inputs = {.arena = updater->builder.arena}, outputs = inputs;
    for (int i = 0; i < graph->inputs.count; i++) {
        Value *input = graph->inputs.items[i];
        if (map_get(&inputs, input->name))
            return fail(updater->builder.error, STATUS_INVALID, "there would be two inputs '%s'",
                        input->name);
        *map_slot(&inputs, input->name) = input;
    }
    for (int i = 0; i < updater->ports.count; i++) {
        const char *name = updater->ports.items[i].name;
        const Value *input = map_get(&inputs, name);
        if (i >= updater->updates->own_outputs && map_get(&outputs, name))
            return fail(updater->builder.error, STATUS_INVALID, "there would be two outputs '%s'",
                        name);
        if (updater->updates->for_file && input && input != updater->outputs.items[i])
            return fail(updater->builder.error, STATUS_INVALID,
                        "'%s' would be an input and another tensor's output; drop it with --keep",
                        name);
        *map_slot(&outputs, name) = updater;
    }
    return STATUS_OK;
}

static void adopt(Updater *updater, ValueList values, Node *before) {
    NodeVec added = {0};
    graph_adopt(updater->model->graph, updater->builder.arena, values, before, &added);
    for (int n = 0; n < added.count; n++) {
        Node *node = added.items[n];
        node->name = arena_format(&updater->model->arena, "%s/%s_%d", before ? "master" : "update",
                                  node->op->name, node->id);
        node->flags |= NODE_REWRITTEN;
    }
}

// ---- Before the gradients

static bool computes_in_float16(const Graph *graph) {
    for (const Node *node = graph->first; node; node = node->next)
        for (int i = -node->output_count; i < node->operand_count; i++) {
            const Value *value = i < 0 ? node->outputs[-1 - i] : node->inputs[i];
            if (value && value->type.dtype == DTYPE_FLOAT16)
                return true;
        }
    return false;
}

static void find_statistics(Updater *updater, Updates *updates, const Node *node) {
    enum { FIRST_STATISTIC = 3 };
    for (int i = 1; i < node->output_count; i++) {
        Value *statistic = node->inputs[FIRST_STATISTIC + i - 1];
        if (onnx_is_initializer(statistic) && statistic->use_count == 1) {
            PUSH(&updater->model->arena, updates->statistics, statistic);
            add_output(updater, (Port){.name = "", .declared = statistic->type}, node->outputs[i]);
        } else if (updates->diagnostics && !(statistic->flags & VALUE_INPUT)) {
            report_warning(updates->diagnostics, updates->place,
                           "the running %s of node '%s' is not an initializer of its own, so "
                           "training does not update it",
                           i == 1 ? "mean" : "variance", node_label(node));
        }
    }
}

void updates_prepare(Model *model, Updates *updates) {
    Arena arena = {0};
    Updater updater = {model, updates, .builder.arena = &arena};
    updates->own_outputs = model->graph->results->input_count;
    keep_outputs(&updater, updates->own_outputs);
    for (const Node *node = model->graph->first; node; node = node->next)
        if (node->op == op_named(model->ops, "BatchNormalization"))
            find_statistics(&updater, updates, node);
    set_outputs(&updater);
    make_inputs(model, updates->statistics);
    if (updates->first_scale > 0 || computes_in_float16(model->graph))
        updates->loss_scale =
            add_number(model, LOSS_SCALE_NAME,
                       updates->first_scale > 0 ? updates->first_scale : DEFAULT_LOSS_SCALE);
    arena_free(&arena);
}

// ---- Master weights and the loss scale

static Value *gradient_of(const Updater *updater, ValueVec weights, int index) {
    const Node *results = updater->model->graph->results;
    return results->inputs[results->input_count - weights.count + index];
}

// What is built next runs where the tensor is computed.
static void build_beside(Updater *updater, const Value *value) {
    updater->builder.hints = value->producer ? value->producer->hints : NULL;
}

static Table find_first_readers(const Graph *graph, Arena *arena) {
    Table readers = {.arena = arena};
    for (Node *node = graph->last; node; node = node->previous) {
        ValueList read = node_dependencies(node, arena);
        for (int i = 0; i < read.count; i++)
            if (read.items[i] && read.items[i]->flags & VALUE_INPUT)
                *pointer_slot(&readers, read.items[i]) = node;
    }
    return readers;
}

static Status make_master(Updater *updater, Value *weight, Node *first_reader) {
    DType narrow = weight->type.dtype;
    Builder *lasting = &updater->lasting;
    if (weight->initial) {
        Value *wide = build_cast(lasting, build_constant(lasting, weight->initial), DTYPE_FLOAT32);
        TRY(lasting->status);
        TRY(eval_constant(lasting, wide, &weight->initial));
    }
    weight->type.dtype = DTYPE_FLOAT32;
    weight->origin = NULL;
    Value *cast = build_cast(&updater->builder, weight, narrow);
    TRY(updater->builder.status);
    adopt(updater, (ValueList){&cast, 1}, first_reader);
    value_replace(weight, cast);
    node_set_input(cast->producer, 0, weight);
    return STATUS_OK;
}

static Status make_masters(Updater *updater, ValueVec weights) {
    Table readers = find_first_readers(updater->model->graph, updater->builder.arena);
    for (int i = 0; i < weights.count; i++) {
        Value *weight = weights.items[i];
        build_beside(updater, gradient_of(updater, weights, i));
        if (dtype_size(weight->type.dtype) < dtype_size(DTYPE_FLOAT32))
            TRY(make_master(updater, weight, pointer_get(&readers, weight)));
    }
    return STATUS_OK;
}

static Status build_shipped(Builder *builder, const char *op, int count, Value *const *operands,
                            Node **node) {
    TRY(builder->status);
    return build_node(builder, (Call){op_named(builder->ops, op), operands, .operand_count = count},
                      node);
}

static Status adapt_scale(Updater *updater, ValueVec weights, Node **adapted) {
    Builder *builder = &updater->builder;
    Value *total = NULL, *scale = updater->updates->loss_scale;
    for (int i = weights.count - 1; i >= 0; i--) {
        Value *gradient = gradient_of(updater, weights, i);
        Node *part;
        build_beside(updater, gradient);
        TRY(build_shipped(builder, "GradientTotal", 1, &gradient, &part));
        total = total ? build_binary(builder, OP_ADD, total, part->outputs[0]) : part->outputs[0];
    }
    Value *streak = add_number(updater->model, LOSS_PREFIX "streak", 0);
    TRY(build_shipped(builder, "AdaptLossScale", 3, (Value *[]){total, scale, streak}, adapted));
    updater->fits = (*adapted)->outputs[2];
    updater->inverse = (*adapted)->outputs[3];
    return builder->status;
}

// It is one node, so that no float32 copy of a gradient is made before the scale is judged.
static Value *unscaled(Updater *updater, Value *gradient, DType dtype) {
    Builder *builder = &updater->builder;
    if (!updater->inverse)
        return build_cast(builder, gradient, dtype);
    Attr to = attr_dtype(dtype);
    Call call = {op_named(builder->ops, "Unscale"), (Value *[]){gradient, updater->inverse}, 2,
                 .params = &to};
    Node *node;
    Status status = build_node(builder, call, &node);
    return status == STATUS_OK ? node->outputs[0] : build_failure(builder, status);
}

// ---- The updates

static bool are_constants(ValueList values) {
    for (int i = 0; i < values.count; i++)
        if (!value_is_constant(values.items[i]))
            return false;
    return true;
}

// Weights of one type share the tensors, which saves an estimate most of its memory.
static Status find_first_states(Updater *updater, const Value *weight, ValueList *states) {
    Builder *lasting = &updater->lasting;
    const Optimizer *optimizer = &updater->updates->optimizer;
    Arena *arena = updater->builder.arena;
    void **shared = map_slot(&updater->states_by_type, type_string(arena, weight->type));
    if (*shared) {
        *states = *(ValueList *)*shared;
        return STATUS_OK;
    }
    TRY(optimizer_first_states(lasting, optimizer, build_placeholder(lasting, weight->type),
                               states));
    if (are_constants(*states))
        *shared = COPY_ARRAY(arena, ValueList, states, 1);
    else if (weight->initial)
        TRY(optimizer_first_states(lasting, optimizer, build_constant(lasting, weight->initial),
                                   states));
    if (are_constants(*states))
        return STATUS_OK;
    return fail(lasting->error, STATUS_INVALID, "its first states are not known: %s",
                !type_static_shape(weight->type, NULL) ? "fix its sizes with --shape"
                : weight->initial                      ? "they cannot be random"
                                                       : "it has no initializer");
}

static Status update_weight(Updater *updater, Value *weight, Value *gradient) {
    Builder *builder = &updater->builder;
    const Optimizer *optimizer = &updater->updates->optimizer;
    ValueList firsts;
    TRY(find_first_states(updater, weight, &firsts));
    ValueList operands = {NEW_ARRAY(builder->arena, Value *, firsts.count + 2), firsts.count + 2};
    Value **states = operands.items + 2;
    for (int i = 0; i < firsts.count; i++) {
        const Tensor *first;
        TRY(eval_constant(&updater->lasting, firsts.items[i], &first));
        states[i] = add_state(updater->model, NULL, first);
    }
    operands.items[0] = weight;
    operands.items[1] = unscaled(updater, gradient, weight->type.dtype);
    TRY(builder->status);
    Node *node;
    TRY(optimizer_apply(builder, optimizer, operands, &node));
    ValueList results = {node->outputs, node->output_count};
    if (updater->updates->for_file) { // No runtime knows the op, even if it has a domain.
        TRY(expand_node(builder, node, &results));
        TRY(sizes_materialize(builder, updater->model, operands, results));
    }
    carry_unless_skipped(updater, weight, results.items[0]);
    for (int i = 0; i < firsts.count; i++) {
        states[i]->name = arena_format(&updater->model->arena, "%s___%s", weight->name,
                                       optimizer_state_name(builder->arena, optimizer, i));
        carry_unless_skipped(updater, states[i], results.items[1 + i]);
    }
    return builder->status;
}

// The outputs for the gradients come first, but each is computed beside its weight's update.
static Status update_weights(Updater *updater, ValueVec weights, ValueVec *order) {
    const Graph *graph = updater->model->graph;
    int first = updater->outputs.count;
    for (int i = 0; i < weights.count && updater->updates->keeps_gradients; i++)
        add_output(updater, graph->ports[graph->results->input_count - weights.count + i], NULL);
    for (int i = 0; i < weights.count; i++) {
        Value *gradient = gradient_of(updater, weights, i);
        int next = updater->outputs.count;
        build_beside(updater, gradient);
        Status status = update_weight(updater, weights.items[i], gradient);
        if (status != STATUS_OK)
            return fail_within(updater->builder.error, status, "the update of '%s'",
                               weights.items[i]->name);
        for (; next < updater->outputs.count; next++)
            PUSH(updater->builder.arena, *order, updater->outputs.items[next]);
        if (updater->updates->keeps_gradients) {
            gradient = unscaled(updater, gradient, updater->ports.items[first + i].declared.dtype);
            PUSH(updater->builder.arena, *order, gradient);
            updater->outputs.items[first + i] = gradient;
        }
    }
    return STATUS_OK;
}

// One that --wrt names is trained as a weight instead.
static void carry_statistics(Updater *updater, ValueVec weights) {
    const Updates *updates = updater->updates;
    Table trained = {.arena = updater->builder.arena};
    for (int i = 0; i < weights.count; i++)
        pointer_set_add(&trained, weights.items[i]);
    for (int i = 0; i < updates->statistics.count; i++) {
        Value *next = updater->model->graph->results->inputs[updates->own_outputs + i];
        build_beside(updater, next);
        if (!pointer_set_has(&trained, updates->statistics.items[i]))
            carry_unless_skipped(updater, updates->statistics.items[i], next);
    }
}

static Status add_updates(Updater *updater, ValueVec weights) {
    const Updates *updates = updater->updates;
    make_inputs(updater->model, weights);
    TRY(make_masters(updater, weights));
    Node *adapted = NULL;
    if (updates->loss_scale)
        TRY(adapt_scale(updater, weights, &adapted));
    keep_outputs(updater, updates->own_outputs);
    ValueVec order = {0};
    TRY(update_weights(updater, weights, &order));
    carry_statistics(updater, weights);
    if (adapted) {
        carry(updater, adapted->inputs[1], adapted->outputs[0]);
        carry(updater, adapted->inputs[2], adapted->outputs[1]);
        Type truth = type_copy(&updater->model->arena, updater->fits->type);
        add_output(updater, (Port){LOSS_FITS_NAME, .declared = truth}, updater->fits);
    }
    TRY(updater->builder.status);
    TRY(check_names(updater));
    for (int i = 0; i < updater->outputs.count; i++)
        PUSH(updater->builder.arena, order, updater->outputs.items[i]);
    adopt(updater, (ValueList){order.items, order.count}, NULL);
    updater->outputs.items = order.items + order.count - updater->outputs.count;
    set_outputs(updater);
    return STATUS_OK;
}

Status updates_add(Model *model, const Updates *updates, ValueVec weights, Error *error) {
    Arena arena = {0};
    Updater updater = {model, updates, builder_for(model, &arena, error),
                       builder_for(model, &model->arena, error), .states_by_type.arena = &arena};
    Status status = add_updates(&updater, weights);
    arena_free(&arena);
    return status;
}
