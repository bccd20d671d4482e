// Building a training graph. The differentiator goes from the loss back to the weights, and at each
// node it is offered a gradient op if one is declared for that op. The mandatory rules expand those
// later. All of this is built as drafts over the model's values, and adopted in one piece.
#include "passes/autodiff.h"

#include "autodiff/differentiate.h"
#include "ir/hints.h"
#include "ir/order.h"
#include "ops/compose.h"
#include "ops/sizes/materialize.h"
#include "passes/fixed_point.h"
#include "passes/gradient_ops.h"
#include "passes/trainable.h"

enum { ADDING_SCATTER_OPSET = 16 };

typedef struct Autodiff {
    Model *model;
    const Training *training;
    Builder builder;
    Value *loss;
    ValueVec weights;
    ValueVec outputs; // The model's own, and then the new ones.
    VEC(Port) ports;
    Trail trail;
} Autodiff;

static ValueList list_of(ValueVec values) {
    return (ValueList){values.items, values.count};
}

// ---- Finding the tensors

static ValueVec graph_values(const Graph *graph, Arena *arena) {
    ValueVec values = {0};
    for (int i = 0; i < graph->inputs.count; i++)
        PUSH(arena, values, graph->inputs.items[i]);
    for (int i = 0; i < graph->constants.count; i++)
        PUSH(arena, values, graph->constants.items[i]);
    for (const Node *node = graph->first; node; node = node->next)
        for (int i = 0; i < node->output_count; i++)
            PUSH(arena, values, node->outputs[i]);
    return values;
}

static Status find_float(Autodiff *job, const Table *names, ValueVec values, const char *name,
                         Value **value) {
    Error *error = job->builder.error;
    *value = map_get(names, name);
    if (*value && dtype_in((*value)->type.dtype, DTYPES_FLOAT) && !(*value)->type.sequence)
        return STATUS_OK;
    Suggestion suggestion = {.word = name};
    for (int i = 0; i < values.count && !*value; i++)
        if (values.items[i]->name)
            suggestion_offer(&suggestion, values.items[i]->name);
    if (*value)
        fail(error, STATUS_INVALID, "'%s' is %s, but gradients are of and for float tensors", name,
             type_string(job->builder.arena, (*value)->type));
    else if (suggestion.best)
        fail(error, STATUS_INVALID, "the model has no tensor '%s'; did you mean '%s'?", name,
             suggestion.best);
    else
        fail(error, STATUS_INVALID, "the model has no tensor '%s'", name);
    return STATUS_INVALID;
}

static Status find_tensors(Autodiff *job) {
    Arena *arena = job->builder.arena;
    Error *error = job->builder.error;
    const Training *training = job->training;
    ValueVec values = graph_values(job->model->graph, arena);
    Table names = {.arena = arena};
    for (int i = 0; i < values.count; i++)
        if (values.items[i]->name)
            *map_slot(&names, values.items[i]->name) = values.items[i];
    TRY(find_float(job, &names, values, training->loss, &job->loss));
    if (training->weight_count == 0)
        job->weights = trainable_weights(&job->builder, job->model);
    for (int i = 0; i < training->weight_count; i++) {
        Value *weight;
        TRY(find_float(job, &names, values, training->weights[i], &weight));
        if (!(weight->flags & (VALUE_INPUT | VALUE_WEIGHT)))
            return fail(error, STATUS_INVALID, "'%s' is neither an input nor an initializer",
                        weight->name);
        PUSH(arena, job->weights, weight);
    }
    if (job->weights.count == 0)
        return fail(error, STATUS_INVALID,
                    "the model has no float initializer to train; name its inputs with --wrt");
    return STATUS_OK;
}

// ---- Preparing the forward graph

static void set_outputs(Autodiff *job) {
    graph_set_outputs(job->model->graph, job->outputs.count, job->outputs.items, job->ports.items);
}

static void add_output(Autodiff *job, const char *name, Type declared, Value *value) {
    PUSH(job->builder.arena, job->outputs, value);
    PUSH(job->builder.arena, job->ports, (Port){.name = name, .declared = declared});
}

