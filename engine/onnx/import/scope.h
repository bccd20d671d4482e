// What the names in a file refer to while it is being read. Scopes open and close like a stack.
#pragma once

#include "onnx/opsets/node_proto.h"

typedef struct NameScope NameScope;

// A call of a local function whose body is being read. The body sees no name from outside.
typedef struct CallSite {
    Bytes function;
    const NodeProto *call;
    const char *prefix; // Of the names in its body.
} CallSite;

typedef struct NameEntry {
    Bytes name;
    const NameScope *scope;
    struct NameEntry *hidden; // What the name meant before.
    Value *value;             // NULL until its node has been read, or if a call left it out.
    Bytes info;               // Its declaration, if it has one.
    int producer;             // Its node's position in the scope, or -1.
    bool read;                // Worked out only for the old opsets that need it.
} NameEntry;

typedef VEC(NameEntry *) BindingVec;

struct NameScope {
    Table *names; // Shared by all scopes, and lives in their arena.
    Graph *graph;
    const CallSite *site;
    int opset, depth;
    BindingVec bindings;
};

// Announces a name that will soon be bound.
void scope_expect(const NameScope *scope, Bytes name);
// NULL if this scope has bound the name already.
NameEntry *scope_bind(NameScope *scope, Bytes name);
// NULL if the name is not visible.
NameEntry *scope_find(const NameScope *scope, Bytes name);
void scope_close(NameScope *scope);
// Appends the bindings of `scope` that a GraphProto nested in it reads, with repeats.
void scope_captures(const NameScope *scope, Bytes graph, Arena *arena, BindingVec *captures);
