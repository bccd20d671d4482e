// Shadows of the primitives that are not elementwise.
//
// None of them is written out again here. Radii and uncertainties are put through the op's own
// kernel: a view moves them, and any other op is run on magnitudes, on the ends of the balls, or on
// NaNs.
#include "search/shadow/internal.h"

#include <float.h>
#include <math.h>

#include "eval/eval.h"
#include "language/rule.h"

typedef enum Family {
    FAMILY_MOVE,     // Each result element is one of the operands'.
    FAMILY_PRODUCTS, // Sums of products, with no negative coefficient.
    FAMILY_EXTREME,
    FAMILY_ORDER, // Positions by size.
    FAMILY_SHAPE, // Reads no element.
    FAMILY_OTHER,
} Family;

// That of a definition's first total, or FAMILY_MOVE if it has none.
static Family family_of_definition(const Expr *expr) {
    if (expr->kind == EXPR_NDINDEX && expr->builtin != BUILTIN_TENSOR)
        return expr->builtin == BUILTIN_MIN || expr->builtin == BUILTIN_MAX ? FAMILY_EXTREME
                                                                            : FAMILY_PRODUCTS;
    Family family = FAMILY_MOVE;
    for (int i = expr->arg_count - 1; i >= 0 && family == FAMILY_MOVE; i--)
        family = family_of_definition(&expr->args[i]);
    return family;
}

static Family family_of(const OpTable *ops, const Node *node) {
    switch (node->op->id) {
    case OP_SCATTER_ELEMENTS:
    case OP_SCATTER_ND: {
        const char *how = node->params[SCATTER_REDUCTION].string;
        if (string_equal(how, "none"))
            return FAMILY_MOVE;
        return string_equal(how, "add") || string_equal(how, "mul") ? FAMILY_PRODUCTS
                                                                    : FAMILY_EXTREME;
    }
    case OP_ARG_MAX:
    case OP_ARG_MIN:
    case OP_TOP_K:
        return FAMILY_ORDER;
    case OP_SHAPE:
        return FAMILY_SHAPE;
    default:
        if (node->op->eval && (node->op->flags & (OP_VIEW | OP_GATHERS)))
            return FAMILY_MOVE;
        return op_definition(ops, node->op)
                   ? family_of_definition(rule_body(op_definition(ops, node->op)->cases))
                   : FAMILY_OTHER;
    }
}

static bool holds_positions(const Node *node, int operand) {
    return operand == 1 && (node->op->flags & (OP_GATHERS | OP_SCATTERS));
}

Status run_on(const ShadowCall *call, const Attr *params, const Tensor *const *operands,
              const Tensor **results) {
    Tracer *tracer = call->tracer;
    Node node = *call->node;
    // The evaluator builds a node again when its operands are not of the types that it has.
    if (params)
        node.params = COPY_ARRAY(tracer->builder->arena, Attr, params, node.op->param_count);
    node.graph = NULL;
    TRY(eval_node(tracer->builder, &node, operands, results));
    int64_t elements = results[0]->count;
    for (int i = 0; i < node.operand_count; i++)
        elements += operands[i]->count;
    tracer->work += 1 + elements / 64;
    if (node.op->flags & (OP_CONTRACTS | OP_SLIDES))
        tracer->work += 1 + results[0]->count / 16;
    return STATUS_OK;
}

typedef double ElementView(Shadow shadow, int64_t index, int argument);

// The op's first result when each operand but the positions is replaced by a view of it.
static Status run_on_view(const ShadowCall *call, ElementView *view, int argument,
                          const Attr *params, const double **result) {
    const Node *node = call->node;
    const Tensor **tensors = NEW_ARRAY(call->tracer->builder->arena, const Tensor *,
                                       node->operand_count + node->output_count);
    for (int i = 0; i < node->operand_count; i++) {
        Shadow operand = call->operands[i];
        tensors[i] = operand.value;
        if (holds_positions(node, i))
            continue;
        Tensor *viewed = tensor_like(call->tracer, operand.value, DTYPE_FLOAT64);
        for (int64_t e = 0; e < viewed->count; e++)
            ((double *)viewed->data)[e] = view(operand, e, argument);
        tensors[i] = viewed;
    }
    TRY(run_on(call, params, tensors, tensors + node->operand_count));
    *result = tensors[node->operand_count]->data;
    return STATUS_OK;
}

