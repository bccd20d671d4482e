// Nodes and calls that differ in how many of their op's outputs they have.
#include "matching/attempt.h"

// The outputs of a draft's call if it is asked for `count`, or none if it cannot give them.
static ValueList outputs_of_call(Builder *builder, const Node *node, int count) {
    Call call = node_call(node);
    call.output_count = count;
    Node *built;
    if (node->op->flags & OP_LIST_RESULT || node->subgraph_count ||
        build_node(builder, call, &built) != STATUS_OK)
        return (ValueList){0};
    return (ValueList){built->outputs, built->output_count};
}

// A new node should not have outputs that the old one left out.
static void shorten_call(Builder *builder, ValueList *replacement) {
    if (!replacement->count)
        return;
    const Node *call = replacement->items[0]->producer;
    for (int i = 0; i < replacement->count; i++)
        if (!call || call->graph || i >= call->output_count ||
            replacement->items[i] != call->outputs[i])
            return;
    ValueList outputs = outputs_of_call(builder, call, replacement->count);
    if (outputs.count == replacement->count)
        *replacement = outputs;
}

void drop_absent_outputs(const Attempt *attempt, Match *match) {
    const RuleCase *rule_case = match->rule_case;
    ValueVec kept = {0};
    int next = 0;
    for (int r = 0; r < rule_case->root_count; r++) {
        const Node *node = attempt->roots[r];
        bool takes_all = rule_case->roots[r].kind == PATTERN_OUTPUTS;
        int listed = takes_all ? node->output_count : 1;
        int most = takes_all ? outputs_of_call(attempt->builder, node, 0).count : 1;
        for (int i = next; i < next + listed && i < match->replacement.count; i++)
            PUSH(attempt->builder->arena, kept, match->replacement.items[i]);
        next += most > listed ? most : listed;
    }
    if (next != match->replacement.count)
        return;
    match->replacement = (ValueList){kept.items, kept.count};
    shorten_call(attempt->builder, &match->replacement);
}

bool match_further_outputs(Builder *builder, const Match *match, Match *wider) {
    if (match->fault || match->rule_case->list_result)
        return false;
    const Node *node = match->nodes[0];
    const Value *first = match->replacement.items[0];
    int count = node->output_count;
    while (count > 1 && !node->outputs[count - 1]->uses)
        count--;
    if (count == 1 || match->outs.items[0]->output_index != 0 || !value_is_draft(first) ||
        !first->producer || first->output_index != 0)
        return false;
    *wider = *match;
    wider->outs = (ValueList){node->outputs, count};
    wider->replacement = outputs_of_call(builder, first->producer, count);
    return wider->replacement.count == count;
}
