// What the IR has no use for, kept as it was in the file so that it can be written back.
#pragma once

#include "ir/graph.h"
#include "onnx/proto/external.h"

struct ModelOrigin {
    Bytes proto;
    MappedFile file;     // Not mapped if the model came from text or from a pipe.
    size_t length;       // Of the file, whatever its form.
    size_t apart_length; // Of the weights that came beside it.
    DataFiles data;
    int64_t ir_version;         // To be written: it follows a change of the opset.
    int opset;                  // The file's own; 0 if it does not import the standard domain.
    bool inlines;               // Nodes of local functions have joined its graphs.
    bool drops_functions;       // No node calls them any more.
    VEC(const Op *) custom_ops; // Those outside the standard domain that may be written.
};

// NULL for a model that was not loaded.
static inline Pages *model_pages(const Model *model) {
    return model->origin ? &model->origin->data.pages : NULL;
}

// What limits on work are measured by.
static inline size_t model_binary_length(const Model *model) {
    return model->origin->proto.length + model->origin->apart_length;
}

struct GraphOrigin {
    Bytes proto; // Without the nodes that it starts with.
};

// Where one input in the file went.
typedef struct FileInput {
    int index;             // In the node's inputs, or -1.
    const Value *constant; // If it became a parameter. With neither, it was left out.
} FileInput;

struct NodeOrigin {
    Bytes proto;
    // The node that `proto` spells, for as long as node_fingerprint agrees. It is NULL if the node
    // must be spelt afresh, as in another opset.
    const Node *node;
    uint64_t fingerprint;
    const FileInput *inputs; // NULL if they are just the node's own.
};

struct ValueOrigin {
    Bytes info;    // Its ValueInfoProto, if it has one.
    Bytes node;    // The Constant node that it came from, if any.
    bool left_out; // An output that the file names "".
    bool pinned;   // An initializer that something other than a node refers to.
    bool wrong;    // An output whose declared shape was seen to be wrong when the file was read.
};

struct TensorOrigin {
    const Tensor *tensor; // Other tensors that point here are only views of it.
    Bytes proto;
    Bytes apart;   // Its raw data, if that came beside `proto` and not in it.
    bool sparse;   // `proto` is a SparseTensorProto.
    bool replaced; // Its data is no longer that of `proto`.
};

static inline uint64_t node_fingerprint(const Node *node) {
    uint64_t hash = hash_mix((uint64_t)node->op->id, (uint64_t)node->input_count);
    hash = hash_mix(hash, (uint64_t)node->output_count);
    for (int i = 0; i < node->op->param_count; i++)
        hash = node->params[i].kind == ATTR_INPUT ? hash_mix(hash, ATTR_INPUT)
                                                  : attr_hash(hash, node->params[i]);
    return hash;
}

// An inplace variant is written in this domain, and this hint names the op that it is a form of.
#define VARIANT_DOMAIN "ai.graphcore"
#define VARIANT_HINT "__variant_of"

// The reason of an Opaque that stands for a call.
#define CALLS_FUNCTION "it calls a local function"

// The domain of onnxruntime's own ops.
#define RUNTIME_DOMAIN "com.microsoft"
