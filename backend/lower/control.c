// If, Loop and Scan.
//
// An If, and a Loop that only carries values, become branches that the tiles take as they run. That
// needs shapes that are the same whichever way they go; STATUS_UNDECIDED says that they are not,
// and lowering then starts again with `unrolls` set. A Scan, and a Loop that stacks results, are
// always unrolled.
//
// A body's inputs are storage of its own, so it may overwrite them.
#include "backend/lower/lowering.h"

#include "ops/views/shared.h"

// Storage that the tiles fill in more than one place, so that its contents are not known here.
static Status new_register(Lowering *lowering, const Binding *like, Binding **binding) {
    if (!like->elements)
        return fail(lowering->error, STATUS_UNDECIDED, "a sequence depends on control flow");
    TRY(lowering_check_dtype(lowering, like->dtype));
    View *view = view_empty(lowering->arena, like->dtype);
    if (like->elements->count > 0) {
        const Mapping *mapping = lowering_linear(lowering, like->dtype, like->elements->count);
        view = view_of_variable(lowering->arena, lowering_variable(lowering, like->dtype, mapping,
                                                                   node_label(lowering->node)));
    }
    *binding = bind_array(lowering, (Array){view, like->rank, like->dims});
    return STATUS_OK;
}

static Status assign(Lowering *lowering, Binding *to, Binding *from) {
    if (!from->elements || from->dtype != to->dtype || from->rank != to->rank ||
        (to->rank > 0 && memcmp(from->dims, to->dims, (size_t)to->rank * sizeof(int64_t)) != 0))
        return fail(lowering->error, STATUS_UNDECIDED, "a shape depends on control flow");
    copy_into(lowering, expr_view(lowering, from->elements), to->elements->view);
    return STATUS_OK;
}

static Status check_scalar(Lowering *lowering, const Binding *binding, DType dtype) {
    if (!binding->elements || binding->elements->count != 1 || binding->dtype != dtype)
        return fail(lowering->error, STATUS_INVALID, "a %s must be one %s",
                    dtype == DTYPE_BOOL ? "condition" : "trip count", dtype_name(dtype));
    return STATUS_OK;
}

static Step *add_branch(Lowering *lowering, const char *name, MapExpr *condition) {
    View *predicate = expr_view(lowering, condition);
    place_anywhere(lowering, predicate);
    Step *step = program_add_step(lowering->program, STEP_BRANCH, name, lowering->node);
    step->predicate = predicate;
    return step;
}

// ---- If

Status lower_if(Lowering *lowering, const NodeCall *op) {
    const Node *node = op->node;
    if (lowering->unrolls || op->inputs[0]->constant) {
        int64_t truth;
        TRY(binding_scalar(lowering, op->inputs[0], "the condition", &truth));
        return lower_subgraph(lowering, node->subgraphs[truth ? 0 : 1], NULL, op->outputs);
    }
    lowering->branches = true;
    TRY(check_scalar(lowering, op->inputs[0], DTYPE_BOOL));
    Binding **results = NEW_ARRAY(lowering->arena, Binding *, node->output_count);
    Step *leap = add_branch(lowering, "if", op->inputs[0]->elements);
    uint64_t stream = lowering->stream;
    for (int side = 0; side < 2; side++) {
        lowering->stream = stream;
        TRY(lower_subgraph(lowering, node->subgraphs[side], NULL, results));
        for (int i = 0; i < node->output_count; i++) {
            if (side == 0)
                TRY(new_register(lowering, results[i], &op->outputs[i]));
            TRY(assign(lowering, op->outputs[i], results[i]));
        }
        Step *next = side ? NULL : program_add_step(lowering->program, STEP_JUMP, "else", node);
        leap->target = lowering->program->steps.count;
        leap = next;
    }
    return STATUS_OK;
}

// ---- Loops on the tiles

// A constant of the rank that the body expects.
static Binding *body_scalar(Lowering *lowering, const Value *input, DType dtype, int64_t value) {
    const Tensor *scalar = loop_body_scalar(lowering->arena, input, dtype, value);
    Binding *binding = bind_tensor(lowering, scalar, VARIABLE_CONSTANT, "loop constant");
    // Only an op in place could write it, and that must not be to a constant.
    for (const Use *use = input->uses; use; use = use->next)
        if (use->node->variant)
            return binding_copy(lowering, binding);
    return binding;
}

// All the results are read before any register is written, since a body may swap them.
static Status carry(Lowering *lowering, int count, Binding **registers, Binding **results) {
    Table written = {.arena = lowering->arena};
    for (int i = 0; i < count; i++)
        if (registers[i]->elements->count > 0)
            pointer_set_add(&written, registers[i]->elements->view->variable);
    for (int i = 0; i < count; i++) {
        View *view = results[i]->elements ? expr_view(lowering, results[i]->elements) : NULL;
        ViewVec leaves = {0};
        if (view && view != registers[i]->elements->view)
            view_leaves(lowering->arena, view, &leaves);
        bool clashes = false;
        for (int j = 0; j < leaves.count; j++)
            clashes |=
                leaves.items[j]->variable && pointer_set_has(&written, leaves.items[j]->variable);
        results[i] = clashes ? binding_copy(lowering, results[i]) : results[i];
    }
    for (int i = 0; i < count; i++)
        TRY(assign(lowering, registers[i], results[i]));
    return STATUS_OK;
}

