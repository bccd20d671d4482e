// From the IR to a ModelProto: export.c writes graphs, node.c their nodes, and
// tensor.c places tensors in the model or in a data file beside it.
#pragma once

#include "onnx/export/naming.h"
#include "onnx/onnx.h"
#include "onnx/proto/origin.h"

// A constant that is not one of the IR's: a parameter, or part of an expansion. The main graph
// holds these, one for each distinct tensor.
typedef struct SharedConstant {
    const Tensor *tensor;
    const char *name;
} SharedConstant;

// One tensor's place in the data file.
typedef struct DataChunk {
    size_t offset;
    Bytes bytes;
} DataChunk;

typedef struct Exporter {
    const Model *model;
    bool verbatim;
    // The data file's name. If NULL there is none, and external tensors refer to their old place.
    const char *location;
    bool whole;        // Without a location, they move into the model instead.
    bool all_external; // Large tensors go there even if the file held them itself.
    BytesVec
        *apart; // If set, it gets an item for each initializer of the main graph: see LoadOptions.
    Arena *arena;
    Error *error;
    bool named_a_node; // An error names only the innermost node, not those that hold its graph.

    // What export_model makes.
    Writer writer;
    VEC(DataChunk) chunks;
    size_t data_length;

    Arena scratch; // Rewound after each node.
    Naming naming;
    Bytes *raw_apart; // The item of `apart` for the tensor that is being written, if it has one.
    bool *needed;     // By id: the constants that a node has read.
    Table shared_by_content;
    Table parameters; // The names of the constants that nodes read as parameters.
    VEC(SharedConstant *) shared;
    VEC(const char *) domains; // Of the nodes that may need an import; "" is the standard one.
} Exporter;

// The writer and the chunks point into the model.
Status export_model(Exporter *exporter);

Status export_graph(Exporter *exporter, uint32_t number, const Graph *graph);
// The name under which a node can read a value of the model.
const char *export_read(Exporter *exporter, const Value *value);
// Copies the tensor, unless it is the model's.
const char *export_shared(Exporter *exporter, const Tensor *tensor, bool is_lasting,
                          const char *stem);
void export_note_domain(Exporter *exporter, const char *domain);

// Usually one NodeProto; several if the node is written as its expansion.
Status export_node(Exporter *exporter, const Node *node);
void export_identity(Exporter *exporter, const char *input, const char *output);
Status export_constant_node(Exporter *exporter, const Value *value);

// `name` may be NULL. A sparse tensor is written as a GRAPH_SPARSE_INITIALIZER instead.
Status export_tensor(Exporter *exporter, uint32_t number, const Tensor *tensor, const char *name);
Status export_initializer(Exporter *exporter, const Graph *graph, const Tensor *tensor,
                          const char *name);
// Copies a field of the file, moving any external data within it.
Status export_copy(Exporter *exporter, Message parent, const Field *field);
