// What the primitives compute for one element. conditions.c says which nodes this covers.
#include "equivalence/core/scalar.h"

#include <math.h>

#include "ops/normalize.h"

enum { MAX_DEPTH = 200 };

static Scalar *make(Inquiry *inquiry, Scalar scalar) {
    inquiry_spend(inquiry, 1);
    return COPY_ARRAY(inquiry->arena, Scalar, &scalar, 1);
}

static Dim *new_index(Inquiry *inquiry, int rank) {
    return NEW_ARRAY(inquiry->arena, Dim, rank + 1);
}

// What an input stands for now, unless that has lost its rank, as an unknown op's result can.
static JointValue *input_of(const Value *input) {
    JointValue *value = joint_value(input);
    return value->value.type.rank == input->type.rank ? value : (JointValue *)input;
}

static const Scalar *operand_at(Inquiry *inquiry, const Node *node, int operand, const Dim *index) {
    return scalar_of(inquiry, input_of(node->inputs[operand]), index);
}

static const Scalar *read_constant(Inquiry *inquiry, const JointValue *constant, Dim at) {
    return make(inquiry,
                (Scalar){SCALAR_READ, constant->value.type.dtype, .tensor = constant, .at = at});
}

const Scalar *scalar_number(Inquiry *inquiry, DType dtype, double number) {
    const Tensor *tensor = tensor_scalar_float(&inquiry->joint->arena, dtype, number);
    return read_constant(inquiry, joint_constant(inquiry->joint, tensor), dim_of(0));
}

static const Scalar *whole_number(Inquiry *inquiry, DType dtype, int64_t number) {
    const Tensor *tensor = tensor_scalar_int(&inquiry->joint->arena, dtype, number);
    return read_constant(inquiry, joint_constant(inquiry->joint, tensor), dim_of(0));
}

const Scalar *scalar_op(Inquiry *inquiry, OpCode code, DType dtype, const Scalar *a,
                        const Scalar *b) {
    return make(inquiry, (Scalar){SCALAR_OP, dtype, code, .count = b ? 2 : 1, .args = {a, b}});
}

static const Scalar *step_of(Inquiry *inquiry, const Node *node, int step, const Scalar *a,
                             const Scalar *b) {
    return make(inquiry,
                (Scalar){SCALAR_OP, a->dtype, (OpCode)node->op->id, step, 2, .args = {a, b}});
}

// Over an extent of 1 there is no variable, and `variable` is 0.
static const Scalar *total_of(Inquiry *inquiry, const Node *node, bool whole, Dim variable,
                              const Scalar *item) {
    return make(inquiry, (Scalar){SCALAR_TOTAL,
                                  item->dtype,
                                  (OpCode)node->op->id,
                                  whole ? TOTAL_WHOLE : TOTAL_PARTIAL,
                                  1,
                                  {item},
                                  .at = variable});
}

static const Scalar *choice(Inquiry *inquiry, Dim at, const Scalar *a, const Scalar *b) {
    Truth holds = index_not_negative(inquiry->digits, at);
    if (holds != TRUTH_MAYBE)
        return holds == TRUTH_YES ? a : b;
    return make(inquiry, (Scalar){SCALAR_CHOICE, a->dtype, .count = 2, .args = {a, b}, .at = at});
}

// size - 1 - at, which is not negative where `at` comes before the end of an axis.
static Dim room_after(Digits *digits, Dim at, Dim size) {
    return index_add(digits, index_add(digits, size, at, dim_of(-1)), dim_of(-1), dim_of(1));
}

static const Scalar *within(Inquiry *inquiry, Dim at, Dim size, const Scalar *inside,
                            const Scalar *outside) {
    return choice(inquiry, at,
                  choice(inquiry, room_after(inquiry->digits, at, size), inside, outside), outside);
}

bool scalar_is_number(const Scalar *scalar, double *number) {
    const Tensor *tensor = scalar->kind == SCALAR_READ ? scalar->tensor->value.constant : NULL;
    if (!tensor || !dim_known(scalar->at) || scalar->at.value < 0 ||
        scalar->at.value >= tensor->count)
        return false;
    *number = tensor_float(tensor, scalar->at.value);
    return true;
}

