// Reverse-mode differentiation.
//
// A forward pass marks the float values that depend on a source. A backward pass then visits the
// nodes in reverse order. At each node it takes the gradients that have reached the outputs, builds
// the gradient for each marked operand, and adds that to the operand's total. Nothing is evaluated
// here: every gradient is a draft.
//
// The caller may supply an operand's gradient, which is how gradient ops are used. Failing that,
// most primitives have a formula in this folder. Any other op is expanded, and the same two passes
// run over its expansion. The expansion of a primitive is that of its definition.
#include "autodiff/differentiate.h"

#include "autodiff/formulas.h"
#include "ir/hints.h"
#include "ir/order.h"
#include "ops/compose.h"

typedef struct Sweep {
    const Backward *backward;
    Builder *builder;
    Table adjoints;   // Has an entry for each value that depends on a source.
    const Node *node; // That is being differentiated, if it is the model's.
} Sweep;

Value *build_zeros_like(Builder *builder, const Value *like) {
    return build_filled(builder, like->type, 0);
}

static Adjoint *adjoint_of(const Sweep *sweep, const Value *value) {
    return value ? pointer_get(&sweep->adjoints, value) : NULL;
}

static void activate(Sweep *sweep, const Value *value) {
    bool may_vary = dtype_is_float(value->type.dtype) || value->type.dtype == DTYPE_UNKNOWN;
    if (may_vary && !adjoint_of(sweep, value))
        *pointer_slot(&sweep->adjoints, value) = NEW(sweep->builder->arena, Adjoint);
}

static void activate_outputs(Sweep *sweep, const Node *node) {
    if (node->op->id == OP_DETACH || (node->op->flags & OP_READS_SHAPE))
        return;
    ValueList inputs = node_dependencies(node, sweep->builder->arena);
    bool active = false;
    for (int i = 0; i < inputs.count && !active; i++)
        active = adjoint_of(sweep, inputs.items[i]);
    for (int i = 0; i < node->output_count && active; i++)
        activate(sweep, node->outputs[i]);
}

// What the slices of a batch share gets a gradient from each. A sum of so many in float16 would
// lose the small ones, and might overflow on its way, so it is kept in float32 until it is read.
static Value *add_gradients(const Sweep *sweep, const Value *value, Value *total, Value *part) {
    Builder *builder = sweep->builder;
    bool shared = sweep->node && sweep->node->slice && !(value->producer && value->producer->slice);
    if (shared || total->type.dtype != part->type.dtype) {
        total = build_widened(builder, total);
        part = build_widened(builder, part);
    }
    return build_binary(builder, OP_ADD, total, part);
}

static Adjoint read_adjoint(const Sweep *sweep, const Value *value) {
    const Adjoint *total = adjoint_of(sweep, value);
    Adjoint adjoint = total ? *total : (Adjoint){0};
    if (!adjoint.gradient || adjoint.gradient->type.dtype == value->type.dtype)
        return adjoint;
    const Hints *hints = sweep->builder->hints;
    sweep->builder->hints = adjoint.gradient->producer ? adjoint.gradient->producer->hints : hints;
    adjoint.gradient = build_narrowed(sweep->builder, adjoint.gradient, value->type.dtype);
    sweep->builder->hints = hints;
    return adjoint;
}

static Status contribute(Sweep *sweep, const Value *value, Adjoint part) {
    Adjoint *total = adjoint_of(sweep, value);
    if (total && part.gradient) {
        // A weight's gradients are added up where the first one is, so a sum of them never moves.
        const Hints *hints = sweep->builder->hints;
        if (total->gradient && total->gradient->producer && !value->producer)
            sweep->builder->hints = total->gradient->producer->hints;
        total->gradient = total->gradient
                              ? add_gradients(sweep, value, total->gradient, part.gradient)
                              : part.gradient;
        sweep->builder->hints = hints;
        total->gated |= part.gated;
        if (sweep->node && sweep->backward->trail && total->gradient)
            PUSH(sweep->builder->arena, *sweep->backward->trail,
                 (Contribution){total->gradient, sweep->node});
    }
    return sweep->builder->status;
}