// The registers are the trip number, the condition and the carried values.
static Status lower_while(Lowering *lowering, const NodeCall *op) {
    const Graph *body = op->node->subgraphs[0];
    int count = op->node->operand_count;
    lowering->branches = true;
    TRY(check_scalar(lowering, op->inputs[0], DTYPE_INT64));
    TRY(check_scalar(lowering, op->inputs[1], DTYPE_BOOL));
    Binding **registers = NEW_ARRAY(lowering->arena, Binding *, count);
    Binding **results = NEW_ARRAY(lowering->arena, Binding *, count - 1);
    for (int i = 0; i < count; i++) {
        Binding *initial =
            i == 0 ? body_scalar(lowering, body->inputs.items[0], DTYPE_INT64, 0) : op->inputs[i];
        TRY(new_register(lowering, initial, &registers[i]));
        TRY(assign(lowering, registers[i], initial));
    }
    MapExpr *trip = registers[0]->elements, *limit = op->inputs[0]->elements;
    int head = lowering->program->steps.count;
    Step *leave = add_branch(lowering, "while",
                             expr_binary(lowering, OP_AND, registers[1]->elements,
                                         expr_binary(lowering, OP_LESS, trip, limit)));
    Binding **inputs = COPY_ARRAY(lowering->arena, Binding *, registers, count);
    inputs[0] =
        body->inputs.items[0]->use_count ? binding_copy(lowering, registers[0]) : registers[0];
    inputs[1] = body_scalar(lowering, body->inputs.items[1], DTYPE_BOOL, 1);
    lowering->loops++;
    TRY(lower_subgraph(lowering, body, inputs, results));
    lowering->loops--;
    TRY(check_scalar(lowering, results[0], DTYPE_BOOL));
    results[0] = bind_expr(lowering, results[0]->elements, registers[1]->rank, registers[1]->dims);
    TRY(carry(lowering, count - 1, registers + 1, results));
    MapExpr *one = expr_filled(lowering, tensor_scalar_int(lowering->arena, DTYPE_INT64, 1), 1);
    TRY(expr_write(lowering, expr_binary(lowering, OP_ADD, trip, one), trip->view));
    program_add_step(lowering->program, STEP_JUMP, "repeat", lowering->node)->target = head;
    leave->target = lowering->program->steps.count;
    for (int i = 0; i < op->node->output_count; i++)
        op->outputs[i] = registers[2 + i];
    return STATUS_OK;
}

// ---- Unrolling

typedef VEC(Binding *) Stack;

// A node's outputs are its carried values, and then one stack for each further output of its body.
typedef struct UnrolledLoop {
    const NodeCall *op;
    const Graph *body;
    int carried;
    int first_carried;           // Among the node's operands, and among the body's inputs.
    int first_output;            // Of the body's outputs, the first that is one of the node's.
    Binding **inputs, **outputs; // Of the body.
    Stack *stacks;
    int trips;
} UnrolledLoop;

// All that a trip is lowered to stays in memory, so that is what it costs.
static void pay_for_memory(Lowering *lowering) {
    size_t bytes = arena_bytes(lowering->arena);
    loop_budget_spend(&lowering->budget,
                      KEPT_BYTE_WORK * ((double)bytes - (double)lowering->paid_bytes));
    lowering->paid_bytes = bytes;
}

static UnrolledLoop start_unrolling(Lowering *lowering, const NodeCall *op, int carried) {
    pay_for_memory(lowering);
    lowering->budget.depth++;
    const Node *node = op->node;
    bool loop = node->op->id == OP_LOOP;
    UnrolledLoop unrolling = {.op = op,
                              .body = node->subgraphs[0],
                              .carried = carried,
                              .first_carried = loop ? 2 : 0,
                              .first_output = loop,
                              .inputs = NEW_ARRAY(lowering->arena, Binding *, node->operand_count),
                              .outputs =
                                  NEW_ARRAY(lowering->arena, Binding *, node->output_count + 1),
                              .stacks = NEW_ARRAY(lowering->arena, Stack, node->output_count)};
    for (int i = unrolling.first_carried; i < unrolling.first_carried + carried; i++)
        unrolling.inputs[i] = binding_copy(lowering, op->inputs[i]);
    return unrolling;
}

static Status unroll_trip(Lowering *lowering, UnrolledLoop *unrolling) {
    pay_for_memory(lowering);
    TRY(loop_budget_check(&lowering->budget, lowering->error));
    unrolling->trips++;
    int first_step = lowering->program->steps.count, count = unrolling->op->node->output_count;
    TRY(lower_subgraph(lowering, unrolling->body, unrolling->inputs, unrolling->outputs));
    Binding **results = unrolling->outputs + unrolling->first_output;
    bindings_unshare(lowering, count, results, first_step);
    for (int i = 0; i < count; i++) {
        if (i < unrolling->carried)
            unrolling->inputs[unrolling->first_carried + i] = results[i];
        else
            PUSH(lowering->arena, unrolling->stacks[i], results[i]);
    }
    return STATUS_OK;
}

