// Walking from a value down to the leaves. Each op that is not a primitive is expanded, each
// primitive gets the shadows of its operands, and both results are remembered. The walk recurses,
// and gives up below MAX_SHADOW_DEPTH nodes.
#include "search/shadow/internal.h"

#include <math.h>

#include "ir/order.h"
#include "language/rule.h"
#include "ops/work.h"

enum {
    USUAL_LARGEST_RESULT = 1 << 22,
    USUAL_MOST_STEPS = 1 << 26,
    EXACT_BITS = 12,
    MAX_SHADOW_DEPTH = 2000
};

Tracer tracer_new(Builder *builder, ShadowMode mode) {
    Table empty = {.arena = builder->arena};
    return (Tracer){.builder = builder,
                    .mode = mode,
                    .largest_result = USUAL_LARGEST_RESULT,
                    .most_steps = USUAL_MOST_STEPS,
                    .shadows = empty,
                    .expansions = empty};
}

void tracer_reset(Tracer *tracer) {
    tracer->shadows = (Table){.arena = tracer->builder->arena};
    tracer->corrected = tracer->unsorted = tracer->needs_order = false;
    tracer->off_domain = tracer->at_kink = tracer->narrowed = tracer->replacing =
        tracer->overflowed = false;
    tracer->draws = 0;
}

void tracer_bind(Tracer *tracer, const Value *value, Shadow shadow) {
    *pointer_slot(&tracer->shadows, value) = COPY_ARRAY(tracer->builder->arena, Shadow, &shadow, 1);
}

Tensor *tensor_like(Tracer *tracer, const Tensor *like, DType dtype) {
    Tensor *tensor = NEW(tracer->builder->arena, Tensor);
    *tensor =
        (Tensor){.dtype = dtype, .rank = like->rank, .dims = like->dims, .count = like->count};
    tensor->data =
        arena_alloc(tracer->builder->arena, (size_t)like->count + 1, (size_t)dtype_size(dtype));
    return tensor;
}

static const Tensor *converted(Tracer *tracer, const Tensor *tensor, DType dtype) {
    if (tensor->dtype == dtype || !dtype_is_float(tensor->dtype))
        return tensor;
    if (tensor->sequence) {
        const Tensor **items = NEW_ARRAY(tracer->builder->arena, const Tensor *, tensor->count + 1);
        for (int64_t i = 0; i < tensor->count; i++)
            items[i] = converted(tracer, tensor->sequence[i], dtype);
        Tensor sequence = {.dtype = dtype, .count = tensor->count, .sequence = items};
        return COPY_ARRAY(tracer->builder->arena, Tensor, &sequence, 1);
    }
    Tensor *result = tensor_like(tracer, tensor, dtype);
    for (int64_t i = 0; i < tensor->count; i++)
        tensor_set_float(result, i, tensor_float(tensor, i));
    return result;
}

Shadow shadow_of_tensor(Tracer *tracer, const Tensor *tensor) {
    if (tracer->mode != SHADOW_REAL || !dtype_is_float(tensor->dtype))
        return (Shadow){.value = tensor};
    Shadow shadow = {.value = converted(tracer, tensor, DTYPE_FLOAT64)};
    uint8_t *uncertainty = NULL;
    for (int64_t i = 0; !tensor->sequence && i < tensor->count; i++) {
        if (!isnan(tensor_float(shadow.value, i)))
            continue;
        shadow.uncertainty = uncertainty =
            uncertainty ? uncertainty : NEW_ARRAY(tracer->builder->arena, uint8_t, tensor->count);
        uncertainty[i] = UNCERTAINTY_UNDEFINED;
    }
    return shadow;
}

static bool is_among(const double *numbers, int count, double value) {
    for (int i = 0; i < count; i++)
        if (fabs(numbers[i]) == fabs(value))
            return true;
    return false;
}

static bool is_given(const Tracer *tracer, double value) {
    return is_among(tracer->known.given, tracer->known.given_count, value);
}

double unit_roundoff(DType dtype) {
    return dtype == DTYPE_FLOAT64    ? 0x1p-53
           : dtype == DTYPE_FLOAT32  ? 0x1p-24
           : dtype == DTYPE_FLOAT16  ? 0x1p-11
           : dtype == DTYPE_BFLOAT16 ? 0x1p-8
                                     : 0x1p-3;
}

