// If, Loop and Scan. Their subgraphs are typed before they are, so inference only has to find what
// holds of a result whichever branch is taken, and however many times a body runs.
//
// A Loop always has its trip count and its condition: the loader fills in those that are left out.
#include <inttypes.h>

#include "ops/control/stack.h"
#include "ops/families.h"
#include "ops/kernel.h"
#include "ops/normalize.h"
#include "ops/sizes/extent.h"
#include "ops/views/shared.h"

// What is true of a value that has either type.
static Status join_types(Builder *builder, Type a, Type b, Type *joined) {
    if (a.dtype != b.dtype && a.dtype != DTYPE_UNKNOWN && b.dtype != DTYPE_UNKNOWN)
        return fail(builder->error, STATUS_INVALID, "one result is both %s and %s",
                    dtype_name(a.dtype), dtype_name(b.dtype));
    *joined = type_unranked(a.dtype == DTYPE_UNKNOWN ? b.dtype : a.dtype);
    if (type_same(a, b)) {
        *joined = a;
    } else if (a.sequence || b.sequence) {
        joined->sequence =
            COPY_ARRAY(builder->arena, SequenceType, &(SequenceType){.count = -1}, 1);
    } else if (a.rank == b.rank && a.rank != RANK_UNKNOWN) {
        Dim dims[MAX_RANK];
        for (int axis = 0; axis < a.rank; axis++)
            dims[axis] =
                dim_same(a.dims[axis], b.dims[axis]) ? a.dims[axis] : dim_fresh(builder->dims);
        *joined = type_new(builder->arena, joined->dtype, a.rank, dims);
    }
    return STATUS_OK;
}

static Value *graph_output(const Graph *graph, int index) {
    return graph->results->inputs[index];
}

static Status check_subgraph(Builder *builder, const Graph *graph, int inputs, int outputs) {
    if (graph->inputs.count != inputs || graph->results->input_count != outputs)
        return fail(builder->error, STATUS_INVALID,
                    "a subgraph has %d inputs and %d outputs, not %d and %d", graph->inputs.count,
                    graph->results->input_count, inputs, outputs);
    return STATUS_OK;
}

static Status check_subgraph_count(Builder *builder, const Node *node, int count) {
    if (node->subgraph_count != count)
        return fail(builder->error, STATUS_INVALID, "it needs %d subgraph%s", count,
                    count == 1 ? "" : "s");
    return STATUS_OK;
}

static int count_subgraph_outputs(const Node *node) {
    if (node->subgraph_count == 0)
        return 1;
    int count = node->subgraphs[0]->results->input_count - (node->op->id == OP_LOOP);
    return count > 0 ? count : 1;
}

static Status read_scalar(Builder *builder, const Tensor *tensor, const char *name,
                          int64_t *value) {
    if (tensor->sequence || tensor->count != 1)
        return fail(builder->error, STATUS_INVALID, "%s must be one element", name);
    *value = tensor_int(tensor, 0);
    return STATUS_OK;
}

static bool known_scalar(const Value *value, Dim *element) {
    Dim elements[MAX_TRACKED_ELEMENTS];
    if (value_elements(value, elements) != 1)
        return false;
    *element = elements[0];
    return true;
}

// ---- If

static Status infer_if(Builder *builder, Node *node) {
    TRY(check_subgraph_count(builder, node, 2));
    for (int i = 0; i < 2; i++)
        TRY(check_subgraph(builder, node->subgraphs[i], 0, node->output_count));
    Dim condition;
    bool decided = known_scalar(node->inputs[0], &condition) && dim_known(condition);
    for (int i = 0; i < node->output_count; i++) {
        Type then = graph_output(node->subgraphs[0], i)->type;
        Type otherwise = graph_output(node->subgraphs[1], i)->type;
        if (decided)
            node->outputs[i]->type = condition.value ? then : otherwise;
        else
            TRY(join_types(builder, then, otherwise, &node->outputs[i]->type));
    }
    return STATUS_OK;
}

static Status eval_if(Kernel *kernel) {
    int64_t condition = 0;
    TRY(read_scalar(kernel->builder, kernel->operands[0], "the condition", &condition));
    return kernel->runtime->run_subgraph(kernel, kernel->node->subgraphs[condition ? 0 : 1], NULL,
                                         kernel->results);
}

