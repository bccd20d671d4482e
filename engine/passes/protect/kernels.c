// ONNX allows many nodes that a runtime cannot run. It has kernels for only some of an op's types,
// and some kernels have limits that the op has not: they refuse an empty tensor, say, or compute in
// too narrow a type. The runtime's `accept` items say which. A firing is refused if it makes such a
// node, unless the model is no worse off: a matched node has the same flaw, or cannot be loaded at
// all.
#include "passes/protect/kernels.h"

#include "ir/order.h"
#include "onnx/onnx.h"
#include "onnx/opsets/stand_in.h"
#include "ops/opcode.h"

// ---- The veto

static bool replaces_refused_node(KernelGuard *guard, Builder builder, const Match *match,
                                  const Op *op) {
    builder.error = &(Error){0};
    for (int n = 0; n < match->node_count; n++)
        if (match->nodes[n]->op == op &&
            !runtime_accepts(guard->runtime, &builder, guard->model, match->nodes[n]))
            return true;
    return false;
}

bool kernels_accept_firing(KernelGuard *guard, Builder *builder, const Match *match,
                           ValueList replacement) {
    NodeVec drafts = {0};
    draft_collect_nodes(replacement, builder->arena, &drafts);
    for (int n = 0; n < drafts.count; n++) {
        const Node *node = drafts.items[n];
        if (!node_is_foldable(node) &&
            !runtime_accepts(guard->runtime, builder, guard->model, node) &&
            !replaces_refused_node(guard, *builder, match, node->op))
            return false;
    }
    return true;
}

// ---- The protection

// Naming a runtime asks for its ops, and so does raising the opset to one that has them.
static bool is_asked_for(const KernelGuard *guard, const Op *op) {
    return guard->runtime->is_target || op->since > onnx_file_opset(guard->model);
}

static Judgement judge(KernelGuard *guard, Builder *builder, const Node *node, DType assumed) {
    RuntimeSpec *runtime = guard->runtime;
    // An opset that the runtime does not load yet is likely to get the kernels of the last one.
    if (!guard->opset)
        guard->opset = runtime_nearest_opset(runtime, builder, guard->model->opset);
    Setting setting = {guard->opset, is_asked_for(guard, node->op), assumed};
    return runtime_judge(runtime, builder, setting, node);
}

static bool have_same_text(Objection a, Objection b) {
    return a.span.length == b.span.length &&
           memcmp(a.item->source + a.span.offset, b.item->source + b.span.offset, a.span.length) ==
               0;
}

static bool are_of_one_kernel(const Node *a, const Node *b) {
    return a->op == b->op && a->outputs[0]->type.dtype == b->outputs[0]->type.dtype &&
           (!a->operand_count || !b->operand_count ||
            a->inputs[0]->type.dtype == b->inputs[0]->type.dtype);
}

// A risk, such as a size that may be 0, can pass from one op to another. A certain flaw cannot.
static bool was_flawed_alike(KernelGuard *guard, Builder *builder, const Match *match,
                             const Node *node, Objection flaw, DType assumed) {
    for (int n = 0; n < match->node_count; n++) {
        Judgement old = judge(guard, builder, match->nodes[n], assumed);
        for (int i = 0; i < old.objections.count; i++)
            if (have_same_text(old.objections.items[i], flaw) &&
                ((flaw.is_undecided && old.objections.items[i].is_undecided) ||
                 are_of_one_kernel(match->nodes[n], node)))
                return true;
    }
    return false;
}

// NULL if there is none.
static const Objection *find_new_flaw(KernelGuard *guard, Builder *builder, const Match *match,
                                      const Node *node, DType assumed) {
    Judgement judgement = judge(guard, builder, node, assumed);
    for (int i = 0; i < judgement.objections.count; i++)
        if (!was_flawed_alike(guard, builder, match, node, judgement.objections.items[i], assumed))
            return &judgement.objections.items[i];
    return NULL;
}

static bool has_unknown_dtype(const Node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (!dtype_in(node->inputs[i]->type.dtype, DTYPES_ALL))
            return true;
    return !dtype_in(node->outputs[0]->type.dtype, DTYPES_ALL);
}

// The model is taken to run, so an unknown dtype is one that suits each matched node best.
static DTypeSet likely_dtypes(KernelGuard *guard, Builder *builder, const Match *match) {
    DTypeSet likely = DTYPES_ALL & ~DTYPES_FLOAT8;
    for (int n = 0; n < match->node_count; n++) {
        DTypeSet best = 0;
        Judgement top = {0};
        for (DType dtype = 0; dtype < (DType)DTYPE_LIMIT; dtype++) {
            if (!dtype_in(dtype, likely))
                continue;
            Judgement one = judge(guard, builder, match->nodes[n], dtype);
            int gain = one.fit != top.fit ? (int)one.fit - (int)top.fit
                                          : top.objections.count - one.objections.count;
            top = gain > 0 ? one : top;
            best = gain > 0 ? 1U << dtype : gain == 0 ? best | 1U << dtype : best;
        }
        likely = best;
    }
    return likely;
}