static bool is_empty(Type type) {
    for (int axis = 0; axis < type.rank; axis++)
        if (dim_is(type.dims[axis], 0))
            return true;
    return false;
}

static Status check_typed(Builder *builder, Value *const *values, int count) {
    for (int i = 0; i < count; i++) {
        Type type = values[i]->type;
        if (type.sequence)
            return fail(builder->error, STATUS_UNSUPPORTED, "sequences have no gradient");
        if (type.rank == RANK_UNKNOWN || type.dtype == DTYPE_UNKNOWN)
            return fail(builder->error, STATUS_UNDECIDED,
                        "its gradient needs the type and rank of each of its tensors");
    }
    return STATUS_OK;
}

// Where the gradient is gated, a shortcut serves only if its result can be gated after it.
static Value *take_shortcut(Sweep *sweep, const Node *node, int operand, Adjoint arriving) {
    const Backward *backward = sweep->backward;
    bool needs_gate = arriving.gated && derivative_needs_gate(node);
    if (needs_gate && !((node->op->flags & OP_ELEMENTWISE) &&
                        type_same(node->inputs[operand]->type, node->outputs[0]->type)))
        return NULL;
    Value *partial = backward->shortcut(backward->context, node, operand, arriving.gradient);
    return needs_gate ? build_gated(sweep->builder, arriving.gradient, partial) : partial;
}

// Clears `wanted` for each operand that a shortcut serves.
static Status take_shortcuts(Sweep *sweep, const Node *node, const Adjoint *arriving,
                             bool *wanted) {
    for (int i = 1; i < node->output_count; i++)
        if (arriving[i].gradient)
            return STATUS_OK;
    for (int i = 0; i < node->operand_count; i++) {
        Value *partial = wanted[i] ? take_shortcut(sweep, node, i, arriving[0]) : NULL;
        wanted[i] &= !partial;
        TRY(contribute(sweep, node->inputs[i],
                       (Adjoint){partial, derivative_is_gated(node, arriving[0].gated)}));
    }
    return STATUS_OK;
}

// Each input is seen through an Identity of its own, so that a tensor that is given twice gets each
// partial gradient once.
static Status through_expansion(Sweep *sweep, const Node *node, const Adjoint *arriving,
                                const bool *wanted) {
    Builder *builder = sweep->builder;
    int count = node->input_count;
    Value **inputs = COPY_ARRAY(builder->arena, Value *, node->inputs, count);
    ValueList sources = {NEW_ARRAY(builder->arena, Value *, count), 0};
    for (int i = 0; i < count; i++) {
        if (!wanted[i])
            continue;
        inputs[i] = sources.items[sources.count++] = build_unary(builder, OP_IDENTITY, inputs[i]);
        TRY(builder->status);
        inputs[i]->flags &= ~(unsigned)VALUE_FOLDABLE;
    }
    ValueList results;
    NodeVec drafts = {0};
    TRY(expand_node(builder, node_over(builder->arena, node, inputs), &results));
    draft_collect_between((ValueList){inputs, count}, results, builder->arena, &drafts);
    Adjoint *partials = NEW_ARRAY(builder->arena, Adjoint, sources.count);
    TRY(backpropagate(sweep->backward, drafts, results, arriving, sources, partials));
    for (int i = 0, next = 0; i < count; i++)
        if (wanted[i])
            TRY(contribute(sweep, node->inputs[i], partials[next++]));
    return STATUS_OK;
}

static Status through_primitive(Sweep *sweep, const Node *node, Adjoint arriving,
                                const bool *wanted) {
    DerivativeFormula *formula = derivative_formula(node->op);
    Partial partial = {.builder = sweep->builder,
                       .node = node,
                       .y = node->outputs[0],
                       .g = arriving.gradient,
                       .gated = arriving.gated,
                       .wide_scatters = sweep->backward->wide_scatters,
                       .plain_scatters = sweep->backward->plain_scatters,
                       .shared = &(SharedWork){0}};
    for (int i = 0; i < node->input_count; i++) {
        if (!wanted[i])
            continue;
        partial.input = i;
        partial.x = node->inputs[i];
        Value *gradient = formula ? formula(&partial) : derivative_missing(&partial, "");
        TRY(contribute(sweep, partial.x,
                       (Adjoint){gradient, derivative_is_gated(node, arriving.gated)}));
    }
    return STATUS_OK;
}

