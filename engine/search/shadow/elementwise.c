// Shadows of the elementwise primitives. An element inherits the uncertainty of the operands'
// elements at its place, and gains its own where ONNX leaves the result open, as for an integer
// divided by zero. In real arithmetic, balls.c also gives it a radius.
#include "search/shadow/internal.h"

#include <math.h>

#include "ops/elementwise/loops.h"
#include "ops/views/strided.h"

// One call, with each operand's index for each element of the result.
typedef struct ElementwiseCall {
    const ShadowCall *call;
    const Node *node;
    int operand_count;
    const int64_t **at; // NULL for an operand that has the result's shape.
    const Tensor *result;
    double *radius;
    uint8_t *uncertainty;
} ElementwiseCall;

static const int64_t *broadcast_indices(Arena *arena, const Tensor *operand, const Tensor *result) {
    if (operand->count == result->count)
        return NULL;
    int64_t *indices = NEW_ARRAY(arena, int64_t, result->count + 1);
    int64_t strides[MAX_RANK], position[MAX_RANK], offset = 0;
    int lead = result->rank - operand->rank;
    strided_dense(operand->rank, operand->dims, strides + lead);
    for (int axis = 0; axis < result->rank; axis++) {
        position[axis] = 0;
        if (axis < lead || operand->dims[axis - lead] == 1)
            strides[axis] = 0;
    }
    for (int64_t i = 0; i < result->count; i++) {
        indices[i] = offset;
        strided_advance(result->rank, result->dims, strides, position, &offset);
    }
    return indices;
}

static ElementwiseCall sweep_over(const ShadowCall *call, const Tensor *result) {
    Arena *arena = call->tracer->builder->arena;
    ElementwiseCall sweep = {call, call->node, call->node->operand_count, .result = result};
    sweep.at = NEW_ARRAY(arena, const int64_t *, sweep.operand_count);
    for (int i = 0; i < sweep.operand_count; i++)
        sweep.at[i] = broadcast_indices(arena, call->operands[i].value, result);
    return sweep;
}

static int64_t index_in(const ElementwiseCall *sweep, int operand, int64_t element) {
    return sweep->at[operand] ? sweep->at[operand][element] : element;
}

static Uncertainty uncertainty_in(const ElementwiseCall *sweep, int operand, int64_t element) {
    return shadow_uncertainty(sweep->call->operands[operand], index_in(sweep, operand, element));
}

static double number_in(const ElementwiseCall *sweep, int operand, int64_t element) {
    return tensor_float(sweep->call->operands[operand].value, index_in(sweep, operand, element));
}

static void set_uncertainty(ElementwiseCall *sweep, int64_t element, Uncertainty uncertainty) {
    if (uncertainty != UNCERTAINTY_NONE && !sweep->uncertainty)
        sweep->uncertainty =
            NEW_ARRAY(sweep->call->tracer->builder->arena, uint8_t, sweep->result->count);
    if (uncertainty != UNCERTAINTY_NONE)
        sweep->uncertainty[element] = (uint8_t)uncertainty;
}

// ---- Bit for bit

static bool fits(double value, DType dtype) {
    return trunc(value) >= (double)dtype_min(dtype) && trunc(value) < (double)dtype_max(dtype) + 1;
}

static bool meets_both_zeros(const ElementwiseCall *sweep, int64_t element) {
    bool seen[2] = {false, false};
    for (int i = 0; i < sweep->operand_count; i++) {
        double value = number_in(sweep, i, element);
        seen[signbit(value) != 0] |= value == 0;
    }
    return seen[0] && seen[1];
}