static void read_outputs(Autodiff *job) {
    const Graph *graph = job->model->graph;
    job->outputs.count = job->ports.count = 0;
    for (int i = 0; i < graph->results->input_count; i++) {
        PUSH(job->builder.arena, job->outputs, graph->results->inputs[i]);
        PUSH(job->builder.arena, job->ports, graph->ports[i]);
    }
}

static bool removes_sequences(const Rule *rule) {
    const Op *root = rule->cases[0].roots[0].op;
    return rule->shipped && root && (root->flags & OP_ON_SEQUENCES);
}

static Status fold_constants(Autodiff *job) {
    Arena *arena = job->builder.arena;
    RuleVec rules = {0};
    for (int i = 0; i < job->training->rules.count; i++)
        if (removes_sequences(job->training->rules.items[i]))
            PUSH(arena, rules, job->training->rules.items[i]);
    DriverOptions options = {.matcher = matcher_new(arena, rules.items, rules.count),
                             .simplify = true,
                             .for_file = true};
    DriverResult result =
        driver_run(job->model, &options, job->training->journal, job->builder.error);
    return result == DRIVER_DONE ? STATUS_OK : STATUS_INVALID;
}

// The new nodes take the place of `before`, if there is one.
static NodeVec adopt(Autodiff *job, ValueList values, Node *before, const char *stem) {
    NodeVec added = {0};
    graph_adopt(job->model->graph, job->builder.arena, values, before, &added);
    for (int n = 0; n < added.count; n++) {
        Node *node = added.items[n];
        node->name = arena_format(&job->model->arena, "%s/%s_%d", stem, node->op->name, n);
        node->flags |= NODE_REWRITTEN;
        node->hints = hints_over(&job->model->arena, node->hints, before ? before->hints : NULL);
    }
    return added;
}

static bool draws_numbers(Arena *arena, ValueList values) {
    NodeVec drafts = {0};
    draft_collect_nodes(values, arena, &drafts);
    for (int n = 0; n < drafts.count; n++)
        if (drafts.items[n]->op->flags & OP_RANDOM)
            return true;
    return false;
}

// A float16 recurrence rounds what it multiplies, as it does on the simulator without a gradient.
static Status narrow_product(Builder *builder, const Node *draft,
                             __attribute__((unused)) void *context, ValueList *outputs) {
    if (draft->op->id != OP_MATMUL)
        return STATUS_OK;
    Value *product =
        build_binary(builder, OP_MATMUL, build_narrowed(builder, draft->inputs[0], DTYPE_FLOAT16),
                     build_narrowed(builder, draft->inputs[1], DTYPE_FLOAT16));
    product = build_widened(builder, product);
    *outputs = (ValueList){COPY_ARRAY(builder->arena, Value *, &product, 1), 1};
    return builder->status;
}

// The gates of a step are small slices of one tensor. Overwriting them would save no memory, and
// would keep the arithmetic of a cell and of its gradient from being fused.
static void keep_cells_out_of_place(Arena *arena, NodeVec nodes) {
    for (int n = 0; n < nodes.count; n++) {
        Node *node = nodes.items[n];
        Attr old = hints_get(node->hints, HINT_EXCLUDED);
        const char *list =
            old.kind == ATTR_STRING ? arena_format(arena, "%s,InPlace", old.string) : "InPlace";
        if (node->op->flags & OP_ELEMENTWISE)
            node->hints = hints_with(arena, node->hints, (Hint){HINT_EXCLUDED, attr_string(list)});
    }
}