bool scalar_mentions(Inquiry *inquiry, const Scalar *scalar, Dim variable) {
    inquiry_spend(inquiry, 1);
    for (int axis = 0; scalar->index && axis < scalar->tensor->value.type.rank; axis++)
        if (index_mentions(inquiry->digits, scalar->index[axis], variable))
            return true;
    for (int i = 0; i < scalar->count && inquiry->steps_left >= 0; i++)
        if (scalar_mentions(inquiry, scalar->args[i], variable))
            return true;
    return index_mentions(inquiry->digits, scalar->at, variable);
}

// ---- Views of one operand

// A symbolic size that is broadcast is 1 or the whole, so it is read at the remainder.
static Dim stretched(Inquiry *inquiry, Dim at, Dim size, Dim whole) {
    if (dim_is(size, 1))
        return dim_of(0);
    if (dim_known(size) || dim_same(size, whole))
        return at;
    const Digit *digit = index_digit(inquiry->digits, at);
    while (digit && digit->kind == DIGIT_REMAINDER &&
           facts_imply(&inquiry->joint->facts,
                       (RunCondition){CONDITION_STRETCHES, .a = size, .b = digit->by}))
        digit = index_digit(inquiry->digits, at = digit->of);
    return index_remainder(inquiry->digits, at, size);
}

// Fills in the first `rank` axes of `source` from the first `out_rank` of the result's index.
static Dim *broadcast_index(Inquiry *inquiry, Type source, int rank, Type out, int out_rank,
                            const Dim *index) {
    Dim *at = new_index(inquiry, source.rank);
    for (int back = 1; back <= rank; back++)
        at[rank - back] = stretched(inquiry, index[out_rank - back], source.dims[rank - back],
                                    out.dims[out_rank - back]);
    return at;
}

// The least numbers of leading axes of two shapes that hold equally many elements, or all of them.
static void leading_groups(Digits *digits, int *a_rank, const Dim *a, int *b_rank, const Dim *b) {
    Dim above = dim_of(1);
    for (int i = 0; i < *a_rank && dim_mul(digits->dims, above, a[i], &above); i++) {
        Dim below = dim_of(1);
        for (int j = 0; j < *b_rank && dim_mul(digits->dims, below, b[j], &below); j++)
            if (dim_same(above, below)) {
                *a_rank = i + 1;
                *b_rank = j + 1;
                return;
            }
    }
}

static void reshaped_index(Digits *digits, Type x, Type out, const Dim *index, Dim *at) {
    for (int from = 0, to = 0; from < x.rank;) {
        int from_count = x.rank - from, to_count = out.rank - to;
        if (to_count == 0) // What is left has sizes of 1.
            return;
        leading_groups(digits, &from_count, x.dims + from, &to_count, out.dims + to);
        Dim position = index_flatten(digits, to_count, out.dims + to, index + to);
        int top = from;
        while (top < from + from_count - 1 && dim_is(x.dims[top], 1))
            top++;
        for (int axis = from + from_count - 1; axis > top; axis--) {
            at[axis] = index_remainder(digits, position, x.dims[axis]);
            position = index_quotient(digits, position, x.dims[axis]);
        }
        at[top] = dim_is(x.dims[top], 1) ? dim_of(0) : position;
        from += from_count;
        to += to_count;
    }
}