static double view_uncertainty(Shadow shadow, int64_t index, int unused) {
    (void)unused;
    return shadow_uncertainty(shadow, index);
}

static double view_nan_if_uncertain(Shadow shadow, int64_t index, int level) {
    return (int)shadow_uncertainty(shadow, index) >= level ? NAN : 1;
}

static double view_nan_if_zero(Shadow shadow, int64_t index, int negative) {
    double value = tensor_float(shadow.value, index);
    return value == 0 && (signbit(value) != 0) == negative ? NAN : 1;
}

static double view_radius(Shadow shadow, int64_t index, int unused) {
    (void)unused;
    return shadow_radius(shadow, index);
}

static double view_magnitude(Shadow shadow, int64_t index, int radii) {
    return fabs(tensor_float(shadow.value, index)) + radii * shadow_radius(shadow, index);
}

static double view_end(Shadow shadow, int64_t index, int radii) {
    return tensor_float(shadow.value, index) + radii * shadow_radius(shadow, index);
}

static double view_constant(Shadow shadow, int64_t index, int constant) {
    (void)shadow, (void)index;
    return constant;
}

// For a Pad, its parameters with another constant; NULL for other ops.
static const Attr *with_border(const ShadowCall *call, double border) {
    const Node *node = call->node;
    if (node->op->id != OP_PAD)
        return NULL;
    Attr *params =
        COPY_ARRAY(call->tracer->builder->arena, Attr, node->params, node->op->param_count);
    params[PAD_CONSTANT_VALUE] = attr_float(border);
    return params;
}

static void raise_uncertainty(const ShadowCall *call, int output, int64_t index,
                              Uncertainty uncertainty) {
    Shadow *result = &call->results[output];
    if (uncertainty <= shadow_uncertainty(*result, index))
        return;
    if (!result->uncertainty)
        result->uncertainty =
            NEW_ARRAY(call->tracer->builder->arena, uint8_t, result->value->count);
    ((uint8_t *)result->uncertainty)[index] = (uint8_t)uncertainty;
}

// Which elements are affected is not worked out, so none is known to be undefined.
static Status mark_outputs(const ShadowCall *call, int first) {
    bool marks = call->tracer->mode == SHADOW_MARKS;
    Uncertainty uncertainty = marks ? UNCERTAINTY_UNDEFINED : UNCERTAINTY_VALUE;
    for (int output = first; output < call->node->output_count; output++) {
        const Tensor *result = call->results[output].value;
        // Even the shape of a NonZero is uncertain if its operand is. Marks do not affect values.
        if (result->sequence || (call->node->op->id == OP_NON_ZERO && !marks))
            return fail(call->tracer->builder->error, STATUS_UNDECIDED, "a result is uncertain");
        for (int64_t i = 0; i < result->count; i++)
            raise_uncertainty(call, output, i, uncertainty);
    }
    return STATUS_OK;
}

static Uncertainty worst_uncertainty(Shadow shadow) {
    Uncertainty worst = UNCERTAINTY_NONE;
    for (int64_t i = 0; shadow.uncertainty && i < shadow.value->count; i++)
        worst = shadow.uncertainty[i] > worst ? (Uncertainty)shadow.uncertainty[i] : worst;
    return worst;
}

// ---- Uncertainty

static Status spread_uncertainties(const ShadowCall *call, Family family, Uncertainty worst) {
    const Tensor *result = call->results->value;
    const double *spread;
    if (family == FAMILY_MOVE) {
        TRY(run_on_view(call, view_uncertainty, 0, with_border(call, 0), &spread));
        for (int64_t i = 0; i < result->count; i++)
            raise_uncertainty(call, 0, i, (Uncertainty)spread[i]);
        return STATUS_OK;
    }
    if (family != FAMILY_PRODUCTS && family != FAMILY_EXTREME)
        return mark_outputs(call, 0);
    for (int level = call->tracer->mode == SHADOW_EXACT ? UNCERTAINTY_SIGN : UNCERTAINTY_VALUE;
         level <= (int)worst; level++) {
        TRY(run_on_view(call, view_nan_if_uncertain, level, NULL, &spread));
        for (int64_t i = 0; i < result->count; i++)
            if (isnan(spread[i]) && (level != UNCERTAINTY_SIGN || tensor_float(result, i) == 0))
                raise_uncertainty(call, 0, i, (Uncertainty)level);
    }
    return mark_outputs(call, 1);
}