// The gradient of an op such as Dropout must read the numbers that the forward pass drew, so the
// op gives way to its expansion. One that cannot be expanded has no gradient either. A recurrence
// that is about to run does the same, or it would run a second time for the states of its steps.
static Status expose_intermediates(Autodiff *job, Node *node) {
    Builder *builder = &job->builder;
    ValueList results;
    bool recurs = node->op->flags & OP_RECURRENT && !job->training->for_file;
    if (!(recurs || node->op->flags & OP_RANDOM) || !node->op->expand ||
        expand_fully(builder, node, &results) != STATUS_OK ||
        !(recurs || draws_numbers(builder->arena, results)))
        return STATUS_OK;
    ValueList inputs = {node->inputs, node->input_count};
    if (recurs && node->outputs[0]->type.dtype == DTYPE_FLOAT16)
        TRY(transform_drafts(builder, inputs, &results, narrow_product, NULL));
    TRY(sizes_materialize(builder, job->model, inputs, results));
    const Node *before = node->previous;
    NodeVec parts = adopt(job, results, node, node_label(node));
    if (recurs)
        keep_cells_out_of_place(&job->model->arena, parts);
    // The evaluator draws by the result's name, which must not change when the model is written.
    const char *name = node->outputs[0]->name;
    int draws = 0;
    for (Node *added = node->previous; name && added != before; added = added->previous)
        if (added->op->flags & OP_RANDOM && !added->outputs[0]->name)
            added->outputs[0]->name = arena_format(&job->model->arena, "%s/draw_%d", name, draws++);
    for (int i = 0; i < node->output_count; i++)
        value_replace(node->outputs[i], results.items[i]);
    node_remove(node);
    return STATUS_OK;
}

// The loss is an output meanwhile, which keeps it alive and follows what replaces it.
static Status prepare_forward(Autodiff *job) {
    read_outputs(job);
    add_output(job, "", job->loss->type, job->loss);
    set_outputs(job);
    TRY(fold_constants(job));
    for (Node *node = job->model->graph->first, *next; node; node = next) {
        next = node->next;
        TRY(expose_intermediates(job, node));
    }
    const Training *training = job->training;
    if (training->slice)
        TRY(training->slice(training->context, job->model, job->weights, job->builder.error));
    read_outputs(job);
    job->loss = job->outputs.items[--job->outputs.count];
    job->ports.count--;
    return STATUS_OK;
}

// ---- The backward graph

// Names the node at which the rank was lost.
static Status unknown_rank(Builder *builder, const char *name, const Value *value) {
    const Node *node = value->producer;
    for (int i = 0; node && i < node->input_count; i++) {
        const Value *input = node->inputs[i];
        if (input && input->producer && input->type.rank == RANK_UNKNOWN) {
            node = input->producer;
            i = -1;
        }
    }
    if (!node)
        return fail(builder->error, STATUS_UNDECIDED, "the rank of '%s' is not known", name);
    return fail(builder->error, STATUS_UNDECIDED,
                "the rank of '%s' is not known, since it cannot be inferred for node '%s' (%s)",
                name, node_label(node), node_op_name(node));
}

static Status build_gradients(Autodiff *job, ValueVec *gradients) {
    Builder *builder = &job->builder;
    Type type = job->loss->type;
    if (type.rank == RANK_UNKNOWN)
        return unknown_rank(builder, job->training->loss, job->loss);
    NodeVec nodes = {0};
    for (Node *node = job->model->graph->first; node; node = node->next)
        PUSH(builder->arena, nodes, node);
    Value *scale = job->training->loss_scale
                       ? build_cast(builder, job->training->loss_scale, type.dtype)
                       : build_number(builder, type.dtype, 1);
    Adjoint seed = {.gradient = build_expand(builder, scale, type.rank, type.dims)};
    Adjoint *adjoints = NEW_ARRAY(builder->arena, Adjoint, job->weights.count);
    Backward backward = {builder, gradient_ops_emit, gradient_ops_new(builder),
                         .plain_scatters =
                             job->training->for_file && job->model->opset < ADDING_SCATTER_OPSET,
                         .trail = &job->trail};
    TRY(builder->status);
    backward.wide_scatters = job->training->for_file;
    TRY(backpropagate(&backward, nodes, (ValueList){&job->loss, 1}, &seed, list_of(job->weights),
                      adjoints));
    for (int i = 0; i < job->weights.count; i++) {
        const Value *weight = job->weights.items[i];
        if (weight->type.rank == RANK_UNKNOWN)
            return unknown_rank(builder, weight->name, weight);
        PUSH(builder->arena, *gradients,
             adjoints[i].gradient ? adjoints[i].gradient : build_zeros_like(builder, weight));
    }
    return builder->status;
}

