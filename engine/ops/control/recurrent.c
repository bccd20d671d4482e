// RNN, GRU and LSTM with their default activations. They expand to one cell for each time step, so
// the length of the sequence must be known. RequantizingLSTM is an LSTM that first rounds what it
// multiplies by weights to 8 bits, as onnxruntime's DynamicQuantizeLSTM does.
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/sizes/extent.h"

// The last is GRU's linear_before_reset, or LSTM's input_forget.
enum { CLIP, DIRECTION, HIDDEN_SIZE, LAYOUT, VARIATION };
enum { MAX_UNROLLED_STEPS = 1 << 14 };

typedef struct Sizes {
    Dim steps, batch, hidden;
    int directions, gates;
    bool batch_first;
} Sizes;

static bool is_lstm(const Node *node) {
    return node->op->id == OP_LSTM || node->op->id == OP_REQUANTIZING_LSTM;
}

static Status check_shape(Builder *builder, const Node *node, int position, int rank,
                          const Dim *dims) {
    const Value *operand = optional_operand(node, position);
    if (!operand || operand->type.rank == RANK_UNKNOWN)
        return STATUS_OK;
    bool fits = operand->type.rank == rank;
    for (int axis = 0; fits && axis < rank; axis++)
        fits = dim_equal(operand->type.dims[axis], dims[axis]) != TRUTH_NO;
    if (!fits)
        return fail(builder->error, STATUS_INVALID, "%s is %s, but its shape must be %s",
                    node->op->operands[position].name, type_string(builder->arena, operand->type),
                    dims_string(builder, rank, dims));
    return STATUS_OK;
}

static void state_dims(const Sizes *sizes, Dim *dims) {
    dims[sizes->batch_first] = dim_of(sizes->directions);
    dims[!sizes->batch_first] = sizes->batch;
    dims[2] = sizes->hidden;
}

static Status read_sizes(Builder *builder, const Node *node, Sizes *sizes) {
    Type x = node->inputs[RECURRENT_INPUT]->type,
         recurrence = node->inputs[RECURRENT_RECURRENCE]->type;
    for (int i = RECURRENT_INPUT; i <= RECURRENT_RECURRENCE; i++) {
        if (node->inputs[i]->type.rank == RANK_UNKNOWN)
            return fail(builder->error, STATUS_UNDECIDED, "a rank is not known yet");
        if (node->inputs[i]->type.rank != 3)
            return fail(builder->error, STATUS_INVALID, "%s must have rank 3",
                        node->op->operands[i].name);
    }
    bool batch_first = node->params[LAYOUT].integer != 0;
    Attr hidden = node->params[HIDDEN_SIZE];
    *sizes =
        (Sizes){.steps = x.dims[batch_first],
                .batch = x.dims[!batch_first],
                .hidden = hidden.kind == ATTR_INT ? dim_of(hidden.integer) : recurrence.dims[2],
                .directions = string_equal(node->params[DIRECTION].string, "bidirectional") ? 2 : 1,
                .gates = is_lstm(node)            ? 4
                         : node->op->id == OP_GRU ? 3
                                                  : 1,
                .batch_first = batch_first};
    Dim directions = dim_of(sizes->directions), rows, biases, peepholes, state[3];
    TRY(check_sizes(builder, 1, &sizes->hidden));
    TRY(extent_product(builder, 2, (Dim[]){sizes->hidden, dim_of(sizes->gates)}, &rows));
    TRY(extent_product(builder, 2, (Dim[]){rows, dim_of(2)}, &biases));
    TRY(extent_product(builder, 2, (Dim[]){sizes->hidden, dim_of(3)}, &peepholes));
    state_dims(sizes, state);
    TRY(check_shape(builder, node, RECURRENT_WEIGHTS, 3, (Dim[]){directions, rows, x.dims[2]}));
    TRY(check_shape(builder, node, RECURRENT_RECURRENCE, 3,
                    (Dim[]){directions, rows, sizes->hidden}));
    TRY(check_shape(builder, node, RECURRENT_BIASES, 2, (Dim[]){directions, biases}));
    TRY(check_shape(builder, node, RECURRENT_LENGTHS, 1, &sizes->batch));
    TRY(check_shape(builder, node, RECURRENT_INITIAL_H, 3, state));
    TRY(check_shape(builder, node, RECURRENT_INITIAL_C, 3, state));
    return check_shape(builder, node, RECURRENT_PEEPHOLES, 2, (Dim[]){directions, peepholes});
}

static int most_outputs(const Node *node) {
    return is_lstm(node) ? 3 : 2;
}