// ---- What Loop and Scan share

// A node's outputs are its carried values, and then one stack for each further output of its body.
typedef struct LoopLayout {
    int carried;
    int first_carried; // Among the node's operands, and among the body's inputs.
    int first_output;  // Of the body's outputs, the first that is one of the node's.
} LoopLayout;

static LoopLayout layout_of(const Node *node) {
    if (node->op->id == OP_LOOP)
        return (LoopLayout){node->operand_count - 2, 2, 1};
    return (LoopLayout){node->operand_count - (int)node->params[SCAN_INPUT_COUNT].integer, 0, 0};
}

int64_t scan_entry(const Node *node, int param, int index) {
    if (node->op->id == OP_LOOP || index >= node->params[param].count)
        return 0;
    return node->params[param].ints[index];
}

static Status stacked_type(Builder *builder, Type item, Dim trips, int64_t position, Type *type) {
    *type = type_unranked(item.dtype);
    if (item.rank == RANK_UNKNOWN)
        return STATUS_OK;
    Attr axis = attr_int(position);
    TRY(check_rank_limit(builder, item.rank + 1));
    TRY(normalize_axis(builder, &axis, item.rank + 1));
    Dim dims[MAX_RANK];
    for (int i = 0, next = 0; i <= item.rank; i++)
        dims[i] = i == axis.integer ? trips : item.dims[next++];
    *type = type_new(builder->arena, item.dtype, item.rank + 1, dims);
    return STATUS_OK;
}

// After no trip, onnxruntime has only the body's declaration to give the shape of a Loop's stack.
static Type stacked_item(Builder *builder, const Node *node, int index, Dim trips) {
    const Graph *body = node->subgraphs[0];
    Type item = graph_output(body, index)->type, declared = body->ports[index].declared;
    if (!builder->avoids_open_results || node->op->id != OP_LOOP || item.rank == RANK_UNKNOWN ||
        dim_equal(trips, dim_of(0)) == TRUTH_NO)
        return item;
    if (declared.rank != item.rank)
        return type_unranked(item.dtype);
    Dim dims[MAX_RANK];
    for (int axis = 0; axis < item.rank; axis++)
        dims[axis] = dim_same(item.dims[axis], declared.dims[axis]) ? item.dims[axis]
                                                                    : dim_fresh(builder->dims);
    return type_new(builder->arena, item.dtype, item.rank, dims);
}

static Status infer_iterated(Builder *builder, Node *node, Dim trips) {
    LoopLayout layout = layout_of(node);
    if (node->output_count < layout.carried)
        return fail(builder->error, STATUS_INVALID, "it carries %d values, but has %d outputs",
                    layout.carried, node->output_count);
    for (int i = 0; i < node->output_count; i++) {
        Type last = graph_output(node->subgraphs[0], layout.first_output + i)->type;
        Type *type = &node->outputs[i]->type;
        if (i < layout.carried)
            TRY(join_types(builder, node->inputs[layout.first_carried + i]->type, last, type));
        else
            TRY(stacked_type(builder, stacked_item(builder, node, layout.first_output + i, trips),
                             trips, scan_entry(node, SCAN_OUTPUT_AXES, i - layout.carried), type));
    }
    return STATUS_OK;
}

static Status check_body(Builder *builder, const Node *node) {
    TRY(check_subgraph_count(builder, node, 1));
    return check_subgraph(builder, node->subgraphs[0], node->operand_count,
                          node->output_count + layout_of(node).first_output);
}

typedef VEC(const Tensor *) TensorVec;

// A running Loop or Scan. What a trip allocates is released after it, so memory does not grow with
// the number of trips: the values that outlive it are copied here.
typedef struct Iteration {
    Kernel *kernel;
    LoopLayout layout;
    const Tensor **inputs, **outputs; // Of the body.
    TensorVec *stacks;
    Arena history;    // Holds the stacks, and the items of carried sequences.
    Arena carried[2]; // Hold the carried values of even and of odd trips.
    int64_t trips;
} Iteration;

