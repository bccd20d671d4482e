// What a gradient is at a kink. The differentiator gives some value everywhere. A rule must give
// the true one where the two-sided derivative exists, and one between the slopes on either side
// where it does not. Difference quotients from both sides tell which is which.
#include "search/shadow/internal.h"

#include <math.h>

#include "language/interpret.h"

enum { MAX_ELEMENTS = 24, REFINEMENT = 16, HEADROOM = 8 };

// y as a function of x, from grad(y, x, g).
typedef struct Forward {
    Tracer tracer;
    const Node *node;
    Value **operands; // Stand-ins for the node's, all distinct.
    Shadow *shadows;  // Of the operands.
    const Value *y;
    int x; // An operand.
    Shadow g, y_here;
    bool tied;  // Whether y_here may lie on a kink.
    bool plain; // See has_plain_numbers.
} Forward;

typedef struct Slope {
    double value, error;
    bool known;
    double spread; // At a kink, how far the slope on either side is from `value`.
} Slope;

static Status trace_definition(Forward *forward) {
    Builder *builder = forward->tracer.builder;
    const Node *node = forward->node;
    const Op *op = node->op;
    const RuleCase *definition = op->definition->cases;
    Interpreter interpreter = {.builder = builder, .in_definition = true};
    Datum *slots = interpreter.slots = NEW_ARRAY(builder->arena, Datum, definition->slot_count);
    for (int i = 0; i < op->operand_count; i++)
        slots[i] =
            op->operands[i].arity == ARITY_ONE
                ? datum_tensor(forward->operands[i])
                : datum_of_values(builder->arena, node->operand_count - i, forward->operands + i);
    for (int i = 0; i < op->param_count; i++)
        slots[op->operand_count + i] = datum_of_attr(builder, node->params[i]);
    Expr body = *rule_body(definition);
    Expr *clauses = COPY_ARRAY(builder->arena, Expr, body.args, body.arg_count);
    Expr *gradient = &clauses[body.arg_count - 1];
    body.args = clauses;
    if (gradient->kind != EXPR_BUILTIN || gradient->builtin != BUILTIN_GRAD)
        return STATUS_UNSUPPORTED;
    gradient->kind = EXPR_LIST;
    Datum parts;
    if (interpret(&interpreter, &body, &parts) != OUTCOME_VALUE)
        return STATUS_UNSUPPORTED;
    for (int i = 0; i < 3; i++)
        if (parts.items[i].kind != DATUM_TENSOR)
            return STATUS_UNSUPPORTED;
    forward->y = parts.items[0].tensor;
    forward->x = -1;
    for (int i = 0; i < node->operand_count; i++) {
        forward->x = forward->operands[i] == parts.items[1].tensor ? i : forward->x;
        tracer_bind(&forward->tracer, forward->operands[i], forward->shadows[i]);
    }
    TRY(shadow_evaluate(&forward->tracer, parts.items[2].tensor, &forward->g));
    TRY(shadow_evaluate(&forward->tracer, forward->y, &forward->y_here));
    return forward->x >= 0 ? STATUS_OK : STATUS_UNSUPPORTED;
}

// y after a step in one element of x. Its value is NULL if it cannot be evaluated.
typedef struct Probe {
    Shadow y;
    double step;
} Probe;

static Probe probe(Forward *forward, int64_t element, double step) {
    Shadow x = forward->shadows[forward->x], y;
    Tensor *moved = tensor_like(&forward->tracer, x.value, DTYPE_FLOAT64);
    memcpy(moved->data, x.value->data, tensor_bytes(moved));
    double from = tensor_float(moved, element);
    tensor_set_float(moved, element, from + step);
    x.value = moved;
    tracer_reset(&forward->tracer);
    for (int i = 0; i < forward->node->operand_count; i++)
        tracer_bind(&forward->tracer, forward->operands[i],
                    i == forward->x ? x : forward->shadows[i]);
    if (shadow_evaluate(&forward->tracer, forward->y, &y) != STATUS_OK ||
        y.value->count != forward->g.value->count)
        return (Probe){0};
    return (Probe){y, tensor_float(moved, element) - from};
}