static Status infer_recurrent(Builder *builder, Node *node) {
    if (node->output_count > most_outputs(node))
        return fail(builder->error, STATUS_INVALID, "it has at most %d outputs",
                    most_outputs(node));
    for (int i = 0; i < node->output_count; i++)
        node->outputs[i]->type = type_unranked(first_known_dtype(3, node->inputs));
    Sizes sizes = {0};
    TRY(read_sizes(builder, node, &sizes));
    Dim directions = dim_of(sizes.directions), state[3];
    state_dims(&sizes, state);
    for (int i = 1; i < node->output_count; i++)
        TRY(infer_shape(builder, node->outputs[i], 3, state));
    return infer_shape(builder, node->outputs[0], 4,
                       sizes.batch_first
                           ? (Dim[]){sizes.batch, sizes.steps, directions, sizes.hidden}
                           : (Dim[]){sizes.steps, directions, sizes.batch, sizes.hidden});
}

// ---- Cells

typedef struct Recurrence {
    Value *matrix; // [hidden, gates * hidden]
    Value *bias;   // Zeros if there is none.
} Recurrence;

// One direction, in the type that it is computed in.
typedef struct Cell {
    Builder *builder;
    const Node *node;
    int64_t hidden;
    DType dtype;
    Recurrence gates;
    Recurrence candidate; // A GRU's last gate, which reads the state only after the others.
    Value *peepholes;     // May be NULL.
    Value *h, *c;         // [batch, hidden]
} Cell;

static Value *add(const Cell *cell, Value *a, Value *b) {
    return build_binary(cell->builder, OP_ADD, a, b);
}

static Value *multiply(const Cell *cell, Value *a, Value *b) {
    return build_binary(cell->builder, OP_MUL, a, b);
}

static Value *complement(const Cell *cell, Value *x) {
    return build_binary(cell->builder, OP_SUB, build_number(cell->builder, cell->dtype, 1), x);
}

// Some gates' part of the last axis.
static Value *gates(const Cell *cell, Value *all, int first, int count) {
    return build_slice(cell->builder, all, -1, dim_of(first * cell->hidden),
                       dim_of((first + count) * cell->hidden));
}

static Value *gate(const Cell *cell, Value *all, int index) {
    return gates(cell, all, index, 1);
}

static Value *activate(const Cell *cell, OpCode activation, Value *x) {
    Attr clip = cell->node->params[CLIP];
    if (clip.kind == ATTR_FLOAT)
        x = build_op(cell->builder, OP_CLIP, 1, &x, 2, (Attr[]){attr_float(-clip.real), clip});
    return build_unary(cell->builder, activation, x);
}

static Value *weighted(const Cell *cell, Value *x, Value *weights) {
    Builder *builder = cell->builder;
    if (x && cell->node->op->id == OP_REQUANTIZING_LSTM) {
        Call call = {op_named(builder->ops, "RoundedToBytes"), &x, .operand_count = 1};
        Node *rounding;
        Status status = build_node(builder, call, &rounding);
        x = status == STATUS_OK ? rounding->outputs[0] : build_failure(builder, status);
    }
    return build_binary(builder, OP_MATMUL, x, weights);
}

static Value *recurred(const Cell *cell, Recurrence recurrence, Value *h) {
    return add(cell, weighted(cell, h, recurrence.matrix), recurrence.bias);
}

static void step_gru(Cell *cell, Value *projected) {
    enum { UPDATE, RESET, CANDIDATE };
    Value *both =
        add(cell, gates(cell, projected, UPDATE, 2), recurred(cell, cell->gates, cell->h));
    Value *update = activate(cell, OP_SIGMOID, gate(cell, both, UPDATE));
    Value *reset = activate(cell, OP_SIGMOID, gate(cell, both, RESET));
    Value *kept = cell->node->params[VARIATION].integer
                      ? multiply(cell, reset, recurred(cell, cell->candidate, cell->h))
                      : recurred(cell, cell->candidate, multiply(cell, reset, cell->h));
    Value *candidate = activate(cell, OP_TANH, add(cell, gate(cell, projected, CANDIDATE), kept));
    cell->h = add(cell, multiply(cell, complement(cell, update), candidate),
                  multiply(cell, update, cell->h));
}

static Value *lstm_gate(const Cell *cell, Value *all, int index) {
    Value *x = gate(cell, all, index);
    if (cell->peepholes)
        x = add(cell, x, multiply(cell, gate(cell, cell->peepholes, index), cell->c));
    return activate(cell, OP_SIGMOID, x);
}