// Where an element of a view is in its operand; NULL if the node is no such view.
static const Dim *viewed_index(Inquiry *inquiry, const Node *node, const Dim *index) {
    Digits *digits = inquiry->digits;
    Type x = node->inputs[0]->type, out = node->outputs[0]->type;
    Dim *at = new_index(inquiry, x.rank);
    int64_t steps[MAX_RANK];
    switch (node->op->id) {
    case OP_RESHAPE:
        reshaped_index(digits, x, out, index, at);
        return at;
    case OP_EXPAND:
        return broadcast_index(inquiry, x, x.rank, out, out.rank, index);
    case OP_TRANSPOSE:
        for (int axis = 0; axis < x.rank; axis++)
            at[node->params[TRANSPOSE_PERM].ints[axis]] = index[axis];
        return at;
    case OP_REVERSE: {
        Attr axes = node->params[REVERSE_DIMENSIONS];
        for (int axis = 0; axis < x.rank; axis++)
            at[axis] = axis_in(axis, axis_set(axes.count, axes.ints))
                           ? room_after(digits, index[axis], x.dims[axis])
                           : index[axis];
        return at;
    }
    case OP_SLICE: {
        Builder builder = inquiry->joint->builder;
        builder.arena = inquiry->arena;
        digits->failed |= !index_slice_bounds(&builder, node, at, steps);
        for (int axis = 0; axis < x.rank && !digits->failed; axis++)
            at[axis] = index_add(digits, at[axis], index[axis], dim_of(steps[axis]));
        return at;
    }
    default:
        return NULL;
    }
}

// ---- Other views

static const Scalar *pad(Inquiry *inquiry, const Node *node, const Dim *index) {
    Type x = node->inputs[0]->type;
    Builder builder = inquiry->joint->builder;
    builder.arena = inquiry->arena;
    const Dim *pads;
    param_dims(&builder, node->params[PAD_PADS], &pads);
    Attr given = node->params[PAD_CONSTANT_VALUE];
    const Scalar *fill =
        given.kind == ATTR_INPUT
            ? scalar_of(inquiry, input_of(given.input), new_index(inquiry, given.input->type.rank))
        : given.kind == ATTR_FLOAT
            ? scalar_number(inquiry, x.dtype, given.real)
            : whole_number(inquiry, x.dtype, given.kind == ATTR_INT ? given.integer : 0);
    Dim *at = new_index(inquiry, x.rank);
    for (int axis = 0; axis < x.rank; axis++)
        at[axis] = index_add(inquiry->digits, index[axis], pads[axis], dim_of(-1));
    const Scalar *element = operand_at(inquiry, node, 0, at);
    for (int axis = 0; axis < x.rank; axis++)
        if (!dim_is(pads[axis], 0) || !dim_is(pads[x.rank + axis], 0))
            element = within(inquiry, at[axis], x.dims[axis], element, fill);
    return element;
}

static const Scalar *concat(Inquiry *inquiry, const Node *node, int part, const Dim *index) {
    int axis = (int)node->params[CONCAT_AXIS].integer, last = node->operand_count - 1;
    while (last > 0 && dim_is(node->inputs[last]->type.dims[axis], 0))
        last--;
    Type x = node->inputs[part]->type;
    Dim room = room_after(inquiry->digits, index[axis], x.dims[axis]);
    Truth here = part == last              ? TRUTH_YES
                 : dim_is(x.dims[axis], 0) ? TRUTH_NO
                                           : index_not_negative(inquiry->digits, room);
    const Scalar *own = here == TRUTH_NO ? NULL : operand_at(inquiry, node, part, index);
    if (here == TRUTH_YES)
        return own;
    if (part > MAX_DEPTH) {
        inquiry->steps_left = -1;
        return operand_at(inquiry, node, part, index);
    }
    Dim *later = COPY_ARRAY(inquiry->arena, Dim, index, x.rank);
    later[axis] = index_add(inquiry->digits, index[axis], x.dims[axis], dim_of(-1));
    const Scalar *rest = concat(inquiry, node, part + 1, later);
    return own ? choice(inquiry, room, own, rest) : rest;
}

static Dim gathered_position(Inquiry *inquiry, const JointValue *indices, const Dim *index,
                             Dim size) {
    for (const Dim *at; !indices->value.constant && indices->node && indices->node->understood &&
                        (at = viewed_index(inquiry, indices->node->draft, index));
         index = at)
        indices = input_of(indices->node->draft->inputs[0]);
    Type type = indices->value.type;
    return index_lookup(inquiry->digits, indices,
                        index_flatten(inquiry->digits, type.rank, type.dims, index), size);
}

