// From a ModelProto to the IR: import.c reads graphs, order.c and node.c their nodes,
// body.c the bodies of loops, and function.c the calls of local functions. interface.c applies the
// options that change the inputs and outputs.
//
// Of the shapes that a file declares, only those of the main graph's inputs are believed, since a
// runtime enforces no others. The rest are often stale, and are kept only to be written back.
#pragma once

#include "onnx/import/scope.h"
#include "onnx/onnx.h"

typedef struct Importer {
    Model *model;
    LoadOptions options;
    Arena *arena;    // Lasts as long as the import.
    Builder builder; // Its arena is rewound after each node.
    Table names;
    Table sizes;            // The numbers that options.shapes gives to named dimensions.
    Table summands;         // The names of dimensions that may be the terms of a sum.
    Table functions;        // See function_find.
    Table node_cache;       // See node_cache.h.
    int inlined, calls;     // Nodes and calls so far.
    bool keeps_calls;       // Some call is not inlined.
    size_t reread;          // Bytes of bodies so far: see body.c.
    BytesVec stale_outputs; // Of the main graph: declared as one type, and computed as another.
    Error *error;
    const uint8_t *culprit; // The innermost message that the error is about, if any.
} Importer;

// Fills in the model, whose origin holds a ModelProto that has been validated.
Status import_model(Importer *importer);

// Notes where a failure is, unless that is known, and returns its status.
static inline Status import_blame(Importer *importer, Status status, Bytes message) {
    if (status != STATUS_OK && !importer->culprit)
        importer->culprit = message.data;
    return status;
}

// `passed` has what is known of the types of the first `count` inputs.
Status import_subgraph(Importer *importer, const NameScope *outer, Bytes proto, int count,
                       const Type *passed, Graph **graph);
// One of a node's subgraphs. That of a Loop or a Scan gets its inputs' types from the `operands`.
Status import_body(Importer *importer, const NameScope *outer, Bytes proto, const NodeProto *owner,
                   Value *const *operands, Graph **graph);
// With the shape, which is no more than a hint unless it is an input's of the main graph.
Status import_declared_type(Importer *importer, bool in_subgraph, Bytes info, Type *type);
// Binds a name that must be new in the scope.
Status import_bind(Importer *importer, NameScope *scope, Bytes name, NameEntry **binding);
// Reads the nodes of a graph or a function, in an order that can run.
Status import_nodes(Importer *importer, NameScope *scope, Bytes message);
// Gives a value its declaration, and takes from that a dtype that inference did not find.
void import_declaration(Importer *importer, const NameScope *scope, Value *value, Bytes info);
// `inputs` and `outputs` have an entry for each name in the file, NULL for "".
Status import_node(Importer *importer, const NameScope *scope, const NodeProto *proto,
                   Value *const *inputs, NameEntry *const *outputs);

// Gives the outputs of a node that passes through their shapes, if its op is a well-known one.
void import_foreign_shapes(Builder *builder, const NodeProto *proto, Node *node);

// Notes what the main graph's inputs call their dimensions, and the sizes that the options fix.
Status interface_read_sizes(Importer *importer, Bytes graph);
// The type of an input of the main graph, with the options applied.
Status interface_input_type(Importer *importer, Bytes info, Type *type);
// A DimNamer for the main graph, whose context is the importer.
Dim interface_dim(void *context, Bytes name);
// The declarations of the main graph's outputs: those that the options name, or else all.
Status interface_outputs(Importer *importer, const NameScope *scope, Bytes graph, BytesVec *infos);

// Turns the constants that the options name into weights.
void import_mark_weights(Importer *importer, const NameScope *scope, Bytes graph);

void function_index(Importer *importer);
// Decides whether the functions are still to be written, and fails if they cannot be.
Status function_settle(Importer *importer);
bool function_is_inlined(const Importer *importer, const NodeProto *call);
// What the model calls a value or a node that has this name in the scope.
const char *import_name(Importer *importer, const NameScope *scope, Bytes name);
// The FunctionProto that a node calls; its `data` is NULL if there is none.
Bytes function_find(Importer *importer, const NodeProto *node);
Status function_inline(Importer *importer, const NameScope *scope, CallSite *site,
                       Value *const *inputs, NameEntry *const *outputs);
// A node of a function's body, with the call's attributes in place of references to them.
Bytes function_resolve_attributes(Arena *arena, const CallSite *site, Bytes node);
// Fails if a node that is not understood may mean something else in the other opset.
Status import_check_moving(Arena *arena, const NodeProto *node, int from, int to, Error *error);
