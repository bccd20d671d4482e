// Checks the invariants that ir/graph.h states.
#include "ir/order.h"

static Status broken(const Node *node, const char *what, Error *error) {
    return fail(error, STATUS_INVALID, "%s '%s': %s", node->op->name, node_label(node), what);
}

static Status verify_uses(const Value *value, Error *error) {
    int count = 0;
    for (const Use *use = value->uses; use; use = use->next, count++) {
        if (use->node->flags & NODE_REMOVED)
            return broken(use->node, "is removed, but still a user", error);
        if (use->node->inputs[use - use->node->uses] != value)
            return broken(use->node, "is listed as a user of a value that it does not read", error);
    }
    if (count != value->use_count)
        return fail(error, STATUS_INVALID, "value %d has %d uses, but counts %d", value->id, count,
                    value->use_count);
    return STATUS_OK;
}

static Status verify_inputs(const Node *node, Error *error) {
    int next = node->operand_count;
    for (int i = 0; i < node->op->param_count; i++)
        if (node->params[i].kind == ATTR_INPUT &&
            (next == node->input_count || node->inputs[next++] != node->params[i].input))
            return broken(node, "a parameter is not among its inputs", error);
    if (next != node->input_count)
        return broken(node, "an input is neither an operand nor a parameter", error);
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node->inputs[i];
        if (!input)
            continue;
        if (value_is_draft(input) || !graph_encloses(input->graph, node->graph))
            return broken(node, "reads a value that is out of scope", error);
        if (input->producer && (input->producer->flags & NODE_REMOVED))
            return broken(node, "reads a removed node", error);
        const Use *use = &node->uses[i];
        if (use->node != node || (use->previous ? use->previous->next : input->uses) != use)
            return broken(node, "is missing from the uses of an input", error);
    }
    return STATUS_OK;
}

static Status verify_graph(const Graph *graph, Error *error) {
    for (int i = 0; i < graph->inputs.count; i++)
        TRY(verify_uses(graph->inputs.items[i], error));
    for (int i = 0; i < graph->constants.count; i++)
        TRY(verify_uses(graph->constants.items[i], error));
    for (const Node *node = graph->first; node; node = node->next) {
        if (node->graph != graph || (node->flags & NODE_REMOVED) ||
            (node->next ? node->next->previous : graph->last) != node)
            return broken(node, "is wrongly linked", error);
        TRY(verify_inputs(node, error));
        for (int i = 0; i < node->output_count; i++) {
            if (node->outputs[i]->producer != node || node->outputs[i]->graph != graph)
                return broken(node, "an output does not belong to it", error);
            TRY(verify_uses(node->outputs[i], error));
        }
        for (int i = 0; i < node->subgraph_count; i++) {
            if (node->subgraphs[i]->owner != node || node->subgraphs[i]->parent != graph)
                return broken(node, "a subgraph does not belong to it", error);
            TRY(verify_graph(node->subgraphs[i], error));
        }
    }
    return verify_inputs(graph->results, error);
}

Status model_verify(const Model *model, Error *error) {
    return verify_graph(model->graph, error);
}