static void step_lstm(Cell *cell, Value *projected) {
    enum { ADMIT, EMIT, FORGET, CANDIDATE };
    Value *all = add(cell, projected, recurred(cell, cell->gates, cell->h));
    Value *admit = lstm_gate(cell, all, ADMIT);
    Value *forget = cell->node->params[VARIATION].integer ? complement(cell, admit)
                                                          : lstm_gate(cell, all, FORGET);
    Value *candidate = activate(cell, OP_TANH, gate(cell, all, CANDIDATE));
    cell->c = add(cell, multiply(cell, forget, cell->c), multiply(cell, admit, candidate));
    cell->h =
        multiply(cell, lstm_gate(cell, all, EMIT), build_unary(cell->builder, OP_TANH, cell->c));
}

static void step(Cell *cell, Value *projected) {
    if (is_lstm(cell->node))
        step_lstm(cell, projected);
    else if (cell->node->op->id == OP_GRU)
        step_gru(cell, projected);
    else
        cell->h =
            activate(cell, OP_TANH, add(cell, projected, recurred(cell, cell->gates, cell->h)));
}

// ---- Unrolling

static Value *item(Builder *builder, Value *x, int axis, int64_t index) {
    return build_gather(builder, x, build_number(builder, DTYPE_INT64, (double)index), axis);
}

// One direction's part of an operand; zeros of this shape if the operand is left out.
static Value *part_or_zeros(const Cell *cell, int position, int axis, int direction, int rank,
                            const Dim *dims) {
    Builder *builder = cell->builder;
    Value *operand = optional_operand(cell->node, position);
    if (!operand)
        return build_expand(builder, build_number(builder, cell->dtype, 0), rank, dims);
    return item(builder, build_widened(builder, operand), axis, direction);
}

static Value *transposed(const Cell *cell, Value *matrix) {
    return build_transpose(cell->builder, matrix, (int64_t[]){1, 0});
}

static Recurrence recurrence_of_gates(const Cell *cell, Value *matrix, Value *bias, int first,
                                      int count) {
    Value *rows = build_slice(cell->builder, matrix, 0, dim_of(first * cell->hidden),
                              dim_of((first + count) * cell->hidden));
    return (Recurrence){transposed(cell, rows), gates(cell, bias, first, count)};
}

// A sequence of no steps ends in zeros and not in its initial state, as in onnxruntime.
static Value *last_state(const Cell *cell, Value *lengths, Value *state) {
    Builder *builder = cell->builder;
    if (!lengths)
        return state;
    Value *ran = build_binary(builder, OP_GREATER, lengths, build_number(builder, DTYPE_INT32, 0));
    return build_where(builder, ran, state, build_number(builder, cell->dtype, 0));
}

// Sets Y, as [steps, batch, hidden] or with the batch first, and then the last states.
static void run_direction(Cell *cell, const Sizes *sizes, Value *x, int direction,
                          Value **results) {
    Builder *builder = cell->builder;
    const Node *node = cell->node;
    Dim state[] = {sizes->batch, sizes->hidden}, rows = dim_of(sizes->gates * cell->hidden);
    Dim both = dim_of(2 * rows.value);
    Value *biases = part_or_zeros(cell, RECURRENT_BIASES, 0, direction, 1, &both);
    Value *weights = part_or_zeros(cell, RECURRENT_WEIGHTS, 0, direction, 0, NULL);
    Value *projected = add(cell, weighted(cell, x, transposed(cell, weights)),
                           build_slice(builder, biases, 0, dim_of(0), rows));
    Value *matrix = part_or_zeros(cell, RECURRENT_RECURRENCE, 0, direction, 0, NULL);
    Value *bias = build_slice(builder, biases, 0, rows, both);
    if (node->op->id == OP_GRU) {
        cell->gates = recurrence_of_gates(cell, matrix, bias, 0, 2);
        cell->candidate = recurrence_of_gates(cell, matrix, bias, 2, 1);
    } else {
        cell->gates = (Recurrence){transposed(cell, matrix), bias};
    }
    cell->h = part_or_zeros(cell, RECURRENT_INITIAL_H, sizes->batch_first, direction, 2, state);
    cell->c = part_or_zeros(cell, RECURRENT_INITIAL_C, sizes->batch_first, direction, 2, state);
    if (optional_operand(node, RECURRENT_PEEPHOLES))
        cell->peepholes = part_or_zeros(cell, RECURRENT_PEEPHOLES, 0, direction, 0, NULL);

    Value *lengths = build_reshape(builder, optional_operand(node, RECURRENT_LENGTHS), 2,
                                   (Dim[]){sizes->batch, dim_of(1)});
    bool backwards = direction == 1 || string_equal(node->params[DIRECTION].string, "reverse");
    int steps = (int)sizes->steps.value;
    Value **outputs = NEW_ARRAY(builder->arena, Value *, steps);
    for (int i = 0; i < steps; i++) {
        int time = backwards ? steps - 1 - i : i;
        Value *h = cell->h, *c = cell->c;
        step(cell, item(builder, projected, sizes->batch_first, time));
        outputs[time] = cell->h;
        if (!lengths)
            continue;
        Value *live =
            build_binary(builder, OP_GREATER, lengths, build_number(builder, DTYPE_INT32, time));
        outputs[time] = build_where(builder, live, cell->h, build_number(builder, cell->dtype, 0));
        cell->h = build_where(builder, live, cell->h, h);
        cell->c = build_where(builder, live, cell->c, c);
    }
    results[0] = build_stack(builder, steps, outputs, sizes->batch_first, true);
    results[1] = last_state(cell, lengths, cell->h);
    results[2] = last_state(cell, lengths, cell->c);
}