// A number of the rule's was worked out in float64, from literals that float64 only comes near.
static double number_radius(const Tracer *tracer, double number, DType dtype) {
    const KnownNumbers *known = &tracer->known;
    if (isfinite(number) && tracer->depth == 0 && tracer->replacing && known->doubt > 0 &&
        !known->coarse)
        return known->doubt + fabs(number) * 0x1p-50;
    if (!isfinite(number) || (is_given(tracer, number) && !known->coarse))
        return 0;
    bool computed = tracer->depth == 0 && (known->given_count > 0 || known->coarse) &&
                    !is_among(known->literals, known->literal_count, number);
    if (computed && known->coarse)
        return fabs(number) * 4 * unit_roundoff(dtype);
    return !computed && significant_bits(number) <= EXACT_BITS
               ? 0
               : fabs(number) * (0x1p-50 + tracer->slack);
}

static Shadow shadow_of_numbers(Tracer *tracer, const Tensor *tensor, const double *numbers,
                                int step) {
    if (tracer->mode != SHADOW_REAL || !dtype_is_float(tensor->dtype))
        return (Shadow){.value = tensor};
    Tensor *wide = tensor_like(tracer, tensor, DTYPE_FLOAT64);
    double *radius = NEW_ARRAY(tracer->builder->arena, double, tensor->count);
    bool inexact = false;
    for (int64_t i = 0; i < tensor->count; i++) {
        tensor_set_float(wide, i, numbers[i * step]);
        radius[i] = number_radius(tracer, numbers[i * step], tensor->dtype);
        inexact |= radius[i] > 0;
    }
    Shadow shadow = shadow_of_tensor(tracer, wide);
    shadow.radius = inexact ? radius : NULL;
    return shadow;
}

Shadow shadow_of_number(Tracer *tracer, const Tensor *tensor, double number) {
    return shadow_of_numbers(tracer, tensor, &number, 0);
}

// Whether float32 has cut short a float64 that the graph was given.
static bool cuts_short(const Tracer *tracer, double value) {
    const KnownNumbers *known = &tracer->known;
    for (int i = 0; i < known->given_count && tracer->depth == 0; i++)
        if (known->given[i] != value && dtype_round(DTYPE_FLOAT32, known->given[i]) == value &&
            !is_among(known->literals, known->literal_count, known->given[i]))
            return true;
    return false;
}

// Whether this is a node of a replacement whose float attributes come from arithmetic.
static bool may_be_computed(const Tracer *tracer) {
    return tracer->known.computes_attributes && tracer->replacing && tracer->depth == 0;
}

double param_slack(const Tracer *tracer, const Node *node, int param) {
    Attr attr = node->params[param];
    if (tracer->mode != SHADOW_REAL || attr.kind != ATTR_FLOAT ||
        (is_given(tracer, attr.real) && !may_be_computed(tracer)))
        return 0;
    if (node->op->params[param].kind == PARAM_ELEMENT)
        return is_narrower(tracer, node->inputs[0]->type.dtype, 0)
                   ? 0
                   : 2 * unit_roundoff(node->inputs[0]->type.dtype);
    return tracer->replacing && cuts_short(tracer, attr.real) ? 0
                                                              : 2 * unit_roundoff(DTYPE_FLOAT32);
}

// A table that an expansion in C has worked out, such as Resize's weights, is as good as float32.
static const double *table_radii(Tracer *tracer, const Tensor *table) {
    double *radius = NULL;
    for (int64_t i = 0; !table->sequence && i < table->count; i++) {
        double value = tensor_float(table, i);
        if (!isfinite(value) || significant_bits(value) <= EXACT_BITS)
            continue;
        radius = radius ? radius : NEW_ARRAY(tracer->builder->arena, double, table->count);
        radius[i] = fabs(value) * 4 * unit_roundoff(DTYPE_FLOAT32);
    }
    return radius;
}

static Shadow constant_shadow(Tracer *tracer, const Value *value) {
    bool as_written = value->written && !is_narrower(tracer, value->type.dtype, 0);
    tracer->narrowed |= value->written && !as_written && value->constant->count > 0 &&
                        value->written[0] != tensor_float(value->constant, 0);
    Shadow shadow = as_written ? shadow_of_numbers(tracer, value->constant, value->written, 1)
                               : shadow_of_tensor(tracer, value->constant);
    if (tracer->mode == SHADOW_REAL && tracer->depth > 0 && !value->written &&
        dtype_is_float(shadow.value->dtype))
        shadow.radius = table_radii(tracer, shadow.value);
    if (tracer->mark_sources && !shadow.value->sequence) {
        uint8_t *marks = NEW_ARRAY(tracer->builder->arena, uint8_t, shadow.value->count + 1);
        shadow.uncertainty = memset(marks, UNCERTAINTY_UNDEFINED, (size_t)shadow.value->count);
    }
    return shadow;
}

