// Reads a list of nodes so that each comes after those that it reads from. A list that is in such
// an order stays in it. The search keeps its own stack, as a chain may be a million nodes long.
#include "onnx/import/import.h"

enum { LOOKAHEAD = 8 };

typedef enum ReadState { UNREAD, WAITING, READ } ReadState;

typedef struct ListedNode {
    Bytes proto;
    int first_output; // In `outputs`.
    int wanted_by;    // The waiting node that last asked for it.
    ReadState progress;
} ListedNode;

typedef struct Order {
    Importer *importer;
    NameScope *scope;
    ListedNode *entries;
    int count;
    BindingVec outputs; // Of all the nodes, with NULL for "".
    VEC(int) stack;
} Order;

static Status blame(Order *order, Status status, Bytes node) {
    Importer *importer = order->importer;
    return fail_within(importer->error, import_blame(importer, status, node), "%s",
                       node_proto_label(importer->arena, node));
}

static void list_node(Order *order, Bytes node) {
    Importer *importer = order->importer;
    if (order->scope->site)
        node = function_resolve_attributes(&importer->model->arena, order->scope->site, node);
    order->entries[order->count++] = (ListedNode){.proto = node};
}

static Status bind_outputs(Order *order, int index) {
    Importer *importer = order->importer;
    ListedNode *entry = &order->entries[index];
    entry->first_output = order->outputs.count;
    FOR_REPEATED (output, entry->proto, NODE_OUTPUT) {
        NameEntry *binding = NULL;
        if (output.bytes.length > 0) {
            if (import_bind(importer, order->scope, output.bytes, &binding) != STATUS_OK)
                return blame(order, STATUS_INVALID, entry->proto);
            binding->producer = index;
        }
        PUSH(importer->arena, order->outputs, binding);
    }
    return STATUS_OK;
}

static void attach_declarations(const NameScope *scope, Bytes message, uint32_t number) {
    FOR_REPEATED (info, message, number) {
        NameEntry *binding = scope_find(scope, wire_bytes(info.bytes, INFO_NAME));
        if (binding && binding->scope == scope && !binding->info.data)
            binding->info = info.bytes;
    }
}

// Most inputs are the output of the node before, which saves a search.
static NameEntry *find_input(const Order *order, int index, Bytes name) {
    int next = order->entries[index].first_output;
    NameEntry *previous = next > 0 ? order->outputs.items[next - 1] : NULL;
    return previous && bytes_equal(previous->name, name) ? previous
                                                         : scope_find(order->scope, name);
}

// The bindings of this scope that a node reads, its subgraphs included.
static BindingVec dependencies(const Order *order, int index, const NodeProto *node,
                               NameEntry **inputs) {
    Arena *scratch = order->importer->builder.arena;
    BindingVec found = {0};
    for (int i = 0; i < node->inputs.count; i++) {
        inputs[i] = find_input(order, index, node->inputs.items[i]);
        if (inputs[i] && inputs[i]->scope == order->scope)
            PUSH(scratch, found, inputs[i]);
    }
    for (int i = 0; i < node->graphs.count; i++)
        scope_captures(order->scope, node->graphs.items[i], scratch, &found);
    return found;
}

static void mark_read(const Order *order, Bytes message, bool is_function) {
    Arena *scratch = order->importer->builder.arena;
    for (int i = 0; i < order->count; i++) {
        ArenaMark mark = arena_mark(scratch);
        NodeProto node = node_proto_parse(scratch, order->entries[i].proto);
        BindingVec read =
            dependencies(order, i, &node, NEW_ARRAY(scratch, NameEntry *, node.inputs.count));
        for (int k = 0; k < read.count; k++)
            read.items[k]->read = true;
        arena_rewind(scratch, mark);
    }
    FOR_REPEATED (output, message, is_function ? FUNCTION_OUTPUT : GRAPH_OUTPUT) {
        NameEntry *binding = scope_find(
            order->scope, is_function ? output.bytes : wire_bytes(output.bytes, INFO_NAME));
        if (binding)
            binding->read = true;
    }
}