static const Scalar *gather(Inquiry *inquiry, const Node *node, const Dim *index) {
    Type x = node->inputs[0]->type;
    int axis = (int)node->params[GATHER_AXIS].integer, added = node->inputs[1]->type.rank - 1;
    Dim *at = new_index(inquiry, x.rank);
    for (int i = 0; i < x.rank; i++)
        at[i] = i == axis ? gathered_position(inquiry, input_of(node->inputs[1]), index + axis,
                                              x.dims[axis])
                          : index[i < axis ? i : i + added];
    return operand_at(inquiry, node, 0, at);
}

// ---- Arithmetic

static const Scalar *broadcast_operand(Inquiry *inquiry, const Node *node, int operand,
                                       const Dim *index) {
    Type x = node->inputs[operand]->type, out = node->outputs[0]->type;
    return operand_at(inquiry, node, operand,
                      broadcast_index(inquiry, x, x.rank, out, out.rank, index));
}

// A function of a choice is a choice between its values, which is the form that is kept.
static const Scalar *function_of(Inquiry *inquiry, Scalar op) {
    const Scalar *x = op.args[0];
    if (op.count != 1 || x->kind != SCALAR_CHOICE || inquiry->steps_left < 0)
        return make(inquiry, op);
    const Scalar *values[2];
    for (int i = 0; i < 2; i++) {
        op.args[0] = x->args[i];
        values[i] = function_of(inquiry, op);
    }
    return choice(inquiry, x->at, values[0], values[1]);
}

static const Scalar *elementwise(Inquiry *inquiry, const Node *node, const Dim *index) {
    Scalar op = {SCALAR_OP, node->outputs[0]->type.dtype, (OpCode)node->op->id,
                 .count = node->operand_count};
    const Scalar *first = op.args[0] = broadcast_operand(inquiry, node, 0, index);
    double decided;
    if (op.code == OP_WHERE && scalar_is_number(first, &decided))
        return broadcast_operand(inquiry, node, decided != 0 ? 1 : 2, index);
    if (op.code == OP_MAX || op.code == OP_MIN) {
        for (int i = 1; i < op.count && inquiry_spend(inquiry, i); i++)
            first = scalar_op(inquiry, op.code, op.dtype, first,
                              broadcast_operand(inquiry, node, i, index));
        return first;
    }
    for (int i = 1; i < op.count; i++)
        op.args[i] = broadcast_operand(inquiry, node, i, index);
    if (op.code == OP_CAST)
        op.extra = dtype_in(op.dtype, DTYPES_FLOAT8) && node->params[CAST_SATURATE].integer;
    else if (op.code == OP_MOD)
        op.extra = node->params[MOD_FMOD].integer != 0;
    else if (op.code == OP_BIT_SHIFT)
        op.extra = string_equal(node->params[BIT_SHIFT_DIRECTION].string, "RIGHT");
    else if (op.code != OP_CHANGE_PRECISION && node->op->param_count > 0)
        inquiry->steps_left = -1; // A parameter that this does not know.
    return function_of(inquiry, op);
}

static const Scalar *reduce(Inquiry *inquiry, const Node *node, const Dim *index) {
    Type x = node->inputs[0]->type;
    Attr axes = node->params[REDUCE_AXES];
    AxisSet reduced = axis_set(axes.count, axes.ints);
    Dim *at = new_index(inquiry, x.rank);
    for (int axis = 0, next = 0; axis < x.rank; axis++) {
        bool goes = axis_in(axis, reduced);
        at[axis] = goes ? index_variable(inquiry->digits, x.dims[axis]) : index[next];
        next += !goes || node->params[REDUCE_KEEPDIMS].integer;
    }
    const Scalar *total = operand_at(inquiry, node, 0, at);
    for (int axis = x.rank - 1, left = axes.count; axis >= 0; axis--)
        if (axis_in(axis, reduced))
            total = total_of(inquiry, node, --left == 0, at[axis], total);
    return total;
}

