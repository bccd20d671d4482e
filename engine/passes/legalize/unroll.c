// Unrolls a Loop or a Scan, which no rule can do, since patterns do not match subgraphs.
//
// The body is copied once for each trip, and each copy is typed afresh. Small integers and bools
// are computed on the way, so a Loop may also end by a condition on a counter.
#include "base/guard.h"
#include "eval/eval.h"
#include "ir/order.h"
#include "ops/compose.h"
#include "ops/kernel.h"
#include "ops/views/shared.h"
#include "passes/legalize/legalizer.h"

typedef struct Unrolling {
    Driver *driver;
    Node *loop;
    int64_t *budget;
    Table copies; // Of the body's values, in this trip.
    NodeVec *added;
} Unrolling;

static Value *copy_of(const Unrolling *unrolling, Value *value) {
    Value *copy = pointer_get(&unrolling->copies, value);
    return copy ? copy : value;
}

static Status adopt(Unrolling *unrolling, Value *draft, Value **value) {
    if (!draft)
        return unrolling->driver->builder.status;
    *value = draft;
    graph_adopt(unrolling->loop->graph, &unrolling->driver->scratch, (ValueList){value, 1},
                unrolling->loop, unrolling->added);
    return STATUS_OK;
}

static Status copy_nodes(Unrolling *unrolling, Graph *from, Graph *to, Node *before);

// A symbolic size of an input may be another in each copy.
static Status copy_subgraph(Unrolling *unrolling, Graph *from, Graph *to) {
    Model *model = unrolling->driver->model;
    to->name = from->name;
    for (int i = 0; i < from->inputs.count; i++) {
        const Value *input = from->inputs.items[i];
        Type type = input->type;
        Dim *dims = COPY_ARRAY(&model->arena, Dim, type.dims, type.rank > 0 ? type.rank : 0);
        for (int axis = 0; axis < type.rank; axis++)
            dims[axis] = dim_known(dims[axis]) ? dims[axis] : dim_fresh(&model->dims);
        type.dims = dims;
        if (type.sequence)
            type.sequence =
                COPY_ARRAY(&model->arena, SequenceType, &(SequenceType){.count = -1}, 1);
        Value *copy = graph_add_input(to, input->name, type);
        copy->origin = input->origin;
        *pointer_slot(&unrolling->copies, input) = copy;
    }
    TRY(copy_nodes(unrolling, from, to, NULL));
    int count = from->results->input_count;
    Value **results = NEW_ARRAY(&unrolling->driver->scratch, Value *, count);
    for (int i = 0; i < count; i++)
        results[i] = copy_of(unrolling, from->results->inputs[i]);
    graph_set_outputs(to, count, results, from->ports);
    return STATUS_OK;
}

static bool computes_control(Builder *builder, const Node *draft) {
    Value *result = draft->outputs[0];
    const Tensor *contents;
    return draft->output_count == 1 && node_is_foldable(draft) &&
           dtype_in(result->type.dtype, DTYPES_INTEGER | DTYPES(BOOL)) &&
           type_static_count(result->type) == 1 &&
           eval_constant(builder, result, &contents) == STATUS_OK;
}

