// The rules in rules/shard/ turn the forward graph into one copy for each slice, and a sum over the
// batch into a sum of the slices' sums. Differentiating that graph gives the gradients of the whole
// batch, however the loss weighs its terms.
//
// A slice's backward pass can run before the next slice starts only if it needs no activation of
// another slice. That is so if the loss is linear in whatever the slices' activations are combined
// into. It may depend in any way on data that no weight affects, such as the count of the labels.
#include "passes/training/slices.h"

#include <math.h>

#include "ir/hints.h"
#include "ir/order.h"
#include "ops/build.h"
#include "passes/training/order.h"

// ---- Ops that no rule slices

typedef struct Exposure {
    Builder builder;
    bool *has_rule; // By op id.
    Table batched;  // The values that depend on a sliced input.
} Exposure;

static bool reads_batch(const Exposure *exposure, const Node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (node->inputs[i] && pointer_set_has(&exposure->batched, node->inputs[i]))
            return true;
    return false;
}

static bool has_symbolic_size(Arena *arena, ValueList values) {
    NodeVec drafts = {0};
    draft_collect_nodes(values, arena, &drafts);
    for (int n = 0; n < drafts.count; n++)
        if (drafts.items[n]->op->id == OP_SIZES)
            return true;
    return false;
}

// Returns the first of the nodes that took its place, or NULL if it stays.
static Node *expand_in_place(Exposure *exposure, Node *node) {
    Builder builder = exposure->builder;
    Arena *names = &node->graph->model->arena;
    ValueList results;
    if (!node->op->expand || node->op->eval || node->op->flags & OP_RANDOM ||
        exposure->has_rule[node->op->id] || expand_node(&builder, node, &results) != STATUS_OK ||
        results.count < node->output_count || has_symbolic_size(builder.arena, results))
        return NULL;
    NodeVec added = {0};
    results.count = node->output_count;
    graph_adopt(node->graph, builder.arena, results, node, &added);
    for (int n = 0; n < added.count; n++) {
        Node *part = added.items[n];
        part->name = arena_format(names, "%s/%s_%d", node_label(node), part->op->name, n);
        part->flags |= NODE_REWRITTEN;
        part->origin = node->origin;
        part->hints = hints_over(names, part->hints, node->hints);
    }
    for (int i = 0; i < node->output_count; i++)
        value_replace(node->outputs[i], results.items[i]);
    node_remove(node);
    return added.count ? added.items[0] : node->next;
}

Status slices_expose_ops(Model *model, RuleVec rules, Error *error) {
    Arena arena = {0};
    Exposure exposure = {builder_for(model, &arena, error),
                         NEW_ARRAY(&arena, bool, model->ops->by_id.count),
                         {.arena = &arena}};
    for (int r = 0; r < rules.count; r++)
        for (int c = 0; c < rules.items[r]->case_count; c++)
            if (rules.items[r]->cases[c].roots[0].op)
                exposure.has_rule[rules.items[r]->cases[c].roots[0].op->id] = true;
    for (Node *node = model->graph->first, *next; node; node = next) {
        bool batched = node_joins_slices(node) || reads_batch(&exposure, node);
        next = batched ? expand_in_place(&exposure, node) : NULL;
        if (node->flags & NODE_REMOVED)
            continue;
        for (int i = 0; i < node->output_count && batched; i++)
            pointer_set_add(&exposure.batched, node->outputs[i]);
        next = node->next;
    }
    arena_free(&arena);
    return graph_sort(model->graph, error);
}

// ---- Telling the slices apart

// What a value depends on.
typedef struct Lineage {
    int slice;          // From 1, if it is data of that slice alone.
    bool varies;        // With a weight.
    bool mixes;         // It combines values of several slices that vary.
    const Node *joiner; // The first node on its way that had the whole batch.
    const Node *obstacle;
} Lineage;

// Not 0 for the Split that cut an input, which is that input's only reader.
static int slice_cut_by(const Node *node, int output) {
    return node->op->id == OP_SPLIT && node->inputs[0]->flags & VALUE_SLICED ? output + 1 : 0;
}

static bool is_linear(const Node *node, const Lineage *lineages) {
    int varying = 0;
    for (int i = 0; i < node->operand_count; i++)
        varying += lineages[node->inputs[i]->id].varies;
    switch (node->op->id) {
    case OP_ADD:
    case OP_SUB:
    case OP_NEG:
    case OP_CAST:
    case OP_CHANGE_PRECISION:
    case OP_WHERE:
    case OP_REDUCE_SUM:
        return true;
    case OP_MUL:
        return varying == 1;
    case OP_DIV:
        return !lineages[node->inputs[1]->id].varies;
    default:
        return node->op->flags & (OP_VIEW | OP_GATHERS) || string_equal(node->op->name, "Sum") ||
               string_equal(node->op->name, "ReduceMean");
    }
}

