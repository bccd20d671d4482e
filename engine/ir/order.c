#include "ir/order.h"

static void collect_captures(const Graph *outside, const Graph *graph, Arena *arena,
                             ValueVec *captures);

static void collect_node_captures(const Graph *outside, const Node *node, Arena *arena,
                                  ValueVec *captures) {
    for (int i = 0; i < node->input_count; i++) {
        Value *input = node->inputs[i];
        if (input && input->graph != node->graph && graph_encloses(input->graph, outside))
            PUSH(arena, *captures, input);
    }
    for (int i = 0; i < node->subgraph_count; i++)
        collect_captures(outside, node->subgraphs[i], arena, captures);
}

static void collect_captures(const Graph *outside, const Graph *graph, Arena *arena,
                             ValueVec *captures) {
    for (const Node *node = graph->first; node; node = node->next)
        collect_node_captures(outside, node, arena, captures);
    collect_node_captures(outside, graph->results, arena, captures);
}

void node_captures(const Node *node, Arena *arena, ValueVec *captures) {
    for (int i = 0; i < node->subgraph_count; i++)
        collect_captures(node->subgraphs[i]->parent, node->subgraphs[i], arena, captures);
}

ValueList node_dependencies(const Node *node, Arena *arena) {
    if (node->subgraph_count == 0)
        return (ValueList){node->inputs, node->input_count};
    ValueVec all = {0};
    for (int i = 0; i < node->input_count; i++)
        PUSH(arena, all, node->inputs[i]);
    node_captures(node, arena, &all);
    return (ValueList){all.items, all.count};
}

// A node on the path of a depth-first walk, with what it has yet to visit.
typedef struct Visit {
    Node *node;
    ValueList pending;
} Visit;

typedef VEC(Visit) VisitStack;

static const Value *next_value(Visit *visit) {
    visit->pending.count--;
    return *visit->pending.items++;
}

typedef enum Mark { UNSEEN, ON_PATH, PLACED } Mark;

typedef struct Sorter {
    Arena arena;
    unsigned char *marks; // By node id.
    VisitStack stack;
    Error *error;
} Sorter;

static void enter(Sorter *sorter, Node *node) {
    sorter->marks[node->id] = ON_PATH;
    PUSH(&sorter->arena, sorter->stack, (Visit){node, node_dependencies(node, &sorter->arena)});
}

// Moves all that `root` needs, and that is not yet before it, to before it.
static Status place_with_producers(Sorter *sorter, Node *root) {
    enter(sorter, root);
    while (sorter->stack.count) {
        Visit *top = &sorter->stack.items[sorter->stack.count - 1];
        if (top->pending.count == 0) {
            node_move(top->node, root->graph, root);
            sorter->marks[top->node->id] = PLACED;
            sorter->stack.count--;
            continue;
        }
        const Value *value = next_value(top);
        Node *producer = value ? value->producer : NULL;
        if (!producer || producer->graph != root->graph || sorter->marks[producer->id] == PLACED)
            continue;
        if (sorter->marks[producer->id] == ON_PATH)
            return fail(sorter->error, STATUS_INVALID,
                        "the nodes form a cycle: '%s' and '%s' each need the other",
                        node_label(producer), node_label(top->node));
        enter(sorter, producer);
    }
    return STATUS_OK;
}

static Status sort(Sorter *sorter, Graph *graph) {
    for (Node *node = graph->first; node; node = node->next)
        TRY(place_with_producers(sorter, node));
    for (const Node *node = graph->first; node && graph->model->nests; node = node->next)
        for (int i = 0; i < node->subgraph_count; i++)
            TRY(sort(sorter, node->subgraphs[i]));
    return STATUS_OK;
}

Status graph_sort(Graph *graph, Error *error) {
    Sorter sorter = {.error = error};
    sorter.marks = NEW_ARRAY(&sorter.arena, unsigned char, graph->model->node_limit);
    Status status = sort(&sorter, graph);
    arena_free(&sorter.arena);
    return status;
}

int graph_count_nodes(const Graph *graph) {
    int count = 0;
    for (const Node *node = graph->first; node; node = node->next) {
        count++;
        for (int i = 0; i < node->subgraph_count; i++)
            count += graph_count_nodes(node->subgraphs[i]);
    }
    return count;
}

void graph_collect_nodes(const Graph *graph, Arena *arena, NodeVec *nodes) {
    for (Node *node = graph->first; node; node = node->next) {
        PUSH(arena, *nodes, node);
        for (int i = 0; i < node->subgraph_count; i++)
            graph_collect_nodes(node->subgraphs[i], arena, nodes);
    }
}

// A draft whose contents have been worked out no longer needs its producer.
static Node *draft_producer(const Value *value) {
    return value && !value->constant && value_is_draft(value) ? value->producer : NULL;
}

static bool reads_draft_nodes(const Node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (draft_producer(node->inputs[i]))
            return true;
    return false;
}

void draft_collect_nodes(ValueList values, Arena *arena, NodeVec *nodes) {
    // Most replacements are one new node or none.
    Node *only = values.count == 1 ? draft_producer(values.items[0]) : NULL;
    if (values.count != 1 || (only && reads_draft_nodes(only)))
        draft_collect_between((ValueList){0}, values, arena, nodes);
    else if (only)
        PUSH(arena, *nodes, only);
}

void draft_collect_between(ValueList inputs, ValueList values, Arena *arena, NodeVec *nodes) {
    Table seen = {.arena = arena};
    for (int i = 0; i < inputs.count; i++)
        if (inputs.items[i]->producer && value_is_draft(inputs.items[i]))
            pointer_set_add(&seen, inputs.items[i]->producer);
    VisitStack stack = {0};
    PUSH(arena, stack, (Visit){NULL, values});
    while (stack.count) {
        Visit *top = &stack.items[stack.count - 1];
        if (top->pending.count == 0) {
            if (top->node)
                PUSH(arena, *nodes, top->node);
            stack.count--;
            continue;
        }
        Node *producer = draft_producer(next_value(top));
        if (producer && pointer_set_add(&seen, producer))
            PUSH(arena, stack, (Visit){producer, {producer->inputs, producer->input_count}});
    }
}