static Status build_copy(Unrolling *unrolling, const Node *node, Graph *const *subgraphs,
                         Node **draft) {
    Builder *builder = &unrolling->driver->builder;
    Value **inputs = NEW_ARRAY(builder->arena, Value *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = copy_of(unrolling, node->inputs[i]);
    for (int i = 0; i < node->subgraph_count; i++)
        TRY(copy_subgraph(unrolling, node->subgraphs[i], subgraphs[i]));
    Call call = node_call(node_over(builder->arena, node, inputs));
    call.subgraphs = subgraphs;
    return build_node(builder, call, draft);
}

static Status copy_node(Unrolling *unrolling, const Node *node, Graph *to, Node *before) {
    Driver *driver = unrolling->driver;
    Error *error = driver->builder.error;
    if (node->opaque || node_draws(node))
        return fail(error, STATUS_UNSUPPORTED, "its node '%s' (%s) %s", node_label(node),
                    node_op_name(node),
                    node->opaque ? "is not understood" : "draws other numbers in each trip");
    Graph **subgraphs = NEW_ARRAY(&driver->scratch, Graph *, node->subgraph_count);
    for (int i = 0; i < node->subgraph_count; i++)
        subgraphs[i] = graph_new(driver->model, to);
    Node *draft;
    Status status = build_copy(unrolling, node, subgraphs, &draft);
    if (status != STATUS_OK) {
        for (int i = 0; i < node->subgraph_count; i++)
            graph_discard(subgraphs[i]);
        return status;
    }
    if (before && computes_control(&driver->builder, draft))
        return adopt(unrolling, build_constant(&driver->builder, draft->outputs[0]->constant),
                     (Value **)pointer_slot(&unrolling->copies, node->outputs[0]));
    draft->hints = node->hints;
    draft->flags |= NODE_REWRITTEN | (node->flags & NODE_LEFT_ALONE);
    Node *copy = graph_insert(to, draft, before);
    if (before)
        PUSH(&driver->scratch, *unrolling->added, copy);
    for (int i = 0; i < node->output_count; i++) {
        copy->outputs[i]->name = node->outputs[i]->name;
        *pointer_slot(&unrolling->copies, node->outputs[i]) = copy->outputs[i];
    }
    return STATUS_OK;
}

static Status spend(Unrolling *unrolling) {
    guard_poll();
    return --*unrolling->budget >= 0 ? STATUS_OK
                                     : fail(unrolling->driver->builder.error, STATUS_UNSUPPORTED,
                                            "that would make too many nodes");
}

// `before` is NULL within a subgraph of the body.
static Status copy_nodes(Unrolling *unrolling, Graph *from, Graph *to, Node *before) {
    graph_move_constants(from, unrolling->loop->graph);
    for (const Node *node = from->first; node; node = node->next) {
        TRY(spend(unrolling));
        TRY(copy_node(unrolling, node, to, before));
    }
    return spend(unrolling);
}

// ---- Trips

static Status known_number(Builder *builder, const Value *value, const char *name,
                           int64_t *number) {
    Dim elements[MAX_TRACKED_ELEMENTS];
    if (value_elements(value, elements) != 1 || !dim_known(elements[0]))
        return fail(builder->error, STATUS_UNDECIDED, "its %s is not known before it runs", name);
    *number = elements[0].value;
    return STATUS_OK;
}

static Status scanned_axis(Builder *builder, const Node *scan, int carried, int operand,
                           int64_t *axis, int64_t *length) {
    Type type = scan->inputs[operand]->type;
    *axis = scan_entry(scan, SCAN_INPUT_AXES, operand - carried);
    *axis += *axis < 0 ? type.rank : 0;
    if (type.rank == RANK_UNKNOWN || !dim_known(type.dims[*axis]))
        return fail(builder->error, STATUS_UNDECIDED, "its length is not known before it runs");
    *length = type.dims[*axis].value;
    return STATUS_OK;
}

// Sets the inputs of the body that are not carried.
static Status start_trip(Unrolling *unrolling, int carried, int64_t trip, Value **inputs) {
    Builder *builder = &unrolling->driver->builder;
    const Node *loop = unrolling->loop;
    builder->status = STATUS_OK;
    if (loop->op->id == OP_LOOP) {
        Value *const *declared = loop->subgraphs[0]->inputs.items;
        const Tensor *number = loop_body_scalar(builder->arena, declared[0], DTYPE_INT64, trip);
        const Tensor *truth = loop_body_scalar(builder->arena, declared[1], DTYPE_BOOL, 1);
        TRY(adopt(unrolling, build_constant(builder, number), &inputs[0]));
        return adopt(unrolling, build_constant(builder, truth), &inputs[1]);
    }
    for (int i = carried; i < loop->operand_count; i++) {
        int64_t axis = 0, length = 0;
        TRY(scanned_axis(builder, loop, carried, i, &axis, &length));
        bool backwards = scan_entry(loop, SCAN_INPUT_DIRECTIONS, i - carried);
        Value *index =
            build_number(builder, DTYPE_INT64, (double)(backwards ? length - 1 - trip : trip));
        TRY(adopt(unrolling, build_gather(builder, loop->inputs[i], index, axis), &inputs[i]));
    }
    return STATUS_OK;
}

static Status join_stack(Unrolling *unrolling, ValueVec stack, int index, Value **result) {
    Builder *builder = &unrolling->driver->builder;
    const Node *loop = unrolling->loop;
    if (stack.count == 0)
        return fail(builder->error, STATUS_UNSUPPORTED, "it stacks the results of no trip");
    Value **parts = NEW_ARRAY(builder->arena, Value *, stack.count);
    bool backwards = scan_entry(loop, SCAN_OUTPUT_DIRECTIONS, index);
    for (int i = 0; i < stack.count; i++)
        parts[i] = stack.items[backwards ? stack.count - 1 - i : i];
    builder->status = STATUS_OK;
    int64_t axis = scan_entry(loop, SCAN_OUTPUT_AXES, index);
    return adopt(unrolling, build_stack(builder, stack.count, parts, axis, true), result);
}

static Status copy_trips(Unrolling *unrolling, Value **results) {
    Builder *builder = &unrolling->driver->builder;
    Node *loop = unrolling->loop;
    Graph *body = loop->subgraphs[0];
    bool is_loop = loop->op->id == OP_LOOP;
    int first = is_loop ? 2 : 0; // Of the carried values, among the inputs.
    int carried = loop->operand_count - (is_loop ? 2 : (int)loop->params[SCAN_INPUT_COUNT].integer);
    int64_t limit = 0, axis, again = 1;
    TRY(is_loop ? known_number(builder, loop->inputs[0], "trip count", &limit)
                : scanned_axis(builder, loop, carried, carried, &axis, &limit));
    Value **inputs = COPY_ARRAY(builder->arena, Value *, loop->inputs, loop->operand_count);
    ValueVec *stacks = NEW_ARRAY(builder->arena, ValueVec, loop->output_count);
    for (int64_t trip = 0; trip < limit; trip++) {
        TRY(is_loop ? known_number(builder, inputs[1], "condition", &again) : STATUS_OK);
        if (!again)
            break;
        TRY(start_trip(unrolling, carried, trip, inputs));
        for (int i = 0; i < body->inputs.count; i++)
            *pointer_slot(&unrolling->copies, body->inputs.items[i]) = inputs[i];
        TRY(copy_nodes(unrolling, body, loop->graph, loop));
        // A Loop's body gives its condition before the values that it carries.
        for (int i = -is_loop; i < loop->output_count; i++) {
            Value *result = copy_of(unrolling, body->results->inputs[is_loop + i]);
            if (i < carried)
                inputs[first + i] = result;
            else
                PUSH(builder->arena, stacks[i], result);
        }
    }
    for (int i = 0; i < loop->output_count; i++) {
        if (i < carried)
            results[i] = inputs[first + i];
        else if (loop->outputs[i]->uses)
            TRY(join_stack(unrolling, stacks[i], i - carried, &results[i]));
    }
    return STATUS_OK;
}

Status unroll(Legalizer *legalizer, Node *node, NodeVec *added) {
    Driver *driver = &legalizer->driver;
    Unrolling unrolling = {
        driver, node, &legalizer->unroll_budget, {.arena = &driver->scratch}, added};
    Value **results = NEW_ARRAY(&driver->scratch, Value *, node->output_count);
    Status status = copy_trips(&unrolling, results);
    if (status != STATUS_OK) {
        while (added->count)
            node_remove(added->items[--added->count]);
        return status;
    }
    driver_record(driver, LOOP_UNROLLING, NULL);
    driver_record_node(driver, node, false);
    driver_name_new_nodes(driver, node, *added);
    NodeVec all = {0};
    for (int n = 0; n < added->count; n++) {
        driver_record_node(driver, added->items[n], true);
        PUSH(&driver->arena, driver->dying, added->items[n]);
        PUSH(&driver->scratch, all, added->items[n]);
        for (int g = 0; g < added->items[n]->subgraph_count; g++)
            graph_collect_nodes(added->items[n]->subgraphs[g], &driver->scratch, &all);
    }
    for (int n = 0; n < all.count; n++)
        protector_node_added(driver->protector, &driver->builder, all.items[n]);
    for (int i = 0; i < node->output_count; i++) {
        if (!node->outputs[i]->uses)
            continue;
        driver_record_value(driver, node->outputs[i], results[i]);
        driver_replace(driver, node->outputs[i], results[i]);
    }
    driver_remove(driver, node);
    return STATUS_OK;
}
