#include "onnx/import/scope.h"

static bool has_name(const void *binding, const void *name) {
    return bytes_equal(((const NameEntry *)binding)->name, *(const Bytes *)name);
}

static uint64_t name_hash(Bytes name) {
    return hash_bytes(0, name.data, name.length);
}

void scope_expect(const NameScope *scope, Bytes name) {
    table_prefetch(scope->names, name_hash(name));
}

NameEntry *scope_bind(NameScope *scope, Bytes name) {
    Arena *arena = scope->names->arena;
    uint64_t hash = name_hash(name);
    NameEntry *hidden = table_find(scope->names, hash, has_name, &name);
    if (hidden && hidden->scope == scope)
        return NULL;
    if (hidden)
        table_remove(scope->names, hash, hidden);
    NameEntry *binding = NEW(arena, NameEntry);
    *binding = (NameEntry){.name = name, .scope = scope, .hidden = hidden, .producer = -1};
    table_add(scope->names, hash, binding);
    PUSH(arena, scope->bindings, binding);
    return binding;
}

NameEntry *scope_find(const NameScope *scope, Bytes name) {
    NameEntry *binding =
        name.length > 0 ? table_find(scope->names, name_hash(name), has_name, &name) : NULL;
    return binding && binding->scope->site == scope->site ? binding : NULL;
}

void scope_close(NameScope *scope) {
    for (int i = 0; i < scope->bindings.count; i++) {
        const NameEntry *binding = scope->bindings.items[i];
        uint64_t hash = name_hash(binding->name);
        table_remove(scope->names, hash, binding);
        if (binding->hidden)
            table_add(scope->names, hash, binding->hidden);
    }
    scope->bindings.count = 0;
}

static void bind_locals(NameScope *inner, Bytes graph) {
    FOR_FIELDS (field, graph) {
        if (field.number == GRAPH_INPUT)
            scope_bind(inner, wire_bytes(field.bytes, INFO_NAME));
        else if (field.number == GRAPH_INITIALIZER)
            scope_bind(inner, wire_bytes(field.bytes, TENSOR_NAME));
        else if (field.number == GRAPH_NODE)
            FOR_REPEATED (output, field.bytes, NODE_OUTPUT)
                scope_bind(inner, output.bytes);
    }
}

static void capture(const NameScope *scope, Bytes name, Arena *arena, BindingVec *captures) {
    NameEntry *binding = scope_find(scope, name);
    if (binding && binding->scope == scope)
        PUSH(arena, *captures, binding);
}

void scope_captures(const NameScope *scope, Bytes graph, Arena *arena, BindingVec *captures) {
    NameScope inner = {.names = scope->names, .site = scope->site};
    bind_locals(&inner, graph);
    FOR_REPEATED (field, graph, GRAPH_NODE) {
        NodeProto node = node_proto_parse(arena, field.bytes);
        for (int i = 0; i < node.inputs.count; i++)
            capture(scope, node.inputs.items[i], arena, captures);
        for (int i = 0; i < node.graphs.count; i++)
            scope_captures(scope, node.graphs.items[i], arena, captures);
    }
    FOR_REPEATED (output, graph, GRAPH_OUTPUT)
        capture(scope, wire_bytes(output.bytes, INFO_NAME), arena, captures);
    scope_close(&inner);
}