static const Scalar *matmul(Inquiry *inquiry, const Node *node, const Dim *index) {
    Type a = node->inputs[0]->type, b = node->inputs[1]->type, out = node->outputs[0]->type;
    int batch = out.rank - (a.rank > 1) - (b.rank > 1);
    Dim *left = broadcast_index(inquiry, a, a.rank - 2, out, batch, index);
    Dim *right = broadcast_index(inquiry, b, b.rank - 2, out, batch, index);
    Dim k = index_variable(inquiry->digits, a.dims[a.rank - 1]);
    left[a.rank - 1] = right[b.rank > 1 ? b.rank - 2 : 0] = k;
    if (a.rank > 1)
        left[a.rank - 2] = index[batch];
    if (b.rank > 1)
        right[b.rank - 1] = index[out.rank - 1];
    const Scalar *x = operand_at(inquiry, node, 0, left), *y = operand_at(inquiry, node, 1, right);
    return total_of(inquiry, node, true, k, step_of(inquiry, node, STEP_PRODUCT, x, y));
}

// How far from its position's first cell a window's tap is.
static Dim tap_offset(Digits *digits, const Attr *params, int axis, Dim tap) {
    return index_add(digits, dim_of(-params[WINDOW_PADS].ints[axis - 2]), tap,
                     dim_of(params[WINDOW_DILATIONS].ints[axis - 2]));
}

// Every tap of an AveragePool counts here.
static const Scalar *pool(Inquiry *inquiry, const Node *node, const Dim *index) {
    Digits *digits = inquiry->digits;
    Type x = node->inputs[0]->type;
    const Attr *params = node->params;
    bool averages = node->op->id == OP_AVERAGE_POOL;
    Dim *cell = COPY_ARRAY(inquiry->arena, Dim, index, x.rank), tap[MAX_RANK];
    double taps = 1;
    for (int axis = 2; axis < x.rank; axis++) {
        int64_t extent = params[WINDOW_KERNEL_SHAPE].ints[axis - 2];
        taps *= (double)extent;
        tap[axis] = index_variable(digits, dim_of(extent));
        cell[axis] = index_add(digits, tap_offset(digits, params, axis, tap[axis]), index[axis],
                               dim_of(params[WINDOW_STRIDES].ints[axis - 2]));
    }
    const Scalar *outside = scalar_number(inquiry, x.dtype, averages ? 0 : -INFINITY);
    const Scalar *total = operand_at(inquiry, node, 0, cell);
    for (int axis = x.rank - 1; axis >= 2; axis--)
        total = total_of(inquiry, node, axis == 2, tap[axis],
                         within(inquiry, cell[axis], x.dims[axis], total, outside));
    return averages
               ? scalar_op(inquiry, OP_DIV, x.dtype, total, scalar_number(inquiry, x.dtype, taps))
               : total;
}

// Conv reads cell = position * stride + tap * dilation - pad. ConvTranspose adds each position to
// that cell, so it reads the position that a cell comes from, if there is one.
static const Scalar *convolution(Inquiry *inquiry, const Node *node, const Dim *index) {
    Digits *digits = inquiry->digits;
    Type x = node->inputs[0]->type, w = node->inputs[1]->type;
    const Attr *params = node->params;
    bool transposed = node->op->id == OP_CONV_TRANSPOSE;
    Dim share = dim_of(w.dims[0].value / params[CONV_GROUP].integer);
    Dim inputs = transposed ? share : w.dims[1], outputs = transposed ? w.dims[1] : share;
    Dim channel = index_variable(digits, inputs);
    Dim *cell = new_index(inquiry, x.rank), *tap = new_index(inquiry, x.rank), spread[MAX_RANK];
    cell[0] = index[0];
    cell[1] = index_add(digits, channel, index_quotient(digits, index[1], outputs), inputs);
    tap[0] = transposed ? cell[1] : index[1];
    tap[1] = transposed ? index_remainder(digits, index[1], outputs) : channel;
    for (int axis = 2; axis < x.rank; axis++) {
        Dim stride = dim_of(params[WINDOW_STRIDES].ints[axis - 2]);
        tap[axis] = index_variable(digits, w.dims[axis]);
        Dim offset = tap_offset(digits, params, axis, tap[axis]);
        spread[axis] = index_add(digits, index[axis], offset, dim_of(-1));
        cell[axis] = transposed ? index_quotient(digits, spread[axis], stride)
                                : index_add(digits, offset, index[axis], stride);
    }
    const Scalar *zero = scalar_number(inquiry, x.dtype, 0),
                 *data = operand_at(inquiry, node, 0, cell);
    const Scalar *sum =
        step_of(inquiry, node, STEP_PRODUCT, data, operand_at(inquiry, node, 1, tap));
    for (int axis = x.rank - 1; axis >= 2; axis--) {
        sum = within(inquiry, cell[axis], x.dims[axis], sum, zero);
        if (transposed) {
            Dim stride = dim_of(params[WINDOW_STRIDES].ints[axis - 2]);
            Dim missed = index_remainder(digits, spread[axis], stride);
            sum = choice(inquiry, index_add(digits, dim_of(0), missed, dim_of(-1)), sum, zero);
            sum = choice(inquiry, spread[axis], sum, zero);
        }
        sum = total_of(inquiry, node, false, tap[axis], sum);
    }
    sum = total_of(inquiry, node, true, channel, sum);
    if (node->operand_count < 3)
        return sum;
    return step_of(inquiry, node, STEP_BIAS, sum, operand_at(inquiry, node, 2, index + 1));
}

