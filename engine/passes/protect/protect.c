// Decides which protections apply to a change, and asks each of them.
#include "passes/protect/protect.h"

#include "ir/order.h"
#include "passes/protect/constants.h"
#include "passes/protect/domains.h"
#include "passes/protect/hints.h"
#include "passes/protect/kernels.h"
#include "passes/protect/steps.h"

struct Protector {
    unsigned protections;
    Arena *arena;
    Model *model;
    KernelGuard kernels;
    StepMap *steps; // Made when it is first needed, which for many models is never.
};

Protector *protector_new(Arena *arena, Model *model, unsigned unprotected, RuntimeSpec *runtime) {
    unsigned protections = PROTECT_ALL & ~unprotected;
    Protector *protector = NEW(arena, Protector);
    *protector = (Protector){protections, arena, model, {.runtime = runtime, .model = model}, NULL};
    return protector;
}

static StepMap *steps_of(Protector *protector, Builder *builder) {
    if (!protector->steps)
        protector->steps = step_map_new(protector->arena, builder, protector->model);
    return protector->steps;
}

// Integer arithmetic is the same over the reals, so there a `real` rule is exact.
static bool may_change_rounding(const Match *match) {
    for (int n = 0; n < match->node_count && match->rule->real; n++) {
        const Node *node = match->nodes[n];
        for (int i = 0; i < node->input_count; i++)
            if (may_be_float(node->inputs[i]))
                return true;
        for (int i = 0; i < node->output_count; i++)
            if (may_be_float(node->outputs[i]))
                return true;
    }
    return false;
}

// onnxruntime keeps float32 between some float16 nodes and not between others. So there even
// removing a Transpose, which is exact by ONNX, changes where values are rounded.
static bool gives_float16(const Node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]->type.dtype == DTYPE_FLOAT16)
            return true;
    return false;
}

// Its definition has many steps, but all of them save one division or product are on small
// integers.
static bool rounds_each_element_once(const Node *node) {
    return (string_equal(node->op->name, "QuantizeLinear") ||
            string_equal(node->op->name, "DequantizeLinear")) &&
           node->inputs[0]->type.dtype != DTYPE_INT32 &&
           node->inputs[1]->type.dtype == DTYPE_FLOAT32;
}

// An op such as Log may round an element differently at another position, where vector code ends.
// So even an exact rule changes its results by moving it past a Transpose.
static bool rebuilds_inexact_node(Builder *builder, const Match *match, ValueList replacement) {
    NodeVec drafts = {0};
    draft_collect_nodes(replacement, builder->arena, &drafts);
    for (int n = 0; n < drafts.count; n++)
        for (int m = 0; m < match->node_count; m++)
            if (drafts.items[n]->op == match->nodes[m]->op &&
                !rounds_each_element_once(drafts.items[n]) &&
                rounding_depends_on_runtime(builder, drafts.items[n]))
                return true;
    return false;
}

static bool multiplies_by_quantized(const Node *node) {
    enum { MOST_VIEWS = 4 };
    const Node *source = node->op->id == OP_MATMUL ? node->inputs[1]->producer : NULL;
    for (int i = 0; i < MOST_VIEWS && source && (source->op->flags & OP_VIEW); i++)
        source = source->operand_count == 1 ? source->inputs[0]->producer : NULL;
    return source && (source->op->flags & OP_DEQUANTIZES);
}

// Runtimes turn a MatMul and the dequantiser of its weights into one product on integers.
static bool keeps_quantized_products(Builder *builder, const Match *match, ValueList replacement) {
    bool has_one = false;
    for (int n = 0; n < match->node_count; n++)
        has_one |= multiplies_by_quantized(match->nodes[n]);
    NodeVec drafts = {0};
    if (has_one)
        draft_collect_nodes(replacement, builder->arena, &drafts);
    for (int n = 0; n < drafts.count; n++) {
        if (string_equal(drafts.items[n]->op->name, "Gemm")) {
            fail(builder->error, STATUS_UNSUPPORTED,
                 "runtimes look for a MatMul, and not a Gemm, after a dequantiser");
            return false;
        }
    }
    return true;
}