// The difference quotient of one element of y.
static Slope quotient(const Forward *forward, Probe probe, int64_t i) {
    if (!probe.y.value || shadow_uncertainty(probe.y, i) || shadow_uncertainty(forward->y_here, i))
        return (Slope){0};
    double there = tensor_float(probe.y.value, i), here = tensor_float(forward->y_here.value, i);
    if (there == here && !forward->tied)
        return (Slope){.known = true};
    // The radii also hold what both ends have in common, such as a parameter's rounding. But at a
    // kink, a step may vanish beside large terms that then cancel, and only the radii show it.
    double noise = shadow_radius(probe.y, i) + shadow_radius(forward->y_here, i);
    if (forward->plain || !forward->tied)
        noise = fmin(noise, (1 + fabs(here)) * 0x1p-46);
    double value = (there - here) / probe.step;
    return (Slope){value, noise / fabs(probe.step) + fabs(value) * 0x1p-48,
                   .known = isfinite(value)};
}

// Extrapolated from two steps. It is not known unless the quotients are seen to converge.
static Slope one_sided(const Forward *forward, const Probe *probes, int64_t i) {
    Slope coarse = quotient(forward, probes[0], i), fine = quotient(forward, probes[1], i);
    double drift = fabs(fine.value - coarse.value);
    bool clear = fine.error <= 0x1p-10 * fmax(fabs(fine.value), 0x1p-8);
    bool vanishing = fabs(fine.value) * (REFINEMENT - 2) <= fabs(coarse.value);
    bool converging = vanishing || drift <= 0x1p-8 * fabs(fine.value) + 2 * fine.error;
    return (Slope){fine.value + (fine.value - coarse.value) / (REFINEMENT - 1),
                   drift / 2 + 2 * fine.error,
                   .known = coarse.known && fine.known && clear && converging};
}

// Every element of y must have a slope on both sides, even one whose g is 0.
static Slope derivative(Forward *forward, int64_t element) {
    double x = tensor_float(forward->shadows[forward->x].value, element);
    if (!isfinite(x))
        return (Slope){0};
    double step = x == 0 ? 0x1p-14 : ldexp(1, ilogb(x) - 14);
    const Probe probes[] = {
        probe(forward, element, step), probe(forward, element, step / REFINEMENT),
        probe(forward, element, -step), probe(forward, element, -step / REFINEMENT)};
    Slope total = {.known = true};
    for (int64_t i = 0; i < forward->g.value->count && total.known; i++) {
        Slope right = one_sided(forward, probes, i), left = one_sided(forward, probes + 2, i);
        double weight = tensor_float(forward->g.value, i), error = left.error + right.error;
        total.known = left.known && right.known && !shadow_uncertainty(forward->g, i);
        if (fabs(left.value - right.value) > error) {
            total.known &= forward->plain;
            total.spread += fabs(weight * (left.value - right.value)) / 2;
        }
        total.value += weight * (left.value + right.value) / 2;
        total.error += fabs(weight) * error;
    }
    return total;
}

static bool is_plain(double value) {
    return fabs(value) <= 16 && value * 16 == floor(value * 16);
}

// With plain numbers, no other kink can lie within a step.
static bool has_plain_numbers(const Forward *forward) {
    const Node *node = forward->node;
    for (int i = 0; i < node->operand_count; i++)
        for (int64_t e = 0; e < forward->shadows[i].value->count; e++)
            if (!is_plain(tensor_float(forward->shadows[i].value, e)))
                return false;
    for (int i = 0; i < node->op->param_count; i++)
        if (node->params[i].kind == ATTR_FLOAT && isfinite(node->params[i].real) &&
            !is_plain(node->params[i].real))
            return false;
    return true;
}

