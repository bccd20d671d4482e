#include "onnx/scope.h"

struct ScopedName {
    Bytes text;
    Binding *binding;
};

static bool has_text(const void *name, const void *text) {
    return bytes_equal(((const ScopedName *)name)->text, *(const Bytes *)text);
}

Binding *scope_bind(Scope *scope, Bytes name) {
    Arena *arena = scope->names->arena;
    uint64_t hash = hash_bytes(0, name.data, name.length);
    ScopedName *entry = table_find(scope->names, hash, has_text, &name);
    if (!entry) {
        entry = NEW(arena, ScopedName);
        entry->text = name;
        table_add(scope->names, hash, entry);
    } else if (entry->binding && entry->binding->scope == scope) {
        return NULL;
    }
    Binding *binding = NEW(arena, Binding);
    *binding = (Binding){.name = entry, .scope = scope, .hidden = entry->binding, .producer = -1};
    entry->binding = binding;
    PUSH(arena, scope->bindings, binding);
    return binding;
}

Binding *scope_find(const Scope *scope, Bytes name) {
    if (name.length == 0)
        return NULL;
    const ScopedName *entry =
        table_find(scope->names, hash_bytes(0, name.data, name.length), has_text, &name);
    Binding *binding = entry ? entry->binding : NULL;
    return binding && binding->scope->site == scope->site ? binding : NULL;
}

void scope_close(Scope *scope) {
    for (int i = 0; i < scope->bindings.count; i++)
        scope->bindings.items[i]->name->binding = scope->bindings.items[i]->hidden;
    scope->bindings.count = 0;
}

static void bind_locals(Scope *inner, Bytes graph) {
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

static void capture(const Scope *scope, Bytes name, Arena *arena, BindingVec *captures) {
    Binding *binding = scope_find(scope, name);
    if (binding && binding->scope == scope)
        PUSH(arena, *captures, binding);
}

void scope_captures(const Scope *scope, Bytes graph, Arena *arena, BindingVec *captures) {
    Scope inner = {.names = scope->names, .site = scope->site};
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