// What ONNX leaves open.
static Uncertainty openness(const ElementwiseCall *sweep, int64_t element) {
    DType from = sweep->call->operands[0].value->dtype, to = sweep->result->dtype;
    bool open = false;
    switch (sweep->node->op->id) {
    case OP_DIV:
    case OP_MOD:
        open = !dtype_is_float(to) && number_in(sweep, 1, element) == 0;
        break;
    case OP_POW:
        open = !dtype_is_float(to) &&
               (number_in(sweep, 1, element) < 0 ||
                (dtype_is_float(sweep->call->operands[1].value->dtype) &&
                 !fits(pow(number_in(sweep, 0, element), number_in(sweep, 1, element)), to)));
        break;
    case OP_BIT_SHIFT:
        open = number_in(sweep, 1, element) >= 8 * dtype_size(to);
        break;
    case OP_CAST:
        open = dtype_is_float(from) && dtype_in(to, DTYPES_INTEGER) &&
               !fits(number_in(sweep, 0, element), to);
        break;
    case OP_MAX:
    case OP_MIN:
        return dtype_is_float(to) && meets_both_zeros(sweep, element) ? UNCERTAINTY_SIGN
                                                                      : UNCERTAINTY_NONE;
    default:
        break;
    }
    return open ? UNCERTAINTY_UNDEFINED : UNCERTAINTY_NONE;
}

static Uncertainty exact_uncertainty(const ElementwiseCall *sweep, int64_t element) {
    OpCode code = (OpCode)sweep->node->op->id;
    bool marks = sweep->call->tracer->mode == SHADOW_MARKS;
    if (code == OP_WHERE && !marks && uncertainty_in(sweep, 0, element) == UNCERTAINTY_NONE)
        return uncertainty_in(sweep, number_in(sweep, 0, element) != 0 ? 1 : 2, element);
    if (code == OP_WHERE && !marks)
        return uncertainty_in(sweep, 0, element);
    Uncertainty uncertainty = UNCERTAINTY_NONE;
    for (int i = 0; i < sweep->operand_count; i++)
        uncertainty = uncertainty_in(sweep, i, element) > uncertainty
                          ? uncertainty_in(sweep, i, element)
                          : uncertainty;
    if (marks || uncertainty > UNCERTAINTY_SIGN)
        return uncertainty;
    Uncertainty own = openness(sweep, element);
    uncertainty = own > uncertainty ? own : uncertainty;
    if (uncertainty != UNCERTAINTY_SIGN)
        return uncertainty;
    double result = tensor_float(sweep->result, element);
    if (code == OP_ATAN2 || ((code == OP_DIV || code == OP_POW) && isinf(result)))
        return UNCERTAINTY_VALUE;
    return result == 0 && dtype_is_float(sweep->result->dtype) ? UNCERTAINTY_SIGN
                                                               : UNCERTAINTY_NONE;
}

static bool may_raise_uncertainty(const ShadowCall *call) {
    const Node *node = call->node;
    for (int i = 0; i < node->operand_count; i++)
        if (call->operands[i].uncertainty || call->operands[i].radius)
            return true;
    OpCode code = (OpCode)node->op->id;
    if (dtype_is_float(node->outputs[0]->type.dtype))
        return code == OP_MAX || code == OP_MIN;
    return code == OP_DIV || code == OP_MOD || code == OP_POW || code == OP_BIT_SHIFT ||
           code == OP_CAST;
}