// The number that a rounded parameter puts into an expansion may look exact.
static void loosen_parameter(Tracer *tracer, const Node *node, ValueList results, int param) {
    double value = node->params[param].real, slack = param_slack(tracer, node, param);
    if (slack == 0 || node->op->params[param].kind != PARAM_ELEMENT || !isfinite(value))
        return;
    NodeVec drafts = {0};
    draft_collect_between((ValueList){node->inputs, node->input_count}, results,
                          tracer->builder->arena, &drafts);
    for (int n = 0; n < drafts.count; n++) {
        for (int i = 0; i < drafts.items[n]->input_count; i++) {
            const Value *input = drafts.items[n]->inputs[i];
            if (!input->written || input->constant->count != 1 || input->written[0] != value ||
                pointer_get(&tracer->shadows, input))
                continue;
            Shadow shadow = constant_shadow(tracer, input);
            shadow.radius =
                COPY_ARRAY(tracer->builder->arena, double, &(double){fabs(value) * slack}, 1);
            tracer_bind(tracer, input, shadow);
        }
    }
}

static bool is_concrete(const Node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (!type_static_shape(node->inputs[i]->type, NULL))
            return false;
    for (int i = 0; i < node->output_count; i++)
        if (!type_static_shape(node->outputs[i]->type, NULL))
            return false;
    return node->input_count == node->operand_count && !(node->flags & NODE_UNSETTLED);
}

static bool has_uncertainty(Shadow shadow) {
    for (int64_t i = 0; shadow.uncertainty && i < shadow.value->count; i++)
        if (shadow.uncertainty[i] > UNCERTAINTY_SIGN)
            return true;
    return false;
}

// The node over constants that hold what its inputs have turned out to be.
static Status make_concrete(Tracer *tracer, const Node *node, const Shadow *inputs,
                            const Node **concrete) {
    Builder *builder = tracer->builder;
    Value **constants = NEW_ARRAY(builder->arena, Value *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        if (i >= node->operand_count && tracer->mode != SHADOW_MARKS && has_uncertainty(inputs[i]))
            return fail(builder->error, STATUS_UNDECIDED, "a parameter is uncertain");
        DType dtype = node->inputs[i]->type.dtype;
        const Tensor *tensor = inputs[i].value;
        constants[i] = build_constant(
            builder, dtype_is_float(dtype) ? converted(tracer, tensor, dtype) : tensor);
        tracer_bind(tracer, constants[i], inputs[i]);
    }
    Node *rebuilt;
    TRY(rebuild_node(builder, node, constants, &rebuilt));
    *concrete = rebuilt;
    tracer->work += 2;
    return STATUS_OK;
}

// A computed attribute may round to a number that looks exact, to one that the graph has, or to one
// that a definition leaves out, as Gemm does an alpha of 1. So it is moved within its slack.
static const Node *without_false_precision(const Tracer *tracer, const Node *node) {
    if (!may_be_computed(tracer))
        return node;
    Node *copy = COPY_ARRAY(tracer->builder->arena, Node, node, 1);
    copy->params = COPY_ARRAY(tracer->builder->arena, Attr, node->params, node->op->param_count);
    for (int i = 0; i < node->op->param_count; i++)
        if (node->op->params[i].kind == PARAM_FLOAT && param_slack(tracer, node, i) > 0)
            copy->params[i].real *= 1 + 0x1p-40;
    return copy;
}

static Status expansion_of(Tracer *tracer, const Node *node, const Shadow *inputs,
                           ValueList *results) {
    const ValueList *known = pointer_get(&tracer->expansions, node);
    if (known) {
        *results = *known;
        return STATUS_OK;
    }
    tracer->work += 4;
    Status status = expand_node(tracer->builder, without_false_precision(tracer, node), results);
    if (status == STATUS_OK)
        *pointer_slot(&tracer->expansions, node) =
            COPY_ARRAY(tracer->builder->arena, ValueList, results, 1);
    if (status != STATUS_UNDECIDED)
        return status;
    TRY(make_concrete(tracer, node, inputs, &node));
    return expand_node(tracer->builder, node, results);
}

