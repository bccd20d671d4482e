// A file does not say which initializers are parameters, so that is told from how they are used.
// Descending on an exponent or a variance soon gives NaN, and descending on the 0.5 of a loss
// lowers the loss without learning anything.
#include "passes/trainable.h"

#include "onnx/onnx.h"

// Each op's operands from this position on are statistics, tables or settings.
static const struct {
    const char *op;
    int first;
} FIXED_OPERANDS[] = {
    {"Pow", 1},
    {"BatchNormalization", 3},
    {"QuantizeLinear", 1},
    {"DequantizeLinear", 1},
    {"RotaryEmbedding", 1},
    {"OneHot", 1},
    {"NegativeLogLikelihoodLoss", 2},
    {"SoftmaxCrossEntropyLoss", 2},
};

static int first_fixed_operand(const Node *node) {
    for (int i = 0; i < COUNT_OF(FIXED_OPERANDS); i++)
        if (string_equal(node->op->name, FIXED_OPERANDS[i].op))
            return FIXED_OPERANDS[i].first;
    return node->operand_count;
}

// Exporters put an Identity, a Cast or a Reshape between an initializer and its reader.
static bool passes_on(const Node *node) {
    return node->op->flags & OP_VIEW || node->op->id == OP_IDENTITY || node->op->id == OP_CAST ||
           string_equal(node->op->name, "CastLike");
}

// Readers come before what they read, so one pass finds every source of a fixed operand.
static void collect_fixed(const Graph *graph, Table *fixed) {
    for (const Node *node = graph->last; node; node = node->previous) {
        for (int i = 0; i < node->subgraph_count; i++)
            collect_fixed(node->subgraphs[i], fixed);
        for (int i = first_fixed_operand(node); i < node->operand_count; i++)
            pointer_set_add(fixed, node->inputs[i]);
        if (passes_on(node) && node->operand_count && pointer_set_has(fixed, node->outputs[0]))
            pointer_set_add(fixed, node->inputs[0]);
    }
}

// A node takes a constant parameter, such as Clip's bound, in by value.
static void make_constant(Builder *builder, Value *value) {
    value->flags &= ~(unsigned)VALUE_WEIGHT;
    value->constant = value->initial;
    value->initial = NULL;
    NodeVec readers = {0};
    for (const Use *use = value->uses; use; use = use->next)
        if (!node_is_results(use->node) && use - use->node->uses >= use->node->operand_count)
            PUSH(builder->arena, readers, use->node);
    for (int i = 0; i < readers.count; i++) {
        Node *rebuilt;
        if (rebuild_node(builder, readers.items[i], readers.items[i]->inputs, &rebuilt) ==
            STATUS_OK)
            node_take_params(readers.items[i], rebuilt);
    }
}

ValueVec trainable_weights(Builder *builder, Model *model) {
    Arena *arena = builder->arena;
    Table fixed = {.arena = arena};
    collect_fixed(model->graph, &fixed);
    ValueVec all = onnx_weights(model, arena), weights = {0};
    int least_rank = 0; // Scalars are trained only if there is nothing else.
    for (int i = 0; i < all.count; i++)
        if (all.items[i]->initial->rank > 0 && !pointer_set_has(&fixed, all.items[i]))
            least_rank = 1;
    for (int i = 0; i < all.count; i++) {
        Value *value = all.items[i];
        if (value->initial->rank >= least_rank && !pointer_set_has(&fixed, value))
            PUSH(arena, weights, value);
        else if (value->flags & VALUE_WEIGHT)
            make_constant(builder, value);
    }
    return weights;
}