static Status run_exactly(const ShadowCall *call) {
    const Node *node = call->node;
    Arena *arena = call->tracer->builder->arena;
    const Tensor **operands = NEW_ARRAY(arena, const Tensor *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = call->operands[i].value;
    TRY(run_on(call, NULL, operands, &call->results->value));
    if (!may_raise_uncertainty(call))
        return STATUS_OK;
    ElementwiseCall sweep = sweep_over(call, call->results->value);
    for (int64_t i = 0; i < sweep.result->count; i++) {
        Uncertainty uncertainty = exact_uncertainty(&sweep, i);
        // An integer's power with an exponent that is only known to be near.
        if (uncertainty == UNCERTAINTY_NONE && node->op->id == OP_POW && call->operands[1].radius)
            uncertainty = UNCERTAINTY_VALUE;
        set_uncertainty(&sweep, i, uncertainty);
    }
    call->results->uncertainty = sweep.uncertainty;
    return STATUS_OK;
}

// ---- In real arithmetic

static Ball ball_in(const ElementwiseCall *sweep, int operand, int64_t element) {
    Shadow shadow = sweep->call->operands[operand];
    int64_t index = index_in(sweep, operand, element);
    Ball ball = {tensor_float(shadow.value, index), shadow_radius(shadow, index),
                 shadow_uncertainty(shadow, index)};
    if (!dtype_is_float(shadow.value->dtype) && fabs(ball.mid) >= 0x1p53)
        ball.radius = fabs(ball.mid) * 0x1p-52;
    return ball;
}

bool holds_every_value(DType wide, DType narrow) {
    if (wide == narrow || wide == DTYPE_FLOAT64)
        return true;
    return wide == DTYPE_FLOAT32 ? narrow != DTYPE_FLOAT64
                                 : dtype_in(wide, DTYPES_FLOAT) && dtype_in(narrow, DTYPES_FLOAT8);
}

// One element through the real Cast, and read back.
static double cast_one(const Node *node, DType from, const void *element) {
    uint64_t storage = 0;
    Tensor result = {.dtype = node->outputs[0]->type.dtype, .count = 1, .data = &storage};
    elementwise_loop(node->op, node->params, &from)(1, &storage, &element, (const int[]){1});
    return tensor_float(&result, 0);
}

// A Cast rounds as it really does. Widening changes no value, so it is the identity.
static Ball real_cast(const ElementwiseCall *sweep, int64_t element) {
    const Node *node = sweep->node;
    const Tensor *operand = sweep->call->operands[0].value;
    DType from = node->inputs[0]->type.dtype, to = node->outputs[0]->type.dtype;
    Ball ball = ball_in(sweep, 0, element);
    if (ball.uncertainty != UNCERTAINTY_NONE || node->op->id == OP_CHANGE_PRECISION ||
        (dtype_is_float(from) && dtype_is_float(to) && holds_every_value(to, from)))
        return ball;
    if (!dtype_is_float(from)) {
        double value =
            cast_one(node, from, (const char *)operand->data + element * dtype_size(from));
        return (Ball){value, 0, isfinite(value) ? UNCERTAINTY_NONE : UNCERTAINTY_VALUE};
    }
    double margin = ball.radius > 0 ? ball.radius + fabs(ball.mid) * 0x1p-52 : 0;
    double ends[] = {ball.mid - margin, ball.mid + margin};
    if (dtype_in(to, DTYPES_INTEGER) && (!fits(ends[0], to) || !fits(ends[1], to)))
        return (Ball){0, 0, margin > 0 ? UNCERTAINTY_VALUE : UNCERTAINTY_UNDEFINED};
    double value = cast_one(node, DTYPE_FLOAT64, &ends[0]);
    bool certain =
        value == cast_one(node, DTYPE_FLOAT64, &ends[1]) && isfinite(value) == isfinite(ball.mid);
    if (to == DTYPE_BOOL && margin > 0 && fabs(ball.mid) <= margin)
        certain = false;
    return (Ball){value, 0, certain ? UNCERTAINTY_NONE : UNCERTAINTY_VALUE};
}

// Whether `value` is a maximum or a minimum that `x` takes part in.
static bool is_extreme_of(const Value *value, const Value *x) {
    const Node *node = value->producer;
    if (node && (node->op->id == OP_MAX || node->op->id == OP_MIN)) {
        for (int i = 0; i < node->operand_count; i++)
            if (node->inputs[i] == x)
                return true;
        return false;
    }
    if (node && node->op->id == OP_RESHAPE)
        node = node->inputs[0]->producer;
    return node && (node->op->id == OP_REDUCE_MAX || node->op->id == OP_REDUCE_MIN) &&
           node->inputs[0] == x;
}

// Two balls that coincide may still hold different numbers. But an extreme that has an operand's
// very ball is that operand, which is what its gradient asks.
static bool finds_winner(const Node *node, Ball a, Ball b) {
    return node->op->id == OP_EQUAL && a.uncertainty == UNCERTAINTY_NONE &&
           b.uncertainty == UNCERTAINTY_NONE && a.radius > 0 && a.mid == b.mid &&
           a.radius == b.radius &&
           (is_extreme_of(node->inputs[1], node->inputs[0]) ||
            is_extreme_of(node->inputs[0], node->inputs[1]));
}

// How far the operands are from a kink or a jump. For one operand, `b` is 0.
static double distance_to_kink(const Op *op, double a, double b) {
    switch (op->id) {
    case OP_ABS:
    case OP_SIGN:
    case OP_MAX:
    case OP_MIN:
        return a - b;
    case OP_FLOOR:
    case OP_CEIL:
        return remainder(a, 1);
    case OP_ROUND:
        return remainder(a - 0.5, 1);
    case OP_MOD:
        return remainder(a, b);
    default:
        return op->flags & OP_COMPARES ? a - b : INFINITY;
    }
}

static Ball apply(const ElementwiseCall *sweep, Ball a, Ball b) {
    if (finds_winner(sweep->node, a, b))
        return (Ball){.mid = 1};
    double distance = distance_to_kink(sweep->node->op, a.mid, b.mid);
    sweep->call->tracer->tied |= isfinite(distance) && fabs(distance) <= a.radius + b.radius;
    return ball_apply(sweep->node, a, b);
}

static Ball real_element(const ElementwiseCall *sweep, int64_t element) {
    OpCode code = (OpCode)sweep->node->op->id;
    if (code == OP_CAST || code == OP_CHANGE_PRECISION)
        return real_cast(sweep, element);
    Ball result = ball_in(sweep, 0, element);
    if (code == OP_WHERE)
        return result.uncertainty != UNCERTAINTY_NONE
                   ? result
                   : ball_in(sweep, result.mid != 0 ? 1 : 2, element);
    if (sweep->operand_count == 1 && code != OP_MAX && code != OP_MIN)
        return apply(sweep, result, (Ball){0});
    for (int i = 1; i < sweep->operand_count; i++)
        result = apply(sweep, result, ball_in(sweep, i, element));
    return result;
}

static Status run_really(const ShadowCall *call) {
    Tracer *tracer = call->tracer;
    Arena *arena = tracer->builder->arena;
    Type type = call->node->outputs[0]->type;
    int64_t *dims = NEW_ARRAY(arena, int64_t, type.rank + 1);
    type_static_shape(type, dims);
    Tensor shape = {.rank = type.rank, .dims = dims, .count = type_static_count(type)};
    Tensor *result =
        tensor_like(tracer, &shape, dtype_is_float(type.dtype) ? DTYPE_FLOAT64 : type.dtype);
    ElementwiseCall sweep = sweep_over(call, result);
    for (int64_t i = 0; i < result->count; i++) {
        Ball ball = real_element(&sweep, i);
        tensor_set_float(result, i, ball.mid);
        set_uncertainty(&sweep, i, ball.uncertainty);
        if (ball.radius > 0 && !sweep.radius)
            sweep.radius = NEW_ARRAY(arena, double, result->count);
        if (sweep.radius)
            sweep.radius[i] = ball.radius;
    }
    tracer->work += 1 + result->count * sweep.operand_count / 16;
    *call->results = (Shadow){result, sweep.radius, .uncertainty = sweep.uncertainty};
    return STATUS_OK;
}

Status shadow_elementwise(const ShadowCall *call) {
    const Node *node = call->node;
    bool on_floats =
        dtype_is_float(node->outputs[0]->type.dtype) || dtype_is_float(node->inputs[0]->type.dtype);
    return call->tracer->mode == SHADOW_REAL && on_floats ? run_really(call) : run_exactly(call);
}