static Status keep_copy(Iteration *iteration, Arena *arena, const Tensor *tensor,
                        const Tensor **copy) {
    double work = (double)tensor->count;
    if (arena == &iteration->history)
        work = KEPT_BYTE_WORK * (double)(sizeof(Tensor) + tensor_bytes(tensor));
    loop_budget_spend(iteration->kernel->runtime->budget, work);
    *copy = tensor_copy(arena, tensor);
    return *copy ? STATUS_OK : no_memory_for_tensor(iteration->kernel->builder);
}

// Replaces a carried value. A sequence keeps the items that it had, or appending would be
// quadratic.
static Status carry(Iteration *iteration, Arena *arena, const Tensor *output,
                    const Tensor **carried) {
    Builder *builder = iteration->kernel->builder;
    const Tensor *before = *carried;
    if (!output->sequence != !before->sequence)
        return fail(builder->error, STATUS_INVALID, "one result is both a tensor and a sequence");
    if (!output->sequence) {
        if (output->count > before->count)
            loop_budget_spend(iteration->kernel->runtime->budget,
                              KEPT_BYTE_WORK * (double)(output->count - before->count) *
                                  dtype_size(output->dtype));
        return keep_copy(iteration, arena, output, carried);
    }
    const Tensor **items = NEW_ARRAY(arena, const Tensor *, output->count + 1);
    for (int64_t i = 0; i < output->count; i++) {
        items[i] = output->sequence[i];
        if (i >= before->count || items[i] != before->sequence[i])
            TRY(keep_copy(iteration, &iteration->history, items[i], &items[i]));
    }
    Tensor sequence = {.dtype = output->dtype, .count = output->count, .sequence = items};
    *carried = COPY_ARRAY(arena, Tensor, &sequence, 1);
    return STATUS_OK;
}

// Runs the body once, and then releases the builder's arena back to `start`.
static Status run_trip(Iteration *iteration, ArenaMark start, int64_t *condition) {
    enum { MAX_STACKED_TRIPS = 1 << 24 };
    Builder *builder = iteration->kernel->builder;
    const Node *node = iteration->kernel->node;
    LoopLayout layout = iteration->layout;
    TRY(loop_budget_check(iteration->kernel->runtime->budget, builder->error));
    loop_budget_spend(iteration->kernel->runtime->budget, OP_WORK);
    TRY(iteration->kernel->runtime->run_subgraph(iteration->kernel, node->subgraphs[0],
                                                 iteration->inputs, iteration->outputs));
    if (condition)
        TRY(read_scalar(builder, iteration->outputs[0], "the body's condition", condition));
    if (node->output_count > layout.carried && iteration->trips == MAX_STACKED_TRIPS)
        return fail(builder->error, STATUS_UNSUPPORTED,
                    "it stacks the results of more than %d trips", MAX_STACKED_TRIPS);
    Arena *next = &iteration->carried[iteration->trips++ % 2];
    arena_free(next);
    for (int i = 0; i < node->output_count; i++) {
        const Tensor *output = iteration->outputs[layout.first_output + i];
        if (i < layout.carried) {
            TRY(carry(iteration, next, output, &iteration->inputs[layout.first_carried + i]));
            continue;
        }
        TRY(keep_copy(iteration, &iteration->history, output, &output));
        PUSH(&iteration->history, iteration->stacks[i], output);
    }
    arena_rewind(builder->arena, start);
    return STATUS_OK;
}

// After no trip, sizes that are not known count as 0.
static Status empty_stack(Builder *builder, const Node *node, int index, const Tensor **stack) {
    LoopLayout layout = layout_of(node);
    Type item = graph_output(node->subgraphs[0], layout.first_output + index)->type, type;
    if (item.rank == RANK_UNKNOWN || !dtype_in(item.dtype, DTYPES_ALL))
        return fail(builder->error, STATUS_UNSUPPORTED,
                    "the body never ran, and the type of its result is not known");
    TRY(stacked_type(builder, item, dim_of(0),
                     scan_entry(node, SCAN_OUTPUT_AXES, index - layout.carried), &type));
    int64_t dims[MAX_RANK];
    for (int axis = 0; axis < type.rank; axis++)
        dims[axis] = dim_known(type.dims[axis]) ? type.dims[axis].value : 0;
    Tensor *empty;
    TRY(tensor_new(builder->arena, type.dtype, type.rank, dims, &empty, builder->error));
    *stack = empty;
    return STATUS_OK;
}