static Status expand_recurrent(Builder *builder, const Node *node, ValueList *results) {
    Sizes sizes = {0};
    TRY(read_sizes(builder, node, &sizes));
    DType dtype = node->inputs[RECURRENT_INPUT]->type.dtype;
    if (!dim_known(sizes.steps) || !dim_known(sizes.hidden) || dtype == DTYPE_UNKNOWN)
        return fail(builder->error, STATUS_UNDECIDED, "the sequence's length is not known yet");
    if (sizes.steps.value == 0 || sizes.steps.value > MAX_UNROLLED_STEPS)
        return fail(builder->error, STATUS_UNSUPPORTED, "it must have from 1 to %d time steps",
                    MAX_UNROLLED_STEPS);
    Value *x = build_widened(builder, node->inputs[RECURRENT_INPUT]), *parts[2][3] = {0};
    for (int direction = 0; x && direction < sizes.directions; direction++) {
        Cell cell = {builder, node, sizes.hidden.value, .dtype = x->type.dtype};
        run_direction(&cell, &sizes, x, direction, parts[direction]);
    }
    *results = (ValueList){NEW_ARRAY(builder->arena, Value *, 3), most_outputs(node)};
    for (int i = 0; i < results->count; i++) {
        Value *stack = build_stack(builder, sizes.directions, (Value *[]){parts[0][i], parts[1][i]},
                                   sizes.batch_first + (i == 0), true);
        results->items[i] = build_narrowed(builder, stack, dtype);
    }
    return builder->status;
}

static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};

#define FLOATS(text, kind)                                                                         \
    { .name = (text), .dtypes = DTYPES_FLOAT, .tie = 1, .arity = (kind) }
#define SHARED_OPERANDS                                                                            \
    FLOATS("X", ARITY_ONE), FLOATS("W", ARITY_ONE), FLOATS("R", ARITY_ONE),                        \
        FLOATS("B", ARITY_OPTIONAL),                                                               \
        {.name = "sequence_lens", .dtypes = DTYPES(INT32), .arity = ARITY_OPTIONAL},               \
        FLOATS("initial_h", ARITY_OPTIONAL)
#define FLAG(text)                                                                                 \
    { text, PARAM_INT, ROLE_FLAG, .fallback = INT_ATTR(0) }
#define SHARED_PARAMS                                                                              \
    {"clip", PARAM_FLOAT, .role = ROLE_ANY},                                                       \
        {"direction", PARAM_STRING, ROLE_CHOICE, STRING_ATTR("forward"), .choices = directions},   \
        {"hidden_size", PARAM_INT, .role = ROLE_COUNT}, FLAG("layout")
#define RECURRENT(code, text)                                                                      \
    .id = (code), .name = (text), .since = 1, .flags = OP_RECURRENT, .infer = infer_recurrent,     \
    .expand = expand_recurrent
#define LSTM_SIGNATURE                                                                             \
    OPERANDS(SHARED_OPERANDS, FLOATS("initial_c", ARITY_OPTIONAL), FLOATS("P", ARITY_OPTIONAL)),   \
        PARAMS(SHARED_PARAMS, FLAG("input_forget"))

static const Op recurrent_ops[] = {
    {RECURRENT(OP_RNN, "RNN"), OPERANDS(SHARED_OPERANDS), PARAMS(SHARED_PARAMS)},
    {RECURRENT(OP_GRU, "GRU"), OPERANDS(SHARED_OPERANDS),
     PARAMS(SHARED_PARAMS, FLAG("linear_before_reset"))},
    {RECURRENT(OP_LSTM, "LSTM"), LSTM_SIGNATURE},
    {.id = OP_REQUANTIZING_LSTM,
     .name = "RequantizingLSTM",
     .flags = OP_RECURRENT | OP_INTERNAL | OP_QUANTIZES,
     .count_outputs = most_outputs,
     .infer = infer_recurrent,
     .expand = expand_recurrent,
     LSTM_SIGNATURE},
};

const OpFamily recurrent_family = {recurrent_ops, COUNT_OF(recurrent_ops)};