// At a tie, a kink too slight for the quotients to see must not count as a difference.
static Ball settle(Tracer *tracer, const Forward *forward, Ball symbolic, Slope slope) {
    double margin = 4 * slope.error + 0x1p-20 * fabs(slope.value);
    if (!slope.known)
        return (Ball){symbolic.mid, 0, UNCERTAINTY_VALUE};
    // Two balls are taken to differ once they are twice their radii apart.
    if (slope.spread > 0) {
        tracer->corrected = tracer->at_kink = true;
        return (Ball){slope.value, slope.spread / 2 + margin + 0x1p-20, UNCERTAINTY_NONE};
    }
    if (symbolic.uncertainty == UNCERTAINTY_NONE &&
        fabs(symbolic.mid - slope.value) <= margin + symbolic.radius)
        return (Ball){symbolic.mid, symbolic.radius + (forward->tied ? margin : 0),
                      UNCERTAINTY_NONE};
    tracer->corrected |= forward->plain;
    return (Ball){slope.value, margin + 0x1p-20,
                  forward->plain ? UNCERTAINTY_NONE : UNCERTAINTY_VALUE};
}

Status check_gradient(Tracer *tracer, const Node *node, Shadow *result) {
    Arena *arena = tracer->builder->arena;
    Forward forward = {.tracer = tracer_new(tracer->builder, tracer->mode), .node = node};
    forward.operands = NEW_ARRAY(arena, Value *, node->operand_count);
    forward.shadows = NEW_ARRAY(arena, Shadow, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        forward.operands[i] = build_placeholder(tracer->builder, node->inputs[i]->type);
        TRY(shadow_evaluate(tracer, node->inputs[i], &forward.shadows[i]));
    }
    forward.tracer.known = tracer->known;
    forward.tracer.depth = tracer->depth;
    forward.tracer.slack = tracer->slack;
    Status status = trace_definition(&forward);
    if (status == STATUS_INVALID)
        return status;
    // A definition of another form is taken at the differentiator's word.
    if (status != STATUS_OK || tracer->mode != SHADOW_REAL ||
        forward.shadows[forward.x].value->count != result->value->count ||
        result->value->dtype != DTYPE_FLOAT64)
        return STATUS_OK;
    double limit = dtype_largest(node->outputs[0]->type.dtype) / HEADROOM;
    for (int64_t i = 0; i < forward.y_here.value->count; i++) {
        double y = tensor_float(forward.y_here.value, i);
        tracer->off_domain |= shadow_uncertainty(forward.y_here, i) == UNCERTAINTY_UNDEFINED ||
                              (isfinite(y) && fabs(y) > limit);
    }
    Tensor *values = tensor_like(tracer, result->value, DTYPE_FLOAT64);
    double *radius = NEW_ARRAY(arena, double, values->count + 1);
    uint8_t *uncertainty = NEW_ARRAY(arena, uint8_t, values->count + 1);
    forward.plain = has_plain_numbers(&forward);
    forward.tied = forward.tracer.tied;
    for (int64_t i = 0; i < values->count; i++) {
        Ball ball = {tensor_float(result->value, i), shadow_radius(*result, i),
                     shadow_uncertainty(*result, i)};
        bool examined = tracer->focus >= 0 && values->count > MAX_ELEMENTS ? i == tracer->focus
                                                                           : i < MAX_ELEMENTS;
        ball = settle(tracer, &forward, ball, examined ? derivative(&forward, i) : (Slope){0});
        tensor_set_float(values, i, ball.mid);
        radius[i] = ball.radius;
        uncertainty[i] = (uint8_t)ball.uncertainty;
    }
    tracer->work += forward.tracer.work;
    *result = (Shadow){values, radius, uncertainty, result->sources, 0, result->origins};
    return STATUS_OK;
}