// Whether it calls an op with a float parameter that is a default or a literal, and so was rounded.
static bool rounds_a_parameter(const Expr *expr) {
    const Op *op = expr->kind == EXPR_CALL ? expr->op : NULL;
    int rounded = 0;
    for (int i = 0; op && i < op->param_count; i++)
        rounded += op->params[i].kind == PARAM_FLOAT;
    for (int i = 0; i < expr->arg_count; i++) {
        const Expr *arg = &expr->args[i];
        rounded -= op && arg->kind == EXPR_KEYWORD && arg->args->kind == EXPR_VARIABLE &&
                   op->params[arg->param].kind == PARAM_FLOAT;
        if (rounds_a_parameter(arg))
            return true;
    }
    return rounded > 0 ||
           (op && op->definition && rounds_a_parameter(rule_body(op->definition->cases)));
}

static Status run_expansion(Tracer *tracer, const Node *node, const Shadow *inputs,
                            Shadow *outputs) {
    ValueList results;
    TRY(expansion_of(tracer, node, inputs, &results));
    if (results.count < node->output_count)
        return fail(tracer->builder->error, STATUS_INVALID, "%s has too few outputs",
                    node->op->name);
    double outer = tracer->slack;
    for (int i = 0; i < node->op->param_count; i++) {
        loosen_parameter(tracer, node, results, i);
        tracer->slack = fmax(tracer->slack, param_slack(tracer, node, i));
    }
    // The differentiator expands the ops that it goes through, so their parameters are not seen
    // here.
    if (tracer->mode == SHADOW_REAL && (node->op->flags & OP_GRADIENT) &&
        rounds_a_parameter(rule_body(node->op->definition->cases)))
        tracer->slack = fmax(tracer->slack, 2 * unit_roundoff(DTYPE_FLOAT32));
    Status status = STATUS_OK;
    tracer->depth++;
    for (int i = 0; i < node->output_count && status == STATUS_OK; i++)
        status = shadow_evaluate(tracer, results.items[i], &outputs[i]);
    if (status == STATUS_OK && tracer->careful && (node->op->flags & OP_GRADIENT))
        status = check_gradient(tracer, node, &outputs[0]);
    tracer->depth--;
    tracer->slack = outer;
    return status;
}

static Status run_node(Tracer *tracer, const Node *node) {
    Builder *builder = tracer->builder;
    Shadow *inputs = NEW_ARRAY(builder->arena, Shadow, node->input_count + node->output_count);
    Shadow *outputs = inputs + node->input_count;
    for (int i = 0; i < node->input_count; i++)
        TRY(shadow_evaluate(tracer, node->inputs[i], &inputs[i]));
    const Node *concrete = node;
    if (!is_concrete(node))
        TRY(make_concrete(tracer, node, inputs, &concrete));
    for (int i = 0; i < concrete->output_count; i++)
        if (type_static_count(concrete->outputs[i]->type) > tracer->largest_result)
            return fail(builder->error, STATUS_UNSUPPORTED, "a result is too large to check");
    if (node->op->eval) {
        double steps = node->op->flags & (OP_CONTRACTS | OP_SLIDES) ? primitive_steps(concrete) : 0;
        if (steps > tracer->most_steps)
            return fail(builder->error, STATUS_UNSUPPORTED, "a product is too large to check");
        tracer->work += (int64_t)steps / 512;
        ShadowCall call = {tracer, concrete, inputs, outputs};
        TRY(shadow_primitive(&call));
        follow_usage(&call);
    } else {
        TRY(run_expansion(tracer, concrete, inputs, outputs));
    }
    for (int i = 0; i < node->output_count; i++) {
        void **slot = pointer_slot(&tracer->shadows, node->outputs[i]);
        *slot = *slot ? *slot : &outputs[i];
    }
    return STATUS_OK;
}

static Status descend(Tracer *tracer, const Node *node) {
    if (tracer->nesting == MAX_SHADOW_DEPTH) {
        tracer->work += MAX_SHADOW_DEPTH;
        return fail(tracer->builder->error, STATUS_UNSUPPORTED, "it is too deep to check");
    }
    tracer->nesting++;
    Status status = run_node(tracer, node);
    tracer->nesting--;
    return status;
}

Status shadow_evaluate(Tracer *tracer, const Value *value, Shadow *shadow) {
    const Shadow *known = pointer_get(&tracer->shadows, value);
    if (known) {
        *shadow = *known;
        return STATUS_OK;
    }
    // A draft that has been folded has also been rounded, so its producer comes first.
    if (value->producer)
        TRY(descend(tracer, value->producer));
    else if (value->constant)
        tracer_bind(tracer, value, constant_shadow(tracer, value));
    else
        return fail(tracer->builder->error, STATUS_UNDECIDED, "an input has no value");
    return shadow_evaluate(tracer, value, shadow);
}
