// Both orders move only the nodes that matter. Sorting then brings in what each of those needs,
// just before it.
#include "passes/training/order.h"

#include "base/checked.h"
#include "ir/order.h"

const Value *value_under_views(const Value *value) {
    enum { MAX_VIEWS = 16 };
    for (int i = 0; i < MAX_VIEWS; i++) {
        const Node *node = value->producer;
        if (!node || !(node->op->flags & OP_VIEW) || node->operand_count != 1)
            break;
        value = node->inputs[0];
    }
    return value;
}

Status order_slices(Graph *graph, bool last_first, Error *error) {
    int slices = 0;
    for (const Node *node = graph->first; node; node = node->next)
        slices = (int)max_i64(slices, node->slice);
    if (slices == 0)
        return STATUS_OK;
    Arena arena = {0};
    NodeVec *runs = NEW_ARRAY(&arena, NodeVec, slices + 1);
    for (Node *node = graph->first; node; node = node->next)
        PUSH(&arena, runs[last_first || !node->slice ? slices - node->slice : node->slice - 1],
             node);
    for (int run = 0; run <= slices; run++)
        for (int n = 0; n < runs[run].count; n++)
            node_move(runs[run].items[n], graph, NULL);
    arena_free(&arena);
    return graph_sort(graph, error);
}

// Positions count the backward nodes from 1.
typedef struct Readiness {
    int gradients; // The position of the last backward node that it depends on.
    int readers;   // That of the last one that reads a weight on which it depends.
} Readiness;

static Readiness readiness_of(const Node *node, const Readiness *values, Arena *arena) {
    ValueList inputs = node_dependencies(node, arena);
    Readiness own = {0};
    for (int i = 0; i < inputs.count; i++) {
        Readiness input = inputs.items[i] ? values[inputs.items[i]->id] : (Readiness){0};
        own.gradients = (int)max_i64(own.gradients, input.gradients);
        own.readers = (int)max_i64(own.readers, input.readers);
    }
    return own;
}

static bool gives_output(const Node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (value_is_graph_output(node->outputs[i]))
            return true;
    return false;
}

Status order_updates(Graph *graph, Error *error) {
    Arena arena = {0};
    Readiness *values = NEW_ARRAY(&arena, Readiness, graph->model->value_limit);
    NodeVec backward = {0}, others = {0};
    for (Node *node = graph->first; node; node = node->next) {
        NodeVec *list = node->flags & NODE_BACKWARD ? &backward : &others;
        PUSH(&arena, *list, node);
        for (int i = 0; i < node->output_count && list == &backward; i++)
            values[node->outputs[i]->id].gradients = backward.count;
        for (int i = 0; i < node->operand_count && list == &backward; i++) {
            const Value *stored = value_under_views(node->inputs[i]);
            if (!stored->producer && !stored->constant)
                values[stored->id].readers = backward.count;
        }
    }
    for (int n = 0; n < others.count; n++) {
        Node *node = others.items[n];
        Readiness own = readiness_of(node, values, &arena);
        for (int i = 0; i < node->output_count; i++)
            values[node->outputs[i]->id] = own;
        int place = (int)max_i64(own.gradients, own.readers);
        if (own.gradients && place < backward.count && gives_output(node))
            node_move(node, graph, backward.items[place]);
    }
    arena_free(&arena);
    return graph_sort(graph, error);
}