static Status collect_result(Iteration *iteration, int index, const Tensor **result) {
    Builder *builder = iteration->kernel->builder;
    const Node *node = iteration->kernel->node;
    LoopLayout layout = iteration->layout;
    TensorVec stack = iteration->stacks[index];
    if (index < layout.carried)
        return keep_copy(iteration, builder->arena, iteration->inputs[layout.first_carried + index],
                         result);
    if (stack.count == 0)
        return empty_stack(builder, node, index, result);
    bool backwards = scan_entry(node, SCAN_OUTPUT_DIRECTIONS, index - layout.carried);
    const Tensor **parts = NEW_ARRAY(builder->arena, const Tensor *, stack.count);
    for (int i = 0; i < stack.count; i++)
        parts[i] = stack.items[backwards ? stack.count - 1 - i : i];
    return stack_join(builder, stack.count, parts,
                      scan_entry(node, SCAN_OUTPUT_AXES, index - layout.carried), true, result);
}

static Status iterate(Kernel *kernel, Status (*run_trips)(Iteration *)) {
    const Node *node = kernel->node;
    Arena *arena = kernel->builder->arena;
    Iteration iteration = {
        .kernel = kernel,
        .layout = layout_of(node),
        .inputs = COPY_ARRAY(arena, const Tensor *, kernel->operands, node->operand_count),
        .outputs = NEW_ARRAY(arena, const Tensor *, node->output_count + 1),
        .stacks = NEW_ARRAY(arena, TensorVec, node->output_count)};
    kernel->runtime->budget->depth++;
    Status status = run_trips(&iteration);
    kernel->runtime->budget->depth--;
    for (int i = 0; i < node->output_count && status == STATUS_OK; i++)
        status = collect_result(&iteration, i, &kernel->results[i]);
    arena_free(&iteration.history);
    arena_free(&iteration.carried[0]);
    arena_free(&iteration.carried[1]);
    return status;
}

// ---- Loop

static bool stays_true(const Node *node) {
    const Graph *body = node->subgraphs[0];
    const Value *again = graph_output(body, 0);
    while (again->producer && again->producer->op->id == OP_IDENTITY)
        again = again->producer->inputs[0];
    Dim first, later;
    return known_scalar(node->inputs[1], &first) && dim_is(first, 1) &&
           (again == body->inputs.items[1] || (known_scalar(again, &later) && dim_is(later, 1)));
}

static Status infer_loop(Builder *builder, Node *node) {
    TRY(check_body(builder, node));
    Dim limit;
    bool counted =
        stays_true(node) && known_scalar(node->inputs[0], &limit) && !dim_is(limit, INT64_MAX);
    return infer_iterated(
        builder, node, counted ? extent_positive_part(builder, limit) : dim_fresh(builder->dims));
}

const Tensor *loop_body_scalar(Arena *arena, const Value *input, DType dtype, int64_t value) {
    Tensor *scalar = tensor_scalar_int(arena, dtype, value);
    if (input->type.rank == 1) {
        scalar->rank = 1;
        scalar->dims = &scalar->count;
    }
    return scalar;
}

static Status run_loop(Iteration *iteration) {
    Kernel *kernel = iteration->kernel;
    Arena *arena = kernel->builder->arena;
    Value *const *declared = kernel->node->subgraphs[0]->inputs.items;
    int64_t limit = 0, condition = 0;
    TRY(read_scalar(kernel->builder, kernel->operands[0], "the trip count", &limit));
    TRY(read_scalar(kernel->builder, kernel->operands[1], "the condition", &condition));
    while (condition && iteration->trips < limit) {
        ArenaMark start = arena_mark(arena);
        iteration->inputs[0] = loop_body_scalar(arena, declared[0], DTYPE_INT64, iteration->trips);
        iteration->inputs[1] = loop_body_scalar(arena, declared[1], DTYPE_BOOL, 1);
        TRY(run_trip(iteration, start, &condition));
    }
    return STATUS_OK;
}

static Status eval_loop(Kernel *kernel) {
    return iterate(kernel, run_loop);
}

// ---- Scan