// ---- Any value

static const Scalar *unfold(Inquiry *inquiry, const Node *node, const Dim *index) {
    if (node->op->flags & OP_ELEMENTWISE)
        return elementwise(inquiry, node, index);
    const Dim *viewed = viewed_index(inquiry, node, index);
    if (viewed)
        return operand_at(inquiry, node, 0, viewed);
    switch (node->op->id) {
    case OP_PAD:
        return pad(inquiry, node, index);
    case OP_CONCAT:
        return concat(inquiry, node, 0, index);
    case OP_GATHER:
        return gather(inquiry, node, index);
    case OP_MATMUL:
        return matmul(inquiry, node, index);
    case OP_CONV:
    case OP_CONV_TRANSPOSE:
        return convolution(inquiry, node, index);
    case OP_MAX_POOL:
    case OP_AVERAGE_POOL:
        return pool(inquiry, node, index);
    default:
        return reduce(inquiry, node, index);
    }
}

static const Scalar *read_value(Inquiry *inquiry, const JointValue *joint, const Dim *index) {
    const Value *value = &joint->value;
    Type type = value->type;
    if (value->constant && tensor_is_uniform(value->constant))
        return read_constant(inquiry, joint, dim_of(0));
    Dim at = value->constant || value->elements
                 ? index_flatten(inquiry->digits, type.rank, type.dims, index)
                 : dim_of(-1);
    if (value->constant)
        return read_constant(inquiry, joint, at);
    if (!dim_known(at) || at.value < 0 || at.value >= type_static_count(type))
        return make(inquiry, (Scalar){SCALAR_READ, type.dtype, .tensor = joint, .index = index});
    Dim size = value->elements[at.value];
    return dim_known(size) ? whole_number(inquiry, type.dtype, size.value)
                           : make(inquiry, (Scalar){SCALAR_SIZE, type.dtype, .at = size});
}

// A constant stands for the exact value of its node only in a model that has it from there alone.
static bool can_unfold(const JointValue *value, ModelSide side) {
    return value->node && value->node->understood &&
           (!value->value.constant || (value->node->sides & ~value->stated & side));
}

const Scalar *scalar_of(Inquiry *inquiry, JointValue *value, const Dim *index) {
    const Tactic *tactic = inquiry->tactic;
    if (!inquiry_spend(inquiry, inquiry->depth < MAX_DEPTH ? 1 : inquiry->steps_left + 1) ||
        !can_unfold(value, inquiry->which ? SIDE_SECOND : SIDE_FIRST) ||
        tactic->stops_at(tactic->context, value, inquiry->which))
        return read_value(inquiry, value, index);
    inquiry->depth++;
    const Scalar *scalar = unfold(inquiry, value->node->draft, index);
    inquiry->depth--;
    return scalar;
}