// Each result of GatherElements, and of a Gather from a vector, reads the position at its place.
static Status spread_uncertain_positions(const ShadowCall *call) {
    const Node *node = call->node;
    bool in_place = node->op->id == OP_GATHER_ELEMENTS ||
                    (node->op->id == OP_GATHER && call->operands[0].value->rank == 1);
    if (!in_place)
        return mark_outputs(call, 0);
    for (int64_t i = 0; i < call->results->value->count; i++)
        raise_uncertainty(call, 0, i, shadow_uncertainty(call->operands[1], i));
    return STATUS_OK;
}

// ONNX does not say which of two updates for one place wins.
static Status mark_repeated_updates(const ShadowCall *call) {
    const Node *node = call->node;
    Attr *params =
        COPY_ARRAY(call->tracer->builder->arena, Attr, node->params, node->op->param_count);
    params[SCATTER_REDUCTION] = attr_string("add");
    const double *writes;
    TRY(run_on_view(call, view_constant, 1, params, &writes));
    for (int64_t i = 0; i < call->results->value->count; i++)
        if (writes[i] > 2)
            raise_uncertainty(call, 0, i, UNCERTAINTY_UNDEFINED);
    return STATUS_OK;
}

static void mark_unsorted(const ShadowCall *call) {
    const Node *node = call->node;
    if (node->params[TOP_K_SORTED].integer != 0 || node->params[TOP_K_K].integer < 2)
        return;
    call->tracer->unsorted = true;
    for (int output = 0; call->tracer->needs_order && output < node->output_count; output++)
        for (int64_t i = 0; i < call->results[output].value->count; i++)
            raise_uncertainty(call, output, i, UNCERTAINTY_UNDEFINED);
}

static bool any_element(const Tensor *tensor, bool (*test)(double)) {
    for (int64_t i = 0; dtype_is_float(tensor->dtype) && i < tensor->count; i++)
        if (test(tensor_float(tensor, i)))
            return true;
    return false;
}

static bool is_zero(double value) {
    return value == 0;
}

static bool is_nan(double value) {
    return isnan(value);
}

static Status mark_open_results(const ShadowCall *call, Family family) {
    const Tensor *result = call->results->value;
    int first_position = family == FAMILY_ORDER ? 0 : 1;
    if (first_position < call->node->output_count && family != FAMILY_OTHER &&
        any_element(call->operands[0].value, is_nan))
        TRY(mark_outputs(call, first_position));
    if (family != FAMILY_EXTREME || !any_element(result, is_zero))
        return STATUS_OK;
    const double *positive, *negative;
    TRY(run_on_view(call, view_nan_if_zero, false, NULL, &positive));
    TRY(run_on_view(call, view_nan_if_zero, true, NULL, &negative));
    for (int64_t i = 0; i < result->count; i++)
        if (isnan(positive[i]) && isnan(negative[i]) && tensor_float(result, i) == 0)
            raise_uncertainty(call, 0, i, UNCERTAINTY_SIGN);
    return STATUS_OK;
}

// ---- Radii

static bool is_fraction(double value) {
    return value != floor(value);
}

static bool is_infinite(double value) {
    return isinf(value);
}

static Status bound_products(const ShadowCall *call, bool inexact, double *radius) {
    const Node *node = call->node;
    const double *size, *outer;
    TRY(run_on_view(call, view_magnitude, 0, NULL, &size));
    outer = size;
    if (inexact)
        TRY(run_on_view(call, view_magnitude, 1, NULL, &outer));
    const Tensor *result = call->results->value;
    bool whole = !inexact && node->op->id != OP_AVERAGE_POOL, infinite = false;
    double terms = 4;
    for (int i = 0; i < node->operand_count; i++) {
        const Tensor *operand = call->operands[i].value;
        whole = whole && !any_element(operand, is_fraction);
        infinite |= any_element(operand, is_infinite);
        terms = fmax(terms, 4 + (double)operand->count);
    }
    for (int64_t i = 0; i < result->count; i++) {
        double value = tensor_float(result, i);
        bool exact = (whole && size[i] < 0x1p53) || (infinite && isinf(value) && !inexact);
        radius[i] = exact ? 0 : outer[i] - size[i] + outer[i] * terms * DBL_EPSILON + DBL_MIN;
        if (!isfinite(radius[i]) || isnan(value)) {
            radius[i] = 0;
            raise_uncertainty(call, 0, i, UNCERTAINTY_VALUE);
        }
    }
    return STATUS_OK;
}