// The axis along which one of the scanned operands, of a known rank, is cut.
static Status scanned_axis(Builder *builder, const Node *node, int operand, int *axis) {
    Attr given = attr_int(scan_entry(node, SCAN_INPUT_AXES, operand - layout_of(node).carried));
    TRY(normalize_axis(builder, &given, node->inputs[operand]->type.rank));
    *axis = (int)given.integer;
    return STATUS_OK;
}

static Status scan_length(Builder *builder, const Node *node, Dim *length) {
    bool found = false;
    for (int i = layout_of(node).carried; i < node->operand_count; i++) {
        Type type = node->inputs[i]->type;
        int axis;
        if (type.sequence)
            return fail(builder->error, STATUS_INVALID, "a sequence cannot be scanned");
        if (type.rank == RANK_UNKNOWN)
            continue;
        TRY(scanned_axis(builder, node, i, &axis));
        if (!extent_unify(found ? *length : type.dims[axis], type.dims[axis], length))
            return fail(builder->error, STATUS_INVALID, "the scanned operands differ in length");
        found = true;
    }
    if (!found)
        *length = dim_fresh(builder->dims);
    return STATUS_OK;
}

static Status infer_scan(Builder *builder, Node *node) {
    int64_t scanned = node->params[SCAN_INPUT_COUNT].integer;
    if (scanned < 1 || scanned > node->operand_count)
        return fail(builder->error, STATUS_INVALID,
                    "num_scan_inputs is %" PRId64 ", but there are %d operands", scanned,
                    node->operand_count);
    TRY(check_body(builder, node));
    Dim length = {0};
    TRY(scan_length(builder, node, &length));
    return infer_iterated(builder, node, length);
}

static Status run_scan(Iteration *iteration) {
    Kernel *kernel = iteration->kernel;
    const Node *node = kernel->node;
    int carried = iteration->layout.carried, axis;
    Dim length = {0};
    TRY(scan_length(kernel->builder, node, &length));
    for (int64_t trip = 0; trip < length.value; trip++) {
        ArenaMark start = arena_mark(kernel->builder->arena);
        for (int i = carried; i < node->operand_count; i++) {
            bool backwards = scan_entry(node, SCAN_INPUT_DIRECTIONS, i - carried);
            TRY(scanned_axis(kernel->builder, node, i, &axis));
            TRY(stack_take(kernel->builder, kernel->operands[i], axis,
                           backwards ? length.value - 1 - trip : trip, 1, false,
                           &iteration->inputs[i]));
        }
        TRY(run_trip(iteration, start, NULL));
    }
    return STATUS_OK;
}

static Status eval_scan(Kernel *kernel) {
    return iterate(kernel, run_scan);
}

static const Op control_ops[] = {
    {.id = OP_IF,
     .name = "If",
     .since = 1,
     .flags = OP_HIDDEN,
     OPERANDS({.name = "cond", .dtypes = DTYPES(BOOL)}),
     .count_outputs = count_subgraph_outputs,
     .infer = infer_if,
     .eval = eval_if},
    {.id = OP_LOOP,
     .name = "Loop",
     .since = 1,
     .flags = OP_HIDDEN,
     OPERANDS({.name = "M", .dtypes = DTYPES(INT64)}, {.name = "cond", .dtypes = DTYPES(BOOL)},
              {.name = "v_initial", .dtypes = DTYPES_ALL, .arity = ARITY_ANY}),
     .count_outputs = count_subgraph_outputs,
     .infer = infer_loop,
     .eval = eval_loop},
    {.id = OP_SCAN,
     .name = "Scan",
     .since = 9,
     .flags = OP_HIDDEN,
     OPERANDS({.name = "initial_state_and_scan_inputs",
               .dtypes = DTYPES_ALL,
               .arity = ARITY_ONE_OR_MORE}),
     PARAMS({"num_scan_inputs", PARAM_INT, ROLE_COUNT, .required = true},
            {"scan_input_axes", PARAM_INTS, .role = ROLE_ANY},
            {"scan_input_directions", PARAM_INTS, .role = ROLE_ANY},
            {"scan_output_axes", PARAM_INTS, .role = ROLE_ANY},
            {"scan_output_directions", PARAM_INTS, .role = ROLE_ANY}),
     .count_outputs = count_subgraph_outputs,
     .infer = infer_scan,
     .eval = eval_scan},
};

const OpFamily control_family = {control_ops, COUNT_OF(control_ops)};