static Lineage lineage_of(const Node *node, const Lineage *lineages, Arena *arena) {
    ValueList inputs = node_dependencies(node, arena);
    Lineage own = {0};
    bool several = false, sliced_varies = false;
    for (int i = 0; i < inputs.count; i++) {
        Lineage input = inputs.items[i] ? lineages[inputs.items[i]->id] : (Lineage){0};
        several |= own.slice && input.slice && own.slice != input.slice;
        sliced_varies |= input.slice && input.varies;
        own.slice = own.slice ? own.slice : input.slice;
        own.varies |= input.varies;
        own.joiner = own.joiner && (own.mixes || !input.mixes) ? own.joiner : input.joiner;
        own.mixes |= input.mixes;
        own.obstacle = own.obstacle ? own.obstacle : input.obstacle;
    }
    // A Concat is only the preparation for the node that no rule could slice.
    if (own.joiner && own.joiner->op->id == OP_CONCAT && !several)
        own.joiner = node;
    if (own.mixes && !own.obstacle && (node->op->id == OP_OPAQUE || !is_linear(node, lineages)))
        own.obstacle = own.joiner;
    if (several && !own.mixes)
        own.joiner = node;
    own.mixes |= several && sliced_varies;
    own.slice = several || own.mixes ? 0 : own.slice;
    return own;
}

// Nothing is gained either if most of the activations were never sliced.
static const Node *label_nodes(Graph *graph, Lineage *lineages, const Value *loss, Arena *arena) {
    double sliced = 0, whole = 0;
    const Node *joiner = NULL;
    for (Node *node = graph->first; node; node = node->next) {
        Lineage own = lineage_of(node, lineages, arena);
        node->slice = own.slice;
        for (int i = 0; i < node->output_count; i++) {
            const Value *output = node->outputs[i];
            Lineage *lineage = &lineages[output->id];
            *lineage = own;
            lineage->slice = own.slice ? own.slice : slice_cut_by(node, i);
            lineage->varies &= dtype_is_float(output->type.dtype);
            double count = lineage->varies ? fmax(0, (double)type_static_count(output->type)) : 0;
            bool unsliced = !own.slice && !own.mixes && own.joiner && count > 0;
            sliced += own.slice ? count : 0;
            whole += unsliced ? count : 0;
            joiner = !joiner && unsliced ? own.joiner : joiner;
        }
    }
    const Node *obstacle = lineages[loss->id].obstacle;
    return obstacle ? obstacle : whole > sliced ? joiner : NULL;
}

// Each slice takes its own view of a weight. Otherwise the view would get an accumulator besides
// the weight's, as the transposed table of a tied output layer would.
static void unshare_views(Graph *graph, Arena *arena) {
    for (Node *node = graph->first, *next; node; node = next) {
        next = node->next;
        if (node->slice || !(node->op->flags & OP_VIEW) || node->input_count != 1 ||
            node->output_count != 1 || node->inputs[0]->producer)
            continue;
        Value *view = node->outputs[0];
        for (Use *use = view->uses, *after; use; use = after) {
            after = use->next;
            Node *reader = use->node;
            if (!reader->slice || view->use_count == 1)
                continue;
            Node *own = graph_insert(graph, node_over(arena, node, node->inputs), reader);
            own->slice = reader->slice;
            own->name = own->outputs[0]->name =
                arena_format(&graph->model->arena, "%s/for_%d", node_label(node), own->id);
            own->flags |= NODE_REWRITTEN;
            node_set_input(reader, (int)(use - reader->uses), own->outputs[0]);
        }
        if (view->uses && view->use_count == 1)
            node->slice = view->uses->node->slice;
    }
}

Status slices_separate(Model *model, ValueVec weights, const Value *loss, const Node **obstacle,
                       Error *error) {
    Arena arena = {0};
    Lineage *lineages = NEW_ARRAY(&arena, Lineage, model->value_limit);
    for (int i = 0; i < weights.count; i++)
        lineages[weights.items[i]->id].varies = true;
    *obstacle = label_nodes(model->graph, lineages, loss, &arena);
    for (Node *node = model->graph->first; node && *obstacle; node = node->next)
        node->slice = 0;
    unshare_views(model->graph, &arena);
    arena_free(&arena);
    return order_slices(model->graph, true, error);
}