const char *protector_objector(Protector *protector, Builder *builder, const Match *match,
                               ValueList replacement, Circumstances circumstances) {
    if (case_must_fire(match->rule, match->rule_case))
        return NULL;
    unsigned wanted = protector->protections;
    if ((wanted & PROTECT_HINTS) && !hints_allow_firing(match, builder->error))
        return "protect_hints";
    RuntimeSpec *runtime = protector->kernels.runtime;
    if (runtime && runtime->is_target &&
        !kernels_accept_firing(&protector->kernels, builder, match, replacement))
        return runtime->name;
    if (runtime && (wanted & PROTECT_KERNELS) &&
        !kernels_allow_firing(&protector->kernels, builder, match, replacement))
        return "protect_kernels";
    if (circumstances.expands)
        return NULL;
    if ((wanted & PROTECT_QUANTIZERS) && !keeps_quantized_products(builder, match, replacement))
        return "protect_quantizers";
    bool rounds = may_change_rounding(match);
    for (int n = 0; n < match->node_count; n++)
        rounds |= gives_float16(match->nodes[n]);
    if ((wanted & PROTECT_STEPS) &&
        (rounds || rebuilds_inexact_node(builder, match, replacement))) {
        if (circumstances.flows_into_step)
            fail(builder->error, STATUS_INVALID,
                 "it may change rounding, and the value flows into a step");
        if (circumstances.flows_into_step ||
            !steps_allow_firing(steps_of(protector, builder), builder, match, replacement))
            return "protect_steps";
    }
    if ((wanted & PROTECT_CONSTANTS) && rounds && !circumstances.lacks_constants &&
        !constants_allow_firing(builder, match, replacement))
        return "protect_constants";
    return NULL;
}

bool protector_allows_firing(Protector *protector, Builder *builder, const Match *match,
                             ValueList replacement) {
    return !protector_objector(protector, builder, match, replacement, (Circumstances){0});
}

bool protector_flows_into_step(Protector *protector, Builder *builder, const Value *value) {
    return (protector->protections & PROTECT_STEPS) &&
           step_after(steps_of(protector, builder), value);
}

bool protector_allows_fold(Protector *protector, Builder *builder, const Node *node,
                           const Tensor *const *results) {
    if ((protector->protections & PROTECT_STEPS) && rounding_depends_on_runtime(builder, node) &&
        !steps_allow_change(steps_of(protector, builder), builder, node))
        return false;
    return !(protector->protections & PROTECT_CONSTANTS) ||
           constants_allow_fold(builder, node, results);
}

bool protector_allows_drafts(Protector *protector, Builder *builder, Node *node, ValueList drafts) {
    const RuntimeSpec *runtime = protector->kernels.runtime;
    return !runtime || !runtime->is_target ||
           kernels_accept_firing(&protector->kernels, builder,
                                 &(Match){.nodes = &node, .node_count = 1}, drafts);
}

bool protector_allows_removal(Protector *protector, Builder *builder, const Node *node) {
    // Accelerators fuse an op with the pairs around it, and only if nothing else reads them. A
    // quantiser that also gives its own scale is in no such pair.
    if ((protector->protections & PROTECT_QUANTIZERS) &&
        (node->op->flags & (OP_QUANTIZES | OP_DEQUANTIZES)) && node->output_count == 1)
        return false;
    return !(protector->protections & PROTECT_STEPS) || !gives_float16(node) ||
           steps_allow_change(steps_of(protector, builder), builder, node);
}

void protector_node_added(Protector *protector, Builder *builder, const Node *node) {
    if (protector->steps)
        step_map_add_node(protector->steps, builder, node);
}

void protector_value_replaced(Protector *protector, Builder *builder, const Value *old,
                              const Value *replacement) {
    if (protector->steps)
        step_map_replace(protector->steps, builder, old, replacement);
}