// Expansions mark their inputs and their constant parts for the differentiator, which is done now.
static Status drop_marker(__attribute__((unused)) Builder *builder, const Node *draft,
                          __attribute__((unused)) void *context, ValueList *outputs) {
    if (draft->op->id == OP_IDENTITY || draft->op->id == OP_DETACH)
        *outputs = (ValueList){draft->inputs, 1};
    return STATUS_OK;
}

static Status publish(Autodiff *job, ValueList results) {
    Table taken = {.arena = job->builder.arena};
    for (int i = 0; i < job->ports.count; i++)
        *map_slot(&taken, job->ports.items[i].name) = job;
    for (int i = 0; i < results.count; i++) {
        const Value *weight = job->weights.items[i];
        const char *name = arena_format(&job->model->arena, GRADIENT_PREFIX "%s", weight->name);
        if (map_get(&taken, name))
            return fail(job->builder.error, STATUS_INVALID, "there would be two outputs '%s'",
                        name);
        *map_slot(&taken, name) = job;
        add_output(job, name, weight->type, results.items[i]);
    }
    set_outputs(job);
    return STATUS_OK;
}

// Leaves out the contributions that reach no weight.
static void prune_trail(Autodiff *job, ValueVec gradients) {
    NodeVec drafts = {0};
    draft_collect_nodes(list_of(gradients), job->builder.arena, &drafts);
    Table needed = {.arena = job->builder.arena};
    for (int n = 0; n < drafts.count; n++)
        pointer_set_add(&needed, drafts.items[n]);
    int count = 0;
    for (int i = 0; i < job->trail.count; i++) {
        const Node *producer = job->trail.items[i].gradient->producer;
        if (producer && pointer_set_has(&needed, producer))
            job->trail.items[count++] = job->trail.items[i];
    }
    job->trail.count = count;
}

// The nodes are adopted in the order of the trail, which is the forward order reversed. So each
// weight's gradient comes as soon as it can, and lets go of its activations.
static Status adopt_gradients(Autodiff *job, ValueVec *gradients) {
    Builder *builder = &job->builder;
    prune_trail(job, *gradients);
    ValueVec drafts = {0};
    for (int i = 0; i < job->trail.count; i++)
        PUSH(builder->arena, drafts, job->trail.items[i].gradient);
    for (int i = 0; i < gradients->count; i++)
        PUSH(builder->arena, drafts, gradients->items[i]);
    ValueList results = list_of(drafts);
    TRY(transform_drafts(builder, (ValueList){0}, &results, drop_marker, NULL));
    TRY(sizes_materialize(builder, job->model,
                          list_of(graph_values(job->model->graph, builder->arena)), results));
    NodeVec added = adopt(job, results, NULL, "grad");
    for (int i = 0, n = 0; i < job->trail.count; i++) {
        const Node *last = results.items[i]->producer;
        for (; last && n < added.count && added.items[n]->id <= last->id; n++) {
            added.items[n]->flags |= NODE_BACKWARD;
            added.items[n]->slice = job->trail.items[i].node->slice;
        }
    }
    gradients->items = results.items + job->trail.count;
    return STATUS_OK;
}

static Status add_backward(Autodiff *job) {
    TRY(find_tensors(job));
    TRY(prepare_forward(job));
    ValueVec gradients = {0};
    TRY(build_gradients(job, &gradients));
    TRY(adopt_gradients(job, &gradients));
    return publish(job, list_of(gradients));
}

Status autodiff_model(Model *model, const Training *training, ValueVec *weights, Error *error) {
    Arena arena = {0};
    Autodiff job = {.model = model, .training = training};
    job.builder = builder_for(model, &arena, error);
    job.builder.types = type_cache_new(&arena);
    Status status = add_backward(&job);
    for (int i = 0; weights && i < job.weights.count; i++)
        PUSH(&model->arena, *weights, job.weights.items[i]);
    arena_free(&arena);
    return status;
}
