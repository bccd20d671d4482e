// Choosing names in two passes. The first lets each value claim the name that it has, graph by
// graph from the outside in. Within a graph the inputs go first, then the outputs, so that the
// model's interface never changes. The second pass happens while the file is written: a value that
// is left without a name gets its old name or its op's, with a numeric suffix if that is taken.
#include "onnx/export/naming.h"

#include "onnx/proto/origin.h"
#include "ops/opcode.h"

typedef struct Taken {
    const char *name;
    const Graph *graph; // The last to take it; NULL for a name that was made up.
    int suffix;         // The last that was tried after it.
} Taken;

static bool has_name(const void *taken, const void *name) {
    return string_equal(((const Taken *)taken)->name, name);
}

static Taken *entry_for(Table *table, const char *name, bool *is_new) {
    uint64_t hash = hash_string(name);
    Taken *taken = table_find(table, hash, has_name, name);
    *is_new = !taken;
    if (!taken) {
        taken = NEW(table->arena, Taken);
        taken->name = name;
        table_add(table, hash, taken);
    }
    return taken;
}

// A graph takes all its names before its subgraphs take theirs, so the last to take one is the only
// graph that can still be in scope.
static bool take(Naming *naming, const Graph *graph, const char *name) {
    if (!name || !*name)
        return false;
    bool is_new = false;
    Taken *taken = entry_for(&naming->taken, name, &is_new);
    if (!is_new && graph_encloses(taken->graph, graph))
        return false;
    taken->graph = graph;
    return true;
}

static const char *fresh_in(Table *table, const char *stem) {
    bool is_new = false;
    Taken *first = entry_for(table, stem, &is_new);
    const char *name = stem;
    while (!is_new) {
        name = arena_format(table->arena, "%s_%d", stem, ++first->suffix);
        entry_for(table, name, &is_new);
    }
    return name;
}

static void keep_name(Naming *naming, const Graph *graph, const Value *value) {
    if (!naming->values[value->id] && take(naming, graph, value->name))
        naming->values[value->id] = value->name;
}

static bool has_old_ir(const Model *model) {
    return model->origin && model->origin->ir_version < 4;
}

bool naming_is_local(const Value *constant) {
    return !constant->graph->parent || !has_old_ir(constant->graph->model);
}

static bool is_weight(const Value *value) {
    return value->flags & VALUE_WEIGHT || (value->origin && value->origin->pinned);
}

// Whether the value can be the output itself, if no earlier output has taken it.
static bool can_be_port(const Graph *graph, const Value *value, const char *name) {
    if (value->graph != graph)
        return false;
    if (value->flags & VALUE_INPUT || is_weight(value))
        return name && value->name && string_equal(value->name, name);
    return value->producer || !has_old_ir(graph->model);
}

// `owners` holds, by id, the name of the port that each value has become.
static bool needs_copy(const Graph *graph, int index, const char **owners) {
    const Value *value = graph->results->inputs[index];
    const char *name = graph->ports[index].name;
    if (!can_be_port(graph, value, name))
        return true;
    if (owners[value->id])
        return !name || !string_equal(owners[value->id], name);
    owners[value->id] = name ? name : "";
    return false;
}

bool naming_needs_node(const Node *node) {
    enum { MAX_USES = 64 }; // Keeps the search short. Beyond it the node goes and comes back.
    const Graph *graph = node->graph;
    if (node->op->id != OP_IDENTITY || node->outputs[0]->use_count != 1 ||
        node->outputs[0]->uses->node != graph->results)
        return false;
    const char *name = graph->ports[node->outputs[0]->uses - graph->results->uses].name;
    const Use *use = node->inputs[0]->uses;
    for (int i = 0; use && i < MAX_USES; use = use->next, i++)
        if (use->node == graph->results)
            return true;
    return !can_be_port(graph, node->inputs[0], name);
}

static bool is_repeat(const Graph *graph, int index) {
    const char *name = graph->ports[index].name;
    for (int i = 0; name && i < index; i++)
        if (graph->results->inputs[i] == graph->results->inputs[index] && graph->ports[i].name &&
            string_equal(graph->ports[i].name, name))
            return true;
    return false;
}

// A port that cannot keep its name is left with NULL.
static void name_ports(Naming *naming, const Graph *graph, const char **owners) {
    int count = graph->results->input_count;
    PortName *ports = NEW_ARRAY(naming->arena, PortName, count);
    *pointer_slot(&naming->ports, graph) = ports;
    for (int i = 0; i < count; i++) {
        const char *name = graph->ports[i].name;
        PortName *port = &ports[i];
        const char **value_name = &naming->values[graph->results->inputs[i]->id];
        port->needs_copy = needs_copy(graph, i, owners);
        if (!port->needs_copy) {
            if (!*value_name && take(naming, graph, name))
                *value_name = name;
        } else if (take(naming, graph, name)) {
            port->name = name;
        } else if (!graph->parent && is_repeat(graph, i)) {
            *port = (PortName){.name = name};
        }
    }
}