// Whether the order of the elements is certain.
static bool are_apart(Shadow shadow) {
    enum { MAX_COMPARED = 256 };
    for (int64_t i = 0; i < shadow.value->count; i++) {
        for (int64_t j = 0; j < i; j++) {
            double reach = 2 * (shadow.radius[i] + shadow.radius[j]);
            double gap = fabs(tensor_float(shadow.value, i) - tensor_float(shadow.value, j));
            if (i >= MAX_COMPARED || (reach > 0 && gap <= reach))
                return false;
        }
    }
    return true;
}

// For a result whose elements are picked from an operand's, which are apart.
static void take_radii(Shadow operand, const Tensor *result, double *radius) {
    for (int64_t i = 0; i < result->count; i++)
        for (int64_t j = 0; j < operand.value->count; j++)
            if (tensor_float(operand.value, j) == tensor_float(result, i))
                radius[i] = operand.radius[j];
}

static Status bound_extremes(const ShadowCall *call, double *radius) {
    const Tensor *result = call->results->value;
    const double *low, *high;
    if (call->node->operand_count == 1 && are_apart(call->operands[0])) {
        take_radii(call->operands[0], result, radius);
        return STATUS_OK;
    }
    TRY(run_on_view(call, view_end, -1, NULL, &low));
    TRY(run_on_view(call, view_end, 1, NULL, &high));
    for (int64_t i = 0; i < result->count; i++)
        if (isfinite(low[i]) && isfinite(high[i]))
            radius[i] = high[i] - low[i] + (fabs(low[i]) + fabs(high[i])) * DBL_EPSILON;
    return mark_outputs(call, 1);
}

static Status bound_moves(const ShadowCall *call, bool inexact) {
    const Node *node = call->node;
    double border = 0;
    if (node->op->id == OP_PAD && isfinite(node->params[PAD_CONSTANT_VALUE].real))
        border = fabs(node->params[PAD_CONSTANT_VALUE].real) *
                 param_slack(call->tracer, node, PAD_CONSTANT_VALUE);
    if (!inexact && border == 0)
        return STATUS_OK;
    return run_on_view(call, view_radius, 0, with_border(call, border), &call->results->radius);
}

static void bound_range(const Tensor *range, double *radius) {
    for (int64_t i = 0; i < range->count; i++)
        radius[i] = (fabs(tensor_float(range, 0)) + fabs(tensor_float(range, i))) * 4 * DBL_EPSILON;
}

// Generous: elimination may double the elements at each step.
static void bound_determinants(const Tensor *matrices, int64_t count, double *radius) {
    int64_t order = matrices->dims[matrices->rank - 1], size = order * order;
    for (int64_t i = 0; i < count && order > 1; i++) {
        double largest = 0;
        for (int64_t e = 0; e < size; e++)
            largest = fmax(largest, fabs(tensor_float(matrices, i * size + e)));
        radius[i] = pow(2 * (double)order * largest, (double)order) * (double)size * DBL_EPSILON;
    }
}

static Status bound_errors(const ShadowCall *call, Family family, bool inexact) {
    Shadow *result = call->results;
    bool is_float = dtype_is_float(result->value->dtype) && !result->value->sequence;
    if (family == FAMILY_MOVE)
        return is_float ? bound_moves(call, inexact) : STATUS_OK;
    if (inexact &&
        (family == FAMILY_OTHER || (family == FAMILY_ORDER && !are_apart(call->operands[0]))))
        return mark_outputs(call, 0);
    OpCode code = (OpCode)call->node->op->id;
    bool rounds = family == FAMILY_PRODUCTS || code == OP_RANGE || code == OP_DET;
    if (!is_float || (!inexact && !rounds))
        return STATUS_OK;
    double *radius = NEW_ARRAY(call->tracer->builder->arena, double, result->value->count + 1);
    if (family == FAMILY_PRODUCTS)
        TRY(bound_products(call, inexact, radius));
    else if (family == FAMILY_EXTREME)
        TRY(bound_extremes(call, radius));
    else if (family == FAMILY_ORDER)
        take_radii(call->operands[0], result->value, radius);
    else if (code == OP_DET)
        bound_determinants(call->operands[0].value, result->value->count, radius);
    else
        bound_range(result->value, radius);
    for (int64_t i = 0; i < result->value->count; i++)
        result->radius = radius[i] > 0 ? radius : result->radius;
    return STATUS_OK;
}