// After no trip, sizes that are not known count as 0.
static Status empty_stack(Lowering *lowering, Type item, int64_t axis, Binding **stack) {
    axis += axis < 0 ? item.rank + 1 : 0;
    if (item.rank == RANK_UNKNOWN || item.rank == MAX_RANK || axis < 0 || axis > item.rank)
        return fail(lowering->error, STATUS_UNSUPPORTED,
                    "the body never ran, and the type of its result is not known");
    int64_t dims[MAX_RANK] = {0};
    for (int i = 0; i < item.rank; i++)
        dims[i + (i >= axis)] = dim_known(item.dims[i]) ? item.dims[i].value : 0;
    *stack =
        bind_array(lowering, (Array){view_empty(lowering->arena, item.dtype), item.rank + 1, dims});
    return STATUS_OK;
}

static Status finish_unrolling(Lowering *lowering, const UnrolledLoop *unrolling) {
    const Node *node = unrolling->op->node;
    Binding **outputs = unrolling->op->outputs;
    pay_for_memory(lowering);
    lowering->budget.depth--;
    for (int i = 0; i < unrolling->carried; i++)
        outputs[i] = unrolling->inputs[unrolling->first_carried + i];
    for (int i = unrolling->carried; i < node->output_count; i++) {
        int64_t axis = scan_entry(node, SCAN_OUTPUT_AXES, i - unrolling->carried);
        bool backwards = scan_entry(node, SCAN_OUTPUT_DIRECTIONS, i - unrolling->carried);
        Stack stack = unrolling->stacks[i];
        Binding **items = NEW_ARRAY(lowering->arena, Binding *, stack.count);
        for (int j = 0; j < stack.count; j++)
            items[j] = stack.items[backwards ? stack.count - 1 - j : j];
        Type item = unrolling->body->results->inputs[unrolling->first_output + i]->type;
        TRY(stack.count ? bindings_join(lowering, stack.count, items, axis, true, &outputs[i])
                        : empty_stack(lowering, item, axis, &outputs[i]));
    }
    return STATUS_OK;
}

Status lower_loop(Lowering *lowering, const NodeCall *op) {
    int carried = op->node->operand_count - 2;
    if (!lowering->unrolls && op->node->output_count == carried)
        return lower_while(lowering, op);
    int64_t limit, condition;
    TRY(binding_scalar(lowering, op->inputs[0], "the trip count", &limit));
    TRY(binding_scalar(lowering, op->inputs[1], "the condition", &condition));
    UnrolledLoop unrolling = start_unrolling(lowering, op, carried);
    Value *const *declared = unrolling.body->inputs.items;
    while (condition && unrolling.trips < limit) {
        unrolling.inputs[0] = body_scalar(lowering, declared[0], DTYPE_INT64, unrolling.trips);
        unrolling.inputs[1] = body_scalar(lowering, declared[1], DTYPE_BOOL, 1);
        TRY(unroll_trip(lowering, &unrolling));
        TRY(binding_scalar(lowering, unrolling.outputs[0], "the body's condition", &condition));
    }
    return finish_unrolling(lowering, &unrolling);
}

Status lower_scan(Lowering *lowering, const NodeCall *op) {
    const Node *node = op->node;
    int scanned = (int)node->params[SCAN_INPUT_COUNT].integer,
        carried = node->operand_count - scanned;
    int64_t *axes = NEW_ARRAY(lowering->arena, int64_t, scanned), length = 0;
    for (int i = 0; i < scanned; i++) {
        const Binding *x = op->inputs[carried + i];
        axes[i] = scan_entry(node, SCAN_INPUT_AXES, i);
        axes[i] += axes[i] < 0 ? x->rank : 0;
        if (axes[i] < 0 || axes[i] >= x->rank || (i > 0 && x->dims[axes[i]] != length))
            return fail(lowering->error, STATUS_INVALID,
                        "the scanned operands must have their axes, and be equally long on them");
        length = x->dims[axes[i]];
    }
    UnrolledLoop unrolling = start_unrolling(lowering, op, carried);
    while (unrolling.trips < length) {
        for (int i = 0; i < scanned; i++) {
            bool backwards = scan_entry(node, SCAN_INPUT_DIRECTIONS, i);
            Binding *item;
            TRY(binding_take(lowering, op->inputs[carried + i], axes[i],
                             backwards ? length - 1 - unrolling.trips : unrolling.trips, 1, false,
                             &item));
            unrolling.inputs[carried + i] = binding_copy(lowering, item);
        }
        TRY(unroll_trip(lowering, &unrolling));
    }
    return finish_unrolling(lowering, &unrolling);
}