static Status report_cycle(Order *order, int reader, int producer) {
    enum { MAX_NAMED = 6 };
    Importer *importer = order->importer;
    Text names = {.arena = importer->arena};
    int length = 0;
    for (int i = reader;; i = order->entries[i].wanted_by) {
        if (++length <= MAX_NAMED)
            text_format(&names, "%s%s", length > 1 ? " -> " : "",
                        node_proto_label(importer->arena, order->entries[i].proto));
        if (i == producer)
            break;
    }
    import_blame(importer, STATUS_INVALID, order->entries[reader].proto);
    if (length == 1)
        return fail(importer->error, STATUS_INVALID, "%s reads its own output, which is a cycle",
                    text_string(&names));
    return fail(importer->error, STATUS_INVALID, "%d nodes form a cycle: %s%s", length,
                text_string(&names), length > MAX_NAMED ? " -> ..." : "");
}

// Reads a node, or else leaves it waiting below the nodes that it needs.
static Status visit(Order *order, int index) {
    Importer *importer = order->importer;
    Arena *scratch = importer->builder.arena;
    ListedNode *entry = &order->entries[index];
    NodeProto node = node_proto_parse(scratch, entry->proto);
    NameEntry **inputs = NEW_ARRAY(scratch, NameEntry *, node.inputs.count);
    BindingVec needed = dependencies(order, index, &node, inputs);
    int height = order->stack.count;
    entry->progress = WAITING;
    for (int i = needed.count - 1; i >= 0; i--) {
        int producer = needed.items[i]->producer;
        if (producer < 0 || order->entries[producer].progress == READ)
            continue;
        if (order->entries[producer].progress == WAITING)
            return report_cycle(order, index, producer);
        order->entries[producer].wanted_by = index;
        PUSH(importer->arena, order->stack, producer);
    }
    if (order->stack.count > height)
        return STATUS_OK;
    Value **values = NEW_ARRAY(scratch, Value *, node.inputs.count);
    for (int i = 0; i < node.inputs.count; i++) {
        if (!inputs[i] && node.inputs.items[i].length > 0)
            return blame(order,
                         fail(importer->error, STATUS_INVALID, "nothing defines its input '%.*s'",
                              SHOWN(node.inputs.items[i])),
                         entry->proto);
        values[i] = inputs[i] ? inputs[i]->value : NULL;
    }
    entry->progress = READ;
    return import_node(importer, order->scope, &node, values,
                       node.outputs.count > 0 ? &order->outputs.items[entry->first_output] : NULL);
}

static Status read_in_order(Order *order) {
    Arena *scratch = order->importer->builder.arena;
    for (int i = 0; i < order->count; i++) {
        PUSH(order->importer->arena, order->stack, i);
        while (order->stack.count > 0) {
            int top = order->stack.items[order->stack.count - 1];
            if (order->entries[top].progress == READ) {
                order->stack.count--;
                continue;
            }
            ArenaMark mark = arena_mark(scratch);
            TRY(visit(order, top));
            arena_rewind(scratch, mark);
        }
    }
    return STATUS_OK;
}

Status import_nodes(Importer *importer, NameScope *scope, Bytes message) {
    bool is_function = scope->site && message.data == scope->site->function.data;
    uint32_t number = is_function ? FUNCTION_NODE : GRAPH_NODE;
    size_t count = 0;
    FOR_REPEATED (node, message, number)
        count++;
    Order order = {importer, scope, .entries = NEW_ARRAY(importer->arena, ListedNode, count)};
    table_reserve(scope->names, scope->names->count + count);
    RESERVE(importer->arena, order.outputs, count);
    RESERVE(importer->arena, scope->bindings, count);
    FOR_REPEATED (node, message, number)
        list_node(&order, node.bytes);
    for (int i = 0; i < order.count; i++) {
        Field output = {.rest =
                            order.entries[i + LOOKAHEAD < order.count ? i + LOOKAHEAD : i].proto};
        if (wire_next_numbered(&output, NODE_OUTPUT))
            scope_expect(scope, output.bytes);
        TRY(bind_outputs(&order, i));
    }
    if (!is_function) {
        Bytes declarations = wire_from(scope->graph->origin->proto, GRAPH_OUTPUT);
        attach_declarations(scope, declarations, GRAPH_OUTPUT);
        attach_declarations(scope, declarations, GRAPH_VALUE_INFO);
    }
    // Until opset 10 a Dropout's mask had another type, which matters only if something reads it.
    if (scope->opset < 10)
        mark_read(&order, message, is_function);
    return read_in_order(&order);
}