// ---- Values

// For a random node that is to be independent, its parameters with a new seed; otherwise NULL.
static const Attr *count_draw(const ShadowCall *call) {
    const Node *node = call->node;
    Tracer *tracer = call->tracer;
    if (node->op->id != OP_RANDOM_UNIFORM && node->op->id != OP_RANDOM_NORMAL)
        return NULL;
    tracer->draws++;
    if (!tracer->independent)
        return NULL;
    Attr *params = COPY_ARRAY(tracer->builder->arena, Attr, node->params, node->op->param_count);
    params[RANDOM_SEED] = attr_float(tracer->draws);
    return params;
}

static Status compute_values(const ShadowCall *call, Uncertainty worst) {
    const Node *node = call->node;
    Tracer *tracer = call->tracer;
    const Tensor **tensors =
        NEW_ARRAY(tracer->builder->arena, const Tensor *, node->operand_count + node->output_count);
    for (int i = 0; i < node->operand_count; i++)
        tensors[i] = call->operands[i].value;
    Status status = run_on(call, count_draw(call), tensors, tensors + node->operand_count);
    // An uncertain index may be out of range through no fault of the rule's.
    if (status != STATUS_OK)
        return worst > UNCERTAINTY_SIGN ? STATUS_UNDECIDED : status;
    for (int i = 0; i < node->output_count; i++) {
        const Tensor *result = tensors[node->operand_count + i];
        call->results[i] = (Shadow){.value = result};
        if (result->dtype != DTYPE_FLOAT64)
            call->results[i] = shadow_of_tensor(tracer, result);
    }
    return STATUS_OK;
}

Status shadow_primitive(const ShadowCall *call) {
    const Node *node = call->node;
    Tracer *tracer = call->tracer;
    if (node->op->flags & OP_ELEMENTWISE)
        return shadow_elementwise(call);
    Family family = family_of(tracer->builder->ops, node);
    tracer->tied |= family == FAMILY_EXTREME || family == FAMILY_ORDER;
    Uncertainty worst = UNCERTAINTY_NONE, worst_position = UNCERTAINTY_NONE;
    bool inexact = false;
    for (int i = 0; i < node->operand_count; i++) {
        Uncertainty *of_kind = holds_positions(node, i) ? &worst_position : &worst;
        Uncertainty uncertainty = worst_uncertainty(call->operands[i]);
        *of_kind = uncertainty > *of_kind ? uncertainty : *of_kind;
        inexact |= call->operands[i].radius != NULL;
    }
    TRY(compute_values(call, worst > worst_position ? worst : worst_position));
    if (family == FAMILY_SHAPE)
        return tracer->mark_sources ? mark_outputs(call, 0) : STATUS_OK;
    if (tracer->mode == SHADOW_MARKS && node->op->combine &&
        call->results->value->count != call->operands[0].value->count)
        return tracer->mark_sources ? mark_outputs(call, 0) : STATUS_OK;
    if (worst > UNCERTAINTY_NONE)
        TRY(spread_uncertainties(call, family, worst));
    if (worst_position > UNCERTAINTY_NONE)
        TRY(spread_uncertain_positions(call));
    if (tracer->mode == SHADOW_MARKS)
        return STATUS_OK;
    if (family == FAMILY_MOVE && (node->op->flags & OP_SCATTERS))
        TRY(mark_repeated_updates(call));
    if (node->op->id == OP_TOP_K)
        mark_unsorted(call);
    if (tracer->mode == SHADOW_REAL)
        return bound_errors(call, family, inexact);
    return mark_open_results(call, family);
}