static Status through_node(Sweep *sweep, const Node *node) {
    Builder *builder = sweep->builder;
    Adjoint *arriving = NEW_ARRAY(builder->arena, Adjoint, node->output_count);
    bool reached = false;
    for (int i = 0; i < node->output_count; i++) {
        if (!is_empty(node->outputs[i]->type))
            arriving[i] = read_adjoint(sweep, node->outputs[i]);
        reached |= arriving[i].gradient != NULL;
    }
    bool *wanted = NEW_ARRAY(builder->arena, bool, node->input_count);
    bool varies = node->subgraph_count > 0 || node->op->id == OP_OPAQUE;
    for (int i = 0; i < node->input_count; i++) {
        wanted[i] = adjoint_of(sweep, node->inputs[i]) && !is_empty(node->inputs[i]->type);
        varies |= wanted[i];
    }
    if (!reached || !varies || node->op->id == OP_DETACH)
        return STATUS_OK;
    if (node->op->id == OP_OPAQUE || node->subgraph_count > 0)
        return fail(builder->error, STATUS_UNSUPPORTED, "it has no gradient");
    TRY(check_typed(builder, node->inputs, node->operand_count));
    TRY(check_typed(builder, node->outputs, node->output_count));
    if (sweep->backward->shortcut)
        TRY(take_shortcuts(sweep, node, arriving, wanted));
    bool expands =
        !node->op->eval || (!derivative_formula(node->op) && op_definition(builder->ops, node->op));
    for (int i = 0; i < node->input_count; i++)
        if (wanted[i])
            return expands ? through_expansion(sweep, node, arriving, wanted)
                           : through_primitive(sweep, node, arriving[0], wanted);
    return STATUS_OK;
}

Status backpropagate(const Backward *backward, NodeVec nodes, ValueList results,
                     const Adjoint *seeds, ValueList sources, Adjoint *adjoints) {
    Builder *builder = backward->builder;
    Sweep sweep = {backward, builder, .adjoints.arena = builder->arena};
    builder->status = STATUS_OK;
    for (int i = 0; i < sources.count; i++)
        activate(&sweep, sources.items[i]);
    for (int n = 0; n < nodes.count; n++)
        activate_outputs(&sweep, nodes.items[n]);
    for (int i = 0; i < results.count; i++)
        TRY(contribute(&sweep, results.items[i], seeds[i]));
    for (int n = nodes.count - 1; n >= 0; n--) {
        const Node *node = nodes.items[n];
        const Hints *outer = builder->hints;
        sweep.node = node->graph ? node : NULL;
        if (node->graph)
            builder->hints = hints_to_pass_on(builder->arena, node->hints);
        Status status = through_node(&sweep, node);
        builder->hints = outer;
        if (status != STATUS_OK)
            return node->graph ? fail_within(builder->error, status, "node '%s' (%s)",
                                             node_label(node), node_op_name(node))
                               : fail_within(builder->error, status, "%s", node->op->name);
    }
    for (int i = 0; i < sources.count; i++)
        adjoints[i] = read_adjoint(&sweep, sources.items[i]);
    return builder->status;
}

Status differentiate(Builder *builder, Value *y, Value *x, Value *g, Value **gradient) {
    ValueList results = {&y, 1}, sources = {&x, 1};
    NodeVec drafts = {0};
    draft_collect_between(sources, results, builder->arena, &drafts);
    Adjoint adjoint = {0};
    TRY(backpropagate(&(Backward){.builder = builder}, drafts, results, &(Adjoint){.gradient = g},
                      sources, &adjoint));
    *gradient = adjoint.gradient ? adjoint.gradient : build_zeros_like(builder, x);
    return builder->status;
}