static Status check_node(KernelGuard *guard, Builder *builder, const Match *match,
                         const Node *node) {
    const Objection *flaw = find_new_flaw(guard, builder, match, node, DTYPE_UNKNOWN);
    if (has_unknown_dtype(node) && judge(guard, builder, node, DTYPE_UNKNOWN).objections.count) {
        DTypeSet likely = likely_dtypes(guard, builder, match);
        flaw = NULL;
        for (DType dtype = 0; dtype < (DType)DTYPE_LIMIT && !flaw; dtype++)
            flaw =
                dtype_in(dtype, likely) ? find_new_flaw(guard, builder, match, node, dtype) : NULL;
    }
    if (flaw)
        return fail(builder->error, STATUS_UNSUPPORTED, "%s has no good kernel for %s: %s",
                    guard->runtime->name, node_use_text(builder->arena, node),
                    objection_text(builder->arena, *flaw));
    for (int n = 0; n < match->node_count; n++)
        if (match->nodes[n]->op->id == OP_IS_NAN && !node->op->domain &&
            string_equal(node->op->name, "Attention") && !is_asked_for(guard, node->op))
            return fail(builder->error, STATUS_UNSUPPORTED,
                        "Attention passes on a score that is NaN, which the model guards against");
    return STATUS_OK;
}

static bool cannot_load(KernelGuard *guard, Builder builder, const Node *node) {
    builder.error = &(Error){0};
    if (guard->runtime->is_target)
        return !runtime_accepts(guard->runtime, &builder, guard->model, node);
    return node->op->flags & OP_INTERNAL ||
           (node->op->domain && string_equal(node->op->domain, "ai.graphcore")) ||
           judge(guard, &builder, node, DTYPE_UNKNOWN).fit == FIT_REFUSED;
}

bool kernels_allow_firing(KernelGuard *guard, Builder *builder, const Match *match,
                          ValueList replacement) {
    // Nodes on constants count too, since a fold may be refused. For a target they have to go.
    bool is_target = guard->runtime->is_target, is_flawed = false;
    NodeVec drafts = {0};
    draft_collect_nodes(replacement, builder->arena, &drafts);
    for (int n = 0; n < drafts.count && !is_flawed; n++)
        is_flawed = !(is_target && node_is_foldable(drafts.items[n])) &&
                    check_node(guard, builder, match, drafts.items[n]) != STATUS_OK;
    for (int n = 0; n < match->node_count && is_flawed; n++)
        is_flawed = !cannot_load(guard, *builder, match->nodes[n]);
    return !is_flawed;
}

// ---- Changing the opset

// The first refused node among those that a file holds for this one, or NULL.
static const Node *find_refused_part(RuntimeSpec *runtime, Builder *builder, const Model *model,
                                     const Node *node) {
    NodeVec parts = {0};
    if (nodes_as_written(builder, model, node, &parts) != STATUS_OK)
        return NULL;
    for (int i = 0; i < parts.count; i++)
        if (runtime_judge_fully(runtime, builder, model, model->opset, parts.items[i]).fit ==
            FIT_REFUSED)
            return parts.items[i];
    return NULL;
}

void kernels_warn_of_opset(RuntimeSpec *runtime, const Model *model, const char *path,
                           Diagnostics *diagnostics) {
    int file_opset = onnx_file_opset(model);
    if (model->opset == file_opset || runtime->is_target)
        return;
    Arena arena = {0};
    Error error;
    Builder builder = builder_for((Model *)model, &arena, &error);
    int newest = runtime_nearest_opset(runtime, &builder, model->opset);
    Table warned = {.arena = &arena};
    NodeVec nodes = {0};
    if (model->opset > newest)
        report_warning(diagnostics, path, "%s loads no opset newer than %d", runtime->name, newest);
    else
        graph_collect_nodes(model->graph, &arena, &nodes);
    for (int n = 0; n < nodes.count; n++) {
        const Node *node = nodes.items[n];
        const Node *part = node->opaque || pointer_set_has(&warned, node->op)
                               ? NULL
                               : find_refused_part(runtime, &builder, model, node);
        if (!part ||
            runtime_judge_fully(runtime, &builder, model, file_opset, node).fit == FIT_REFUSED)
            continue;
        pointer_set_add(&warned, node->op);
        report_warning(diagnostics, path,
                       "%s has a kernel for node '%s' (%s) in opset %d, but none in opset %d%s",
                       runtime->name, node_label(node), node->op->name, file_opset, model->opset,
                       part == node ? ""
                                    : arena_format(&arena, ", where it needs %s",
                                                   node_use_text(&arena, part)));
    }
    arena_free(&arena);
}