// Returns whether any node has a subgraph.
static bool keep_output_names(Naming *naming, const Graph *graph) {
    enum { LOOKAHEAD = 8 };
    ValueVec outputs = {0};
    bool nests = false;
    for (const Node *node = graph->first; node; node = node->next) {
        for (int i = 0; i < node->output_count; i++)
            PUSH(naming->arena, outputs, node->outputs[i]);
        nests |= node->subgraph_count > 0;
    }
    table_reserve(&naming->taken, naming->taken.count + (size_t)outputs.count);
    for (int i = 0; i < outputs.count; i++) {
        if (i + LOOKAHEAD < outputs.count && outputs.items[i + LOOKAHEAD]->name)
            table_prefetch(&naming->taken, hash_string(outputs.items[i + LOOKAHEAD]->name));
        keep_name(naming, graph, outputs.items[i]);
    }
    return nests;
}

static void keep_names(Naming *naming, const Graph *graph, const char **owners) {
    for (int i = 0; i < graph->inputs.count; i++)
        keep_name(naming, graph, graph->inputs.items[i]);
    name_ports(naming, graph, owners);
    for (int i = 0; i < graph->constants.count; i++)
        if (graph->constants.items[i]->use_count > 0 || is_weight(graph->constants.items[i]))
            keep_name(naming, graph, graph->constants.items[i]);
    bool nests = keep_output_names(naming, graph);
    for (int i = 0; i < graph->constants.count; i++)
        keep_name(naming, graph, graph->constants.items[i]);
    for (const Node *node = graph->first; node && nests; node = node->next)
        for (int i = 0; i < node->subgraph_count; i++)
            keep_names(naming, node->subgraphs[i], owners);
}

Naming naming_new(Arena *arena, const Model *model) {
    Naming naming = {.arena = arena,
                     .taken.arena = arena,
                     .taken_by_nodes.arena = arena,
                     .ports.arena = arena,
                     .values = NEW_ARRAY(arena, const char *, model->value_limit)};
    keep_names(&naming, model->graph, NEW_ARRAY(arena, const char *, model->value_limit));
    return naming;
}

const char *naming_fresh(Naming *naming, const char *stem) {
    return fresh_in(&naming->taken, stem);
}

const char *naming_value(Naming *naming, const Value *value) {
    const char **name = &naming->values[value->id];
    if (!*name)
        *name = naming_fresh(naming, value->name && *value->name  ? value->name
                                     : value->producer            ? value->producer->op->name
                                     : value->flags & VALUE_INPUT ? "input"
                                                                  : "constant");
    return *name;
}

const PortName *naming_ports(Naming *naming, const Graph *graph) {
    PortName *ports = pointer_get(&naming->ports, graph);
    for (int i = 0; i < graph->results->input_count; i++) {
        PortName *port = &ports[i];
        const char *wanted = graph->ports[i].name;
        if (port->name)
            continue;
        if (!port->needs_copy)
            port->name = naming_value(naming, graph->results->inputs[i]);
        else
            port->name = naming_fresh(naming, wanted && *wanted ? wanted : "output");
    }
    return ports;
}

const char *naming_node(Naming *naming, const Node *node) {
    bool is_new = false;
    Taken *taken = entry_for(&naming->taken_by_nodes, node->name, &is_new);
    if (!is_new && (!taken->graph || graph_encloses(taken->graph, node->graph)))
        return fresh_in(&naming->taken_by_nodes, node->name);
    taken->graph = node->graph;
    return node->name;
}

static int count_copies(Arena *arena, const Graph *graph, const char **owners) {
    int count = 0;
    Table seen = {.arena = arena};
    for (int i = 0; i < graph->results->input_count; i++) {
        bool is_new = true;
        if (!graph->parent && graph->ports[i].name)
            entry_for(&seen, graph->ports[i].name, &is_new);
        count += needs_copy(graph, i, owners) && (is_new || !is_repeat(graph, i));
    }
    for (const Node *node = graph->first; node && graph->model->nests; node = node->next)
        for (int i = 0; i < node->subgraph_count; i++)
            count += count_copies(arena, node->subgraphs[i], owners);
    return count;
}

int naming_count_copies(const Model *model) {
    Arena arena = {0};
    int count =
        count_copies(&arena, model->graph, NEW_ARRAY(&arena, const char *, model->value_limit));
    arena_free(&arena);
    return count;
}
